//! Which keys match.

use arrow_array::types::Int8Type;
use arrow_array::*;

use super::array;
use crate::{Folder, npy_file};

/// The pairs of two typed columns.
#[track_caller]
fn typed(left: impl Array + 'static, right: impl Array + 'static, flags: &str) -> String {
    let folder = Folder::new()
        .with_table("l.arrow", &[("k", array(left))])
        .with_table("r.arrow", &[("k", array(right))]);
    folder.equi(&format!("l.arrow r.arrow --on k --select none {flags}")).replace("left,right ", "")
}

/// The pairs of CSV cells, separated by bars, and a typed column. Either file may be the one that is held.
#[track_caller]
fn parsed(cells: &str, right: impl Array + 'static, flags: &str) -> String {
    let lines: String = cells.split('|').map(|cell| format!("{cell},\n")).collect();
    let folder =
        Folder::new().with("l.csv", format!("k,v\n{lines}")).with_table("r.arrow", &[("k", array(right))]);
    let join = format!("l.csv r.arrow --on k --select none {flags}");
    let [pairs, swapped] =
        [folder.equi(&join), folder.equi(&format!("{join} --unordered --tune build=left"))];
    assert_eq!(pairs.len(), swapped.len());
    pairs.replace("left,right ", "")
}

#[test]
fn pairs_come_in_order() {
    let (left, right) = (Int32Array::from(vec![30, 10, 20]), Int64Array::from(vec![10, 30, 10]));
    assert_eq!(typed(left, right, "--how left"), "0,1 1,0 1,2 2,");
}

#[test]
fn nulls_match_only_when_asked() {
    let (left, right) =
        (Int8Array::from(vec![Some(1), None, None]), Int8Array::from(vec![None, Some(1), None]));
    for (flags, pairs) in [("", "0,1"), ("--nulls-equal", "0,1 1,0 1,2 2,0 2,2")] {
        assert_eq!(typed(left.clone(), right.clone(), flags), pairs);
        assert_eq!(parsed("1||NA", right.clone(), &format!("--null NA {flags}")), pairs);
    }
    assert_eq!(typed(NullArray::new(1), StringArray::from(vec![Some(""), None]), "--nulls-equal"), "0,1");
}

#[test]
fn numbers_compare_by_value() {
    let right = Float32Array::from(vec![-0.0, 2.5]);
    assert_eq!(typed(Float64Array::from(vec![0.0, -0.0, 2.5]), right, ""), "0,0 1,0 2,1");
    let right = UInt64Array::from(vec![(1 << 60) + 2, u64::MAX, 5]);
    assert_eq!(typed(Int64Array::from(vec![(1 << 60) + 1, -1, 5]), right, ""), "2,2");
}

#[test]
fn counts_pass_32_bits_and_skew_loses_nothing() {
    let column = |values: Vec<i32>| [("k", array(Int32Array::from(values)))];
    let folder = Folder::new()
        .with("same.csv", format!("k\n{}", "7\n".repeat(70_000)))
        .with_table("one.arrow", &column(vec![7; 1_000_000]))
        .with_table("all.arrow", &column((0..1_000_000).collect()));
    assert_eq!(folder.equi("same.csv same.csv --on k --count"), "4900000000");
    for (files, last) in [("one.arrow all.arrow", "999999,7"), ("all.arrow one.arrow", "7,999999")] {
        let pairs = folder.run(&format!("equi {files} --on k --select none")).0;
        assert_eq!((pairs.lines().count(), pairs.lines().last()), (1_000_001, Some(last)));
    }
}

#[test]
fn csv_against_text_is_text() {
    let folder = Folder::new()
        .with("l.csv", "k\n007\n7\n12345678901234567890\nNA\n\"\"\n")
        .with("r.csv", "k\n12345678901234567891\n7\n7.0\nNA\n\n\"\"\n");
    assert_eq!(folder.equi("l.csv r.csv --on k --select none"), "left,right 1,1 3,3 4,5");
    assert_eq!(parsed("007|7", StringArray::from(vec!["7"]), ""), "1,0");
}

#[test]
fn csv_is_read_as_the_other_side() {
    let right = Int64Array::from(vec![Some((1 << 60) + 1), Some(7), None]);
    let cells = "1152921504606846976|1152921504606846977| 007 |7.0|99999999999999999999999";
    for flags in ["", "--nulls-equal"] {
        assert_eq!(parsed(cells, right.clone(), flags), "1,0 2,1 3,1");
    }
    assert_eq!(parsed("-1|18446744073709551615", UInt64Array::from(vec![u64::MAX]), ""), "1,0");
    assert_eq!(parsed("0.1|nan|1e99", Float32Array::from(vec![f32::INFINITY, f32::NAN, 0.1]), ""), "0,2 1,1");
    assert_eq!(parsed("TRUE|0", BooleanArray::from(vec![false, true]), ""), "0,1 1,0");
    assert_eq!(parsed("1.5|1.505|-0", decimals(vec![0, 150], 2), ""), "0,1 2,0");
    assert_eq!(parsed("1970-01-02|1970-01-02T00:00:01", Date32Array::from(vec![1]), ""), "0,0");
    let zoned = TimestampMillisecondArray::from(vec![500]).with_timezone("Asia/Tokyo");
    assert_eq!(parsed("1970-01-01T01:00:00.5+01:00|1970-01-01 00:00:00.5001Z", zoned, ""), "0,0");
    assert_eq!(parsed("00:01|01:00", Time32SecondArray::from(vec![3600]), ""), "1,0");
}

fn decimals(unscaled: Vec<i128>, scale: i8) -> Decimal128Array {
    Decimal128Array::from(unscaled).with_precision_and_scale(30, scale).unwrap()
}

#[test]
fn layouts_scales_and_units_do_not_matter() {
    let coded: DictionaryArray<Int8Type> = [Some("b"), None, Some("a")].into_iter().collect();
    assert_eq!(typed(coded, StringViewArray::from(vec!["a", "b"]), ""), "0,1 2,0");
    let fixed = FixedSizeBinaryArray::try_from_iter([b"\xff\0", b"ab"].into_iter()).unwrap();
    assert_eq!(typed(fixed.clone(), BinaryArray::from(vec![&b"\xff"[..], b"\xff\0"]), ""), "0,1");
    assert_eq!(typed(fixed, LargeStringArray::from(vec!["ab"]), ""), "1,0");
    assert_eq!(typed(BooleanArray::from(vec![true]), BooleanArray::from(vec![false, true]), ""), "0,1");
    assert_eq!(typed(decimals(vec![150, 1000], 2), decimals(vec![100, 15], 1), ""), "0,1 1,0");
    assert_eq!(typed(decimals(vec![150, 1000], 2), UInt8Array::from(vec![1, 10]), ""), "1,1");
    assert_eq!(typed(Date32Array::from(vec![1]), TimestampSecondArray::from(vec![1, 86_400]), ""), "0,1");
}

#[test]
fn an_array_has_numbered_columns() {
    let folder =
        Folder::new().with("a.npy", npy_file("'fortran_order': False, 'shape': (2, 2)", &[0, 9, 4, 8]));
    assert_eq!(folder.equi("a.npy points.csv --on 0 --right-on x"), "0,1,x,y 0,9,0,0");
}

#[test]
fn a_key_of_bytes_and_text_stays_bytes() {
    let bytes = arrow_array::BinaryArray::from(vec![&b"\xff"[..], "é".as_bytes()]);
    let folder = Folder::new().with_table("b.arrow", &[("k", array(bytes))]).with("t.csv", "k\né\n\\xFF\n");
    folder.equi("b.arrow t.csv --on k --how full -o out.arrow");
    assert_eq!(folder.types("out.arrow"), ["LargeBinary"]);
    assert_eq!(folder.equi("out.arrow b.arrow --on k --select none"), "left,right 0,0 1,1");
}
