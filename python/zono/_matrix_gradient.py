"""`sparse.solve` in PyTorch's autograd, for a matrix whose entries want a gradient."""

from collections.abc import Sequence
from typing import Any

import torch

from zono._kinds import Array
from zono._matrix import StoredMatrix, stored_matrix
from zono._table import OPERATIONS
from zono.torch import _autograd, _eager

_SOLVE = OPERATIONS["sparse_solve"]
_B, _A = 1, 2


def solve(tensor: Array, triangle: str | None, arguments: tuple[Any, ...]) -> Array:
    """The arguments are those of the native call."""
    matrix, sides = _autograd.as_tensors(_SOLVE, arguments, tensor.device)
    return _autograd.GeneralForward.apply(_Record(arguments, triangle), matrix, sides, tensor)


class _Record(_autograd.Record):
    """The tensor of the matrix follows the native operands."""

    def __init__(self, arguments: tuple[Any, ...], triangle: str | None) -> None:
        super().__init__(_SOLVE, arguments, 1 << _B)
        self._triangle = triangle

    def forward(self, operands: Sequence[Any]) -> Array:
        solution = super().forward(operands[:_A])
        self._solution = solution.clone()  # The caller may change the result in place.
        return solution

    def backward(self, grad: Array, operands: Sequence[Any], wanted: int) -> list[Array]:
        matrix, _, tensor = operands
        d_b = super().backward(grad, operands[:_A], 1 << _B)[_B]
        d_a = None
        if wanted >> _A & 1:
            # Autograd adds up duplicates in a gradient, so each place gets one entry.
            entries = tensor.detach().coalesce() if tensor.is_sparse else tensor
            stored = stored_matrix(entries, self._triangle)
            d_a = _gradient(stored, d_b, self._solution, matrix.device)
        return [None, d_b if wanted >> _B & 1 else None, d_a]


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
