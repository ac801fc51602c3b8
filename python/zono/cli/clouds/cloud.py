"""What all formats of clouds share, and how a cloud goes into a format that is not its own."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from zono.cli.axis_names import normal_columns, plain
from zono.cli.clouds.pcd_file import write_pcd
from zono.cli.clouds.ply_file import write_ply
from zono.cli.conduct import warn
from zono.cli.tables.writer import write_table

# What keeping a type may cost, as a share of the cloud's size, in each of the three coordinates.
_PLACE_TOLERANCE = 1e-5 / math.sqrt(3)
_COLOURS = ("red", "green", "blue")

Vectors = tuple[list[int], NDArray[Any]]
"""Some columns, and their values as (n, 3)."""


class Motion(NamedTuple):
    rotation: NDArray[Any]
    shift: NDArray[Any]

    places: NDArray[np.float64]
    """Where it takes the cloud's."""

    target: "Cloud | None"
    """In whose coordinates those are."""


class Cloud(ABC):
    path: Path

    places: NDArray[np.float64]
    """(n, 3). One that is not finite is a missing return of the scanner."""

    names: Sequence[str]
    """Of all columns or properties."""

    place_columns: Sequence[int]

    def points(self) -> NDArray[np.float64]:
        """The places that are there."""
        is_there = np.isfinite(self.places).all(axis=1)
        return self.places if is_there.all() else self.places[is_there]

    def write_moved(
        self, transform: NDArray[Any], path: Path, file: BinaryIO, target: "Cloud | None" = None
    ) -> None:
        """In the format that `path` names."""
        extension, rotation, shift = path.suffix.lower(), transform[:3, :3], transform[:3, 3]
        motion = Motion(rotation, shift, moved(self.places, rotation, shift), target)
        if self._can_write(extension):
            self._write_like_itself(motion, extension, file)
            return
        kept = list(self.place_columns)
        if extension == ".ply":
            kept += self._write_as_ply(motion, file)
        elif extension == ".pcd":
            kept += self._write_as_pcd(motion, file)
        else:
            write_table(
                file, extension, list(motion.places.T), () if extension == ".xyz" else "xyz"
            )
        if lost := self._contents_besides(kept):
            warn(path, f"{extension} cannot keep these of {self.path}: {', '.join(lost)}")

    def _write_as_ply(self, motion: Motion, file: BinaryIO) -> list[int]:
        """Returns the columns that it has kept besides the places."""
        columns: dict[str, NDArray[Any]] = dict(zip("xyz", motion.places.T, strict=True))
        kept = []
        for used, normals in self._turned_normals(motion.rotation)[:1]:
            columns |= zip(("nx", "ny", "nz"), normals.T, strict=True)
            kept += used
        for used, colours in self._colours():
            columns |= zip(_COLOURS, narrowed(colours, np.uint8, 0).T, strict=True)
            kept += used
        write_ply(file, columns)
        return kept

    def _write_as_pcd(self, motion: Motion, file: BinaryIO) -> list[int]:
        """Likewise. The Point Cloud Library's types of points hold only floats."""
        places = narrowed(motion.places, np.float32, self._place_tolerance())
        fields: dict[str, NDArray[Any]] = dict(zip("xyz", places.T, strict=True))
        kept = []
        for used, normals in self._turned_normals(motion.rotation)[:1]:
            fields |= zip(("normal_x", "normal_y", "normal_z"), normals.T.astype("f4"), strict=True)
            kept += used
        for used, colours in self._colours():
            are_fractions = colours.max() <= 1 and (colours % 1).any()
            levels = narrowed(255 * colours if are_fractions else colours, np.uint8, 0.5)
            if levels.dtype == np.uint8:
                fields["rgb"] = (levels @ [1 << 16, 1 << 8, 1]).astype("u4").view("f4")
                kept += used
        write_pcd(file, fields)
        return kept

    def _place_tolerance(self) -> float:
        return _PLACE_TOLERANCE * float(np.sqrt(self.points().var(axis=0).sum()))

    def _turned_normals(self, rotation: NDArray[Any]) -> list[Vectors]:
        sets = normal_columns(self.names)
        return [(columns, moved(self._read(columns), rotation, 0)) for columns in sets]

    def _colours(self) -> list[Vectors]:
        """At most one set, as red, green and blue."""
        names = [plain(name) for name in self.names]
        spellings = [colours for colours in (_COLOURS, "rgb") if set(colours) <= set(names)]
        sets = ([names.index(name) for name in colours] for colours in spellings[:1])
        return [(columns, self._read(columns)) for columns in sets]

    def _contents_besides(self, columns: Sequence[int]) -> list[str]:
        others = (column for column in range(len(self.names)) if column not in columns)
        return [self.names[column] or f"column {column + 1}" for column in others]

    @abstractmethod
    def _read(self, columns: Sequence[int]) -> NDArray[np.float64]:
        """(n, columns)"""

    @abstractmethod
    def _can_write(self, extension: str) -> bool:
        """Whether that is its own format."""

    @abstractmethod
    def _write_like_itself(self, motion: Motion, extension: str, file: BinaryIO) -> None:
        """With the new places, and its normals turned."""


def moved(vectors: NDArray[np.float64], rotation: NDArray[Any], shift: Any) -> NDArray[np.float64]:
    """Those that are not finite stay as they are."""
    is_there = np.isfinite(vectors).all(axis=1)
    result = vectors.copy()
    result[is_there] = vectors[is_there] @ rotation.T + shift
    return result


def narrowed(values: NDArray[Any], dtype: DTypeLike, tolerance: float) -> NDArray[Any]:
    """In that type if no value changes by more than the tolerance, and else as they are."""
    with np.errstate(invalid="ignore", over="ignore"):
        narrow = (values if np.dtype(dtype).kind == "f" else np.rint(values)).astype(dtype)
    is_close = np.isclose(narrow, values, rtol=0, atol=tolerance, equal_nan=True)
    return narrow if is_close.all() else values
