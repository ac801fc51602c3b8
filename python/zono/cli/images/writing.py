"""What all writers of images share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zono.cli.conduct import warn
from zono.cli.images.picture import Picture


def require_no_affine(picture: Picture) -> None:
    if picture.affine is not None:
        raise ValueError("cannot hold NIfTI's axes and affine: use .nii, .nii.gz or .npy")


def ends_in_alpha(picture: Picture) -> bool:
    """Whether the last channel of its `samples` is written as alpha."""
    return picture.alpha is not None or (picture.may_end_in_alpha and picture.channels in (2, 4))


def stays_bilevel(picture: Picture, samples: NDArray[Any], path: Path) -> bool:
    if not picture.encoding.is_bilevel:
        return False
    if samples.shape[-1] == 1 and np.isin(samples, (0, 255)).all():
        return True
    warn_of_depth(path, "1-bit", 8)
    return False


def warn_of_depth(path: Path, depth: str, bits: int, remark: str = "") -> None:
    warn(path, f"cannot keep the {depth} depth; written with {bits} bits{remark}")


def warn_of_losses(path: Path, losses: Sequence[str]) -> None:
    if losses:
        warn(path, f"{path.suffix.lower()} cannot keep the {', '.join(losses)}")
