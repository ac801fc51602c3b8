"""Functions whose problems are independent: a task takes a chunk of the batch."""

import functools
import math
import pickle
from collections.abc import Callable, Sequence
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array

import zono
from zono._kinds import Array, Shape, common_precision
from zono.dask._blocks import Place, accepted, lazy, map_blocks, unpack
from zono.optimize import Objective, Result
from zono.so3._convention import from_scipy


def decompose(
    matrices: Array, *, packed: bool = False, device: str | None = None
) -> tuple[da.Array, da.Array]:
    """See `zono.voronoi.decompose`.

    Examples:
        >>> weights, offsets = decompose(da.broadcast_to(np.eye(2), (1000, 2, 2), chunks=100))
        >>> float(weights.sum().compute())
        2000.0
    """
    return decompose_named("matrices", matrices, packed, device)


def decompose_named(
    name: str, matrices: Array, packed: bool, device: str | None
) -> tuple[da.Array, da.Array]:
    matrices = da.asarray(accepted(name, matrices))
    batch = matrices.shape[: -1 if packed else -2]
    none = np.empty((0, *matrices.shape[len(batch) :]), matrices.dtype)
    examples = zono.voronoi.decompose(none, packed=packed, device="cpu")
    work = functools.partial(_decompose, name=name, batch=batch, packed=packed, device=device)
    results = map_blocks("decompose", work, matrices.chunks[: len(batch)], [matrices])
    weights, offsets = (
        unpack(results, key, example.shape[1:], example.dtype, matrices)
        for key, example in enumerate(examples)
    )
    return weights, offsets


def _decompose(
    place: Place, matrices: Array, name: str, batch: Shape, **options: Any
) -> tuple[Array, Array]:
    try:
        return zono.voronoi.decompose(matrices, **options)
    except zono.NotPositiveDefiniteError as error:
        local = np.unravel_index(error.index or 0, matrices.shape[: len(place)])
        indices = [part.start + int(index) for part, index in zip(place, local, strict=True)]
        raise zono.NotPositiveDefiniteError(
            f"{name}{indices or ''} is {str(error).partition(' is ')[2]}",
            int(np.ravel_multi_index(indices, batch)),
        ) from None


def query(index: zono.so3.Index, q: Array, k: int = 1) -> tuple[da.Array, da.Array]:
    """See `zono.so3.Index.query`.

    The index, as it is now, becomes one task of the graph. So each worker gets it once, and gets it
    again if it is lost.

    Examples:
        >>> rotations = zono.so3.grid(4)
        >>> _, indices = query(zono.so3.Index(rotations), da.from_array(rotations, chunks=2))
        >>> indices.compute().ravel()
        array([0, 1, 2, 3])
    """
    q = da.asarray(accepted("q", from_scipy(q, index.scalar_first)))
    if q.shape[-2:] in ((3, 4), (4, 4)):  # Pose matrices are refused only if they come whole.
        q = q.rechunk({q.ndim - 2: -1})
    examples = index.query(np.empty((0, *q.shape[-1:]), q.dtype), k)
    stored = dask.delayed(pickle.loads, pure=True)(pickle.dumps(index))
    results = map_blocks("query", functools.partial(_query, k=k), q.chunks[:-1], [q], [stored])
    distances, indices = (
        unpack(results, key, example.shape[1:], example.dtype, q)
        for key, example in enumerate(examples)
    )
    return distances, indices


def _query(place: Place, q: Array, index: zono.so3.Index, k: int) -> tuple[Array, Array]:
    return index.query(q, k)


def minimize(
    objective: Objective | Callable[..., Array],
    x0: Array,
    *,
    data: Array = None,
    shared: Array = None,
    lower: Array = None,
    upper: Array = None,
    **options: Any,
) -> Result:
    """See `zono.optimize.minimize`, for the other options too.

    Every field of the result is a Dask array: pass all that you need to one ``dask.compute``, or
    the result itself. ``time`` is summed over the chunks, and a ``callback`` sees and stops one
    chunk at a time, on its worker.

    Examples:
        >>> def misses(x, goals):
        ...     return ((x - goals) ** 2).sum(axis=1)
        >>> goals = da.arange(1.0, 5.0, chunks=2)[:, None]
        >>> minimize(misses, [0], data=goals).x.compute().round(6).ravel()
        array([1., 2., 3., 4.])
    """
    given = {"x0": x0, "data": data, "lower": lower, "upper": upper}
    arrays = {name: accepted(name, value) for name, value in given.items() if value is not None}
    shared = None if shared is None else accepted("shared", shared)
    precision = common_precision({**arrays, "shared": shared}, ignored=("lower", "upper"))
    rows = {
        name: lazy(array, "float64" if name in ("lower", "upper") else precision)
        for name, array in arrays.items()
    }
    _require_valid(objective, rows, options)
    item = rows["x0"].shape[-1:]
    blocks = in_common_chunks([da.atleast_1d(array) for array in rows.values()])
    shared = None if shared is None else dask.delayed(shared, pure=True)
    work = functools.partial(_minimize, objective, tuple(rows), options)
    results = map_blocks("minimize", work, blocks[0].chunks[:-1], blocks, [shared])
    result = Result(*result_fields(results, item, precision, blocks[0]))
    if options.get("history"):
        length = _of_each_block(results, _history_length).max()
        result.x_history = _history(results, "x_history", length, item, result.x)
        result.fun_history = _history(results, "fun_history", length, (), result.x)
    return result


def result_fields(results: da.Array, item: Shape, precision: str, like: Array) -> list[Any]:
    """Those of a `Result`, up to its time."""
    return [
        unpack(results, "x", item, precision, like),
        unpack(results, "fun", (), precision, like),
        *(unpack(results, key, (), "int64", like) for key in ("nit", "nfev", "status")),
        _of_each_block(results, _time).sum(),
    ]


def _require_valid(objective: Any, rows: dict[str, da.Array], options: dict[str, Any]) -> None:
    """Tries the call on an empty batch, which never reaches the objective."""
    trial: dict[str, Any] = options | {"device": "cpu", "callback": None}
    trial |= {name: np.empty((0, row.shape[-1])) for name, row in rows.items() if row.ndim > 0}
    trial |= {name: 0.0 for name, row in rows.items() if row.ndim == 0 and name != "data"}
    zono.optimize.minimize(abs if isinstance(objective, Objective) else objective, **trial)


def in_common_chunks(arrays: list[da.Array]) -> list[da.Array]:
    """Broadcasts the batches, and cuts each axis as the array with the most chunks does."""
    batch = np.broadcast_shapes(*(array.shape[:-1] for array in arrays))
    arrays = [da.broadcast_to(array, (*batch, array.shape[-1])) for array in arrays]
    chunks = [max((array.chunks[axis] for array in arrays), key=len) for axis in range(len(batch))]
    return [array.rechunk((*chunks, -1)) for array in arrays]


def _minimize(
    objective: Any, names: Sequence[str], options: dict[str, Any], place: Place, *arguments: Any
) -> dict[str, Any]:
    *blocks, shared = arguments
    rows = dict(zip(names, blocks, strict=True))
    result = zono.optimize.minimize(objective, shared=shared, **rows, **options)
    return vars(result)


def _of_each_block(results: da.Array, measure: Callable[[Any], Any]) -> da.Array:
    return results.map_blocks(
        measure, chunks=(1,) * results.ndim, meta=np.empty((0,) * results.ndim)
    )


def _time(fields: dict[str, Any]) -> Array:
    return np.full((1,) * fields["fun"].ndim, fields["time"])


def _history_length(fields: dict[str, Any]) -> Array:
    return np.full((1,) * fields["fun"].ndim, float(fields["fun_history"].shape[-1]))


def _history(results: da.Array, key: str, length: da.Array, item: Shape, like: Array) -> da.Array:
    """Its length is that of the slowest chunk, which is not known beforehand."""
    ragged = unpack(results, key, (math.nan, *item), like.dtype, like)
    return da.map_blocks(
        _repeat_last, ragged, length, axis=results.ndim, meta=meta_from_array(ragged)
    )


def _repeat_last(history: Array, length: float, axis: int) -> Array:
    return history.take(np.arange(int(length)).clip(max=history.shape[axis] - 1), axis)
