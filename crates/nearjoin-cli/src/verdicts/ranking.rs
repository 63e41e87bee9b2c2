//! The column of `--prefer`, as values that sort in the way that its cells read.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int64Array, LargeStringArray, UInt64Array};
use nearjoin_io::{Part, TableFile, to_text};

use crate::equi::columns::{NULL_REMEDY, Source, excerpt};
use crate::equi::keys::Kind;
use crate::equi::values::Values;
use crate::failure::{Failure, Result};

pub fn find(files: [&TableFile; 2], name: &str) -> Result<Source> {
    let source = super::source(files, name, "--prefer")?;
    match Kind::of(source.field.data_type(), source.is_csv) {
        Some(_) => Ok(source),
        None => Err(Failure::BadInput(format!(
            "--prefer: {} has no order; choose a column of numbers, text or times",
            source.describe()
        ))),
    }
}

/// A column of CSV is numbers if any cell is one, since a stray word would otherwise put 9 above 10 unnoticed.
pub fn values(source: &Source, part: &Part) -> Result<Values> {
    let array = part.column(source.position);
    if !source.is_csv && !array.data_type().is_decimal() {
        return Ok(Values::new(array));
    }
    let text = to_text(array).expect("text and numbers can be printed");
    let float = |cell: &str| source.number(cell).parse::<f64>().ok();
    let numbers = parse::<_, Int64Array>(&text, |cell| cell.parse::<i64>().ok())
        .or_else(|| parse::<_, UInt64Array>(&text, |cell| cell.parse::<u64>().ok()))
        .or_else(|| parse::<_, Float64Array>(&text, float));
    if let Some(numbers) = numbers {
        return Ok(Values::new(&numbers));
    }
    // "Nan" and "Infinity" may be names.
    if !text.iter().flatten().any(|cell| float(cell).is_some_and(f64::is_finite)) {
        return Ok(Values::new(array));
    }
    let is_word = |cell: Option<&str>| cell.is_some_and(|cell| float(cell).is_none());
    let row = text.iter().position(is_word).unwrap_or_default();
    let reason = format!(
        "{} is not a number, as other values of --prefer are; {NULL_REMEDY}",
        excerpt(text.value(row))
    );
    Err(source.refuse(part.place(row), &reason))
}

/// `None` unless every cell that is not null can be read.
fn parse<T, A: FromIterator<Option<T>> + arrow_array::Array + 'static>(
    text: &LargeStringArray,
    read: impl Fn(&str) -> Option<T>,
) -> Option<ArrayRef> {
    let cells = text.iter().map(|cell| cell.map_or(Some(None), |cell| read(cell.trim_ascii()).map(Some)));
    Some(Arc::new(cells.collect::<Option<A>>()?))
}
