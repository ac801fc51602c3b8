"""`zono align`."""

import contextlib
import math
import sys
from pathlib import Path
from typing import Annotated, Any, BinaryIO

from numpy.typing import NDArray

import zono
from zono.cli.conduct import blaming
from zono.cli.options import (
    DeviceOption,
    choose_device,
    file_option,
    input_file,
    number_option,
    output_file,
    parse_number,
    require_extension,
)
from zono.cli.output import replacing
from zono.cli.point_reader import POINT_EXTENSIONS, read_points
from zono.cli.table_writer import write_table

_MOST_DRAWN = 5000


def align(
    source: Annotated[Path, input_file("SOURCE", "The points to move: PLY, a table or .npy.")],
    target: Annotated[Path, input_file("TARGET", "The points to lay them on.")],
    output: Annotated[Path | None, output_file("The moved points: PLY, a table or .npy.")] = None,
    plot: Annotated[Path | None, file_option("A PNG of both clouds, before and after.")] = None,
    sigma: Annotated[str | None, number_option("How near counts in the plot's score.")] = None,
    device: DeviceOption = "auto",
) -> None:
    """Print the transform that lays one point cloud on another."""
    width = None if sigma is None else parse_number("--sigma", sigma, positive=True)
    device = choose_device(device)
    with contextlib.ExitStack() as stack:
        if output is not None:
            extension = require_extension(output, *POINT_EXTENSIONS)
            file = stack.enter_context(replacing(output))
        if plot is not None:
            require_extension(plot, ".png")
            plot_file = stack.enter_context(replacing(plot))
        points, goal = read_points(source), read_points(target)
        with blaming(f"{source} with {target}"):
            result = zono.align.rigid(points, goal, sigma=width, device=device)
        moved = points @ result.rotation.T + result.translation
        if output is not None:
            with blaming(output):
                _write_points(file, extension, moved)
        if plot is not None:
            _draw({"Before": points, f"After: score {result.score:.3f}": moved}, goal, plot_file)
    write_table(sys.stdout.buffer, ".txt", list(result.transform.T))


def _write_points(file: BinaryIO, extension: str, points: NDArray[Any]) -> None:
    if extension != ".ply":
        write_table(file, extension, list(points.T), () if extension == ".xyz" else "xyz")
        return
    header = ["ply", "format ascii 1.0", f"element vertex {len(points)}"]
    header += [*(f"property double {name}" for name in "xyz"), "end_header\n"]
    file.write("\n".join(header).encode())
    write_table(file, ".txt", list(points.T))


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
