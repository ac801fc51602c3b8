"""Clouds in `.npy` files and in tables."""

from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from zono.cli.array_reader import read_array
from zono.cli.clouds.cloud import Cloud, Motion, narrowed
from zono.cli.conduct import blaming
from zono.cli.options import TABLE_EXTENSIONS, TableOptions
from zono.cli.pose_tables import find_points
from zono.cli.tables.editor import write_edited
from zono.cli.tables.reader import open_table
from zono.cli.tables.writer import DELIMITERS


class ArrayCloud(Cloud):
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

    def _write_like_itself(self, motion: Motion, extension: str, file: BinaryIO) -> None:
        np.save(file, narrowed(motion.places, self._dtype, self._place_tolerance()))


class TableCloud(Cloud):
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

    def _write_like_itself(self, motion: Motion, extension: str, file: BinaryIO) -> None:
        sets = [(self.place_columns, motion.places), *self._turned_normals(motion.rotation)]
        columns = [column for used, _ in sets for column in used]
        is_same = extension == self.path.suffix.lower()
        delimiter = self._table.rows.delimiter if is_same else DELIMITERS[extension]
        write_edited(self._table, columns, np.hstack([new for _, new in sets]), file, delimiter)
