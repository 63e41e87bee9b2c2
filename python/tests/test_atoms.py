"""Neighbour lists against brute force, ASE and vesin."""

import gzip
import io
import itertools
import subprocess
import sys

import ase
import ase.build
import ase.io
import ase.neighborlist
import numpy as np
import pandas as pd
import pytest
import vesin
from numpy.testing import assert_allclose, assert_array_equal

import nearjoin as nj

CELLS = {
    "cubic": np.eye(3) * 7,
    "small": np.diag([1.3, 2.1, 9]),
    "sheared": np.array([[5, 0, 0], [4.5, 3, 0], [-3, 2.5, 4]]),
    "left-handed": np.array([[0, 5, 1], [6, 0, -1], [1, 1, 4.0]]),
}
PBCS = [(True, True, True), (True, False, True), (False, True, False), (False, False, False)]


def structure(cell, pbc, seed, atoms=14):
    """Some atoms lie on faces, some outside, and two on one spot."""
    rng = np.random.default_rng(seed)
    shares = rng.random((atoms, 3))
    shares[:4] = rng.integers(0, 3, (4, 3)) / 2
    shares[4:7] += rng.integers(-2, 3, (3, 3)) * pbc
    shares[-1] = shares[-2]
    return ase.Atoms(f"H{atoms}", shares @ cell, cell=cell, pbc=pbc)


def brute_force(atoms, eps, reach=8):
    positions, cell = atoms.positions, atoms.cell.array * atoms.pbc[:, None]
    shifts = np.array(
        list(itertools.product(*(range(-reach * own, reach * own + 1) for own in atoms.pbc.tolist())))
    )
    offsets = shifts[:, :1] * cell[0] + shifts[:, 1:2] * cell[1] + shifts[:, 2:] * cell[2]
    vectors = (positions[None] - positions[:, None])[:, :, None] + offsets
    norms = np.sqrt(np.square(vectors).cumsum(axis=-1)[..., -1])
    norms[np.arange(len(atoms)), np.arange(len(atoms)), len(shifts) // 2] = np.inf
    left, right, shift = found = np.nonzero(norms <= eps)
    return np.column_stack([left, right, shifts[shift], norms[found], vectors[found]])


def lines(found):
    return np.column_stack([found.left, found.right, found.shifts, found.distance, found.vectors])


def in_order(left, right, shifts):
    own = np.column_stack([left, right, shifts]).astype(int)
    return own[np.lexsort(own.T[::-1])]


def halved(entries):
    keys = np.column_stack([entries[:, 1] - entries[:, 0], entries[:, 2:5]])
    return entries[keys[np.arange(len(keys)), (keys != 0).argmax(axis=1)] > 0]


@pytest.mark.parametrize("pbc", PBCS)
@pytest.mark.parametrize("name", CELLS)
def test_equals_brute_force_ase_and_vesin(device, name, pbc):
    atoms = structure(CELLS[name], pbc, 1)
    expected = brute_force(atoms, 3.9)
    for tune in {}, {"index": "tree", "batch": 50}, {"block-rows": 40}:
        assert_array_equal(lines(nj.neighbor_list(atoms, eps=3.9, device=device, tune=tune)), expected)
    assert_array_equal(lines(nj.neighbor_list(atoms, eps=3.9, half=True, device=device)), halved(expected))
    for peer in ase.neighborlist.neighbor_list, vesin.ase_neighbor_list:
        assert_array_equal(in_order(*peer("ijS", atoms, 3.9)), expected[:, :5])
    for edge in np.quantile(expected[:, 5], [0.2, 0.5, 0.9], method="lower"):
        for eps in edge, np.nextafter(edge, 0):
            assert_array_equal(
                lines(nj.neighbor_list(atoms, eps=eps, device=device)), expected[expected[:, 5] <= eps]
            )


def test_copper(device):
    copper = ase.build.bulk("Cu", a=3.61, cubic=True)
    assert [len(nj.neighbor_list(copper, eps=5, half=half, device=device)) for half in (False, True)] == [
        168,
        84,
    ]
    block = copper.repeat(7)
    block.rattle(0.05, seed=1)
    found = nj.neighbor_list(block.positions.astype("f4"), eps=5, cell=block.cell, device=device)
    block.positions = block.positions.astype("f4")
    assert_array_equal(lines(found)[:, :5], in_order(*vesin.ase_neighbor_list("ijS", block, 5)))


def test_far_atoms_and_a_strong_shear_change_only_the_shifts(device):
    atoms = structure(CELLS["sheared"], (True,) * 3, 2)
    expected, change = brute_force(atoms, 3.9), np.array([[1, 0, 0], [700, 1, 0], [-300, 90, 1]])
    moves = np.random.default_rng(2).integers(-3000, 3000, (len(atoms), 3))
    found = nj.neighbor_list(
        atoms.positions + moves @ atoms.cell, eps=3.9, cell=change @ atoms.cell, device=device
    )
    shifts = found.shifts @ change + moves[found.right] - moves[found.left]
    assert_array_equal(in_order(found.left, found.right, shifts), expected[:, :5])
    assert_array_equal(in_order(found.left, found.right, found.shifts), lines(found)[:, :5])
    assert found.stats["counters"]["evaluated"] < 50 * len(found) or device == "gpu"


def test_a_batch_is_its_structures_in_turn(device):
    batch = [structure(CELLS[name], pbc, 3, 9 + len(name)) for name, pbc in zip(CELLS, PBCS, strict=True)]
    batch.insert(2, ase.Atoms())
    starts = np.cumsum([0, *map(len, batch)])
    parts = [
        brute_force(own, 3.9) + np.pad([start] * 2, (0, 7))
        for own, start in zip(batch, starts[:-1], strict=True)
    ]
    assert_array_equal(lines(nj.neighbor_list(batch, eps=3.9, device=device)), np.concatenate(parts))

    # The keys are the numbers of the cells in any order, or other keys that ascend.
    del batch[2]
    order = np.random.default_rng(3).permutation(starts[-1])
    positions, numbers = (
        np.concatenate([own.positions for own in batch]),
        np.repeat(range(4), list(map(len, batch))),
    )
    cells = {"eps": 3.9, "cell": [own.cell.array for own in batch], "pbc": PBCS, "device": device}
    mixed = nj.neighbor_list(positions[order], by=numbers[order], **cells)
    assert_array_equal(
        in_order(order[mixed.left], order[mixed.right], mixed.shifts), np.concatenate(parts)[:, :5]
    )
    assert_array_equal(lines(nj.neighbor_list(positions, by=100 * numbers, **cells)), np.concatenate(parts))
    with pytest.raises(ValueError, match="4 cells, and 4 keys; give each atom the number of its cell"):
        nj.neighbor_list(positions, by=-100 * numbers, **cells)


def on_card(positions, **options):
    cupy = pytest.importorskip("cupy")
    found = nj.neighbor_list(cupy.asarray(positions), on_gpu=True, **options)
    assert found.stats["counters"]["resident"] == 1
    assert cupy.from_dlpack(found.vectors).shape == (len(found), 3)
    return lines(found)


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("pbc", PBCS)
@pytest.mark.parametrize("name", CELLS)
def test_positions_on_the_card_give_the_same_bytes(name, pbc):
    atoms = structure(CELLS[name], pbc, 1)
    expected, own = brute_force(atoms, 3.9), {"cell": atoms.cell.array, "pbc": pbc}
    for tune in {}, {"index": "tree", "batch": 50}:
        assert on_card(atoms.positions, eps=3.9, tune=tune, **own).tobytes() == expected.tobytes()
    assert_array_equal(on_card(atoms.positions, eps=3.9, half=True, **own), halved(expected))
    for edge in np.quantile(expected[:, 5], [0.2, 0.9], method="lower"):
        for eps in edge, np.nextafter(edge, 0):
            assert_array_equal(on_card(atoms.positions, eps=eps, **own), expected[expected[:, 5] <= eps])


@pytest.mark.usefixtures("gpu")
def test_batches_and_shears_on_the_card():
    rng, change = np.random.default_rng(4), np.array([[1, 0, 0], [70, 1, 0], [-30, 9, 1]])
    cells = np.array([*CELLS.values(), change @ CELLS["sheared"]])
    numbers = np.ma.MaskedArray(rng.integers(0, 5, 900), rng.random(900) < 0.1)
    positions = (rng.normal(size=(900, 3)) * 300).astype("f4")
    for by in numbers, numbers.data:
        own = {"eps": 3, "cell": cells, "pbc": [*PBCS, PBCS[0]], "by": by}
        expected = lines(nj.neighbor_list(positions, device="cpu", **own))
        assert_array_equal(on_card(positions, **own), expected)
        assert_array_equal(lines(nj.neighbor_list(positions, on_gpu=True, **own)), expected)
    cupy = pytest.importorskip("cupy")
    ranked = 10 * np.sort(numbers.data) - 20
    for by, cell in (numbers.data, cells), (numbers.data.astype("i4"), cells[:1]), (ranked, cells):
        own = {"eps": 3, "cell": cell}
        found = nj.neighbor_list(cupy.asarray(positions), by=cupy.asarray(by[::-1])[::-1], on_gpu=True, **own)
        assert_array_equal(lines(found), lines(nj.neighbor_list(positions, by=by, device="cpu", **own)))
    positions[7] = 1e15
    with pytest.raises(ValueError, match="row 7 lies too many cells away"):
        on_card(positions, eps=3, cell=cells[0])


def test_null_keys_and_skipped_rows_have_no_entries():
    with pytest.warns(UserWarning, match="skipped 1 row"):
        found = nj.neighbor_list(
            [[0, 0, 0], [0, 0, 0], [np.nan] * 3],
            eps=1,
            cell=[1, 9, 9],
            by=[None, "a", "a"],
            skip_invalid=True,
        )
    assert (found.left.tolist(), found.right.tolist()) == ([1, 1], [1, 1])
    assert nj.neighbor_list(np.empty((0, 3)), eps=1, cell=[1, 1, 1]).vectors.shape == (0, 3)


def neighbors(*arguments):
    command = [sys.executable, "-m", "nearjoin", "neighbors", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_command_reads_what_ase_writes(tmp_path):
    batch = [structure(CELLS[name], pbc, 4) for name, pbc in zip(CELLS, PBCS, strict=True)]
    batch.append(ase.build.molecule("H2O"))
    batch[0].info["note"], batch[1].arrays["spin"] = 'said "pbc=F" Lattice=1', np.ones((14, 2))
    batch[1].info["lattice"], batch[-1].info["properties"] = "fcc", "energy forces"
    ase.io.write(tmp_path / "frames.xyz", batch)
    text = (tmp_path / "frames.xyz").read_text()
    (tmp_path / "frames.extxyz.gz").write_bytes(
        gzip.compress((text + "\n").replace("\n", "\r\n").encode("utf-8-sig"))
    )
    expected = nj.neighbor_list(ase.io.read(tmp_path / "frames.xyz", ":"), eps=3.9, half=True).to_pandas()
    for name in "frames.xyz", "frames.extxyz.gz":
        found = pd.read_csv(io.StringIO(neighbors(tmp_path / name, "--eps", 3.9, "--half").stdout))
        assert_array_equal(found.pop("frame"), expected.left // 14)
        pd.testing.assert_frame_equal(found, expected, check_dtype=False)

    np.save(tmp_path / "atoms.npy", batch[0].positions)
    done = neighbors(tmp_path / "atoms.npy", "--eps", 3.9, "--cell", "7,7,7", "--pbc", "T,F,T")
    batch[0].pbc = PBCS[1]
    assert_allclose(pd.read_csv(io.StringIO(done.stdout)), brute_force(batch[0], 3.9))


@pytest.mark.parametrize(
    "comment",
    [
        'name= pbc="T T F" Lattice="{}"',
        'pbc="T T F" name= Lattice="{}"',
        'PBC = "T T F" lattice="{}" properties=none',
    ],
)
def test_other_keys_hide_neither_cell_nor_boundaries(tmp_path, comment):
    frame = f"1\n{comment.format('2 0 0 0 2 0 0 0 2')}\nH 0 0 0\n"
    (tmp_path / "slabs.xyz").write_bytes(2 * frame.encode("utf-8-sig"))
    found = pd.read_csv(io.StringIO(neighbors(tmp_path / "slabs.xyz", "--eps", 2).stdout))
    assert (found.frame.tolist(), found.shift_c.any()) == ([0] * 4 + [1] * 4, False)


def test_atoms_keep_their_boundaries_in_another_cell():
    slab = ase.Atoms("H", cell=[9, 9, 9], pbc=[True, True, False])
    assert [len(nj.neighbor_list(own, eps=2, cell=[2, 2, 2])) for own in (slab, ase.Atoms("H"))] == [4, 6]


@pytest.mark.parametrize("cell", [{}, {"cell": [40] * 3, "pbc": [True, True, False]}])
def test_a_stray_atom_is_no_cliff(cell):
    positions = 40 * np.random.default_rng(5).random((4000, 3))
    found = nj.neighbor_list(np.vstack([positions, [0, 0, 1e15]]), eps=3, device="cpu", **cell)
    assert_array_equal(lines(found), lines(nj.neighbor_list(positions, eps=3, **cell)))
    assert found.stats["counters"]["evaluated"] < 4000**2 / 8


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "1\nProperties=species:S:1:pos:R:3:forces:R:3\nH 0 0 1.",
            "line 3: it has 4 fields, and Properties lists 7",
        ),
        ("1\r\rH 0 0 0\r", "end in CR alone"),
        ("2\n\nH 0 0 0\n", "ends inside frame 0"),
        ("1\n\nH 0 0 0\nH 1 1 1\n", 'line 4: "H 1 1 1" is not the number of atoms in frame 1'),
        ("1\n\nH 0 nan 0\n", 'line 3: y is "nan"'),
        ('1\nLattice="1 0 0 0 1 0"\nH 0 0 0\n', "line 2: Lattice must be nine"),
        ("1\nProperties=species:S\nH 0 0 0\n", "line 2: Properties must list pos"),
        ('1\n\nH 0 0 0\n1\nLattice="1 0 0 2 0 0 0 0 1"\nH 0 0 0\n', "bad.xyz: cell 1 is singular"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, text, words):
    (tmp_path / "bad.xyz").write_text(text)
    done = neighbors(tmp_path / "bad.xyz", "--eps", 1, "-o", tmp_path / "out.csv")
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"cell": [[1, 0, 0], [2, 0, 0], [0, 0, 1]]}, ValueError, "the cell is singular"),
        ({"cell": [1, 1, 0]}, ValueError, "switch that axis off"),
        ({"cell": [1, 1, np.nan]}, ValueError, "NaN"),
        ({"cell": [3e-10] * 3}, ValueError, "images of each atom.*one unit"),
        ({"cell": [1] * 3, "eps": np.inf}, ValueError, "images"),
        ({"cell": [1] * 3, "eps": 30, "memory": "40M"}, MemoryError, "does not fit"),
        ({"cell": [1] * 3, "positions": [[1e12, 0, 0]]}, ValueError, "row 0.*wrap"),
        ({"cell": np.ones((2, 3, 3)) + np.eye(3)}, ValueError, "2 cells, and no keys"),
        ({"cell": [1, 2]}, ValueError, "shape"),
        ({"cell": [1] * 3, "pbc": "TTF"}, ValueError, "pbc"),
        ({"positions": [[0, 0]]}, ValueError, "3 columns"),
        ({"box": 3}, ValueError, "leave out the metric"),
        ({"eps": -1}, ValueError, "0 or more"),
    ],
)
def test_what_cannot_be_done_is_refused(arguments, error, words):
    with pytest.raises(error, match=words):
        nj.neighbor_list(**{"positions": [[0, 0, 0], [0.5, 0, 0]], "eps": 5} | arguments)
