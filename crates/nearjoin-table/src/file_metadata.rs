//! What an input says of its table as a whole.

use std::collections::HashMap;

use nearjoin_io::TableFile;
use serde_json::Value;

use crate::source::names;

pub const PANDAS: &str = "pandas";

/// The positions of the columns that pandas stored as the index of its frame.
pub fn index_columns(file: &TableFile) -> Vec<usize> {
    let pandas = parse(&file.metadata(), PANDAS).unwrap_or_default();
    let (names, levels) = (names(file), pandas["index_columns"].as_array().into_iter().flatten());
    levels.filter_map(level_name).filter_map(|level| names.iter().rposition(|&name| name == level)).collect()
}

/// A range has no column of its own, but is read as one if it has a name.
pub fn level_name(level: &Value) -> Option<&str> {
    level.as_str().or(level["name"].as_str())
}

pub fn parse(metadata: &HashMap<String, String>, key: &str) -> Option<Value> {
    serde_json::from_str(metadata.get(key)?).ok().filter(Value::is_object)
}
