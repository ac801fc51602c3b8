"""`zono nearest`."""

import contextlib
import sys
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
    DeviceOption,
    choose_device,
    input_file,
    output_file,
    parse_choice,
    require_extension,
)
from zono.cli.output import replacing
from zono.cli.table_writer import write_table

_NAMES = (("qx", "qy", "qz", "qw"), ("x", "y", "z", "w"))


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
        bool, typer.Option("--scalar-first", help="Columns without names are w, x, y, z.")
    ] = False,
    device: DeviceOption = "auto",
) -> None:
    """Find the nearest stored rotations of each query. Angles are in radians."""
    side: Any = parse_choice("--symmetry-side", symmetry_side, "right", "left")
    device = choose_device(device)
    group = _read_symmetry(symmetry, scalar_first)
    extension = ".csv" if output is None else require_extension(output, ".npy", *TABLE_EXTENSIONS)
    with contextlib.nullcontext(sys.stdout.buffer) if output is None else replacing(output) as file:
        with blaming(stored):
            rows = _read_rotations(stored, scalar_first)
            index = zono.so3.Index(rows, symmetry=group, symmetry_side=side, device=device)
        with blaming(queries):
            k = min(k, len(index))
            angles, indices = index.query(_read_rotations(queries, scalar_first), k)
        columns = [*np.divmod(np.arange(angles.size), k), indices.ravel(), angles.ravel()]
        write_table(file, extension, columns, ("query", "rank", "index", "angle"))


def _read_symmetry(text: str | None, scalar_first: bool) -> Any:
    is_file = text is not None and bool(Path(text).suffix)
    symmetry = _read_rotations(Path(str(text)), scalar_first) if is_file else text
    try:
        with blaming(str(text)) if is_file else contextlib.nullcontext():
            zono.so3.Index([], symmetry=symmetry, device="cpu")
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--symmetry") from None
    return symmetry


def _read_rotations(path: Path, scalar_first: bool) -> NDArray[Any]:
    """At least one row, scalar last."""
    from zono.cli.table_reader import read_table

    is_array = require_extension(path, ".npy", *TABLE_EXTENSIONS) == ".npy"
    table = None if is_array else read_table(path, _NAMES)
    with blaming(path):
        rows = np.atleast_2d(read_array(path)) if table is None else table.values
        if rows.ndim != 2 or rows.shape[1] != 4 or len(rows) == 0:
            raise ValueError(
                f"has shape {rows.shape}, but rotations need four columns, "
                "or those named qx, qy, qz and qw"
            )
        if table is not None and not (is_nonzero := rows.any(axis=1)).all():
            raise ValueError(f"line {table.lines[int(is_nonzero.argmin())]} is zero: no rotation")
    is_named = table is not None and table.is_named
    return np.roll(rows, -1, axis=1) if scalar_first and not is_named else rows
