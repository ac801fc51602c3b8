"""`zono geodesic`."""

import contextlib
import functools
import itertools
import math
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import numpy as np
import typer
from numpy.typing import NDArray

import zono
from zono.cli.array_reader import read_array
from zono.cli.conduct import Failure, blaming, printing
from zono.cli.images.formats import (
    MAP_EXTENSIONS,
    NUMPY,
    format_of,
    grey_of,
    placed,
    read_image,
    require_writable,
    result_map,
    write_image,
)
from zono.cli.images.picture import Picture, map_of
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
        Path, input_file("FIELD", "A metric .npy, or an image of speeds where 0 is a wall.")
    ],
    source: Annotated[
        list[str],
        typer.Option(metavar="PLACE", help="As in 10,20.5 for row and column; repeatable."),
    ],
    output: Annotated[Path, output_file("A .npy, TIFF or NIfTI for the distance.")],
    tip: Annotated[
        list[str] | None, typer.Option(metavar="PLACE", help="Where a path starts; repeatable.")
    ] = None,
    plot: Annotated[Path | None, file_option("A PNG of the distance and the paths.")] = None,
    paths: Annotated[Path | None, file_option("A table or .npy of the paths' points.")] = None,
    spacing: Annotated[
        str | None, numbers_option("Between points; or one an axis. By default the voxel size.")
    ] = None,
    walls: Annotated[Path | None, file_option("An image or .npy, white on walls.")] = None,
    source_values: Annotated[str, numbers_option("Their distance; or one a source.")] = "0",
    order: Annotated[int, typer.Option(min=1, max=2, help="Of accuracy.")] = 2,
    limit: Annotated[float, typer.Option(help="Greater distances become inf.")] = math.inf,
    periodic: Annotated[
        str, typer.Option(metavar="FLAGS", help="1 or 0; or one an axis, as in 0,1.")
    ] = "0",
    nearest: Annotated[
        Path | None, file_option("The same for the number of each point's source, or -1.")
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
    steps = None if spacing is None else _one_or_each("--spacing", spacing, d, positive=True)
    settings: dict[str, Any] = {"periodic": wraps, "device": choose_device(device)}
    maps = [output] if nearest is None else [output, nearest]
    for path in maps:
        require_extension(path, *MAP_EXTENSIONS)
    refuse_losses([field, walls], [*maps, plot, paths], overwrite)
    with contextlib.ExitStack() as stack:
        map_files = [stack.enter_context(replacing(path)) for path in maps]
        if plot is not None:
            require_extension(plot, ".png")
            plot_file = stack.enter_context(replacing(plot))
        if paths is not None:
            extension = require_extension(paths, ".npy", *TABLE_EXTENSIONS)
            paths_file = stack.enter_context(replacing(paths))
        pictures: dict[Path, Picture] = {}
        metric = _read_metric(field, pictures)
        mask = None if walls is None else _read_walls(walls, pictures)
        with blaming(field if walls is None else f"{field} with the walls {walls}"):
            _require_inside(sources + tips, metric.shape[:d], wraps)
            for first, second in itertools.pairwise(pictures.values()):
                first.require_same_place(second)
            blank = map_of(np.broadcast_to(np.float32(0), (*metric.shape[:d], 1)))
            for path in maps:
                require_writable(placed(blank, path, pictures), path)
            sizes = (picture.voxel_size for picture in pictures.values() if picture.voxel_size)
            settings["spacing"] = steps or next(sizes, 1)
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
            results = [measure()] if nearest is None else measure(return_nearest=True)
            distance = results[0]
            found = zono.geodesic.paths(distance, metric, tips, sources=sources, **settings)
            is_on_points = np.array_equal(tips, np.rint(tips))
            reached = (
                [distance[_nearest(tip)] for tip in tips] if is_on_points else measure(at=tips)
            )
        for path, file, numbers in zip(maps, map_files, results, strict=True):
            write_image(placed(result_map(numbers[..., None], path), path, pictures), path, file)
            with blaming(path):
                file.flush()
        if plot is not None:
            with blaming(plot):
                _draw(distance, sources, found, plot_file)
                plot_file.flush()
        if paths is not None:
            rows = np.repeat(np.arange(len(found)), [len(path) for path in found])
            points = np.concatenate([np.empty((0, d), distance.dtype), *found])
            names = ["tip", *(f"x{axis}" for axis in range(d))]
            write_table(paths_file, extension, [rows, *points.T], names)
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


def _read_grey(path: Path, pictures: dict[Path, Picture]) -> NDArray[np.floating[Any]]:
    picture = pictures[path] = read_image(path)
    if picture.frames:
        raise Failure(f"{path}: has {math.prod(picture.frames)} frames, but must have one")
    shades, without_value = grey_of(picture, path), picture.without_value()
    return shades if without_value is None else np.where(without_value, 0, shades)


def _read_metric(path: Path, pictures: dict[Path, Picture]) -> NDArray[Any]:
    """An image is added to `pictures`."""
    if format_of(path) == NUMPY:
        return _read_npy(path)
    speeds = _read_grey(path, pictures)
    with np.errstate(divide="ignore", over="ignore"):
        return np.where(speeds == 0, np.inf, 1 / speeds)


def _read_walls(path: Path, pictures: dict[Path, Picture]) -> NDArray[np.bool_]:
    return (_read_npy(path) if format_of(path) == NUMPY else _read_grey(path, pictures)) >= 0.5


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
