//! Puts columns of numbers, and of lists of them, side by side.

use arrow_schema::DataType;
use bytemuck::cast_slice;

use super::convert::{self, Items};
use super::geometry;
use crate::Table;
use crate::error::{Fault, counted, excerpt};
use crate::read::reader::{Content, PART_BYTES};
use crate::read::spool::Spool;
use crate::read::tables::{Part, TableFile};
use crate::table::Scalar;

/// A column that gives one coordinate or, if it holds lists, several.
pub struct Coordinate {
    position: usize,
    name: String,
    is_narrow: bool,
    has_decimal_comma: bool,
    /// If it holds geometries, whether their axes are swapped.
    geometry: Option<bool>,
    /// `None` until a row shows it.
    width: Option<usize>,
}

impl Coordinate {
    pub fn new(file: &TableFile, position: usize) -> Self {
        let field = &file.fields()[position];
        let geometry = file.axes(position).map(|_| file.is_swapped);
        let width = match (field.data_type(), file.content(position)) {
            _ if geometry.is_some() => Some(2),
            (&DataType::FixedSizeList(_, width @ 1..), _) => Some(width as usize),
            (_, Content::Number | Content::Flag) => Some(1),
            (DataType::LargeUtf8, Content::Nothing) if file.fields().len() > 1 => Some(1),
            _ => None,
        };
        Self {
            position,
            name: field.name().clone(),
            is_narrow: convert::is_narrow(field.data_type()),
            has_decimal_comma: file.has_decimal_comma(position),
            geometry,
            width,
        }
    }
}

/// The rows so far.
pub struct Rows {
    coordinates: Vec<Coordinate>,
    spool: Spool,
    is_narrow: bool,
    rows: usize,
    /// The last rows, which wait for every column's width to be known. Each lacks a list.
    unwritten: usize,
}

impl Rows {
    pub fn new(coordinates: Vec<Coordinate>, room: usize) -> Self {
        let is_narrow = coordinates.iter().all(|coordinate| coordinate.is_narrow);
        Self { coordinates, spool: Spool::new(room), is_narrow, rows: 0, unwritten: 0 }
    }

    fn width(&self) -> Option<usize> {
        self.coordinates.iter().map(|coordinate| coordinate.width).sum()
    }

    /// Rows with one value for each column.
    pub fn push_parsed(&mut self, values: &[f64]) -> Result<(), Fault> {
        self.coordinates.iter_mut().for_each(|coordinate| coordinate.width = Some(1));
        self.rows += values.len() / self.coordinates.len();
        self.write(values)
    }

    pub fn push(&mut self, part: &Part) -> Result<(), Fault> {
        let mut start = 0;
        while start < part.rows() {
            // Pieces that stay in the cache while they are turned round.
            let step =
                self.width().map_or(1024, |width| (PART_BYTES / 16 / size_of::<f64>() / width).max(64));
            let end = part.rows().min(start + step);
            self.push_piece(part, start..end)?;
            start = end;
        }
        Ok(())
    }

    fn push_piece(&mut self, part: &Part, rows: std::ops::Range<usize>) -> Result<(), Fault> {
        let first = self.rows;
        let place = |row| part.place(rows.start + row).unwrap_or_else(|| format!("row {}", first + row));
        let mut columns = Vec::new();
        for coordinate in &mut self.coordinates {
            let array = part.column(coordinate.position).slice(rows.start, rows.len());
            let items = match coordinate.geometry {
                Some(is_swapped) => geometry::points(&array, &coordinate.name, is_swapped, &place),
                None => convert::items(&array, &coordinate.name, coordinate.has_decimal_comma, &place),
            }?;
            for (row, length) in items.lengths().enumerate().filter(|&(_, length)| length > 0) {
                let width = *coordinate.width.get_or_insert(length);
                if length != width {
                    return Err(Fault::Invalid(format!(
                        "{}, column {}: the list has {}, but those before it have {width}; make them equally long",
                        place(row),
                        excerpt(&coordinate.name),
                        counted(length, "item")
                    )));
                }
            }
            columns.push(items);
        }
        self.rows += rows.len();
        let Some(width) = self.width() else {
            self.unwritten += rows.len();
            return Ok(());
        };
        for _ in 0..std::mem::take(&mut self.unwritten) {
            self.write(&vec![f64::NAN; width])?;
        }
        let (mut values, mut offset) = (vec![f64::NAN; rows.len() * width], 0);
        for (coordinate, Items { values: items, ranges }) in self.coordinates.iter().zip(columns) {
            let targets = values.chunks_exact_mut(width);
            match ranges {
                None => targets.zip(items).for_each(|(row, item)| row[offset] = item),
                Some(ranges) => targets
                    .zip(ranges)
                    .for_each(|(row, range)| row[offset..][..range.len()].copy_from_slice(&items[range])),
            }
            offset += coordinate.width.unwrap_or_default();
        }
        self.write(&values)
    }

    fn write(&mut self, values: &[f64]) -> Result<(), Fault> {
        Ok(if self.is_narrow {
            self.spool.push(cast_slice(&values.iter().map(|&value| value as f32).collect::<Vec<_>>()))
        } else {
            self.spool.push(cast_slice(values))
        }?)
    }

    pub fn finish(mut self) -> Result<Table, Fault> {
        let storage = std::mem::replace(&mut self.spool, Spool::new(0)).finish()?;
        let scalar = if self.is_narrow { Scalar::F32 } else { Scalar::F64 };
        let table = Table::of_rows(storage, scalar, self.rows, self.width().unwrap_or(0));
        Ok(self.name(table))
    }

    /// Gives a table of these coordinates their names.
    pub fn name(mut self, table: Table) -> Table {
        if let [only] = &mut self.coordinates[..] {
            only.width = Some(table.columns);
        }
        let names = |Coordinate { name, width, .. }: &Coordinate| match *width {
            Some(width @ 2..) => (0..width).map(|item| format!("{name}[{item}]")).collect(),
            _ => vec![name.clone()],
        };
        Table { names: Some(self.coordinates.iter().flat_map(names).collect()), ..table }
    }
}
