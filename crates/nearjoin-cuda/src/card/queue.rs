//! The driver's streams, which a card keeps for reuse.

use std::ptr::null_mut;
use std::sync::Mutex;

use cudarc::driver::sys::{self, CUresult};

use super::{Card, Handle};
use crate::{Result, lock};

/// A bare stream, which does not wait for the default one.
pub(crate) struct Queue {
    pub card: &'static Card,
    pub handle: Handle<sys::CUstream>,
}

/// Streams that are idle. Creating and closing them would be a tenth of a small join.
#[derive(Default)]
pub(crate) struct IdleQueues(Mutex<Vec<Handle<sys::CUstream>>>);

impl Queue {
    pub fn new(card: &'static Card) -> Result<Self> {
        if let Some(handle) = lock(&card.queues.0).pop() {
            return Ok(Self { card, handle });
        }
        let mut handle = null_mut();
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the pointer is to a live local.
        card.call("creating a stream", || unsafe { sys::cuStreamCreate(&mut handle, flags) })?;
        Ok(Self { card, handle: Handle(handle) })
    }

    pub fn call(&self, doing: &str, call: impl FnOnce(sys::CUstream) -> CUresult) -> Result<()> {
        self.card.call(doing, || call(self.handle.0))
    }

    pub fn finish(&self) -> Result<()> {
        // SAFETY: the stream lives as long as `self`.
        self.call("running", |stream| unsafe { sys::cuStreamSynchronize(stream) })
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if self.finish().is_ok() {
            return lock(&self.card.queues.0).push(self.handle);
        }
        // SAFETY: nothing uses the stream after this.
        let _ = self.call("closing a stream", |stream| unsafe { sys::cuStreamDestroy_v2(stream) });
    }
}
