//! Numbers the distinct values of one side's `by` columns, in the order in which they first appear.

use foldhash::HashMap;

use crate::equi::column::{Column, Value};

#[derive(Default)]
pub struct Classes {
    numbers: HashMap<Vec<u8>, u32>,
    /// Each class's first row, if a row has it.
    pub firsts: Vec<Option<u64>>,
    /// The rows so far.
    seen: u64,
    key: Vec<u8>,
}

impl Classes {
    /// Returns the class of each of the next `rows` rows, unless there are no columns and all are in class 0. Appends
    /// the rows that begin a class to `fresh`.
    pub fn assign(&mut self, columns: &[Column<'_>], rows: usize, fresh: &mut Vec<u32>) -> Option<Vec<u32>> {
        if columns.is_empty() {
            self.number(std::iter::empty(), None);
            return None;
        }
        let class = |row: usize| {
            let known = self.firsts.len();
            let class =
                self.number(columns.iter().map(|column| column.value(row)), Some(self.seen + row as u64));
            fresh.extend((self.firsts.len() > known).then_some(row as u32));
            class
        };
        let classes = (0..rows).map(class).collect();
        self.seen += rows as u64;
        Some(classes)
    }

    /// The class of an absent row, whose values are all null. Ask for it after the last row.
    pub fn absent(&mut self, columns: usize) -> u32 {
        self.number(std::iter::repeat_n(Value::Null, columns), None)
    }

    fn number<'v>(&mut self, values: impl Iterator<Item = Value<'v>>, row: Option<u64>) -> u32 {
        self.key.clear();
        for value in values {
            let (tag, number, bytes) = match value {
                Value::Null => (0, 0, &[][..]),
                Value::Integer(value) | Value::Time(value) => (1, value, &[][..]),
                Value::Float(bits) => (2, bits.into(), &[][..]),
                Value::Text(bytes) => (3, bytes.len() as i128, bytes),
            };
            self.key.push(tag);
            self.key.extend_from_slice(&number.to_le_bytes());
            self.key.extend_from_slice(bytes);
        }
        if let Some(&class) = self.numbers.get(&self.key) {
            return class;
        }
        self.numbers.insert(self.key.clone(), self.firsts.len() as u32);
        self.firsts.push(row);
        self.firsts.len() as u32 - 1
    }
}
