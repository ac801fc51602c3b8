"""The index of rotations."""

from typing import Any

import numpy as np

from zono import _zono
from zono._kinds import DTYPES, Array
from zono._ops import ops
from zono._pickles import checksum_of, device_for
from zono.so3._convention import Side, from_scipy, groups_of

_PICKLE_FORMAT = 2


class Index:
    """Finds the nearest of up to 2^31 - 1 rotations, exactly.

    Answers are geodesic, ascend (equal ones by index) and name a stored row at most once. They have
    the index's precision and the queries' kind of array. Threads may share an index, and it can be
    pickled.

    Args:
        rotations: ``(n, 4)``, perhaps with n = 0. They are copied, and set the precision.
        symmetry, other_symmetry, symmetry_side, scalar_first: See `zono.so3`. They hold for all
            later calls.
        device: Where the index lives and searches; by default where the rotations lie.

    Raises:
        ValueError: A quaternion is zero or not finite, or the symmetry is no group.

    Examples:
        >>> index = Index([[0, 0, 0, 1], [1, 0, 0, 0]])
        >>> index.query([1, 0, 0, 0])
        (array([0.]), array([1]))
    """

    def __init__(
        self,
        rotations: Array,
        *,
        symmetry: Any = None,
        other_symmetry: Any = None,
        symmetry_side: Side = "right",
        scalar_first: bool = False,
        device: str | None = None,
    ) -> None:
        is_empty = isinstance(rotations, list | tuple) and not rotations
        rows = np.empty((0, 4)) if is_empty else from_scipy(rotations, scalar_first)
        self._groups = groups_of(symmetry, other_symmetry, scalar_first)
        self._native = ops.index_build(rows, *self._groups, symmetry_side, scalar_first, device)
        self._is_left = symmetry_side == "left"
        self._scalar_first = bool(scalar_first)

    @property
    def device(self) -> str:
        """Where the index lives."""
        return str(self._native.device)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The precision of its rows and answers."""
        return DTYPES[self._native.precision]

    @property
    def scalar_first(self) -> bool:
        """Whether its quaternions, and those of queries, have the scalar first."""
        return self._scalar_first

    def query(self, q: Array, k: int = 1) -> tuple[Array, Array]:
        """Return the distances and indices of the k nearest rows, both ``(..., k)``.

        A missing neighbour has distance infinity and index ``len(self)``.
        """
        found = _zono.query_row(self._native, q, k) if type(q) is np.ndarray else None
        return found or ops.index_query(self._native, from_scipy(q, self._scalar_first), k)

    def query_radius(self, q: Array, radius: float) -> tuple[Array, Array, Array]:
        """Return the distances and indices of all rows within the radius, and ``starts``.

        The queries are flattened, and query i owns the entries ``starts[i]:starts[i + 1]``.

        Raises:
            MemoryError: The answer does not fit, or has 2^32 entries or more.
        """
        rows = from_scipy(q, self._scalar_first)
        distances, indices, starts = ops.index_query_radius(self._native, rows, radius)
        return distances, indices, starts

    def add(self, rotations: Array) -> None:
        """Store ``(4,)`` or ``(m, 4)`` more rows, numbered on. If it raises, nothing changed."""
        if type(rotations) is not np.ndarray or not _zono.add_row(self._native, rotations):
            ops.index_add(self._native, from_scipy(rotations, self._scalar_first))

    def __len__(self) -> int:
        return int(ops.index_size(self._native))

    def __repr__(self) -> str:
        return f"<Index of {len(self)} {self.dtype} rotations on {self.device}>"

    def __getstate__(self) -> dict[str, Any]:
        group, other = self._groups[:2], self._groups[2:]
        state = {
            "format": _PICKLE_FORMAT,
            "convention": (*group, self._is_left, self._scalar_first, *other),
            "device": self.device,
            "precision": self._native.precision,
            "rows": ops.index_save(self._native).tobytes(),
        }
        return state | {"checksum": _checksum_of(state)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        _require_whole(state)
        rows = np.frombuffer(state["rows"], state["precision"]).reshape(-1, 4)
        group, members, self._is_left, self._scalar_first, *other = state["convention"]
        other_group, other_members = other or (None, ())  # Format 1 has one group.
        self._groups = group, members, other_group, other_members
        side, device = "left" if self._is_left else "right", device_for("Index", state["device"])
        self._native = ops.index_restore(rows, *self._groups, side, self._scalar_first, device)


def _checksum_of(state: dict[str, Any]) -> int:
    settings = tuple(state[key] for key in ("format", "convention", "device", "precision"))
    return checksum_of(settings, state["rows"])


def _require_whole(state: dict[str, Any]) -> None:
    try:
        if state["format"] > _PICKLE_FORMAT:
            raise ValueError("this Index is damaged, or was pickled by a later release of Zono")
        # Format 1 has no checksum.
        is_whole = state.get("checksum") == (None if state["format"] == 1 else _checksum_of(state))
    except (LookupError, TypeError):
        is_whole = False
    if not is_whole:
        raise ValueError("this pickled Index is damaged: its checksum does not match")


Index.__module__ = "zono.so3"  # The name under which pickles find it.
