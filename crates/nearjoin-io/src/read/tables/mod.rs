//! Tables with named columns of any type, read in parts of bounded size.

mod part;

use std::collections::HashMap;
use std::iter;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow_array::new_empty_array;
use arrow_schema::Field;

use super::input::{DataSet, Input, no_columns};
use super::reader::{Content, Decoded, Decoder, Origin, Reader, ascending, damaged};
use super::{array, guard, plain};
use crate::error::Fault;
use crate::lines::Lines;
use crate::{Result, Table};
pub use part::Part;

/// An open [`Input`].
///
/// Each kind of value has one layout: text is `LargeUtf8`, bytes of varying length are `LargeBinary`, and a
/// dictionary or a run is replaced by its values. Every column of CSV and .xlsx is text.
///
/// The libraries that decode some formats panic on some damaged files. That is returned as an error, and
/// the first use of this type wraps the process's panic hook so that such a panic prints nothing.
pub struct TableFile {
    pub(super) input: Input,
    pub(super) fields: Vec<Field>,
    stored: Vec<Field>,
    pub(super) contents: Vec<Content>,
    /// That of the first file.
    pub(super) reader: Box<dyn Reader>,
    /// The other files of `set`.
    pub(super) later: Range<usize>,
    set: Arc<DataSet>,
    /// See [`swap_axes`](Self::swap_axes).
    pub(super) is_swapped: bool,
}

impl Input {
    /// Reads the names and types of the columns.
    pub fn open(&self) -> Result<TableFile> {
        TableFile::open(self)
    }
}

impl TableFile {
    fn open(input: &Input) -> Result<Self> {
        let set = input.data_set()?;
        let reader = set.reader(input, 0)?;
        let stored = reader.fields();
        if stored.is_empty() && reader.contents().is_some() {
            return Err(no_columns().at(input.name()));
        }
        let fields: Vec<_> = stored.iter().map(plain::field).collect();
        let contents = reader.contents().unwrap_or_else(|| fields.iter().map(Content::of_field).collect());
        Ok(Self {
            input: input.clone(),
            fields,
            stored,
            contents,
            reader,
            later: 1..set.files(),
            set,
            is_swapped: false,
        })
    }

    /// What was opened, which can be opened again.
    pub fn input(&self) -> &Input {
        &self.input
    }

    /// The columns, as they are read. Without names of their own, they are named 0, 1, 2 and so on.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// The same columns, with the types that the input has for them.
    pub fn stored_fields(&self) -> &[Field] {
        &self.stored
    }

    /// What the input says of its table as a whole, such as the keys `pandas` and `geo`.
    pub fn metadata(&self) -> HashMap<String, String> {
        self.reader.metadata()
    }

    /// Whether the columns have names other than their numbers.
    pub fn has_names(&self) -> bool {
        self.reader.has_names()
    }

    /// The number of columns, if the input is a matrix. That may be more than it has fields.
    pub fn array_width(&self) -> Option<usize> {
        self.reader.array().map(Table::columns)
    }

    /// How far a column's type says what its values are.
    pub fn origin(&self, column: usize) -> Origin {
        self.reader.origin(column)
    }

    /// Whether a column comes from the names of `key=value` folders, and not from the files.
    pub fn is_partition(&self, column: usize) -> bool {
        self.set.is_key(column)
    }

    /// What a column holds, by its type or else by its first rows.
    pub fn content(&self, column: usize) -> Content {
        self.contents[column]
    }

    /// Whether the numbers that a column holds as text have decimal commas.
    pub fn has_decimal_comma(&self, column: usize) -> bool {
        self.contents[column] == Content::Number && self.reader.has_decimal_comma(&[column]) == Some(true)
    }

    /// About how many rows there are. `None` for text from a pipe and for an Arrow stream.
    pub fn expected_rows(&self) -> Option<u64> {
        self.reader.rows()
    }

    /// Starts to read the columns at these positions. The others are not decoded.
    ///
    /// # Panics
    /// If there is no such column.
    pub fn read(self, columns: &[usize]) -> Result<Parts> {
        self.read_with(columns, &[])
    }

    /// The same, with each column as its file has it, so that a dictionary is one still.
    pub fn read_stored(self, columns: &[usize]) -> Result<Parts> {
        Ok(Parts { is_plain: false, ..self.read(columns)? })
    }

    pub(super) fn read_with(self, columns: &[usize], coordinates: &[usize]) -> Result<Parts> {
        let Self { input, fields, reader, later, set, .. } = self;
        let mut parts = Parts {
            input,
            fields,
            is_plain: true,
            positions: ascending(columns),
            coordinates: coordinates.to_vec(),
            later,
            file: set.path(0).into(),
            set,
            decoder: Box::new(iter::empty()),
        };
        parts.begin(reader)?;
        Ok(parts)
    }

    pub(super) fn part_of_array(&self, array: &Table, columns: &[usize]) -> Part {
        let (positions, rows) = (ascending(columns), array.rows());
        let columns = positions.iter().map(|&position| array::column(array, position, 0..rows)).collect();
        Part { path: self.input.name().into(), positions, columns, rows, lines: Lines::default() }
    }
}

/// The rows of a [`TableFile`], in order. An error is the last item.
pub struct Parts {
    input: Input,
    fields: Vec<Field>,
    is_plain: bool,
    positions: Vec<usize>,
    coordinates: Vec<usize>,
    set: Arc<DataSet>,
    later: Range<usize>,
    /// The file that is being read.
    file: Arc<Path>,
    decoder: Decoder,
}

impl Parts {
    /// A part with these columns and no rows.
    pub fn empty(&self) -> Part {
        let columns = self
            .positions
            .iter()
            .map(|&position| new_empty_array(self.fields[position].data_type()))
            .collect();
        let (path, positions) = (self.input.name().into(), self.positions.clone());
        Part { path, positions, columns, rows: 0, lines: Lines::default() }
    }

    /// All the remaining rows as one part.
    pub fn whole(mut self) -> Result<Part> {
        let parts = self.by_ref().collect::<Result<_>>()?;
        self.empty().followed_by(parts)
    }

    fn begin(&mut self, reader: Box<dyn Reader>) -> Result<()> {
        let decoder = guard::catch(|| reader.read(self.positions.clone(), self.coordinates.clone()));
        self.decoder = decoder.map_err(|fault| fault.at(&self.file))?;
        Ok(())
    }

    fn decode(&mut self) -> Result<Option<(Part, Vec<f64>)>, Fault> {
        let Some(Decoded { mut columns, rows, mut lines, values }) = self.decoder.next().transpose()? else {
            return Ok(None);
        };
        if self.is_plain {
            columns = columns.into_iter().map(plain::array).collect::<Result<_, _>>()?;
            let expected = self.positions.iter().map(|&position| (self.fields[position].data_type(), rows));
            if !columns.iter().map(|column| (column.data_type(), column.len())).eq(expected) {
                return Err(damaged("file's", "the columns do not fit the schema"));
            }
        }
        if self.set.files() > 1 {
            lines.push_file(0, &self.file);
        }
        let (path, positions) = (self.input.name().into(), self.positions.clone());
        Ok(Some((Part { path, positions, columns, rows, lines }, values)))
    }

    /// The next part, and the coordinates that its reader parsed.
    pub(super) fn next_with_values(&mut self) -> Result<Option<(Part, Vec<f64>)>> {
        loop {
            self.input.check_cancelled()?;
            let part = guard::catch(|| self.decode()).map_err(|fault| fault.at(&self.file));
            if let Ok(Some(_)) = part {
                return part;
            }
            // A file that is cut short while it is read may seem to end well, or to be damaged.
            self.input.check_file(&self.file).and(part)?;
            let Some(file) = self.later.next() else { return Ok(None) };
            self.file = self.set.path(file).into();
            self.begin(self.set.reader(&self.input, file)?)?;
        }
    }
}

impl Iterator for Parts {
    type Item = Result<Part>;

    fn next(&mut self) -> Option<Result<Part>> {
        let part = self.next_with_values();
        if part.is_err() {
            self.later = 0..0;
            self.decoder = Box::new(iter::empty());
        }
        part.map(|part| part.map(|(part, _)| part)).transpose()
    }
}
