"""`zono bilateral`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import zono
from zono.cli.filtering import ChannelAxisOption, InputsArgument, OutputOption, filter_files
from zono.cli.options import (
    DeviceOption,
    OverwriteOption,
    choose_device,
    file_option,
    parse_axis,
    parse_numbers,
)
from zono.cli.output import pair_with_outputs


def bilateral(
    inputs: InputsArgument,
    output: OutputOption,
    sigma_space: Annotated[
        str, typer.Option(metavar="SIGMA", help="In pixels; or one an axis, as in 2,8,8.")
    ] = "8",
    sigma_range: Annotated[
        str | None,
        typer.Option(
            metavar="SIGMA",
            help="Where 8 and 16 bits span 0 to 1; or one a channel.",
            show_default="0.1 of white",
        ),
    ] = None,
    guide: Annotated[Path | None, file_option("Keep this image's edges instead.")] = None,
    channel_axis: ChannelAxisOption = "auto",
    spatial_ndim: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Spatial axes; 2 filters a volume slice by slice."),
    ] = None,
    origin: Annotated[
        str, typer.Option(metavar="IN", help="Of the first pixel; or one an axis.")
    ] = "0",
    overwrite: OverwriteOption = False,
    device: DeviceOption = "auto",
) -> None:
    """Smooth images while keeping their edges."""
    settings: dict[str, Any] = {
        "sigma_space": parse_numbers("--sigma-space", sigma_space, positive=True),
        "origin": parse_numbers("--origin", origin),
    }
    if sigma_range is not None:
        settings["sigma_range"] = parse_numbers("--sigma-range", sigma_range, positive=True)
    axis = parse_axis(channel_axis)
    settings["device"] = choose_device(device)

    from zono.cli.image_reader import read_image
    from zono.cli.picture import Picture

    pairs = pair_with_outputs(inputs, output, overwrite, guide)
    edges = None if guide is None else read_image(guide, axis)
    settings["guide"] = None if edges is None else edges.pixels

    def smooth(picture: Picture) -> Any:
        own: dict[str, Any] = {"spatial_ndim": spatial_ndim or picture.pixels.ndim - 1}
        if sigma_range is None:
            own["sigma_range"] = 0.1 * (edges or picture).white()
        return zono.image.bilateral(picture.pixels, channel_axis=-1, **own, **settings)

    filter_files(pairs, axis, smooth, "" if guide is None else f" with the guide {guide}")
