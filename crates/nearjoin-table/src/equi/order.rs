//! The order of groups that were made from joined rows.

use arrow_array::{ArrayRef, UInt32Array};
use nearjoin::{Aggregate, Column, EquiJoin, Grouping, Measured, Side};
use nearjoin_io::take;

use super::setup::Setup;
use crate::Result;
use crate::carry::Carried;
use crate::values;

/// Sorts groups, whose first columns are `by`, by the first row of LEFT that has their left values, then likewise for RIGHT.
pub fn by_first_rows(table: Vec<ArrayRef>, by: &[Carried], setup: &Setup<'_>) -> Result<Vec<ArrayRef>> {
    let (left, right) =
        (first_rows(&table, by, Side::Left, setup)?, first_rows(&table, by, Side::Right, setup)?);
    let mut order: Vec<u32> = (0..left.len() as u32).collect();
    order.sort_unstable_by_key(|&group| (left[group as usize], right[group as usize]));
    let order = UInt32Array::from(order);
    table.iter().map(|column| Ok(take(column, &order)?)).collect()
}

/// Joins a file with the groups on that side's `by` columns, and takes each group's least row number.
fn first_rows(table: &[ArrayRef], by: &[Carried], side: Side, setup: &Setup<'_>) -> Result<Vec<u64>> {
    let own = || by.iter().zip(table).filter(|(column, _)| column.source.side == side);
    let (keys, mut firsts): (Vec<_>, _) =
        (own().map(|(column, array)| column.values(array)).collect(), vec![u64::MAX; table[0].len()]);
    if keys.is_empty() {
        return Ok(firsts);
    }
    let (keys, groups) = (values::columns(&keys)?, (0..firsts.len() as u32).collect::<Vec<_>>());
    let mut join = EquiJoin::new(&keys, &keys).nulls_equal(true).options(setup.options.clone()).table(0)?;
    let grouping = Grouping::new().by(Side::Right, Column::numbers(&groups));
    let (parts, mut start) = (setup.reopen(side)?, 0);
    for part in std::iter::once(Ok(parts.empty())).chain(parts) {
        let part = part?;
        let keys: Vec<_> =
            own().map(|(column, _)| column.values(part.column(column.source.position))).collect();
        let numbers: Vec<u64> = (start..).take(part.rows()).collect();
        let least = grouping.clone().measure(Aggregate::Min, Side::Left, Column::numbers(&numbers));
        join.aggregate(&values::columns(&keys)?, &least)?;
        start += part.rows() as u64;
    }
    let found = join.groups(&grouping.measure(Aggregate::Min, Side::Left, Column::numbers::<u64>(&[])))?;
    if let [Measured::Unsigned(rows)] = &found.measures[..] {
        for (group, row) in found.right.iter().flatten().zip(rows.iter().flatten()) {
            firsts[*group as usize] = *row;
        }
    }
    Ok(firsts)
}
