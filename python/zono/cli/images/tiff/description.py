"""What a TIFF's pages mean together, if tifffile, a microscope or nothing describes them."""

import json
import math
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from zono.cli.images.reading import RefusalError
from zono.cli.images.tiff.layout import UNDECLARED, Layout
from zono.cli.images.tiff.pages import Page, Pages, decoding

# Their makers keep the axes, or the other planes, in private tags that tifffile knows.
_MAKERS = ("lsm", "stk", "fluoview", "nih", "sis", "scanimage", "svs", "qpi", "bif", "philips")

_METRES = {
    **dict.fromkeys(["µm", "μm", "\\u00B5m", "um", "micron", "microns"], 1e-6),
    **{"pm": 1e-12, "Å": 1e-10, "nm": 1e-9, "mm": 1e-3, "cm": 1e-2, "dm": 1e-1, "m": 1.0},
    **dict.fromkeys(["in", "inch"], 0.0254),
}


@dataclass(frozen=True)
class Stack:
    layout: Layout
    samples: NDArray[Any]

    has_own_pages: bool = True
    """Else the description has other axes than the pages, whose tags then say nothing."""


class Description(Protocol):
    @property
    def has_luts(self) -> bool:
        """Whether a palette, or white for zero, is only for display."""

    def read(self, pages: Pages) -> Stack: ...

    def voxel_size(self, page: Page) -> dict[str, float]:
        """By the axis's letter, in one unit."""

    def for_map(self) -> Self:
        """Without what describes the values."""

    def transposed(self) -> Self:
        """With X and Y exchanged."""

    def text(self, layout: Layout, dtype: np.dtype[Any]) -> bytes | None:
        """For a file of these pages."""


def in_one_unit(sizes: dict[str, tuple[float, str]]) -> dict[str, float]:
    """In that of the first. A size whose unit cannot be converted is left out."""
    units = [unit for _, unit in sizes.values()]
    return {
        axis: size if unit == units[0] else size * (_METRES[unit] / _METRES[units[0]])
        for axis, (size, unit) in sizes.items()
        if unit == units[0] or {unit, units[0]} <= _METRES.keys()
    }


def stack_of(pages: Pages, axes: str, shape: tuple[int, ...], samples: NDArray[Any]) -> Stack:
    """`axes` and `shape` are those across the pages."""
    return Stack(Layout.of(axes + pages.first.axes, shape + pages.first.shape), samples)


def read_undeclared(pages: Pages) -> Stack:
    return stack_of(pages, "I", (len(pages.images),), pages.read(pages.images))


@dataclass(frozen=True)
class Plain:
    """tifffile's JSON, or any other text."""

    entries: dict[str, Any] = field(default_factory=dict)
    remark: bytes | None = None
    has_luts = False

    @classmethod
    def of(cls, page: Page) -> Self:
        text = page.shaped_description
        if text is not None and text.startswith("{"):
            return cls(json.loads(text))
        tag = page.tags.get("ImageDescription")
        is_remark = tag is not None and text is None and not _is_from_maker(page.parent)
        return cls(remark=tag.astuple()[3] if is_remark else None)

    def read(self, pages: Pages) -> Stack:
        if _is_from_maker(pages.tiff):
            return _read_series(pages)
        shape = tuple(map(int, self.entries.get("shape", ())))
        count, rest = divmod(math.prod(shape), pages.first.size)
        if not shape or rest != 0 or min(shape) < 1:  # A program that cropped it kept the text.
            return read_undeclared(pages)
        layout, has_own_pages = self._layout(pages.first, shape)
        if len(pages) > count and len(pages.images) > count:
            if set(layout.axes) - set(UNDECLARED + "ZYXS") or not has_own_pages:
                raise RefusalError(f"has several images with the axes {self.entries['axes']}")
            return read_undeclared(pages)
        return Stack(layout, pages.read_declared(count), has_own_pages)

    def _layout(self, page: Page, shape: tuple[int, ...]) -> tuple[Layout, bool]:
        across, within = len(shape), 1
        while within < page.size:
            across -= 1
            within *= shape[across]
        if within != page.size:
            raise ValueError(f"its pages of {page.shape} do not make the shape {shape}")
        axes = str(self.entries.get("axes", "")).upper()
        is_declared = len(axes) == len(shape) and axes.count("Y") == axes.count("X") == 1
        if not is_declared or axes.count("Z") > 1 or axes.count("S") > 1:
            return Layout.of("Q" * across + page.axes, shape[:across] + page.shape), True
        of_page = zip(axes[across:], shape[across:], strict=True)
        own = "".join(axis for axis, extent in of_page if extent > 1 and axis not in "YX")
        as_samples = axes[:across] + axes[across:].replace(own or "S", "S")
        if own in "CSQ" and Layout.of(as_samples, shape).stored()[0].endswith(page.axes):
            return Layout.of(as_samples, shape), True
        return Layout.of(axes, shape), False

    def voxel_size(self, page: Page) -> dict[str, float]:
        return {}

    def for_map(self) -> Self:
        return replace(self, entries={"axes": ""} if "axes" in self.entries else {}, remark=None)

    def transposed(self) -> Self:
        return replace(self, entries={**self.entries, "shape": ()}) if self.entries else self

    def text(self, layout: Layout, dtype: np.dtype[Any]) -> bytes | None:
        axes, shape = layout.stored()
        if not self.entries and axes.removesuffix(layout.page_axes()) in ("", *UNDECLARED):
            return self.remark
        entries = {name: value for name, value in self.entries.items() if name != "truncated"}
        is_reshaped = [n for n in entries.get("shape", ()) if n > 1] != [n for n in shape if n > 1]
        if is_reshaped or ("Z" in axes and "axes" not in entries):
            entries |= {"shape": shape, "axes": axes}
        return json.dumps({"shape": entries.get("shape") or shape} | entries).encode()


def _is_from_maker(tiff: Any) -> bool:
    return any(getattr(tiff, f"is_{maker}") for maker in _MAKERS)


def _read_series(pages: Pages) -> Stack:
    """The others are thumbnails and labels."""
    with decoding(0):
        series = pages.tiff.series[0]
    pages.require_few(series.size // pages.first.size)
    with decoding(series.nbytes):
        return Stack(Layout.of(series.axes, series.shape), series.asarray())
