"""From the `xdata` of a fit to the three arrays that native code reads, and the model's view."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from zono._kinds import NUMPY, Array, Listed, Shape, is_traced, kind_of
from zono._operands import as_array, as_operand
from zono.optimize._tracing import Step, Symbol, input_symbol


def items_of(xdata: Any, samples: int) -> tuple[dict[str, Any], bool]:
    """Each predictor by its name, and whether the model takes a tuple."""
    is_row = isinstance(xdata, tuple) and len(xdata) == samples and all(map(np.isscalar, xdata))
    if is_row or not isinstance(xdata, tuple):
        return {"xdata": xdata}, False
    return {f"xdata[{k}]": item for k, item in enumerate(xdata)}, True


def as_numbers(name: str, value: Any) -> Array:
    """Like a list, a Python number has no say in the precision."""
    if isinstance(value, np.ndarray):
        return as_array(name, value)  # Stacking would drop a mask.
    return (
        np.array(value, float).view(Listed)
        if type(value) in (int, float)
        else as_operand(name, value)
    )


def broadcasts(shape: Sequence[int], to: Shape) -> bool:
    extents = zip(reversed(shape), reversed(to), strict=False)
    return len(shape) <= len(to) and all(own == 1 or own == other for own, other in extents)


def require_broadcast(name: str, array: Array, to: Shape) -> None:
    if not broadcasts(array.shape, to):
        raise ValueError(f"{name} must broadcast to {to}, but has shape {tuple(array.shape)}")


def are_rows_of_predictors(xdata: Array, ydata: Array, batch: Shape) -> bool:
    """Beside a single curve, a (k, m) array is k predictors."""
    is_possible = ydata.ndim == 1 and xdata.ndim == 2 and xdata.shape[-1] == ydata.shape[0]
    return is_possible and not broadcasts(xdata.shape[:-1], batch)


class Predictors:
    def __init__(self, xdata: Any, ydata: Array) -> None:
        items, self._is_tuple = items_of(xdata, ydata.shape[-1])
        self.arrays = {name: as_numbers(name, item) for name, item in items.items()}
        self._ydata = ydata
        self._samples = int(ydata.shape[-1])
        self._is_matrix = False

        self._groups: tuple[list[str], ...] = ([], [], [])
        """The names of those that all curves share, of each curve's own, and of single numbers."""

    def classify(self, batch: Shape) -> None:
        for name, array in self.arrays.items():
            if not self._is_tuple and are_rows_of_predictors(array, self._ydata, batch):
                self._is_matrix = True
                return
            require_broadcast(name, array, (*batch, self._samples))
            is_row = array.ndim > 0 and array.shape[-1] == self._samples
            is_shared = all(extent == 1 for extent in array.shape[:-1])
            self._groups[2 if not is_row else 0 if is_shared else 1].append(name)

    def operands(self, precision: str) -> tuple[Array, Array, Array]:
        if self._is_matrix:
            return self.arrays["xdata"], None, None
        shared, own, known = ([self.arrays[name] for name in names] for names in self._groups)
        return (
            _stacked([array.reshape(-1) for array in shared], -2, precision),
            _stacked(own, -2, precision),
            _stacked([array.reshape(array.shape[:-1]) for array in known], -1, precision),
        )

    def symbolic(self, precision: str) -> Any:
        """What the model gets."""
        if self._is_matrix:
            array, m = self.arrays["xdata"], self._samples
            rows = [Step("predictor", (), (k,), m) for k in range(len(array))]
            step = Step("concatenate", rows, (), len(rows) * m)
            return Symbol(step, (len(rows), m), numbers=_numbers(array, (len(rows), m), precision))
        order = [name for names in self._groups for name in names]
        symbols = []
        for name, array in self.arrays.items():
            shape = tuple(map(int, array.shape[-1:]))
            is_shared = name not in self._groups[1] and math.prod(array.shape[:-1]) == 1
            numbers = _numbers(array, shape, precision) if is_shared else None
            symbols.append(input_symbol("predictor", shape, order.index(name), numbers=numbers))
        return tuple(symbols) if self._is_tuple else symbols[0]


def _numbers(array: Array, shape: Shape, precision: str) -> Any:
    if type(array) is not np.ndarray and is_traced(array):
        return None
    return functools.partial(_on_host, array, shape, precision)


def _on_host(array: Array, shape: Shape, precision: str) -> Array:
    array = as_array("xdata", array)
    return np.array(kind_of(array).to_numpy(array), precision).reshape(shape)


def _stacked(arrays: list[Array], axis: int, precision: str) -> Array:
    if len(arrays) <= 1:
        return (
            arrays[0][(..., None) if axis == -1 else (..., None, slice(None))] if arrays else None
        )
    like = next((array for array in arrays if kind_of(array) is not NUMPY), arrays[0])
    return kind_of(like).stacked(arrays, axis, precision, like)
