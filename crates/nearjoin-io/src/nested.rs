//! The leaves of nested types, in the order in which Parquet stores them as columns.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, OffsetSizeTrait, make_array};
use arrow_schema::{ArrowError, DataType, Field, FieldRef};
use parquet::errors::ParquetError;
use parquet::schema::types::{Type, TypePtr};

/// The type of the values of a dictionary or of runs. Any other type is its own.
pub fn value_type(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => value_type(values),
        DataType::RunEndEncoded(_, values) => value_type(values.data_type()),
        other => other,
    }
}

/// The field with each of its leaves replaced. A dictionary or runs of simple values are a leaf.
pub fn map_leaves(field: &Field, leaf: &mut dyn FnMut(&Field) -> Field) -> Field {
    use DataType::*;
    let mut child = |child: &FieldRef| Arc::new(map_leaves(child, leaf));
    field.clone().with_data_type(match field.data_type() {
        Struct(fields) => Struct(fields.iter().map(child).collect()),
        List(item) => List(child(item)),
        LargeList(item) => LargeList(child(item)),
        ListView(item) => ListView(child(item)),
        LargeListView(item) => LargeListView(child(item)),
        FixedSizeList(item, size) => FixedSizeList(child(item), *size),
        Map(entries, sorted) => Map(child(entries), *sorted),
        RunEndEncoded(ends, values) if values.data_type().is_nested() => {
            RunEndEncoded(ends.clone(), child(values))
        }
        Dictionary(keys, values) if values.is_nested() => {
            let values = child(&Field::new("", values.as_ref().clone(), true).into());
            Dictionary(keys.clone(), values.data_type().clone().into())
        }
        _ => return leaf(field),
    })
}

pub fn leaves(field: &Field) -> Vec<Field> {
    let mut leaves = Vec::new();
    map_leaves(field, &mut |leaf| {
        leaves.push(leaf.clone());
        leaf.clone()
    });
    leaves
}

/// The arrays of the leaves, with any items that no row has.
pub fn leaf_arrays(array: &ArrayRef) -> Vec<ArrayRef> {
    if !value_type(array.data_type()).is_nested() {
        return vec![array.clone()];
    }
    let run_ends = usize::from(matches!(array.data_type(), DataType::RunEndEncoded(..)));
    array.to_data().child_data()[run_ends..]
        .iter()
        .flat_map(|child| leaf_arrays(&make_array(child.clone())))
        .collect()
}

/// The Parquet type with each of its leaves replaced.
pub fn map_parquet_leaves(
    stored: &TypePtr,
    leaf: &mut dyn FnMut(&TypePtr) -> Result<TypePtr, ParquetError>,
) -> Result<TypePtr, ParquetError> {
    let Type::GroupType { basic_info, fields } = stored.as_ref() else { return leaf(stored) };
    let fields = fields.iter().map(|field| map_parquet_leaves(field, leaf)).collect::<Result<_, _>>()?;
    Ok(Arc::new(Type::GroupType { basic_info: basic_info.clone(), fields }))
}

/// The array in a type that is nested as its own is. `convert` gets the simple values whose type differs.
pub fn retype(
    array: &ArrayRef,
    wanted: &DataType,
    convert: &dyn Fn(&ArrayRef) -> Result<ArrayRef, ArrowError>,
) -> Result<ArrayRef, ArrowError> {
    use DataType::*;
    let types = match wanted {
        _ if array.data_type() == wanted => return Ok(array.clone()),
        Struct(fields) => fields.iter().map(|field| field.data_type()).collect(),
        List(item) | LargeList(item) | ListView(item) | LargeListView(item) => vec![item.data_type()],
        FixedSizeList(item, _) | Map(item, _) => vec![item.data_type()],
        RunEndEncoded(ends, values) => vec![ends.data_type(), values.data_type()],
        Dictionary(_, values) => vec![values.as_ref()],
        _ => return convert(array),
    };
    let data = array.to_data();
    let children = data.child_data().iter().zip(types);
    let children =
        children.map(|(child, wanted)| Ok(retype(&make_array(child.clone()), wanted, convert)?.to_data()));
    let children = children.collect::<Result<_, ArrowError>>()?;
    data.into_builder().data_type(wanted.clone()).child_data(children).build().map(make_array)
}

/// About the bytes of the rows' values, as if each row had its own copy of any that are shared.
pub fn weight(array: &dyn Array) -> usize {
    fn spanned<O: OffsetSizeTrait>(offsets: &[O], items: &dyn Array) -> usize {
        let (start, end) = (offsets[0].as_usize(), offsets[offsets.len() - 1].as_usize());
        size_of_val(offsets) + weight(&items.slice(start, end - start))
    }
    let rows = array.len();
    match array.data_type() {
        DataType::Utf8View => 16 * rows + array.as_string_view().total_buffer_bytes_used(),
        DataType::BinaryView => 16 * rows + array.as_binary_view().total_buffer_bytes_used(),
        DataType::Struct(_) => array.as_struct().columns().iter().map(|column| weight(column)).sum(),
        DataType::List(_) => spanned(array.as_list::<i32>().value_offsets(), array.as_list::<i32>().values()),
        DataType::LargeList(_) => {
            spanned(array.as_list::<i64>().value_offsets(), array.as_list::<i64>().values())
        }
        DataType::Map(..) => spanned(array.as_map().value_offsets(), array.as_map().entries()),
        DataType::FixedSizeList(..) => weight(array.as_fixed_size_list().values()),
        DataType::Dictionary(..) => {
            let values = array.as_any_dictionary().values();
            rows * weight(values).div_ceil(values.len().max(1))
        }
        _ => array.to_data().get_slice_memory_size().unwrap_or(0).max(rows),
    }
}
