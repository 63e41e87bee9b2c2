"""The architecture, read from the sources: imports point down, and CUDA stays in its folders.

Each check takes a folder of sources and returns its faults, a line each. Nothing is built.
"""

import ast
import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).parents[2]
ENGINE = ROOT / "crates/nearjoin/src"
OTHER_CRATES = sorted({lib.parent for lib in ROOT.glob("crates/*/src/lib.rs")} - {ENGINE})

Name = tuple[str, ...]
"""A Rust path from the crate's root, which is `()`."""

Imports = dict[tuple[str, str], str]
"""For a module and one that it imports, a place where it does."""

COMMENT_OR_LITERAL = re.compile(
    r"""//[^\n]* | /\*.*?\*/ | \b[bc]?r(\#*)".*?"\1 | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])'""",
    re.VERBOSE | re.DOTALL,
)
RUST_TOKEN = re.compile(
    r"""\bmod\s+(?P<module>\w+)\s*\{ | \buse\s+(?P<use>[\w{][^;]*);
    | \b(?P<inline>(?:crate|super)(?:::\w+)+) | (?P<brace>[{}])""",
    re.VERBOSE,
)


class Mention(NamedTuple):
    """A path written in Rust code."""

    place: str
    module: Name
    target: Name
    binds: str | None
    """The name that a `use` gives it."""


def rust_code(file: Path) -> str:
    """The file without its comments and literals, on the same lines."""
    text = file.read_text(encoding="utf-8")
    return COMMENT_OR_LITERAL.sub(lambda found: " " + "\n" * found[0].count("\n"), text)


def module_of(file: Path, src: Path) -> Name:
    name = file.relative_to(src).with_suffix("").parts
    return name[:-1] if name[-1] == "mod" or name == ("lib",) else name


def use_leaves(tree: str) -> Iterator[tuple[Name, str]]:
    """The paths of a `use` tree such as `a::{self, b::{c, d as e}}`, with the names they bind."""
    groups: list[Name] = [()]
    for text, mark in re.findall(r"([^{},]*)([{},])", tree + ","):
        written, _, alias = text.partition(" as ")
        words = re.findall(r"\w+|\*", written)
        path = groups[-1] + tuple(word for word in words if word != "self")
        if mark == "{":
            groups.append(path)
        elif words:
            yield path, alias.strip() or path[-1]
        if mark == "}":
            groups.pop()


def absolute(path: Name, module: Name) -> Name:
    """`path` as written in `module`. Another crate's path looks like a child of `module`."""
    if path[0] == "crate":
        return path[1:]
    ups = path.count("super")
    return module[: len(module) - ups] + path[ups:]


def mentions(src: Path) -> Iterator[Mention]:
    """Every `use` of a crate, and every inline path that starts with `crate` or `super`."""
    for file in sorted(src.rglob("*.rs")):
        code = rust_code(file)
        scopes = [module_of(file, src)]
        for token in RUST_TOKEN.finditer(code):
            module = scopes[-1]
            if token["module"]:
                scopes.append((*module, token["module"]))
            elif token["brace"] == "{":
                scopes.append(module)
            elif token["brace"] == "}":
                scopes.pop()
            else:
                line = code.count("\n", 0, token.start()) + 1
                place = f"{file.relative_to(src).as_posix()}:{line}"
                for path, binds in use_leaves(token["use"] or token["inline"]):
                    target = absolute(path, module)
                    yield Mention(place, module, target, binds if token["use"] else None)


def circles(imports: Imports) -> list[str]:
    """Circles that share no import, until none is left."""
    imports = dict(imports)
    found = []
    while True:
        order: TopologicalSorter[str] = TopologicalSorter()
        for user, used in imports:
            order.add(used, user)
        try:
            order.prepare()
        except CycleError as error:
            circle = error.args[1]
            steps = [f"{step[0]} ({imports.pop(step)})" for step in pairwise(circle)]
            found.append(" -> ".join([*steps, circle[-1]]))
        else:
            return found


def against_the_layers(src: Path) -> list[str]:
    """Paths that point up the list of modules in lib.rs, or go through its re-exports."""
    layers = re.findall(r"\bmod (\w+);", rust_code(src / "lib.rs"))
    layers.sort(key=lambda layer: layer != "tests")
    faults = []
    for place, module, target, _ in mentions(src):
        if not module or module[0] not in layers:
            continue
        path = "::".join(("crate", *target))
        if not target or target[0] not in layers:
            faults.append(f"{place}: {path} goes through lib.rs")
        elif layers.index(target[0]) < layers.index(module[0]):
            faults.append(f"{place}: {path} is above {module[0]}")
    return faults


def stray_cuda(src: Path) -> list[str]:
    """CUDA outside the folders named `cuda`. Files right beside such a folder may name it."""
    faults = []
    for file in sorted(src.rglob("*")):
        name = file.relative_to(src)
        if "cuda" in name.parent.parts:
            continue
        if file.suffix in (".cu", ".cuh"):
            faults.append(f"{name.as_posix()}: a kernel outside a cuda folder")
        elif file.suffix == ".rs":
            word = "nearjoin_cuda" if (file.parent / "cuda").is_dir() else "cuda"
            lines = enumerate(file.read_text(encoding="utf-8").lower().splitlines(), 1)
            faults += [f"{name.as_posix()}:{n}: names {word}" for n, line in lines if word in line]
    return faults


def rust_circles(src: Path) -> list[str]:
    """Circles among sibling modules, at any depth. A parent and its children may use each other."""
    modules = {module_of(file, src) for file in src.rglob("*.rs")}
    written = list(mentions(src))
    aliases = {(*use.module, use.binds): use.target for use in written if use.binds}

    def home(target: Name) -> Name:
        """The module that defines `target`, behind any re-exports."""
        depth = max(n for n in range(len(target) + 1) if target[:n] in modules)
        item = target[: depth + 1]
        if item in modules or item not in aliases or aliases[item][: depth + 1] == item:
            return target[:depth]
        return home(aliases[item] + target[depth + 1 :])

    imports: Imports = {}
    for place, module, target, _ in written:
        used = home(target)
        for depth in range(1, min(len(module), len(used)) + 1):
            if module[:depth] != used[:depth]:
                imports.setdefault(("::".join(module[:depth]), "::".join(used[:depth])), place)
                break
    return circles(imports)


def python_circles(package: Path) -> list[str]:
    """Circles among a package's modules, counting imports in functions and for type checkers."""
    files = {}
    for file in sorted(package.rglob("*.py")):
        parts = file.relative_to(package.parent).with_suffix("").parts
        files[".".join(parts).removesuffix(".__init__")] = file
    stubs = {f"{package.name}.{stub.stem}" for stub in package.glob("*.pyi")}

    def imported(node: ast.AST, folder: Name) -> Iterator[str]:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = folder[: len(folder) + 1 - node.level] if node.level else ()
            source = ".".join([*start, node.module] if node.module else start)
            for alias in node.names:
                child = f"{source}.{alias.name}"
                yield child if child in files or child in stubs else source

    imports: Imports = {}
    for module, file in files.items():
        folder = file.parent.relative_to(package.parent).parts
        for node in ast.walk(ast.parse(file.read_bytes())):
            for used in imported(node, folder):
                if used in files:
                    imports.setdefault((module, used), f"line {node.lineno}")
    return circles(imports)


def assert_none(faults: list[str]) -> None:
    assert not faults, "\n" + "\n".join(faults)


def test_the_engine_imports_down_its_layers():
    assert_none(against_the_layers(ENGINE))


def test_the_engine_keeps_cuda_in_its_folders():
    assert_none(stray_cuda(ENGINE))


@pytest.mark.parametrize("src", OTHER_CRATES, ids=lambda src: src.parent.name)
def test_a_crate_has_no_import_circle(src):
    assert_none(rust_circles(src))


def test_the_package_has_no_import_circle():
    assert_none(python_circles(ROOT / "python/nearjoin"))


# The checks themselves, on made-up sources that are sound until one file is replaced.

SOUND = {
    "lib.rs": "mod top; mod low; #[cfg(test)] mod tests; pub use top::Top; pub use low::Low;",
    "tests.rs": "use crate::top::Top;",
    "top/mod.rs": "mod a; mod b; mod cuda; pub use a::Top; use crate::low::{self, Low};",
    "top/a.rs": "use super::{Parent, b::B}; pub struct Top;",
    "top/b.rs": "mod tests { use super::*; use super::super::Parent; }",
    "top/cuda/mod.rs": "use nearjoin_cuda::Card;",
    "top/cuda/kernel.cu": "",
    "low.rs": '/// [`crate::Top`]\nfn f<\'a>() { g(\'"\', "crate::top }", r#""crate::top"#); }',
    "__init__.py": "from . import a, b",
    "a.py": "from . import _native, b",
    "b.py": "import os",
    "_native.pyi": "from .a import A",
}
CHECKS = [against_the_layers, stray_cuda, rust_circles, python_circles]


def made_up(folder: Path, files: dict[str, str]) -> Path:
    for name, text in files.items():
        file = folder / "made" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
    return folder / "made"


@pytest.mark.parametrize("check", CHECKS)
def test_a_check_passes_sound_sources(check, tmp_path):
    assert_none(check(made_up(tmp_path, SOUND)))


@pytest.mark.parametrize(
    ("check", "file", "text", "fault"),
    [
        (against_the_layers, "low.rs", "\nuse crate::{low::{A, B}, top::T};", "2: crate::top::T"),
        (against_the_layers, "low.rs", "fn f() { crate::top::g() }", "is above low"),
        (against_the_layers, "low.rs", "mod tests { use super::super::top; }", "is above low"),
        (against_the_layers, "top/b.rs", "use crate::Low;", "through lib.rs"),
        (against_the_layers, "top/b.rs", "use super::super::*;", "through lib.rs"),
        (stray_cuda, "top/b.rs", "use nearjoin_cuda::Card;", "names nearjoin_cuda"),
        (stray_cuda, "top/kernel.cuh", "", "a kernel outside"),
        (stray_cuda, "low.rs", "// As CUDA does.", "low.rs:1: names cuda"),
        (rust_circles, "low.rs", "use crate::Top as Upper;", "low (low.rs:1) -> top"),
        (rust_circles, "top/b.rs", "fn f(_: super::Top) {}", "top::b (top/b.rs:1) -> top::a"),
        (python_circles, "b.py", "def f():\n    from .a import A", "made.b (line 2) -> made.a"),
        (python_circles, "b.py", "import made", "made.b (line 1) -> made"),
    ],
)
def test_a_check_finds_a_fault(check, file, text, fault, tmp_path):
    (found,) = check(made_up(tmp_path, SOUND | {file: text}))
    assert fault in found
