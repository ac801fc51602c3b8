"""The decomposition of AdaptiveGridDiscretizations (agd), whose geometry axes come first."""

from typing import Any

import numpy as np

from zono import voronoi
from zono._arguments import choice, flag
from zono._kinds import Array, common_precision, kind_of, refuse_gradient
from zono._operands import as_array

__all__ = ["Reconstruct", "Selling", "VoronoiDecomposition"]


def VoronoiDecomposition(
    m: Array,
    offset_t: Any = np.int32,
    flattened: bool = False,
    blockDim: Any = None,
    traits: Any = None,
    steps: str = "Both",
    retry64_tol: float = 2e-5,
    mode: Any = None,
    device: str | None = None,
    *,
    smooth: bool = False,
    sb: Any = None,
) -> tuple[Array, ...]:
    """`zono.voronoi.decompose` and `zono.voronoi.reduce` with agd's arguments and axes.

    Args:
        m: ``(d, d, *shape)``, or if ``flattened``, ``(d (d + 1) / 2, *shape)``.
        offset_t: The type of the offsets. One that does not fit it is a ``ValueError``. A
            string here that names no type is ``mode``, as in agd's own wrapper.
        flattened: Whether a matrix is given as ``m00, m10, m11, m20, ...``.
        blockDim: Ignored.
        traits: Ignored.
        steps: ``"Both"``, ``"Single"`` or ``"Split"``.
        retry64_tol: 0 asks for float64 results. No other value matters.
        mode: Ignored.
        device: Where to compute; by default where the array lies.
        smooth: True is not implemented.
        sb: A starting superbase is not implemented.

    Returns:
        For "Both", the weights ``(K, *shape)`` and offsets ``(d, K, *shape)``. For "Single", the
        basis as floats ``(d, d, *shape)``, the vertex as int32, and the objective. For "Split",
        those three and then the weights and offsets.
    """
    if smooth or sb is not None:
        raise NotImplementedError(f"{'smooth=True' if smooth else 'sb='} is not implemented")
    if isinstance(offset_t, str) and not _names_type(offset_t):
        offset_t = np.int32
    steps = choice("steps", steps, ("Both", "Single", "Split"))
    packed = flag("flattened", flattened)
    offset_type = np.dtype(offset_t).name
    matrices = _geometry_last("m", m, (0,) if packed else (0, 1))
    if not packed and not matrices.shape[-2] == matrices.shape[-1] <= 6:
        raise ValueError(
            f"m must have shape (d, d, *shape) with d up to 6, not {tuple(np.shape(m))}"
        )
    precision = common_precision({"m": matrices}, "float64" if retry64_tol == 0 else None)
    matrices = kind_of(matrices).converted(matrices, precision)

    results: tuple[Array, ...] = ()
    if steps != "Both":
        reduction = voronoi.reduce(matrices, packed=packed, device=device)
        basis = _exported("the basis", reduction.basis, (-2, -1), precision)
        results += (
            basis,
            _exported("the vertex", reduction.vertex, (), "int32"),
            reduction.objective,
        )
    if steps != "Single":
        weights, offsets = voronoi.decompose(matrices, packed=packed, device=device)
        results += (
            _geometry_first(weights, (-1,), precision),
            _exported("an offset", offsets, (-1, -2), offset_type),
        )
    return results


VoronoiDecomposition.default_mode = None  # type: ignore[attr-defined]


class Selling:
    """agd's module of that name."""

    @staticmethod
    def Decomposition(m: Array, sb: Any = None, *, device: str | None = None) -> tuple[Array, ...]:
        """`VoronoiDecomposition` of ``(d, d, *shape)`` with d up to 3, and no ``sb``."""
        if (shape := tuple(as_array("m", m).shape))[:1] > (3,):
            raise ValueError(f"m must have shape (d, d, *shape) with d up to 3, not {shape}")
        return VoronoiDecomposition(m, device=device, sb=sb)


def Reconstruct(coefs: Array, offsets: Array, *, device: str | None = None) -> Array:
    """The matrices ``(d, d, *shape)`` of weights ``(K, *shape)`` and offsets ``(d, K, *shape)``."""
    weights = _geometry_last("coefs", coefs, (0,))
    matrices = voronoi.reconstruct(
        weights, _geometry_last("offsets", offsets, (1, 0)), device=device
    )
    return _geometry_first(matrices, (-2, -1), common_precision({"matrices": matrices}))


def _names_type(name: str) -> bool:
    try:
        np.dtype(name)
    except TypeError:
        return False
    return True


def _geometry_last(name: str, value: Any, axes: tuple[int, ...]) -> Array:
    refuse_gradient(name, value)
    array = as_array(name, value)
    if array.ndim < len(axes):
        raise ValueError(
            f"{name} must have at least {len(axes)} axes, not shape {tuple(array.shape)}"
        )
    return kind_of(array).transposed(array, (*range(len(axes), array.ndim), *axes))


def _geometry_first(array: Array, axes: tuple[int, ...], dtype: str) -> Array:
    """Contiguous, since agd's users hand these arrays to kernels of their own."""
    kind = kind_of(array)
    return kind.contiguous(kind.transposed(array, (*axes, *range(array.ndim - len(axes)))), dtype)


def _exported(name: str, integers: Array, axes: tuple[int, ...], dtype: str) -> Array:
    if 0 not in integers.shape:
        for extreme in (int(integers.min()), int(integers.max())):
            if not _holds(np.dtype(dtype), extreme):
                raise ValueError(f"{name} has the entry {extreme}, which does not fit {dtype}")
    return _geometry_first(integers, axes, dtype)


def _holds(dtype: np.dtype[Any], number: int) -> bool:
    """Whether the type has all integers from 0 to the number."""
    if dtype.kind == "f":
        return bool(abs(number) <= 2 ** (np.finfo(dtype).nmant + 1))
    return np.iinfo(dtype).min <= number <= np.iinfo(dtype).max
