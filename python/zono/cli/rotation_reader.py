"""Rotations from any kind of file that holds them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import typer
from numpy.typing import NDArray

import zono
from zono.cli.array_reader import read_array
from zono.cli.conduct import Failure, blaming
from zono.cli.options import (
    TABLE_EXTENSIONS,
    TableOptions,
    extension_of,
    refusing_as_wrong_call,
    require_extension,
)
from zono.cli.tables.names import Names
from zono.so3._convention import unlike_matrices

_MAP_EXTENSIONS = frozenset([".ang", ".ctf"])
_MOST_RADIANS = 2 * math.pi + 0.01


@dataclass(frozen=True)
class RotationOptions:
    is_scalar_first: bool | None
    """None unless the user has given the order."""

    axes: str | None
    """If the rows are Euler's angles."""

    are_degrees: bool
    phase: int | None

    @classmethod
    def parse(
        cls,
        scalar_first: bool,
        scalar_last: bool,
        axes: str | None,
        degrees: bool,
        phase: int | None,
    ) -> Self:
        if scalar_first and scalar_last:
            raise typer.BadParameter("--scalar-first and --scalar-last exclude each other")
        if axes is not None:
            with refusing_as_wrong_call():
                zono.so3.from_euler(axes, [0, 0, 0], device="cpu")
        elif degrees:
            raise typer.BadParameter("--degrees is the unit of --euler, and needs it")
        return cls(scalar_first if scalar_first or scalar_last else None, axes, degrees, phase)

    def require_use(self, *paths: Path) -> None:
        """Refuses what these files give no meaning."""
        extensions = {extension_of(path) for path in paths}
        if extensions == _MAP_EXTENSIONS:
            files = " and ".join(map(str, paths))
            raise Failure(
                f"{files}: an .ang and a .ctf cannot be compared, since their axes differ"
            )
        if self.phase is not None and not extensions & _MAP_EXTENSIONS:
            raise typer.BadParameter("--phase needs an .ang or a .ctf")
        if self.axes not in (None, "ZXZ") and extensions <= _MAP_EXTENSIONS:
            raise typer.BadParameter(f"maps hold Bunge's angles, not those of --euler {self.axes}")


@dataclass(frozen=True)
class Rotations:
    path: Path

    values: NDArray[Any]
    """At least one quaternion, scalar last."""

    names: Names | None = None

    numbers: NDArray[np.intp] | None = None
    """Of a map: where the rows stand among its points."""

    symmetry: str | None = None
    """What a map's header gives."""

    def in_file(self, rows: NDArray[Any]) -> NDArray[Any]:
        return rows if self.numbers is None else self.numbers[rows]


def read_rotations(path: Path, tables: TableOptions, options: RotationOptions) -> Rotations:
    from zono.cli import orientation_maps, pose_tables
    from zono.cli.tables.reader import open_table

    extension = require_extension(path, ".npy", *TABLE_EXTENSIONS, *sorted(_MAP_EXTENSIONS))
    with blaming(path):
        if extension in _MAP_EXTENSIONS:
            phase = orientation_maps.read_phase(path, options.phase)
            rows = unlike_matrices(phase.rotations)
            return Rotations(path, rows, numbers=phase.numbers, symmetry=phase.symmetry)
        if extension == ".npy":
            return Rotations(path, _from_array(np.atleast_2d(read_array(path)), options))
        table = open_table(path, tables)
        if options.axes is None:
            rows = pose_tables.read_rotations(table, options.is_scalar_first)
        else:
            angles = pose_tables.read_angles(table, options.axes, options.are_degrees)
            rows = _from_angles(angles, options.axes, options.are_degrees)
        return Rotations(path, rows, table.read_names())


def default_symmetry(inputs: Sequence[Rotations], side: str) -> str | None:
    """That of the maps among them."""
    maps = [rotations for rotations in inputs if rotations.numbers is not None]
    for each in maps:
        if each.symmetry is None:
            raise Failure(
                f"{each.path}: its header names no group with known axes: pass --symmetry"
            )
        if side != "right":
            raise Failure(
                f"{each.path}: its symmetry is on the right: for the left, pass --symmetry"
            )
    if len({each.symmetry for each in maps}) > 1:
        groups = " and ".join(f"{each.path} has {each.symmetry}" for each in maps)
        raise Failure(f"{groups} as its symmetry: pass --symmetry")
    return maps[0].symmetry if maps else None


def _from_array(rows: NDArray[Any], options: RotationOptions) -> NDArray[Any]:
    if options.axes is not None:
        if rows.ndim != 2 or rows.shape[1] != 3 or len(rows) == 0:
            raise ValueError(f"has shape {rows.shape}, but --euler needs three columns")
        return _from_angles(rows, options.axes, options.are_degrees)
    if rows.shape[-2:] in ((3, 4), (4, 4)):
        zono.so3.distance(rows, rows, device="cpu")  # Refuses pose matrices, in their own order.
    if rows.ndim != 2 or rows.shape[1] != 4 or len(rows) == 0:
        raise ValueError(f"has shape {rows.shape}, but rotations need four columns, or --euler")
    return np.roll(rows, -1, axis=1) if options.is_scalar_first else rows


def _from_angles(angles: NDArray[Any], axes: str, are_degrees: bool) -> NDArray[Any]:
    rows = zono.so3.from_euler(axes, angles, degrees=are_degrees, device="cpu")
    if not are_degrees and (largest := abs(angles).max()) > _MOST_RADIANS:
        raise ValueError(
            f"has the angle {largest:g}, beyond 2 pi: if it is in degrees, pass --degrees"
        )
    return np.asarray(unlike_matrices(rows))
