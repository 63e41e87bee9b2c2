use std::sync::{Arc, mpsc};

use nearjoin_io::{ReadOptions, Values};

use crate::{assert_refused, gzip, read, read_with, show};

fn notes(text: &str, columns: &str) -> Vec<String> {
    let (sender, receiver) = mpsc::channel();
    let note = Arc::new(move |_: &std::path::Path, note: &str| sender.send(note.into()).unwrap());
    read_with("a.csv", text, columns, &ReadOptions { note: Some(note), ..ReadOptions::default() }).unwrap();
    receiver.try_iter().collect()
}

#[test]
fn ordinary_spellings_read_alike() {
    for text in [
        "x,y\n1,2\n3,4.5\n",
        "x,y\n1,2\n3,4.5",
        "x,y\r\n1,2\r\n3,4.5\r\n",
        "x,y\r1,2\r3,4.5\r",
        "\u{feff}x,y\n1,2\n3,4.5\n",
        "\nx,y\n\n1,2\n  \n3,4.5\n\n",
        "x , y\n +1 ,2.\n3e0,\t.45E1\n",
        "\"x\",\"y\"\n\"1\",\"2\"\n\"3\",\"4.5\"",
        "y,name,x\n2,\"a, \"\"b\"\"\nc\",1\n4.5,5\" disk,3\n",
    ] {
        assert_eq!(show(&read("a.csv", text, "x,y").unwrap()), "1 2; 3 4.5", "{text:?}");
        assert_eq!(show(&read("a.csv.gz", gzip(text), "x,y").unwrap()), "1 2; 3 4.5", "{text:?}");
    }
}

#[test]
fn every_member_of_a_gzip_file_is_read() {
    assert_eq!(show(&read("a.gz", [gzip("x\n1\n"), gzip("2\n")].concat(), "").unwrap()), "1; 2");
}

#[test]
fn random_floats_read_back_exactly() {
    let mut random = fastrand::Rng::with_seed(1);
    let values: Vec<f64> = std::iter::repeat_with(|| f64::from_bits(random.u64(..)))
        .filter(|v| v.is_finite())
        .take(30_000)
        .collect();
    // Rows this wide outgrow the reader's first buffers, and straddle its reads.
    let line =
        |row: &[f64]| row.iter().map(|value| format!("{value:e}")).collect::<Vec<_>>().join(",") + "\r\n";
    let table = read("a.csv", values.chunks(300).map(line).collect::<String>(), "").unwrap();
    assert!(table.values() == Values::F64(&values));
    assert_eq!((table.rows(), table.line(99)), (100, Some(100)));
}

#[test]
fn a_first_line_of_numbers_is_a_row() {
    let table = read("a.csv", "1,,3\n4,5,6\n", "2,1").unwrap();
    assert_eq!(show(&table), "3 NaN; 6 5");
    assert_eq!(table.column_name(0), "2");
    assert!(notes("1,3\n", "1")[0].contains("not a header"));
}

#[test]
fn a_header_alone_is_an_empty_table() {
    assert_eq!(read("a.csv", "x,y", "").unwrap().values(), Values::F64(&[]));
}

#[test]
fn rows_know_their_lines() {
    for end in ["\n", "\r\n", "\r"] {
        let text = "name,x\na,1\n\n\"b\nb\",2\nc,3\nd,4\n".replace('\n', end);
        let table = read("a.csv", text, "x").unwrap();
        assert_eq!([0, 1, 2, 3, 4].map(|row| table.line(row)), [Some(2), Some(4), Some(6), Some(7), None]);
    }
}

#[test]
fn a_blank_line_in_a_single_column_keeps_its_row_number() {
    for end in ["\n", "\r\n"] {
        let table = read("a.csv", "x\n1\n\n\"\"\n4\n\n".replace('\n', end), "").unwrap();
        assert_eq!(show(&table), "1; NaN; NaN; 4");
        assert_eq!(table.line(1), Some(3));
    }
}

#[test]
fn bad_files_name_the_cause() {
    let cases: &[(&str, &str, &[&str])] = &[
        ("", "", &["a.csv", "empty"]),
        ("x,y\n1,2\n3", "", &["line 3 has 1 field,", "truncated"]),
        ("x,y\n1,2\n3,4,5\n", "x", &["line 3 has 3 fields", "quote"]),
        ("Title\n1,2\n", "", &["line 2 has 2 fields", "title"]),
        ("x,y\n1,2\n3,\"4", "", &["line 3", "never closed"]),
        ("n,x\n\"a,1\n\"b\",2\n", "x", &["line 2", "never closed"]),
        ("x,y\n1,2\n3,four\n", "", &["line 3, column \"y\": \"four\" is not a number"]),
        ("x\n9007199254740993\n", "", &["line 2", "2^53", "offset"]),
        ("x\n1e999\n", "", &["line 2", "too large"]),
        ("x,y\n1,2\n", "x,z", &["no column \"z\" among \"x\", \"y\""]),
        ("x,x\n1,2\n", "x", &["several columns"]),
        ("PK\x03\x04", "", &["zip"]),
        ("\x02\0\0\0", "", &["binary"]),
    ];
    for (text, columns, phrases) in cases {
        assert_refused(read("a.csv", text, columns), phrases);
    }
}

#[test]
fn an_endless_row_is_refused() {
    assert_refused(read("a.csv", "x".repeat(17 << 20), ""), &["line 1", "limit"]);
    assert_refused(read("a.csv", ",".repeat(2 << 20), ""), &["line 1", "limit"]);
}
