"""Files that the tools of other fields write give the answer of the same rows in memory."""

import datetime
import gzip
import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.io import fits, votable
from astropy.table import MaskedColumn, Table
from numpy.lib.recfunctions import drop_fields
from numpy.testing import assert_array_equal

import nearjoin as nj

ROWS = np.random.default_rng(0).uniform(0, 100, (300, 5))


def assert_same_neighbours(given, rows):
    found, expected = nj.knn_join(given, k=3), nj.knn_join(rows, k=3)
    assert_array_equal([found.indices, found.distances], [expected.indices, expected.distances])


def run(folder, *arguments):
    command = [sys.executable, "-m", "nearjoin", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def all_columns(folder, name):
    """What the command reads of a file whose rows differ in x."""
    done = run(folder, "dedup", name, "--columns", "x", "--eps", 0, "--survivors", "-o", "all.arrow")
    assert done.returncode == 0, done.stderr
    return pa.ipc.open_file(pa.py_buffer((folder / "all.arrow").read_bytes())).read_all()


@pytest.mark.parametrize(
    "dtype", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "bfloat16"]
)
def test_a_tensor_of_any_type(tmp_path, dtype):
    pytest.importorskip("ml_dtypes")
    rows = ROWS.astype(dtype)
    tensors = {"layer.0:weight": rows, "bias": rows[:, 0].copy(), "odd": np.ones(3, "u1")}
    pytest.importorskip("safetensors.numpy").save_file(tensors, tmp_path / "a.safetensors", {"format": "pt"})
    assert_same_neighbours(f"{tmp_path}/a.safetensors:layer.0:weight", rows.astype(float))
    assert_same_neighbours(f"{tmp_path}/a.safetensors:bias", rows[:, :1].astype(float))


def test_an_only_tensor_needs_no_name(tmp_path):
    save = pytest.importorskip("safetensors.numpy").save
    (tmp_path / "shards").mkdir()
    for number, rows in enumerate(np.split(ROWS, 3)):
        (tmp_path / "shards" / f"{number}.safetensors").write_bytes(save({"embeddings": rows}))
    (tmp_path / "unnamed").write_bytes(gzip.compress(save({"embeddings": ROWS})))
    assert_same_neighbours(tmp_path / "shards", ROWS)
    assert_same_neighbours(tmp_path / "unnamed", ROWS)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("", '3 tensors: "cube", "flat", "phases"; choose one, as in FILE.safetensors:NAME'),
        (":Cube", 'no tensor "Cube"'),
        (":cube", r"shape \[2, 2, 2\]"),
        (":flat", r"shape \[2, 0\]"),
        (":phases", "holds C64"),
    ],
)
def test_a_tensor_that_is_no_matrix_is_refused(tmp_path, name, words):
    tensors = {"cube": np.ones((2, 2, 2)), "flat": np.ones((2, 0)), "phases": np.ones(2, "c8")}
    pytest.importorskip("safetensors.numpy").save_file(tensors, tmp_path / "a.safetensors")
    with pytest.raises(ValueError, match=words):
        nj.knn_join(f"{tmp_path}/a.safetensors{name}", k=1)


def test_a_saved_data_set_is_read_without_its_caches(tmp_path):
    datasets = pytest.importorskip("datasets")
    rows = datasets.Dataset.from_dict({"text": [f"row {row}" for row in range(300)], "embedding": ROWS})
    rows.save_to_disk(tmp_path / "one", num_shards=12)
    datasets.load_from_disk(tmp_path / "one").map(lambda row: {"text": row["text"].upper()})
    assert list((tmp_path / "one").glob("cache-*.arrow"))
    assert_same_neighbours(tmp_path / "one", ROWS)

    datasets.DatasetDict(train=rows.select(range(200, 0, -1))).save_to_disk(tmp_path / "only")
    assert_same_neighbours(tmp_path / "only", ROWS[200:0:-1])
    datasets.DatasetDict(train=rows, test=rows.take(9)).save_to_disk(tmp_path / "both")
    assert_same_neighbours(tmp_path / "both" / "test", ROWS[:9])
    with pytest.raises(ValueError, match='splits "train", "test"; give the folder of one'):
        nj.knn_join(tmp_path / "both", k=1)

    shutil.move(next((tmp_path / "one").glob("data-00003*")), tmp_path)
    with pytest.raises(FileNotFoundError, match="data-00003"):
        nj.knn_join(tmp_path / "one", k=1)


@pytest.mark.parametrize(
    ("text", "ending"), [("csv", "gz"), ("csv", "zst"), ("jsonl", "gz"), ("jsonl", "zst")]
)
def test_compressed_output_is_the_plain_output(tmp_path, text, ending):
    np.save(tmp_path / "rows.npy", ROWS)
    for name in f"pairs.{text}", f"pairs.{text}.{ending}":
        assert run(tmp_path, "range", "rows.npy", "--eps", 150, "-o", name).returncode == 0
    plain = (tmp_path / f"pairs.{text}").read_bytes()
    assert pa.input_stream(tmp_path / name).read() == plain
    assert (tmp_path / name).stat().st_size < len(plain) / 2


def test_fits_columns_are_what_astropy_wrote(tmp_path):
    kinds = ["i2", "i4", "i8", "u1", "u2", "u4", "u8"]
    limits = {kind: np.iinfo(kind) for kind in kinds}
    table = Table({kind: np.array([own.min, 7, own.max], kind) for kind, own in limits.items()})
    table["x"], table["flag"], table["vector"] = [0.1, 0.2, 0.3], [True, False, True], ROWS[:3].astype("f4")
    hidden = [False, True, False]
    for name, values in {"count": [1, 2, 3], "flux": [0.5, 1, 2], "name": ["M31", "a", " NGC 224"]}.items():
        table[name] = MaskedColumn(values, mask=hidden)
    table["name"].fill_value = ""
    table.write(tmp_path / "a.fits.gz")
    found = all_columns(tmp_path, "a.fits.gz")
    assert found.to_pydict() == {name: column.tolist() for name, column in table.columns.items()}
    assert [found[kind].type for kind in kinds] == [pa.from_numpy_dtype(np.dtype(kind)) for kind in kinds]


@pytest.mark.parametrize("method", ["null_value", "data_mask"])
def test_what_astropy_masked_is_null(tmp_path, method):
    table = Table(
        {kind: MaskedColumn(np.array([1, 49_727], kind), mask=[1, 0]) for kind in ["u2", "u4", "u8", "f8"]}
    )
    table["x"] = [0.1, 0.2]
    table.write(tmp_path / "a.fits", serialize_method=method)
    found = all_columns(tmp_path, "a.fits").select(table.colnames[:4])
    assert list(found.to_pydict().values()) == [[None, 49_727]] * 4


def test_fits_scaling_and_padding(tmp_path):
    columns = [
        fits.Column("x", "J", array=[0, 3, -9], null=-9),
        fits.Column("small", "B", array=[0, 128, 255]),
        fits.Column("name", "8A", array=["M31", "M33", "M110"]),
        fits.Column("spectrum", "PE()", array=[[1], [2, 3], []]),
    ]
    fits.BinTableHDU.from_columns(columns).writeto(tmp_path / "plain.fits")
    end, cards = (
        b"END".ljust(400),
        [b"TSCAL1  = 0.25", b"TZERO1  = 100", b"TZERO2  = -128", b"COMMENT Cr\xe9\xe9", b"END"],
    )
    head, _, rest = (tmp_path / "plain.fits").read_bytes().rpartition(end)
    scaled = head + b"".join(card.ljust(80) for card in cards) + rest.replace(b"M31\0\0\0\0\0", b"M31     ")
    (tmp_path / "a.fits").write_bytes(scaled.replace(b"'8A      '", b"'8A8     '"))
    (tmp_path / "b.csv").write_text("name\nM31\nM33\nM110\n")
    done = run(tmp_path, "equi", "a.fits", "b.csv", "--on", "name", "--select", "x,small")
    assert done.stdout.split() == ["x,small", "100.0,-128", "100.75,0", ",127"], done.stderr
    done = run(tmp_path, "equi", "a.fits", "b.csv", "--on", "name", "--select", "spectrum")
    assert (done.returncode, 'column "spectrum"' in done.stderr, done.stdout) == (2, True, "")


def test_fits_extensions_units_and_frames(tmp_path):
    def extension(name, rows, unit, **header):
        own = fits.table_to_hdu(Table(rows, names=["DEC", "RA"], units=[unit, unit]))
        own.header.update(EXTNAME=name, **header)
        return own

    places, path = ROWS[:, :2] * 0.8, tmp_path / "sky.fits"
    extensions = [
        extension("STARS", places, "deg", RADESYS="ICRS"),
        extension("GALAXIES", np.radians(places), "rad", RADESYS="FK5", EQUINOX=2000),
        extension("PLATES", places, "deg", RADESYS="FK4"),
    ]
    fits.HDUList([fits.PrimaryHDU(np.ones((3, 3))), *extensions]).writeto(path)
    found = nj.knn_join(f"{path}:stars", f"{path}:2", k=1, metric="haversine")
    assert (found.indices.ravel().tolist(), found.distances.max() < 1e-6) == (list(range(300)), True)
    with pytest.raises(ValueError, match='3 tables: "STARS", "GALAXIES", "PLATES"; choose one'):
        nj.knn_join(path, k=1, metric="haversine")
    with pytest.raises(ValueError, match=r"is in ICRS, but .* is in FK4; convert"):
        nj.knn_join(f"{path}:STARS", f"{path}:PLATES", k=1, metric="haversine")
    whole = path.read_bytes()
    for contents, words in [
        (whole[: whole.index(b"GALAXIES")], "extension 2 cannot be read"),
        (
            whole.replace(b"NAXIS   =" + b"2".rjust(21), b"NAXIS   =" + b"99999999999".rjust(21)),
            "too many axes",
        ),
    ]:
        path.write_bytes(contents)
        with pytest.raises(ValueError, match=words):
            nj.knn_join(path, k=1, metric="haversine")


def catalogue():
    """A column of each kind that FITS and VOTable have, with a null in its second row."""
    columns = {kind: np.array([np.iinfo(kind).max, 7, 0], kind) for kind in ["u1", "i2", "i4", "i8"]}
    columns |= {"f4": np.array([0.1, 1, -np.inf], "f4"), "name": ["<M31> & 'co'", "a", " =1+1"]}
    table = Table({name: MaskedColumn(values, mask=[0, 1, 0]) for name, values in columns.items()})
    table["x"], table["flag"], table["vector"] = (
        [0.1, 0.2, 1e-300],
        [True, False, True],
        ROWS[:3].astype("f4"),
    )
    table["x"].unit, table["name"].fill_value = "km", ""
    return table


def cells(table):
    return {name: column.tolist() for name, column in table.columns.items()}


@pytest.mark.parametrize("encoding", ["tabledata", "binary", "binary2"])
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_a_votable_is_what_astropy_wrote(tmp_path, encoding, line_end):
    table = catalogue()
    table["name"][2], table["place"] = "Cr\xe9\xe9", np.array(["Garching", "La Silla", "x"], object)
    document = votable.from_table(table)
    for field in document.get_first_table().fields[:4]:
        field.values.null = 7
    document.to_xml(str(tmp_path / "plain"), tabledata_format=encoding)
    saved = (tmp_path / "plain").read_bytes().replace(b"\n", line_end)
    (tmp_path / "a.vot.gz").write_bytes(gzip.compress(b"\xef\xbb\xbf" + saved))
    found = all_columns(tmp_path, "a.vot.gz")
    assert found.to_pydict() == cells(table)
    assert (found["i2"].type, found.field("x").metadata[b"unit"]) == (pa.int16(), b"km")


def test_what_a_votable_says_of_itself(tmp_path):
    def document(frame, after="", rows="<TR><TD>10</TD><TD>20</TD></TR>"):
        fields = "".join(
            f'<FIELD name="{own}" datatype="double" unit="deg" ref="s"/>' for own in ["ra", "dec"]
        )
        table = f"<TABLE>{fields}<DATA><TABLEDATA>{rows}</TABLEDATA></DATA></TABLE>"
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.xml"
        path.write_text(f'<VOTABLE><RESOURCE><COOSYS ID="s" {frame}/>{table}{after}</RESOURCE></VOTABLE>')
        return path

    icrs = 'system="ICRS"'
    count = partial(nj.range_count, document(icrs), eps="1arcsec", metric="haversine")
    assert count(document('system="eq_FK5" equinox="J2000"')) == 1
    assert count(document(icrs, rows="")) == 0
    with pytest.warns(UserWarning, match="cut this result off"):
        count(document(icrs, '<INFO name="QUERY_STATUS" value="OVERFLOW"/>'))
    older = document('system="eq_FK4"')
    older.write_bytes(
        b"<!-- Cr\xe9\xe9 -->" + older.read_bytes().replace(b'"ra"', b'"RAB"').replace(b'"dec"', b'"DEB"')
    )
    run(tmp_path, "dedup", older, "--metric", "euclidean", "--eps", 0, "--survivors", "-o", "older.fits")
    with pytest.raises(ValueError, match=r"in ICRS, but .* in FK4"):
        count(tmp_path / "older.fits", right_columns=["DEB", "RAB"])
    for words, path in {
        "in ICRS, but .* in FK4": document('system="eq_FK4"'),
        "several tables": document(icrs, "<TABLE/>"),
        "query .* failed": document(icrs, '<INFO name="QUERY_STATUS" value="ERROR"/>'),
        'row 0, column "dec": it is no number': document(icrs, rows="<TR><TD>1</TD><TD>north</TD></TR>"),
        "row 0 lacks cells": document(icrs, rows="<TR><TD>1</TD></TR>"),
    }.items():
        with pytest.raises(ValueError, match=words):
            count(path)


def write_all(folder, source, target):
    return run(folder, "dedup", source, "--columns", "x", "--eps", 0, "--survivors", "-o", target)


def test_astropy_reads_the_fits_that_is_written(tmp_path):
    table = catalogue()
    table["u8"], table["ra"] = np.array([2**64 - 1, 0, 2**63], "u8"), [1.0, 2, 3]
    table["low"] = MaskedColumn(np.array([-32768, 0, 1], "i2"), mask=[0, 1, 0], fill_value=5)
    table["f4"][2], table.meta = 2, {"RADESYS": "FK5", "EQUINOX": 1975.0}
    table.write(tmp_path / "a.fits")
    assert write_all(tmp_path, "a.fits", "b.fits").returncode == 0
    with fits.open(tmp_path / "b.fits") as written:
        written.verify("exception")
    found = Table.read(tmp_path / "b.fits")
    assert cells(found) == cells(Table.read(tmp_path / "a.fits"))
    assert (found["x"].unit, found.meta) == ("km", table.meta | {"TSYS11": "FK5 1975"})


@pytest.mark.parametrize(
    ("column", "target", "words"),
    [
        ({"v": [[1.0], [1.0, 2.0]]}, "a.fits", 'column "v": the list in row 1 is not as long'),
        ({"gr\xf6\xdfe": [1, 2]}, "a.fits", "at most 68 characters of ASCII"),
        ({"id": [-(2**63), None]}, "a.fits", "no value that FITS could use for a null"),
        ({"text": ["", "a" * 40_000]}, "a.xlsx", 'row 1, column "text"'),
    ],
)
def test_what_a_format_cannot_hold_leaves_no_file(tmp_path, column, target, words):
    pq.write_table(pa.table({"x": [1.5, 2.5], **column}), tmp_path / "a.parquet")
    done = write_all(tmp_path, "a.parquet", target)
    assert (words in done.stderr, [own.name for own in tmp_path.iterdir()]) == (True, ["a.parquet"]), (
        done.stderr
    )


def test_a_workbook_has_values_and_no_formula(tmp_path):
    day, noon = datetime.date(2024, 1, 31), datetime.datetime.fromisoformat("2024-01-31T12:00:00.25")
    columns = {
        "x": [0.1 + 0.2, 1e20, -2.5],
        "=name": ["=1+1", "@SUM(A1)", "0012"],
        "id": [7, None, 2**60 + 1],
        "flux": pa.array([0.1, np.nan, np.inf], pa.float32()),
        "flag": [True, False, None],
        "day": [day, datetime.date(1850, 1, 1), None],
        "time": [noon, noon.replace(microsecond=1), None],
        "list": [[1, 2], [], None],
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    assert write_all(tmp_path, "a.parquet", "a.xlsx").returncode == 0
    sheet = pytest.importorskip("openpyxl").load_workbook(tmp_path / "a.xlsx").active
    assert {name.value: [cell.value for cell in rest] for name, *rest in sheet.columns} == columns | {
        "id": [7, None, str(2**60 + 1)],
        "flux": [0.1, "NaN", "inf"],
        "day": [datetime.datetime.fromisoformat("2024-01-31"), "1850-01-01", None],
        "time": [noon, "2024-01-31T12:00:00.000001", None],
        "list": ["[1,2]", "[]", None],
    }
    assert "f" not in {cell.data_type for row in sheet for cell in row}


def test_a_result_past_a_sheets_rows_is_refused(tmp_path):
    np.save(tmp_path / "rows.npy", np.zeros((1 << 20, 1), "u1"))
    done = run(tmp_path, "dedup", "rows.npy", "--eps", 0, "-o", "a.xlsx")
    assert "more than the 1,048,575 rows that a sheet holds" in done.stderr
    assert (done.returncode != 0, len(list(tmp_path.iterdir()))) == (True, 1)


def test_galactic_against_equatorial_is_refused():
    with pytest.raises(ValueError, match=r"in equatorial coordinates, but .* in galactic coordinates"):
        nj.knn_join({"ra": [1], "dec": [2]}, {"GLON": [1], "GLAT": [2]}, k=1, metric="haversine")


def scan(path, point_format=3, system=None, rows=300):
    laspy, rng = pytest.importorskip("laspy"), np.random.default_rng(point_format)
    points = laspy.create(point_format=point_format)
    points.header.scales, points.header.offsets = [0.01, 0.01, 0.001], [6e5, 8e5, 0]
    if point_format > 5:
        points.add_extra_dim(laspy.ExtraBytesParams("width", "u2"))
        points.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("a", 1, record_data=b"last")])
    if system:
        points.header.add_crs(pytest.importorskip("pyproj").CRS(system))
    points.X = rng.permutation(rows)
    for name in {"Y", "Z", "intensity", "classification", "gps_time", "red", "nir"}.intersection(
        points.point_format.dimension_names
    ):
        points[name] = rng.integers(0, 30, rows)
    points.write(path)
    return laspy.read(path)


@pytest.mark.parametrize(("name", "point_format"), [("a.las", 0), ("a.laz", 3), ("a.las", 6), ("a.laz", 8)])
def test_a_laser_scan_is_what_laspy_reads(tmp_path, name, point_format):
    points = scan(tmp_path / name, point_format, rows=260_000 if point_format == 3 else 300)
    found = all_columns(tmp_path, name)
    assert ("gps_time" in found.column_names, "nir" in found.column_names) == (
        point_format > 0,
        point_format == 8,
    )
    for column in set(found.column_names) - {"scan_angle"}:
        assert_array_equal(found[column], points[column], column)
    assert_same_neighbours(tmp_path / name, points.xyz)


@pytest.mark.parametrize("point_format", [3, 6])
def test_scans_in_two_systems_are_refused(tmp_path, point_format):
    for name, system in {"0": None, "a": 2992, "b": 32610, "c": 4326}.items():
        scan(tmp_path / f"{name}.las", point_format, system)
    scan(tmp_path / "heights.laz", 6, "EPSG:2992+5703")
    assert len(nj.range_join(tmp_path / "a.las", tmp_path / "heights.laz", eps=1e9)) == 300**2
    with pytest.raises(ValueError, match=r"EPSG:2992, but .* EPSG:32610; convert"):
        nj.knn_join(tmp_path / "a.las", tmp_path / "b.las", k=1)
    with pytest.raises(ValueError, match="EPSG:32610"):
        nj.knn_join(f"{tmp_path}/[0ab].las", k=1)
    with pytest.raises(ValueError, match="choose the coordinates"):
        nj.knn_join(tmp_path / "c.las", k=1)


def mesh(path, rows=300, **how):
    plyfile = pytest.importorskip("plyfile")
    vertices = np.zeros(rows, [("red", "u1"), ("x", "f8"), ("y", "f4"), ("near", "i4", 2), ("z", "i2")])
    for name, values in zip(["red", "x", "y", "z"], ROWS[:rows].T, strict=False):
        vertices[name] = values
    if how.get("byte_order") == ">":
        # Beside a list, plyfile writes single numbers in the machine's own order.
        vertices = drop_fields(vertices, "near")
    faces = np.array([([0, 1, 2],)] * 4, [("vertex_indices", "i4", 3)])
    elements = [plyfile.PlyElement.describe(*own) for own in [(faces, "face"), (vertices, "vertex")]]
    plyfile.PlyData(elements, **how).write(path)
    return pd.DataFrame(vertices[["red", "x", "y", "z"]].tolist(), columns=["red", "x", "y", "z"])


@pytest.mark.parametrize("how", [{"text": True}, {"byte_order": "<"}, {"byte_order": ">"}])
def test_the_vertices_of_a_mesh(tmp_path, how):
    vertices = mesh(tmp_path / "a.ply", **how)
    assert all_columns(tmp_path, "a.ply").to_pydict() == vertices.to_dict("list")
    spelt = (
        (tmp_path / "a.ply")
        .read_bytes()
        .replace(b"red\n", b"scalar_Roughness_(0.5)\ncomment Cr\xe9\xe9\n", 1)
    )
    (tmp_path / "a.ply").write_bytes(spelt)
    assert_same_neighbours(tmp_path / "a.ply", vertices[["x", "y", "z"]].to_numpy())


DAMAGE = """
import resource, sys, warnings
from pathlib import Path
import numpy as np
import nearjoin as nj

warnings.filterwarnings("ignore", ".* not UTF-8")
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30,) * 2)
path, rng = Path(sys.argv[1]), np.random.default_rng(0)
whole, expected = path.read_bytes(), nj.knn_join(path, k=1, threads=1, device="cpu").distances


def read(contents):
    path.write_bytes(contents)
    try:
        return nj.knn_join(path, k=1, threads=1, device="cpu").distances
    except (TypeError, ValueError):
        return None


for length in range(1, len(whole), len(whole) // 150):
    assert (found := read(whole[:length])) is None or np.array_equal(found, expected), length
places = np.flatnonzero(np.frombuffer(whole, "u1") != ord(" "))
for place in rng.permutation(places)[:400]:
    read(whole[:place] + rng.choice([b"\\xff", b"\\x7f", b"9", b"99999"]) + whole[place + 1 :])
"""


@pytest.mark.parametrize(
    "name", ["a.fits", "a.las", "old.laz", "new.laz", "a.ply", "tabledata.vot", "binary2.vot", "a.geoparquet"]
)
def test_a_damaged_file_is_refused_or_read_in_little_memory(tmp_path, name):
    table = Table({"x": ROWS[:9, 0], "y": np.arange(9) ** 2, "name": np.array(["a"] * 9)})
    if name == "a.fits":
        table.write(tmp_path / name)
    elif name.endswith(".vot"):
        table["name"] = table["name"].astype(object)
        table.write(tmp_path / name, format="votable", tabledata_format=name[:-4])
    elif name == "a.geoparquet":
        points = pytest.importorskip("geopandas").GeoSeries.from_xy(*ROWS[:9, :2].T)
        points.to_frame("geometry").to_parquet(tmp_path / name, compression=None)
    elif name == "a.ply":
        mesh(tmp_path / name, 9)
    else:
        scan(tmp_path / name, 3 if name == "old.laz" else 8, rows=9)
    done = subprocess.run([sys.executable, "-c", DAMAGE, tmp_path / name], capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (0, b"")
