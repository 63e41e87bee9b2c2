//! Finding NVRTC, and compiling CUDA C++ to a cubin with it. Neither needs a GPU.
//!
//! The output is a cubin rather than PTX, because a driver rejects PTX from a newer NVRTC.

use std::ffi::{CString, c_char};
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::sync::{Mutex, OnceLock};

use cudarc::nvrtc::sys::{self, nvrtcResult};

use crate::{Error, Result, lock};

/// CUDA C++ source, with all that decides its machine code but the architecture.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Program {
    /// The main file.
    pub source: &'static str,
    /// The name and text of each file that it may include.
    pub headers: &'static [(&'static str, &'static str)],
    /// Macros and their values.
    pub defines: Vec<(&'static str, String)>,
}

/// A program is looked up for most launches, and reading its whole text would take longer than they do.
impl std::hash::Hash for Program {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (self.source.len(), &self.defines).hash(state);
    }
}

/// The loaded NVRTC library.
#[derive(Debug)]
pub struct Compiler {
    /// Its major and minor version.
    pub version: (i32, i32),
}

static DIRECTORIES: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Adds a folder in which to look for NVRTC, such as that of NVIDIA's Python wheel.
pub fn add_compiler_directory(directory: PathBuf) {
    lock(&DIRECTORIES).push(directory);
}

impl Compiler {
    /// Loads NVRTC: from `NEARJOIN_NVRTC`, else the system's library path, else an added folder or a toolkit.
    pub fn get() -> Result<&'static Self> {
        static COMPILER: OnceLock<Compiler> = OnceLock::new();
        if let Some(compiler) = COMPILER.get() {
            return Ok(compiler);
        }
        // SAFETY: this only loads the library. cudarc would panic on any other call if it were absent.
        let present = || unsafe { sys::is_culib_present() };
        let from = |directory: &PathBuf| preload(directory) && present();
        let named = |variable| std::env::var_os(variable).map(PathBuf::from);
        let toolkits = [named("CUDA_HOME"), named("CUDA_PATH"), Some("/usr/local/cuda".into())];
        let mut others = lock(&DIRECTORIES).clone();
        others.extend(toolkits.into_iter().flatten().map(|toolkit| toolkit.join("lib64")));
        if !(named("NEARJOIN_NVRTC").iter().any(from) || present() || others.iter().any(from)) {
            return Err(Error::Unavailable(
                "NVRTC (libnvrtc 12 or 13) was not found; install the CUDA toolkit or `pip install \
                 nvidia-cuda-nvrtc`, and if need be set NEARJOIN_NVRTC to the folder that holds the library"
                    .into(),
            ));
        }
        let (mut major, mut minor) = (0, 0);
        // SAFETY: the library is present, and both pointers are to live locals.
        check(unsafe { sys::nvrtcVersion(&mut major, &mut minor) })?;
        Ok(COMPILER.get_or_init(|| Self { version: (major, minor) }))
    }

    /// Compiles for a compute capability such as 80. Capability 90 means sm_90a, with Hopper's own
    /// instructions.
    pub fn compile(&self, program: &Program, capability: u32) -> Result<Vec<u8>> {
        let suffix = if capability == 90 { "a" } else { "" };
        let mut options = vec![format!("--gpu-architecture=sm_{capability}{suffix}"), "--std=c++17".into()];
        options.extend(program.defines.iter().map(|(name, value)| format!("-D{name}={value}")));
        let options = Strings::new(options.iter().map(String::as_str));
        let names = Strings::new(program.headers.iter().map(|header| header.0));
        let texts = Strings::new(program.headers.iter().map(|header| header.1));
        let source = Strings::new([program.source].into_iter());

        let mut handle = null_mut();
        // SAFETY: every string outlives the program, and each buffer has the size that NVRTC asked for.
        unsafe {
            check(sys::nvrtcCreateProgram(
                &mut handle,
                source.pointers[0],
                c"kernels.cu".as_ptr(),
                names.pointers.len() as i32,
                texts.pointers.as_ptr(),
                names.pointers.as_ptr(),
            ))?;
            type Size = unsafe fn(sys::nvrtcProgram, *mut usize) -> nvrtcResult;
            type Bytes = unsafe fn(sys::nvrtcProgram, *mut c_char) -> nvrtcResult;
            let fetch = |size: Size, bytes: Bytes| {
                let mut length = 0;
                check(size(handle, &mut length))?;
                let mut buffer = vec![0u8; length];
                check(bytes(handle, buffer.as_mut_ptr().cast())).map(|()| buffer)
            };
            let status =
                sys::nvrtcCompileProgram(handle, options.pointers.len() as i32, options.pointers.as_ptr());
            let image = match status {
                nvrtcResult::NVRTC_SUCCESS => fetch(sys::nvrtcGetCUBINSize, sys::nvrtcGetCUBIN),
                _ => fetch(sys::nvrtcGetProgramLogSize, sys::nvrtcGetProgramLog).and_then(|log| {
                    let ((major, minor), log) = (self.version, String::from_utf8_lossy(&log));
                    let log = log.trim_end_matches(['\0', '\n']);
                    Err(Error::Compile(format!("NVRTC {major}.{minor} for sm_{capability} says: {log}")))
                }),
            };
            let _ = sys::nvrtcDestroyProgram(&mut handle);
            image
        }
    }
}

/// Loads NVRTC and its built-ins by full path, so that a later search by bare name finds them loaded.
fn preload(directory: &Path) -> bool {
    let files = std::fs::read_dir(directory).into_iter().flatten().flatten();
    let mut loaded = false;
    for file in files {
        let name = file.file_name();
        if ["libnvrtc.so.", "libnvrtc-builtins.so."]
            .iter()
            .any(|stem| name.to_string_lossy().starts_with(stem))
        {
            // SAFETY: NVIDIA's libraries are safe to load, and these are never unloaded.
            loaded |= unsafe { libloading::Library::new(file.path()) }.map(std::mem::forget).is_ok();
        }
    }
    loaded
}

fn check(status: nvrtcResult) -> Result<()> {
    status.result().map_err(|_| Error::Compile(format!("{status:?}")))
}

/// An array of C strings.
struct Strings {
    pointers: Vec<*const c_char>,
    _owned: Vec<CString>,
}

impl Strings {
    fn new<'a>(texts: impl Iterator<Item = &'a str>) -> Self {
        let owned: Vec<_> = texts.map(|text| CString::new(text).unwrap_or_default()).collect();
        Self { pointers: owned.iter().map(|text| text.as_ptr()).collect(), _owned: owned }
    }
}
