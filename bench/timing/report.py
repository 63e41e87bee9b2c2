"""Measurements beside their targets, as a table and as JSON, and the cells of the other jobs' tables."""

import json
import platform
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import nearjoin as nj
from bench.timing.measure import Measurement
from bench.workloads.key_rows import KeyRow
from bench.workloads.rows import DEFAULT, Row

_TIMES = "median s", "first s", "speed-up", "target", "floor s"
_HEADINGS = "row", "contender", *_TIMES, "peak/limit MB", "pairs", "S", "mean k-th", "rechecked", ""
_FOOTNOTE = "* Scaled up from a share of the queries, which are also all that the check can cover."
_TEXT_COLUMNS = {0, 1, len(_HEADINGS) - 1}


@dataclass
class Outcome:
    """Everything measured on one row."""

    row: Row | KeyRow
    ours: list[Measurement]
    peers: list[Measurement]
    has_gpu: bool = False

    def fastest_peer(self) -> Measurement | None:
        return min(
            (peer for peer in self.peers if peer.seconds), key=lambda peer: peer.seconds or 0, default=None
        )

    def speedup(self, ours: Measurement) -> float | None:
        """The ratio to the fastest peer, exact or not. A wrong answer of ours has none."""
        peer = self.fastest_peer()
        return (
            peer.seconds / ours.seconds if peer and peer.seconds and ours.seconds and not ours.fault else None
        )

    def target(self, ours: Measurement) -> tuple[str, bool | None]:
        """The target for this machine, and whether it was met, if that can be told.

        Default options are held to a GPU's target even if they leave the GPU idle. The only other options
        that have a target are those that keep a CPU row off the GPU.
        """
        judged = ours.contender == DEFAULT or (ours.contender == "device=cpu" and self.row.device == "cpu")
        if not judged or ours.fault or ours.stats is None or ours.seconds is None:
            return "", None
        if isinstance(self.row, KeyRow) and self.row.link_share and ours.link_share:
            return f"{self.row.link_share:.0%} of the link", ours.link_share >= self.row.link_share
        if self.has_gpu and self.row.gpu_seconds:
            return f"{self.row.gpu_seconds:g} s", ours.seconds <= self.row.gpu_seconds
        if wanted := self.row.peer_speedup or (ours.stats["device"] == "cpu" and self.row.cpu_speedup):
            speedup = self.speedup(ours)
            return f"{wanted:g}x", None if speedup is None else speedup >= wanted
        return "", None

    def judgement(self, ours: Measurement) -> tuple[str, str, str]:
        """The speed-up, the target with its verdict, and the floor, as text."""
        target, met = self.target(ours)
        on_gpu = ours.stats is not None and ours.stats["device"] == "gpu"
        return (
            _number(self.speedup(ours), "{:.1f}x" + _mark(self.fastest_peer())),
            target + {True: " met", False: " MISSED", None: ""}[met],
            _number(self.row.gpu_floor if on_gpu else None, "{:g}"),
        )


def table(outcomes: list[Outcome]) -> str:
    """One line a contender, with nearjoin's plan, stage times and counters under each of its own."""
    lines = [_HEADINGS, *(line for outcome in outcomes for line in _lines(outcome))]
    if any(peer.share < 1 for outcome in outcomes for peer in outcome.peers):
        lines.append(_FOOTNOTE)
    rows = [line for line in lines if not isinstance(line, str)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]

    def aligned(cells: tuple[str, ...]) -> str:
        return "  ".join(
            cell.ljust(widths[column]) if column in _TEXT_COLUMNS else cell.rjust(widths[column])
            for column, cell in enumerate(cells)
        ).rstrip()

    return "\n".join(line if isinstance(line, str) else aligned(line) for line in lines)


def markdown_head(*headings: str) -> str:
    return f"{markdown_line(*headings)}\n{'|---' * len(headings)}|"


def markdown_line(*cells: str) -> str:
    return f"| {' | '.join(' '.join(cell.split()) for cell in cells)} |"


def duration(seconds: float | None) -> str:
    """To three digits."""
    if seconds is None:
        return ""
    value, unit = (seconds * 1e3, "ms") if seconds < 0.01 else (seconds, "s")
    return f"{value:,.0f} {unit}" if value >= 99.95 else f"{value:#.3g} {unit}"


def timing(ours: Measurement) -> str:
    """The time of a right answer, and otherwise the fault."""
    if ours.fault:
        return f"FAILED: {ours.fault}"
    return duration(ours.seconds) + (", one call" if len(ours.runs) == 1 else "")


def line(row: Row | KeyRow, run: Measurement, *, brief: bool = False) -> str:
    """All that is known of one measurement, before there is a table to put it in."""
    if brief:
        return f"{row.name} {run.contender}: {duration(run.seconds)}{_mark(run)} {run.fault or 'ok'}"
    parts = [
        duration(run.seconds) + _mark(run),
        _number(run.first_seconds, "first {:.3f} s"),
        _number(run.build_seconds, "index {:.3f} s"),
        f"{run.share:.1%} of the queries" if run.share < 1 else "",
        memory(run) and f"{memory(run)} MB",
        _number(run.pairs, "{:,} pairs"),
        _number(run.mean_distance, "mean k-th {:.7g}"),
        _link(run),
        run.fault or "ok",
    ]
    details = f" | {_details(run.stats)}" if run.stats else ""
    return f"{row.name}: {run.contender}: {'; '.join(filter(None, parts))}{details}"


def write_json(path: Path, outcomes: list[Outcome], devices: dict[str, Any]) -> None:
    def judged(outcome: Outcome, ours: Measurement) -> dict[str, Any]:
        return {
            **asdict(ours),
            "rechecked_share": _rechecked(ours),
            "speedup": outcome.speedup(ours),
            "target_met": outcome.target(ours)[1],
        }

    rows = [
        {
            **asdict(outcome.row),
            **({"eps": None} if isinstance(outcome.row, Row) and outcome.row.k else {}),
            "nearjoin": [judged(outcome, ours) for ours in outcome.ours],
            "peers": [asdict(peer) for peer in outcome.peers],
        }
        for outcome in outcomes
    ]
    report = {"version": nj.__version__, "platform": platform.platform(), "devices": devices, "rows": rows}
    # A run that is killed meanwhile leaves the report before this one.
    partial = path.with_name(f"{path.name}.partial")
    partial.write_text(json.dumps(report, indent=1) + "\n")
    partial.replace(path)


def plan(stats: dict[str, Any]) -> str:
    return f"{stats['device']}: " + " ".join(f"{key}={value}" for key, value in stats["plan"].items())


def stages(stats: dict[str, Any]) -> str:
    return "ms: " + " ".join(f"{stage}={seconds * 1e3:.1f}" for stage, seconds in stats["stages"].items())


def counters(stats: dict[str, Any]) -> str:
    return " ".join(f"{name}={count:.3g}" for name, count in stats["counters"].items())


def _details(stats: dict[str, Any]) -> str:
    return f"{plan(stats)} | {stages(stats)} | {counters(stats)}"


def _lines(outcome: Outcome) -> Iterator[tuple[str, ...] | str]:
    for ours in outcome.ours:
        name = "nearjoin" if ours.contender == DEFAULT else ours.contender
        verdict = f"FAILED: {ours.fault}" if ours.fault else "; ".join(filter(None, ["ok", _link(ours)]))
        yield _cells(outcome.row, name, ours, outcome.judgement(ours), verdict)
        if ours.stats is not None:
            yield f"    {_details(ours.stats)}"
    for peer in outcome.peers:
        verdict = _exactness(peer) + (f": {peer.fault}" if peer.fault else "")
        yield _cells(outcome.row, peer.contender, peer, ("", "", ""), verdict)


def _exactness(peer: Measurement) -> str:
    if peer.seconds is None or not peer.fault:
        return "failed" if peer.fault else "exact"
    return "unchecked" if peer.fault.startswith("unchecked") else "inexact"


def _cells(
    row: Row | KeyRow, name: str, run: Measurement, judgement: tuple[str, str, str], verdict: str
) -> tuple[str, ...]:
    return (
        row.name,
        name,
        _number(run.seconds, "{:.4f}" + _mark(run)),
        _number(run.first_seconds, "{:.3f}"),
        *judgement,
        memory(run),
        _number(run.pairs, "{:,}"),
        _number(run.selectivity, "{:,.1f}"),
        _number(run.mean_distance, "{:.6g}"),
        _number(_rechecked(run), "{:.1%}"),
        verdict,
    )


def memory(run: Measurement) -> str:
    if run.peak_bytes is None:
        return ""
    peak = f"{run.peak_bytes / 1e6:,.0f}"
    if run.limit_bytes is None:
        return peak
    return f"{'OVER ' if run.peak_bytes > run.limit_bytes else ''}{peak}/{run.limit_bytes / 1e6:,.0f}"


def _link(run: Measurement) -> str:
    if run.link_rate is None or run.link_share is None:
        return ""
    return f"{run.link_share:.1%} of the link's {run.link_rate / 1e9:.1f} GB/s"


def _rechecked(run: Measurement) -> float | None:
    """The pairs that needed the reference distance, as a share of the pairs that match."""
    rechecked = run.stats["counters"].get("rechecked") if run.stats else None
    return rechecked / run.pairs if rechecked is not None and run.pairs else None


def _mark(run: Measurement | None) -> str:
    return "*" if run and run.share < 1 else ""


def _number(value: float | None, form: str) -> str:
    return "" if value is None else form.format(value)
