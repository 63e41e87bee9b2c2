//! The disk cache of compiled kernels.
//!
//! A file is named by a hash of everything that decides its content, and holds a checksum and then the cubin.
//! It appears by a rename, so processes can share the folder. A damaged file is compiled again, and a folder
//! that cannot be written costs only time.

use std::io::Write;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_128;

use crate::{Compiler, Program, Result};

/// The cubin of a program.
pub(crate) fn image(compiler: &Compiler, program: &Program, capability: u32) -> Result<Vec<u8>> {
    let key = xxh3_128(format!("{:?} {capability} {program:?}", compiler.version).as_bytes());
    let compile = || compiler.compile(program, capability);
    match directory() {
        Some(directory) => cached(&directory, &format!("{key:032x}.kernel"), compile),
        None => compile(),
    }
}

fn directory() -> Option<PathBuf> {
    let chosen = std::env::var_os("NEARJOIN_CACHE").filter(|path| !path.is_empty());
    chosen.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("nearjoin")))
}

fn cached(directory: &Path, name: &str, make: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    let path = directory.join(name);
    if let Ok(file) = std::fs::read(&path)
        && let Some((checksum, image)) = file.split_first_chunk()
        && u128::from_le_bytes(*checksum) == xxh3_128(image)
    {
        return Ok(image.to_vec());
    }
    let image = make()?;
    let store = || -> std::io::Result<()> {
        std::fs::create_dir_all(directory)?;
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(&xxh3_128(&image).to_le_bytes())?;
        file.write_all(&image)?;
        Ok(file.persist(&path).map(drop)?)
    };
    let _ = store();
    Ok(image)
}

#[cfg(test)]
mod tests {
    use super::cached;

    #[test]
    fn a_whole_file_is_reused_and_a_damaged_one_is_rebuilt() {
        let folder = tempfile::tempdir().unwrap();
        let get = |fresh: &[u8]| cached(folder.path(), "k", || Ok(fresh.to_vec())).unwrap();
        assert_eq!(get(b"first"), b"first");
        assert_eq!(get(b"second"), b"first");
        let path = folder.path().join("k");
        for keep in [0, 7, 18] {
            std::fs::write(&path, &std::fs::read(&path).unwrap()[..keep]).unwrap();
            assert_eq!(get(&[keep as u8; 9]), [keep as u8; 9]);
        }
    }

    #[test]
    fn a_folder_that_cannot_be_made_is_no_error() {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert_eq!(cached(&file.path().join("below"), "k", || Ok(vec![1])).unwrap(), [1]);
    }
}
