//! The items of `--aggregate`.

use nearjoin::Aggregate;
use nearjoin_table::equi::Total;

pub fn parse_total(text: &str) -> Result<Total, &'static str> {
    let measure = |(name, column): (&str, &str)| {
        let aggregate = name.trim().parse::<Aggregate>().ok()?;
        let name = format!("{}_{}", name.trim(), column.trim());
        Some(Total { name, measure: Some((aggregate, column.to_owned())) })
    };
    match text.trim() {
        "count" => Ok(Total::count()),
        _ => text.split_once(':').and_then(measure).ok_or("use count, sum:COL, min:COL, max:COL or mean:COL"),
    }
}
