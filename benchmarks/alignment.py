"""The workloads of alignment. Run as a program, it prints the rates of success.

The real scans are read from the folder that ZONO_REFERENCE_DATA names.
"""

import argparse
import functools
import os
import runpy
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

import tests.python.reference_align as reference
import zono
from benchmarks.harness import Trial, Workload, at_most, to_device, to_numpy
from benchmarks.peers import rotations as peers

BUNNY = Path(os.environ.get("ZONO_REFERENCE_DATA", ""), "so3/bunny.npz")
SCENES = Path(os.environ.get("ZONO_REFERENCE_DATA", ""), "poses/workloads.py")


def trial_of(pair: reference.Pair, device: str, initial: Any = None) -> Trial:
    def check(result: Any) -> dict[str, float]:
        degrees, shift = pair.errors(to_numpy(result.rotation), to_numpy(result.translation))
        return at_most(2, degrees=degrees) | at_most(0.02, shift=shift)

    source, target = (to_device(p.astype(np.float32), device) for p in (pair.source, pair.target))
    if initial is None:
        return Trial(functools.partial(zono.align.rigid, source, target), check, len(source))
    guess = to_device(initial.astype(np.float32), device)
    return Trial(functools.partial(zono.align.refine, source, target, guess), check, len(source))


def bunny(device: str) -> Trial:
    scans, turn = np.load(BUNNY), Rotation.random(rng=26).as_matrix()
    truth = np.linalg.solve(scans["poses"][6], scans["poses"][2])
    source, target = scans["points"][2] @ turn, scans["points"][6]
    return trial_of(reference.Pair(source, target, truth[:3, :3] @ turn, truth[:3, 3]), device)


def synthetic(count: int, device: str) -> Trial:
    return trial_of(reference.synthetic_pair(0, count), device)


def scans(voxel: float, maker: str, arguments: tuple[Any, ...], device: str) -> Trial:
    source, target, pose = runpy.run_path(str(SCENES))[maker](*arguments)
    trial = trial_of(reference.Pair(source, target, pose[:3, :3], pose[:3, 3]), device)
    if device == "cpu":
        clouds = source.astype(np.float32), target.astype(np.float32)
        trial.peers = {"KISS-Matcher": functools.partial(peers.kiss_matcher, *clouds, voxel)}
    return trial


def refinement(device: str) -> Trial:
    scenes = runpy.run_path(str(SCENES))
    source, target, pose = scenes["hall_pair"](0, 131072)
    guess = scenes["guess"](source, target, pose, 0)
    trial = trial_of(reference.Pair(source, target, pose[:3, :3], pose[:3, 3]), device, guess)
    if device == "cpu":
        trial.peers = {"small_gicp": functools.partial(peers.small_gicp, source, target, guess)}
    return trial


room = functools.partial(scans, 0.2, "real_pair", ("room",))
hall = functools.partial(scans, 0.3, "hall_pair", (0, 10**6))
OF_SCENES = [
    Workload(
        "Alignment: rigid, a room", room, 3, None, {"KISS-Matcher on the CPU": 42}, cpu_target_ms=42
    ),
    Workload("Alignment: rigid, a hall", hall, 8, None, {"KISS-Matcher on the CPU": 1320}),
    Workload(
        "Alignment: refine, a hall",
        refinement,
        2,
        None,
        {"small_gicp on the CPU": 66},
        cpu_target_ms=33,
    ),
]
WORKLOADS = [
    *(OF_SCENES if SCENES.exists() else []),
    *([Workload("Alignment: rigid, the bunny", bunny, 5)] if BUNNY.exists() else []),
    Workload("Alignment: rigid, 100,000 points", functools.partial(synthetic, 10**5)),
    Workload("Alignment: rigid, a million points", functools.partial(synthetic, 10**6)),
]


def print_rate(name: str, pairs: Iterable[reference.Pair], device: str) -> None:
    counts: Counter[tuple[bool, bool]] = Counter()
    for pair in pairs:
        result = zono.align.rigid(pair.source, pair.target, check=False, device=device)
        counts[result.success, pair.is_solved_by(result)] += 1
    right, wrong = counts[True, True], counts[True, False]
    print(f"{name:40}{right:5} right,{wrong:4} wrong,{counts.total() - right - wrong:4} refused")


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
