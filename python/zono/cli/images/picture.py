"""An image between its reader and its writer."""

import itertools
import math
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from zono import _zono
from zono.cli.images.encoding import Encoding
from zono.cli.images.metadata import Metadata

Index = tuple[int, ...]

_MM_PER_INCH = 25.4
_MOST_VOXELS_APART = 0.01


class Header(Protocol):
    """What only the writer of a file's own format understands."""

    def geometry(self) -> list[str]:
        """Names what it says about where the pixels are."""

    def for_map(self) -> Self:
        """Without what describes the values."""


@dataclass(frozen=True)
class Palette:
    colours: NDArray[np.uint16]
    """(entries, 3), with TIFF's 16 bits."""

    alpha: bytes = b""
    """Of the first entries. The others are opaque."""

    def rgba(self) -> NDArray[np.uint8]:
        """At least 256 rows."""
        table = np.zeros((max(len(self.colours), 256), 4), np.uint8)
        table[: len(self.colours), :3] = self.colours >> 8
        table[:, 3] = np.frombuffer(self.alpha.ljust(len(table), b"\xff"), np.uint8, len(table))
        return table


@dataclass(frozen=True)
class Picture:
    pixels: NDArray[Any]
    """(*frames, *space, channels). Integers are the file's samples, and floats are values."""

    encoding: Encoding
    frame_axes: int = 0

    alpha: NDArray[Any] | None = None
    """Like `pixels`, with one channel."""

    may_end_in_alpha: bool = False
    """Whether the file leaves open what the last of two or four channels is."""

    no_data: float | None = None
    """The sample that marks absent pixels."""

    palette: Palette | None = None
    """If the pixels are indices into one."""

    is_lossy: bool = False

    voxel_size: tuple[float, ...] | None = None
    """Along each axis of space."""

    affine: NDArray[np.float64] | None = None
    """(4, 4), from a voxel's indices to the scanner's coordinates."""

    array_axes: tuple[int | None, ...] | None = None
    """If the file is an array: the axis of `pixels` for each of its own; None for one of 1."""

    profile: bytes | None = None
    pixels_per_mm: tuple[float, float] | None = None
    metadata: Metadata = field(default_factory=Metadata)
    header: Header | None = None

    @property
    def grid(self) -> tuple[int, ...]:
        return self.pixels.shape[:-1]

    @property
    def frames(self) -> tuple[int, ...]:
        return self.grid[: self.frame_axes]

    @property
    def space(self) -> tuple[int, ...]:
        return self.grid[self.frame_axes :]

    @property
    def channels(self) -> int:
        return int(self.pixels.shape[-1])

    def values(self, frame: Index = ()) -> NDArray[np.floating[Any]]:
        """What filters work on."""
        return self._decoded(self.pixels[frame])

    def opacity(self) -> NDArray[np.floating[Any]] | None:
        return None if self.alpha is None else self._decoded(self.alpha)

    def in_own_units(self) -> NDArray[Any]:
        """Never scaled to 0..1, and in the file's type if that holds them."""
        return self.values() if self.encoding.is_rescaled else self._encoded(self.pixels)

    def samples(self) -> NDArray[Any]:
        """As the file stores them, with any alpha last."""
        samples = self._encoded(self.pixels)
        if self.no_data is not None and samples is not self.pixels:
            samples = self._off_no_data(samples, self.no_data)
        if self.alpha is None:
            return samples
        return np.concatenate([samples, self._encoded(self.alpha)], axis=-1)

    def _decoded(self, part: NDArray[Any]) -> NDArray[np.floating[Any]]:
        if part.dtype.kind == "f":
            return part.astype(np.promote_types(part.dtype, np.float32), copy=False)
        return self.encoding.decode(part)

    def _encoded(self, part: NDArray[Any]) -> NDArray[Any]:
        return self.encoding.encode(part) if part.dtype.kind == "f" else part

    def _off_no_data(self, samples: NDArray[Any], mark: float) -> NDArray[Any]:
        """A pixel that only rounds to the mark of absence takes the next sample."""
        if samples.dtype.kind == "f":
            return samples
        is_mistaken = (samples == mark).all(axis=-1) & ~self._has_no_data(mark)
        limits = np.iinfo(samples.dtype)
        is_above = self.pixels[is_mistaken] * self.encoding.unit > mark
        goes_up = (is_above | (mark == limits.min)) & (mark != limits.max)
        samples[is_mistaken] = np.where(goes_up, mark + 1, mark - 1)
        return samples

    def _has_no_data(self, mark: float) -> NDArray[np.bool_]:
        sample = np.array([mark], self.encoding.dtype)
        wanted = self._decoded(sample) if self.pixels.dtype.kind == "f" else sample
        return np.asarray((self.pixels == wanted).all(axis=-1))

    def without_value(self) -> NDArray[np.bool_] | None:
        """The pixels that are NaN or marked as no data in every channel, if there are any."""
        is_marked = False if self.no_data is None else self._has_no_data(self.no_data)
        is_nan = np.isnan(self.pixels).all(axis=-1) if self.pixels.dtype.kind == "f" else False
        return _if_any(is_marked | is_nan)

    def absent(self) -> NDArray[np.bool_] | None:
        """Those, and the pixels that are transparent."""
        without_value = self.without_value()
        if self.alpha is None:
            return without_value
        is_transparent = self.alpha[..., 0] == 0
        return _if_any(is_transparent if without_value is None else is_transparent | without_value)

    def white(self, weights: NDArray[Any] | None = None) -> float:
        """As a value: a 16-bit file may hold 12 bits, and floats may run to 255.

        Pixels of weight 0 do not count.
        """
        counted = self.in_own_units()
        if counted.dtype == np.uint8:
            return 255 / self.encoding.unit
        counted = counted if weights is None else counted[weights > 0]
        if counted.size == 0:
            return 1.0
        white = _zono.white_of(float(counted.min()), float(counted.max()))
        return float(white) / self.encoding.unit

    def spread(self, weights: NDArray[Any], name: str = "weights") -> NDArray[Any]:
        """One for each pixel."""
        try:
            return np.broadcast_to(weights, self.grid)
        except ValueError:
            raise ValueError(
                f"{name} must have the shape {self.grid}, not {weights.shape}"
            ) from None

    def round_kernel(self, sigma: list[float], axes: int) -> list[float]:
        """In pixels of the last `axes` of space. One number counts those of the finest."""
        sizes = (self.voxel_size or ())[-axes:]
        if len(sigma) > 1 or len(sizes) != axes:
            return sigma
        return [sigma[0] * (min(sizes) / size) for size in sizes]

    def dots_per_inch(self) -> tuple[float, float]:
        across, down = self.pixels_per_mm or (1, 1)  # As libvips assumes.
        return _MM_PER_INCH * across, _MM_PER_INCH * down

    def as_array(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """Gives `pixels` the axes of the file, if that is an array."""
        axes = self.array_axes
        if axes is None or (pixels.shape[-1] > 1 and pixels.ndim - 1 not in axes):
            return pixels[..., 0] if pixels.shape[-1] == 1 else pixels
        kept = [axis for axis in axes if axis is not None]
        shape = [1 if axis is None else pixels.shape[axis] for axis in axes]
        return np.moveaxis(pixels, kept, range(len(kept))).reshape(shape)

    def placed_like(self, other: "Picture") -> Self:
        """With the geometry of another on the same grid, of which an axis may have shrunk to 1."""
        return replace(
            self,
            frame_axes=other.frame_axes,
            voxel_size=other.voxel_size,
            affine=other.affine,
            pixels_per_mm=other.pixels_per_mm,
            header=other.header and other.header.for_map(),
        )

    def require_same_place(self, other: "Picture") -> None:
        if self.affine is None or other.affine is None:
            return
        ends = [(0, extent - 1) for extent in (*self.space, 1)[:3]]
        corners = np.array([(*corner, 1) for corner in itertools.product(*ends)]).T
        shifts = np.linalg.pinv(self.affine[:3, :3]) @ ((other.affine - self.affine) @ corners)[:3]
        if not (gap := np.linalg.norm(shifts, axis=0).max()) <= _MOST_VOXELS_APART:
            raise ValueError(
                f"their affines differ by {gap:.3g} voxels at a corner, but the limit is "
                f"{_MOST_VOXELS_APART}: resample one on the other's grid"
            )


def map_of(numbers: NDArray[Any], frame_axes: int = 0) -> Picture:
    """A picture of `numbers`, (*grid, channels), which stand for themselves in every format."""
    return Picture(numbers, Encoding(numbers.dtype), frame_axes)


def voxel_size_of(sizes: list[float | None], space: tuple[int, ...]) -> tuple[float, ...] | None:
    """An axis without a size counts as the finest. One with a single pixel needs none."""
    stated = [
        abs(size) if size and math.isfinite(size) and extent > 1 else None
        for size, extent in zip(sizes, space, strict=True)
    ]
    finest = min(filter(None, stated), default=None)
    return None if finest is None else tuple(size or finest for size in stated)


def _if_any(mask: Any) -> NDArray[np.bool_] | None:
    return np.asarray(mask) if np.any(mask) else None
