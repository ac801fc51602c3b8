"""A dense conditional random field."""

from typing import Any

import numpy as np
from skimage import data, draw, transform

import zono
from stops import Stop

TINTS = np.array([[0.1, 0.3, 0.9], [0.1, 0.8, 0.3], [1, 1, 1], [1, 0.8, 0]])


def clean_up_a_segmentation(device: str) -> Stop:
    """Table, saucer, cup and coffee, in blocks and with mistakes, as a small network gives them."""
    photo = data.coffee()[:, 80:480]
    labels = np.zeros(photo.shape[:2], int)
    for label, ellipse in enumerate(
        [(230, 197, 160, 198), (112, 210, 97, 122), (143, 207, 42, 82)]
    ):
        labels[draw.ellipse(*ellipse, shape=labels.shape)] = label + 1
    rng = np.random.default_rng(0)
    blocks = labels[10::20, 10::20]
    blocks = np.where(rng.random(blocks.shape) < 0.08, rng.integers(4, size=blocks.shape), blocks)
    rough = transform.resize(blocks, labels.shape, order=0)
    probabilities = np.where(np.eye(4)[rough], np.float32(0.7), np.float32(0.1))

    def tinted(segmentation: Any) -> Any:
        return 0.5 * photo / 255 + 0.5 * TINTS[segmentation]

    def compute() -> Any:
        refined = zono.image.dense_crf(probabilities, photo, sigma_space=30, device=device)
        return tinted(refined.argmax(axis=-1))

    return Stop("A rough segmentation", tinted(rough), "image.dense_crf", compute)


STOPS = (clean_up_a_segmentation,)
