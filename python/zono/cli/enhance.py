"""`zono enhance`."""

from typing import Annotated, Any

import typer

import zono
from zono.cli.filtering import InputsArgument, OutputOption, filter_files, frame_by_frame
from zono.cli.images.picture import Index, Picture
from zono.cli.options import (
    ChannelAxisOption,
    DeviceOption,
    OverwriteOption,
    choose_device,
    number_option,
    numbers_option,
    parse_axis,
    parse_number,
    parse_numbers,
    refusing_as_wrong_call,
)
from zono.cli.output import pair_with_outputs
from zono.image import _MAX_GUESSED_CHANNELS


def enhance(
    inputs: InputsArgument,
    output: OutputOption,
    kind: Annotated[
        str, typer.Option(metavar="NAME", help="coherence smooths along lines; edge keeps edges.")
    ] = "coherence",
    time: Annotated[str, number_option("How long to diffuse.")] = "10",
    updates: Annotated[int, typer.Option(metavar="N", help="Measurements of the structure.")] = 5,
    sigma: Annotated[str, number_option("The blur before the gradients.")] = "0.5",
    rho: Annotated[str, number_option("The blur of their directions.")] = "2",
    contrast: Annotated[str, number_option("The least structure; the strongest is 1.")] = "0.05",
    alpha: Annotated[str, number_option("The least diffusivity.")] = "0.01",
    spacing: Annotated[
        str | None,
        numbers_option(
            "Between pixels; or one an axis. By default the voxel size over the finest."
        ),
    ] = None,
    channel_axis: ChannelAxisOption = "auto",
    overwrite: OverwriteOption = False,
    device: DeviceOption = "auto",
) -> None:
    """Smooth images and volumes along their own structure."""
    numbers = {"time": time, "sigma": sigma, "rho": rho, "contrast": contrast, "alpha": alpha}
    settings: dict[str, Any] = {
        name: parse_number(f"--{name}", text) for name, text in numbers.items()
    }
    settings |= {"kind": kind, "updates": updates}
    if spacing is not None:
        settings["spacing"] = parse_numbers("--spacing", spacing, positive=True)
    with refusing_as_wrong_call():
        no_pixels: Any = [[[]]] if len(settings.get("spacing", ())) > 2 else [[]]
        zono.image.enhance(no_pixels, channel_axis=None, device="cpu", **settings)
    axis = parse_axis(channel_axis)
    settings["device"] = choose_device(device)

    def change(picture: Picture) -> Any:
        if axis == "auto" and picture.may_end_in_alpha and picture.channels > _MAX_GUESSED_CHANNELS:
            raise ValueError(
                f"has the shape {picture.pixels.shape}, whose last axis is too long to be taken "
                "for channels unasked: give --channel-axis (channel_axis), or none for a volume"
            )
        sizes, absent = picture.voxel_size or (1,), picture.absent()
        own: dict[str, Any] = {"spacing": [size / min(sizes) for size in sizes], **settings}

        def enhance_frame(frame: Index) -> Any:
            present = None if absent is None else ~absent[frame]
            return zono.image.enhance(
                picture.values(frame), channel_axis=-1, present=present, **own
            )

        return frame_by_frame(picture, enhance_frame)

    filter_files(pair_with_outputs(inputs, output, overwrite), axis, change)
