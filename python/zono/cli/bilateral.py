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
    parse_choice,
    parse_integers,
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
    weights: Annotated[
        Path | None, file_option("How far each pixel is trusted: a grey image or a .npy.")
    ] = None,
    unknown: Annotated[
        str | None,
        typer.Option(metavar="VALUE", help="Marks holes, as 0 or nan does; a guide fills them."),
    ] = None,
    method: Annotated[str, typer.Option(metavar="NAME", help="auto, exact or lattice.")] = "auto",
    radius: Annotated[
        str | None,
        typer.Option(
            metavar="R", help="Of the exact filter's box; or one an axis.", show_default="3 sigmas"
        ),
    ] = None,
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
        "method": parse_choice("--method", method, "auto", "exact", "lattice"),
        "radius": None if radius is None else parse_integers("--radius", radius),
    }
    if radius is not None and method == "lattice":
        raise typer.BadParameter("cannot go with --method lattice", param_hint="--radius")
    hole = None if unknown is None else parse_numbers("--unknown", unknown, infinite=True)
    if sigma_range is not None:
        settings["sigma_range"] = parse_numbers("--sigma-range", sigma_range, positive=True)
    axis = parse_axis(channel_axis)
    settings["device"] = choose_device(device)

    from zono.cli.image_reader import read_image
    from zono.cli.picture import Picture
    from zono.cli.weights import read_weights, without_holes

    pairs = pair_with_outputs(inputs, output, overwrite, guide, weights)
    edges = None if guide is None else read_image(guide, axis)
    settings["guide"] = None if edges is None else edges.pixels
    trust = None if weights is None else read_weights(weights)

    def smooth(picture: Picture) -> Any:
        own: dict[str, Any] = {"spatial_ndim": spatial_ndim or picture.pixels.ndim - 1}
        own["weights"] = trust if hole is None else without_holes(trust, picture, hole)
        if sigma_range is None:
            own["sigma_range"] = 0.1 * (edges.white() if edges else picture.white(own["weights"]))
        return zono.image.bilateral(picture.pixels, channel_axis=-1, **own, **settings)

    others = {"guide": guide, "weights": weights}
    blamed = "".join(f" with the {role} {path}" for role, path in others.items() if path)
    filter_files(pairs, axis, smooth, blamed)
