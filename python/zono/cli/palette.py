"""Images whose pixels are indices into a palette. libvips would give only their colours."""

import io
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyvips
import tifffile
from numpy.typing import NDArray
from PIL import Image, ImageOps, ImageSequence

from zono.cli.containers import write_png
from zono.cli.image_reader import upright
from zono.cli.image_writer import warn_of_losses
from zono.cli.picture import Picture, format_of

# The reader of images has a limit of its own, and has applied it.
Image.MAX_IMAGE_PIXELS = None
# Its warnings are about metadata that we do not use; real faults are errors.
warnings.filterwarnings("ignore", module="PIL")

_COLOUR_MAP = 320


@dataclass(frozen=True)
class Palette:
    colours: NDArray[np.uint16]
    """(entries, 3), with TIFF's 16 bits."""

    alpha: bytes
    """Of the first entries. The others are opaque."""

    def rgba(self) -> NDArray[np.uint8]:
        """(256, 4)"""
        table = np.zeros((256, 4), np.uint8)
        table[: len(self.colours), :3] = self.colours >> 8
        table[:, 3] = np.frombuffer(self.alpha.ljust(256, b"\xff"), np.uint8, 256)
        return table


def read_indices(path: Path, picture: Picture) -> tuple[NDArray[np.uint8], Palette]:
    """Of a file with a palette, which `read_image` has read as `picture`."""
    # Given a path, Pillow maps the file, and then scrambles a TIFF that is turned.
    with path.open("rb") as file, Image.open(file, formats=["PNG", "TIFF"]) as image:
        palette, pages = _palette_of(image), []
        for page in ImageSequence.Iterator(image):
            if not np.array_equal(_palette_of(page).colours, palette.colours):
                raise ValueError("has pages with different palettes")
            pages.append(_upright_indices(page, picture))
    return np.stack(pages).reshape(picture.pixels.shape[:-1]), palette


def _palette_of(image: Any) -> Palette:
    if image.mode != "P":
        raise ValueError("has a palette beside other samples, or only on some of its pages")
    if image.format == "TIFF":
        return Palette(np.array(image.tag_v2[_COLOUR_MAP], np.uint16).reshape(3, -1).T, b"")
    alpha = image.info.get("transparency", b"")
    if isinstance(alpha, int):  # The one entry that is transparent.
        alpha = b"\xff" * alpha + b"\0"
    return Palette(np.array(image.getpalette(), np.uint16).reshape(-1, 3) * np.uint16(257), alpha)


def _upright_indices(page: Any, picture: Picture) -> NDArray[Any]:
    if page.format == "TIFF":
        return np.asarray(ImageOps.exif_transpose(page))
    stored = pyvips.Image.new_from_array(np.asarray(page))
    return np.asarray(upright(stored, picture.metadata).numpy())


def write_indices(
    indices: NDArray[np.uint8], palette: Palette, like: Picture, path: Path, file: BinaryIO
) -> None:
    """As a PNG or a TIFF, with the resolution, profile and metadata of `like`."""
    dots_per_inch = like.dots_per_inch()
    metadata = like.metadata.for_copy()
    if format_of(path) == "PNG":
        image, encoded = Image.fromarray(indices), io.BytesIO()
        entries = max(len(palette.colours), int(indices.max()) + 1)
        image.putpalette(palette.rgba()[:entries, :3].tobytes())
        settings: dict[str, Any] = {"transparency": palette.alpha} if palette.alpha else {}
        image.save(encoded, "PNG", dpi=dots_per_inch, icc_profile=like.profile, **settings)
        warn_of_losses(path, write_png(encoded.getvalue(), metadata, file).contents())
        return
    colour_map = np.zeros((3, 256), np.uint16)
    colour_map[:, : len(palette.colours)] = palette.colours.T
    tifffile.imwrite(
        file,
        indices,
        photometric="palette",
        colormap=colour_map,
        resolution=dots_per_inch,
        iccprofile=like.profile,
        metadata=None,
    )
    has_alpha = bool(palette.alpha.strip(b"\xff"))
    warn_of_losses(path, metadata.contents() + ["palette's transparency"] * has_alpha)
