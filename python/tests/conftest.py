"""Fixtures that run a test on every device, index and kernel."""

import os
import warnings
from pathlib import Path

import pytest

import nearjoin as nj

pytest.register_assert_rewrite("checks", "dask_cluster", "processes")


@pytest.fixture(scope="session")
def gpu():
    """Skips the test if there is no GPU, unless one is required."""
    devices = nj.devices()
    if not devices.has_gpu:
        if os.environ.get("NEARJOIN_REQUIRE_GPU") == "1":
            pytest.fail(f"NEARJOIN_REQUIRE_GPU is set, but:\n{devices}")
        pytest.skip("no usable GPU")


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    if request.param == "gpu":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture
def way(device):
    """Makes the options for some hints. Those that share the work bring the CPU in beside a GPU."""
    # The GPU's tree search for the nearest rows has only the direct kernel, and says so.
    warnings.filterwarnings("ignore", "this GPU cannot run the matrix kernel in a tree search")

    def options(hints):
        is_shared = device == "gpu" and hints.get("share")
        return {"device": "hybrid" if is_shared else device, "tune": hints}

    return options


@pytest.fixture(params=["grid", "tree", "scan"])
def backend(request, device):
    """The options that force one device and one index."""
    return {"device": device, "tune": {"index": request.param}}


@pytest.fixture(params=["direct", "matrix"])
def plan(request, backend, way):
    """The options that force one device, one index and one kernel."""
    return way({**backend["tune"], "kernel": request.param})


@pytest.fixture(scope="session")
def data_folder():
    folder = Path(os.environ.get("NEARJOIN_TEST_DATA", Path(__file__).parents[3] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no real data sets; set NEARJOIN_TEST_DATA")
    return folder


# Its threads allocate for as long as it lives, which the tests that trace memory would count.
@pytest.fixture(scope="module")
def dask_client(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    import dask_cluster

    with (
        dask_cluster.start(tmp_path_factory.mktemp("dask")) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client
