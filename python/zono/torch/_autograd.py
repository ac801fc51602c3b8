"""Eager autograd, in which a forward call leaves a native tape for its backward pass."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
import torch

from zono import _tensors, _zono
from zono._kinds import DTYPES, Array, common_precision, refuse_gradient
from zono._table import Operation
from zono.torch import _eager

FIRST_ONLY = "{} has first derivatives only, in reverse mode"


class Record:
    """All of a call but its tensors, which autograd keeps. Masks have a bit for each operand."""

    def __init__(self, operation: Operation, arguments: tuple[Any, ...], wanted: int) -> None:
        self.operation = operation
        self.options = operation.entry.plain_options(arguments)
        self.wanted = wanted
        self.tape: _zono.Object | None = _zono.Object()

    def forward(self, operands: Sequence[Any]) -> Any:
        return self.operation.entry.train((*operands, *self.options), self.tape, self.wanted)

    def backward(self, grad: Array, operands: Sequence[Any], wanted: int) -> list[Array]:
        """A gradient for each operand, or None."""
        assert self.operation.backward is not None
        arguments = (*operands, grad, *self.options, wanted)
        found = _eager.run(self.operation.backward, arguments, True, self.tape)
        by_place = dict(zip(self.operation.differentiable, found, strict=True))
        return [by_place.get(place) for place in range(len(operands))]


def apply(operation: Operation, arguments: Sequence[Any]) -> Any:
    """A differentiable call with any operands."""
    device = next(operand.device for operand in arguments if isinstance(operand, torch.Tensor))
    operands = as_tensors(operation, arguments, device)
    wanted = 0
    for place, (slot, operand) in enumerate(zip(operation.operands, operands, strict=True)):
        if place not in operation.differentiable:
            refuse_gradient(slot.name, operand)
        elif operand is not None:
            wanted |= operand.requires_grad << place
    return GeneralForward.apply(Record(operation, tuple(arguments), wanted), *operands)


def as_tensors(operation: Operation, arguments: Sequence[Any], device: Any) -> list[Any]:
    """The operands. NumPy's arrays are copied, as the caller may change them before backward."""
    slots = operation.operands
    operands = list(map(_eager.checked, slots, arguments))
    arrays = {s.name: operands[place] for place, s in enumerate(slots) if s.type != "object"}
    of_objects = [operand.precision for operand in operands if type(operand) is _zono.Object]
    precision = common_precision(arrays, max(of_objects, default=None))
    for place, operand in enumerate(operands):
        if isinstance(operand, np.ndarray):
            _zono.require_room(operand.size * DTYPES[precision].itemsize)
            operands[place] = torch.from_numpy(np.array(operand, precision, order="C")).to(device)
    return operands


def _refuse_derivative(ctx: Any, *directions: Array) -> NoReturn:
    raise NotImplementedError(FIRST_ONLY.format(ctx.record.operation.title))


def _refuse_mapping(info: Any, axes: Any, record: Record, *arguments: Any) -> NoReturn:
    raise TypeError(
        f"{record.operation.title} cannot be mapped by vmap: use a loop or a batch axis"
    )


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Any = None) -> None:
    ctx.record, *operands = inputs
    ctx.objects = {}
    for place, operand in enumerate(operands):
        if type(operand) is _zono.Object:
            ctx.objects[place], operands[place] = operand, None
    ctx.save_for_backward(*operands)
    ctx.set_materialize_grads(False)  # Or integer results would get gradients full of zeros.


class Forward(torch.autograd.Function):  # type: ignore[misc]
    """For tensors that are known to hide nothing."""

    @staticmethod
    def forward(ctx: Any, record: Record, *operands: Any) -> Any:
        _remember(ctx, (record, *operands))
        return record.forward(operands)

    @staticmethod
    def backward(ctx: Any, grad: Array, *of_integers: None) -> tuple[Array, ...]:
        if grad is None:
            return (None,) * len(ctx.needs_input_grad)
        operands = [ctx.objects.get(place, saved) for place, saved in enumerate(ctx.saved_tensors)]
        wanted = sum(is_wanted << place for place, is_wanted in enumerate(ctx.needs_input_grad[1:]))
        record = ctx.record
        if torch.is_grad_enabled() or _tensors.may_have_derivative(grad):
            gradients = _Backward.apply(record, wanted, grad, *operands)
        else:
            gradients = record.backward(grad, operands, wanted)
        # The graph often outlives this pass, and a second one can work the tape out again.
        record.tape = None
        return None, *gradients


class GeneralForward(torch.autograd.Function):  # type: ignore[misc]
    """The same in the form that `torch.func` needs, which takes longer than a small filter does."""

    @staticmethod
    def forward(record: Record, *operands: Any) -> Any:
        slots = record.operation.operands
        return record.forward([*map(_eager.resolved, slots, operands), *operands[len(slots) :]])

    setup_context = staticmethod(_remember)
    backward = Forward.backward
    jvp = staticmethod(_refuse_derivative)
    vmap = staticmethod(_refuse_mapping)


class _Backward(torch.autograd.Function):  # type: ignore[misc]
    """Lets `torch.func.grad` unwrap its tensors, and keeps a second derivative from being zero."""

    @staticmethod
    def forward(*arguments: Any) -> tuple[Array, ...]:
        record, wanted, grad, *operands = arguments
        return tuple(record.backward(grad, operands, wanted))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.record = inputs[0]

    backward = jvp = staticmethod(_refuse_derivative)
    vmap = staticmethod(_refuse_mapping)
