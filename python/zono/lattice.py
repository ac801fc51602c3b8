"""Gaussian filtering: ``out[i] = sum_j exp(-|queries[i] - positions[j]|^2 / 2) values[j]``.

It is exact, or takes linear time on the permutohedral lattice (Adams, Baek and Davis, 2010).
"""

import contextlib
from typing import Any

import numpy as np

from zono._arguments import Method
from zono._kinds import Array, common_precision, kind_of, refuse_gradient, refuse_tracers
from zono._operands import as_array, as_operand
from zono._ops import ops
from zono._pickles import checksum_of_arrays, device_for

__all__ = ["Lattice", "gaussian_filter", "gaussian_filter_backward"]


def gaussian_filter(
    values: Array,
    positions: Array,
    *,
    method: Method = "auto",
    normalize: bool = True,
    queries: Array | None = None,
    position_gradient: str = "exact",
    device: str | None = None,
) -> Array:
    """Filter values that sit at scattered points with a Gaussian of standard deviation 1.

    Batch axes broadcast, and items never mix. Gradients reach the values, positions and queries.

    Args:
        values: ``(..., n, c)``, any number of channels.
        positions: ``(..., n, d)`` in units of sigma, with d from 1 to 16, or to 1024 if the
            method is ``"exact"``.
        method: ``"exact"`` sums all pairs within reach. ``"lattice"`` approximates that in linear
            time, and gives 0 to a query that shares no vertex with a position. ``"auto"`` is exact
            for at most 4096 positions or queries, in more than 8 dimensions for up to 1e10 pairs
            or without ``normalize``, and for the queries that the lattice does not reach.
        normalize: Whether to divide by the sum of the weights, which gives a weighted mean.
        queries: ``(..., m, d)``, where to read the result; by default at the positions.
        position_gradient: On the lattice, ``"exact"`` differentiates what is computed, and
            ``"gaussian"`` the ideal kernel, which is smoother and slower.
        device: Where to compute; by default where the arrays lie.

    Returns:
        ``(..., n, c)``, or ``(..., m, c)`` with queries.

    Raises:
        ValueError: Shapes disagree, a number is not finite, or a coordinate is beyond ±1e7.

    Examples:
        >>> gaussian_filter([[1], [3]], [[0, 0], [1, 0]], normalize=False).round(2)
        array([[2.82],
               [3.61]])
    """
    return ops.gaussian_filter(
        values, positions, queries, normalize, position_gradient, None, method, device
    )


def gaussian_filter_backward(
    grad: Array,
    values: Array,
    positions: Array,
    *,
    method: Method = "auto",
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

    Examples:
        >>> values, positions = [[1.0], [3.0]], [[0.0], [0.0]]
        >>> gaussian_filter_backward([[1.0], [0.0]], values, positions)[0].ravel()
        array([0.5, 0.5])
    """
    d_values, d_positions, d_queries = ops.gaussian_filter_backward(
        values, positions, queries, grad, normalize, position_gradient, None, method, device, 0b111
    )
    return d_values, d_positions, d_queries


class Lattice:
    """A lattice built once, to filter many sets of values. Threads may share it.

    Args:
        positions: ``(..., n, d)`` in units of sigma. They are copied, and get no gradient.
        support: ``(..., s, d)``, points that get vertices but carry no values. Queries near them
            then find the values of positions that are farther away.
        device: Where the lattice lives; by default where the positions lie.

    Examples:
        >>> lattice = Lattice([[0.0], [0.0], [50.0]])
        >>> lattice.filter([[1.0], [3.0], [7.0]]).ravel()
        array([2., 2., 7.])
    """

    def __init__(
        self, positions: Array, *, support: Array | None = None, device: str | None = None
    ) -> None:
        refuse_tracers("Lattice", positions, support)
        self._positions = _private_copy("positions", positions)
        self._support = None if support is None else _private_copy("support", support)
        self._native = self._variant = ops.lattice_build(self._positions, self._support, device)

    @property
    def num_vertices(self) -> int:
        """The number of lattice vertices, summed over the batch."""
        return int(ops.lattice_num_vertices(self._native))

    @property
    def device(self) -> str:
        """Where the lattice lives and computes."""
        return str(self._native.device)

    def filter(
        self, values: Array, *, normalize: bool = True, queries: Array | None = None
    ) -> Array:
        """As `gaussian_filter` with ``method="lattice"``. Gradients reach the values only."""
        values = as_operand("values", values)
        queries = None if queries is None else as_operand("queries", queries)
        return ops.lattice_filter(self._native_for(values, queries), values, queries, normalize)

    def __reduce__(self) -> tuple[Any, ...]:
        points = self._positions, self._support
        on_host = [None if p is None else kind_of(p).to_numpy(p) for p in points]
        return _rebuild_lattice, (*on_host, self.device, checksum_of_arrays(self.device, on_host))

    def _native_for(self, values: Array, queries: Array) -> Any:
        """Wider values need wider weights, and a batch of queries needs as many lattices."""
        shape = self._native.shape
        precision = common_precision({"values": values, "queries": queries}, self._native.precision)
        if queries is not None:
            with contextlib.suppress(ValueError):  # The filter then says what is wrong.
                shape = [*np.broadcast_shapes(shape[:-2], queries.shape[:-2]), *shape[-2:]]
        for native in (self._native, self._variant):
            if native.precision == precision and native.shape == shape:
                return native
        kind = kind_of(self._positions)
        positions = kind.broadcast_to(kind.converted(self._positions, precision), tuple(shape))
        self._variant = native = ops.lattice_build(positions, self._support, self.device)
        return native


def _private_copy(name: str, points: Array) -> Array:
    refuse_gradient(name, points)
    array = as_array(name, points)
    return kind_of(array).copy(array)


def _rebuild_lattice(
    positions: Array, support: Array, device: str, checksum: int | None = None
) -> Lattice:
    """What Zono 0.1 stored has no checksum."""
    if checksum is not None and checksum != checksum_of_arrays(device, [positions, support]):
        raise ValueError("this pickled Lattice is damaged: its checksum does not match")
    return Lattice(positions, support=support, device=device_for("Lattice", device))
