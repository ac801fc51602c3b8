"""`zono geodesic`."""

import contextlib
import functools
import math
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
        list[str],
        typer.Option(metavar="PLACE", help="As in 10,20.5 for row and column; repeatable."),
    ],
    output: Annotated[Path, output_file("A .npy for the distance.")],
    tip: Annotated[
        list[str] | None, typer.Option(metavar="PLACE", help="Where a path starts; repeatable.")
    ] = None,
    plot: Annotated[Path | None, file_option("A PNG of the distance and the paths.")] = None,
    paths: Annotated[Path | None, file_option("A table or .npy of the paths' points.")] = None,
    spacing: Annotated[str, numbers_option("Between points; or one an axis.")] = "1",
    walls: Annotated[Path | None, file_option("An image or .npy, white on walls.")] = None,
    source_values: Annotated[str, numbers_option("Their distance; or one a source.")] = "0",
    order: Annotated[int, typer.Option(min=1, max=2, help="Of accuracy.")] = 2,
    limit: Annotated[float, typer.Option(help="Greater distances become inf.")] = math.inf,
    periodic: Annotated[
        str, typer.Option(metavar="FLAGS", help="1 or 0; or one an axis, as in 0,1.")
    ] = "0",
    nearest: Annotated[
        Path | None, file_option("A .npy for the number of each point's source, or -1.")
    ] = None,
    overwrite: OverwriteOption = False,
    device: DeviceOption = "auto",
) -> None:
    """Find distances from sources, and shortest paths to them."""
    sources = [_place("--source", text) for text in source]
    tips = [_place("--tip", text) for text in tip or ()]
    d = len(sources[0])
    if not 2 <= d <= 6 or any(len(point) != d for point in sources + tips):
        raise typer.BadParameter("--source and --tip must all have as many indices, from 2 to 6")
    values = _one_or_each("--source-values", source_values, len(sources), positive=False)
    flags = _one_or_each("--periodic", periodic, d, positive=False)
    if not set(flags) <= {0, 1}:
        raise typer.BadParameter(f"must hold 0 or 1, not {periodic}", param_hint="--periodic")
    if not limit > -math.inf:
        raise typer.BadParameter(f"must be a number, not {limit}", param_hint="--limit")
    wraps = np.broadcast_to(flags, d).astype(bool).tolist()
    settings: dict[str, Any] = {
        "spacing": _one_or_each("--spacing", spacing, d, positive=True),
        "periodic": wraps,
        "device": choose_device(device),
    }
    require_extension(output, ".npy")
    refuse_losses([field, walls], [output, plot, paths, nearest], overwrite)
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(replacing(output))
        if plot is not None:
            require_extension(plot, ".png")
            plot_file = stack.enter_context(replacing(plot))
        if paths is not None:
            extension = require_extension(paths, ".npy", *TABLE_EXTENSIONS)
            paths_file = stack.enter_context(replacing(paths))
        if nearest is not None:
            require_extension(nearest, ".npy")
            nearest_file = stack.enter_context(replacing(nearest))
        metric = _read_metric(field)
        mask = None if walls is None else _read_walls(walls)
        with blaming(field if walls is None else f"{field} with the walls {walls}"):
            _require_inside(sources + tips, metric.shape[:d], wraps)
            measure = functools.partial(
                zono.geodesic.distance,
                metric,
                sources,
                walls=mask,
                source_values=values,
                order=1 if order == 1 else 2,
                limit=limit,
                **settings,
            )
            distance, labels = (
                (measure(), None) if nearest is None else measure(return_nearest=True)
            )
            found = zono.geodesic.paths(distance, metric, tips, sources=sources, **settings)
            is_on_points = np.array_equal(tips, np.rint(tips))
            reached = (
                [distance[_nearest(tip)] for tip in tips] if is_on_points else measure(at=tips)
            )
        with blaming(output):
            np.save(file, distance)
            file.flush()
        if nearest is not None:
            with blaming(nearest):
                np.save(nearest_file, np.asarray(labels))
                nearest_file.flush()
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
        for point, value in zip(tips, reached, strict=True):
            with printing():
                print(f"distance at {_spelt(point)}: {value}")


def _one_or_each(option: str, text: str, count: int, *, positive: bool) -> list[float]:
    numbers = parse_numbers(option, text, positive=positive)
    if len(numbers) not in (1, count):
        raise typer.BadParameter(f"must be one number or {count}, not {text}", param_hint=option)
    return numbers


def _place(option: str, text: str) -> list[float]:
    place = parse_numbers(option, text, positive=False)
    if min(place) < 0:
        raise typer.BadParameter(f"must hold numbers from 0, not {text}", param_hint=option)
    return place


def _nearest(place: list[float]) -> tuple[int, ...]:
    return tuple(map(round, place))


def _spelt(place: list[float]) -> str:
    return ",".join(np.format_float_positional(coordinate, trim="-") for coordinate in place)


def _require_inside(places: list[list[float]], grid: tuple[int, ...], wraps: list[bool]) -> None:
    for place in places:
        for coordinate, extent, is_periodic in zip(place, grid, wraps, strict=False):
            if coordinate >= extent if is_periodic else coordinate > extent - 1:
                raise ValueError(f"has the grid {grid}, with no point {_spelt(place)}")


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
    distance: NDArray[Any], sources: list[list[float]], paths: list[NDArray[Any]], file: BinaryIO
) -> None:
    """Of more than two axes, it shows the plane of the last two through the first source."""
    from matplotlib import colormaps
    from matplotlib.figure import Figure

    plane = np.ma.masked_invalid(distance[tuple(np.mod(_nearest(sources[0]), distance.shape)[:-2])])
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
