//! The columns of a table as rows of bits.
//!
//! A row is the bits of its cells, one after another and the highest first, as `numpy.packbits` has them. If all are integers of one
//! size, so are the row's values. Hexadecimal text of 16 digits counts as a 64-bit integer.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::Decimal128Type;
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use nearjoin_io::{Content, Layout, Origin, Part, Table, Values, counted, excerpt, list_items, with_values};

use super::packed::{BitRows, Writer};
use super::spelling::{Spelling, ZerosAndOnes};
use crate::Result;
use crate::source::{Kind, Source};

const MISSING: &str = "the value is missing, and a row of bits cannot be skipped; remove the row";

/// How rows of bits are stored as integers. The two sides of a join must agree in it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Packing {
    /// The integers of a row.
    pub columns: usize,
    /// The bytes of each.
    pub width: usize,
}

impl Packing {
    /// That of a table, if it has rows of integers.
    pub(super) fn of(table: &Table) -> Option<Self> {
        let is_float = matches!(table.values(), Values::F16(_) | Values::F32(_) | Values::F64(_));
        let width = with_values!(table.values(), values => values.first().map(size_of_val))?;
        (!is_float).then_some(Self { columns: table.columns(), width })
    }
}

/// Appends one cell, or says what is wrong with it.
type Cells<'a> = Box<dyn Fn(usize, &mut Writer) -> Result<(), String> + 'a>;

/// Packs an array, if it has booleans.
pub fn of_flags(table: &Table) -> Option<BitRows> {
    let (flags, mut writer) = (table.flags()?, Writer::default());
    let [down, across] =
        if table.layout() == Layout::RowMajor { [table.columns(), 1] } else { [1, table.rows()] };
    for row in 0..table.rows() {
        (0..table.columns())
            .for_each(|column| writer.push((flags[row * down + column * across] != 0).into(), 1, 1));
        writer.end_row();
    }
    Some(writer.finish(table.rows(), table.columns()))
}

/// `part` has all rows of the columns.
pub fn of_columns(sources: &[Source], part: &Part) -> Result<BitRows> {
    let (writer, lengths) =
        written(sources, part, ZerosAndOnes::Usual { is_one_of_several: sources.len() > 1 })?;
    // Among columns of numbers, one that happens to have only zeros and ones has numbers too.
    let (writer, lengths) = match lengths.contains(&64) && lengths.iter().any(|&bits| bits < 64) {
        true => written(sources, part, ZerosAndOnes::As(Spelling::Decimal)).unwrap_or((writer, lengths)),
        false => (writer, lengths),
    };
    Ok(writer.finish(part.rows(), lengths.iter().sum()))
}

/// The same, if some reading of the cells gives rows that fit that packing.
pub fn packed_as(packing: Packing, sources: &[Source], part: &Part) -> Option<BitRows> {
    let usual = ZerosAndOnes::Usual { is_one_of_several: sources.len() > 1 };
    let others = [Spelling::Binary, Spelling::Hexadecimal, Spelling::Decimal].map(ZerosAndOnes::As);
    [usual].into_iter().chain(others).find_map(|simple| {
        let (writer, lengths) = written(sources, part, simple).ok()?;
        let bits = lengths.iter().sum::<usize>();
        (bits.div_ceil(8) == packing.columns * packing.width)
            .then(|| Writer { width: Some(packing.width), ..writer }.finish(part.rows(), bits))
    })
}

/// Refuses a name that reads like the cells below it, which have so many bits.
pub fn check_name(source: &Source, bits: usize) -> Result<()> {
    let mut writer = Writer::default();
    let is_cell =
        Spelling::Hexadecimal.write(source.field.name(), &mut writer).is_ok() && writer.bits == bits;
    if is_cell && bits > 8 && source.has_name && source.origin == Origin::Cell {
        return Err(source
            .refuse(None, "its name may be a header or a row; say which with --header 1 or --header none"));
    }
    Ok(())
}

/// All rows, and the bits of each column.
fn written(sources: &[Source], part: &Part, simple: ZerosAndOnes) -> Result<(Writer, Vec<usize>)> {
    let columns =
        Vec::from_iter(sources.iter().map(|source| cells(source, part.column(source.position), simple)));
    let (mut writer, mut lengths) = (Writer::default(), vec![None; sources.len()]);
    for row in 0..part.rows() {
        for ((source, cells), length) in sources.iter().zip(&columns).zip(&mut lengths) {
            let before = writer.bits;
            let checked = cells(row, &mut writer).and_then(|()| {
                match (writer.bits - before, *length.get_or_insert(writer.bits - before)) {
                    (0, _) => Err(MISSING.into()),
                    (own, first) if own == first => Ok(()),
                    (own, first) => Err(format!(
                        "it has {} and row 0 has {first}; give all rows one length, with any leading zeros",
                        counted(own, "bit")
                    )),
                }
            });
            let place = || {
                format!("row {row}{}", part.place(row).map(|line| format!(" ({line})")).unwrap_or_default())
            };
            checked.map_err(|reason| source.refuse(Some(place()), &reason))?;
        }
        writer.end_row();
    }
    Ok((writer, lengths.into_iter().flatten().collect()))
}

/// Those of one column, or of the items of its lists.
fn cells<'a>(source: &'a Source, array: &'a ArrayRef, simple: ZerosAndOnes) -> Cells<'a> {
    let list = move |items: &'a ArrayRef, span: Box<dyn Fn(usize) -> Range<usize> + 'a>| -> Cells<'a> {
        let items = cells(source, items, ZerosAndOnes::Usual { is_one_of_several: true });
        Box::new(move |row, writer| span(row).try_for_each(|item| items(item, writer)))
    };
    let bytes = |bytes: &[u8], writer: &mut Writer| {
        bytes.iter().for_each(|&byte| writer.push(byte.into(), 8, 1));
        Ok(())
    };
    let own: Cells<'a> = match array.data_type() {
        DataType::Boolean => Box::new(|row, writer| {
            writer.push(array.as_boolean().value(row).into(), 1, 1);
            Ok(())
        }),
        DataType::LargeBinary => {
            Box::new(move |row, writer| bytes(array.as_binary::<i64>().value(row), writer))
        }
        DataType::Binary => Box::new(move |row, writer| bytes(array.as_binary::<i32>().value(row), writer)),
        DataType::FixedSizeBinary(_) => {
            Box::new(move |row, writer| bytes(array.as_fixed_size_binary().value(row), writer))
        }
        DataType::LargeUtf8 => text(source, array, simple),
        DataType::Decimal128(_, 0) => Box::new(|row, writer| {
            let digits = array.as_primitive::<Decimal128Type>().value(row).to_string();
            Spelling::Decimal.write(&digits, writer).map_err(|reason| format!("{digits} {reason}"))
        }),
        DataType::List(_) => {
            let ends = array.as_list::<i32>().value_offsets();
            list(array.as_list::<i32>().values(), Box::new(|row| ends[row] as usize..ends[row + 1] as usize))
        }
        DataType::LargeList(_) => {
            let ends = array.as_list::<i64>().value_offsets();
            list(array.as_list::<i64>().values(), Box::new(|row| ends[row] as usize..ends[row + 1] as usize))
        }
        &DataType::FixedSizeList(_, length) => list(
            array.as_fixed_size_list().values(),
            Box::new(move |row| row * length as usize..(row + 1) * length as usize),
        ),
        data_type if data_type.is_integer() => {
            let (data, width) = (array.to_data(), data_type.primitive_width().unwrap_or(8));
            Box::new(move |row, writer| {
                let mut value = [0; 8];
                let start = if cfg!(target_endian = "little") { 0 } else { 8 - width };
                value[start..][..width]
                    .copy_from_slice(&data.buffers()[0][(data.offset() + row) * width..][..width]);
                writer.push(u64::from_ne_bytes(value), 8 * width, width);
                Ok(())
            })
        }
        data_type => {
            let kind = match data_type {
                DataType::Struct(_) => "an object".into(),
                _ if data_type.is_floating() => "a float".into(),
                _ => format!("of the type {data_type}"),
            };
            Box::new(move |_, _| {
                Err(format!(
                    "the value is {kind}, and this metric compares bits; give integers, booleans, bytes or hexadecimal text"
                ))
            })
        }
    };
    let nulls = array.logical_nulls();
    Box::new(move |row, writer| {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            Err(MISSING.into())
        } else {
            own(row, writer)
        }
    })
}

fn text<'a>(source: &'a Source, array: &'a ArrayRef, simple: ZerosAndOnes) -> Cells<'a> {
    let text = array.as_string::<i64>();
    let write = |spelling: Spelling, cell: &str, writer: &mut Writer| {
        spelling.write(cell.trim_ascii(), writer).map_err(|reason| format!("{} {reason}", excerpt(cell)))
    };
    if source.content == Content::List {
        let item = move |item: &str, writer: &mut Writer| {
            write(
                if crate::cells::truth(item).is_some() { Spelling::Flags } else { Spelling::Decimal },
                item,
                writer,
            )
        };
        return Box::new(move |row, writer| match list_items(text.value(row)) {
            Some(mut items) => items.try_for_each(|own| item(own, writer)),
            None => Err(format!("{} is no list, as the first cell is; correct it", excerpt(text.value(row)))),
        });
    }
    let spelling = match source.kind() {
        Some(Kind::ExactNumber) => Spelling::Decimal,
        _ => {
            Spelling::of(|| text.iter().flatten().map(str::trim_ascii), source.origin == Origin::Cell, simple)
        }
    };
    Box::new(move |row, writer| write(spelling, text.value(row), writer))
}
