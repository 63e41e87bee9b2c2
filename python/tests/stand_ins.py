"""Small files under the names that the examples in the docs use."""

import shutil
import zipfile

import numpy as np
import pandas as pd
from pages import ROOT
from scipy.sparse import save_npz

import nearjoin as nj

ROWS = 200


def write(folder):
    random = np.random.default_rng(0)
    for name in ["examples", "days", "embeddings", ".zfunc", ".config/fish/completions"]:
        (folder / name).mkdir(parents=True)
    for name in ["examples/airports.csv", "airports.csv"]:
        shutil.copyfile(ROOT / "examples/airports.csv", folder / name)
    _arrays(folder, random)
    _places(folder, random)
    _bits(folder, random)
    _flights(folder, random)
    _trajectory(folder)
    _workbook(
        folder / "shop.xlsx",
        Orders=[["customer", "item"], ["a", "tea"], ["c", "jam"]],
        Customers=[["customer", "town"], ["a", "Hull"], ["b", "York"]],
    )


def _arrays(folder, random):
    for name in ["points", "scan", "queries", "base", "train", "test"]:
        np.save(folder / f"{name}.npy", random.normal(size=(ROWS, 3)))
    queries, base = random.integers(0, 256, (2, ROWS, 8)).astype("<f4")
    for name, rows in [("queries", queries), ("base", base)]:
        np.insert(rows.view("<i4"), 0, 8, axis=1).tofile(folder / f"{name}.fvecs")
    np.savez(folder / "sift.npz", queries=queries, base=base)
    np.savez(folder / "model.npz", embeddings=base, bias=base[0])
    pd.DataFrame({"vector": list(base)}).to_parquet(folder / "embeddings/0.parquet")

    pairs = nj.range_join(base, eps=200)
    fields = [("left", "<i8"), ("right", "<i8"), ("distance", "<f8")]
    np.save(folder / "pairs.npy", np.rec.fromarrays([pairs.left, pairs.right, pairs.distance], fields))
    save_npz(folder / "graph.npz", pairs.to_scipy())


def _places(folder, random):
    def table(columns, side, **keys):
        values = pd.DataFrame(side * random.random((ROWS, len(columns))), columns=columns)
        return values.assign(**{name: random.choice(choices, ROWS) for name, choices in keys.items()})

    for name in ["shops.csv", "cities.csv", "places.csv", "days/1.csv.gz", "days/2.csv.gz"]:
        places = table(["lat", "lon"], 0.02, name=["Ash", "Elm"], chain=["a", "b"], day=[1, 2], visits=99)
        places.to_csv(folder / name, index=False)
    stations = table(["lat", "lon"], 0.02, name=["North", "South"]).to_csv(index=False)
    (folder / "stations.csv").write_text(f"Stations\nAs of January\n{stations}")
    times = pd.date_range("2024-05-01", periods=60, freq="min")
    table(["lat", "lon"], 0.02, time=times, sensor=5).to_csv(folder / "readings.csv", index=False)
    table(["lat", "lon"], 0.02, price=999).to_csv(folder / "houses.csv", index=False)
    for name in ["stars", "gaia"]:
        table(["ra", "dec"], 0.02).to_parquet(folder / f"{name}.parquet")
    for name in ["atoms", "particles", "events", "sensors"]:
        table(["x", "y", "z"], 40, frame=2, day=2).to_csv(folder / f"{name}.csv", index=False)


def _bits(folder, random):
    hashes = [random.bytes(8).hex() for _ in range(ROWS // 2)] * 2
    images = pd.DataFrame({"path": [f"{row}.jpg" for row in range(ROWS)], "phash": hashes})
    images.to_csv(folder / "images.csv", index=False)
    pd.DataFrame({"fingerprint": list(map(bytes.fromhex, hashes))}).to_parquet(folder / "molecules.parquet")


def _flights(folder, random):
    hours = pd.date_range("2013-01-01", periods=3, freq="h", tz="UTC")
    columns = {
        "tailnum": ["N1", "N2", "N3", None],
        "origin": ["JFK", "EWR"],
        "dest": ["IAH", "SJU"],
        "time_hour": hours,
        "distance": [200, 1400],
    }
    flights = pd.DataFrame({name: random.choice(values, ROWS) for name, values in columns.items()})
    flights.to_parquet(folder / "flights.parquet")
    (folder / "planes.csv").write_text("tailnum,manufacturer,year\nN1,BOEING,1999\nN2,AIRBUS,NA\n")
    weather = pd.DataFrame({"origin": "JFK", "time_hour": hours, "temp": 39.02})
    weather.to_csv(folder / "weather.csv.gz", index=False)
    # One name stands for the airports of both the flights and the joins on distance.
    airports = pd.read_csv(folder / "airports.csv").head(ROWS)
    airports.assign(faa=["IAH", *airports.icao[1:]]).to_csv(folder / "airports.csv", index=False)


def _trajectory(folder):
    frame = '2\nLattice="4 0 0 1 4 0 0 0 9" pbc="T T F"\nCu 0 0 0\nCu 2 2 {height}\n'
    (folder / "trajectory.xyz").write_text("".join(frame.format(height=height) for height in [0, 0.1]))


def _workbook(path, **sheets):
    main = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    office = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

    def relationships(kind, targets):
        items = "".join(
            f'<Relationship Id="{name}" Type="{office}/{kind}" Target="{target}"/>'
            for name, target in targets.items()
        )
        package = "http://schemas.openxmlformats.org/package/2006/relationships"
        return f'<Relationships xmlns="{package}">{items}</Relationships>'

    with zipfile.ZipFile(path, "w") as book:
        book.writestr("_rels/.rels", relationships("officeDocument", {"book": "xl/workbook.xml"}))
        targets = {name: f"worksheets/{name}.xml" for name in sheets}
        book.writestr("xl/_rels/workbook.xml.rels", relationships("worksheet", targets))
        listed = "".join(
            f'<sheet name="{name}" sheetId="{at}" r:id="{name}"/>' for at, name in enumerate(sheets, 1)
        )
        book.writestr(
            "xl/workbook.xml", f'<workbook {main} xmlns:r="{office}"><sheets>{listed}</sheets></workbook>'
        )
        for name, rows in sheets.items():
            cells = ["".join(f'<c t="inlineStr"><is><t>{text}</t></is></c>' for text in row) for row in rows]
            data = "".join(f"<row>{row}</row>" for row in cells)
            sheet = f"<worksheet {main}><sheetData>{data}</sheetData></worksheet>"
            book.writestr(f"xl/{targets[name]}", sheet)
