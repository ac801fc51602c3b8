"""What a traced call holds besides its traced arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from zono._kinds import Array, common_precision
from zono._table import OPERATIONS, Operation


class Constant:
    """A NumPy array beside traced ones. JAX would narrow it to 32 bits if it were an argument."""

    def __init__(self, array: Array) -> None:
        self.array = np.array(array)

    def __hash__(self) -> int:
        return hash(self.array.shape)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and self._key() == other._key()

    def __repr__(self) -> str:
        return f"{self.array.dtype}{list(self.array.shape)}"

    def _key(self) -> tuple[Any, ...]:
        return self.array.dtype, self.array.shape, self.array.tobytes()


@dataclass(frozen=True)
class Call:
    """The one parameter of the primitives. Their arguments are the traced operands."""

    name: str
    operands: tuple[Constant | bool, ...]
    """For each: True if it is traced, and False if it is left out."""

    options: tuple[Any, ...]
    precision: str
    is_training: bool
    defers_errors: bool

    @property
    def operation(self) -> Operation:
        return OPERATIONS[self.name]

    @property
    def traced_places(self) -> list[int]:
        return [place for place, operand in enumerate(self.operands) if operand is True]

    def filled(self, traced: Sequence[Any]) -> list[Any]:
        """All operands, with None for those that are left out."""
        given = iter(traced)
        return [
            each.array if isinstance(each, Constant) else next(given) if each else None
            for each in self.operands
        ]

    def given_results(self) -> list[int]:
        """The places of the results that the primitive has."""
        operands = [operand or None for operand in self.operands]
        slots = enumerate(self.operation.results)
        return [i for i, slot in slots if self.operation.gives(slot, operands, self.options)]

    def type_of(self, name: str) -> str:
        return self.precision if name == "real" else name

    def with_operands(
        self, operation: Operation, operands: Sequence[Any], options: Sequence[Any]
    ) -> tuple["Call", list[Any]]:
        """A call in the same precision and mode, and its traced operands."""
        kinds = tuple(
            Constant(each) if isinstance(each, np.ndarray) else each is not None
            for each in operands
        )
        hashable = tuple(tuple(each) if isinstance(each, list) else each for each in options)
        call = replace(self, name=operation.name, operands=kinds, options=hashable)
        return call, [operands[place] for place in call.traced_places]


def new_call(
    operation: Operation, operands: Sequence[Any], options: Sequence[Any], defers_errors: bool
) -> tuple[Call, list[Any]]:
    arrays = {slot.name: operands[place] for place, slot in enumerate(operation.operands)}
    others = [slot.name for slot in operation.operands if slot.type != "real"]
    precision = common_precision(arrays, ignored=others)
    blank = Call(operation.name, (), (), precision, False, defers_errors)
    return blank.with_operands(operation, operands, options)
