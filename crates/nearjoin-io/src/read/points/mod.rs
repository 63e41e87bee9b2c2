//! The coordinates of a table as one matrix, read in the same pass as any other columns.

pub mod convert;
mod geometry;
mod rows;

use std::io;

use arrow_schema::DataType;

use super::AXES;
use super::memory::shared;
use super::reader::Content;
use super::spool::Spool;
use super::store::{Filling, Store};
use super::tables::TableFile;
use crate::error::Fault;
use crate::lines::Lines;
use crate::table::Storage;
use crate::{Layout, Result, Table};
pub use convert::list_items;
use rows::{Coordinate, Rows};

impl TableFile {
    /// The names of the two coordinates that a column gives, if it holds geometries. Any column of bytes may.
    pub fn axes(&self, position: usize) -> Option<[&str; 2]> {
        let field = self.fields.get(position)?;
        let bare = (*field.data_type() == DataType::LargeBinary).then_some(("x", "y"));
        let (first, second) = field.metadata().get(AXES).and_then(|axes| axes.split_once(',')).or(bare)?;
        Some(if self.is_swapped { [second, first] } else { [first, second] })
    }

    /// Makes geometries give their second coordinate first.
    pub fn swap_axes(&mut self) {
        self.is_swapped = true;
    }

    /// Reads the columns at the positions `chosen` as coordinates, with NaN for a missing value, and keeps those at the
    /// positions `carried`. `None` chooses all. A column of lists gives a coordinate for each item.
    pub fn points(self, chosen: Option<&[usize]>, carried: &[usize]) -> Result<(Table, Store)> {
        let input = self.input.clone();
        let room = input.options().room();
        let at = |fault: Fault| fault.at(input.name());
        let name = |&position: &usize| {
            self.fields.get(position).map_or(position.to_string(), |field| field.name().clone())
        };
        let names: Option<Vec<String>> = chosen.map(|chosen| chosen.iter().map(name).collect());
        if let Some(array) = self.reader.array().filter(|_| self.later.is_empty()) {
            let part = self.part_of_array(array, carried);
            let array = self.reader.into_array().expect("it is an array");
            let table = pick(array, chosen, room).map_err(|error| at(error.into()))?;
            return Ok((Table { names, ..table }, part.into()));
        }

        let chosen = chosen.map_or_else(|| (0..self.fields.len()).collect(), <[usize]>::to_vec);
        let coordinates = chosen.iter().map(|&position| Coordinate::new(&self, position)).collect();
        let mut rows = Rows::new(coordinates, room);
        let in_place = match chosen[..] {
            [only] if self.axes(only).is_none() => self.reader.resident(only),
            _ => None,
        }
        .and_then(convert::rectangle)
        .and_then(|(values, width)| shared(&values, width, Layout::RowMajor));
        let is_parsed = self.reader.parses_coordinates()
            && chosen.iter().all(|&position| self.contents[position] != Content::List);
        let mut parts = match &in_place {
            Some(_) => self.read_with(carried, &[])?,
            None if is_parsed => self.read_with(carried, &chosen)?,
            None => self.read_with(&[carried, &chosen].concat(), &[])?,
        };
        let mut store = Filling::new(parts.empty().only(carried), &input);
        let (mut lines, mut first) = (Lines::default(), 0);
        while let Some((part, values)) = parts.next_with_values()? {
            match &in_place {
                Some(_) => {}
                None if is_parsed => rows.push_parsed(&values).map_err(at)?,
                None => rows.push(&part).map_err(at)?,
            }
            lines.append(first, &part.lines);
            first += part.rows();
            store.push(part.only(carried)).map_err(at)?;
        }
        let table = match in_place {
            Some(table) => rows.name(table),
            None => Table { lines, ..rows.finish().map_err(at)? },
        };
        Ok((table, store.finish().map_err(at)?))
    }
}

/// Keeps some columns of an array, in its type and layout. They are copied only if they do not lie together.
fn pick(mut array: Table, chosen: Option<&[usize]>, room: usize) -> io::Result<Table> {
    let Some(chosen) = chosen.filter(|&chosen| !chosen.iter().copied().eq(0..array.columns)) else {
        return Ok(array);
    };
    let (size, mut values) = (array.scalar.size(), Spool::new(room));
    let length = array.rows * size;
    let width = std::mem::replace(&mut array.columns, chosen.len());
    let lie_together = chosen.is_sorted_by(|a, b| a + 1 == *b);
    match (&mut array.storage, array.layout) {
        _ if array.rows == 0 => {}
        (Storage::Mapped(_, range), Layout::ColumnMajor) if lie_together => {
            let start = range.start + chosen[0] * length;
            *range = start..start + chosen.len() * length;
            return Ok(array);
        }
        (Storage::Shared(buffer), Layout::ColumnMajor) if lie_together => {
            *buffer = buffer.slice_with_length(chosen[0] * length, chosen.len() * length);
            return Ok(array);
        }
        (storage, Layout::ColumnMajor) => {
            chosen
                .iter()
                .try_for_each(|column| values.push(&storage.bytes()[column * length..][..length]))?;
        }
        (storage, Layout::RowMajor) => {
            let mut cells = Vec::new();
            for rows in storage.bytes().chunks(width * size * (4096 / chosen.len()).max(1)) {
                cells.clear();
                for row in rows.chunks_exact(width * size) {
                    chosen.iter().for_each(|column| cells.extend_from_slice(&row[column * size..][..size]));
                }
                values.push(&cells)?;
            }
        }
    }
    Ok(Table { storage: values.finish()?, ..array })
}
