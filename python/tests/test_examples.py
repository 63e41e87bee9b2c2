"""The examples in the docstrings. Those of the pages are in test_docs.py."""

import doctest
import importlib
import inspect
import pkgutil
import typing

import pytest

import nearjoin as nj


def test_docstrings():
    pytest.importorskip("distributed")
    names = ["nearjoin", *(module.name for module in pkgutil.walk_packages(nj.__path__, "nearjoin."))]
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


@pytest.mark.parametrize("package", ["nearjoin", "nearjoin.sklearn", "nearjoin.spatial"])
def test_every_public_name_has_an_example_and_hints(package):
    module = pytest.importorskip(package)
    for name in module.__all__:
        public = getattr(module, name)
        # An example has to run without a GPU.
        assert ">>>" in public.__doc__ or name == "GpuArray", name
        methods = [method for own, method in inspect.getmembers(public) if not own.startswith("_")]
        for function in filter(inspect.isfunction, [public, *methods]):
            if function.__module__.startswith("nearjoin"):
                assert function.__doc__, function
                wanted = {"return", *inspect.signature(function).parameters} - {"self"}
                assert set(typing.get_type_hints(function)) == wanted, function
