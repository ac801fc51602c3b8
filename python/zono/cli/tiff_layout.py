"""Refuses the TIFF files whose layout libvips would take for another."""

import logging
import math
import struct
from typing import Any, BinaryIO

import tifffile

# It logs what it finds odd. Whether the file is damaged is for libvips to say.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)

_ALPHA = (tifffile.EXTRASAMPLE.ASSOCALPHA, tifffile.EXTRASAMPLE.UNASSALPHA)
_REMEDY = "save each as a TIFF of its own, or all as a .npy"


def check_layout(file: BinaryIO) -> bool:
    """libvips takes each page for a slice, and a second or a fourth band for alpha.

    Returns whether the file has a palette, which libvips does not tell.
    """
    file.seek(0)
    try:
        with tifffile.TiffFile(file, name="image.tif", _multifile=False) as tiff:
            cause = _fault_of_bands(tiff.pages.first) or _fault_of_pages(tiff)
            has_palette = tiff.pages.first.photometric == tifffile.PHOTOMETRIC.PALETTE
    except (
        ValueError,
        LookupError,
        TypeError,
        ArithmeticError,
        RuntimeError,
        struct.error,
    ) as error:
        raise ValueError(f"is damaged, cut short or not a TIFF file ({error})") from None
    if cause is not None:
        raise ValueError(cause)
    return bool(has_palette)


def _fault_of_bands(page: Any) -> str | None:
    bands = page.samplesperpixel
    has_inks = page.photometric == tifffile.PHOTOMETRIC.SEPARATED
    is_last_alpha = bool(page.extrasamples) and page.extrasamples[-1] in _ALPHA
    if bands in ((5,) if has_inks else (2, 4)) and not is_last_alpha:
        return f"has {bands} bands, and the last would be taken for alpha: {_REMEDY}"
    return None


def _fault_of_pages(tiff: Any) -> str | None:
    directories = len(tiff.pages)
    if tiff.is_ome and len(tiff.series) > 1:
        return f"has {len(tiff.series)} images, whose pages would be taken for slices: {_REMEDY}"
    extents = _extents_across_pages(tiff)
    pages = math.prod(extent for _, extent in extents)
    slices = pages * tiff.pages.first.imagedepth
    if channels := next((extent for axis, extent in extents if axis in "CS"), None):
        return f"has {channels} channels as pages, which would be taken for slices: {_REMEDY}"
    if len(extents) > 1:
        shape = " x ".join(str(extent) for _, extent in extents)
        return f"has {shape} pages, such as frames of slices, that would be one stack: {_REMEDY}"
    if slices > directories:
        return (
            f"has {slices} slices but {directories} "
            f"{'directory' if directories == 1 else 'directories'}, so slices would be lost: "
            "save it with a directory for each, or as a .npy"
        )
    return None


def _extents_across_pages(tiff: Any) -> list[tuple[str, int]]:
    """The axes that the file declares beyond those of a page."""
    if tiff.is_imagej:
        stated = tiff.imagej_metadata
        names = {"T": "frames", "Z": "slices", "C": "channels"}
        if tiff.pages.first.samplesperpixel > 1 and stated.get("images", 1) == math.prod(
            stated.get(name, 1) for name in ("frames", "slices")
        ):
            del names["C"]  # They are the bands of each page.
        extents = [(axis, int(stated.get(name, 1))) for axis, name in names.items()]
        if all(extent == 1 for _, extent in extents):
            extents = [("Z", int(stated.get("images", 1)))]
    else:
        series = tiff.series[0]
        extents = list(zip(series.axes, series.shape, strict=True))
        within_page = math.prod(series.keyframe.shape)
        while within_page > 1 and extents:
            within_page //= extents.pop()[1]
    return [(axis, extent) for axis, extent in extents if extent > 1]
