"""`zono align`."""

import contextlib
import math
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import numpy as np
import typer
from numpy.typing import NDArray

import zono
from zono.cli.conduct import Failure, blaming, printing, report
from zono.cli.options import (
    DecimalOption,
    DeviceOption,
    HeaderOption,
    OverwriteOption,
    TableOptions,
    choose_device,
    file_option,
    input_file,
    number_option,
    output_file,
    parse_number,
    parse_table_options,
    require_extension,
)
from zono.cli.output import refuse_losses, replacing
from zono.cli.row_reader import for_side_file, read_rows
from zono.cli.tables.writer import write_table

_MOST_DRAWN = 5000


def align(
    source: Annotated[
        Path, input_file("SOURCE", "The points to move: PLY, PCD, LAS, LAZ, a table or .npy.")
    ],
    target: Annotated[Path, input_file("TARGET", "The points to lay them on.")],
    output: Annotated[
        Path | None, output_file("The moved points, in any of these formats.")
    ] = None,
    plot: Annotated[Path | None, file_option("A PNG of both clouds, before and after.")] = None,
    sigma: Annotated[str | None, number_option("How near counts in the plot's score.")] = None,
    initial: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A transform to refine, as it is printed, or identity."),
    ] = None,
    no_check: Annotated[
        bool, typer.Option("--no-check", help="Give the best pose even if it cannot be trusted.")
    ] = False,
    header: HeaderOption = None,
    decimal: DecimalOption = None,
    overwrite: OverwriteOption = False,
    device: DeviceOption = "auto",
) -> None:
    """Print the transform that lays one point cloud on another."""
    width = None if sigma is None else parse_number("--sigma", sigma, positive=True)
    tables = parse_table_options(header, decimal)
    device = choose_device(device)

    from zono.cli.clouds import read_cloud, require_writable

    guess_file = None if initial is None or initial == "identity" else Path(initial)
    refuse_losses([source, target, guess_file], [output, plot], overwrite)
    with contextlib.ExitStack() as stack:
        if output is not None:
            require_writable(output, source)
            file = stack.enter_context(replacing(output))
        if plot is not None:
            require_extension(plot, ".png")
            plot_file = stack.enter_context(replacing(plot))
        guess = None if guess_file is None else _read_guess(guess_file, tables)
        cloud, goal_cloud = read_cloud(source, tables), read_cloud(target, tables)
        points, goal = cloud.points(), goal_cloud.points()
        try:
            with blaming(f"{source} with {target}"):
                if initial is None:
                    result = zono.align.rigid(points, goal, sigma=width, device=device)
                else:
                    result = zono.align.refine(points, goal, guess, sigma=width, device=device)
        except zono.AlignmentError as error:
            message = f"{source} with {target}: {str(error).replace('check=False', '--no-check')}"
            if not no_check:
                raise Failure(message) from None
            report(f"warning: {message}")
            result = error.result
        if output is not None:
            with blaming(output):
                cloud.write_moved(result.transform, output, file, goal_cloud)
                file.flush()
        if plot is not None:
            moved = points @ result.rotation.T + result.translation
            _draw({"Before": points, f"After: score {result.score:.3f}": moved}, goal, plot_file)
            plot_file.flush()
        with printing() as printed:
            write_table(printed, ".txt", list(result.transform.T))


def _read_guess(path: Path, tables: TableOptions) -> NDArray[Any]:
    guess = read_rows(path, for_side_file(tables), length=4).values
    with blaming(path):  # A trial, so that the clouds are not blamed for it.
        zono.align.refine(np.eye(3), np.eye(3), guess, check=False, device="cpu")
    return guess


def _draw(sources: dict[str, NDArray[Any]], target: NDArray[Any], file: BinaryIO) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 6), layout="constrained")
    panels = figure.subplots(1, 2, subplot_kw={"projection": "3d"})
    for axes, (title, source) in zip(panels, sources.items(), strict=True):
        for name, points in (("target", target), ("source", source)):
            shown = points[:: math.ceil(len(points) / _MOST_DRAWN)]
            axes.scatter(*shown.T, s=2, linewidths=0, label=name)
        axes.set_aspect("equal")
        axes.set_title(title, y=0.98)
    panels[0].legend(markerscale=5)
    figure.savefig(file, format="png", dpi=110)
