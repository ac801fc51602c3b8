"""Objectives as C text."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Objective:
    """C text that is compiled together with the solver on first use, and cached on disk.

    It defines ``real objective(const real* x, int n, GLOBAL const real* data)``, with a fourth
    parameter ``GLOBAL const real* shared`` if that is passed. It may use helper functions,
    ``<math.h>`` but no other include, ``CONSTANT`` tables, and the constants ``ZONO_N`` and
    ``ZONO_P``, the lengths of ``x`` and ``data``.

    It runs as native code with the rights of your process, and nothing checks its indices.
    """

    __module__ = "zono.optimize"

    source: str

    def __post_init__(self) -> None:
        if not isinstance(self.source, str):
            raise TypeError(f"source must be text, not {type(self.source).__name__}")
        object.__setattr__(self, "source", self.source.removeprefix("\ufeff"))
