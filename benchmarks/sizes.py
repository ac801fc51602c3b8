"""A workload of each kernel at several sizes, for the charts of time against size."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks import factors, filters, matrices, optimize, so3, voronoi
from benchmarks.harness import Peer, Trial, Workload, to_device
from benchmarks.lattice import photo
from benchmarks.peers import grids, rotations
from zono.so3 import Index


def bilateral(pixels: int, device: str) -> Trial:
    side = round(pixels**0.5)
    trial = filters.windows(photo(side, side).astype(np.float32), (2, 25), device)
    trial.peers = {name: peer for name, peer in trial.peers.items() if name != "the lattice"}
    return trial


def decomposition(count: int, device: str) -> Trial:
    trial = voronoi.decomposition(3, count, "float64", None, device)
    if device == "cpu":
        given = voronoi.matrices(3, count, None)
        trial.peers = {"agd": functools.partial(grids.agd_decomposition, given)}
    return trial


def pose_graph(rows: int, device: str) -> Trial:
    return factors.direct(factors.with_noise(matrices.poses(rows // 6)), "whole", device)


def nearest(count: int, device: str) -> Trial:
    rows, queries = so3.even(count, count)
    stored, asked = to_device(rows, device), to_device(queries, device)

    def by_tree() -> Peer:
        build = rotations.pykdtree_build(rows).run
        return Peer(lambda: build().query(queries), rotations.as_angles)

    def check(found: Any) -> dict[str, float]:
        return so3.check_nearest(found[0], rows, queries)

    all_pairs = functools.partial(rotations.torch_nearest, stored, asked)
    others = {"pykdtree": by_tree} if device == "cpu" else {"PyTorch, all pairs": all_pairs}
    return Trial(lambda: Index(stored).query(asked), check, count, others)


def rosenbrock(count: int, device: str) -> Trial:
    return optimize.rosenbrock("auto", device, count)


SWEEPS: dict[str, tuple[Callable[[int, str], Trial], list[int]]] = {
    "Bilateral filter, pixels": (bilateral, [32**2, 128**2, 512**2, 2048**2]),
    "Decomposition, matrices": (decomposition, [10, 300, 10_000, 300_000]),
    "Cholesky solve, rows": (pose_graph, [120, 1200, 12_000, 120_000]),
    "Index and query, rotations": (nearest, [100, 1000, 10_000, 100_000]),
    "Minimisation, starts": (rosenbrock, [1, 100, 10_000]),
}

WORKLOADS = [
    Workload(f"Sizes: {title}: {size}", functools.partial(prepare, size))
    for title, (prepare, sizes) in SWEEPS.items()
    for size in sizes
]
