//! The columns of the inputs, and their names in a result.

use std::collections::HashSet;

use nearjoin::{How, Side};
use nearjoin_io::{TableFile, find_column};

use crate::carry::Carried;
use crate::keys::Keys;
use crate::source::{Source, names};
use crate::{Error, Result};

/// All the columns that a result can carry.
pub struct Catalog {
    /// What they are the columns of, for a message.
    subject: String,
    hint: &'static str,
    columns: Vec<Carried>,
    /// The names by which they are asked for.
    names: Vec<String>,
}

impl Catalog {
    /// Those of a joined table. No column gets a name that is `reserved`.
    pub fn of_pairs(files: [&TableFile; 2], keys: Option<&Keys>, how: How, reserved: &[&str]) -> Self {
        let pairs = keys.into_iter().flat_map(Keys::pairs);
        let shared: Vec<_> = pairs.filter(|[left, right]| left.field.name() == right.field.name()).collect();
        let left = sources(files[0], Side::Left).map(|source| {
            let pair = shared.iter().find(|[left, _]| left.position == source.position);
            let fallback = pair.filter(|_| keeps_unmatched_right(how)).map(|[_, right]| right.clone());
            Carried::new(source, fallback, keeps_unmatched_right(how))
        });
        let right = sources(files[1], Side::Right)
            .filter(|source| {
                has_right_columns(how) && !shared.iter().any(|[_, right]| right.position == source.position)
            })
            .map(|source| Carried::new(source, None, matches!(how, How::Left | How::Full)));
        let columns = renamed(left.chain(right).collect(), reserved, ["", "_right"]);
        let [left, right] = files.map(|file| file.input().name().display());
        Self {
            subject: format!("the join of {left} and {right}"),
            hint: if has_right_columns(how) { "" } else { "; a semi or anti join has only left columns" },
            names: columns.iter().map(|column| column.field.name().clone()).collect(),
            columns,
        }
    }

    /// Those of one input. One with a name that is `reserved` is still asked for by it.
    pub fn of_rows(file: &TableFile, reserved: &[&str]) -> Self {
        let columns = sources(file, Side::Left).map(|source| Carried::new(source, None, false));
        Self {
            subject: file.input().name().display().to_string(),
            hint: "",
            columns: renamed(columns.collect(), reserved, ["_input"; 2]),
            names: names(file).into_iter().map(String::from).collect(),
        }
    }

    pub fn all(&self) -> &[Carried] {
        &self.columns
    }

    pub fn find(&self, name: &str, flag: &str) -> Result<Carried> {
        let missing =
            |problem| Error::Invalid(format!("{}: {problem} with {flag}{}", self.subject, self.hint));
        Ok(self.columns[find_column(name, &self.names).map_err(missing)?].clone())
    }

    pub fn choose(&self, names: &[String], flag: &str) -> Result<Vec<Carried>> {
        let mut seen = HashSet::new();
        let find_once = |name: &String| match self.find(name, flag)? {
            column if seen.insert(column.field.name().clone()) => Ok(column),
            _ => Err(listed_twice(name, flag)),
        };
        names.iter().map(find_once).collect()
    }
}

pub fn listed_twice(name: &str, flag: &str) -> Error {
    Error::Invalid(format!("{flag} lists {name:?} twice; choose each column once"))
}

fn sources(file: &TableFile, side: Side) -> impl Iterator<Item = Source> {
    (0..file.fields().len()).map(move |position| Source::new(file, side, position))
}

/// `suffixes` are those of the left side and of the right.
fn renamed(mut columns: Vec<Carried>, reserved: &[&str], suffixes: [&str; 2]) -> Vec<Carried> {
    let names =
        columns.iter().map(|column| (column.field.name().as_str(), suffixes[column.source.side as usize]));
    let names = unique_names(reserved.iter().map(|&name| (name, "")).chain(names));
    columns.iter_mut().zip(&names[reserved.len()..]).for_each(|(column, name)| column.field.set_name(name));
    columns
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

pub fn has_right_columns(how: How) -> bool {
    !matches!(how, How::Semi | How::Anti)
}

pub fn keeps_unmatched_right(how: How) -> bool {
    matches!(how, How::Right | How::Full)
}
