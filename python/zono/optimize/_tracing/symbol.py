"""The symbolic array, its indexing, and its elementwise operations."""

import functools
import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from zono._kinds import Array, Shape, kind_of, refuse_gradient
from zono._operands import as_array
from zono.optimize._tracing.refusal import Untraceable
from zono.optimize._tracing.steps import ELEMENTWISE, Step, constant, joined

Numbers = Callable[[], Array]

FUNCTIONS: dict[Any, Callable[..., Any]] = {}
"""What stands in for each of NumPy's functions that is no elementwise ufunc."""

_METHODS = ("sum", "mean", "min", "max", "cumsum", "dot", "clip", "ravel", "copy")
_SYNONYMS = {"fabs": "absolute", "float_power": "power", "true_divide": "divide"}
_OF_TRUTHS = {
    "bitwise_and": "logical_and",
    "multiply": "logical_and",
    "minimum": "logical_and",
    "bitwise_or": "logical_or",
    "add": "logical_or",
    "maximum": "logical_or",
    "bitwise_xor": "logical_xor",
    "invert": "logical_not",
}
_GIVING_TRUTHS = ("less", "greater", "equal", "not_equal", "logical")
_CHEAP = ("add", "subtract", "multiply", "negative", "square", "absolute", "where")

_MOST_PRECOMPUTED = 2**16
"""Up to this size, NumPy computes once what is costly and the same for all curves."""

_MOST_OBJECTS = 256

_MOST_INDEXED = 2**24
"""Indices are constants like any other, and float32 holds no greater ones."""


def _operator(ufunc: np.ufunc, is_reflected: bool = False) -> Callable[..., Any]:
    if is_reflected:
        return lambda self, other: apply_ufunc(ufunc, (other, self))
    return lambda *operands: apply_ufunc(ufunc, operands)


def _operators(ufunc: np.ufunc) -> tuple[Callable[..., Any], ...]:
    def in_place(self: "Symbol", other: Any) -> Any:
        result = apply_ufunc(ufunc, (self, other))
        return result if self.shape == () else self.assign(result)

    return _operator(ufunc), _operator(ufunc, is_reflected=True), in_place


class Symbol:
    """Stands for an array. If all curves share its values, `numbers()` gives them."""

    __slots__ = ("changes", "is_truth", "numbers", "region", "shape", "step", "version")

    def __init__(
        self, step: Step, shape: Shape, is_truth: bool = False, numbers: Numbers | None = None
    ) -> None:
        self.step = step
        self.shape = shape
        self.is_truth = is_truth
        self.numbers = numbers
        # Views share a list of the regions that were changed in place, of which this one has seen
        # `version`. A region is a view of memory that is never touched.
        self.region: Array = None
        self.changes: list[Array] = []
        self.version = 0

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _operators(np.matmul)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)
    __neg__, __pos__ = _operator(np.negative), _operator(np.positive)
    __abs__, __invert__ = _operator(np.absolute), _operator(np.invert)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self.step.length

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(bool if self.is_truth else float)

    @property
    def T(self) -> Any:
        return self.viewed(np.transpose)

    def transpose(self, *axes: Any) -> Any:
        return self.viewed(lambda array: array.transpose(*axes))

    def swapaxes(self, first: int, second: int) -> Any:
        return self.viewed(lambda array: array.swapaxes(first, second))

    def reshape(self, *shape: Any, order: str = "C") -> Any:
        if order != "C":
            return self.values(f"reshape in order {order!r}").reshape(*shape, order=order)
        return self.viewed(lambda array: array.reshape(*shape))

    def flatten(self) -> Any:
        return np.copy(self.reshape(-1))

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        if np.dtype(dtype).kind != "f" and not (self.is_truth and np.dtype(dtype).kind in "iu"):
            return self.values(f"astype({np.dtype(dtype)})").astype(dtype)
        numbers = derived(lambda array: array.astype(dtype), [self])
        return Symbol(lift(self).step, self.shape, numbers=numbers)

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS or (name in ELEMENTWISE and hasattr(np, name)):
            # On an array of objects, a ufunc calls the method of its name.
            return functools.partial(getattr(np, name), self)
        if name.startswith("__") or not hasattr(np.ndarray, name):
            raise AttributeError(f"a traced array has no attribute {name!r}")
        return getattr(self.values(f".{name}"), name)

    def __repr__(self) -> str:
        return f"<traced array of shape {self.shape}>"

    def __len__(self) -> int:
        if self.shape == ():
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        parts = [
            part.values("indexing by a traced value") if isinstance(part, Symbol) else part
            for part in (key if isinstance(key, tuple) else (key,))
        ]
        # With an ellipsis, even one entry is a view.
        index = tuple(parts) if any(part is ... for part in parts) else (*parts, ...)
        if all(type(part) in (int, slice) or part is None or part is ... for part in index):
            return self.viewed(lambda array: array[index])
        if self.numbers is not None:
            return self.values("indexing")[tuple(parts)]
        if self.size > _MOST_INDEXED:
            raise Untraceable(f"indexing more than {_MOST_INDEXED} entries by an array")
        places = np.arange(self.size).reshape(self.shape)[index]
        if places.size == 0:
            return np.empty(places.shape)
        step = Step("take", [lift(self).step, constant(places)], (), places.size)
        return Symbol(step, places.shape, self.is_truth)

    def __setitem__(self, key: Any, value: Any) -> None:
        operation = "assignment to a part of an array"
        array = np.array(self.values(operation))
        array[key] = value.values(operation) if isinstance(value, Symbol) else value
        self.assign(array)

    def __bool__(self) -> bool:
        return bool(self.values("`if` or bool() of a traced value"))

    def __float__(self) -> float:
        return float(self.values("float() of a traced value, as the math module takes,"))

    def __int__(self) -> int:
        return int(self.values("int() of a traced value"))

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.values("round() of a traced value").item(), digits)

    def __index__(self) -> NoReturn:
        raise Untraceable("a traced value as an index or a count")

    def __hash__(self) -> NoReturn:
        raise Untraceable("hash() of a traced value")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        is_numeric = dtype is not None and np.dtype(dtype) != object
        if self.numbers is not None or is_numeric or self.size > _MOST_OBJECTS:
            operation = "np.array or np.asarray of a traced array (np.stack takes those)"
            return np.array(self.values(operation), dtype)
        objects = np.empty(self.shape, object)
        for index in np.ndindex(self.shape):
            objects[index] = self[index] if index else self
        return objects

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        out = options.pop("out", None)
        if method == "__call__" and not options:
            result = apply_ufunc(ufunc, operands)
        else:
            name = ufunc.__name__ + ("" if method == "__call__" else f".{method}")
            operation = f"{name} with {', '.join(options)}" if options else name
            result = on_numbers(operation, getattr(ufunc, method), operands, options)
        return result if out is None else _stored(result, out[0])

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        name = f"np.{function.__name__}"
        if function not in FUNCTIONS:
            return on_numbers(name, function, operands, options)
        try:
            _signature(FUNCTIONS[function]).bind(*operands, **options)
        except TypeError:
            return on_numbers(f"{name} with these arguments", function, operands, options)
        return FUNCTIONS[function](*operands, **options)

    def values(self, operation: str) -> Array:
        """For an operation that cannot be traced."""
        if self.numbers is None:
            raise Untraceable(operation)
        lift(self)
        return self.numbers()

    def assign(self, value: Any) -> "Symbol":
        result = broadcast(lift(value), self.shape)
        self.step, self.is_truth, self.numbers = result.step, result.is_truth, result.numbers
        if self.region is not None:
            self.changes.append(self.region)
        self.version = len(self.changes)
        return self

    def viewed(self, function: Callable[[Array], Array]) -> Any:
        """Lets NumPy work out the strides, on memory that is never touched."""
        step = lift(self).step
        whole = np.empty(self.shape, np.int8)
        view = function(whole)
        if view.size == 0:
            return np.empty(view.shape)
        if view.size != whole.size or not view.flags.c_contiguous:
            layout = [view.ctypes.data - whole.ctypes.data]
            for extent, stride in zip(view.shape, view.strides, strict=True):
                layout += (extent, stride) if extent > 1 else ()
            step = Step("view", [step], tuple(layout), view.size)
        result = Symbol(
            step,
            view.shape,
            self.is_truth,
            derived(lambda array: function(np.asarray(array)), [self]),
        )
        if view.shape != ():
            self.region = whole if self.region is None else self.region
            result.region = function(self.region)
            result.changes, result.version = self.changes, len(self.changes)
        return result


_signature = functools.cache(inspect.signature)


def lift(value: Any) -> Symbol:
    if isinstance(value, Symbol):
        unseen = value.changes[value.version :]
        if unseen and any(np.shares_memory(value.region, region) for region in unseen):
            raise Untraceable("a view of an array that was changed in place since")
        return value
    if type(value) in (float, int):
        return Symbol(constant(value), (), numbers=lambda: value)
    if isinstance(value, list | tuple) and any(map(_has_symbols, value)):
        return lift(FUNCTIONS[np.stack](value))
    refuse_gradient("a constant of a traced function", value)
    array = as_array("a constant of a traced function", value)
    array = np.array(kind_of(array).to_numpy(array))
    if array.dtype == object and any(isinstance(item, Symbol) for item in array.flat):
        items = [lift(item) for item in array.flat]
        if any(item.size != 1 for item in items):
            raise Untraceable("an array of traced arrays (np.stack takes those)")
        return Symbol(joined([item.step for item in items]), array.shape)
    if array.dtype.kind not in "biufO":
        raise Untraceable(f"a constant of type {array.dtype}")
    return Symbol(constant(array), array.shape, array.dtype == bool, lambda: array)


def _has_symbols(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_has_symbols, value))
    return isinstance(value, Symbol)


def derived(function: Callable[..., Array], operands: Sequence[Symbol]) -> Numbers | None:
    """The numbers of a result, if its operands have theirs. They are computed on demand, once."""
    sources = [operand.numbers for operand in operands if operand.numbers is not None]
    if len(sources) < len(operands):
        return None
    kept: list[Array] = []

    def numbers() -> Array:
        if not kept:
            kept.append(function(*(source() for source in sources)))
        return kept[0]

    return numbers


def on_numbers(operation: str, function: Any, operands: Any, options: dict[str, Any]) -> Any:
    def plain(value: Any) -> Any:
        if isinstance(value, Symbol):
            return np.array(value.values(operation))
        return type(value)(map(plain, value)) if type(value) in (list, tuple) else value

    return function(*plain(operands), **{name: plain(value) for name, value in options.items()})


def broadcast(symbol: Symbol, shape: Shape) -> Symbol:
    if symbol.shape == shape:
        return symbol
    result: Symbol = symbol.viewed(lambda array: np.broadcast_to(array, shape))
    return result


def elementwise(name: str, function: Callable[..., Array], operands: Sequence[Symbol]) -> Any:
    """`function` is what NumPy would do."""
    shapes = {operand.shape for operand in operands} - {()}
    shape = np.broadcast_shapes(*shapes) if len(shapes) > 1 else next(iter(shapes), ())
    size = math.prod(shape)
    if size == 0:
        return np.empty(shape)
    numbers = derived(function, operands)
    if numbers is not None and name not in _CHEAP and size <= _MOST_PRECOMPUTED:
        return np.array(numbers())[()]
    steps = [
        (operand if operand.size in (1, size) else broadcast(operand, shape)).step
        for operand in operands
    ]
    step = Step(name, steps, (), size)
    if name == "power" and steps[1].length == 1 and steps[1].numbers is not None:
        step = _power(steps[0], float(steps[1].numbers[0])) or step
    is_truth = name.startswith(_GIVING_TRUTHS) or (
        name == "where" and operands[1].is_truth and operands[2].is_truth
    )
    return Symbol(step, shape, is_truth, numbers)


def _power(base: Step, exponent: float) -> Step | None:
    """The usual exponents are part of the program, since `pow` is slow."""
    if abs(exponent) == 0.5:
        base, exponent = Step("sqrt", [base], (), base.length), 2 * exponent
    if exponent.is_integer() and 0 < abs(exponent) <= 6:
        return Step("integer_power", [base], (int(exponent),), base.length)
    return None


def apply_ufunc(ufunc: np.ufunc, operands: Sequence[Any]) -> Any:
    if ufunc in FUNCTIONS:
        return FUNCTIONS[ufunc](*operands)
    symbols = [lift(operand) for operand in operands]
    name = _SYNONYMS.get(ufunc.__name__, ufunc.__name__)
    if all(symbol.is_truth for symbol in symbols):
        name = _OF_TRUTHS.get(name, name)
    if ELEMENTWISE.get(name) != len(symbols):
        return on_numbers(ufunc.__name__, ufunc, operands, {})
    return elementwise(name, ufunc, symbols)


def _stored(result: Any, out: Any) -> Any:
    """A plain array cannot hold a symbol. It gets NaN, so that no alias of it is silently stale."""
    if isinstance(out, Symbol):
        return out.assign(result)
    symbol = lift(result)
    if symbol.numbers is not None or out.dtype == object:
        np.copyto(out, np.asarray(symbol))
        return out
    symbol = broadcast(symbol, out.shape)
    np.copyto(out, np.nan)
    return symbol
