"""Page-locked memory and the rate of the host link, through PyTorch or CuPy."""

from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np

from bench.timing.clock import timed
from bench.workloads.key_arrays import Keys

_KEYS_IN_A_COPY = 1 << 28
_COPIES = 5


def page_locked(keys: int) -> Keys:
    """An array that keeps its allocation alive."""
    if library() is None:
        raise RuntimeError("this row needs CuPy or PyTorch, for page-locked memory")
    if library() == "cupy":
        return np.asarray(import_module("cupyx").empty_pinned((keys,), dtype=np.uint32))
    torch = import_module("torch")
    return np.asarray(torch.empty(keys, dtype=torch.int32, pin_memory=True).numpy()).view(np.uint32)


def rate() -> float:
    """Bytes a second, in the fastest of a few copies of 1 GiB from page-locked memory to the card."""
    source = page_locked(_KEYS_IN_A_COPY)
    source.fill(1)
    if library() == "cupy":
        cupy = import_module("cupy")
        copy, wait = partial(cupy.empty(len(source), np.uint32).set, source), cupy.cuda.Device().synchronize
    else:
        torch = import_module("torch")
        host = torch.from_numpy(source.view(np.int32))
        copy, wait = partial(torch.empty_like(host, device="cuda").copy_, host), torch.cuda.synchronize
    return source.nbytes / min(timed(lambda: (copy(), wait()))[0] for _ in range(_COPIES))


def library() -> str | None:
    """The one that is installed. CuPy starts sooner."""
    return next(filter(find_spec, ("cupy", "torch")), None)
