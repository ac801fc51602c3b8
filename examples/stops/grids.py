"""Diffusion and distances, which stand on the stencils."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from skimage import data, feature

import zono
from stops import Stop


def brush_strokes(device: str) -> Stop:
    photo = data.chelsea()[:, 110:410].astype(np.float32) / 255
    return Stop(
        "Fur",
        photo,
        "image.enhance",
        lambda: zono.image.enhance(photo, time=40, rho=4, contrast=0.002, device=device),
    )


def paths_along_edges(device: str) -> Stop:
    """A metric in which steps are cheap along a photograph's edges, and dear across them."""
    photo = data.coffee()[:, 100:500].mean(axis=-1) / 255
    rr, rc, cc = feature.structure_tensor(photo, sigma=3, mode="nearest", order="rc")
    along_edges = np.stack([cc, -rc, -rc, rr], axis=-1).reshape(*photo.shape, 2, 2)
    metric = np.linalg.inv(np.eye(2) + 300 * along_edges)
    tips = [(row, column) for row in (10, 200, 390) for column in (10, 130, 270, 390)]

    def compute() -> Any:
        distance = zono.geodesic.distance(metric, [150, 190], device=device)
        return distance, zono.geodesic.paths(distance, metric, tips, device=device)

    def draw(axes: Axes, result: Any) -> None:
        distance, paths = result
        axes.imshow(distance, cmap="viridis")
        axes.contour(distance, 24, colors="white", linewidths=0.3)
        for path in paths:
            axes.plot(path[:, 1], path[:, 0], color="orangered", linewidth=1.3)

    return Stop("Edges as fast lanes", photo, "geodesic.distance, paths", compute, draw_after=draw)


STOPS = (brush_strokes, paths_along_edges)
