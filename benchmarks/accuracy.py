"""Prints how close the lattice comes to the exact filter, on normal clouds and on a photograph."""

import functools

import numpy as np

import tests.python.reference as reference
import zono
from benchmarks.harness import median_ms, to_device
from benchmarks.lattice import photo

# Dimension, points, and the cloud's standard deviation in sigmas.
CLOUDS = [
    *[(d, 1_000_000, 3.0) for d in (1, 2, 3, 4, 5)],
    (8, 300_000, 1.0),
    (16, 100_000, 0.5),
    (16, 100_000, 1.0),
]


def print_clouds() -> None:
    print(
        "| d | Points | Deviation | Median | 5th to 95th percentile |\n|---:|---:|---:|---:|---:|"
    )
    for d, count, deviation in CLOUDS:
        positions = np.random.default_rng(0).normal(0, deviation, (count, d))
        ones = np.ones((count, 1))
        found = zono.lattice.gaussian_filter(ones, positions, normalize=False, method="lattice")[
            :300
        ]
        exact = reference.exact_filter(ones, positions, positions[:300], normalize=False)
        low, median, high = np.percentile(found / exact, [5, 50, 95])
        print(f"| {d} | {count:,} | {deviation:g} | {median:.3f} | {low:.3f} to {high:.3f} |")


def print_photograph() -> None:
    """The errors in grey levels, and on each device the milliseconds of both methods."""
    devices = [name for name in ("cuda:0", "cpu") if name in zono.devices()]
    methods = "exact", "lattice"
    titles = ["RMS error", "Greatest", *(f"{d}, {m}" for d in devices for m in methods)]
    print(f"| `sigma_space` | {' | '.join(titles)} |\n|{'---:|' * (len(titles) + 1)}")
    image = photo(1080, 1920).astype(np.float32)
    for sigma in 1, 2, 4, 6, 8:
        run = functools.partial(zono.image.bilateral, sigma_space=sigma, sigma_range=25)
        errors = run(image, method="lattice") - run(image, method="exact")
        figures = [np.sqrt(np.mean(errors**2)), np.abs(errors).max()]
        for device in devices:
            pixels = to_device(image, device)
            figures += [
                median_ms(functools.partial(run, pixels, method=m), device, 0.3) for m in methods
            ]
        cells = [f"{float(f'{figure:.2g}'):g}" for figure in figures]
        print(f"| {sigma} | {' | '.join(cells)} |")


if __name__ == "__main__":
    print_clouds()
    print()
    print_photograph()
