//! Tables in and out.

use std::fs;
use std::sync::Arc;

use arrow_array::types::Int8Type;
use arrow_array::*;
use arrow_ipc::CompressionType;
use arrow_ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
use arrow_schema::{DataType, Field, Schema, UnionMode};
use nearjoin_io::{Input, Output, Part, ReadOptions, Result, TableFormat, TableWriter, to_text};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use crate::{gzip, npy_file};

/// Reads these columns, or all, with `NA` as null.
fn read(bytes: impl AsRef<[u8]>, columns: Option<&[usize]>) -> Result<Part> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    let table =
        Input::file(&file, ReadOptions { nulls: vec!["NA".into()], ..ReadOptions::default() }).open()?;
    let all: Vec<_> = (0..table.fields().len()).collect();
    table.read(columns.unwrap_or(&all))?.whole()
}

pub fn write(batch: &RecordBatch, format: TableFormat) -> Vec<u8> {
    write_with(batch, format, 3, None)
}

pub fn write_with(batch: &RecordBatch, format: TableFormat, threads: usize, limit: Option<u64>) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out");
    let mut writer =
        TableWriter::new(Output::create(&path).unwrap(), format, batch.schema(), Some(threads)).unwrap();
    writer.limit(limit.unwrap_or(u64::MAX));
    writer.write(batch).unwrap();
    writer.finish().unwrap().commit().unwrap();
    fs::read(path).unwrap()
}

pub fn show(array: &dyn Array) -> String {
    to_text(array).unwrap().iter().map(|cell| cell.unwrap_or("-")).collect::<Vec<_>>().join("|")
}

fn sample() -> RecordBatch {
    let words = [Some("a,\"b\""), None, Some(""), Some("longer than twelve bytes")];
    let columns: [(_, ArrayRef); 4] = [
        ("id", Arc::new(Int64Array::from(vec![Some(i64::MIN), Some(2), None, Some(4)]))),
        ("plain", Arc::new(StringArray::from_iter(words))),
        ("view", Arc::new(StringViewArray::from_iter(words))),
        ("coded", Arc::new(DictionaryArray::<Int8Type>::from_iter(words))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

/// The sample in every format, with every compression.
fn sample_files() -> Vec<Vec<u8>> {
    let batch = sample();
    let mut files = vec![write(&batch, TableFormat::Parquet), write(&batch, TableFormat::Arrow)];
    let codecs = [
        Compression::ZSTD(Default::default()),
        Compression::GZIP(Default::default()),
        Compression::BROTLI(Default::default()),
    ];
    for codec in codecs.into_iter().chain([Compression::LZ4, Compression::LZ4_RAW, Compression::UNCOMPRESSED])
    {
        let properties = WriterProperties::builder().set_compression(codec).build();
        let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
        writer.write(&batch).unwrap();
        files.push(writer.into_inner().unwrap());
    }
    for codec in [None, Some(CompressionType::LZ4_FRAME), Some(CompressionType::ZSTD)] {
        let options = IpcWriteOptions::default().try_with_compression(codec).unwrap();
        let mut file =
            FileWriter::try_new_with_options(Vec::new(), &batch.schema(), options.clone()).unwrap();
        let mut stream = StreamWriter::try_new_with_options(Vec::new(), &batch.schema(), options).unwrap();
        for half in [batch.slice(0, 2), batch.slice(2, 2)] {
            file.write(&half).unwrap();
            stream.write(&half).unwrap();
        }
        files.extend([file.into_inner().unwrap(), stream.into_inner().unwrap()]);
    }
    files.push(
        b"id,plain,view,coded\n-9223372036854775808"
            .iter()
            .copied()
            .chain(
                format!(
                    "{}\n2,,,\n{}\n4{}\n",
                    r#","a,""b""""#.repeat(3),
                    r#","""#.repeat(3),
                    ",longer than twelve bytes".repeat(3)
                )
                .bytes(),
            )
            .collect(),
    );
    files
}

#[test]
fn every_format_gives_the_same_values() {
    for file in sample_files().into_iter().flat_map(|file| [gzip(&file), file]) {
        let part = read(&file, None).unwrap();
        assert_eq!(show(part.column(0)), "-9223372036854775808|2|-|4");
        for column in 1..4 {
            assert_eq!(show(part.column(column)), "a,\"b\"|-||longer than twelve bytes");
        }
        assert_eq!(read(&file, Some(&[3, 0, 3])).unwrap().column(3), part.column(3));
    }
}

#[test]
fn mangled_files_never_panic() {
    let mut random = fastrand::Rng::with_seed(5);
    for file in sample_files() {
        let mut refused = 0;
        for round in 0..400 {
            let mut mangled = file.clone();
            if round % 4 == 0 {
                mangled.truncate(random.usize(..file.len()));
            } else {
                mangled[random.usize(..file.len())] = [0, 0x7f, 0xff, random.u8(..)][random.usize(..4)];
            }
            refused += usize::from(read(mangled, None).is_err());
        }
        assert!(refused > 50);
    }
}

#[test]
fn csv_cells_stay_as_they_are() {
    let text = "\u{feff}a, b \r\n007,\"NA\"\r\n\r\n\"x\"\",\ny\",NA\r\n 1.50 ,\"\"\r\n5\",\r\n";
    let part = read(text, None).unwrap();
    assert_eq!([show(part.column(0)), show(part.column(1))], ["007|x\",\ny| 1.50 |5\"", "NA|-||-"]);
    assert_eq!([0, 1, 2, 3, 4].map(|row| part.line(row)), [Some(2), Some(4), Some(6), Some(7), None]);
    assert_eq!(show(read("k\n\n1\n\n\"\"\n", None).unwrap().column(0)), "-|1|-|");
}

#[test]
fn bad_csv_names_its_line() {
    for (text, phrase) in [
        (&b"a,b\n1,2\n3"[..], "line 3 has 1 field"),
        (b"a,b\n1,\"2\n3,4\n", "line 2: a quote"),
        (b"\xef\xbb\xbfa,b\n\xc3\xa9,\xe9\n", "line 2: \"\u{fffd}\" is not UTF-8"),
        (b"\xff\xfea\0b", "UTF-16"),
        (b"", "empty"),
    ] {
        let message = read(text, None).unwrap_err().to_string();
        assert!(message.contains(phrase), "{message}");
    }
}

#[test]
fn long_tables_come_in_parts_and_keep_their_order() {
    let numbers: ArrayRef = Arc::new(Int32Array::from_iter_values(0..200_000));
    let batch = RecordBatch::try_from_iter([("n", numbers.clone())]).unwrap();
    for format in [TableFormat::Csv, TableFormat::Parquet, TableFormat::Arrow] {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, write(&batch, format)).unwrap();
        let open = || Input::file(&file, Default::default()).open().unwrap();
        assert!(open().expected_rows().unwrap().abs_diff(200_000) < 20_000);
        assert_eq!(open().read(&[0]).unwrap().count(), 2);
        let whole = open().read(&[0]).unwrap().whole().unwrap();
        assert!(show(whole.column(0)) == show(&numbers));
        assert_eq!(whole.line(199_999), (format == TableFormat::Csv).then_some(200_001));
    }
}

#[test]
fn parquet_gets_only_types_that_it_has() {
    let columns: [(_, ArrayRef); 3] = [
        ("instant", Arc::new(TimestampSecondArray::from(vec![61]).with_timezone("UTC"))),
        ("time", Arc::new(Time32SecondArray::from(vec![61]))),
        ("date", Arc::new(Date64Array::from(vec![86_400_000]))),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let part = read(write(&batch, TableFormat::Parquet), None).unwrap();
    for (position, column) in batch.columns().iter().enumerate() {
        assert_ne!(part.column(position).data_type(), column.data_type());
        assert_eq!(show(part.column(position)), show(column));
    }
    let union = Field::new_union("u", [0], [Field::new("n", DataType::Int8, true)], UnionMode::Sparse);
    let writer =
        TableWriter::new(Output::stdout(), TableFormat::Parquet, Schema::new(vec![union]).into(), None);
    assert!(writer.err().unwrap().to_string().contains("Parquet cannot hold"));
}

#[test]
fn typed_columns_and_lists_are_coordinates() {
    let lists = || [Some([1.0, 2.5]), None, Some([3.0, 4.0])].map(|list| list.map(|list| list.map(Some)));
    let decimals = Decimal128Array::from(vec![110, 220, -5]).with_precision_and_scale(9, 2).unwrap();
    let columns: [(_, ArrayRef); 6] = [
        ("id", Arc::new(Int64Array::from(vec![1, 2, (1 << 53) + 1]))),
        ("n", Arc::new(Int32Array::from(vec![Some(16_777_217), None, Some(3)]))),
        ("d", Arc::new(decimals)),
        ("list", Arc::new(ListArray::from_iter_primitive::<types::Float32Type, _, _>(lists()))),
        ("large", Arc::new(LargeListArray::from_iter_primitive::<types::Float32Type, _, _>(lists()))),
        ("fixed", Arc::new(FixedSizeListArray::from_iter_primitive::<types::Float32Type, _, _>(lists(), 2))),
    ];
    for format in [TableFormat::Parquet, TableFormat::Arrow] {
        let file = write(&RecordBatch::try_from_iter(columns.clone()).unwrap(), format);
        let points = |columns| crate::read("a", &file, columns);
        assert_eq!(crate::show(&points("d,n").unwrap()), "1.1 16777217; 2.2 NaN; -0.05 3");
        for table in ["list", "large", "fixed"].map(|name| points(name).unwrap()) {
            assert_eq!((crate::show(&table).as_str(), table.memory()), ("1 2.5; NaN NaN; 3 4", 24));
        }
        assert_eq!(crate::show(&points("list,d").unwrap()), "1 2.5 1.1; NaN NaN 2.2; 3 4 -0.05");
        crate::assert_refused(points("id"), &["row 2, column \"id\""]);
    }
}

#[test]
fn an_array_is_a_table() {
    for (fortran, second) in [(false, "2|4|6"), (true, "4|5|6")] {
        let file = npy_file("|u1", fortran, "(3, 2)", 0, &[1, 2, 3, 4, 5, 6]);
        assert_eq!(show(read(file, Some(&[1])).unwrap().column(1)), second);
    }
}

#[test]
fn typed_values_print_exactly() {
    let decimals =
        |scale| Decimal128Array::from(vec![-5, 0, 12_345]).with_precision_and_scale(9, scale).unwrap();
    let cases: [(&dyn Array, &str); 9] = [
        (&Float32Array::from(vec![0.1, -0.0, f32::NAN]), "0.1|-0.0|NaN"),
        (&decimals(2), "-0.05|0.00|123.45"),
        (&decimals(-1), "-50|0|123450"),
        (&Date32Array::from(vec![-1, 19_782, i32::MAX]), "1969-12-31|2024-02-29|+5881580-07-11"),
        (&TimestampMillisecondArray::from(vec![-500]).with_timezone("Europe/Oslo"), "1969-12-31T23:59:59.5Z"),
        (
            &TimestampNanosecondArray::from(vec![0, i64::MAX]),
            "1970-01-01T00:00:00|2262-04-11T23:47:16.854775807",
        ),
        (&Time32SecondArray::from(vec![3_661]), "01:01:01"),
        (&DurationMillisecondArray::from(vec![-250]), "-PT0.25S"),
        (&LargeBinaryArray::from(vec![&b"a\\\xff"[..]]), "a\\x5C\\xFF"),
    ];
    for (array, text) in cases {
        assert_eq!(show(array), text);
    }
}
