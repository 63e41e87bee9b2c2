//! `--group-by` and `--aggregate`.

use std::fmt::Write;

use arrow_array::*;

use super::array;
use crate::Folder;

fn shop() -> Folder {
    Folder::new()
        .with("sales.csv", "item,day,units\n3,tue,1\n1,mon,2\n9,mon,4\n1,tue,\n2,tue,-8\n")
        .with("items.csv", "item,kind,price\n1,fruit,0.1\n2,bread,2\n3,fruit,0.2\n4,fish,9\n")
}

#[test]
fn groups_do_not_depend_on_the_file_that_is_held() {
    for (flags, groups) in [
        ("--group-by kind", "kind,count fruit,3 bread,1"),
        ("--group-by kind,day --count", "kind,day,count fruit,tue,2 bread,tue,1 fruit,mon,1"),
        (
            "--how full --group-by day,kind --aggregate sum:units,count,max:price",
            "day,kind,sum_units,count,max_price tue,fruit,1,2,0.2 tue,bread,-8,1,2.0 mon,fruit,2,1,0.1 mon,,4,1, ,fish,,1,9.0",
        ),
        (
            "--aggregate count,min:units,mean:units,sum:price",
            "count,min_units,mean_units,sum_price 4,-8,-1.6666666666666667,2.4",
        ),
        (
            "--how full --group-by item --aggregate count,sum:item",
            "item,count,sum_item 3,1,3 1,2,2 9,1,9 2,1,2 4,1,4",
        ),
        ("--how anti --group-by day --aggregate sum:units", "day,sum_units mon,4"),
        ("--right-on kind --aggregate count,sum:units", "count,sum_units 0,"),
        ("--right-on kind --group-by day", "day,count"),
    ] {
        for build in ["left", "right"] {
            assert_eq!(
                shop().equi(&format!("sales.csv items.csv --on item {flags} --tune build={build}")),
                groups
            );
        }
    }
}

#[test]
fn groups_and_number_types_carry_across_parts() {
    let mut text = "item,batch,units\n".to_owned();
    (0..300_000).for_each(|row| writeln!(text, "1,{},1", row / 100_000).unwrap());
    let folder = shop().with("long.csv", text + "2,0,0.5\n");
    for build in ["left", "right"] {
        let flags = format!("--group-by batch --aggregate sum:units --tune build={build}");
        let groups = folder.equi(&format!("long.csv items.csv --on item {flags}"));
        assert_eq!(groups, "batch,sum_units 0,100000.5 1,100000.0 2,100000.0");
    }
}

#[test]
fn totals_keep_their_kind() {
    let columns = [
        ("item", array(Int8Array::from(vec![1, 2]))),
        ("cost", array(Decimal128Array::from(vec![10, 25]).with_precision_and_scale(9, 2).unwrap())),
        ("day", array(Date32Array::from(vec![1, 0]))),
        ("paid", array(BooleanArray::from(vec![true, false]))),
    ];
    let folder = shop().with_table("typed.parquet", &columns);
    let join = "typed.parquet items.csv --on item --aggregate sum:cost,mean:cost,max:day,sum:paid,min:paid";
    assert_eq!(
        folder.equi(join),
        "sum_cost,mean_cost,max_day,sum_paid,min_paid 0.35,0.175,1970-01-02,1,false"
    );
    folder.equi(&format!("{join} -o out.arrow"));
    assert_eq!(folder.types("out.arrow"), ["Decimal128(38, 2)", "Float64", "Date32", "Int64", "Boolean"]);
}
