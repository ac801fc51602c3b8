"""libvips, set up for one file after another."""

import contextlib
import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyvips
from numpy.typing import NDArray

# Its warnings are about metadata that we do not use; real faults are errors.
logging.getLogger("pyvips").setLevel(logging.CRITICAL)
# Its cache would keep the pixels of every file of a batch.
pyvips.cache_set_max(0)

PROFILE = "icc-profile-data"


@contextlib.contextmanager
def vips_errors(summary: str) -> Iterator[None]:
    """Raise libvips' errors as a `ValueError` with the first line of their cause."""
    try:
        yield
    except pyvips.Error as error:
        causes = (error.detail or "").strip().splitlines()
        raise ValueError(f"{summary} ({causes[0].strip()})" if causes else summary) from None


def to_vips(samples: NDArray[Any], interpretation: str, profile: bytes | None = None) -> Any:
    """Pages lie one below the other."""
    rows = np.ascontiguousarray(samples).reshape(-1, *samples.shape[-2:])
    image = pyvips.Image.new_from_array(rows).copy(interpretation=interpretation)
    if profile is not None:
        image.set_type(pyvips.GValue.blob_type, PROFILE, profile)
    return image


def as_srgb(image: Any, bits: int) -> Any:
    """CMYK goes through the file's own profile, if it has one; that then no longer applies."""
    converted = image.colourspace("rgb16" if bits == 16 else "srgb").copy()
    if converted.get_typeof(PROFILE):
        converted.remove(PROFILE)
    return converted
