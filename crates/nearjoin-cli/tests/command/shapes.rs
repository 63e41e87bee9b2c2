//! `--select`, `--how` and `--by`, and the formats of the result.

use nearjoin_io::{Values, to_text};

use crate::{Folder, assert_mentions, backends};

const SHOPS: &str = "name,day,x\n\"Ann, \"\"A\"\"\",mon,0\n=2+2,tue,1\n007,,1\nfar,mon,9\n";
const STOPS: &str = "x,name,when,distance\n0.5,north,mon,a\n1,south,tue,b\n";

fn folder() -> Folder {
    Folder::new().with("shops.csv", SHOPS).with("stops.csv", STOPS)
}

/// The lines of the result, with spaces between them.
#[track_caller]
fn lines(folder: &Folder, arguments: &str) -> String {
    folder.run(&format!("{arguments} --columns x")).0.lines().collect::<Vec<_>>().join(" ")
}

#[test]
fn chosen_columns_replace_the_row_numbers() {
    let folder = folder();
    let select = |flags: &str| lines(&folder, &format!("knn shops.csv stops.csv -k 1 --select {flags}"));
    assert_eq!(select("none"), "left,right,distance 0,0,0.5 1,1,0.0 2,1,0.0 3,1,8.0");
    assert_eq!(
        select("name,name_right"),
        r#"name,name_right,distance "Ann, ""A""",north,0.5 '=2+2,south,0.0 007,south,0.0 far,south,8.0"#
    );
    assert_eq!(select("distance,when,left"), "distance,when,left 0.5,mon,0 0.0,tue,1 0.0,tue,2 8.0,tue,3");
    assert_mentions(
        &select("all"),
        &["name,day,x,x_right,name_right,when,distance_right,distance ", " 007,,1,1,south,tue,b,0.0 "],
    );
    assert_mentions(&select("name --escape-formulas"), &[" '=2+2,0.0 007,0.0 "]);
    assert_mentions(&select("name --escape-formulas=false"), &[" =2+2,0.0 007,0.0 "]);
}

#[test]
fn each_kind_of_join_keeps_its_rows() {
    let folder = folder();
    for backend in backends() {
        for (how, rows) in [
            ("inner", "left,right,distance 1,2,0.0"),
            ("left", "left,right,distance 0,, 1,2,0.0 2,1,0.0 3,,"),
            ("semi", "left 1 2"),
            ("anti", "left 0 3"),
        ] {
            let flags = format!("shops.csv --how {how} {backend}");
            assert_eq!(lines(&folder, &format!("range {flags} --eps 0.5")), rows, "{flags}");
            let count = rows.matches(' ').count().to_string();
            assert_eq!(lines(&folder, &format!("range {flags} --eps 0.5 --count")), count, "{flags}");
            if how != "inner" {
                assert_eq!(lines(&folder, &format!("knn {flags} -k 2 --max-distance 0.5")), rows, "{flags}");
            }
        }
    }
    assert_eq!(
        lines(&folder, "range shops.csv stops.csv --eps 1 --how anti --select all"),
        "name,day,x far,mon,9"
    );
    let none = folder.with("none.csv", "x,name\n");
    assert_eq!(
        lines(&none, "range stops.csv none.csv --eps 1 --how left --select name,name_right"),
        "name,name_right,distance north,, south,,"
    );
}

#[test]
fn only_equal_keys_match() {
    let folder = folder();
    for backend in backends() {
        let both = format!("shops.csv stops.csv --by day --right-by when {backend}");
        assert_eq!(lines(&folder, &format!("range {both} --eps 1")), "left,right,distance 0,0,0.5 1,1,0.0");
        assert_eq!(
            lines(&folder, &format!("knn {both} -k 2 --how left")),
            "left,right,distance 0,0,0.5 1,1,0.0 2,, 3,0,8.5"
        );
        assert_eq!(
            lines(&folder, &format!("range shops.csv --by day --eps 9 {backend}")),
            "left,right,distance 0,3,9.0"
        );
    }
    // A key is no coordinate, and appears once.
    let (stdout, _) = folder.run("range points.csv --by x --eps 99 --select all");
    assert_eq!(stdout, "x,y,y_right,distance\n5,12,12.5,0.5\n");
}

#[test]
fn every_table_format_holds_the_same_rows() {
    let folder = folder();
    let join = "range shops.csv stops.csv --columns x --eps 0 --how left";
    for (select, expected) in [
        ("none", ["0|1|2|3", "-|1|1|-", "-|0.0|0.0|-"]),
        ("day,name_right", ["mon|tue|-|mon", "-|south|south|-", "-|0.0|0.0|-"]),
    ] {
        for name in ["out.csv", "out.parquet", "out.arrow"] {
            folder.run(&format!("{join} --select {select} -o {name}"));
            let part = folder.open(name).read(&[0, 1, 2]).unwrap().whole().unwrap();
            let cells = |column| {
                to_text(part.column(column))
                    .unwrap()
                    .iter()
                    .map(|cell| cell.unwrap_or("-"))
                    .collect::<Vec<_>>()
                    .join("|")
            };
            assert_eq!([0, 1, 2].map(cells), expected, "{name}");
        }
    }
    let objects = |arguments: &str| -> Vec<serde_json::Value> {
        folder.run(&format!("{arguments} -o out.jsonl"));
        folder.text("out.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    let rows = objects(&format!("{join} --select name,right"));
    assert_eq!(rows[0], serde_json::json!({"name": "Ann, \"A\"", "right": null, "distance": null}));
    assert_eq!(rows[2], serde_json::json!({"name": "007", "right": 1, "distance": 0.0}));
    let rows = objects("equi shops.csv stops.csv --on x --select name,when");
    assert_eq!(rows, ["=2+2", "007"].map(|name| serde_json::json!({"name": name, "when": "tue"})));
}

#[test]
fn long_results_keep_each_row_together() {
    let rows: String = (0..300).map(|row| format!("{row},{row}\n")).collect();
    let folder = Folder::new().with("line.csv", format!("id,x\n{rows}"));
    let plain = lines(&folder, "range line.csv line.csv --eps 999");
    let carried = lines(&folder, "range line.csv line.csv --eps 999 --select id,id_right");
    let unmixed = lines(&folder, "range line.csv line.csv --eps 999 --how left");
    assert_eq!(plain.matches(' ').count(), 90_000);
    assert!(carried.split(' ').skip(1).eq(plain.split(' ').skip(1)) && unmixed == plain);
}

#[test]
fn a_matrix_has_both_directions_and_its_zeros() {
    let folder = folder();
    folder.run("range shops.csv --columns x --eps 1 --unordered -o out.npz --stats out.json");
    let array = |name| folder.points(&format!("out.npz:{name}"));
    assert_eq!(array("indptr").values(), Values::I32(&[0, 2, 4, 6, 6]));
    assert_eq!(array("indices").values(), Values::I32(&[1, 2, 0, 2, 0, 1]));
    assert_eq!(array("data").values(), Values::F64(&[1.0, 1.0, 1.0, 0.0, 1.0, 0.0]));
    assert_mentions(&folder.text("out.json"), &["\"pairs\": 6"]);
    folder.run("knn shops.csv stops.csv --columns x -k 2 --max-distance 0.5 -o out.npz");
    assert_eq!(array("shape").values(), Values::I64(&[4, 2]));
    assert_eq!(array("indices").values(), Values::I32(&[0, 1, 0, 1, 0]));
}
