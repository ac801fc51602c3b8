"""`zono minimize`."""

import contextlib
import math
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import numpy as np
import typer

import zono
from zono.cli.conduct import Failure, blaming
from zono.cli.options import (
    DecimalOption,
    HeaderOption,
    IdOption,
    OverwriteOption,
    choose_device,
    file_option,
    input_file,
    number_option,
    numbers_option,
    output_file,
    parse_choice,
    parse_number,
    parse_numbers,
    parse_table_options,
    refusing_as_wrong_call,
    require_extension,
    require_file,
    table_extension,
)
from zono.cli.output import refuse_losses, replacing, replacing_or_printing
from zono.cli.row_reader import NamedRows, read_line, read_rows, require_id
from zono.cli.statuses import report_failures
from zono.cli.tables.writer import write_table

_MOST_CURVES = 200


def minimize(
    objective: Annotated[Path, input_file("OBJECTIVE", "C text that defines objective.")],
    x0: Annotated[str, numbers_option("The start, as in 1,2,3.")],
    data: Annotated[
        Path | None, file_option("A table or .npy with a row for each problem.")
    ] = None,
    shared: Annotated[Path | None, file_option("One row or column for all problems.")] = None,
    output: Annotated[Path | None, output_file("A table or .npy; else it is printed.")] = None,
    plot: Annotated[Path | None, file_option("A PNG of the value at each iteration.")] = None,
    lower: Annotated[
        str | None, numbers_option("One bound, or one a variable; may be -inf.")
    ] = None,
    upper: Annotated[str | None, numbers_option("The same; may be inf.")] = None,
    method: Annotated[
        str, typer.Option(metavar="NAME", help="auto, chazan-miranker or bfgs.")
    ] = "auto",
    xtol: Annotated[str | None, number_option("A relative move that counts as small.")] = None,
    ftol: Annotated[str | None, number_option("A relative gain that counts as small.")] = None,
    maxiter: Annotated[int | None, typer.Option(min=0, help="By default 1000 a variable.")] = None,
    target: Annotated[str | None, number_option("Stop at this value.")] = None,
    beta: Annotated[str, number_option("Scales the first steps.")] = "1",
    q: Annotated[str, number_option("How fast Chazan-Miranker's vectors may shrink.")] = "0.1",
    id_column: IdOption = None,
    header: HeaderOption = None,
    decimal: DecimalOption = None,
    overwrite: OverwriteOption = False,
    device: Annotated[
        str, typer.Option(metavar="NAME", help="auto, cpu, cuda, cuda:N, opencl or opencl:N.")
    ] = "auto",
) -> None:
    """Minimise a function of C text, for each row of data."""
    numbers = {"xtol": xtol, "ftol": ftol, "target": target, "beta": beta, "q": q}
    settings: dict[str, Any] = {
        **{name: parse_number(f"--{name}", text) for name, text in numbers.items() if text},
        "x0": parse_numbers("--x0", x0),
        "lower": lower and parse_numbers("--lower", lower, infinite=True),
        "upper": upper and parse_numbers("--upper", upper, infinite=True),
        "method": parse_choice("--method", method, "auto", "chazan-miranker", "bfgs"),
        "maxiter": maxiter,
    }
    _require_valid(settings)
    settings["device"] = device if device.startswith("opencl") else choose_device(device)
    tables = parse_table_options(header, decimal, id_column)
    extension = table_extension(output, tables)
    refuse_losses([objective, data, shared], [output, plot], overwrite)
    with contextlib.ExitStack() as stack:
        if plot is not None:
            require_extension(plot, ".png")
            plot_file = stack.enter_context(replacing(plot))
        file = stack.enter_context(replacing_or_printing(output))
        rows, names = NamedRows(np.empty((1, 0)))
        if data is not None:
            rows, names = read_rows(data, tables, allows_missing=True)
        require_id(tables, [data], is_found=names is not None)
        settings["shared"] = None if shared is None else read_line(shared, tables)
        with blaming(objective):
            require_file(objective, most_gigabytes=0.1)
            text = objective.read_text("utf-8", errors="replace")
        result = _run(objective, text, data=rows, **settings)
        if plot is not None:
            # The history of all problems could take far more memory than their results.
            shown = rows[:: math.ceil(len(rows) / _MOST_CURVES)]
            with blaming(plot):
                _draw(_run(objective, text, data=shown, history=True, **settings), plot_file)
                plot_file.flush()
        titles = [*(f"x{i}" for i in range(result.x.shape[1])), "fun", "status"]
        columns = [*result.x.T, result.fun, result.status]
        if names is not None:
            titles, columns = [names.title, *titles], [names.cells, *columns]
        is_marked = output is not None and names is not None and names.is_marked
        write_table(file, extension, columns, titles, is_marked=is_marked)
    report_failures(objective, result.status)


def _require_valid(settings: dict[str, Any]) -> None:
    """Tries the options on a constant, since what is wrong with them is a wrong call."""
    trial: dict[str, Any] = settings | {"maxiter": 0, "device": "cpu"}
    with refusing_as_wrong_call():
        zono.optimize.minimize(lambda x: np.zeros(len(x)), **trial)


def _run(path: Path, text: str, **settings: Any) -> zono.optimize.Result:
    with blaming(path):
        try:
            return zono.optimize.minimize(zono.optimize.Objective(text), **settings)
        except zono.CompileError as error:
            summary, _, log = str(error).partition("\n")
            raise Failure(f"{path}: {summary}", log.rstrip() + "\n" if log else "") from None


def _draw(result: zono.optimize.Result, file: BinaryIO) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    has_excess = False
    for values, iterations in zip(result.fun_history, result.nit, strict=True):
        if np.isfinite(values[-1]):
            excess = values[:iterations] - values[-1]
            has_excess |= bool(excess.any())
            axes.plot(excess, color="tab:blue", alpha=len(result.nit) ** -0.3)
    if has_excess:
        axes.set_yscale("log", nonpositive="mask")
    axes.set(xlabel="iteration", ylabel="value above the final one")
    figure.savefig(file, format="png", dpi=110)
