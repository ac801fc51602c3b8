"""`zono nearest`."""

import contextlib
import itertools
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from numpy.typing import NDArray

import zono
from zono.cli.array_reader import read_array
from zono.cli.conduct import blaming
from zono.cli.options import (
    TABLE_EXTENSIONS,
    DecimalOption,
    DeviceOption,
    HeaderOption,
    IdOption,
    OverwriteOption,
    TableOptions,
    choose_device,
    input_file,
    output_file,
    parse_choice,
    parse_table_options,
    require_extension,
    table_extension,
)
from zono.cli.output import refuse_losses, replacing_or_printing
from zono.cli.row_reader import NamedRows, require_id
from zono.cli.tables.names import Names
from zono.cli.tables.writer import write_table


def nearest(
    stored: Annotated[Path, input_file("STORED", "A table or .npy of quaternions.")],
    queries: Annotated[Path, input_file("QUERIES", "Another.")],
    output: Annotated[Path | None, output_file("A table or .npy; else it is printed.")] = None,
    k: Annotated[int, typer.Option("-k", min=1, help="Neighbours of each query.")] = 1,
    symmetry: Annotated[
        str | None, typer.Option(metavar="GROUP", help="Cn, Dn, T, O or I, or a file of members.")
    ] = None,
    symmetry_side: Annotated[str, typer.Option(metavar="SIDE", help="right or left.")] = "right",
    scalar_first: Annotated[
        bool, typer.Option("--scalar-first", help="Columns that go by order are w, x, y, z.")
    ] = False,
    scalar_last: Annotated[
        bool, typer.Option("--scalar-last", help="They are x, y, z, w, whatever they are called.")
    ] = False,
    id_column: IdOption = None,
    header: HeaderOption = None,
    decimal: DecimalOption = None,
    overwrite: OverwriteOption = False,
    device: DeviceOption = "auto",
) -> None:
    """Find the nearest stored rotations of each query. Angles are in radians."""
    side: Any = parse_choice("--symmetry-side", symmetry_side, "right", "left")
    if scalar_first and scalar_last:
        raise typer.BadParameter("--scalar-first and --scalar-last exclude each other")
    is_scalar_first = scalar_first if scalar_first or scalar_last else None
    tables = parse_table_options(header, decimal, id_column)
    device = choose_device(device)
    members = Path(symmetry) if symmetry is not None and Path(symmetry).suffix else None
    group: Any = symmetry
    if members is not None:
        group = _read_rotations(members, replace(tables, id=None), is_scalar_first).values
    _require_group(group, members)
    extension = table_extension(output, tables)
    refuse_losses([stored, queries, members], [output], overwrite)
    with replacing_or_printing(output) as file:
        rows, stored_names = _read_rotations(stored, tables, is_scalar_first)
        wanted, query_names = _read_rotations(queries, tables, is_scalar_first)
        named = [names for names in (query_names, stored_names) if names is not None]
        require_id(tables, [stored, queries], is_found=bool(named))
        with blaming(stored):
            index = zono.so3.Index(rows, symmetry=group, symmetry_side=side, device=device)
        with blaming(queries):
            k = min(k, len(index))
            angles, indices = map(np.ravel, index.query(wanted, k))
        numbers, ranks = np.divmod(np.arange(angles.size), k)
        columns: dict[str, Any] = {
            "query": numbers,
            "rank": ranks,
            "index": indices,
            "angle": angles,
        }
        if named:
            columns["query_id"] = _names_at(query_names, numbers)
            columns["stored_id"] = _names_at(stored_names, indices)
        is_marked = output is not None and any(names.is_marked for names in named)
        write_table(file, extension, list(columns.values()), list(columns), is_marked=is_marked)


def _names_at(names: Names | None, rows: NDArray[Any]) -> Iterable[str]:
    if names is None:
        return itertools.repeat("", len(rows))
    return (names.cells[row] for row in rows)


def _require_group(symmetry: Any, file: Path | None) -> None:
    try:
        with contextlib.nullcontext() if file is None else blaming(file):
            zono.so3.Index([], symmetry=symmetry, device="cpu")
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--symmetry") from None


def _read_rotations(path: Path, tables: TableOptions, is_scalar_first: bool | None) -> NamedRows:
    """At least one row, scalar last."""
    from zono.cli.pose_tables import read_rotations
    from zono.cli.tables.reader import open_table

    is_array = require_extension(path, ".npy", *TABLE_EXTENSIONS) == ".npy"
    with blaming(path):
        if not is_array:
            table = open_table(path, tables)
            return NamedRows(read_rotations(table, is_scalar_first), table.read_names())
        rows = np.atleast_2d(read_array(path))
        if rows.shape[-2:] in ((3, 4), (4, 4)):
            zono.so3.distance(
                rows, rows, device="cpu"
            )  # Refuses pose matrices, in their own order.
        if rows.ndim != 2 or rows.shape[1] != 4 or len(rows) == 0:
            raise ValueError(f"has shape {rows.shape}, but rotations need four columns")
    return NamedRows(np.roll(rows, -1, axis=1) if is_scalar_first else rows)
