"""Prints how close the lattice comes to the exact Gaussian sum on normal clouds."""

import numpy as np

import tests.python.reference as reference
import zono

# Dimension, points, and the cloud's standard deviation in sigmas.
CLOUDS = [
    *[(d, 1_000_000, 3.0) for d in (1, 2, 3, 4, 5)],
    (8, 300_000, 1.0),
    (16, 100_000, 0.5),
    (16, 100_000, 1.0),
]


def main() -> None:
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


if __name__ == "__main__":
    main()
