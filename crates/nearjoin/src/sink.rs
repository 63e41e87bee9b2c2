//! Sink: turn slices into what the caller asked for, whole in memory or in batches.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rayon::prelude::*;

use crate::budget::{Budget, Hold};
use crate::context::Context;
use crate::host::{self, Pool};
use crate::monitor::Progress;
use crate::schedule::{Slice, Target};
use crate::{Error, Result};

/// A result of at most this many bytes is not worth asking the system about.
const SMALL: u64 = 1 << 28;

/// The most pairs in a streamed batch, unless one row has more. The caller may well keep a copy or two of it.
pub(crate) fn batch_pairs(budget: &Budget) -> u64 {
    (budget.total() / 256).min(1 << 21)
}

/// Consecutive pairs of a streamed result. The slices have one length.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Batch<'a> {
    /// The left row of each pair.
    pub left: &'a [u32],
    /// The right row of each pair.
    pub right: &'a [u32],
    /// The reference distance of each pair, unless distances were switched off.
    pub distance: Option<&'a [f64]>,
}

/// The columns of a list of pairs, which grow slice by slice.
pub(crate) struct Columns {
    pub left: Option<Vec<u32>>,
    pub right: Vec<u32>,
    pub distances: Option<Vec<f64>>,
    /// Pairs whose room was faulted in ahead, and so no longer shows as free memory.
    resident: usize,
    /// If they are a whole result: their place in the call's budget.
    hold: Option<Hold>,
}

impl Columns {
    pub fn new(left: bool, distances: bool) -> Self {
        Self {
            left: left.then(Vec::new),
            right: Vec::new(),
            distances: distances.then(Vec::new),
            resident: 0,
            hold: None,
        }
    }

    /// Counts these columns against a budget from now on.
    pub fn charge_to(&mut self, budget: &Budget) {
        self.hold = Some(budget.hold(0));
    }

    pub fn bytes(&self, pairs: u64) -> u64 {
        pairs.saturating_mul(4 + 4 * u64::from(self.left.is_some()) + 8 * u64::from(self.distances.is_some()))
    }

    /// Refuses a result of this many pairs in all, if what is still missing of it cannot fit.
    pub fn admit(&self, pairs: u64) -> Result<()> {
        let missing = self.bytes(pairs.saturating_sub(self.right.len().max(self.resident) as u64));
        if self.bytes(pairs) > self.allowed()
            || self.bytes(pairs) > SMALL && missing > host::available_memory()
        {
            Err(self.too_large(pairs))
        } else {
            Ok(())
        }
    }

    /// The same, and reserves their room in the budget.
    pub fn expect(&mut self, pairs: u64) -> Result<()> {
        let bytes = self.admit(pairs).map(|()| self.bytes(pairs))?;
        self.hold.iter_mut().for_each(|hold| hold.raise(bytes));
        Ok(())
    }

    fn allowed(&self) -> u64 {
        self.hold.as_ref().map_or(u64::MAX, Hold::most)
    }

    /// The scratch space that a whole result of this many pairs may use: a share of its size, if that is free too.
    pub fn spare_bytes(&self, pairs: u64) -> u64 {
        let bytes = self.bytes(pairs);
        let free = if bytes > SMALL { host::available_memory().saturating_sub(bytes) / 2 } else { u64::MAX };
        free.min(bytes / 5 * 2)
    }

    fn too_large(&self, pairs: u64) -> Error {
        let available =
            host::available_memory().saturating_add(self.bytes(self.right.len() as u64)).min(self.allowed());
        Error::ResultTooLarge { pairs, bytes: self.bytes(pairs), available }
    }

    #[must_use]
    fn reserve(&mut self, pairs: usize) -> bool {
        host::reserve(&mut self.right, pairs)
            && self.left.as_mut().is_none_or(|left| host::reserve(left, pairs))
            && self.distances.as_mut().is_none_or(|distances| host::reserve(distances, pairs))
    }

    /// Runs `work`, and meanwhile faults in room for about `pairs` pairs on `threads` other threads. Fresh pages cost
    /// more than the copy that fills them.
    pub fn fault_in_during<T>(
        &mut self,
        pairs: u64,
        threads: usize,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if threads == 0 || self.bytes(pairs) < SMALL / 8 || !self.reserve(pairs as usize / 4 * 5) {
            return work();
        }
        let (pool, done, pairs) = (Pool::new(threads)?, AtomicBool::new(false), pairs as usize);
        self.resident = pairs;
        std::thread::scope(|scope| {
            scope.spawn(|| {
                pool.run(|| {
                    host::fault_in(&mut self.right, pairs, &done);
                    self.left.iter_mut().for_each(|left| host::fault_in(left, pairs, &done));
                    self.distances.iter_mut().for_each(|distances| host::fault_in(distances, pairs, &done));
                });
            });
            let outcome = work();
            done.store(true, Relaxed);
            outcome
        })
    }

    /// Makes room for `count` more pairs, and returns it. `final_size` is a guess, to save growing again.
    fn room_for(&mut self, count: usize, final_size: u64) -> Result<Target<'_>> {
        let length = self.right.len() + count;
        self.expect(length as u64)?;
        if length > self.right.capacity()
            && !self.reserve(length.max(final_size as usize))
            && !self.reserve(length)
        {
            return Err(self.too_large(length as u64));
        }
        Ok(Target {
            right: &mut self.right.spare_capacity_mut()[..count],
            distances: self.distances.as_mut().map(|distances| &mut distances.spare_capacity_mut()[..count]),
        })
    }

    /// # Safety
    /// Every column must be filled up to `length`.
    unsafe fn set_len(&mut self, length: usize) {
        // SAFETY: by the caller's promise.
        unsafe {
            self.right.set_len(length);
            self.left.iter_mut().for_each(|left| left.set_len(length));
            self.distances.iter_mut().for_each(|distances| distances.set_len(length));
        }
    }

    pub fn clear(&mut self) {
        // SAFETY: nothing needs to be filled.
        unsafe { self.set_len(0) }
    }

    /// Appends a slice that is a table. There must be no column of left rows.
    pub fn append_table(&mut self, slice: &Slice<'_>, final_size: u64, progress: Progress<'_>) -> Result<()> {
        assert!(self.left.is_none());
        let (Some(lists), count) = (&slice.lists, slice.pairs as usize) else { return Ok(()) };
        lists.write(&[], 0..slice.span.len(), self.room_for(count, final_size)?, progress)?;
        // SAFETY: `write` filled `count` more elements of each column.
        unsafe { self.set_len(self.right.len() + count) };
        Ok(())
    }

    /// Appends `count` pairs, which `fill` writes as left rows and right rows. There must be no column of distances.
    ///
    /// # Safety
    /// If `fill` succeeds, it must have written every element.
    pub unsafe fn append_pairs(
        &mut self,
        count: usize,
        final_size: u64,
        fill: impl FnOnce(&mut [MaybeUninit<u32>], &mut [MaybeUninit<u32>]) -> Result<()>,
    ) -> Result<()> {
        assert!(self.distances.is_none());
        self.room_for(count, final_size)?;
        let left = self.left.as_mut().map_or(&mut [][..], |left| &mut left.spare_capacity_mut()[..count]);
        fill(left, &mut self.right.spare_capacity_mut()[..count])?;
        // SAFETY: by the caller's promise.
        unsafe { self.set_len(self.right.len() + count) };
        Ok(())
    }

    /// Appends all batches that `stream` hands to its sink. They have the same columns.
    pub fn gather<T>(
        &mut self,
        final_size: u64,
        stream: impl FnOnce(&mut dyn FnMut(Batch<'_>) -> std::io::Result<()>) -> Result<T>,
    ) -> Result<T> {
        let mut refusal = None;
        let outcome = stream(&mut |batch| {
            refusal = self.push(batch, final_size).err();
            refusal.as_ref().map_or(Ok(()), |_| Err(std::io::ErrorKind::OutOfMemory.into()))
        });
        self.trim();
        refusal.map_or(outcome, Err)
    }

    fn push(&mut self, batch: Batch<'_>, final_size: u64) -> Result<()> {
        self.room_for(batch.left.len(), final_size.max(self.right.len() as u64 / 4 * 5))?;
        self.left.iter_mut().for_each(|left| left.extend_from_slice(batch.left));
        self.right.extend_from_slice(batch.right);
        self.distances.iter_mut().zip(batch.distance).for_each(|(own, more)| own.extend_from_slice(more));
        Ok(())
    }

    /// Extends a table to `length` entries with missing neighbours.
    pub fn pad_table(&mut self, length: usize, absent: u32, final_size: u64) -> Result<()> {
        self.room_for(length - self.right.len(), final_size)?;
        self.right.resize(length, absent);
        self.distances.iter_mut().for_each(|distances| distances.resize(length, f64::INFINITY));
        Ok(())
    }

    /// Appends the pairs of some rows of a slice.
    pub fn append(
        &mut self,
        slice: &Slice<'_>,
        rows: Range<usize>,
        final_size: u64,
        pool: &Pool,
        progress: Progress<'_>,
    ) -> Result<()> {
        let count = (slice.offsets[rows.end] - slice.offsets[rows.start]) as usize;
        let Some(lists) = slice.lists.as_ref().filter(|_| count > 0) else { return Ok(()) };
        let length = self.right.len() + count;
        let target = self.room_for(count, final_size)?;
        lists.write(&slice.offsets, rows.clone(), target, progress)?;
        if let Some(left) = &mut self.left {
            let (first, offsets) =
                (slice.span.start + rows.start as u32, &slice.offsets[rows.start..=rows.end]);
            pool.run(|| repeat_rows(first, offsets, &mut left.spare_capacity_mut()[..count]));
        }
        // SAFETY: `write` and `repeat_rows` filled `count` more elements of each column.
        unsafe { self.set_len(length) };
        Ok(())
    }

    /// Gives back the room that the guess left unused.
    pub fn trim(&mut self) {
        self.right.shrink_to_fit();
        self.left.iter_mut().for_each(Vec::shrink_to_fit);
        self.distances.iter_mut().for_each(Vec::shrink_to_fit);
    }

    /// Hands a slice to `sink` in batches, reusing these columns for each.
    pub fn stream(
        &mut self,
        slice: &Slice<'_>,
        context: Context<'_>,
        progress: Progress<'_>,
        sink: &mut dyn FnMut(Batch<'_>) -> std::io::Result<()>,
    ) -> Result<()> {
        let (offsets, most) = (&slice.offsets, batch_pairs(context.budget));
        let share = |row: usize| offsets[row] as f64 / slice.pairs as f64;
        for Range { start: first, end } in row_runs(offsets, 0..slice.span.len(), most) {
            progress.check()?;
            self.clear();
            self.append(
                slice,
                first..end,
                slice.pairs.min(most),
                context.pool,
                progress.part(share(first), share(end)),
            )?;
            let left = self.left.as_deref().unwrap_or_default();
            sink(Batch { left, right: &self.right, distance: self.distances.as_deref() })
                .map_err(Error::Sink)?;
        }
        Ok(())
    }
}

/// Cuts some rows into runs that have at most `most` pairs, unless one row has more. Every run has a pair.
pub(crate) fn row_runs(offsets: &[u64], rows: Range<usize>, most: u64) -> impl Iterator<Item = Range<usize>> {
    let offsets = &offsets[..=rows.end];
    let from = move |first: usize| {
        let next = offsets.get(offsets.partition_point(|&at| at <= offsets[first]))?;
        Some(first..offsets.partition_point(|&at| at <= (offsets[first] + most).max(*next)) - 1)
    };
    std::iter::successors(from(rows.start), move |run| from(run.end))
}

/// Fills `target` with each row number from `first` on, as often as `offsets` says.
fn repeat_rows(first: u32, offsets: &[u64], target: &mut [MaybeUninit<u32>]) {
    let size = (target.len() / rayon::current_num_threads()).clamp(1 << 15, 1 << 19);
    target.par_chunks_mut(size).enumerate().for_each(|(chunk, mut rest)| {
        let mut at = offsets[0] + (chunk * size) as u64;
        let mut row = offsets.partition_point(|&offset| offset <= at) - 1;
        while !rest.is_empty() {
            let (len, number) =
                (rest.len().min((offsets[row + 1] - at) as usize), MaybeUninit::new(first + row as u32));
            // A short run's end is unpredictable, so write past it. The next runs cover the excess.
            match rest.first_chunk_mut::<40>() {
                Some(ample) if len <= ample.len() => ample.fill(number),
                _ => rest[..len].fill(number),
            }
            (at, row, rest) = (offsets[row + 1], row + 1, &mut rest[len..]);
        }
    });
}

/// Extends a graph's offsets, which end at the total so far, to the end of a slice.
pub(crate) fn extend_offsets(offsets: &mut Vec<u64>, slice: Slice<'_>) {
    if slice.span.start == 0 {
        *offsets = slice.offsets;
    } else {
        let before = offsets[offsets.len() - 1];
        offsets.resize(slice.span.start as usize, before);
        offsets.extend(slice.offsets.iter().map(|offset| before + offset));
    }
}
