"""NumPy's functions on symbolic arrays, other than the elementwise ufuncs."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from zono._kinds import Shape
from zono.optimize._tracing.steps import Step
from zono.optimize._tracing.symbol import Symbol, broadcast, elementwise, lift, on_numbers

Axes = int | Sequence[int] | None

BY_ORIGINAL: dict[Any, Callable[..., Any]] = {}
"""They keep NumPy's names of parameters."""

_MODES = ("full", "same", "valid")


def _replacing(*originals: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def enrol(function: Callable[..., Any]) -> Callable[..., Any]:
        BY_ORIGINAL.update(dict.fromkeys(originals, function))
        return function

    return enrol


def _unless_known(original: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """NumPy itself serves arguments whose numbers are known, once for all curves."""

    def is_known(value: Any) -> bool:
        if isinstance(value, list | tuple):
            return all(map(is_known, value))
        if isinstance(value, np.ndarray):
            return bool(value.dtype != object)
        return not isinstance(value, Symbol) or value.numbers is not None

    def enrol(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def choose(*operands: Any, **options: Any) -> Any:
            if is_known([*operands, *options.values()]):
                return on_numbers(original.__name__, original, operands, options)
            return function(*operands, **options)

        BY_ORIGINAL[original] = choose
        return function

    return enrol


def _made(name: str, operands: Sequence[Symbol], integers: Shape, shape: Shape) -> Symbol:
    return Symbol(Step(name, [each.step for each in operands], integers, math.prod(shape)), shape)


BY_ORIGINAL[np.shape] = lambda a: a.shape
BY_ORIGINAL[np.ndim] = lambda a: a.ndim
BY_ORIGINAL[np.size] = lambda a: a.size
BY_ORIGINAL[np.ravel] = lambda a: a.reshape(-1)
BY_ORIGINAL[np.reshape] = lambda a, shape, order="C": a.reshape(shape, order=order)
BY_ORIGINAL[np.transpose] = lambda a, axes=None: a.transpose(axes)
BY_ORIGINAL[np.sinc] = lambda x: elementwise("sinc", np.sinc, [lift(x)])


@_replacing(np.copy, np.positive)
def _copy(a: Symbol) -> Symbol:
    return Symbol(lift(a).step, a.shape, a.is_truth, a.numbers)


def _filled(number: float, a: Symbol, dtype: Any = None) -> Any:
    if dtype is not None and np.dtype(dtype).kind != "f":
        return np.full(a.shape, number, dtype)
    return _copy(broadcast(lift(number), a.shape))


BY_ORIGINAL[np.zeros_like] = functools.partial(_filled, 0.0)
BY_ORIGINAL[np.ones_like] = functools.partial(_filled, 1.0)


@_replacing(np.where)
def _where(condition: Any, x: Any, y: Any) -> Any:
    return elementwise("where", np.where, [lift(condition), lift(x), lift(y)])


@_replacing(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    for bound, limit in (
        (a_min, np.maximum),
        (min, np.maximum),
        (a_max, np.minimum),
        (max, np.minimum),
    ):
        a = a if bound is None else limit(lift(a), bound)
    return a


def _reduce(name: str, a: Symbol, axis: Axes = None, *, keepdims: bool = False) -> Any:
    axes = range(a.ndim) if axis is None else [range(a.ndim)[k] for k in np.atleast_1d(axis)]
    kept = [1 if k in axes else extent for k, extent in enumerate(a.shape)]
    shape = kept if keepdims else [extent for k, extent in enumerate(kept) if k not in axes]
    a = lift(a)
    if axis is None:
        a, axes = a.reshape(-1), [0]
    for k in axes:
        sides = math.prod(a.shape[:k]), math.prod(a.shape[k + 1 :])
        a = _made(name, [a], sides, (*a.shape[:k], 1, *a.shape[k + 1 :]))
    return a.reshape(shape)


for _original in (np.sum, np.min, np.max, np.amin, np.amax):
    _unless_known(_original)(functools.partial(_reduce, _original.__name__.removeprefix("a")))


@_unless_known(np.mean)
def _mean(a: Symbol, axis: Axes = None, *, keepdims: bool = False) -> Any:
    total = _reduce("sum", a, axis, keepdims=keepdims)
    return total / (a.size // total.size)


@_unless_known(np.cumsum)
def _cumsum(a: Symbol, axis: int | None = None) -> Symbol:
    a = lift(a if axis is not None else a.reshape(-1))
    k = range(a.ndim)[axis or 0]
    return _made("cumsum", [a], (math.prod(a.shape[:k]), math.prod(a.shape[k + 1 :])), a.shape)


@_unless_known(np.diff)
def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    a = lift(a)
    k = range(a.ndim)[axis]
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    if n > 0 and (prepend is not None or append is not None):
        edge = (*a.shape[:k], 1, *a.shape[k + 1 :])
        parts = [lift(part) for part in (prepend, a, append) if part is not None]
        a = _concatenate([part if part.ndim else broadcast(part, edge) for part in parts], k)
    before = (slice(None),) * k
    for _ in range(n):
        a = a[(*before, slice(1, None))] - a[(*before, slice(-1))]
    return a


@_unless_known(np.concatenate)
def _concatenate(arrays: Sequence[Any], axis: int | None = 0) -> Any:
    parts = [lift(part) if axis is not None else lift(part).reshape(-1) for part in arrays]
    shape = np.concatenate([np.empty(part.shape, np.int8) for part in parts], axis or 0).shape
    parts = [lift(part.swapaxes(0, axis or 0)) for part in parts if part.size > 0]
    result = _made("concatenate", parts, (), (shape[axis or 0], *parts[0].shape[1:]))
    result.is_truth = all(part.is_truth for part in parts)
    return result.swapaxes(0, axis or 0)


@_replacing(np.stack)
def _stack(arrays: Sequence[Any], axis: int = 0) -> Any:
    parts = [lift(part).viewed(lambda array: np.expand_dims(array, axis)) for part in arrays]
    if len({part.shape for part in parts}) > 1:
        raise ValueError("all input arrays must have the same shape")
    return BY_ORIGINAL[np.concatenate](parts, axis)


@_unless_known(np.matmul)
def _matmul(a: Any, b: Any) -> Any:
    a, b = lift(a), lift(b)
    if a.ndim == 0 or b.ndim == 0 or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(f"shapes {a.shape} and {b.shape} do not suit a matrix product")
    if b.ndim <= 2:
        return _made("matmul", [a, b], a.shape[-1:], a.shape[:-1] + b.shape[1:])
    products = a[..., None] * (b if a.ndim == 1 else b[..., None, :, :])
    return _reduce("sum", products, -2)


@_unless_known(np.dot)
def _dot(a: Any, b: Any) -> Any:
    a, b = lift(a), lift(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    if b.ndim <= 2:
        return _matmul(a, b)
    columns = b.viewed(lambda array: np.moveaxis(array, -2, 0))
    product = _matmul(a, columns.reshape(len(columns), -1))
    return product.reshape(a.shape[:-1] + columns.shape[1:])


@_unless_known(np.convolve)
def _convolve(a: Any, v: Any, mode: str = "full") -> Symbol:
    operands = [lift(a), lift(v)]
    if mode not in _MODES or any(each.ndim > 1 or each.size == 0 for each in operands):
        raise ValueError(f"convolve takes two rows of numbers, and a mode of {_MODES}")
    shorter, longer = sorted(each.size for each in operands)
    place = _MODES.index(mode)
    return _made("convolve", operands, (place,), (longer + (1 - place) * (shorter - 1),))


@_unless_known(np.interp)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = lift(x), lift(xp), lift(fp)
    if xp.ndim != 1 or xp.shape != fp.shape or xp.size == 0:
        raise ValueError(f"xp and fp must be rows of one length, not {xp.shape} and {fp.shape}")
    left, right = fp[0] if left is None else left, fp[-1] if right is None else right
    if xp.size == 1:
        return _where(x < xp[0], left, _where(x > xp[0], right, fp[0]))
    return _made("interp", [x, xp, fp, lift(left), lift(right)], (), x.shape)
