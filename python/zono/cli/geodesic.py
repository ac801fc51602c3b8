"""`zono geodesic`."""

import contextlib
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import numpy as np
import typer
from numpy.typing import NDArray

import zono
from zono.cli.array_reader import read_array
from zono.cli.conduct import blaming, printing
from zono.cli.options import (
    TABLE_EXTENSIONS,
    DeviceOption,
    OverwriteOption,
    choose_device,
    file_option,
    input_file,
    numbers_option,
    output_file,
    parse_integers,
    parse_numbers,
    require_extension,
    require_file,
)
from zono.cli.output import refuse_losses, replacing
from zono.cli.tables.writer import write_table


def geodesic(
    field: Annotated[
        Path, input_file("FIELD", "A metric .npy, or a grey image of speeds where 0 is a wall.")
    ],
    source: Annotated[
        list[str], typer.Option(metavar="INDEX", help="As in 10,20 for row and column; repeatable.")
    ],
    output: Annotated[Path, output_file("A .npy for the distance.")],
    tip: Annotated[
        list[str] | None, typer.Option(metavar="INDEX", help="Where a path starts; repeatable.")
    ] = None,
    plot: Annotated[Path | None, file_option("A PNG of the distance and the paths.")] = None,
    paths: Annotated[Path | None, file_option("A table or .npy of the paths' points.")] = None,
    spacing: Annotated[str, numbers_option("Between points; or one an axis.")] = "1",
    walls: Annotated[Path | None, file_option("An image or .npy, white on walls.")] = None,
    source_values: Annotated[str, numbers_option("Their distance; or one a source.")] = "0",
    overwrite: OverwriteOption = False,
    device: DeviceOption = "auto",
) -> None:
    """Find distances from sources, and shortest paths to them."""
    sources = [parse_integers("--source", text) for text in source]
    tips = [parse_integers("--tip", text) for text in tip or ()]
    d = len(sources[0])
    if not 2 <= d <= 6 or any(len(point) != d for point in sources + tips):
        raise typer.BadParameter("--source and --tip must all have as many indices, from 2 to 6")
    values = _one_or_each("--source-values", source_values, len(sources), positive=False)
    settings: dict[str, Any] = {
        "spacing": _one_or_each("--spacing", spacing, d, positive=True),
        "device": choose_device(device),
    }
    require_extension(output, ".npy")
    refuse_losses([field, walls], [output, plot, paths], overwrite)
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(replacing(output))
        if plot is not None:
            require_extension(plot, ".png")
            plot_file = stack.enter_context(replacing(plot))
        if paths is not None:
            extension = require_extension(paths, ".npy", *TABLE_EXTENSIONS)
            paths_file = stack.enter_context(replacing(paths))
        metric = _read_metric(field)
        mask = None if walls is None else _read_walls(walls)
        with blaming(field if walls is None else f"{field} with the walls {walls}"):
            _require_inside(sources + tips, metric.shape[:d])
            distance = zono.geodesic.distance(
                metric, sources, walls=mask, source_values=values, **settings
            )
            found = zono.geodesic.paths(distance, metric, tips, **settings)
        with blaming(output):
            np.save(file, distance)
            file.flush()
        if plot is not None:
            with blaming(plot):
                _draw(distance, sources, found, plot_file)
                plot_file.flush()
        if paths is not None:
            numbers = np.repeat(np.arange(len(found)), [len(path) for path in found])
            points = np.concatenate([np.empty((0, d), distance.dtype), *found])
            names = ["tip", *(f"x{axis}" for axis in range(d))]
            write_table(paths_file, extension, [numbers, *points.T], names)
            paths_file.flush()
        for point in tips:
            with printing():
                print(f"distance at {','.join(map(str, point))}: {distance[tuple(point)]}")


def _one_or_each(option: str, text: str, count: int, *, positive: bool) -> list[float]:
    numbers = parse_numbers(option, text, positive=positive)
    if len(numbers) not in (1, count):
        raise typer.BadParameter(f"must be one number or {count}, not {text}", param_hint=option)
    return numbers


def _require_inside(points: list[list[int]], grid: tuple[int, ...]) -> None:
    for point in points:
        if any(index >= extent for index, extent in zip(point, grid, strict=False)):
            raise ValueError(f"has the grid {grid}, with no point {','.join(map(str, point))}")


def _read_npy(path: Path) -> NDArray[Any]:
    with blaming(path):
        require_file(path)
        return read_array(path)


def _read_metric(path: Path) -> NDArray[Any]:
    if path.suffix.lower() == ".npy":
        return _read_npy(path)
    from zono.cli.image_reader import grey_of, read_image

    speeds = grey_of(read_image(path), path)
    with np.errstate(divide="ignore", over="ignore"):
        return np.where(speeds == 0, np.inf, 1 / speeds)


def _read_walls(path: Path) -> NDArray[np.bool_]:
    if path.suffix.lower() == ".npy":
        return _read_npy(path) >= 0.5
    from zono.cli.image_reader import grey_of, read_image

    return grey_of(read_image(path), path) >= 0.5


def _draw(
    distance: NDArray[Any], sources: list[list[int]], paths: list[NDArray[Any]], file: BinaryIO
) -> None:
    """Of more than two axes, it shows the plane of the last two through the first source."""
    from matplotlib import colormaps
    from matplotlib.figure import Figure

    plane = np.ma.masked_invalid(distance[tuple(sources[0][:-2])])
    figure = Figure(figsize=(7, 6), layout="constrained")
    axes = figure.subplots()
    shown = axes.imshow(plane, cmap=colormaps["viridis"].with_extremes(bad="0.8"))
    figure.colorbar(shown, label="distance")
    if min(plane.shape) > 1 and plane.min() < plane.max():
        axes.contour(plane, 20, colors="white", linewidths=0.4)
    for path in paths:
        axes.plot(path[:, -1], path[:, -2], color="tab:red", marker="o", markevery=[0][: len(path)])
    axes.plot(*np.transpose(sources)[:-3:-1], "w*", markersize=12, markeredgecolor="black")
    axes.set(xlabel=f"axis {distance.ndim - 1}", ylabel=f"axis {distance.ndim - 2}")
    figure.savefig(file, format="png", dpi=110)
