"""Sparse systems with one unknown for each pixel."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from scipy import ndimage
from skimage import data, draw

import zono
from stops import Stop


def make_a_style_real(device: str) -> Stop:
    """A sunset's colours, in blotches as a style transfer leaves them."""
    photo = data.coffee()[:, 100:500] / 255
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=photo.shape), (3, 3, 0))
    brightness = ndimage.median_filter(photo.mean(axis=-1), 9)
    stylized = colormaps["magma"](0.1 + brightness)[..., :3] + noise
    return Stop(
        "A blotchy stylized photograph",
        stylized,
        "image.photo_smooth",
        lambda: zono.image.photo_smooth(stylized, photo, device=device),
    )


def cut_out_hair(device: str) -> Stop:
    photo = data.astronaut()[:220, 115:335] / 255
    outline = [(19, 110), (30, 70), (60, 48), (105, 42), (140, 58), (165, 52), (195, 36), (222, 20)]
    outline += [(222, 182), (190, 160), (160, 152), (130, 163), (95, 176), (55, 166), (28, 146)]
    is_inside = draw.polygon2mask(photo.shape[:2], outline)
    depth = ndimage.distance_transform_edt(is_inside) - ndimage.distance_transform_edt(~is_inside)
    trimap = np.select([depth > 13, depth < -13], [1, 0], 0.5)

    def compute() -> Any:
        alpha = zono.image.matte(photo, trimap, device=device)
        colours = zono.image.foreground(photo, alpha, device=device)
        background = data.coffee()[90:310, 380:600] / 255
        return background + alpha[..., None] * (colours - background)

    marked = np.where(trimap[..., None] == 0.5, 0.5 * photo + [0, 0.25, 0.5], photo)
    return Stop("A band of unknown pixels", marked, "image.matte and foreground", compute)


STOPS = (make_a_style_real, cut_out_hair)
