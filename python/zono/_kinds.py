"""What differs between NumPy, PyTorch, CuPy and JAX arrays.

No library is imported here before the caller has shown an array of it.
"""

import functools
import importlib
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from zono import _zono
from zono._errors import DeviceError
from zono._loaded import loaded

Array: TypeAlias = Any
Shape: TypeAlias = tuple[int, ...]
Result = TypeVar("Result")

DTYPES = {name: np.dtype(name) for name in ("bool", "float32", "float64", "int32", "int64")}
"""The types that native code takes. NumPy would read a name anew each time."""

_NARROW_TYPES = ("bool", "int8", "uint8", "int16", "uint16", "float16", "bfloat16", "float32")
_WIDE_TYPES = ("int32", "uint32", "int64", "uint64", "float64", "float128")


def type_name(dtype: Any) -> str:
    """NumPy's name for a type of any library."""
    return getattr(dtype, "name", None) or str(dtype).removeprefix("torch.")


def precision_of(dtype: Any) -> str | None:
    """The float type that holds the values of a type of any library; None if it is not real."""
    name = type_name(dtype)
    if name in _NARROW_TYPES or name.startswith("float8"):
        return "float32"
    return "float64" if name in _WIDE_TYPES else None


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
        precision = precision_of(array.dtype)
        if precision is None:
            raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
        if common != "float64" and type(array) is not Listed and name not in ignored:
            common = precision
    return common or "float64"


def is_tensor(value: Any) -> bool:
    return loaded.torch is not None and isinstance(value, loaded.torch.Tensor)


@functools.cache
def tensor_support() -> Any:
    """The module that imports PyTorch."""
    return importlib.import_module("zono._tensors")


def refuse_gradient(name: str, value: Any) -> None:
    """Or a tangent, in forward mode."""
    if is_tensor(value) and tensor_support().has_derivative(value):
        tensor_support().refuse_derivative(name)


def is_tracer(value: Any) -> bool:
    return loaded.jax is not None and isinstance(value, loaded.jax.core.Tracer)


def is_traced(value: Any) -> bool:
    """Whether it is an array that a compiler or a transform follows."""
    if is_tensor(value):
        import zono._tensors as support

        return support.is_traced(value)
    return is_tracer(value)


def refuse_tracers(title: str, *values: Any, serves_vmap: bool = False) -> None:
    """For a function that must run at once."""
    if any(map(is_tracer, values)):
        raise TypeError(f"{title} cannot be traced by JAX: call it outside jit, grad and vmap")
    if tensors := [value for value in values if is_tensor(value)]:
        tensor_support().refuse_tracers(title, tensors, serves_vmap)


def is_capturing() -> bool:
    """Whether PyTorch or CuPy is capturing this thread's stream in a CUDA graph."""
    if loaded.torch is not None and tensor_support().is_capturing():
        return True
    cupy = loaded.cupy
    stream = None if cupy is None or not cupy.is_available() else cupy.cuda.get_current_stream()
    return stream is not None and stream.ptr != 0 and stream.is_capturing()


def outside_compiler(function: Callable[..., Result], *arguments: Any) -> Result:
    """Calls a function that ``torch.compile`` must not follow."""
    # Not only while it compiles: it skips a frame without tensors, but follows that frame's calls.
    if loaded.torch is not None and "_dynamo" in vars(loaded.torch):
        import zono._tensors as support

        result: Result = support.call_eagerly(function, *arguments)
        return result
    return function(*arguments)


def detached(array: Array) -> Array:
    """The array itself, unless a derivative may be wanted of what is made from it."""
    if is_tracer(array):
        return loaded.jax.lax.stop_gradient(array)
    if is_tensor(array) and (is_traced(array) or tensor_support().may_have_derivative(array)):
        return array.detach()
    return array


def copy_of(array: Array) -> Array:
    """Of an array that may be traced."""
    if is_tensor(array):
        return array.detach().clone()
    return array if is_tracer(array) else kind_of(array).copy(array)


class NumpyKind:
    """The other kinds override what they do differently."""

    name = "NumPy"

    exchange_table: Any = None
    """DLPack's table of C functions, if native code may read arrays by that."""

    model_of: Callable[[Array, Array], Array] | None = None
    """Which of two arguments on one device the results are to be like, if not the first."""

    require_memory: Callable[[str, Array], None] | None = None
    """Refuses an array that cannot be read, if there are such, before anything tries to."""

    def device_of(self, name: str, array: Array) -> str:
        return "cpu"

    def stream(self, like: Array) -> int:
        """The library's current stream on the GPU of `like`, if it has no exchange table."""
        return 0

    def converted(self, array: Array, dtype: str) -> Array:
        """The array itself if native code can read it, and else a copy."""
        if array.dtype == DTYPES[dtype] and array.flags.aligned:
            return array
        _zono.require_room(array.size * DTYPES[dtype].itemsize)
        with np.errstate(over="ignore"):  # Native code names what became infinite.
            return array.astype(dtype)

    taken = converted
    """What the bindings take for the array, once it is `converted`."""

    def empty(self, shape: list[int], dtype: str, like: Array) -> tuple[Array, int] | None:
        """A result and its address, unless native code is to allocate it."""
        return None

    def unrepeated(self, array: Array) -> Array:
        """A contiguous array that broadcasts to the same values."""
        core = array[(*(slice(None if stride else 1) for stride in array.strides), ...)]
        return core if core.flags.c_contiguous else self.copy(core)

    def to_numpy(self, array: Array) -> Array:
        return array

    def from_numpy(self, array: Array, like: Array) -> Array:
        return array

    def copy(self, array: Array) -> Array:
        _zono.require_room(array.nbytes)
        return array.copy()

    def broadcast_to(self, array: Array, shape: Shape) -> Array:
        return np.broadcast_to(array, shape)  # CuPy's arrays dispatch this to CuPy.

    def stacked(self, arrays: Sequence[Array], axis: int, dtype: str, like: Array) -> Array:
        """Broadcasts them first. They may be traced, and some may be NumPy's."""
        return np.stack(np.broadcast_arrays(*arrays), axis, dtype=dtype)

    def transposed(self, array: Array, axes: tuple[int, ...]) -> Array:
        return array.transpose(axes)

    def contiguous(self, array: Array, dtype: str) -> Array:
        """In any type, and with the last axis fastest."""
        _zono.require_room(array.size * np.dtype(dtype).itemsize)
        return array.astype(dtype, order="C", copy=False)

    def is_out_of_memory(self, error: Exception) -> bool:
        """Whether the library means by this error what Python means by `MemoryError`."""
        return False


class TorchKind(NumpyKind):
    name = "PyTorch"

    def __init__(self) -> None:
        self._torch = loaded.torch
        self._support = tensor_support()
        self._unwrapped = self._support.unwrapped
        self.require_memory = self._support.require_memory
        self.exchange_table = self._torch.Tensor.__dlpack_c_exchange_api__
        self._export = self._torch.utils.dlpack.to_dlpack
        self._dtypes = {name: getattr(self._torch, name) for name in DTYPES}

    def device_of(self, name: str, array: Array) -> str:
        if array.layout != self._torch.strided or array.is_nested:
            raise TypeError(f"{name} must be a dense tensor")
        if array.is_cuda:
            return f"cuda:{array.get_device()}"
        if not array.is_cpu:
            raise DeviceError(f"{name} lies on {array.device}, but Zono runs on CPUs and CUDA GPUs")
        return "cpu"

    def converted(self, array: Array, dtype: str) -> Array:
        wanted, array = self._dtypes[dtype], self._unwrapped(array)
        # Neither a lazy sign nor autograd's tensor of zeros shows in memory.
        is_lazy = array.is_neg() or array._is_zerotensor()
        if array.dtype == wanted and not is_lazy and array.data_ptr() % wanted.itemsize == 0:
            return array
        if array.is_cpu:
            _zono.require_room(array.numel() * wanted.itemsize)
        return self._unwrapped(array.to(wanted, copy=True))

    def taken(self, array: Array, dtype: str) -> Any:
        return self._export(self.converted(array, dtype))

    def to_numpy(self, array: Array) -> Array:
        if not array.is_cpu:
            _zono.require_room(array.nbytes)
        return self._support.to_numpy(array)

    def from_numpy(self, array: Array, like: Array) -> Array:
        return self._torch.from_numpy(array).to(like.device)

    def copy(self, array: Array) -> Array:
        if array.is_cpu:
            _zono.require_room(array.numel() * array.itemsize)
        try:
            return self._unwrapped(array.detach().clone())
        except self._torch.OutOfMemoryError as error:
            raise MemoryError(str(error)) from None

    def broadcast_to(self, array: Array, shape: Shape) -> Array:
        return array.expand(shape)

    def stacked(self, arrays: Sequence[Array], axis: int, dtype: str, like: Array) -> Array:
        tensors = [
            (array if is_tensor(array) else self._torch.tensor(array.copy())).to(
                like.device, self._dtypes[dtype]
            )
            for array in arrays
        ]
        return self._torch.stack(self._torch.broadcast_tensors(*tensors), axis)

    def transposed(self, array: Array, axes: tuple[int, ...]) -> Array:
        return array.permute(axes)

    def contiguous(self, array: Array, dtype: str) -> Array:
        return array.to(getattr(self._torch, dtype)).contiguous()

    def is_out_of_memory(self, error: Exception) -> bool:
        return isinstance(error, self._torch.OutOfMemoryError)


class CupyKind(NumpyKind):
    name = "CuPy"

    def __init__(self) -> None:
        self._cupy = loaded.cupy

    def device_of(self, name: str, array: Array) -> str:
        return f"cuda:{array.device.id}"

    def stream(self, like: Array) -> int:
        stream: int = self._cupy.cuda.get_current_stream(like.device.id).ptr
        return stream

    def converted(self, array: Array, dtype: str) -> Array:
        # CuPy's DLPack export does not carry negative strides.
        with array.device:
            return array.astype(dtype, copy=min(array.strides, default=0) < 0)

    def taken(self, array: Array, dtype: str) -> Any:
        # We work on CuPy's own stream, so there is nothing to order.
        return self.converted(array, dtype).__dlpack__(stream=-1)

    def empty(self, shape: list[int], dtype: str, like: Array) -> tuple[Array, int]:
        with like.device:
            array = self._cupy.empty(shape, dtype)
        return array, array.data.ptr

    def to_numpy(self, array: Array) -> Array:
        _zono.require_room(array.nbytes)
        return array.get()

    def from_numpy(self, array: Array, like: Array) -> Array:
        with like.device:
            return self._cupy.asarray(array)

    def copy(self, array: Array) -> Array:
        return array.copy()

    def stacked(self, arrays: Sequence[Array], axis: int, dtype: str, like: Array) -> Array:
        with like.device:
            own = [self._cupy.asarray(array, dtype) for array in arrays]
            return self._cupy.stack(self._cupy.broadcast_arrays(*own), axis)

    def contiguous(self, array: Array, dtype: str) -> Array:
        with array.device:
            return array.astype(dtype, order="C", copy=False)


class JaxKind(NumpyKind):
    """JAX has neither streams to share nor arrays to write into: results start in our memory."""

    name = "JAX"

    def __init__(self) -> None:
        self._jax = loaded.jax
        self.model_of = self._model_of
        self.require_memory = self._require_memory
        # Inside a trace, JAX would make tracers even of concrete arrays.
        self._eagerly = self._jax.ensure_compile_time_eval

    def _require_memory(self, name: str, array: Array) -> None:
        if is_tracer(array):
            raise TypeError(f"{name} is traced by JAX, but Zono must read its values here")

    def device_of(self, name: str, array: Array) -> str:
        if len(array.devices()) != 1:
            raise ValueError(f"{name} is spread over several devices")
        if array.device.platform == "cpu":
            return "cpu"
        if array.device.platform != "gpu":
            raise DeviceError(f"{name} lies on {array.device}, but Zono runs on CPUs and CUDA GPUs")
        return f"cuda:{array.device.local_hardware_id}"

    def _model_of(self, first: Array, other: Array) -> Array:
        """As with JAX's own functions, results are committed to a device only if an argument is."""
        return other if other.committed else first

    def converted(self, array: Array, dtype: str) -> Array:
        if array.dtype != dtype:
            with self._eagerly(), self._jax.enable_x64(True):
                array = array.astype(dtype)
        return array.block_until_ready()

    taken = converted

    def from_pool(self, memory: Any, like: Array) -> Array:
        """A result that native code has allocated on a GPU."""
        # A copy, since our pool cannot tell when JAX's streams have finished with its memory.
        with self._eagerly():
            result = self._jax.dlpack.from_dlpack(memory).copy().block_until_ready()
        if like.committed:
            return result
        # DLPack always commits, and only the array's constructor can undo that on the device.
        return type(result)(result.aval, result.sharding, [result], committed=False)

    def to_numpy(self, array: Array) -> Array:
        return np.asarray(array)

    def from_numpy(self, array: Array, like: Array) -> Array:
        with self._eagerly(), self._jax.default_device(like.device):
            return self._jax.device_put(array, like.device if like.committed else None)

    def copy(self, array: Array) -> Array:
        with self._eagerly():
            return array.copy()

    def broadcast_to(self, array: Array, shape: Shape) -> Array:
        with self._eagerly():
            return self._jax.numpy.broadcast_to(array, shape)

    def stacked(self, arrays: Sequence[Array], axis: int, dtype: str, like: Array) -> Array:
        numpy, wanted = self._jax.numpy, self._jax.dtypes.canonicalize_dtype(dtype)
        return numpy.stack(numpy.broadcast_arrays(*arrays), axis, dtype=wanted)

    def contiguous(self, array: Array, dtype: str) -> Array:
        return array.astype(self._jax.dtypes.canonicalize_dtype(dtype))

    def is_out_of_memory(self, error: Exception) -> bool:
        is_from_jax = isinstance(error, self._jax.errors.JaxRuntimeError)
        return is_from_jax and "RESOURCE_EXHAUSTED" in str(error)


NUMPY = NumpyKind()
_KINDS: dict[type, NumpyKind] = {}


def kind_of(value: Any) -> NumpyKind:
    """NumPy's kind takes whatever the others do not."""
    kind = _KINDS.get(type(value))
    if kind is None:
        kind = _KINDS[type(value)] = _find_kind(value)
    return kind


def _find_kind(value: Any) -> NumpyKind:
    if is_tensor(value):
        return _instance(TorchKind)
    if loaded.cupy is not None and isinstance(value, loaded.cupy.ndarray):
        return _instance(CupyKind)
    if loaded.jax is not None and isinstance(value, loaded.jax.Array):
        return _instance(JaxKind)
    return NUMPY


@functools.cache
def _instance(kind: type[NumpyKind]) -> NumpyKind:
    return kind()


class Listed(np.ndarray[Any, Any]):
    """An array made from lists or a number. Like a number in NumPy, it asks for no precision."""


NUMPY_TYPES = (np.ndarray, Listed)
