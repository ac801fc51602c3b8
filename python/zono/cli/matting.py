"""`zono smooth` and `zono matte`."""

import dataclasses
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import zono
from zono.cli.conduct import Failure, blaming
from zono.cli.images.encoding import Encoding
from zono.cli.images.formats import (
    NUMPY,
    format_of,
    grey_of,
    read_image,
    require_writable,
    write_image,
)
from zono.cli.images.picture import Picture
from zono.cli.options import (
    DeviceOption,
    OverwriteOption,
    choose_device,
    input_file,
    number_option,
    output_file,
    parse_number,
)
from zono.cli.output import refuse_losses, replacing


def smooth(
    stylized: Annotated[Path, input_file("STYLIZED", "The image to smooth.")],
    content: Annotated[Path, input_file("CONTENT", "The photograph whose structure it gets.")],
    output: Annotated[Path, output_file("A PNG, JPEG, TIFF or .npy image.")],
    lam: Annotated[str, number_option("Less is smoother.")] = "1e-4",
    overwrite: OverwriteOption = False,
    device: DeviceOption = "auto",
) -> None:
    """Make a stylized image look like a photograph again."""
    weight = parse_number("--lam", lam, positive=True)
    device = choose_device(device)

    refuse_losses([stylized, content], [output], overwrite)
    with replacing(output) as file:
        picture, guide = _read_pair(stylized, content)
        require_writable(picture, output)
        with blaming(f"{stylized} with {content}"):
            pixels = zono.image.photo_smooth(
                picture.values(), guide.in_own_units(), lam=weight, device=device
            )
        write_image(dataclasses.replace(picture, pixels=pixels), output, file)


def matte(
    image: Annotated[Path, input_file("IMAGE", "A photograph.")],
    trimap: Annotated[
        Path, input_file("TRIMAP", "White on the foreground, black behind it, else grey.")
    ],
    output: Annotated[Path, output_file("A PNG, JPEG, TIFF or .npy image for alpha.")],
    cutout: Annotated[
        bool, typer.Option("--cutout", help="Write the foreground's colours with its alpha.")
    ] = False,
    overwrite: OverwriteOption = False,
    device: DeviceOption = "auto",
) -> None:
    """Find the opacity of a photograph's foreground."""
    device = choose_device(device)

    if cutout and format_of(output).is_lossy:
        raise Failure(f"{output}: JPEG cannot hold a cut-out's alpha: use .png, .tif or .npy")
    refuse_losses([image, trimap], [output], overwrite)
    with replacing(output) as file:
        picture, marks = _read_pair(image, trimap)
        result = _blank_cutout(picture, output) if cutout else _blank_alpha(picture)
        require_writable(result, output)
        shades = grey_of(marks, trimap)
        with blaming(f"{image} with {trimap}"):
            alpha = zono.image.matte(picture.in_own_units(), shades, device=device)
            if cutout:
                colours = zono.image.foreground(picture.values(), alpha, device=device)
                own = picture.opacity()
                opacity = alpha[..., None] if own is None else alpha[..., None] * own
                result = dataclasses.replace(result, pixels=colours, alpha=opacity)
            else:
                result = dataclasses.replace(result, pixels=alpha[..., None])
        write_image(result, output, file)


def _depth_for_alpha(picture: Picture) -> Encoding:
    """The picture's own, if that has shades between 0 and 1."""
    encoding = picture.encoding
    has_shades = encoding.unit > 1 or encoding.dtype.kind == "f"
    return Encoding.of(encoding.dtype if has_shades else encoding.precision)


def _blank_alpha(picture: Picture) -> Picture:
    blank = np.zeros((*picture.grid, 1), np.float32)
    return Picture(blank, _depth_for_alpha(picture)).placed_like(picture)


def _blank_cutout(picture: Picture, output: Path) -> Picture:
    if picture.channels not in (1, 3) and format_of(output) != NUMPY:
        raise Failure(f"{output}: cannot hold {picture.channels} channels and alpha: use .npy")
    blank = _blank_alpha(picture)
    return dataclasses.replace(
        blank,
        pixels=picture.values(),
        alpha=blank.pixels,
        profile=picture.profile,
        metadata=picture.metadata,
    )


def _read_pair(first: Path, second: Path) -> tuple[Picture, Picture]:
    """Two flat images of one size."""
    pictures = read_image(first), read_image(second)
    sizes = [" x ".join(map(str, picture.grid[::-1])) for picture in pictures]
    for path, picture, size in zip((first, second), pictures, sizes, strict=True):
        if len(picture.grid) != 2:
            raise Failure(f"{path}: is a volume of {size} pixels, but must be one flat image")
    if sizes[0] != sizes[1]:
        raise Failure(f"{second}: has {sizes[1]} pixels, but {first} has {sizes[0]}")
    return pictures
