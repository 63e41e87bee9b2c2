//! Folders and patterns as one table.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use arrow_array::types::*;
use arrow_array::*;
use arrow_schema::{DataType, Field, Schema};
use nearjoin_io::{Content, Input, ReadOptions, Result, TableFile, UNIT, input_files, partitions};
use parquet::arrow::ArrowWriter;
use tempfile::TempDir;

use crate::json::{cells, table};
use crate::{gzip, npy_file, read_path, show};

fn folder(files: &[(&str, impl AsRef<[u8]>)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    folder
}

fn folder_of(names: &[&str]) -> TempDir {
    folder(&names.iter().map(|&name| (name, "x\n1\n")).collect::<Vec<_>>())
}

/// The files that `path` stands for inside `folder`, or the error.
fn listed(folder: &TempDir, path: &str) -> String {
    let name = |file: &Path| file.strip_prefix(folder).unwrap().to_str().unwrap().replace('\\', "/");
    match input_files(&folder.path().join(path)) {
        Ok(files) => files.iter().map(|file| name(file)).collect::<Vec<_>>().join(" "),
        Err(error) => error.to_string(),
    }
}

#[track_caller]
fn assert_has(message: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(message.contains(phrase), "{phrase:?} is not in {message:?}");
    }
}

#[test]
fn files_go_in_natural_order() {
    let flat =
        ["a.csv", "p.0.csv", "p.01.csv", "p.1.csv", "p.2.csv", "p.10.csv", "p.99999999999999999999999.csv"];
    for path in ["", "*.csv"] {
        assert_eq!(listed(&folder_of(&flat), path), flat.join(" "));
    }
    let nested = ["d=01/2.csv", "d=01/10.csv", "d=1/1.csv", "d=2/h=9/a.csv", "d=2/h=10/a.csv", "d=10/a.csv"];
    for path in ["", "d=*", "**/*.csv", "**/*"] {
        assert_eq!(listed(&folder_of(&nested), path), nested.join(" "), "{path}");
    }
}

#[test]
fn markers_and_files_of_no_bytes_are_passed_over() {
    let folder = folder_of(&[
        "_k=1/a.csv",
        "_SUCCESS",
        "_metadata",
        "_temporary/b.csv",
        ".spark-staging=1/b.csv",
        "_k=1/.a.csv.crc",
        "_k=1_$folder$",
        "a.csv.crc",
        "Thumbs.db",
        "Desktop.ini",
        "~$lock.xlsx",
    ]);
    fs::write(folder.path().join("_k=1/0.csv"), "").unwrap();
    for path in ["", "*", "*/*.csv"] {
        assert_eq!(listed(&folder, path), "_k=1/a.csv", "{path}");
    }
    assert_eq!(listed(&folder, "_temporary/*.csv"), "_temporary/b.csv");
    assert_has(&listed(&folder_of(&["_SUCCESS"]), ""), &["no files with data"]);
}

#[test]
fn other_folders_are_refused_by_name() {
    let folder = folder_of(&["a.csv", "k=1/old/a.csv"]);
    assert_has(&listed(&folder, ""), &["old is a folder", "pattern"]);
    assert_eq!(listed(&folder, "*/*/*.csv"), "k=1/old/a.csv");
    assert_has(&listed(&folder_of(&["k=1/k=2/a.csv"]), ""), &["two folders with the key \"k\""]);
}

#[test]
fn tables_with_a_log_are_refused_by_name() {
    for (log, kind) in [
        ("t/_delta_log/0.json", "a Delta table"),
        ("t/metadata/v1.metadata.json", "an Iceberg table"),
        ("t/.hoodie/hoodie.properties", "a Hudi table"),
    ] {
        let folder = folder_of(&[log, "t/data/day=1/a.csv"]);
        for path in ["t", "t/data", "t/data/day=1", "t/data/*/*.csv", "*/*/*/*.csv", "t/*", "*"] {
            assert_has(&listed(&folder, path), &[kind]);
        }
        assert_eq!(listed(&folder, "t/data/day=1/a.csv"), "t/data/day=1/a.csv");
    }
    assert_eq!(listed(&folder_of(&["metadata/notes.json", "data/a.csv"]), "data"), "data/a.csv");
}

#[test]
fn partitions_are_the_folders_below_the_root() {
    let file = "run=7/set/city=S%C3%A3o%20Paulo%2F1%/day=__HIVE_DEFAULT_PARTITION__/n=1.csv";
    let folder = folder_of(&[file]);
    let below = |root: &str| partitions(&folder.path().join(root), &folder.path().join(file));
    let both = [("city".to_owned(), Some("São Paulo/1%".to_owned())), ("day".to_owned(), None)];
    for root in ["run=7/set", "run=7/set/*/*/*.csv", "run=7/set/**/*.csv", &file.replace("n=1", "*")] {
        assert_eq!(below(root), both, "{root}");
    }
    assert_eq!(below("").len(), 3);
    assert_eq!(below(file), []);
}

fn open(path: impl AsRef<Path>) -> Result<TableFile> {
    Input::file(path, ReadOptions::default()).open()
}

/// The table in a folder of these files, or the error.
fn table_of(files: &[(&str, impl AsRef<[u8]>)]) -> String {
    let folder = folder(files);
    open(&folder).and_then(table).unwrap_or_else(|error| error.to_string())
}

fn points(folder: &TempDir, columns: &str) -> String {
    show(&read_path(folder.path(), columns, &ReadOptions::default()).unwrap())
}

fn parquet_of(batch: RecordBatch) -> Vec<u8> {
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn parquet(name: &str, column: impl Array + 'static) -> Vec<u8> {
    parquet_of(
        RecordBatch::try_from_iter_with_nullable([(name, Arc::new(column) as ArrayRef, true)]).unwrap(),
    )
}

/// The column of two Parquet files, or the error.
fn both(a: impl Array + 'static, b: impl Array + 'static) -> String {
    table_of(&[("a.parquet", parquet("v", a)), ("b.parquet", parquet("v", b))])
}

#[test]
fn folders_give_columns() {
    let file = |x: i32| parquet("x", Int32Array::from(vec![x]));
    let files = [
        ("day=10/X=9/city=a%20b/p.parquet", file(2)),
        ("day=2/X=9/city=__HIVE_DEFAULT_PARTITION__/p.parquet", file(1)),
    ];
    let expected = "x Int32: 1|2\nday Cell: 2|10\ncity Cell: -|a b";
    assert_eq!(table_of(&files), expected);
    let set = folder(&files);
    assert_eq!(table(open(set.path().join("*/*/*/p.parquet")).unwrap()).unwrap(), expected);
    let file = open(&set).unwrap();
    assert_eq!((file.content(1), file.expected_rows()), (Content::Number, Some(2)));
    assert_eq!([0, 1, 2].map(|column| file.is_partition(column)), [false, true, true]);
    assert_eq!(cells(file.read(&[1]).unwrap().whole().unwrap().column(1)), ["2", "10"]);

    for (name, bytes) in [("day=7/a.csv", b"x\n1\n".to_vec()), ("day=7/a.json", b"{\"x\":1}".to_vec())] {
        let set = folder(&[(name, bytes)]);
        assert_eq!([points(&set, "day,x"), points(&set, "day")], ["7 1", "7"]);
    }
    assert_eq!(points(&folder(&[("day=7/a.npy", npy_file("|u1", false, "(1,)", 0, &[1]))]), "0,day"), "1 7");
}

#[test]
fn empty_parts_are_passed_over() {
    let empties = [
        Vec::new(),
        b"\n".into(),
        b"\"\"\n".into(),
        b"other,names\n".into(),
        b"[]\n".into(),
        gzip(""),
        parquet("other", Int32Array::from(vec![0; 0])),
        parquet("x", StringArray::from(vec![""; 0])),
    ];
    let full = [
        (b"x\n1\n".to_vec(), "x Cell: 1"),
        (b"{\"x\":1}".to_vec(), "x Int64: 1"),
        (parquet("x", Int8Array::from(vec![1])), "x Int8: 1"),
    ];
    for empty in &empties {
        for (full, expected) in &full {
            assert_eq!(table_of(&[("0", empty), ("1", full), ("k=1/2", empty)]), *expected, "{empty:?}");
        }
    }
    assert_eq!(table_of(&[("0.json", "[]"), ("1.json", "{\"x\":1}"), ("2.json", "\n")]), "x Int64: 1");
    assert_eq!(table_of(&[("0", "\n"), ("1", "x\n"), ("2", "y\n")]), "x Cell: ");
    assert_has(&table_of(&[("0", "\n"), ("1", "\n")]), &["empty"]);
}

#[test]
fn types_widen_where_no_value_changes() {
    let text = || StringArray::from(vec!["a"]);
    let coded = || DictionaryArray::<Int8Type>::from_iter(["b"]);
    let seconds = || TimestampMillisecondArray::from(vec![1000]);
    let list = |item: &str, items: ArrayRef| {
        let field = Arc::new(Field::new(item, items.data_type().clone(), true));
        ListArray::new(field, arrow_buffer::OffsetBuffer::from_lengths([items.len()]), items, None)
    };
    let halves = || list("element", Arc::new(Float32Array::from(vec![0.5])));
    let fixed = FixedSizeListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1), None])], 2);
    for (found, expected) in [
        (both(NullArray::new(1), text()), "LargeUtf8: -|a"),
        (both(Float64Array::from(vec![None]), text()), "LargeUtf8: -|a"),
        (
            both(Int64Array::from(vec![i64::MAX]), Float64Array::from(vec![None])),
            "Int64: 9223372036854775807|-",
        ),
        (both(Int8Array::from(vec![-1]), Int32Array::from(vec![70_000])), "Int32: -1|70000"),
        (both(Int8Array::from(vec![-1]), UInt8Array::from(vec![255])), "Int16: -1|255"),
        (
            both(Int64Array::from(vec![1 << 60]), Float32Array::from(vec![0.5])),
            "Float64: 1.152921504606847e+18|0.5",
        ),
        (both(text(), LargeStringArray::from(vec!["b"])), "LargeUtf8: a|b"),
        (both(coded(), text()), "LargeUtf8: b|a"),
        (
            both(seconds(), TimestampNanosecondArray::from(vec![5])),
            "Timestamp(ns): 1970-01-01T00:00:01|1970-01-01T00:00:00.000000005",
        ),
        (both(list("item", Arc::new(Float32Array::from(vec![2.0]))), halves()), "List(Float32): [2.0]|[0.5]"),
        (both(list("item", Arc::new(NullArray::new(0))), halves()), "List(Float32): []|[0.5]"),
        (both(fixed, halves()), "LargeList(Float64): [1.0 -]|[0.5]"),
    ] {
        assert_eq!(found, format!("v {expected}"));
    }

    let wide = DictionaryArray::<Int16Type>::from_iter(["c"]);
    let set = folder(&[("a", parquet("v", coded())), ("b", parquet("v", wide))]);
    let stored = DataType::Dictionary(DataType::Int16.into(), DataType::Utf8.into());
    assert_eq!(open(&set).unwrap().stored_fields()[0].data_type(), &stored);
    assert!(
        open(&set)
            .unwrap()
            .read_stored(&[0])
            .unwrap()
            .all(|part| *part.unwrap().column(0).data_type() == stored)
    );
    assert_eq!(table(open(&set).unwrap()).unwrap(), "v LargeUtf8: b|c");
}

#[test]
fn other_differences_name_both_files() {
    let one = || Int64Array::from(vec![1]);
    let instant = |ticks| TimestampMillisecondArray::from(vec![ticks]);
    let length = |unit: &str| {
        let field = Field::new("v", DataType::Int64, true).with_metadata([(UNIT, unit)]);
        parquet_of(RecordBatch::try_new(Schema::new(vec![field]).into(), vec![Arc::new(one())]).unwrap())
    };
    let pair = |a: Vec<u8>, b: Vec<u8>| table_of(&[("a.parquet", a), ("b.parquet", b)]);
    for (message, cause) in [
        (both(one(), StringArray::from(vec!["1"])), "but Utf8"),
        (
            both(Int64Array::from(vec![(1 << 53) + 1]), Float64Array::from(vec![0.5])),
            "would change as Float64",
        ),
        (both(UInt64Array::from(vec![u64::MAX]), Int8Array::from(vec![-1])), "would change as UInt64"),
        (
            both(instant(i64::MAX / 1000), TimestampNanosecondArray::from(vec![0])),
            "would change as Timestamp",
        ),
        (both(instant(0), instant(0).with_timezone("UTC")), "UTC"),
        (pair(length("km"), length("m")), "(in km)"),
        (pair(parquet("v", one()), parquet("w", one())), "the columns \"w\""),
    ] {
        assert_has(&message, &["a.parquet", "b.parquet", cause]);
    }
    for other in ["{\"w\":1}", "{\"v\":\"1\"}", "v\n1\n"] {
        assert_has(&table_of(&[("first", "{\"v\":1}"), ("second", other)]), &["first", "second"]);
    }
    let unread = folder(&[("a", "{\"x\":1,\"v\":1}"), ("b", "{\"x\":2,\"v\":true}")]);
    assert_eq!(points(&unread, "x"), "1; 2");
}

#[test]
fn json_parts_may_lack_keys_and_members() {
    let files = [
        ("0.jsonl", r#"{"x":1,"s":null,"m":{},"v":[]}"#),
        ("1.jsonl", r#"{"x":2.5,"m":{"a":1},"v":[1],"late":true}"#),
        ("2.jsonl", r#"{"m":{"b":"z","a":0.5},"s":"007","v":[0.5]}"#),
    ];
    let expected = [
        "x Float64: 1.0|2.5|-",
        "s Quoted: -|-|007",
        r#"m Struct("a": Float64, "b": LargeUtf8): {- -}|{1.0 -}|{0.5 z}"#,
        "v LargeList(Float64): []|[1.0]|[0.5]",
        "late Boolean: -|true|-",
    ];
    assert_eq!(table_of(&files), expected.join("\n"));
    assert_eq!(points(&folder(&files), "v"), "NaN; 1; 0.5");
}

#[test]
fn csv_files_may_differ_in_dialect() {
    let (commas, dots) = ("n;x\na,b;1,5\nc;2\n", "x,N\n2.25,d\n");
    for prefix in ["", "k=1/"] {
        let set = folder(&[(&format!("{prefix}a.csv"), commas), (&format!("{prefix}b.csv"), dots)]);
        assert_eq!(points(&set, "x"), "1.5; 2; 2.25");
        assert!(!open(&set).unwrap().has_decimal_comma(1));
        assert_has(&table(open(&set).unwrap()).unwrap(), &["n Cell: a,b|c|d\nx Cell: 1.5|2|2.25"]);
    }
    let alike = [("k=1/a.csv", commas), ("k=2/b.csv", commas)];
    let set = folder(&alike);
    assert!(open(&set).unwrap().has_decimal_comma(1));
    assert_has(&table_of(&alike), &["1,5|2|1,5|2"]);
    assert_eq!(points(&set, "x"), "1.5; 2; 1.5; 2");
}
