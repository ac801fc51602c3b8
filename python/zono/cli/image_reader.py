"""The one reader of images."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyvips
from numpy.typing import NDArray

from zono import _zono
from zono.cli import containers
from zono.cli.array_reader import read_array
from zono.cli.conduct import Failure, blaming
from zono.cli.metadata import Metadata
from zono.cli.options import require_file
from zono.cli.picture import FLOAT_BITS, Picture, format_of, vips_errors

_MAX_PIXELS = 2**28
_GREY_TOLERANCE = 0.05  # A grey image that was saved as a colour JPEG has slight tints.
_VIPS_BITS = {"uchar": 8, "ushort": 16, "float": FLOAT_BITS}


def read_image(path: Path, channel_axis: int | str | None = "auto") -> Picture:
    """Read a file as a viewer shows it. `channel_axis` serves `.npy`, which does not say."""
    file_format = format_of(path)
    with blaming(path):
        require_file(path, most_gigabytes=4)
        if file_format == "NumPy":
            return _from_array(read_array(path), channel_axis)
        # libvips moves the position of its descriptor, so the headers are read through another.
        with path.open("rb") as file, path.open("rb") as headers:
            file_format = _true_format(headers, file_format)
            with vips_errors(f"is damaged, cut short or not a {file_format} file"):
                image = _load(file.fileno(), file_format)
                if file_format == "TIFF":
                    return _from_tiff(image, headers)
                picture = _from_vips(image, _read_metadata(headers, file_format))
        return replace(picture, file_format=file_format)


def upright(image: Any, metadata: Metadata) -> Any:
    """libvips misses the EXIF of a PNG that has it after the pixels."""
    if (orientation := metadata.orientation()) is not None:
        image = image.copy()
        image.set_type(pyvips.GValue.gint_type, "orientation", min(orientation, 9))
    return image.autorot()


def grey_of(picture: Picture, path: Path) -> NDArray[np.floating[Any]]:
    """The one channel of a picture that must be grey, although it may be saved as RGB."""
    if np.ptp(picture.pixels, axis=-1).max() > _GREY_TOLERANCE:
        raise Failure(f"{path}: has colours, but must be black, grey and white")
    return picture.pixels[..., 0]


def _require_few_pixels(*extents: int) -> None:
    if math.prod(extents) > _MAX_PIXELS:
        size = " x ".join(map(str, extents))
        raise ValueError(f"has {size} = {math.prod(extents)} pixels, but the limit is 2^28")


def _in_unit_range(samples: NDArray[Any]) -> NDArray[np.floating[Any]]:
    if samples.dtype.kind == "f":
        return samples
    _zono.require_room(4 * samples.size)
    white = 1 if samples.dtype.kind == "b" else np.iinfo(samples.dtype).max
    scaled: NDArray[np.float32] = np.divide(samples, white, dtype=np.float32)
    return scaled


def _from_array(array: NDArray[Any], channel_axis: int | str | None) -> Picture:
    bits = {"bool": 1, "uint8": 8, "uint16": 16}.get(array.dtype.name, FLOAT_BITS)
    if bits == FLOAT_BITS and array.dtype.kind != "f":
        raise ValueError(f"holds {array.dtype}, but an image must hold floats from 0 to 1")
    if array.ndim < 2 or array.size == 0:
        raise ValueError(f"has shape {array.shape}, which is no image")
    axis = (None if array.ndim == 2 else -1) if isinstance(channel_axis, str) else channel_axis
    if axis is not None and not -array.ndim <= axis < array.ndim:
        raise ValueError(f"has shape {array.shape}, with no channel axis {axis}")
    pixels = array[..., None] if axis is None else np.moveaxis(array, axis, -1)
    _require_few_pixels(*pixels.shape[:-1])
    return Picture(_in_unit_range(pixels), bits=bits, channel_axis=axis)


def _true_format(file: BinaryIO, stated: str) -> str:
    """Browsers and phones save PNG and JPEG under each other's extension."""
    start = file.read(len(containers.PNG_SIGNATURE))
    if stated != "TIFF" and start.startswith(containers.JPEG_SIGNATURE):
        return "JPEG"
    return "PNG" if stated != "TIFF" and start == containers.PNG_SIGNATURE else stated


def _read_metadata(file: BinaryIO, file_format: str) -> Metadata:
    if file_format == "JPEG":
        return containers.read_jpeg_metadata(file)
    if (frames := containers.count_png_frames(file)) > 1:
        raise ValueError(f"is an animation of {frames} frames: save each as a file of its own")
    return containers.read_png_metadata(file)


def _from_tiff(image: Any, file: BinaryIO) -> Picture:
    from zono.cli.tiff_layout import check_layout

    has_palette = check_layout(file)
    return replace(_from_vips(image, Metadata()), file_format="TIFF", has_palette=has_palette)


def _load(descriptor: int, file_format: str) -> Any:
    """By descriptor, since libvips reads options out of a name with brackets."""
    source = pyvips.Source.new_from_descriptor(descriptor)
    # Only the header is read here, and the pixels when they are asked for.
    options = {"fail_on": "error", "memory": True}
    if file_format == "TIFF":
        return pyvips.Image.tiffload_source(source, n=-1, **options)
    load = pyvips.Image.pngload_source if file_format == "PNG" else pyvips.Image.jpegload_source
    return load(source, **options)


def _field(image: Any, name: str, default: Any = None) -> Any:
    return image.get(name) if image.get_typeof(name) else default


def _from_vips(image: Any, metadata: Metadata) -> Picture:
    page_height = image.get_page_height()
    page_count = image.height // page_height
    _require_few_pixels(image.width, page_height, *[page_count] * (page_count > 1))
    if image.interpretation in ("cmyk", "lab", "labq", "labs"):
        image = _as_srgb(image)
    if image.format not in _VIPS_BITS:
        raise ValueError(f"has samples of type {image.format}, not 8 or 16 bit unsigned or float32")
    if image.bands > 4:
        raise ValueError(
            f"has {image.bands} channels, but must be grey or RGB, with or without alpha"
        )

    bits = _VIPS_BITS[image.format]
    _zono.require_room(2 * image.width * image.height * image.bands * bits // 8)
    pages = [
        upright(image.crop(0, top, image.width, page_height), metadata)
        for top in range(0, image.height, page_height)
    ]
    slices = [page.numpy().reshape(page.height, page.width, page.bands) for page in pages]
    samples = _in_unit_range(slices[0] if page_count == 1 else np.stack(slices))
    colours = 1 if image.bands < 3 else 3
    is_bilevel = _field(image, "bits-per-sample") == 1 and image.bands == 1
    return Picture(
        pixels=samples[..., :colours],
        alpha=samples[..., colours:] if image.bands > colours else None,
        bits=1 if is_bilevel and not _field(image, "palette") else bits,
        channel_axis=None if image.bands == 1 else -1,
        profile=_field(image, "icc-profile-data"),
        pixels_per_mm=(pages[0].xres, pages[0].yres),
        metadata=metadata,
        has_palette=bool(_field(image, "palette")),
    )


def _as_srgb(image: Any) -> Any:
    """CMYK goes through the file's own profile, if it has one; that then no longer applies."""
    converted = image.colourspace("rgb16" if image.format == "ushort" else "srgb").copy()
    if converted.get_typeof("icc-profile-data"):
        converted.remove("icc-profile-data")
    return converted
