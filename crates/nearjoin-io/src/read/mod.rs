//! Input: recognises a file by its first bytes, or failing that its name, and hands it to the reader for its format.

mod archive;
mod array;
mod astropy;
mod cell;
mod concat;
mod conventions;
mod csv;
mod encoding;
mod files;
#[cfg(feature = "fits")]
mod fits;
mod geometry;
pub(crate) mod guard;
mod input;
mod ipc;
mod json;
#[cfg(feature = "las")]
mod las;
mod memory;
mod npy;
mod npz;
mod optional;
mod options;
mod parquet;
mod pipe;
mod plain;
#[cfg(feature = "ply")]
mod ply;
mod points;
mod reader;
#[cfg(feature = "safetensors")]
mod safetensors;
mod saved_dataset;
mod select;
#[cfg(any(feature = "fits", feature = "votable"))]
mod sky;
mod source;
mod spool;
mod store;
mod tables;
mod vecs;
#[cfg(feature = "votable")]
mod votable;
mod xlsx;
mod xyz;

use crate::error::Fault;
use crate::table::Scalar;
use archive::Archive;
use array::Array;
use encoding::Text;
pub use files::{input_files, partitions};
pub use geometry::unmarked;
pub use input::Input;
pub use memory::Matrix;
use optional::OptionalFormat;
use options::Context;
pub use options::{Header, InputFormat, ReadOptions};
pub use plain::plain;
pub use points::list_items;
use reader::Reader;
pub use reader::{Content, Origin};
pub use select::{find_column, fold, list};
use source::Source;
pub use store::Store;
pub use tables::{Part, Parts, TableFile};
pub use xyz::{Frame, Trajectory};
#[cfg(feature = "fits")]
pub(crate) use {points::convert::lists, reader::item_type};

/// The first bytes of formats that would otherwise be taken for garbled CSV.
const UNSUPPORTED: [(&[u8], &str); 10] = [
    (b"\x89HDF", "HDF5, a binary format that is not read"),
    (b"%PDF-", "PDF, a binary format that is not read"),
    (b"SQLite format 3\0", "an SQLite database, a binary format that is not read"),
    (b"\xd0\xcf\x11\xe0", "an old or encrypted Excel workbook, a binary format that is not read"),
    (b"\xfd7zXZ", "compressed with xz, a binary format that is not read"),
    (b"BZh91AY", "compressed with bzip2, a binary format that is not read"),
    (b"\xff\xfe\0\0", "UTF-32 text"),
    (source::GZIP_MAGIC, "compressed twice"),
    (source::ZSTD_MAGIC, "compressed twice"),
    (archive::MAGICS[0], "a zip archive inside another"),
];

/// The extensions of the formats that are known by their first bytes.
const SIGNED: [&str; 14] = [
    "parquet",
    "geoparquet",
    "arrow",
    "arrows",
    "feather",
    "npy",
    "npz",
    "xlsx",
    "safetensors",
    "fits",
    "las",
    "laz",
    "ply",
    "vot",
];

/// The key of a table's metadata that lists its coordinate columns, with commas between them.
pub const COORDINATES: &str = "nearjoin:coordinates";
/// The key of a field's metadata that names the reference system of its values, such as `EPSG:2992` or `ICRS`.
pub const SYSTEM: &str = "reference_system";
/// The key of a field's metadata that names the unit of its values, such as `km`.
pub const UNIT: &str = "unit";

/// The key of a field's metadata that marks it as points, and names their two axes with a comma between them.
pub const AXES: &str = "nearjoin:axes";
/// The key of a field's metadata that says that some of its geometries are no points.
pub const SHAPES: &str = "nearjoin:shapes";

/// `array` names one of the arrays or tables of a file that may have several.
fn recognise(source: Source, context: &Context, array: Option<&str>) -> Result<Box<dyn Reader>, Fault> {
    let extension = files::extension(&context.path);
    if !archive::MAGICS.iter().any(|magic| source.start().starts_with(magic)) {
        return recognise_unzipped(source, &extension, context, array);
    }
    // The list of members is at the end, and a stream cannot go back from there.
    let archive = Archive::open(source.into_file()?)?;
    if xlsx::is_workbook(&archive) {
        return Ok(Box::new(xlsx::open(archive.into_file(), context)?));
    }
    if extension == "npz" || npz::has_arrays(&archive) {
        return Ok(Box::new(Array(npz::read(archive, array, context.room())?)));
    }
    let member = archive.unpack_table(context)?;
    if member.extension == "xlsx" {
        return Ok(Box::new(xlsx::open(member.file, context)?));
    }
    recognise_unzipped(Source::new(member.file, context.room())?, &member.extension, context, array)
}

fn recognise_unzipped(
    source: Source,
    extension: &str,
    context: &Context,
    array: Option<&str>,
) -> Result<Box<dyn Reader>, Fault> {
    let starts = |magic| source.start().starts_with(magic);
    Ok(if starts(parquet::MAGIC) {
        Box::new(parquet::Parquet::open(source.into_file()?, context)?)
    } else if starts(ipc::FILE_MAGIC) {
        Box::new(ipc::Ipc::open_file(source.into_file()?)?)
    } else if starts(npy::MAGIC) && array.is_none() {
        Box::new(Array(npy::read(source, !context.options.never_map)?))
    } else {
        return recognise_unsigned(source, extension, context, array);
    })
}

fn recognise_unsigned(
    source: Source,
    extension: &str,
    context: &Context,
    array: Option<&str>,
) -> Result<Box<dyn Reader>, Fault> {
    let format = context.options.format.or(InputFormat::from_extension(extension));
    let scalar = match format {
        Some(InputFormat::Fvecs) => Scalar::F32,
        Some(InputFormat::Bvecs) => Scalar::U8,
        Some(InputFormat::Ivecs) => Scalar::I32,
        _ if source.start().starts_with(ipc::STREAM_MAGIC) => {
            return Ok(Box::new(ipc::Ipc::open_stream(source)?));
        }
        _ => {
            if let Some(format) = OptionalFormat::of(source.start()) {
                return format.open(source, context, array);
            }
            check_is_text(source.start(), extension, context)?;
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
                    Box::new(csv::Csv::open(Text::new(source, context)?, &progress, None, context)?)
                },
            );
        }
    };
    Ok(Box::new(Array(vecs::read(source, scalar)?)))
}

/// Refuses what would be taken for garbled CSV.
fn check_is_text(start: &[u8], extension: &str, context: &Context) -> Result<(), Fault> {
    Err(Fault::Invalid(match UNSUPPORTED.iter().find(|(magic, _)| start.starts_with(magic)) {
        Some((_, what)) => format!("the file is {what}; save it as CSV in UTF-8, Parquet, .xlsx or .npy"),
        None if context.options.format.is_none() && SIGNED.contains(&extension) => {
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
        None => return Ok(()),
    }))
}
