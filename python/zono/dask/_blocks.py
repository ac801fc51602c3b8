"""One task for each block of some arrays."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array

import zono
from zono._kinds import Array, Listed
from zono._operands import as_array

Chunks: TypeAlias = tuple[tuple[int, ...], ...]
Place: TypeAlias = tuple[slice, ...]


def accepted(name: str, value: Any) -> Array:
    """A Dask array of known shape, or what the plain functions make of the value."""
    if not isinstance(value, da.Array):
        return as_array(name, value)
    if any(map(math.isnan, value.shape)):
        raise ValueError(f"{name} has chunks of unknown size: call its compute_chunk_sizes first")
    # Joining and broadcasting blocks would drop their masks before a plain function sees them.
    refuse_masks = functools.partial(as_array, name)
    meta = refuse_masks(meta_from_array(value))
    return value.map_blocks(refuse_masks, token="zono-accept", meta=meta)


def lazy(array: Array, precision: str) -> da.Array:
    """Lists take the precision of the arrays beside them, which their blocks would not."""
    return da.asarray(np.asarray(array, precision) if type(array) is Listed else array)


def map_blocks(
    name: str,
    function: Callable[..., Any],
    chunks: Chunks,
    arrays: Sequence[Array],
    shared: Sequence[Any] = (),
    dtype: Any = object,
) -> da.Array:
    """Call ``function(place, *blocks, *shared)``, where `place` is a slice for each of `chunks`.

    The arrays have as many blocks along their leading axes, and their other axes come whole.
    The shared values are delayed; constants belong in the function, where Dask does not take a
    string for a key. With no `dtype`, the results are for `unpack`.
    """
    axes = tuple(range(len(chunks)))
    other_axes = itertools.count(len(axes))
    pairs: list[Any] = []
    for axis, sizes in enumerate(chunks):
        bounds = list(itertools.pairwise(itertools.accumulate(sizes, initial=0)))
        pairs += [da.from_array(np.array(bounds), chunks=(1, 2)), (axis, next(other_axes))]
    for array in arrays:
        pairs += [array, (*axes, *itertools.islice(other_axes, array.ndim - len(axes)))]
    for value in shared:
        pairs += [value, None]
    return da.blockwise(
        _run_block,
        axes,
        *pairs,
        token=f"zono-{name}",
        adjust_chunks=dict(enumerate(chunks)),
        align_arrays=False,
        concatenate=True,
        meta=meta_from_array(np.empty(0) if dtype is object else arrays[0], len(axes), dtype),
        work=function,
        ndim=len(axes),
    )


def _run_block(*arguments: Any, work: Callable[..., Any], ndim: int) -> Any:
    place = tuple(slice(*bounds[0].tolist()) for bounds in arguments[:ndim])
    try:
        return work(place, *arguments[ndim:])
    except ValueError as error:
        error.add_note(f"This is in the block that starts at {[part.start for part in place]}.")
        raise
    finally:
        zono.empty_cache()  # A worker counts idle memory against its limit, and cannot spill it.


def unpack(
    results: da.Array, key: int | str, item: Sequence[float], dtype: Any, like: Array
) -> da.Array:
    """The array of one member of each block's result, which has the further axes `item`."""
    axes = tuple(range(results.ndim + len(item)))
    return da.blockwise(
        operator.itemgetter(key),
        axes,
        results,
        axes[: results.ndim],
        token="zono-unpack",
        new_axes=dict(enumerate(item, results.ndim)),
        meta=meta_from_array(like, len(axes), dtype),
    )
