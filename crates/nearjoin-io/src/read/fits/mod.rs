//! The binary tables of FITS. The library reads the headers, and the rows are records of one length.

mod column;
mod headers;

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use arrow_schema::{Field, Schema};
use fitsio_pure::bintable::parse_binary_table_columns;
use fitsio_pure::hdu::{Hdu, HduInfo};
use fitsio_pure::value::Value;

use super::conventions::Conventions;
use super::reader::{Decoded, Decoder, PART_ROWS, Reader, damaged};
use super::select;
use crate::error::Fault;
use crate::lines::Lines;
use column::Column;

/// The standard's limit.
const MOST_COLUMNS: usize = 999;
/// Records of about so many bytes stay in the cache while each column is taken from them.
const RECORDS_BYTES: usize = 1 << 20;

pub struct Fits {
    /// At the first row.
    file: File,
    rows: usize,
    row_bytes: usize,
    columns: Vec<Column>,
    conventions: Conventions,
}

impl Fits {
    /// `extension` is a table's name or its number. It is needed if there are several.
    pub fn open(mut file: File, extension: Option<&str>) -> Result<Self, Fault> {
        let all = headers::read(&mut file)?;
        let hdu = choose(&all, extension)?;
        let HduInfo::BinaryTable {
            naxis1: row_bytes @ 1..,
            naxis2: rows,
            tfields: fields @ ..=MOST_COLUMNS,
            ..
        } = hdu.info
        else {
            return Err(damaged("FITS", "a table has from 1 to 999 columns"));
        };
        if value(hdu, "ZTABLE") == Some(&Value::Logical(true)) {
            return Err(Fault::Invalid("the table is compressed in tiles; unpack it with funpack".into()));
        }
        let described = parse_binary_table_columns(&headers::with_plain_forms(hdu), fields)
            .map_err(|error| damaged("FITS", error))?;
        let (mut columns, mut offset) = (Vec::new(), 0usize);
        for (own, number) in described.into_iter().zip(1..) {
            let width = own.byte_width;
            columns.push(Column::new(hdu, number, own, offset)?);
            offset = offset.saturating_add(width);
        }
        if offset != row_bytes || row_bytes.checked_mul(rows).is_none_or(|bytes| bytes > hdu.data_len) {
            return Err(damaged("FITS", "the columns do not add up to the table's size"));
        }
        file.seek(SeekFrom::Start(hdu.data_start as u64))?;
        // astropy may write a mask beside a column, as it does in Parquet.
        let schema = Schema::new(Vec::from_iter(columns.iter().map(|column| column.field.clone())));
        let conventions = Conventions::described(&schema, Some(""), None);
        Ok(Self { file, rows, row_bytes, columns, conventions })
    }
}

fn choose<'a>(all: &'a [Hdu], extension: Option<&str>) -> Result<&'a Hdu, Fault> {
    let tables =
        Vec::from_iter((0..all.len()).filter(|&at| matches!(all[at].info, HduInfo::BinaryTable { .. })));
    if tables.is_empty() {
        return Err(Fault::Invalid("the file has no binary table; write the table as a BINTABLE".into()));
    }
    if let Some(number) =
        extension.and_then(|text| text.parse().ok()).filter(|number| tables.contains(number))
    {
        return Ok(&all[number]);
    }
    // A table goes by its number unless its name tells it from the others.
    let name = |at: usize| text(&all[at], "EXTNAME").map(str::to_uppercase);
    let is_unique = |own: &String| tables.iter().filter(|&&at| name(at).as_ref() == Some(own)).count() == 1;
    let names = Vec::from_iter(tables.iter().map(|&at| name(at).filter(is_unique).unwrap_or(at.to_string())));
    Ok(&all[tables[select::array(&names, extension.map(str::to_uppercase).as_deref(), "table", "fits")?]])
}

fn value<'a>(hdu: &'a Hdu, keyword: &str) -> Option<&'a Value> {
    hdu.cards.iter().find(|card| card.keyword_str() == keyword)?.value.as_ref()
}

fn text<'a>(hdu: &'a Hdu, keyword: &str) -> Option<&'a str> {
    let Value::String(text) = value(hdu, keyword)? else { return None };
    Some(text.trim()).filter(|text| !text.is_empty())
}

impl Reader for Fits {
    fn fields(&self) -> Vec<Field> {
        self.conventions.fields.clone()
    }

    fn rows(&self) -> Option<u64> {
        Some(self.rows as u64)
    }

    fn read(self: Box<Self>, wanted: Vec<usize>, _: Vec<usize>) -> Result<Decoder, Fault> {
        let Self { mut file, rows: all, row_bytes, columns, conventions } = *self;
        let stored = conventions.stored(&wanted);
        let (step, mut records) = ((RECORDS_BYTES / row_bytes).clamp(1, PART_ROWS), Vec::new());
        let parts = (0..all).step_by(step).map(move |first| {
            let rows = step.min(all - first);
            records.resize(rows * row_bytes, 0);
            file.read_exact(&mut records)?;
            let decode = |&at: &usize| columns[at].decode(records.chunks_exact(row_bytes), first);
            let columns = stored.iter().map(decode).collect::<Result<_, _>>()?;
            Ok(Decoded { columns, rows, lines: Lines::default(), values: Vec::new() })
        });
        Ok(conventions.apply(&wanted, 0, Box::new(parts)))
    }
}
