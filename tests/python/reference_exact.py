"""The exact filters and the foreground by their definitions, with a dense matrix in float64."""

import numpy as np
import torch


def wide(array):
    return array if isinstance(array, torch.Tensor) else torch.tensor(np.array(array, float))


def squared_distances(queries, positions):
    return torch.cdist(queries, positions, compute_mode="donot_use_mm_for_euclid_dist") ** 2


def gaussian_filter(values, positions, queries=None, normalize=True):
    """Tensors keep their gradients."""
    readers = wide(positions if queries is None else queries)
    exponents = -squared_distances(readers, wide(positions)) / 2
    return (exponents.softmax(1) if normalize else exponents.exp()) @ wide(values)


def bilateral(image, sigma_space, sigma_range, guide=None, weights=None, radius=None):
    """For an image and a guide of shape (*spatial, channels)."""
    image, space = wide(image), wide(sigma_space)
    values = image.reshape(-1, image.shape[-1])
    weights = torch.ones(len(values)).double() if weights is None else wide(weights).reshape(-1)
    is_known = weights > 0
    known = values.where(is_known[:, None], 0)
    colours = known if guide is None else wide(guide).reshape(len(values), -1)
    pixels = wide(np.indices(image.shape[:-1]).reshape(image.ndim - 1, -1).T)
    radius = (3 * space.detach() + 0.5).floor() if radius is None else wide(radius)
    counts = ((pixels[:, None] - pixels).abs() <= radius).all(-1) & is_known
    is_reached = counts.any(1) & (is_known | (guide is not None))
    points = torch.cat([pixels / space, (colours - colours[0].detach()) / wide(sigma_range)], 1)
    exponents = weights.where(is_known, 1).log() - squared_distances(points, points) / 2
    means = exponents.where(counts | ~is_reached[:, None], -torch.inf).softmax(1) @ known
    return means.where(is_reached[:, None], values).reshape(image.shape)


def foreground(image, alpha):
    """For tensors (h, w, c) and (h, w), in their own type and on their device."""
    a = alpha[..., None].expand_as(image)
    levels = [torch.stack([a, a * a, image, a * image]).permute(0, 3, 1, 2)]
    while max(levels[-1].shape[2:]) > 1:
        height, width = levels[-1].shape[2:]
        even = _repeat_edges(levels[-1], (0, width % 2, 0, height % 2))
        levels.append(torch.nn.functional.avg_pool2d(even, 2))
    both = levels[-1][[2, 2]]
    for level in reversed(range(len(levels) - 1)):
        mean, square, colour, opaque = levels[level]
        both = both.repeat_interleave(2, 2).repeat_interleave(2, 3)
        both = both[..., : mean.shape[1], : mean.shape[2]]
        weights = [0.001 + (mean - other).abs() / 4**level for other in _neighbours(mean)]
        total = sum(weights)
        front, mixed, back = square + total, mean - square, 1 - 2 * mean + square + total
        for _ in range(4):
            pulls = sum(w * other for w, other in zip(weights, _neighbours(both), strict=True))
            first, second = opaque + pulls[0], colour - opaque + pulls[1]
            both = torch.stack([back * first - mixed * second, front * second - mixed * first])
            both = both / (front * back - mixed * mixed)
    return image.where(a == 1, both[0].permute(1, 2, 0).clamp(image.min(), image.max()))


def _repeat_edges(planes, widths):
    return torch.nn.functional.pad(planes, widths, "replicate")


def _neighbours(planes):
    p = _repeat_edges(planes, (1, 1, 1, 1))
    return p[..., 1:-1, :-2], p[..., 1:-1, 2:], p[..., :-2, 1:-1], p[..., 2:, 1:-1]
