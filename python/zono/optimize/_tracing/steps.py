"""The steps of a program, and its text, which src/optimize/model/program.hpp describes."""

import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zono._kinds import Array

_UNARY = """negative square reciprocal absolute sign floor sqrt cbrt exp exp2 expm1 log log2 log10
log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh sinc erf erfc erfcx
expit i0e logical_not"""
_BINARY = """add subtract multiply divide power minimum maximum logaddexp hypot arctan2 less
less_equal greater greater_equal equal not_equal logical_and logical_or logical_xor"""

ELEMENTWISE = (
    dict.fromkeys(_UNARY.split(), 1)
    | dict.fromkeys(_BINARY.split(), 2)
    | {"where": 3, "voigt_profile": 3}
)
"""With the number of operands of each."""


class Step:
    """Makes a flat array. Steps never change, and are told apart by identity."""

    __slots__ = ("integers", "length", "name", "numbers", "operands")

    def __init__(
        self,
        name: str,
        operands: Sequence["Step"],
        integers: Sequence[int],
        length: int,
        numbers: Array = None,
    ) -> None:
        self.name = name
        self.operands = operands
        self.integers = integers
        self.length = length
        self.numbers = numbers


class Program(NamedTuple):
    text: str
    constants: Array


def constant(numbers: Array) -> Step:
    """It copies them, since the function may go on to change its array."""
    flat = np.array(numbers, np.float64).ravel()
    return Step("constant", (), (), flat.size, flat)


def joined(steps: Sequence[Step]) -> Step:
    """One step for these single numbers.

    NumPy works on an array of symbols entry by entry. What it has done alike to all entries becomes
    one step again, or a product of a matrix with the parameters would make thousands.
    """
    step = _joined(tuple(steps), {})
    return (
        step if step.length == len(steps) else Step("view", [step], (0, len(steps), 0), len(steps))
    )


def _joined(steps: tuple[Step, ...], done: dict[tuple[Step, ...], Step]) -> Step:
    first, count = steps[0], len(steps)
    if steps in done or all(step is first for step in steps):
        return done.get(steps, first)
    are_alike = all(step.name == first.name for step in steps)
    if are_alike and first.name == "constant":
        result = constant([step.numbers[0] for step in steps])
    elif are_alike and first.name == "view" and _are_evenly_spaced(steps):
        start = first.integers[0]
        result = Step("view", first.operands, (start, count, steps[1].integers[0] - start), count)
    elif (
        are_alike
        and (first.name in ELEMENTWISE or first.name == "integer_power")
        and all(step.integers == first.integers for step in steps)
    ):
        columns = zip(*(step.operands for step in steps), strict=True)
        operands = [_joined(column, done) for column in columns]
        result = Step(first.name, operands, first.integers, max(each.length for each in operands))
    else:
        result = Step("concatenate", steps, (), count)
    done[steps] = result
    return result


def _are_evenly_spaced(views: Sequence[Step]) -> bool:
    offsets = [view.integers[0] for view in views]
    is_one_array = all(view.operands[0] is views[0].operands[0] for view in views)
    return is_one_array and len(set(map(operator.sub, offsets[1:], offsets))) == 1


def program_of(result: Step) -> Program:
    """Only the steps that the result needs, each after its operands."""
    names: dict[Step, str] = {}
    lines: list[str] = []
    constants, offset = [np.empty(0)], 0
    pending = [result]
    while pending:
        step = pending[-1]
        if missing := [operand for operand in step.operands if operand not in names]:
            pending += reversed(missing)
            continue
        pending.pop()
        if step in names:
            continue
        integers = step.integers
        if step.numbers is not None:
            integers = offset, step.length
            constants.append(step.numbers)
            offset += step.length
        names[step] = str(len(lines))
        lines.append(
            " ".join([step.name, *map(names.__getitem__, step.operands), ":", *map(str, integers)])
        )
    return Program("\n".join(lines), np.concatenate(constants))
