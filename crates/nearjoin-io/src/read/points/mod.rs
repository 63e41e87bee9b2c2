//! The coordinates of a table as one matrix, read in the same pass as any other columns.

mod choose;
pub mod convert;

use std::io;

use bytemuck::cast_slice;

use super::select;
use super::spool::Spool;
use super::tables::{Content, Part, Parts, TableFile};
use crate::error::{Fault, counted, excerpt};
use crate::table::{Lines, Scalar, Storage};
use crate::{Layout, Result, Table};
use choose::Candidate;

/// Which columns are the coordinates.
#[derive(Clone, Copy, Default)]
pub struct Coordinates<'a> {
    /// By name or, in a file without names, by number from 0. `None` takes those that leave no doubt.
    pub columns: Option<&'a [String]>,
    /// Without `columns`, find a latitude and a longitude by their usual names.
    pub geographic: bool,
    /// The positions of columns that are coordinates only if `columns` names them.
    pub keys: &'a [usize],
}

impl TableFile {
    /// Reads the coordinates, with NaN for a missing value, and the columns at the positions `carried`.
    pub fn points(self, coordinates: Coordinates<'_>, carried: &[usize]) -> Result<(Table, Part)> {
        let context = self.context.clone();
        let at = |fault: Fault| fault.at(&context.path);
        let chosen = self.choose(coordinates).map_err(at)?;
        let is_array = self.reader.array().is_some();
        let names: Option<Vec<String>> = chosen.as_ref().map(|chosen| {
            let name = |&position: &usize| {
                self.fields.get(position).map_or(position.to_string(), |field| field.name().clone())
            };
            chosen.iter().map(name).collect()
        });
        let is_list = chosen
            .as_ref()
            .is_some_and(|chosen| chosen.iter().any(|&at| self.contents.get(at) == Some(&Content::List)));
        let (mut table, part) = match (self.reader.array(), chosen) {
            (Some(array), chosen) if self.later.is_empty() => {
                let part = self.part_of_array(array, carried);
                let array = self.reader.into_array().expect("it is an array");
                (pick(array, chosen.as_deref(), context.room()).map_err(|error| at(error.into()))?, part)
            }
            (_, chosen) => {
                let chosen = chosen.unwrap_or_else(|| (0..self.fields.len()).collect());
                self.gather(&chosen, is_list, carried)?
            }
        };
        if let Some(names) = &names {
            let items = || (0..table.columns).map(|item| format!("{}[{item}]", names[0])).collect();
            table.names = Some(if is_list { items() } else { names.clone() });
        }
        if let (None, Some(names)) = (coordinates.columns, names) {
            if !is_array && !is_list && !coordinates.geographic {
                choose::check_for_index(&table).map_err(at)?;
            }
            context.note(match &names[..] {
                [latitude, longitude] if coordinates.geographic => {
                    format!(
                        "using {} as the latitude and {} as the longitude",
                        excerpt(latitude),
                        excerpt(longitude)
                    )
                }
                _ => format!(
                    "using {} as coordinates: {}",
                    counted(names.len(), "column"),
                    select::list(&names)
                ),
            });
        }
        Ok((table, part))
    }

    /// `None` is all the columns of an array.
    fn choose(
        &self,
        Coordinates { columns, geographic, keys }: Coordinates<'_>,
    ) -> Result<Option<Vec<usize>>, Fault> {
        let (has_names, array) = (self.reader.has_names(), self.reader.array());
        let names: Vec<_> = self.fields.iter().map(|field| field.name().as_str()).collect();
        let others: Vec<_> = (0..names.len())
            .filter(|position| !keys.contains(position))
            .map(|position| Candidate { position, name: names[position], content: self.contents[position] })
            .collect();
        match columns {
            Some(wanted) if has_names => select::by_name(wanted, &names),
            Some(wanted) => select::by_number(wanted, array.map_or(names.len(), Table::columns)),
            None if geographic && has_names => choose::place(&others),
            None if array.is_some() && keys.is_empty() => return Ok(None),
            None => choose::plain(&others, has_names),
        }
        .map(Some)
    }

    fn gather(self, chosen: &[usize], is_list: bool, carried: &[usize]) -> Result<(Table, Part)> {
        let path = self.context.path.clone();
        if is_list && chosen.len() > 1 {
            return Err(Fault::Columns(
                "a column of lists must be the only coordinate; choose it alone".into(),
            )
            .at(&path));
        }
        let is_parsed = self.reader.parses_coordinates() && !is_list;
        let mut matrix = Matrix {
            spool: Spool::new(self.context.room()),
            is_narrow: chosen.iter().all(|&position| convert::is_narrow(self.fields[position].data_type())),
            width: (!is_list).then_some(chosen.len()),
            rows: 0,
        };
        let names: Vec<_> = chosen.iter().map(|&position| self.fields[position].name().clone()).collect();
        let mut parts: Parts = if is_parsed {
            self.read_with(carried, chosen)?
        } else {
            self.read_with(&[carried, chosen].concat(), &[])?
        };
        let (mut kept, mut lines) = (Vec::new(), Lines::default());
        while let Some((part, values)) = parts.next_with_values()? {
            let first = matrix.rows;
            let place = |row| part.place(row).unwrap_or_else(|| format!("row {}", first + row));
            let pushed = if is_parsed {
                matrix.push(&values).map_err(Fault::from)
            } else if is_list {
                matrix.push_lists(&part, chosen[0], &names[0], &place)
            } else {
                matrix.push_columns(&part, chosen, &names, &place)
            };
            pushed.map_err(|fault| fault.at(&path))?;
            matrix.rows = first + part.rows();
            lines.append(first, &part.lines);
            kept.push(part.only(carried));
        }
        let Some(columns) = matrix.width else {
            let name = excerpt(&names[0]);
            return Err(Fault::Columns(format!(
                "no list in column {name} holds a number; choose other coordinates"
            ))
            .at(&path));
        };
        let storage = matrix.spool.finish().map_err(|error| Fault::from(error).at(&path))?;
        let scalar = if matrix.is_narrow { Scalar::F32 } else { Scalar::F64 };
        let table = Table {
            storage,
            scalar,
            rows: matrix.rows,
            columns,
            layout: Layout::RowMajor,
            names: None,
            lines,
        };
        Ok((table, parts.empty().only(carried).followed_by(kept)?))
    }
}

/// The rows read so far.
struct Matrix {
    spool: Spool,
    is_narrow: bool,
    /// `None` until a list has items. The rows before it are written then.
    width: Option<usize>,
    rows: usize,
}

impl Matrix {
    fn push(&mut self, values: &[f64]) -> io::Result<()> {
        if self.is_narrow {
            self.spool.push(cast_slice(&values.iter().map(|&value| value as f32).collect::<Vec<_>>()))
        } else {
            self.spool.push(cast_slice(values))
        }
    }

    fn push_columns(
        &mut self,
        part: &Part,
        chosen: &[usize],
        names: &[String],
        place: convert::Place<'_>,
    ) -> Result<(), Fault> {
        let mut values = vec![0.0; part.rows() * chosen.len()];
        for (column, (&position, name)) in chosen.iter().zip(names).enumerate() {
            let numbers = convert::numbers(part.column(position), name, place)?;
            values.chunks_exact_mut(chosen.len()).zip(numbers).for_each(|(row, number)| row[column] = number);
        }
        Ok(self.push(&values)?)
    }

    fn push_lists(
        &mut self,
        part: &Part,
        position: usize,
        name: &str,
        place: convert::Place<'_>,
    ) -> Result<(), Fault> {
        let (values, ranges) = convert::lists(part.column(position), name, place)?;
        for (row, range) in ranges.into_iter().enumerate() {
            match (self.width, range.len()) {
                (None, 0) => {}
                (Some(width), 0) => self.push(&vec![f64::NAN; width])?,
                (None, width) => {
                    self.width = Some(width);
                    (0..self.rows + row).try_for_each(|_| self.push(&vec![f64::NAN; width]))?;
                    self.push(&values[range])?;
                }
                (Some(width), found) if found == width => self.push(&values[range])?,
                (Some(width), found) => {
                    return Err(Fault::Invalid(format!(
                        "{}, column {}: the list has {}, but those before it have {width}; make them equally long",
                        place(row),
                        excerpt(name),
                        counted(found, "item")
                    )));
                }
            }
        }
        Ok(())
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
    match (&mut array.storage, array.layout) {
        _ if array.rows == 0 => {}
        (Storage::Mapped(_, range), Layout::ColumnMajor) if chosen.is_sorted_by(|a, b| a + 1 == *b) => {
            let start = range.start + chosen[0] * length;
            *range = start..start + chosen.len() * length;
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
