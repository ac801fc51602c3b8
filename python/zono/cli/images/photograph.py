"""PNG and JPEG, through libvips."""

from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyvips
from numpy.typing import NDArray

from zono import _zono
from zono.cli.conduct import warn
from zono.cli.images import containers
from zono.cli.images.encoding import Encoding
from zono.cli.images.formats import JPEG, PNG, Format, format_of
from zono.cli.images.metadata import Metadata
from zono.cli.images.orientation import exchanges_axes, upright
from zono.cli.images.picture import Picture
from zono.cli.images.reading import Reading, require_few_pixels
from zono.cli.images.vips import PROFILE, as_srgb, to_vips, vips_errors
from zono.cli.images.writing import (
    ends_in_alpha,
    require_no_affine,
    stays_bilevel,
    warn_of_depth,
    warn_of_losses,
)

_MAX_JPEG_SIDE = 65500
_JPEG_QUALITY = 95


def read(path: Path, reading: Reading) -> Picture:
    # libvips moves the position of its descriptor, so the headers are read through another.
    with path.open("rb") as file, path.open("rb") as headers:
        true_format = _true_format(headers, format_of(path))
        with vips_errors(f"is damaged, cut short or not a {true_format.name} file"):
            image = _load(file.fileno(), true_format)
            require_few_pixels(image.width, image.height)
            metadata = _read_metadata(headers, true_format)
            picture = _from_vips(image, metadata)
        if reading.keeps_indices and _field(image, "palette"):
            from zono.cli.images.png_palette import read_indices

            indices, palette = read_indices(headers)
            picture = replace(picture, pixels=indices, alpha=None, palette=palette)
    # libvips misses the EXIF of a PNG that has it after the pixels.
    orientation = metadata.orientation() or _field(image, "orientation", 1)
    return replace(
        picture,
        pixels=upright(picture.pixels, orientation),
        alpha=None if picture.alpha is None else upright(picture.alpha, orientation),
        pixels_per_mm=(image.xres, image.yres)[:: -1 if exchanges_axes(orientation) else 1],
        is_lossy=true_format.is_lossy,
    )


def _true_format(file: BinaryIO, stated: Format) -> Format:
    """Browsers and phones save PNG and JPEG under each other's extension."""
    start = file.read(len(containers.PNG_SIGNATURE))
    if start.startswith(containers.JPEG_SIGNATURE):
        return JPEG
    return PNG if start == containers.PNG_SIGNATURE else stated


def _load(descriptor: int, true_format: Format) -> Any:
    """By descriptor, since libvips reads options out of a name with brackets."""
    source = pyvips.Source.new_from_descriptor(descriptor)
    load = pyvips.Image.pngload_source if true_format == PNG else pyvips.Image.jpegload_source
    # Only the header is read here, and the pixels when they are asked for.
    return load(source, fail_on="error", memory=True)


def _read_metadata(file: BinaryIO, true_format: Format) -> Metadata:
    if true_format == JPEG:
        return containers.read_jpeg_metadata(file)
    if (frames := containers.count_png_frames(file)) > 1:
        raise ValueError(f"is an animation of {frames} frames: save each as a file of its own")
    return containers.read_png_metadata(file)


def _field(image: Any, name: str, default: Any = None) -> Any:
    return image.get(name) if image.get_typeof(name) else default


def _from_vips(image: Any, metadata: Metadata) -> Picture:
    bits = 16 if image.format == "ushort" else 8
    if image.interpretation == "cmyk":
        image = as_srgb(image, bits)
    _zono.require_room(2 * image.width * image.height * image.bands * bits // 8)
    samples = image.numpy().reshape(image.height, image.width, image.bands)
    colours = 1 if image.bands < 3 else 3
    has_one_bit = _field(image, "bits-per-sample") == 1 and not _field(image, "palette")
    return Picture(
        pixels=samples[..., :colours],
        encoding=Encoding.of(bool if has_one_bit and image.bands == 1 else samples.dtype),
        alpha=samples[..., colours:] if image.bands > colours else None,
        profile=_field(image, PROFILE),
        metadata=metadata,
    )


def require_writable(picture: Picture, path: Path) -> None:
    name = format_of(path).name
    require_no_affine(picture)
    if picture.frames or len(picture.space) == 3:
        pages = " x ".join(map(str, picture.grid[:-2]))
        raise ValueError(f"{name} cannot hold {pages} pages: use .tif or .npy")
    if len(picture.space) != 2:
        raise ValueError(f"{name} cannot hold the shape {picture.pixels.shape}: use .npy")
    colours = picture.channels - (picture.alpha is None and ends_in_alpha(picture))
    if colours not in (1, 3):
        raise ValueError(f"{name} cannot hold {picture.channels} channels: use .tif or .npy")
    if format_of(path) == JPEG and max(picture.space) > _MAX_JPEG_SIDE:
        raise ValueError(f"JPEG cannot hold more than {_MAX_JPEG_SIDE} pixels a side")
    if not _has_shades(picture):
        low, high = _range_of(picture)
        # A little beyond black and white is overshoot. This much means other units.
        if low < -1 or high > 2:
            raise ValueError(
                f"{name} holds values from 0 to 1, but the image's range is "
                f"{low:g} to {high:g}: scale it, or write a .tif or .npy"
            )


def _has_shades(picture: Picture) -> bool:
    return picture.encoding.dtype in (np.uint8, np.uint16)


def _range_of(picture: Picture) -> tuple[float, float]:
    parts = [part for part in (picture.values(), picture.opacity()) if part is not None]
    return (
        min(np.min(part, where=np.isfinite(part), initial=np.inf) for part in parts),
        max(np.max(part, where=np.isfinite(part), initial=-np.inf) for part in parts),
    )


def write(picture: Picture, path: Path, file: BinaryIO) -> None:
    target = format_of(path)
    _zono.require_room(2 * picture.pixels.nbytes)
    if picture.pixels.dtype.kind == "f" and np.isnan(picture.pixels).any():
        raise ValueError(f"{target.name} cannot hold the holes that remain: use .tif or .npy")
    samples = _at_depth(picture, 8 if target == JPEG else 16, path).samples()
    if target == JPEG and ends_in_alpha(picture):
        warn(path, "JPEG cannot keep the alpha channel")
        samples = samples[..., :-1]
    metadata = picture.metadata.for_copy()
    with vips_errors(f"cannot be written as {target.name}"):
        if target == JPEG:
            encoded = _as_vips(samples, picture).jpegsave_buffer(Q=_JPEG_QUALITY, keep="icc")
            lost = containers.write_jpeg(encoded, metadata, picture.dots_per_inch(), file)
        else:
            lost = containers.write_png(_encode_png(samples, picture, path), metadata, file)
    geometry = [] if picture.header is None else picture.header.geometry()
    warn_of_losses(path, lost.contents() + geometry)


def _at_depth(picture: Picture, most_bits: int, path: Path) -> Picture:
    dtype = picture.encoding.dtype
    if picture.encoding.is_bilevel and most_bits == 8:
        warn_of_depth(path, "1-bit", 8)
    if _has_shades(picture) and 8 * dtype.itemsize <= most_bits:
        return picture
    low, high = _range_of(picture)
    warn_of_depth(
        path,
        "floating-point" if dtype.kind == "f" else f"{8 * dtype.itemsize}-bit",
        most_bits,
        ", clipped to the range from 0 to 1" if low < -1e-4 or high > 1 + 1e-4 else "",
    )
    return replace(
        picture,
        pixels=picture.values(),
        alpha=picture.opacity(),
        encoding=Encoding.of(f"uint{most_bits}"),
        no_data=None,
    )


def _encode_png(samples: NDArray[Any], picture: Picture, path: Path) -> Any:
    if picture.palette is not None and samples.dtype == np.uint8:
        from zono.cli.images.png_palette import encode_indices

        return encode_indices(samples, picture.palette, picture)
    bits = 1 if stays_bilevel(picture, samples, path) else 8 * samples.itemsize
    return _as_vips(samples, picture).pngsave_buffer(bitdepth=bits, keep="icc")


def _as_vips(samples: NDArray[Any], picture: Picture) -> Any:
    grey, colour = ("grey16", "rgb16") if samples.dtype == np.uint16 else ("b-w", "srgb")
    image = to_vips(samples, grey if samples.shape[-1] < 3 else colour, picture.profile)
    xres, yres = picture.pixels_per_mm or (image.xres, image.yres)
    return image.copy(xres=xres, yres=yres)
