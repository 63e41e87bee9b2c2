//! The CPU's hash table.
//!
//! A bucket is one cache line of eight slots, each a tag and a place, filled from the front by compare-and-swap. So a
//! lookup reads one line, unless that is full, and tests it without a branch. Lines are fetched well ahead, which keeps
//! many misses in flight and leaves the probe rows in their order. No code is reserved: a slot is empty by its place.

use std::borrow::Cow;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;

use super::encode::{Code, share};
use super::lookup::{CHUNK, Found, Leaders, Lookup, NONE, Repeat};
use crate::Result;
use crate::context::Context;
use crate::host::{self, prefetch};

const SLOTS: usize = 8;
/// How many codes ahead a line is fetched.
const AHEAD: usize = 24;

pub struct CpuTable<'a, C: Code> {
    /// A tag in the high half, and one more than a place in the low half.
    slots: Vec<u64>,
    shape: Shape,
    /// Only wide codes are read again, since a tag is half of one.
    codes: Cow<'a, [C]>,
}

#[derive(Clone, Copy)]
struct Shape {
    /// The slots before the first bucket, which starts a cache line.
    skipped: usize,
    buckets: usize,
    mask: u64,
}

impl Shape {
    /// A code's first bucket, and its tag as a slot has it.
    #[inline(always)]
    fn locate<C: Code>(self, code: C) -> (usize, u64) {
        let hash = code.hash() & (self.mask | if size_of::<C>() == 4 { u32::MAX.into() } else { 0 });
        (share(hash, self.buckets), hash << 32)
    }

    #[inline(always)]
    fn bucket<T>(self, slots: &[T], bucket: usize) -> &[T; SLOTS] {
        &slots[self.skipped + bucket * SLOTS..][..SLOTS].as_chunks().0[0]
    }

    #[inline(always)]
    fn next(self, bucket: usize) -> usize {
        if bucket + 1 == self.buckets { 0 } else { bucket + 1 }
    }

    /// Calls `visit` with each code's number, first bucket and tag.
    #[inline(always)]
    fn for_each<C: Code, T>(self, slots: &[T], codes: &[C], mut visit: impl FnMut(usize, usize, u64)) {
        const BLOCK: usize = 512;
        let mut located = [(0, 0); BLOCK + AHEAD];
        for start in (0..codes.len()).step_by(BLOCK) {
            located.iter_mut().zip(&codes[start..]).for_each(|(slot, &code)| *slot = self.locate(code));
            for (at, window) in (start..codes.len()).zip(located.windows(AHEAD + 1)) {
                prefetch(slots.as_ptr().wrapping_add(self.skipped + window[AHEAD].0 * SLOTS));
                visit(at, window[0].0, window[0].1);
            }
        }
    }
}

/// The place in a slot of a bucket that has a tag, or [`NONE`].
#[inline(always)]
fn find(bucket: &[u64; SLOTS], tag: u64) -> u32 {
    // An empty slot adds nothing, even to the tag 0.
    let places = bucket.map(|slot| if (slot >> 32) as u32 == (tag >> 32) as u32 { slot as u32 } else { 0 });
    places.into_iter().fold(0, |found, place| found.max(place)).wrapping_sub(1)
}

impl<'a, C: Code> CpuTable<'a, C> {
    pub fn bytes(rows: usize) -> usize {
        Self::buckets(rows) * SLOTS * size_of::<u64>()
    }

    /// At this load, one bucket in twenty is full.
    fn buckets(rows: usize) -> usize {
        rows / 4 + 1
    }

    /// `mask` has the bits of a hash that are kept.
    pub fn build(codes: Cow<'a, [C]>, mask: u64, context: Context<'_>) -> Result<(Self, Vec<Repeat>)> {
        let buckets = Self::buckets(codes.len());
        let mut slots: Vec<u64> = host::zeros((buckets + 1) * SLOTS);
        let shape = Shape { skipped: slots.as_ptr().align_offset(64).min(SLOTS), buckets, mask };
        assert!(slots.as_ptr().cast::<AtomicU64>().is_aligned());
        // SAFETY: the two types have one layout, and the slots are borrowed exclusively meanwhile.
        let shared: &[AtomicU64] =
            unsafe { std::slice::from_raw_parts(slots.as_mut_ptr().cast(), slots.len()) };
        let insert = |place: usize, mut bucket: usize, tag: u64| loop {
            for slot in shape.bucket(shared, bucket) {
                let mut held = slot.load(Relaxed);
                if held == 0 {
                    let Err(other) = slot.compare_exchange(0, tag | (place as u64 + 1), Relaxed, Relaxed)
                    else {
                        return None;
                    };
                    held = other;
                }
                let leader = held as u32 as usize - 1;
                if held >> 32 == tag >> 32 && (size_of::<C>() == 4 || codes[leader] == codes[place]) {
                    return Some((leader << 32 | place) as Repeat);
                }
            }
            bucket = shape.next(bucket);
        };
        let chunks = codes.par_chunks(CHUNK).enumerate().filter(|_| !context.progress.cancelled());
        let repeats = chunks.flat_map_iter(|(chunk, own)| {
            let mut repeats = Vec::new();
            shape.for_each(shared, own, |at, bucket, tag| {
                repeats.extend(insert(chunk * CHUNK + at, bucket, tag))
            });
            repeats
        });
        let repeats = context.pool.run(|| {
            // Random writes would have the threads wait on each other's page faults.
            shared
                .par_chunks(1 << 18)
                .for_each(|part| part.iter().step_by(512).for_each(|slot| slot.store(0, Relaxed)));
            repeats.collect()
        });
        context.progress.check()?;
        let codes = if size_of::<C>() == 4 { Cow::default() } else { codes };
        Ok((Self { slots, shape, codes }, repeats))
    }

    /// The plain search, which the quick one leaves the rare cases to.
    #[cold]
    fn search(&self, code: C) -> u32 {
        let (mut bucket, tag) = self.shape.locate(code);
        loop {
            for &slot in self.shape.bucket(&self.slots, bucket) {
                let leader = (slot as u32).wrapping_sub(1);
                if slot == 0
                    || slot >> 32 == tag >> 32 && (size_of::<C>() == 4 || self.codes[leader as usize] == code)
                {
                    return leader;
                }
            }
            bucket = self.shape.next(bucket);
        }
    }

    fn probe_chunk(&self, codes: &[C], leaders: &mut [u32]) {
        // The codes whose first bucket is full and lacks them wait until the next one has been fetched.
        let (mut later, mut count) = ([0u16; CHUNK], 0);
        self.shape.for_each(&self.slots, codes, |at, bucket, tag| {
            let slots = self.shape.bucket(&self.slots, bucket);
            leaders[at] = find(slots, tag);
            later[count % CHUNK] = at as u16;
            count += usize::from((leaders[at] == NONE) & (slots[SLOTS - 1] != 0));
        });
        for (place, &at) in later[..count].iter().enumerate() {
            let ahead = self.shape.locate(codes[later[(place + AHEAD).min(count - 1)] as usize]).0;
            prefetch(self.shape.bucket(&self.slots, self.shape.next(ahead)));
            leaders[at as usize] = self.search(codes[at as usize]);
        }
        if size_of::<C>() == 4 {
            return;
        }
        for (at, &code) in codes.iter().enumerate() {
            leaders
                .get(at + AHEAD)
                .and_then(|&ahead| self.codes.get(ahead as usize))
                .into_iter()
                .for_each(|code| prefetch(code));
            if leaders[at] != NONE && self.codes.get(leaders[at] as usize) != Some(&code) {
                leaders[at] = self.search(code);
            }
        }
    }
}

impl<C: Code> Lookup<C> for CpuTable<'_, C> {
    fn slice_rows(&self) -> usize {
        1 << 20
    }

    fn probe(&self, codes: &[C], first: u32, context: Context<'_>) -> Result<Box<dyn Found + '_>> {
        let mut leaders = vec![0; codes.len()];
        let chunks = leaders.par_chunks_mut(CHUNK).zip(codes.par_chunks(CHUNK));
        let matches = chunks.map(|(leaders, codes)| {
            self.probe_chunk(codes, leaders);
            Leaders::count(leaders)
        });
        let matches = context.pool.run(|| matches.collect());
        Ok(Box::new(Leaders { first, leaders, matches }))
    }
}
