"""An image between its reader and its writer."""

import contextlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyvips
from numpy.typing import NDArray

from zono import _zono
from zono.cli.metadata import Metadata
from zono.cli.options import require_extension

# Its warnings are about metadata that we do not use; real faults are errors.
logging.getLogger("pyvips").setLevel(logging.CRITICAL)
# Its cache would keep the pixels of every file of a batch.
pyvips.cache_set_max(0)

FLOAT_BITS = 32

_MM_PER_INCH = 25.4
_FORMATS = {
    ".png": "PNG",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".tif": "TIFF",
    ".tiff": "TIFF",
    ".npy": "NumPy",
}


@dataclass(frozen=True)
class Picture:
    pixels: NDArray[np.floating[Any]]
    """(*spatial, channels), where 0 is black and 1 white. Three spatial axes are a volume."""

    alpha: NDArray[np.floating[Any]] | None = None
    """(*spatial, 1)"""

    bits: int = FLOAT_BITS
    """Of a sample in the file: 1, 8 or 16, or `FLOAT_BITS` for floats."""

    channel_axis: int | None = -1
    """Where a `.npy` file has the channels; None if it has no such axis."""

    profile: bytes | None = None
    pixels_per_mm: tuple[float, float] | None = None
    metadata: Metadata = field(default_factory=Metadata)

    file_format: str | None = None
    """What it was read as, whatever the extension says."""

    has_palette: bool = False

    def samples(self) -> NDArray[Any]:
        """The pixels in the file's own type and units, from which the library finds white."""
        if self.bits not in (8, 16):
            return self.pixels
        scaled: NDArray[Any] = self.pixels * np.float32(2**self.bits - 1)
        np.rint(scaled, out=scaled)
        return scaled.astype(f"uint{self.bits}")

    def spread(self, weights: NDArray[Any]) -> NDArray[Any]:
        """A weight for each pixel."""
        try:
            return np.broadcast_to(weights, self.pixels.shape[:-1])
        except ValueError:
            message = f"weights must have the shape {self.pixels.shape[:-1]}, not {weights.shape}"
            raise ValueError(message) from None

    def white(self, weights: NDArray[Any] | None = None) -> float:
        """In the units of `pixels`: a 16-bit file may hold 12 bits, and floats may run to 255.

        Pixels of weight 0 do not count.
        """
        counted = self.pixels if weights is None else self.pixels[self.spread(weights) > 0]
        if self.bits <= 8 or counted.size == 0:
            return 1.0
        extremes = np.array([counted.min(), counted.max()], float)
        if self.bits == 16:
            return float(_zono.white_of(*np.rint(65535 * extremes))) / 65535
        return float(_zono.white_of(*extremes))

    def dots_per_inch(self) -> tuple[float, float]:
        across, down = self.pixels_per_mm or (1, 1)  # As libvips assumes.
        return _MM_PER_INCH * across, _MM_PER_INCH * down


def format_of(path: Path) -> str:
    return _FORMATS[require_extension(path, *_FORMATS)]


@contextlib.contextmanager
def vips_errors(summary: str) -> Iterator[None]:
    """Raise libvips' errors as a `ValueError` with the first line of their cause."""
    try:
        yield
    except pyvips.Error as error:
        causes = (error.detail or "").strip().splitlines()
        raise ValueError(f"{summary} ({causes[0].strip()})" if causes else summary) from None
