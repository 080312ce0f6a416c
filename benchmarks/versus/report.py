"""Prints the results as a Markdown table, and draws them.

python -m benchmarks.versus.report RESULTS.jsonl CHART.svg
"""

import argparse
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.versus import results
from benchmarks.versus.results import Result

BLUE, ORANGE = "#24548c", "#c2410c"


class Row(NamedTuple):
    shape: str
    workload: str
    theirs: Result | None
    ours: Result | None

    @property
    def speed(self) -> float | None:
        """radixq's, as a multiple of the other server's."""
        theirs, ours = _seconds(self.theirs), _seconds(self.ours)
        return theirs / ours if theirs and ours else None


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("chart", type=Path)
    parser.add_argument("--against", default="vLLM", help="The other server's name in the results.")
    options = parser.parse_args(arguments)

    timed = [each for each in results.read(options.results) if each.workload != results.START]
    cards = sorted({each.card for each in timed if each.card})
    if len(cards) > 1:
        parser.error(f"The results come from different cards: {', '.join(cards)}.")
    rows = _rows(timed, options.against)
    if not any(row.speed for row in rows):
        parser.error(f"No workload has a time for both radixq and {options.against}.")
    print(_table(rows, options.against))
    figure = _draw(rows, " on ".join([options.against, *cards]))
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "radixq"}):  # small, and repeatable
        figure.savefig(options.chart, metadata={"Date": None})


def _rows(timed: list[Result], other: str) -> list[Row]:
    shapes: dict[str, dict[str, dict[str, Result]]] = {}
    for each in timed:
        shapes.setdefault(each.shape, {}).setdefault(each.workload, {})[each.server] = each
    return [
        Row(shape, workload, servers.get(other), servers.get("radixq"))
        for shape, workloads in shapes.items()
        for workload, servers in workloads.items()
    ]


def _seconds(result: Result | None) -> float | None:
    return statistics.median(result.runs) if result and not result.error else None


def _table(rows: list[Row], other: str) -> str:
    """Where radixq is the slower, its figures are bold."""

    def cell(result: Result | None) -> str:
        if seconds := _seconds(result):
            return f"{seconds:.{3 if seconds < 1 else 2}f}"
        return "failed" if result else "not run"

    lines = [["shape", "workload", f"{other}, s", "radixq, s", "radixq's speed"], ["---"] * 5]
    for row in rows:
        ours = [cell(row.ours), f"{row.speed:.2f}x" if row.speed else ""]
        if row.speed and row.speed < 1:
            ours = [f"**{figure}**" for figure in ours]
        lines.append([row.shape, row.workload, cell(row.theirs), *ours])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _draw(rows: list[Row], other: str) -> Figure:
    speeds = {f"{row.shape}: {row.workload}": row.speed for row in rows if row.speed}
    figure = Figure(figsize=(9, 0.9 + 0.22 * len(speeds)), layout="constrained")
    axes = figure.subplots()
    colours = [ORANGE if speed < 1 else BLUE for speed in speeds.values()]
    bars = axes.barh(list(speeds), list(speeds.values()), color=colours)
    axes.bar_label(bars, fmt="%.2f", padding=3, fontsize=8)
    axes.axvline(1, color="black", linewidth=1, zorder=0)
    axes.set(xlabel=f"radixq's speed, as a multiple of that of {other}")
    axes.set_ylim(len(speeds) - 0.4, -0.6)
    axes.margins(x=0.08)
    axes.spines[["top", "right"]].set_visible(False)
    return figure


if __name__ == "__main__":
    main()
