//! JSON Lines and arrays of objects.

use std::fs;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use nearjoin_io::{Content, Error, Input, Origin, ReadOptions, Result, TableFile, to_text};
use tempfile::TempDir;

use crate::{assert_refused, gzip, read, show, utf16};

/// With `NA` and `-999` as null.
fn open(bytes: impl AsRef<[u8]>) -> Result<(TempDir, TableFile)> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.json");
    fs::write(&path, bytes).unwrap();
    let options = ReadOptions { nulls: vec!["NA".into(), "-999".into()], ..ReadOptions::default() };
    Ok((folder, Input::file(path, options).open()?))
}

/// The values of a column, with `-` for null.
pub fn cells(array: &ArrayRef) -> Vec<String> {
    let cell = |row| match array.data_type() {
        _ if array.logical_nulls().is_some_and(|nulls| nulls.is_null(row)) => "-".into(),
        DataType::List(_) => format!("[{}]", cells(&array.as_list::<i32>().value(row)).join(" ")),
        DataType::LargeList(_) => format!("[{}]", cells(&array.as_list::<i64>().value(row)).join(" ")),
        DataType::FixedSizeList(..) => {
            format!("[{}]", cells(&array.as_fixed_size_list().value(row)).join(" "))
        }
        DataType::Struct(_) => {
            let members = array.as_struct().columns().iter().flat_map(|member| cells(&member.slice(row, 1)));
            format!("{{{}}}", members.collect::<Vec<_>>().join(" "))
        }
        _ => to_text(&array.slice(row, 1)).unwrap().value(0).into(),
    };
    (0..array.len()).map(cell).collect()
}

/// A line for each column: its name, type and values.
pub fn table(file: TableFile) -> Result<String> {
    let heads: Vec<_> = (0..file.fields().len())
        .map(|column| match (&file.fields()[column], file.origin(column)) {
            (field, Origin::Typed) => {
                let data_type = field.data_type().to_string();
                format!("{} {}", field.name(), field.extension_type_name().unwrap_or(&data_type))
            }
            (field, origin) => format!("{} {origin:?}", field.name()),
        })
        .collect();
    let part = file.read(&(0..heads.len()).collect::<Vec<_>>())?.whole()?;
    let lines =
        heads.iter().enumerate().map(|(at, head)| format!("{head}: {}", cells(part.column(at)).join("|")));
    Ok(lines.collect::<Vec<_>>().join("\n"))
}

fn table_of(bytes: impl AsRef<[u8]>) -> Result<String> {
    let (_folder, file) = open(bytes)?;
    table(file)
}

/// The type and values of a column with these values, which are parted by `|`.
fn column(values: &str) -> String {
    let text: String = values.split('|').map(|value| format!("{{\"v\": {value}}}\n")).collect();
    table_of(text).unwrap()[2..].into()
}

#[test]
fn values_keep_their_types() {
    for (values, expected) in [
        ("9|100|null|-9223372036854775808", "Int64: 9|100|-|-9223372036854775808"),
        ("1|18446744073709551615", "UInt64: 1|18446744073709551615"),
        ("1|2.5|-1E-3|9007199254740992|0e999", "Float64: 1.0|2.5|-0.001|9007199254740992.0|0.0"),
        ("true|false|null", "Boolean: true|false|-"),
        (r#""007"|"123"|""|"\u00e9\ud83d\ude00\"}""#, "Quoted: 007|123||é😀\"}"),
        ("null|null", "Null: -|-"),
        ("[1, 2.5]|[]|null|[null]", "LargeList(Float64): [1.0 2.5]|[]|-|[-]"),
        ("[]", "LargeList(Null): []"),
        (
            r#"{"a": 1}|null|{}|{"b": [["x"]], "a": 2}"#,
            r#"Struct("a": Int64, "b": LargeList(LargeList(LargeUtf8))): {1 -}|-|{- -}|{2 [[x]]}"#,
        ),
        ("NaN|Infinity|-Infinity|1", "Float64: NaN|inf|-inf|1.0"),
        (r#"["NaN", "inf"]|["-inf", 1]"#, "LargeList(Float64): [NaN inf]|[-inf 1.0]"),
        (r#""NaN"|"inf""#, "Quoted: NaN|inf"),
        (r#"7|"7"|45.40|"x""#, "Quoted: 7|7|45.40|x"),
        (r#"1|"NA"|-999"#, "Int64: 1|-|-"),
        (r#"[0.5, "NA", -999]"#, "LargeList(Float64): [0.5 - -]"),
    ] {
        assert_eq!(column(values), expected);
    }
}

#[test]
fn what_no_type_holds_stays_json() {
    let keys: Vec<_> = (0..=1000).map(|key| format!("{{\"{key}\":0}}")).collect();
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    for values in [
        r#"true|1|"a b"|[1]"#,
        "18446744073709551616",
        "-1|9223372036854775808",
        "0.5|9007199254740993",
        "1e999",
        "1e-999",
        r#"[1,"2"]"#,
        "{}",
        r#"{"a":{}}"#,
        r#"{"a":1,"a":2}"#,
        &keys.join("|"),
        &nested(17),
    ] {
        assert_eq!(column(values), format!("arrow.json: {values}"));
    }
    assert!(column(&nested(16)).starts_with("LargeList"));
    assert_eq!(column("[ true,\n NaN, \" \" ]|null"), "arrow.json: [true,\"NaN\",\" \"]|-");
}

#[test]
fn every_layout_gives_the_same_rows() {
    let lines = "{\"a\":1,\"b\":\"é]\"}\n\n{\"b\":\"\\\\\",\"a\":2}\n";
    let pretty =
        "[\n  {\n    \"a\": 1,\n    \"b\": \"é]\"\n  },\n  {\n    \"b\": \"\\\\\",\n    \"a\": 2\n  }\n]\n";
    let files = [
        lines.into(),
        lines.replace('\n', "").into(),
        pretty.into(),
        pretty.replace([' ', '\n'], "").into(),
        gzip(format!("\u{feff}{}", pretty.replace('\n', "\r\n"))),
        utf16(&format!("\u{feff}{lines}"), u16::to_le_bytes),
    ];
    for file in files {
        assert_eq!(table_of(&file).unwrap(), "a Int64: 1|2\nb Quoted: é]|\\");
        assert_eq!(show(&read("no extension", file, "a").unwrap()), "1; 2");
    }
    assert_eq!(read("a", pretty, "a").unwrap().line(1), Some(6));
}

#[test]
fn one_huge_line_comes_in_parts_with_its_late_key() {
    let row = format!("{{\"n\":1,\"pad\":\"{}\"}},", "x".repeat(100));
    let (_folder, file) = open(format!("[{}{{\"n\":0.5,\"late\":true}}]", row.repeat(200_000))).unwrap();
    assert_eq!(file.expected_rows(), Some(200_001));
    let parts: Vec<_> = file.read(&[0, 2]).unwrap().map(Result::unwrap).collect();
    let last = parts[1].slice(parts[1].rows() - 2..parts[1].rows());
    assert_eq!([cells(last.column(0)), cells(last.column(2))], [["1.0", "0.5"], ["-", "true"]]);
}

#[test]
fn the_first_pass_can_be_cancelled() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "{\"a\":1}\n".repeat(1 << 20)).unwrap();
    let options = ReadOptions { cancelled: Some(Arc::new(|| true)), ..ReadOptions::default() };
    assert!(matches!(Input::file(&file, options).open(), Err(Error::Cancelled)));
}

#[test]
fn strings_may_be_coordinates() {
    let text = "{\"x\":45.4,\"y\":\"NA\",\"s\":\"a\",\"v\":[1,\"NaN\"]}\n{\"x\":\"45.4\",\"y\":\"2\",\"v\":[NaN,0.1]}";
    let (_folder, file) = open(text).unwrap();
    let contents = [Content::Number, Content::Number, Content::Other, Content::List];
    assert_eq!([0, 1, 2, 3].map(|column| file.content(column)), contents);
    assert_eq!(show(&read("a", text, "x,y").unwrap()), "45.4 NaN; 45.4 2");
    assert_eq!(show(&read("a", text, "v").unwrap()), "1 NaN; NaN 0.1");
    assert_refused(read("a", "{\"x\":0.5}\n{\"x\":9007199254740993}", "x"), &["line 2", "beyond 2^53"]);
}

#[test]
fn errors_name_the_line() {
    let good = "{\"a\":1}\n";
    let cut_short = format!("{good}{{\"a\":1\n{}", good.repeat(2_200_000));
    for (text, phrase) in [
        (format!("{good}{{\"a\":"), "line 2: expected a value, but found the end"),
        (format!("{good}{{\"a\":\"x\n{good}"), "line 2: expected a closing quote"),
        (cut_short, "line 2: expected a comma or }"),
        (format!("{good}{{'a':1}}"), "line 2: expected a key in double quotes"),
        (format!("{good}{{\"a\":007}}"), "line 2: expected a value"),
        (format!("{good}{{\"a\":[1,]}}"), "line 2: expected a value"),
        (format!("{good}{{\"a\":\"\\x\"}}"), "line 2: expected a closing quote or an escape"),
        (format!("{good}{{\"b\":\"\\ud83d\"}}"), "line 2: the string"),
        (format!("{good}{{\"a\":1,\"a\":2}}"), "line 2: the key \"a\" comes twice"),
        (format!("{good}{{\"a\":{}}}", "[".repeat(100_000)), "line 2: the row is nested"),
        (format!("{good}{{\"a\":\"{}\"}}", "x".repeat(17 << 20)), "line 2: the object is beyond"),
        (format!("{good}[[1, 2]]"), "line 2: \"[1, 2]]\" is not an object"),
        (format!("[{good},{good}"), "line 3: the file ends before its array is closed"),
        ("[\n{\n\"a\": 1,\n\"b\": yes\n}]".into(), "line 4, in the object that starts on line 2"),
        ("[]".into(), "no keys"),
    ] {
        let message = table_of(text).unwrap_err().to_string();
        assert!(message.contains(phrase), "{phrase:?} is not in {message:?}");
    }
}

/// serde_json is the judge of what is JSON.
#[test]
fn mangled_rows_are_refused_if_they_are_not_json() {
    let row = br#"{"a":[-1.5e+3,0,null],"b":{"c":"x\n\u00e9","d":[{"e":true}]},"f":10}"#;
    let mut random = fastrand::Rng::with_seed(3);
    let mut accepted = 0;
    for _ in 0..2000 {
        let mut mangled = row.to_vec();
        mangled[random.usize(1..row.len() - 1)] = *random.choice(b"\"\\,:[]{ 0.-e\n").unwrap();
        let is_json = serde_json::from_slice::<serde_json::Value>(&mangled).is_ok();
        let outcome = table_of(&mangled);
        assert_eq!(outcome.is_ok(), is_json, "{}: {outcome:?}", mangled.escape_ascii());
        assert!(outcome.is_ok() || outcome.unwrap_err().to_string().contains("line "));
        accepted += usize::from(is_json);
    }
    assert!((100..1900).contains(&accepted));
}
