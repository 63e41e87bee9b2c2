//! `dbscan` and `dedup`.

use nearjoin_io::Values;

use crate::{Folder, assert_mentions, backends, finish, npy_file, real_data};

const CHAIN: &str = "x,score\n0,9\n2,10\n4,\n6,-1.5\n20,3\n";
const NAMED: &str = "label,x,day\n\"a, b\",0,2024-01-09\n007,2,2024-01-10\nc,9,\n";

fn folder() -> Folder {
    Folder::new().with("chain.csv", CHAIN).with("named.csv", NAMED).with("test.csv", "x\n50\n1.5\n-1\n")
}

/// The lines of the result, with spaces between them.
#[track_caller]
fn lines(folder: &Folder, arguments: &str) -> String {
    folder.run(arguments).0.lines().collect::<Vec<_>>().join(" ")
}

#[test]
fn clusters_and_verdicts_on_each_backend() {
    let folder = folder();
    for backend in backends() {
        let flags = format!("chain.csv --columns x --eps 2 {backend}");
        let (output, notes) = folder.run(&format!("dbscan {flags} --min-samples 3"));
        assert_eq!(output, "row,label,core\n0,0,false\n1,0,true\n2,0,true\n3,0,false\n4,-1,false\n");
        assert_mentions(&notes, &["1 cluster; rows: 2 core, 2 border, 1 noise"]);
        let (output, notes) = folder.run(&format!("dedup {flags}"));
        assert_eq!(output, "row,keep,duplicate_of\n0,true,\n1,false,0\n2,true,\n3,false,2\n4,true,\n");
        assert_mentions(&notes, &["kept 3 of 5 rows; dropped 2 near a kept row"]);
    }
}

#[test]
fn the_preferred_column_is_numbers_or_text_and_no_coordinate() {
    let folder = folder();
    assert_eq!(
        lines(&folder, "dedup chain.csv --eps 2 --prefer score"),
        "row,keep,duplicate_of 0,false,1 1,true, 2,false,1 3,true, 4,true,"
    );
    let by_day = "dedup named.csv --columns x --eps 2 --prefer day --survivors --select none";
    assert_eq!(lines(&folder, by_day), "row 1 2");
}

#[test]
fn rows_near_the_other_set_go_first() {
    let folder = folder();
    let (output, notes) = folder.run("dedup chain.csv --eps 2 --prefer score --against test.csv");
    assert_eq!(
        output,
        "row,keep,duplicate_of,against\n0,false,,2\n1,false,,1\n2,false,3,\n3,true,,\n4,true,,\n"
    );
    assert_mentions(&notes, &["kept 2 of 5 rows; dropped 1 near a kept row and 2 near the other set"]);
    assert_eq!(
        lines(&folder, "dedup chain.csv --eps 2 --prefer score --against chain.csv --survivors"),
        "x,score"
    );
}

#[test]
fn columns_are_carried() {
    let (folder, flags) = (folder(), "named.csv --columns x --eps 2");
    assert_eq!(
        lines(&folder, &format!("dbscan {flags} --min-samples 1 --select label,row")),
        "label_input,row,label,core \"a, b\",0,0,true 007,1,0,true c,2,1,true"
    );
    assert_eq!(folder.run(&format!("dedup {flags} --survivors")).0, NAMED.replace("007,2,2024-01-10\n", ""));
    assert_eq!(folder.run(&format!("dedup {flags} --select all -q -o out.jsonl")), Default::default());
    let second = r#"{"label":"007","x":2,"day":"2024-01-10","keep":false,"duplicate_of":0}"#;
    assert_eq!(folder.text("out.jsonl").lines().nth(1), Some(second));
    for name in ["out.parquet", "out.arrow"] {
        folder.run(&format!("dedup {flags} -o {name}"));
        let duplicates = format!("equi {name} {name} --on duplicate_of --how semi");
        assert_eq!(lines(&folder, &duplicates), "row,keep,duplicate_of 1,false,0");
    }
}

#[test]
fn an_array_survives_as_an_array() {
    let file = npy_file("'fortran_order': True, 'shape': (3, 2)", &[0, 1, 9, -5, 6, 7]);
    let folder = folder().with("rows.npy", file);
    folder.run("dedup rows.npy --columns 0 --eps 1 --survivors -o kept.npy");
    let kept = folder.points("kept.npy");
    assert_eq!((kept.columns(), kept.values()), (2, Values::I64(&[0, -5, 9, 7])));
    folder.run("dedup test.csv --eps 3 --survivors -o kept.npy");
    assert_eq!(folder.points("kept.npy").values(), Values::F64(&[50.0, 1.5]));
}

#[test]
fn mistakes_are_named_and_leave_no_file() {
    let folder = folder().with("mixed.csv", "x,score\n0,9\n1,n/a\n");
    let before = folder.names();
    for (arguments, phrases) in [
        ("dbscan chain.csv --min-samples 0", &["--min-samples", "1 or more"][..]),
        ("dbscan chain.csv test.csv --min-samples 1", &["one input"]),
        ("dbscan chain.csv --min-samples 1 -o out.csv", &["\"x\"", "\"score\"", "--columns"]),
        (
            "dbscan chain.csv --columns x,score --min-samples 1 -o out.csv",
            &["row 2", "score", "--skip-invalid"],
        ),
        ("dbscan test.csv --min-samples 1 -o out.npy", &[".parquet"]),
        ("dedup chain.csv --prefer rank -o out.csv", &["--prefer", "rank", "score"]),
        ("dedup mixed.csv --prefer score -o out.csv", &["mixed.csv", "line 3", "\"n/a\" is not a number"]),
        ("dedup test.csv --select x,x", &["twice"]),
        ("dedup named.csv --columns x --survivors -o out.npy", &["\"label\"", ".npy"]),
        ("dedup test.csv --against points.csv", &["1 in test.csv and 2 in points.csv"]),
        ("dedup points.csv --against test.csv -o test.csv", &["overwrite"]),
    ] {
        assert_mentions(&finish(&mut folder.command(&format!("{arguments} --eps 1")), 2).1, phrases);
    }
    assert_eq!(folder.names(), before);
}

#[test]
fn real_data_gives_the_reference_answers() {
    let Some(paths) = real_data::find(&["lidar_autzen_xyz.npy", "uci_letter.npy"]) else { return };
    let folder = Folder::new();
    let notes = finish(folder.command("dbscan --eps 3 --min-samples 8 -o out.csv").arg(&paths[0]), 0).1;
    assert_mentions(&notes, &["707 clusters; rows: 40,987 core, 22,617 border, 46,396 noise"]);
    finish(folder.command("dedup --eps 2 --survivors -o kept.npy").arg(&paths[1]), 0);
    assert_mentions(&folder.run("dedup kept.npy --eps 2").1, &["kept 11,442 of 11,442 rows"]);
}
