"""Gaussian filtering in 1 to 16 dimensions on the permutohedral lattice.

It approximates ``out[i] = sum_j exp(-|queries[i] - positions[j]|^2 / 2) values[j]`` in linear time
(Adams, Baek and Davis, 2010).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from zono import _zono
from zono._arguments import choice, flag
from zono._call import Call, broadcast_shapes, device_name
from zono._kinds import Array, Shape, as_array, kind_of, refuse_gradient
from zono._operation import UNTRACKED, Arrays, Operation, Tracking
from zono._pickles import checksum_of, device_for

__all__ = ["Lattice", "gaussian_filter", "gaussian_filter_backward"]


def gaussian_filter(
    values: Array,
    positions: Array,
    *,
    normalize: bool = True,
    queries: Array | None = None,
    position_gradient: str = "exact",
    device: str | None = None,
) -> Array:
    """Filter values that sit at scattered points with a Gaussian of standard deviation 1.

    Batch axes broadcast, and items never mix. Gradients reach the values, positions and queries.

    Args:
        values: ``(..., n, c)``, any number of channels.
        positions: ``(..., n, d)`` in units of sigma, with d from 1 to 16.
        normalize: Whether to divide by the sum of the weights, which gives a weighted mean.
        queries: ``(..., m, d)``, where to read the result; by default at the positions.
            A query that shares no lattice vertex with a position gets 0.
        position_gradient: ``"exact"`` differentiates what is computed; ``"gaussian"``
            differentiates the ideal kernel, which is smoother and slower.
        device: Where to compute; by default where the arrays lie.

    Returns:
        ``(..., n, c)``, or ``(..., m, c)`` with queries.

    Raises:
        ValueError: Shapes disagree, a number is not finite, or a coordinate is beyond ±1e7.
    """
    operation = GaussianFilter.checked(normalize, position_gradient, device)
    return operation.apply(values, positions, queries)


def gaussian_filter_backward(
    grad: Array,
    values: Array,
    positions: Array,
    *,
    normalize: bool = True,
    queries: Array | None = None,
    position_gradient: str = "exact",
    device: str | None = None,
) -> tuple[Array, Array, Array | None]:
    """Pull ``grad``, the gradient of `gaussian_filter`'s result, back to its arguments.

    This serves any kind of array; PyTorch's autograd needs no such call. The other arguments are
    those of `gaussian_filter`.

    Returns:
        ``d_values, d_positions, d_queries``, each in its argument's shape. Without queries the last
        is None, and a position's gradient covers both its roles.
    """
    operation = GaussianFilter.checked(normalize, position_gradient, device)
    arrays = operation.named([values, positions, queries])
    shapes = [None if array is None else tuple(array.shape) for array in arrays.values()]
    d_values, d_positions, d_queries = operation.backward(
        as_array("grad", grad), arrays, shapes, UNTRACKED
    )
    return d_values, d_positions, d_queries


class Lattice:
    """A lattice built once, to filter many sets of values. Threads may share it.

    Args:
        positions: ``(..., n, d)`` in units of sigma. They are copied, and get no gradient.
        support: ``(..., s, d)``, points that get vertices but carry no values. Queries near them
            then find the values of positions that are farther away.
        device: Where the lattice lives; by default where the positions lie.
    """

    def __init__(
        self, positions: Array, *, support: Array | None = None, device: str | None = None
    ) -> None:
        self._points = {
            "positions": _private_copy("positions", positions),
            "support": None if support is None else _private_copy("support", support),
        }
        call = Call(self._points, device_name(device))
        self._native = call.make(_zono.build_lattice)
        self._device = call.device
        self._precision = call.precision
        self._batch = _batch_shape(*self._points.values())
        self._variant: tuple[Any, Any] = (None, None)

    @property
    def num_vertices(self) -> int:
        """The number of lattice vertices, summed over the batch."""
        count: int = self._native.num_vertices
        return count

    @property
    def device(self) -> str:
        """Where the lattice lives and computes."""
        return self._device

    def filter(
        self, values: Array, *, normalize: bool = True, queries: Array | None = None
    ) -> Array:
        """Filter ``values`` as `gaussian_filter` does. Gradients reach the values only."""
        refuse_gradient("queries", queries)
        return _LatticeFilter(self, flag("normalize", normalize)).apply(values, queries)

    def __reduce__(self) -> tuple[Any, ...]:
        on_host = [None if p is None else kind_of(p).to_numpy(p) for p in self._points.values()]
        return _rebuild_lattice, (*on_host, self._device, _checksum_of(on_host, self._device))

    def _native_for(self, precision: str, queries: Array) -> Any:
        """Wider values need wider weights, and a batch of queries needs as many lattices."""
        batch = _batch_shape(*self._points.values(), queries)
        if (precision, batch) == (self._precision, self._batch):
            return self._native
        key, native = self._variant
        if key != (precision, batch):
            positions = self._points["positions"]
            positions = kind_of(positions).broadcast_to(positions, (*batch, *positions.shape[-2:]))
            call = Call({**self._points, "positions": positions}, self._device, precision)
            native = call.make(_zono.build_lattice)
            self._variant = ((precision, batch), native)
        return native


def _private_copy(name: str, points: Array) -> Array:
    refuse_gradient(name, points)
    array = as_array(name, points)
    return kind_of(array).copy(array)


def _checksum_of(points: list[Array], device: str) -> int:
    """Of the values, since a pickle may change the order of their bytes."""
    arrays = [np.ascontiguousarray(p, p.dtype.newbyteorder("<")) for p in points if p is not None]
    return checksum_of((device, *((array.shape, array.dtype.str) for array in arrays)), *arrays)


def _rebuild_lattice(
    positions: Array, support: Array, device: str, checksum: int | None = None
) -> Lattice:
    """What Zono 0.1 stored has no checksum."""
    if checksum is not None and checksum != _checksum_of([positions, support], device):
        raise ValueError("this pickled Lattice is damaged: its checksum does not match")
    return Lattice(positions, support=support, device=device_for("Lattice", device))


def _batch_shape(*arrays: Array) -> Shape:
    return broadcast_shapes(*[array.shape[:-2] for array in arrays if array is not None])


def _filtered_shape(values: Array, queries: Array, *points: Array) -> Shape:
    readers = values if queries is None else queries
    if values.ndim < 2 or readers.ndim < 2:
        return ()
    return (*_batch_shape(*points, queries, values), readers.shape[-2], values.shape[-1])


@dataclass
class GaussianFilter(Operation):
    name = op_name = "gaussian_filter"
    inputs = ("values", "positions", "queries")
    optional_inputs = ("queries",)

    normalize: bool
    gaussian_gradient: bool
    device: str | None
    scale: float | None

    @staticmethod
    def checked(
        normalize: Any, position_gradient: Any, device: Any, scale: float | None = None
    ) -> "GaussianFilter":
        gradient = choice("position_gradient", position_gradient, ("exact", "gaussian"))
        return GaussianFilter(
            flag("normalize", normalize), gradient == "gaussian", device_name(device), scale
        )

    def result_shape(self, arrays: Arrays) -> Shape:
        return _filtered_shape(arrays["values"], arrays["queries"], arrays["positions"])

    def forward(self, arrays: Arrays, tracking: Tracking) -> Array:
        call = Call(arrays, self.device, asynchronous=tracking.asynchronous)
        # The Gaussian gradient's record is large, and only points that move need it.
        gaussian = self.gaussian_gradient and any(
            getattr(arrays[name], "requires_grad", False) for name in ("positions", "queries")
        )
        options = (self.normalize, self.scale, gaussian, tracking.tape)
        return call.run(_zono.gaussian_filter, [self.result_shape(arrays)], *options)[0]

    def backward(
        self, grad: Array, arrays: Arrays, shapes: list[Shape | None], tracking: Tracking
    ) -> list[Array]:
        call = Call({"grad": grad, **arrays}, self.device, asynchronous=tracking.asynchronous)
        options = (self.normalize, self.scale, self.gaussian_gradient, tracking.tape)
        return call.run(_zono.gaussian_filter_backward, shapes, *options)


@dataclass
class _LatticeFilter(Operation):
    name = "Lattice.filter"
    inputs = ("values", "queries")
    optional_inputs = ("queries",)

    lattice: Lattice
    normalize: bool

    def result_shape(self, arrays: Arrays) -> Shape:
        return _filtered_shape(arrays["values"], arrays["queries"], *self.lattice._points.values())

    def forward(self, arrays: Arrays, tracking: Tracking) -> Array:
        call, native = self._prepare(arrays, tracking)
        return call.run(native.filter, [self.result_shape(arrays)], self.normalize)[0]

    def backward(
        self, grad: Array, arrays: Arrays, shapes: list[Shape | None], tracking: Tracking
    ) -> list[Array]:
        call, native = self._prepare({"grad": grad, "queries": arrays["queries"]}, tracking)
        return [*call.run(native.filter_backward, shapes[:1], self.normalize), None]

    def _prepare(self, arrays: Arrays, tracking: Tracking) -> tuple[Call, Any]:
        call = Call(
            arrays, self.lattice.device, self.lattice._precision, asynchronous=tracking.asynchronous
        )
        return call, self.lattice._native_for(call.precision, arrays["queries"])
