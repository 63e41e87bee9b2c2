//! Input: recognises a file by its first bytes, or failing that its name, and hands it to the reader for its format.

mod astropy;
mod csv;
mod encoding;
mod files;
mod input;
mod memory;
mod npy;
mod npz;
mod options;
mod pipe;
mod points;
mod select;
mod source;
mod spool;
mod store;
mod tables;
mod vecs;
mod xlsx;

use crate::error::Fault;
use crate::table::Scalar;
use encoding::Text;
pub use files::{input_files, partitions};
pub use input::Input;
pub use memory::Matrix;
use options::Context;
pub use options::{Header, InputFormat, ReadOptions};
pub use points::list_items;
pub use select::{find_column, fold, list};
use source::Source;
pub use store::Store;
use tables::array::Array;
use tables::{ARROW_MAGIC, ARROW_STREAM_MAGIC, PARQUET_MAGIC, Reader, ipc, json, parquet};
pub use tables::{Content, Origin, Part, Parts, TableFile, plain};

/// The first bytes of formats that would otherwise be taken for garbled CSV.
const UNSUPPORTED: [(&[u8], &str); 7] = [
    (b"\x89HDF", "HDF5"),
    (b"\xd0\xcf\x11\xe0", "an old or encrypted Excel workbook"),
    (b"\xfd7zXZ", "compressed with xz"),
    (b"BZh91AY", "compressed with bzip2"),
    (b"\xff\xfe\0\0", "UTF-32 text"),
    (source::GZIP_MAGIC, "compressed twice"),
    (source::ZSTD_MAGIC, "compressed twice"),
];

/// The key of a field's metadata that names the unit of its values, such as `km`.
pub const UNIT: &str = "unit";

/// `array` names a member of a .npz file.
fn recognise(source: Source, context: &Context, array: Option<&str>) -> Result<Box<dyn Reader>, Fault> {
    let starts = |magic| source.start().starts_with(magic);
    Ok(if npz::MAGICS.into_iter().any(starts) {
        // The list of members is at the end, and a stream cannot go back from there.
        let file = source.into_file()?;
        if xlsx::is_workbook(&file) {
            Box::new(xlsx::open(file, context)?)
        } else {
            Box::new(Array(npz::read(file, array, context.room())?))
        }
    } else if starts(PARQUET_MAGIC) {
        Box::new(parquet::Parquet::open(source.into_file()?, context)?)
    } else if starts(ARROW_MAGIC) {
        Box::new(ipc::Ipc::open_file(source.into_file()?)?)
    } else if starts(npy::MAGIC) && array.is_none() {
        Box::new(Array(npy::read(source, !context.options.never_map)?))
    } else {
        return recognise_unsigned(source, context);
    })
}

fn recognise_unsigned(source: Source, context: &Context) -> Result<Box<dyn Reader>, Fault> {
    let extension = files::extension(&context.path);
    let format = context.options.format.or(InputFormat::from_extension(&extension));
    let scalar = match format {
        Some(InputFormat::Fvecs) => Scalar::F32,
        Some(InputFormat::Bvecs) => Scalar::U8,
        Some(InputFormat::Ivecs) => Scalar::I32,
        _ if source.start().starts_with(ARROW_STREAM_MAGIC) => {
            return Ok(Box::new(ipc::Ipc::open_stream(source)?));
        }
        _ => {
            check_is_text(source.start(), &extension, context)?;
            let mut visible = source.start().iter().filter(|byte| byte.is_ascii_graphic());
            let is_json = matches!(
                (visible.next(), visible.next(), visible.next()),
                (Some(b'{'), Some(b'"'), _) | (Some(b'['), Some(b'{'), Some(b'"'))
            );
            return Ok(
                if format.map_or(is_json || extension == "json", |format| format == InputFormat::JsonLines) {
                    Box::new(json::Json::open(source, context)?)
                } else {
                    let progress = source.progress.clone();
                    Box::new(csv::Csv::open(Text::new(source, context)?, &progress, context)?)
                },
            );
        }
    };
    Ok(Box::new(Array(vecs::read(source, scalar)?)))
}

/// Refuses what would be taken for garbled CSV.
fn check_is_text(start: &[u8], extension: &str, context: &Context) -> Result<(), Fault> {
    let is_wide = encoding::detect(start).is_some() || context.options.encoding.is_some();
    Err(Fault::Invalid(match UNSUPPORTED.iter().find(|(magic, _)| start.starts_with(magic)) {
        Some((_, what)) => format!("the file is {what}; save it as CSV in UTF-8, Parquet, .xlsx or .npy"),
        None if context.options.format.is_none()
            && ["parquet", "arrow", "arrows", "feather", "npy", "npz", "xlsx"].contains(&extension) =>
        {
            let writer = match extension {
                "npy" => "with numpy.save",
                "npz" => "with numpy.savez",
                _ => "again",
            };
            format!(
                "the file does not start like a .{extension} file; write it {writer} or, if it is CSV, \
                 give --format csv"
            )
        }
        None if start.contains(&0) && !is_wide => {
            "the file is in an unknown binary format; save it as CSV, Parquet or .npy or, if it is .fvecs, .bvecs or \
             .ivecs, say so with its extension or with --format"
                .into()
        }
        None => return Ok(()),
    }))
}
