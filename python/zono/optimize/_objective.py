"""Objectives as C text."""

import contextlib
import ctypes
import functools
import os
import sys
from dataclasses import dataclass
from pathlib import Path

_NVRTC = "libnvrtc.so.13"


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


@functools.cache
def load_nvrtc_from_wheel() -> None:
    """Native code takes the copy that is loaded, and knows the other places itself."""
    with contextlib.suppress(OSError):
        ctypes.CDLL(_NVRTC, os.RTLD_NOLOAD)
        return
    for folder in sys.path:
        if (path := Path(folder, "nvidia/cu13/lib", _NVRTC)).is_file():
            ctypes.CDLL(str(path))
            return
