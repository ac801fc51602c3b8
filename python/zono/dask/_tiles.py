"""Filters: a task takes a tile of the image, with a halo that it then cuts off."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import dask
import dask.array as da
import numpy as np
from dask.array.overlap import ensure_minimum_chunksize, overlap

import zono
from zono._arguments import Method, number, numbers
from zono._kinds import Array, common_precision
from zono._ops import ops
from zono.dask._batches import decompose_named
from zono.dask._blocks import Place, accepted, lazy, map_blocks


def bilateral(
    image: Array,
    sigma_space: float | Sequence[float],
    sigma_range: float | Sequence[float],
    *,
    guide: Array | None = None,
    weights: Array | None = None,
    method: Method = "auto",
    radius: int | Sequence[int] | None = None,
    channel_axis: int | Literal["auto"] | None = "auto",
    spatial_ndim: int | None = None,
    origin: float | Sequence[float] = 0,
    device: str | None = None,
) -> da.Array:
    """See `zono.image.bilateral`.

    The exact filter's halo is its radius. The lattice's is ``sqrt(6 (d + 1))`` times
    ``sigma_space``, where d counts the spatial axes and the guide's channels. Each task gets all
    channels.

    Examples:
        >>> image = da.ones((100, 100), chunks=50)
        >>> float(bilateral(image, 2, 0.1).mean().compute().round(6))
        1.0
    """
    given = {"image": image, "guide": guide, "weights": weights}
    arrays = {name: accepted(name, array) for name, array in given.items() if array is not None}
    precision = common_precision(arrays)
    others = {name: lazy(array, precision) for name, array in arrays.items()}
    image = others.pop("image")
    # An image of one pixel shows what is wrong with the axes.
    pixel = np.zeros((1,) * image.ndim)
    zono.image.bilateral(
        pixel, 1, 1, channel_axis=channel_axis, spatial_ndim=spatial_ndim, device="cpu"
    )
    axis = (None if image.ndim == 2 else -1) if isinstance(channel_axis, str) else channel_axis
    spatial = spatial_ndim or (image.ndim if axis is None else 2)
    from_end = -1 if axis is None else axis % image.ndim - image.ndim
    pixels = image[..., None] if axis is None else da.moveaxis(image, axis, -1)
    others = {
        name: _channels_last(name, array, pixels.shape[:-1], spatial, from_end)
        for name, array in others.items()
    }

    settings: dict[str, Any] = {
        "sigma_space": numbers("sigma_space", sigma_space),
        "sigma_range": numbers("sigma_range", sigma_range),
        "origin": numbers("origin", origin),
        "spatial_ndim": spatial,
        "method": method,
        "radius": None if radius is None else numbers("radius", radius),
    }
    features = others.get("guide", pixels).shape[-1]
    zono.image.bilateral(
        np.zeros((*[1] * spatial, features)), channel_axis=-1, device="cpu", **settings
    )
    reach = ops.bilateral_halo(spatial, features, settings["sigma_space"], method, radius, "cpu")
    halo = [0.0] * (pixels.ndim - 1 - spatial) + reach
    settings |= {"device": device, "names": list(others)}
    result = _map_tiles(_bilateral, [pixels, *others.values()], halo, settings, precision)
    return result[..., 0] if axis is None else da.moveaxis(result, -1, axis)


def _channels_last(
    name: str, array: da.Array, shape: tuple[int, ...], spatial: int, axis: int
) -> da.Array:
    """Broadcast to the image's `shape`, with a last axis of channels."""

    def fits(other: tuple[int, ...]) -> bool:
        batches = zip(other[::-1][spatial:], shape[::-1][spatial:], strict=False)
        is_batch = len(other) <= len(shape) and all(own in (1, whole) for own, whole in batches)
        return is_batch and other[-spatial:] == shape[-spatial:]

    has_channels = name == "guide" and not fits(array.shape) and array.ndim >= -axis
    moved = da.moveaxis(array, axis, -1) if has_channels else array[..., None]
    if not fits(moved.shape[:-1]):
        choice = "with or without" if name == "guide" else "without"
        raise ValueError(
            f"{name} must have the image's shape {shape}, {choice} a channel axis, "
            f"not {array.shape}"
        )
    return da.broadcast_to(moved, (*shape, moved.shape[-1]))


def _bilateral(settings: dict[str, Any], corner: list[int], image: Array, *others: Array) -> Array:
    own = dict(settings)
    own |= zip(own.pop("names"), others, strict=True)
    own["origin"] = np.add(own["origin"], corner[-own["spatial_ndim"] :])
    if "weights" in own:
        own["weights"] = own["weights"][..., 0]
    return zono.image.bilateral(image, channel_axis=-1, **own)


def diffuse(
    image: Array,
    tensors: Array,
    time: float,
    *,
    scheme: Literal["explicit"] = "explicit",
    spacing: float | Sequence[float] = 1.0,
    device: str | None = None,
) -> da.Array:
    """See `zono.image.diffuse`. Only the explicit scheme works in tiles.

    It reads the tensors at once, to size the halo. Along axis i that is about ``9 sqrt(time D_ii)``
    in the units of ``spacing``, plus five to nine times the longest offset.

    Examples:
        >>> image = da.ones((100, 100), chunks=50)
        >>> float(diffuse(image, np.eye(2), time=1).mean().compute().round(6))
        1.0
    """
    if scheme != "explicit":
        raise ValueError(f"scheme must be 'explicit' for Dask arrays, not {scheme!r}")
    arrays = {"image": accepted("image", image), "tensors": accepted("tensors", tensors)}
    precision = common_precision(arrays)
    image, tensors = (lazy(array, precision) for array in arrays.values())
    # Arrays without pixels show what is wrong with the time and the numbers of axes.
    none = np.empty((0,) * image.ndim), np.empty((0,) * (tensors.ndim - 2) + tensors.shape[-2:])
    zono.image.diffuse(*none, time, spacing=spacing, device="cpu")
    d = tensors.shape[-1]
    shape = (*image.shape[:d], d, d)
    if tensors.shape not in (shape, (d, d)):
        raise ValueError(f"tensors must have shape {shape} or {(d, d)}, not {tensors.shape}")

    time = number("time", time)
    steps = np.broadcast_to(numbers("spacing", spacing), d)
    in_pixels = tensors if np.all(steps == 1) else tensors / np.outer(steps, steps)
    halo = _spread(in_pixels, time, device) if image.size > 0 else [0.0] * d
    pixels = image if image.ndim > d else image[..., None]
    if tensors.ndim == 2:
        tensors = da.broadcast_to(tensors.rechunk(-1), shape, chunks=(*image.chunks[:d], d, d))
    settings = {"time": time, "spacing": steps.tolist(), "device": device}
    result = _map_tiles(_diffuse, [pixels, tensors], halo, settings, precision)
    return result if image.ndim > d else result[..., 0]


def _spread(tensors: da.Array, time: float, device: str | None) -> list[float]:
    """How far along each axis all but 1e-6 of an impulse stays, by Bernstein's inequality."""
    surprise = math.log(1e6)
    d = tensors.shape[-1]
    grid = tuple(range(tensors.ndim - 2))
    weights, offsets = decompose_named("tensors", tensors, False, device)
    longest = (abs(offsets) * (weights > 0)[..., None]).max(axis=(*grid, len(grid)))
    jumps, greatest = dask.compute(longest, tensors.max(axis=grid))
    halo = []
    for axis in range(d):
        # Half as much again, for the edges that other pixels add.
        variance = 3 * time * float(greatest[axis, axis])
        lead = surprise * int(jumps[axis]) / 3
        halo.append(lead + math.sqrt(lead**2 + 2 * surprise * variance))
    return halo


def _diffuse(settings: dict[str, Any], corner: list[int], image: Array, tensors: Array) -> Array:
    return zono.image.diffuse(image, tensors, **settings)


def _map_tiles(
    function: Callable[..., Array],
    arrays: list[da.Array],
    halo: Sequence[float],
    settings: dict[str, Any],
    precision: str,
) -> da.Array:
    """The first array is the image, with one axis of channels after those that have a halo."""
    image = arrays[0]
    if image.size == 0:
        return image.astype(precision)
    depths, chunks = [], []
    for wanted, extent, sizes in zip(halo, image.shape, image.chunks, strict=False):
        # A halo comes from the next chunk only, so small chunks are merged.
        depth = math.ceil(min(wanted, extent))
        chunks.append(ensure_minimum_chunksize(max(depth, 1), sizes))
        depths.append(depth if len(chunks[-1]) > 1 else 0)
    tiles = [
        overlap(
            array.rechunk((*chunks, *array.shape[len(halo) :])), dict(enumerate(depths)), "none"
        )
        for array in arrays
    ]
    tiled = (*chunks, image.shape[-1:])
    work = functools.partial(_filter_tile, functools.partial(function, settings), depths)
    result = map_blocks(function.__name__.lstrip("_"), work, tiled, tiles, dtype=precision)
    return result.rechunk(image.chunks)


def _filter_tile(
    function: Callable[..., Array], depths: list[int], place: Place, *tiles: Array
) -> Array:
    corner = [max(part.start - depth, 0) for part, depth in zip(place, depths, strict=False)]
    inner = [
        slice(p.start - first, p.stop - first) for p, first in zip(place, corner, strict=False)
    ]
    # A view would keep the halo alive.
    return function(corner, *tiles)[tuple(inner)].copy()
