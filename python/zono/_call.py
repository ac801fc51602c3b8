"""The one way from Python's arrays to native code and back."""

import functools
import math
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from zono import _zono
from zono._kinds import NUMPY, Array, Listed, NumpyKind, Shape, kind_of, precision_of


def device_name(device: Any) -> str | None:
    """Accept a name or a `torch.device`. A bare "cuda" stays so, to mean the arrays' own GPU."""
    if device is None:
        return None
    if not isinstance(device, str) and type(device).__name__ != "device":
        raise TypeError(f"device must be a name such as 'cpu' or 'cuda:0', not {device!r}")
    return str(device)


_precision_of = functools.cache(precision_of)  # Reading a type's name is slow.


def common_precision(arrays: Mapping[str, Array], least: str | None = None) -> str:
    """The widest precision that the arrays ask for; float64 if they all came from lists."""
    common = least
    for name, array in arrays.items():
        if array is None:
            continue
        precision = _precision_of(array.dtype)
        if precision is None:
            raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
        if common != "float64" and type(array) is not Listed:
            common = precision
    return common or "float64"


class Call:
    """Settles the kind, precision and device of one native call from its array arguments.

    The arrays have been through `as_array`. The results are of their kind and lie where they do.
    NumPy arrays may stand beside any other kind. None is passed on as None.
    """

    def __init__(
        self, arrays: Mapping[str, Array], device: str | None, least_precision: str | None = None
    ) -> None:
        self._arrays = arrays
        self._kind: NumpyKind = NUMPY
        self._like: Array = None
        self._home = "cpu"
        for name, array in arrays.items():
            self._admit(name, array)
        self.precision = common_precision(arrays, least_precision)
        self.device = self._choose_device(device)
        self._is_at_home = self.device == self._home
        stream = self._kind.stream(self.device) if self._is_at_home and self._home != "cpu" else 0
        self._context = _zono.Context(self.device, stream)

    def _admit(self, name: str, array: Array) -> None:
        kind = kind_of(array)
        if kind is NUMPY:
            return
        device = kind.device_of(name, array)
        if self._kind is NUMPY:
            self._kind, self._like, self._home = kind, array, device
        elif kind is not self._kind:
            raise TypeError(f"{name} is from {kind.name}, but others are from {self._kind.name}")
        elif device != self._home:
            raise ValueError(f"{name} lies on {device}, but another array lies on {self._home}")

    def _choose_device(self, device: str | None) -> str:
        if device is None and self._home == "cpu":
            device = os.environ.get("ZONO_DEVICE") or None
        if device is None or (device == "cuda" and self._home != "cpu"):
            return self._home
        name: str = _zono.device_name(device)
        return name

    def run(
        self, function: Callable[..., Any], shapes: list[Shape | None], *options: Any
    ) -> list[Array]:
        """Call `function(context, *arrays, *outputs, *options)` and return the outputs.

        An output whose shape is None is passed, and returned, as None.
        """
        return self._run(function, shapes, options)[1]

    def make(self, function: Callable[..., Any], *options: Any) -> Any:
        """Return the native object that `function(context, *arrays, *options)` makes."""
        return self._run(function, [], options)[0]

    def _run(
        self, function: Callable[..., Any], shapes: list[Shape | None], options: tuple[Any, ...]
    ) -> tuple[Any, list[Array]]:
        self._require_room(shapes)
        try:
            with self._kind.selected(self._home):
                outputs = [self._output(shape) for shape in shapes]
                inputs = [self._input(array) for array in self._arrays.values()]
                made = function(
                    self._context, *inputs, *[native for _, native in outputs], *options
                )
                return made, [self._result(*output) for output in outputs]
        except RuntimeError as error:
            if self._kind.is_out_of_memory(error):
                raise MemoryError(str(error)) from None
            raise

    def _require_room(self, shapes: list[Shape | None]) -> None:
        elements = sum(math.prod(shape) for shape in shapes if shape is not None)
        needed = elements * (4 if self.precision == "float32" else 8)
        if needed >= 1 << 62:  # Array libraries report such sizes as anything but lack of memory.
            raise MemoryError(f"the results need {needed} bytes, more than any device has")
        if self._home == "cpu" or not self._is_at_home:
            _zono.require_room(needed)

    def _input(self, array: Array) -> Any:
        if array is None:
            return None
        kind = kind_of(array)
        array = kind.converted(array, self.precision)
        if self.device == ("cpu" if kind is NUMPY else self._home):
            return kind.exported(array)
        host = kind.to_numpy(array)
        if self.device == "cpu":
            return host
        uploaded = _zono.empty(self._context, host.shape, host.itemsize)
        if not host.flags.c_contiguous:
            host = NUMPY.copy(host)
        _zono.transfer(self._context, host, uploaded)
        return uploaded

    def _output(self, shape: Shape | None) -> tuple[Any, Any]:
        if shape is None:
            return None, None
        if self._is_at_home:
            return self._kind.empty(shape, self.precision, self._context, self.device)
        host = np.empty(shape, self.precision)
        return host, host if self.device == "cpu" else _zono.empty(
            self._context, shape, host.itemsize
        )

    def _result(self, memory: Any, native: Any) -> Array:
        if memory is None:
            return None
        if self._is_at_home:
            return self._kind.finished(memory, self._like)
        if native is not memory:
            _zono.transfer(self._context, native, memory)
        return self._kind.from_numpy(memory, self._like)
