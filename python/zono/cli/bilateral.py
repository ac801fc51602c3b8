"""`zono bilateral`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from numpy.typing import NDArray

import zono
from zono.cli.filtering import InputsArgument, OutputOption, filter_files, frame_by_frame
from zono.cli.images.formats import read_image
from zono.cli.images.picture import Index, Picture
from zono.cli.options import (
    ChannelAxisOption,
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
from zono.cli.weights import holes_of, read_weights


def bilateral(
    inputs: InputsArgument,
    output: OutputOption,
    sigma_space: Annotated[
        str,
        typer.Option(metavar="SIGMA", help="In the finest pixels; or one an axis, as in 2,8,8."),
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

    pairs = pair_with_outputs(inputs, output, overwrite, guide, weights)
    smoothing = _Smoothing(
        settings,
        spatial_ndim,
        guide=None if guide is None else read_image(guide, axis),
        weights=None if weights is None else read_weights(weights),
        hole=hole,
    )
    others = {"guide": guide, "weights": weights}
    blamed = "".join(f" with the {role} {path}" for role, path in others.items() if path)
    filter_files(pairs, axis, smoothing.apply, blamed)


@dataclass(frozen=True)
class _Smoothing:
    settings: dict[str, Any]
    spatial_ndim: int | None
    guide: Picture | None
    weights: Picture | None
    hole: list[float] | None

    def apply(self, picture: Picture) -> NDArray[Any]:
        for other in filter(None, (self.guide, self.weights)):
            picture.require_same_place(other)
        guide = None if self.guide is None else _beside(self.guide, picture)
        unguided = None if guide is None else guide.absent()
        weights, is_kept = self._trust(picture, unguided)
        axes = self.spatial_ndim or len(picture.space)
        settings: dict[str, Any] = dict(self.settings, channel_axis=-1, spatial_ndim=axes)
        settings["sigma_space"] = picture.round_kernel(self.settings["sigma_space"], axes)
        if "sigma_range" not in settings:
            counted = None if unguided is None else ~unguided
            white = picture.white(weights) if guide is None else guide.white(counted)
            settings["sigma_range"] = 0.1 * white
        if guide is not None:
            edges = guide.values()
            edges = edges if unguided is None else np.where(unguided[..., None], 0, edges)
            guide = replace(guide, pixels=edges)

        def smooth(frame: Index) -> Any:
            values = picture.values(frame)
            result = zono.image.bilateral(
                values,
                guide=None if guide is None else guide.values(frame[: guide.frame_axes]),
                weights=None if weights is None else weights[frame],
                **settings,
            )
            return (
                result if is_kept is None else np.where(is_kept[frame][..., None], values, result)
            )

        return frame_by_frame(picture, smooth)

    def _trust(
        self, picture: Picture, unguided: NDArray[np.bool_] | None
    ) -> tuple[NDArray[Any] | None, NDArray[np.bool_] | None]:
        """Each pixel's weight, and whether it is to stay as it is."""
        weights = None if self.weights is None else picture.spread(self.weights.values()[..., 0])
        absent = picture.absent()
        holes = None if self.hole is None else holes_of(picture, self.hole)
        if absent is not None and holes is not None:
            absent = absent & ~holes
        if unguided is not None:
            unguided = picture.spread(unguided, "the guide")
            absent = unguided if absent is None else absent | unguided
        for mask in (absent, holes):
            if mask is not None:
                weights = ~mask if weights is None else np.where(mask, 0, weights)
        return weights, absent


def _beside(guide: Picture, picture: Picture) -> Picture:
    """A guide has the picture's frames or none. An array may also lack an axis of channels."""
    if guide.array_axes is not None and guide.pixels.shape in (picture.grid, picture.space):
        guide = replace(guide, pixels=guide.pixels[..., None])
    return replace(guide, frame_axes=picture.frame_axes if guide.grid == picture.grid else 0)
