"""Gaussian filtering."""

from typing import Any

import numpy as np
from skimage import data

import zono
from stops import Stop


def smooth_but_keep_edges(device: str) -> Stop:
    photo = data.astronaut() / np.float32(255)
    return Stop(
        "A photograph",
        photo,
        "image.bilateral",
        lambda: zono.image.bilateral(photo, sigma_space=12, sigma_range=0.15, device=device),
    )


def restore_colour(device: str) -> Stop:
    """Queries read the colours of a few pixels at all the others that look alike."""
    photo = data.coffee()[:, 100:500] / np.float32(255)
    grey = photo.mean(axis=-1, keepdims=True)
    rows, columns = np.indices(grey.shape[:2], np.float32)
    everywhere = np.dstack([columns / 12, rows / 12, grey / 0.08]).reshape(-1, 3)
    is_known = np.random.default_rng(0).random(grey.shape[:2]) < 0.02
    tints = (photo - grey)[is_known]

    def compute() -> Any:
        known = everywhere[is_known.ravel()]
        lattice = zono.lattice.Lattice(known, support=everywhere, device=device)
        return grey + lattice.filter(tints, queries=everywhere).reshape(photo.shape)

    sparse = np.where(is_known[..., None], photo, grey)
    return Stop("Colour at 2% of the pixels", sparse, "lattice.Lattice with queries", compute)


def denoise_by_patches(device: str) -> Stop:
    """Non-local means: average the pixels whose 3 x 3 surroundings look alike."""
    noisy = data.camera() / 255 + np.random.default_rng(0).normal(0, 0.06, (512, 512))
    patches = np.lib.stride_tricks.sliding_window_view(np.pad(noisy, 1, "reflect"), (3, 3))
    positions = np.dstack([*np.indices(noisy.shape) / 6, patches.reshape(512, 512, 9) / 0.13])
    points = positions.reshape(-1, 11).astype(np.float32)
    values = noisy.reshape(-1, 1).astype(np.float32)
    return Stop(
        "With noise added",
        noisy,
        "lattice.gaussian_filter in 11-D",
        lambda: zono.lattice.gaussian_filter(values, points, device=device).reshape(noisy.shape),
    )


STOPS = (smooth_but_keep_edges, restore_colour, denoise_by_patches)
