//! A stream: an ordered queue of launches and copies, with the memory that they use.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use bytemuck::Pod;
use cudarc::driver::sys::{self, CUresult};

use crate::card::Queue;
use crate::error::check;
use crate::locked::STAYS_LOCKED;
use crate::memory::Arena;
use crate::{Allowance, Argument, Buffer, Card, Kernel, Result, Shape};

/// One thread copies so many bytes sooner than others would wake.
const SMALL_BYTES: usize = 256 << 10;

/// An ordered queue of work on one card.
pub struct Stream {
    queue: Queue,
    arena: Arc<Arena>,
}

impl Drop for Stream {
    /// A buffer that outlives the stream keeps the arena alive.
    fn drop(&mut self) {
        self.arena.release();
    }
}

impl Stream {
    /// A new stream.
    pub fn new(allowance: &Allowance) -> Result<Self> {
        Ok(Self { queue: Queue::new(allowance.card())?, arena: Arena::new(allowance) })
    }

    /// The stream's card.
    pub fn card(&self) -> &'static Card {
        self.queue.card
    }

    /// What it may allocate.
    pub fn allowance(&self) -> &Allowance {
        &self.arena.allowance
    }

    /// An array with arbitrary content.
    pub fn allocate<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        self.arena.allocate(len)
    }

    /// An array of zeros.
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let buffer = self.allocate(len)?;
        if len > 0 {
            // SAFETY: the range is the buffer's own.
            self.queue.call("clearing memory", |stream| unsafe {
                sys::cuMemsetD8Async(buffer.at(0), 0, len * size_of::<T>(), stream)
            })?;
        }
        Ok(buffer)
    }

    /// Sets one word, in stream order.
    pub fn store(&self, buffer: &Buffer<u32>, index: usize, value: u32) -> Result<()> {
        assert!(index < buffer.len());
        // SAFETY: the word is inside the buffer.
        self.queue.call("setting a word", |stream| unsafe {
            sys::cuMemsetD32Async(buffer.at(index), value, 1, stream)
        })
    }

    /// Queues a copy of a whole buffer to another address on the card.
    pub fn copy<T>(&self, buffer: &Buffer<T>, address: u64) -> Result<()> {
        if buffer.is_empty() {
            return Ok(());
        }
        // SAFETY: both ranges are on the card, so a wrong one cannot harm the host.
        self.queue.call("copying on the card", |stream| unsafe {
            sys::cuMemcpyDtoDAsync_v2(address, buffer.at(0), buffer.len() * size_of::<T>(), stream)
        })
    }

    /// Queues a kernel. Arguments that do not match its declaration can fault the card, but not the host.
    pub fn launch(&self, kernel: Kernel, shape: Shape, arguments: &[&dyn Argument]) -> Result<()> {
        if shape.blocks == 0 {
            return Ok(());
        }
        // The driver copies as many arguments, and as many bytes of each, as the kernel declares: 4 KiB at
        // most. So every pointer leads into zeroed space with that much room after it.
        let mut space = [0u8; 8192];
        let mut offsets = [0; 1024];
        let mut used = 0;
        for (offset, argument) in offsets.iter_mut().zip(arguments) {
            let bytes = argument.bytes();
            space[..4096][used..used + bytes.len()].copy_from_slice(bytes);
            *offset = used;
            used += bytes.len().next_multiple_of(16);
        }
        let mut pointers = offsets.map(|offset| space.as_ptr().wrapping_add(offset) as *mut c_void);
        let (blocks, threads) = (u32::try_from(shape.blocks).unwrap_or(u32::MAX), shape.threads as u32);
        // SAFETY: see above; the function's module is never unloaded.
        self.queue.call(&format!("launching {}", kernel.name), |stream| unsafe {
            sys::cuLaunchKernel(
                kernel.handle.0,
                blocks,
                1,
                1,
                threads,
                1,
                1,
                shape.shared_bytes as u32,
                stream,
                pointers.as_mut_ptr(),
                null_mut(),
            )
        })
    }

    /// Waits for all queued work.
    pub fn finish(&self) -> Result<()> {
        self.queue.finish()
    }

    /// Waits for all queued work, and calls `tick` about 20 times a second meanwhile.
    pub fn finish_watching(&self, mut tick: impl FnMut() -> Result<()>) -> Result<()> {
        let start = Instant::now();
        let mut last_tick = start;
        loop {
            // SAFETY: the stream lives as long as `self`.
            match self.card().status(|| unsafe { sys::cuStreamQuery(self.queue.handle.0) }) {
                CUresult::CUDA_ERROR_NOT_READY => {}
                status => return check(status, "running"),
            }
            // Sleeping for a small share of the time so far frees the core and adds little delay. No sleep is very short.
            match start.elapsed() / 64 {
                pause if pause < Duration::from_micros(20) => std::thread::yield_now(),
                pause => std::thread::sleep(pause.min(Duration::from_millis(2))),
            }
            if last_tick.elapsed() > Duration::from_millis(50) {
                tick()?;
                last_tick = Instant::now();
            }
        }
    }

    /// Copies an array to the card: at once if it is small or page-locked, and otherwise on the threads of the current rayon pool.
    pub fn upload<T: Pod>(&self, values: &[T]) -> Result<Buffer<T>> {
        let buffer = self.allocate(values.len())?;
        self.upload_into(values, &buffer, 0).map(|()| buffer)
    }

    /// The same into `buffer[start..]`.
    pub fn upload_into<T: Pod>(&self, values: &[T], buffer: &Buffer<T>, start: usize) -> Result<()> {
        assert!(start + values.len() <= buffer.len());
        let bytes = bytemuck::cast_slice(values);
        let locked = STAYS_LOCKED.read().unwrap_or_else(PoisonError::into_inner);
        // The driver's own copy fails on a range that is only partly page-locked.
        if self.card().mapped_address(bytes).is_none()
            && (bytes.is_empty() || bytes.len() > SMALL_BYTES || self.card().touches_locked(bytes))
        {
            drop(locked);
            self.finish()?;
            return self.card().upload(self.allowance().copiers(), bytes, buffer.at(start));
        }
        // SAFETY: both ranges are in bounds, and the copy ends before this returns.
        self.queue.call("copying to the card", |stream| unsafe {
            sys::cuMemcpyHtoDAsync_v2(buffer.at(start), bytes.as_ptr().cast(), bytes.len(), stream)
        })?;
        self.finish()
    }

    /// Waits for queued work, then fills all of `target` from `buffer[start..]`, on the threads of the current
    /// rayon pool.
    pub fn download<T: Pod>(
        &self,
        buffer: &Buffer<T>,
        start: usize,
        target: &mut [MaybeUninit<T>],
    ) -> Result<()> {
        assert!(start + target.len() <= buffer.len());
        self.download_from(buffer.at(start), target)
    }

    /// The same from any address. A wrong one can fault the card, but not the host.
    pub fn download_from<T: Pod>(&self, address: u64, target: &mut [MaybeUninit<T>]) -> Result<()> {
        // SAFETY: the same memory, viewed as bytes that may also be uninitialised.
        let bytes: &mut [MaybeUninit<u8>] =
            unsafe { std::slice::from_raw_parts_mut(target.as_mut_ptr().cast(), size_of_val(target)) };
        if (1..=SMALL_BYTES).contains(&bytes.len()) {
            return self.card().download_after(&self.queue, address, bytes);
        }
        self.finish()?;
        self.card().download(self.allowance().copiers(), address, bytes)
    }

    /// [`download`](Self::download)s a whole buffer into the spare room of `values`, which grows if need be.
    pub fn fetch_into<T: Pod>(&self, buffer: &Buffer<T>, mut values: Vec<T>) -> Result<Vec<T>> {
        values.reserve(buffer.len());
        self.download(buffer, 0, &mut values.spare_capacity_mut()[..buffer.len()])?;
        // SAFETY: the download filled them.
        unsafe { values.set_len(values.len() + buffer.len()) };
        Ok(values)
    }

    /// Waits for queued work, then reads a few elements.
    pub fn read<T: Pod, const N: usize>(&self, buffer: &Buffer<T>, start: usize) -> Result<[T; N]> {
        let mut values = [MaybeUninit::uninit(); N];
        self.download(buffer, start, &mut values)?;
        // SAFETY: the download filled them.
        Ok(values.map(|value| unsafe { value.assume_init() }))
    }
}
