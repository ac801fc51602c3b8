"""From a picture to a TIFF."""

from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tifffile
from numpy.typing import NDArray
from tifffile import DATATYPE, EXTRASAMPLE, PHOTOMETRIC, RESUNIT

from zono.cli.images.orientation import as_stored
from zono.cli.images.picture import Picture
from zono.cli.images.tiff.header import Tag, TiffHeader
from zono.cli.images.tiff.layout import Layout
from zono.cli.images.writing import ends_in_alpha, require_no_affine, stays_bilevel, warn_of_losses

_ORIENTATION, _COLOUR_MAP, _XMP = 274, 320, 700
_MOST_CLASSIC_BYTES = 2**32 - 2**28
_MOST_SAMPLES = 2**16 - 1


def require_writable(picture: Picture, path: Path) -> None:
    require_no_affine(picture)
    if len(picture.space) not in (2, 3) or picture.channels > _MOST_SAMPLES:
        raise ValueError(f"TIFF cannot hold the shape {picture.pixels.shape}: use .npy")


def write(picture: Picture, path: Path, file: BinaryIO) -> None:
    header = picture.header if isinstance(picture.header, TiffHeader) else _new_header(picture)
    samples = picture.samples()
    if picture.alpha is not None and header.alpha_place not in (None, picture.channels):
        samples = np.insert(samples[..., :-1], header.alpha_place, samples[..., -1], axis=-1)
    if stays_bilevel(picture, samples, path):
        samples = samples > 0
    layout, samples = header.layout.restored(as_stored(samples, header.orientation))
    page_shape = layout.stored()[1][-len(layout.page_axes()) :]
    metadata = picture.metadata.for_copy()
    tifffile.imwrite(
        file,
        samples.reshape(-1, *page_shape),
        byteorder=header.byte_order,
        bigtiff=samples.nbytes > _MOST_CLASSIC_BYTES,
        compression="adobe_deflate" if header.is_compressed else None,
        description=header.description.text(layout, samples.dtype),
        metadata=None,
        software="Zono",
        resolution=header.resolution,
        resolutionunit=header.resolution_unit if header.resolution else None,
        iccprofile=picture.profile,
        extratags=_tags(header, metadata.xmp),
        **_meaning_of_samples(picture, header, layout, samples.dtype),
    )
    is_clear = picture.palette is not None and bool(picture.palette.alpha.strip(b"\xff"))
    losses = replace(metadata, xmp=b"").contents() + ["palette's transparency"] * is_clear
    warn_of_losses(path, losses)


def _new_header(picture: Picture) -> TiffHeader:
    axes = "T" * picture.frame_axes + "IYXS"[3 - len(picture.space) :]
    # Extents of 1 would drop their axes.
    layout = Layout.of(axes, (2,) * len(axes))
    resolution = picture.dots_per_inch() if picture.pixels_per_mm else None
    return TiffHeader(layout, resolution=resolution, resolution_unit=RESUNIT.INCH)


def _tags(header: TiffHeader, xmp: bytes) -> list[Tag]:
    tags = list(header.tags)
    if header.orientation != 1:
        tags.append((_ORIENTATION, DATATYPE.SHORT, 1, header.orientation, False))
    if header.lut is not None and header.photometric != PHOTOMETRIC.PALETTE:
        tags.append((_COLOUR_MAP, DATATYPE.SHORT, header.lut.size, header.lut.ravel(), False))
    if xmp:
        tags.append((_XMP, DATATYPE.BYTE, len(xmp), xmp, True))
    return tags


def _meaning_of_samples(
    picture: Picture, header: TiffHeader, layout: Layout, dtype: np.dtype[Any]
) -> dict[str, Any]:
    """tifffile's arguments for it."""
    lut = header.lut if header.photometric == PHOTOMETRIC.PALETTE else None
    if (colours := lut if picture.palette is None else picture.palette.colours.T) is not None:
        return {"photometric": PHOTOMETRIC.PALETTE, "colormap": _padded(colours, dtype)}
    if (axes := layout.page_axes()) == "YX":
        is_inverted = header.photometric == PHOTOMETRIC.MINISWHITE
        return {"photometric": PHOTOMETRIC.MINISWHITE if is_inverted else PHOTOMETRIC.MINISBLACK}
    count, has_alpha = layout.extent("S"), ends_in_alpha(picture)
    usual = PHOTOMETRIC.RGB if count - has_alpha == 3 else PHOTOMETRIC.MINISBLACK
    photometric = usual if header.photometric is None else header.photometric
    kinds = [EXTRASAMPLE.UNSPECIFIED] * count
    if has_alpha:
        kinds[header.alpha_place or -1] = EXTRASAMPLE.UNASSALPHA
    return {
        "photometric": photometric,
        "planarconfig": "contig" if axes == "YXS" else "separate",
        "extrasamples": kinds[3 if photometric == PHOTOMETRIC.RGB else 1 :],
    }


def _padded(colours: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[np.uint16]:
    """With an entry for every sample."""
    colour_map = np.zeros((3, 2 ** (8 * dtype.itemsize)), np.uint16)
    colour_map[:, : colours.shape[1]] = colours
    return colour_map
