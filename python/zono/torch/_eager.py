"""Native calls on tensors that may hide something."""

from collections.abc import Sequence
from typing import Any

import torch

from zono import _tensors, _zono
from zono._kinds import as_array, refuse_gradient
from zono._table import Operation, Slot


def run(
    operation: Operation,
    arguments: Sequence[Any],
    is_training: bool = False,
    tape: _zono.Object | None = None,
) -> Any:
    """No derivative passes through the call, so an operand that has one is refused.

    In training, a backward pass does not wait for the GPU, and infinite gradients flow.
    """
    operands = map(resolved, operation.operands, arguments)
    plain = (*operands, *operation.entry.plain_options(tuple(arguments)))
    with _tensors.outside_transforms():
        return operation.entry.train(plain, tape) if is_training else operation.native(*plain)


def checked(slot: Slot, value: Any) -> Any:
    """An array of any kind whose values can be read, an object, or None."""
    is_array = slot.type != "object" and (value is not None or not slot.is_optional)
    return as_array(slot.name, value) if is_array else value


def resolved(slot: Slot, value: Any) -> Any:
    array = checked(slot, value)
    if not isinstance(array, torch.Tensor):
        return array
    refuse_gradient(slot.name, array)
    array = _tensors.unwrapped(array)
    return _tensors.unwrapped(array.resolve_neg()) if array.is_neg() else array
