"""`zono crf`."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from numpy.typing import NDArray

import zono
from zono.cli.conduct import blaming
from zono.cli.images.formats import read_image, require_writable, write_image
from zono.cli.images.picture import Picture
from zono.cli.labels import read_segmentation, require_lossless
from zono.cli.options import (
    ChannelAxisOption,
    DecimalOption,
    DeviceOption,
    HeaderOption,
    OverwriteOption,
    choose_device,
    file_option,
    input_file,
    number_option,
    numbers_option,
    output_file,
    parse_axis,
    parse_number,
    parse_numbers,
    parse_table_options,
)
from zono.cli.output import refuse_losses, replacing
from zono.cli.row_reader import read_rows


def crf(
    image: Annotated[Path, input_file("IMAGE", "A photograph or a volume.")],
    labels: Annotated[
        Path, input_file("LABELS", "An image with a value for each label, or their probabilities.")
    ],
    output: Annotated[Path, output_file("A PNG, TIFF, NIfTI or .npy image of the labels.")],
    confidence: Annotated[str, number_option("How likely a pixel's label is right.")] = "0.7",
    unknown: Annotated[
        str | None,
        typer.Option(
            metavar="LABEL", help="The value of unlabelled pixels, as in 0 or 224,224,192."
        ),
    ] = None,
    logits: Annotated[
        bool, typer.Option("--logits", help="LABELS holds logits or log-probabilities.")
    ] = False,
    iterations: Annotated[int, typer.Option(min=0, max=100_000, metavar="N", help="Steps.")] = 5,
    sigma_smooth: Annotated[
        str, numbers_option("Of specks, in the finest pixels; or one an axis.")
    ] = "3",
    weight_smooth: Annotated[str, number_option("How firmly specks are removed.")] = "3",
    sigma_space: Annotated[str, numbers_option("How far like pixels act on each other.")] = "80",
    sigma_range: Annotated[
        str | None,
        numbers_option("What is alike, where 8 and 16 bits span 0 to 255; by default 5% of white."),
    ] = None,
    weight: Annotated[str, number_option("How firmly like pixels agree.")] = "10",
    compatibility: Annotated[Path | None, file_option("The cost of each pair of labels.")] = None,
    spatial_ndim: Annotated[
        int | None,
        typer.Option(min=1, max=16, metavar="N", help="2 takes a volume slice by slice."),
    ] = None,
    channel_axis: ChannelAxisOption = "auto",
    header: HeaderOption = None,
    decimal: DecimalOption = None,
    overwrite: OverwriteOption = False,
    device: DeviceOption = "auto",
) -> None:
    """Make a rough segmentation follow the edges of its image."""
    settings: dict[str, Any] = {
        "iterations": iterations,
        "sigma_smooth": parse_numbers("--sigma-smooth", sigma_smooth, positive=True),
        "weight_smooth": parse_number("--weight-smooth", weight_smooth),
        "sigma_space": parse_numbers("--sigma-space", sigma_space, positive=True),
        "logits": logits,
        "weight": parse_number("--weight", weight),
    }
    if sigma_range is not None:
        settings["sigma_range"] = parse_numbers("--sigma-range", sigma_range, positive=True)
    trust = parse_number("--confidence", confidence, positive=True)
    if trust > 1:
        raise typer.BadParameter(f"must be at most 1, not {trust}", param_hint="--confidence")
    unlabelled = None if unknown is None else parse_numbers("--unknown", unknown)
    tables = parse_table_options(header, decimal)
    axis = parse_axis(channel_axis)
    settings["device"] = choose_device(device)

    require_lossless(output)
    refuse_losses([image, labels, compatibility], [output], overwrite)
    with replacing(output) as file:
        picture = read_image(image, axis)
        pixels = _colours(picture, settings)
        rough = read_segmentation(labels, picture, trust, unlabelled, axis, logits)
        with blaming(f"{image} with {labels}"):
            picture.require_same_place(rough.source)
        blank = rough.blank(output, {labels: rough.source, image: picture})
        require_writable(blank, output)
        if compatibility is not None:
            costs = read_rows(compatibility, tables, length=len(rough.values))
            settings["compatibility"] = costs.values
        axes = settings["spatial_ndim"] = spatial_ndim or len(picture.space)
        for name in ("sigma_smooth", "sigma_space"):
            settings[name] = picture.round_kernel(settings[name], axes)
        with blaming(" with ".join(str(path) for path in (image, labels, compatibility) if path)):
            if len(rough.values) == 1:  # Its one channel would stand for two labels.
                winners = rough.probabilities.argmax(axis=-1)
            else:
                refined = zono.image.dense_crf(rough.probabilities, pixels, **settings)
                winners = _most_likely(refined, logits)
        write_image(rough.painted(blank, winners), output, file)


def _colours(picture: Picture, settings: dict[str, Any]) -> NDArray[Any]:
    """In the unit of `settings["sigma_range"]`, which is set if absent pixels would mislead it."""
    if (absent := picture.absent()) is None or absent.all():
        return 255 * picture.values() if "sigma_range" in settings else picture.in_own_units()
    values, white = picture.values(), picture.white(~absent)
    settings.setdefault("sigma_range", 13 * white)
    if (without_value := picture.without_value()) is not None:
        unlike_any = values[~absent].min() - white
        values = np.where(without_value[..., None], unlike_any, values)
    return 255 * values


def _most_likely(refined: Any, logits: bool) -> Any:
    if refined.shape[-1] == 1:
        return (refined[..., 0] > (0 if logits else 0.5)).astype(int)
    return refined.argmax(axis=-1)
