"""How a file stores its values as samples."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from zono import _zono

_SAMPLES_IN_CACHE = 2**16


@dataclass(frozen=True)
class Encoding:
    """A value is (slope * sample + intercept) / unit."""

    dtype: np.dtype[Any]
    unit: int = 1
    slope: float = 1.0
    intercept: float = 0.0

    is_bilevel: bool = False
    """The file has one bit, which counts as the samples 0 and 255."""

    @classmethod
    def of(cls, dtype: DTypeLike) -> Self:
        """Unsigned samples of up to 16 bits span 0 to 1. All others count as they stand."""
        native = np.dtype(dtype).newbyteorder("=")
        if native.kind == "b":
            return cls(np.dtype(np.uint8), 255, is_bilevel=True)
        is_scaled = native.kind == "u" and native.itemsize <= 2
        return cls(native, 256**native.itemsize - 1 if is_scaled else 1)

    def unscaled(self) -> Self:
        return replace(self, unit=1)

    @property
    def is_rescaled(self) -> bool:
        return (self.slope, self.intercept) != (1, 0)

    @property
    def precision(self) -> type[np.floating[Any]]:
        """One in which the values tell all samples apart."""
        is_far_from_zero = abs(self.intercept) > 2**16 * abs(self.slope)
        is_narrow = np.can_cast(self.dtype, np.float32) and not is_far_from_zero
        return np.float32 if is_narrow else np.float64

    def decode(self, samples: NDArray[Any]) -> NDArray[np.floating[Any]]:
        if samples.dtype == self.precision and not self.is_rescaled:
            return samples
        _zono.require_room(samples.size * np.dtype(self.precision).itemsize)
        values: NDArray[np.floating[Any]] = np.divide(samples, self.unit, dtype=self.precision)
        if self.is_rescaled:
            values *= self.slope
            values += self.intercept
        return values

    def encode(self, values: NDArray[Any]) -> NDArray[Any]:
        """Rounded and clipped. NaN must not be bound for integers."""
        if values.dtype == self.dtype and not self.is_rescaled:
            return values
        _zono.require_room(values.size * self.dtype.itemsize)
        with np.nditer(
            [values, None],
            flags=["external_loop", "buffered"],
            op_dtypes=[np.promote_types(values.dtype, self.precision), self.dtype],
            buffersize=_SAMPLES_IN_CACHE,
        ) as blocks:
            for block, samples in blocks:
                samples[...] = self._encode_block(block)
            return blocks.operands[1]

    def _encode_block(self, values: NDArray[Any]) -> NDArray[Any]:
        with np.errstate(over="ignore"):
            levels: NDArray[Any] = values * self.unit
            if self.is_rescaled:
                levels = (levels - self.intercept) / self.slope
            if self.dtype.kind == "f":
                return levels.astype(self.dtype)
        limits = np.iinfo(self.dtype)
        np.rint(levels, out=levels)
        if self.dtype.itemsize < 8:
            return np.clip(levels, limits.min, limits.max, out=levels)
        # As a float, the greatest 64-bit integer rounds up, out of its type.
        inside = levels.clip(limits.min, np.nextafter(limits.max, 0)).astype(self.dtype)
        return np.asarray(np.where(levels >= limits.max, self.dtype.type(limits.max), inside))


def as_samples(array: NDArray[Any]) -> NDArray[Any]:
    """In the type of `Encoding.of(array.dtype)`."""
    if array.dtype.kind == "b":
        return np.where(array, np.uint8(255), np.uint8(0))
    return array.astype(array.dtype.newbyteorder("="), copy=False)
