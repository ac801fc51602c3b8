"""Point clouds in files. A moved copy keeps all that its format can, and warns about the rest."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import DTypeLike, NDArray

from zono import _zono
from zono.cli.array_reader import read_array
from zono.cli.axis_names import normal_columns, plain, point_columns
from zono.cli.conduct import blaming, warn
from zono.cli.options import TABLE_EXTENSIONS, TableOptions, require_extension, require_file
from zono.cli.ply import Ply, write_ply
from zono.cli.pose_tables import find_points
from zono.cli.tables.editor import write_edited
from zono.cli.tables.reader import open_table
from zono.cli.tables.writer import DELIMITERS, write_table

CLOUD_EXTENSIONS = (".ply", ".npy", *TABLE_EXTENSIONS)

# What keeping a type may cost, as a share of the cloud's size and of the normals' length, in
# each of the three coordinates.
_PLACE_TOLERANCE = 1e-5 / math.sqrt(3)
_NORMAL_TOLERANCE = 1e-2
_COLOURS = ("red", "green", "blue")


def read_cloud(path: Path, options: TableOptions) -> "Cloud":
    extension = require_extension(path, *CLOUD_EXTENSIONS)
    with blaming(path):
        if extension in TABLE_EXTENSIONS:
            cloud: Cloud = _TableCloud(path, options)
        else:
            _zono.require_room(4 * require_file(path, most_gigabytes=4))
            cloud = _ArrayCloud(path) if extension == ".npy" else _PlyCloud(path)
        if (count := len(cloud.points())) < 3:
            raise ValueError(f"has {count} points, but at least 3 are needed")
    return cloud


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

    def write_moved(self, transform: NDArray[Any], path: Path, file: BinaryIO) -> None:
        """In the format that `path` names."""
        extension = path.suffix.lower()
        places = _moved(self.places, transform[:3, :3], transform[:3, 3])
        if self._can_write(extension):
            self._write_like_itself(places, transform[:3, :3], extension, file)
            return
        columns: dict[str, NDArray[Any]] = dict(zip("xyz", places.T, strict=True))
        kept = list(self.place_columns)
        if extension == ".ply":
            for used, normals in self._turned_normals(transform[:3, :3])[:1]:
                columns |= zip(("nx", "ny", "nz"), normals.T, strict=True)
                kept += used
            if used := self._colour_columns():
                columns |= zip(_COLOURS, _narrowed(self._read(used), np.uint8, 0).T, strict=True)
                kept += used
            write_ply(file, columns)
        else:
            write_table(file, extension, list(places.T), () if extension == ".xyz" else "xyz")
        if lost := self._contents_besides(kept):
            warn(path, f"{extension} cannot keep these of {self.path}: {', '.join(lost)}")

    def _turned_normals(
        self, rotation: NDArray[Any]
    ) -> list[tuple[list[int], NDArray[np.float64]]]:
        sets = normal_columns(self.names)
        return [(columns, _moved(self._read(columns), rotation, 0)) for columns in sets]

    def _colour_columns(self) -> list[int]:
        names = [plain(name) for name in self.names]
        spellings = (colours for colours in (_COLOURS, "rgb") if set(colours) <= set(names))
        return [names.index(name) for name in next(spellings, ())]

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
    def _write_like_itself(
        self, places: NDArray[np.float64], rotation: NDArray[Any], extension: str, file: BinaryIO
    ) -> None:
        """With these places, and its normals turned."""


class _ArrayCloud(Cloud):
    names = ("x", "y", "z")
    place_columns = range(3)

    def __init__(self, path: Path) -> None:
        array = read_array(path)
        if array.ndim != 2 or array.shape[1] != 3:
            raise ValueError(f"has shape {array.shape}, but points need three columns")
        if not (is_finite := np.isfinite(array).all(axis=1)).all():
            raise ValueError(f"point {is_finite.argmin()}, counted from 0, is not finite")
        self.path, self.places, self._dtype = path, np.asarray(array, np.float64), array.dtype

    def _read(self, columns: Sequence[int]) -> NDArray[np.float64]:
        return self.places[:, columns]

    def _can_write(self, extension: str) -> bool:
        return extension == ".npy"

    def _write_like_itself(
        self, places: NDArray[np.float64], rotation: NDArray[Any], extension: str, file: BinaryIO
    ) -> None:
        np.save(file, _narrowed(places, self._dtype, _PLACE_TOLERANCE * _size_of(self.places)))


class _PlyCloud(Cloud):
    def __init__(self, path: Path) -> None:
        self.path, self._ply = path, Ply(path.read_bytes())
        self.names = [known.name for known in self._ply.vertex.properties]
        if (columns := point_columns(self.names)) is None:
            raise ValueError("lacks x, y or z among the properties of its vertices")
        self.place_columns, self.places = columns, self._ply.read(columns)

    def _read(self, columns: Sequence[int]) -> NDArray[np.float64]:
        return self._ply.read(columns)

    def _contents_besides(self, columns: Sequence[int]) -> list[str]:
        elements = (element for element in self._ply.elements if element is not self._ply.vertex)
        return super()._contents_besides(columns) + [
            f"element {element.name}" for element in elements if element.count > 0
        ]

    def _can_write(self, extension: str) -> bool:
        return extension == ".ply"

    def _write_like_itself(
        self, places: NDArray[np.float64], rotation: NDArray[Any], extension: str, file: BinaryIO
    ) -> None:
        sets = [(self.place_columns, places, _PLACE_TOLERANCE * _size_of(self.points()))]
        for columns, normals in self._turned_normals(rotation):
            longest = np.abs(normals).max(where=np.isfinite(normals), initial=0)
            sets.append((columns, normals, _NORMAL_TOLERANCE * longest))
        changes: dict[int, NDArray[Any]] = {}
        for used, vectors, tolerance in sets:
            codes = [self._ply.vertex.properties[column].code for column in used]
            kept = [_narrowed(*pair, tolerance) for pair in zip(vectors.T, codes, strict=True)]
            is_kept = [values.dtype.char for values in kept] == [np.dtype(c).char for c in codes]
            changes |= zip(used, kept if is_kept else vectors.T, strict=True)
        self._ply.write(file, changes)


class _TableCloud(Cloud):
    def __init__(self, path: Path, options: TableOptions) -> None:
        self.path, self._table = path, open_table(path, options)
        self.place_columns, self.names = find_points(self._table)
        self.places = self._table.read(self.place_columns)

    def _read(self, columns: Sequence[int]) -> NDArray[np.float64]:
        with blaming(self.path):
            return self._table.read(columns, allows_missing=True)

    def _contents_besides(self, columns: Sequence[int]) -> list[str]:
        return super()._contents_besides([*columns, *self._table.empty_columns()])

    def _can_write(self, extension: str) -> bool:
        has_more = extension in TABLE_EXTENSIONS and self._table.width > 3
        return has_more or extension == self.path.suffix.lower()

    def _write_like_itself(
        self, places: NDArray[np.float64], rotation: NDArray[Any], extension: str, file: BinaryIO
    ) -> None:
        sets = [(self.place_columns, places), *self._turned_normals(rotation)]
        columns = [column for used, _ in sets for column in used]
        is_same = extension == self.path.suffix.lower()
        delimiter = self._table.rows.delimiter if is_same else DELIMITERS[extension]
        write_edited(self._table, columns, np.hstack([new for _, new in sets]), file, delimiter)


def _moved(vectors: NDArray[np.float64], rotation: NDArray[Any], shift: Any) -> NDArray[np.float64]:
    """Those that are not finite stay as they are."""
    is_there = np.isfinite(vectors).all(axis=1)
    moved = vectors.copy()
    moved[is_there] = vectors[is_there] @ rotation.T + shift
    return moved


def _size_of(points: NDArray[np.float64]) -> float:
    """Their RMS distance from their centroid."""
    return float(np.sqrt(points.var(axis=0).sum()))


def _narrowed(values: NDArray[np.float64], dtype: DTypeLike, tolerance: float) -> NDArray[Any]:
    """In that type if no value changes by more than the tolerance, and else as they are."""
    with np.errstate(invalid="ignore", over="ignore"):
        narrow = (values if np.dtype(dtype).kind == "f" else np.rint(values)).astype(dtype)
    is_close = np.isclose(narrow, values, rtol=0, atol=tolerance, equal_nan=True)
    return narrow if is_close.all() else values
