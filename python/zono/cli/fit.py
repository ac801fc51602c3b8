"""`zono fit`."""

import contextlib
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import numpy as np
import typer
from numpy.typing import NDArray

import zono
from zono.cli.conduct import Failure, blaming
from zono.cli.curves import Curves, read_curves, read_mask
from zono.cli.formula import model_of
from zono.cli.images.formats import MAP_EXTENSIONS, write_image
from zono.cli.options import (
    DecimalOption,
    DeviceOption,
    HeaderOption,
    IdOption,
    OverwriteOption,
    choose_device,
    extension_of,
    file_option,
    input_file,
    number_option,
    output_file,
    parse_number,
    parse_numbers,
    parse_table_options,
    refusing_as_wrong_call,
    require_extension,
    table_extension,
)
from zono.cli.output import refuse_losses, replacing, replacing_or_printing
from zono.cli.statuses import report_failures
from zono.cli.tables.writer import write_table

Model = Callable[..., Any]
Columns = dict[str, NDArray[Any]]

_MOST_DRAWN = 12
_SAMPLES_AT_ONCE = 2**22


def _pairs_option(description: str) -> Any:
    return typer.Option(metavar="NAME=NUMBER,...", help=description)


def fit(
    formula: Annotated[str, typer.Argument(help="In x, pi, the parameters and functions as exp.")],
    data: Annotated[
        Path, input_file("DATA", "A table or .npy of curves, a TIFF stack or a NIfTI series.")
    ],
    p0: Annotated[str, _pairs_option("The parameters and their starts.")],
    x: Annotated[
        str | None,
        typer.Option(
            "--x",
            metavar="NUMBERS|FILE",
            help="Then each row is a curve. Else the first column is x.",
        ),
    ] = None,
    lower: Annotated[str | None, _pairs_option("Bounds for some parameters.")] = None,
    upper: Annotated[str | None, _pairs_option("The same.")] = None,
    mask: Annotated[Path | None, file_option("A number for each curve; 0 leaves it out.")] = None,
    output: Annotated[
        Path | None, output_file("A table, a .npy or a folder for maps; else it is printed.")
    ] = None,
    plot: Annotated[Path | None, file_option("A PNG of some curves beside their fits.")] = None,
    loss: Annotated[
        str, typer.Option(metavar="NAME", help="linear, soft_l1, huber, cauchy or poisson.")
    ] = "linear",
    f_scale: Annotated[
        str, number_option("The residual from which a robust loss gives way.")
    ] = "1",
    starts: Annotated[int, typer.Option(min=1, help="Try so many, between the bounds.")] = 1,
    maxiter: Annotated[int | None, typer.Option(min=0, help="By default 1000 a parameter.")] = None,
    id_column: IdOption = None,
    header: HeaderOption = None,
    decimal: DecimalOption = None,
    overwrite: OverwriteOption = False,
    device: DeviceOption = "auto",
) -> None:
    """Fit a formula to each curve."""
    start = _parse_pairs("--p0", p0)
    model = _parse_formula(formula, list(start))
    settings: dict[str, Any] = {
        "p0": list(start.values()),
        "lower": _parse_bounds("--lower", lower, start, -math.inf),
        "upper": _parse_bounds("--upper", upper, start, math.inf),
        "loss": loss,
        "f_scale": parse_number("--f-scale", f_scale, positive=True),
        "starts": starts,
        "maxiter": maxiter,
    }
    with refusing_as_wrong_call():
        zono.optimize.curve_fit(model, [0], [math.nan], **settings, device="cpu")
    if id_column is not None and x is None:
        raise typer.BadParameter("names rows, which are curves only with --x", param_hint="--id")
    settings["device"] = choose_device(device)
    tables = parse_table_options(header, decimal, id_column)
    places = _parse_places(x)
    titles = _titles(list(start))
    maps = _maps_in(output, titles, extension_of(data))
    extension = "" if maps else table_extension(output, tables)
    inputs = [data, mask, places if isinstance(places, Path) else None]
    refuse_losses(inputs, [*maps, output, plot], overwrite)

    with contextlib.ExitStack() as stack:
        if plot is not None:
            require_extension(plot, ".png")
            plot_file = stack.enter_context(replacing(plot))
        curves = read_curves(data, places, tables)
        is_wanted = (
            np.ones(len(curves.rows), bool)
            if mask is None
            else read_mask(mask, data, curves, tables)
        )
        if not is_wanted.any():
            raise Failure(f"{mask}: is 0 everywhere")
        files = _open_outputs(stack, output, maps)
        with blaming(data):
            columns = _fit_in_blocks(model, curves, is_wanted, titles, settings)
        if plot is not None:
            with blaming(plot):
                _draw(model, curves, columns, np.flatnonzero(is_wanted), plot_file)
                plot_file.flush()
        if maps:
            for path, file, column in zip(maps, files, columns.values(), strict=True):
                write_image(curves.map_of(column, path), path, file)
                with blaming(path):
                    file.flush()
        else:
            _write_rows(files[0], extension, columns, curves, is_printed=output is None)
    report_failures(
        data, columns["status"][is_wanted], "had too few samples or no finite loss at the start"
    )


def _parse_pairs(option: str, text: str, *, infinite: bool = False) -> dict[str, float]:
    pairs: dict[str, float] = {}
    for part in text.split(","):
        name, sign, number = (word.strip() for word in part.partition("="))
        if not sign or not name.isidentifier() or name in pairs:
            message = f"must give each name once, as in a=1,b=0.5, not {text!r}"
            raise typer.BadParameter(message, param_hint=option)
        (pairs[name],) = parse_numbers(option, number, infinite=infinite)
    return pairs


def _parse_formula(text: str, names: list[str]) -> Model:
    try:
        return model_of(text, names)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="FORMULA") from None


def _parse_bounds(
    option: str, text: str | None, start: dict[str, float], default: float
) -> list[float] | None:
    if text is None:
        return None
    bounds = _parse_pairs(option, text, infinite=True)
    if unknown := [name for name in bounds if name not in start]:
        raise typer.BadParameter(f"{unknown[0]!r} is no name of --p0", param_hint=option)
    return [bounds.get(name, default) for name in start]


def _parse_places(text: str | None) -> list[float] | Path | None:
    if text is None:
        return None
    return Path(text) if Path(text).suffix[1:].isalpha() else parse_numbers("--x", text)


def _titles(names: list[str]) -> list[str]:
    titles = [*names, *(f"{name}_stderr" for name in names), "fun", "status"]
    if twice := [name for name in names if titles.count(name) > 1]:
        raise typer.BadParameter(f"{twice[0]!r} is the name of another column", param_hint="--p0")
    return titles


def _maps_in(output: Path | None, titles: list[str], extension: str) -> list[Path]:
    """None unless the data have a shape, and the output is a folder."""
    if output is None or extension not in MAP_EXTENSIONS or (output.suffix and not output.is_dir()):
        return []
    return [output / f"{title}{extension}" for title in titles]


def _open_outputs(
    stack: contextlib.ExitStack, output: Path | None, maps: list[Path]
) -> list[BinaryIO]:
    if not maps:
        return [stack.enter_context(replacing_or_printing(output))]
    with blaming(maps[0].parent):
        maps[0].parent.mkdir(parents=True, exist_ok=True)
    return [stack.enter_context(replacing(path)) for path in maps]


def _fit_in_blocks(
    model: Model,
    curves: Curves,
    is_wanted: NDArray[Any],
    titles: list[str],
    settings: dict[str, Any],
) -> Columns:
    from rich.console import Console
    from rich.progress import track

    wanted = np.flatnonzero(is_wanted)
    size = math.ceil(_SAMPLES_AT_ONCE / len(curves.x))
    firsts = range(0, len(wanted), size)
    columns: Columns = {}
    is_shown = len(firsts) > 1 and sys.stderr.isatty()
    for first in track(firsts, "Fitting", console=Console(stderr=True), disable=not is_shown):
        rows = wanted[first : first + size]
        found = zono.optimize.curve_fit(model, curves.x, curves.rows[rows], **settings)
        parts = [*found.x.T, *found.stderr.T, found.fun, found.status]
        for title, part in zip(titles, parts, strict=True):
            if title not in columns:
                columns[title] = np.full(
                    len(is_wanted), 3 if title == "status" else np.nan, part.dtype
                )
            columns[title][rows] = part
    return columns


def _write_rows(
    file: BinaryIO, extension: str, columns: Columns, curves: Curves, *, is_printed: bool
) -> None:
    if (names := curves.names) is None:
        write_table(file, extension, list(columns.values()), list(columns))
        return
    cells, titles = [names.cells, *columns.values()], [names.title, *columns]
    write_table(file, extension, cells, titles, is_marked=names.is_marked and not is_printed)


def _draw(
    model: Model, curves: Curves, columns: Columns, wanted: NDArray[Any], file: BinaryIO
) -> None:
    from matplotlib.figure import Figure

    shown = wanted[
        np.linspace(0, len(wanted) - 1, min(len(wanted), _MOST_DRAWN)).round().astype(int)
    ]
    across = math.ceil(math.sqrt(len(shown)))
    down = math.ceil(len(shown) / across)
    figure = Figure(figsize=(3 + 2 * across, 2 + 1.7 * down), layout="constrained")
    finite = curves.x[np.isfinite(curves.x)]
    dense = np.linspace(finite.min(), finite.max(), 400) if finite.size else finite
    parameters = list(columns.values())[: len(columns) // 2 - 1]
    step = math.ceil(len(curves.x) / 5000)
    for place, row in enumerate(shown, 1):
        axes = figure.add_subplot(down, across, place)
        axes.plot(curves.x[::step], curves.rows[row, ::step], ".", color="grey")
        line = model(dense, *(column[row] for column in parameters))
        status = columns["status"][row]
        axes.plot(
            dense, np.broadcast_to(line, dense.shape), color="tab:red" if status else "tab:blue"
        )
        axes.set_title(f"curve {row}" + (f", status {status}" if status else ""), fontsize=9)
    figure.savefig(file, format="png", dpi=110)
