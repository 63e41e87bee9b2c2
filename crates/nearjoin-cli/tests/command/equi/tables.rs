//! The joined table: its rows, names and types, in every format.

use arrow_array::*;

use super::array;
use crate::{Folder, assert_mentions};

type Row = (Option<i64>, Option<i64>);

/// The rows of each side that a join puts together, in order.
fn naive(left: &[Row], right: &[Row], how: &str, nulls_equal: bool) -> Vec<[Option<usize>; 2]> {
    let equal =
        |l: usize, r: usize| left[l] == right[r] && (nulls_equal || left[l].0.and(left[l].1).is_some());
    let mut pairs = Vec::new();
    for l in 0..left.len() {
        let matches: Vec<_> = (0..right.len()).filter(|&r| equal(l, r)).map(|r| [Some(l), Some(r)]).collect();
        match (how, matches.is_empty()) {
            ("semi", false) | ("anti" | "left" | "full", true) => pairs.push([Some(l), None]),
            ("semi" | "anti", _) => {}
            _ => pairs.extend(matches),
        }
    }
    if matches!(how, "right" | "full") {
        pairs.extend(
            (0..right.len()).filter(|&r| !(0..left.len()).any(|l| equal(l, r))).map(|r| [None, Some(r)]),
        );
    }
    pairs
}

fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

#[test]
fn every_kind_of_join_equals_a_naive_one() {
    let formats = ["csv", "parquet", "arrow"];
    for seed in 0..9 {
        let mut random = fastrand::Rng::with_seed(seed as u64);
        let [left, right] = [[40, 0, 25], [30, 30, 0]].map(|sizes| {
            let mut key = || Some(random.i64(-1..5)).filter(|&key| key != 0);
            (0..sizes[if seed < 3 { seed } else { 0 }]).map(|_| (key(), key())).collect::<Vec<Row>>()
        });
        let columns = |rows: &[Row]| {
            let (a, b): (Vec<_>, Vec<_>) = rows.iter().copied().unzip();
            let numbers = UInt8Array::from_iter_values(0..rows.len() as u8);
            [("a", array(Int64Array::from(a))), ("n", array(numbers)), ("b", array(Int64Array::from(b)))]
        };
        let names = [format!("l.{}", formats[seed % 3]), format!("r.{}", formats[seed / 3])];
        let folder =
            Folder::new().with_table(&names[0], &columns(&left)).with_table(&names[1], &columns(&right));
        for how in ["inner", "left", "right", "full", "semi", "anti"] {
            let flags = ["", "--nulls-equal --tune batch=3 --tune hash-bits=2"][seed % 2];
            let join = format!("{} --on b,a --how {how} {flags}", names.join(" "));
            let width = if matches!(how, "semi" | "anti") { 3 } else { 4 };
            let mut lines = vec![["a", "n", "b", "n_right"][..width].join(",")];
            lines.extend(naive(&left, &right, how, seed % 2 == 1).into_iter().map(|[l, r]| {
                let (a, b) = l.map_or_else(|| right[r.unwrap()], |l| left[l]);
                [cell(a), cell(l), cell(b), cell(r)][..width].join(",")
            }));
            assert_eq!(folder.equi(&join), lines.join(" "), "{join}");
            for build in ["left", "right"] {
                let count = folder.equi(&format!("{join} --count --tune build={build}"));
                assert_eq!(count, (lines.len() - 1).to_string(), "{join}");
            }
            let unordered = folder.equi(&format!("{join} --unordered --tune build=left"));
            let mut unordered: Vec<_> = unordered.split(' ').collect();
            unordered.sort();
            lines.sort();
            assert_eq!(unordered, lines, "{join}");
        }
    }
}

#[test]
fn names_stay_unique_and_cells_unchanged() {
    let folder = Folder::new()
        .with("l.csv", "k,v,v\n007, 1.50 ,\"a,\"\"b\"\"\"\n8,NA,\"\"\n")
        .with("r.csv", "v,k,v_right\n1e3,007,\n");
    let all = r#"k,v,v_2,v_right_2,v_right 007, 1.50 ,"a,""b""",1e3, 8,NA,"",,"#;
    assert_eq!(folder.equi("l.csv r.csv --on k --how left"), all);
    assert_eq!(folder.equi("l.csv r.csv --on k --select v_right_2,k"), "v_right_2,k 1e3,007");
    assert_eq!(folder.equi("l.csv r.csv --on k --how anti --select none"), "left 1");
    assert_eq!(folder.equi("l.csv r.csv --on k --right-on v"), "k,v,v_2,v_right_2,k_right,v_right");
}

#[test]
fn typed_output_keeps_types_and_nulls() {
    let lists = ListArray::from_iter_primitive::<types::Int8Type, _, _>([Some([Some(1)]), None]);
    let folder = Folder::new()
        .with_table("l.parquet", &[("k", array(Int8Array::from(vec![1, 2])))])
        .with_table("r.parquet", &[("k", array(Int8Array::from(vec![2, 3]))), ("list", array(lists))]);
    assert_eq!(folder.equi("l.parquet r.parquet --on k --how full"), "k,list 1, 2,[1] 3,");
    for out in ["out.parquet", "out.arrow"] {
        folder.equi(&format!("l.parquet r.parquet --on k --how full -o {out}"));
        assert_eq!(folder.types(out), folder.types("r.parquet"));
        assert_eq!(folder.equi(&format!("{out} {out} --on k --select k")), "k 1 2 3");
        folder.equi(&format!("l.parquet r.parquet --on k --how full --select none -o {out}"));
        assert_eq!(folder.types(out), ["Int64", "Int64"]);
        assert_eq!(
            folder.equi(&format!("{out} {out} --on left,right --nulls-equal")),
            "left,right 0, 1,0 ,1"
        );
    }
}

#[test]
fn a_shared_key_holds_the_values_of_both_files() {
    let seconds = array(TimestampSecondArray::from(vec![1]));
    for (left, right, data_type, values) in [
        (
            array(Int8Array::from(vec![-1])),
            array(UInt32Array::from(vec![u32::MAX])),
            "Int64",
            "-1 4294967295",
        ),
        (
            array(Int8Array::from(vec![-1])),
            array(UInt64Array::from(vec![u64::MAX])),
            "Decimal128(20, 0)",
            "-1 18446744073709551615",
        ),
        (array(Int32Array::from(vec![1])), array(Float32Array::from(vec![0.5])), "Float64", "1.0 0.5"),
        (array(Int64Array::from(vec![1])), array(Float32Array::from(vec![0.5])), "Float64", "1 0.5"),
        (
            array(Int64Array::from(vec![(1 << 53) + 1])),
            array(Float32Array::from(vec![0.5])),
            "LargeUtf8",
            "9007199254740993 0.5",
        ),
        (
            seconds,
            array(TimestampMillisecondArray::from(vec![1])),
            "Timestamp(ms)",
            "1970-01-01T00:00:01 1970-01-01T00:00:00.001",
        ),
    ] {
        let folder =
            Folder::new().with_table("l.arrow", &[("k", left)]).with_table("r.arrow", &[("k", right)]);
        assert_eq!(folder.equi("l.arrow r.arrow --on k --how full"), format!("k {values}"));
        folder.equi("l.arrow r.arrow --on k --how full -o out.arrow");
        assert_eq!(folder.types("out.arrow"), [data_type]);
    }
}

#[test]
fn the_smaller_file_is_held_where_the_order_allows() {
    let folder = Folder::new().with("small.csv", "x\n5\n");
    for (flags, held) in
        [("", "right"), ("--count", "left"), ("--unordered", "left"), ("--count --how semi", "right")]
    {
        let (_, notes) =
            folder.run(&format!("equi small.csv points.csv --on x --explain --stats s.json {flags}"));
        assert_mentions(
            &notes,
            &[if held == "left" { "rows of small.csv" } else { "rows of points.csv" }, "Plan:"],
        );
        assert_mentions(&folder.text("s.json"), &[&format!("\"build\": \"{held}\""), "\"pairs\": "]);
    }
}
