"""How far each pixel of a picture is trusted."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zono.cli.array_reader import read_array
from zono.cli.conduct import blaming
from zono.cli.image_reader import grey_of, read_image
from zono.cli.options import require_file
from zono.cli.picture import Picture, format_of


def read_weights(path: Path) -> NDArray[Any]:
    if format_of(path) != "NumPy":
        return grey_of(read_image(path), path)
    with blaming(path):
        require_file(path, most_gigabytes=4)
        return read_array(path)


def without_holes(
    weights: NDArray[Any] | None, picture: Picture, hole: list[float]
) -> NDArray[Any]:
    """Weight 0 for the pixels that have the hole's value in all channels, or its NaN in any."""
    samples = picture.samples()
    if len(hole) not in (1, samples.shape[-1]):
        raise ValueError(f"--unknown has {len(hole)} numbers, but a pixel has {samples.shape[-1]}")
    with np.errstate(over="ignore"):
        value = np.array(hole, samples.dtype if samples.dtype.kind == "f" else float)
    is_known: NDArray[Any] = (samples != value).any(axis=-1)
    is_known &= ~(np.isnan(samples) & np.isnan(value)).any(axis=-1)
    return is_known if weights is None else picture.spread(weights) * is_known
