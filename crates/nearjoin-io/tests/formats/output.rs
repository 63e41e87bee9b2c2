use std::fs;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::*;
use nearjoin_io::{Format, Output, PairWriter, TableFormat, TableWriter, Values};

type Pair = (u32, u32, f64);

fn written(name: &str, threads: usize, pairs: &[Pair], batch: usize) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    let output = Output::create(&path).unwrap();
    let mut writer = match Format::from_path(&path).unwrap() {
        Format::Npy => PairWriter::npy(output).unwrap(),
        Format::Npz => PairWriter::npz(output, [5, 4]).unwrap(),
        Format::Table(_) => PairWriter::csv(output, Some(threads)),
    };
    for batch in pairs.chunks(batch) {
        let (left, right, distance): (Vec<_>, Vec<_>, Vec<_>) = batch.iter().copied().collect();
        writer.write(&left, &right, &distance).unwrap();
    }
    writer.finish().unwrap().commit().unwrap();
    fs::read(path).unwrap()
}

fn random_pairs(count: usize) -> Vec<Pair> {
    let mut random = fastrand::Rng::with_seed(2);
    (0..count)
        .map(|_| (random.u32(..), random.u32(..), random.f64() * 10f64.powi(random.i32(-30..30))))
        .collect()
}

#[test]
fn csv_has_a_header_and_the_shortest_floats() {
    assert_eq!(written("a.csv", 1, &[], 1), b"left,right,distance\n");
    let text = written("a.csv", 1, &[(0, 1, 13.0), (1, 2, 0.1), (2, 3, 1e-9)], 2);
    assert_eq!(String::from_utf8(text).unwrap(), "left,right,distance\n0,1,13.0\n1,2,0.1\n2,3,1e-9\n");
}

#[test]
fn csv_reads_back_exactly_whatever_the_threads_and_batches() {
    let pairs = random_pairs(120_000);
    let text = written("a.csv", 1, &pairs, usize::MAX);
    let parse = |line: &str| -> Pair {
        let cells: Vec<&str> = line.split(',').collect();
        (cells[0].parse().unwrap(), cells[1].parse().unwrap(), cells[2].parse().unwrap())
    };
    assert!(str::from_utf8(&text).unwrap().lines().skip(1).map(parse).eq(pairs.iter().copied()));
    for (threads, batch) in [(2, usize::MAX), (3, 59_000), (4, 8193)] {
        assert!(written("a.csv", threads, &pairs, batch) == text, "{threads} threads, batches of {batch}");
    }
}

#[test]
fn npy_has_its_length_in_the_header() {
    for count in [0, 40_000] {
        let pairs = random_pairs(count);
        let file = written("a.NPY", 1, &pairs, 30_000);
        let (header, records) = file.split_at(10 + usize::from(u16::from_le_bytes([file[8], file[9]])));
        assert!(header.len().is_multiple_of(64) && header.ends_with(b"\n"));
        assert!(String::from_utf8_lossy(header).contains(&format!("'shape': ({count},)")));
        let words =
            pairs.iter().flat_map(|&(left, right, distance)| [left.into(), right.into(), distance.to_bits()]);
        assert!(words.flat_map(u64::to_le_bytes).eq(records.iter().copied()));
    }
}

#[test]
fn a_matrix_has_every_row_and_keeps_its_zeros() {
    let pairs = [(1, 0, 0.0), (1, 3, 2.5), (2, 4, f64::INFINITY), (3, 1, 0.5)];
    let archive = written("a.npz", 1, &pairs, 1);
    assert_eq!(archive, written("a.npz", 1, &pairs, 3));
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.npz"), archive).unwrap();
    let array = |name| {
        crate::read_path(folder.path().join(format!("a.npz:{name}")).as_ref(), "", &Default::default())
            .unwrap()
    };
    assert_eq!(array("indptr").values(), Values::I32(&[0, 0, 2, 2, 3, 3]));
    assert_eq!(array("indices").values(), Values::I32(&[0, 3, 1]));
    assert_eq!(array("data").values(), Values::F64(&[0.0, 2.5, 0.5]));
    assert_eq!(array("shape").values(), Values::I64(&[5, 4]));

    let mut writer = PairWriter::npz(Output::create(&folder.path().join("b.npz")).unwrap(), [5, 4]).unwrap();
    assert!(writer.write(&[2, 1], &[0, 0], &[1.0, 1.0]).unwrap_err().to_string().contains("out of order"));
}

fn as_text<const N: usize>(format: TableFormat, columns: [(&str, ArrayRef); N]) -> String {
    let (file, batch) =
        (tempfile::NamedTempFile::new().unwrap(), RecordBatch::try_from_iter(columns).unwrap());
    let mut writer =
        TableWriter::new(Output::create(file.path()).unwrap(), format, batch.schema(), None).unwrap();
    writer.write(&batch.slice(1, batch.num_rows() - 1)).unwrap();
    writer.finish().unwrap().commit().unwrap();
    fs::read_to_string(file).unwrap()
}

#[test]
fn json_lines_hold_each_kind_of_value() {
    let lists = [Some(vec![Some(9)]), Some(vec![Some(1), None]), None];
    let pairs = [[0, 0], [1, 2], [3, 4]].map(|pair| Some(pair.map(Some)));
    let flags: ArrayRef = Arc::new(BooleanArray::from(vec![None, Some(true), None]));
    let columns: [(_, ArrayRef); 6] = [
        ("a\"b", Arc::new(LargeStringArray::from(vec!["", "é\"\\\n\t", "007"]))),
        ("x", Arc::new(Float64Array::from(vec![0.0, 1e-30, f64::NEG_INFINITY]))),
        ("day", Arc::new(Date32Array::from(vec![None, Some(1), None]))),
        ("list", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists))),
        ("pair", Arc::new(FixedSizeListArray::from_iter_primitive::<Int32Type, _, _>(pairs, 2))),
        ("in", Arc::new(StructArray::try_from(vec![("on", flags)]).unwrap())),
    ];
    let lines = [
        r#"{"a\"b":"é\"\\\n\u0009","x":1e-30,"day":"1970-01-02","list":[1,null],"pair":[1,2],"in":{"on":true}}"#,
        r#"{"a\"b":"007","x":"-inf","day":null,"list":null,"pair":[3,4],"in":{"on":null}}"#,
    ];
    assert_eq!(as_text(TableFormat::JsonLines, columns), lines.join("\n") + "\n");
}

#[test]
fn formulas_are_escaped_and_numbers_are_not() {
    let text = |format, cell| {
        let text = as_text(format, [("h", Arc::new(StringArray::from(vec!["", cell])) as ArrayRef)]);
        text[2..text.len() - 1].to_owned()
    };
    let formulas = ["=1+1", " @a", "+a", "-2+3", "-A1", "\u{a0}=1", "\u{feff}=1", "＝1", "-1+cmd|' /C a'!A0"];
    for cell in formulas {
        assert_eq!(text(TableFormat::Csv, cell), format!("'{cell}"));
        assert_eq!(text(TableFormat::VerbatimCsv, cell), cell);
    }
    for cell in
        ["-1.5", "-1.5e-3", "+7", "+1 555 0100", "+1 (555) 010-0100", "-", "-inf", "-12:30:05", "a=b", "a;-1"]
    {
        assert_eq!(text(TableFormat::Csv, cell), cell);
    }
    for (cell, written) in [
        ("-1,5", "\"-1,5\""),
        ("+a,b", "\"'+a,b\""),
        ("\t=1", "\t'=1"),
        ("\r=1", "\"\r'=1\""),
        ("a;=1+1;@SUM(1)", "a;'=1+1;'@SUM(1)"),
        ("a\n=1\n- an item (b)", "\"a\n'=1\n- an item (b)\""),
    ] {
        assert_eq!(text(TableFormat::Csv, cell), written);
    }
    let columns: [(_, ArrayRef); 2] = [
        ("=h", Arc::new(Float64Array::from(vec![0.0, f64::NEG_INFINITY]))),
        ("d", Arc::new(DurationSecondArray::from(vec![0, -1]))),
    ];
    assert_eq!(as_text(TableFormat::Csv, columns), "'=h,d\n-inf,-PT1S\n");
}

#[test]
fn escaped_cells_are_counted() {
    let cells: ArrayRef = Arc::new(StringArray::from_iter_values(["=1", "1"].repeat(100_000)));
    let batch = RecordBatch::try_from_iter([("@h", cells)]).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    let output = Output::create(file.path()).unwrap();
    let mut writer = TableWriter::new(output, TableFormat::Csv, batch.schema(), Some(3)).unwrap();
    writer.write(&batch).unwrap();
    assert_eq!(writer.escaped(), 100_001);
}

#[test]
fn an_unknown_extension_is_refused() {
    for (name, words) in [("a.csv.bz2", ".csv, .jsonl"), ("a.npy.gz", "only CSV and JSON Lines")] {
        assert!(Format::from_path(Path::new(name)).unwrap_err().to_string().contains(words));
    }
}

#[test]
fn an_abandoned_output_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("old"), "before").unwrap();
    for name in ["old", "new"] {
        Output::create(&folder.path().join(name)).unwrap().write_all(b"after").unwrap();
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    assert_eq!(fs::read(folder.path().join("old")).unwrap(), b"before");
}

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};

    use super::*;

    fn replace(path: &Path) {
        let mut output = Output::create(path).unwrap();
        output.write_all(b"after").unwrap();
        output.commit().unwrap();
    }

    #[test]
    fn permissions_are_ordinary_or_kept() {
        let folder = tempfile::tempdir().unwrap();
        let (ours, plain) = (folder.path().join("ours"), folder.path().join("plain"));
        let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
        fs::write(&plain, "").unwrap();
        replace(&ours);
        assert_eq!(mode(&ours), mode(&plain));
        fs::set_permissions(&ours, fs::Permissions::from_mode(0o640)).unwrap();
        replace(&ours);
        assert_eq!(mode(&ours), 0o640);
    }

    #[test]
    fn a_link_is_written_through() {
        let folder = tempfile::tempdir().unwrap();
        let link = folder.path().join("link");
        symlink("target", &link).unwrap();
        for _ in ["dangling", "live"] {
            replace(&link);
            assert!(link.is_symlink());
            assert_eq!(fs::read(folder.path().join("target")).unwrap(), b"after");
        }
    }

    #[test]
    fn a_pipe_is_not_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let pipe = folder.path().join("pipe");
        assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        std::thread::scope(|scope| {
            let reader = scope.spawn(|| fs::read(&pipe).unwrap());
            replace(&pipe);
            assert_eq!(reader.join().unwrap(), b"after");
        });
        assert!(fs::metadata(&pipe).unwrap().file_type().is_fifo());
    }
}
