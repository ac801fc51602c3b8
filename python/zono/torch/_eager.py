"""Native calls on tensors that may hide something."""

import contextlib
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from zono import _tensors, _zono
from zono._kinds import DTYPES, common_precision, refuse_gradient
from zono._operands import as_array, device_of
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
    require_determinism(operation, plain)
    with _tensors.outside_transforms():
        return operation.entry.train(plain, tape) if is_training else operation.native(*plain)


def resolved(slot: Slot, value: Any) -> Any:
    """An array of any kind whose memory holds its values, an object, or None."""
    if slot.type == "object" or (value is None and slot.is_optional):
        return value
    array = as_array(slot.name, value)
    if not isinstance(array, torch.Tensor):
        return array
    refuse_gradient(slot.name, array)
    array = _tensors.unwrapped(array)
    return _tensors.unwrapped(array.resolve_neg()) if array.is_neg() else array


def as_tensors(operation: Operation, arguments: Sequence[Any], device: Any = None) -> list[Any]:
    """The operands, with copies of NumPy's arrays."""
    slots, operands = operation.operands, list(arguments[: len(operation.operands)])
    like = next((each for each in operands if isinstance(each, torch.Tensor)), None)
    device = device or getattr(like, "device", None)
    for place, slot in enumerate(slots):
        if not isinstance(operands[place], torch.Tensor):
            operands[place] = resolved(slot, operands[place])
    reals = {slot.name: operands[i] for i, slot in enumerate(slots) if slot.type == "real"}
    of_objects = [operand.precision for operand in operands if type(operand) is _zono.Object]
    precision = common_precision(reals, max(of_objects, default=None))
    for place, (slot, operand) in enumerate(zip(slots, operands, strict=True)):
        if isinstance(operand, np.ndarray):
            common_precision({slot.name: operand})  # Refuses what is not real.
            dtype = DTYPES[precision if slot.type == "real" else slot.type]
            _zono.require_room(operand.size * dtype.itemsize)
            with getattr(like, "fake_mode", contextlib.nullcontext()):
                copy = np.array(operand, dtype, order="C")
                operands[place] = torch.as_tensor(copy, device=device)
    return operands


def require_determinism(operation: Operation, arguments: Sequence[Any]) -> None:
    if not (operation.varies_on_gpu and torch.are_deterministic_algorithms_enabled()):
        return
    if operation.operands[0].type == "object":
        device = arguments[0].device
    else:
        tensor = next(each for each in arguments if isinstance(each, torch.Tensor))
        device = device_of("a tensor", tensor, arguments[-2 if operation.is_backward else -1])
    count = len(operation.operands)
    shapes = [None if operand is None else tuple(operand.shape) for operand in arguments[:count]]
    if device == "cpu" or not operation.entry.plan_traits((*shapes, *arguments[count:]))[1]:
        return
    message = (
        f"{operation.title} does not have a deterministic implementation on a GPU, but you set "
        "'torch.use_deterministic_algorithms(True)': pass device='cpu', or warn_only=True"
    )
    if not torch.is_deterministic_algorithms_warn_only_enabled():
        raise RuntimeError(message)
    warnings.warn(message, UserWarning, stacklevel=2)
