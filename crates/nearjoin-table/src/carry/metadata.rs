//! What an input says of its table as a whole, rewritten for the columns of a result.

use std::collections::HashMap;

use nearjoin::Side;
use nearjoin_io::TableFile;
use serde_json::{Map, Value, json};

use super::Carried;
use crate::file_metadata::{PANDAS, level_name, parse};
use crate::source::{SIDES, names};

/// These too describe every column, in forms that are not rewritten. A reader would trust them over the result's own schema.
const SCHEMAS: [&str; 7] = [
    nearjoin_io::COORDINATES,
    "org.apache.spark.sql.parquet.row.metadata",
    "parquet.avro.schema",
    "avro.schema",
    "iceberg.schema",
    "table_meta_yaml",
    "r",
];

/// One input's metadata under a key, and the result's columns that are as they were in it, by their names there.
struct Described<'a> {
    value: Value,
    columns: HashMap<&'a str, &'a Carried>,
}

impl Described<'_> {
    /// The members of an object that has one for each column, under their new names.
    fn renamed(&self, members: &Value) -> Vec<(String, Value)> {
        let rename = |(name, value): (&String, &Value)| {
            Some((self.columns.get(name.as_str())?.field.name().clone(), value.clone()))
        };
        members.as_object().into_iter().flatten().filter_map(rename).collect()
    }
}

/// The metadata of a result with these carried columns, among `width` in all.
pub fn of_result(files: [&TableFile; 2], carried: &[&Carried], width: usize) -> HashMap<String, String> {
    let own = |side: Side| carried.iter().copied().filter(move |column| column.source.side == side);
    let sides: Vec<_> = SIDES.into_iter().filter(|&side| own(side).next().is_some()).collect();
    let inputs: Vec<_> = sides.iter().map(|&side| files[side as usize].metadata()).collect();
    let mut metadata: HashMap<_, _> =
        inputs.iter().rev().flatten().map(|(key, value)| (key.clone(), value.clone())).collect();
    let is_input = sides == [Side::Left]
        && width == carried.len()
        && carried.iter().map(|column| column.field.name()).eq(names(files[0]));
    metadata
        .retain(|key, _| is_input || !SCHEMAS.contains(&key.as_str()) && !key.starts_with("table::len::"));

    type Rewrite = fn(&[Described<'_>], bool) -> Option<Value>;
    for (key, rewrite) in [(PANDAS, pandas as Rewrite), ("geo", geo), ("huggingface", hugging_face)] {
        let describe = |(&side, metadata)| {
            let is_same = |column: &&Carried| {
                column.fallback.is_none() || column.field.data_type() == column.source.stored.data_type()
            };
            let columns =
                own(side).filter(is_same).map(|column| (column.source.field.name().as_str(), column));
            Some(Described { value: parse(metadata, key)?, columns: columns.collect() })
        };
        let described: Vec<_> = sides.iter().zip(&inputs).filter_map(describe).collect();
        let Some(first) = described.first() else { continue };
        match rewrite(&described, is_input) {
            Some(value) if value == first.value => {}
            Some(value) => drop(metadata.insert(key.into(), value.to_string())),
            None => drop(metadata.remove(key)),
        }
    }
    metadata
}

/// The left side keeps its index, and that of the right side becomes ordinary columns.
fn pandas(inputs: &[Described<'_>], is_input: bool) -> Option<Value> {
    let (mut entries, mut index) = (Vec::new(), Vec::new());
    for Described { value, columns } in inputs {
        let levels = value["index_columns"].as_array().cloned().unwrap_or_default();
        let ranges = levels.iter().filter_map(|level| level["name"].as_str()).map(|name| {
            json!({"name": name, "field_name": name, "pandas_type": "int64", "numpy_type": "int64", "metadata": null})
        });
        let mut kept = HashMap::new();
        for mut entry in value["columns"].as_array().into_iter().flatten().cloned().chain(ranges) {
            let Some((&old, column)) =
                entry["field_name"].as_str().and_then(|name| columns.get_key_value(name))
            else {
                continue;
            };
            let (name, is_left) = (column.field.name(), column.source.side == Side::Left);
            let is_level = levels.iter().any(|level| level_name(level) == Some(old));
            if name != old || (is_level && !is_left) {
                (entry["name"], entry["field_name"]) = (json!(name), json!(name));
            }
            let is_index = is_level && is_left;
            if column.is_optional
                && !is_index
                // The NumPy type of categories is that of their codes.
                && entry["pandas_type"] != "categorical"
                && let Some(nullable) = entry["numpy_type"].as_str().and_then(nullable)
            {
                entry["numpy_type"] = json!(nullable);
            }
            kept.extend(is_left.then_some((old, name)));
            entries.push(entry);
        }
        index.extend(levels.iter().filter_map(level_name).filter_map(|level| Some(json!(kept.get(level)?))));
    }
    let mut value = inputs[0].value.clone();
    let is_described = !entries.is_empty();
    (value["columns"], value["index_columns"]) = (entries.into(), index.into());
    // It says how to convert the names, and not all of them came from that frame.
    if !is_input {
        value["column_indexes"] = json!([]);
    }
    is_described.then_some(value)
}

/// The type of pandas that holds a NumPy type's values beside nulls, where floats would not.
fn nullable(numpy_type: &str) -> Option<String> {
    match numpy_type.split_once("int") {
        Some(("", bits)) if bits.parse::<u8>().is_ok() => Some(format!("Int{bits}")),
        Some(("u", bits)) => Some(format!("UInt{bits}")),
        _ => (numpy_type == "bool").then(|| "boolean".into()),
    }
}

fn geo(inputs: &[Described<'_>], _: bool) -> Option<Value> {
    let mut columns = Map::new();
    for input in inputs {
        for (name, mut column) in input.renamed(&input.value["columns"]) {
            // It names the column that has each geometry's box.
            let paths =
                column.pointer_mut("/covering/bbox").and_then(Value::as_object_mut).into_iter().flatten();
            let mut firsts = paths.filter_map(|(_, path)| path.get_mut(0));
            let rename = |first: &mut Value| {
                let own = first.as_str().and_then(|name| input.columns.get(name));
                own.inspect(|own| *first = json!(own.field.name())).is_some()
            };
            if !firsts.all(rename) {
                column.as_object_mut().and_then(|column| column.shift_remove("covering"));
            }
            columns.insert(name, column);
        }
    }
    let mut value = inputs[0].value.clone();
    let primary = value["primary_column"].as_str().and_then(|name| inputs[0].columns.get(name));
    value["primary_column"] = json!(primary.map(|column| column.field.name()).or(columns.keys().next())?);
    value["columns"] = columns.into();
    Some(value)
}

/// The rest, such as the fingerprint by which results are cached, is of the input's rows.
fn hugging_face(inputs: &[Described<'_>], _: bool) -> Option<Value> {
    let features: Map<_, _> =
        inputs.iter().flat_map(|input| input.renamed(&input.value["info"]["features"])).collect();
    (!features.is_empty()).then(|| json!({"info": {"features": features}}))
}
