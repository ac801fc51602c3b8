"""`sparse.solve` in PyTorch's autograd, for a matrix whose entries want a gradient."""

from typing import Any, NoReturn

import torch

from zono import _zono
from zono._kinds import Array
from zono._matrix import StoredMatrix, stored_matrix
from zono._table import FIRST_ONLY, OPERATIONS
from zono.torch import _eager

_SOLVE = OPERATIONS["sparse_solve"]
_WANTS_B = 0b10


def solve(tensor: Array, triangle: str | None, arguments: tuple[Any, ...]) -> Array:
    """The arguments are those of the native call."""
    _, sides = _eager.as_tensors(_SOLVE, arguments, tensor.device)
    return _Solve.apply(_System(arguments, triangle), tensor, sides)


class _System:
    """What the two passes share."""

    def __init__(self, arguments: tuple[Any, ...], triangle: str | None) -> None:
        self._matrix = arguments[0]
        self._options = _SOLVE.entry.plain_options(arguments)
        self._triangle = triangle
        self._tape: _zono.Object | None = _zono.Object()

    def solve(self, sides: Array) -> Array:
        solution = _eager.run(_SOLVE, (self._matrix, sides, *self._options), True, self._tape)
        self._solution = solution.clone()  # The caller may change the result in place.
        return solution

    def pull_back(self, grad: Array, tensor: Array) -> tuple[Array, Array]:
        assert _SOLVE.backward is not None
        # The graph often outlives this pass, and a second one can factor again.
        tape, self._tape = self._tape, None
        arguments = (self._matrix, grad, grad, *self._options, _WANTS_B)
        (d_b,) = _eager.run(_SOLVE.backward, arguments, True, tape)
        # Autograd adds up duplicates in a gradient, so each place gets one entry.
        entries = tensor.detach().coalesce() if tensor.is_sparse else tensor
        stored = stored_matrix(entries, self._triangle)
        return _gradient(stored, d_b, self._solution, self._matrix.device), d_b


def _refuse(*arguments: Any) -> NoReturn:
    raise NotImplementedError(FIRST_ONLY.format(_SOLVE.title))


def _refuse_mapping(*arguments: Any) -> NoReturn:
    raise TypeError(f"{_SOLVE.title} cannot be mapped by vmap while A requires a gradient")


class _Solve(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(system: _System, tensor: Array, sides: Array) -> Array:
        return system.solve(sides)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Array) -> None:
        ctx.system = inputs[0]
        ctx.save_for_backward(*inputs[1:])

    @staticmethod
    def backward(ctx: Any, grad: Array) -> tuple[Array, ...]:
        return None, *_PullBack.apply(ctx.system, grad, *ctx.saved_tensors)

    jvp = staticmethod(_refuse)
    vmap = staticmethod(_refuse_mapping)


class _PullBack(torch.autograd.Function):  # type: ignore[misc]
    """Keeps a second derivative from being zero."""

    @staticmethod
    def forward(system: _System, grad: Array, tensor: Array, sides: Array) -> tuple[Array, Array]:
        return system.pull_back(grad, tensor)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        pass

    backward = jvp = staticmethod(_refuse)
    vmap = staticmethod(_refuse_mapping)


def _gradient(stored: StoredMatrix, d_b: Array, x: Array, device: str) -> Array:
    """Of each entry, in a tensor of the same layout."""
    sides = d_b.to(stored.values.device), x.to(stored.values.device)
    arguments = (*sides, *stored.indices(), *stored.storage(), device)
    values = _eager.run(OPERATIONS["sparse_entry_gradients"], arguments, is_training=True)
    values, shape = values.to(stored.values.dtype), (stored.size, stored.size)
    if stored.format == "coo":
        indices = torch.stack([stored.outer, stored.inner])
        return torch.sparse_coo_tensor(
            indices, values, shape, is_coalesced=True, check_invariants=False
        )
    layout = getattr(torch, f"sparse_{stored.format}")
    return torch.sparse_compressed_tensor(
        stored.outer, stored.inner, values, shape, layout=layout, check_invariants=False
    )
