//! NumPy's .npz format: a zip archive with one .npy file for each array.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use zip::ZipArchive;
use zip::result::ZipError;

use super::{npy, select};
use crate::Table;
use crate::error::{Fault, counted, excerpt};

/// The start of an archive, and of one with no members.
pub const MAGICS: [&[u8]; 2] = [b"PK\x03\x04", b"PK\x05\x06"];

/// Splits `FILE.npz:NAME` into the file and the name, unless a file is really called that.
pub fn split(path: &Path) -> (&Path, Option<&str>) {
    const EXTENSION: &str = ".npz";
    let parts = path.to_str().and_then(|text| {
        let colon = text.to_ascii_lowercase().rfind(&format!("{EXTENSION}:"))? + EXTENSION.len();
        Some((Path::new(&text[..colon]), Some(&text[colon + 1..])))
    });
    parts.filter(|_| !path.exists()).unwrap_or((path, None))
}

pub fn read(file: File, array: Option<&str>, room: usize) -> Result<Table, Fault> {
    let mut archive = ZipArchive::new(BufReader::new(file)).map_err(unreadable)?;
    let (mut members, mut names) = (Vec::new(), Vec::new());
    for (member, file_name) in archive.file_names().enumerate() {
        if let Some(name) = file_name.map_err(unreadable)?.strip_suffix(".npy") {
            members.push(member);
            names.push(name.to_owned());
        }
    }
    let member = archive.by_index(members[choose(&names, array)?]).map_err(unreadable)?;
    let length = member.size();
    npy::read_member(Member(member), length, room)
}

fn choose(names: &[String], array: Option<&str>) -> Result<usize, Fault> {
    let problem = match (names, array) {
        ([], _) => {
            return Err(Fault::Invalid(
                "the file is a zip archive with no NumPy array or Excel workbook in it; unpack it, or save it as CSV"
                    .into(),
            ));
        }
        ([_], None) => return Ok(0),
        (_, None) => format!("the archive holds {}:", counted(names.len(), "array")),
        (_, Some(array)) => match names.iter().position(|name| name == array) {
            Some(position) => return Ok(position),
            None => format!("there is no array {} among", excerpt(array)),
        },
    };
    Err(Fault::Invalid(format!("{problem} {}; choose one, as in FILE.npz:NAME", select::list(names))))
}

fn unreadable(error: ZipError) -> Fault {
    Fault::Invalid(match error {
        ZipError::UnsupportedArchive(_) | ZipError::CompressionMethodNotSupported(_) => format!(
            "the zip archive cannot be read ({error}); write it with numpy.savez or numpy.savez_compressed"
        ),
        _ => damaged(error),
    })
}

fn damaged(cause: impl Display) -> String {
    format!("the zip archive is truncated or damaged ({cause}); save or copy the file again")
}

/// A member of an archive whose list could be read, so that a failure to read it means damage.
struct Member<R>(R);

impl<R: Read> Read for Member<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, damaged(error)))
    }
}
