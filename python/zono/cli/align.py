"""`zono align`."""

import contextlib
import math
from pathlib import Path
from typing import Annotated, Any, BinaryIO

from numpy.typing import NDArray

import zono
from zono.cli.conduct import blaming, printing
from zono.cli.options import (
    DecimalOption,
    DeviceOption,
    HeaderOption,
    OverwriteOption,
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
from zono.cli.tables.writer import write_table

_MOST_DRAWN = 5000


def align(
    source: Annotated[Path, input_file("SOURCE", "The points to move: PLY, a table or .npy.")],
    target: Annotated[Path, input_file("TARGET", "The points to lay them on.")],
    output: Annotated[Path | None, output_file("The moved points: PLY, a table or .npy.")] = None,
    plot: Annotated[Path | None, file_option("A PNG of both clouds, before and after.")] = None,
    sigma: Annotated[str | None, number_option("How near counts in the plot's score.")] = None,
    header: HeaderOption = None,
    decimal: DecimalOption = None,
    overwrite: OverwriteOption = False,
    device: DeviceOption = "auto",
) -> None:
    """Print the transform that lays one point cloud on another."""
    width = None if sigma is None else parse_number("--sigma", sigma, positive=True)
    tables = parse_table_options(header, decimal)
    device = choose_device(device)

    from zono.cli.clouds import CLOUD_EXTENSIONS, read_cloud

    refuse_losses([source, target], [output, plot], overwrite)
    with contextlib.ExitStack() as stack:
        if output is not None:
            require_extension(output, *CLOUD_EXTENSIONS)
            file = stack.enter_context(replacing(output))
        if plot is not None:
            require_extension(plot, ".png")
            plot_file = stack.enter_context(replacing(plot))
        cloud = read_cloud(source, tables)
        points, goal = cloud.points(), read_cloud(target, tables).points()
        with blaming(f"{source} with {target}"):
            result = zono.align.rigid(points, goal, sigma=width, device=device)
        if output is not None:
            with blaming(output):
                cloud.write_moved(result.transform, output, file)
                file.flush()
        if plot is not None:
            moved = points @ result.rotation.T + result.translation
            _draw({"Before": points, f"After: score {result.score:.3f}": moved}, goal, plot_file)
            plot_file.flush()
        with printing() as printed:
            write_table(printed, ".txt", list(result.transform.T))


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
