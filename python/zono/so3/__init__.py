"""Distances and exact nearest neighbours among rotations.

A rotation is a quaternion of any length but zero in the last axis of an array, scalar last as in
SciPy, whose ``Rotation`` objects go in too. Angles are in radians, and within 2e-6 in float32 and
1e-14 in float64.

With ``symmetry``, q stands for every q * g with g in a group, or with ``symmetry_side="left"`` for
every g * q. The group is ``"Cn"``, ``"Dn"``, ``"T"``, ``"O"``, ``"I"`` or an array of its members.
``other_symmetry`` acts on the other side; the two groups' orders multiply to at most 3600.
``scalar_first`` applies to all arrays, those of groups included.

Pose matrices, 3 by 4 or 4 by 4, are a ``ValueError``, since each row would pass for a quaternion.
"""

from zono.so3._conversions import from_euler, from_matrix, relative
from zono.so3._distances import box_distance, cdist, child_distances, distance, grid
from zono.so3._index import Index

__all__ = [
    "Index",
    "box_distance",
    "cdist",
    "child_distances",
    "distance",
    "from_euler",
    "from_matrix",
    "grid",
    "relative",
]
