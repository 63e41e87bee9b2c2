//! The safetensors format. A tensor is used where it lies in the file, unless it must be widened or aligned.

use bytemuck::cast_slice;
use half::bf16;
use memmap2::Mmap;
use safetensors::{Dtype, SafeTensors};

use super::reader::damaged;
use super::select;
use super::source::Source;
use super::spool::Spool;
use crate::Table;
use crate::error::{Fault, excerpt};
use crate::table::{Scalar, Storage};

/// How much is copied at a time.
const STEP_BYTES: usize = 1 << 16;

pub fn read(source: Source, tensor: Option<&str>, may_map: bool) -> Result<Table, Fault> {
    let room = source.room;
    // SAFETY: the map is read-only, and outlives this function only where the caller has allowed that.
    let map = unsafe { Mmap::map(&source.into_file()?) }?;
    let (header_bytes, header) =
        SafeTensors::read_metadata(&map).map_err(|error| damaged("safetensors", error))?;
    let mut names = header.offset_keys();
    names.sort_unstable();
    let name = &names[select::array(&names, tensor, "tensor", "safetensors")?];
    let info = header.info(name).expect("the header has listed it");
    let refuse = |problem: String| Err(Fault::Invalid(format!("tensor {} {problem}", excerpt(name))));
    let (rows, columns) = match info.shape[..] {
        [rows] => (rows, 1),
        [rows, columns] if columns > 0 => (rows, columns),
        ref shape => return refuse(format!("has the shape {shape:?}; save it as (rows, columns)")),
    };
    let Some(scalar) = scalar(info.dtype) else {
        return refuse(format!("holds {}, which is not read; save it as float16 or float32", info.dtype));
    };
    let start = size_of::<u64>() + header_bytes;
    let span = start + info.data_offsets.0..start + info.data_offsets.1;
    let is_brain = info.dtype == Dtype::BF16;
    let storage = if may_map && !is_brain && span.start.is_multiple_of(scalar.size()) {
        Storage::Mapped(map, span)
    } else {
        let mut values = Spool::new(room);
        for step in map[span].chunks(STEP_BYTES) {
            if is_brain {
                let widen = |&bytes: &[u8; 2]| bf16::from_le_bytes(bytes).to_f32();
                values.push(cast_slice(&Vec::from_iter(step.as_chunks().0.iter().map(widen))))?;
            } else {
                values.push(step)?;
            }
        }
        values.finish()?
    };
    Ok(Table::of_rows(storage, scalar, rows, columns))
}

/// What values of a type are read as.
fn scalar(dtype: Dtype) -> Option<Scalar> {
    Some(match dtype {
        _ if cfg!(target_endian = "big") => return None,
        Dtype::BOOL => Scalar::Bool,
        Dtype::U8 => Scalar::U8,
        Dtype::U16 => Scalar::U16,
        Dtype::U32 => Scalar::U32,
        Dtype::U64 => Scalar::U64,
        Dtype::I8 => Scalar::I8,
        Dtype::I16 => Scalar::I16,
        Dtype::I32 => Scalar::I32,
        Dtype::I64 => Scalar::I64,
        Dtype::F16 => Scalar::F16,
        Dtype::BF16 | Dtype::F32 => Scalar::F32,
        Dtype::F64 => Scalar::F64,
        _ => return None,
    })
}
