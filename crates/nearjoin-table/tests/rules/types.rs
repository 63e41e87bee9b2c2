//! The types that columns of text get.

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, LargeStringArray, ListArray};
use arrow_schema::{DataType, TimeUnit};
use nearjoin_io::{Input, ReadOptions, to_text};
use nearjoin_table::typed_column;

use crate::{column, csv};

/// The type of the column `v`, and its values as CSV would have them.
fn typed(input: &Input) -> (DataType, String) {
    let (field, values) = typed_column(&input.open().unwrap(), "v", "--select", false).unwrap();
    assert_eq!(field.data_type(), values.data_type());
    let lists = |lists: &ListArray| -> LargeStringArray {
        let items = |list: ArrayRef| to_text(&list).unwrap();
        let list = |items: LargeStringArray| {
            items.iter().map(|item| item.unwrap_or("null")).collect::<Vec<_>>().join(",")
        };
        lists.iter().map(|row| Some(format!("[{}]", list(items(row?))))).collect()
    };
    let text = values.as_list_opt().map_or_else(|| to_text(&values).unwrap(), lists);
    let cells: Vec<_> = text.iter().map(Option::unwrap_or_default).collect();
    (values.data_type().clone(), cells.join("|"))
}

#[test]
fn a_column_gets_the_type_that_every_cell_has() {
    use DataType::{Boolean, Date32, Float64, Int64, Time64, Timestamp, UInt64};
    let time = |unit| Timestamp(unit, None);
    let zoned = Timestamp(TimeUnit::Microsecond, Some("UTC".into()));
    let list = |item| DataType::new_list(item, true);
    for (cells, data_type, values) in [
        ("9|100||-3|0", Int64, "9|100||-3|0"),
        ("9007199254740993|-9223372036854775808", Int64, "9007199254740993|-9223372036854775808"),
        ("1|18446744073709551615", UInt64, "1|18446744073709551615"),
        ("1|2.5|-0.25|.75", Float64, "1.0|2.5|-0.25|0.75"),
        ("−3|4", Int64, "-3|4"),
        ("1.0|2.0", Float64, "1.0|2.0"),
        ("1.10|2.50|1.10", Float64, "1.1|2.5|1.1"),
        ("1e+05|2.5E-3|7", Float64, "100000.0|0.0025|7.0"),
        ("0.30000000000000004|0.10000000000000001", Float64, "0.30000000000000004|0.1"),
        ("1.000000000000000056e-01|2.500000000000000000e+00", Float64, "0.1|2.5"),
        ("1.5|NaN|inf|-Infinity", Float64, "1.5|NaN|inf|-inf"),
        ("true|false|", Boolean, "true|false|"),
        ("TRUE|False", Boolean, "true|false"),
        ("2024-01-31|9999-12-31|0001-01-01", Date32, "2024-01-31|9999-12-31|0001-01-01"),
        (
            "2024-01-31|9999-12-31 12:00:00.25",
            time(TimeUnit::Microsecond),
            "2024-01-31T00:00:00|9999-12-31T12:00:00.25",
        ),
        ("2024-01-31T12:00:00.000000001", time(TimeUnit::Nanosecond), "2024-01-31T12:00:00.000000001"),
        (
            "2024-01-31T12:00:00Z|2024-01-31 12:00:00+01:00",
            zoned,
            "2024-01-31T12:00:00Z|2024-01-31T11:00:00Z",
        ),
        ("09:30:00|23:59:59.5", Time64(TimeUnit::Microsecond), "09:30:00|23:59:59.5"),
        ("[1, 2]|[]||[3, null]", list(Int64), "[1,2]|[]||[3,null]"),
        ("[0.   0.25]|[1, 2.5]", list(Float64), "[0.0,0.25]|[1.0,2.5]"),
    ] {
        assert_eq!(typed(&column(cells).1), (data_type, values.to_owned()), "{cells}");
    }
}

#[test]
fn text_stays_where_a_type_would_lose_something() {
    for cells in [
        "",
        "1|a",
        "1|NA",
        "7|007",
        "00.5",
        "+1|+2",
        "1E5|2E3",
        "1,000",
        "18446744073709551616",
        "-1|18446744073709551615",
        "0.5|9007199254740993",
        "0.12345678901234567890123",
        "1.0e999",
        "1.0e-999",
        "1.1|1.10",
        "1|1.0",
        "100000|1e+05",
        "-0|-0.0",
        "-3|−3",
        "0.0|-0.0|0.00",
        "0.5|.5",
        "1.5e+01|1.5E+01",
        "1.5e+01|1.5e+1",
        "1.5e+01|0.2e+02|2.0e+01",
        "Nan|Infinity",
        "true|TRUE",
        "true|truE",
        "true|1",
        "2023-02-29",
        "01/02/2024",
        "2024-01-31|2024-01-31T00:00:00",
        "2024-01-31 12:00:00|2024-01-31T12:00:00",
        "2024-01-31T12:00:00|2024-01-31T13:00:00Z",
        "2024-01-31T12:00:00Z|2024-01-31T13:00:00+01:00",
        "9999-12-31T12:00:00.000000001",
        "3:16|12:30",
        "12:30",
        "[1, 007]",
        "[\"1\", \"2\"]",
        "[1, 2]|3",
        "[0. ... 1.]",
        "[a]",
    ] {
        assert_eq!(typed(&column(cells).1), (DataType::LargeUtf8, cells.to_owned()), "{cells}");
    }
}

#[test]
fn the_last_cell_of_a_long_file_has_a_say() {
    let numbers: String = (0..150_000).map(|row| format!("{row}\n")).collect();
    for (last, data_type) in [
        ("-1", DataType::Int64),
        ("0.5", DataType::Float64),
        ("7.0", DataType::LargeUtf8),
        ("007", DataType::LargeUtf8),
    ] {
        let (_folder, input) = csv(&format!("v\n{numbers}{last}\n"), ReadOptions::default());
        assert_eq!(typed(&input).0, data_type, "{last}");
    }
}

#[test]
fn numbers_may_have_decimal_commas() {
    let (_folder, input) = csv("v;w\n1,5;1\n-2;2\n", ReadOptions::default());
    assert_eq!(typed(&input), (DataType::Float64, "1.5|-2.0".to_owned()));
}
