"""The one way from Python's arrays to native code and back."""

import functools
import itertools
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, TypeAlias

import numpy as np

from zono import _zono
from zono._kinds import (
    DTYPES,
    LEAST_POOLED_BYTES,
    NUMPY,
    NUMPY_TYPES,
    Array,
    Listed,
    NumpyKind,
    Shape,
    kind_of,
    precision_of,
)
from zono._runtime import share_cores_among_workers


@dataclass(slots=True)
class Typed:
    """A result that is not of the call's precision."""

    shape: Shape
    dtype: str


Output: TypeAlias = Shape | Typed | None

_ELEMENTS_OF_LARGE_RESULTS = LEAST_POOLED_BYTES // 8  # Fewer always fit, and are never pooled.
_ELEMENTS_OF_A_SMALL_ARRAY = 64  # Even if three such broadcast, the results always fit.


def device_name(device: Any) -> str | None:
    """Accept a name or a `torch.device`. A bare "cuda" stays so, to mean the arrays' own GPU."""
    if device is None:
        return None
    if not isinstance(device, str) and type(device).__name__ != "device":
        raise TypeError(f"device must be a name such as 'cpu' or 'cuda:0', not {device!r}")
    return str(device)


def broadcast_shapes(*shapes: Sequence[int]) -> Shape:
    """Where the shapes disagree, which native code refuses, the first one's extent stands."""
    if shapes and shapes.count(shapes[0]) == len(shapes):
        return tuple(shapes[0])
    result: Shape = ()
    for shape in shapes:
        if len(shape) > 0:
            pairs = itertools.zip_longest(result[::-1], tuple(shape)[::-1], fillvalue=1)
            result = tuple(other if extent == 1 else extent for extent, other in pairs)[::-1]
    return result


_precision_of = functools.cache(precision_of)  # Reading a type's name is slow.
_context_of = functools.lru_cache(maxsize=64)(_zono.Context)
_HOST = _context_of("cpu", 0, False)


def common_precision(
    arrays: Mapping[str, Array], least: str | None = None, ignored: Container[str] = ()
) -> str:
    """The widest precision that the arrays ask for; float64 if they all came from lists.

    Those that are `ignored` have no say, but must be real too.
    """
    common = least
    for name, array in arrays.items():
        if array is None:
            continue
        precision = _precision_of(array.dtype)
        if precision is None:
            raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
        if common != "float64" and type(array) is not Listed and name not in ignored:
            common = precision
    return common or "float64"


class Call:
    """Settles the kind, precision and device of one native call from its array arguments.

    The arrays have been through `as_array`. The results are of their kind and lie where they do.
    NumPy arrays may stand beside any other kind. None is passed on as None. `asynchronous` is
    that of the native context, for PyTorch's autograd. Arrays named in `own_types` are converted to
    the type given there, and have no say in the precision.
    """

    returned: Any

    def __init__(
        self,
        arrays: Mapping[str, Array],
        device: str | None,
        least_precision: str | None = None,
        *,
        asynchronous: bool = False,
        own_types: Mapping[str, str] | None = None,
    ) -> None:
        share_cores_among_workers()
        self._arrays = arrays
        self._own_types = own_types
        self._kind: NumpyKind = NUMPY
        self._like: Array = None
        self.home = "cpu"
        for name, array in arrays.items():
            if type(array) not in NUMPY_TYPES and array is not None:
                self._admit(name, array)
        self.precision = common_precision(arrays, least_precision, own_types or ())
        home = self.home
        if device is None:
            device = (home == "cpu" and _zono.device_variable()) or home
        if device != home:
            device = home if device == "cuda" and home != "cpu" else _zono.device_name(device)
        self.device: str = device
        stream = self._kind.stream(self._like) if device == home != "cpu" else 0
        self.context = _context_of(device, stream, asynchronous)

    def _admit(self, name: str, array: Array) -> None:
        kind = kind_of(array)
        device = kind.device_of(name, array)
        if self._kind is NUMPY:
            self._kind, self._like, self.home = kind, array, device
        elif kind is not self._kind:
            raise TypeError(f"{name} is from {kind.name}, but others are from {self._kind.name}")
        elif device != self.home:
            raise ValueError(f"{name} lies on {device}, but another array lies on {self.home}")
        else:
            self._like = kind.model_of(self._like, array)

    def run(
        self, function: Callable[..., Any], outputs: Sequence[Output], *options: Any
    ) -> list[Array]:
        """Call `function(context, *arrays, *outputs, *options)` and return the outputs.

        An output that is None is passed, and returned, as None. What the function itself returns is
        left in `returned`.
        """
        kind, like, context, precision = self._kind, self._like, self.context, self.precision
        is_at_home = self.device == self.home
        empty = kind.empty if is_at_home else self._empty_elsewhere
        elements = 0
        for output in outputs:
            if output is not None:
                elements += prod(output.shape if isinstance(output, Typed) else output)
        if elements >= _ELEMENTS_OF_LARGE_RESULTS:
            self._require_room(outputs)
            if self.device == self.home == "cpu":
                empty = kind.large_empty
        usual_type = None
        if is_at_home and not self._own_types:
            usual_type = np.ndarray if like is None else type(like)
        try:
            arguments = [context]
            for name, array in self._arrays.items():
                is_usual = type(array) is usual_type
                arguments.append(
                    kind.taken(array, precision) if is_usual else self._input(name, array)
                )
            results = []
            for output in outputs:
                if output is None:
                    memory = native = None
                elif isinstance(output, Typed):
                    memory, native = empty(output.shape, output.dtype, like, context)
                else:
                    memory, native = empty(output, precision, like, context)
                results.append(memory)
                arguments.append(native)
            arguments += options
            self.returned = function(*arguments)
            finish = kind.finished if is_at_home else self._brought_home
            if finish is None:
                return results
            return [None if memory is None else finish(memory, like) for memory in results]
        except RuntimeError as error:
            if kind.is_out_of_memory(error):
                raise MemoryError(str(error)) from None
            raise

    def make(self, function: Callable[..., Any], *options: Any) -> Any:
        """Return the native object that `function(context, *arrays, *options)` makes."""
        self.run(function, [], *options)
        return self.returned

    def without_inputs(self) -> "Call":
        """For a second step that only fills outputs, whose sizes the first has found."""
        self._arrays = {}
        return self

    def _require_room(self, outputs: Sequence[Output]) -> None:
        needed = 0
        for output in outputs:
            if isinstance(output, Typed):
                needed += prod(output.shape) * DTYPES[output.dtype].itemsize
            elif output is not None:
                needed += prod(output) * DTYPES[self.precision].itemsize
        if needed >= 1 << 62:  # Array libraries report such sizes as anything but lack of memory.
            raise MemoryError(f"this needs {needed} bytes, more than any device has")
        if self.home == "cpu" or self.device != self.home:
            _zono.require_room(needed)

    def _input(self, name: str, array: Array) -> Any:
        if array is None:
            return None
        dtype = self._own_types.get(name, self.precision) if self._own_types else self.precision
        kind, home = (NUMPY, "cpu") if type(array) in NUMPY_TYPES else (self._kind, self.home)
        if self.device == home:
            return kind.taken(array, dtype)
        host = kind.to_numpy(kind.converted(array, dtype))
        if self.device == "cpu":
            return host
        # Only what a broadcast view repeats is sent, so that a size past a limit costs nothing.
        core = host[(*(slice(None if stride else 1) for stride in host.strides), ...)]
        return _zono.upload(
            self.context, core if core.flags.c_contiguous else NUMPY.copy(core), host.shape
        )

    def _empty_elsewhere(
        self, shape: Shape, dtype: str, like: Array, context: Any
    ) -> tuple[Any, Any]:
        host, _ = NUMPY.large_empty(shape, dtype, like, context)
        native = host if self.device == "cpu" else _zono.empty(context, shape, dtype)
        return (host, native), native

    def _brought_home(self, memory: tuple[Array, Any], like: Array) -> Array:
        host, native = memory
        if native is not host:
            _zono.transfer(self.context, native, host)
        return self._kind.from_numpy(host, like)


def _type_if_small_and_plain(arrays: Mapping[str, Array]) -> Any:
    """The one float type of small NumPy arrays that native code takes as they are; else None."""
    dtype = None
    for array in arrays.values():
        is_small = type(array) is np.ndarray and 0 < array.size <= _ELEMENTS_OF_A_SMALL_ARRAY
        if not (is_small and array.flags.aligned and (dtype is None or array.dtype is dtype)):
            return None
        dtype = array.dtype
    return dtype if dtype is DTYPES["float32"] or dtype is DTYPES["float64"] else None


def compute(
    function: Callable[..., Any],
    arrays: Mapping[str, Array],
    outputs: Sequence[Shape | Typed],
    options: Sequence[Any],
    device: str | None,
    asynchronous: bool = False,
) -> list[Array]:
    """`Call(...).run(...)`, for functions that people call with one item at a time.

    It skips the `Call`, which would take longer than such work, if that has nothing to settle.
    """
    dtype = _type_if_small_and_plain(arrays)
    if dtype is None or device is not None or _zono.device_variable():
        return Call(arrays, device, asynchronous=asynchronous).run(function, outputs, *options)
    results = [
        np.empty(output.shape, DTYPES[output.dtype])
        if isinstance(output, Typed)
        else np.empty(output, dtype)
        for output in outputs
    ]
    function(_HOST, *arrays.values(), *results, *options)
    return results
