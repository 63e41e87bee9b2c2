//! JSON: an object on each line, or an array of objects. The input is read twice, first to find its types.

mod build;
mod members;
mod rows;
mod scan;
mod survey;

use std::fs::File;
use std::io::Seek;
use std::iter;

use arrow_schema::extension::EXTENSION_TYPE_NAME_KEY;
use arrow_schema::{DataType, Field};

use super::encoding::Text;
use super::options::{Context, ReadOptions};
use super::reader::{Content, Decoded, Decoder, Origin, PART_BYTES, PART_ROWS, Reader};
use super::source::Source;
use crate::error::Fault;
use crate::lines::Lines;
use crate::logical;
use build::{Record, Tally};
use rows::Rows;
use scan::Scanner;
use survey::{Form, Survey};

pub struct Json {
    file: File,
    context: Context,
    columns: Vec<Column>,
    rows: u64,
}

struct Column {
    name: String,
    form: Form,
    /// What its first values hold, if it is text.
    content: Content,
}

impl Json {
    pub fn open(source: Source, context: &Context) -> Result<Self, Fault> {
        let file = source.into_file()?;
        let Survey { columns, rows } = Survey::of(rows_of(&file, context)?, &context.options)?;
        let column = |(name, column): (String, survey::Column)| Column {
            name,
            form: column.form(),
            content: column.content,
        };
        let columns: Vec<_> = iter::zip(columns.names, columns.values).map(column).collect();
        // The notes on its encoding have been given.
        let options = ReadOptions { note: None, guessed: None, ..context.options.clone() };
        Ok(Self { file, context: Context { options, ..context.clone() }, columns, rows })
    }

    fn read_part(&self, input: &mut Rows, columns: &[usize]) -> Result<Option<Decoded>, Fault> {
        let mut record = Record::default();
        columns.iter().map(|&at| &self.columns[at]).for_each(|column| record.add(&column.name, &column.form));
        let mut tally = Tally { nulls: &self.context.options.nulls, bytes: 0 };
        let (mut lines, mut rows) = (Lines::default(), 0);
        while rows < PART_ROWS
            && tally.bytes < PART_BYTES
            && let Some(row) = input.next()?
        {
            let mut scanner = Scanner::new(row.text);
            let pushed = scanner.token().and_then(|_| record.push(&mut scanner, rows, &mut tally));
            pushed.map_err(|flaw| row.fault(flaw))?;
            lines.push(rows, row.line);
            rows += 1;
        }
        Ok((rows > 0).then(|| Decoded { columns: record.finish(), rows, lines, values: Vec::new() }))
    }
}

fn rows_of(file: &File, context: &Context) -> Result<Rows, Fault> {
    let mut file = file.try_clone()?;
    file.rewind()?;
    let text = Text::new(Source::new(file, context.room())?, context)?;
    Ok(Rows::new(text))
}

impl Column {
    fn field(&self) -> Field {
        let text = Field::new(&self.name, DataType::LargeUtf8, true);
        match &self.form {
            Form::Text => text,
            Form::Typed(data_type) => text.with_data_type(data_type.clone()),
            Form::Raw => text.with_metadata([(EXTENSION_TYPE_NAME_KEY, logical::JSON)]),
        }
    }
}

impl Reader for Json {
    fn fields(&self) -> Vec<Field> {
        self.columns.iter().map(Column::field).collect()
    }

    fn rows(&self) -> Option<u64> {
        Some(self.rows)
    }

    fn origin(&self, column: usize) -> Origin {
        if matches!(self.columns[column].form, Form::Text) { Origin::Quoted } else { Origin::Typed }
    }

    fn contents(&self) -> Option<Vec<Content>> {
        let content = |column: &Column| match column.form {
            Form::Typed(_) => Content::of_field(&column.field()),
            Form::Text | Form::Raw => column.content,
        };
        Some(self.columns.iter().map(content).collect())
    }

    fn read(self: Box<Self>, columns: Vec<usize>, _: Vec<usize>) -> Result<Decoder, Fault> {
        let mut input = rows_of(&self.file, &self.context)?;
        Ok(Box::new(iter::from_fn(move || self.read_part(&mut input, &columns).transpose())))
    }
}
