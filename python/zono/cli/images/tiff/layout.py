"""From the axes of a TIFF, in tifffile's letters, to those of a picture and back."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

_FRAMES, _SLICES, _ROWS, _COLUMNS, _CHANNELS = range(5)
_ROLES = {
    "Z": _SLICES,
    "Y": _ROWS,
    "X": _COLUMNS,
    "C": _CHANNELS,
    "E": _CHANNELS,  # Wavelengths.
    "S": _CHANNELS,  # The samples of a pixel.
}

UNDECLARED = "IQ"


@dataclass(frozen=True)
class Layout:
    """Only Y, X and S may have the extent 1. They are always there."""

    axes: str
    shape: tuple[int, ...]
    roles: tuple[int, ...]

    @classmethod
    def of(cls, axes: str, shape: tuple[int, ...]) -> Self:
        """Without a Z, the last axis that is not declared is slices. Any others are frames."""
        named = zip(axes, shape, strict=True)
        kept = [(axis, extent) for axis, extent in named if extent > 1 or axis in "YX"]
        if all(axis != "S" for axis, _ in kept):
            kept.append(("S", 1))
        roles = [_ROLES.get(axis, _FRAMES) for axis, _ in kept]
        undeclared = [place for place, (axis, _) in enumerate(kept) if axis in UNDECLARED]
        if undeclared and _SLICES not in roles:
            roles[undeclared[-1]] = _SLICES
        letters, extents = zip(*kept, strict=True)
        return cls("".join(letters), extents, tuple(roles))

    def extent(self, axis: str) -> int:
        return self.shape[self.axes.index(axis)] if axis in self.axes else 1

    @property
    def frame_axes(self) -> int:
        return self.roles.count(_FRAMES)

    @property
    def has_sliced_samples(self) -> bool:
        return self.roles[self.axes.index("S")] == _SLICES

    @property
    def channel_pages(self) -> int:
        return math.prod(self.shape[place] for place in self._channel_pages())

    def _channel_pages(self) -> list[int]:
        places = [place for place, role in enumerate(self.roles) if role == _CHANNELS]
        return [place for place in places if self.axes[place] != "S"]

    def with_channels_as_slices(self) -> Self:
        """Only if the image is flat."""
        channels = self._channel_pages() or [self.axes.index("S")]
        if _SLICES in self.roles or self.shape[channels[0]] == 1:
            return self
        roles = list(self.roles)
        roles[channels[0]] = _SLICES
        return replace(self, roles=tuple(roles))

    def _order(self) -> list[int]:
        return sorted(range(len(self.axes)), key=lambda at: (self.roles[at], self.axes[at] == "S"))

    def arranged(self, samples: NDArray[Any]) -> NDArray[Any]:
        """(*frames, *space, channels)"""
        moved = samples.reshape(self.shape).transpose(self._order())
        return moved.reshape(*moved.shape[: len(self.roles) - self.roles.count(_CHANNELS)], -1)

    def restored(self, pixels: NDArray[Any]) -> tuple["Layout", NDArray[Any]]:
        """Undoes `arranged` for pixels whose extents may have changed."""
        order, channels = self._order(), pixels.shape[-1]
        extents = list(pixels.shape[:-1])
        keeps_pages = channels % self.channel_pages == 0
        extents += [self.shape[place] if keeps_pages else 1 for place in self._channel_pages()]
        if not self.has_sliced_samples:
            extents.append(channels // self.channel_pages if keeps_pages else channels)
        samples = pixels.reshape(extents).transpose(np.argsort(order).tolist())
        return Layout.of(self.axes, samples.shape), samples

    def page_axes(self) -> str:
        """Those of the last axes that make a page. The two of the plane count as Y and X."""
        if self.extent("S") == 1:
            return "YX"
        return {1: "YXS", 3: "SYX"}.get(len(self.axes) - self.axes.index("S"), "YX")

    def stored(self) -> tuple[str, tuple[int, ...]]:
        """Without an S of 1."""
        if self.extent("S") > 1:
            return self.axes, self.shape
        return self.axes[:-1], self.shape[:-1]
