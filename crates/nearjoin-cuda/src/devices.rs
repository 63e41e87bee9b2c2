//! Finding the cards, without opening any.

use std::ffi::{CStr, c_char};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};

use crate::error::{check, describe};
use crate::{Error, Result};

/// What the driver says of a card.
#[derive(Clone, Debug, Default)]
pub struct CardInfo {
    /// The product name.
    pub name: String,
    /// The compute capability as one number: 90 is sm_90.
    pub capability: u32,
    /// The number of multiprocessors.
    pub multiprocessors: u32,
    /// The size of its memory in bytes.
    pub memory: usize,
    /// The most shared memory that one block can have, in bytes.
    pub shared_memory: usize,
}

static FOUND: OnceLock<Result<Vec<CardInfo>>> = OnceLock::new();

/// False if there is no driver, or if it has been asked and has no card. This does not start the driver.
pub fn may_have_cards() -> bool {
    // A child that was forked while another thread filled a `OnceLock` would wait for it for ever.
    static HAS_DRIVER: AtomicU32 = AtomicU32::new(0);
    if HAS_DRIVER.load(SeqCst) == 0 {
        // SAFETY: this only loads the driver library.
        HAS_DRIVER.store(1 + u32::from(unsafe { sys::is_culib_present() }), SeqCst);
    }
    HAS_DRIVER.load(SeqCst) == 2 && FOUND.get().is_none_or(Result::is_ok)
}

/// Lists the cards without creating a context. The list is never empty: no card is an error that says why.
pub fn cards() -> Result<&'static [CardInfo]> {
    static FINDER: AtomicU32 = AtomicU32::new(0);
    let process = std::process::id();
    if FINDER.compare_exchange(0, process, SeqCst, SeqCst).is_err_and(|finder| finder != process) {
        // Never wait: the fork may have come while a thread of the parent was still looking.
        let forked =
            "CUDA was started before this process forked; start child processes with `spawn` instead";
        let failure = FOUND.get().and_then(|found| found.as_ref().err().cloned());
        return Err(failure.unwrap_or_else(|| Error::Unavailable(forked.into())));
    }
    FOUND.get_or_init(discover).as_deref().map_err(Error::clone)
}

/// One of the [`cards`].
pub fn card_info(ordinal: usize) -> Result<&'static CardInfo> {
    let cards = cards()?;
    cards.get(ordinal).ok_or_else(|| {
        Error::Unavailable(format!("there is no GPU {ordinal}; the last is number {}", cards.len() - 1))
    })
}

/// The newest major version of CUDA whose code can run here, if there is a card.
pub(crate) fn newest_cuda() -> Option<u32> {
    // CUDA 13 compiles for nothing older than sm_75, though its driver runs such cards.
    if cards().ok()?.iter().all(|card| card.capability < 75) {
        return Some(12);
    }
    let mut version = 0;
    // SAFETY: the driver is started, and the pointer is to a live integer.
    unsafe { sys::cuDriverGetVersion(&mut version) }.result().ok()?;
    Some(version as u32 / 1000)
}

fn discover() -> Result<Vec<CardInfo>> {
    let missing = |what: &str| Err(Error::Unavailable(what.into()));
    // SAFETY: this only loads the driver library. cudarc would panic on any other call if it were absent.
    if !unsafe { sys::is_culib_present() } {
        return missing("the NVIDIA driver (libcuda) is not installed");
    }
    let (mut version, mut count) = (0, 0);
    // SAFETY: the library is present, and both pointers are to live integers.
    unsafe {
        match sys::cuInit(0).result() {
            Err(error) if error.0 != CUresult::CUDA_ERROR_NO_DEVICE => {
                return missing(&format!("the NVIDIA driver did not start: {}", describe(error)));
            }
            Err(_) => {}
            Ok(()) => check(sys::cuDeviceGetCount(&mut count), "counting cards")?,
        }
        check(sys::cuDriverGetVersion(&mut version), "reading the driver's version")?;
    }
    if count == 0 {
        return missing("the NVIDIA driver sees no card; check `nvidia-smi` and CUDA_VISIBLE_DEVICES");
    }
    if version < 12000 {
        return missing("the NVIDIA driver is older than CUDA 12; update it");
    }
    (0..count).map(read_info).collect()
}

fn read_info(ordinal: i32) -> Result<CardInfo> {
    const DOING: &str = "describing a card";
    let (mut device, mut memory, mut name) = (0, 0, [0 as c_char; 256]);
    // SAFETY: the driver is started, every pointer is to a live local, and `name` keeps its last zero.
    unsafe {
        check(sys::cuDeviceGet(&mut device, ordinal), DOING)?;
        check(sys::cuDeviceGetName(name.as_mut_ptr(), 255, device), DOING)?;
        check(sys::cuDeviceTotalMem_v2(&mut memory, device), DOING)?;
        let read = |attribute| {
            let mut value = 0;
            check(sys::cuDeviceGetAttribute(&mut value, attribute, device), DOING).map(|()| value as u32)
        };
        Ok(CardInfo {
            name: CStr::from_ptr(name.as_ptr()).to_string_lossy().into(),
            capability: 10 * read(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
                + read(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            multiprocessors: read(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            memory,
            shared_memory: read(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)? as usize,
        })
    }
}
