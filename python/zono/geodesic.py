"""Shortest distances and paths on grids of 2 to 6 axes, for any Riemannian metric."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from zono import _zono
from zono._kinds import (
    Array,
    as_array,
    as_operand,
    common_precision,
    kind_of,
    refuse_gradient,
    refuse_tracers,
    type_name,
)
from zono._ops import ops

__all__ = ["distance", "paths"]


def distance(
    metric: Array,
    sources: Array,
    *,
    spacing: float | Sequence[float] = 1.0,
    walls: Array | None = None,
    source_values: float | Array = 0,
    device: str | None = None,
) -> Array:
    """Find each point's distance from the nearest source.

    Args:
        metric: ``(*grid, d, d)``, which gives a step v the length ``sqrt(v @ metric @ v)``; or
            ``(*grid,)``, the cost of a unit of length, with inf for a wall. Not read on walls.
        sources: ``(s, d)`` indices into the grid, or one ``(d,)``.
        spacing: The distance between neighbouring points; one number, or one for each axis.
        walls: ``(*grid,)``. No path touches the closed unit cube of a point where this is true.
        source_values: When each source starts; one number, or one each. A source that another front
            reaches earlier changes nothing.
        device: Where to compute; by default where the arrays lie.

    Returns:
        ``(*grid,)`` in the metric's precision, with inf on walls and behind them.

    Raises:
        TypeError: ``sources`` is a tuple of d arrays of d entries, as ``nonzero`` may give.
        ValueError: Shapes disagree, a number is NaN, a matrix is not symmetric, or a source is off
            the grid or on a wall.
        NotPositiveDefiniteError: A matrix is not positive definite, or a cost is not positive.
    """
    if _are_indices(sources):
        sources = [sources]
    elif not (isinstance(sources, list | tuple) and sources and all(map(_are_indices, sources))):
        sources = _whole(_points("sources", sources))
    walls = None if walls is None else _mask(as_operand("walls", walls))
    is_zero = isinstance(source_values, (int, float)) and source_values == 0
    starts = None if is_zero else source_values
    return ops.geodesic_distance(metric, sources, walls, starts, spacing, device)


def paths(
    distance: Array,
    metric: Array,
    tips: Array,
    *,
    spacing: float | Sequence[float] = 1.0,
    device: str | None = None,
) -> list[Array]:
    """Follow a distance down from each tip to a source.

    Args:
        distance: What `distance` returned. A point counts as a source if neither it nor the equal
            values around it have a lower neighbour.
        metric: What it was given.
        tips: ``(t, d)`` places in the grid, in index units, or one ``(d,)``.
        spacing: What it was given.
        device: Where to compute; by default where the arrays lie.

    Returns:
        For each tip, ``(steps, d)`` points in index units, from the tip to a source. They are at
        most 1 apart on each axis, and none rounds to a point of infinite distance. A tip that
        cannot be reached has no points.

    Raises:
        TypeError: ``tips`` is a tuple of d arrays of d entries, as ``nonzero`` may give.
        ValueError: Shapes disagree, a number is NaN, a matrix is not symmetric, or a tip is off the
            grid.
        NotPositiveDefiniteError: A matrix is not positive definite, or a cost is not positive.
    """
    refuse_tracers("geodesic.paths", distance, metric, tips)
    distance, tips = as_operand("distance", distance), _points("tips", tips)
    if tips.shape == (1, 0):
        tips = tips.reshape(0, distance.ndim)
    points, starts = ops.geodesic_paths(distance, metric, tips, spacing, device)
    return [points[start:end] for start, end in itertools.pairwise(starts)]


def _are_indices(value: Any) -> bool:
    """Such a list needs no check, so a compiler can take it as it is."""
    is_listed = isinstance(value, list | tuple) and len(value) > 0
    return is_listed and all(type(item) is int and abs(item) < 2**63 for item in value)


def _points(name: str, value: Array) -> Array:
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


def _mask(walls: Array) -> Array:
    """Converting to a mask would silently take NaN for a wall."""
    if "float" in type_name(walls.dtype) and (as_array("walls", walls) != walls).any():
        raise ValueError("walls holds NaN, but must be true or false at each point")
    return walls


def _whole(sources: Array) -> Array:
    """Converting to indices would silently cut a fraction off, and make a mask of 0 and 1."""
    common_precision({"sources": sources})
    name = type_name(sources.dtype)
    if name == "bool":
        raise TypeError("sources must hold indices, not a mask: argwhere gives them")
    if "float" in name:
        sources = as_array("sources", sources)
        refuse_gradient("sources", sources)
        _zono.require_room(32 * math.prod(sources.shape))
        kind = kind_of(sources)
        values = kind.to_numpy(kind.converted(sources, "float64"))
        bad = np.argwhere((values != np.rint(values)) | (np.abs(values) >= 2.0**63))
        if len(bad):
            index = bad[0].tolist()
            raise ValueError(f"sources{index} is {values[tuple(index)]}, but must be an index")
    return sources
