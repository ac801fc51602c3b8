"""Clouds in PLY and PCD, whose points are records of typed fields."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from zono.cli.axis_names import point_columns
from zono.cli.clouds.cloud import Cloud, Motion, Vectors, narrowed
from zono.cli.clouds.pcd_file import PADDING, Pcd
from zono.cli.clouds.ply_file import Ply

# What keeping a type may cost, as a share of the normals' length.
_NORMAL_TOLERANCE = 1e-2


class _RecordCloud(Cloud):
    def __init__(self, path: Path, fields: Sequence[tuple[str, str]], what: str) -> None:
        """Each field is a name and NumPy's code of a type."""
        self.path = path
        self.names, self._codes = [name for name, _ in fields], [code for _, code in fields]
        if (columns := point_columns(self.names)) is None:
            raise ValueError(f"lacks x, y or z among {what}")
        self.place_columns, self.places = columns, self._read(columns)

    def _can_write(self, extension: str) -> bool:
        return extension == self.path.suffix.lower()

    def _changes(self, motion: Motion) -> dict[int, NDArray[Any]]:
        """Each set of three keeps its types, or else becomes doubles."""
        sets = [(self.place_columns, motion.places, self._place_tolerance())]
        for columns, normals in self._turned_normals(motion.rotation):
            longest = np.abs(normals).max(where=np.isfinite(normals), initial=0)
            sets.append((columns, normals, _NORMAL_TOLERANCE * longest))
        changes: dict[int, NDArray[Any]] = {}
        for used, vectors, tolerance in sets:
            types = [np.dtype(self._codes[column]) for column in used]
            kept = [narrowed(*pair, tolerance) for pair in zip(vectors.T, types, strict=True)]
            is_kept = [values.dtype for values in kept] == types
            changes |= zip(used, kept if is_kept else vectors.T, strict=True)
        return changes


class PlyCloud(_RecordCloud):
    def __init__(self, path: Path) -> None:
        self._ply = Ply(path.read_bytes())
        fields = [(known.name, known.code) for known in self._ply.vertex.properties]
        super().__init__(path, fields, "the properties of its vertices")

    def _read(self, columns: Sequence[int]) -> NDArray[np.float64]:
        return self._ply.read(columns)

    def _contents_besides(self, columns: Sequence[int]) -> list[str]:
        elements = (element for element in self._ply.elements if element is not self._ply.vertex)
        return super()._contents_besides(columns) + [
            f"element {element.name}" for element in elements if element.count > 0
        ]

    def _write_like_itself(self, motion: Motion, extension: str, file: BinaryIO) -> None:
        self._ply.write(file, self._changes(motion))


class PcdCloud(_RecordCloud):
    def __init__(self, path: Path) -> None:
        self._pcd = Pcd(path.read_bytes())
        super().__init__(path, [(f.name, f.code) for f in self._pcd.fields], "its fields")

    def _read(self, columns: Sequence[int]) -> NDArray[np.float64]:
        return np.stack([self._pcd.read(column) for column in columns], axis=1, dtype=np.float64)

    def _colours(self) -> list[Vectors]:
        """They are usually packed into four bytes, whatever type the field has."""
        for column, field in enumerate(self._pcd.fields):
            if field.name in ("rgb", "rgba") and field.size == 4:
                packed = self._pcd.read(column).astype(field.code).view(np.uint32)
                return [([column], packed[:, None] >> [16, 8, 0] & 255)]
        return super()._colours()

    def _contents_besides(self, columns: Sequence[int]) -> list[str]:
        others = [name for name in super()._contents_besides(columns) if name != PADDING]
        return others + ["alpha" for column in columns if self.names[column] == "rgba"]

    def _write_like_itself(self, motion: Motion, extension: str, file: BinaryIO) -> None:
        self._pcd.write(file, self._changes(motion), motion.rotation, motion.shift)
