"""The three functions of scikit-fmm, for NumPy arrays of 1 to 6 axes. Results are float64."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from zono import geodesic

__all__ = ["distance", "extension_velocities", "travel_time"]

Floats = NDArray[np.float64]


def distance(
    phi: ArrayLike,
    dx: float | Sequence[float] = 1.0,
    self_test: bool = False,
    order: Literal[1, 2] = 2,
    narrow: float = 0.0,
    periodic: bool | Sequence[bool] = False,
    *,
    device: str | None = None,
) -> Floats:
    """The signed distance from the zero contour of ``phi``.

    Args:
        phi: Its masked entries are walls.
        dx: The spacing; one number, or one for each axis.
        self_test: Ignored.
        order: Of accuracy.
        narrow: Unless it is 0, the greatest distance that is wanted.
        periodic: One flag, or one for each axis.
        device: Where to compute.

    Returns:
        A masked array if any point is a wall, cannot be reached or lies beyond ``narrow``.

    Raises:
        ValueError: ``phi`` has no zero contour.
    """
    found, _ = _Contour(phi, dx, order, narrow, periodic, device).spread()
    return _masked(found, np.isinf(found))


def travel_time(
    phi: ArrayLike,
    speed: ArrayLike,
    dx: float | Sequence[float] = 1.0,
    self_test: bool = False,
    order: Literal[1, 2] = 2,
    narrow: float = 0.0,
    periodic: bool | Sequence[bool] = False,
    *,
    device: str | None = None,
) -> Floats:
    """The time from the zero contour of ``phi``, without a sign.

    ``speed`` has the shape of ``phi``. Where it is masked, or 0 or less, there is a wall. The other
    arguments and the result are those of `distance`.
    """
    contour = _Contour(phi, dx, order, narrow, periodic, device)
    speeds = contour.read("speed", speed).filled(0)
    with np.errstate(divide="ignore", over="ignore"):
        found, _ = contour.spread(np.where(speeds <= 0, np.inf, 1 / speeds))
    return _masked(np.abs(found), np.isinf(found))


def extension_velocities(
    phi: ArrayLike,
    speed: ArrayLike,
    dx: float | Sequence[float] = 1.0,
    self_test: bool = False,
    order: Literal[1, 2] = 2,
    ext_mask: ArrayLike | None = None,
    narrow: float = 0.0,
    periodic: bool | Sequence[bool] = False,
    *,
    device: str | None = None,
) -> tuple[Floats, Floats]:
    """The signed distance, and ``speed`` as carried from the zero contour along the normals.

    Speeds that are masked, or where ``ext_mask`` is not 0, are left out of the interpolation. The
    other arguments and the results' masks are those of `distance`.
    """
    contour = _Contour(phi, dx, order, narrow, periodic, device)
    speeds = contour.read("speed", speed)
    if ext_mask is not None:
        speeds = np.ma.masked_where(contour.read("ext_mask", ext_mask).filled(1) != 0, speeds)
    found, carried = contour.spread(extend=speeds.filled(0))
    if np.ma.is_masked(speeds):
        # Carrying is linear, so this is the weight that the other speeds have at each point.
        _, weights = contour.spread(extend=1.0 - np.ma.getmaskarray(speeds))
        carried = np.divide(carried, weights, out=np.zeros_like(carried), where=weights > 0)
    return _masked(found, np.isinf(found)), _masked(carried, np.isinf(found))


class _Contour:
    """A line is solved as a grid of one row."""

    def __init__(
        self, phi: ArrayLike, dx: Any, order: int, narrow: float, periodic: Any, device: str | None
    ) -> None:
        self._phi: Any = np.ma.asarray(phi, dtype=np.float64)
        if not 1 <= self._phi.ndim <= 6:
            raise ValueError(f"phi must have 1 to 6 axes, not shape {self._phi.shape}")
        if narrow < 0:
            raise ValueError(f"narrow must be 0 or more, not {narrow}")
        self._options: dict[str, Any] = {
            "spacing": dx,
            "order": order,
            "periodic": periodic,
            "limit": narrow or np.inf,
            "device": device,
        }

    def read(self, name: str, values: ArrayLike) -> Any:
        array: Any = np.ma.asarray(values, dtype=np.float64)
        if array.shape != self._phi.shape:
            raise ValueError(f"{name} must have phi's shape {self._phi.shape}, not {array.shape}")
        return array

    def spread(self, cost: Floats | None = None, extend: Floats | None = None) -> tuple[Any, Any]:
        level = np.atleast_2d(self._phi.filled(1))
        walls = np.atleast_2d(self._phi.mask) if np.ma.is_masked(self._phi) else None
        results = geodesic.signed_distance(
            level,
            1.0 if cost is None else np.atleast_2d(cost),
            walls=walls,
            extend=None if extend is None else np.atleast_2d(extend),
            **self._options,
        )
        found, carried = (results, results) if extend is None else results
        if np.isinf(found).all() and not self._has_contour(level, walls):
            raise ValueError("phi has no zero contour")
        return found.reshape(self._phi.shape), carried.reshape(self._phi.shape)

    def _has_contour(self, level: Floats, walls: NDArray[np.bool_] | None) -> bool:
        """It may be there although ``narrow`` or the speeds leave nothing of it."""
        options: dict[str, Any] = self._options | {"limit": np.inf, "order": 1}
        return bool(np.isfinite(geodesic.signed_distance(level, walls=walls, **options)).any())


def _masked(values: Floats, mask: NDArray[np.bool_]) -> Floats:
    return np.ma.MaskedArray(np.where(mask, 0, values), mask) if mask.any() else values
