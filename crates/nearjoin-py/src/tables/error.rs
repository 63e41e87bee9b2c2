//! The table layer's errors as exceptions, with its flags spelt as Python's keywords.

use std::io;

use nearjoin_table::Error;
use pyo3::exceptions::{PyOverflowError, PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::call::exception;

/// The flags that are arguments of `nearjoin.File`.
const READING: [&str; 7] = ["delimiter", "decimal", "header", "encoding", "sheet", "format", "null"];

pub fn table_exception<E: Into<Error>>(error: E) -> PyErr {
    let error = error.into();
    let message = as_keywords(&error.to_string());
    match error {
        Error::Invalid(_) => PyValueError::new_err(message),
        Error::Type(_) => PyTypeError::new_err(message),
        Error::Overflow(_) => PyOverflowError::new_err(message),
        Error::Engine(error) => exception(error),
        Error::File(nearjoin_io::Error::Open { source, .. } | nearjoin_io::Error::Read { source, .. }) => {
            io::Error::new(source.kind(), message).into()
        }
        // The signal's handler has left its exception.
        Error::File(nearjoin_io::Error::Cancelled) => {
            Python::attach(PyErr::take).unwrap_or_else(|| PyRuntimeError::new_err(message))
        }
        Error::File(_) => PyValueError::new_err(message),
        Error::Output { .. } | Error::Arrow(_) => PyRuntimeError::new_err(message),
    }
}

/// Text in quotes is the user's, and stays as it is.
pub fn as_keywords(message: &str) -> String {
    let (mut spelt, mut rest, mut is_quoted) = (String::new(), message, false);
    while let Some(letter) = rest.chars().next() {
        let is_word_start = spelt.is_empty() || spelt.ends_with([' ', '(']);
        if let Some(flag) = rest.strip_prefix("--").filter(|_| !is_quoted && is_word_start) {
            let (name, after) =
                flag.split_at(flag.find(|c: char| !c.is_ascii_lowercase() && c != '-').unwrap_or(flag.len()));
            let (value, after) = value_of(name, after);
            spelt += &match READING.contains(&name) {
                true if value.is_empty() => format!("nearjoin.File(path, {name}=...)"),
                true => format!("nearjoin.File(path, {name}{value})"),
                false => name.replace("eps-column", "eps").replace('-', "_") + &value,
            };
            rest = after;
            continue;
        }
        let length = letter.len_utf8()
            + usize::from(is_quoted && (rest.starts_with("\\\"") || rest.starts_with("\\\\")));
        is_quoted ^= letter == '"';
        spelt += &rest[..length];
        rest = &rest[length..];
    }
    spelt
}

/// The value that follows a flag, with its equals sign, and the text after that.
fn value_of<'t>(flag: &str, text: &'t str) -> (String, &'t str) {
    const WORDS: [&str; 6] = ["haversine", "euclidean", "none", "comma", "point", "csv"];
    let after = text.strip_prefix(' ').unwrap_or_default();
    match after.split_at(after.find(|letter: char| !letter.is_alphanumeric()).unwrap_or(after.len())) {
        _ if flag == "skip-invalid" => ("=True".into(), text),
        (word, rest) if WORDS.contains(&word) => (format!("={word:?}"), rest),
        (word, rest) if word.parse::<u64>().is_ok() => (format!("={word}"), rest),
        _ => (String::new(), text),
    }
}
