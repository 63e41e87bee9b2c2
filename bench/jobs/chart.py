"""Draws nearjoin beside the fastest peer as an SVG, from the files that `python -m bench --json` wrote.

Each file is a panel. It shows the rows that have a target of their own, a right answer and a peer.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure

from bench.jobs.arguments import Parser
from bench.workloads.rows import DEFAULT

# Each has a contrast of about 4 against both white and near black.
_INK, _OURS, _THEIRS = "#767e89", "#2f81f7", "#c96a1b"
_TITLES = {
    "scipy": "SciPy",
    "sklearn": "scikit-learn",
    "faiss": "FAISS",
    "duckdb": "DuckDB",
    "polars": "Polars",
    "torch": "PyTorch",
    "cupy": "CuPy",
}
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "nearjoin",
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    **dict.fromkeys(["text.color", "axes.edgecolor", "xtick.color", "ytick.color"], _INK),
}


class _Line(NamedTuple):
    label: str
    ours: float
    theirs: float
    peer: str
    exact: bool


def _panel(path: Path, names: list[str] | None) -> tuple[str, list[_Line]]:
    report, lines, on_gpu = json.loads(path.read_text()), [], False
    for row in report["rows"]:
        ours = next((run for run in row["nearjoin"] if run["contender"] == DEFAULT), None)
        peer = min(
            (run for run in row["peers"] if run["seconds"]), key=lambda run: run["seconds"], default=None
        )
        wanted = row["name"] in names if names else row["gpu_seconds"] or row["cpu_speedup"]
        if wanted and ours and not ours["fault"] and peer:
            name = _TITLES.get(peer["contender"], peer["contender"]) + "*" * (peer["share"] < 1)
            lines.append(_Line(_label(row), ours["seconds"], peer["seconds"], name, not peer["fault"]))
            on_gpu |= ours["stats"]["device"] == "gpu"
    if not lines:
        sys.exit(
            f"error: {path} has no row to draw; run the benchmarks with their peers, or name some in --rows"
        )
    devices = report["devices"]
    return devices["gpus"][0]["name"] if on_gpu else f"{devices['threads']} CPU cores", lines


def _label(row: dict[str, Any]) -> str:
    if "probe" in row:
        return f"equi-join, {row['probe'] / 1e6:.3g}M keys, {row['match']:.0%} match"
    return f"{row['workload']}, " + (f"{row['k']} nearest" if row["k"] else f"within {row['eps']:g}")


def _draw(axes: Any, title: str, lines: list[_Line]) -> None:
    for place, line in enumerate(lines):
        axes.plot([line.ours, line.theirs], [place, place], color=_INK, alpha=0.4, linewidth=1)
        axes.plot(line.ours, place, "o", color=_OURS)
        axes.plot(line.theirs, place, "s", color=_THEIRS, fillstyle="full" if line.exact else "none")
        text = f"{line.peer}, {line.theirs / line.ours:,.{int(line.theirs < 10 * line.ours)}f}x"
        end = max(line.ours, line.theirs), place
        axes.annotate(text, end, xytext=(7, 0), textcoords="offset points", va="center", fontsize=8)
    axes.set_yticks(range(len(lines)), [line.label for line in lines])
    axes.set_ylim(len(lines) - 0.4, -0.6)
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
    axes.tick_params(which="both", length=0)
    axes.grid(axis="x", color=_INK, alpha=0.2)
    axes.spines[:].set_visible(False)


def add_arguments(parser: Parser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE.json")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE.svg")
    parser.add_argument("--rows", nargs="+", metavar="ROW", help="draw these instead")


def run(arguments: argparse.Namespace) -> bool:
    panels = [_panel(path, arguments.rows) for path in arguments.files]
    heights = [len(lines) for _, lines in panels]
    times = [time for _, lines in panels for line in lines for time in (line.ours, line.theirs)]

    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(8, 0.21 * sum(heights) + 0.3 * len(panels) + 0.7), layout="constrained")
        column = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
        for axes, panel in zip(column, panels, strict=True):
            _draw(axes, *panel)
        last = column[-1]
        last.set(xscale="log", xlim=(min(times) / 1.5, max(times) * 7))
        last.xaxis.set_major_formatter("{x:g} s")
        last.xaxis.set_minor_formatter("")
        last.plot([], "o", color=_OURS, label="nearjoin")
        last.plot([], "s", color=_THEIRS, label="fastest peer, exact")
        last.plot([], "s", color=_THEIRS, fillstyle="none", label="fastest peer, inexact")
        if any(line.peer.endswith("*") for _, lines in panels for line in lines):
            last.plot([], " ", label="* scaled up from a share of the queries")
        figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize=8, handletextpad=0.2)
        figure.savefig(arguments.output, transparent=True, metadata={"Date": None})
    return True
