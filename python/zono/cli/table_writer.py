"""The one writer of tables. Numbers keep all their digits."""

from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

_DELIMITERS = {".csv": ",", ".tsv": "\t", ".txt": " ", ".xyz": " "}
_ROWS_AT_ONCE = 1 << 14


def write_table(
    file: BinaryIO, extension: str, columns: Sequence[NDArray[Any]], names: Sequence[str] = ()
) -> None:
    """A `.npy` gets the columns side by side, without their names."""
    if extension == ".npy":
        np.save(file, np.column_stack(columns))
        return
    delimiter = _DELIMITERS[extension]
    if names:
        file.write(f"{delimiter.join(names)}\n".encode())
    for start in range(0, len(columns[0]) if columns else 0, _ROWS_AT_ONCE):
        cells = [map(repr, column[start : start + _ROWS_AT_ONCE].tolist()) for column in columns]
        file.write("".join(f"{delimiter.join(row)}\n" for row in zip(*cells, strict=True)).encode())
