"""What a call costs besides its work: a thousand calls, each with one rotation or one matrix."""

import functools
from typing import Any

import numpy as np

import zono
from benchmarks.harness import Run, Trial, Workload, to_device, to_numpy

CALLS = 1000
ANGLE = 0.5


def repeated(call: Run) -> Run:
    def run() -> Any:
        for _ in range(CALLS):
            result = call()
        return result

    return run


def distance(device: str) -> Trial:
    pair = np.array([[0, 0, 0, 1], [np.sin(ANGLE / 2), 0, 0, np.cos(ANGLE / 2)]], np.float32)

    def check(angle: Any) -> dict[str, float]:
        error = abs(float(angle) - ANGLE)
        assert error < 1e-6, error
        return {"error": error}

    call = functools.partial(zono.so3.distance, *to_device(pair, device))
    return Trial(repeated(call), check, CALLS)


def decomposition(device: str) -> Trial:
    matrix = np.array([[2, 1, -1], [1, 3, 2], [-1, 2, 5]], np.float32)

    def check(result: Any) -> dict[str, float]:
        weights, offsets = (to_numpy(array) for array in result)
        error = float(abs(offsets.T * weights @ offsets - matrix).max() / matrix.trace())
        assert error < 1e-6, error
        return {"error": error}

    call = functools.partial(zono.voronoi.decompose, to_device(matrix, device))
    return Trial(repeated(call), check, CALLS)


WORKLOADS = [
    Workload("Small calls: 1000 distances", distance, 40, cpu_target_ms=10),
    Workload("Small calls: 1000 decompositions", decomposition, 40, cpu_target_ms=10),
]
