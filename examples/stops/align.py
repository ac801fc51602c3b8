"""Two scans of one object."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import ndimage
from scipy.spatial.transform import Rotation
from skimage import data

import zono
from stops import Stop


def two_ends_of_a_horse(device: str) -> Stop:
    """A silhouette, inflated to a body and scanned from its front and from its back."""
    rng = np.random.default_rng(0)
    thickness = 5 * np.sqrt(ndimage.distance_transform_edt(~data.horse()))
    rows, columns = np.nonzero(thickness)
    sides = rng.choice([-1, 1], len(rows))
    body = np.column_stack([columns, -rows, sides * thickness[rows, columns]])
    target, source = (
        rng.choice(body[part], 4000) + rng.normal(0, 1, (4000, 3))
        for part in (columns > 110, columns < 320)
    )
    source = Rotation.from_rotvec([0.4, -0.3, 2.3]).apply(source - source.mean(axis=0))
    source += [110, -400, 0]

    def draw(axes: Axes, moved: Any) -> None:
        for points in (target, moved):
            axes.scatter(points[:, 0], points[:, 1], s=1.5, linewidths=0)
        axes.set_aspect("equal", adjustable="datalim")
        axes.set_box_aspect(1)

    def draw_aligned(axes: Axes, result: Any) -> None:
        draw(axes, source @ result.rotation.T + result.translation)

    return Stop(
        "Two partial scans",
        source,
        "align.rigid",
        lambda: zono.align.rigid(source, target, device=device),
        draw,
        draw_aligned,
    )


STOPS = (two_ends_of_a_horse,)
