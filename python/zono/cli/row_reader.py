"""Rows of numbers, from a table or a `.npy` file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from zono.cli.array_reader import read_array
from zono.cli.conduct import Failure, blaming
from zono.cli.options import TABLE_EXTENSIONS, TableOptions, require_extension
from zono.cli.tables.names import Names


class NamedRows(NamedTuple):
    values: NDArray[Any]

    names: Names | None = None
    """If the file has the column of --id."""


def read_rows(
    path: Path, options: TableOptions, *, allows_missing: bool = False, length: int | None = None
) -> NamedRows:
    """`length` is the number of rows that the caller needs, if it knows."""
    from zono.cli.tables.reader import open_table

    is_array = require_extension(path, ".npy", *TABLE_EXTENSIONS) == ".npy"
    with blaming(path):
        if is_array:
            if (array := read_array(path)).size == 0:
                raise ValueError("holds no numbers")
            return NamedRows(array.reshape(-1, array.shape[-1] if array.ndim > 0 else 1))
        table = open_table(path, options, allows_missing=allows_missing, length=length)
        require_id(options, [path], is_found=table.id_column is not None)
        values = table.read(table.data_columns(), allows_missing=allows_missing)
        return NamedRows(values, table.read_names())


def for_side_file(options: TableOptions) -> TableOptions:
    """--header and --id are meant for the data. Elsewhere they would silently take numbers away."""
    has_header = False if options.has_header is False else None
    remedy = "write 0.0 if it is data, or else give the columns names"
    return replace(options, has_header=has_header, id=None, remedy=remedy)


def read_line(path: Path, options: TableOptions) -> NDArray[Any]:
    """One row or column, beside the data."""
    rows = read_rows(path, for_side_file(options), allows_missing=True).values
    if min(rows.shape) > 1:
        raise Failure(f"{path}: has shape {rows.shape}, but must be one row or one column")
    return rows.ravel()


def require_id(options: TableOptions, paths: Sequence[Path | None], *, is_found: bool) -> None:
    if options.id is not None and not is_found:
        files = " and ".join(str(path) for path in paths if path is not None)
        raise Failure(f"{files or '--id'}: no table has the column {options.id!r} of --id")
