"""Shortest distances and paths on grids of 2 to 6 axes, for any Riemannian metric and current."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from zono._arguments import flag
from zono._kinds import Array, refuse_tracers, type_name
from zono._operands import as_operand, optional_mask, with_outline
from zono._ops import ops

__all__ = ["distance", "paths", "signed_distance"]


def distance(
    metric: Array,
    sources: Array,
    *,
    spacing: float | Sequence[float] = 1.0,
    walls: Array | None = None,
    source_values: float | Array = 0,
    order: Literal[1, 2] = 2,
    periodic: bool | Sequence[bool] = False,
    drift: Array | None = None,
    limit: float = math.inf,
    at: Array | None = None,
    return_nearest: bool = False,
    spatial_ndim: int | None = None,
    device: str | None = None,
) -> Array:
    """Find each point's distance from the nearest source.

    The leading axes of ``sources`` are a batch of problems. ``metric``, ``walls``, ``drift`` and
    ``at`` have none of them, or all, broadcast. Gradients reach ``metric``, ``source_values``,
    ``drift`` and ``at``.

    Args:
        metric: ``(*grid, d, d)``, which gives a step v the length ``sqrt(v @ metric @ v)``; or
            ``(*grid,)``, the cost of a unit of length, with inf for a wall; or with a mask, one
            cost. Not read on walls.
        sources: ``(..., s, d)`` positions in index units, or one ``(d,)``; or a bool mask
            ``(..., *grid)``.
        spacing: The distance between neighbouring points; one number, or one for each axis.
        walls: ``(*grid,)``. No path touches the closed unit cube of a point where this is true.
        source_values: When each source starts; one number, one each, or in a mask's shape. A source
            that another front reaches earlier changes nothing, and one of value inf is absent.
        order: Of accuracy. Order 1 takes half the time or less.
        periodic: One flag, or one for each axis. Such an axis has positions in [0, n).
        drift: ``(*grid, d)`` or one ``(d,)``: a current w, in units of ``spacing`` per unit of
            distance. A move v from the source takes the time T with ``|v - T w| = T``.
        limit: Distances above it become inf, and take no time.
        at: ``(..., t, d)`` positions at which to read the distance, instead of on the whole grid.
        return_nearest: Whether to tell which source's front arrives first, too.
        spatial_ndim: How many last axes of a mask are the grid; by default all.
        device: Where to compute; by default where the arrays lie.

    Returns:
        ``(..., *grid)`` or ``(..., t)`` in the metric's precision, with inf on walls and behind
        them. With ``return_nearest``, that and, as int64, the source's row or its flat index in a
        mask's grid; -1 where the distance is inf.

    Raises:
        TypeError: ``sources`` is a tuple of d arrays of d entries, as ``nonzero`` may give.
        ValueError: Shapes disagree, a number is NaN, a matrix is not symmetric, a position is off
            the grid, a source rounds to a wall, or the current's length in the metric reaches 1.
        NotPositiveDefiniteError: A matrix is not positive definite, or a cost is not positive.

    Examples:
        >>> distance(np.ones((5, 5)), [0, 0], at=[[3, 4], [1.5, 2]]).round(6)
        array([5. , 2.5])
    """
    positions, mask = _sources(sources)
    is_zero = isinstance(source_values, (int, float)) and source_values == 0
    found, nearest = ops.geodesic_distance(
        metric,
        positions,
        mask,
        optional_mask("walls", walls),
        None if is_zero else source_values,
        drift,
        None if at is None else _points("at", at),
        spacing,
        order,
        _flags(periodic),
        limit,
        spatial_ndim,
        return_nearest,
        device,
    )
    return (found, nearest) if return_nearest else found


def signed_distance(
    level: Array,
    metric: Array = 1.0,
    *,
    spacing: float | Sequence[float] = 1.0,
    walls: Array | None = None,
    order: Literal[1, 2] = 2,
    periodic: bool | Sequence[bool] = False,
    limit: float = math.inf,
    extend: Array | None = None,
    spatial_ndim: int | None = None,
    device: str | None = None,
) -> Array:
    """Find each point's distance from the zero set of a function, with that function's sign.

    Args:
        level: ``(..., *grid)``. Exact zeros stay 0. A bool array is negative where it is true.
        metric: One cost, ``(*grid,)`` costs or ``(*grid, d, d)`` matrices; or those of each
            problem.
        spacing: The distance between neighbouring points; one number, or one for each axis.
        walls: ``(*grid,)``. No path touches the closed unit cube of a point where this is true.
        order: Of accuracy.
        periodic: One flag, or one for each axis.
        limit: Distances beyond it become infinite, and take no time.
        extend: Values in the level's shape, to interpolate on the zero set and carry along the
            shortest paths.
        spatial_ndim: How many last axes of the level are the grid; by default all.
        device: Where to compute; by default where the arrays lie.

    Returns:
        ``(..., *grid)``, infinite where no path leads to the zero set. With ``extend``, that and
        the carried values, which are 0 there.

    Raises:
        ValueError: Shapes disagree, a number is not finite, or a matrix is not symmetric.
        NotPositiveDefiniteError: A matrix is not positive definite, or a cost is not positive.

    Examples:
        >>> signed_distance([[-3.0, -1.0, 1.0, 3.0]])
        array([[-1.5, -0.5,  0.5,  1.5]])
    """
    level, outline = with_outline("level", level)
    if type_name(outline.dtype) == "bool":
        level = outline * np.float32(-1) + np.float32(0.5)
    found, extended = ops.geodesic_signed_distance(
        level,
        metric,
        optional_mask("walls", walls),
        extend,
        spacing,
        order,
        _flags(periodic),
        limit,
        spatial_ndim,
        device,
    )
    return found if extend is None else (found, extended)


def paths(
    distance: Array,
    metric: Array,
    tips: Array,
    *,
    spacing: float | Sequence[float] = 1.0,
    sources: Array | None = None,
    periodic: bool | Sequence[bool] = False,
    drift: Array | None = None,
    device: str | None = None,
) -> list[Array]:
    """Follow a distance down from each tip to a source, reading only what lies along the way.

    Args:
        distance: What `distance` returned for one problem.
        metric: What it was given.
        tips: ``(t, d)`` places in the grid, in index units, or one ``(d,)``.
        spacing: What it was given.
        sources: What it was given, to end each path exactly on one. Without them, a path ends at a
            point if neither that nor the equal values around it have a lower neighbour.
        periodic: What it was given. Paths are not wrapped, and end on an image of their source.
        drift: What it was given.
        device: Where to compute; by default where the arrays lie.

    Returns:
        For each tip, ``(steps, d)`` points in index units, from the tip to a source. They are at
        most 1 apart on each axis, and none rounds to a point of infinite distance. A tip that
        cannot be reached has no points.

    Raises:
        TypeError: ``tips`` is a tuple of d arrays of d entries, as ``nonzero`` may give.
        ValueError: Shapes disagree, a number is NaN, a matrix is not symmetric, or a tip is off the
            grid or leads to none of the ``sources``.
        NotPositiveDefiniteError: A matrix is not positive definite, or a cost is not positive.

    Examples:
        >>> cost, source = np.ones((9, 9)), [1.5, 2.25]
        >>> paths(distance(cost, source), cost, [8, 8], sources=source)[0][-1]
        array([1.5 , 2.25])
    """
    refuse_tracers("geodesic.paths", distance, metric, tips)
    distance, tips = as_operand("distance", distance), _points("tips", tips)
    if getattr(tips, "shape", None) == (1, 0):
        tips = tips.reshape(0, distance.ndim)
    positions, mask = (None, None) if sources is None else _sources(sources)
    points, starts = ops.geodesic_paths(
        distance, metric, tips, positions, mask, drift, spacing, _flags(periodic), device
    )
    return [points[start:end] for start, end in itertools.pairwise(starts)]


def _is_position(value: Any) -> bool:
    """Such a list needs no check, so a compiler can take it as it is."""
    is_listed = isinstance(value, list | tuple) and len(value) > 0
    return is_listed and all(type(item) in (int, float) and abs(item) < 2**63 for item in value)


def _points(name: str, value: Array) -> Array:
    if _is_position(value):
        return [value]
    if isinstance(value, list | tuple) and value and all(map(_is_position, value)):
        return value
    points = as_operand(name, value)
    is_square = points.ndim == 2 and points.shape[0] == points.shape[1]
    if is_square and isinstance(value, tuple) and all(hasattr(row, "shape") for row in value):
        raise TypeError(
            f"{name} is a tuple of {len(value)} arrays of as many entries, which may be points or, "
            "as from nonzero, their coordinates by axis: pass a list of points, or argwhere(mask)"
        )
    if points.ndim == 0:
        raise ValueError(f"{name} must have shape (n, d), not ()")
    return points[None] if points.ndim == 1 else points


def _sources(value: Array) -> tuple[Array | None, Array | None]:
    """Positions or a mask, and None for the other."""
    points = _points("sources", value)
    is_mask = hasattr(points, "dtype") and type_name(points.dtype) == "bool"
    return (None, as_operand("sources", value)) if is_mask else (points, None)


def _flags(periodic: Any) -> list[int]:
    each = periodic if isinstance(periodic, list | tuple | np.ndarray) else [periodic]
    return [int(flag("periodic", value)) for value in each]
