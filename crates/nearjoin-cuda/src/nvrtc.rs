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

/// Where a toolkit keeps it, and how the names of its built-ins begin.
const TOOLKIT_FOLDERS: &[&str] = if cfg!(windows) { &["bin/x64", "bin"] } else { &["lib64"] };
const BUILTINS: &str = if cfg!(windows) { "nvrtc-builtins64_" } else { "libnvrtc-builtins.so." };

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
    /// The compute capabilities that it compiles for.
    architectures: Vec<u32>,
    _libraries: Vec<Library>,
}

impl Nvrtc {
    /// Loads the first library that is of CUDA `newest` or older and serves all these `capabilities`, or else the one that serves
    /// most. Gives its path or bare name too.
    pub fn find(newest: Option<u32>, capabilities: &[u32]) -> Result<(Self, PathBuf)> {
        let named = |variable| std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
        let toolkits = [named("CUDA_HOME"), named("CUDA_PATH"), Some("/usr/local/cuda".into())];
        let mut folders = Vec::from_iter(named("NEARJOIN_NVRTC"));
        folders.extend(lock(&DIRECTORIES).clone());
        // A bare name is looked up on the system's library path.
        folders.push(PathBuf::new());
        let within = |toolkit: PathBuf| TOOLKIT_FOLDERS.iter().map(move |folder| toolkit.join(folder));
        folders.extend(toolkits.into_iter().flatten().flat_map(within));
        let load = |path: &PathBuf| Some((Self::load(path).ok()?, path.clone()));
        best(candidates(&folders, newest), load, |(nvrtc, _)| &nvrtc.architectures, capabilities)
            .ok_or_else(|| Error::Unavailable(remedy(newest)))
    }

    /// What to compile for, so that the code runs on a card of this capability.
    pub fn architecture_for(&self, capability: u32) -> Option<u32> {
        architecture_for(&self.architectures, capability)
    }

    fn load(path: &Path) -> std::result::Result<Self, libloading::Error> {
        // SAFETY: NVIDIA's libraries are safe to load, the types are their header's, and they live as long as `Self`.
        unsafe {
            let library = Library::new(path)?;
            // NVRTC opens its built-ins by bare name, and not every release looks in its own folder.
            let builtins = builtins_beside(path).filter_map(|path| Library::new(path).ok());
            let count: unsafe extern "C" fn(*mut c_int) -> c_int =
                *library.get("nvrtcGetNumSupportedArchs")?;
            let list: unsafe extern "C" fn(*mut u32) -> c_int = *library.get("nvrtcGetSupportedArchs")?;
            let mut len = 0;
            count(&mut len);
            let mut architectures = vec![0; len as usize];
            list(architectures.as_mut_ptr());
            Ok(Self {
                architectures,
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

/// Code runs on any later card of the same generation.
fn architecture_for(known: &[u32], capability: u32) -> Option<u32> {
    known.iter().copied().filter(|&own| own / 10 == capability / 10 && own <= capability).max()
}

/// The compiler at the first of the `places` that serves most of some cards. One is loaded at a time, since a bare name would find
/// any that is loaded already.
fn best<P, T>(
    places: impl Iterator<Item = P>,
    load: impl Fn(&P) -> Option<T>,
    known: impl Fn(&T) -> &[u32],
    capabilities: &[u32],
) -> Option<T> {
    let mut best: Option<(usize, P)> = None;
    for (compiler, place) in places.filter_map(|place| Some((load(&place)?, place))) {
        let served = capabilities.iter().filter_map(|&own| architecture_for(known(&compiler), own)).count();
        if served == capabilities.len() {
            return Some(compiler);
        }
        best = best.filter(|best| best.0 >= served).or(Some((served, place)));
    }
    load(&best?.1)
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
    files.filter(|file| file.file_name().to_string_lossy().starts_with(BUILTINS)).map(|file| file.path())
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
    fn a_library_that_is_too_old_for_a_card_is_passed_over() {
        let [old, new, newest]: [&[u32]; 3] = [&[70, 75, 80, 86], &[70, 80, 86, 90], &[75, 90, 100, 120]];
        let chosen =
            |cards: &[u32]| best([old, new, newest].into_iter(), |&known| Some(known), |known| known, cards);
        for (cards, expected) in [
            (&[][..], old),
            (&[89], old),
            (&[90], new),
            (&[121], newest),
            (&[70, 90, 120], new),
            (&[130], old),
        ] {
            assert_eq!(chosen(cards), Some(expected), "{cards:?}");
        }
        assert_eq!([89, 75, 90].map(|card| architecture_for(old, card)), [Some(86), Some(75), None]);
    }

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
