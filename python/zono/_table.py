"""The native table of operations, in plain values that PyTorch's compiler can read."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from zono import _zono
from zono._arguments import Option, plain_option
from zono._kinds import inspected, kind_of
from zono._runtime import share_cores_among_workers


class Slot(NamedTuple):
    """An operand or a result."""

    name: str
    type: str
    """A type of NumPy, "real" for the call's precision, or "object"."""

    is_optional: bool
    parameter: int
    """Of a gradient: the place of its operand."""


@dataclass(frozen=True, eq=False)
class Operation:
    """A call gives the operands and then the options. See src/ops/table.hpp."""

    name: str
    title: str
    operands: tuple[Slot, ...]
    results: tuple[Slot, ...]
    options: tuple[Option, ...]
    is_traceable: bool
    is_backward: bool
    entry: _zono.Entry
    native: Callable[..., Any]

    backward: "Operation | None"
    """It takes the operands, the first result's gradient, the options and a mask of operands."""

    differentiable: tuple[int, ...]
    """The places of the operands that get gradients."""

    differentiable_bits: int


def _copies(kind: Any, natives: list[Any]) -> tuple[Any, ...]:
    return tuple(kind(*(getattr(native, field) for field in kind._fields)) for native in natives)


def _read_table() -> dict[str, Operation]:
    table: dict[str, Operation] = {}
    for entry in reversed(_zono.entries()):  # A backward entry follows its forward one.
        backward = table.get(f"{entry.name}_backward")
        differentiable = tuple(slot.parameter for slot in backward.results) if backward else ()
        table[entry.name] = Operation(
            entry.name,
            entry.title,
            _copies(Slot, entry.operands),
            _copies(Slot, entry.results),
            _copies(Option, entry.options),
            entry.is_traceable,
            entry.is_backward,
            entry,
            getattr(_zono, entry.name),
            backward,
            differentiable,
            sum(1 << place for place in differentiable),
        )
    return table


_zono.connect(kind_of, inspected, plain_option, share_cores_among_workers)
OPERATIONS = _read_table()
