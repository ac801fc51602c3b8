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
from zono.cli.conduct import blaming
from zono.cli.options import (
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
    refusing_as_wrong_call,
    table_extension,
)
from zono.cli.output import refuse_losses, replacing_or_printing
from zono.cli.rotation_reader import RotationOptions, default_symmetry, read_rotations
from zono.cli.row_reader import require_id
from zono.cli.tables.names import Names
from zono.cli.tables.writer import write_table


def nearest(
    stored: Annotated[Path, input_file("STORED", "A table or .npy of rotations, .ang or .ctf.")],
    queries: Annotated[Path, input_file("QUERIES", "Another.")],
    output: Annotated[Path | None, output_file("A table or .npy; else it is printed.")] = None,
    k: Annotated[int, typer.Option("-k", min=1, help="Neighbours of each query.")] = 1,
    symmetry: Annotated[
        str | None, typer.Option(metavar="GROUP", help="Cn, Dn, T, O or I, or a file of members.")
    ] = None,
    other_symmetry: Annotated[
        str | None, typer.Option(metavar="GROUP", help="One more, on the other side.")
    ] = None,
    symmetry_side: Annotated[str, typer.Option(metavar="SIDE", help="right or left.")] = "right",
    scalar_first: Annotated[
        bool, typer.Option("--scalar-first", help="Columns that go by order are w, x, y, z.")
    ] = False,
    scalar_last: Annotated[
        bool, typer.Option("--scalar-last", help="They are x, y, z, w, whatever they are called.")
    ] = False,
    euler: Annotated[
        str | None, typer.Option(metavar="AXES", help="Rows are Euler angles; Bunge's are ZXZ.")
    ] = None,
    degrees: Annotated[
        bool, typer.Option("--degrees", help="Those angles are in degrees.")
    ] = False,
    phase: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="The phase of a map that counts.")
    ] = None,
    id_column: IdOption = None,
    header: HeaderOption = None,
    decimal: DecimalOption = None,
    overwrite: OverwriteOption = False,
    device: DeviceOption = "auto",
) -> None:
    """Find the nearest stored rotations of each query. Angles are in radians."""
    side: Any = parse_choice("--symmetry-side", symmetry_side, "right", "left")
    tables = parse_table_options(header, decimal, id_column)
    options = RotationOptions.parse(scalar_first, scalar_last, euler, degrees, phase)
    options.require_use(stored, queries)
    device = choose_device(device)
    group = _read_group("--symmetry", symmetry, tables, options)
    other = _read_group("--other-symmetry", other_symmetry, tables, options)
    extension = table_extension(output, tables)
    inputs = [stored, queries, _file_of(symmetry), _file_of(other_symmetry)]
    refuse_losses(inputs, [output], overwrite)
    with replacing_or_printing(output) as file:
        rows, wanted = (read_rotations(path, tables, options) for path in (stored, queries))
        named = [names for names in (wanted.names, rows.names) if names is not None]
        require_id(tables, [stored, queries], is_found=bool(named))
        if group is None:
            group = default_symmetry([rows, wanted], side)
        with refusing_as_wrong_call():
            index = zono.so3.Index(
                rows.values[:0],
                symmetry=group,
                other_symmetry=other,
                symmetry_side=side,
                device=device,
            )
        with blaming(stored):
            index.add(rows.values)
        with blaming(queries):
            k = min(k, len(index))
            angles, indices = map(np.ravel, index.query(wanted.values, k))
        numbers, ranks = np.divmod(np.arange(angles.size), k)
        columns: dict[str, Any] = {
            "query": wanted.in_file(numbers),
            "rank": ranks,
            "index": rows.in_file(indices),
            "angle": angles,
        }
        if named:
            columns["query_id"] = _names_at(wanted.names, numbers)
            columns["stored_id"] = _names_at(rows.names, indices)
        is_marked = output is not None and any(names.is_marked for names in named)
        write_table(file, extension, list(columns.values()), list(columns), is_marked=is_marked)


def _names_at(names: Names | None, rows: NDArray[Any]) -> Iterable[str]:
    if names is None:
        return itertools.repeat("", len(rows))
    return (names.cells[row] for row in rows)


def _file_of(group: str | None) -> Path | None:
    return Path(group) if group is not None and Path(group).suffix else None


def _read_group(
    option: str, given: str | None, tables: TableOptions, options: RotationOptions
) -> Any:
    """Its name, or the quaternions in the file that it names."""
    group: Any = given
    if (file := _file_of(given)) is not None:
        group = read_rotations(file, replace(tables, id=None), replace(options, axes=None)).values
    try:
        with contextlib.nullcontext() if file is None else blaming(file):
            zono.so3.Index([], symmetry=group, device="cpu")
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint=option) from None
    return group
