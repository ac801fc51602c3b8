"""Maps of crystals' orientations: EDAX's `.ang` and Oxford Instruments' `.ctf`."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import zono
from zono.cli.options import extension_of, require_file
from zono.cli.tables.lines import read_blocks, split_lines

_GROUPS = ("C1", "D2", "C4", "D4", "C3", "C6", "D6", "T", "O")
_ANG_GROUPS = dict(zip(["1", "22", "4", "42", "3", "6", "62", "23", "43"], _GROUPS, strict=True))
_LAUE_GROUPS = dict(zip(["1", "3", "4", "5", "6", "8", "9", "10", "11"], _GROUPS, strict=True))
_CTF_COLUMNS = ("phase", "euler1", "euler2", "euler3")


@dataclass(frozen=True)
class Phase:
    """The indexed points of one phase."""

    rotations: NDArray[np.float64]

    numbers: NDArray[np.intp]
    """Among all of the file's points."""

    symmetry: str | None
    """None unless the header names a group whose axes are certain."""


@dataclass(frozen=True)
class _Map:
    angles: NDArray[np.float64]
    phases: NDArray[np.float64]
    is_indexed: NDArray[Any]
    symmetries: dict[int, str | None]


def read_phase(path: Path, chosen: int | None) -> Phase:
    require_file(path, most_gigabytes=1)
    lines = (line for line in split_lines(read_blocks(path)) if line.strip())
    found = _read_ang(lines, chosen) if extension_of(path) == ".ang" else _read_ctf(lines)
    present = [int(phase) for phase in np.unique(found.phases[found.is_indexed])]
    if not present:
        raise ValueError("has no indexed point")
    listed = ", ".join(map(str, present))
    if chosen is None and len(present) > 1:
        raise ValueError(f"has the phases {listed}: choose one with --phase")
    phase = present[0] if chosen is None else chosen
    if phase not in present:
        raise ValueError(f"has no point of --phase {phase}, only of {listed}")
    numbers = np.flatnonzero(found.is_indexed & (found.phases == phase))
    rotations = zono.so3.from_euler("ZXZ", found.angles[numbers], device="cpu")
    return Phase(rotations, numbers, found.symmetries.get(phase))


def _read_ang(lines: Iterator[str], chosen: int | None) -> _Map:
    entries: dict[str, str] = {}
    symmetries: dict[int, str | None] = {}
    while (line := next(lines, "")).lstrip().startswith("#"):
        key, value, *_ = *re.findall(r"[^\s#:]+", line), "", ""
        entries[key] = value
        if key == "Symmetry":
            number = entries.pop("Phase", "")
            phase = int(number) if number.isdecimal() else len(symmetries) + 1
            symmetries[phase] = _ANG_GROUPS.get(value)
    odd, even, rows = (_count(entries, key) for key in ("NCOLS_ODD", "NCOLS_EVEN", "NROWS"))
    count = odd * ((rows + 1) // 2) + even * (rows // 2)
    values = _read_points(line, lines, (0, 1, 2, 6, 7), count)
    angles, confidence, phases = values[:, :3], values[:, 3], values[:, 4]

    is_indexed = (confidence != -1) & (abs(angles - 4 * math.pi) > 0.01).all(axis=1)
    if (is_beyond := is_indexed & (abs(angles) > 2 * math.pi + 0.01).any(axis=1)).any():
        raise ValueError(
            f"point {is_beyond.argmax()} has an angle beyond 2 pi, so is not in radians"
        )
    if len(symmetries) == 1:  # Its points then have either its number or 0.
        ((own, group),) = symmetries.items()
        name = 0 if chosen == 0 else own
        phases, symmetries = np.where(np.isin(phases, (0, own)), name, phases), {name: group}
    return _Map(angles, phases, is_indexed, symmetries)


def _read_ctf(lines: Iterator[str]) -> _Map:
    entries: dict[str, str] = {}
    symmetries: dict[int, str | None] = {}
    for line in lines:
        names = line.lower().split()
        if set(_CTF_COLUMNS) <= set(names):
            break
        if "phases" in entries:
            cells = [cell.strip() for cell in line.split("\t")]
            symmetries[len(symmetries) + 1] = _LAUE_GROUPS.get("".join(cells[3:4]))
        entries[names[0]] = "".join(names[1:2])
    else:
        raise ValueError("is cut short, or lacks the columns Phase, Euler1, Euler2 and Euler3")
    count = _count(entries, "xcells") * _count(entries, "ycells")
    values = _read_points(next(lines, ""), lines, [names.index(n) for n in _CTF_COLUMNS], count)
    return _Map(np.radians(values[:, 1:]), values[:, 0], values[:, 0] != 0, symmetries)


def _count(entries: dict[str, str], key: str) -> int:
    """0 if the header does not give it."""
    return int(entries[key]) if entries.get(key, "").isdecimal() else 0


def _read_points(
    first: str, others: Iterator[str], columns: Sequence[int], count: int
) -> NDArray[np.float64]:
    """`count` is that of the header's grid."""
    width = len(first.split())
    if width <= max(columns):
        raise ValueError(f"has no points, or fewer than {max(columns) + 1} columns")

    def rows() -> Iterator[str]:
        for line in itertools.chain([first], others):
            yield line.replace(",", ".")
        if len(line.split()) < width:
            raise ValueError("its last point is not whole")

    try:
        values = np.loadtxt(rows(), usecols=columns, ndmin=2)
    except ValueError as error:
        raise ValueError(f"is damaged or cut short ({str(error).partition(';')[0]})") from None
    if len(values) < count:
        raise ValueError(
            f"is cut short: it has {len(values)} points, but its header's grid {count}"
        )
    if not (is_finite := np.isfinite(values).all(axis=1)).all():
        raise ValueError(f"point {is_finite.argmin()}, counted from 0, is not finite")
    return values
