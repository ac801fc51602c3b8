"""Image processing on Zono's kernels."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from zono._arguments import Method
from zono._kinds import Array, type_name
from zono._learnt import split_learnt
from zono._operands import optional_mask, with_outline
from zono._ops import ops

__all__ = ["bilateral", "dense_crf", "diffuse", "enhance", "foreground", "matte", "photo_smooth"]

_MAX_GUESSED_CHANNELS = 4

# 0.9 and 0.1 count as known in a trimap's own type, although both round towards 0.5.
_KNOWN_ALPHAS = {name: np.array([0.9, 0.1], name).tolist() for name in ("float16", "float32")}


def bilateral(
    image: Array,
    sigma_space: float | Sequence[float] | Array,
    sigma_range: float | Sequence[float] | Array,
    *,
    guide: Array | None = None,
    weights: Array | None = None,
    method: Method = "auto",
    radius: int | Sequence[int] | None = None,
    channel_axis: int | Literal["auto"] | None = "auto",
    spatial_ndim: int | None = None,
    origin: float | Sequence[float] = 0,
    device: str | None = None,
) -> Array:
    """Smooth an image but keep its edges: average the pixels that are near in space and in colour.

    Gradients reach the image, the guide, the weights and both sigmas.

    Args:
        image: ``(h, w)`` or ``(h, w, c)``; see ``channel_axis`` for batches and volumes.
        sigma_space: In pixels; one number, or one for each spatial axis in array order.
        sigma_range: In the guide's own units; one number, or one for each of its channels.
        guide: Whose edges are kept; by default the image's. It has the image's spatial shape, with
            or without a channel axis. Spatial axes and its channels may number 16 together, or
            1024 if the method is ``"exact"``.
        weights: How far each pixel is trusted, from 0, in the image's shape without its channels.
            A pixel of weight 0 may hold anything, and a ``guide`` fills it from those like it. One
            that is not filled, or has no positive weight in reach, keeps its value.
        method: ``"exact"`` takes the pixels within ``radius``. On the ``"lattice"`` the time does
            not grow with the sigmas. ``"auto"`` is exact if a radius is given or the default box
            has at most 729 pixels (10000 if there are more than 8 axes and guide channels), and for
            the pixels that the lattice does not reach.
        radius: Of the exact filter's box; one whole number, or one for each spatial axis. The
            default is ``floor(3 sigma_space + 0.5)``.
        channel_axis: ``"auto"`` (none for a 2-D array, else the last), None, or an axis.
        spatial_ndim: How many of the last other axes are spatial; the rest are a batch. The default
            is 2, or all of them with ``channel_axis=None``.
        origin: The index of the first pixel, one number or one for each spatial axis. With it,
            tiles on the lattice that have a halo of ``sqrt(6 (d + 1))`` sigmas agree with the whole
            image, where d counts the spatial axes and the guide's channels.
        device: Where to compute; by default where the arrays lie.

    Returns:
        An array of the image's shape.

    Raises:
        ValueError: Shapes disagree, a sigma is not positive, a pixel is not finite, a weight
            or radius is negative, or a pixel index or guide value is more than 1e7 times its sigma.

    Examples:
        >>> bilateral([[0, 2, 100, 102]], 1, 10).round(1)
        array([[  0.7,   1.3, 100.7, 101.3]])
    """
    image, outline = with_outline("image", image)
    axis = _guessed(channel_axis, outline) if isinstance(channel_axis, str) else channel_axis
    arrays = {"image": image, "guide": guide, "weights": weights}
    learnt, sigmas = split_learnt(arrays, sigma_space=sigma_space, sigma_range=sigma_range)
    options = *sigmas, method, radius, axis, spatial_ndim, origin, device
    return ops.bilateral(*arrays.values(), *learnt, *options)


def dense_crf(
    probabilities: Array,
    image: Array,
    *,
    logits: bool = False,
    iterations: int = 5,
    sigma_smooth: float | Sequence[float] | Array = 3,
    weight_smooth: float | Array = 3,
    sigma_space: float | Sequence[float] | Array = 80,
    sigma_range: float | Sequence[float] | Array | None = None,
    weight: float | Array = 10,
    compatibility: Array | None = None,
    spatial_ndim: int = 2,
    channel_axis: int = -1,
    device: str | None = None,
) -> Array:
    """Make a segmentation follow the edges of its image, by a dense conditional random field.

    Gradients reach the probabilities, the image, ``compatibility``, the sigmas and the weights.

    Args:
        probabilities: ``(..., *spatial, labels)``. They are clipped to the range from 1e-5 to 1.
            One channel p, as from a sigmoid, stands for the two labels (1 - p, p).
        image: ``(..., *spatial)`` or ``(..., *spatial, c)``.
        logits: Whether ``probabilities`` holds logits, where -inf forbids a label. One channel p
            then stands for (0, p).
        iterations: Steps of mean-field inference, at most 100000.
        sigma_smooth: The reach of the term that removes specks, in pixels; one number, or one for
            each spatial axis in array order.
        weight_smooth: The weight of that term.
        sigma_space: The same for the term that gives like pixels like labels.
        sigma_range: What that term counts as alike, in the image's units; one number, or one for
            each channel. By default 13 / 255 of the image's white: 1, 255, 4095 and so on.
        weight: The weight of that term.
        compatibility: ``(labels, labels)``: entry ``[a, b]`` is what label a costs beside label b.
            By default minus the identity.
        spatial_ndim: How many axes are spatial, such as 3 for volumes; earlier ones are a batch.
        channel_axis: The axis of the labels and the channels, such as 1 for PyTorch's layout.
        device: Where to compute; by default where the arrays lie.

    Returns:
        Probabilities of the same shape, which sum to 1 over the labels; with ``logits``, their
        logarithms. For one channel, the second label's probability or logit.

    Raises:
        ValueError: Shapes disagree, a sigma is not positive, a number is not finite, a probability
            lies outside [-0.5, 1.5], or the image has no known scale and no ``sigma_range``.

    Examples:
        >>> image = np.uint8([[0, 0, 0, 0, 255, 255, 255, 255]])
        >>> rough = np.array([[0.2, 0.6, 0.2, 0.2, 0.8, 0.8, 0.4, 0.8]])
        >>> dense_crf(rough[..., None], image).round().ravel()
        array([0., 0., 0., 0., 1., 1., 1., 1.])
    """
    image, outline = with_outline("image", image)
    if sigma_range is None and _white_of_type(outline) is not None:
        sigma_range = 13
    arrays = {"probabilities": probabilities, "image": image, "compatibility": compatibility}
    learnt, settings = split_learnt(
        arrays,
        sigma_smooth=sigma_smooth,
        weight_smooth=weight_smooth,
        sigma_space=sigma_space,
        sigma_range=sigma_range,
        weight=weight,
    )
    options = *settings, logits, iterations, spatial_ndim, channel_axis, device
    return ops.dense_crf(*arrays.values(), *learnt, *options)


def photo_smooth(
    stylized: Array, content: Array, *, lam: float = 1e-4, device: str | None = None
) -> Array:
    """Make a stylized photograph follow the edges and gradients of the original (Li et al. 2018).

    Args:
        stylized: ``(h, w)`` or ``(h, w, c)``, in any units.
        content: Of the same height and width, with 1 to 4 channels. It is divided by its white: 1,
            255, 4095 and so on.
        lam: How closely the result keeps to ``stylized``. Smaller is smoother.
        device: Where to compute; by default where the arrays lie.

    Returns:
        An array of the shape of ``stylized``, not clipped.

    Raises:
        ValueError: Shapes disagree, a pixel is not finite, or ``lam`` is not positive.

    Examples:
        >>> content = np.tile([0.0, 0, 0, 1, 1, 1], (6, 1))
        >>> stylized = content + np.random.default_rng(0).normal(0, 0.1, (6, 6))
        >>> bool(np.ptp(photo_smooth(stylized, content)[:, :3]) < 0.001)
        True
    """
    content, outline = with_outline("content", content)
    return ops.photo_smooth(stylized, content, lam, _white_of_type(outline), device)


def matte(image: Array, trimap: Array, *, device: str | None = None) -> Array:
    """Find the opacity of the foreground by closed-form matting (Levin et al. 2008).

    Args:
        image: ``(h, w)`` or ``(h, w, c)``, at least 3 by 3, with 1 to 4 channels. It is divided
            by its white: 1, 255, 4095 and so on.
        trimap: ``(h, w)`` from 0 to 1: 0.9 or more is foreground, 0.1 or less is background, and
            the rest is unknown. uint8 and uint16 are divided by 255 and 65535.
        device: Where to compute; by default where the arrays lie.

    Returns:
        Alpha, ``(h, w)`` from 0 to 1.

    Raises:
        ValueError: Shapes disagree, a pixel is not finite, or the trimap is out of range, has no
            known pixel, or is so faint that all of it would be background.

    Examples:
        >>> image = np.tile([0, 0, 0.25, 0.75, 1, 1], (3, 1))
        >>> trimap = np.tile([0, 0, 0.5, 0.5, 1, 1], (3, 1))
        >>> matte(image, trimap)[1].round(2).tolist()
        [0.0, 0.0, 0.25, 0.75, 1.0, 1.0]
    """
    image, of_image = with_outline("image", image)
    trimap, of_trimap = with_outline("trimap", trimap)
    opaque, clear = _KNOWN_ALPHAS.get(type_name(of_trimap.dtype), (0.9, 0.1))
    white, one = _white_of_type(of_image), _one_of(of_trimap)
    return ops.matte(image, trimap, opaque, clear, white, one, device)


def foreground(image: Array, alpha: Array, *, device: str | None = None) -> Array:
    """Find the colours to paste with alpha, which have no fringe of the old background.

    It undoes ``image = alpha F + (1 - alpha) B`` (after Germer et al. 2020).

    Args:
        image: ``(h, w)`` or ``(h, w, c)``, in any units.
        alpha: ``(h, w)`` from 0 to 1, as from `matte`. uint8 and uint16 are divided by 255 and
            65535.
        device: Where to compute; by default where the arrays lie.

    Returns:
        F, in the image's shape, units and range. Where alpha is 1 it is the image.

    Raises:
        ValueError: Shapes disagree, a pixel is not finite, or alpha is out of range, or is of whole
            numbers and nowhere above a tenth.

    Examples:
        >>> foreground([[200, 200, 100, 0, 0]], [[1, 1, 0.5, 0, 0]])[0, :3].round()
        array([200., 200., 200.])
    """
    alpha, outline = with_outline("alpha", alpha)
    return ops.foreground(image, alpha, _one_of(outline), device)


def diffuse(
    image: Array,
    tensors: Array,
    time: float,
    *,
    scheme: Literal["explicit", "implicit"] = "explicit",
    spacing: float | Sequence[float] = 1.0,
    device: str | None = None,
) -> Array:
    """Solve ``u' = div(D grad u)`` on an image or a volume, with no flux across its border.

    The discrete operator L is monotone at any anisotropy. An impulse spreads with the covariance
    ``2 * time * D``, in the units of ``spacing``.

    Args:
        image: ``(*grid,)`` or ``(*grid, c)``, where the grid has d = 2 or 3 axes.
        tensors: D, positive definite: ``(*grid, d, d)``, or one ``(d, d)``. Index i is axis i.
        time: How long to diffuse.
        scheme: ``"explicit"`` gives ``exp(-time L) u``, and ``"implicit"`` one backward Euler step.
        spacing: The distance between pixels; one number, or one for each axis of the grid.
        device: Where to compute; by default where the arrays lie.

    Returns:
        An array of the image's shape, right to 1e-4 of each channel's range.

    Raises:
        ValueError: Shapes disagree, a number is not finite, a tensor is not symmetric, or the time
            is negative or too long.
        NotPositiveDefiniteError: A tensor is not positive definite.

    Examples:
        >>> diffuse([[4, 0], [0, 0]], np.eye(2), time=100).round(3).tolist()
        [[1.0, 1.0], [1.0, 1.0]]
    """
    return ops.diffuse(image, tensors, time, scheme, spacing, device)


def enhance(
    image: Array,
    *,
    kind: Literal["coherence", "edge"] = "coherence",
    time: float = 10.0,
    updates: int = 5,
    sigma: float = 0.5,
    rho: float = 2.0,
    contrast: float = 0.05,
    alpha: float = 0.01,
    channel_axis: int | Literal["auto"] | None = "auto",
    spacing: float | Sequence[float] = 1.0,
    present: Array | None = None,
    device: str | None = None,
) -> Array:
    """Diffuse an image or a volume along its own structure (Weickert 1998).

    Args:
        image: In any units, with two or three axes besides that of the channels.
        kind: ``"coherence"`` smooths along lines and closes their gaps. ``"edge"`` smooths
            everywhere but across edges.
        time: How long to diffuse in all.
        updates: How often the structure is measured anew, from 1 to 100000.
        sigma: The blur that comes before the gradients, in the units of ``spacing``; from 0 to
            1000 pixels.
        rho: The blur that averages their directions, likewise.
        contrast: What counts as structure, as a share of the strongest in the image.
        alpha: The least diffusivity, above 0 and at most 1.
        channel_axis: ``"auto"`` (none for a 2-D array, else the last, which may then have at most
            4 channels), None, or an axis.
        spacing: The distance between pixels; one number, or one for each axis of the grid.
        present: A bool mask in the image's shape without its channels. A pixel where it is false
            may hold anything, affects no other, and comes back unchanged.
        device: Where to compute; by default where the arrays lie.

    Returns:
        An array of the image's shape.

    Raises:
        ValueError: A pixel is not finite, an option is out of range, or ``channel_axis`` is needed.

    Examples:
        >>> stripes = np.tile(np.sin(np.arange(64)), (64, 1))
        >>> noisy = stripes + np.random.default_rng(0).normal(0, 0.3, stripes.shape)
        >>> bool(np.std(enhance(noisy) - stripes) < 0.15)
        True
    """
    image, outline = with_outline("image", image)
    if isinstance(channel_axis, str):
        channel_axis = _guessed(channel_axis, outline) if outline.ndim >= 2 else None
        if outline.ndim in (3, 4) and outline.shape[-1] > _MAX_GUESSED_CHANNELS:
            raise ValueError(
                f"image has the shape {tuple(outline.shape)}, whose last axis is too long to be "
                "taken for channels unasked: give channel_axis, which is None for a volume"
            )
    options = kind, time, updates, sigma, rho, contrast, alpha, channel_axis, spacing, device
    return ops.enhance(image, optional_mask("present", present), *options)


def _guessed(channel_axis: str, image: Array) -> int | None:
    if channel_axis != "auto":
        raise ValueError(f"channel_axis must be 'auto', None or an axis, not {channel_axis!r}")
    return None if image.ndim == 2 else -1


def _white_of_type(guide: Array) -> float | None:
    """Native code sees only floats. For the other types it finds white from the values."""
    return 255.0 if str(guide.dtype).endswith("uint8") else None


def _one_of(alpha: Array) -> float:
    return {"uint8": 255.0, "uint16": 65535.0}.get(type_name(alpha.dtype), 1.0)
