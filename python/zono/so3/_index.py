"""The index of rotations."""

import math
from typing import Any

import numpy as np
from numpy import empty, ndarray

from zono import _zono
from zono._arguments import integer, number
from zono._call import Call, Typed, device_name
from zono._kinds import Array
from zono._pickles import checksum_of, device_for
from zono.so3._convention import Convention, Side, as_rotations, convention_of, native_convention

_PICKLE_FORMAT = 2
_MOST_FOR_ONE_ROW = 1000
_INT64 = np.dtype(np.int64)


class Index:
    """Finds the nearest of up to 2^31 - 1 rotations, exactly.

    Answers are geodesic, ascend (equal ones by index) and name a stored row at most once. They have
    the index's precision and the queries' kind of array. Threads may share an index, and it can be
    pickled.

    Args:
        rotations: ``(n, 4)``, perhaps with n = 0. They are copied, and set the precision.
        symmetry, symmetry_side, scalar_first: See `zono.so3`. They hold for all later calls.
        device: Where the index lives and searches; by default where the rotations lie.

    Raises:
        ValueError: A quaternion is zero or not finite, or the symmetry is no group.
    """

    def __init__(
        self,
        rotations: Array,
        *,
        symmetry: Any = None,
        symmetry_side: Side = "right",
        scalar_first: bool = False,
        device: str | None = None,
    ) -> None:
        convention = convention_of(symmetry, symmetry_side, scalar_first)
        rows = as_rotations("rotations", rotations, convention.scalar_first)
        if isinstance(rotations, list | tuple) and not rotations:
            rows = rows.reshape(0, 4)
        call = Call({"rotations": rows}, device_name(device))
        self._start(convention, call)
        call.run(self._native.add, [])

    def _start(self, convention: Convention, call: Call) -> None:
        kind = _zono.Index32 if call.precision == "float32" else _zono.Index64
        self._convention = convention
        self._device = call.device
        self._precision = call.precision
        self._dtype = np.dtype(call.precision)
        self._native = kind(call.context, native_convention(*convention))
        self._host = call.context if call.device == "cpu" else None

    @property
    def device(self) -> str:
        """Where the index lives."""
        return self._device

    @property
    def dtype(self) -> np.dtype[Any]:
        """The precision of its rows and answers."""
        return self._dtype

    @property
    def scalar_first(self) -> bool:
        """Whether its quaternions, and those of queries, have the scalar first."""
        return self._convention.scalar_first

    def query(self, q: Array, k: int = 1) -> tuple[Array, Array]:
        """Return the distances and indices of the k nearest rows, both ``(..., k)``.

        A missing neighbour has distance infinity and index ``len(self)``.
        """
        # A planner's calls with one row each would spend most of their time in the usual way.
        is_small = type(k) is int and 0 < k <= _MOST_FOR_ONE_ROW
        if is_small and type(q) is ndarray and q.ndim == 1 and self._host is not None:
            distances, indices = empty(k, self._dtype), empty(k, _INT64)
            if self._native.query_row(q, distances, indices, k):
                return distances, indices
        rows = as_rotations("q", q, self._convention.scalar_first)
        shape = (*rows.shape[:-1], integer("k", k, 1, 2**63 - 1))
        outputs = Typed(shape, self._precision), Typed(shape, "int64")
        distances, indices = Call({"q": rows}, self._device).run(self._native.query, outputs)
        return distances, indices

    def query_radius(self, q: Array, radius: float) -> tuple[Array, Array, Array]:
        """Return the distances and indices of all rows within the radius, and ``starts``.

        The queries are flattened, and query i owns the entries ``starts[i]:starts[i + 1]``.

        Raises:
            MemoryError: The answer does not fit, or has 2^32 entries or more.
        """
        rows = as_rotations("q", q, self._convention.scalar_first)
        call = Call({"q": rows}, self._device)
        call.run(self._native.query_radius, [], number("radius", radius))
        found, count = call.returned, math.prod(rows.shape[:-1])
        outputs = [
            Typed((len(found),), self._precision),
            Typed((len(found),), "int64"),
            Typed((count + 1,), "int64"),
        ]
        distances, indices, starts = call.without_inputs().run(found.deliver, outputs)
        return distances, indices, starts

    def add(self, rotations: Array) -> None:
        """Store ``(4,)`` or ``(m, 4)`` more rows, numbered on. If it raises, nothing changed."""
        is_on_host = type(rotations) is ndarray and self._host is not None
        if not (is_on_host and self._native.add_row(self._host, rotations)):
            rows = as_rotations("rotations", rotations, self._convention.scalar_first)
            Call({"rotations": rows}, self._device).run(self._native.add, [])

    def __len__(self) -> int:
        return len(self._native)

    def __repr__(self) -> str:
        return f"<Index of {len(self)} {self._precision} rotations on {self._device}>"

    def __getstate__(self) -> dict[str, Any]:
        state = {
            "format": _PICKLE_FORMAT,
            "convention": tuple(self._convention),
            "device": self._device,
            "precision": self._precision,
            "rows": Call({}, self._device).make(self._native.save),
        }
        return state | {"checksum": _checksum_of(state)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        _require_whole(state)
        rows = np.frombuffer(state["rows"], state["precision"]).reshape(-1, 4)
        call = Call({"rows": rows}, device_for("Index", state["device"]))
        self._start(Convention(*state["convention"]), call)
        call.run(self._native.restore, [])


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
