"""The indices of a PNG with a palette, through Pillow. libvips would give only their colours."""

import io
import warnings
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from zono.cli.images.picture import Palette, Picture

# The reader has a limit of its own, and has applied it.
Image.MAX_IMAGE_PIXELS = None
# Its warnings are about metadata that we do not use; real faults are errors.
warnings.filterwarnings("ignore", module="PIL")


def read_indices(file: BinaryIO) -> tuple[NDArray[np.uint8], Palette]:
    """(rows, columns, 1), as they are stored."""
    file.seek(0)
    with Image.open(file, formats=["PNG"]) as image:
        alpha = image.info.get("transparency", b"")
        if isinstance(alpha, int):  # The one entry that is transparent.
            alpha = b"\xff" * alpha + b"\0"
        colours = np.array(image.getpalette(), np.uint16).reshape(-1, 3) * np.uint16(257)
        return np.asarray(image)[..., None], Palette(colours, alpha)


def encode_indices(indices: NDArray[np.uint8], palette: Palette, like: Picture) -> bytes:
    image, encoded = Image.fromarray(indices[..., 0]), io.BytesIO()
    entries = max(len(palette.colours), int(indices.max()) + 1)
    image.putpalette(palette.rgba()[:entries, :3].tobytes())
    settings: dict[str, Any] = {"transparency": palette.alpha} if palette.alpha else {}
    image.save(encoded, "PNG", dpi=like.dots_per_inch(), icc_profile=like.profile, **settings)
    return encoded.getvalue()
