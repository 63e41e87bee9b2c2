//! The ways in which programs and people write fields, rows and headers, checked cell by cell.

use std::path::Path;
use std::sync::{Arc, Mutex};

use nearjoin_io::{Content, Header, Input, ReadOptions, Result, TableFile, UNIT, to_text};
use zip::CompressionMethod::Deflated;

use crate::{gzip, read, show, utf16, workbook, zip_file};

fn with_file<T>(bytes: &[u8], options: ReadOptions, take: impl FnOnce(TableFile) -> Result<T>) -> Result<T> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a");
    std::fs::write(&path, bytes).unwrap();
    take(Input::file(path, options).open()?)
}

/// The names and then the rows, such as `x|y; 1|~`, where `~` is null.
fn cells_with(bytes: impl AsRef<[u8]>, options: ReadOptions) -> Result<String> {
    with_file(bytes.as_ref(), options, |file| {
        let names: Vec<_> = file.fields().iter().map(|field| field.name().clone()).collect();
        let all: Vec<_> = (0..names.len()).collect();
        let part = file.read(&all)?.whole()?;
        let columns: Vec<_> = all.iter().map(|&at| to_text(part.column(at)).unwrap()).collect();
        let columns: Vec<Vec<_>> =
            columns.iter().map(|column| column.iter().map(|cell| cell.unwrap_or("~")).collect()).collect();
        let row = |row: usize| columns.iter().map(|column| column[row]).collect::<Vec<_>>().join("|");
        Ok([names.join("|")].into_iter().chain((0..columns[0].len()).map(row)).collect::<Vec<_>>().join("; "))
    })
}

#[track_caller]
fn cells(bytes: impl AsRef<[u8]>) -> String {
    cells_with(bytes, ReadOptions::default()).unwrap()
}

#[track_caller]
fn assert_cells(cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        let found = cells_with(text, ReadOptions::default()).unwrap_or_else(|error| error.to_string());
        assert_eq!(found, *expected, "{text:?}");
    }
}

#[track_caller]
fn assert_refusal(bytes: impl AsRef<[u8]>, phrase: &str) -> String {
    let message = cells_with(bytes, ReadOptions::default()).unwrap_err().to_string();
    assert!(message.contains(phrase), "{phrase:?} is not in {message:?}");
    message
}

/// Each note, and each warning of renumbered rows after a `!`.
fn told(bytes: impl AsRef<[u8]>) -> Vec<String> {
    let told = Arc::new(Mutex::new(Vec::new()));
    let listen = |mark: &'static str| {
        let told = told.clone();
        Arc::new(move |_: &Path, text: &str| told.lock().unwrap().push(format!("{mark}{text}")))
    };
    let options = ReadOptions {
        note: Some(listen("")),
        renumbered: Some(listen("!")),
        room: Some(0),
        ..ReadOptions::default()
    };
    cells_with(bytes, options).unwrap();
    told.lock().unwrap().clone()
}

/// More rows than are looked at to find a file's habits.
fn long(header: &str, row: &str, last: &str) -> String {
    format!("{header}\n{}{last}", format!("{row}\n").repeat(5000))
}

#[test]
fn text_that_is_not_utf8_is_recognised() {
    use encoding_rs::{EUC_KR, GBK, SHIFT_JIS, WINDOWS_1250, WINDOWS_1251, WINDOWS_1252};
    for (encoding, names) in [
        (SHIFT_JIS, &["山田太郎", "佐藤花子"][..]),
        (SHIFT_JIS, &["東京", "大阪"]),
        (GBK, &["北京市", "上海市", "广州市"]),
        (EUC_KR, &["서울특별시", "부산광역시"]),
        (WINDOWS_1251, &["Москва", "Новосибирск"]),
        (WINDOWS_1252, &["Zürich"]),
        (WINDOWS_1252, &["São Paulo"]),
        (WINDOWS_1252, &["café"]),
        (WINDOWS_1252, &["Málaga", "Logroño", "Cádiz", "León", "Almería", "España"]),
        (
            WINDOWS_1252,
            &["Zürich", "Genève", "A Coruña", "Tromsø", "Umeå", "São Paulo", "Forlì", "Köln", "Nîmes"],
        ),
        (WINDOWS_1250, &["Łódź", "Gdańsk", "Wrocław", "Częstochowa", "Elbląg", "Łomża", "Oświęcim"]),
        (SHIFT_JIS, &["さくら", "たろう", "ハナコ"]),
    ] {
        let rows: String = names.iter().map(|name| format!("{name},1\n")).collect();
        let expected: String = names.iter().map(|name| format!("; {name}|1")).collect();
        for before in [0, 300_000] {
            let text = format!("name,x\n{}{rows}", "Ur,1\n".repeat(before));
            let found = cells(encoding.encode(&text).0);
            assert!(found.ends_with(&expected), "{names:?}: {:?}", found.rsplit("; ").next());
        }
    }
    let named = |name: &str| ReadOptions { encoding: Some(name.into()), ..ReadOptions::default() };
    assert_eq!(cells_with(b"x\nTroms\xf8\n", named("latin1")).unwrap(), "x; Tromsø");
    let mixed = cells_with(b"name\nZ\xc3\xbcrich\nGen\xc3\xa8ve\nB\xe2le\n", named("utf-8"));
    assert!(mixed.unwrap_err().to_string().contains("line 4"));
    assert_eq!(cells_with(utf16("x\né\n", u16::to_le_bytes), named("utf-16le")).unwrap(), "x; é");
}

#[test]
fn a_binary_file_is_called_binary() {
    let random = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        (0..2000).map(|_| random.u8(..)).collect()
    };
    let signed = [
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR".to_vec(),
        b"%PDF-1.4\n%\xe2\xe3\xcf\xd3\n1 0 obj\n".to_vec(),
        b"SQLite format 3\0\x10\0".to_vec(),
        b"\x80\x02]q\x01(K\x01K\x02e.".to_vec(),
        [&b"ply\n".repeat(50)[..], b"\0\0\x80\x3f"].concat(),
    ];
    for file in signed.into_iter().chain((0..50).map(random)) {
        assert!(!assert_refusal(file, "binary").contains("encoding"));
    }
}

#[test]
fn names_that_count_from_zero_need_a_word() {
    for text in ["0,1\n3,4\n5,6\n", "0,1,2\n3,4,5\n", "0\t1\na\tb\n", "0,1\n"] {
        assert_refusal(text, "--header 1 or --header none");
    }
    let header = ReadOptions { header: Some(Header::Line(1)), ..ReadOptions::default() };
    assert_eq!(cells_with("0,1\n3,4\n", header).unwrap(), "0|1; 3|4");
    assert_cells(&[
        ("1,2\n3,4\n", "0|1; 1|2; 3|4"),
        ("0,0\n0,1\n", "0|1; 0|0; 0|1"),
        ("0\n1\n5\n", "0; 0; 1; 5"),
        (",0\n0,7\n1,8\n", "|0; 0|7; 1|8"),
    ]);
}

#[test]
fn spaces_go_only_if_every_delimiter_has_them() {
    assert_cells(&[
        ("id, name\n1, Ann Lee\n2, \n3,\n", "id|name; 1|Ann Lee; 2|~; 3|~"),
        ("id, name, x\n1, \"Lee, A\", 2\n2, \" b\",   3\n", "id|name|x; 1|Lee, A|2; 2| b|3"),
        ("id; name\r\n1; a \r\n", "id|name; 1|a "),
        ("id | name | x\n1  | a    | 2\n", "id|name|x; 1|a|2"),
        ("id,name\n1, a\n2, b\n", "id|name; 1| a; 2| b"),
        ("id, name\n1, a\n2,b\n", "id|name; 1| a; 2|b"),
    ]);
}

#[test]
fn stray_quotes_swallow_no_row() {
    assert_cells(&[
        ("id\tname\n1\t\"Big\n2\tb\n3\t\"Small\n", "id|name; 1|\"Big; 2|b; 3|\"Small"),
        ("id\tname\n1\t\"Big\n2\tb\n3\t5\"\n", "id|name; 1|\"Big; 2|b; 3|5\""),
        ("a\tb\n\"\tx\n\"\ty\n", "a|b; \"|x; \"|y"),
        ("id\tname\n1\t\"Heroes\" (live)\n2\t\"a\tb\"\n", "id|name; 1|\"Heroes\" (live); 2|a\tb"),
        ("id\tcode\n1\t\"if a:\nb\tc\"\n", "id|code; 1|if a:\nb\tc"),
        ("id,text\n1,\"Hello\nAnn, Bo\"\n", "id|text; 1|Hello\nAnn, Bo"),
        ("id,text\n1,\"a, b\"\n2,\"from\n3,000\"\n", "id|text; 1|a, b; 2|from\n3,000"),
    ]);
    assert_refusal("id,name\n1,\"Big\n2,b\n3,5\"\n", "line 2: a quote is not closed until line 4");
    assert_refusal(long("id\tname", "1\ta", "2\t\"\n3\tb\n4\t\"\n"), "line 5002");
    assert_refusal("id\tname\n1\ta\n2\t\"cut sho", "never closed");
}

#[test]
fn a_backslash_may_escape_a_quote() {
    assert_cells(&[
        ("a,x\n\"say \\\"hi\\\", Bo\",1\n\"\\\\\",2\n", "a|x; say \"hi\", Bo|1; \\|2"),
        ("a,x\n\"5\\\"\",1\n\"b\",2\n", "a|x; 5\"|1; b|2"),
        ("a,x\n\"5\\\", black\",1\n", "a|x; 5\", black|1"),
        ("a,x\n\"C:\\\",1\n\"\\\\d\\\",2\n", "a|x; C:\\|1; \\\\d\\|2"),
        ("a,x\n\"{\"\"k\\\"\",\"\"}\",1\n", "a|x; {\"k\\\",\"}|1"),
    ]);
    assert!(cells(long("a,x", "b,1", "\"\\\"hi\\\"\nBo\",2\n")).ends_with("; b|1; \"hi\"\nBo|2"));
}

#[test]
fn row_names_are_a_column_without_a_name() {
    assert_cells(&[
        (
            "\"town\" \"x\"\n\"1\" \"New York\" 1.5\n\"2\" \"a \\\"b\\\"\" NA\n",
            "|town|x; 1|New York|1.5; 2|a \"b\"|NA",
        ),
        ("\"a\"\t\"b\"\n\"p\"\t\"q\"\t\"r\"\n", "|a|b; p|q|r"),
        ("\"a\",\"b\"\n\"p\",1,2\n", "|a|b; p|1|2"),
        ("\"x\"\n\"a\" 5\n\"b\" 6\n", "|x; a|5; b|6"),
        ("# counts\nx\ty\nTP53\t1\t2\nEGFR\t3\t4\n", "|x|y; TP53|1|2; EGFR|3|4"),
        ("x y\n1 0.5 2\n2 1.5 3\n", "|x|y; 1|0.5|2; 2|1.5|3"),
        ("\"a\" \"b\"\n\"p q\" \"r\"\n", "a|b; p q|r"),
    ]);
    assert_refusal("name,x\nLee, A,1\nDoe, B,2\n", "line 2 has 3 fields");
}

#[test]
fn a_row_may_leave_off_its_empty_last_cells() {
    assert_cells(&[
        ("name,x,note\na,1,hi\nb,2\n", "name|x|note; a|1|hi; b|2|~"),
        ("name,x,note\na,1\nb\nc,3,hi", "name|x|note; a|1|~; b|~|~; c|3|hi"),
        ("Towns\nname,x,note\na,1\nb,2\nc,3\n", "name|x|note; a|1|~; b|2|~; c|3|~"),
        ("n;x;y;z\na;1,5;2,5\nb;1,5;2,5\nc;1,5;2,5;3\n", "n|x|y|z; a|1,5|2,5|~; b|1,5|2,5|~; c|1,5|2,5|3"),
    ]);
    assert!(told("a,b\n1\n2,3\n")[0].contains("from line 2 on"));
    assert_refusal("name,x,note\na,1\nb,2,hi\nc,3", "truncated");
    assert_refusal("id,x,y\n1,2,3\nTotal: 1 row\n", "line 3 has 1 field");
    assert_refusal("name,x,y\na,2,3\nSource: a survey\n", "line 3 has 1 field");
    assert_refusal("x y z\n1 2 3\n4 5\n6 7 8\n", "line 3 has 2 fields");
    assert_refusal("1,2,3\n4,5\n6,7,8\n", "line 2 has 2 fields");
}

#[test]
fn a_last_delimiter_and_a_row_of_groups_add_nothing() {
    assert_cells(&[
        ("x,y,\n1,2,\n3,4,\n", "x|y; 1|2; 3|4"),
        ("x,y,\n1,2,\n3,4,a\n", "x|y|; 1|2|~; 3|4|a"),
        ("Town,Place,\nname,x,y\nUr,1,2\n", "name|x|y; Ur|1|2"),
    ]);
    assert_refusal(long("x,y,", "1,2,", "3,4,a\n"), "give every column a name");
}

#[test]
fn an_empty_row_that_shifts_others_is_a_warning() {
    let shifted = |line: u32| {
        format!(
            "!rows whose cells are all empty are left out, from line {line} on, and row numbers do not count them"
        )
    };
    assert_eq!(cells("x,y\n1,2\n,\n3,4\n"), "x|y; 1|2; 3|4");
    assert_eq!(told("x,y\n1,2\n,\n3,4\n,\n"), [shifted(3)]);
    assert_eq!(told(format!("x,y\n{}3,4\n", ",\n".repeat(50_000))), [shifted(2)]);
    assert_eq!(told(",\n3,4\n")[1], shifted(1));
    assert_eq!(told(workbook(&[("A", "\nx|y\n1|2\n\n3|4")], |xml| xml)), [shifted(4)]);
    assert_eq!(told("x,y\n1,2\n,\n,\n"), ["the empty rows at the end are left out, from line 3 on"]);
    assert!(told("x,y\n1,2\n\n3,4\n").is_empty());
}

#[test]
fn flags_and_printed_lists_are_recognised() {
    let text =
        "a,b,c,d,e\nTRUE,true,[0.   0.25],\"[ 1. 2.\n 3.]\",[1999 remaster]\nfalse,maybe,[1. 2.],[],x\n";
    let contents = with_file(text.as_bytes(), ReadOptions::default(), |file| {
        Ok([0, 1, 2, 3, 4].map(|at| file.content(at)))
    });
    assert_eq!(
        contents.unwrap(),
        [Content::Flag, Content::Other, Content::List, Content::List, Content::Other]
    );
    assert_eq!(show(&read("a", "a,b\nTrue,FALSE\nfalse,true\n", "").unwrap()), "1 0; 0 1");
    assert_cells(&[
        ("true,false\nfalse,true\n", "0|1; true|false; false|true"),
        ("true,pred\ntrue,false\n", "true|pred; true|false"),
        ("true,false\n3,4\n", "true|false; 3|4"),
        ("v\n[0.   0.25 0.5  1.  ]\n[1. 2. 3. 4.]\n", "v; [0.   0.25 0.5  1.  ]; [1. 2. 3. 4.]"),
    ]);
    assert_refusal("Ann,true\nBo,false\n", "--header");
}

#[test]
fn ecsv_is_read_as_its_header_says() {
    let head = "# %ECSV 1.0\n# ---\n# datatype:\n# - {name: name, datatype: string}\n\
                # - {name: v, unit: km / s, datatype: float64}\n";
    let spaced = format!("{head}# schema: astropy-2.0\nname v\n\"M 31\" 1.5\na,b \"\"\n");
    assert_eq!(cells(&spaced), "name|v; M 31|1.5; a,b|~");
    assert!(told(&spaced).is_empty());
    let units = with_file(spaced.as_bytes(), ReadOptions::default(), |file| {
        Ok(file.fields().iter().map(|field| field.metadata().get(UNIT).cloned()).collect::<Vec<_>>())
    });
    assert_eq!(units.unwrap(), [None, Some("km / s".into())]);
    assert_eq!(
        cells(format!("{head}# delimiter: ','\nname,v\nM 31,1\n,\nb,2\n")),
        "name|v; M 31|1; ~|~; b|2"
    );
    let mask = "# meta: !!omap\n# - __serialized_columns__:\n#     v:\n\
                #       data: !astropy.table.SerializedColumn {name: v}\n\
                #       mask: !astropy.table.SerializedColumn {name: v.mask}\n";
    assert_eq!(
        cells(format!("{head}{mask}name v v.mask\na 1 True\nb 2 False\n")),
        "name|v|v.mask; a|~|True; b|2|False"
    );
    assert_refusal("# %ECSV 1.0\n# datatype: [\nx\n1\n", "YAML");
    assert_refusal(format!("# %ECSV 1.0\n# {}a\nx\n1\n", "- ".repeat(100_000)), "nested");
}

#[test]
fn a_zip_archive_stands_for_its_one_table() {
    let zip = |members: &[(&str, &[u8])]| {
        zip_file(Deflated, &members.iter().map(|(name, bytes)| (*name, bytes.to_vec())).collect::<Vec<_>>())
    };
    let (csv, book) = (b"x,y\n1,2\n", workbook(&[("A", "x|y\n1|2")], |xml| xml));
    for members in [
        &[("a", &csv[..])][..],
        &[("data/", b""), ("data/a.csv", csv), ("__MACOSX/data/._a.csv", b"\0"), ("data/.DS_Store", b"\0")],
        &[("readme.txt", b"Hello"), ("towns.txt", csv)],
        &[("terms.pdf", b"%PDF-"), ("a.csv.gz", &gzip(csv))],
        &[("a.jsonl", br#"{"x": 1, "y": 2}"#)],
        &[("a.xlsx", &book)],
    ] {
        assert_eq!(cells(zip(members)), "x|y; 1|2");
    }
    assert_refusal(zip(&[("a.csv", csv), ("b.csv", csv)]), "2 tables: \"a.csv\", \"b.csv\"");
    assert_refusal(zip(&[("mimetype", b"a"), ("content.xml", b"<a/>")]), "no table");
    assert_refusal(zip(&[("a.zip", &zip(&[("a.csv", csv)]))]), "inside another");
}

#[test]
fn a_sheet_of_notes_is_passed_over() {
    for notes in [("Sheet2", "Taken from a survey\n\nAsk Ann"), ("Notes", "Source|survey\nYear|2024\nBy|Ann")]
    {
        let book = workbook(&[notes, ("Data", "x|y\n1|2")], |xml| xml);
        assert_eq!(cells(&book), "x|y; 1|2");
        assert!(told(&book)[0].contains("\"Data\" holds the table"));
    }
    for table in [("Towns", "town|land\nUr|Sumer"), ("Names", "name\nAnn\nBo"), ("Notes", "x|y\n3|4")] {
        assert_refusal(workbook(&[table, ("Data", "x|y\n1|2")], |xml| xml), "--sheet");
    }
}

#[test]
fn the_cells_of_a_sheet_keep_their_meaning() {
    assert_eq!(cells(workbook(&[("A", "a|b\nx\\\"y|#N/A")], |xml| xml)), "a|b; x\\\"y|#N/A");
    let typed = |xml: Vec<u8>| {
        let text = String::from_utf8(xml).unwrap();
        text.replace("><v>1<", " t=\"b\"><v>1<").replace("><v>7<", " t=\"e\"><v>#DIV/0!<").into_bytes()
    };
    let book = workbook(&[("A", "a|b\n1|7")], typed);
    assert_eq!(cells(&book), "a|b; true|#DIV/0!");
    assert_eq!(show(&read("a", book, "").unwrap()), "1 NaN");
}
