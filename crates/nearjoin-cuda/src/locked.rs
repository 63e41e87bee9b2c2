//! Page-locking the caller's memory for a while, which pays if it crosses the link several times.

use std::marker::PhantomData;
use std::sync::{PoisonError, RwLock};

use cudarc::driver::sys::{self, CUresult};

use crate::Card;

/// Held to copy from page-locked memory, since another thread may have locked it and be about to let it go.
pub(crate) static STAYS_LOCKED: RwLock<()> = RwLock::new(());

/// No smaller than any system's pages.
const PAGE: usize = 1 << 16;

/// Memory that stays page-locked until this is dropped.
pub struct Locked<'a> {
    card: &'static Card,
    address: usize,
    bytes: PhantomData<&'a [u8]>,
}

impl Card {
    /// Locks the whole pages among `bytes`, for all cards, if the driver agrees.
    pub fn lock<'a>(&'static self, bytes: &'a [u8]) -> Option<Locked<'a>> {
        let inner = bytes.get(bytes.as_ptr().align_offset(PAGE)..)?;
        let (start, len) = (inner.as_ptr().cast_mut().cast(), inner.len() / PAGE * PAGE);
        let flags = sys::CU_MEMHOSTREGISTER_PORTABLE | sys::CU_MEMHOSTREGISTER_READ_ONLY;
        // SAFETY: the pages are borrowed for as long as they stay locked, and the card cannot write to them.
        let status = self.status(|| unsafe { sys::cuMemHostRegister_v2(start, len, flags) });
        (status == CUresult::CUDA_SUCCESS).then(|| Locked {
            card: self,
            address: start as usize,
            bytes: PhantomData,
        })
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        let _no_copies = STAYS_LOCKED.write().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: this undoes `lock`.
        let _ = self.card.status(|| unsafe { sys::cuMemHostUnregister(self.address as *mut _) });
    }
}
