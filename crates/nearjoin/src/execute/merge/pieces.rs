//! What the small joins of a range join find, in the input's row numbers, and how that becomes each row's list.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::SmallJoin;
use crate::backend::{Lists, Output, Slice, Stop};
use crate::data::{Columns, Pairing, Rows, Target, batch_pairs, row_runs};
use crate::runtime::{Context, Progress, Result, Scattered, host};
use crate::space::Problem;

/// The entries that are worth a parallel task.
const CHUNK: u64 = 1 << 17;
/// The right rows that are fetched before their distances are wanted.
const AHEAD: usize = 32;

/// Some of one row's matches.
#[derive(Clone, Copy)]
pub struct Run {
    pub row: u32,
    pub len: u32,
    pub start: usize,
}

/// Runs in the order of their rows. A count has no right rows.
#[derive(Default)]
pub struct Piece {
    pub runs: Vec<Run>,
    pub right: Vec<u32>,
}

impl Piece {
    pub fn bytes(&self) -> u64 {
        if self.is_empty() {
            0
        } else {
            (size_of::<Self>() + size_of_val(&self.runs[..]) + size_of_val(&self.right[..])) as u64
        }
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// From pairs that each have their row in the high half.
    fn from_pairs(mut pairs: Vec<u64>) -> Self {
        if pairs.len() < CHUNK as usize {
            pairs.sort_unstable()
        } else {
            pairs.par_sort_unstable()
        }
        let (mut right, mut start) = (host::roomy(pairs.len()), 0);
        right.par_extend(pairs.par_iter().with_min_len(CHUNK as usize).map(|&pair| pair as u32));
        let run = |run: &[u64]| {
            start += run.len();
            Run { row: (run[0] >> 32) as u32, len: run.len() as u32, start: start - run.len() }
        };
        Self { runs: pairs.chunk_by(|a, b| a >> 32 == b >> 32).map(run).collect(), right }
    }

    fn rest_from(&self, row: u32) -> Rest<'_> {
        Rest { runs: &self.runs[self.runs.partition_point(|run| run.row < row)..], right: &self.right }
    }
}

/// The runs of a piece that are still to be copied.
struct Rest<'p> {
    runs: &'p [Run],
    right: &'p [u32],
}

impl Rest<'_> {
    /// Starts to fetch about so many of its entries, or as many as show the processor where it goes on.
    fn prefetch(&self, entries: usize) {
        let next = self.runs.first().map_or(&[][..], |run| &self.right[run.start..]);
        next.iter().take(entries.min(512)).step_by(16).for_each(|entry| host::prefetch(entry));
    }
}

/// Makes pieces of the slices of one small join.
#[derive(Clone, Copy)]
pub struct Renumbering<'s> {
    pub join: SmallJoin<'s>,
    /// That of the whole join, unless the small one has applied it.
    pub pairing: Pairing,
    /// The small one.
    pub problem: &'s Problem<'s>,
    pub context: Context<'s>,
}

impl Renumbering<'_> {
    /// Whether a count has taken a left row for its own neighbour, since it is among the right rows too.
    pub fn counts_itself(&self, place: usize) -> bool {
        let row = self.join.left.get(place);
        self.pairing == Pairing::Others
            && self.join.right.places(row..row + 1).any(|own| self.problem.right.usable.contains(own as u32))
            && self.problem.finds_itself(place as u32)
    }

    /// Leaves the `last` lists that it fetches as they are, and first stores any earlier ones there.
    pub fn take(self, slice: &Slice<'_>, last: &mut Option<Fetched>, store: Store<'_>) -> Result<(), Stop> {
        let (offsets, first, context) = (&slice.offsets, slice.span.start as usize, self.context);
        let Some(lists) = &slice.lists else {
            let lengths = offsets.windows(2).zip(first..).filter(|(ends, _)| ends[1] > ends[0]);
            let runs = lengths.map(|(ends, place)| Run {
                row: self.join.left.get(place),
                len: (ends[1] - ends[0]) as u32 - u32::from(self.counts_itself(place)),
                start: 0,
            });
            return store(Piece { runs: runs.collect(), right: Vec::new() });
        };
        let is_renumbered = matches!(self.join.right, Rows::List(rows) if lists.renumber(rows)?);
        // Each of a device's lanes may be merging two of these.
        let fitting = context.budget.free() / if lists.on_device().is_some() { 384 } else { 128 };
        for rows in row_runs(offsets, 0..slice.span.len(), (8 * batch_pairs(context.budget)).min(fitting)) {
            Fetched::store(last.take(), self.join, self.pairing, context, store)?;
            let mut columns = Columns::new(false, false);
            slice.append_to(&mut columns, rows.clone(), 0, context.during(0.0, 0.0))?;
            let (offsets, first) = (offsets[rows.start..=rows.end].to_vec(), first + rows.start);
            *last = Some(Fetched { right: columns.right, is_renumbered, offsets, first });
        }
        Ok(())
    }
}

type Store<'s> = &'s dyn Fn(Piece) -> Result<(), Stop>;

/// The lists of a small join's left rows from `first` on, as its worker gave them.
pub struct Fetched {
    right: Vec<u32>,
    /// Whether the entries are the input's rows already, and not places among the small join's.
    is_renumbered: bool,
    offsets: Vec<u64>,
    first: usize,
}

impl Fetched {
    pub fn store(
        lists: Option<Self>,
        join: SmallJoin<'_>,
        pairing: Pairing,
        context: Context<'_>,
        store: Store<'_>,
    ) -> Result<(), Stop> {
        let pieces = lists.map(|lists| context.stage("merge", || lists.into_pieces(join, pairing)));
        pieces.into_iter().flatten().try_for_each(store)
    }

    /// Turns them into a piece where they lie, and makes one for their right rows.
    fn into_pieces(self, join: SmallJoin<'_>, pairing: Pairing) -> [Piece; 2] {
        let Self { mut right, is_renumbered, ref offsets, first } = self;
        let numbers = if is_renumbered { &Rows::Span(0..0) } else { join.right };
        let (at, mut rest) = (|place: usize| (offsets[place] - offsets[0]) as usize, &mut right[..]);
        let split = |places: Range<usize>| {
            (rest.split_off_mut(..at(places.end) - at(places.start)).unwrap_or_default(), places)
        };
        let chunks: Vec<_> = row_runs(offsets, 0..offsets.len() - 1, CHUNK / 2).map(split).collect();
        let chunk = |(lists, places): (&mut [u32], Range<usize>)| {
            let (mut runs, mut turned, before) = (Vec::new(), Vec::new(), at(places.start));
            numbers.look_up(lists);
            for place in places.filter(|&place| at(place + 1) > at(place)) {
                let row = join.left.get(first + place);
                let list = &mut lists[at(place) - before..at(place + 1) - before];
                if join.both_ways {
                    let others = list.iter().filter(|&&other| pairing.admits(other, row));
                    turned.extend(others.map(|&other| u64::from(other) << 32 | u64::from(row)));
                }
                let len = pairing.retain(row, list);
                runs.extend((len > 0).then(|| Run { row, len: len as u32, start: at(place) }));
            }
            (runs, turned)
        };
        let (runs, turned): (Vec<_>, Vec<_>) = chunks.into_par_iter().map(chunk).unzip();
        [Piece { runs: host::concat(&runs), right }, Piece::from_pairs(host::concat(&turned))]
    }
}

/// The lists of a span of rows.
pub struct Merged<'a> {
    pub pieces: Vec<Arc<Piece>>,
    pub first_row: u32,
    pub sorted: bool,
    pub problem: Problem<'a>,
    pub context: Context<'a>,
}

impl<'a> Merged<'a> {
    /// As the slice of so many rows.
    pub fn into_slice(self, rows: usize, output: Output) -> Slice<'a> {
        let (span, offsets) = (
            self.first_row..self.first_row + rows as u32,
            self.context.stage("merge", || self.offsets(rows)),
        );
        let lists = output.has_lists().then(|| Box::new(self) as _);
        Slice { pairs: offsets[rows], records: offsets[rows], span, offsets, lists }
    }

    /// The pairs before each of so many rows, and then all of them.
    fn offsets(&self, rows: usize) -> Vec<u64> {
        let mut offsets = host::zeros(rows + 1);
        let size = rows.div_ceil(4 * rayon::current_num_threads()).clamp(1 << 12, 1 << 17);
        let add_up = |(chunk, lengths): (usize, &mut [u64])| {
            let first = self.first_row + (chunk * size) as u32;
            let rows = first..first + lengths.len() as u32;
            for run in self
                .pieces
                .iter()
                .flat_map(|piece| piece.rest_from(first).runs.iter().take_while(|run| run.row < rows.end))
            {
                lengths[(run.row - first) as usize] += u64::from(run.len);
            }
            lengths.iter().sum::<u64>()
        };
        let mut starts: Vec<_> = offsets[1..].par_chunks_mut(size).enumerate().map(add_up).collect();
        starts.iter_mut().fold(0, |before, total| before + std::mem::replace(total, before));
        offsets[1..].par_chunks_mut(size).zip(starts).for_each(|(lengths, mut end)| {
            lengths.iter_mut().for_each(|length| (end, *length) = (end + *length, end + *length))
        });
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
        // Every chunk looks into every piece, and a stretch of chunks searches each once.
        let stretch = (target.right.len() as u64 / (8 * pool.threads() as u64)).clamp(CHUNK / 32, 16 * CHUNK);
        let size = stretch.min(CHUNK.max(256 * self.pieces.len() as u64));
        let (right, distances) = (Scattered::new(target.right), target.distances.map(Scattered::new));
        let fill = |rests: &mut [Rest<'_>], places: Range<usize>| {
            let start = (offsets[places.start] - before) as usize;
            let len = (offsets[places.end] - offsets[places.start]) as usize;
            let rows = self.first_row + places.start as u32..self.first_row + places.end as u32;
            let mut ends: Vec<usize> =
                places.clone().map(|place| (offsets[place] - offsets[places.start]) as usize).collect();
            // SAFETY: the offsets give each chunk of rows a range of its own.
            let (slots, mut distances) =
                unsafe { (right.part(start, len), distances.as_ref().map(|all| all.part(start, len))) };
            // The runs come in no order, and this brings their places into the cache far sooner than they would.
            slots.iter_mut().step_by(16).for_each(|slot| _ = slot.write(0));
            let each_piece = len / rests.len().max(1);
            for at in 0..rests.len() {
                rests.get(at + 4).inspect(|later| host::prefetch(later.runs.as_ptr()));
                rests.get(at + 2).inspect(|later| later.prefetch(each_piece));
                let Rest { runs, right } = &mut rests[at];
                while let Some((run, later)) = runs.split_first().filter(|(run, _)| run.row < rows.end) {
                    let end = &mut ends[(run.row - rows.start) as usize];
                    let list = &right[run.start..][..run.len as usize];
                    slots[*end..].iter_mut().zip(list).for_each(|(slot, &row)| *slot = MaybeUninit::new(row));
                    (*end, *runs) = (*end + list.len(), later);
                }
            }
            // SAFETY: the offsets are the sums of these runs, which have therefore filled every slot.
            let (lists, mut start) = (unsafe { host::filled(slots) }, 0);
            let mut fetched = 0;
            for (row, end) in rows.zip(ends) {
                if distances.is_some() {
                    let ahead = lists.len().min(end + AHEAD).min(start + 4 * AHEAD);
                    lists[fetched.clamp(start, ahead)..ahead]
                        .iter()
                        .for_each(|&other| self.problem.right.prefetch(other));
                    fetched = ahead;
                }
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
        let fill_stretch = |places: Range<usize>| {
            let first = self.first_row + places.start as u32;
            let mut rests = Vec::from_iter(self.pieces.iter().map(|piece| piece.rest_from(first)));
            row_runs(offsets, places, size).try_for_each(|places| fill(&mut rests, places))
        };
        self.context.stage("merge", || {
            row_runs(offsets, rows, stretch).collect::<Vec<_>>().into_par_iter().try_for_each(fill_stretch)
        })
    }
}
