"""Draws what `benchmarks.gpu --json` wrote: `python -m benchmarks.chart FIGURES.json CHART.svg`."""

import argparse
import json
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.workloads import SHAPES, WORKLOADS

BLUE, ORANGE = "#24548c", "#c2410c"
BARS = {"engine": ("engine alone", "#9db7d5"), "stack": ("whole stack", BLUE)}
BAR_HEIGHT = 0.38


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path)
    parser.add_argument("chart", type=Path)
    options = parser.parse_args()
    figures = json.loads(options.figures.read_text())
    rows = {(row["shape"], row["scenario"], row["mode"]): row for row in figures["rows"]}

    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for axes, shape in zip(figure.subplots(1, len(SHAPES)), SHAPES, strict=True):
        for number, (mode, (label, colour)) in enumerate(BARS.items()):
            runs = [rows[shape, workload, mode] for workload in WORKLOADS]
            places = [index + (number - 0.5) * BAR_HEIGHT for index in range(len(runs))]
            multiples = [run["seconds"] / run["floor"] for run in runs]
            bars = axes.barh(places, multiples, BAR_HEIGHT, label=label, color=colour)
            axes.bar_label(bars, fmt="%.2f", padding=3, fontsize=8)
        axes.axvline(1, color=ORANGE, linewidth=1, label="the card's floor")
        axes.set_yticks(range(len(WORKLOADS)), WORKLOADS)
        axes.set(title=f"{shape} on {figures['card']}", xlabel="time, as a multiple of the floor")
        axes.margins(x=0.12)
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    save(figure, options.chart)


def save(figure: Figure, path: Path) -> None:
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "radixq"}):  # small, and repeatable
        figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    main()
