"""Autograd for plain tensors, where a forward call leaves a native tape for its backward pass."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from zono._kinds import NUMPY, Array, refuse_gradient
from zono._table import Operation
from zono.torch import _eager, _operators, _tapes


class Record:
    """All of a call but its tensors, which autograd keeps. Masks have a bit for each operand."""

    __slots__ = "is_plain", "operation", "options", "others", "tape", "wanted"

    def __init__(self, operation: Operation, arguments: tuple[Any, ...], wanted: int) -> None:
        self.operation = operation
        self.options = operation.entry.plain_options(arguments)
        self.wanted = wanted
        self.is_plain = True
        self.others: dict[int, Any] = {}
        self.tape = _tapes.new_tape()


def apply(operation: Operation, arguments: Sequence[Any]) -> Any:
    """For operands that may be lazily negated, of a subclass, or no tensors."""
    operands, wanted = list(arguments[: len(operation.operands)]), 0
    for place, (slot, operand) in enumerate(zip(operation.operands, operands, strict=True)):
        if not isinstance(operand, torch.Tensor):
            # A copy, as the caller may change it before the backward pass.
            array = _eager.resolved(slot, operand)
            operands[place] = NUMPY.copy(array) if isinstance(array, np.ndarray) else array
        elif place in operation.differentiable:
            wanted |= operand.requires_grad << place
        else:
            refuse_gradient(slot.name, operand)
    record = Record(operation, tuple(arguments), wanted)
    record.is_plain = False
    _eager.require_determinism(operation, (*operands, *record.options))
    return Taped.apply(record, *operands)


class Taped(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, record: Record, *operands: Any) -> Any:
        operation = record.operation
        ctx.record = record
        ctx.set_materialize_grads(False)  # Or integer results would get gradients full of zeros.
        tensors = operands
        if not (record.is_plain and operation.is_traceable):
            others = record.others = {
                place: each for place, each in enumerate(operands) if not torch.is_tensor(each)
            }
            tensors = tuple(None if i in others else each for i, each in enumerate(operands))
        ctx.save_for_backward(*tensors)
        if not record.is_plain:
            operands = tuple(map(_eager.resolved, operation.operands, operands))
        return operation.entry.train((*operands, *record.options), record.tape, record.wanted)

    @staticmethod
    def backward(ctx: Any, grad: Array, *of_integers: None) -> tuple[Array, ...]:
        record = ctx.record
        backward = record.operation.backward
        gradients: list[Array] = [None] * len(backward.operands)
        if grad is None:
            return tuple(gradients)
        tensors = (*ctx.saved_tensors, grad)
        others = record.others
        operands = map(others.get, range(len(tensors)), tensors) if others else tensors
        arguments = (*operands, *record.options, record.wanted)
        # The graph often outlives this pass, and a second one can work the tape out again.
        tape, record.tape = record.tape, None
        is_recorded = torch.is_grad_enabled()
        if not is_recorded and backward.entry.wanted_if_plain(arguments) is not None:
            found = backward.entry.train(arguments, tape)
        elif is_recorded or _operators.is_needed(backward, [t for t in tensors if t is not None]):
            found = _operators.call(backward, arguments, is_training=True)
        else:
            found = _eager.run(backward, arguments, True, tape)
        for result, place in enumerate(record.operation.differentiable):
            gradients[1 + place] = found[result]
        return tuple(gradients)


# `Function.apply` first looks for transforms and their wrappers, which a plain call has none of.
apply_plainly = super(torch.autograd.Function, Taped).apply
