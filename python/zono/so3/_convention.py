"""What the four numbers of a rotation mean."""

import functools
import sys
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from zono import _zono
from zono._arguments import choice, flag
from zono._call import common_precision
from zono._kinds import Array, as_array, refuse_gradient

Side: TypeAlias = Literal["right", "left"]


class Convention(NamedTuple):
    """In plain values, which pickles and compiled graphs can hold."""

    group_name: str | None
    members: tuple[float, ...]
    """Of a group without a name, row after row, scalar last."""

    is_left: bool
    scalar_first: bool


_USUAL = Convention(None, (), is_left=False, scalar_first=False)


def convention_of(symmetry: Any, side: Any, scalar_first: Any) -> Convention:
    if symmetry is None and scalar_first is False and isinstance(side, str) and side == "right":
        return _USUAL
    is_left = choice("symmetry_side", side, ("right", "left")) == "left"
    scalar_first = flag("scalar_first", scalar_first)
    if symmetry is None or isinstance(symmetry, str):
        return Convention(symmetry, (), is_left, scalar_first)
    array = as_array("symmetry", from_scipy(symmetry, scalar_first))
    refuse_gradient("symmetry", array)
    common_precision({"symmetry": array})  # Refuses what is not real.
    most = _zono.Symmetry.max_members
    rows = array[None] if array.ndim == 1 else array
    if rows.ndim != 2 or rows.shape[1] != 4 or not 1 <= rows.shape[0] <= most:
        raise ValueError(
            f"symmetry must be a name or have shape (n, 4) with n from 1 to {most}, "
            f"not {tuple(array.shape)}"
        )
    order = (1, 2, 3, 0) if scalar_first else (0, 1, 2, 3)
    members = tuple(float(row[axis]) for row in rows.tolist() for axis in order)
    return Convention(None, members, is_left, scalar_first)


def native_convention(
    group_name: str | None, members: Sequence[float], is_left: bool, scalar_first: bool
) -> Any:
    if not members:
        return _named_convention(group_name, is_left, scalar_first)
    symmetry = _zono.Symmetry(np.reshape(members, (-1, 4)).tolist())
    return _zono.Convention(symmetry, is_left, scalar_first)


@functools.lru_cache(maxsize=64)
def _named_convention(name: str | None, is_left: bool, scalar_first: bool) -> Any:
    symmetry = _zono.Symmetry() if name is None else _zono.Symmetry(name)
    return _zono.Convention(symmetry, is_left, scalar_first)


def from_scipy(value: Any, scalar_first: bool = False) -> Any:
    """The quaternions of a ``Rotation``; anything else as it is."""
    transform = None if type(value) is np.ndarray else sys.modules.get("scipy.spatial.transform")
    if transform is not None and isinstance(value, transform.Rotation):
        return unlike_matrices(value.as_quat(scalar_first=scalar_first))
    return value


def unlike_matrices(quaternions: Array) -> Array:
    """The same rotations, which are known to be quaternions, in a form that is not refused.

    Three or four of them may happen to look like a pose matrix, but not at twice their length.
    """
    return 2 * quaternions if quaternions.shape[-2:] in ((3, 4), (4, 4)) else quaternions


def as_rotations(name: str, value: Any, scalar_first: bool = False) -> Array:
    return as_array(name, from_scipy(value, scalar_first))
