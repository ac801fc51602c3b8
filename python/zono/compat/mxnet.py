"""MXNet's ``Permutohedral`` operator, for any kind of array."""

import math

from zono._kinds import Array, is_traced
from zono._operands import as_array
from zono._ops import ops

__all__ = ["Permutohedral"]


def Permutohedral(
    data: Array, pos: Array, normalize: bool = False, *, device: str | None = None
) -> Array:
    """Filter ``data`` with a Gaussian over ``pos``, in MXNet's layout and scale.

    Gradients reach both; that of ``pos`` is the ideal kernel's, as in MXNet.

    Args:
        data: ``(batch, channels, *spatial)``.
        pos: ``(batch, d, *spatial)``, in units of sigma.
        normalize: Whether to divide by the sum of the weights.
        device: Where to compute; by default where the arrays lie.

    Returns:
        An array of the shape of ``data``.
    """
    data, pos = _accepted("data", data), _accepted("pos", pos)
    if data.ndim < 3:
        raise ValueError(
            f"data must have shape (batch, channels, *spatial), not {tuple(data.shape)}"
        )
    if tuple(pos.shape[2:]) != tuple(data.shape[2:]) or pos.shape[0] not in (1, data.shape[0]):
        raise ValueError(
            f"pos must have the batch and spatial axes of data, {tuple(data.shape)}, "
            f"but has shape {tuple(pos.shape)}"
        )
    scale = 1 / (1 + 2.0 ** -(pos.shape[1] + 1))
    values, positions = _as_rows(data), _as_rows(pos)
    filtered = ops.gaussian_filter(
        values, positions, None, normalize, "gaussian", scale, "lattice", device
    )
    return filtered.swapaxes(1, 2).reshape(data.shape)


def _accepted(name: str, value: Array) -> Array:
    """A traced array has no memory to check yet."""
    return value if is_traced(value) else as_array(name, value)


def _as_rows(array: Array) -> Array:
    batch, channels, *spatial = array.shape
    return array.reshape(batch, channels, math.prod(spatial)).swapaxes(1, 2)
