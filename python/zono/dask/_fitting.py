"""Curve fits: a task takes a chunk of the batch."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import numpy as np

import zono
from zono._kinds import Array, Listed, Shape, common_precision
from zono.dask._batches import in_common_chunks, result_fields
from zono.dask._blocks import Place, accepted, lazy, map_blocks, unpack
from zono.optimize import FitResult
from zono.optimize._curve_fit import batch_of
from zono.optimize._predictors import (
    are_rows_of_predictors,
    as_numbers,
    items_of,
    require_broadcast,
)

_BOUNDS = ("lower", "upper")


def curve_fit(
    model: Callable[..., Array],
    xdata: Array,
    ydata: Array,
    p0: Array,
    *,
    sigma: Array = None,
    lower: Array = None,
    upper: Array = None,
    **options: Any,
) -> FitResult:
    """See `zono.optimize.curve_fit`, for the other options too.

    Every field of the result is a Dask array: pass all that you need to one ``dask.compute``, or
    the result itself. ``time`` is summed over the chunks. Each task traces the model.

    Examples:
        >>> t = np.arange(8.0)
        >>> curves = da.from_array(np.outer([1, 2, 3, 4], t), chunks=(2, 8))
        >>> curve_fit(lambda t, slope: slope * t, t, curves, [1]).x.compute().round(6).ravel()
        array([1., 2., 3., 4.])
    """
    ydata, p0 = accepted("ydata", ydata), accepted("p0", p0)
    items, is_tuple = items_of(xdata, ydata.shape[-1] if ydata.ndim else 0)
    given = items | {"sigma": sigma, "lower": lower, "upper": upper}
    arrays = {"ydata": ydata, "p0": p0} | {
        name: accepted(name, as_numbers(name, value) if np.isscalar(value) else value)
        for name, value in given.items()
        if value is not None
    }
    batch = batch_of(ydata, p0, {name: arrays[name] for name in _BOUNDS if name in arrays})
    is_matrix = not is_tuple and are_rows_of_predictors(arrays["xdata"], ydata, batch)
    for name in arrays.keys() - {"ydata", "p0", *_BOUNDS, "xdata" if is_matrix else ""}:
        require_broadcast(name, arrays[name], (*batch, ydata.shape[-1]))
    precision = common_precision(arrays, ignored=_BOUNDS)
    for name, array in arrays.items():
        if type(array) is Listed:
            arrays[name] = np.asarray(array, "float64" if name in _BOUNDS else precision)

    def is_cut(name: str) -> bool:
        has_batch = math.prod(arrays[name].shape[:-1]) != 1 and not (is_matrix and name == "xdata")
        return has_batch or name == "ydata"

    cut = list(filter(is_cut, arrays))
    whole = {name: array for name, array in arrays.items() if name not in cut}
    call = _Call(model, list(items) if is_tuple else None, cut, options)
    call.require_valid(arrays)
    rows = [lazy(arrays[name], precision) for name in cut]
    blocks = in_common_chunks([da.broadcast_to(rows[0], (*batch, ydata.shape[-1])), *rows[1:]])
    shared = dask.delayed(whole, pure=True)
    work = functools.partial(_fit, call)
    results = map_blocks("curve_fit", work, blocks[0].chunks[:-1], blocks, [shared])
    item: Shape = p0.shape[-1:]
    result = FitResult(*result_fields(results, item, precision, blocks[0]))
    result.cov = unpack(results, "cov", 2 * item, precision, blocks[0])
    result.stderr = unpack(results, "stderr", item, precision, blocks[0])
    return result


@dataclass
class _Call:
    model: Callable[..., Array]

    predictors: list[str] | None
    """Their names, if xdata is a tuple."""

    cut: list[str]
    """The arrays that come in blocks."""

    options: dict[str, Any]

    def run(self, arrays: dict[str, Array], **changes: Any) -> FitResult:
        if self.predictors is not None:
            arrays["xdata"] = tuple(arrays.pop(name) for name in self.predictors)
        settings = {"model": self.model, **arrays, **self.options, **changes}
        return zono.optimize.curve_fit(**settings)

    def require_valid(self, arrays: dict[str, Array]) -> None:
        """Tries the call on an empty batch, without the model if that might need lazy numbers."""
        trial: dict[str, Array] = {}
        model = self.model
        for name, array in arrays.items():
            is_lazy = isinstance(array, da.Array)
            is_predictor = name.startswith("xdata")
            if name in self.cut or (is_lazy and not is_predictor):
                trial[name] = np.empty((0, *(array.shape[-1:] or (1,))))
            elif is_predictor and (is_lazy or math.prod(array.shape[:-1]) != 1):
                trial[name], model = 0.0, lambda *_: 0
            else:
                trial[name] = array.reshape(array.shape[-1:])
        self.run(trial, model=model, device="cpu")


def _fit(call: _Call, place: Place, *arguments: Any) -> dict[str, Any]:
    *blocks, whole = arguments
    return vars(call.run(dict(zip(call.cut, blocks, strict=True)) | whole))
