//! The files of one input as one table: their columns in one schema, then those that their folders give.

mod convert;
mod outline;
mod part_file;
mod unify;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_schema::{DataType, Field};

use crate::Result;
use crate::error::{Fault, excerpt};
use crate::read::reader::{Content, Origin, Reader};
use crate::read::{Input, fold, partitions, select};
use outline::Outline;
use part_file::PartFile;

/// What is known of an input before its rows are read.
pub struct DataSet {
    files: Vec<File>,
    /// Those in the files, then those of the keys. A single file speaks for itself, and has none here.
    columns: Vec<Column>,
    /// The position of the first column that folders give.
    first_key: usize,
    rows: Option<u64>,
    parses_coordinates: bool,
}

struct File {
    path: PathBuf,
    /// Its value in each column that folders give.
    keys: Vec<Option<String>>,
}

#[derive(Clone)]
struct Column {
    field: Field,
    origin: Origin,
    content: Content,
    /// `None` if that is unclear.
    has_decimal_comma: Option<bool>,
    /// The file that has it in this type, or most nearly so.
    source: usize,
    /// Why it cannot be read. That is no error until it is asked for.
    conflict: Option<String>,
}

impl DataSet {
    pub fn survey(input: &Input) -> Result<Self> {
        let paths = input.files()?;
        let mut set = Self {
            files: Vec::new(),
            columns: Vec::new(),
            first_key: 0,
            rows: None,
            parses_coordinates: false,
        };
        if let [path] = &paths[..]
            && partitions(input.name(), path).is_empty()
        {
            set.files.push(File { path: path.clone(), keys: Vec::new() });
            return Ok(set);
        }
        let outlines = Outline::of_all(input, paths)?;
        set.files = outlines.iter().map(|file| File { path: file.path.clone(), keys: Vec::new() }).collect();
        set.rows = outlines.iter().try_fold(0, |sum: u64, file| Some(sum.saturating_add(file.rows?)));
        set.columns = unify::columns(input, &outlines)?;
        set.first_key = set.columns.len();
        set.add_keys(input);
        set.parses_coordinates = outlines.iter().all(|file| file.parses_coordinates);
        Ok(set)
    }

    /// The number of files that are read.
    pub fn files(&self) -> usize {
        self.files.len()
    }

    pub fn path(&self, file: usize) -> &Path {
        &self.files[file].path
    }

    pub fn is_key(&self, column: usize) -> bool {
        (self.first_key..self.columns.len()).contains(&column)
    }

    /// Opens a file, with the columns of the whole.
    pub fn reader(self: &Arc<Self>, input: &Input, file: usize) -> Result<Box<dyn Reader>> {
        let reader = input.reader(self.path(file))?;
        if self.columns.is_empty() {
            return Ok(reader);
        }
        let reader = PartFile::new(self.clone(), file, reader).map_err(|fault| fault.at(self.path(file)))?;
        Ok(Box::new(reader))
    }

    fn has_keys(&self) -> bool {
        self.first_key < self.columns.len()
    }

    fn add_keys(&mut self, input: &Input) {
        let found: Vec<_> = self.files.iter().map(|file| partitions(input.name(), &file.path)).collect();
        let mut taken: HashSet<_> = self.columns.iter().map(|column| fold(column.field.name())).collect();
        let is_null = |value: &String| input.options().nulls.contains(value);
        for (key, _) in found.iter().flatten().filter(|(key, _)| taken.insert(fold(key))) {
            for (file, folders) in self.files.iter_mut().zip(&found) {
                let value = folders.iter().find(|(own, _)| fold(own) == fold(key));
                file.keys.push(value.and_then(|(_, value)| value.clone()).filter(|value| !is_null(value)));
            }
            let cells = self.files.iter().filter_map(|file| file.keys.last()?.as_deref());
            self.columns.push(Column {
                field: Field::new(key, DataType::LargeUtf8, true),
                origin: Origin::Cell,
                content: Content::of(cells.map(str::as_bytes)),
                has_decimal_comma: Some(false),
                source: 0,
                conflict: None,
            });
        }
    }
}

/// Where a file with the columns `own` has each of `wanted`. It must have those and no more, in any order, unless
/// it `is_sparse`. Then one is enough. `first` is a file that has `wanted`.
fn find_columns(
    wanted: &[&str],
    own: &[&str],
    is_sparse: bool,
    first: &Path,
) -> Result<Vec<Option<usize>>, Fault> {
    let found = if own == wanted {
        Some((0..own.len()).map(Some).collect())
    } else if is_sparse {
        let positions: HashMap<_, _> = own.iter().zip(0..).collect();
        let found: Vec<_> = wanted.iter().map(|name| positions.get(name).copied()).collect();
        found.iter().any(Option::is_some).then_some(found)
    } else {
        let found = select::by_name(&wanted.iter().map(|&name| name.into()).collect::<Vec<_>>(), own).ok();
        found.filter(|_| own.len() == wanted.len()).map(|found| found.into_iter().map(Some).collect())
    };
    found.ok_or_else(|| {
        let (own, wanted) = (select::list(own), select::list(wanted));
        Fault::Invalid(unlike(format!("it has the columns {own}, but {} has {wanted}", first.display())))
    })
}

fn unlike(what: String) -> String {
    format!("{what}; the files of one input must be alike, so choose them with a quoted pattern")
}

fn names(columns: &[Column]) -> Vec<&str> {
    columns.iter().map(|column| column.field.name().as_str()).collect()
}

/// Whether the format leaves out what is null, as JSON does: it alone has both types and cells to look at.
fn is_sparse(reader: &dyn Reader, columns: usize) -> bool {
    reader.contents().is_some() && (0..columns).all(|column| reader.origin(column) != Origin::Cell)
}

impl Column {
    fn name(&self) -> String {
        excerpt(self.field.name())
    }
}

pub fn no_columns() -> Fault {
    Fault::Invalid("the input is empty or has no keys, so its columns are unknown".into())
}
