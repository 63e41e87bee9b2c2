//! From the one layout in which a kind of value is read, back to that of its input.

use std::collections::HashMap;
use std::slice;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::*;
use arrow_buffer::{ArrowNativeType, OffsetBuffer};
use arrow_schema::{ArrowError, DataType};
use arrow_select::concat::concat;
use nearjoin_io::{plain, take, to_text};

use crate::Result;
use crate::source::Source;

/// Whether [`layout`] turns the one type into the other.
pub fn is_layout_of(stored: &DataType, read: &DataType) -> bool {
    use DataType::*;
    matches!((stored, read), (Utf8 | Utf8View, LargeUtf8) | (Binary | BinaryView, LargeBinary))
}

pub fn layout(values: ArrayRef, stored: &DataType) -> Result<ArrayRef> {
    Ok(match (values.data_type(), stored) {
        (DataType::LargeUtf8, DataType::Utf8) => narrow::<_, Utf8Type>(values.as_string())?,
        (DataType::LargeBinary, DataType::Binary) => narrow::<_, BinaryType>(values.as_binary())?,
        (DataType::LargeUtf8, DataType::Utf8View) => {
            Arc::new(StringViewArray::from(values.as_string::<i64>()))
        }
        (DataType::LargeBinary, DataType::BinaryView) => {
            Arc::new(BinaryViewArray::from(values.as_binary::<i64>()))
        }
        _ => values,
    })
}

/// Copies the offsets and shares the bytes.
fn narrow<Wide, Narrow>(wide: &GenericByteArray<Wide>) -> Result<ArrayRef>
where
    Wide: ByteArrayType<Offset = i64>,
    Narrow: ByteArrayType<Offset = i32, Native = Wide::Native>,
{
    let offsets = wide.value_offsets();
    let (start, length) = (offsets[0], (offsets[wide.len()] - offsets[0]) as usize);
    i32::try_from(length).map_err(|_| ArrowError::OffsetOverflowError(length))?;
    let bytes = wide.values().slice_with_length(start as usize, length);
    let offsets = offsets.iter().map(|&offset| (offset - start) as i32).collect();
    // SAFETY: these are the values of a valid array of the same kind, and the offsets fit.
    Ok(Arc::new(unsafe {
        GenericByteArray::<Narrow>::new_unchecked(
            OffsetBuffer::new_unchecked(offsets),
            bytes,
            wide.nulls().cloned(),
        )
    }))
}

/// The whole dictionary of a column, in its order and with the values that no row has.
pub struct Categories {
    values: ArrayRef,
    index: DataType,
    /// By the text of each value.
    codes: HashMap<Box<str>, usize>,
}

/// The values of the dictionaries that have been seen so far.
#[derive(Default)]
struct Seen {
    codes: HashMap<Box<str>, usize>,
    pieces: Vec<ArrayRef>,
    last: Option<ArrayRef>,
    /// Whether some had no text, or another type than the first.
    is_spoilt: bool,
}

impl Seen {
    fn add(&mut self, column: &ArrayRef) -> Result<()> {
        let values = column.as_any_dictionary_opt().map_or(column, |coded| coded.values());
        if self.last.replace(values.clone()).is_some_and(|last| last.to_data().ptr_eq(&values.to_data())) {
            return Ok(());
        }
        let values = plain(values.clone())?;
        let is_alike = self.pieces.first().is_none_or(|first| first.data_type() == values.data_type());
        let Some(text) = to_text(&values).filter(|_| is_alike && !values.data_type().is_nested()) else {
            self.is_spoilt = true;
            return Ok(());
        };
        let codes = &mut self.codes;
        let mut is_new =
            |text: &str| !codes.contains_key(text) && codes.insert(Box::from(text), codes.len()).is_none();
        let rows = (0..).zip(&text).filter(|(_, text)| text.is_some_and(&mut is_new)).map(|(row, _)| row);
        self.pieces.push(take(&values, &UInt32Array::from_iter_values(rows))?);
        Ok(())
    }

    fn finish(self, stored: &DataType) -> Result<Option<Categories>> {
        let (DataType::Dictionary(index, stored), false) = (stored, self.is_spoilt) else { return Ok(None) };
        let values = layout(concat(&self.pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>())?, stored)?;
        let bits = 8 * index.primitive_width().unwrap_or(8) as u32 - u32::from(index.is_signed_integer());
        let fits = (values.len().saturating_sub(1) as u128) >> bits == 0;
        let index = if fits { index.as_ref().clone() } else { DataType::Int32 };
        Ok(Some(Categories { values, index, codes: self.codes }))
    }
}

/// The categories of each dictionary inside a column of lists, structs or the like, depth first. Gathering rows from several
/// parts would otherwise repeat and reorder them, and give each batch its own.
pub struct InnerCategories(Vec<Option<Categories>>);

impl InnerCategories {
    /// `None` if it has no such dictionary.
    pub fn read(source: &Source) -> Result<Option<Self>> {
        let empty = dictionaries(&new_empty_array(source.field.data_type()));
        if empty.is_empty() {
            return Ok(None);
        }
        let mut seen: Vec<Seen> = empty.iter().map(|_| Seen::default()).collect();
        let mut add =
            |arrays: &[ArrayRef]| seen.iter_mut().zip(arrays).try_for_each(|(seen, own)| seen.add(own));
        add(&empty)?;
        for part in source.read()? {
            add(&dictionaries(part?.column(source.position)))?;
        }
        let finish = |(seen, own): (Seen, &ArrayRef)| {
            Ok(seen.finish(own.data_type())?.filter(|categories| categories.data_type() == *own.data_type()))
        };
        Ok(Some(Self(seen.into_iter().zip(&empty).map(finish).collect::<Result<_>>()?)))
    }

    pub fn encode(&self, values: &ArrayRef) -> Result<ArrayRef> {
        recode(values, &mut self.0.iter())
    }
}

fn dictionaries(array: &ArrayRef) -> Vec<ArrayRef> {
    if array.as_any_dictionary_opt().is_some() {
        return vec![array.clone()];
    }
    array.to_data().child_data().iter().flat_map(|child| dictionaries(&make_array(child.clone()))).collect()
}

fn recode(array: &ArrayRef, remaining: &mut slice::Iter<'_, Option<Categories>>) -> Result<ArrayRef> {
    if array.as_any_dictionary_opt().is_some() {
        return match remaining.next() {
            Some(Some(categories)) => categories.encode(&plain(array.clone())?),
            _ => Ok(array.clone()),
        };
    }
    if !array.data_type().is_nested() {
        return Ok(array.clone());
    }
    let data = array.to_data();
    let children = data.child_data().iter().map(|child| recode(&make_array(child.clone()), remaining));
    let children = children.map(|child| Ok(child?.to_data())).collect::<Result<_>>()?;
    Ok(make_array(data.into_builder().child_data(children).build()?))
}

impl Categories {
    /// Of columns of one stored type. `None` unless that is a dictionary of single values.
    pub fn read<'a>(sources: impl Iterator<Item = &'a Source>) -> Result<Option<Self>> {
        let (mut seen, mut stored) = (Seen::default(), &DataType::Null);
        for source in sources {
            stored = source.stored.data_type();
            if !matches!(stored, DataType::Dictionary(..)) || source.kind().is_none() {
                return Ok(None);
            }
            seen.add(&new_empty_array(source.field.data_type()))?;
            for part in source.input.open()?.read_stored(&[source.position])? {
                seen.add(part?.column(source.position))?;
            }
        }
        seen.finish(stored)
    }

    pub fn data_type(&self) -> DataType {
        DataType::Dictionary(self.index.clone().into(), self.values.data_type().clone().into())
    }

    /// Where each value is among them.
    pub fn codes(&self, values: &ArrayRef) -> UInt64Array {
        let text =
            values.as_string_opt::<i64>().cloned().or_else(|| to_text(values)).expect("they have text");
        text.iter().map(|text| Some(*self.codes.get(text?)? as u64)).collect()
    }

    pub fn encode(&self, values: &ArrayRef) -> Result<ArrayRef> {
        fn coded<K: ArrowDictionaryKeyType>(codes: &UInt64Array, values: &ArrayRef) -> Result<ArrayRef> {
            let codes = codes.unary::<_, K>(|code| K::Native::usize_as(code as usize));
            Ok(Arc::new(DictionaryArray::try_new(codes, values.clone())?))
        }
        let coded = match self.index {
            DataType::Int8 => coded::<Int8Type>,
            DataType::Int16 => coded::<Int16Type>,
            DataType::Int32 => coded::<Int32Type>,
            DataType::UInt8 => coded::<UInt8Type>,
            DataType::UInt16 => coded::<UInt16Type>,
            DataType::UInt32 => coded::<UInt32Type>,
            DataType::UInt64 => coded::<UInt64Type>,
            _ => coded::<Int64Type>,
        };
        coded(&self.codes(values), &self.values)
    }
}
