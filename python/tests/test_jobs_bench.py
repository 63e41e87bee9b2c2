"""The benchmarks' entry point and folders, the main table's contenders, and the comparison of two builds."""

import re
from pathlib import Path

import pytest

import bench
import nearjoin as nj
from bench.__main__ import JOBS, main, parse
from bench.jobs import compare, rows
from bench.timing.builds import Sample
from bench.timing.measure import Measurement
from bench.timing.report import Outcome
from bench.workloads import catalog
from bench.workloads.rows import DEFAULT, ROWS, Digest

BENCH = Path(bench.__file__).parent
INSTALLED = str(Path(nj.__file__).parents[1])


def test_every_job_is_listed_and_hides_no_row(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--help"])
    listed = set(re.findall(r"(?m)^  (\w+) ", capsys.readouterr().out))
    assert listed == {path.stem for path in BENCH.glob("jobs/*.py")} - {"__init__", "arguments"}
    assert not JOBS.keys() & {*catalog.ROWS, *catalog.GROUPS}


def test_a_folder_imports_only_those_before_it():
    order = ["workloads", "checking", "peers", "timing", "jobs"]
    for path in BENCH.glob("*/*.py"):
        imported = set(re.findall(r"from bench\.(\w+)", path.read_text()))
        assert imported <= set(order[: order.index(path.parent.name) + 1]), path


@pytest.mark.parametrize(
    ("words", "has_gpu", "others"),
    [
        ("unif3d10m", True, []),
        ("unif3d10m --device gpu", True, ["device=gpu"]),
        ("unif3d1m", True, ["device=cpu"]),
        ("unif3d1m --device cpu --threads 2", False, ["threads=2"]),
    ],
)
def test_default_options_come_first(words, has_gpu, others):
    first, *rest = rows._variants(ROWS[words.split()[0]], parse(words.split()), has_gpu)
    assert (first, [label for label, _ in rest]) == ((DEFAULT, {}), others)


def test_an_idle_gpu_does_not_excuse_a_missed_target():
    ours = Measurement(DEFAULT, 0.46, stats={"device": "cpu"})
    assert Outcome(ROWS["unif3d10m"], [ours], [], has_gpu=True).target(ours) == ("0.3 s", False)


@pytest.mark.parametrize(("seconds", "made", "counted"), [(0.125, 7, 6), (1, 6, 5), (3, 4, 3), (9, 3, 3)])
def test_longer_rows_get_fewer_calls(seconds, made, counted):
    turns = iter([[Sample(seconds, 0, "cpu", Digest(1), 0)] * 2] * made)
    assert len(list(compare._turns(turns.__next__))) == counted
    assert next(turns, None) is None


def test_builds_are_compared_and_another_answer_is_caught(tmp_path, capsys):
    (tmp_path / "nearjoin").mkdir()
    (tmp_path / "nearjoin/__init__.py").write_text(
        f"__path__ = {list(nj.__path__)!r}\n{Path(nj.__file__).read_text()}\n"
        "from nearjoin import range_join as right\n"
        "def range_join(*sides, eps, **options): return right(*sides, eps=eps / 2, **options)\n"
    )
    assert (
        main(["compare", INSTALLED, str(tmp_path), "tiny", "tiny-knn", "tiny-equi", "--device", "cpu"]) == 1
    )
    output = capsys.readouterr().out
    assert re.search(r"tiny +FAILED: the answers differ: 98,886 pairs", output)
    assert re.findall(r"(?m)^(\S+) .*\d  cpu$", output) == ["tiny-knn", "tiny-equi"]


def test_a_comparison_stops_in_time(capsys):
    assert main(["compare", INSTALLED, INSTALLED, "tiny", "--device", "cpu", "--seconds", "0"]) == 0
    assert "stopped after 0 s\nnot timed: tiny\n" in capsys.readouterr().out
