"""The decomposition's workloads: unpacked matrices on the device."""

import functools
from typing import Any

import numpy as np

import tests.python.reference_voronoi as reference
import zono
from benchmarks.harness import Trial, Workload, at_most, to_device, to_numpy, using_threads
from benchmarks.peers import grids as peers

SAMPLE = 20_000
HFM_MICROSECONDS = {2: 0.7, 3: 1.8, 4: 6.3, 5: 24, 6: 1800}

AGD_QUOTED_MS = {5: {"float32": 317, "float64": 482}, 6: {"float32": 2697, "float64": 2653}}
"""Its wheel lacks the headers for these dimensions."""

# d: log2 of the count, then for float32 and for float64 the target and the floor.
FIGURES = {
    2: (24, (0.38, 0.29), (0.56, 0.45)),
    3: (24, (0.95, 0.74), (1.4, 1.08)),
    4: (22, (0.8, 0.43), (1.3, 0.59)),
    5: (20, (2, 0.16), (3.5, 0.22)),
    6: (20, (10, 0.26), (16, 0.34)),
}


@functools.lru_cache(maxsize=1)
def matrices(d: int, count: int, condition: float | None) -> Any:
    rng = np.random.default_rng(0)
    if condition is None:
        return reference.random_matrices(rng, count, d)
    distinct = 2**18  # Making these takes far longer than decomposing them.
    return np.tile(
        reference.conditioned_matrices(rng, distinct, d, condition), (count // distinct, 1, 1)
    )


def decomposition(d: int, count: int, dtype: str, condition: float | None, device: str) -> Trial:
    given = matrices(d, count, condition).astype(dtype)
    sample = slice(None, None, max(count // SAMPLE, 1))

    def check(result: Any) -> dict[str, float]:
        weights, offsets = (to_numpy(array[sample]) for array in result)
        errors = reference.relative_errors(given[sample], weights, offsets)
        return at_most(reference.BOUNDS[dtype], error=errors.max())

    some = zono.voronoi.decompose(given[sample], device=device)
    reference.assert_optimal(given[sample], *some, zono.voronoi.reduce(given[sample]))
    # agd's assertions end the process on matrices of a large condition.
    has_peer = device != "cpu" and condition is None and d not in AGD_QUOTED_MS
    agd = functools.partial(peers.agd_gpu_decomposition, given)
    run = functools.partial(zono.voronoi.decompose, to_device(given, device))
    return Trial(run, check, count, {"agd": agd} if has_peer else {})


def on_one_core(d: int, count: int, device: str) -> Trial:
    trial = decomposition(d, count, "float64", None, device)

    def run_alone() -> Any:
        with using_threads(1):
            return trial.run()

    agd = functools.partial(peers.agd_decomposition, matrices(d, count, None))
    return Trial(run_alone, trial.check, count, {"agd": agd} if d <= 3 else {})


def workloads() -> list[Workload]:
    found = []
    for d, (bits, *figures) in FIGURES.items():
        for dtype, (target, floor) in zip(("float32", "float64"), figures, strict=True):
            prepare = functools.partial(decomposition, d, 2**bits, dtype, None)
            quoted = {"agd": AGD_QUOTED_MS[d][dtype]} if d in AGD_QUOTED_MS else {}
            found.append(Workload(f"Voronoi: {d} x {d}, {dtype}", prepare, target, floor, quoted))
    for d in (3, 6):
        bits, (_, floor), _ = FIGURES[d]
        prepare = functools.partial(decomposition, d, 2**bits, "float32", 1e6)
        found.append(
            Workload(f"Voronoi: {d} x {d}, float32, condition 1e6", prepare, floor_ms=floor)
        )
    count = 100_000
    for d, microseconds in HFM_MICROSECONDS.items():
        prepare = functools.partial(on_one_core, d, count)
        hfm = {"HFM": microseconds * count / 1000}
        found.append(
            Workload(f"Voronoi: {d} x {d}, one core", prepare, cpu_quoted_ms=hfm, is_for_cpu=True)
        )
    return found


WORKLOADS = workloads()
