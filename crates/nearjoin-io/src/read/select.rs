//! Finds the columns that a user asks for in the file.

use std::collections::{HashMap, HashSet};

use crate::error::{Fault, counted, excerpt};

/// The position of `wanted` among `names`: the same name or else, but for case and padding, the only such one.
///
/// The error says what is wrong and suggests a similar name. It ends so that a caller can add "with" and its option.
pub fn find_column(wanted: &str, names: &[impl AsRef<str>]) -> Result<usize, String> {
    find(wanted, names, "column")
}

pub fn find(wanted: &str, names: &[impl AsRef<str>], noun: &str) -> Result<usize, String> {
    let spellings: [fn(&str) -> String; 3] = [str::to_owned, |name| name.trim().into(), fold];
    for spell in spellings {
        let sought = spell(wanted);
        let mut found = (0..names.len()).filter(|&position| spell(names[position].as_ref()) == sought);
        match (found.next(), found.next()) {
            (Some(position), None) => return Ok(position),
            (Some(_), _) => {
                return Err(format!(
                    "several {noun}s are named {}; rename them, or choose another",
                    excerpt(wanted)
                ));
            }
            (None, _) => {}
        }
    }
    let (sought, all) = (fold(wanted), list(names));
    let likeness = |name: &str| {
        let name = fold(name);
        let is_start =
            name.len().min(sought.len()) >= 3 && (name.starts_with(&sought) || sought.starts_with(&name));
        // The measure takes time in proportion to the product of the lengths.
        let edits =
            if name.len() > 200 { 0.0 } else { strsim::normalized_damerau_levenshtein(&name, &sought) };
        if is_start { edits.max(0.6) } else { edits }
    };
    let scored = names.iter().rev().map(|name| (likeness(name.as_ref()), name.as_ref()));
    let remedy = match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((0.6.., name)) => format!("did you mean {}? Choose it", excerpt(name)),
        _ => "choose from those".into(),
    };
    Err(format!("there is no {noun} {} among {all}; {remedy}", excerpt(wanted)))
}

/// A name without its case and padding.
pub fn fold(name: &str) -> String {
    name.trim().to_lowercase()
}

/// The positions of `wanted` among the names of a header.
pub fn by_name(wanted: &[String], names: &[&str]) -> Result<Vec<usize>, Fault> {
    // A search for each of thousands of names would be slow.
    let mut exact = HashMap::new();
    for (position, &name) in names.iter().enumerate() {
        exact.entry(name).and_modify(|only| *only = None).or_insert(Some(position));
    }
    resolve(wanted, |name| match exact.get(name) {
        Some(&Some(position)) => Ok(position),
        _ => find_column(name, names).map_err(Fault::Columns),
    })
}

fn resolve(wanted: &[String], find: impl Fn(&str) -> Result<usize, Fault>) -> Result<Vec<usize>, Fault> {
    if wanted.is_empty() {
        return Err(Fault::Columns("the list of columns is empty; choose at least one".into()));
    }
    let mut seen = HashSet::new();
    let find_once = |name: &String| match find(name)? {
        position if seen.insert(position) => Ok(position),
        _ => {
            Err(Fault::Columns(format!("column {} is listed twice; choose each column once", excerpt(name))))
        }
    };
    wanted.iter().map(find_once).collect()
}

/// Names for a message, cut short when there are many.
pub fn list(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 20;
    let start = names.iter().take(SHOWN).map(|name| excerpt(name.as_ref())).collect::<Vec<_>>().join(", ");
    if names.len() > SHOWN { format!("{start} and {} more", names.len() - SHOWN) } else { start }
}

/// The place of the wanted one among the arrays of a file, which its format calls by `noun`.
pub(super) fn array(
    names: &[String],
    wanted: Option<&str>,
    noun: &str,
    extension: &str,
) -> Result<usize, Fault> {
    let problem = match (names, wanted) {
        ([], _) => return Err(Fault::Invalid(format!("the file holds no {noun}; write it again"))),
        ([_], None) => return Ok(0),
        (_, None) => format!("the file holds {}:", counted(names.len(), noun)),
        (_, Some(wanted)) => match names.iter().position(|name| name == wanted) {
            Some(position) => return Ok(position),
            None => format!("there is no {noun} {} among", excerpt(wanted)),
        },
    };
    Err(Fault::Invalid(format!("{problem} {}; choose one, as in FILE.{extension}:NAME", list(names))))
}
