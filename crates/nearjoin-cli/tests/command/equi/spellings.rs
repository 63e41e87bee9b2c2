//! Keys that are text on both sides, and may be spelt in several ways.

use std::fmt::Write;

use arrow_array::StringArray;

use super::array;
use crate::{Folder, assert_mentions, finish};

/// Two files whose column `k` has these cells. Bars part them.
fn files(left: &str, right: &str) -> Folder {
    let file = |cells: &str| {
        cells.split('|').fold("k,v\n".to_owned(), |mut text, cell| {
            writeln!(text, "{cell},1").unwrap();
            text
        })
    };
    Folder::new().with("l.csv", file(left)).with("r.csv", file(right))
}

/// The pairs of those files, which must be the same however the join is run.
#[track_caller]
fn pairs(folder: &Folder, block_rows: usize) -> String {
    let sorted = |outputs: &[String]| {
        let mut pairs: Vec<_> = outputs.iter().flat_map(|output| output.lines().skip(1)).collect();
        pairs.sort_unstable();
        pairs.join(" ")
    };
    let join = |files: &str, flags: &str| format!("equi {files} --on k --select none --device cpu {flags}");
    let named = |flags: &str| folder.run(&join("l.csv r.csv", flags)).0;
    let plain = sorted(&[named("")]);
    for (way, outputs) in [
        ("holding the left", vec![named("--unordered --tune build=left")]),
        ("in blocks", vec![named(&format!("--tune block-rows={block_rows}"))]),
        ("in shards", vec![named("--shard 0/2"), named("--shard 1/2")]),
        ("from a left pipe", vec![folder.pipe("l.csv", &join("- r.csv", "")).0]),
        ("from a right pipe", vec![folder.pipe("r.csv", &join("l.csv -", "")).0]),
    ] {
        assert_eq!(sorted(&outputs), plain, "{way}");
    }
    plain
}

#[test]
fn cells_compare_by_value_if_all_have_one() {
    for (left, right, expected) in [
        ("1|2|-3|0", "2.0|1.00|-3.0|-0.0", "0,1 1,0 2,2 3,3"),
        ("1|2.5||NA", "1.0|2.5||NA", "0,0 1,1 3,3"),
        ("100000|1500000", "1.5e+06|1e+05", "0,1 1,0"),
        ("9007199254740993|9007199254740992", "9007199254740993.0", "0,0"),
        ("7|8", "007|8", "1,1"),
        ("007|1|2", "007|1.0|2", "0,0 2,2"),
        ("1.1|1.10|2", "1.10|2.0", "1,0"),
        ("1E5|1", "100000|1", "1,1"),
        ("1|a", "1.0|a", "1,1"),
        ("2024-01-31 12:00:00|2024-02-01", "2024-02-01T00:00:00|2024-01-31T12:00:00.000", "0,1 1,0"),
        ("2024-01-31T12:00:00Z|2024-01-31T13:00:00Z", "2024-01-31 13:00:00+01:00", "0,0"),
        ("12:00:00|13:00:00.5", "13:00:00.500|12:00", "0,1 1,0"),
        ("−1|2", "-1.0", "0,0"),
        ("true|false", "FALSE|True", "0,1 1,0"),
        ("true|maybe", "TRUE|maybe", "1,1"),
    ] {
        assert_eq!(pairs(&files(left, right), 1), expected, "{left} against {right}");
    }
}

#[test]
fn a_cell_late_in_a_long_file_has_a_say() {
    // These are more than one part.
    let filler = "5|".repeat(140_000);
    for (first, last, short, expected) in [
        ("1", "2.0", "2|1", "0,1 140001,0"),
        ("1", "2", "2.0|1.0", "0,1 140001,0"),
        ("1", "007", "1.0|007", "140001,1"),
        ("1.0", "007", "1|7|1.0", "0,2"),
    ] {
        let long = format!("{first}|{filler}{last}");
        assert_eq!(pairs(&files(&long, short), 50_000), expected, "{first} to {last} against {short}");
    }
    assert_eq!(pairs(&files("1|2", &format!("1|{filler}2.0")), 50_000), "0,0 1,140001");
}

#[test]
fn the_keys_of_a_join_on_distance_compare_alike() {
    let folder = files("1|2", "2.0|1.0");
    for join in ["range --eps 0", "knn -k 1"] {
        let (pairs, _) = folder.run(&format!("{join} l.csv r.csv --by k"));
        assert_eq!(pairs, "left,right,distance\n0,1,0.0\n1,0,0.0\n");
        assert_eq!(folder.pipe("l.csv", &format!("{join} - r.csv --by k")).0, pairs);
    }
}

#[test]
fn a_time_with_a_zone_is_not_compared_with_one_without() {
    let folder = files("2024-01-31T12:00:00", "2024-01-31T12:00:00Z");
    for join in ["equi l.csv r.csv --on k", "range r.csv l.csv --by k --eps 1"] {
        assert_mentions(&finish(&mut folder.command(join), 2).1, &["\"k\" of l.csv", "time zone"]);
    }
}

#[test]
fn a_near_miss_is_a_warning_and_nothing_else_is() {
    let hows = ["inner", "left", "right", "full", "semi", "anti"];
    let equi =
        hows.iter().flat_map(|how| ["", "--count"].map(|flag| format!("equi --on k --how {how} {flag}")));
    let others =
        ["equi --on k --how left --group-by k", "range --by k --eps 0", "knn --by k -k 1 --how left"];
    let joins: Vec<_> = equi.chain(others.map(String::from)).collect();
    for (left, right, is_near) in [
        ("oslo|rome", "OSLO|Bern", true),
        ("\"oslo \"|rome", "oslo", true),
        ("oslo|rome", "OSLO|rome", false),
        ("31/01/2024", "2024-01-31", true),
        ("2024-01-30", "2024-01-31", false),
        ("oslo|rome", "bern", false),
    ] {
        let folder = files(left, right);
        for join in &joins {
            let (_, warnings) = folder.run(&format!("{join} l.csv r.csv -q --device cpu"));
            match is_near {
                true => assert_mentions(&warnings, &["warning: no keys are equal", "\"k\" of r.csv"]),
                false => assert_eq!(warnings, "", "{join} of {left} and {right}"),
            }
        }
    }
    let folder = files("", "").with("l.csv", "a,b\nx,oslo\n").with("r.csv", "a,b\nx,Oslo\n");
    assert_mentions(&folder.run("equi l.csv r.csv --on a,b").1, &["make \"b\" of l.csv"]);
    let typed = files("oslo", "").with_table("r.arrow", &[("k", array(StringArray::from(vec!["Oslo"])))]);
    assert_mentions(&typed.pipe("l.csv", "equi - r.arrow --on k").1, &["no keys are equal"]);
}

#[test]
fn a_late_match_rules_out_a_near_miss() {
    let folder = files(&format!("{}rome", "oslo|".repeat(2000)), "OSLO|rome");
    for flags in ["--how left", "--how left --count", "--how anti --count", "--how full --group-by v"] {
        assert_eq!(folder.run(&format!("equi l.csv r.csv --on k -q --memory 1M {flags}")).1, "", "{flags}");
    }
    assert_eq!(folder.run("range l.csv r.csv --by k --eps 0 --how left -q --memory 1M").1, "");
}

#[test]
fn a_shared_key_has_a_type_that_holds_both_sides() {
    for (left, right, text, data_type, typed) in [
        ("1|2", "2|3", "1 2 3", "Int64", "1 2 3"),
        ("1|2", "2.0|3.5", "1 2 3.5", "Float64", "1.0 2.0 3.5"),
        ("9007199254740993", "0.5", "9007199254740993 0.5", "LargeUtf8", "9007199254740993 0.5"),
        ("7", "007", "7 007", "LargeUtf8", "7 007"),
        ("1.1", "1.10", "1.1 1.10", "LargeUtf8", "1.1 1.10"),
        ("1.50", "a", "1.50 a", "LargeUtf8", "1.50 a"),
        ("TRUE", "1.50", "TRUE 1.50", "LargeUtf8", "TRUE 1.50"),
        (
            "2024-01-31",
            "2024-02-01 12:00:00",
            "2024-01-31 2024-02-01 12:00:00",
            "Timestamp(µs)",
            "2024-01-31T00:00:00 2024-02-01T12:00:00",
        ),
    ] {
        let folder = files(left, right);
        let join = "l.csv r.csv --on k --how full";
        assert_eq!(folder.equi(&format!("{join} --select k")), format!("k {text}"));
        for answer in ["--select k", "--group-by k"] {
            folder.equi(&format!("{join} {answer} -o out.parquet"));
            assert_eq!(folder.types("out.parquet")[0], data_type, "{answer} of {left} and {right}");
            assert_eq!(folder.column("out.parquet", 0), typed, "{answer}");
        }
    }
    let folder = files("", "2|3").with("l.csv", "k,v\n");
    folder.equi("l.csv r.csv --on k --how right -o out.parquet");
    assert_eq!([&folder.types("out.parquet")[0], &folder.column("out.parquet", 0)], ["Int64", "2 3"]);
}

#[test]
fn a_shared_key_may_be_text_on_one_side() {
    use arrow_array::{Decimal128Array, Float32Array, Int16Array, Time32MillisecondArray};
    let decimals = Decimal128Array::from(vec![200, 350]).with_precision_and_scale(5, 2).unwrap();
    for (left, right, text, data_type, typed) in [
        ("1|2", array(Int16Array::from(vec![2, 3])), "2 3", "Int64", "2 3"),
        ("1|2", array(Float32Array::from(vec![2.0, 3.5])), "2 3.5", "Float64", "2.0 3.5"),
        ("1|2", array(decimals), "2 3.50", "Decimal128(21, 2)", "2.00 3.50"),
        (
            "00:00:01",
            array(Time32MillisecondArray::from(vec![1000, 1500])),
            "00:00:01 00:00:01.5",
            "Time64(µs)",
            "00:00:01 00:00:01.5",
        ),
    ] {
        let folder = files(left, "").with_table("r.parquet", &[("k", right)]);
        let join = "l.csv r.parquet --on k --how right --select k";
        assert_eq!(folder.equi(join), format!("k {text}"));
        folder.equi(&format!("{join} -o out.parquet"));
        assert_eq!([&folder.types("out.parquet")[0], &folder.column("out.parquet", 0)], [data_type, typed]);
    }
}

#[test]
fn groups_and_extremes_get_types() {
    let text = "k,n,code,day\n1,9,007,2024-02-01\n1,100,007,2023-12-31\n1,9,7,2024-03-01\n";
    let folder = Folder::new().with("l.csv", text).with("r.csv", "k\n1\n");
    let join = "equi - r.csv --on k --group-by n,code --aggregate count,max:day -o out.parquet";
    for flags in ["", "--tune build=left", "--tune block-rows=1"] {
        folder.pipe("l.csv", &format!("{join} {flags}"));
        assert_eq!(folder.types("out.parquet"), ["Int64", "LargeUtf8", "Int64", "Date32"]);
        assert_eq!([0, 1].map(|at| folder.column("out.parquet", at)), ["9 100 9", "007 007 7"]);
    }
    assert_eq!(
        folder.equi("l.csv r.csv --on k --aggregate min:day,max:day"),
        "min_day,max_day 2023-12-31,2024-03-01"
    );
}

#[test]
fn totals_read_cells_as_the_result_would_type_them() {
    let folder = Folder::new().with("l.csv", "k;paid\n1,0;TRUE\n2,5;FALSE\n").with("r.csv", "k\n1\n3.5\n");
    for files in ["l.csv r.csv", "r.csv l.csv"] {
        let totals = folder.equi(&format!("{files} --on k --how full --aggregate sum:k,sum:paid,min:paid"));
        assert_eq!(totals, "sum_k,sum_paid,min_paid 7.0,1,false");
    }
}
