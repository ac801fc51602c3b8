"""Runs Zono on real photographs, on the GPU if there is one, and draws one sheet of the results."""

import argparse
import math
import time
from pathlib import Path

from matplotlib.figure import Figure

import zono
from stops import align, crf, grids, lattice, optimize, so3, sparse, voronoi

STOPS = (
    *lattice.STOPS,
    *crf.STOPS,
    *voronoi.STOPS,
    *grids.STOPS,
    *sparse.STOPS,
    *so3.STOPS,
    *align.STOPS,
    *optimize.STOPS,
)
STOPS_A_ROW = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sheet", type=Path, nargs="?", default=Path("tour.png"))
    sheet = parser.parse_args().sheet
    device = "cuda" if "cuda:0" in zono.devices() else "cpu"

    rows = math.ceil(len(STOPS) / STOPS_A_ROW)
    figure = Figure(figsize=(6.2 * STOPS_A_ROW, 3.4 * rows), layout="constrained")
    places = figure.subfigures(rows, STOPS_A_ROW, wspace=0.03, squeeze=False).ravel()
    for make, place in zip(STOPS, places, strict=False):
        stop = make(device)
        stop.compute()  # The first call also starts the device.
        start = time.perf_counter()
        after = stop.compute()
        print(f"{stop.after_title:34}{1000 * (time.perf_counter() - start):8.1f} ms on {device}")
        pair = place.subplots(1, 2)
        stop.draw_before(pair[0], stop.before)
        stop.draw_after(pair[1], after)
        for axes, title in zip(pair, (stop.before_title, stop.after_title), strict=True):
            axes.set_title(title)
            axes.set_axis_off()
    figure.savefig(sheet, dpi=100)
    print(f"Wrote {sheet}")


if __name__ == "__main__":
    main()
