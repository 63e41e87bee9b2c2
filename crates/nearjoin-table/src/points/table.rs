//! One input of a join on distance, once it is read.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema};
use nearjoin::{Flaw, Points};
use nearjoin_io::{Input, Layout, ReadOptions, Store, Table, with_values};
use num_traits::AsPrimitive;

use super::bits::{self, Packing};
use crate::source::Source;
use crate::{Error, Result};

/// Its coordinates, and the columns that were kept beside them.
pub struct PointTable {
    /// Where they came from.
    pub input: Input,
    /// The coordinates.
    pub table: Table,
    /// Those of a row, if it was packed here.
    pub bits: Option<usize>,
    /// Whether it was packed from columns that are carried.
    pub(super) has_bit_columns: bool,
    pub(super) carried: Store,
    pub(super) sources: Vec<Source>,
}

impl PointTable {
    /// The coordinates, as the engine takes them.
    pub fn points(&self) -> Result<Points<'_>> {
        let columns = self.table.columns();
        let points = with_values!(self.table.values(), values => match self.table.layout() {
            Layout::RowMajor => Points::new(values, columns),
            Layout::ColumnMajor => Points::column_major(values, columns),
        });
        points.map_err(|error| Error::Invalid(format!("{}: {error}", self.input.name().display())))
    }

    /// Reads its columns of bits again, if they can be packed like those of another side and are not.
    pub(super) fn pack_as(&mut self, packing: Option<Packing>) -> Result<()> {
        let is_unlike = |packing: &Packing| Packing::of(&self.table).is_some_and(|own| own != *packing);
        if let Some(packing) = packing.filter(is_unlike).filter(|_| self.has_bit_columns) {
            let part =
                self.carried.whole(&Vec::from_iter(self.sources.iter().map(|source| source.position)))?;
            if let Some(rows) = bits::packed_as(packing, &self.sources, &part) {
                (self.table, self.bits) = (rows.table, Some(rows.bits));
            }
        }
        Ok(())
    }

    /// The names of the columns that gave the coordinates, if they have any.
    pub fn names(&self) -> Vec<String> {
        self.sources
            .iter()
            .filter(|source| source.has_name)
            .map(|source| source.field.name().clone())
            .collect()
    }

    /// The last columns of a very wide array have no source.
    fn has_names(&self) -> bool {
        self.sources.iter().any(|source| source.has_name)
    }

    /// An input with those columns and no rows, with which later inputs can be paired up.
    pub fn header(&self) -> Input {
        let field = |source: &Source| match self.sources.len() {
            1 => {
                let list =
                    DataType::new_fixed_size_list(DataType::Float64, self.table.columns() as i32, true);
                Field::new(source.field.name(), list, true).with_metadata(source.field.metadata().clone())
            }
            _ => source.field.clone(),
        };
        let schema = Arc::new(Schema::new(self.sources.iter().map(field).collect::<Vec<_>>()));
        let name = self.input.name().to_string_lossy();
        Input::batches(&name, schema, Vec::new(), self.has_names(), ReadOptions::default())
    }

    /// Refuses the first missing or infinite coordinate by its column's name, which the engine does not know.
    pub fn check_finite(&self) -> Result<()> {
        let (rows, columns) = (self.table.rows(), self.table.columns());
        let place = |at: usize| match self.table.layout() {
            Layout::RowMajor => (at / columns, at % columns),
            Layout::ColumnMajor => (at % rows, at / rows),
        };
        let first = with_values!(self.table.values(), values => {
            not_finite(values).min_by_key(|&(at, _)| place(at))
        });
        let Some((at, flaw)) = first else { return Ok(()) };
        let (row, column) = place(at);
        Err(self.refuse(row, column, flaw))
    }

    pub(super) fn refuse(&self, row: usize, column: usize, flaw: Flaw) -> Error {
        let line = self.table.place(row).map(|line| format!(" ({line})")).unwrap_or_default();
        let column = match self.table.column_name(column) {
            _ if flaw == Flaw::ZeroVector => String::new(),
            name if line.is_empty() && !self.has_names() => format!(", column {name}"),
            name => format!(", column {name:?}"),
        };
        let remedy =
            if flaw.can_skip() { "; correct it, or leave such rows out with --skip-invalid" } else { "" };
        Error::Invalid(format!("{}: row {row}{line}{column}: {flaw}{remedy}", self.input.name().display()))
    }
}

/// The places of the values that are not finite, and what they are.
fn not_finite<T: AsPrimitive<f64>>(values: &[T]) -> impl Iterator<Item = (usize, Flaw)> {
    const RUN: usize = 4096;
    // Without a branch for each value, a whole run is looked at quickly.
    let is_sound = |run: &[T]| run.iter().fold(true, |all, value| all & value.as_().is_finite());
    let flawed = (0..).step_by(RUN).zip(values.chunks(RUN)).filter(move |(_, run)| !is_sound(run));
    flawed.flat_map(|(start, run)| (start..).zip(run)).filter_map(|(at, value)| match value.as_() {
        value if value.is_nan() => Some((at, Flaw::NotANumber)),
        value => value.is_infinite().then_some((at, Flaw::Infinite)),
    })
}
