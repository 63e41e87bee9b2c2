//! Transfers between the card and ordinary host memory.
//!
//! The driver copies ordinary memory several times slower than the link allows, and page-locking memory is
//! slower still. So the process keeps a few small page-locked slots, each with its own stream. Every host
//! thread takes two of them, and copies into or out of one while the link serves the other. Those threads also
//! take the page faults of a fresh result, in parallel.

use std::mem::MaybeUninit;
use std::ptr::{copy_nonoverlapping, null_mut};
use std::sync::Mutex;

use cudarc::driver::sys;
use rayon::prelude::*;

use super::queue::Queue;
use super::{Card, Handle};
use crate::{Result, lock};

/// One huge page, so that no two threads fault on the same page. Smaller slots measured much slower, and larger ones no quicker.
const SLOT_BYTES: usize = 2 << 20;
/// A small transfer is cut finer, down to this, so that several threads share it.
const LEAST_PIECE: usize = 256 << 10;
/// More threads than these add page-locked memory and no speed. Those of a download take page faults too.
const UPLOAD_THREADS: usize = 12;
const DOWNLOAD_THREADS: usize = 16;

struct Slot {
    queue: Queue,
    memory: Handle<*mut u8>,
}

#[derive(Default)]
pub(crate) struct Ring {
    idle: Mutex<Vec<Slot>>,
}

impl Ring {
    fn take(&self, card: &'static Card) -> Result<Slot> {
        if let Some(slot) = lock(&self.idle).pop() {
            return Ok(slot);
        }
        let queue = Queue::new(card)?;
        let mut memory = null_mut();
        // SAFETY: the pointer is to a live local. The memory is kept for the life of the process.
        card.call("locking host memory", || unsafe { sys::cuMemHostAlloc(&mut memory, SLOT_BYTES, 0) })?;
        Ok(Slot { queue, memory: Handle(memory.cast()) })
    }
}

impl Card {
    /// Runs `work` on as many threads as so many pieces can keep busy, each with two slots that are idle before and after.
    fn on_lanes(
        &'static self,
        pieces: usize,
        threads: usize,
        work: impl Fn(&[Slot; 2]) -> Result<()> + Sync,
    ) -> Result<()> {
        let lanes = pieces.min(rayon::current_num_threads()).min(threads);
        (0..lanes).into_par_iter().with_max_len(1).try_for_each(|_| {
            let slots = [self.ring.take(self)?, self.ring.take(self)?];
            let outcome = work(&slots).and(slots[0].queue.finish()).and(slots[1].queue.finish());
            lock(&self.ring.idle).extend(slots);
            outcome
        })
    }

    pub(crate) fn upload(&'static self, copiers: usize, source: &[u8], address: u64) -> Result<()> {
        let size =
            (source.len() / (2 * UPLOAD_THREADS)).next_multiple_of(4096).clamp(LEAST_PIECE, SLOT_BYTES);
        let pieces = Mutex::new(source.chunks(size).zip((address..).step_by(size)));
        self.on_lanes(source.len().div_ceil(size), copiers.min(UPLOAD_THREADS), |slots| {
            for slot in slots.iter().cycle() {
                let Some((piece, address)) = lock(&pieces).next() else { break };
                slot.queue.finish()?;
                // SAFETY: the slot is idle and holds a whole piece; the caller owns the range on the card.
                slot.queue.call("copying to the card", |stream| unsafe {
                    copy_past_caches(piece.as_ptr(), slot.memory.0, piece.len());
                    sys::cuMemcpyHtoDAsync_v2(address, slot.memory.0.cast(), piece.len(), stream)
                })?;
            }
            Ok(())
        })
    }

    /// Copies no more than a slot holds, once the work on `queue` is done. Both take one wait.
    pub(crate) fn download_after(
        &'static self,
        queue: &Queue,
        address: u64,
        target: &mut [MaybeUninit<u8>],
    ) -> Result<()> {
        assert!(target.len() <= SLOT_BYTES);
        let slot = self.ring.take(self)?;
        // SAFETY: the slot is idle and large enough; the caller owns the range on the card.
        let outcome = queue.call("copying from the card", |stream| unsafe {
            sys::cuMemcpyDtoHAsync_v2(slot.memory.0.cast(), address, target.len(), stream)
        });
        // SAFETY: the slot now holds these bytes.
        let outcome = outcome.and(queue.finish()).map(|()| unsafe {
            copy_nonoverlapping(slot.memory.0, target.as_mut_ptr().cast(), target.len())
        });
        lock(&self.ring.idle).push(slot);
        outcome
    }

    pub(crate) fn download(
        &'static self,
        copiers: usize,
        address: u64,
        target: &mut [MaybeUninit<u8>],
    ) -> Result<()> {
        let (bytes, start) = (target.len(), target.as_ptr().addr());
        // A small target has no huge pages, and is not worth locking many slots for.
        let [size, threads] =
            if bytes < 2 * SLOT_BYTES { [LEAST_PIECE, 4] } else { [SLOT_BYTES, DOWNLOAD_THREADS] };
        let (head, rest) = target.split_at_mut((start.next_multiple_of(size) - start).min(bytes));
        let pieces =
            Mutex::new([head].into_iter().chain(rest.chunks_mut(size)).filter(|piece| !piece.is_empty()));
        let request = |slot: &Slot| {
            let Some(piece) = lock(&pieces).next() else { return Ok(None) };
            let from = address + (piece.as_ptr().addr() - start) as u64;
            // SAFETY: the slot is idle and holds a whole piece; the caller owns the range on the card.
            slot.queue.call("copying from the card", |stream| unsafe {
                sys::cuMemcpyDtoHAsync_v2(slot.memory.0.cast(), from, piece.len(), stream)
            })?;
            Ok(Some(piece))
        };
        self.on_lanes(bytes.div_ceil(size), copiers.min(threads), |[first, second]| {
            let (mut slot, mut other) = (first, second);
            let mut arriving = request(slot)?;
            while let Some(piece) = arriving {
                arriving = request(other)?;
                slot.queue.finish()?;
                // SAFETY: the slot now holds this piece.
                unsafe { copy_nonoverlapping(slot.memory.0, piece.as_mut_ptr().cast(), piece.len()) };
                (slot, other) = (other, slot);
            }
            Ok(())
        })
    }
}

/// Copies with stores that leave the caches alone, from which the link reads more slowly than from memory.
///
/// # Safety
/// As for [`copy_nonoverlapping`].
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_mut))]
unsafe fn copy_past_caches(mut from: *const u8, mut to: *mut u8, mut len: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has SSE2, the stores are aligned and inside the range, and a prefetch cannot fault.
    unsafe {
        use std::arch::x86_64::{
            __m128i, _MM_HINT_T1, _mm_loadu_si128, _mm_prefetch, _mm_sfence, _mm_stream_si128,
        };
        while len >= 64 && to.addr().is_multiple_of(64) {
            _mm_prefetch::<_MM_HINT_T1>(from.wrapping_add(4096).cast());
            (0..4).for_each(|i| {
                _mm_stream_si128(to.cast::<__m128i>().add(i), _mm_loadu_si128(from.cast::<__m128i>().add(i)))
            });
            (from, to, len) = (from.add(64), to.add(64), len - 64);
        }
        _mm_sfence();
    }
    // SAFETY: by the caller's promise.
    unsafe { copy_nonoverlapping(from, to, len) }
}
