//! The pairs of a result, whole in memory or in batches.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rayon::prelude::*;

use crate::runtime::{Budget, Context, Error, Hold, Pool, Result, host, limits};

/// A result of at most this many bytes is not worth asking the system about.
const SMALL: u64 = 1 << 28;
/// Nor are fewer than these worth threads that fault them in.
const FAULTED_BYTES: usize = 1 << 25;
/// The entries of a table in one parallel task.
const TABLE_CHUNK: usize = 1 << 14;

/// The most pairs in a streamed batch, unless one row has more. The caller may well keep a copy or two of it.
pub fn batch_pairs(budget: &Budget) -> u64 {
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

impl<'a> Batch<'a> {
    /// Each left row with its right rows, and their distances if there are any.
    pub(crate) fn lists(self) -> impl Iterator<Item = (u32, &'a [u32], &'a [f64])> {
        let mut end = 0;
        std::iter::from_fn(move || {
            let (start, rest) = (end, &self.left[end..]);
            let row = rest.first()?;
            // Lists can be long, so this gallops.
            let beyond = (1..).map(|power| 1 << power).find(|&place| rest.get(place) != Some(row))?;
            end += rest[..beyond.min(rest.len())].partition_point(|other| other == row);
            Some((*row, &self.right[start..end], self.distance.map_or(&[][..], |all| &all[start..end])))
        })
    }
}

/// Takes the batches of a stream.
pub type BatchSink<'s> = &'s mut dyn FnMut(Batch<'_>) -> std::io::Result<()>;

/// Where lists go.
pub struct Target<'a> {
    pub right: &'a mut [MaybeUninit<u32>],
    pub distances: Option<&'a mut [MaybeUninit<f64>]>,
}

impl<'a> Target<'a> {
    /// Some of its entries.
    pub fn part(&mut self, places: Range<usize>) -> Target<'_> {
        Target {
            right: &mut self.right[places.clone()],
            distances: self.distances.as_mut().map(|distances| &mut distances[places]),
        }
    }

    /// Cuts off so many of its first entries.
    pub fn take(&mut self, count: usize) -> Target<'a> {
        Target {
            right: self.right.split_off_mut(..count).expect("it has so many"),
            distances: self.distances.as_mut().and_then(|distances| distances.split_off_mut(..count)),
        }
    }

    /// Runs `work`, and meanwhile faults in its pages and those of `left`, on most of the threads of an idle pool. Fresh pages
    /// cost more than the copy that fills them.
    pub fn fault_in_during<T>(
        self,
        left: &mut [MaybeUninit<u32>],
        idle: &Pool,
        work: impl FnOnce() -> T,
    ) -> T {
        let Self { right, distances } = self;
        let (distances, threads) = (distances.unwrap_or_default(), idle.threads() * 3 / 4);
        let is_worth =
            threads > 0 && size_of_val(left) + size_of_val(right) + size_of_val(distances) >= FAULTED_BYTES;
        let Some(Ok(pool)) = is_worth.then(|| Pool::new(threads)) else { return work() };
        let done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                pool.run(|| {
                    [right, left].into_iter().for_each(|rows| host::fault_in(rows, &done));
                    host::fault_in(distances, &done);
                });
            });
            let outcome = work();
            done.store(true, Relaxed);
            outcome
        })
    }

    /// Makes it a table of missing neighbours.
    pub fn fill_missing(&mut self, absent: u32) {
        self.right.fill(MaybeUninit::new(absent));
        self.distances.iter_mut().for_each(|distances| distances.fill(MaybeUninit::new(f64::INFINITY)));
    }
}

/// The columns of a list of pairs, which grow slice by slice.
pub struct Columns {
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
            || self.bytes(pairs) > SMALL && missing > limits::available_memory()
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
        let free =
            if bytes > SMALL { limits::available_memory().saturating_sub(bytes) / 2 } else { u64::MAX };
        free.min(bytes / 5 * 2)
    }

    fn too_large(&self, pairs: u64) -> Error {
        let available = limits::available_memory()
            .saturating_add(self.bytes(self.right.len() as u64))
            .min(self.allowed());
        Error::ResultTooLarge { pairs, bytes: self.bytes(pairs), available }
    }

    #[must_use]
    fn reserve(&mut self, pairs: usize) -> bool {
        host::reserve(&mut self.right, pairs)
            && self.left.as_mut().is_none_or(|left| host::reserve(left, pairs))
            && self.distances.as_mut().is_none_or(|distances| host::reserve(distances, pairs))
    }

    /// [`Target::fault_in_during`], for about so many pairs.
    pub fn fault_in_during<T>(&mut self, pairs: usize, idle: &Pool, work: impl FnOnce() -> T) -> T {
        if self.bytes(pairs as u64) < FAULTED_BYTES as u64 || !self.reserve(pairs / 4 * 5) {
            return work();
        }
        self.resident = pairs;
        let (left, target) = self.spare(pairs);
        target.fault_in_during(left, idle, work)
    }

    /// The room for so many more left rows, if it has those, and for the rest of those pairs.
    fn spare(&mut self, count: usize) -> (&mut [MaybeUninit<u32>], Target<'_>) {
        let left = self.left.as_mut().map_or(&mut [][..], |left| &mut left.spare_capacity_mut()[..count]);
        let distances = self.distances.as_mut().map(|distances| &mut distances.spare_capacity_mut()[..count]);
        (left, Target { right: &mut self.right.spare_capacity_mut()[..count], distances })
    }

    /// Makes room for `count` more pairs, and returns it. `final_size` is a guess, to save growing again.
    pub fn room_for(&mut self, count: usize, final_size: u64) -> Result<Target<'_>> {
        let length = self.right.len() + count;
        self.expect(length as u64)?;
        if length > self.right.capacity()
            && !self.reserve(length.max(final_size as usize))
            && !self.reserve(length)
        {
            return Err(self.too_large(length as u64));
        }
        Ok(self.spare(count).1)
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

    /// Appends `count` pairs, which `fill` writes: their left rows if it has those, and the rest.
    ///
    /// # Safety
    /// If `fill` succeeds, it must have written every element.
    pub unsafe fn append(
        &mut self,
        count: usize,
        final_size: u64,
        fill: impl FnOnce(&mut [MaybeUninit<u32>], Target<'_>) -> Result<()>,
    ) -> Result<()> {
        self.room_for(count, final_size)?;
        let (left, target) = self.spare(count);
        fill(left, target)?;
        // SAFETY: by the caller's promise.
        unsafe { self.set_len(self.right.len() + count) };
        Ok(())
    }

    /// Appends all batches that `stream` hands to its sink. They have the same columns.
    pub fn gather<T>(
        &mut self,
        final_size: u64,
        stream: impl FnOnce(BatchSink<'_>) -> Result<T>,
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
        self.room_for(batch.right.len(), final_size.max(self.right.len() as u64 / 4 * 5))?;
        self.left.iter_mut().for_each(|left| left.extend_from_slice(batch.left));
        self.right.extend_from_slice(batch.right);
        self.distances.iter_mut().zip(batch.distance).for_each(|(own, more)| own.extend_from_slice(more));
        Ok(())
    }

    /// Extends a table to `length` entries with missing neighbours.
    pub fn pad_table(&mut self, length: usize, absent: u32) -> Result<()> {
        self.room_for(length - self.right.len(), 0)?;
        self.right.resize(length, absent);
        self.distances.iter_mut().for_each(|distances| distances.resize(length, f64::INFINITY));
        Ok(())
    }

    /// Hands `sink` the pairs of a table, which has `k` entries for each row from `first` on.
    pub fn stream_table(
        &self,
        first: u32,
        k: usize,
        absent: u32,
        context: Context<'_>,
        sink: BatchSink<'_>,
    ) -> Result<()> {
        let (rows, distances) = (self.right.len() / k, self.distances.as_deref().unwrap_or_default());
        let most = context.tune.batch.unwrap_or(batch_pairs(context.budget)) as usize;
        let (step, chunk, mut batch) = ((most / k).max(1), (TABLE_CHUNK / k).max(1), Self::new(true, true));
        for start in (0..rows).step_by(step) {
            context.progress.check()?;
            let end = rows.min(start + step);
            let entries =
                |row: usize| (row * k..end.min(row + chunk) * k).filter(|&at| self.right[at] != absent);
            let chunks = || (start..end).into_par_iter().step_by(chunk);
            let counts: Vec<_> = context.pool.run(|| chunks().map(|row| entries(row).count()).collect());
            let fill = |mut left: &mut [MaybeUninit<u32>], mut target: Target<'_>| {
                let cut =
                    |&count: &usize| (left.split_off_mut(..count).unwrap_or_default(), target.take(count));
                let targets = Vec::from_iter(counts.iter().map(cut));
                let write = |(row, (left, target)): (usize, (&mut [MaybeUninit<u32>], Target<'_>))| {
                    let slots = left.iter_mut().zip(target.right).zip(target.distances.unwrap_or_default());
                    for (((left, right), distance), at) in slots.zip(entries(row)) {
                        left.write(first + (at / k) as u32);
                        right.write(self.right[at]);
                        distance.write(distances[at]);
                    }
                };
                context.pool.run(|| chunks().zip(targets).for_each(write));
                Ok(())
            };
            batch.clear();
            // SAFETY: each chunk writes as many entries as it has counted.
            unsafe { batch.append(counts.iter().sum(), 0, fill)? };
            if !batch.right.is_empty() {
                sink(batch.batch()).map_err(Error::Sink)?;
            }
            context.progress.reach(end as f64 / rows as f64);
        }
        Ok(())
    }

    /// Gives back the room that the guess left unused.
    pub fn trim(&mut self) {
        self.right.shrink_to_fit();
        self.left.iter_mut().for_each(Vec::shrink_to_fit);
        self.distances.iter_mut().for_each(Vec::shrink_to_fit);
    }

    pub fn batch(&self) -> Batch<'_> {
        Batch {
            left: self.left.as_deref().unwrap_or_default(),
            right: &self.right,
            distance: self.distances.as_deref(),
        }
    }
}

/// Cuts some rows into runs that have at most `most` pairs, unless one row has more. Every run has a pair.
pub fn row_runs(offsets: &[u64], rows: Range<usize>, most: u64) -> impl Iterator<Item = Range<usize>> {
    let offsets = &offsets[..=rows.end];
    let from = move |first: usize| {
        let next = offsets.get(offsets.partition_point(|&at| at <= offsets[first]))?;
        Some(first..offsets.partition_point(|&at| at <= (offsets[first] + most).max(*next)) - 1)
    };
    std::iter::successors(from(rows.start), move |run| from(run.end))
}
