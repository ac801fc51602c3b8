"""`zono solve`."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from numpy.typing import NDArray

import zono
from zono.cli.array_reader import read_array
from zono.cli.conduct import Failure, blaming, printing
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
    number_option,
    output_file,
    parse_choice,
    parse_integers,
    parse_number,
    parse_table_options,
    require_extension,
    table_extension,
)
from zono.cli.output import refuse_losses, replacing
from zono.cli.row_reader import NamedRows, read_rows, require_id
from zono.cli.tables.writer import write_table


def solve(
    matrix: Annotated[Path, input_file("A", "A .mtx, .mtx.gz or SciPy .npz matrix.")],
    output: Annotated[Path, output_file("A .npy or a table for X.")],
    sides: Annotated[
        Path | None, input_file("[B]", "A .npy, table or .mtx with A's rows; by default ones.")
    ] = None,
    method: Annotated[
        str, typer.Option(metavar="NAME", help="auto, cholesky, cg or ldl.")
    ] = "auto",
    grid: Annotated[
        str | None, typer.Option(metavar="H,W", help="The rows are a grid's points: a hint.")
    ] = None,
    triangle: Annotated[
        str | None, typer.Option(metavar="PART", help="Mirror the lower or the upper one.")
    ] = None,
    rtol: Annotated[str | None, number_option("The residual at which cg may stop.")] = None,
    id_column: IdOption = None,
    header: HeaderOption = None,
    decimal: DecimalOption = None,
    overwrite: OverwriteOption = False,
    device: DeviceOption = "auto",
) -> None:
    """Solve a sparse symmetric system A X = B. It prints the relative residual."""
    settings: dict[str, Any] = {
        "method": parse_choice("--method", method, "auto", "cholesky", "cg", "ldl"),
        "grid": None if grid is None else parse_integers("--grid", grid),
        "triangle": triangle and parse_choice("--triangle", triangle, "lower", "upper"),
        "rtol": None if rtol is None else parse_number("--rtol", rtol, positive=True),
        "device": choose_device(device),
    }
    tables = parse_table_options(header, decimal, id_column)
    extension = table_extension(output, tables)
    refuse_losses([matrix, sides], [output], overwrite)
    with replacing(output) as file:
        a = _read_system(matrix)
        rows = a.shape[0]
        b, names = NamedRows(np.ones(rows)) if sides is None else _read_sides(sides, rows, tables)
        require_id(tables, [sides], is_found=names is not None)
        with blaming(matrix if sides is None else f"{matrix} with {sides}"):
            x = zono.sparse.solve(a, b, **settings)
        if extension == ".npy":
            np.save(file, x)
        elif names is None:
            write_table(file, extension, list(np.atleast_2d(x.T)))
        else:
            columns = [names.cells, *np.atleast_2d(x.T)]
            write_table(file, extension, columns, is_marked=names.is_marked)
        file.flush()
        residual = _relative_residual(a, x, b, triangle)
        with printing():
            print(f"residual {residual!r}")


def _read_system(path: Path) -> Any:
    from zono.cli.matrix_reader import read_matrix

    matrix = read_matrix(path)
    if matrix.shape[0] > matrix.nnz:
        raise Failure(
            f"{path}: has {matrix.shape[0]} rows but {matrix.nnz} entries, "
            "so it is not positive definite"
        )
    return matrix


def _read_sides(path: Path, rows: int, tables: TableOptions) -> NamedRows:
    from zono.cli.matrix_reader import MATRIX_EXTENSIONS, read_matrix

    extension = require_extension(path, ".npy", *TABLE_EXTENSIONS, *MATRIX_EXTENSIONS)
    with blaming(path):
        if extension in TABLE_EXTENSIONS:
            sides: Any
            sides, names = read_rows(path, tables, length=rows)
        else:
            sides, names = (read_array if extension == ".npy" else read_matrix)(path), None
        if sides.ndim not in (1, 2) or sides.shape[0] != rows:
            raise ValueError(f"has shape {sides.shape}, but the matrix has {rows} rows")
        return NamedRows(sides.toarray() if extension in MATRIX_EXTENSIONS else sides, names)


def _relative_residual(a: Any, x: NDArray[Any], b: NDArray[Any], triangle: str | None) -> float:
    """The greatest |b - A x| / |b| of a column."""
    import scipy.linalg
    import scipy.sparse

    a = a.astype(np.float64)
    if triangle is not None:
        lower = a if triangle == "lower" else a.T
        a = scipy.sparse.tril(lower) + scipy.sparse.tril(lower, -1).T
    columns = zip(np.atleast_2d((b - a @ x).T), np.atleast_2d(b.T).astype(float), strict=True)
    norm = scipy.linalg.norm  # NumPy's overflows in its squares.
    ratios = [norm(left, check_finite=False) / norm(side) for left, side in columns if side.any()]
    return float(max(ratios, default=0))
