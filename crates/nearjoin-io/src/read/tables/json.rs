//! JSON Lines: an object on each line. As in CSV, every value is text, so a number keeps its digits.

use std::collections::{HashMap, VecDeque};
use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;
use std::{fmt, iter};

use arrow_array::ArrayRef;
use arrow_array::builder::LargeStringBuilder;
use arrow_schema::{DataType, Field};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Content, Decoded, Decoder, Origin, PART_BYTES, PART_ROWS, Reader};
use crate::error::{Fault, excerpt};
use crate::read::csv::records::{MAX_RECORD_BYTES, too_long};
use crate::read::encoding::{Text, utf8};
use crate::read::options::Context;
use crate::read::source::Source;
use crate::table::Lines;

/// The columns are the keys of the rows up to one of these.
const SAMPLE_ROWS: usize = 10_000;
const SAMPLE_BYTES: usize = 4 << 20;

/// A line's number, and its keys and values.
type Row = (u64, Vec<(String, Option<String>)>);

pub struct Json {
    input: BufReader<Text>,
    context: Context,
    line: u64,
    bytes: usize,
    sample: VecDeque<Row>,
    names: Vec<String>,
    positions: HashMap<String, usize>,
    expected_rows: Option<u64>,
}

impl Json {
    pub fn open(source: Source, context: &Context) -> Result<Self, Fault> {
        let progress = source.progress.clone();
        let text = Text::new(source, context)?;
        let (sample, names, positions) = Default::default();
        let (input, context) = (BufReader::new(text), context.clone());
        let mut json =
            Self { input, context, line: 0, bytes: 0, sample, names, positions, expected_rows: None };
        while json.sample.len() < SAMPLE_ROWS && json.bytes < SAMPLE_BYTES {
            let Some(row) = json.parse_row()? else { break };
            for (key, _) in &row.1 {
                if !json.positions.contains_key(key) {
                    json.positions.insert(key.clone(), json.names.len());
                    json.names.push(key.clone());
                }
            }
            json.sample.push_back(row);
        }
        if json.names.is_empty() {
            return Err(Fault::Invalid(
                "the file is empty or has no keys, so its columns are unknown".into(),
            ));
        }
        json.expected_rows = progress.scale(json.line);
        Ok(json)
    }

    fn parse_row(&mut self) -> Result<Option<Row>, Fault> {
        let mut text = Vec::new();
        while text.trim_ascii().is_empty() {
            text.clear();
            self.line += 1;
            match self.input.by_ref().take(MAX_RECORD_BYTES as u64).read_until(b'\n', &mut text)? {
                0 => return Ok(None),
                MAX_RECORD_BYTES => return Err(too_long(self.line)),
                length => self.bytes += length,
            }
        }
        let mut parser = serde_json::Deserializer::from_str(utf8(&text, self.line)?.trim_end());
        let members = parser.deserialize_map(Members).and_then(|members| parser.end().map(|()| members));
        let malformed = |error: serde_json::Error| {
            let reason = error.to_string().replace("line 1 column", "byte");
            Fault::Invalid(format!(
                "line {}: {reason}; write one whole JSON object on each line or, if the file is CSV, give --format csv",
                self.line
            ))
        };
        Ok(Some((self.line, members.map_err(malformed)?)))
    }

    fn read_part(&mut self, columns: &[usize]) -> Result<Option<Decoded>, Fault> {
        let mut builders: Vec<_> = columns.iter().map(|_| LargeStringBuilder::with_capacity(0, 0)).collect();
        let (mut lines, mut rows, mut bytes) = (Lines::default(), 0, 0);
        let mut last_lines = vec![0; self.names.len()];
        while rows < PART_ROWS && bytes < PART_BYTES {
            let row = self.sample.pop_front().map_or_else(|| self.parse_row(), |row| Ok(Some(row)))?;
            let Some((line, members)) = row else { break };
            let mut cells = vec![None; columns.len()];
            for (key, value) in members {
                let refuse =
                    |problem| Fault::Invalid(format!("line {line}: the key {} {problem}", excerpt(&key)));
                let Some(&position) = self.positions.get(&key) else {
                    if columns.len() < self.names.len() {
                        continue;
                    }
                    return Err(refuse(
                        "is not in the first rows, which tell the columns; add it to the first",
                    ));
                };
                if std::mem::replace(&mut last_lines[position], line) == line {
                    return Err(refuse("comes twice; rename one"));
                }
                if let Ok(at) = columns.binary_search(&position) {
                    cells[at] = value.filter(|value| !self.context.is_null(value.as_bytes()));
                }
            }
            for (builder, cell) in builders.iter_mut().zip(cells) {
                bytes += cell.as_ref().map_or(0, String::len) + size_of::<i64>();
                builder.append_option(cell);
            }
            lines.push(rows, line);
            rows += 1;
        }
        let columns = builders.iter_mut().map(|builder| Arc::new(builder.finish()) as ArrayRef).collect();
        Ok((rows > 0).then_some(Decoded { columns, rows, lines, values: Vec::new() }))
    }
}

/// Reads an object's members in order. A string loses its quotes, and any other value stays as it is written.
struct Members;

impl<'a> Visitor<'a> for Members {
    type Value = Vec<(String, Option<String>)>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some((key, value)) = map.next_entry::<String, &RawValue>()? {
            let value = match value.get() {
                "null" => None,
                text if text.starts_with('"') => {
                    serde_json::from_str(text).map_err(serde::de::Error::custom)?
                }
                text => Some(text.into()),
            };
            members.push((key, value));
        }
        Ok(members)
    }
}

impl Reader for Json {
    fn fields(&self) -> Vec<Field> {
        self.names.iter().map(|name| Field::new(name, DataType::LargeUtf8, true)).collect()
    }

    fn rows(&self) -> Option<u64> {
        self.expected_rows
    }

    fn origin(&self, _: usize) -> Origin {
        Origin::Cell
    }

    fn contents(&self) -> Option<Vec<Content>> {
        let mut columns = vec![Vec::new(); self.names.len()];
        for (key, value) in self.sample.iter().flat_map(|(_, members)| members) {
            let cell = value.as_ref().map(String::as_bytes).filter(|cell| !self.context.is_null(cell));
            columns[self.positions[key]].extend(cell);
        }
        Some(columns.into_iter().map(|cells| Content::of(cells.into_iter())).collect())
    }

    fn read(mut self: Box<Self>, columns: Vec<usize>, _: Vec<usize>) -> Result<Decoder, Fault> {
        Ok(Box::new(iter::from_fn(move || self.read_part(&columns).transpose())))
    }
}
