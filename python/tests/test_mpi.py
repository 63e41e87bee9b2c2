"""The ring under a real mpiexec, against joins on one process. The ranks run the cases of ranks.py."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest

from bench.__main__ import main
from bench.jobs import ring
from bench.timing import mpiexec
from bench.workloads.rows import ROWS
from nearjoin import _machine
from nearjoin._machine import Card
from nearjoin._options import as_settings
from nearjoin.mpi import _host
from nearjoin.mpi._host import Seat

CASES = str(Path(__file__).with_name("ranks.py"))
needs_mpi = pytest.mark.skipif(
    not (importlib.util.find_spec("mpi4py") and mpiexec.find()), reason="needs mpi4py and mpiexec"
)


def run(ranks, *case):
    job = mpiexec.run(ranks, ["-m", "mpi4py", CASES, *map(str, case)], limit=180)
    assert job.returncode == 0, job.stdout + job.stderr
    assert f"{ranks} ranks passed" in job.stdout


@needs_mpi
@pytest.mark.parametrize("ranks", [1, 2, 3, 7])
def test_the_union_is_the_whole_join(ranks):
    run(ranks, "union")


@needs_mpi
@pytest.mark.usefixtures("gpu")
def test_ranks_on_gpus():
    run(2, "on_gpus")


@needs_mpi
def test_files_communicators_and_overlap(tmp_path):
    run(3, "others", tmp_path)


@needs_mpi
def test_frames_pair_up_by_name():
    pytest.importorskip("pandas")
    run(3, "frames")


@needs_mpi
def test_a_failure_on_one_rank_is_raised_on_all():
    run(3, "failures")


@needs_mpi
def test_an_uncaught_failure_ends_the_job_without_an_abort():
    job = mpiexec.run(2, [CASES, "bad_row"], limit=60)
    assert job.returncode != 0
    assert "rank 1: left input, row 1, column 0" in job.stderr


@needs_mpi
def test_the_benchmark(capsys):
    command = ["ring", "tiny", "tiny-count", "tiny-knn", "--ranks", "2"]
    assert main(command) == 0
    assert capsys.readouterr().out.count("2 ranks  ok") == 3


def test_the_benchmark_catches_wrong_answers():
    def is_right(pairs, near):
        return ring.is_right(
            ROWS["tiny"], 20_000, {0: np.array([4])}, [ring.Report(1, 0, 0, "cpu", pairs, 0, {0: near})]
        )

    assert [is_right(98_886, [4]), is_right(98_885, [4]), is_right(98_886, [5])] == [True, False, False]


def test_ranks_share_their_host(monkeypatch, tmp_path):
    monkeypatch.setattr(_machine, "_CGROUPS", tmp_path)
    (tmp_path / "memory.max").write_text("25000000\n")
    (tmp_path / "memory.stat").write_text("file 5\nanon 1000000\n")
    (tmp_path / "cpu.max").write_text("max 100000\n")

    def shares(seats, **options):
        settings = (_host.share(as_settings(options), seats, rank) for rank in range(len(seats)))
        return [(each.threads, each.memory, each.gpus, each.gpu_memory) for each in settings]

    cards = Card("0", 8000), Card("1", 8000)
    free = Seat("a", frozenset(range(12)), cards, None)
    assert shares([free, free._replace(host="b"), free, free]) == [
        (4, 7_000_000, [0], 3000),
        (None, None, None, None),
        (4, 7_000_000, [1], None),
        (4, 7_000_000, [0], 3000),
    ]
    bound = [Seat("a", frozenset(range(6 * n, 6 * n + 6)), (card,), None) for n, card in enumerate(cards)]
    assert shares(bound) == [(6, 10_500_000, [0], None)] * 2
    chosen = {"threads": 9, "memory": 10**9, "gpus": [1], "gpu_memory": 10**8}
    assert shares([free._replace(gpus=[1])] * 2, **chosen) == [tuple(chosen.values())] * 2
    (tmp_path / "cpu.max").write_text("400000 100000\n")
    assert shares([free._replace(cards=())] * 2) == [(2, 10_500_000, None, None)] * 2
