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
        str, typer.Option(metavar="SIGMA", help="Where black is 0 and white 1; or one a channel.")
    ] = "0.1",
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
        "sigma_range": parse_numbers("--sigma-range", sigma_range, positive=True),
        "origin": parse_numbers("--origin", origin),
    }
    axis = parse_axis(channel_axis)
    settings["device"] = choose_device(device)

    from zono.cli.image_reader import read_image

    pairs = pair_with_outputs(inputs, output, overwrite, guide)
    settings["guide"] = None if guide is None else read_image(guide, axis).pixels

    def smooth(pixels: Any) -> Any:
        axes = spatial_ndim or pixels.ndim - 1
        return zono.image.bilateral(pixels, channel_axis=-1, spatial_ndim=axes, **settings)

    filter_files(pairs, axis, smooth, "" if guide is None else f" with the guide {guide}")
