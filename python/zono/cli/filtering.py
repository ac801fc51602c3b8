"""What the commands share that turn each image into another of its kind."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from numpy.typing import NDArray

from zono import _zono
from zono.cli.conduct import blaming, for_each_file
from zono.cli.images.formats import format_of, read_image, require_writable, write_image
from zono.cli.images.picture import Index, Picture
from zono.cli.options import input_file
from zono.cli.output import replacing

InputsArgument = Annotated[list[Path], input_file("IN", "PNG, JPEG, TIFF, NIfTI or .npy images.")]
OutputOption = Annotated[
    str,
    typer.Option("-o", "--output", metavar="OUT", help="A file; for several inputs, a folder."),
]


def filter_files(
    pairs: Sequence[tuple[Path, Path]],
    channel_axis: int | str | None,
    change: Callable[[Picture], Any],
    blamed_too: str = "",
) -> None:
    """Write the values that `change(picture)` returns, for each pair of files."""

    def filter_file(source: Path, target: Path) -> None:
        format_of(source)
        format_of(target)
        with replacing(target) as file:
            picture = read_image(source, channel_axis)
            require_writable(picture, target)
            with blaming(f"{source}{blamed_too}"):
                pixels = change(picture)
            write_image(dataclasses.replace(picture, pixels=pixels), target, file)

    for_each_file(pairs, filter_file)


def frame_by_frame(picture: Picture, change: Callable[[Index], Any]) -> NDArray[Any]:
    """The values that `change` returns for each frame."""
    if not picture.frames:
        return np.asarray(change(()))
    precision = np.dtype(picture.encoding.precision)
    _zono.require_room(picture.pixels.size * precision.itemsize)
    values = np.empty(picture.pixels.shape, precision)
    for frame in np.ndindex(picture.frames):
        try:
            values[frame] = change(frame)
        except ValueError as error:
            raise ValueError(f"in frame {','.join(map(str, frame))}, {error}") from None
    return values
