//! Compiling CUDA C++ to a cubin with NVRTC, which needs no GPU.
//!
//! The output is a cubin rather than PTX, because a driver rejects PTX from a newer NVRTC.

use std::ffi::{CStr, CString, c_char, c_int};
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::OnceLock;

use crate::devices::{cards, newest_cuda};
use crate::nvrtc::{Bytes, Nvrtc, Size};
use crate::{Error, Result};

/// Older cards lack constant kernel parameters, and threads that a warp schedules one by one.
const LEAST_CAPABILITY: u32 = 70;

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
    /// Its path, or its bare name if it is on the system's library path.
    pub path: PathBuf,
    nvrtc: Nvrtc,
}

impl Compiler {
    /// Loads an NVRTC that suits the driver and the cards: from `NEARJOIN_NVRTC`, else an added folder, the system's library path
    /// or a toolkit.
    pub fn get() -> Result<&'static Self> {
        static COMPILER: OnceLock<Compiler> = OnceLock::new();
        if let Some(compiler) = COMPILER.get() {
            return Ok(compiler);
        }
        let capabilities = cards().unwrap_or_default().iter().map(|card| card.capability);
        let capabilities = Vec::from_iter(capabilities.filter(|&own| own >= LEAST_CAPABILITY));
        let (nvrtc, path) = Nvrtc::find(newest_cuda(), &capabilities)?;
        let (mut major, mut minor) = (0, 0);
        // SAFETY: both pointers are to live locals.
        check(&nvrtc, unsafe { (nvrtc.version)(&mut major, &mut minor) })?;
        Ok(COMPILER.get_or_init(|| Self { version: (major, minor), path, nvrtc }))
    }

    /// The architecture whose code a card of this compute capability gets, or why there is none.
    pub fn architecture_for(&self, capability: u32) -> Result<u32> {
        let (card, (major, minor)) =
            (format!("compute capability {}.{}", capability / 10, capability % 10), self.version);
        if capability < LEAST_CAPABILITY {
            return Err(Error::Unavailable(format!(
                "this GPU has {card}, and the kernels need 7.0 or later; use the CPU"
            )));
        }
        let extra = if capability < 75 { "cuda12" } else { "cuda13" };
        self.nvrtc.architecture_for(capability).ok_or_else(|| {
            Error::Unavailable(format!(
                "NVRTC {major}.{minor} cannot compile for {card}; install the latest `nearjoin[{extra}]`, or set NEARJOIN_NVRTC to a folder with one that can"
            ))
        })
    }

    /// Compiles for a compute capability such as 80. Capability 90 means sm_90a, with Hopper's own
    /// instructions.
    pub fn compile(&self, program: &Program, capability: u32) -> Result<Vec<u8>> {
        let capability = self.architecture_for(capability)?;
        let suffix = if capability == 90 { "a" } else { "" };
        let mut options = vec![format!("--gpu-architecture=sm_{capability}{suffix}"), "--std=c++17".into()];
        options.extend(program.defines.iter().map(|(name, value)| format!("-D{name}={value}")));
        let options = Strings::new(options.iter().map(String::as_str));
        let names = Strings::new(program.headers.iter().map(|header| header.0));
        let texts = Strings::new(program.headers.iter().map(|header| header.1));
        let source = Strings::new([program.source].into_iter());

        let (nvrtc, mut handle) = (&self.nvrtc, null_mut());
        let check = |status| check(nvrtc, status);
        // SAFETY: every string outlives the program, and each buffer has the size that NVRTC asked for.
        unsafe {
            check((nvrtc.create)(
                &mut handle,
                source.pointers[0],
                c"kernels.cu".as_ptr(),
                names.pointers.len() as i32,
                texts.pointers.as_ptr(),
                names.pointers.as_ptr(),
            ))?;
            let fetch = |(size, bytes): (Size, Bytes)| {
                let mut length = 0;
                check(size(handle, &mut length))?;
                let mut buffer = vec![0u8; length];
                check(bytes(handle, buffer.as_mut_ptr().cast())).map(|()| buffer)
            };
            let status = (nvrtc.compile)(handle, options.pointers.len() as i32, options.pointers.as_ptr());
            let image = match status {
                0 => fetch(nvrtc.cubin),
                _ => fetch(nvrtc.log).and_then(|log| {
                    let ((major, minor), log) = (self.version, String::from_utf8_lossy(&log));
                    let log = log.trim_end_matches(['\0', '\n']);
                    Err(Error::Compile(format!("NVRTC {major}.{minor} for sm_{capability} says: {log}")))
                }),
            };
            (nvrtc.destroy)(&mut handle);
            image
        }
    }
}

fn check(nvrtc: &Nvrtc, status: c_int) -> Result<()> {
    if status == 0 {
        return Ok(());
    }
    // SAFETY: NVRTC has a static text for any status.
    let text = unsafe { CStr::from_ptr((nvrtc.describe)(status)) };
    Err(Error::Compile(text.to_string_lossy().into()))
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
