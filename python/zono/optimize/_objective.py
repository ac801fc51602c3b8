"""Objectives that run inside the solver."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from zono._kinds import Array, Shape, outside_compiler
from zono._operands import with_outline
from zono.optimize._tracing import input_symbol, record


@dataclass(frozen=True)
class Objective:
    """A NumPy function or C text, which runs inside the solver and not from Python.

    A function is one that `minimize` or `minimize_scalar` would take as a callable. Each call
    traces it once, with one row, as `curve_fit` traces a model. The CPU then needs no compiler.

    C text is compiled together with the solver on first use, and cached on disk. It defines
    ``real objective(const real* x, int n, GLOBAL const real* data)``, with a fourth parameter
    ``GLOBAL const real* shared`` if that is passed. It may use helper functions, ``<math.h>`` but
    no other include, ``CONSTANT`` tables, and the constants ``ZONO_N`` and ``ZONO_P``, the lengths
    of ``x`` and ``data``. It runs as native code with the rights of your process, and nothing
    checks its indices.

    Examples:
        >>> bowl = Objective(lambda x: ((x - 3) ** 2).sum(axis=1))
        >>> zono.optimize.minimize(bowl, [0, 0]).x.round(6)
        array([3., 3.])
    """

    __module__ = "zono.optimize"

    source: str | Callable[..., Array]

    def __post_init__(self) -> None:
        if isinstance(self.source, str):
            object.__setattr__(self, "source", self.source.removeprefix("\ufeff"))
        elif not callable(self.source):
            raise TypeError(f"source must be text or a function, not {type(self.source).__name__}")


def native_form(objective: Objective, arrays: dict[str, Any]) -> tuple[str, str, list[float]]:
    """The text, or else the program and its constants, for the arrays of a call."""
    if isinstance(objective.source, str):
        return objective.source, "", []
    shapes = {
        name: tuple(map(int, with_outline(name, array)[1].shape[-1:]))
        for name, array in arrays.items()
        if array is not None
    }
    return "", *outside_compiler(_trace, objective.source, shapes)


def _trace(function: Callable[..., Array], shapes: dict[str, Shape]) -> tuple[str, list[float]]:
    rows = [input_symbol("parameters", (1, *shapes.get("x0", ())))]
    if "data" in shapes:
        rows.append(input_symbol("data", (1, *shapes["data"])))
    keywords = {"shared": input_symbol("shared", shapes["shared"])} if "shared" in shapes else {}
    program = record("objective", lambda: function(*rows, **keywords), 1)
    return program.text, program.constants.tolist()
