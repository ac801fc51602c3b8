"""`zono enhance`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

import zono
from zono.cli.filtering import ChannelAxisOption, InputsArgument, OutputOption, filter_files
from zono.cli.options import (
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

if TYPE_CHECKING:
    from zono.cli.picture import Picture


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
    spacing: Annotated[str, numbers_option("Between pixels; or one an axis.")] = "1",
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
    steps = settings["spacing"] = parse_numbers("--spacing", spacing, positive=True)
    with refusing_as_wrong_call():
        no_pixels: Any = [[[]]] if len(steps) > 2 else [[]]
        zono.image.enhance(no_pixels, channel_axis=None, device="cpu", **settings)
    axis = parse_axis(channel_axis)
    settings["device"] = choose_device(device)

    def change(picture: "Picture") -> Any:
        pixels = picture.pixels
        if axis == "auto" and pixels.shape[-1] > _MAX_GUESSED_CHANNELS:
            raise ValueError(
                f"has the shape {pixels.shape}, whose last axis is too long to be taken for "
                "channels unasked: give --channel-axis (channel_axis), which is none for a volume"
            )
        return zono.image.enhance(pixels, channel_axis=-1, **settings)

    filter_files(pair_with_outputs(inputs, output, overwrite), axis, change)
