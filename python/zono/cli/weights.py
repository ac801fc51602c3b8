"""How far each pixel of a picture is trusted."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from zono.cli.array_reader import read_array
from zono.cli.conduct import blaming
from zono.cli.images.formats import format_of, grey_of, is_image, read_image
from zono.cli.images.picture import Picture, map_of
from zono.cli.options import require_file


def read_weights(path: Path) -> Picture:
    """With one channel. A pixel that has no value has no weight."""
    if is_image(path):
        picture = read_image(path)
        weights, without_value = grey_of(picture, path), picture.without_value()
        if without_value is not None:
            weights = np.where(without_value, 0, weights)
        return replace(picture, pixels=weights[..., None])
    format_of(path)
    with blaming(path):
        require_file(path, most_gigabytes=4)
        return map_of(read_array(path)[..., None])


def holes_of(picture: Picture, hole: list[float]) -> NDArray[np.bool_]:
    """The pixels that have the hole's value in all channels, or its NaN in any."""
    samples = picture.in_own_units()
    if len(hole) not in (1, picture.channels):
        raise ValueError(f"--unknown has {len(hole)} numbers, but a pixel has {picture.channels}")
    with np.errstate(over="ignore"):
        value = np.array(hole, samples.dtype if samples.dtype.kind == "f" else float)
    is_nan = (np.isnan(samples) & np.isnan(value)).any(axis=-1)
    return np.asarray((samples == value).all(axis=-1) | is_nan)
