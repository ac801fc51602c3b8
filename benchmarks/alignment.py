"""The workloads of alignment. Run as a program, it prints the rates of success.

The real scans are read from the folder that ZONO_REFERENCE_DATA names.
"""

import argparse
import functools
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

import tests.python.reference_align as reference
import zono
from benchmarks.harness import Trial, Workload, to_device, to_numpy

BUNNY = Path(os.environ.get("ZONO_REFERENCE_DATA", ""), "so3/bunny.npz")


def trial_of(pair: reference.Pair, device: str) -> Trial:
    def check(result: Any) -> dict[str, float]:
        degrees, shift = pair.errors(to_numpy(result.rotation), to_numpy(result.translation))
        assert degrees < 2
        assert shift < 0.02
        return {"degrees": degrees}

    clouds = [to_device(points.astype(np.float32), device) for points in (pair.source, pair.target)]
    return Trial(functools.partial(zono.align.rigid, *clouds), check, len(pair.source))


def bunny(device: str) -> Trial:
    scans, turn = np.load(BUNNY), Rotation.random(rng=26).as_matrix()
    truth = np.linalg.solve(scans["poses"][6], scans["poses"][2])
    source, target = scans["points"][2] @ turn, scans["points"][6]
    return trial_of(reference.Pair(source, target, truth[:3, :3] @ turn, truth[:3, 3]), device)


def synthetic(count: int, device: str) -> Trial:
    return trial_of(reference.synthetic_pair(0, count), device)


WORKLOADS = [
    *([Workload("P: bunny", bunny, 5, None, {"Go-ICP": 2503})] if BUNNY.exists() else []),
    Workload("P: 100k points", functools.partial(synthetic, 10**5)),
    Workload("P: 1M points", functools.partial(synthetic, 10**6)),
]


def print_rate(name: str, pairs: Iterable[reference.Pair], device: str) -> None:
    solved = [p.is_solved_by(zono.align.rigid(p.source, p.target, device=device)) for p in pairs]
    print(f"{name:40}{sum(solved):5} of {len(solved)}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.alignment", description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--pairs", type=int, default=100, help="of each synthetic kind")
    arguments = parser.parse_args()
    kinds: dict[str, dict[str, float]] = {
        "Synthetic": {},
        "The same with 600 points a view": {"count": 600},
        "The same with 40% in common": {"common": 0.4},
        "The same with 3% noise": {"noise": 0.03},
        "The same with 60% clutter": {"clutter": 0.6},
    }
    for name, changes in kinds.items():
        pairs = (reference.synthetic_pair(seed, **changes) for seed in range(arguments.pairs))
        print_rate(name, pairs, arguments.device)
    for least, most in [(0.5, 1), (0.3, 0.5), (0.1, 0.3)] if BUNNY.exists() else []:
        pairs = reference.bunny_pairs(dict(np.load(BUNNY)), np.random.default_rng(0), least, most)
        print_rate(f"Bunny, overlap from {least} to {most}", pairs, arguments.device)


if __name__ == "__main__":
    main()
