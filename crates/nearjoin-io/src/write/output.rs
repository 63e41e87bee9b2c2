//! Where output goes. A file appears whole or not at all: it is written under another name, then renamed.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::compression::{Compression, Compressor};
use crate::{Error, Result};

/// As many links as Linux follows.
const MAX_LINKS: usize = 40;

/// An open output. Dropping it before [`commit`](Self::commit) leaves an ordinary file as it was.
#[derive(Debug)]
pub struct Output {
    name: PathBuf,
    target: Target,
    compressor: Option<Box<Compressor>>,
}

#[derive(Debug)]
enum Target {
    Stdout,
    /// A pipe or a device, which must not be replaced.
    Stream(File),
    Staged {
        file: File,
        temporary: TempPath,
        destination: PathBuf,
    },
}

impl Output {
    /// Standard output.
    pub fn stdout() -> Self {
        Self { name: "standard output".into(), target: Target::Stdout, compressor: None }
    }

    /// Opens `path`, following links. A pipe or a device is written directly. A name that ends in `.gz` or `.zst` is compressed.
    pub fn create(path: &Path) -> Result<Self> {
        let open = || {
            let compressor = Compression::of(path).map(Compressor::new).transpose()?.map(Box::new);
            Ok(Self { name: path.to_owned(), target: Target::open(path)?, compressor })
        };
        open().map_err(|source| Error::Create { path: path.to_owned(), source })
    }

    /// What to call the output in a message.
    pub fn name(&self) -> &Path {
        &self.name
    }

    /// The absolute path, free of links, that an ordinary file will have.
    pub fn destination(&self) -> Option<&Path> {
        match &self.target {
            Target::Staged { destination, .. } => Some(destination),
            _ => None,
        }
    }

    /// The file that holds the contents for now. A process that exits without unwinding should remove it.
    pub fn temporary(&self) -> Option<&Path> {
        match &self.target {
            Target::Staged { temporary, .. } => Some(temporary),
            _ => None,
        }
    }

    /// Puts the finished file in place.
    pub fn commit(mut self) -> io::Result<()> {
        if let Some(compressor) = self.compressor.take() {
            self.target.write_all(&compressor.finish()?)?;
        }
        self.flush()?;
        if let Target::Staged { file, temporary, destination } = self.target {
            drop(file);
            temporary.persist(destination)?;
        }
        Ok(())
    }
}

impl Target {
    fn open(path: &Path) -> io::Result<Self> {
        let existing = match fs::metadata(path) {
            Ok(metadata) => Some(metadata),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => return Err(error),
        };
        let destination = resolve(path)?;
        let Some(metadata) = existing else { return Self::stage(destination, None) };
        // Opening it also keeps a rename from replacing a file that is write-protected.
        let file = File::options().append(true).open(path)?;
        if metadata.is_file() && !is_descriptor(&destination) {
            Self::stage(destination, Some(metadata.permissions()))
        } else {
            Ok(Self::Stream(file))
        }
    }

    fn stage(destination: PathBuf, permissions: Option<fs::Permissions>) -> io::Result<Self> {
        // Unlike tempfile's own way of opening, this gives the permissions of any other new file.
        let (file, temporary) = tempfile::Builder::new()
            .prefix(".nearjoin-")
            .suffix(".partial")
            .make_in(folder_of(&destination), |path| File::create_new(path))?
            .into_parts();
        if let Some(permissions) = permissions {
            // Some file systems have no permissions to set, which is no reason to fail.
            let _ = file.set_permissions(permissions);
        }
        Ok(Self::Staged { file, temporary, destination })
    }
}

/// Follows links, even to a file that does not exist yet, but not through an open descriptor.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    if path.to_string_lossy().ends_with(std::path::is_separator) {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let name = path.file_name().ok_or(io::ErrorKind::IsADirectory)?;
        let folder = folder_of(&path).canonicalize()?;
        path = folder.join(name);
        match fs::read_link(&path) {
            Ok(target) if !is_descriptor(&path) => path = folder.join(target),
            _ => return Ok(path),
        }
    }
    Err(io::Error::other("too many levels of links"))
}

/// Whether a path such as `/dev/stdout` has led to a file that the shell holds open.
fn is_descriptor(resolved: &Path) -> bool {
    resolved.starts_with("/proc") || resolved.starts_with("/dev/fd")
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.compressor {
            Some(compressor) => compressor.write(bytes, &mut self.target),
            None => self.target.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.target.flush()
    }
}

impl Write for Target {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Target::Stdout => io::stdout().write(bytes),
            Target::Stream(file) | Target::Staged { file, .. } => file.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self {
            Target::Stdout => io::stdout().flush(),
            Target::Stream(file) | Target::Staged { file, .. } => file.flush(),
        }
    }
}

impl Seek for Output {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        match &mut self.target {
            Target::Staged { file, .. } => file.seek(position),
            _ => Err(io::ErrorKind::NotSeekable.into()),
        }
    }
}
