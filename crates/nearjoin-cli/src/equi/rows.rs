//! Gathers the columns of joined rows, after the match.

use std::sync::Arc;

use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, UInt32Array, new_null_array};
use arrow_select::interleave::interleave;
use nearjoin::Side;
use nearjoin_io::Part;

use super::columns::{Joined, Source};
use super::merge;
use crate::failure::Result;

/// Some joined rows: their left sides, and their right sides.
pub struct Pairs<'a>(pub [Picks<'a>; 2]);

/// Rows of one part of a file.
pub struct Picks<'a> {
    pub part: &'a Part,
    /// The number of the part's first row in the file.
    pub start: u64,
    /// Null where this side is absent.
    pub rows: UInt32Array,
}

impl Pairs<'_> {
    pub fn numbers(&self, side: Side) -> ArrayRef {
        let Picks { start, rows, .. } = &self.0[side as usize];
        Arc::new(rows.unary::<_, Int64Type>(|row| *start as i64 + i64::from(row)))
    }

    pub fn gather(&self, columns: &[Joined]) -> Result<Vec<ArrayRef>> {
        columns.iter().map(|column| self.column(column)).collect()
    }

    fn column(&self, column: &Joined) -> Result<ArrayRef> {
        let values = |source: &Source| {
            let Picks { part, rows, .. } = &self.0[source.side as usize];
            merge::convert(take(part.column(source.position), rows)?, column.field.data_type(), source)
        };
        let (own, left) = (values(&column.source)?, &self.0[Side::Left as usize].rows);
        let Some(fallback) = column.fallback.as_ref().filter(|_| left.null_count() > 0) else {
            return Ok(own);
        };
        let choices: Vec<_> = (0..left.len()).map(|row| (usize::from(left.is_null(row)), row)).collect();
        Ok(interleave(&[&own, &values(fallback)?], &choices)?)
    }
}

/// The values in these rows, and null for a null row.
pub fn take(array: &ArrayRef, rows: &UInt32Array) -> Result<ArrayRef> {
    if rows.null_count() == rows.len() {
        return Ok(new_null_array(array.data_type(), rows.len()));
    }
    Ok(arrow_select::take::take(array, rows, None)?)
}
