"""Checks on the arguments that are not arrays."""

import operator
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from zono._kinds import refuse_gradient
from zono._operands import as_array

Method: TypeAlias = Literal["auto", "exact", "lattice"]
"""Of a Gaussian filter."""


class Option(NamedTuple):
    """As the table describes it."""

    name: str
    kind: str
    is_optional: bool
    least: int
    most: int
    choices: Sequence[str]


def plain_option(option: Option, value: Any) -> Any:
    """The value as native code and PyTorch's schemas take it."""
    name, kind = option.name, option.kind
    if value is None and option.is_optional:
        return None
    if kind == "integer":
        return integer(name, value, option.least, option.most)
    if kind == "integers":
        return [integer(name, item, option.least, option.most) for item in value]
    if kind == "choice":
        return choice(name, value, option.choices)
    if kind == "device":
        return device_name(value)
    return {"flag": flag, "number": number, "numbers": numbers, "text": text}[kind](name, value)


def device_name(device: Any) -> str | None:
    """Accept a name or a `torch.device`. A bare "cuda" stays so, to mean the arrays' own GPU."""
    if device is None:
        return None
    if not isinstance(device, str) and type(device).__name__ != "device":
        raise TypeError(f"device must be a name such as 'cpu' or 'cuda:0', not {device!r}")
    return str(device)


def text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be text, not {value!r}")
    return value


def integer(name: str, value: Any, lowest: int, highest: int) -> int:
    if not hasattr(type(value), "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    whole = operator.index(as_array(name, value) if getattr(value, "ndim", None) == 0 else value)
    if not lowest <= whole <= highest:
        raise ValueError(f"{name} must be from {lowest} to {highest}, not {whole}")
    return whole


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, (int, np.bool_)):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(name: str, value: Any, choices: Sequence[str]) -> str:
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
