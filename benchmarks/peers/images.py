"""Peers of the filters and of matting."""

import functools
from typing import Any

import numpy as np

from benchmarks.harness import Peer


def opencv_bilateral(image: Any, sigma_space: int, sigma_range: int) -> Peer:
    import cv2

    window = 6 * sigma_space + 1
    return Peer(functools.partial(cv2.bilateralFilter, image, window, sigma_range, sigma_space))


def kornia_bilateral(image: Any, sigma_space: int, sigma_range: int) -> Peer:
    from kornia.filters import bilateral_blur

    planes = image.permute(2, 0, 1)[None].contiguous()
    window, sigmas = (6 * sigma_space + 1,) * 2, (sigma_space,) * 2
    run = functools.partial(
        bilateral_blur, planes, window, sigma_range, sigmas, color_distance_type="l2"
    )
    return Peer(run, lambda planes: planes[0].permute(1, 2, 0))


def pymatting_alpha(image: Any, trimap: Any) -> Peer:
    from pymatting import estimate_alpha_cf

    return Peer(functools.partial(estimate_alpha_cf, image, trimap))


def pymatting_foreground(image: Any, alpha: Any) -> Peer:
    from pymatting import estimate_foreground_ml

    run = functools.partial(estimate_foreground_ml, image / np.float32(255), alpha)
    return Peer(run, lambda colours: 255 * colours)


def torch_attention(values: Any, positions: Any) -> Peer:
    """A last column adds -|p|^2 / 2 to the scores. Its kernel takes widths of 8, 16, and so on."""
    import torch
    from torch.nn.functional import pad, scaled_dot_product_attention

    def widened(*columns: Any) -> Any:
        rows = torch.cat(columns, 1)
        return pad(rows, (0, -rows.shape[1] % 8))[None, None]

    centred = positions - positions.mean(0)
    halves = -centred.square().sum(1, keepdim=True) / 2
    arrays = widened(centred, torch.ones_like(halves)), widened(centred, halves), widened(values)
    run = functools.partial(scaled_dot_product_attention, *arrays, scale=1)
    return Peer(run, lambda wide: wide[0, 0, :, : values.shape[1]])
