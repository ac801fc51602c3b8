"""ImageJ's description: lines of name=value."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import tifffile

from zono.cli.images.tiff.description import Stack, in_one_unit, read_undeclared, stack_of
from zono.cli.images.tiff.layout import UNDECLARED, Layout
from zono.cli.images.tiff.pages import Page, Pages

_COUNTS = {"T": "frames", "Z": "slices", "C": "channels"}
_GEOMETRY = (
    *("ImageJ", "hyperstack", "mode", "order", "finterval", "fps", "tunit"),
    *("unit", "yunit", "zunit", "spacing", "xorigin", "yorigin", "zorigin"),
)


@dataclass(frozen=True)
class ImageJ:
    entries: dict[str, str]
    """As Latin-1, which gives back any bytes."""

    has_luts = True

    @classmethod
    def of(cls, page: Page) -> Self:
        text = page.tags["ImageDescription"].astuple()[3].decode("latin-1").strip("\0")
        return cls(dict(line.partition("=")[::2] for line in text.split("\n") if "=" in line))

    def read(self, pages: Pages) -> Stack:
        counts = {axis: int(self.entries.get(name, 1)) for axis, name in _COUNTS.items()}
        images = int(self.entries.get("images", 1))
        if min(counts.values()) < 1:
            raise ValueError("ImageJ's description counts no images")
        if counts["C"] == pages.first.samplesperpixel:  # Bio-Formats counts those too.
            counts["C"] = 1
        axes = self.entries.get("order", "czt").upper()[::-1]
        if sorted(axes) != sorted(_COUNTS):
            axes = "TZC"
        shape = tuple(counts[axis] for axis in axes)
        if math.prod(shape) == 1:
            if images <= 1 or len(pages) > images:
                return read_undeclared(pages)
            axes, shape = "I", (images,)
        return stack_of(pages, axes, shape, pages.read_declared(math.prod(shape)))

    def voxel_size(self, page: Page) -> dict[str, float]:
        unit = self._unit("unit", "")
        sizes = {}
        # ImageJ takes over the resolution of any scan that it opens.
        is_dpi = page.resolutionunit == tifffile.RESUNIT.INCH and unit in ("", "inch")
        if not is_dpi or (unit and "spacing" in self.entries):
            for axis, name in (("X", "unit"), ("Y", "yunit")):
                pixels, length = page.tags.valueof(f"{axis}Resolution", (0, 0))[:2]
                if pixels > 0 and length > 0:
                    sizes[axis] = length / pixels, self._unit(name, unit)
        if "spacing" in self.entries:
            sizes["Z"] = float(self.entries["spacing"]), self._unit("zunit", unit)
        return in_one_unit(sizes)

    def _unit(self, name: str, default: str) -> str:
        return self.entries.get(name, default).strip().replace("Âµ", "µ")

    def for_map(self) -> Self:
        kept = {name: value for name, value in self.entries.items() if name in _GEOMETRY}
        return replace(self, entries=kept)

    def transposed(self) -> Self:
        """The sizes are in the resolution."""
        return self

    def text(self, layout: Layout, dtype: np.dtype[Any]) -> bytes:
        counts = {name: layout.extent(axis) for axis, name in _COUNTS.items()}
        images = math.prod(layout.extent(axis) for axis in (*_COUNTS, *UNDECLARED))
        entries = {**self.entries, "images": images, **counts}
        lines = [
            f"{name}={value}\n"
            for name, value in entries.items()
            if name not in counts or counts[name] > 1
        ]
        return "".join(lines).encode("latin-1")
