"""The benchmarks' figures as pictures."""

from collections import defaultdict
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.results import Row, rounded


def draw_headlines(rows: list[Row], path: Path) -> None:
    figure = Figure(figsize=(10, 1 + 0.4 * len(rows)), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, device in zip(panels, ("GPU", "CPU"), strict=True):
        for place, row in enumerate(rows):
            result = row.by_device[device]
            bars = [(result["ms"], "Zono", "tab:blue")]
            bars += [(peer["ms"], peer["name"], "silver") for peer in result["peers"]]
            for rank, (ms, name, colour) in enumerate(bars):
                bar = axes.barh(place + 0.4 * rank - 0.2 * (len(bars) - 1), ms, 0.38, color=colour)
                axes.bar_label(bar, [f"{rounded(ms)}  {name}"], padding=3, fontsize=8)
        axes.set(xscale="log", xlim=(0.03, 1e7), xlabel="milliseconds a call", title=device)
    panels[0].set_yticks(range(len(rows)), [row.title for row in rows])
    panels[0].invert_yaxis()
    figure.savefig(path, dpi=100)


def draw_sizes(rows: list[Row], path: Path) -> None:
    """A row's title is that of its sweep, a colon, and its size."""
    sweeps: dict[str, dict[int, Row]] = defaultdict(dict)
    for row in rows:
        title, size = row.title.split(": ")
        sweeps[title][int(size)] = row
    devices = [name for name in ("GPU", "CPU") if all(name in row.by_device for row in rows)]
    figure = Figure(figsize=(12, 2.6 * len(devices)), layout="constrained")
    panels = figure.subplots(len(devices), len(sweeps), sharex="col", squeeze=False)
    for line, device in zip(panels, devices, strict=True):
        for axes, sweep in zip(line, sweeps.values(), strict=True):
            results = [row.by_device[device] for row in sweep.values()]
            peer_times = [result["peers"][0]["ms"] for result in results]
            axes.loglog(list(sweep), [result["ms"] for result in results], "o-", label="Zono")
            axes.loglog(
                list(sweep), peer_times, "s-", c="grey", label=results[0]["peers"][0]["name"]
            )
            axes.legend(fontsize=8)
        line[0].set_ylabel(f"{device}, milliseconds a call")
    for axes, title in zip(panels[-1], sweeps, strict=True):
        axes.set_xlabel(title)
    figure.savefig(path, dpi=100)
