"""The workloads among poses, in float32."""

import functools
from typing import Any

import numpy as np
from scipy.spatial import cKDTree

import zono
from benchmarks.harness import Peer, Trial, Workload, to_device
from benchmarks.so3 import CHECKED, MILLION, error_of


def even(count: int, seed: int) -> Any:
    """In a cube of side 10, and among rotations."""
    rng = np.random.default_rng(seed)
    turns = rng.standard_normal((count, 4))
    turns /= np.linalg.norm(turns, axis=1, keepdims=True)
    return np.c_[rng.uniform(0, 10, (count, 3)), turns].astype(np.float32)


def check_nearest(distances: Any, rows: Any, queries: Any) -> dict[str, float]:
    table = zono.se3.distance(queries[:CHECKED, None].astype(np.float64), rows, device="cpu")
    return error_of(distances[:CHECKED, 0], table.min(axis=1), 3e-6)


def query(device: str) -> Trial:
    rows, queries = even(MILLION, 0), even(100_000, 1)

    def with_true_distances(found: Any) -> Any:
        return zono.se3.distance(queries, rows[found[1]])[:, None], found[1]

    def in_seven_dimensions() -> Peer:
        """An easier metric, whose nearest pose may be another."""
        run = functools.partial(cKDTree(rows).query, queries, workers=zono.get_num_threads())
        return Peer(run, with_true_distances)

    index = zono.se3.Index(to_device(rows, device))
    return Trial(
        functools.partial(index.query, to_device(queries, device)),
        lambda found: check_nearest(found[0], rows, queries),
        len(queries),
        {"cKDTree": in_seven_dimensions} if device == "cpu" else {},
    )


def query_and_add(device: str) -> Trial:
    rows = even(100_001, 0)

    def run() -> Any:
        index = zono.se3.Index(rows[:1], device=device)
        for row in rows[1:]:
            found = index.query(row)
            index.add(row)
        return found[0][None]

    return Trial(run, lambda found: check_nearest(found, rows[:-1], rows[-1:]), len(rows) - 1)


WORKLOADS = [
    Workload("Poses: query, a million", query, 1, None, {"cKDTree": 207}),
    Workload(
        "Poses: query and add",
        query_and_add,
        cpu_quoted_ms={"Nigh from C++": 1500},
        is_for_cpu=True,
        cpu_target_ms=600,
    ),
]
