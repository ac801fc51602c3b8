"""Carries a tape from an operator's forward kernel to its backward one, past the dispatcher."""

import threading
from collections.abc import Sequence
from typing import Any

import torch

from zono import _tensors, _zono
from zono._table import Operation

# Checkpoints and offloading are there to free what a call keeps.
_saved_tensor_hooks = torch._C._autograd._top_saved_tensors_default_hooks


class _Thread(threading.local):
    carrier: "Carrier | None" = None


_thread = _Thread()


def new_tape() -> _zono.Object | None:
    return _zono.Object() if _saved_tensor_hooks(True) is None else None


class Carrier:
    """Kernels that run inside its block leave their tape here, or find it."""

    def __init__(self) -> None:
        self._tape: _zono.Object | None = None
        self._key: list[Any] = []
        self._operands: Sequence[Any] = ()

    def __enter__(self) -> None:
        self._outer, _thread.carrier = _thread.carrier, self

    def __exit__(self, *exception: object) -> None:
        _thread.carrier, self._outer = self._outer, None

    def tape_for(
        self, operation: Operation, operands: Sequence[Any], options: Sequence[Any]
    ) -> _zono.Object | None:
        if not operation.is_backward:
            # The operands are kept, so that no others can have their addresses.
            self._tape, self._key = new_tape(), _key_of(operands, options)
            self._operands = () if self._tape is None else operands
            return self._tape
        tape, self._tape, self._operands = self._tape, None, ()
        # `vmap` may have looped, or widened an operand for one pass only.
        return (
            tape if tape is not None and self._key == _key_of(operands[:-1], options[:-1]) else None
        )


def tape_for(
    operation: Operation, operands: Sequence[Any], options: Sequence[Any]
) -> _zono.Object | None:
    carrier = _thread.carrier
    return None if carrier is None else carrier.tape_for(operation, operands, options)


def _key_of(operands: Sequence[Any], options: Sequence[Any]) -> list[Any]:
    arrays = map(_memory_of, operands)
    return [*arrays, *options]


def _memory_of(operand: Any) -> Any:
    if not isinstance(operand, torch.Tensor):
        return id(operand)
    tensor = _tensors.unwrapped(operand)
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype
