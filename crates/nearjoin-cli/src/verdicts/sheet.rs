//! The result as a table: row numbers or columns of the input, and then the verdicts.

use std::sync::Arc;

use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, BooleanArray, Int64Array, UInt32Array};
use arrow_schema::{DataType, Field};
use nearjoin::Side;
use nearjoin_io::{Part, TableFile};

use crate::equi::columns::{Source, unique_names};
use crate::equi::rows::{CHUNK_ROWS, take};
use crate::failure::{Failure, Result};

const ROW: &str = "row";
/// About the most bytes of the input's columns that are gathered at once.
const CHUNK_BYTES: u64 = 16 << 20;

/// The type of a column of verdicts.
#[derive(Clone, Copy)]
pub enum Kind {
    Flag,
    Integer,
}

/// A verdict on each row.
pub enum Cells {
    Flags(Vec<bool>),
    Labels(Vec<i32>),
    /// Row numbers, and the one that stands for none.
    Rows(Vec<u32>, usize),
}

impl Cells {
    fn take(&self, rows: &UInt32Array) -> ArrayRef {
        let rows = rows.values().iter().map(|&row| row as usize);
        match self {
            Self::Flags(flags) => Arc::new(BooleanArray::new(rows.map(|row| flags[row]).collect(), None)),
            Self::Labels(labels) => {
                Arc::new(Int64Array::from_iter_values(rows.map(|row| labels[row].into())))
            }
            Self::Rows(others, absent) => {
                let present =
                    |row: usize| (others[row] as usize != *absent).then_some(i64::from(others[row]));
                Arc::new(rows.map(present).collect::<Int64Array>())
            }
        }
    }
}

pub struct Sheet<'a> {
    /// `None` for the row numbers alone, and empty for all columns.
    selection: Option<&'a [String]>,
    /// The columns before the verdicts. `None` is the row number.
    leading: Vec<Option<Source>>,
    verdicts: &'a [(&'a str, Kind)],
}

impl<'a> Sheet<'a> {
    pub fn new(select: Option<&'a [String]>, verdicts: &'a [(&'a str, Kind)]) -> Self {
        let selection = match select {
            Some([word]) if word == "none" => None,
            Some([word]) if word == "all" => Some(&[][..]),
            None if verdicts.is_empty() => Some(&[][..]),
            names => names,
        };
        Self { selection, leading: vec![None], verdicts }
    }

    pub fn needs_columns(&self) -> bool {
        self.selection.is_some()
    }

    /// Finds the selected columns of the first file, and returns their positions.
    pub fn choose(&mut self, files: [&TableFile; 2]) -> Result<Vec<usize>> {
        match self.selection {
            None => {}
            Some([]) => {
                let all = 0..files[0].fields().len();
                self.leading = all.map(|position| Some(Source::new(files, Side::Left, position))).collect();
            }
            Some(names) => {
                self.leading.clear();
                for (place, name) in names.iter().enumerate() {
                    if names[..place].contains(name) {
                        let message = format!("--select lists {name:?} twice; choose each column once");
                        return Err(Failure::BadInput(message));
                    }
                    match super::source(files, name, "--select") {
                        Err(_) if name.trim() == ROW => self.leading.push(None),
                        found => self.leading.push(Some(found?)),
                    }
                }
            }
        }
        Ok(self.leading.iter().flatten().map(|source| source.position).collect())
    }

    /// The verdicts keep their names. A column of the input that has one of them gets a suffix.
    pub fn fields(&self) -> Vec<Field> {
        let number = |name| Field::new(name, DataType::Int64, true);
        let verdicts = self.verdicts.iter().map(|&(name, kind)| match kind {
            Kind::Flag => Field::new(name, DataType::Boolean, true),
            Kind::Integer => number(name),
        });
        let leading =
            self.leading.iter().map(|source| source.as_ref().map_or(number(ROW), |own| own.field.clone()));
        let mut fields: Vec<_> = verdicts.chain(leading).collect();
        let names = unique_names(fields.iter().map(|field| (field.name().as_str(), "_input")));
        fields.iter_mut().zip(names).for_each(|(field, name)| field.set_name(name));
        fields.rotate_left(self.verdicts.len());
        fields
    }

    /// Hands the columns of these rows to `sink`, in chunks that take about `room` bytes at most.
    pub fn write(
        &self,
        mut rows: impl Iterator<Item = u32>,
        part: Option<&Part>,
        cells: &[Cells],
        room: u64,
        sink: &mut dyn FnMut(Vec<ArrayRef>) -> Result<()>,
    ) -> Result<()> {
        let widest = 32 + part.map_or(0, Part::widest_row);
        let step = (room.min(CHUNK_BYTES) as usize / widest).clamp(1, CHUNK_ROWS);
        loop {
            let chunk = UInt32Array::from_iter_values(rows.by_ref().take(step));
            if chunk.is_empty() {
                return Ok(());
            }
            let leading = self.leading.iter().map(|source| match source.as_ref().zip(part) {
                Some((source, part)) => take(part.column(source.position), &chunk),
                None => Ok(Arc::new(chunk.unary::<_, Int64Type>(i64::from)) as ArrayRef),
            });
            sink(leading.chain(cells.iter().map(|cells| Ok(cells.take(&chunk)))).collect::<Result<_>>()?)?;
        }
    }
}
