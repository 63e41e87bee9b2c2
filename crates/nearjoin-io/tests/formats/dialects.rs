//! One table, as people, Windows and spreadsheets save it.

use nearjoin_io::{Header, Input, ReadOptions, Table, to_text};

use crate::{assert_refused, gzip, read, read_with, show, utf16, workbook};

const NAMES: [&str; 3] = ["Zürich, \"HB\"", "NA", "Caffè € 1;2|3"];
const ROWS: &str = "47.378 8.54; -22.5 17; 45.4642 9.19";

/// The table with this delimiter and decimal mark, and quotes only where they are needed.
fn sample(delimiter: &str, mark: &str) -> String {
    let quote = |cell: String| {
        if cell.contains(delimiter) || cell.contains('"') {
            format!("\"{}\"", cell.replace('"', "\"\""))
        } else {
            cell
        }
    };
    let rows = NAMES.iter().zip(ROWS.split("; ")).map(|(name, row)| {
        let numbers = row.split(' ').map(|number| number.replace('.', mark));
        [name.to_string()].into_iter().chain(numbers).map(quote).collect::<Vec<_>>().join(delimiter) + "\n"
    });
    ["name", "lat", "lon"].join(delimiter) + "\n" + &rows.collect::<String>()
}

/// Checks the coordinates and the text, read both beside them and alone.
#[track_caller]
fn assert_is_sample(name: &str, bytes: &[u8]) {
    let (folder, shown) = (tempfile::tempdir().unwrap(), String::from_utf8_lossy(bytes));
    let path = folder.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    let open = || {
        Input::file(&path, ReadOptions::default()).open().unwrap_or_else(|error| panic!("{error}\n{shown}"))
    };
    let points = open().points(Some(&[1, 2]), &[0]);
    let (table, carried) = points.unwrap_or_else(|error| panic!("{error}\n{shown}"));
    assert_eq!(show(&table), ROWS, "{shown}");
    for part in [carried.whole(&[0]).unwrap(), open().read(&[0]).unwrap().whole().unwrap()] {
        assert_eq!(to_text(part.column(0)).unwrap().iter().collect::<Vec<_>>(), NAMES.map(Some), "{shown}");
    }
}

#[test]
fn every_mix_of_habits_reads_as_the_clean_file() {
    let layouts: [fn(&str, &str) -> String; 9] = [
        |text, _| text.into(),
        |text, _| text.trim_end().into(),
        |text, _| format!("Stations of 2024\n\n{text}\n\n"),
        |text, _| format!("Stations, by town\nSource: a survey\n{text}"),
        |text, d| format!("Stations{d}{d}\n{d}{d}\n{text}{d}{d}\n{d}{d}\n"),
        |text, d| format!("sep={d}\n{}", text.replace("17\n", &format!("17\n{d}{d}\n\n"))),
        |text, d| text.replace('\n', &format!("{d}\n")),
        |text, _| text.replace("lat", " LAT ").replace("lon", "Longitude").replace("17", " 17 "),
        |text, _| format!("# made by a program, version 1.2\n#\n{text}"),
    ];
    let encodings: [fn(&str) -> Vec<u8>; 7] = [
        |text| text.into(),
        |text| format!("\u{feff}{text}").into(),
        |text| utf16(&format!("\u{feff}{text}"), u16::to_le_bytes),
        |text| utf16(&format!("\u{feff}{text}"), u16::to_be_bytes),
        |text| text.chars().map(|letter| if letter == '€' { 0x80 } else { letter as u8 }).collect(),
        |text| gzip(text),
        |text| zstd::encode_all(text.as_bytes(), 1).unwrap(),
    ];
    for (delimiter, mark) in
        [(",", "."), (",", ","), (";", "."), (";", ","), ("\t", "."), ("\t", ","), ("|", ".")]
    {
        for layout in layouts {
            for (encode, end) in
                encodings.iter().flat_map(|encode| ["\n", "\r\n", "\r"].map(|end| (encode, end)))
            {
                assert_is_sample(
                    "a.txt",
                    &encode(&layout(&sample(delimiter, mark), delimiter).replace('\n', end)),
                );
            }
        }
    }
}

#[test]
fn json_lines_and_workbooks_read_as_the_clean_file() {
    let json = r#"{"name": "Z\u00fcrich, \"HB\"", "lat": 47.378, "lon": 8.54}

{"lon": 17, "lat": -2.25e1, "name": "NA"}
{"name": "Caffè € 1;2|3", "lat": "45.4642", "lon": 9.19, "more": {"a": [1]}}"#;
    assert_is_sample("a", json.as_bytes());
    assert_is_sample("a.jsonl.gz", &gzip(format!("\u{feff}{}", json.replace('\n', "\r\n"))));
    let sheet = format!(
        "\n|Stations\n\n|name|lat|lon\n|{}|47.378|8.54\n\n|NA|-22.5|17\n|Caffè € 1;2&#124;3|45.4642|9.19",
        NAMES[0]
    );
    assert_is_sample("a.xlsx", &workbook(&[("Empty", ""), ("Data", &sheet)], |xml| xml));
}

#[test]
fn files_without_a_header_lose_no_row() {
    for (text, columns) in [
        ("1.5,2\n3,4\n", ""),
        ("1,5;2\n3;4\n", ""),
        ("  1.5   2\n3\t4 \n", ""),
        ("1.5, 2\n3, 4\n", ""),
        ("1.5,2,\n3,4,\n", "0,1"),
        ("# x y\n1.5e0 2\n3 4\n", ""),
        ("# x,y\n1.5,2\n3,4\n", "x,y"),
        ("JFK,1.5,2\nLGA,3,4\n", "1,2"),
        (",0,1\n0,1.5,2\n1,3,4\n", "0,1"),
        ("x,y\n1.5,2,\n3,4,\n", ""),
    ] {
        assert_eq!(
            show(&read("a", text, columns).unwrap_or_else(|error| panic!("{text:?}: {error}"))),
            "1.5 2; 3 4",
            "{text:?}"
        );
    }
}

#[test]
fn a_doubt_names_the_flag_that_settles_it() {
    type Settle = fn(&mut ReadOptions);
    let sheets = workbook(&[("One", "x\n1"), ("Two", "x\n2")], |xml| xml);
    let cases: [(&[u8], &str, Settle, &str); 7] = [
        (b"0,1\n0.5,2\n", "--header", |options| options.header = Some(Header::Line(1)), "0.5 2"),
        (b"0,1\n0.5,2\n", "--header", |options| options.header = Some(Header::None), "0 1; 0.5 2"),
        (b"x\ty\n1,234\t5\n", "--decimal", |options| options.decimal_comma = Some(true), "1.234 5"),
        (b"x\n1,5\n2,5\n", "--delimiter", |options| options.delimiter = Some(b';'), "1.5; 2.5"),
        (b"a,b;c\n", "--delimiter", |options| options.delimiter = Some(b';'), ""),
        (b"x,y\n1,2\n-,3\n", "--null", |options| options.nulls = vec!["-".into()], "1 2; NaN 3"),
        (
            &sheets,
            "\"One\", \"Two\"; choose one with --sheet",
            |options| options.sheet = Some("two".into()),
            "2",
        ),
    ];
    for (bytes, flag, settle, expected) in cases {
        assert_refused(read("a", bytes, ""), &[flag]);
        let mut options = ReadOptions::default();
        settle(&mut options);
        assert_eq!(show(&read_with("a", bytes, "", &options).unwrap()), expected);
    }
    assert_refused(read("a", "x;y\n1.234;0,5\n", ""), &["line 2", "decimal mark"]);
}

#[test]
fn a_slip_in_a_name_gets_a_suggestion() {
    for (wanted, meant) in [("lattitude", "Latitude"), ("lon", "Longitude")] {
        assert_refused(read("a", "Latitude,Longitude\n", wanted), &[&format!("did you mean {meant:?}?")]);
    }
    assert_eq!(show(&read("a", "x,X, Y\n1,2,3\n", "X,y").unwrap()), "2 3");
}

#[test]
fn lists_in_text_are_rows() {
    let json = "{\"id\":1,\"v\":null}\n{\"id\":2,\"v\":[1, 2.5]}\n{\"id\":3}\n";
    assert_eq!(show(&read("a", json, "v").unwrap()), "NaN NaN; 1 2.5; NaN NaN");
    assert_eq!(show(&read("a", "id,v\n1,\"[1, 2.5]\"\n", "v").unwrap()), "1 2.5");
    assert_refused(read("a", format!("{json}{{\"v\":[1]}}"), "v"), &["line 4", "1 item,"]);
}

/// Random cells with quotes and line ends in them, cut into many chunks.
#[test]
fn chunks_and_threads_change_nothing() {
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let end = ["\n", "\r\n", "\r"][seed as usize % 3];
        let (mut text, mut line, mut expected) = (format!("word,x{end}"), 2, Vec::new());
        for row in 0..20_000 {
            let pieces: Vec<_> =
                (0..random.usize(1..5)).map(|_| ["a", "\"", ",", end, " ", "é"][random.usize(..6)]).collect();
            let word = pieces.concat();
            let is_plain = word.starts_with('a') && !word.contains([',', '\r', '\n']);
            let cell = if is_plain { word.clone() } else { format!("\"{}\"", word.replace('"', "\"\"")) };
            text += &format!("{cell},{row}{end}");
            expected.push((word, Some(line)));
            line += 1 + pieces.iter().filter(|&&piece| piece == end).count() as u64;
        }
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, &text).unwrap();
        let options = ReadOptions {
            room: Some(900_000),
            threads: Some(1 + seed as usize / 2),
            ..ReadOptions::default()
        };
        let (table, part): (Table, _) =
            Input::file(&file, options.clone()).open().unwrap().points(Some(&[1]), &[0]).unwrap();
        let words = to_text(part.whole(&[0]).unwrap().column(0)).unwrap();
        assert!(
            words.iter().flatten().map(String::from).zip((0..).map(|row| table.line(row))).eq(expected),
            "seed {seed}"
        );
        assert!(show(&table).split("; ").eq((0..20_000).map(|row| row.to_string())), "seed {seed}");
        assert_refused(read_with("a", text + "a,b", "x", &options), &[&format!("line {line},")]);
    }
}

#[test]
fn blank_lines_and_other_letters_may_come_late() {
    let options = ReadOptions { room: Some(0), ..ReadOptions::default() };
    let table = read_with("a", format!("x\n1{0}2{0}", "\n".repeat(300_000)), "", &options).unwrap();
    assert_eq!((table.rows(), table.line(300_000)), (300_001, Some(300_002)));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, [&b"a\n".repeat(200_000)[..], b"\xe9t\xe9"].concat()).unwrap();
    let part = Input::file(&file, options.clone()).open().unwrap().read(&[0]).unwrap().whole().unwrap();
    assert_eq!(to_text(part.column(0)).unwrap().value(199_999), "été");
}
