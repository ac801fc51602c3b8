"""The benchmarks' JSON, as one row a workload."""

from dataclasses import dataclass
from typing import Any

Result = dict[str, Any]


@dataclass
class Row:
    name: str
    """Its group, a colon, and its title."""

    by_device: dict[str, Result]
    """The keys are "GPU" and "CPU"."""

    @property
    def group(self) -> str:
        return self.name.partition(": ")[0]

    @property
    def title(self) -> str:
        return self.name.partition(": ")[2]

    def as_headline(self, title: str) -> "Row":
        """With the name and time of the fastest other library of the same run, and no other."""
        by_device = {}
        for device, result in self.by_device.items():
            timed = peers_of(result, is_quoted=False)
            peers = [peer for peer in timed if peer["name"] != "the lattice"][:1]
            bare = [{key: peer[key] for key in ("name", "ms", "quoted")} for peer in peers]
            by_device[device] = result | {"peers": bare}
        return Row(f"Headlines: {title}", by_device)


def rows_of(results: list[Result]) -> list[Row]:
    rows = {result["workload"]: Row(result["workload"], {}) for result in results}
    for result in results:
        rows[result["workload"]].by_device["CPU" if result["device"] == "cpu" else "GPU"] = result
    return list(rows.values())


def peers_of(result: Result, is_quoted: bool) -> list[Result]:
    """The fastest first."""
    peers = [peer for peer in result["peers"] if peer["quoted"] == is_quoted]
    return sorted(peers, key=lambda peer: peer["ms"])


def rounded(number: float, digits: int = 3) -> str:
    return f"{float(f'{number:.{digits}g}'):g}"
