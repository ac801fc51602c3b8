"""From a TIFF to a picture."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, PHOTOMETRIC, RESUNIT

from zono.cli.images.encoding import Encoding
from zono.cli.images.metadata import Metadata
from zono.cli.images.orientation import exchanges_axes, upright
from zono.cli.images.picture import Palette, Picture, voxel_size_of
from zono.cli.images.reading import Reading, RefusalError
from zono.cli.images.tiff import colours
from zono.cli.images.tiff.description import Description, Plain
from zono.cli.images.tiff.header import ABOUT_VALUES, GEOREFERENCING, NO_DATA, TiffHeader
from zono.cli.images.tiff.imagej import ImageJ
from zono.cli.images.tiff.layout import Layout
from zono.cli.images.tiff.ome import Ome
from zono.cli.images.tiff.pages import Page, Pages, opening

_MILLIMETRES = {RESUNIT.INCH: 25.4, RESUNIT.CENTIMETER: 10.0}
_WITHOUT_PROFILE = (PHOTOMETRIC.SEPARATED, PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB)


def read(path: Path, reading: Reading) -> Picture:
    with opening(path) as pages:
        page = pages.first
        description = _description_of(page)
        stack = description.read(pages)
        layout = stack.layout
        if reading.channel_axis is None:
            layout = layout.with_channels_as_slices()
        header = _header_of(page, layout, description)
        samples = layout.arranged(stack.samples)
        if stack.has_own_pages and not layout.has_sliced_samples:
            picture = _interpreted(pages, samples, header, reading)
        else:
            picture = Picture(colours.as_values(page, samples).samples, Encoding.of(samples.dtype))
            picture = replace(picture, header=header, no_data=_no_data(page, samples))
        return _placed(replace(picture, frame_axes=layout.frame_axes), page)


def _description_of(page: Page) -> Description:
    if page.is_ome:
        return Ome.of(page)
    return ImageJ.of(page) if page.description.startswith("ImageJ=") else Plain.of(page)


def _header_of(page: Page, layout: Layout, description: Description) -> TiffHeader:
    resolution = tuple(page.tags.valueof(name) for name in ("XResolution", "YResolution"))
    is_stated = all(isinstance(ratio, tuple) and min(ratio) > 0 for ratio in resolution)
    kept = (tag for tag in page.tags if tag.code in GEOREFERENCING + ABOUT_VALUES)
    return TiffHeader(
        layout,
        description,
        byte_order=page.parent.byteorder,
        is_compressed=page.compression != COMPRESSION.NONE,
        resolution=(resolution[0][:2], resolution[1][:2]) if is_stated else None,
        resolution_unit=page.resolutionunit if page.resolutionunit in set(RESUNIT) else None,
        tags=tuple(tag.astuple() for tag in kept),
    )


def _interpreted(
    pages: Pages, samples: NDArray[Any], header: TiffHeader, reading: Reading
) -> Picture:
    """By what the pages' tags say about their samples."""
    page, channel_pages = pages.first, header.layout.channel_pages
    has_palette = page.photometric == PHOTOMETRIC.PALETTE
    is_indexed = has_palette and reading.keeps_indices and samples.shape[-1] == 1
    is_for_display = header.description.has_luts and page.samplesperpixel == 1
    if has_palette and not is_for_display:
        _require_one_palette(pages)
    interpret = colours.as_values if is_indexed or is_for_display else colours.as_shown
    shown = interpret(page, samples.reshape(*samples.shape[:-1], channel_pages, -1))
    pixels = shown.samples.reshape(*samples.shape[:-1], -1)

    alpha, place = None, colours.alpha_place(page, pixels.shape[-1]) if channel_pages == 1 else None
    if place is not None:
        pixels, alpha = np.delete(pixels, place, axis=-1), pixels[..., [place]]
        pixels = colours.unmultiplied(page, pixels, alpha)
    is_bilevel = samples.dtype == bool and not has_palette
    encoding = Encoding.of(bool if is_bilevel else pixels.dtype)
    no_data = _no_data(page, samples)
    if no_data is not None and shown.is_converted:  # The mark has gone, and alpha stands in.
        is_present = (samples != no_data).any(axis=-1, keepdims=True)
        alpha = is_present * (pixels.dtype.type(encoding.unit) if alpha is None else alpha)
        no_data, header = None, replace(header, tags=_without_no_data(header))
    lut = page.colormap if is_for_display else None
    return Picture(
        pixels,
        encoding,
        alpha=alpha,
        no_data=no_data,
        palette=Palette(page.colormap.T) if is_indexed else None,
        header=replace(header, photometric=shown.photometric, alpha_place=place, lut=lut),
    )


def _without_no_data(header: TiffHeader) -> tuple[Any, ...]:
    return tuple(tag for tag in header.tags if tag[0] != NO_DATA)


def _require_one_palette(pages: Pages) -> None:
    if any(not np.array_equal(pages[at].colormap, pages.first.colormap) for at in pages.images):
        raise RefusalError("has pages with different palettes: save it as RGB")


def _no_data(page: Page, samples: NDArray[Any]) -> float | None:
    """None unless a sample can be it."""
    text = str(page.tags.valueof(NO_DATA, "")).strip().replace(",", ".")
    try:
        mark = int(text) if text.lstrip("-").isdecimal() else float(text)
    except ValueError:
        return None
    if samples.dtype.kind in "iu":
        limits = np.iinfo(samples.dtype)
        return int(mark) if limits.min <= mark <= limits.max and mark % 1 == 0 else None
    if samples.dtype.kind != "f" or math.isnan(mark):
        return None
    # The greatest number is often written with six digits.
    extreme = math.copysign(np.finfo(samples.dtype).max, mark)
    if math.isclose(mark, extreme, rel_tol=1e-5) and (samples == extreme).any():
        return extreme
    with np.errstate(over="ignore"):
        return float(samples.dtype.type(mark))


def _placed(picture: Picture, page: Page) -> Picture:
    """Upright, with its sizes and all else that a page says."""
    header = picture.header
    assert isinstance(header, TiffHeader)
    orientation = int(page.tags.valueof("Orientation", 1))
    sizes = header.description.voxel_size(page)
    header = replace(header, has_voxel_size=any(size != 1 for size in sizes.values()))
    plane = "XY" if exchanges_axes(orientation) else "YX"
    pixels_per_mm = None
    if header.resolution is not None and page.resolutionunit in _MILLIMETRES:
        across, down = (pixels / length for pixels, length in header.resolution)
        unit = _MILLIMETRES[page.resolutionunit]
        pixels_per_mm = (across / unit, down / unit)[:: -1 if plane == "XY" else 1]
    if "georeferencing" in header.geometry():
        header = replace(header, orientation=orientation)
    elif plane == "XY":
        resolution = header.resolution and header.resolution[::-1]
        header = replace(header, resolution=resolution, description=header.description.transposed())
    pixels = upright(picture.pixels, orientation)
    space = pixels.shape[picture.frame_axes : -1]
    xmp = page.tags.get("XMP")
    return replace(
        picture,
        pixels=pixels,
        alpha=None if picture.alpha is None else upright(picture.alpha, orientation),
        voxel_size=voxel_size_of([sizes.get(axis) for axis in f"Z{plane}"[-len(space) :]], space),
        is_lossy=page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG),
        profile=None if page.photometric in _WITHOUT_PROFILE else page.iccprofile,
        pixels_per_mm=pixels_per_mm,
        metadata=Metadata(
            xmp=b"" if xmp is None else xmp.astuple()[3],
            unreadable=("EXIF",) * ("ExifTag" in page.tags),
        ),
        header=header,
    )
