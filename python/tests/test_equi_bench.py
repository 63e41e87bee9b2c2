"""The equi-join's benchmarks run, and their checks can fail."""

import dataclasses
import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import nearjoin as nj
from bench.timing import link, measure_keys, report
from bench.timing.measure import Pace
from bench.workloads import key_arrays
from bench.workloads.key_rows import KEY_GROUPS, KeyRow
from bench.workloads.rows import DEFAULT

(TINY,) = KEY_GROUPS["equi-smoke"]


def test_the_smallest_row_passes(tmp_path):
    path = tmp_path / "report.json"
    command = [sys.executable, "-m", "bench", "equi-smoke", "--device", "cpu", "--runs", "1", "--json", path]
    command += ["--peers", "duckdb", "polars", "--variant", "build=left", "build=right"]
    finished = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr

    (row,) = json.loads(path.read_text())["rows"]
    assert [run["stats"]["plan"]["build"] for run in row["nearjoin"][1:]] == ["left", "right"]
    installed = [(name, None) for name in ("duckdb", "polars") if find_spec(name)]
    assert [(peer["contender"], peer["fault"]) for peer in row["peers"]] == installed


def test_blocks_draw_what_one_generator_would(monkeypatch):
    monkeypatch.setattr(key_arrays, "_ROWS_IN_A_BLOCK", 1000)
    rng = np.random.default_rng(1)
    picked = rng.integers(0, TINY.build, TINY.probe, dtype=np.uint32)
    hit = rng.random(TINY.probe, dtype=np.float32) < TINY.match
    keys = key_arrays.generate(TINY)
    assert keys.is_answered_by(np.flatnonzero(hit), picked[hit])
    assert np.array_equal(np.isin(keys.left, keys.right), hit)


@pytest.mark.parametrize(
    "change", [lambda rows: rows[::-1], lambda rows: rows[:-1], lambda rows: np.append(rows, 0)]
)
def test_wrong_pairs_are_caught(change, monkeypatch):
    def join(*keys, **options):
        pairs = equi_join(*keys, **options)
        return dataclasses.replace(pairs, left=change(pairs.left), right=change(pairs.right))

    equi_join = nj.equi_join
    monkeypatch.setattr(nj, "equi_join", join)
    assert "differ" in measure_keys.measure_nearjoin(TINY, DEFAULT, {"device": "cpu"}, Pace(1)).fault


@pytest.mark.parametrize(("rate", "verdict"), [(1e3, "met"), (1e15, "MISSED")])
def test_a_share_of_the_link_is_judged(rate, verdict, monkeypatch):
    def join(*keys, **options):
        assert [id(side) for side in keys] == [id(side) for side in locked]
        pairs = equi_join(*keys, device="cpu")
        return dataclasses.replace(pairs, stats={**pairs.stats, "device": "gpu"})

    def page_locked(keys):
        locked.append(np.empty(keys, dtype=np.uint32))
        return locked[-1]

    equi_join, locked = nj.equi_join, []
    monkeypatch.setattr(nj, "equi_join", join)
    monkeypatch.setattr(link, "page_locked", page_locked)
    monkeypatch.setattr(link, "rate", lambda: rate)
    row = KeyRow(f"link-{verdict}", 1024, 256, 0.5, page_locked=True, link_share=0.9)
    ours = measure_keys.measure_nearjoin(row, DEFAULT, {}, Pace(1))
    assert ours.link_share == pytest.approx(4096 / ours.seconds / rate)
    assert f"90% of the link {verdict}" in report.table([report.Outcome(row, [ours], [])])
