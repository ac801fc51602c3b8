"""The workloads among rotations, in float32."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

import tests.python.reference_so3 as reference
from benchmarks.harness import Trial, Workload, at_most, to_device, to_numpy
from benchmarks.peers import rotations as peers
from zono import so3

MILLION = 10**6
CHECKED = 12


@functools.cache
def uniform(count: int, seed: int) -> Any:
    return reference.uniform(count, seed).astype(np.float32)


def even(stored: int, queries: int = MILLION) -> tuple[Any, Any]:
    return uniform(stored, 0), uniform(queries, 1)


def clustered() -> tuple[Any, Any]:
    rows, queries = (reference.clustered(MILLION, seed).astype(np.float32) for seed in (3, 4))
    queries[::10] = uniform(MILLION, 1)[::10]
    return rows, queries


def error_of(found: Any, expected: Any, tolerance: float = 2e-6) -> dict[str, float]:
    found = to_numpy(found)
    is_finite = np.isfinite(expected)
    assert (np.isfinite(found) == is_finite).all()
    return at_most(tolerance, error=abs(found[is_finite] - expected[is_finite]).max())


def check_nearest(distances: Any, rows: Any, queries: Any, **options: Any) -> dict[str, float]:
    table = so3.cdist(queries[:CHECKED].astype(np.float64), rows, device="cpu", **options)
    k = distances.shape[1]
    return error_of(distances[:CHECKED], np.sort(np.partition(table, k)[:, :k]))


def build(make: Callable[[], tuple[Any, Any]], device: str) -> Trial:
    rows, queries = make()
    trees = {
        "cKDTree": functools.partial(peers.scipy_build, rows),
        "pykdtree": functools.partial(peers.pykdtree_build, rows),
    }
    return Trial(
        functools.partial(so3.Index, to_device(rows, device)),
        lambda index: check_nearest(index.query(queries[:CHECKED])[0], rows, queries),
        len(rows),
        trees if device == "cpu" and len(rows) <= MILLION else {},
    )


def query(
    make: Callable[[], tuple[Any, Any]],
    device: str,
    k: int = 1,
    has_peer: bool = False,
    **groups: Any,
) -> Trial:
    rows, queries = make()
    index = so3.Index(to_device(rows, device), **groups)
    trees = {
        "cKDTree": functools.partial(peers.scipy_query, rows, queries, k),
        "pykdtree": functools.partial(peers.pykdtree_query, rows, queries, k),
    }
    return Trial(
        functools.partial(index.query, to_device(queries, device), k),
        lambda found: check_nearest(found[0], rows, queries, **groups),
        len(queries),
        trees if has_peer and device == "cpu" else {},
    )


def radius(device: str) -> Trial:
    rows, queries = even(MILLION, 100_000)

    def check(found: Any) -> dict[str, float]:
        table = so3.cdist(queries[:CHECKED].astype(np.float64), rows, device="cpu")
        expected = np.concatenate([np.sort(line[line <= 0.06]) for line in table])
        return error_of(found[0][: int(found[2][CHECKED])], expected)

    index = so3.Index(to_device(rows, device))
    run = functools.partial(index.query_radius, to_device(queries, device), 0.06)
    return Trial(run, check, len(queries))


def one_a_call(device: str) -> Trial:
    rows, queries = even(MILLION, 100_000)
    index = so3.Index(rows, device=device)

    def run() -> None:
        for row in queries:
            index.query(row)

    def check(_: None) -> dict[str, float]:
        found = np.array([index.query(row)[0] for row in queries[:CHECKED]])
        return check_nearest(found, rows, queries)

    return Trial(run, check, len(queries))


def query_and_add(device: str) -> Trial:
    rows = uniform(100_001, 0)

    def run() -> Any:
        index = so3.Index(rows[:1], device=device)
        for row in rows[1:]:
            found = index.query(row)
            index.add(row)
        return found[0][None]

    return Trial(run, lambda found: check_nearest(found, rows[:-1], rows[-1:]), len(rows) - 1)


def cdist(device: str) -> Trial:
    p, q = even(16384, 16384)
    pair = to_device(p, device), to_device(q, device)
    expected = reference.cdist(p[-CHECKED:], q)
    return Trial(
        functools.partial(so3.cdist, *pair),
        lambda table: error_of(table[-CHECKED:], expected),
        16384**2,
        {"PyTorch": functools.partial(peers.torch_cdist, *pair)},
    )


def boxes(is_split: bool, device: str) -> Trial:
    halves = np.random.default_rng(6).uniform(0.01, 0.3, (MILLION, 4)).astype(np.float32)
    arrays = uniform(MILLION, 1), uniform(MILLION, 5) - halves, uniform(MILLION, 5) + halves
    q, lower, upper = (array[:200] for array in arrays)
    if is_split:
        q = q.repeat(16, axis=0)
        lower, upper = (bounds.reshape(-1, 4) for bounds in reference.children(lower, upper))
    # Some children touch the sphere only at the centre, which is unit just to rounding.
    to_centre = reference.distance(arrays[0][:200], uniform(MILLION, 5)[:200])
    expected = np.minimum(reference.box_distance(q, lower, upper), to_centre.repeat(len(q) // 200))
    function = so3.child_distances if is_split else so3.box_distance
    return Trial(
        functools.partial(function, *(to_device(array, device) for array in arrays)),
        lambda found: error_of(found[:200].ravel(), expected, 1e-4),
        MILLION,
    )


def workloads() -> list[Workload]:
    bind = functools.partial
    small, large = bind(even, MILLION), bind(even, 10 * MILLION)
    fewer, one = bind(even, MILLION, 100_000), bind(even, MILLION, 1)
    tree, blocks, nigh = "cudaKDTree", "mpblocks", "Nigh from C++"
    on_cpu = bind(Workload, is_for_cpu=True)
    return [
        Workload(
            "Rotations: build, a million",
            bind(build, small),
            0.3,
            0.01,
            {tree: 5.88},
            cpu_target_ms=15,
        ),
        Workload("Rotations: build, ten million", bind(build, large), 2.5, 0.12, {tree: 45.7}),
        Workload("Rotations: build, clustered", bind(build, clustered), 1, 0.01, {tree: 6.83}),
        Workload(
            "Rotations: query, a million",
            bind(query, small, has_peer=True),
            0.25,
            0.01,
            {tree: 1.18},
            cpu_target_ms=20,
        ),
        Workload(
            "Rotations: query, a million, k = 16",
            bind(query, small, k=16, has_peer=True),
            1.2,
            0.07,
            {tree: 8.4},
        ),
        Workload("Rotations: query, ten million", bind(query, large), 0.45, 0.01, {tree: 2.2}),
        Workload("Rotations: query, clustered", bind(query, clustered), 4, 0.01, {tree: 78.5}),
        Workload("Rotations: query, symmetry", bind(query, fewer, symmetry="O"), 0.12, 0.001),
        Workload(
            "Rotations: query, symmetry on two sides",
            bind(query, fewer, symmetry="O", other_symmetry="O"),
            0.3,
            0.001,
            {"24 queries of one side": 0.57},
        ),
        Workload("Rotations: radius", radius, 0.5, 0.005, {"cKDTree": 156}),
        Workload(
            "Rotations: one query", bind(query, one), 0.04, 0.034, {f"{tree} from C++": 0.018}
        ),
        Workload("Rotations: cdist", cdist, 0.4, 0.36),
        Workload("Rotations: box_distance", bind(boxes, False), 0.08, 0.02),
        Workload("Rotations: child_distances", bind(boxes, True), 0.7, 0.04, {blocks: 42.1}),
        on_cpu(
            "Rotations: one query a call", one_a_call, cpu_quoted_ms={nigh: 580}, cpu_target_ms=300
        ),
        on_cpu(
            "Rotations: query and add", query_and_add, cpu_quoted_ms={nigh: 224}, cpu_target_ms=200
        ),
    ]


WORKLOADS = workloads()
