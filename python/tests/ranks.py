"""What the ranks of test_mpi.py run: ``mpiexec -n P python ranks.py CASE [ARGUMENT...]``."""

import sys
import threading
import warnings
from pathlib import Path

import mpi4py
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nearjoin as nj
from nearjoin import mpi
from nearjoin._part import Part
from nearjoin.mpi import _ranks

mpi4py.rc.thread_level = "funneled"
from mpi4py import MPI  # noqa: E402

WORLD = MPI.COMM_WORLD
RANK, SIZE = WORLD.rank, WORLD.size
# Most blocks then take several pieces, which end in the middle of a value.
_ranks.PIECE_BYTES = 101


def lattice(rows, seed):
    """Many ties and duplicates, and a few lonely rows."""
    points = np.random.default_rng(seed).integers(0, 7, (rows, 2)).astype(np.float32)
    points[::17] += 10 * np.arange(len(points[::17]))[:, None]
    return points


LEFT, RIGHT = lattice(120, 1), lattice(75, 2)
CUTS = {1: [], 2: [41], 3: [50, 50], 7: [0, 1, 30, 30, 62, 74]}[SIZE]
OWN = np.split(np.arange(len(LEFT)), CUTS)[RANK]


def own(points, turn=0):
    """Uneven and empty shares, each stored in another way."""
    rows = np.split(points, CUTS)[RANK]
    stored = [rows, np.asfortranarray(rows, np.float64), rows.astype(">i2"), rows.astype(np.float16)]
    return stored[(RANK + turn) % 4] if len(rows) else []


def check_pairs(found, whole, rows=OWN):
    kept = np.isin(whole.left, rows)
    assert 0 < len(whole) == WORLD.allreduce(len(found))
    assert found.stats["pairs"] == len(found)
    for name, dtype in {"left": np.int64, "right": np.int64, "distance": np.float64}.items():
        if getattr(whole, name) is None:
            assert getattr(found, name) is None
        else:
            assert_array_equal(getattr(found, name), getattr(whole, name)[kept].astype(dtype), strict=True)


def check_neighbors(found, whole, rows=OWN):
    assert list(found.rows) == list(rows)
    assert_array_equal(found.indices, whole.indices[rows].astype(np.int64), strict=True)
    assert_array_equal(found.distances, whole.distances[rows], strict=True)
    assert (found.to_scipy()[rows] != whole.to_scipy()[rows]).nnz == 0


def union():
    for whole, sides in [((LEFT,), (own(LEFT),)), ((LEFT, RIGHT), (own(LEFT), own(RIGHT, 1)))]:
        for how in "inner", "left", "semi", "anti":
            check_pairs(mpi.range_join(*sides, eps=1, how=how), nj.range_join(*whole, eps=1, how=how))
        for how in "inner", "anti":
            count = mpi.range_count(*sides, eps=1, how=how)
            assert count == count.stats["pairs"] == nj.range_count(*whole, eps=1, how=how)
        for more in {"k": 5}, {"k": 130}, {"k": 3, "max_distance": 1, "include_self": len(sides) == 1}:
            check_neighbors(mpi.knn_join(*sides, **more), nj.knn_join(*whole, **more))
    more = {"eps": "120km", "metric": "haversine", "distances": False}
    check_pairs(mpi.range_join(own(LEFT), **more), nj.range_join(LEFT, **more))
    more = {"min_similarity": 60, "metric": "dot"}
    check_pairs(mpi.range_join(own(LEFT), **more), nj.range_join(LEFT, **more))
    hashes, more = LEFT.astype(np.uint8), {"k": 3, "metric": "hamming"}
    check_neighbors(mpi.knn_join(hashes[OWN], **more), nj.knn_join(hashes, **more))
    assert mpi.range_count([], eps=1) == mpi.range_count(own(LEFT), [], eps=1) == 0


def on_gpus():
    for whole, sides in [((LEFT,), (own(LEFT),)), ((LEFT, RIGHT), (own(LEFT), own(RIGHT, 1)))]:
        pairs, nearest = mpi.range_join(*sides, eps=1, device="gpu"), mpi.knn_join(*sides, k=5, device="gpu")
        count = mpi.range_count(*sides, eps=1, device="gpu")
        assert [found.stats["device"] for found in (pairs, nearest, count)] == ["gpu"] * 3
        check_pairs(pairs, nj.range_join(*whole, eps=1, device="cpu"))
        check_neighbors(nearest, nj.knn_join(*whole, k=5, device="cpu"))
        assert count == WORLD.allreduce(len(pairs))


def files(folder):
    stored = {"c": LEFT, "f": np.asfortranarray(LEFT, ">f8"), "flat": LEFT[:, 0], "short": LEFT[:2]}
    for name, points in stored.items():
        path = Path(folder, f"{name}.npy")
        if RANK == 0:
            np.save(path, points)
        WORLD.Barrier()
        rows = range(len(points) * RANK // SIZE, len(points) * (RANK + 1) // SIZE)
        check_neighbors(mpi.knn_join(path, k=4), nj.knn_join(points, k=4), rows)
    check_pairs(mpi.range_join(own(RIGHT), f"{folder}/c.npy", eps=1), nj.range_join(RIGHT, LEFT, eps=1))
    with pytest.raises(ValueError, match=r"a file of shape \(120, 2\) on rank 0 and an array on rank 1"):
        mpi.range_count(LEFT if RANK else f"{folder}/c.npy", eps=1)
    with pytest.raises(FileNotFoundError, match=r"rank 1: .*absent\.npy"):
        mpi.range_count(f"{folder}/{'absent' if RANK == 1 else 'c'}.npy", eps=1)
    with pytest.raises(ValueError, match=r"ranks\.py is not a whole \.npy file"):
        mpi.range_count(__file__, eps=1)


def frames():
    """The right side has its columns in another order, and so has one rank."""
    import pandas

    def frame(points, order):
        rows = np.split(points, CUTS)[RANK]
        return pandas.DataFrame({"id": range(len(rows)), "x": rows[:, 0], "y": rows[:, 1]})[order]

    left, right = frame(LEFT, ["id", "x", "y"]), frame(RIGHT, ["y", "x", "id"])
    check_pairs(mpi.range_join(left, right, eps=1), nj.range_join(LEFT, RIGHT, eps=1))
    mixed = frame(LEFT, ["y", "x"] if RANK == 2 else ["x", "y"])
    check_neighbors(mpi.knn_join(mixed, right, k=3, columns=["x", "y"]), nj.knn_join(LEFT, RIGHT, k=3))
    with pytest.raises(ValueError, match=r"\['x', 'y'\] on rank 0 and \['y', 'x'\] on rank 2"):
        mpi.range_join(mixed, right, eps=1)


def communicators():
    """The caller's receive takes none of our messages, and each half of the ranks has its own join."""
    inbox = np.zeros(1)
    waiting = WORLD.Irecv(inbox, MPI.ANY_SOURCE, MPI.ANY_TAG)
    assert mpi.range_count(own(LEFT), eps=1) == nj.range_count(LEFT, eps=1)
    WORLD.Send(np.ones(1), RANK)
    waiting.Wait()
    assert inbox[0] == 1
    half = WORLD.Split(RANK % 2)
    assert mpi.range_count([RANK, RANK], eps=9, comm=half) == half.size * (2 * half.size - 1)
    with pytest.raises(TypeError, match="comm must be"):
        mpi.range_count([0], eps=1, comm=MPI.COMM_NULL)


def overlap():
    """The first join ends only once the next block is here, and that is sent only once the join has begun."""
    begun, arrived, add, pass_on = threading.Event(), threading.Event(), Part.add, _ranks.Ranks.pass_on

    def slow_add(*arguments):
        begun.set()
        assert arrived.wait(20)
        add(*arguments)

    def late_pass_on(*arguments):
        assert begun.wait(20)
        assert MPI.Is_thread_main()
        pass_on(*arguments)
        arrived.set()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Part, "add", slow_add)
        patch.setattr(_ranks.Ranks, "pass_on", late_pass_on)
        assert mpi.range_count(own(LEFT), eps=1) == nj.range_count(LEFT, eps=1)


def failures():
    """Rank 1 is at fault, all raise, and the next call works."""
    odd, good = RANK == 1, np.ones((10, 2))
    bad = good.copy()
    bad[3, 1] = np.nan if odd else 1
    crowd = np.zeros((2000 if odd else 1, 2))
    for kind, message, sides, more in [
        (ValueError, "rank 1: left input, row 13, column 1", [bad], {}),
        (ValueError, "rank 1: right input, row 13, column 1", [good, bad], {}),
        (TypeError, "rank 1: the left input", [[["a"]] if odd else good], {}),
        (TypeError, "rank 1: unexpected keyword argument 'speed'", [good], {"speed": 9} if odd else {}),
        (MemoryError, "rank 1: ", [crowd], {"memory": "8M"}),
        (MemoryError, "rank 1: the blocks", [np.ones((70_000, 2))], {"memory": "2M" if odd else None}),
        (ValueError, "eps is 1.0 on rank 0 and 2.0 on rank 1", [good], {"eps": 1 + odd}),
        (ValueError, "metric is euclidean on rank 0 and cosine", [good], {"metric": "cosine"} if odd else {}),
        (ValueError, "the right input is absent on rank 0", [good] * (1 + odd), {}),
        (ValueError, "and 3 in the left input of rank 1", [np.ones((4, 2 + odd))], {}),
        (ValueError, "and 1 in the right input of rank 0", [good, [1]], {}),
        (ValueError, "a plan for each block", [good], {"explain": True}),
    ]:
        with pytest.raises(kind, match=message):
            mpi.range_join(*sides, **{"eps": 1, **more})
    with pytest.raises(ValueError, match="the function is range_count on rank 0 and knn_join on rank 1"):
        mpi.knn_join(good, k=1) if odd else mpi.range_count(good, eps=1)

    def fail_last(part, block, first):
        if odd and first == 20:
            raise KeyError("lost")

    def no_thread(thread):
        raise RuntimeError("can't start new thread")

    for owner, name, fault, message in [
        (Part, "add", fail_last, "rank 1: KeyError: 'lost'"),
        (threading.Thread, "start", no_thread, "rank 1: can't start"),
    ]:
        with pytest.MonkeyPatch.context() as patch:
            if odd:
                patch.setattr(owner, name, fault)
            with pytest.raises(RuntimeError, match=message):
                mpi.range_count(good, eps=1)

    with pytest.raises(RuntimeError, match="rank 1: UserWarning: skipped 1 row of the left"):
        mpi.range_count(bad, eps=1, skip_invalid=True)
    with pytest.warns(UserWarning, match="skipped 1 row of the right") as caught:
        assert mpi.range_count(good, bad, eps=1, skip_invalid=True) == 30 * 29
    assert caught[0].filename == __file__


def bad_row():
    mpi.knn_join([np.nan if RANK == 1 else 0], k=1)


def others(folder):
    files(folder)
    communicators()
    overlap()


if __name__ == "__main__":
    warnings.simplefilter("error", UserWarning)
    globals()[sys.argv[1]](*sys.argv[2:])
    if WORLD.allreduce(1) == SIZE and RANK == 0:
        print(f"{SIZE} ranks passed")
