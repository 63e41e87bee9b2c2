//! One side of a join, validated.

use std::borrow::Cow;

use super::groups::{GroupSizes, RowGroups};
use super::operands::Operand;
use super::rows::Rows;
use super::stored::{OnCard, Stored, owned, pick};
use crate::runtime::{Budget, Context, Hold, host};

pub struct Table<'a> {
    pub values: Stored<'a>,
    pub rows: usize,
    pub columns: usize,
    /// The rows that take part.
    pub usable: Rows,
    /// Under a metric that normalizes rows, the length that each row is divided by. Otherwise empty.
    pub lengths: Cow<'a, [f64]>,
    /// If only rows of one group match.
    pub groups: Option<RowGroups<'a>>,
    /// One for each condition that a pair must meet beside its distance.
    pub operands: Vec<Operand<'a>>,
    /// The room of its copies in the budget.
    pub _hold: Option<Hold>,
}

impl<'a> Table<'a> {
    /// Rows that need no checking or converting.
    pub fn valid(values: Stored<'a>, lengths: Vec<f64>, rows: usize, columns: usize) -> Self {
        Self {
            values,
            rows,
            columns,
            usable: Rows::Span(0..rows as u32),
            lengths: lengths.into(),
            groups: None,
            operands: Vec::new(),
            _hold: None,
        }
    }

    pub fn on_card(&self) -> Option<&'a OnCard> {
        if let Stored::OnCard(rows) = self.values { Some(rows) } else { None }
    }

    /// The rows that the host can take a sample from.
    pub fn readable(&self) -> &Table<'a> {
        self.on_card().map_or(self, |rows| &rows.sample)
    }

    /// The same table with no borrowed values.
    pub fn into_owned(self) -> Table<'static> {
        let groups = self.groups.map(RowGroups::into_owned);
        let operands = self.operands.into_iter().map(Operand::into_owned).collect();
        Table { values: self.values.into_owned(), lengths: owned(self.lengths), groups, operands, ..self }
    }

    /// A view in which only these rows take part.
    pub fn only(&self, usable: Rows) -> Table<'_> {
        Table {
            values: self.values.view(),
            usable,
            lengths: Cow::Borrowed(&self.lengths),
            groups: self.groups.as_ref().map(RowGroups::view),
            operands: self.operands.iter().map(Operand::view).collect(),
            _hold: None,
            ..*self
        }
    }

    /// Some rows as a table of their own, numbered afresh. It is never raw.
    pub fn part(&self, rows: &Rows) -> Table<'_> {
        let lengths = if self.lengths.is_empty() { Cow::default() } else { pick(&self.lengths, rows, 1) };
        let (values, usable) = (self.values.part(rows, self.columns), Rows::Span(0..rows.len() as u32));
        let groups = self.groups.as_ref().map(|groups| groups.part(rows));
        let operands = self.operands.iter().map(|operand| operand.part(rows)).collect();
        Table {
            values,
            rows: rows.len(),
            columns: self.columns,
            usable,
            lengths,
            groups,
            operands,
            _hold: None,
        }
    }

    /// The same for rows in any order.
    pub fn in_order(&self, rows: &[u32]) -> Table<'_> {
        // Picking rows does not rely on their order.
        self.part(&as_span(rows).map_or_else(|| Rows::List(rows.to_vec()), Rows::Span))
    }

    /// The same without a copy of the values, so that it is raw. It holds the room of what it does copy.
    fn reordered<'t>(&'t self, order: &'t [u32], budget: &Budget) -> Table<'t> {
        let each = |lengths: &[f64]| order.iter().map(|&row| lengths[row as usize]).collect();
        let lengths: Vec<f64> = if self.lengths.is_empty() { Vec::new() } else { each(&self.lengths) };
        let hold = Some(budget.hold(8 * (lengths.len() + self.operands.len() * order.len()) as u64));
        let listed = || Rows::List(order.to_vec());
        Table {
            groups: self.groups.as_ref().map(|groups| groups.part(&listed())),
            operands: self.operands.iter().map(|operand| operand.part(&listed())).collect(),
            _hold: hold,
            ..Table::valid(Stored::Reordered(&self.values, order), lengths, order.len(), self.columns)
        }
    }

    /// Some rows in any order as a table. If their copy would take much of the budget, a join copies them block by block.
    pub fn chosen<'t>(&'t self, rows: &'t [u32], Context { budget, tune, .. }: Context<'_>) -> Table<'t> {
        let bytes = self.copy_bytes(rows);
        if bytes > budget.reservable() / 4 || tune.block_rows.is_some_and(|most| rows.len() > most) {
            self.reordered(rows, budget)
        } else {
            Table { _hold: Some(budget.hold(bytes)), ..self.in_order(rows) }
        }
    }

    /// The memory that a copy in order takes.
    pub fn copy_bytes(&self, rows: &[u32]) -> u64 {
        if self.values.is_raw() || as_span(rows).is_none() {
            (rows.len() * self.row_size()) as u64
        } else {
            0
        }
    }

    /// Whether the two are views of one table.
    pub fn shares_values(&self, other: &Table<'_>) -> bool {
        !self.values.is_raw()
            && std::ptr::eq(self.readable().values.bytes(), other.readable().values.bytes())
            && self.rows == other.rows
            && self
                .operands
                .iter()
                .zip(&other.operands)
                .all(|(own, other)| std::ptr::eq(&*own.words, &*other.words))
            && (std::ptr::eq(self.group_numbers(), other.group_numbers())
                || self.groups.is_none() && other.groups.is_none())
    }

    /// Empty without groups.
    pub fn group_numbers(&self) -> &[u32] {
        self.groups.as_ref().map_or(&[], |groups| &groups.numbers)
    }

    /// Without groups, all rows are in group 0.
    #[inline]
    pub fn group(&self, row: u32) -> u32 {
        self.groups.as_ref().map_or(0, |groups| groups.numbers[row as usize])
    }

    pub fn group_sizes(&self) -> GroupSizes {
        self.groups.as_ref().map_or(GroupSizes::ONE, |groups| groups.sizes)
    }

    /// Whether `f32` holds the values that the metric's norm sees.
    pub fn is_single(&self) -> bool {
        !self.values.is_wide() && self.readable().lengths.is_empty()
    }

    pub fn skipped(&self) -> usize {
        self.rows - self.usable.len()
    }

    /// A value as the metric's norm sees it.
    #[inline(always)]
    pub fn value(&self, row: u32, column: usize) -> f64 {
        let stored = self.values.get(row as usize, column, self.columns);
        if self.lengths.is_empty() { stored } else { stored / self.lengths[row as usize] }
    }

    /// A row of bits.
    #[inline]
    pub fn words(&self, row: u32) -> &[u32] {
        let (mut values, mut row) = (&self.values, row);
        loop {
            match values {
                Stored::Bits(words) => return &words[row as usize * self.columns..][..self.columns],
                Stored::Reordered(others, order) => (values, row) = (others, order[row as usize]),
                _ => unreachable!("its metric compares bits"),
            }
        }
    }

    /// [`value`](Self::value) for all columns.
    pub fn row(&self, row: u32, target: &mut [f64]) {
        let (slots, start) = (target.iter_mut(), row as usize * self.columns);
        match &self.values {
            Stored::F32(values) => {
                slots.zip(&values[start..]).for_each(|(slot, &value)| *slot = value.into())
            }
            Stored::F64(values) => slots.zip(&values[start..]).for_each(|(slot, &value)| *slot = value),
            raw => slots
                .enumerate()
                .for_each(|(column, slot)| *slot = raw.get(row as usize, column, self.columns)),
        }
        if let Some(length) = self.lengths.get(row as usize) {
            target.iter_mut().for_each(|value| *value /= length);
        }
    }

    /// The same for some rows, into the head of `target`.
    #[inline(always)]
    pub fn column(&self, rows: &[u32], column: usize, target: &mut [f64]) {
        let (slots, at) = (target.iter_mut().zip(rows), |row: u32| row as usize * self.columns + column);
        match &self.values {
            Stored::F32(values) if self.lengths.is_empty() => {
                slots.for_each(|(slot, &row)| *slot = values[at(row)].into())
            }
            Stored::F64(values) if self.lengths.is_empty() => {
                slots.for_each(|(slot, &row)| *slot = values[at(row)])
            }
            _ => slots.for_each(|(slot, &row)| *slot = self.value(row, column)),
        }
    }

    /// The lowest and the highest value of some rows, in so many columns.
    pub fn bounds(&self, rows: impl Iterator<Item = u32>, columns: usize) -> Vec<[f64; 2]> {
        let mut bounds = vec![[f64::INFINITY, f64::NEG_INFINITY]; columns];
        for row in rows {
            for (column, [low, high]) in bounds.iter_mut().enumerate() {
                (*low, *high) = (low.min(self.value(row, column)), high.max(self.value(row, column)));
            }
        }
        bounds
    }

    #[inline]
    pub fn prefetch(&self, row: u32) {
        let at = row as usize * self.columns;
        match &self.values {
            Stored::F32(values) => host::prefetch(&values[at]),
            Stored::F64(values) => host::prefetch(&values[at]),
            Stored::Bits(words) => host::prefetch(&words[at]),
            _ => {}
        }
    }

    /// The bytes of one converted row, with its length, its group and its operands.
    pub fn row_size(&self) -> usize {
        self.columns * if self.values.is_wide() { 8 } else { 4 }
            + if self.readable().lengths.is_empty() { 0 } else { 8 }
            + if self.groups.is_some() { 4 } else { 0 }
            + 8 * self.operands.len()
    }

    /// The same for all rows.
    pub fn size(&self) -> u64 {
        self.rows as u64 * self.row_size() as u64
    }

    pub fn row_bytes(&self, row: u32) -> Cow<'_, [u8]> {
        if self.values.is_raw() {
            return (0..self.columns)
                .flat_map(|column| self.values.get(row as usize, column, self.columns).to_ne_bytes())
                .collect();
        }
        let width = self.values.bytes().len() / self.rows;
        self.values.bytes()[row as usize * width..][..width].into()
    }
}

fn as_span(rows: &[u32]) -> Option<std::ops::Range<u32>> {
    let first = *rows.first()?;
    Some(first..first + rows.len() as u32)
        .filter(|span| rows.iter().zip(span.clone()).all(|(&row, wanted)| row == wanted))
}
