//! CSV as columns of text. No type is guessed, so every cell stays as it is.

use std::io::BufRead;
use std::iter;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::builder::LargeStringBuilder;
use arrow_schema::{DataType, Field};

use super::records::Records;
use super::{ragged, schema};
use crate::error::{Fault, excerpt};
use crate::read::tables::{Decoded, Decoder, PART_BYTES, PART_ROWS, Reader};
use crate::table::Lines;

pub struct Csv<R> {
    records: Records<R>,
    names: Vec<String>,
    header_line: u64,
    nulls: Vec<String>,
    has_rows: bool,
}

impl<R: BufRead> Csv<R> {
    /// Reads the header. An unquoted cell will be null if it is empty or one of `nulls`.
    pub fn open(input: R, nulls: &[String]) -> Result<Self, Fault> {
        let mut records = Records::new(input);
        let Some(header) = records.next()? else {
            return Err(Fault::Invalid(
                "the file is empty; even a table with no rows needs a header line".into(),
            ));
        };
        if header.width() == 1 {
            schema::check_separator(header)?;
        }
        let header_line = header.line;
        let name = |field| utf8(field, header_line).map(String::from);
        let names = header.fields().map(name).collect::<Result<_, _>>()?;
        Ok(Self { records, names, header_line, nulls: nulls.to_vec(), has_rows: false })
    }

    fn read_part(&mut self, columns: &[usize]) -> Result<Option<Decoded>, Fault> {
        let mut builders: Vec<_> = columns.iter().map(|_| LargeStringBuilder::with_capacity(0, 0)).collect();
        let (mut lines, mut quoted) = (Lines::default(), Vec::new());
        let (mut rows, mut bytes) = (0, 0);
        while rows < PART_ROWS && bytes < PART_BYTES {
            let Some(record) = self.records.next()? else { break };
            if record.width() != self.names.len() {
                return Err(ragged(record, self.names.len(), self.header_line, !self.has_rows));
            }
            self.has_rows = true;
            // With one column, a blank line is how a null is written.
            let blanks = if self.names.len() == 1 { record.blanks_before } else { 0 };
            builders.iter_mut().for_each(|builder| builder.append_nulls(blanks as usize));
            lines.push(rows, record.line - blanks);
            rows += blanks as usize + 1;

            record.find_quoted(&mut quoted)?;
            for (builder, &column) in builders.iter_mut().zip(columns) {
                let cell = record.padded_field(column);
                let is_null = cell.is_empty() || self.nulls.iter().any(|null| null.as_bytes() == cell);
                if is_null && !quoted[column] {
                    builder.append_null();
                } else {
                    builder.append_value(utf8(cell, record.line)?);
                }
                bytes += cell.len() + size_of::<i64>();
            }
        }
        let columns = builders.iter_mut().map(|builder| Arc::new(builder.finish()) as ArrayRef).collect();
        Ok((rows > 0).then_some(Decoded { columns, rows, lines }))
    }
}

impl<R: BufRead + 'static> Reader for Csv<R> {
    fn fields(&self) -> Vec<Field> {
        self.names.iter().map(|name| Field::new(name, DataType::LargeUtf8, true)).collect()
    }

    fn read(mut self: Box<Self>, columns: Vec<usize>) -> Result<Decoder, Fault> {
        Ok(Box::new(iter::from_fn(move || self.read_part(&columns).transpose())))
    }
}

fn utf8(cell: &[u8], line: u64) -> Result<&str, Fault> {
    str::from_utf8(cell).map_err(|_| {
        Fault::Invalid(format!("line {line}: {} is not UTF-8; save the file as CSV in UTF-8", excerpt(cell)))
    })
}
