//! The CPU's hash table.
//!
//! A bucket is one cache line of eight slots, each a tag and a place, filled from the front by compare-and-swap. So a
//! lookup reads one line, unless that is full, and tests it without a branch. Lines are fetched well ahead, which keeps
//! many misses in flight and leaves the probe rows in their order. No code is reserved: a slot is empty by its place.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use super::encode::{Code, share};
use super::lookup::{CHUNK, Found, Leaders, Lookup, NONE, Repeat, Traits};
use crate::runtime::{Context, Kernel, Lanes, Progress, Result, host, prefetch};

const SLOTS: usize = 8;
/// How many codes ahead a line is fetched.
const AHEAD: usize = 64;
/// The codes whose hashes are worked out together.
const BLOCK: usize = 1024;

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
    buckets: u32,
    mask: u64,
}

impl Shape {
    /// A code's first bucket, and its tag.
    #[inline(always)]
    fn locate<C: Code>(self, code: C) -> (u32, u32) {
        let hash = code.hash() & (self.mask | if size_of::<C>() == 4 { u32::MAX.into() } else { 0 });
        (share(hash, self.buckets as usize) as u32, hash as u32)
    }

    #[inline(always)]
    fn bucket<T>(self, slots: &[T], bucket: u32) -> &[T; SLOTS] {
        &slots[self.skipped + bucket as usize * SLOTS..][..SLOTS].as_chunks().0[0]
    }

    #[inline(always)]
    fn next(self, bucket: u32) -> u32 {
        if bucket + 1 == self.buckets { 0 } else { bucket + 1 }
    }

    #[inline(always)]
    fn prefetch<T>(self, slots: &[T], bucket: u32) {
        prefetch(slots.as_ptr().wrapping_add(self.skipped + bucket as usize * SLOTS));
    }

    /// The first buckets and the tags of a block of codes, and of those just after it.
    #[inline(always)]
    fn locate_block<C: Code>(self, codes: &[C], located: &mut [[u32; BLOCK + AHEAD]; 2]) {
        let [buckets, tags] = located;
        for ((bucket, tag), &code) in buckets.iter_mut().zip(tags).zip(codes) {
            (*bucket, *tag) = self.locate(code);
        }
    }
}

impl<'a, C: Code> CpuTable<'a, C> {
    pub fn bytes(rows: usize) -> usize {
        Self::buckets(rows) * SLOTS * size_of::<u64>()
    }

    /// At this load, one bucket in seven is full. A larger table costs more in page faults than it saves.
    fn buckets(rows: usize) -> usize {
        rows / 5 + 1
    }

    /// `mask` has the bits of a hash that are kept.
    pub fn build(codes: Cow<'a, [C]>, mask: u64, context: Context<'_>) -> Result<(Self, Vec<Repeat>)> {
        let buckets = Self::buckets(codes.len());
        let mut slots: Vec<u64> = host::zeros((buckets + 1) * SLOTS);
        let shape =
            Shape { skipped: slots.as_ptr().align_offset(64).min(SLOTS), buckets: buckets as u32, mask };
        assert!(slots.as_ptr().cast::<AtomicU64>().is_aligned());
        // SAFETY: the two types have one layout, and the slots are borrowed exclusively meanwhile.
        let shared: &[AtomicU64] =
            unsafe { std::slice::from_raw_parts(slots.as_mut_ptr().cast(), slots.len()) };
        let chunks =
            (0..codes.len().div_ceil(CHUNK)).into_par_iter().filter(|_| !context.progress.cancelled());
        let repeats = chunks.flat_map_iter(|chunk| {
            let places = chunk * CHUNK..codes.len().min((chunk + 1) * CHUNK);
            context.tune.simd.run(Insert {
                slots: shared,
                shape,
                codes: &codes,
                places,
                progress: context.progress,
            })
        });
        let repeats = context.pool.run(|| {
            // Random writes would have the threads wait on each other's page faults.
            shared
                .par_chunks(1 << 18)
                .filter(|_| !context.progress.cancelled())
                .for_each(|part| part.iter().step_by(512).for_each(|slot| slot.store(0, Relaxed)));
            repeats.collect()
        });
        context.progress.check()?;
        let codes = if size_of::<C>() == 4 { Cow::default() } else { codes };
        Ok((Self { slots, shape, codes }, repeats))
    }

    /// The plain search, for a code whose tag another has.
    #[cold]
    fn search(&self, code: C) -> u32 {
        let (mut bucket, tag) = self.shape.locate(code);
        loop {
            for &slot in self.shape.bucket(&self.slots, bucket) {
                let leader = (slot as u32).wrapping_sub(1);
                if slot == 0
                    || (slot >> 32) as u32 == tag
                        && (size_of::<C>() == 4 || self.codes[leader as usize] == code)
                {
                    return leader;
                }
            }
            bucket = self.shape.next(bucket);
        }
    }

    /// The place in the first slot of a bucket that has a tag, or [`NONE`]; and whether the search has to go on.
    #[inline(always)]
    fn find<L: Lanes>(&self, lanes: L, bucket: u32, tag: u32) -> (u32, bool) {
        const TAGS: u32 = if cfg!(target_endian = "little") { 0xaaaa } else { 0x5555 };
        let slots = self.shape.bucket(&self.slots, bucket);
        // An empty slot has the tag 0, but comes after all others and gives no place.
        let matches = lanes.equal(bytemuck::cast_ref(slots), tag) & TAGS;
        let place = slots[matches.trailing_zeros() as usize / 2 % SLOTS] as u32 * u32::from(matches != 0);
        (place.wrapping_sub(1), (matches == 0) & (slots[SLOTS - 1] != 0))
    }
}

/// Inserts the codes at some places, and returns those that have a leader already.
struct Insert<'a, C> {
    slots: &'a [AtomicU64],
    shape: Shape,
    codes: &'a [C],
    places: Range<usize>,
    progress: Progress<'a>,
}

impl<C: Code> Kernel for Insert<'_, C> {
    type Output = Vec<Repeat>;

    #[inline(always)]
    fn run<L: Lanes>(self, _: L) -> Vec<Repeat> {
        let Self { slots, shape, codes, places, progress } = self;
        let (mut repeats, mut located) = (Vec::new(), [[0; BLOCK + AHEAD]; 2]);
        // Codes whose first bucket is full wait until the next one has been fetched.
        let mut later = Vec::with_capacity(BLOCK);
        for start in places.clone().step_by(BLOCK) {
            shape.locate_block(&codes[start..], &mut located);
            for (at, place) in (start..places.end).take(BLOCK).enumerate() {
                shape.prefetch(slots, located[0][at + AHEAD]);
                let (bucket, tag) = (located[0][at], located[1][at]);
                if !try_insert(shape.bucket(slots, bucket), codes, place, tag, &mut repeats) {
                    shape.prefetch(slots, shape.next(bucket));
                    later.push((place, shape.next(bucket), tag));
                }
            }
            for (place, mut bucket, tag) in later.drain(..).take_while(|_| !progress.cancelled()) {
                while !try_insert(shape.bucket(slots, bucket), codes, place, tag, &mut repeats) {
                    bucket = shape.next(bucket);
                }
            }
        }
        repeats
    }
}

/// Returns `false` if the bucket is full of other codes.
#[inline(always)]
fn try_insert<C: Code>(
    bucket: &[AtomicU64; SLOTS],
    codes: &[C],
    place: usize,
    tag: u32,
    repeats: &mut Vec<Repeat>,
) -> bool {
    let mut open = 0u32;
    for (at, slot) in bucket.iter().enumerate() {
        let held = slot.load(Relaxed);
        open |= u32::from((held == 0) | ((held >> 32) as u32 == tag)) << at;
    }
    for slot in &bucket[(open.trailing_zeros() as usize).min(SLOTS)..] {
        let mut held = slot.load(Relaxed);
        if held == 0 {
            let own = u64::from(tag) << 32 | (place as u64 + 1);
            let Err(other) = slot.compare_exchange(0, own, Relaxed, Relaxed) else { return true };
            held = other;
        }
        let leader = held as u32 as usize - 1;
        if (held >> 32) as u32 == tag && (size_of::<C>() == 4 || codes[leader] == codes[place]) {
            repeats.push((leader as u64) << 32 | place as u64);
            return true;
        }
    }
    false
}

/// Finds the leaders of at most a chunk of codes, and returns how many have one.
struct Probe<'a, C: Code> {
    table: &'a CpuTable<'a, C>,
    codes: &'a [C],
    leaders: &'a mut [u32],
    progress: Progress<'a>,
}

impl<C: Code> Kernel for Probe<'_, C> {
    type Output = usize;

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) -> usize {
        let Self { table, codes, leaders, progress } = self;
        let shape = table.shape;
        let mut located = [[0; BLOCK + AHEAD]; 2];
        // Codes whose search goes on, each with the last bucket that it tried.
        let (mut later, mut count) = ([(0, 0); CHUNK], 0);
        for (leaders, start) in leaders.chunks_mut(BLOCK).zip((0..).step_by(BLOCK)) {
            shape.locate_block(&codes[start..], &mut located);
            for (at, leader) in leaders.iter_mut().enumerate() {
                shape.prefetch(&table.slots, located[0][at + AHEAD]);
                let goes_on;
                (*leader, goes_on) = table.find(lanes, located[0][at], located[1][at]);
                later[count % CHUNK] = ((start + at) as u32, located[0][at]);
                count += usize::from(goes_on);
            }
        }
        while count > 0 && !progress.cancelled() {
            let waiting = std::mem::take(&mut count);
            for place in 0..waiting {
                shape.prefetch(&table.slots, later[(place + AHEAD).min(waiting - 1)].1 + 1);
                let (at, bucket) = (later[place].0 as usize, shape.next(later[place].1));
                let goes_on;
                (leaders[at], goes_on) = table.find(lanes, bucket, shape.locate(codes[at]).1);
                later[count] = (at as u32, bucket);
                count += usize::from(goes_on);
            }
        }
        // A tag is only half of a wide code.
        for (at, &code) in codes.iter().enumerate().filter(|_| size_of::<C>() > 4) {
            let ahead = leaders.get(at + AHEAD).map_or(0, |&ahead| if ahead == NONE { 0 } else { ahead });
            prefetch(table.codes.as_ptr().wrapping_add(ahead as usize));
            if table.codes.get(leaders[at] as usize).is_some_and(|&held| held != code)
                && !progress.cancelled()
            {
                leaders[at] = table.search(code);
            }
        }
        Leaders::count(leaders)
    }
}

impl<C: Code> Lookup<C> for CpuTable<'_, C> {
    fn traits(&self) -> Traits {
        Traits { slice_rows: [1 << 20; 2], lanes: 1, tallies: false }
    }

    fn probe(&self, codes: &[C], first: u32, context: Context<'_>) -> Result<Box<dyn Found + '_>> {
        let matches: Vec<_> = codes.chunks(CHUNK).map(|_| AtomicUsize::new(0)).collect();
        let probe = |chunk: usize, leaders: &mut [u32]| {
            let (codes, progress) = (&codes[chunk * CHUNK..][..leaders.len()], context.progress);
            matches[chunk]
                .store(context.tune.simd.run(Probe { table: self, codes, leaders, progress }), Relaxed);
        };
        let leaders = context.pool.run(|| host::in_chunks(codes.len(), CHUNK, || false, probe));
        let matches = matches.into_iter().map(AtomicUsize::into_inner).collect();
        context.progress.check()?;
        Ok(Box::new(Leaders { first, leaders, matches }))
    }
}
