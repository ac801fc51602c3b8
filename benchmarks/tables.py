"""The benchmarks' figures as Markdown."""

from collections import Counter
from string import ascii_lowercase

from benchmarks.results import Result, Row, peers_of, rounded

Marks = dict[tuple[str, str], str]
"""The letter that marks the times of a version on a machine."""

DEVICES = "GPU", "CPU"


def marks_of_runs(rows: list[Row]) -> Marks:
    """The most common run of each device needs no mark."""
    marks, letters = {}, iter(ascii_lowercase)
    for device in DEVICES:
        results = [row.by_device[device] for row in rows if device in row.by_device]
        counts = Counter((result["version"], result["machine"]) for result in results)
        for rank, (run, _) in enumerate(counts.most_common()):
            marks[run] = f"<sup>{next(letters)}</sup>" if rank else ""
    return marks


def markdown(lines: list[dict[str, str]]) -> str:
    """The keys are the titles. Columns without an entry are left out."""
    titles = [title for title in lines[0] if any(line[title] for line in lines)]
    rules = ["---", *["---:"] * (len(titles) - 1)]
    table = [titles, rules, *([line[title] for title in titles] for line in lines)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in table)


def error_cell(result: Result) -> str:
    error = next(iter(result.get("accuracy", {}).values()), 0)
    return f"{error:.2g}" if error else ""


def peer_cell(peer: Result, ms: float, shows_error: bool) -> str:
    misses = peer.get("passes") is False
    notes = [f"{rounded(peer['ms'] / ms, 2)}\N{MULTIPLICATION SIGN}"]
    notes += ["quoted"] * peer["quoted"]
    notes += [f"error {error_cell(peer)}"] * (shows_error or misses)
    return f"{peer['name']} {rounded(peer['ms'])} ({', '.join(notes)})"


def time_cells(row: Row, marks: Marks) -> dict[str, str]:
    cells = {"Workload": row.title}
    for device in DEVICES:
        cells[device] = cells[f"{device} peers"] = ""
        if result := row.by_device.get(device):
            mark = marks.get((result["version"], result["machine"]), "")
            cells[device] = rounded(result["ms"]) + mark
            peers = peers_of(result, is_quoted=False) + peers_of(result, is_quoted=True)[:1]
            cells[f"{device} peers"] = "; ".join(
                peer_cell(peer, result["ms"], shows_error=row.group == "Ramp") for peer in peers
            )
    return cells


def times(rows: list[Row], marks: Marks) -> str:
    def line(row: Row) -> dict[str, str]:
        memory = row.by_device.get("GPU", {}).get("memory_mb")
        return time_cells(row, marks) | {
            "GPU MB": "" if memory is None else rounded(memory),
            "Error": next(filter(None, map(error_cell, row.by_device.values())), ""),
        }

    return markdown([line(row) for row in rows])


def headlines(rows: list[Row]) -> str:
    return markdown([time_cells(row, {}) for row in rows])


def runs(marks: Marks) -> str:
    return markdown(
        [
            {"Machine": machine, "Zono": version, "Mark": mark or "None"}
            for (version, machine), mark in marks.items()
        ]
    )


def scaling(rows: list[Row], marks: Marks) -> str:
    lines = []
    for row in rows:
        if by_threads := (result := row.by_device.get("CPU", {})).get("ms_by_threads"):
            cells = {count: rounded(ms) for count, ms in by_threads.items()}
            mark = marks[result["version"], result["machine"]]
            lines.append({"Workload": row.name + mark} | cells)
    return markdown(lines) if lines else ""
