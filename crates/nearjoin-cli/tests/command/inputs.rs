//! Every command reads every kind of input.

use std::fs;

use assert_cmd::Command;
use serde_json::Value;

use crate::real_data::find;
use crate::{ARCHIVE, Folder, PAIRS, POINTS, assert_mentions, finish};

const JSON: &str = "{\"x\":0,\"y\":0}\n{\"x\":5,\"y\":12}\n{\"y\":12.5,\"x\":5}\n";

fn with_days() -> Folder {
    let folder = Folder::new();
    fs::create_dir(folder.path("days")).unwrap();
    folder
        .with("days/b.csv", "Y;X\n12;5\n12,5;5\n")
        .with("days/a.csv", "x,y\n0,0\n")
        .with("days/_SUCCESS", "")
}

#[test]
fn all_commands_read_all_inputs() {
    let folder = with_days()
        .with("a.jsonl", JSON)
        .with("a.tsv.zst", zstd::encode_all(POINTS.replace(',', "\t").as_bytes(), 1).unwrap())
        .with("a.npz", ARCHIVE);
    let nearest = folder.run("knn points.csv -k 1").0;
    for (input, key) in [
        ("days", "x"),
        ("days/*.csv", "X"),
        ("a.jsonl", "x"),
        ("a.tsv.zst", "x"),
        ("a.npz:base", "0"),
        ("-", "x"),
    ] {
        let run = |arguments: String| {
            let done = Command::from_std(folder.command(&arguments)).write_stdin(JSON).assert().success();
            String::from_utf8(done.get_output().stdout.clone()).unwrap()
        };
        assert_eq!(run(format!("range {input} --eps 13")), PAIRS);
        assert_eq!(run(format!("knn {input} -k 1")), nearest);
        assert_eq!(run(format!("range {input} --eps 99 --by {key}")), "left,right,distance\n1,2,0.5\n");
        assert_eq!(run(format!("equi points.csv {input} --on x --right-on {key} --count")), "5\n");
    }
    assert_eq!(folder.run("equi points.csv days --on x --count --tune block-rows=1").0, "5\n");
}

#[test]
fn flags_may_differ_by_side() {
    let folder = Folder::new().with("a.csv", "0,1\n5,12.5\n").with("b.csv", "k;v\na;1,5\na;2,25\n");
    assert_eq!(
        folder.run("range points.csv a.csv --eps 0 --header auto --header 1").0,
        "left,right,distance\n2,0,0.0\n"
    );
    assert_eq!(folder.run("equi b.csv b.csv --on k --aggregate sum:v").0, "sum_v\n7.5\n");
}

#[test]
fn mistakes_name_their_file_and_remedy() {
    let folder = with_days().with("days/c.csv", "x,y\n1,2\n,3\n").with("days/d.txt", "x,z\n1,2\n");
    for (arguments, phrases) in [
        ("range days --eps 1", &["d.txt", "\"z\"", "pattern"][..]),
        ("range days/*.csv --eps 1", &["row 4 (line 3 of days", "c.csv)"]),
        ("range days/*.csv --eps 1 -o days/a.csv", &["overwrite"]),
        ("range . --eps 1", &["days is a folder"]),
        ("range - - --eps 1", &["standard input"]),
        ("range points.csv --eps 1km --metric haversine", &["latitude first", "--columns"]),
        ("range points.csv --eps 1 --encoding klingon", &["--encoding"]),
        ("range points.csv --eps 1 --select x_rihgt", &["did you mean \"x_right\"?", "--select"]),
    ] {
        assert_mentions(&finish(&mut folder.command(arguments), 2).1, phrases);
    }
}

/// Each file unpacks to more than the process may take.
#[cfg(target_os = "linux")]
#[test]
fn the_limits_hold_under_a_memory_cap() {
    for (start, repeated, phrase) in [
        ("x\n", "1", "limit of 16 MiB"),
        ("x\n1\n\"", "2\n", "limit of 16 MiB"),
        ("x,y\n1,2\n", ",", "limit of 16 MiB"),
        // JSON is unpacked to a file before it is read.
        ("{\"x\":\"", "a", "1000 times its compressed size"),
        ("x,y\n", &format!("1,{:9999}\n", 2), "1000 times its compressed size"),
    ] {
        let frame = |text: &str| zstd::encode_all(text.as_bytes(), 1).unwrap();
        let body = frame(&repeated.repeat((4 << 20) / repeated.len())).repeat(500);
        let folder = Folder::new().with("a.zst", [frame(start), body].concat());
        let script = "ulimit -d 300000; exec \"$0\" range a.zst --eps 1 --threads 2 --device cpu";
        let mut command = std::process::Command::new("sh");
        command.current_dir(folder.path(".")).args(["-c", script, env!("CARGO_BIN_EXE_nearjoin")]);
        assert_mentions(&finish(&mut command, 2).1, &["a.zst", phrase]);
    }
}

#[test]
fn a_row_of_json_has_a_limit() {
    let folder = Folder::new().with("a.jsonl", format!("{{\"x\":\"{}\"}}", "a".repeat(17 << 20)));
    assert_mentions(
        &finish(&mut folder.command("range a.jsonl --eps 1"), 2).1,
        &["a.jsonl", "limit of 16 MiB"],
    );
}

/// Rows of strings, with integers and nulls in the columns that have only integers and empty strings.
fn with_integers(rows: &[Value]) -> Vec<Value> {
    let integer = |cell: &Value| match cell.as_str()? {
        "" => Some(Value::Null),
        text => text.parse::<u64>().ok().filter(|value| value.to_string() == text).map(Value::from),
    };
    let mut typed = rows.to_vec();
    for name in rows[0].as_object().unwrap().keys() {
        let column: Option<Vec<_>> = rows.iter().map(|row| integer(&row[name])).collect();
        typed.iter_mut().zip(column.unwrap_or_default()).for_each(|(row, value)| row[name] = value);
    }
    typed
}

#[test]
fn csv_spectrum_reads_as_published() {
    let Some(data) = find(&["csv-spectrum"]) else { return };
    let (folder, mut count) = (Folder::new(), 0);
    for path in fs::read_dir(&data[0]).unwrap().map(|entry| entry.unwrap().path()) {
        if path.extension().is_some_and(|extension| extension == "csv") {
            let mut published = fs::read_to_string(path.with_extension("json")).unwrap();
            // A checkout may have changed the line ends of the CSV, and cannot change those in JSON's strings.
            if !fs::read(&path).unwrap().contains(&b'\r') {
                published = published.replace("\\r\\n", "\\n");
            }
            let published: Vec<Value> = serde_json::from_str(&published).unwrap();
            let key = published[0].as_object().unwrap().keys().next().unwrap();
            finish(folder.command("equi --how semi -o out.jsonl --on").arg(key).args([&path, &path]), 0);
            let rows: Vec<Value> =
                folder.text("out.jsonl").lines().map(|row| serde_json::from_str(row).unwrap()).collect();
            assert_eq!(rows, with_integers(&published), "{path:?}");
            count += 1;
        }
    }
    assert_eq!(count, 11);
}

#[test]
fn parquet_test_files_give_points_or_say_what_to_choose() {
    let Some(data) = find(&["parquet-testing"]) else { return };
    let folder = Folder::new();
    for path in fs::read_dir(&data[0]).unwrap().map(|entry| entry.unwrap().path()) {
        let output = folder.command("range --eps 0 --count --skip-invalid").arg(&path).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        match output.status.code() {
            Some(0) => assert_mentions(&message, &["as coordinates"]),
            Some(2) => {
                assert!(message.contains("--columns") || message.contains("equally long"), "{message}")
            }
            status => panic!("{path:?}: {status:?}"),
        }
    }
    // The rows alternate between zeros and (1.1, 10.1).
    let mut command = folder.command("knn -k 7 --max-distance 0 --columns float_col,double_col");
    assert_eq!(finish(command.arg(data[0].join("alltypes_plain.parquet")), 0).0.lines().count() - 1, 8 * 3);
}
