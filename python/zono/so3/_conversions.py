"""Quaternions from other forms of rotations."""

from zono._kinds import Array
from zono._ops import ops
from zono.so3._convention import from_scipy


def from_matrix(matrices: Array, *, scalar_first: bool = False, device: str | None = None) -> Array:
    """The unit quaternions, of either sign, of the rotations that are nearest to the matrices.

    Args:
        matrices: ``(..., 3, 3)``, for columns. The result is ``(..., 4)``.
        scalar_first: Whether its rows are ``w, x, y, z``.
        device: Where to compute; by default where the array lies.

    Raises:
        ValueError: A matrix mirrors, or an entry of ``M.T @ M - I`` is beyond 1e-3.

    Examples:
        >>> abs(from_matrix([[1, 0, 0], [0, -1, 0], [0, 0, -1]]))
        array([1., 0., 0., 0.])
    """
    return ops.so3_from_matrix(matrices, scalar_first, device)


def from_euler(
    axes: str,
    angles: Array,
    *,
    degrees: bool = False,
    scalar_first: bool = False,
    device: str | None = None,
) -> Array:
    """The unit quaternions, of either sign, of three turns in a row.

    Args:
        axes: Three letters as in SciPy: of ``"xyz"`` for fixed axes, or of ``"XYZ"`` for those that
            turn with the body. Bunge's angles are ``"ZXZ"``.
        angles: ``(..., 3)``, in the order of the letters. The result is ``(..., 4)``.
        degrees: Whether they are in degrees.
        scalar_first: Whether the result's rows are ``w, x, y, z``.
        device: Where to compute; by default where the array lies.

    Examples:
        >>> abs(from_euler("ZXZ", [90, 0, 90], degrees=True)).round(12)
        array([0., 0., 1., 0.])
    """
    return ops.so3_from_euler(angles, axes, degrees, scalar_first, device)


def relative(p: Array, q: Array, *, scalar_first: bool = False, device: str | None = None) -> Array:
    """The unit quaternions ``inverse(p) * q``: q in the axes of p.

    As misorientations, they take q's group as ``symmetry`` and p's as ``other_symmetry``.

    Args:
        p, q: ``(..., 4)``; they broadcast.
        scalar_first: Whether all rows are ``w, x, y, z``.
        device: Where to compute; by default where the arrays lie.

    Examples:
        >>> abs(relative([0, 0, 1, 1], [0, 0, 2, 2])).round(12)
        array([0., 0., 0., 1.])
    """
    p, q = from_scipy(p, scalar_first), from_scipy(q, scalar_first)
    return ops.so3_relative(p, q, scalar_first, device)
