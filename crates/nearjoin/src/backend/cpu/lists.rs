//! From records to each left row's list of right rows.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use super::CpuWorker;
use super::hits::{BUCKET, Record};
use super::layout::Layout;
use super::sort::{ListTile, PADDING, sort_list};
use crate::backend::slice::Lists;
use crate::data::Target;
use crate::runtime::{Kernel, Lanes, Progress, Result, Scattered, TILE, host, prefetch};

/// The most left positions in one parallel task.
const CHUNK: usize = 128;

/// The records of one bucket, grouped by left position.
struct Bucket {
    records: Vec<Record>,
    /// Where each position's records start, and then the end.
    starts: Vec<usize>,
}

/// Groups the threads' records of one bucket, and returns the number of matches at each position too.
/// It is a kernel for the sake of the instruction that counts bits.
struct Group {
    parts: Vec<Vec<Record>>,
    positions: usize,
}

impl Kernel for Group {
    type Output = (Bucket, Vec<u32>);

    #[inline(always)]
    fn run<L: Lanes>(self, _: L) -> Self::Output {
        let Self { parts, positions } = self;
        // Records count in the high half, and matches in the low one.
        let mut counts = [0u64; BUCKET];
        for part in &parts {
            for record in part {
                counts[record.owner() % BUCKET] += 1 << 32 | u64::from(record.mask().count_ones());
            }
        }
        let mut starts = vec![0; positions + 1];
        let matches = counts[..positions].iter().map(|&count| count as u32).collect();
        let mut total = 0;
        for (start, count) in starts.iter_mut().zip(counts[..positions].iter().chain(&[0])) {
            total += (count >> 32) as usize;
            *start = total;
        }
        let mut records = vec![Record::default(); starts[positions]];
        for part in &parts {
            for &record in part {
                let start = &mut starts[record.owner()];
                *start -= 1;
                records[*start] = record;
            }
        }
        (Bucket { records, starts }, matches)
    }
}

pub struct RecordLists<'a> {
    worker: &'a CpuWorker<'a>,
    left: Arc<Layout>,
    first_row: usize,
    sorted: bool,
    buckets: Vec<Bucket>,
}

impl<'a> RecordLists<'a> {
    /// Takes each thread's buckets, and returns the offsets of the rows in `span` too.
    pub fn new(
        worker: &'a CpuWorker<'a>,
        left: Arc<Layout>,
        span: Range<u32>,
        sorted: bool,
        mut threads: Vec<Vec<Vec<Record>>>,
    ) -> (Self, Vec<u64>) {
        let first_row = span.start as usize;
        let parts =
            |bucket: usize| threads.iter_mut().map(|buckets| std::mem::take(&mut buckets[bucket])).collect();
        let parts: Vec<Vec<_>> = (0..left.len.div_ceil(BUCKET)).map(parts).collect();
        let mut offsets: Vec<u64> = host::zeros(span.len() + 1);
        let lengths = Scattered::over(&mut offsets[1..]);
        let group = |(parts, rows): (_, &[u32])| {
            let (bucket, matches) = worker.context.tune.simd.run(Group { parts, positions: rows.len() });

            for (&row, matches) in rows.iter().zip(matches) {
                // SAFETY: a row is at one position only.
                unsafe { lengths.part(row as usize - first_row, 1)[0] = MaybeUninit::new(matches.into()) };
            }
            bucket
        };
        let buckets =
            parts.into_par_iter().zip(left.rows().par_chunks(BUCKET)).with_max_len(1).map(group).collect();
        (1..offsets.len()).for_each(|row| offsets[row] += offsets[row - 1]);
        (Self { worker, left, first_row, sorted, buckets }, offsets)
    }
}

impl Lists for RecordLists<'_> {
    fn write(
        &self,
        offsets: &[u64],
        rows: Range<usize>,
        target: Target<'_>,
        progress: Progress<'_>,
    ) -> Result<()> {
        let output = Written {
            lists: self,
            first_row: self.first_row + rows.start,
            offsets: &offsets[rows.start..=rows.end],
            right: Scattered::new(target.right),
            distances: target.distances.map(Scattered::new),
        };
        let size = (self.left.len / (16 * self.worker.context.pool.threads())).next_power_of_two().min(CHUNK);
        let (chunks, done) = (self.left.len.div_ceil(size), AtomicUsize::new(0));
        self.worker.context.pool.run(|| {
            (0..chunks).into_par_iter().with_max_len(64).try_for_each_init(Vec::new, |scratch, chunk| {
                let positions = chunk * size..self.left.len.min((chunk + 1) * size);
                self.worker.context.tune.simd.run(Expand { output: &output, positions, scratch });
                if chunk % 16 == 0 {
                    progress.reach(done.fetch_add(16, Relaxed) as f64 / chunks as f64);
                }
                progress.check()
            })
        })
    }
}

struct Written<'a> {
    lists: &'a RecordLists<'a>,
    /// The row that `offsets` starts at.
    first_row: usize,
    offsets: &'a [u64],
    right: Scattered<'a, u32>,
    distances: Option<Scattered<'a, f64>>,
}

/// Writes the lists of those positions whose rows are wanted. Going by position keeps the right rows in cache.
struct Expand<'a> {
    output: &'a Written<'a>,
    positions: Range<usize>,
    scratch: &'a mut Vec<ListTile>,
}

impl Kernel for Expand<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) {
        let Self { output, positions, scratch } = self;
        let (lists, offsets) = (output.lists, output.offsets);
        let (bucket, right) = (&lists.buckets[positions.start / BUCKET], &*lists.worker.right);

        // The places are scattered. Reading them all first lets their cache misses overlap.
        let mut wanted = [(0, 0, 0); CHUNK];
        let (mut count, all) = (0, positions.len());
        for position in positions {
            let row = (lists.left.rows()[position] as usize).wrapping_sub(output.first_row);
            if row < offsets.len() - 1 {
                wanted[count] = (
                    position,
                    (offsets[row] - offsets[0]) as usize,
                    (offsets[row + 1] - offsets[row]) as usize,
                );
                count += 1;
            }
        }
        let is_thin = output.distances.is_some() && 2 * count < all;
        for (place, &(position, start, len)) in wanted[..count].iter().enumerate() {
            if let Some(&row) = lists.left.rows().get(position + CHUNK) {
                prefetch(offsets.as_ptr().wrapping_add((row as usize).wrapping_sub(output.first_row)));
            }
            let (_, ahead, ahead_len) = wanted[(place + 6) % CHUNK];
            for at in [0, ahead_len / 3, ahead_len / 3 * 2, ahead_len] {
                prefetch(output.right.address(ahead + at));
            }
            if len == 0 {
                continue;
            }
            if scratch.len() < len / TILE + 2 {
                scratch.resize(len / TILE + 2, [0; TILE]);
            }
            let (list, mut filled) = (scratch.as_flattened_mut(), 0);
            for record in
                &bucket.records[bucket.starts[position % BUCKET]..bucket.starts[position % BUCKET + 1]]
            {
                let target = &mut list[filled..filled + TILE].as_chunks_mut().0[0];
                lanes.compress(right.rows_from(record.first()), record.mask(), target);
                filled += record.mask().count_ones() as usize;
            }
            // Few of these positions are wanted, so the last one's right rows are not this one's.
            if is_thin {
                list[..len.min(4 * TILE)].iter().for_each(|&row| lists.worker.problem.right.prefetch(row));
            }
            if lists.sorted && len > 1 {
                list[len..len + TILE].fill(PADDING);
                sort_list(lanes, &mut scratch[..len.div_ceil(TILE)]);
            }
            let list = &scratch.as_flattened()[..len];
            // SAFETY: a row is at one position only, and the offsets give each row a range of its own.
            let (slots, distances) = unsafe {
                (output.right.part(start, len), output.distances.as_ref().map(|all| all.part(start, len)))
            };
            slots.iter_mut().zip(list).for_each(|(slot, &row)| *slot = MaybeUninit::new(row));
            if let Some(distances) = distances {
                lists.worker.problem.reference().distances(lists.left.rows()[position], list, distances);
            }
        }
    }
}
