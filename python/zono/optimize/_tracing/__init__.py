"""Records what a NumPy function does to symbolic arrays, as a program for native code."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from zono._kinds import Array, Shape
from zono.optimize._tracing import functions
from zono.optimize._tracing.refusal import Untraceable
from zono.optimize._tracing.steps import Program, Step, program_of
from zono.optimize._tracing.symbol import FUNCTIONS, Symbol, lift

__all__ = ["Program", "Step", "Symbol", "input_symbol", "record"]

FUNCTIONS.update(functions.BY_ORIGINAL)


def input_symbol(
    name: str, shape: Shape, *integers: int, numbers: Callable[[], Array] | None = None
) -> Symbol | Array:
    """One of a program's inputs. `numbers` gives its values, if all rows share them."""
    if 0 in shape:
        return np.empty(shape)
    step = Step(name, (), integers, math.prod(shape))
    return Symbol(step, shape, numbers=numbers)


@contextlib.contextmanager
def _unwrapping() -> Iterator[None]:
    """NumPy hides a failure to store a sequence behind an error of its own."""
    try:
        yield
    except ValueError as error:
        if isinstance(error.__cause__, Untraceable):
            raise error.__cause__ from None
        raise


def record(name: str, call: Callable[[], Any], length: int) -> Program:
    """The result of `call()` must broadcast to ``(length,)``."""
    with _unwrapping():
        value = call()
    if value is None:
        raise TypeError(f"the {name} returned None")
    result = lift(value)
    if result.size != 1 and (result.size != length or result.shape[-1] != length):
        raise ValueError(
            f"the result of the {name} must broadcast to ({length},), but has shape {result.shape}"
        )
    return program_of(result.step)
