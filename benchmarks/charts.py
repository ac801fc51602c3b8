"""The benchmarks' figures as pictures."""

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
