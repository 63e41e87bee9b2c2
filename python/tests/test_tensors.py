"""Tensors through DLPack, on the host and on the card, and results that stay on the card."""

import ctypes
import gc
import os
import pickle
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from checks import check_neighbors, nearest, random_points, reference
from numpy.testing import assert_array_equal

import nearjoin as nj
from bench.workloads.shapes import clump, halos

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
POINTS = random_points(700, 4, np.float32, seed=1)


class Foreign:
    """An array that offers only DLPack, perhaps with another type code or CuPy's unsigned strides."""

    def __init__(self, array, code=None, device=(1, 0), *, unsigned=False):
        self.array, self.code, self.device, self.unsigned = array, code, device, unsigned

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self):
        capsule = self.array.__dlpack__()
        pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        if self.code is not None:
            ctypes.c_uint8.from_address(tensor + 20).value = self.code
        for axis, stride in enumerate(self.array.strides if self.unsigned else ()):
            ctypes.POINTER(ctypes.c_uint64).from_address(tensor + 32)[axis] = (
                stride % 2**64 // self.array.itemsize
            )
        return capsule


def as_bfloat16(points):
    """Their upper halves, and what those stand for."""
    bits = points.view(np.uint32)
    return (bits >> 16).astype(np.uint16), (bits & 0xFFFF0000).view(np.float32)


def check(tensor, points, *, metric="euclidean", **options):
    neighbors = nj.knn_join(tensor, k=3, metric=metric, **options)
    check_neighbors(neighbors, nearest(reference(points, points, metric), 3, own=np.arange(len(points))))
    return neighbors.stats


def reads_in_place(stats):
    return stats["device"] == "gpu" and stats["counters"].get("resident", 0) > 0


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "u2", "i8", "?"])
def test_a_host_tensor_of_any_type_and_layout(dtype):
    points = (POINTS * 20).astype("i2").astype(dtype)
    for view in points, np.asfortranarray(points), points[::-2, 1:]:
        check(Foreign(view), view)
    check(Foreign(points[::-2, ::-1], unsigned=True), points[::-2, ::-1])


def test_bfloat16_on_the_host():
    bits, points = as_bfloat16(POINTS)
    check(Foreign(bits, code=4), points)
    assert nj.equi_count(Foreign(bits[:, 0], code=4), points[:, 0]) == (points[:, :1] == points[:, 0]).sum()


def test_tensors_serve_as_keys():
    keys = Foreign(np.array([[3, 1], [1, 1], [3, 2]]))
    assert nj.equi_join(keys, (Foreign(np.array([3, 1])), [2, 1])).left.tolist() == [1, 2]
    assert nj.range_count([0, 0, 0], eps=1, by=Foreign(np.array([5, 6, 5]))) == 1


def test_a_pytorch_tensor_is_exported_while_its_card_is_current(monkeypatch):
    current = [0]

    class Tensor(Foreign):
        def __dlpack__(self, **_):
            raise BufferError(f"card {current[-1]} is current")

    @contextmanager
    def device(number):
        current.append(number)
        yield

    monkeypatch.setitem(
        sys.modules, "torch", SimpleNamespace(Tensor=Tensor, cuda=SimpleNamespace(device=device))
    )
    with pytest.raises(TypeError, match="card 1 is current"):
        nj.knn_join(Tensor(POINTS, device=(2, 1)), k=1)


def test_tensors_that_cannot_be_joined_are_refused():
    with pytest.raises(TypeError, match="neither on the CPU nor on an NVIDIA GPU"):
        nj.knn_join(Foreign(POINTS, device=(10, 0)), k=1)
    with pytest.raises(TypeError, match="convert it to float32"):
        nj.knn_join(Foreign(POINTS.astype("u1"), code=10), k=1)
    with pytest.raises(TypeError, match="complex"):
        nj.knn_join(Foreign(POINTS.astype(complex)), k=1)
    assert len(nj.range_join(Foreign(POINTS[:0]), eps=1)) == 0


def test_a_result_cannot_stay_on_a_gpu_that_is_missing():
    with pytest.raises(RuntimeError, match="no usable GPU"):
        nj.knn_join(POINTS, k=1, device="cpu", gpus=[63], on_gpu=True)
    with pytest.raises(RuntimeError, match="no usable GPU"):
        nj.dbscan(POINTS, eps=1, min_samples=2, device="cpu", gpus=[63], on_gpu=True)


@pytest.fixture(params=["torch", "cupy", "jax"])
def library(request, gpu):
    """How a library puts an array on the card, and how it takes one of ours."""
    module = pytest.importorskip(request.param)
    if request.param == "jax":
        module.config.update("jax_enable_x64", True)
        return module.numpy.asarray, lambda array: np.asarray(module.dlpack.from_dlpack(array))
    if request.param == "torch":
        return (
            lambda array: module.tensor(array, device="cuda"),
            lambda array: module.from_dlpack(array).cpu().numpy(),
        )
    return module.asarray, lambda array: module.from_dlpack(array).get()


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "u1", "i4"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_gpu_tensor_of_any_type_and_layout(library, dtype, metric):
    points = (POINTS * 20 + 0.5).clip(-100, 100) + (101 if dtype == "u1" else 0)
    points = points.astype(dtype)
    tensor = library[0](points)
    for part in np.s_[:], np.s_[1:], np.s_[::2, 1:]:
        stats = check(tensor[part], points[part], metric=metric, device="gpu")
        assert reads_in_place(stats) == (dtype != "i4")
    assert reads_in_place(check(library[0](points.T.copy()).T, points, device="gpu")) == (dtype != "i4")
    assert check(tensor, points, metric=metric, device="cpu")["device"] == "cpu"


def test_a_failed_gpu_sends_tensors_through_the_host_unless_it_was_demanded(library):
    points = random_points(3000, 4, np.float32, seed=2)
    tensor, failing = library[0](points), {"tune": {"fault": 0, "cpu-workers": 2}}
    with pytest.warns(UserWarning, match="copying the input to the host|failed") as caught:
        stats = check(tensor, points, **failing)
    assert not reads_in_place(stats)
    assert "copying the input to the host" in str(caught[0].message)
    assert caught[0].filename == __file__
    with pytest.raises(RuntimeError):
        nj.knn_join(tensor, k=3, device="gpu", **failing)


def test_gpu_tensors_under_every_plan(library, plan):
    left, right = POINTS[:300], POINTS[300:]
    expected = nj.range_join(left, right, eps=0.7, device="cpu")
    for sides in [
        (library[0](left), library[0](right)),
        (left, library[0](right)),
        (library[0](left), right),
    ]:
        pairs = nj.range_join(*sides, eps=0.7, **plan)
        assert reads_in_place(pairs.stats) == (plan["device"] == "gpu")
        assert_array_equal([pairs.left, pairs.right, pairs.distance], [*_columns(expected)])
    halves = library[0](POINTS[:350]), library[0](POINTS[350:])
    check_neighbors(
        nj.knn_join(*halves, k=3, **plan), nearest(reference(POINTS[:350], POINTS[350:], "euclidean"), 3)
    )


def _columns(result):
    return [array for array in vars(result).values() if isinstance(array, np.ndarray | nj.GpuArray)]


def test_gpu_tensors_that_need_the_host(library):
    to_card, flawed = library[0], POINTS.copy()
    flawed[5, 2] = np.nan
    with pytest.raises(ValueError, match="row 5, column 2"):
        nj.knn_join(to_card(flawed), k=1, device="gpu")
    with pytest.raises(ValueError, match="row 1: the row is a zero vector"):
        nj.knn_join(to_card(np.diag([1.0, 0, 1])), k=1, metric="cosine", device="gpu")
    calls = [
        lambda x: nj.range_join(x, eps=0.2, box=1, device="gpu"),
        lambda x: nj.range_join(x[:, :2], eps=50, metric="haversine", device="gpu"),
        lambda x: nj.range_join(x, eps=0.7, device="gpu", tune={"block-rows": 200}),
        lambda x: nj.knn_join(x * 0, k=2, device="gpu"),
        lambda x: nj.dbscan(x * 0, eps=0.5, min_samples=3, device="gpu"),
        lambda x: nj.dedup(x, eps=0.5),
        lambda x: nj.equi_join(x[:, 0], x[:, 0]),
        lambda x: nj.Index(x, device="gpu").knn_join(x, k=2),
        lambda x: nj.Index(x, device="cpu").knn_join(x, k=2),
        lambda x: next(iter(nj.range_batches(x, eps=0.5, device="gpu"))),
    ]
    for call in calls:
        for got, expected in zip(_columns(call(to_card(POINTS))), _columns(call(POINTS)), strict=True):
            assert_array_equal(got, expected, strict=True)


@pytest.mark.filterwarnings("ignore:skipped")
@pytest.mark.parametrize(
    "options", [{"device": "cpu"}, {"device": "gpu"}, {"device": "gpu", "tune": {"batch": 500}}]
)
def test_results_stay_on_the_gpu(library, options):
    holes = POINTS.copy()
    holes[[0, 300, 699]] = np.nan
    calls = [
        lambda **more: nj.knn_join(POINTS, k=4, **more),
        lambda **more: nj.knn_join(holes, k=4, max_distance=0.6, skip_invalid=True, **more),
        lambda **more: nj.knn_join(POINTS, POINTS[:0], k=2, **more),
        lambda **more: nj.range_join(POINTS, eps=0.8, **more),
        lambda **more: nj.range_join(POINTS, eps=0, **more),
        lambda **more: nj.range_join(POINTS, eps=0.4, how="left", **more),
        lambda **more: nj.range_join(POINTS, eps=0.4, how="anti", **more),
        lambda **more: nj.range_graph(holes, POINTS[:99], eps=0.8, skip_invalid=True, **more),
        lambda **more: nj.range_graph(POINTS, eps=0.8, distances=False, **more),
    ]
    for call in calls:
        kept, expected = call(on_gpu=True, **options), call(device="cpu")
        assert kept.stats["pairs"] == expected.stats["pairs"]
        for array, values in zip(_columns(kept), _columns(expected), strict=True):
            assert isinstance(array, nj.GpuArray)
            assert_array_equal(np.asarray(array), values, strict=True)
            if values.size:
                assert_array_equal(library[1](array), values, strict=True)


def test_groups_of_a_tensor_are_joined_on_its_card(library):
    to_card, by = library[0], np.arange(700) // 45
    for join, arguments in (nj.knn_join, {"k": 4}), (nj.range_join, {"eps": 0.9}):
        found = join(to_card(POINTS), by=to_card(by), device="gpu", on_gpu=True, **arguments)
        assert reads_in_place(found.stats)
        expected = join(POINTS, by=by, device="cpu", **arguments)
        for got, values in zip(_columns(found), _columns(expected), strict=True):
            assert_array_equal(np.asarray(got), values, strict=True)


@pytest.mark.parametrize("box", [None, 1])
def test_clusters_stay_on_the_card(library, box):
    (to_card, to_host), points = library, halos(40_000) % 1
    for min_samples in 1, 5, 300:
        arguments = {"eps": 0.006, "min_samples": min_samples, "box": box}
        expected = nj.dbscan(points, device="cpu", **arguments)
        assert expected.count > 1
        found = nj.dbscan(to_card(points), on_gpu=True, **arguments)
        assert reads_in_place(found.stats)
        assert "write" not in found.stats["stages"]
        for kept in found, nj.dbscan(points, device="cpu", on_gpu=True, **arguments):
            assert kept.count == expected.count
            assert_array_equal(to_host(kept.labels), expected.labels, strict=True)
            assert_array_equal(to_host(kept.core), expected.core, strict=True)
    assert found.to_pandas().equals(expected.to_pandas())


def test_a_tensor_with_a_tight_clump_is_no_cliff(library):
    points = clump(40_000)
    found, expected = (nj.knn_join(own, k=3, device="gpu") for own in (library[0](points), points))
    check_neighbors(found, (expected.indices, expected.distances))
    assert found.stats["counters"]["rechecked"] < 200 * len(points)


def test_a_result_on_the_gpu_converts_and_joins_again(gpu):
    kept, expected = nj.knn_join(POINTS, k=4, on_gpu=True), nj.knn_join(POINTS, k=4)
    assert "indices=GpuArray(700 x 4 int32, gpu=0)" in repr(kept)
    assert (kept.to_scipy() != expected.to_scipy()).nnz == 0
    assert kept.to_pandas().equals(expected.to_pandas())
    check_neighbors(pickle.loads(pickle.dumps(kept)), (expected.indices, expected.distances))
    assert reads_in_place(check(kept.distances, expected.distances, device="gpu"))
    with pytest.raises(MemoryError, match="does not fit on the GPU"):
        nj.knn_join(POINTS, k=10**9, on_gpu=True)


def test_pytorch_on_the_gpu_with_bfloat16_gradients_and_pinned_memory(gpu):
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(POINTS, requires_grad=True).bfloat16()
    points = tensor.detach().float().numpy()
    assert reads_in_place(check(tensor.cuda(), points, device="gpu"))
    check(tensor, points)
    check(torch.tensor(points).pin_memory(), points)
    with pytest.raises(TypeError, match="dense tensor"):
        nj.knn_join(torch.eye(3).to_sparse(), k=1)


def test_a_gpu_result_lives_as_long_as_a_tensor_shares_it(gpu):
    torch = pytest.importorskip("torch")
    distances = nj.knn_join(POINTS, k=4, on_gpu=True).distances
    tensor = torch.from_dlpack(distances)
    assert tensor.data_ptr() == torch.as_tensor(distances, device="cuda").data_ptr()
    del distances
    gc.collect()
    nj.knn_join(POINTS * 2, k=4, on_gpu=True)
    assert_array_equal(tensor.cpu().numpy(), nj.knn_join(POINTS, k=4).distances)


@pytest.mark.parametrize("device_asked", ["gpu", "cpu"])
def test_a_gpu_tensor_still_being_written_on_another_stream(gpu, device_asked):
    torch = pytest.importorskip("torch")
    source, other = torch.tensor(POINTS, device="cuda"), torch.cuda.Stream()
    tensor = torch.zeros_like(source)
    check(source, POINTS, device=device_asked)
    with torch.cuda.stream(other):
        torch.cuda._sleep(400_000_000)
        tensor.copy_(source)
    assert not other.query()
    check(tensor, POINTS, device=device_asked)
