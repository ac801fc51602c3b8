"""Distances between rotations, and from rotations to boxes."""

from typing import Any, Literal, TypeAlias

import numpy as np

from zono import _zono
from zono._arguments import device_name, integer
from zono._kinds import Array
from zono._ops import ops
from zono.so3._convention import Side, from_scipy, groups_of

Metric: TypeAlias = Literal["geodesic", "pseudo", "pseudo_signed"]


def distance(
    p: Array,
    q: Array,
    *,
    metric: Metric = "geodesic",
    symmetry: Any = None,
    other_symmetry: Any = None,
    symmetry_side: Side = "right",
    scalar_first: bool = False,
    device: str | None = None,
) -> Array:
    """The distance between each pair of rotations. Gradients reach both; at distance 0 they are 0.

    Args:
        p, q: ``(..., 4)``; they broadcast.
        metric: ``"geodesic"`` is the angle, from 0 to pi. ``"pseudo"`` is ``1 - |p.q|``, and
            ``"pseudo_signed"``, which takes no symmetry, is ``1 - p.q``.
        symmetry, other_symmetry, symmetry_side, scalar_first: See `zono.so3`.
        device: Where to compute; by default where the arrays lie.

    Raises:
        ValueError: A quaternion is zero or not finite, or the symmetry is no group.

    Examples:
        >>> quarter_about_z = [0, 0, 1, 1]
        >>> float(distance([0, 0, 0, 1], quarter_about_z).round(4))
        1.5708
        >>> float(distance([0, 0, 0, 1], quarter_about_z, symmetry="C4").round(4))
        0.0
    """
    p, q = from_scipy(p, scalar_first), from_scipy(q, scalar_first)
    groups = groups_of(symmetry, other_symmetry, scalar_first)
    return ops.so3_distance(p, q, *groups, symmetry_side, scalar_first, metric, device)


def cdist(
    p: Array,
    q: Array,
    *,
    metric: Metric = "geodesic",
    symmetry: Any = None,
    other_symmetry: Any = None,
    symmetry_side: Side = "right",
    scalar_first: bool = False,
    device: str | None = None,
) -> Array:
    """The `distance` of all pairs: ``(m, 4)`` and ``(n, 4)`` give ``(m, n)``.

    Examples:
        >>> cdist([[0, 0, 0, 1]], [[0, 0, 0, 1], [1, 0, 0, 0]]).round(4)
        array([[0.    , 3.1416]])
    """
    p, q = from_scipy(p, scalar_first), from_scipy(q, scalar_first)
    groups = groups_of(symmetry, other_symmetry, scalar_first)
    return ops.so3_cdist(p, q, *groups, symmetry_side, scalar_first, metric, device)


def box_distance(
    q: Array, lower: Array, upper: Array, *, metric: Metric = "geodesic", device: str | None = None
) -> Array:
    """The least distance from q to a unit quaternion x with ``lower <= x <= upper``.

    The three are ``(..., 4)`` and broadcast. The result is infinite where a box misses the sphere,
    and within 1e-9 in float64 and 1e-4 in float32 unless the box just grazes it.

    Examples:
        >>> float(box_distance([0, 0, 0, 1], [0.5, 0, 0, 0], [1, 0, 0, 1]).round(4))  # 60 degrees
        1.0472
    """
    return ops.so3_box_distance(from_scipy(q), lower, upper, metric, device)


def child_distances(
    q: Array, lower: Array, upper: Array, *, metric: Metric = "geodesic", device: str | None = None
) -> Array:
    """The `box_distance` to the 16 boxes that cuts at the middle make, ``(..., 16)``.

    Bit i of a child's index is set for the upper half of axis i.

    Examples:
        >>> int(child_distances([0, 0, 0, 1], [0, 0, 0, 0], [1, 1, 1, 1]).argmin())
        8
    """
    return ops.so3_child_distances(from_scipy(q), lower, upper, metric, device)


def grid(n: int, *, device: str | None = None) -> Array:
    """Evenly spread rotations, as a float64 NumPy array of shape ``(n, 4)`` whatever the device.

    From n = 20 on, no rotation is farther from them than 4.5 / cbrt(n), and no two are nearer than
    1.5 / cbrt(n).

    Examples:
        >>> grid(1000).shape
        (1000, 4)
    """
    count = integer("n", n, 1, 2**63 - 1)
    if (name := device_name(device)) is not None:
        _zono.describe(name)  # Refuses a device that is not there.
    _zono.require_room(32 * count)
    rotations = np.empty((count, 4))
    _zono.fill_grid(rotations)
    return rotations
