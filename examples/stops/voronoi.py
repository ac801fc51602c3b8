"""Matrices as stencils."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from skimage import data, feature

import zono
from stops import Stop, show


def stencils_along_edges(device: str) -> Stop:
    """Tensors that diffuse along a photograph's edges, and the stencils that do so on a grid."""
    photo = data.coffee()[:, 100:500].mean(axis=-1) / 255
    rr, rc, cc = feature.structure_tensor(photo, sigma=7, mode="nearest", order="rc")
    along_edges = np.stack([rr, -rc, -rc, cc], axis=-1).reshape(*photo.shape, 2, 2)  # In x and y.
    tensors = along_edges / (rr + cc)[..., None, None] + 0.005 * np.eye(2)
    spacing = 25
    shown = np.s_[spacing // 2 :: spacing, spacing // 2 :: spacing]
    rows, columns = np.indices(photo.shape)
    centres = np.dstack([columns, rows])[shown].reshape(-1, 1, 2)

    def draw_ellipses(axes: Axes, tensors: Any) -> None:
        angles = np.linspace(0, 2 * np.pi, 40)
        outlines = np.linalg.cholesky(tensors[shown]) @ [np.cos(angles), np.sin(angles)]
        outlines = centres + 0.47 * spacing * outlines.reshape(-1, 2, len(angles)).swapaxes(1, 2)
        show(axes, 0.55 + 0.45 * photo)
        axes.add_collection(PolyCollection(outlines, color="tab:blue", alpha=0.7, linewidth=0))

    def draw_stencils(axes: Axes, stencils: Any) -> None:
        weights, offsets = (array[shown].reshape(len(centres), 3, -1) for array in stencils)
        arms = 0.2 * spacing * offsets
        ends = np.stack([centres - arms, centres + arms], axis=2).reshape(-1, 2, 2)
        show(axes, 0.55 + 0.45 * photo)
        axes.add_collection(
            LineCollection(list(ends), color="tab:red", linewidth=2.5 * np.sqrt(weights.ravel())),
            autolim=False,
        )

    return Stop(
        "Tensors along the edges",
        tensors,
        "voronoi.decompose",
        lambda: zono.voronoi.decompose(tensors, device=device),
        draw_ellipses,
        draw_stencils,
    )


STOPS = (stencils_along_edges,)
