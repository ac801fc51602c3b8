"""What all readers of images share."""

import math
from dataclasses import dataclass

_MAX_PIXELS = 2**28


@dataclass(frozen=True)
class Reading:
    """What settles how an image is read, where its file does not."""

    channel_axis: int | str | None = "auto"
    """Of a `.npy`. None also makes slices of a flat TIFF's channels."""

    keeps_indices: bool = False
    """Whether a palette's indices are wanted, and not its colours."""


class RefusalError(ValueError):
    """Of a file that is whole, but past a limit or ambiguous."""


def require_few_pixels(*extents: int) -> None:
    if math.prod(extents) > _MAX_PIXELS:
        size = " x ".join(map(str, extents))
        raise RefusalError(f"has {size} = {math.prod(extents)} pixels, but the limit is 2^28")
