"""The public names and signatures, against the list of those that programs may rely on."""

import inspect
import typing
from pathlib import Path

import pytest

import nearjoin as nj

SECTIONS = (Path(__file__).parent / "stored" / "public.txt").read_text(encoding="utf-8").split("\n\n")
PROMISED = {package: lines for package, *lines in map(str.splitlines, SECTIONS)}
PROTOCOLS = {"__len__", "__getitem__", "__iter__", "__next__", "__enter__", "__exit__", "__array__"}
PROTOCOLS |= {"__dlpack__", "__dlpack_device__", "__cuda_array_interface__", "__arrow_c_stream__"}


def call(name, function):
    """Without the hints, but for the one that says which options it takes."""
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        options = typing.get_args(parameter.annotation)[0].__name__ if parameter.name == "options" else None
        if parameter.name != "self":
            parameters.append(parameter.replace(name=options or parameter.name, annotation=parameter.empty))
    return f"{name}{inspect.Signature(parameters)}"


def describe(name, public):
    if inspect.isfunction(public):
        return [call(name, public)]
    is_result = public is not nj.Index and not public.__module__.startswith(
        ("nearjoin.sklearn", "nearjoin.spatial")
    )
    bases = [base.__name__ for base in public.__mro__ if base.__name__ in ("int", "ndarray", "tuple")]
    lines = {" is ".join([name, *bases]) if is_result else call(name, public.__init__)}
    for own in (base for base in public.__mro__ if base.__module__.startswith("nearjoin")):
        hints = inspect.get_annotations(own)
        for member in {*hints, *vars(own)}:
            if member.startswith("_") and member not in PROTOCOLS:
                continue
            if inspect.isfunction(method := vars(own).get(member)):
                lines.add(call(f"{name}.{member}", method))
            # scikit-learn adds attributes of its own to subclasses.
            elif not type(method).__module__.startswith("sklearn"):
                lines.add(f"{name}.{member}")
    return sorted(lines)


@pytest.mark.parametrize("package", PROMISED)
def test_the_public_names_are_the_promised_ones(package):
    module = pytest.importorskip(package, exc_type=ImportError)
    names = {name for name in dir(module) if name[0] != "_" and f"{package}.{name}" not in PROMISED}
    assert names == set(module.__all__)
    publics = {name: getattr(module, name) for name in sorted(names)}
    assert [line for name, public in publics.items() for line in describe(name, public)] == PROMISED[package]
    # A pattern by position would make the order of the fields a promise.
    assert [name for name, public in publics.items() if hasattr(public, "__match_args__")] == []
