"""From whatever the caller passes to an array, with nothing dropped on the way."""

import functools
import itertools
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from zono import _zono
from zono._kinds import (
    NUMPY,
    NUMPY_TYPES,
    Array,
    Listed,
    Shape,
    is_tensor,
    is_tracer,
    kind_of,
    outside_compiler,
    precision_of,
    refuse_gradient,
    tensor_support,
    type_name,
)
from zono._loaded import loaded

_TYPES_WITHIN_INT32 = ("int8", "uint8", "int16", "uint16", "int32")
_PLAIN_ITEMS = frozenset([float, int, bool, np.float64, np.float32, np.int64, *NUMPY_TYPES])
_MOST_AXES = 64


@functools.cache
def _traits_of(dtype: Any) -> tuple[str | None, bool]:
    """Reading a type's name is slow."""
    return precision_of(dtype), type_name(dtype) in _TYPES_WITHIN_INT32


def inspected(name: str, value: Any) -> tuple[Array, str, Shape, str | None, bool]:
    """For native code, of an operand that it cannot read by itself.

    Returns:
        The array, its device and shape, the precision that it asks for, and whether int32 holds
        all values of its type.
    """
    array = as_array(name, value)
    device = kind_of(array).device_of(name, array)
    refuse_gradient(name, array)
    precision, fits_int32 = _traits_of(array.dtype)
    if precision is None:
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    return array, device, array.shape, None if type(array) is Listed else precision, fits_int32


def device_of(name: str, array: Array, asked: str | None) -> str:
    """Where a call on this array computes, if the caller has asked for a device or not."""
    return _zono.choose_device(kind_of(array).device_of(name, array), asked)


def as_operand(name: str, value: Any) -> Array:
    """Something with a shape and a type. Arrays pass unchecked, so that they may be traced."""
    is_array = isinstance(value, np.ndarray) or (
        hasattr(value, "__dlpack__") and hasattr(value, "ndim")
    )
    return value if is_array else as_array(name, value)


def with_outline(name: str, value: Any) -> tuple[Any, Array]:
    """The operand to pass on, and an array that shows its shape and type.

    They differ only under ``torch.compile``, where a constant must reach the operator as it is.
    """
    torch = loaded.torch
    if torch is not None and torch.compiler.is_dynamo_compiling():
        if isinstance(value, np.ndarray) or _holds_only_numbers(value):
            return value, torch.as_tensor(value)
    elif type(value) is np.ndarray:
        return value, value
    array = as_operand(name, value)
    return array, array


def _holds_only_numbers(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_holds_only_numbers, value))
    return isinstance(value, int | float)


def optional_mask(name: str, value: Array | None) -> Array | None:
    """Converting to a mask would silently take NaN for true."""
    if value is None:
        return None
    value, outline = with_outline(name, value)
    if "float" in type_name(outline.dtype) and (as_array(name, outline) != outline).any():
        raise ValueError(f"{name} holds NaN, but must be true or false at each point")
    return value


def as_array(name: str, value: Any) -> Array:
    """An array of any kind as it is; anything else as a NumPy array."""
    if type(value) in NUMPY_TYPES:
        return value
    if (kind := kind_of(value)) is not NUMPY:
        if kind.require_memory is not None:
            kind.require_memory(name, value)
        return value
    return outside_compiler(_as_numpy, name, value)


def _as_numpy(name: str, value: Any) -> Array:
    exposed = _exposed(name, value, _MOST_AXES)
    try:
        array = np.asarray(exposed)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None
    return (
        array.view(Listed)
        if isinstance(value, list | tuple) or type(value) in (int, float)
        else array
    )


def _exposed(name: str, value: Any, depth: int) -> Any:
    """What NumPy can convert without dropping a mask or a derivative, at any depth of lists."""
    if type(value) in _PLAIN_ITEMS:
        return value
    if is_tracer(value):
        raise TypeError(f"{name} is a list of arrays that are traced by JAX: stack them")
    if isinstance(value, list | tuple | deque):
        return _exposed_items(name, value, depth)
    if is_tensor(value):
        tensor_support().require_memory(name, value)
        refuse_gradient(name, value)
        return tensor_support().to_numpy(value) if value.is_cpu else value
    if hasattr(value, "__dask_graph__"):  # Its own conversion drops the mask.
        value = value.compute()
    if hasattr(value, "__array__"):
        value = np.asanyarray(value)
    if isinstance(value, np.ndarray) and np.any(getattr(value, "mask", False)):
        raise ValueError(f"{name} has masked elements: fill them first")
    return value


def _exposed_items(name: str, items: Sequence[Any], depth: int) -> Sequence[Any]:
    types = set(map(type, items))
    if types <= {list, tuple}:  # Rows of numbers are usual, and need no call each.
        types = set(map(type, itertools.chain.from_iterable(items)))
    if types <= _PLAIN_ITEMS:
        return items
    if depth == 0:
        raise ValueError(f"{name} is nested more than {_MOST_AXES} lists deep")
    return [_exposed(name, item, depth - 1) for item in items]
