"""pydensecrf's helpers, which make float32 NumPy arrays with a column for each variable."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from zono._arguments import integer, numbers
from zono._kinds import kind_of, refuse_gradient
from zono._operands import as_array

__all__ = [
    "compute_unary",
    "create_pairwise_bilateral",
    "create_pairwise_gaussian",
    "softmax_to_unary",
    "unary_from_labels",
    "unary_from_softmax",
]

Columns = NDArray[np.float32]


def unary_from_softmax(
    sm: ArrayLike, scale: float | None = None, clip: float | None = 1e-5
) -> Columns:
    """Return the energies of probabilities ``(labels, ...)``.

    Args:
        sm: The probabilities.
        scale: How far to trust them; the rest is shared evenly among the labels.
        clip: The least probability. With None, a probability of 0 forbids its label.
    """
    probabilities = _as_numpy("sm", sm)
    if probabilities.ndim == 0:
        raise ValueError("sm must have shape (labels, ...), not ()")
    probabilities = probabilities.astype(np.result_type(probabilities, np.float32), copy=False)
    if scale is not None:
        if not 0 < scale <= 1:
            raise ValueError(f"scale must be above 0 and at most 1, not {scale}")
        probabilities = scale * probabilities + (1 - scale) / len(probabilities)
    if clip is not None:
        probabilities = probabilities.clip(clip, 1)
    return _as_columns(_energies(probabilities))


def unary_from_labels(
    labels: ArrayLike, n_labels: int, gt_prob: float, zero_unsure: bool = True
) -> Columns:
    """Return the energies of a map of labels, each of which is right with probability ``gt_prob``.

    With ``zero_unsure``, 0 stands for no label and the others count from 1.
    """
    count = integer("n_labels", n_labels, 1, 2**31 - 1)
    if not 0 < gt_prob <= 1:
        raise ValueError(f"gt_prob must be above 0 and at most 1, not {gt_prob}")
    given = _as_numpy("labels", labels).ravel()
    first = 1 if zero_unsure else 0
    is_label = given == np.arange(first, first + count)[:, None]
    is_unsure = given == 0 if zero_unsure else np.zeros(given.shape, bool)
    if not (is_known := is_label.any(axis=0) | is_unsure).all():
        raise ValueError(
            f"labels must be whole numbers from 0 to {first + count - 1}, not {given[~is_known][0]}"
        )
    shares = [gt_prob, (1 - gt_prob) / max(count - 1, 1), 1 / count]
    own, other, even = _energies(np.array(shares)).astype(np.float32)
    energies: Columns = np.where(is_label, own, np.where(is_unsure, even, other))
    return energies


def compute_unary(labels: ArrayLike, M: int, GT_PROB: float = 0.5) -> Columns:
    """The old name of `unary_from_labels`."""
    return unary_from_labels(labels, M, GT_PROB)


def softmax_to_unary(sm: ArrayLike, GT_PROB: float = 1) -> Columns:
    """The old name of `unary_from_softmax`, without clipping."""
    return unary_from_softmax(sm, scale=GT_PROB, clip=None)


def create_pairwise_gaussian(sdims: Sequence[float], shape: Sequence[int]) -> Columns:
    """Return each variable's indices in a grid of that shape, in array order, over ``sdims``."""
    return _over("sdims", sdims, np.indices(shape, np.float32))


def create_pairwise_bilateral(
    sdims: Sequence[float], schan: float | Sequence[float], img: ArrayLike, chdim: int = -1
) -> Columns:
    """Return each pixel's indices over ``sdims``, and its channels over ``schan``.

    ``chdim`` is the axis of the channels, but -1 means that there is none. One number scales all
    axes or channels, but a sequence only as many as it has entries.
    """
    pixels = _as_numpy("img", img)
    channels = pixels[None] if chdim == -1 else np.moveaxis(pixels, chdim, 0)
    places = create_pairwise_gaussian(sdims, channels.shape[1:])
    return np.concatenate([places, _over("schan", schan, channels)])


def _as_numpy(name: str, value: ArrayLike) -> NDArray[Any]:
    array = as_array(name, value)
    refuse_gradient(name, array)
    return np.asarray(kind_of(array).to_numpy(array))


def _energies(probabilities: NDArray[Any]) -> NDArray[Any]:
    with np.errstate(divide="ignore"):
        energies: NDArray[Any] = -np.log(probabilities)
    return energies


def _as_columns(planes: NDArray[Any]) -> Columns:
    return np.ascontiguousarray(planes, np.float32).reshape(
        len(planes), math.prod(planes.shape[1:])
    )


def _over(name: str, value: Any, planes: NDArray[Any]) -> Columns:
    sigmas = np.array(numbers(name, value), np.float32)
    is_sequence = np.ndim(value) > 0
    if (is_sequence and len(sigmas) > len(planes)) or not (sigmas > 0).all():
        raise ValueError(f"{name} must be at most {len(planes)} positive numbers, not {value!r}")
    if is_sequence:  # As in pydensecrf, one that is too short leaves the last planes as they are.
        sigmas = np.pad(sigmas, (0, len(planes) - len(sigmas)), constant_values=1)
    return _as_columns(planes) / sigmas[:, None]
