"""The range join as an iterator."""

import gc
import pickle
import threading
import time
import weakref

import numpy as np
import pytest
from processes import posix_only, run_script
from scipy.spatial.distance import cdist

import nearjoin as nj

POINTS = np.random.default_rng(0).random((1200, 3))
ENDLESS = {"left": np.arange(300_000.0), "eps": 1e6, "device": "cpu", "memory": "64M"}


@pytest.mark.parametrize("distances", [True, False])
@pytest.mark.parametrize("source", ["self", "two", "index"])
def test_batches_add_up_to_the_whole(source, distances, device):
    options, left = {"device": device, "tune": {"batch": 1000}}, POINTS if source == "self" else POINTS[:700]
    if source == "index":
        batches = nj.Index(POINTS, **options).range_batches(left, eps=0.15, distances=distances)
    else:
        right = POINTS if source == "two" else None
        batches = nj.range_batches(left, right, eps=0.15, distances=distances, **options)
    assert batches.stats == {}
    found = list(batches)

    matrix = cdist(left, POINTS)
    rows = np.nonzero(np.triu(matrix <= 0.15, 1) if source == "self" else matrix <= 0.15)
    assert len(found) > 3
    assert all(map(len, found))
    assert np.array_equal(np.concatenate([[pairs.left, pairs.right] for pairs in found], axis=1), rows)
    if distances:
        assert np.array_equal(np.concatenate([pairs.distance for pairs in found]), matrix[rows])
    else:
        assert all(pairs.distance is None for pairs in found)
    assert (batches.stats["pairs"], batches.stats["device"]) == (len(rows[0]), device)
    assert list(batches) == []


def test_no_pairs_make_no_batches():
    batches = nj.range_batches([0, 5], eps=1)
    assert (list(batches), batches.stats["pairs"]) == ([], 0)
    with pytest.raises(TypeError, match="pickled"):
        pickle.dumps(batches)


def test_errors_come_first_and_warnings_last():
    for arguments, words in [
        ({"eps": -1}, "eps"),
        ({"eps": 1, "metric": "taxi"}, "taxi"),
        ({"eps": 1}, "row 2"),
    ]:
        with pytest.raises(ValueError, match=words):
            next(nj.range_batches([0, 1, np.nan], **arguments))
    with pytest.warns(UserWarning, match="skipped 1 row") as caught:
        assert [len(pairs) for pairs in nj.range_batches([0, 1, np.nan], eps=1, skip_invalid=True)] == [1]
    assert [warning.filename for warning in caught] == [__file__]


def test_the_join_waits_for_its_reader():
    with nj.range_batches(**ENDLESS) as batches:
        next(batches)
        for _ in range(100):
            start = time.process_time()
            time.sleep(0.1)
            if time.process_time() - start < 0.01:
                break
        else:
            pytest.fail("the join ran on unread")
        assert len(next(batches)) > 0


@pytest.mark.parametrize("end", ["close", "with", "collect"])
def test_inputs_live_until_the_join_is_stopped(end):
    values = ENDLESS["left"].copy()
    alive, batches = weakref.ref(values), nj.range_batches(**ENDLESS | {"left": values})
    del values
    gc.collect()
    assert next(batches).distance[:2].tolist() == [1, 2]
    assert alive() is not None
    start = time.monotonic()
    if end == "collect":
        del batches
    else:
        batches.close() if end == "close" else batches.__exit__(None, None, None)
        assert (list(batches), batches.stats) == ([], {})
    assert time.monotonic() - start < 1
    assert alive() is None


def test_another_thread_may_close_it():
    wide = np.random.default_rng(1).random((400_000, 24), dtype="f4")
    batches = nj.range_batches(wide, eps=0.01, device="cpu", tune={"index": "scan"})
    threading.Timer(0.2, batches.close).start()
    assert (list(batches), batches.stats) == ([], {})


@posix_only
def test_ctrl_c_a_fork_and_an_exit_in_mid_join(device):
    run_script(f"""
        wide = np.random.default_rng(1).random((1_000_000, 24), dtype="f4")
        slow = nj.range_batches(wide, eps=0.01, device="cpu", tune=dict(index="scan"))
        interrupt(lambda: next(slow), 0.3)
        assert list(slow) == []

        waiting = nj.range_batches(points[:3000], eps=2, device={device!r}, memory="64M")
        first = next(waiting)
        if os.fork() == 0:
            signal.alarm(20)
            try:
                next(waiting)
            except RuntimeError as error:
                assert "fork" in str(error)
                del waiting
                sys.exit(len(next(nj.range_batches([0, 1], eps=1, device="cpu"))) != 1)
            sys.exit("the child got a batch")
        assert os.wait()[1] == 0
        assert next(waiting).left[0] >= first.left[-1]

        busy = nj.range_batches(wide, eps=0.01, device="cpu", tune=dict(index="scan"))
        threading.Thread(target=list, args=[busy], daemon=True).start()
        time.sleep(0.1)
    """)
