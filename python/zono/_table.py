"""The native table of operations, in plain values that PyTorch's compiler can read."""

import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from zono import _zono
from zono._arguments import Option, plain_option
from zono._kinds import kind_of
from zono._operands import inspected
from zono._runtime import share_cores_among_workers

FIRST_ONLY = "{} has first derivatives only, in reverse mode"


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
    is_backward: bool
    returns_number: bool
    waits: bool
    varies_on_gpu: bool
    linear: int | None
    linear_beside: int | None

    has_operator: bool
    """Whether it has results whose shapes follow from those of the operands, and no others."""

    is_traceable: bool
    """Whether it also takes no object."""

    entry: _zono.Entry
    native: Callable[..., Any]

    backward: "Operation | None"
    """It takes the operands, the first result's gradient, the options and a mask of operands."""

    differentiable: tuple[int, ...]
    """The places of the operands that get gradients."""

    differentiable_bits: int

    def forward(self) -> "Operation":
        """Of a backward entry."""
        return OPERATIONS[self.name.removesuffix("_backward")]

    def gives(self, result: Slot, operands: Sequence[Any], options: Sequence[Any]) -> bool:
        """A gradient is given if it is wanted and its operand is there."""
        place = result.parameter
        return not self.is_backward or (
            options[-1] >> place & 1 == 1 and operands[place] is not None
        )

    def is_linear_in(self, moving: Collection[int], operands: Sequence[Any]) -> bool:
        """Whether just the linear operand is differentiated."""
        beside = self.linear_beside
        return beside is not None and operands[beside] is not None and set(moving) == {self.linear}

    def is_transpose(
        self, moving: Collection[int], operands: Sequence[Any], options: Sequence[Any]
    ) -> bool:
        """Whether a backward entry is a fixed linear function of `grad`, though operands move."""
        wanted = {slot.parameter for slot in self.results if self.gives(slot, operands, options)}
        return self.is_linear_in({*wanted, *moving} - {len(operands) - 1}, operands)


def _copies(kind: Any, natives: list[Any]) -> tuple[Any, ...]:
    return tuple(kind(*(getattr(native, field) for field in kind._fields)) for native in natives)


def _read_table() -> dict[str, Operation]:
    table: dict[str, Operation] = {}
    for entry in reversed(_zono.entries()):  # A backward entry follows its forward one.
        backward = table.get(f"{entry.name}_backward")
        differentiable = tuple(slot.parameter for slot in backward.results) if backward else ()
        has_operator = entry.is_planned and bool(entry.results)
        table[entry.name] = Operation(
            name=entry.name,
            title=entry.title,
            operands=_copies(Slot, entry.operands),
            results=_copies(Slot, entry.results),
            options=_copies(Option, entry.options),
            is_backward=entry.is_backward,
            returns_number=entry.returns_number,
            waits=entry.waits,
            varies_on_gpu=entry.varies_on_gpu,
            linear=entry.linear,
            linear_beside=entry.linear_beside,
            has_operator=has_operator,
            is_traceable=has_operator and all(slot.type != "object" for slot in entry.operands),
            entry=entry,
            native=getattr(_zono, entry.name),
            backward=backward,
            differentiable=differentiable,
            differentiable_bits=sum(1 << place for place in differentiable),
        )
    return table


_zono.connect(kind_of, inspected, plain_option, share_cores_among_workers)
# Where NVIDIA's wheels keep NVRTC.
_zono.set_library_folders(
    [
        str(Path(folder, "nvidia", package, "lib").absolute())
        for folder in sys.path
        if str(folder).isprintable()
        for package in ("cu13", "cuda_nvrtc")
    ]
)
OPERATIONS = _read_table()
