"""Makes the tables of docs/performance.md, its chart and the README's from the benchmarks' JSON."""

import argparse
import json
import math
import re
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"

HEADLINES = {
    "B: fine, bilateral": "Bilateral filter",
    "E: 375 x 500": "Dense CRF",
    "V6: float32": "Voronoi decomposition",
    "G: distance 2048^2": "Riemannian distance",
    "G: diffuse 2048^2": "Anisotropic diffusion",
    "S: photo512": "Sparse Cholesky",
    "R: query 1M": "Nearest rotations",
    "M: Rosenbrock": "Minimisation",
}


def fastest(peers: list[dict[str, Any]]) -> dict[str, Any] | None:
    return min(peers, key=lambda peer: peer["ms"], default=None)


def rounded(number: float | None) -> str:
    """To three digits, without an exponent."""
    return "" if number is None else f"{float(f'{number:.3g}'):g}"


def markdown(titles: list[str], rows: list[list[str]]) -> str:
    """A table with a row for each workload."""
    lines = [["Workload", *titles], ["---", *["---:"] * len(titles)], *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def peers_cell(peers: list[dict[str, Any]]) -> str:
    """The fastest of those that were measured, and of those that are quoted."""
    entries = []
    for is_quoted in (False, True):
        if peer := fastest([peer for peer in peers if peer["quoted"] == is_quoted]):
            entries.append(f"{rounded(peer['ms'])} ({peer['name']}{', quoted' * is_quoted})")
    return "; ".join(entries)


def times_table(results: list[dict[str, Any]]) -> str:
    columns = {"Zono": "ms", "Target": "target_ms", "Floor": "floor_ms", "Memory (MB)": "memory_mb"}
    columns = {
        title: key for title, key in columns.items() if any(key in result for result in results)
    }
    rows = []
    for result in results:
        figures = [rounded(result.get(key)) for key in columns.values()]
        error = next(iter(result["accuracy"].values()), None)
        error_cell = f"{error:.2g}" if error else ""
        rows.append([result["workload"], *figures, peers_cell(result["peers"]), error_cell])
    return markdown([*columns, "Best peer", "Error"], rows)


def scaling_table(results: list[dict[str, Any]]) -> str:
    counts = list(results[0]["ms_by_threads"])
    rows = [
        [result["workload"], *[rounded(result["ms_by_threads"][count]) for count in counts]]
        for result in results
    ]
    return markdown(counts, rows)


def draw_chart(results: list[dict[str, Any]], title: str, path: Path) -> None:
    figure = Figure(figsize=(8, 1 + 0.3 * len(results)), layout="constrained")
    axes = figure.subplots()
    for row, result in enumerate(results):
        bars = [(result["ms"], "Zono", "tab:blue")]
        if peer := fastest(result["peers"]):
            bars.append((peer["ms"], peer["name"] + " (quoted)" * peer["quoted"], "silver"))
        for place, (ms, name, colour) in enumerate(bars):
            bar = axes.barh(row + 0.4 * place - 0.2, ms, 0.38, color=colour)
            axes.bar_label(bar, [f"{rounded(ms)}  {name}"], padding=3, fontsize=7)
    floors = [result["floor_ms"] or math.nan for result in results]
    rows = [row - 0.2 for row in range(len(results))]
    axes.plot(floors, rows, "|", color="tab:orange", markeredgewidth=2, label="floor")
    axes.legend(loc="upper right")
    axes.set_yticks(range(len(results)), [result["workload"] for result in results])
    axes.invert_yaxis()
    axes.set_xscale("log")
    axes.margins(x=0.4, y=0.01)
    axes.set(xlabel="milliseconds a call", xlim=(0.003, None), title=title)
    figure.savefig(path, dpi=110)


def draw_charts(results: list[dict[str, Any]], gpu: str) -> None:
    draw_chart([result for result in results if result["peers"]], gpu, DOCS / "performance.png")
    headlines = [
        result | {"workload": HEADLINES[result["workload"]]}
        for result in results
        if result["workload"] in HEADLINES
    ]
    draw_chart(headlines, gpu, DOCS / "headlines.png")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
    parser.add_argument("json", type=Path, nargs="?", default=DOCS / "performance.json")
    report = json.loads(parser.parse_args().json.read_text())

    sections = []
    for device, description in report["devices"].items():
        results = [result for result in report["results"] if result["device"] == device]
        sections.append(f"## {description}\n\n{times_table(results)}")
        if scaled := [result for result in results if result.get("ms_by_threads")]:
            sections.append(f"### By the number of threads\n\n{scaling_table(scaled)}")
        if device != "cpu":
            draw_charts(results, description.split(",")[0])
    page = DOCS / "performance.md"
    tables = "\n".join(["<!-- tables -->", *sections, "<!-- end of tables -->"])
    page.write_text(
        re.sub(r"(?s)<!-- tables -->.*<!-- end of tables -->", tables, page.read_text())
    )


if __name__ == "__main__":
    main()
