"""`zono smooth` and `zono matte`."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import zono
from zono.cli.conduct import Failure, blaming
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

if TYPE_CHECKING:
    from zono.cli.picture import Picture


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

    from zono.cli.image_writer import require_writable, write_image

    refuse_losses([stylized, content], [output], overwrite)
    with replacing(output) as file:
        picture, guide = _read_pair(stylized, content)
        require_writable(picture, output)
        with blaming(f"{stylized} with {content}"):
            pixels = zono.image.photo_smooth(
                picture.pixels, guide.samples(), lam=weight, device=device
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

    from zono.cli.image_reader import grey_of
    from zono.cli.image_writer import require_room_for_shape, write_image
    from zono.cli.picture import Picture, format_of

    if cutout and format_of(output) == "JPEG":
        raise Failure(f"{output}: JPEG cannot hold a cut-out's alpha: use .png, .tif or .npy")
    refuse_losses([image, trimap], [output], overwrite)
    with replacing(output) as file:
        picture, marks = _read_pair(image, trimap)
        require_room_for_shape((*picture.pixels.shape[:-1], 1), output)
        if cutout:
            _require_room_for_alpha(picture, output)
        shades = grey_of(marks, trimap)
        with blaming(f"{image} with {trimap}"):
            alpha = zono.image.matte(picture.samples(), shades, device=device)
            result = Picture(
                alpha[..., None], channel_axis=None, pixels_per_mm=picture.pixels_per_mm
            )
            if cutout:
                result = dataclasses.replace(
                    picture,
                    pixels=zono.image.foreground(picture.pixels, alpha, device=device),
                    alpha=result.pixels if picture.alpha is None else result.pixels * picture.alpha,
                    channel_axis=-1,
                )
        write_image(dataclasses.replace(result, bits=max(picture.bits, 8)), output, file)


def _require_room_for_alpha(picture: "Picture", output: Path) -> None:
    from zono.cli.image_writer import require_writable
    from zono.cli.picture import format_of

    channels = picture.pixels.shape[-1]
    if channels not in (1, 3) and format_of(output) != "NumPy":
        raise Failure(f"{output}: cannot hold {channels} channels and alpha: use .npy")
    require_writable(picture, output)


def _read_pair(first: Path, second: Path) -> tuple["Picture", "Picture"]:
    """Two flat images of one size."""
    from zono.cli.image_reader import read_image

    pictures = read_image(first), read_image(second)
    sizes = [" x ".join(map(str, picture.pixels.shape[-2::-1])) for picture in pictures]
    for path, picture, size in zip((first, second), pictures, sizes, strict=True):
        if picture.pixels.ndim != 3:
            raise Failure(f"{path}: is a volume of {size} pixels, but must be one flat image")
    if sizes[0] != sizes[1]:
        raise Failure(f"{second}: has {sizes[1]} pixels, but {first} has {sizes[0]}")
    return pictures
