"""``progress=True`` in a terminal, a notebook and a file."""

import contextlib
import io
import os
import re
import sys

import numpy as np
import pytest
from processes import posix_only

import nearjoin as nj
from nearjoin import _progress

WIDE = np.random.default_rng(1).random((80_000, 24), dtype="f4")
SLOW = {"device": "cpu", "threads": 1, "tune": {"index": "scan", "kernel": "direct", "shortc": False}}


class Enough(Exception):
    pass


class Notebook(io.StringIO):
    """Like a kernel's stream, it is no terminal."""

    __module__ = "ipykernel.iostream"


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(_progress, "DELAY", 0)
    monkeypatch.setattr(_progress, "_REDRAW", 0)


def join():
    """Long enough for a few updates."""
    assert nj.range_count(WIDE[:25_000], eps=0.1, progress=True, **SLOW) == 0


def check_bar(text, width):
    assert text.startswith("\r")
    assert text.endswith("\n")
    lines = text[1:-1].split("\r")
    assert {len(line) for line in lines} == {width}
    percents = [int(re.match(r"nearjoin \[=* *\] +(\d+)% 0:\d\d", line)[1]) for line in lines]
    assert percents == sorted(percents)
    assert 0 < percents[-2] < percents[-1] == 100


@posix_only
@pytest.mark.parametrize(("columns", "width"), [(0, 72), (50, 49)])
def test_a_terminal(eager, columns, width):
    import termios
    import tty

    screen, terminal = os.openpty()
    tty.setraw(terminal)
    termios.tcsetwinsize(terminal, (24, columns))
    with open(terminal, "w") as stream, contextlib.redirect_stderr(stream):
        join()
        text = b""
        while not text.endswith(b"\n"):
            text += os.read(screen, 1 << 16)
    os.close(screen)
    check_bar(text.decode(), width)


def test_a_notebook(eager):
    with contextlib.redirect_stderr(Notebook()) as stream:
        join()
    check_bar(stream.getvalue(), 72)


def test_a_file_gets_a_plain_line_for_each_tenth(eager, tmp_path):
    with open(tmp_path / "log", "w") as stream, contextlib.redirect_stderr(stream):
        join()
    text = (tmp_path / "log").read_bytes().decode()
    assert re.fullmatch(r"(nearjoin +\d+% 0:\d\d(, \d+:\d\d left)?\n)+nearjoin 100% 0:\d\d\n", text)
    tenths = [int(percent) // 10 for percent in re.findall(r"(\d+)%", text)]
    assert tenths == sorted(set(tenths))


@pytest.mark.parametrize(
    "call",
    [
        lambda **options: nj.range_join(WIDE, eps=0.1, **SLOW, **options),
        lambda **options: nj.range_graph(WIDE, eps=0.1, **SLOW, **options),
        lambda **options: list(nj.range_batches(WIDE, eps=0.1, **SLOW, **options)),
        lambda **options: nj.knn_join(WIDE, k=1, **SLOW, **options),
        lambda **options: nj.Index(WIDE, **SLOW).knn_join(WIDE, k=1, **options),
        lambda **options: nj.dbscan(WIDE, eps=0.1, min_samples=2, **SLOW, **options),
        lambda **options: nj.dedup(WIDE, eps=0.1, **SLOW, **options),
        lambda **options: nj.estimate(WIDE, plot=True, **SLOW, **options),
        lambda **options: nj.equi_count(np.zeros(2**28, "u1"), [1], device="cpu", threads=1, **options),
    ],
    ids=["pairs", "graph", "batches", "knn", "index", "dbscan", "dedup", "estimate", "equi"],
)
def test_every_join_moves_the_bar_and_ends_its_line_when_stopped(eager, call, monkeypatch, capsys):
    update = _progress.Bar.update

    def stop_once_moved(bar, fraction):
        update(bar, fraction)
        if 0 < fraction < 0.75:
            raise Enough

    monkeypatch.setattr(_progress.Bar, "update", stop_once_moved)
    with pytest.raises(Enough):
        call(progress=True)
    assert capsys.readouterr().err.endswith(", stopped\n")


def test_batches_end_their_line_once(eager, capsys):
    batches = nj.range_batches([0, 1], eps=1, progress=True)
    assert len(list(batches)) == 1
    batches.close()
    assert re.fullmatch(
        r"(nearjoin +\d\d?% .*left\n|nearjoin   0% 0:00\n)+nearjoin 100% 0:00\n", capsys.readouterr().err
    )
    next(nj.range_batches([0, 1], eps=1, progress=True))
    assert capsys.readouterr().err.endswith(", stopped\n")


def test_a_short_join_shows_nothing(monkeypatch, capsys):
    monkeypatch.setattr(_progress, "DELAY", 600)
    join()
    list(nj.range_batches([0, 1], eps=1, progress=True))
    assert capsys.readouterr().err == ""


def test_nothing_is_shown_unasked(eager, capsys):
    nj.range_count(WIDE[:25_000], eps=0.1, **SLOW)
    list(nj.range_batches([0, 1], eps=1))
    assert capsys.readouterr().err == ""


def test_a_stream_that_is_closed_or_absent_does_no_harm(eager, monkeypatch):
    closed = io.StringIO()
    closed.close()
    for stream in (closed, None):
        monkeypatch.setattr(sys, "stderr", stream)
        join()
