"""Runs the workloads, prints a line for each, and writes all figures as JSON."""

import argparse
import json
import os
import re
from pathlib import Path
from typing import Any

import zono
from benchmarks import (
    alignment,
    crf,
    factors,
    files,
    filters,
    fitting,
    frameworks,
    fronts,
    grids,
    lattice,
    optimize,
    poses,
    sizes,
    small_calls,
    so3,
    sparse,
    voronoi,
)
from benchmarks.harness import Settings, measure
from zono import _zono

WORKLOADS = [
    *lattice.WORKLOADS,
    *crf.WORKLOADS,
    *filters.WORKLOADS,
    *voronoi.WORKLOADS,
    *grids.WORKLOADS,
    *fronts.WORKLOADS,
    *sparse.WORKLOADS,
    *factors.WORKLOADS,
    *so3.WORKLOADS,
    *alignment.WORKLOADS,
    *poses.WORKLOADS,
    *fitting.WORKLOADS,
    *optimize.WORKLOADS,
    *small_calls.WORKLOADS,
    *frameworks.WORKLOADS,
    *files.WORKLOADS,
    *sizes.WORKLOADS,
]


def describe(device: str) -> str:
    description: str = _zono.describe(device)
    if device != "cpu":
        return description
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{model[1] if model else 'CPU'}, {zono.get_num_threads()} threads, {description}"


def peer_summary(peer: dict[str, Any]) -> str:
    text = f"{peer['name']} {peer['ms']:.4g}"
    if peer["quoted"]:
        return f"{text} (quoted)"
    errors = ", ".join(f"{name} {error:.2g}" for name, error in peer["accuracy"].items())
    return text if peer["passes"] else f"{text} ({errors})"


def summary(result: dict[str, Any]) -> str:
    others = [peer_summary(peer) for peer in result["peers"]]
    others += [f"on {count}: {ms:.4g}" for count, ms in result.get("ms_by_threads", {}).items()]
    return (
        f"{result['workload']:56}{result['device']:8}{result['ms']:9.3f} ms   {', '.join(others)}"
    )


def main() -> None:
    # JAX would otherwise take most of the GPU's memory.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--match", default="", help="run only workloads whose name has this pattern"
    )
    parser.add_argument("--device", action="append", help="default: the CPU and the first GPU")
    parser.add_argument("--seconds", type=float, default=1, help="time spent on each measurement")
    parser.add_argument("--peers", default="", help="time only peers whose name has this pattern")
    parser.add_argument(
        "--threads", type=int, nargs="+", default=[], help="also time the CPU with so many threads"
    )
    parser.add_argument(
        "--scaled", default="", help="use --threads only for workloads whose name has this pattern"
    )
    parser.add_argument("--output", type=Path, default=Path("build/benchmarks.json"))
    arguments = parser.parse_args()

    settings = Settings(arguments.seconds, arguments.peers, arguments.threads, arguments.scaled)
    devices = arguments.device or [name for name in ("cuda:0", "cpu") if name in zono.devices()]
    results = []
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    for device in devices:
        run = {"version": zono.__version__, "machine": describe(device)}
        print(run["machine"])
        for workload in WORKLOADS:
            is_elsewhere = workload.is_for_gpu if device == "cpu" else workload.is_for_cpu
            if re.search(arguments.match, workload.name) and not is_elsewhere:
                result = measure(workload, device, settings)
                print(summary(result), flush=True)
                results.append(result | run)
                # After each, so that a run that is cut short keeps its figures.
                arguments.output.write_text(json.dumps(results, indent=1) + "\n")
    if not results:
        parser.error(f"no workload for these devices has {arguments.match!r} in its name")
    print(f"Wrote {arguments.output}")


if __name__ == "__main__":
    main()
