//! The files that a path stands for: itself, those of a folder, or those that match a pattern.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::path::{Component, Path, PathBuf};

use percent_encoding::percent_decode_str;

use super::saved_dataset;
use crate::error::{Fault, excerpt};
use crate::{Error, Result};

pub const STANDARD_INPUT: &str = "-";
/// What comes before the name of an array or a table, in the formats that may have several. They may be compressed.
const SEVERAL: [&str; 7] = [".npz:", ".safetensors:", ".fits:", ".fit:", ".fts:", ".gz:", ".zst:"];
const WILDCARDS: [char; 3] = ['*', '?', '['];
/// The value of a `key=value` folder that holds the rows with no value.
const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// What writers of data sets, editors and desktops leave beside the data, in lower case.
const MARKER_STARTS: [&str; 3] = [".", "_", "~$"];
const MARKER_ENDS: [&str; 6] = [".crc", ".md5", ".sha256", "_$folder$", ":zone.identifier", "~"];
const MARKER_NAMES: [&str; 8] = [
    "thumbs.db",
    "ehthumbs.db",
    "desktop.ini",
    "icon\r",
    "@eadir",
    "$recycle.bin",
    "system volume information",
    "lost+found",
];

/// The files that are read for `path`, in the order of their rows.
///
/// A folder stands for the files in it and in its `key=value` folders, and a pattern such as `days/*.csv` for
/// those that match. Both are in natural order, with `part.2` before `part.10`, and leave out files of no bytes
/// and markers such as `_SUCCESS`. `FILE.npz:NAME` stands for `FILE.npz`. A folder from Hugging Face's `save_to_disk` stands for
/// the files that it lists.
pub fn input_files(path: &Path) -> Result<Vec<PathBuf>> {
    let path = split_array(path).0;
    let mut walk = Walk { root: path, files: Vec::new(), checked: HashSet::new() };
    let if_none = if let Some(pattern) = as_pattern(path) {
        walk.matches(pattern)?;
        "no file has this name, and none with data matches it as a pattern"
    } else if path.is_dir() && path != STANDARD_INPUT {
        walk.folder(path)?;
        "the folder holds no files with data"
    } else {
        return Ok(vec![path.to_owned()]);
    };
    let mut files = walk.files;
    files.sort_by_cached_key(|file| file.iter().map(Natural::of).collect::<Vec<_>>());
    // A pattern may match both a folder and its files.
    files.dedup();
    if files.is_empty() { Err(Fault::Invalid(if_none.into()).at(path)) } else { Ok(files) }
}

/// The keys and values of the `key=value` folders that lead to `file`, one of the [`input_files`] of `root`.
///
/// They are those inside a folder, or those of a pattern from its first wildcard on, with any that come directly
/// before. The outermost is first, and `None` is null.
pub fn partitions(root: &Path, file: &Path) -> Vec<(String, Option<String>)> {
    let root = split_array(root).0;
    let mut fixed: Vec<_> = names(root).collect();
    if as_pattern(root).is_some() {
        fixed = names(root).take_while(|name| !name.to_string_lossy().contains(WILDCARDS)).collect();
        while fixed.pop_if(|name| partition(name).is_some()).is_some() {}
    }
    names(file.parent().unwrap_or(file)).skip(fixed.len()).filter_map(partition).collect()
}

fn partition(folder: &OsStr) -> Option<(String, Option<String>)> {
    let (key, value) = folder.to_str()?.split_once('=').filter(|(key, _)| !key.is_empty())?;
    let decode = |text| percent_decode_str(text).decode_utf8().unwrap_or(Cow::Borrowed(text)).into_owned();
    Some((decode(key), (value != NULL_PARTITION).then(|| decode(value))))
}

fn as_pattern(path: &Path) -> Option<&str> {
    path.to_str().filter(|text| text.contains(WILDCARDS) && !path.exists())
}

fn names(path: &Path) -> impl Iterator<Item = &OsStr> {
    path.components().filter(|part| matches!(part, Component::Normal(_))).map(Component::as_os_str)
}

fn is_marker(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let has_such_name = MARKER_STARTS.iter().any(|start| name.starts_with(start))
        || MARKER_ENDS.iter().any(|end| name.ends_with(end))
        || MARKER_NAMES.contains(&name.as_str());
    has_such_name && (name.starts_with('.') || !is_partition(path))
}

fn is_partition(path: &Path) -> bool {
    path.file_name().and_then(partition).is_some() && path.is_dir()
}

/// The files of a folder or a pattern that have been found so far.
struct Walk<'a> {
    root: &'a Path,
    files: Vec<PathBuf>,
    /// Folders that are known to be no part of a table with a log.
    checked: HashSet<PathBuf>,
}

impl Walk<'_> {
    fn matches(&mut self, pattern: &str) -> Result<()> {
        let spelt_out: Vec<_> = names(self.root).collect();
        let is_passed_over =
            |path: &Path| is_marker(path) && path.file_name().is_some_and(|name| !spelt_out.contains(&name));
        for found in glob::glob(pattern).map_err(|error| self.refuse(error.to_string()))? {
            let found =
                found.map_err(|error| Error::Open { path: error.path().into(), source: error.into() })?;
            self.check_for_log(found.parent().unwrap_or(&found))?;
            if !found.ancestors().any(is_passed_over) {
                self.add(found)?;
            }
        }
        Ok(())
    }

    fn folder(&mut self, folder: &Path) -> Result<()> {
        self.check_for_log(folder)?;
        if let Some(files) = saved_dataset::files(folder).map_err(|fault| fault.at(folder))? {
            self.files.extend(files);
            return Ok(());
        }
        let entries = entries(folder).map_err(|source| Error::Open { path: folder.to_owned(), source })?;
        entries.into_iter().filter(|entry| !is_marker(entry)).try_for_each(|entry| self.add(entry))
    }

    fn add(&mut self, path: PathBuf) -> Result<()> {
        // This also ends the walk round a link to an outer folder.
        let mut keys = HashSet::new();
        if let Some((key, _)) = partitions(self.root, &path).iter().find(|(key, _)| !keys.insert(key.clone()))
        {
            let (path, key) = (path.display(), excerpt(key));
            return Err(self.refuse(format!("{path} is in two folders with the key {key}; rename one")));
        }
        match fs::metadata(&path) {
            Ok(_) if is_partition(&path) || saved_dataset::is_one(&path) => self.folder(&path)?,
            Ok(found) if found.is_dir() => {
                self.check_for_log(&path)?;
                return Err(self.refuse(format!(
                    "{} is a folder; choose the files with a quoted pattern, such as 'data/*/*.csv'",
                    path.display()
                )));
            }
            Ok(found) if found.is_file() && found.len() == 0 => {}
            _ => self.files.push(path),
        }
        Ok(())
    }

    /// Refuses a folder that is, or is in, a table whose log says which of its files count.
    fn check_for_log(&mut self, folder: &Path) -> Result<()> {
        if self.checked.contains(folder) {
            return Ok(());
        }
        let real = Path::new(".").join(folder).canonicalize().unwrap_or_default();
        for outer in real.ancestors() {
            if self.checked.insert(outer.to_owned())
                && let Some(kind) = kind_of_table(outer)
            {
                return Err(self.refuse(format!(
                    "{} is {kind} table, whose files also hold rows that were changed or deleted; \
                     export it to Parquet with a program that reads its log",
                    outer.display()
                )));
            }
        }
        self.checked.insert(folder.to_owned());
        Ok(())
    }

    fn refuse(&self, problem: String) -> Error {
        Fault::Invalid(problem).at(self.root)
    }
}

fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

fn kind_of_table(folder: &Path) -> Option<&'static str> {
    let has = |name| folder.join(name).is_dir();
    let is_snapshot =
        |file: &PathBuf| file.file_name().unwrap_or_default().to_string_lossy().contains(".metadata.json");
    if has("_delta_log") {
        Some("a Delta")
    } else if has(".hoodie") {
        Some("a Hudi")
    } else if has("data")
        && entries(&folder.join("metadata")).is_ok_and(|files| files.iter().any(is_snapshot))
    {
        Some("an Iceberg")
    } else {
        None
    }
}

/// A name's place in the order in which a run of digits counts as a number.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Natural {
    /// The name, with each number as `0`, the count of its digits, and those digits without leading zeros.
    by_value: Vec<u8>,
    /// Parts `01` from `1`.
    name: OsString,
}

impl Natural {
    fn of(name: &OsStr) -> Self {
        let mut by_value = Vec::new();
        for mut run in name.as_encoded_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
            if run[0].is_ascii_digit() {
                run = &run[run.iter().take_while(|&&digit| digit == b'0').count()..];
                by_value.push(b'0');
                by_value.extend((run.len() as u32).to_be_bytes());
            }
            by_value.extend(run);
        }
        Self { by_value, name: name.to_owned() }
    }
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

/// Splits `FILE.npz:NAME` and its like into the file and the name, unless a file is really called that.
pub fn split_array(path: &Path) -> (&Path, Option<&str>) {
    let parts = path.to_str().and_then(|text| {
        let lower = text.to_ascii_lowercase();
        let colon = |marker: &str| Some(lower.rfind(marker)? + marker.len() - 1);
        let colon = SEVERAL.into_iter().filter_map(colon).max()?;
        Some(extension(text[..colon].as_ref())).filter(|own| SEVERAL.contains(&&*format!(".{own}:")))?;
        Some((Path::new(&text[..colon]), Some(&text[colon + 1..])))
    });
    parts.filter(|_| !path.exists()).unwrap_or((path, None))
}
