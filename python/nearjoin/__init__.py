"""Exact joins on CPU and NVIDIA GPU.

The answer never depends on how it was computed. A pair matches when its distance is at most ``eps``.
Euclidean, Manhattan and Chebyshev distances equal those of ``scipy.spatial.distance.cdist`` bit for bit, and
cosine distances equal them within rounding. Haversine distances run along great circles.

>>> import nearjoin as nj
>>> nj.range_join([[0, 0], [5, 12], [5, 12.5]], eps=13)
Pairs(2 pairs, left=[0 1], right=[1 2], distance=[13.   0.5])
>>> nj.knn_join([[0, 0], [5, 12], [5, 12.5]], k=1).indices.tolist()
[[1], [2], [1]]
>>> nj.equi_join(["b", "c", "a"], ["a", "b"])
KeyPairs(2 pairs, left=[0 2], right=[1 0])
"""

from nearjoin import _native, _nvrtc

__version__: str = _native.VERSION

# The command starts through this file, and must not wait for NumPy, or even `typing`, to be imported.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from nearjoin._api import *  # noqa: F403
else:

    def _load() -> dict[str, object]:
        from nearjoin import _api

        globals().update({name: getattr(_api, name) for name in _api.__all__}, __all__=_api.__all__)
        return globals()

    def __getattr__(name: str) -> object:
        # Python asks here for a private module before it imports one.
        if (name == "__all__" or not name.startswith("_")) and name in _load():
            return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(_load())


del TYPE_CHECKING
_nvrtc.register_wheels()
