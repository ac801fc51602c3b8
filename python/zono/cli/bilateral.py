"""`zono bilateral`."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any

import typer

import zono
from zono.cli.conduct import blaming, for_each_file
from zono.cli.options import DeviceOption, choose_device, input_file, parse_axis, parse_numbers
from zono.cli.output import pair_with_outputs, replacing


def bilateral(
    inputs: Annotated[list[Path], input_file("IN", "PNG, JPEG, TIFF or .npy images.")],
    output: Annotated[
        str,
        typer.Option("-o", "--output", metavar="OUT", help="A file; for several inputs, a folder."),
    ],
    sigma_space: Annotated[
        str, typer.Option(metavar="SIGMA", help="In pixels; or one an axis, as in 2,8,8.")
    ] = "8",
    sigma_range: Annotated[
        str, typer.Option(metavar="SIGMA", help="Where black is 0 and white 1; or one a channel.")
    ] = "0.1",
    guide: Annotated[
        Path | None,
        typer.Option(metavar="FILE", readable=False, help="Keep this image's edges instead."),
    ] = None,
    channel_axis: Annotated[
        str, typer.Option(metavar="AXIS", help="For .npy: auto, none or an axis.")
    ] = "auto",
    spatial_ndim: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Spatial axes; 2 filters a volume slice by slice."),
    ] = None,
    origin: Annotated[
        str, typer.Option(metavar="IN", help="Of the first pixel; or one an axis.")
    ] = "0",
    device: DeviceOption = "auto",
) -> None:
    """Smooth images while keeping their edges."""
    settings: dict[str, Any] = {
        "sigma_space": parse_numbers("--sigma-space", sigma_space, positive=True),
        "sigma_range": parse_numbers("--sigma-range", sigma_range, positive=True),
        "origin": parse_numbers("--origin", origin),
    }
    axis = parse_axis(channel_axis)
    settings["device"] = choose_device(device)

    from zono.cli.image_reader import read_image
    from zono.cli.image_writer import require_writable, write_image
    from zono.cli.picture import format_of

    pairs = pair_with_outputs(inputs, output)
    guide_picture = None if guide is None else read_image(guide, axis)

    def filter_file(source: Path, target: Path) -> None:
        format_of(source)
        format_of(target)
        with replacing(target) as file:
            picture = read_image(source, axis)
            require_writable(picture, target)
            with blaming(source if guide is None else f"{source} with the guide {guide}"):
                pixels = zono.image.bilateral(
                    picture.pixels,
                    guide=None if guide_picture is None else guide_picture.pixels,
                    channel_axis=-1,
                    spatial_ndim=spatial_ndim or picture.pixels.ndim - 1,
                    **settings,
                )
            write_image(dataclasses.replace(picture, pixels=pixels), target, file)

    for_each_file(pairs, filter_file)
