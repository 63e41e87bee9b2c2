"""The examples in the docstrings and in the reference page."""

import doctest
import importlib
import pkgutil
from pathlib import Path

import nearjoin as nj


def test_docstrings():
    names = ["nearjoin", *(module.name for module in pkgutil.walk_packages(nj.__path__, "nearjoin."))]
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


def test_reference_page():
    page = Path(__file__).parents[2] / "docs" / "python.md"
    # A closing fence would be read as expected output.
    text = page.read_text(encoding="utf-8").replace("```", "")
    examples = doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), 0)
    result = doctest.DocTestRunner().run(examples)
    assert result.attempted > 0
    assert result.failed == 0
