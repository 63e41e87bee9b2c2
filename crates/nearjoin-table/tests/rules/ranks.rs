//! The order in which cells of text rank.

use nearjoin::{Dedup, Device, Options, Points};
use nearjoin_table::{Result, ranks};

use crate::column;

/// The cell that ranks highest.
fn best(cells: &str) -> Result<&str> {
    let ranks = ranks(&column(cells).1)?;
    let same = vec![0.0; ranks.rows()];
    let dedup = Dedup::new(Points::new(&same, 1)?, 0.0).options(Options::new().device(Device::Cpu));
    let keep = dedup.prefer(ranks.column()?).verdicts()?.keep;
    Ok(cells.split('|').zip(keep).find(|&(_, keep)| keep).unwrap().0)
}

#[test]
fn cells_rank_by_what_they_spell() {
    for (cells, expected) in [
        ("9|100||20", "100"),
        ("-9|-100|", "-9"),
        ("−9|−100", "−9"),
        ("007|10|+9", "10"),
        ("9.5|1e2|NaN", "1e2"),
        ("9007199254740992|9007199254740993|0.5", "9007199254740993"),
        ("99999999999999999999|100000000000000000000|nan|-inf", "100000000000000000000"),
        ("2024-01-31T09:00:00|2024-01-31 12:00:00|2023-12-31", "2024-01-31 12:00:00"),
        ("2024-01-31T12:00:00+05:00|2024-01-31T09:00:00Z", "2024-01-31T09:00:00Z"),
        ("09:00:00|12:30|11:00:00.5", "12:30"),
        ("false|TRUE|False", "TRUE"),
        ("2023-12|2024-01", "2024-01"),
        ("$8.00|$9.00", "$9.00"),
        ("ash|oak|elm", "oak"),
    ] {
        assert_eq!(best(cells).unwrap(), expected, "{cells}");
    }
}

#[test]
fn text_that_would_be_misordered_is_refused() {
    for cells in [
        "$9.00|$100.00",
        "9%|10%",
        "999|1,000",
        "1,000|20,000",
        "-$1.00|-$2.00",
        "12/31/2023|01/15/2024",
        "31.12.2023|15.01.2024",
        "Dec 31 2023|Jan 15 2024",
        "12:30 PM|01:00 PM",
        "v9|v10",
        "9|100|NA",
        "2024-01-31T12:00:00|2024-01-31T09:00:00Z",
    ] {
        let message = best(cells).expect_err(cells).to_string();
        assert!(
            ["a.csv: line", "column \"v\"", "--prefer"].iter().all(|it| message.contains(it)),
            "{message}"
        );
    }
}
