"""Runs Zono on real photographs, on the GPU if there is one, and draws one sheet of the results."""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from skimage import data, feature

import zono


def show(axes: Axes, picture: Any) -> None:
    axes.imshow(picture.clip(0, 1), cmap="gray", vmin=0, vmax=1)


@dataclass
class Stop:
    """One column of the sheet: an input, and what a call makes of it."""

    before_title: str
    before: Any
    after_title: str
    compute: Callable[[], Any]
    draw_before: Callable[[Axes, Any], None] = show
    draw_after: Callable[[Axes, Any], None] = show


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


STOPS = (smooth_but_keep_edges, restore_colour, denoise_by_patches, stencils_along_edges)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sheet", type=Path, nargs="?", default=Path("tour.png"))
    sheet = parser.parse_args().sheet
    device = "cuda" if "cuda:0" in zono.devices() else "cpu"
    stops = [make(device) for make in STOPS]

    figure = Figure(figsize=(4 * len(stops), 8.6), layout="constrained")
    for stop, column in zip(stops, figure.subplots(2, len(stops)).T, strict=True):
        stop.compute()  # The first call also starts the device.
        start = time.perf_counter()
        after = stop.compute()
        print(f"{stop.after_title:34}{1000 * (time.perf_counter() - start):8.1f} ms on {device}")
        stop.draw_before(column[0], stop.before)
        stop.draw_after(column[1], after)
        for axes, title in zip(column, (stop.before_title, stop.after_title), strict=True):
            axes.set_title(title)
            axes.set_axis_off()
    figure.savefig(sheet, dpi=110)
    print(f"Wrote {sheet}")


if __name__ == "__main__":
    main()
