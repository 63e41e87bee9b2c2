//! Ordinary tables give the right answer without any further flag.

use std::fs;
use std::sync::Arc;

use arrow_array::types::{Int8Type, Int64Type};
use arrow_array::*;
use arrow_schema::{DataType, Field};

use crate::tables::array;
use crate::{Folder, assert_mentions, finish};

impl Folder {
    /// The distance in the only row of a result.
    #[track_caller]
    fn distance(&self, arguments: &str) -> f64 {
        let rows = self.run(arguments).0;
        assert_eq!(rows.lines().count(), 2, "{rows}");
        rows.trim_end().rsplit(',').next().unwrap().parse().unwrap()
    }

    #[track_caller]
    fn refuses(&self, arguments: &str, phrases: &[&str]) {
        assert_mentions(&finish(&mut self.command(arguments), 2).1, phrases);
    }
}

fn with_metadata(name: &str, values: ArrayRef, key: &str, value: &str) -> (Field, ArrayRef) {
    let field = Field::new(name, values.data_type().clone(), true);
    (field.with_metadata([(key.to_owned(), value.to_owned())]), values)
}

#[test]
fn names_win_over_position() {
    let folder = Folder::new()
        .with("xy.csv", "x,y\n1,5\n")
        .with("yx.jsonl", "{\"y\":5,\"x\":1}\n")
        .with("cities.csv", "lon,lat\n-0.1278,51.5074\n2.3522,48.8566\n")
        .with("map.csv", "X,Y\n-0.1278,51.5074\n2.3522,48.8566\n")
        .with("stars.csv", "ra,dec\n10,80\n11,80\n");
    assert_eq!(folder.distance("range xy.csv yx.jsonl --eps 0"), 0.0);
    assert!((folder.distance("range cities.csv --metric haversine --eps 500km") - 343.56).abs() < 0.01);
    let on_map = "range map.csv --metric haversine --eps 500km --columns";
    folder.refuses(&format!("{on_map} X,Y"), &["usually the longitude", "\"Y\" first"]);
    assert!((folder.distance(&format!("{on_map} Y,X")) - 343.56).abs() < 0.01);
    let degrees = folder.distance("range stars.csv --metric haversine --eps 2deg --columns ra,dec");
    assert!((degrees - 0.1736).abs() < 1e-4);
}

#[test]
fn no_command_guesses_coordinates() {
    let folder = Folder::new()
        .with("uid.csv", "uid,x,y\n10,0,0\n90,3,4\n")
        .with("target.csv", "a,b,target\n0,0,1\n3,4,0\n")
        .with("places.csv", "lat,lon\n1,2\n3,4\n")
        .with("numbered.csv", "0,1\n5,6\n7,8\n");
    assert_eq!(folder.distance("range uid.csv --eps 9"), 5.0);
    for join in ["range --eps 10", "knn -k 1", "dbscan --eps 10 --min-samples 2", "dedup --eps 10"] {
        folder.refuses(&format!("{join} target.csv"), &["\"target\"", "--columns"]);
        folder.refuses(&format!("{join} places.csv"), &["--metric haversine", "--metric euclidean"]);
        folder.refuses(&format!("{join} numbered.csv"), &["--header"]);
    }
}

#[test]
fn units_are_converted_or_refused() {
    let column = |name, values: [f64; 2], unit| {
        with_metadata(name, array(Float64Array::from(values.to_vec())), "unit", unit)
    };
    let ecsv = "# %ECSV 1.0\n# ---\n# datatype:\n# - {name: ra, unit: hourangle, datatype: float64}\n\
                # - {name: dec, unit: deg, datatype: float64}\nra dec\n1.0 0.0\n2.0 0.0\n";
    let folder = Folder::new()
        .with("sky.ecsv", ecsv)
        .with_fields("sky.parquet", [column("ra", [0.0, 0.5], "rad"), column("dec", [0.0; 2], "rad")])
        .with_fields("km.arrow", [column("x", [1.0, 2.0], "km")])
        .with_fields("m.arrow", [column("x", [1.0, 2.0], "m")]);
    for (file, degrees) in [("sky.ecsv", 15.0), ("sky.parquet", 0.5f64.to_degrees())] {
        let found = folder.distance(&format!("range {file} --metric haversine --eps 90deg"));
        assert!((found - degrees).abs() < 1e-9, "{file}: {found}");
    }
    folder.refuses("range km.arrow m.arrow --eps 1", &["in km", "in m"]);
    folder.refuses("equi km.arrow m.arrow --on x", &["in km", "in m"]);
}

#[test]
fn wide_integers_stay_exact() {
    let values = Int64Array::from(vec![Some((1 << 53) + 1), None, Some(1 << 53)]);
    let runs = RunArray::try_new(&Int32Array::from(vec![1, 2, 3]), &values).unwrap();
    let folder = Folder::new()
        .with_table("a.arrow", &[("k", array(runs)), ("x", array(Int8Array::from(vec![0; 3])))])
        .with("b.csv", "k\n9007199254740993\n");
    assert_eq!(folder.equi("a.arrow b.csv --on k"), "k,x 9007199254740993,0");
    assert_eq!(
        folder.run("dedup a.arrow --eps 0 --prefer k --survivors --select k").0,
        "k\n9007199254740993\n"
    );
    folder.refuses("range a.arrow --columns k --eps 0", &["row 0", "\"k\"", "9007199254740993"]);
}

#[test]
fn ordered_categories_rank_in_their_order_and_keep_it() {
    let levels = array(StringArray::from(vec!["low", "mid", "high"]));
    let grades = array(DictionaryArray::<Int8Type>::new(vec![1, 2, 0].into(), levels));
    let field = Field::new("grade", grades.data_type().clone(), true).with_dict_is_ordered(true);
    let place = (Field::new("x", DataType::Int8, true), array(Int8Array::from(vec![0; 3])));
    for name in ["a.arrow", "a.parquet"] {
        let folder = Folder::new().with_fields(name, [(field.clone(), grades.clone()), place.clone()]);
        folder.run(&format!("equi {name} {name} --on x --how semi -o again.parquet"));
        for name in [name, "again.parquet"] {
            let (kept, _) = folder.run(&format!("dedup {name} --eps 0 --prefer grade --survivors"));
            assert_eq!(kept, "grade,x\nhigh,0\n", "{name}");
        }
    }
}

#[test]
fn text_is_not_ranked_against_its_meaning() {
    let folder = Folder::new().with("a.csv", "x,price,day\n0,$9.00,12/31/2023\n0,$100.00,01/15/2024\n");
    for column in ["price", "day"] {
        folder.refuses(
            &format!("dedup a.csv --columns x --eps 0 --prefer {column}"),
            &["line 2", column, "--prefer"],
        );
    }
}

#[test]
fn types_survive_a_chain_of_commands() {
    let folder = Folder::new()
        .with("a.csv", "zip,pop,embedding\n007,9,\"[1.0, 0.5]\"\n010,100,[1.   0.75]\n")
        .with("a.jsonl", "{\"zip\":\"007\",\"pop\":9,\"embedding\":[1.0,0.5]}\n{\"zip\":\"010\",\"pop\":100,\"embedding\":[1,0.75]}\n");
    for input in ["a.csv", "a.jsonl"] {
        for output in ["b.parquet", "b.arrow", "b.jsonl"] {
            folder.run(&format!("dedup {input} --eps 0 --survivors -o {output}"));
            let (kept, _) = folder.run(&format!("dedup {output} --eps 0.25 --prefer pop --survivors"));
            assert_eq!(kept, "zip,pop,embedding\n010,100,\"[1.0,0.75]\"\n", "{input} to {output}");
        }
    }
    assert_mentions(&folder.run("dedup a.csv --eps 0 --survivors").0, &["010,100,[1.   0.75]\n"]);
    folder
        .with("cut.csv", "v\n[0. 1. 2.]\n[0. ... 2.]\n")
        .refuses("range cut.csv --eps 1", &["line 3", "cut short"]);
}

#[test]
fn a_uuid_matches_its_text_and_stays_one() {
    const TEXT: &str = "00112233-4455-6677-8899-aabbccddeeff";
    let ids = [0x0011_2233_4455_6677_8899_aabb_ccdd_eeff, 1].map(u128::to_be_bytes);
    let ids = array(FixedSizeBinaryArray::try_from_iter(ids.iter()).unwrap());
    let folder = Folder::new()
        .with_fields("a.parquet", [with_metadata("k", ids, "ARROW:extension:name", "arrow.uuid")])
        .with_table("b.arrow", &[("k", array(StringArray::from(vec![TEXT])))])
        .with("b.csv", format!("k\n{}\n", TEXT.to_uppercase()));
    for text in ["b.csv", "b.arrow"] {
        for how in ["inner", "right"] {
            assert_eq!(folder.equi(&format!("a.parquet {text} --on k --how {how}")), format!("k {TEXT}"));
            folder.equi(&format!("a.parquet {text} --on k --how {how} -o out.parquet"));
            assert_eq!(folder.fields("out.parquet")[0].extension_type_name(), Some("arrow.uuid"), "{how}");
        }
    }
    assert_eq!(folder.equi("a.parquet b.csv --on k --group-by k"), format!("k,count {TEXT},1"));
}

#[test]
fn untidy_text_reads_as_the_clean_file() {
    let folder = Folder::new().with("clean.csv", "name,x\n田中,1\n佐藤さん,2\n");
    let japanese = b"name,x\n\x93\x63\x92\x86,1\n\x8d\xb2\x93\xa1\x82\xb3\x82\xf1,2\n";
    for (name, contents) in [
        ("spaced.csv", "x, name\n1, 田中\n2, 佐藤さん\n".as_bytes()),
        ("quotes.tsv", "name\tx\tsize\n田中\t1\t\"wide\n佐藤さん\t2\t\"tall\n".as_bytes()),
        ("shift_jis.csv", japanese),
        ("escaped.csv", "name,x,said\n田中,1,\"a \\\"b\\\" c\"\n佐藤さん,2,d\n".as_bytes()),
        ("r.txt", "\"name\" \"x\"\n\"1\" \"田中\" 1\n\"2\" \"佐藤さん\" 2\n".as_bytes()),
        ("short.csv", "name,x,note\n田中,1,a\n佐藤さん,2\n".as_bytes()),
        (
            "array.json",
            "[{\"name\":\"田中\",\"x\":1,\"z\":NaN},\n{\"name\":\"佐藤さん\",\"x\":2}]".as_bytes(),
        ),
    ] {
        fs::write(folder.path(name), contents).unwrap();
        let keys = folder.equi(&format!("{name} clean.csv --on name --select name,x_right"));
        assert_eq!(keys, "name,x_right 田中,1 佐藤さん,2", "{name}");
        let (near, _) = folder.run(&format!("range {name} --columns x --eps 1 --select name,name_right"));
        assert_eq!(near, "name,name_right,distance\n田中,佐藤さん,1.0\n", "{name}");
    }
}

#[test]
fn a_binary_file_is_called_one() {
    let folder = Folder::new().with("a.bin", (0..=255).cycle().take(4000).collect::<Vec<u8>>());
    let (_, message) = finish(&mut folder.command("range a.bin --eps 1"), 2);
    assert!(message.contains("binary") && !message.contains("1252"), "{message}");
}

#[test]
fn renumbered_rows_are_never_unseen() {
    let folder = Folder::new().with("a.csv", "x,y\n0,0\n,\n3,4\n");
    for join in [
        "range a.csv --eps 5",
        "range a.csv --eps 5 -o pairs.npy",
        "range a.csv --eps 5 --select x,right",
        "knn points.csv a.csv -k 1",
        "dedup a.csv --eps 5 --select x",
        "equi a.csv points.csv --on x --select none",
    ] {
        let (_, warnings) = folder.run(&format!("{join} -q"));
        assert_mentions(&warnings, &["warning: a.csv", "line 3"]);
        assert_eq!(warnings.lines().count(), 1, "{join}");
    }
    for join in [
        "range a.csv --eps 5 --count",
        "range a.csv --eps 5 --select all",
        "dedup a.csv --eps 5 --survivors",
        "dbscan a.csv --eps 5 --min-samples 2 --select all",
        "equi a.csv points.csv --on x",
    ] {
        assert_eq!(folder.run(&format!("{join} -q")).1, "", "{join}");
        assert_mentions(&folder.run(join).1, &["note: a.csv: rows whose cells are all empty"]);
    }
}

#[test]
fn formulas_are_escaped_unless_that_is_turned_off() {
    let text = "name,x\n=1+1,1\n-1.5,2\n+1 555 0100,3\n";
    let folder = Folder::new().with("a.csv", text);
    for join in ["dedup a.csv --columns x --eps 0 --survivors", "equi a.csv a.csv --on x --how semi"] {
        let (rows, notes) = folder.run(join);
        assert_eq!(rows, text.replace('=', "'="));
        assert_mentions(&notes, &["1 cell", "--escape-formulas=false"]);
        assert_eq!(folder.run(&format!("{join} --escape-formulas=false")).0, text);
    }
    assert_eq!(folder.equi("a.csv a.csv --on x --group-by name").split(' ').nth(1), Some("'=1+1,1"));
}

#[test]
fn a_folder_is_a_data_set() {
    let folder = Folder::new();
    for path in ["parts", "days/day=2", "days/day=10", "delta/_delta_log"] {
        fs::create_dir_all(folder.path(path)).unwrap();
    }
    let x = |values: &[i64]| [("x", array(Int64Array::from(values.to_vec())))];
    let folder = folder
        .with_table("parts/part.10.parquet", &x(&[10]))
        .with_table("parts/part.2.parquet", &x(&[2]))
        .with_table("parts/part.3.parquet", &x(&[]))
        .with("parts/part.4.parquet", "")
        .with_table("days/day=2/a.parquet", &x(&[1, 2]))
        .with_table("days/day=10/a.parquet", &x(&[1]))
        .with_table("delta/a.parquet", &x(&[1]))
        .with("delta/_delta_log/00000000000000000000.json", "{}")
        .with("names.csv", "day,name\n10.0,tenth\n");
    assert_eq!(folder.run("dedup parts --eps 0 --survivors").0, "x\n2\n10\n");
    assert_eq!(folder.run("range days --eps 1 --by day").0, "left,right,distance\n0,1,1.0\n");
    assert_eq!(folder.run("dedup days --eps 1 --prefer day --survivors").0, "x,day\n1,10\n");
    assert_eq!(folder.equi("days names.csv --on day"), "x,day,name 1,10,tenth");
    folder.equi("days days --on x --group-by day -o out.parquet");
    assert_eq!([&folder.types("out.parquet")[0], &folder.column("out.parquet", 0)], ["Int64", "2 10"]);
    folder.refuses("range delta --eps 1", &["Delta"]);
}

#[test]
fn a_skipped_left_row_is_one_without_a_match() {
    let folder = Folder::new().with("a.csv", "name,x,y\nhere,0,0\nblank,,1\n");
    for join in ["range --eps 1", "knn -k 1"] {
        let run = |flags| folder.run(&format!("{join} a.csv points.csv --skip-invalid {flags}")).0;
        assert_eq!(run("--how left --select name,x_right"), "name,x_right,distance\nhere,0,0.0\nblank,,\n");
        assert_eq!(run("--how anti --select name"), "name\nblank\n");
    }
}

#[test]
fn a_column_of_no_lists_gives_an_empty_result() {
    let lists = array(ListArray::from_iter_primitive::<Int64Type, [Option<i64>; 0], _>([]));
    let folder = Folder::new().with_table("a.parquet", &[("v", lists)]);
    for join in ["range a.parquet --eps 1", "knn a.parquet points.csv -k 1", "knn points.csv a.parquet -k 1"]
    {
        assert_eq!(folder.run(join).0, "left,right,distance\n", "{join}");
    }
}

#[test]
fn tensors_and_decimals_are_coordinates() {
    let item = Arc::new(Field::new_list_field(DataType::Float32, true));
    let lists = FixedSizeListArray::new(item, 2, array(Float32Array::from(vec![0.0, 0.0, 3.0, 4.0])), None);
    let decimals = Decimal128Array::from(vec![25, 150]).with_precision_and_scale(5, 2).unwrap();
    let tensor = with_metadata("v", array(lists), "ARROW:extension:name", "arrow.fixed_shape_tensor");
    let folder =
        Folder::new().with_fields("a.arrow", [tensor]).with_table("b.parquet", &[("x", array(decimals))]);
    assert_eq!(
        ["a.arrow", "b.parquet"].map(|name| folder.distance(&format!("range {name} --eps 9"))),
        [5.0, 1.25]
    );
}
