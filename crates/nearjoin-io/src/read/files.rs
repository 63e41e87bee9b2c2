//! The files that a path stands for: itself, those of a folder, or those that match a pattern.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::npz;
use crate::error::Fault;
use crate::{Error, Result};

pub const STANDARD_INPUT: &str = "-";

/// The files that are read for `path`, in the order of their rows.
///
/// A folder stands for the files directly in it, and a pattern such as `days/*.csv` for those that match. Both
/// are sorted by name, and leave out names that start with `.` or `_`. `FILE.npz:NAME` stands for `FILE.npz`.
pub fn input_files(path: &Path) -> Result<Vec<PathBuf>> {
    let path = npz::split(path).0;
    let unopened = |source| Error::Open { path: path.to_owned(), source };
    let pattern = path.to_str().filter(|text| text.contains(['*', '?', '[']) && !path.exists());
    let found: io::Result<Vec<_>> = if let Some(pattern) = pattern {
        let matches = glob::glob(pattern).map_err(|error| Fault::Invalid(error.to_string()).at(path))?;
        matches.map(|found| found.map_err(io::Error::from)).collect()
    } else if path.is_dir() && path != STANDARD_INPUT {
        fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
    } else {
        return Ok(vec![path.to_owned()]);
    };
    let mut files = found.map_err(unopened)?;
    // Writers of data sets leave marks and checksums under such names.
    files.retain(|file| !file.file_name().unwrap_or_default().to_string_lossy().starts_with(['.', '_']));
    files.sort();
    let problem = match files.iter().find(|file| file.is_dir()) {
        Some(inner) => {
            format!(
                "{} is a folder; choose the files with a quoted pattern, such as 'data/*/*.csv'",
                inner.display()
            )
        }
        None if !files.is_empty() => return Ok(files),
        None if pattern.is_some() => "no file has this name or matches it as a pattern".into(),
        None => "the folder holds no files".into(),
    };
    Err(Fault::Invalid(problem).at(path))
}

pub fn open(path: &Path) -> Result<File> {
    let file = if path == STANDARD_INPUT { standard_input() } else { File::open(path) };
    file.map_err(|source| Error::Open { path: path.to_owned(), source })
}

#[cfg(unix)]
fn standard_input() -> io::Result<File> {
    std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned().map(File::from)
}

#[cfg(windows)]
fn standard_input() -> io::Result<File> {
    std::os::windows::io::AsHandle::as_handle(&io::stdin()).try_clone_to_owned().map(File::from)
}

/// In lower case, and before any that only tells of compression.
pub fn extension(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let name = [".gz", ".zst", ".zstd"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(&name);
    name.rsplit_once('.').map_or("", |(_, extension)| extension).into()
}
