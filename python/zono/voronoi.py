"""Positive definite matrices as weighted integer stencils: Voronoi's decomposition, d = 1 to 6."""

from dataclasses import dataclass, field

from zono._arguments import device_name
from zono._kinds import Array, copy_of
from zono._operands import as_operand
from zono._ops import ops
from zono._results import result_class

__all__ = ["Reduction", "decompose", "reconstruct", "reduce"]


def decompose(
    matrices: Array, *, packed: bool = False, device: str | None = None
) -> tuple[Array, Array]:
    """Write each matrix as a sum of ``weight * outer(offset, offset)`` with integer offsets.

    No weight is negative, and their sum is as large as it can be. The weight of each pair of
    opposite offsets is a Lipschitz function of the matrix, and every device gives the same bits.
    Gradients reach the matrices through the weights.

    Args:
        matrices: ``(..., d, d)`` with d from 1 to 6, positive definite. The symmetric part is used,
            and ``abs(a[i, j] - a[j, i])`` may be up to ``0.05 * sqrt(a[i, i] * a[j, j])``.
        packed: Whether each matrix is given as ``m00, m10, m11, m20, ...`` along one last axis.
        device: Where to compute; by default where the array lies.

    Returns:
        Weights ``(..., K)`` and int32 offsets ``(..., K, d)``, where K is 1, 3, 6, 12, 15 or 21.
        The order and signs of the offsets mean nothing, and slots that are not needed weigh 0.

    Raises:
        NotPositiveDefiniteError: A matrix is indefinite, or singular to within rounding. Its
            ``index`` is the first such one's in the flattened batch.
        ValueError: The shape is wrong, an entry is not finite, or a matrix is not symmetric or is
            too ill-conditioned, which none is up to a condition number of 1e12.

    Examples:
        >>> weights, offsets = decompose([[2, 1], [1, 3]])
        >>> sorted(zip(weights.tolist(), abs(offsets).tolist()))
        [(1.0, [1, 0]), (1.0, [1, 1]), (2.0, [0, 1])]
    """
    weights, offsets = ops.decompose(matrices, packed, device)
    return weights, offsets


def reconstruct(weights: Array, offsets: Array, *, device: str | None = None) -> Array:
    """Sum ``weight * outer(offset, offset)``, which undoes `decompose`.

    Args:
        weights: ``(..., K)``, for any K.
        offsets: ``(..., K, d)`` integers, held in any type. The two batches broadcast.
        device: Where to compute; by default where the arrays lie.

    Returns:
        Matrices ``(..., d, d)`` in the precision of the weights.

    Examples:
        >>> reconstruct([1, 2], [[1, 1], [0, 1]]).tolist()
        [[1.0, 1.0], [1.0, 3.0]]
    """
    return ops.reconstruct(weights, offsets, device)


@result_class("_packed", "_device")
@dataclass(frozen=True, eq=False)
class Reduction:
    """For each matrix D, the perfect form ``M = A.T @ P @ A`` that makes ``trace(D @ M)`` least.

    The offsets of the decomposition are minimal vectors of M, which proves it optimal.
    """

    basis: Array
    """A: ``(..., d, d)`` int32, with determinant 1 or -1."""

    vertex: Array
    """The number of P, as in the table of the manual: ``(...)`` int64."""

    objective: Array
    """``trace(D @ M)``, which is twice the sum of the weights: ``(...)``."""

    _matrices: Array = field(repr=False)
    _packed: bool = field(repr=False)
    _device: str | None = field(repr=False)

    def decompose(self) -> tuple[Array, Array]:
        """The weights and offsets that `decompose` gives for the same matrices."""
        return decompose(self._matrices, packed=self._packed, device=self._device)


def reduce(matrices: Array, *, packed: bool = False, device: str | None = None) -> Reduction:
    """Find each matrix's optimal perfect form. Arguments and errors are those of `decompose`.

    Examples:
        >>> float(reduce([[2, 1], [1, 3]]).objective)
        8.0
    """
    matrices = as_operand("matrices", matrices)
    basis, vertex, objective = ops.reduce(matrices, packed, device)
    return Reduction(basis, vertex, objective, copy_of(matrices), bool(packed), device_name(device))
