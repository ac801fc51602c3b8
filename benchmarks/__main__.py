"""Runs the workloads, prints a line for each, and writes all figures as JSON."""

import argparse
import json
import re
from pathlib import Path

import zono
from benchmarks import alignment, crf, grids, lattice, optimize, so3, sparse, voronoi
from benchmarks.harness import measure
from zono import _zono

WORKLOADS = [
    *lattice.WORKLOADS,
    *crf.WORKLOADS,
    *voronoi.WORKLOADS,
    *grids.WORKLOADS,
    *sparse.WORKLOADS,
    *so3.WORKLOADS,
    *alignment.WORKLOADS,
    *optimize.WORKLOADS,
]


def describe(device: str) -> str:
    description: str = _zono.describe(device)
    if device != "cpu":
        return description
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{model[1] if model else 'CPU'}, {zono.get_num_threads()} threads, {description}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--match", default="", help="run only workloads whose name has this pattern"
    )
    parser.add_argument("--device", action="append", help="default: the CPU and the first GPU")
    parser.add_argument("--seconds", type=float, default=1, help="time spent on each measurement")
    parser.add_argument("--output", type=Path, default=Path("build/benchmarks.json"))
    arguments = parser.parse_args()

    devices = arguments.device or [name for name in ("cuda:0", "cpu") if name in zono.devices()]
    results = []
    for device in devices:
        for workload in WORKLOADS:
            if re.search(arguments.match, workload.name) and (
                device == "cpu" or not workload.is_for_cpu
            ):
                result = measure(workload, device, arguments.seconds)
                results.append(result)
                peers = [
                    f"{peer['name']} {peer['ms']:.3g}{' (quoted)' * peer['quoted']}"
                    for peer in result["peers"]
                ]
                print(f"{workload.name:32}{device:8}{result['ms']:9.3f} ms   {', '.join(peers)}")

    report = {"devices": {device: describe(device) for device in devices}, "results": results}
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    arguments.output.write_text(json.dumps(report, indent=1) + "\n")
    print(f"Wrote {arguments.output}")


if __name__ == "__main__":
    main()
