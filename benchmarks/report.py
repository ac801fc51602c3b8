"""Publishes a run: its figures replace those of docs/performance.json, which makes the tables of
docs/performance.md and the README, and their charts.
"""

import argparse
import json
import re
from pathlib import Path

from benchmarks import charts, tables
from benchmarks.results import Row, rows_of

ROOT = Path(__file__).parent.parent
FIGURES = ROOT / "docs/performance.json"

HEADLINES = {
    "Exact filters: bilateral, 1080p, sigma 1": "Exact bilateral filter of a 1080p photograph",
    "Lattice: bilateral, 1080p, narrow sigmas": "The same on the lattice, sigmas 4 and 8",
    "Dense CRF: 375 x 500": "Dense CRF, 375 x 500 with 21 labels",
    "Voronoi: 4 x 4, float32": "Decomposing four million 4 x 4 matrices",
    "Ramp: 2048², order 2": "Travel times on a 2048² grid, at second order",
    "Fronts: diffuse, 2048²": "Anisotropic diffusion of a 2048² image",
    "Sparse: photograph, 512²": "Cholesky solve for a 512² photograph, with its analysis",
    "Factors: bundle, refactor": "Refactoring a bundle adjustment of 180,000 unknowns",
    "Rotations: query, a million": "A million queries among a million rotations",
    "Alignment: rigid, a room": "Aligning two scans of a room, from any pose",
    "Minimisation: Rosenbrock": "Minimising from 65,536 starts in 8 variables",
}


def fill(page: Path, blocks: dict[str, str]) -> None:
    """Each block replaces the text between `<!-- its name -->` and `<!-- end -->`."""

    def filled(match: re.Match[str]) -> str:
        return f"<!-- {match[1]} -->\n{blocks.get(match[1], '')}<!-- end -->"

    page.write_text(re.sub(r"(?s)<!-- (.*?) -->.*?<!-- end -->", filled, page.read_text()))


def publish(rows: list[Row]) -> None:
    by_name = {row.name: row for row in rows}
    headlines = [by_name[name].as_headline(title) for name, title in HEADLINES.items()]
    marks = tables.marks_of_runs(rows)
    blocks = {
        group: tables.times([row for row in rows if row.group == group], marks)
        for group in {row.group for row in rows}
    }
    blocks["runs"], blocks["threads"] = tables.runs(marks), tables.scaling(rows, marks)
    fill(ROOT / "docs/performance.md", blocks)
    fill(ROOT / "README.md", {"headlines": tables.headlines(headlines)})
    charts.draw_headlines(headlines, ROOT / "docs/headlines.png")
    charts.draw_sizes([row for row in rows if row.group == "Sizes"], ROOT / "docs/sizes.png")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
    parser.add_argument("runs", type=Path, nargs="*", help="what `python -m benchmarks` wrote")
    latest = {
        (result["workload"], result["device"] == "cpu"): result
        for path in [FIGURES, *parser.parse_args().runs]
        for result in json.loads(path.read_text())
    }
    results = list(latest.values())
    FIGURES.write_text(json.dumps(results, indent=1, ensure_ascii=False) + "\n")
    publish(rows_of(results))


if __name__ == "__main__":
    main()
