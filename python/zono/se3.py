"""Distances and exact nearest neighbours among rigid poses.

Poses are ``(..., 7)`` as ``x, y, z, qx, qy, qz, qw``, with a quaternion of any length but zero, or
matrices ``(..., 4, 4)``, or SciPy's ``RigidTransform``. Their distance is
``|t - t'| + weight * angle``. Its error is at most ``weight`` times that of `zono.so3`'s angles,
plus four units in its last place.
"""

import sys
from typing import Any

import numpy as np

from zono import _zono
from zono._kinds import DTYPES, Array
from zono._operands import with_outline
from zono._ops import ops
from zono._pickles import checksum_of_arrays, device_for
from zono.so3._convention import group_of

__all__ = ["Index", "distance"]

_PICKLE_FORMAT = 1


def distance(
    p: Array,
    q: Array,
    *,
    weight: float = 1.0,
    symmetry: Any = None,
    scalar_first: bool = False,
    device: str | None = None,
) -> Array:
    """The distance between each pair of poses.

    Args:
        p, q: Poses, perhaps in different forms; they broadcast.
        weight: The length that a radian counts for. It is positive.
        symmetry: The body's own, as in `zono.so3`: a rotation q stands for every q * g.
        scalar_first: Whether quaternions are ``qw, qx, qy, qz``.
        device: Where to compute; by default where the arrays lie.

    Raises:
        ValueError: A number is not finite, a quaternion is zero, or a matrix is not rigid to within
            1e-3.

    Examples:
        >>> float(distance([3, 4, 0, 0, 0, 0, 1], np.eye(4)))
        5.0
    """
    operands = *_both_forms("p", p), *_both_forms("q", q)
    group, members = group_of(symmetry, scalar_first)
    return ops.se3_distance(*operands, group, members, weight, scalar_first, device)


class Index:
    """Finds the nearest of up to 2^31 - 1 poses, exactly.

    Answers ascend (equal ones by index) and name a stored row at most once. They have the index's
    precision and the queries' kind of array. Threads may share an index, and it can be pickled.

    Args:
        poses: ``(n, 7)`` or ``(n, 4, 4)``, perhaps with n = 0. They are copied, and set the
            precision.
        weight: The length that a radian counts for. It is positive.
        symmetry: The body's own, as in `zono.so3`: a rotation q stands for every q * g.
        scalar_first: Whether quaternions are ``qw, qx, qy, qz``, in later calls too.
        device: Where the index lives and searches; by default where the poses lie.

    Examples:
        >>> index = Index([[0, 0, 0, 0, 0, 0, 1], [5, 0, 0, 0, 0, 0, 1]])
        >>> index.query([4, 0, 0, 0, 0, 0, 1])
        (array([1.]), array([1]))
    """

    def __init__(
        self,
        poses: Array,
        *,
        weight: float = 1.0,
        symmetry: Any = None,
        scalar_first: bool = False,
        device: str | None = None,
    ) -> None:
        is_empty = isinstance(poses, list | tuple) and not poses
        rows = np.empty((0, 7)) if is_empty else _from_scipy(poses)
        group, members = group_of(symmetry, scalar_first)
        self._native = ops.se3_index_build(rows, group, members, weight, scalar_first, device)
        self._metric = group, members, float(weight), bool(scalar_first)

    @property
    def device(self) -> str:
        """Where the index lives."""
        return str(self._native.device)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The precision of its rows and answers."""
        return DTYPES[self._native.precision]

    def query(self, q: Array, k: int = 1) -> tuple[Array, Array]:
        """Return the distances and indices of the k nearest rows, both ``(..., k)``.

        A missing neighbour has distance infinity and index ``len(self)``.
        """
        found = _zono.query_row(self._native, q, k) if type(q) is np.ndarray else None
        return found or ops.se3_index_query(self._native, _from_scipy(q), k)

    def query_radius(self, q: Array, radius: float) -> tuple[Array, Array, Array]:
        """Return the distances and indices of all rows within the radius, and ``starts``.

        The queries are flattened, and query i owns the entries ``starts[i]:starts[i + 1]``.

        Raises:
            MemoryError: The answer does not fit, or has 2^32 entries or more.
        """
        found = ops.se3_index_query_radius(self._native, _from_scipy(q), radius)
        distances, indices, starts = found
        return distances, indices, starts

    def add(self, poses: Array) -> None:
        """Store one pose or a list of them, numbered on. If it raises, nothing changed."""
        if type(poses) is not np.ndarray or not _zono.add_row(self._native, poses):
            ops.se3_index_add(self._native, _from_scipy(poses))

    def __len__(self) -> int:
        return int(ops.se3_index_size(self._native))

    def __repr__(self) -> str:
        return f"<Index of {len(self)} {self.dtype} poses on {self.device}>"

    def __getstate__(self) -> tuple[Any, ...]:
        rows, settings = ops.se3_index_save(self._native), (self._metric, self.device)
        return _PICKLE_FORMAT, rows, settings, checksum_of_arrays(ascii(settings), [rows])

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        version, rows, settings, checksum = state
        if version != _PICKLE_FORMAT or checksum != checksum_of_arrays(ascii(settings), [rows]):
            raise ValueError("this pickled Index is damaged, or from a later release of Zono")
        (group, members, weight, scalar_first), device = settings
        self._metric = group, members, weight, scalar_first
        self._native = ops.se3_index_restore(rows, *self._metric, device_for("Index", device))


def _from_scipy(poses: Any) -> Any:
    """The matrices of a ``RigidTransform``; anything else as it is."""
    if not hasattr(poses, "as_matrix"):
        return poses
    transform = getattr(sys.modules.get("scipy.spatial.transform"), "RigidTransform", ())
    return poses.as_matrix() if isinstance(poses, transform) else poses


def _both_forms(name: str, poses: Any) -> tuple[Array | None, Array | None]:
    """As rows and as matrices, of which one is None."""
    array, outline = with_outline(name, _from_scipy(poses))
    are_matrices = outline.ndim >= 2 and outline.shape[-1] == 4
    return (None, array) if are_matrices else (array, None)
