//! The columns of the two files, and their names in the joined table.

use std::borrow::Cow;
use std::collections::HashSet;
use std::path::PathBuf;

use arrow_schema::{DataType, Field};
use nearjoin::{How, Side};
use nearjoin_io::{TableFile, find_column};

use super::keys::Keys;
use super::{has_right_columns, keeps_unmatched_right, merge};
use crate::failure::{Failure, Result};

pub const NULL_REMEDY: &str = "correct it or, if it stands for a missing value, name it with --null";

/// A column of one file.
#[derive(Clone)]
pub struct Source {
    pub side: Side,
    pub position: usize,
    pub field: Field,
    pub path: PathBuf,
    /// Whether it is text that may stand for any kind of value.
    pub is_csv: bool,
    has_decimal_comma: bool,
}

impl Source {
    pub fn new(files: [&TableFile; 2], side: Side, position: usize) -> Self {
        let file = files[side as usize];
        let field = file.fields()[position].clone();
        Self {
            side,
            position,
            field,
            path: file.path().to_owned(),
            is_csv: file.is_csv(),
            has_decimal_comma: file.has_decimal_comma(position),
        }
    }

    /// A cell as a parser of numbers wants it. Where commas are decimal marks, a point makes no number.
    pub fn number<'c>(&self, cell: &'c str) -> Cow<'c, str> {
        let cell = cell.trim_ascii();
        if self.has_decimal_comma { cell.replace('.', "?").replace(',', ".").into() } else { cell.into() }
    }

    /// Its name, file and type, for a message.
    pub fn describe(&self) -> String {
        let data_type = match self.field.data_type() {
            DataType::LargeUtf8 => "text".into(),
            DataType::LargeBinary => "bytes".into(),
            other => other.to_string(),
        };
        format!("{:?} of {} ({data_type})", self.field.name(), self.path.display())
    }

    /// The failure for a value, at its place if that is known.
    pub fn refuse(&self, place: Option<String>, reason: &str) -> Failure {
        let place = place.map(|place| format!("{place}, ")).unwrap_or_default();
        Failure::BadInput(format!("{}: {place}column {:?}: {reason}", self.path.display(), self.field.name()))
    }
}

/// A column of the joined table.
#[derive(Clone)]
pub struct Joined {
    pub field: Field,
    pub source: Source,
    /// RIGHT's key of the same name, for the rows without a left side. `None` if there can be none.
    pub fallback: Option<Source>,
}

/// All the columns of the joined table.
pub struct Catalog<'a> {
    files: [&'a TableFile; 2],
    how: How,
    columns: Vec<Joined>,
}

impl<'a> Catalog<'a> {
    /// No column gets the name that is `reserved`.
    pub fn new(files: [&'a TableFile; 2], keys: &Keys, how: How, reserved: Option<&str>) -> Self {
        let shared: Vec<_> =
            keys.pairs().filter(|[left, right]| left.field.name() == right.field.name()).collect();
        let sources = |side| {
            (0..files[side as usize].fields().len()).map(move |position| Source::new(files, side, position))
        };
        let left = sources(Side::Left).map(|source| {
            let pair = shared.iter().find(|[left, _]| left.position == source.position);
            let fallback = pair.filter(|_| keeps_unmatched_right(how)).map(|[_, right]| Source::clone(right));
            let mut field = source.field.clone();
            if let Some(right) =
                fallback.as_ref().filter(|right| right.field.data_type() != field.data_type())
            {
                field = Field::new(
                    field.name(),
                    merge::common_type(field.data_type(), right.field.data_type()),
                    true,
                );
            }
            Joined { field, source, fallback }
        });
        let right = sources(Side::Right)
            .filter(|source| {
                has_right_columns(how) && !shared.iter().any(|[_, right]| right.position == source.position)
            })
            .map(|source| Joined { field: source.field.clone(), source, fallback: None });
        let mut columns: Vec<_> = left.chain(right).collect();

        let suffix = |column: &Joined| if column.source.side == Side::Right { "_right" } else { "" };
        let names = columns.iter().map(|column| (column.field.name().as_str(), suffix(column)));
        let names = unique_names(reserved.map(|name| (name, "")).into_iter().chain(names));
        let names = names.into_iter().skip(usize::from(reserved.is_some()));
        columns.iter_mut().zip(names).for_each(|(column, name)| column.field.set_name(name));
        Self { files, how, columns }
    }

    pub fn all(&self) -> &[Joined] {
        &self.columns
    }

    pub fn find(&self, name: &str, flag: &str) -> Result<Joined> {
        let names: Vec<_> = self.columns.iter().map(|column| column.field.name()).collect();
        find_column(name, &names).map(|position| self.columns[position].clone()).map_err(|problem| {
            let [left, right] = self.files.map(|file| file.path().display());
            Failure::BadInput(format!(
                "the join of {left} and {right}: {problem} with {flag}{}",
                if has_right_columns(self.how) { "" } else { "; a semi or anti join has only left columns" }
            ))
        })
    }

    pub fn choose(&self, names: &[String], flag: &str) -> Result<Vec<Joined>> {
        let mut seen = HashSet::new();
        let find_once = |name: &String| match self.find(name, flag)? {
            column if seen.insert(column.field.name().clone()) => Ok(column),
            _ => Err(Failure::BadInput(format!("{flag} lists {name:?} twice; choose each column once"))),
        };
        names.iter().map(find_once).collect()
    }
}

/// The first of each name keeps it. A later one gets its suffix, and a number if that is not enough.
pub fn unique_names<'a>(names: impl Iterator<Item = (&'a str, &'a str)> + Clone) -> Vec<String> {
    let mut taken: HashSet<String> = names.clone().map(|(name, _)| name.to_owned()).collect();
    let mut seen = HashSet::new();
    let rename = |(name, suffix): (&'a str, &str)| {
        if seen.insert(name) {
            return name.to_owned();
        }
        let (mut candidate, mut number) = (format!("{name}{suffix}"), 1);
        while !taken.insert(candidate.clone()) {
            number += 1;
            candidate = format!("{name}{suffix}_{number}");
        }
        candidate
    };
    names.map(rename).collect()
}

/// The columns of both files, for a message.
pub fn inventory(files: [&TableFile; 2]) -> String {
    let line = |file: &TableFile| format!("\n  {} has {}", file.path().display(), list(file.fields().iter()));
    files.into_iter().map(line).collect()
}

fn list<'a>(fields: impl ExactSizeIterator<Item = &'a Field>) -> String {
    const SHOWN: usize = 50;
    let more = fields.len().saturating_sub(SHOWN);
    let start = fields.take(SHOWN).map(|field| format!("{:?}", field.name())).collect::<Vec<_>>().join(", ");
    if more > 0 { format!("{start} and {more} more") } else { start }
}

/// A cell, made safe and short enough for a message.
pub fn excerpt(cell: &str) -> String {
    let start: String = cell.chars().take(40).collect();
    format!("{start:?}{}", if start.len() < cell.len() { "..." } else { "" })
}
