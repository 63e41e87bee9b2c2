//! Each mistake gets status 2, a message with its cause and remedy, and no file.

use std::fs;

use arrow_array::*;

use super::array;
use crate::{Folder, assert_mentions, finish};

#[test]
fn mistakes_are_explained() {
    let columns = [
        ("n", array(Int64Array::from(vec![i64::MAX]))),
        ("word", array(StringArray::from(vec!["a"]))),
        ("local", array(TimestampMillisecondArray::from(vec![0]))),
        ("zoned", array(TimestampMillisecondArray::from(vec![0]).with_timezone("UTC"))),
        ("list", array(ListArray::from_iter_primitive::<types::Int8Type, _, _>([Some([Some(1)])]))),
    ];
    let folder = Folder::new()
        .with_table("t.parquet", &columns)
        .with_table("t.arrow", &columns)
        .with("c.csv", "n,word,day,d,d\n1,a,2024-01-31,,\n\nNA,a,2024-01-31,,\n")
        .with("text.parquet", "n\n1\n")
        .with("quote.csv", "n,v\n1,\"abc\n2,def\n3,\"x\n")
        .with("late.csv", format!("n,v\n1,9007199254740993\n{}1,0.5\n", "1,1\n".repeat(140_000)));
    let cut = |name| fs::read(folder.path(name)).unwrap()[..300].to_vec();
    let (parquet, arrow) = (cut("t.parquet"), cut("t.arrow"));
    let folder = folder.with("cut.parquet", parquet).with("cut.arrow", arrow);
    let before = folder.names();
    let cases: &[(&str, &[&str])] = &[
        (
            "c.csv t.arrow --on day",
            &["t.arrow: there is no column \"day\"", "--right-on", "c.csv has \"n\"", "\"zoned\""],
        ),
        ("c.csv c.csv --on d", &["several columns"]),
        ("c.csv c.csv --on n,word --right-on n", &["2 in --on and 1 in --right-on"]),
        (
            "t.parquet t.arrow --on n --right-on word",
            &["\"n\" of t.parquet (Int64)", "\"word\" of t.arrow (text)", "\"list\""],
        ),
        ("t.parquet t.arrow --on local --right-on zoned", &["only one has a time zone"]),
        ("t.parquet t.arrow --on list", &["single values"]),
        (
            "c.csv t.arrow --on n -o out.parquet",
            &["c.csv: line 4, column \"n\": \"NA\" is not a whole number", "--null"],
        ),
        ("t.arrow c.csv --on zoned --right-on day --count", &["c.csv: line 2", "with a zone"]),
        ("c.csv t.arrow --on word --select m", &["no column \"m\"", "\"n_right\""]),
        ("c.csv t.arrow --on word --select n,n", &["twice"]),
        ("c.csv t.arrow --on word --how semi --group-by local", &["only left columns"]),
        ("c.csv t.arrow --on word --group-by list", &["cannot group by"]),
        ("c.csv t.arrow --on word --aggregate sum:n", &["c.csv: line 4", "not a number"]),
        ("c.csv t.arrow --on word --aggregate count,sum:n_right", &["t.arrow", "overflows 64 bits"]),
        ("c.csv t.arrow --on word --aggregate sum:local", &["only min and max"]),
        ("t.arrow c.csv --on word --aggregate max:word", &["neither numbers nor times"]),
        ("c.csv c.csv --on n --aggregate median:n", &["mean:COL"]),
        ("c.csv c.csv --on n --how outer", &["full"]),
        ("c.csv c.csv --on n --count --select n", &["--select"]),
        ("c.csv c.csv --on n --count -o out.parquet", &["one number"]),
        ("c.csv c.csv --on n -o out.npy", &[".parquet, .arrow, .fits or .xlsx"]),
        ("c.csv t.parquet --on word -o t.parquet", &["overwrite"]),
        ("cut.parquet c.csv --on n", &["cut.parquet", "truncated"]),
        ("c.csv cut.arrow --on n", &["cut.arrow", "truncated"]),
        ("text.parquet c.csv --on n", &["does not start like a .parquet file"]),
        ("quote.csv c.csv --on n --count", &["quote.csv: line 2, field 2", "closing quote"]),
        ("late.csv c.csv --on n --aggregate max:v", &["late.csv: line 2", "no exact f64 form"]),
        ("absent.csv c.csv --on n", &["cannot open absent.csv"]),
    ];
    for (arguments, phrases) in cases {
        let (output, message) = finish(&mut folder.command(&format!("equi {arguments}")), 2);
        assert_mentions(&message, phrases);
        assert_eq!((output.as_str(), &folder.names()), ("", &before), "{arguments}");
    }
}
