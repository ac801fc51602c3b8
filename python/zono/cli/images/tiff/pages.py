"""The directories of a TIFF and their pixels, none of which may be missing."""

import contextlib
import logging
import math
import operator
import os
import struct
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from zono import _zono
from zono.cli.images.orientation import as_stored
from zono.cli.images.reading import RefusalError, require_few_pixels

Page = Any

_NO_IMAGE = tifffile.FILETYPE.REDUCEDIMAGE | tifffile.FILETYPE.MASK
_JPEGS = (tifffile.COMPRESSION.JPEG, tifffile.COMPRESSION.JPEG_LOSSY, tifffile.COMPRESSION.ALT_JPEG)
_FAXES = (
    tifffile.COMPRESSION.CCITTRLE,
    tifffile.COMPRESSION.CCITTFAX3,
    tifffile.COMPRESSION.CCITTFAX4,
)

# What tifffile and its codecs raise for bytes that make no sense.
_FAULTS = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    LookupError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
    struct.error,
    tifffile.TiffFileError,
)


class _Log(logging.Handler):
    """tifffile pads a strip that decodes to too few samples, and says so only here."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.errors: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.errors.append(record.getMessage())


_log = _Log()
logging.getLogger("tifffile").addHandler(_log)
logging.getLogger("tifffile").propagate = False


@contextlib.contextmanager
def opening(path: Path) -> Iterator["Pages"]:
    # With no path and no series of several files, tifffile can open no other.
    alone = {"name": "image.tif", "_multifile": False, "is_mmstack": False, "is_ndtiff": False}
    try:
        with path.open("rb") as file, tifffile.TiffFile(file, **alone) as tiff:
            yield Pages(tiff)
    except RefusalError:
        raise
    except NotImplementedError as error:
        raise RefusalError(f"is a kind of TIFF that cannot be read ({error})") from None
    except _FAULTS as error:
        raise ValueError(f"is damaged, cut short or not a TIFF file ({error})") from None


@contextlib.contextmanager
def decoding(size: int) -> Iterator[None]:
    """Around decoding so many bytes."""
    _zono.require_room(2 * size)
    _log.errors.clear()
    yield
    if _log.errors:
        raise ValueError(_log.errors[0])


class Pages:
    """Each is parsed when it is first asked for, as that takes longer than reading a small one."""

    def __init__(self, tiff: Any) -> None:
        self.tiff = tiff
        self._size = tiff.filehandle.size
        self._entries = self._walk()
        self._offsets = list(self._entries)
        self._parsed: dict[int, Page] = {}

    def _walk(self) -> dict[int, int]:
        """The offset of each directory, and the number of its entries."""
        form, file = self.tiff.tiff, self.tiff.filehandle
        entries: dict[int, int] = {}
        offset = self.tiff.pages.first.offset
        while offset != 0:
            if offset in entries or offset >= self._size:
                raise ValueError(f"page {len(entries) + 1} is missing")
            file.seek(offset)
            (entries[offset],) = struct.unpack(form.tagnoformat, file.read(form.tagnosize))
            file.seek(min(entries[offset] * form.tagsize, self._size), os.SEEK_CUR)
            (offset,) = struct.unpack(form.offsetformat, file.read(form.offsetsize))
        return entries

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, index: int) -> Page:
        if index not in self._parsed:
            self.tiff.filehandle.seek(self._offsets[index])
            page = self._parsed[index] = tifffile.TiffPage(self.tiff, index)
            ends = map(operator.add, page.dataoffsets, page.databytecounts)
            if max(ends, default=0) > self._size or self._has_lost_tags(page):
                raise ValueError(f"a part of page {index + 1} lies past the end")
        return self._parsed[index]

    def _has_lost_tags(self, page: Page) -> bool:
        """tifffile skips a tag whose value is not in the file. Only unknown ones may go."""
        form, file = self.tiff.tiff, self.tiff.filehandle
        if len(page.tags) == (count := self._entries[page.offset]):
            return False
        file.seek(page.offset + form.tagnosize)
        entries = np.frombuffer(file.read(count * form.tagsize), f"{self.tiff.byteorder}u2")
        codes = entries[:: form.tagsize // 2].tolist()
        return any(code in tifffile.TIFF.TAGS and code not in page.tags for code in codes)

    @cached_property
    def first(self) -> Page:
        """Of those that are no thumbnails or masks, unless all are."""
        images = (self[index] for index in range(len(self)) if _is_image(self[index]))
        page = next(images, self[0])
        if page.dtype is None or page.dtype.kind not in "biuf":
            raise RefusalError(
                f"holds {page.dtype or 'samples of no known type'}, not real numbers"
            )
        if page.compression not in _FAXES and page.compression not in tifffile.TIFF.DECOMPRESSORS:
            raise NotImplementedError(f"its compression is {page.compression!r}")
        if page.size == 0:
            raise ValueError("its page has no pixels")
        require_few_pixels(*_extents_of(page))
        require_few_pixels(page.tilewidth, page.tilelength, page.tiledepth)
        return page

    def require_few(self, count: int) -> None:
        """Of pages like the first."""
        require_few_pixels(*_extents_of(self.first), count)

    @cached_property
    def images(self) -> Sequence[int]:
        """The directories that are no thumbnails or masks."""
        if _is_image(self[len(self) - 1]) and _is_image(self[min(1, len(self) - 1)]):
            self.require_few(len(self))
        return [index for index in range(len(self)) if _is_image(self[index])] or [0]

    def read(self, directories: Sequence[int]) -> NDArray[Any]:
        """(pages, *first.shape)"""
        self.require_few(len(directories))
        for index in directories:
            _require_alike(self.first, self[index])
        with decoding(len(directories) * self.first.nbytes):
            if self._is_run(directories, checked=range(len(directories))):
                return self._read_run(len(directories))
            samples = np.empty((len(directories), *self.first.shape), self.first.dtype)
            for place, index in enumerate(directories):
                samples[place] = self._decode(self[index])
            return samples

    def _decode(self, page: Page) -> NDArray[Any]:
        if not _is_for_libtiff(page):
            _require_all_segments(page)
            is_fax = page.compression in _FAXES
            return self._decode_fax(page) if is_fax else np.asarray(page.asarray())
        import imagecodecs

        contents = self.tiff.filehandle.memmap_array("u1", (self._size,))
        colours = imagecodecs.tiff_decode(contents, page.index, asrgb=True)[..., :3]
        # It has mirrored the page, but never exchanges the axes.
        stored = as_stored(colours, (page.tags.valueof("Orientation", 1) - 1) % 4 + 1)
        return np.moveaxis(stored, -1, page.axes.index("S"))

    @cached_property
    def _in_pillow(self) -> Any:
        from PIL import Image, TiffImagePlugin

        Image.MAX_IMAGE_PIXELS = None  # Our own limit has been checked.
        self.tiff.filehandle.seek(0)
        return TiffImagePlugin.TiffImageFile(self.tiff.filehandle)

    def _decode_fax(self, page: Page) -> NDArray[Any]:
        """No imagecodecs that runs with NumPy 1.26 can."""
        try:
            self._in_pillow.seek(page.index)
            orientation = self._in_pillow.getexif().get(274, 1)  # Pillow applies it.
            is_white = np.asarray(self._in_pillow) != 0
        except OSError as error:
            raise ValueError(error) from None
        bits = is_white ^ (page.photometric == tifffile.PHOTOMETRIC.MINISWHITE)
        return as_stored(bits[..., None], orientation)[..., 0]

    def read_declared(self, count: int) -> NDArray[Any]:
        """So many pages in their order, which the description vouches to be alike."""
        self.require_few(count)
        if len(self) == count > 1 and self._is_run(range(count), checked=(0, 1, count - 1)):
            with decoding(count * self.first.nbytes):
                return self._read_run(count)
        if len(self.images) == 1 < count and self._has_room_for_run(count):
            with decoding(count * self.first.nbytes):
                return self._read_run(count)
        if len(self.images) != count:
            raise ValueError(f"it describes {count} pages, but has {len(self.images)}")
        return self.read(self.images)

    def _is_run(self, directories: Sequence[int], checked: Sequence[int]) -> bool:
        """Whether their samples follow one another as they are to lie in memory."""
        start, size = self.first.dataoffsets[0], self.first.nbytes
        pages = ((place, self[directories[place]]) for place in checked)
        return self._has_room_for_run(len(directories)) and all(
            page.is_final
            and page.shape == self.first.shape
            and page.dataoffsets[0] == start + place * size
            for place, page in pages
        )

    def _has_room_for_run(self, count: int) -> bool:
        start = self.first.dataoffsets[0]
        end = self.first.offset if self.first.offset > start else self._size
        is_plain = self.first.is_final and not _is_for_libtiff(self.first)
        return bool(is_plain and start + count * self.first.nbytes <= end)

    def _read_run(self, count: int) -> NDArray[Any]:
        first, file = self.first, self.tiff.filehandle
        file.seek(first.dataoffsets[0])
        samples = file.read_array(self.tiff.byteorder + first.dtype.char, count * first.size)
        return np.reshape(samples, (count, *first.shape))


def _is_image(page: Page) -> bool:
    return not page.subfiletype & _NO_IMAGE


def _is_for_libtiff(page: Page) -> bool:
    """tifffile turns luma and chroma into RGB only in today's JPEG."""
    is_jpeg = page.compression in _JPEGS and page.axes.endswith("S")
    return bool(page.photometric == tifffile.PHOTOMETRIC.YCBCR and not is_jpeg)


def _require_all_segments(page: Page) -> None:
    """tifffile fills in a lost strip or tile. One left out on purpose has no offset either."""
    segments = list(zip(page.dataoffsets, page.databytecounts, strict=False))
    is_lost = any((offset == 0) != (size == 0) for offset, size in segments)
    if not page.is_contiguous and (is_lost or len(segments) < math.prod(page.chunked)):
        raise ValueError(f"a part of page {page.index + 1} is missing")


def _extents_of(page: Page) -> list[int]:
    return [page.imagewidth, page.imagelength, *[page.imagedepth] * (page.imagedepth > 1)]


def _require_alike(first: Page, page: Page) -> None:
    def kind(of: Page) -> tuple[Any, ...]:
        return of.shape, of.dtype, of.bitspersample, of.photometric, of.tags.valueof(274, 1)

    if _extents_of(page) != _extents_of(first):
        sizes = " and ".join(" x ".join(map(str, _extents_of(one))) for one in (first, page))
        cause = f"has pages of unequal size, {sizes}"
    elif kind(page) != kind(first):
        cause = "has pages of unequal type, channels or orientation"
    else:
        return
    raise RefusalError(f"{cause}: save each as a file of its own")
