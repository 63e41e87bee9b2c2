//! Finds the columns that a user asks for in the file.

use std::collections::{HashMap, HashSet};

use crate::error::{Fault, counted, excerpt};

/// The positions of `wanted` among the names of a header.
pub fn by_name(wanted: &[String], names: &[String]) -> Result<Vec<usize>, Fault> {
    let mut positions = HashMap::new();
    for (position, name) in names.iter().enumerate() {
        positions.entry(name.as_str()).and_modify(|only| *only = None).or_insert(Some(position));
    }
    resolve(wanted, |name| match positions.get(name) {
        Some(&Some(position)) => Ok(position),
        Some(None) => {
            Err(Fault::Invalid(format!("several columns are named {}; rename them", excerpt(name))))
        }
        None => Err(Fault::Columns(format!(
            "there is no column {} among {}; choose from those",
            excerpt(name),
            list(names)
        ))),
    })
}

/// The positions of `wanted` in a file whose `width` columns have no names.
pub fn by_number(wanted: &[String], width: usize) -> Result<Vec<usize>, Fault> {
    resolve(wanted, |number| {
        number.parse().ok().filter(|&position| position < width).ok_or_else(|| {
            Fault::Columns(format!(
                "there is no column {}: the file has {} without names, numbered from 0; give their numbers",
                excerpt(number),
                counted(width, "column")
            ))
        })
    })
}

fn resolve(wanted: &[String], find: impl Fn(&str) -> Result<usize, Fault>) -> Result<Vec<usize>, Fault> {
    if wanted.is_empty() {
        return Err(Fault::Columns("the list of columns is empty; choose at least one".into()));
    }
    let mut seen = HashSet::new();
    let find_once = |name: &String| match find(name.trim())? {
        position if seen.insert(position) => Ok(position),
        _ => {
            Err(Fault::Columns(format!("column {} is listed twice; choose each column once", excerpt(name))))
        }
    };
    wanted.iter().map(find_once).collect()
}

/// Appends the chosen cells of one row, each of `size` bytes.
pub fn copy_cells(from: &[u8], to: &mut Vec<u8>, chosen: &[usize], size: usize) {
    chosen.iter().for_each(|column| to.extend_from_slice(&from[column * size..][..size]));
}

/// Names for a message, cut short when there are many.
pub fn list(names: &[String]) -> String {
    const SHOWN: usize = 20;
    let start = names.iter().take(SHOWN).map(excerpt).collect::<Vec<_>>().join(", ");
    if names.len() > SHOWN { format!("{start} and {} more", names.len() - SHOWN) } else { start }
}
