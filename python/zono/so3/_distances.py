"""Distances between rotations, and from rotations to boxes."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from zono import _zono
from zono._arguments import choice, integer
from zono._call import Call, broadcast_shapes, compute, device_name
from zono._kinds import Array, Shape, as_array
from zono._operation import Arrays, Operation, Tracking
from zono.so3._convention import (
    Side,
    as_rotations,
    convention_of,
    from_scipy,
    native_convention,
)

Metric: TypeAlias = Literal["geodesic", "pseudo", "pseudo_signed"]

_METRIC_NAMES = ("geodesic", "pseudo", "pseudo_signed")
_METRICS = {name: _zono.Metric[name] for name in _METRIC_NAMES}


def distance(
    p: Array,
    q: Array,
    *,
    metric: Metric = "geodesic",
    symmetry: Any = None,
    symmetry_side: Side = "right",
    scalar_first: bool = False,
    device: str | None = None,
) -> Array:
    """The distance between each pair of rotations. Gradients reach both; at distance 0 they are 0.

    Args:
        p, q: ``(..., 4)``; they broadcast.
        metric: ``"geodesic"`` is the angle, from 0 to pi. ``"pseudo"`` is ``1 - |p.q|``, and
            ``"pseudo_signed"``, which takes no symmetry, is ``1 - p.q``.
        symmetry, symmetry_side, scalar_first: See `zono.so3`.
        device: Where to compute; by default where the arrays lie.

    Raises:
        ValueError: A quaternion is zero or not finite, or the symmetry is no group.
    """
    name, members, is_left, scalar_first = convention_of(symmetry, symmetry_side, scalar_first)
    metric_name = choice("metric", metric, _METRIC_NAMES)
    operation = _Distance(
        metric_name, name, list(members), is_left, scalar_first, device_name(device)
    )
    return operation.apply(from_scipy(p, scalar_first), from_scipy(q, scalar_first))


def cdist(
    p: Array,
    q: Array,
    *,
    metric: Metric = "geodesic",
    symmetry: Any = None,
    symmetry_side: Side = "right",
    scalar_first: bool = False,
    device: str | None = None,
) -> Array:
    """The `distance` of all pairs: ``(m, 4)`` and ``(n, 4)`` give ``(m, n)``."""
    convention = convention_of(symmetry, symmetry_side, scalar_first)
    options = _native_metric(metric), native_convention(*convention)
    arrays = {"p": as_rotations("p", p, scalar_first), "q": as_rotations("q", q, scalar_first)}
    shape = tuple(array.shape[0] if array.shape[1:] == (4,) else 0 for array in arrays.values())
    return compute(_zono.cdist, arrays, [shape], options, device_name(device))[0]


def box_distance(
    q: Array, lower: Array, upper: Array, *, metric: Metric = "geodesic", device: str | None = None
) -> Array:
    """The least distance from q to a unit quaternion x with ``lower <= x <= upper``.

    The three are ``(..., 4)`` and broadcast. The result is infinite where a box misses the sphere,
    and within 1e-9 in float64 and 1e-4 in float32 unless the box just grazes it.
    """
    return _measure_boxes(_zono.box_distance, (), (q, lower, upper), metric, device)


def child_distances(
    q: Array, lower: Array, upper: Array, *, metric: Metric = "geodesic", device: str | None = None
) -> Array:
    """The `box_distance` to the 16 boxes that cuts at the middle make, ``(..., 16)``.

    Bit i of a child's index is set for the upper half of axis i.
    """
    return _measure_boxes(_zono.child_distances, (16,), (q, lower, upper), metric, device)


def grid(n: int, *, device: str | None = None) -> Array:
    """Evenly spread rotations, as a float64 NumPy array of shape ``(n, 4)`` whatever the device.

    From n = 20 on, no rotation is farther from them than 4.5 / cbrt(n), and no two are nearer than
    1.5 / cbrt(n).
    """
    count = integer("n", n, 1, 2**63 - 1)
    if device is not None:
        _zono.describe(device_name(device))  # Refuses a device that is not there.
    _zono.require_room(32 * count)
    rotations = np.empty((count, 4))
    _zono.grid(rotations)
    return rotations


def _native_metric(metric: Any) -> Any:
    return _METRICS[choice("metric", metric, _METRIC_NAMES)]


def _measure_boxes(
    function: Any, item: Shape, values: tuple[Any, Any, Any], metric: Any, device: Any
) -> Array:
    q = as_rotations("q", values[0])
    lower, upper = as_array("lower", values[1]), as_array("upper", values[2])
    shape = broadcast_shapes(q.shape, lower.shape, upper.shape)[:-1] + item
    arrays = {"q": q, "lower": lower, "upper": upper}
    return compute(function, arrays, [shape], [_native_metric(metric)], device_name(device))[0]


@dataclass
class _Distance(Operation):
    name = "so3.distance"
    op_name = "so3_distance"
    inputs = ("p", "q")

    metric: str
    group_name: str | None
    members: list[float]
    is_left: bool
    scalar_first: bool
    device: str | None

    def result_shape(self, arrays: Arrays) -> Shape:
        return broadcast_shapes(arrays["p"].shape, arrays["q"].shape)[:-1]

    def forward(self, arrays: Arrays, tracking: Tracking) -> Array:
        shapes = [self.result_shape(arrays)]
        [distances] = compute(
            _zono.distance, arrays, shapes, self._options(), self.device, tracking.asynchronous
        )
        return distances

    def backward(
        self, grad: Array, arrays: Arrays, shapes: list[Shape | None], tracking: Tracking
    ) -> list[Array]:
        call = Call({"grad": grad, **arrays}, self.device, asynchronous=tracking.asynchronous)
        return call.run(_zono.distance_backward, shapes, *self._options())

    def _options(self) -> tuple[Any, Any]:
        convention = self.group_name, self.members, self.is_left, self.scalar_first
        return _METRICS[self.metric], native_convention(*convention)
