//! Finding and loading NVRTC.
//!
//! cudarc would take the first library that answers to a bare name. That may be of CUDA 13, whose code a driver for
//! CUDA 12 cannot load, so the library is chosen here and called through its own handle.

use std::ffi::{c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use libloading::Library;

use crate::{Error, Result, lock};

/// The major versions of CUDA that the kernels are written for, newest first.
const MAJORS: [u32; 2] = [13, 12];

static DIRECTORIES: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Adds a folder in which to look for NVRTC, such as that of NVIDIA's Python wheel.
pub fn add_compiler_directory(directory: PathBuf) {
    lock(&DIRECTORIES).push(directory);
}

type Handle = *mut c_void;
type Texts = *const *const c_char;
pub(crate) type Size = unsafe extern "C" fn(Handle, *mut usize) -> c_int;
pub(crate) type Bytes = unsafe extern "C" fn(Handle, *mut c_char) -> c_int;

/// The functions of a loaded NVRTC, as `nvrtc.h` declares them. A status of 0 is success.
#[derive(Debug)]
pub(crate) struct Nvrtc {
    pub version: unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int,
    pub describe: unsafe extern "C" fn(c_int) -> *const c_char,
    pub create: unsafe extern "C" fn(*mut Handle, *const c_char, *const c_char, c_int, Texts, Texts) -> c_int,
    pub compile: unsafe extern "C" fn(Handle, c_int, Texts) -> c_int,
    pub destroy: unsafe extern "C" fn(*mut Handle) -> c_int,
    pub cubin: (Size, Bytes),
    pub log: (Size, Bytes),
    _libraries: Vec<Library>,
}

impl Nvrtc {
    /// Loads the first library that is of CUDA `newest` or older, and gives its path or bare name.
    pub fn find(newest: Option<u32>) -> Result<(Self, PathBuf)> {
        let named = |variable| std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
        let toolkits = [named("CUDA_HOME"), named("CUDA_PATH"), Some("/usr/local/cuda".into())];
        let mut folders = Vec::from_iter(named("NEARJOIN_NVRTC"));
        folders.extend(lock(&DIRECTORIES).clone());
        // A bare name is looked up on the system's library path.
        folders.push(PathBuf::new());
        folders.extend(toolkits.into_iter().flatten().map(|toolkit| toolkit.join("lib64")));
        candidates(&folders, newest)
            .find_map(|path| Some((Self::load(&path).ok()?, path)))
            .ok_or_else(|| Error::Unavailable(remedy(newest)))
    }

    fn load(path: &Path) -> std::result::Result<Self, libloading::Error> {
        // SAFETY: NVIDIA's libraries are safe to load, the types are their header's, and they live as long as `Self`.
        unsafe {
            let library = Library::new(path)?;
            // NVRTC opens its built-ins by bare name, and not every release looks in its own folder.
            let builtins = builtins_beside(path).filter_map(|path| Library::new(path).ok());
            Ok(Self {
                version: *library.get("nvrtcVersion")?,
                describe: *library.get("nvrtcGetErrorString")?,
                create: *library.get("nvrtcCreateProgram")?,
                compile: *library.get("nvrtcCompileProgram")?,
                destroy: *library.get("nvrtcDestroyProgram")?,
                cubin: (*library.get("nvrtcGetCUBINSize")?, *library.get("nvrtcGetCUBIN")?),
                log: (*library.get("nvrtcGetProgramLogSize")?, *library.get("nvrtcGetProgramLog")?),
                _libraries: builtins.chain([library]).collect(),
            })
        }
    }
}

fn candidates(folders: &[PathBuf], newest: Option<u32>) -> impl Iterator<Item = PathBuf> {
    let majors = MAJORS.into_iter().filter(move |&major| newest.is_none_or(|newest| major <= newest));
    let names = majors.map(|major| {
        if cfg!(windows) { format!("nvrtc64_{major}0_0.dll") } else { format!("libnvrtc.so.{major}") }
    });
    folders.iter().flat_map(move |folder| names.clone().map(|name| folder.join(name)))
}

fn builtins_beside(library: &Path) -> impl Iterator<Item = PathBuf> {
    let files = library.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
    files
        .filter(|file| file.file_name().to_string_lossy().starts_with("libnvrtc-builtins.so."))
        .map(|file| file.path())
}

fn remedy(newest: Option<u32>) -> String {
    let (wanted, extra) = match newest {
        None => ("12 or 13", "`nearjoin[cuda13]`, or `nearjoin[cuda12]` for a CUDA 12 driver"),
        Some(..=12) => ("12, the only one that suits this driver and card,", "`nearjoin[cuda12]`"),
        Some(_) => ("12 or 13", "`nearjoin[cuda13]`"),
    };
    format!(
        "NVRTC {wanted} was not found; install the Python package as {extra}, or set NEARJOIN_NVRTC to a folder \
         that holds libnvrtc"
    )
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_library_newer_than_the_driver_is_passed_over() {
        let folders = ["a", ""].map(PathBuf::from);
        let tried = |newest| Vec::from_iter(candidates(&folders, newest));
        let all = ["a/libnvrtc.so.13", "a/libnvrtc.so.12", "libnvrtc.so.13", "libnvrtc.so.12"];
        for newest in [None, Some(13), Some(14)] {
            assert_eq!(tried(newest), all.map(PathBuf::from));
            assert!(remedy(newest).contains("nearjoin[cuda13]"));
        }
        assert_eq!(tried(Some(12)), [all[1], all[3]].map(PathBuf::from));
        assert!(remedy(Some(12)).contains("nearjoin[cuda12]") && !remedy(Some(12)).contains("13"));
    }
}
