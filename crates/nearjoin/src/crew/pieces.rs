//! What the small joins of a dealt range join find, in the input's row numbers, and how that becomes each row's list.

use std::mem::MaybeUninit;
use std::ops::Range;

use rayon::prelude::*;

use crate::Result;
use crate::context::Context;
use crate::host::Scattered;
use crate::monitor::Progress;
use crate::prepare::{Problem, Rows};
use crate::schedule::{Keep, Lists, Slice, Target};
use crate::sink::{Columns, batch_pairs, row_runs};

/// The entries that are worth a parallel task.
const CHUNK: u64 = 1 << 17;

/// Some of one row's matches.
struct Run {
    row: u32,
    len: u32,
    start: usize,
}

/// Runs in the order of their rows. A count has no right rows.
#[derive(Default)]
pub struct Piece {
    runs: Vec<Run>,
    right: Vec<u32>,
}

impl Piece {
    pub fn bytes(&self) -> u64 {
        (size_of::<Self>() + size_of_val(&self.runs[..]) + size_of_val(&self.right[..])) as u64
    }

    fn push(&mut self, row: u32, list: impl Iterator<Item = u32>) {
        let start = self.right.len();
        self.right.extend(list);
        let len = (self.right.len() - start) as u32;
        self.runs.extend((len > 0).then_some(Run { row, len, start }));
    }

    fn trimmed(mut self) -> Option<Self> {
        self.runs.shrink_to_fit();
        self.right.shrink_to_fit();
        (!self.runs.is_empty()).then_some(self)
    }

    fn runs_of(&self, rows: &Range<u32>) -> &[Run] {
        let place = |row: u32| self.runs.partition_point(|run| run.row < row);
        &self.runs[place(rows.start)..place(rows.end)]
    }
}

/// Makes pieces of the slices of one small join.
pub struct Sorter<'s> {
    /// The input's numbers of its left and its right rows.
    numbers: [&'s Rows; 2],
    keep: Keep,
    /// Whether the right rows get their pairs too.
    both_ways: bool,
    context: Context<'s>,
    columns: Columns,
}

impl<'s> Sorter<'s> {
    pub fn new(numbers: [&'s Rows; 2], keep: Keep, both_ways: bool, context: Context<'s>) -> Self {
        Self { numbers, keep, both_ways, context, columns: Columns::new(false, false) }
    }

    pub fn take(
        &mut self,
        slice: &Slice<'_>,
        progress: Progress<'_>,
        mut store: impl FnMut(Vec<Piece>) -> Result<()>,
    ) -> Result<()> {
        let (&Self { numbers: [left, right], keep, both_ways, context, .. }, offsets) =
            (&*self, &slice.offsets);
        let first = slice.span.start as usize;
        let number = |place: usize| left.get(first + place);
        if slice.lists.is_none() {
            let lengths = offsets.windows(2).enumerate().filter(|(_, ends)| ends[1] > ends[0]);
            let runs = lengths.map(|(place, ends)| Run {
                row: number(place),
                len: (ends[1] - ends[0]) as u32,
                start: 0,
            });
            return store(Piece { runs: runs.collect(), right: Vec::new() }.trimmed().into_iter().collect());
        }
        let kept =
            |row: u32, other: u32| keep == Keep::All || other > row || keep == Keep::Others && other < row;
        for rows in row_runs(
            offsets,
            0..slice.span.len(),
            (4 * batch_pairs(context.budget)).min(context.budget.free() / 128),
        ) {
            self.columns.clear();
            self.columns.append(slice, rows.clone(), 0, context.pool, progress.part(0.0, 0.0))?;
            let (found, before) = (&self.columns.right, offsets[rows.start]);
            let list = |place: usize| {
                found[(offsets[place] - before) as usize..(offsets[place + 1] - before) as usize]
                    .iter()
                    .map(|&other| right.get(other as usize))
            };
            let chunks: Vec<_> = row_runs(offsets, rows, CHUNK).collect();
            let forward = |places: &Range<usize>| {
                let mut piece = Piece::default();
                piece.right.reserve((offsets[places.end] - offsets[places.start]) as usize);
                places
                    .clone()
                    .map(|place| (number(place), list(place)))
                    .for_each(|(row, list)| piece.push(row, list.filter(|&other| kept(row, other))));
                piece.trimmed()
            };
            let turned = |place: usize| {
                let row = number(place);
                list(place)
                    .filter(move |&other| kept(other, row))
                    .map(move |other| u64::from(other) << 32 | u64::from(row))
            };
            let backward = |pairs: &[u64]| {
                let mut piece = Piece::default();
                pairs
                    .chunk_by(|a, b| a >> 32 == b >> 32)
                    .for_each(|run| piece.push((run[0] >> 32) as u32, run.iter().map(|&pair| pair as u32)));
                piece.trimmed()
            };
            store(context.stage("merge", || {
                let mut pieces: Vec<_> = chunks.par_iter().filter_map(forward).collect();
                if both_ways {
                    let mut pairs: Vec<u64> =
                        chunks.par_iter().flat_map_iter(|places| places.clone().flat_map(turned)).collect();
                    pairs.par_sort_unstable();
                    pieces.par_extend(pairs.par_chunks(CHUNK as usize).filter_map(backward));
                }
                pieces
            }))?;
        }
        Ok(())
    }
}

/// The lists of a span of rows.
pub struct Merged<'a> {
    pub pieces: Vec<Piece>,
    pub first_row: u32,
    pub sorted: bool,
    pub problem: Problem<'a>,
    pub context: Context<'a>,
}

impl Merged<'_> {
    /// The pairs before each of so many rows, and then all of them. Each of `surplus` was counted once too often.
    pub fn offsets(&self, rows: usize, surplus: Option<&Rows>) -> Vec<u64> {
        let (mut offsets, size) =
            (crate::host::zeros(rows + 1), rows.div_ceil(4 * rayon::current_num_threads()).max(1 << 12));
        offsets[1..].par_chunks_mut(size).enumerate().for_each(|(chunk, lengths): (usize, &mut [u64])| {
            let first = self.first_row + (chunk * size) as u32;
            let rows = first..first + lengths.len() as u32;
            for run in self.pieces.iter().flat_map(|piece| piece.runs_of(&rows)) {
                lengths[(run.row - first) as usize] += u64::from(run.len);
            }
        });
        surplus
            .into_iter()
            .flat_map(Rows::iter)
            .for_each(|row| offsets[(row - self.first_row) as usize + 1] -= 1);
        (0..rows).for_each(|row| offsets[row + 1] += offsets[row]);
        offsets
    }
}

impl Lists for Merged<'_> {
    fn write(
        &self,
        offsets: &[u64],
        rows: Range<usize>,
        target: Target<'_>,
        progress: Progress<'_>,
    ) -> Result<()> {
        let (before, pool) = (offsets[rows.start], self.context.pool);
        // Every chunk looks into every piece.
        let size = (target.right.len() as u64 / (8 * pool.threads() as u64))
            .clamp(CHUNK / 32, CHUNK.max(256 * self.pieces.len() as u64));
        let (right, distances) = (Scattered::new(target.right), target.distances.map(Scattered::new));
        let fill = |places: Range<usize>| {
            let (start, len) = (
                (offsets[places.start] - before) as usize,
                (offsets[places.end] - offsets[places.start]) as usize,
            );
            let rows = self.first_row + places.start as u32..self.first_row + places.end as u32;
            let mut ends: Vec<usize> =
                places.clone().map(|place| (offsets[place] - offsets[places.start]) as usize).collect();
            // SAFETY: the offsets give each chunk of rows a range of its own.
            let (slots, mut distances) =
                unsafe { (right.part(start, len), distances.as_ref().map(|all| all.part(start, len))) };
            for piece in &self.pieces {
                for run in piece.runs_of(&rows) {
                    let (end, list) = (
                        &mut ends[(run.row - rows.start) as usize],
                        &piece.right[run.start..][..run.len as usize],
                    );
                    slots[*end..].iter_mut().zip(list).for_each(|(slot, &row)| *slot = MaybeUninit::new(row));
                    *end += list.len();
                }
            }
            // SAFETY: the offsets are the sums of these runs, which have therefore filled every slot.
            let (lists, mut start): (&mut [u32], _) =
                (unsafe { std::slice::from_raw_parts_mut(slots.as_mut_ptr().cast(), len) }, 0);
            for (row, end) in rows.zip(ends) {
                if self.sorted {
                    // It is a few ascending runs, which this sort makes use of.
                    lists[start..end].sort();
                }
                if let Some(distances) = &mut distances {
                    self.problem.reference().distances(row, &lists[start..end], &mut distances[start..end]);
                }
                start = end;
            }
            progress.check()
        };
        self.context.stage("merge", || {
            row_runs(offsets, rows, size).collect::<Vec<_>>().into_par_iter().try_for_each(fill)
        })
    }
}
