//! An open card, and the state that a process keeps for it: context, modules, idle streams, spare memory and transfer ring.

mod kernel;
mod queue;
mod ring;
mod spares;

use std::collections::HashMap;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use cudarc::driver::sys::{self, CUresult};
use rayon::prelude::*;

use crate::error::check;
use crate::{CardInfo, Compiler, Program, Result, cache, card_info, lock};
pub use kernel::{Argument, Kernel, Module, Shape};
use queue::IdleQueues;
pub(crate) use queue::Queue;
use ring::Ring;
use spares::Spares;
pub(crate) use spares::{Block, take_fitting};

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
    ring: Ring,
    pub(crate) spares: Spares,
    queues: IdleQueues,
    /// The driver's last word on its free bytes, unless this crate has since allocated or freed any.
    pub(crate) free: Mutex<Option<(Instant, usize)>>,
}

static OPEN: Mutex<Vec<(usize, &'static Card)>> = Mutex::new(Vec::new());

impl Card {
    /// Opens a card by its place in [`cards`](crate::cards), or returns it if it is open. There must be a compiler for it too.
    pub fn open(ordinal: usize) -> Result<&'static Self> {
        let capability = card_info(ordinal)?.capability;
        Compiler::get()?.architecture_for(capability).and_then(|_| Self::attach(ordinal))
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
        if let Some((_, bytes)) = known.filter(|(when, _)| when.elapsed() < Duration::from_millis(10)) {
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
