"""What the four numbers of a rotation mean."""

import sys
from typing import Any, Literal, TypeAlias

from zono import _zono
from zono._kinds import Array, common_precision, refuse_gradient
from zono._operands import as_array

Side: TypeAlias = Literal["right", "left"]
Members: TypeAlias = tuple[float, ...]
Groups: TypeAlias = tuple[str | None, Members, str | None, Members]

_MAX_MEMBERS = _zono.MAX_MEMBERS


def groups_of(symmetry: Any, other_symmetry: Any, scalar_first: bool) -> Groups:
    """The four options by which an entry of the table takes both groups."""
    if symmetry is None and other_symmetry is None:
        return None, (), None, ()
    other = group_of(other_symmetry, scalar_first, "other_symmetry")
    return *group_of(symmetry, scalar_first), *other


def group_of(
    symmetry: Any, scalar_first: bool, name: str = "symmetry"
) -> tuple[str | None, Members]:
    """Its name, or else its members, row after row and scalar last."""
    if symmetry is None or isinstance(symmetry, str):
        return symmetry and str(symmetry), ()  # A pickle holds no subclass of str.
    order = (1, 2, 3, 0) if scalar_first else (0, 1, 2, 3)
    if _is_table(symmetry):
        return None, tuple(float(row[axis]) for row in symmetry for axis in order)
    array = as_array(name, from_scipy(symmetry, scalar_first))
    refuse_gradient(name, array)
    common_precision({name: array})  # Refuses what is not real.
    rows = array[None] if array.ndim == 1 else array
    if rows.ndim != 2 or rows.shape[1] != 4 or not 1 <= rows.shape[0] <= _MAX_MEMBERS:
        raise ValueError(
            f"{name} must be a name or have shape (n, 4) with n from 1 to {_MAX_MEMBERS}, "
            f"not {tuple(array.shape)}"
        )
    return None, tuple(float(row[axis]) for row in rows.tolist() for axis in order)


def _is_table(rows: Any) -> bool:
    """Whether it is lists of four numbers, which a compiler can read as they are."""
    if not isinstance(rows, list | tuple) or not 1 <= len(rows) <= _MAX_MEMBERS:
        return False
    return all(isinstance(row, list | tuple) and len(row) == 4 for row in rows) and all(
        type(number) is float or (type(number) is int and abs(number) < 2**63)
        for row in rows
        for number in row
    )


def from_scipy(value: Any, scalar_first: bool = False) -> Any:
    """The quaternions of a ``Rotation``; anything else as it is."""
    transform = sys.modules.get("scipy.spatial.transform") if hasattr(value, "as_quat") else None
    if transform is not None and isinstance(value, transform.Rotation):
        return unlike_matrices(value.as_quat(scalar_first=scalar_first))
    return value


def unlike_matrices(quaternions: Array) -> Array:
    """The same rotations, which are known to be quaternions, in a form that is not refused.

    Three or four of them may happen to look like a pose matrix, but not at twice their length.
    """
    return 2 * quaternions if quaternions.shape[-2:] in ((3, 4), (4, 4)) else quaternions
