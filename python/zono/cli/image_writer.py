"""The one writer of images. It keeps all that the format can, and warns about the rest."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyvips
from numpy.typing import NDArray

from zono import _zono
from zono.cli.conduct import Failure, blaming, warn
from zono.cli.containers import write_jpeg, write_png
from zono.cli.picture import FLOAT_BITS, Picture, format_of, vips_errors

_MOST_BITS = {"JPEG": 8, "PNG": 16, "TIFF": FLOAT_BITS}
_MAX_JPEG_SIDE = 65500
_JPEG_QUALITY = 95


def require_writable(picture: Picture, path: Path) -> None:
    """Refuse, before any work, a picture whose shape or values the format cannot hold."""
    require_room_for_shape(picture.pixels.shape, path)
    if picture.bits == FLOAT_BITS and format_of(path) in ("PNG", "JPEG"):
        parts = [part for part in (picture.pixels, picture.alpha) if part is not None]
        low = min(np.min(part, where=np.isfinite(part), initial=np.inf) for part in parts)
        high = max(np.max(part, where=np.isfinite(part), initial=-np.inf) for part in parts)
        # A little beyond black and white is overshoot. This much means other units.
        if low < -1 or high > 2:
            raise Failure(
                f"{path}: {format_of(path)} holds values from 0 to 1, but the image's range is "
                f"{low:g} to {high:g}: scale it, or write a .tif or .npy"
            )


def require_room_for_shape(shape: tuple[int, ...], path: Path) -> None:
    file_format = format_of(path)
    *spatial, channels = shape
    if file_format == "NumPy":
        return
    with blaming(path):
        if len(spatial) == 3 and file_format != "TIFF":
            raise ValueError(f"{file_format} cannot hold {spatial[0]} pages: use .tif or .npy")
        if len(spatial) not in (2, 3) or channels > 4:
            raise ValueError(f"{file_format} cannot hold the shape {shape}: use .npy")
        if file_format == "JPEG" and max(spatial) > _MAX_JPEG_SIDE:
            raise ValueError(f"JPEG cannot hold more than {_MAX_JPEG_SIDE} pixels a side")


def write_image(picture: Picture, path: Path, file: BinaryIO) -> None:
    """Write to `file` in the format that `path` names."""
    file_format = format_of(path)
    _zono.require_room(3 * picture.pixels.nbytes)
    samples, metadata = picture.pixels, picture.metadata.for_copy()
    if picture.alpha is not None:
        samples = np.concatenate([samples, picture.alpha], axis=-1)

    if file_format == "NumPy":
        warn_of_losses(path, ["colour profile"] * bool(picture.profile) + metadata.contents())
        axis = picture.channel_axis
        np.save(file, samples[..., 0] if axis is None else np.moveaxis(samples, -1, axis))
        return

    if file_format == "JPEG" and samples.shape[-1] in (2, 4):
        warn(path, "JPEG cannot keep the alpha channel")
        samples = samples[..., :-1]
    if file_format != "TIFF" and np.isnan(samples).any():
        raise Failure(f"{path}: {file_format} cannot hold the holes that remain: use .tif or .npy")
    bits = _choose_bits(picture.bits, samples, path)
    with vips_errors(f"cannot be written as {file_format}"):
        encoded = _encode(_as_vips(_quantized(samples, bits), picture), file_format, bits)
    if file_format == "TIFF":
        file.write(encoded)
    elif file_format == "PNG":
        metadata = write_png(encoded, metadata, file)
    else:
        metadata = write_jpeg(encoded, metadata, picture.dots_per_inch(), file)
    warn_of_losses(path, metadata.contents())


def warn_of_losses(path: Path, losses: Sequence[str]) -> None:
    if losses:
        warn(path, f"{path.suffix.lower()} cannot keep the {', '.join(losses)}")


def _choose_bits(wanted: int, samples: NDArray[Any], path: Path) -> int:
    file_format = format_of(path)
    bits = min(wanted, _MOST_BITS[file_format])
    if bits == 1 and (file_format == "JPEG" or not np.isin(_quantized(samples, 8), (0, 255)).all()):
        bits = 8
    if bits != wanted:
        depth = "floating-point" if wanted == FLOAT_BITS else f"{wanted}-bit"
        is_clipped = samples.min() < -1e-4 or samples.max() > 1 + 1e-4
        clipped = ", clipped to the range from 0 to 1" if is_clipped else ""
        warn(path, f"cannot keep the {depth} depth; written with {bits} bits{clipped}")
    return bits


def _quantized(samples: NDArray[Any], bits: int) -> NDArray[Any]:
    if bits == FLOAT_BITS:
        return samples.astype(np.float32, copy=False)
    dtype = np.uint16 if bits == 16 else np.uint8
    levels = samples.clip(0, 1)
    levels *= 65535 if bits == 16 else 255
    rounded: NDArray[Any] = np.rint(levels, out=levels).astype(dtype)
    return rounded


def _as_vips(samples: NDArray[Any], picture: Picture) -> Any:
    """Pages lie one below the other."""
    page_height, width, bands = samples.shape[-3:]
    grey, colour = ("grey16", "rgb16") if samples.dtype == np.uint16 else ("b-w", "srgb")
    image = pyvips.Image.new_from_array(np.ascontiguousarray(samples).reshape(-1, width, bands))
    xres, yres = picture.pixels_per_mm or (image.xres, image.yres)
    image = image.copy(interpretation=grey if bands < 3 else colour, xres=xres, yres=yres)
    if samples.ndim == 4:
        image.set_type(pyvips.GValue.gint_type, "page-height", page_height)
    if picture.profile is not None:
        image.set_type(pyvips.GValue.blob_type, "icc-profile-data", picture.profile)
    return image


def _encode(image: Any, file_format: str, bits: int) -> Any:
    if file_format == "JPEG":
        return image.jpegsave_buffer(Q=_JPEG_QUALITY, keep="icc")
    if file_format == "PNG":
        return image.pngsave_buffer(bitdepth=bits, keep="icc")
    is_big = image.width * image.height * image.bands * bits // 8 > 2**31
    return image.tiffsave_buffer(bigtiff=is_big, **{"bitdepth": 1} if bits == 1 else {})
