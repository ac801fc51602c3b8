"""Zono's functions in PyTorch. Importing this defines the operators ``torch.ops.zono.*``.

The first call with a tensor imports it, so a program needs to only before ``torch.export.load``.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch.compiler import is_compiling, is_dynamo_compiling

from zono import _tensors
from zono._table import FIRST_ONLY, Operation
from zono.torch import _autograd, _eager, _operators, _pytrees, _rules

__all__: list[str] = []

WATCHERS = (
    _tensors.count_dispatch_modes,
    _tensors.count_function_modes,
    _tensors.are_transforms_active,
    _tensors.is_jit_tracing,
)
"""Native code asks each of these whether PyTorch watches a call."""

_pytrees.register()
_rules.register()


def call(operation: Operation, arguments: tuple[Any, ...], wanted: int | None) -> Any:
    """Send on its way a call with tensors that require gradients, or that may hide something.

    Args:
        wanted: A bit for each operand that requires a gradient, if all are plain.
    """
    if wanted is None:
        return (_trace if is_compiling() else _call_with_care)(operation, arguments)
    if not torch.is_grad_enabled():
        return operation.native(*arguments)
    if not wanted & ~operation.differentiable_bits:
        record = _autograd.Record(operation, arguments, wanted)
        return _autograd.apply_plainly(record, *arguments[: len(operation.operands)])
    return _call_with_care(operation, arguments)


def _call_with_care(operation: Operation, arguments: Sequence[Any]) -> Any:
    tensors = [
        each for each in arguments[: len(operation.operands)] if isinstance(each, torch.Tensor)
    ]
    if _operators.is_needed(operation, tensors):
        return _operators.call(operation, arguments)
    _tensors.refuse_tracers(operation.title, tensors)
    if operation.differentiable and any(map(_tensors.may_have_derivative, tensors)):
        return _autograd.apply(operation, arguments)
    return _eager.run(operation, arguments)


def _trace(operation: Operation, arguments: Sequence[Any]) -> Any:
    if _tensors.is_in_forward_mode():  # A compiled graph would drop a tangent.
        torch._dynamo.graph_break(msg=FIRST_ONLY.format(operation.title))
    elif operation.is_traceable and not _lists_tensors(arguments[: len(operation.operands)]):
        return _operators.call_compiled(operation, arguments)
    if not is_dynamo_compiling():
        return _call_with_care(operation, arguments)
    return torch.compiler.disable(_call_with_care)(operation, arguments)


def _lists_tensors(values: Sequence[Any]) -> bool:
    """`torch.tensor` would silently drop their gradients."""
    lists = [value for value in values if isinstance(value, list | tuple)]
    return any(
        any(isinstance(item, torch.Tensor) for item in items) or _lists_tensors(items)
        for items in lists
    )
