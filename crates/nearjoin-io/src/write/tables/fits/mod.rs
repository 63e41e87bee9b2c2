//! Rows as a binary table of FITS.
//!
//! Its header comes first, and has the number of rows and the width of each text. So the rows wait in a temporary file.

mod column;

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::Schema;
use fitsio_pure::BLOCK_SIZE;
use fitsio_pure::header::{Card, serialize_header};
use fitsio_pure::value::Value::{self, Integer, Logical};

use super::{Encode, from_arrow};
use crate::{Output, SYSTEM};
use column::Column;

/// The standard's limit.
const MOST_COLUMNS: usize = 999;
/// About so many bytes of records are made at a time.
const RECORDS_BYTES: usize = 1 << 20;

pub struct Encoder {
    output: Output,
    columns: Vec<Column>,
    waiting: StreamWriter<BufWriter<File>>,
    rows: usize,
}

impl Encoder {
    pub fn new(output: Output, schema: &Schema) -> io::Result<Self> {
        if schema.fields().len() > MOST_COLUMNS {
            return Err(io::Error::other("FITS holds at most 999 columns; write a .parquet file"));
        }
        let columns = schema.fields().iter().map(|field| Column::new(field)).collect::<io::Result<_>>()?;
        let waiting = StreamWriter::try_new_buffered(tempfile::tempfile()?, schema).map_err(from_arrow)?;
        Ok(Self { output, columns, waiting, rows: 0 })
    }

    fn headers(&self, row_bytes: usize) -> io::Result<Vec<u8>> {
        let named = |cards: &[(&str, Value)]| {
            Vec::from_iter(cards.iter().map(|(key, value)| (key.to_string(), value.clone())))
        };
        let primary = named(&[
            ("SIMPLE", Logical(true)),
            ("BITPIX", Integer(8)),
            ("NAXIS", Integer(0)),
            ("EXTEND", Logical(true)),
        ]);
        let mut table = named(&[
            ("XTENSION", Value::String("BINTABLE".into())),
            ("BITPIX", Integer(8)),
            ("NAXIS", Integer(2)),
            ("NAXIS1", Integer(row_bytes as i64)),
            ("NAXIS2", Integer(self.rows as i64)),
            ("PCOUNT", Integer(0)),
            ("GCOUNT", Integer(1)),
            ("TFIELDS", Integer(self.columns.len() as i64)),
        ]);
        for (column, number) in self.columns.iter().zip(1..) {
            table.extend(column.cards()?.into_iter().map(|(key, value)| (format!("{key}{number}"), value)));
        }
        table.extend(self.frame());
        let serialize = |cards: Vec<(String, Value)>| {
            let cards =
                cards.into_iter().map(|(key, value)| Card::new(&key, value)).collect::<Result<Vec<_>, _>>();
            cards
                .and_then(|cards| serialize_header(&cards))
                .map_err(|error| io::Error::other(error.to_string()))
        };
        Ok([serialize(primary)?, serialize(table)?].concat())
    }

    /// The cards of the frame that a column named `ra` has.
    fn frame(&self) -> Vec<(String, Value)> {
        let own = self.columns.iter().find(|column| column.field.name().eq_ignore_ascii_case("ra"));
        let mut words =
            own.and_then(|own| own.field.metadata().get(SYSTEM)).into_iter().flat_map(|name| name.split(' '));
        let name = words.next().map(|name| ("RADESYS".into(), Value::String(name.into())));
        let equinox =
            words.next().and_then(|year| Some(("EQUINOX".into(), Value::Float(year.parse().ok()?))));
        name.into_iter().chain(equinox).collect()
    }
}

impl Encode for Encoder {
    fn write(&mut self, batch: &RecordBatch) -> io::Result<()> {
        self.columns
            .iter_mut()
            .zip(batch.columns())
            .try_for_each(|(column, array)| column.survey(array, self.rows))?;
        self.rows += batch.num_rows();
        self.waiting.write(batch).map_err(from_arrow)
    }

    fn finish(self: Box<Self>) -> io::Result<Output> {
        let row_bytes = self.columns.iter().map(Column::bytes).sum();
        let headers = self.headers(row_bytes)?;
        let Self { mut output, columns, waiting, rows } = *self;
        output.write_all(&headers)?;
        let (mut waiting, step) =
            (waiting.into_inner().map_err(from_arrow)?.into_inner()?, RECORDS_BYTES.div_ceil(row_bytes));
        waiting.rewind()?;
        for batch in StreamReader::try_new_buffered(waiting, None).map_err(from_arrow)? {
            let batch = batch.map_err(from_arrow)?;
            for start in (0..batch.num_rows()).step_by(step) {
                let part = batch.slice(start, step.min(batch.num_rows() - start));
                let (mut records, mut offset) = (vec![0; part.num_rows() * row_bytes], 0);
                for (column, array) in columns.iter().zip(part.columns()) {
                    let place = offset..offset + column.bytes();
                    offset = place.end;
                    column.encode(
                        array,
                        records.chunks_exact_mut(row_bytes).map(|record| &mut record[place.clone()]),
                    )?;
                }
                output.write_all(&records)?;
            }
        }
        output.write_all(&vec![0; (rows * row_bytes).next_multiple_of(BLOCK_SIZE) - rows * row_bytes])?;
        Ok(output)
    }
}
