//! Zip archives: what kind one is, and the table in one that only packs a file.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::Path;

use zip::ZipArchive;
use zip::result::ZipError;

use super::options::{Context, InputFormat};
use super::{files, select};
use crate::error::{Fault, counted, excerpt};

/// The start of an archive, and of one with no members.
pub const MAGICS: [&[u8]; 2] = [b"PK\x03\x04", b"PK\x05\x06"];

/// The extensions of tables, beside those of [`InputFormat`].
const TABLES: [&str; 11] =
    ["ecsv", "json", "parquet", "arrow", "arrows", "feather", "xlsx", "fits", "las", "laz", "ply"];
/// How the names start of files that come with data, and of those that file managers leave.
const EXTRAS: [&str; 7] = [".", "readme", "license", "licence", "changelog", "thumbs.db", "desktop.ini"];

pub struct Archive {
    zip: ZipArchive<BufReader<File>>,
    /// Of the members.
    pub names: Vec<String>,
}

/// A member in a temporary file.
pub struct Unpacked {
    pub file: File,
    pub extension: String,
}

impl Archive {
    pub fn open(file: File) -> Result<Self, Fault> {
        let zip = ZipArchive::new(BufReader::new(file)).map_err(unreadable)?;
        let names = zip.file_names().map(|name| name.map(String::from)).collect::<Result<_, _>>();
        Ok(Self { names: names.map_err(unreadable)?, zip })
    }

    pub fn into_file(self) -> File {
        self.zip.into_inner().into_inner()
    }

    pub fn member(&mut self, index: usize) -> Result<Member<impl Read>, Fault> {
        let contents = self.zip.by_index(index).map_err(unreadable)?;
        Ok(Member { length: contents.size(), contents })
    }

    /// The only file or, of several, the only one that is named like a table.
    pub fn unpack_table(mut self, context: &Context) -> Result<Unpacked, Fault> {
        let extension = |name: &str| files::extension(Path::new(name));
        let mut found: Vec<_> = self.names.iter().enumerate().filter(|(_, name)| !is_extra(name)).collect();
        let has_others = found.len() > 1;
        found.retain(|(_, name)| {
            let extension = extension(name);
            !has_others || InputFormat::from_extension(&extension).is_some() || TABLES.contains(&&*extension)
        });
        let [(index, name)] = found[..] else {
            let names: Vec<_> = found.iter().map(|(_, name)| name.as_str()).collect();
            return Err(Fault::Invalid(match names.len() {
                0 => "the zip archive holds no table; unpack it, or save its data as CSV or .xlsx".into(),
                count => format!(
                    "the zip archive holds {}: {}; unpack it, and name one or their folder",
                    counted(count, "table"),
                    select::list(&names)
                ),
            }));
        };
        if has_others {
            context.note(format!("of the files in the zip archive, only {} is read", excerpt(name)));
        }
        let mut unpacked = Unpacked { file: tempfile::tempfile()?, extension: extension(name) };
        // Deflate, the only method that is read, cannot expand much more than 1,000 times.
        io::copy(&mut self.member(index)?, &mut unpacked.file)?;
        unpacked.file.rewind()?;
        Ok(unpacked)
    }
}

fn is_extra(path: &str) -> bool {
    let name = path.rsplit(['/', '\\']).next().unwrap_or(path).to_lowercase();
    let is_csv = name.ends_with(".csv") && !name.starts_with('.');
    name.is_empty()
        || path.starts_with("__MACOSX/")
        || (!is_csv && EXTRAS.iter().any(|start| name.starts_with(start)))
}

fn unreadable(error: ZipError) -> Fault {
    Fault::Invalid(match error {
        ZipError::UnsupportedArchive(_) | ZipError::CompressionMethodNotSupported(_) => {
            format!("the zip archive cannot be read ({error}); unpack it with another program")
        }
        _ => damaged(error),
    })
}

fn damaged(cause: impl Display) -> String {
    format!("the zip archive is truncated or damaged ({cause}); save or copy the file again")
}

/// A member of an archive whose list could be read, so that a failure to read it means damage.
pub struct Member<R> {
    /// As the archive states it.
    pub length: u64,
    contents: R,
}

impl<R: Read> Read for Member<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.contents.read(buffer).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, damaged(error)))
    }
}
