//! Parquet, a page of each chosen column at a time.

mod decode;
mod file;
mod int96;
mod types;

use std::collections::HashMap;
use std::fs::File;

use arrow_schema::Field;

use super::conventions::Conventions;
use super::options::Context;
use super::reader::{Decoder, Reader};
use crate::error::Fault;
use decode::Means;
use file::SharedFile;
use types::Footer;

pub const MAGIC: &[u8] = b"PAR1\x15";

pub struct Parquet {
    file: SharedFile,
    footer: Footer,
    conventions: Conventions,
    means: Means,
    first_row: u64,
}

impl Parquet {
    pub fn open(file: File, context: &Context) -> Result<Self, Fault> {
        let file = SharedFile::new(file)?;
        let footer = Footer::read(&file)?;
        let conventions = Conventions::of(&footer.schema, Some(footer.rows()));
        Ok(Self {
            file,
            footer,
            conventions,
            means: Means::of(context),
            first_row: context.options.first_row,
        })
    }
}

impl Reader for Parquet {
    fn fields(&self) -> Vec<Field> {
        self.conventions.fields.clone()
    }

    fn rows(&self) -> Option<u64> {
        Some(self.footer.rows())
    }

    fn metadata(&self) -> HashMap<String, String> {
        self.footer.schema.metadata().into()
    }

    fn read(self: Box<Self>, columns: Vec<usize>, _: Vec<usize>) -> Result<Decoder, Fault> {
        let stored = self.conventions.stored(&columns);
        self.footer.check(&stored)?;
        let decoder = decode::start(self.file, self.footer, &stored, self.first_row, self.means)?;
        Ok(self.conventions.apply(&columns, self.first_row, decoder))
    }
}

fn damaged(reason: impl std::fmt::Display) -> Fault {
    super::reader::damaged("Parquet", reason)
}
