"""Checks on the arguments that are not arrays."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from zono._kinds import as_array, refuse_gradient


def integer(name: str, value: Any, lowest: int, highest: int) -> int:
    if not hasattr(type(value), "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    whole = operator.index(as_array(name, value) if getattr(value, "ndim", None) == 0 else value)
    if not lowest <= whole <= highest:
        raise ValueError(f"{name} must be from {lowest} to {highest}, not {whole}")
    return whole


def require_grid(name: str, grid: Sequence[int]) -> None:
    """Native code would refuse it too, but only after the result has been allocated."""
    if math.prod(grid) >= 2**31:
        raise ValueError(
            f"{name} has a grid of shape {tuple(grid)}, but the limit of its points is "
            f"2^31 - 1 = {2**31 - 1}"
        )


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, (int, np.bool_)):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(name: str, value: Any, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")
    return value


def numbers(name: str, value: Any) -> list[float]:
    """Read one number or a few, from a list or from any kind of array."""
    if isinstance(value, (int, float)):
        return [number(name, value)]
    if isinstance(value, (list, tuple, range)):
        return [number(name, item) for item in value]
    if getattr(value, "ndim", 0) == 0:
        return [number(name, value)]
    value = as_array(name, value)
    refuse_gradient(name, value)
    if value.ndim > 1:
        raise ValueError(f"{name} must be a number or a list of them, not of shape {value.shape}")
    return numbers(name, value.tolist())


def number(name: str, value: Any) -> float:
    if not isinstance(value, (int, float)) and hasattr(value, "tolist"):
        value = as_array(name, value)
        refuse_gradient(name, value)
        value = value.tolist()
    if isinstance(value, (list, tuple)):
        raise ValueError(f"{name} has a list where a number belongs")
    if not isinstance(value, (int, float)):
        raise TypeError(f"{name} must hold real numbers, not {value!r}")
    try:
        return float(value)
    except OverflowError:
        raise ValueError(f"{name} is too large for a floating-point number") from None
