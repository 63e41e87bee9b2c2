//! Numbers the distinct values of one side's `by` columns, in the order in which they first appear.

use foldhash::HashMap;
use rayon::prelude::*;

use super::room::{Litter, check_room};
use crate::data::{Column, Value};
use crate::equi::lookup::NONE;
use crate::runtime::{Context, Error, Result, host};

/// Rows look their values up in parallel, this many at a time. Those with a new one are then numbered in order.
const STRIDE: usize = 1 << 15;

#[derive(Default)]
pub struct Classes {
    numbers: Litter<HashMap<Vec<u8>, u32>>,
    /// Each class's first row, if a row has it.
    pub firsts: Vec<Option<u64>>,
    /// The number of the next row.
    pub seen: u64,
    /// About what the classes take.
    pub bytes: u64,
}

/// Replaces `key` with bytes that are equal exactly if the values are.
fn spell<'k, 'v>(key: &'k mut Vec<u8>, values: impl Iterator<Item = Value<'v>>) -> &'k [u8] {
    key.clear();
    for value in values {
        let (tag, number, bytes) = match value {
            Value::Null => (0, 0, &[][..]),
            Value::Integer(value) | Value::Time(value) => (1, value, &[][..]),
            Value::Float(bits) => (2, bits.into(), &[][..]),
            Value::Text(bytes) => (3, bytes.len() as i128, bytes),
        };
        // No number needs its top bits.
        key.extend_from_slice(&(number << 2 | tag).to_le_bytes());
        key.extend_from_slice(bytes);
    }
    key
}

impl Classes {
    /// Returns the class of each of the next rows, unless there are no columns and all are in class 0. Appends the rows
    /// that begin a class to `fresh`.
    pub fn assign(
        &mut self,
        columns: &[Column<'_>],
        fresh: &mut Vec<u32>,
        context: Context<'_>,
    ) -> Result<Option<Vec<u32>>> {
        let Some(rows) = columns.first().map(Column::rows) else {
            self.absent(0);
            return Ok(None);
        };
        let values = |row: usize| columns.iter().map(move |column| column.value(row));
        let (mut classes, mut key) = (host::zeros::<u32>(rows), Vec::new());
        context.stage("prepare", || {
            for (classes, first) in classes.chunks_mut(STRIDE).zip((0..).step_by(STRIDE)) {
                context.progress.check()?;
                check_room(self.bytes, context.budget.reservable())?;
                classes.par_iter_mut().enumerate().with_min_len(1024).for_each_init(
                    Vec::new,
                    |key, (at, class)| {
                        *class = self.numbers.get(spell(key, values(first + at))).copied().unwrap_or(NONE);
                    },
                );
                for (class, row) in classes.iter_mut().zip(first..).filter(|(class, _)| **class == NONE) {
                    let known = self.firsts.len();
                    *class = self.number(spell(&mut key, values(row)), Some(self.seen + row as u64));
                    fresh.extend((self.firsts.len() > known).then_some(row as u32));
                }
            }
            Ok::<_, Error>(())
        })?;
        self.seen += rows as u64;
        Ok(Some(classes))
    }

    /// The class of an absent row, whose values are all null. Ask for it after the last row.
    pub fn absent(&mut self, columns: usize) -> u32 {
        self.number(spell(&mut Vec::new(), std::iter::repeat_n(Value::Null, columns)), None)
    }

    fn number(&mut self, key: &[u8], row: Option<u64>) -> u32 {
        if let Some(&class) = self.numbers.get(key) {
            return class;
        }
        // The map is at least 7/16 full, and is copied when it grows.
        self.bytes += 160 + key.len() as u64;
        self.numbers.insert(key.to_vec(), self.firsts.len() as u32);
        self.firsts.push(row);
        self.firsts.len() as u32 - 1
    }
}
