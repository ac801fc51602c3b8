"""The columns of a table that hold points or rotations."""

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from zono.cli.axis_names import (
    angle_columns,
    point_columns,
    require_cartesian,
    require_unnamed_angles,
    rotation_columns,
)
from zono.cli.tables.cells import Kind, kind_of
from zono.cli.tables.reader import Table
from zono.cli.tables.rows import Row
from zono.so3._convention import unlike_matrices

_UNIT_LENGTH_TOLERANCE = 0.01


def find_points(table: Table) -> tuple[Sequence[int], Sequence[str]]:
    """The columns x, y and z, and a name for each of the table's columns."""
    if found := _by_name(table, point_columns):
        return found
    columns = table.data_columns()
    for header in table.headers:
        with _blaming_line(header):
            require_cartesian([header.cells[column] for column in columns])
    if len(columns) != 3:
        raise ValueError(
            f"has {len(columns)} columns, but points need three columns, or the names x, y and z"
        )
    return columns, table.headers[-1].cells if table.headers else [""] * table.width


def read_rotations(table: Table, is_scalar_first: bool | None) -> Any:
    """Scalar last. `is_scalar_first` is None unless the user has given the order."""
    if found := _by_name(table, rotation_columns):
        rows = table.read(found[0])
        if not (is_nonzero := rows.any(axis=1)).all():
            raise ValueError(f"line {table.line_of(int(is_nonzero.argmin()))} is zero: no rotation")
        return unlike_matrices(rows)

    columns = table.data_columns()
    if len(columns) != 4:
        raise ValueError(
            f"has {len(columns)} columns, but rotations need four columns, "
            "or those named qx, qy, qz and qw; angles need --euler"
        )
    for header in table.headers if is_scalar_first is None else ():
        names = [header.cells[column] for column in columns]
        if any(kind_of(name) in (Kind.WORD, Kind.OTHER) for name in names):
            raise ValueError(
                f"line {header.line} names the columns {', '.join(names)}, and not qx, qy, qz, qw: "
                "if they are quaternions, pass --scalar-first or --scalar-last; if angles, --euler"
            )
    rows = table.read(columns)
    lengths: Any = np.hypot.reduce(rows, axis=1)
    if (is_off := abs(lengths - 1) > _UNIT_LENGTH_TOLERANCE).any():
        row = int(is_off.argmax())
        raise ValueError(
            f"line {table.line_of(row)} has the length {lengths[row]:.4g}, so it is no unit "
            "quaternion: if it is a multiple of one, name the columns qx, qy, qz and qw"
        )
    return np.roll(rows, -1, axis=1) if is_scalar_first else rows


def read_angles(table: Table, axes: str, are_degrees: bool) -> Any:
    """Euler's, in the order of the axes."""
    if found := _by_name(table, lambda names: angle_columns(names, axes)):
        columns: Sequence[int] = found[0]
    else:
        columns = table.data_columns()
        if len(columns) != 3:
            raise ValueError(
                f"has {len(columns)} columns, but --euler needs three, or those named "
                "phi1 Phi phi2, Euler1 to Euler3, or roll pitch yaw"
            )
    other_unit = r"(?<![a-z])rad" if are_degrees else r"(?<![a-z])deg|°"
    for header in table.headers:
        names = [header.cells[column] for column in columns]
        with _blaming_line(header):
            if not found:
                require_unnamed_angles(names)
            if any(re.search(other_unit, name.lower()) for name in names):
                remedy = "leave out" if are_degrees else "pass"
                raise ValueError(f"names another unit ({', '.join(names)}): {remedy} --degrees")
    return table.read(columns)


def _by_name(
    table: Table, choose: Callable[[Sequence[str]], list[int] | None]
) -> tuple[list[int], Sequence[str]] | None:
    """Looks past a row of units or a remark between the header and the data."""
    headers = {header.line: header for header in table.headers}
    for row in [*table.headers, *table.rows.above()]:
        # A comment may separate its names by spaces, whatever the data has.
        names = headers[row.line].cells if row.line in headers else _words_of(row)
        is_full = len(names) == table.width
        if not is_full and len(names) > 4:
            continue
        names = ["" if column == table.id_column else name for column, name in enumerate(names)]
        with _blaming_line(row):
            columns = choose(names)
            if columns and is_full:
                return columns, names
            if columns and len(columns) == len(names):
                raise ValueError(f"must name each of the {table.width} columns once")
    return None


def _words_of(row: Row) -> list[str]:
    return re.findall(r'[^\s,;"\[(]+(?:\s*[\[(][^\])]*[\])])?', " ".join(row.cells))


@contextlib.contextmanager
def _blaming_line(header: Row) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"line {header.line}: the header {error}") from None
