//! A column of times as the coordinate.

use nearjoin::{Clock, Times, Unit};
use nearjoin_io::{Content, Table, TableFile, list};

use super::choose::Doubt;
use super::table::PointTable;
use crate::quantities::Quantity;
use crate::source::{Kind, names};
use crate::{Error, Result};

pub fn is_time(kind: Option<Kind>) -> bool {
    matches!(kind, Some(Kind::Local | Kind::Zoned | Kind::TimeOfDay | Kind::Duration))
}

/// The only column that may hold times, of those that are not among the `others`.
pub fn unnamed(file: &TableFile, others: &[usize]) -> Result<Vec<usize>, Doubt> {
    let kind = |position: usize| Kind::of(&file.fields()[position], file.origin(position));
    let mut open = Vec::from_iter((0..file.fields().len()).filter(|position| !others.contains(position)));
    if open.iter().any(|&position| is_time(kind(position))) {
        open.retain(|&position| is_time(kind(position)));
    } else if open.len() > 1 {
        open.retain(|&position| {
            kind(position) == Some(Kind::Untyped) && file.content(position) == Content::Other
        });
    }
    if open.len() == 1 {
        return Ok(open);
    }
    Err(Doubt::Names(format!(
        "a distance in time needs one column of times; choose it from {}",
        list(&names(file))
    )))
}

/// Gives the tables their coordinate, from the column that each has carried.
pub fn count(tables: &mut [PointTable], unit: Unit) -> Result<Clock> {
    let read = |table: &PointTable| {
        let [source] = &table.sources[..] else {
            return Err(Error::Invalid(format!(
                "{}: a distance in {unit} needs one column of times; choose that, and give further columns to --within",
                table.input.name().display()
            )));
        };
        let own = Quantity::read(source, &table.carried.whole(&[source.position])?, "--columns")?;
        if own.kind == Kind::Float {
            return Err(source.refuse(
                None,
                &format!("it holds numbers, and the unit {unit} is for times; leave the unit out"),
            ));
        }
        Ok(own.or_times())
    };
    let sides = tables.iter().map(read).collect::<Result<Vec<_>>>()?;
    if let ([left, right], [own, other]) = (&*tables, &sides[..]) {
        Quantity::check_alike([&left.sources[0], &right.sources[0]], [own, other])?;
    }
    let values = Vec::from_iter(sides.iter().map(Quantity::values));
    let Times { counts, clock } =
        Times::new(values[0].column()?, values.get(1).map(|right| right.column()).transpose()?, unit)?;
    for (table, counts) in tables.iter_mut().zip(counts) {
        table.table = Table::of_column(table.sources[0].field.name(), counts);
    }
    Ok(clock)
}
