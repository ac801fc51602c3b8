"""What the commands share that turn each image into another of its kind."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from zono.cli.conduct import blaming, for_each_file
from zono.cli.options import input_file
from zono.cli.output import replacing

if TYPE_CHECKING:
    from zono.cli.picture import Picture

InputsArgument = Annotated[list[Path], input_file("IN", "PNG, JPEG, TIFF or .npy images.")]
OutputOption = Annotated[
    str,
    typer.Option("-o", "--output", metavar="OUT", help="A file; for several inputs, a folder."),
]
ChannelAxisOption = Annotated[
    str, typer.Option(metavar="AXIS", help="For .npy: auto, none or an axis.")
]


def filter_files(
    pairs: Sequence[tuple[Path, Path]],
    channel_axis: int | str | None,
    change: Callable[["Picture"], Any],
    blamed_too: str = "",
) -> None:
    """Write the pixels that `change(picture)` returns, for each pair of files."""
    from zono.cli.image_reader import read_image
    from zono.cli.image_writer import require_writable, write_image
    from zono.cli.picture import format_of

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
