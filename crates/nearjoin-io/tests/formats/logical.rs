//! What goes in comes out: logical types, metadata and dictionaries.

use std::collections::HashMap;
use std::fs;
use std::sync::Arc;

use arrow_array::builder::{Int32Builder, MapBuilder, StringBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::*;
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field, Schema, TimeUnit};
use bytes::Bytes;
use nearjoin_io::{Input, Output, ReadOptions, Result, TableFormat, TableWriter, UNIT, to_text_of};
use parquet::arrow::ArrowWriter;
use parquet::basic::{ConvertedType, LogicalType};
use parquet::data_type::{ByteArrayType, Int96, Int96Type};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use crate::tables::{show, write, write_with};

struct Column(Field, ArrayRef);

fn column(name: &str, array: impl Array + 'static) -> Column {
    Column(Field::new(name, array.data_type().clone(), true), Arc::new(array))
}

impl Column {
    fn with(mut self, key: &str, value: &str) -> Self {
        self.0.metadata_mut().insert(key, value);
        self
    }

    fn extended(self, name: &str, parameters: &str) -> Self {
        self.with("ARROW:extension:name", name).with("ARROW:extension:metadata", parameters)
    }

    /// Each value in a list of its own.
    fn listed(self) -> Self {
        let offsets = OffsetBuffer::from_lengths(vec![1; self.1.len()]);
        column(&format!("{}s", self.0.name()), ListArray::new(self.0.into(), offsets, self.1, None))
    }
}

fn table(columns: impl IntoIterator<Item = Column>, metadata: &[(&str, &str)]) -> RecordBatch {
    let (fields, arrays): (Vec<_>, _) =
        columns.into_iter().map(|Column(field, array)| (field, array)).unzip();
    let metadata: HashMap<_, _> = metadata.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    RecordBatch::try_new(Schema::new_with_metadata(fields, metadata).into(), arrays).unwrap()
}

/// These columns, or all, in their stored types.
fn read_with(bytes: &[u8], columns: Option<&[usize]>, options: ReadOptions) -> Result<Vec<RecordBatch>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    let table = Input::file(&file, options).open()?;
    let columns = columns.map_or_else(|| (0..table.fields().len()).collect(), <[usize]>::to_vec);
    let schema = Schema::new_with_metadata(table.stored_fields().to_vec(), table.metadata());
    let schema = Arc::new(schema.project(&columns).unwrap());
    let parts = table.read_stored(&columns)?.map(|part| {
        let part = part?;
        let arrays = columns.iter().map(|&column| part.column(column).clone()).collect();
        Ok(RecordBatch::try_new(schema.clone(), arrays).unwrap())
    });
    parts.collect()
}

fn read(bytes: &[u8]) -> RecordBatch {
    read_with(bytes, None, ReadOptions::default()).unwrap().remove(0)
}

fn footer(bytes: &[u8]) -> ParquetMetaData {
    ParquetMetaDataReader::new().parse_and_finish(&Bytes::copy_from_slice(bytes)).unwrap()
}

/// A Parquet file with no Arrow schema, and one column.
fn foreign<T: parquet::data_type::DataType>(column: &str, values: &[T::T]) -> Vec<u8> {
    let schema = parse_message_type(&format!("message m {{ {column} }}")).unwrap();
    let mut file = SerializedFileWriter::new(Vec::new(), schema.into(), Default::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    let mut writer = group.next_column().unwrap().unwrap();
    let (defined, repeated) = (vec![1; values.len()], vec![0; values.len()]);
    writer.typed::<T>().write_batch(values, Some(&defined), Some(&repeated)).unwrap();
    writer.close().unwrap();
    group.close().unwrap();
    file.into_inner().unwrap()
}

fn text(batch: &RecordBatch, format: TableFormat) -> String {
    String::from_utf8(write(batch, format)).unwrap()
}

fn intervals(months: i32, days: i32, nanoseconds: i64) -> Column {
    column(
        "span",
        IntervalMonthDayNanoArray::from(vec![
            Some(IntervalMonthDayNano::new(months, days, nanoseconds)),
            None,
        ]),
    )
}

fn uuids() -> Column {
    let bytes = [Some(std::array::from_fn::<u8, 16, _>(|place| 17 * place as u8)), None];
    column("id", FixedSizeBinaryArray::try_from_sparse_iter_with_size(bytes.into_iter(), 16).unwrap())
        .extended("arrow.uuid", "")
}

fn documents() -> Column {
    column("doc", StringArray::from(vec!["{\"a\":\n1}", "no JSON"])).extended("arrow.json", "")
}

fn zoned() -> Column {
    column("time", Time64MicrosecondArray::from(vec![Some(1_500_000), None])).with("adjusted_to_utc", "")
}

#[test]
fn logical_types_and_metadata_survive() {
    let columns = || [intervals(14, 3, 5_250_000_000), uuids(), documents(), zoned()];
    let batch = table(columns().into_iter().chain(columns().map(Column::listed)), &[("geo", "{}")]);
    assert_eq!(read(&write(&batch, TableFormat::Arrow)), batch);
    let file = write(&batch, TableFormat::Parquet);
    assert_eq!(read(&file), batch);
    let footer = footer(&file);
    let pairs = footer.file_metadata().key_value_metadata().unwrap();
    assert!(pairs.iter().any(|pair| pair.key == "geo" && pair.value.as_deref() == Some("{}")));
    for leaves in footer.file_metadata().schema_descr().columns().chunks(4) {
        assert_eq!(leaves[0].converted_type(), ConvertedType::INTERVAL);
        assert_eq!(leaves[1].logical_type_ref(), Some(&LogicalType::Uuid));
        assert_eq!(leaves[2].logical_type_ref(), Some(&LogicalType::Json));
        assert!(
            matches!(leaves[3].logical_type_ref(), Some(LogicalType::Time(time)) if time.is_adjusted_to_u_t_c)
        );
    }
}

#[test]
fn annotations_that_arrow_lacks_survive() {
    for annotation in ["GEOMETRY", "GEOGRAPHY", "BSON", "JSON"] {
        let before = foreign::<ByteArrayType>(&format!("optional binary g ({annotation});"), &["1".into()]);
        let after = write(&read(&before), TableFormat::Parquet);
        let [before, after] =
            [before, after].map(|file| footer(&file).file_metadata().schema_descr().column(0));
        assert_eq!(before.logical_type_ref(), after.logical_type_ref());
    }
    let names = read(&foreign::<ByteArrayType>("optional binary e (ENUM);", &["é".into()]));
    assert_eq!(names.column(0).as_string::<i32>().value(0), "é");
    let times = foreign::<parquet::data_type::Int64Type>("optional int64 t (TIME(MICROS,true));", &[0]);
    assert_eq!(text(&read(&times), TableFormat::Csv), "t\n00:00:00Z\n");
}

#[test]
fn an_interval_that_parquet_lacks_is_refused() {
    let hours = 3_600_000_000_000;
    for (column, phrase) in [
        (intervals(-1, 0, 0), "\"span\" has an interval with a negative part"),
        (intervals(0, 0, 1).listed(), "\"spans\" has an interval with a fraction"),
        (intervals(0, 0, 1194 * hours), "1,193 hours"),
    ] {
        let (batch, file) = (table([column], &[]), tempfile::NamedTempFile::new().unwrap());
        let output = Output::create(file.path()).unwrap();
        let mut writer = TableWriter::new(output, TableFormat::Parquet, batch.schema(), None).unwrap();
        let message = writer.write(&batch).unwrap_err().to_string();
        assert!(message.contains(phrase), "{message}");
    }
}

#[test]
fn times_in_seconds_stay_times_when_nested() {
    let batch =
        table([column("t", TimestampSecondArray::from(vec![61]).with_timezone("Europe/Oslo")).listed()], &[]);
    let back = read(&write(&batch, TableFormat::Parquet));
    let items = back.column(0).as_list::<i32>().values();
    assert_eq!(*items.data_type(), DataType::Timestamp(TimeUnit::Millisecond, Some("Europe/Oslo".into())));
    assert_eq!(show(items), "1970-01-01T00:01:01Z");
}

#[test]
fn old_times_keep_their_years_or_their_nanoseconds() {
    let time = |day, nanoseconds| Int96::from(vec![nanoseconds, 0, day]);
    let (first, last, fine) = (time(1_721_426, 0), time(5_373_484, 1000), time(2_440_588, 1));
    let csv = |column, times: &[Int96]| text(&read(&foreign::<Int96Type>(column, times)), TableFormat::Csv);
    assert_eq!(
        csv("optional int96 t;", &[first, last]),
        "t\n0001-01-01T00:00:00\n9999-12-31T00:00:00.000001\n"
    );
    assert_eq!(csv("optional int96 t;", &[fine]), "t\n1970-01-01T00:00:00.000000001\n");
    let list = "required group t (LIST) { repeated group list { required int96 element; } }";
    for list in [list, "repeated int96 t;"] {
        assert_eq!(csv(list, &[first]), "t\n\"[\"\"0001-01-01T00:00:00\"\"]\"\n");
    }
    let both = foreign::<Int96Type>("optional int96 t;", &[last, fine]);
    let message = read_with(&both, None, ReadOptions::default()).unwrap_err().to_string();
    assert!(message.contains("\"t\" has both nanoseconds and years"), "{message}");
}

#[test]
fn categories_keep_their_order_and_the_unused_ones() {
    let mut random = fastrand::Rng::with_seed(3);
    for count in [1, 3, 300] {
        let names: ArrayRef =
            Arc::new(StringArray::from_iter_values((0..count).rev().map(|name| name.to_string())));
        // The first row groups have only nulls.
        let keys =
            (0..150_000).map(|row| (row > 70_000 && random.bool()).then(|| random.i16(count / 2..count)));
        let Column(field, array) =
            column("c", DictionaryArray::new(keys.collect::<Int16Array>(), names.clone()));
        let batch = table([Column(field.with_dict_is_ordered(true), array)], &[]);
        let file = write_with(&batch, TableFormat::Parquet, 2, Some(0));
        assert!(footer(&file).num_row_groups() > 2);
        let mut start = 0;
        for part in read_with(&file, None, ReadOptions::default()).unwrap() {
            assert_eq!(part.schema().field(0).dict_is_ordered(), Some(true));
            assert_eq!(part.column(0).as_any_dictionary().values(), &names);
            assert!(part == batch.slice(start, part.num_rows()));
            start += part.num_rows();
        }
        assert_eq!(start, batch.num_rows());
    }
}

#[test]
fn nested_categories_keep_their_order_too() {
    let names: ArrayRef = Arc::new(StringArray::from(vec!["low", "mid", "high"]));
    let grades =
        column("grade", DictionaryArray::new(Int8Array::from(vec![Some(2), None, Some(0)]), names.clone()));
    let members = table([column("n", Int8Array::from(vec![1, 2, 3])), grades], &[]);
    let batch = table([column("item", StructArray::from(members)).listed()], &[]);
    let back = read(&write(&batch, TableFormat::Parquet));
    assert_eq!(back, batch);
    assert_eq!(
        back.column(0).as_list::<i32>().values().as_struct().column(1).as_any_dictionary().values(),
        &names
    );
}

#[test]
fn an_embedding_in_csv_reads_back() {
    let lists = [Some([Some(1.0), Some(2.5)]), None, Some([Some(-0.5), None])];
    let ids = column("id", Int8Array::from(vec![1, 2, 3]));
    let batch = table([ids, column("e", ListArray::from_iter_primitive::<Float32Type, _, _>(lists))], &[]);
    let points = crate::read("a.csv", write(&batch, TableFormat::Csv), "e").unwrap();
    assert_eq!(crate::show(&points), "1 2.5; NaN NaN; -0.5 NaN");
}

#[test]
fn a_named_range_index_is_a_column() {
    let numbers = || [column("n", Int32Array::from_iter_values(0..140_000))];
    let index = |name, stop| {
        format!(
            r#"{{"index_columns":[{{"kind":"range","name":{name},"start":10,"stop":{stop},"step":-2}}]}}"#
        )
    };
    for format in [TableFormat::Parquet, TableFormat::Arrow] {
        let file = |name, stop| write(&table(numbers(), &[("pandas", &index(name, stop))]), format);
        let parts = read_with(&file("\"key\"", -279_990), Some(&[1]), ReadOptions::default()).unwrap();
        let keys = parts.iter().flat_map(|part| part["key"].as_primitive::<Int64Type>().values().to_vec());
        assert!(keys.eq((0..140_000).map(|row| 10 - 2 * row)));
        for (name, stop) in [("null", -279_990), ("\"n\"", -279_990), ("\"key\"", 0)] {
            assert_eq!(read(&file(name, stop)).num_columns(), 1);
        }
    }
}

#[test]
fn astropy_gives_units_and_masks() {
    let columns =
        [column("d", Int32Array::from(vec![1, 2])), column("d.mask", BooleanArray::from(vec![false, true]))];
    let batch = table(columns, &[("table_meta_yaml", "datatype:\n- {name: d, unit: km, datatype: int32}")]);
    let part = read_with(&write(&batch, TableFormat::Parquet), Some(&[0]), ReadOptions::default())
        .unwrap()
        .remove(0);
    assert_eq!(part.schema().field(0).metadata()[UNIT], "km");
    assert_eq!(show(part.column(0)), "1|-");
}

#[test]
fn text_shows_what_values_mean() {
    let mut maps = MapBuilder::new(None, StringBuilder::new(), Int32Builder::new());
    maps.keys().append_value("k");
    maps.values().append_value(1);
    [true, false].into_iter().try_for_each(|is_valid| maps.append(is_valid)).unwrap();
    let ends = [column("left", Int8Array::from(vec![0, 1])), column("right", Int8Array::from(vec![1, 2]))];
    let runs = RunArray::<Int32Type>::try_new(&Int32Array::from(vec![2]), &Int8Array::from(vec![7])).unwrap();
    let floats = [Some([Some(1.0), Some(2.5)]), None];
    let cases = [
        (uuids(), "00112233-4455-6677-8899-aabbccddeeff\n", r#""00112233-4455-6677-8899-aabbccddeeff" null"#),
        (documents(), "\"{\"\"a\"\":\n1}\"\nno JSON", r#"{"a": 1} "no JSON""#),
        (zoned(), "00:00:01.5Z\n", r#""00:00:01.5Z" null"#),
        (intervals(14, -3, 5_250_000_000), "P14M-3DT5.25S\n", r#""P14M-3DT5.25S" null"#),
        (column("b", Int8Array::from(vec![2, 0])).extended("arrow.bool8", ""), "true\nfalse", "true false"),
        (column("m", maps.finish()), "\"{\"\"k\"\":1}\"\n", r#"{"k":1} null"#),
        (column("r", runs), "7\n7", "7 7"),
        (column("v", BinaryViewArray::from_iter_values([b"a", b"\0"])), "a\n\\x00", r#""a" "\\x00""#),
        (column("d", DictionaryArray::<Int8Type>::from_iter([None::<&str>, None])), "\n", "null null"),
        (
            column("e", ListArray::from_iter_primitive::<Float32Type, _, _>(floats)),
            "\"[1.0,2.5]\"\n",
            "[1.0,2.5] null",
        ),
        (
            column("i", StructArray::from(table(ends, &[])))
                .extended("pandas.interval", r#"{"closed":"right"}"#),
            "\"(0, 1]\"\n\"(1, 2]\"",
            r#""(0, 1]" "(1, 2]""#,
        ),
    ];
    for (Column(field, array), csv, json) in cases {
        let batch = table([Column(field.with_name("c"), array)], &[]);
        assert_eq!(text(&batch, TableFormat::Csv), format!("c\n{csv}\n"));
        let lines = text(&batch, TableFormat::JsonLines);
        assert_eq!(lines.lines().map(|line| &line[5..line.len() - 1]).collect::<Vec<_>>().join(" "), json);
    }
}

#[test]
fn periods_print_as_in_pandas() {
    let periods = |frequency, number| {
        column("p", Int64Array::from(vec![number]))
            .extended("pandas.period", &format!(r#"{{"freq":"{frequency}"}}"#))
    };
    for (frequency, number, expected) in [
        ("M", 648, "2024-01"),
        ("2M", -1, "1969-12"),
        ("Y-DEC", 54, "2024"),
        ("Q-JAN", 219, "2024Q4"),
        ("W-SUN", 2823, "2024-01-29/2024-02-04"),
        ("W-WED", 2822, "2024-01-25/2024-01-31"),
        ("B", 2, "1970-01-05"),
        ("D", 19_753, "2024-01-31"),
        ("h", 25, "1970-01-02 01:00"),
        ("ms", -1000, "1969-12-31 23:59:59.000"),
    ] {
        let Column(field, array) = periods(frequency, number);
        assert_eq!(to_text_of(&field, &array).unwrap().value(0), expected);
    }
    for unknown in [periods("fortnight", 0), column("p", Int8Array::from(vec![0])).extended("fortnight", "")]
    {
        let writer =
            TableWriter::new(Output::stdout(), TableFormat::Csv, table([unknown], &[]).schema(), None);
        assert!(writer.err().unwrap().to_string().contains("fortnight"));
    }
}

fn long_table() -> RecordBatch {
    let rows = 0..300_000i64;
    let columns = [
        column("n", Int64Array::from_iter_values(rows.clone())),
        column(
            "few",
            StringArray::from_iter_values(rows.clone().map(|row| ["a", "-b", ""][row as usize % 3])),
        ),
        column("x", Float64Array::from_iter(rows.map(|row| (row % 7 > 0).then_some(row as f64 / 3.0)))),
    ];
    table(columns, &[])
}

#[test]
fn threads_and_room_change_nothing() {
    let batch = long_table();
    let csv = write_with(&batch, TableFormat::Csv, 1, None);
    assert!(csv == write_with(&batch, TableFormat::Csv, 5, Some(100_000)));
    let file = write_with(&batch, TableFormat::Parquet, 1, Some(4 << 20));
    assert!(file == write_with(&batch, TableFormat::Parquet, 5, Some(4 << 20)));
    let footer = footer(&file);
    let chunks = footer.row_group(0).columns().iter();
    assert!(chunks.map(|chunk| chunk.dictionary_page_offset().is_some()).eq([false, true, false]));
    for (threads, room) in [(1, None), (2, None), (7, None), (7, Some(20 << 20))] {
        let parts =
            read_with(&file, None, ReadOptions { threads: Some(threads), room, ..Default::default() })
                .unwrap();
        assert!(arrow_select::concat::concat_batches(&batch.schema(), &parts).unwrap() == batch);
    }
}

#[test]
fn damage_is_reported_from_another_thread() {
    let batch = long_table();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    let mut file = writer.into_inner().unwrap();
    let start = footer(&file).row_group(0).column(2).data_page_offset() as usize;
    file[start..start + 100].fill(0xff);
    let error = read_with(&file, None, ReadOptions { threads: Some(3), ..Default::default() }).unwrap_err();
    assert!(error.to_string().contains("damaged"));
}

#[cfg(unix)]
#[test]
fn a_closed_pipe_is_reported_as_one() {
    let batch = long_table();
    for format in [TableFormat::Csv, TableFormat::Parquet] {
        for rows in [1, batch.num_rows()] {
            let folder = tempfile::tempdir().unwrap();
            let pipe = folder.path().join("pipe");
            assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
            let reader = fs::File::options().read(true).write(true).open(&pipe).unwrap();
            let mut writer =
                TableWriter::new(Output::create(&pipe).unwrap(), format, batch.schema(), Some(3)).unwrap();
            drop(reader);
            let outcome = writer.write(&batch.slice(0, rows)).and_then(|()| writer.finish());
            assert_eq!(outcome.unwrap_err().kind(), std::io::ErrorKind::BrokenPipe);
        }
    }
}
