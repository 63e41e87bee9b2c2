//! Memory on the card.
//!
//! Freeing card memory waits for every stream, so a dropped buffer goes to its stream's arena instead. Work on
//! that stream runs in order, which makes it safe to hand the block out again at once.

use std::marker::PhantomData;
use std::sync::{Arc, Mutex};

use cudarc::driver::sys::{self, CUresult};

use crate::error::check;
use crate::{Allowance, Error, Result, lock};

#[derive(Clone, Copy)]
struct Block {
    address: u64,
    bytes: usize,
}

/// The blocks that one stream has finished with. They return to the driver when the arena is dropped.
pub(crate) struct Arena {
    pub allowance: Allowance,
    idle: Mutex<Vec<Block>>,
}

impl Arena {
    pub fn new(allowance: &Allowance) -> Arc<Self> {
        let arena = Arc::new(Self { allowance: allowance.clone(), idle: Mutex::default() });
        allowance.enrol(&arena);
        arena
    }

    pub fn allocate<T>(self: &Arc<Self>, len: usize) -> Result<Buffer<T>> {
        let bytes = len.saturating_mul(size_of::<T>()).max(1);
        let block = self.reuse(bytes).map_or_else(|| self.fresh(bytes), Ok)?;
        Ok(Buffer { block, len, arena: self.clone(), element: PhantomData })
    }

    fn reuse(&self, bytes: usize) -> Option<Block> {
        let mut idle = lock(&self.idle);
        let fitting = (0..idle.len()).filter(|&i| idle[i].bytes >= bytes && idle[i].bytes / 2 <= bytes);
        let best = fitting.min_by_key(|&i| idle[i].bytes)?;
        Some(idle.swap_remove(best))
    }

    fn fresh(&self, wanted: usize) -> Result<Block> {
        // Large requests that differ a little, as those of consecutive batches do, should share a block.
        let roomy = if wanted > 1 << 24 { wanted.saturating_add(wanted / 16) } else { wanted };
        for (attempt, bytes) in [roomy, wanted].into_iter().enumerate() {
            if attempt > 0 {
                self.allowance.release();
            }
            if !self.allowance.charge(bytes) {
                continue;
            }
            let mut address = 0;
            // SAFETY: the pointer is to a live local.
            match self.allowance.card().status(|| unsafe { sys::cuMemAlloc_v2(&mut address, bytes) }) {
                CUresult::CUDA_SUCCESS => return Ok(Block { address, bytes }),
                status => {
                    self.allowance.refund(bytes);
                    if status != CUresult::CUDA_ERROR_OUT_OF_MEMORY {
                        check(status, "allocating")?;
                    }
                }
            }
        }
        Err(Error::OutOfMemory(wanted))
    }

    pub fn idle_bytes(&self) -> usize {
        lock(&self.idle).iter().map(|block| block.bytes).sum()
    }

    pub fn release(&self) {
        for block in lock(&self.idle).drain(..) {
            // SAFETY: no buffer refers to an idle block, and the driver waits for work that still uses it.
            let _ = self.allowance.card().status(|| unsafe { sys::cuMemFree_v2(block.address) });
            self.allowance.refund(block.bytes);
        }
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        self.release();
    }
}

/// An array on the card. As a kernel argument it is a pointer.
///
/// Another stream than the one that made it may use it, if that work is finished before it is dropped.
pub struct Buffer<T> {
    block: Block,
    len: usize,
    arena: Arc<Arena>,
    element: PhantomData<T>,
}

impl<T> Buffer<T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The same with only the first `len` elements.
    pub fn truncated(mut self, len: usize) -> Self {
        self.len = self.len.min(len);
        self
    }

    /// The address of an element, or of the end.
    pub fn at(&self, index: usize) -> u64 {
        assert!(index <= self.len, "element {index} is outside a buffer of {}", self.len);
        self.block.address + (index * size_of::<T>()) as u64
    }
}

impl<T> crate::Argument for Buffer<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::bytes_of(&self.block.address)
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        lock(&self.arena.idle).push(self.block);
    }
}
