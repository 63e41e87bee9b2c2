"""Runs every example in the Markdown pages and in `--help`, and follows every link.

The blocks of a page run in order, in one namespace and one folder of stand-ins. Output is compared where a
page shows it: after `>>>` or `$`, in a `text` block straight after, or in a comment after `print(...)`.
"""

import contextlib
import doctest
import io
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pages
import pytest
from pages import PAGES, ROOT
from processes import posix_only

import nearjoin as nj
from bench.__main__ import JOBS, parse
from bench.timing import mpiexec

NOT_RUN = {
    r"(pip|cargo) install |pip wheel ": "installs software",
    r"scripts/": "builds, or runs these tests; the script must exist",
    r"cargo (test|doc|clippy|fmt) |pytest\b|\.ci/run": "the same",
    r"sbatch ": "needs Slurm",
    r"dask (scheduler|worker) ": "serves a network until it is stopped; a cluster on loopback stands in",
    r"python -m bench\b": "takes minutes; its arguments must parse",
}
# Nothing else reaches the shell, so a new kind of example has to be added here or above.
RUN = r"(\w+=\$\()?nearjoin |source <\(nearjoin |(echo|export|mkdir) "

INSTALLED = shutil.which("nearjoin", path=sysconfig.get_path("scripts"))
NEARJOIN = [INSTALLED] if INSTALLED else [sys.executable, "-m", "nearjoin"]
BLOCKS = [block for page in PAGES for block in pages.blocks(page)]
ON_GPU = [block for block in BLOCKS if block.language == "python" and ".cuda()" in block.text]
# A block that starts with its file's name is run by the commands that name it, on any page.
SCRIPTS = {block: name[1] for block in BLOCKS if (name := re.match(r"# (\w+\.py)\n", block.text))}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    for library in ["pandas", "pyarrow", "scipy"]:
        pytest.importorskip(library)
    import stand_ins

    folder = tmp_path_factory.mktemp("stand-ins")
    stand_ins.write(folder)
    for block, name in SCRIPTS.items():
        (folder / name).write_text(block.text, encoding="utf-8")
    return folder


@pytest.fixture
def folder(originals, tmp_path, monkeypatch):
    if paths := os.environ.get("PYTHONPATH"):
        monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(os.path.abspath, paths.split(os.pathsep))))
    monkeypatch.chdir(shutil.copytree(originals, tmp_path, dirs_exist_ok=True))


def assert_shown(shown, printed, where):
    same = doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS)
    assert same, f"{where} shows\n{shown}\nbut prints\n{printed}"


def run_python(block, names, request):
    if clients := re.findall(r"Client\((.*?)\)", block.text):
        assert set(clients) == {'scheduler_file="cluster.json"'}, f"{block} would leave the test's cluster"
        address = request.getfixturevalue("dask_client").scheduler.address
        Path("cluster.json").write_text(json.dumps({"address": address}))
    for library in re.findall(r"\b(?:import|from) (polars|sklearn|torch)\b", block.text):
        pytest.importorskip(library)

    if ">>>" in block.text:
        test = doctest.DocTestParser().get_doctest(block.text, names, str(block), block.page, block.line)
        report = io.StringIO()
        result = doctest.DocTestRunner(verbose=False).run(test, out=report.write, clear_globs=False)
        assert result.attempted > 0, block
        assert result.failed == 0, report.getvalue()
        names.update(test.globs)
        return
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile("\n" * block.line + block.text, ROOT / block.page, "exec"), names)
    if shown := block.output or "".join(re.findall(r"(?m)^print\(.*\)  # (.*\n)", block.text)):
        assert_shown(shown, printed.getvalue(), block)


def bash(command, *, terminal=False):
    """Returns both streams. Variables last from one command to the next, and `~` is the current folder."""
    script = f"""
        set -aeuo pipefail
        nearjoin() {{ HOME={shlex.quote(os.path.expanduser("~"))} command {shlex.join(NEARJOIN)} "$@"; }}
        python() {{ command {shlex.quote(sys.executable)} "$@"; }}
        HOME=$PWD SLURM_ARRAY_TASK_ID=3
        if [ -e .variables ]; then source .variables; fi
        {command}
        export -p > .variables
    """

    def run(stdout):
        streams = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": subprocess.PIPE}
        done = subprocess.run(["bash", "-c", script], **streams, encoding="utf-8", timeout=120)
        assert done.returncode == 0, f"{command}\n{done.stderr}"
        return done.stdout, done.stderr

    if not terminal:
        return run(subprocess.PIPE)
    screen, device = os.openpty()
    with ThreadPoolExecutor(1) as pool:
        printed = pool.submit(read_screen, screen)
        with open(device, "wb") as stdout:
            notes = run(stdout)[1]
        return printed.result(), notes


def read_screen(descriptor):
    printed = b""
    # Linux ends a terminal with an error.
    with open(descriptor, "rb", buffering=0) as screen, contextlib.suppress(OSError):
        while chunk := screen.read(4096):
            printed += chunk
    return printed.decode().replace("\r\n", "\n")


def parse_benchmark(command):
    arguments = shlex.split(command, comments=True)[3:]
    # A placeholder such as ROW cannot parse.
    if any(re.match(r"\[?[A-Z]+\b", argument) for argument in arguments):
        arguments = [word for word in arguments[:1] if word in JOBS] + ["--help"]
    try:
        parse(arguments)
    except SystemExit as stop:
        status = stop.code
        assert status == 0, command


def run_command(command, where, *, terminal=False):
    command = re.sub(r"^cargo run --release -p nearjoin-cli --", "nearjoin", command)
    bare = re.sub(r"^([A-Z_]+=[^\s(]+ )+", "", command)
    if any(re.match(pattern, bare) for pattern in NOT_RUN):
        if bare.startswith("scripts/"):
            assert os.access(ROOT / bare.split()[0], os.X_OK), f"{where}: {command}"
        if bare.startswith("python -m bench"):
            parse_benchmark(bare)
        return "", ""
    if launch := re.fullmatch(r"mpiexec -n \d+ python (.*)", command):
        pytest.importorskip("mpi4py.__main__")
        if not mpiexec.find():
            pytest.skip("needs mpiexec")
        # Waiting ranks spin, so more than two would crowd a small machine.
        job = mpiexec.run(2, shlex.split(launch[1], comments=True), limit=180)
        assert job.returncode == 0, f"{where}: {command}\n{job.stderr}"
        return job.stdout, job.stderr
    assert re.match(RUN, bare), f"{where}: `{command}` is neither run nor listed in NOT_RUN"
    return bash(command, terminal=terminal)


def assert_streams(shown, printed, notes, where):
    """A page may leave out notes, which go to standard error."""
    note = re.compile(r"^note: .*\n", re.MULTILINE)
    assert set(note.findall(shown)) <= set(note.findall(notes)), f"{where} notes\n{notes}"
    assert_shown(note.sub("", shown), printed, where)


def run_shell(block):
    text = block.text.replace("\\\n", " ")
    if block.language == "console":
        before, *steps = re.split(r"(?m)^\$ ", text)
        assert not before, f"{block} does not start with a prompt"
        for command, shown in (step.split("\n", 1) for step in steps):
            assert_streams(shown, *run_command(command, block, terminal=True), block)
        return
    lines = [line.strip() for line in text.splitlines()]
    streams = [run_command(line, block) for line in lines if line and not line.startswith("#")]
    if block.output:
        assert_streams(block.output, *map("".join, zip(*streams, strict=True)), block)


@posix_only
@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize("page", sorted({block.page for block in BLOCKS}))
def test_the_examples_of_a_page(page, request):
    names = {"shops": pytest.importorskip("pandas").read_csv("shops.csv")}
    for block in pages.blocks(page):
        if block in SCRIPTS:
            launch = f"(?m)^mpiexec .* {SCRIPTS[block]}$"
            assert any(re.search(launch, each.text) for each in pages.blocks(page)), f"nothing runs {block}"
        elif block.language in {"python", "pycon"}:
            if block not in ON_GPU:
                run_python(block, names, request)
        elif block.language in {"sh", "console"}:
            run_shell(block)
        elif block.language == "rust":
            assert page == "README.md", f"{block}: only the README is a doctest of the crate"
        else:
            assert block.language == "text", f"{block} is in no language that these tests run"


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("block", ON_GPU, ids=str)
def test_an_example_on_the_gpu(block, request):
    torch = pytest.importorskip("torch")
    run_python(block, {"nj": nj, "torch": torch, "embeddings": torch.randn(200, 16)}, request)


@posix_only
@pytest.mark.usefixtures("folder")
def test_the_examples_and_flags_of_the_help():
    helps = {"": bash("nearjoin --help")[0]}
    for name in re.findall(r"(?m)^  (?!help)([\w-]+)  ", helps[""]):
        helps[name] = bash(f"nearjoin {name} --help")[0]
    for name, text in helps.items():
        examples = re.findall(r"(?m)^  (\S.*)", text.partition("Examples:")[2])
        assert examples, name
        for command in examples:
            run_command(command, f"nearjoin {name} --help")

    flag = re.compile(r"--[a-z][a-z-]+")
    synopsis = {line.split()[1]: line for line in next(pages.blocks("docs/command.md")).text.splitlines()}
    assert {"", *synopsis} == set(helps)
    for name, line in synopsis.items():
        assert set(flag.findall(line)) <= set(flag.findall(helps[name])), line
    documented = {"--help", "--version", *flag.findall(pages.prose("docs/command.md"))}
    assert set(flag.findall("".join(helps.values()))) <= documented


def test_benchmarks_named_in_the_text():
    pytest.importorskip("distributed")
    text = "".join(map(pages.prose, PAGES))
    commands = set(re.findall(r"`(python -m bench\b[^`]*)`", text))
    assert commands
    for command in commands:
        parse_benchmark(command)


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    assert "```" not in pages.prose(page), "a fence is not closed"
    for link in pages.links(page):
        if not re.match(r"\w+:", link):
            path, _, anchor = link.partition("#")
            target = (ROOT / page).parent / path if path else ROOT / page
            assert target.exists(), link
            assert not anchor or anchor in pages.anchors(target), link
