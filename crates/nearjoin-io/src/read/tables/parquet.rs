//! Parquet, a page of each chosen column at a time.

use std::fs::File;
use std::iter;

use arrow_schema::Field;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::{Decoder, PART_BYTES, PART_ROWS, Reader};
use crate::error::Fault;
use crate::read::options::Context;

pub struct Parquet(ParquetRecordBatchReaderBuilder<File>);

impl Parquet {
    pub fn open(file: File, _: &Context) -> Result<Self, Fault> {
        ParquetRecordBatchReaderBuilder::try_new(file).map(Self).map_err(damaged)
    }

    fn stated_rows(&self) -> u64 {
        self.0
            .metadata()
            .row_groups()
            .iter()
            .map(|group| group.num_rows() as u64)
            .fold(0, u64::saturating_add)
    }

    /// The number of rows that take about [`PART_BYTES`] when decoded.
    fn part_rows(&self, mask: &ProjectionMask) -> usize {
        let groups = self.0.metadata().row_groups().iter();
        let chunks = groups.flat_map(|group| group.columns().iter().enumerate());
        let bytes = chunks.filter(|&(leaf, _)| mask.leaf_included(leaf)).map(|(_, chunk)| {
            let text = chunk.unencoded_byte_array_data_bytes().unwrap_or(chunk.uncompressed_size());
            text as f64 + 8.0 * chunk.num_values() as f64
        });
        let rows = PART_BYTES as f64 * self.stated_rows() as f64 / bytes.sum::<f64>();
        (rows as usize).clamp(64, PART_ROWS)
    }
}

impl Reader for Parquet {
    fn fields(&self) -> Vec<Field> {
        self.0.schema().fields().iter().map(|field| field.as_ref().clone()).collect()
    }

    fn rows(&self) -> Option<u64> {
        Some(self.stated_rows())
    }

    fn read(self: Box<Self>, columns: Vec<usize>, _: Vec<usize>) -> Result<Decoder, Fault> {
        let mask = ProjectionMask::roots(self.0.parquet_schema(), columns);
        let (part_rows, stated) = (self.part_rows(&mask), self.stated_rows());
        let mut batches = self.0.with_projection(mask).with_batch_size(part_rows).build().map_err(damaged)?;
        let mut found = 0;
        Ok(Box::new(iter::from_fn(move || match batches.next() {
            Some(Ok(batch)) => {
                found += batch.num_rows() as u64;
                Some(Ok(batch.into()))
            }
            Some(Err(error)) => Some(Err(damaged(error))),
            None if found == stated => None,
            None => Some(Err(damaged(format!("it states {stated} rows and holds {found}")))),
        })))
    }
}

fn damaged(reason: impl std::fmt::Display) -> Fault {
    super::damaged("Parquet", reason)
}
