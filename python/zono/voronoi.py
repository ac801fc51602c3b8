"""Positive definite matrices as weighted integer stencils: Voronoi's decomposition, d = 1 to 6."""

from dataclasses import dataclass, field

from zono import _zono
from zono._arguments import flag
from zono._call import Call, Typed, broadcast_shapes, compute, device_name
from zono._kinds import Array, Shape, as_array, kind_of, type_name
from zono._operation import Arrays, Operation, Tracking

__all__ = ["Reduction", "decompose", "reconstruct", "reduce"]

_NUM_WEIGHTS = {1: 1, 2: 3, 3: 6, 4: 12, 5: 15, 6: 21}
_PACKED_DIMENSIONS = {d * (d + 1) // 2: d for d in _NUM_WEIGHTS}
_TYPES_WITHIN_INT32 = ("int8", "uint8", "int16", "uint16", "int32")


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
    """
    weights, offsets = _Decompose(flag("packed", packed), device_name(device)).apply(matrices)
    return weights, offsets


def reconstruct(weights: Array, offsets: Array, *, device: str | None = None) -> Array:
    """Sum ``weight * outer(offset, offset)``, which undoes `decompose`.

    Args:
        weights: ``(..., K)``, for any K.
        offsets: ``(..., K, d)`` integers, held in any type. The two batches broadcast.
        device: Where to compute; by default where the arrays lie.

    Returns:
        Matrices ``(..., d, d)`` in the precision of the weights.
    """
    weights, offsets = as_array("weights", weights), as_array("offsets", offsets)
    # Wider types go as float64, in which native code can still see a value that is out of range.
    offset_type = "int32" if type_name(offsets.dtype) in _TYPES_WITHIN_INT32 else "float64"
    call = Call(
        {"weights": weights, "offsets": offsets},
        device_name(device),
        own_types={"offsets": offset_type},
    )
    batch = broadcast_shapes(weights.shape[:-1], offsets.shape[:-2])
    is_stencil = offsets.ndim >= 2 and offsets.shape[-1] in _NUM_WEIGHTS
    shape = (*batch, offsets.shape[-1], offsets.shape[-1]) if is_stencil else ()
    return call.run(_zono.reconstruct, [shape])[0]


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
    _device: str = field(repr=False)

    def decompose(self) -> tuple[Array, Array]:
        """The weights and offsets that `decompose` gives for the same matrices."""
        return decompose(self._matrices, packed=self._packed, device=self._device)


def reduce(matrices: Array, *, packed: bool = False, device: str | None = None) -> Reduction:
    """Find each matrix's optimal perfect form. Arguments and errors are those of `decompose`."""
    matrices, packed = as_array("matrices", matrices), flag("packed", packed)
    call = Call({"matrices": matrices}, device_name(device))
    batch, d = _batch_and_dimension(matrices, packed)
    outputs = (Typed((*batch, d, d), "int32"), Typed(batch, "int64"), batch)
    basis, vertex, objective = call.run(_zono.reduce, outputs, packed)
    kept = kind_of(matrices).copy(matrices)
    return Reduction(basis, vertex, objective, kept, packed, call.device)


def _batch_and_dimension(matrices: Array, packed: bool) -> tuple[Shape, int]:
    """Next to nothing for a wrong shape, which native code then refuses."""
    shape = tuple(matrices.shape)
    last = int(shape[-1]) if shape else 0  # A compiled graph has symbols for extents.
    if packed and last in _PACKED_DIMENSIONS:
        return shape[:-1], _PACKED_DIMENSIONS[last]
    if not packed and last in _NUM_WEIGHTS and shape[-2:] == (last, last):
        return shape[:-2], last
    return (), 1


@dataclass
class _Decompose(Operation):
    name = op_name = "decompose"
    inputs = ("matrices",)
    integer_count = 1

    packed: bool
    device: str | None

    def result_shape(self, arrays: Arrays) -> Shape:
        batch, d = _batch_and_dimension(arrays["matrices"], self.packed)
        return (*batch, _NUM_WEIGHTS[d])

    def integer_results(self, arrays: Arrays) -> list[Typed]:
        batch, d = _batch_and_dimension(arrays["matrices"], self.packed)
        return [Typed((*batch, _NUM_WEIGHTS[d], d), "int32")]

    def forward(self, arrays: Arrays, tracking: Tracking) -> Array:
        (offsets,) = self.integer_results(arrays)
        outputs = offsets.shape[:-1], offsets
        return tuple(compute(_zono.decompose, arrays, outputs, [self.packed], self.device))

    def backward(
        self, grad: Array, arrays: Arrays, shapes: list[Shape | None], tracking: Tracking
    ) -> list[Array]:
        call = Call({"grad": grad, **arrays}, self.device, asynchronous=tracking.asynchronous)
        return call.run(_zono.decompose_backward, shapes, self.packed)
