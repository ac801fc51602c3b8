"""Images as `.npy` files, which do not say where their channels are."""

from pathlib import Path
from typing import BinaryIO

import numpy as np

from zono.cli.array_reader import read_array
from zono.cli.images.encoding import Encoding, as_samples
from zono.cli.images.picture import Picture
from zono.cli.images.reading import Reading, require_few_pixels
from zono.cli.images.writing import warn_of_losses


def read(path: Path, reading: Reading) -> Picture:
    array = read_array(path)
    if array.ndim < 2 or array.size == 0:
        raise ValueError(f"has shape {array.shape}, which is no image")
    axis = reading.channel_axis
    if isinstance(axis, str):
        axis = None if array.ndim == 2 else -1
    if axis is not None and not -array.ndim <= axis < array.ndim:
        raise ValueError(f"has shape {array.shape}, with no channel axis {axis}")
    pixels = array[..., None] if axis is None else np.moveaxis(array, axis, -1)
    require_few_pixels(*pixels.shape[:-1])
    axes = list(range(pixels.ndim - 1))
    if axis is not None:
        axes.insert(axis % array.ndim, pixels.ndim - 1)
    return Picture(
        as_samples(pixels), Encoding.of(array.dtype), may_end_in_alpha=True, array_axes=tuple(axes)
    )


def require_writable(picture: Picture, path: Path) -> None:
    """It holds any."""


def write(picture: Picture, path: Path, file: BinaryIO) -> None:
    losses = picture.metadata.for_copy().contents()
    warn_of_losses(path, ["colour profile"] * bool(picture.profile) + losses)
    encoding = picture.encoding
    if picture.pixels.dtype.kind != "f" and encoding.unit == 1 and not encoding.is_rescaled:
        numbers = picture.samples()
    elif (opacity := picture.opacity()) is not None:
        numbers = np.concatenate([picture.values(), opacity], axis=-1)
    else:
        numbers = picture.values()
    np.save(file, picture.as_array(numbers))
