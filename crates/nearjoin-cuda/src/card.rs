//! Finding cards, and the state that a process keeps for each: context, modules and transfer ring.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use rayon::prelude::*;

use crate::error::{check, describe};
use crate::memory::Spares;
use crate::ring::Ring;
use crate::stream::IdleQueues;
use crate::{Compiler, Error, Program, Result, Shape, cache, lock};

/// The dynamic shared memory that a kernel may have without asking.
const DEFAULT_SHARED_BYTES: usize = 48 << 10;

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

/// Lists the cards without creating a context. The list is never empty: no card is an error that says why.
pub fn cards() -> Result<&'static [CardInfo]> {
    static FOUND: OnceLock<Result<Vec<CardInfo>>> = OnceLock::new();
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

/// A driver handle. The driver allows any thread to use one.
#[derive(Clone, Copy)]
pub(crate) struct Handle<T>(pub T);
// SAFETY: see above; the pointer inside is never read on the host.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for Handle<T> {}

/// An open card. It uses the primary context, which other CUDA libraries share, and stays open until the
/// process ends, because starting it again would cost far more than most joins.
pub struct Card {
    /// What the driver says of it.
    pub info: CardInfo,
    context: Handle<sys::CUcontext>,
    /// Each has a lock of its own, so that threads which need one program compile it once.
    modules: Mutex<HashMap<Program, Arc<Mutex<Option<Module>>>>>,
    pub(crate) ring: Ring,
    pub(crate) spares: Spares,
    pub(crate) queues: IdleQueues,
    /// The driver's last word on its free bytes, unless this crate has since allocated or freed any.
    pub(crate) free: Mutex<Option<(Instant, usize)>>,
}

static OPEN: Mutex<Vec<(usize, &'static Card)>> = Mutex::new(Vec::new());

impl Card {
    /// Opens a card by its place in [`cards`], or returns it if it is open. There must be a compiler too.
    pub fn open(ordinal: usize) -> Result<&'static Self> {
        card_info(ordinal).and_then(|_| Compiler::get()).and_then(|_| Self::attach(ordinal))
    }

    /// The same for copying alone, which needs no compiler.
    pub fn attach(ordinal: usize) -> Result<&'static Self> {
        let info = card_info(ordinal)?;
        let mut open = lock(&OPEN);
        if let Some(&(_, card)) = open.iter().find(|(known, _)| *known == ordinal) {
            return Ok(card);
        }
        let (mut device, mut context) = (0, null_mut());
        // SAFETY: the driver is started, and both pointers are to live locals.
        unsafe {
            check(sys::cuDeviceGet(&mut device, ordinal as i32), "starting")?;
            check(sys::cuDevicePrimaryCtxRetain(&mut context, device), "starting")?;
        }
        let card = Self {
            info: info.clone(),
            context: Handle(context),
            modules: Mutex::default(),
            ring: Ring::default(),
            spares: Spares::default(),
            queues: IdleQueues::default(),
            free: Mutex::default(),
        };
        let card = Box::leak(Box::new(card));
        open.push((ordinal, card));
        Ok(card)
    }

    /// Whether this process has already paid for starting a card.
    pub fn any_open() -> bool {
        OPEN.try_lock().is_ok_and(|open| !open.is_empty())
    }

    /// Runs a driver call in this card's context, and leaves the thread's own context as it was.
    pub(crate) fn call(&self, doing: &str, call: impl FnOnce() -> CUresult) -> Result<()> {
        check(self.status(call), doing)
    }

    pub(crate) fn status(&self, call: impl FnOnce() -> CUresult) -> CUresult {
        // SAFETY: the context is retained for the life of the process.
        let pushed = unsafe { sys::cuCtxPushCurrent_v2(self.context.0) };
        if pushed != CUresult::CUDA_SUCCESS {
            return pushed;
        }
        let status = call();
        // SAFETY: this undoes the push above.
        let _ = unsafe { sys::cuCtxPopCurrent_v2(&mut null_mut()) };
        status
    }

    /// The address at which kernels can read `bytes` where they are, if all of them are page-locked.
    pub fn mapped_address(&self, bytes: &[u8]) -> Option<u64> {
        use sys::CUpointer_attribute::*;
        let mut asked = [
            CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
            CU_POINTER_ATTRIBUTE_BUFFER_ID,
        ];
        let mut look_up = |byte: &u8| {
            let (mut kind, mut address, mut allocation) = (0u32, 0u64, 0u64);
            let mut answers =
                [(&raw mut kind).cast(), (&raw mut address).cast(), (&raw mut allocation).cast()];
            // SAFETY: each answer has its attribute's type. Unlike its siblings, this call accepts any address.
            let status = self.status(|| unsafe {
                sys::cuPointerGetAttributes(
                    3,
                    asked.as_mut_ptr(),
                    answers.as_mut_ptr(),
                    std::ptr::from_ref(byte).addr() as u64,
                )
            });
            let locked =
                status == CUresult::CUDA_SUCCESS && kind == sys::CUmemorytype::CU_MEMORYTYPE_HOST as u32;
            (locked && address != 0).then_some((address, allocation))
        };
        // Two locked ranges may have a gap between them, so both ends must lie in one.
        let (first, allocation) = look_up(bytes.first()?)?;
        (look_up(bytes.last()?)? == (first + bytes.len() as u64 - 1, allocation)).then_some(first)
    }

    /// Whether either end of `bytes` is page-locked.
    pub(crate) fn touches_locked(&self, bytes: &[u8]) -> bool {
        [bytes.first(), bytes.last()]
            .into_iter()
            .flatten()
            .any(|end| self.mapped_address(std::slice::from_ref(end)).is_some())
    }

    /// Waits for the work on all streams, those of other libraries included.
    pub fn finish(&self) -> Result<()> {
        // SAFETY: the call has no arguments.
        self.call("running", || unsafe { sys::cuCtxSynchronize() })
    }

    /// The bytes that are free on the card now, or spare.
    pub fn free_memory(&self) -> Result<usize> {
        // The question is slow, and a small join asks it several times in a row.
        let mut known = lock(&self.free);
        let (mut free, mut total) = (0, 0);
        if let Some((_, bytes)) = known.filter(|(when, _)| when.elapsed() < Duration::from_millis(1)) {
            free = bytes;
        } else {
            // SAFETY: both pointers are to live locals.
            self.call("reading its free memory", || unsafe { sys::cuMemGetInfo_v2(&mut free, &mut total) })?;
            *known = Some((Instant::now(), free));
        }
        Ok(free + self.spares.bytes())
    }

    /// Loads a program: from memory, else from the disk cache, else through the compiler.
    pub fn module(&'static self, program: &Program) -> Result<Module> {
        let slot = lock(&self.modules).entry(program.clone()).or_default().clone();
        let mut slot = lock(&slot);
        if let Some(module) = *slot {
            return Ok(module);
        }
        let image = cache::image(Compiler::get()?, program, self.info.capability)?;
        let mut handle = null_mut();
        // SAFETY: the image is a whole cubin: it is fresh from the compiler, or its checksum matched.
        self.call("loading kernels", || unsafe {
            sys::cuModuleLoadData(&mut handle, image.as_ptr().cast())
        })?;
        Ok(*slot.insert(Module { card: self, handle: Handle(handle) }))
    }

    /// Loads several programs, side by side on the current rayon pool unless they are loaded.
    pub fn modules(&'static self, programs: &[Program]) -> Result<Vec<Module>> {
        let known = {
            let modules = lock(&self.modules);
            programs.iter().all(|program| modules.contains_key(program))
        };
        if known {
            return programs.iter().map(|program| self.module(program)).collect();
        }
        programs.par_iter().map(|program| self.module(program)).collect()
    }
}

/// A program that is loaded on a card.
#[derive(Clone, Copy)]
pub struct Module {
    card: &'static Card,
    handle: Handle<sys::CUmodule>,
}

/// One `extern "C"` kernel of a [`Module`].
#[derive(Clone, Copy)]
pub struct Kernel {
    card: &'static Card,
    pub(crate) name: &'static str,
    pub(crate) handle: Handle<sys::CUfunction>,
}

impl Module {
    /// Looks a kernel up by name.
    pub fn kernel(&self, name: &'static str) -> Result<Kernel> {
        let symbol = CString::new(name).unwrap_or_default();
        let mut handle = null_mut();
        // SAFETY: modules are never unloaded, and `symbol` outlives the call.
        self.card.call(&format!("looking for kernel {name}"), || unsafe {
            sys::cuModuleGetFunction(&mut handle, self.handle.0, symbol.as_ptr())
        })?;
        Ok(Kernel { card: self.card, name, handle: Handle(handle) })
    }
}

impl Kernel {
    /// Allows the kernel the shared memory of `shape`, and returns how many such blocks fill the card once.
    pub fn resident_blocks(&self, shape: Shape) -> Result<usize> {
        let (mut blocks, function, Shape { threads, shared_bytes, .. }) = (0, self.handle.0, shape);
        let attribute = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the function's module is never unloaded.
        unsafe {
            // The limit belongs to the function, so lowering it would fail another thread's larger launch.
            if shared_bytes > DEFAULT_SHARED_BYTES {
                self.card.call("sizing a launch", || {
                    sys::cuFuncSetAttribute(function, attribute, shared_bytes as i32)
                })?;
            }
            self.card.call("sizing a launch", || {
                sys::cuOccupancyMaxActiveBlocksPerMultiprocessor(
                    &mut blocks,
                    function,
                    threads as i32,
                    shared_bytes,
                )
            })?;
        }
        Ok(blocks.max(1) as usize * self.card.info.multiprocessors as usize)
    }
}
