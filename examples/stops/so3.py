"""Search among rotations."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import zono
from stops import Stop


def sort_crystals_into_grains(device: str) -> Stop:
    """A cubic crystal looks alike in 24 orientations, and a microscope reports any one of them."""
    rng = np.random.default_rng(0)
    side, grains = 300, 60
    pixels = np.indices((side, side)).reshape(2, -1).T
    grain_of_pixel = KDTree(rng.uniform(0, side, (grains, 2))).query(pixels)[1]
    known = Rotation.random(grains, rng)
    noise = Rotation.from_rotvec(rng.normal(0, 0.01, (side**2, 3)))
    equivalents = Rotation.create_group("O")[rng.integers(24, size=side**2)]
    measured = (noise * known[grain_of_pixel] * equivalents).as_quat()

    def colours(quaternions: Any) -> Any:
        return abs(quaternions[:, :3]).reshape(side, side, 3) ** 0.6

    def compute() -> Any:
        index = zono.so3.Index(known, symmetry="O", device=device)
        return colours(known.as_quat()[index.query(measured)[1][:, 0]])

    return Stop(
        "Simulated crystal orientations", colours(measured), "so3.Index with symmetry", compute
    )


STOPS = (sort_crystals_into_grains,)
