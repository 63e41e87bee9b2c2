//! Some left rows against one block of right rows after another. Row numbers are those of the whole inputs.

use std::io;
use std::ops::Range;

use rayon::prelude::*;

use super::block::Numbers;
use crate::data::{Columns, How, LEAST_RADIUS, Neighbour, Pairing, Points, Query, merge_list};
use crate::execute::request::{Request, Right};
use crate::options::Options;
use crate::runtime::{Error, Pool, Result, Side, Stats, host};

/// The row of a neighbour that is not there yet, which ranks after all others.
const MISSING: u64 = u64::MAX;
/// The bytes of a pair in a block's list, and again in the result.
const PAIR_BYTES: u64 = 16 + 24;
/// The left rows that a thread merges at a time.
const CHUNK: usize = 1 << 12;

/// The whole join that a part belongs to.
#[derive(Clone, Copy)]
pub struct PartJob {
    /// What each left row looks for.
    pub query: Query,
    /// Which rows are kept.
    pub how: How,
    /// Whether the result has distances.
    pub distances: bool,
    /// Whether only its number of rows is wanted.
    pub counting: bool,
}

/// What some left rows have found so far. Each right row must come in at most one block, and blocks may come in any order.
pub struct Part {
    job: PartJob,
    /// Those of the left rows.
    numbers: Numbers,
    rows: usize,
    found: Found,
    threads: usize,
}

enum Found {
    Count(u64),
    /// In the order of their first right rows.
    Pairs(Vec<Block>),
    /// The right rows and the distances, with `k` of each for every left row, nearest first.
    Nearest(Vec<u64>, Vec<f64>),
}

struct Block {
    numbers: Numbers,
    left: Vec<u32>,
    right: Vec<u32>,
    distances: Vec<f64>,
}

/// A part's rows of the result, in the order of the whole. An absent row is the number of right rows.
#[derive(Default)]
pub struct PartRows {
    /// The left row of each.
    pub left: Vec<u64>,
    /// Empty in a semi or anti join.
    pub right: Vec<u64>,
    /// Empty there too, and if distances are switched off.
    pub distances: Vec<f64>,
}

impl Part {
    /// For so many left rows.
    pub fn new(job: PartJob, numbers: Numbers, rows: usize, options: &Options) -> Result<Self> {
        job.how.check_for_part()?;
        let job = PartJob { query: job.query.for_kind(job.how), ..job };
        let found = match job.query.k {
            None if job.counting && job.how == How::Inner => Found::Count(0),
            None => Found::Pairs(Vec::new()),
            Some(k) => {
                admit((rows as u64).saturating_mul(k as u64), options.memory_limit())?;
                Found::Nearest(vec![MISSING; rows * k], vec![f64::INFINITY; rows * k])
            }
        };
        Ok(Self { job, numbers, rows, found, threads: options.threads.unwrap_or_else(host::cores) })
    }

    /// No right row further than this from all left rows can change the result.
    pub fn reach(&self) -> f64 {
        let (Found::Nearest(_, distances), Query { eps, k: Some(k), .. }) = (&self.found, self.job.query)
        else {
            return self.job.query.eps;
        };
        distances.chunks(k).map(|list| list[k - 1]).fold(LEAST_RADIUS, f64::max).min(eps)
    }

    /// The number of the first right row that can change the result.
    pub fn first_wanted(&self) -> u64 {
        if self.job.query.pairing == Pairing::Later { self.numbers.get(0) } else { 0 }
    }

    /// Joins its left rows, which must be the same each time, with some right rows.
    pub fn add(
        &mut self,
        left: Points<'_>,
        right: Points<'_>,
        numbers: Numbers,
        mut options: Options,
    ) -> Result<Stats> {
        assert_eq!(left.rows(), self.rows);
        let (limit, PartJob { query, how, distances, .. }) = (options.memory_limit(), self.job);
        options.memory = options.memory.map(|memory| {
            memory.saturating_sub(16 * self.entries()).max(memory / 4).max(Options::LEAST_MEMORY)
        });
        options.unordered = matches!(self.found, Found::Count(_));
        let request = Request { right: Right::Points(right), options, how, distances, ..Request::new(left) };
        self.join_block(&request, numbers.clone(), limit).map_err(|mut error| {
            if let Error::InvalidValue { side, row, .. } = &mut error {
                *row = if *side == Side::Left { &self.numbers } else { &numbers }.get(*row) as usize;
                *side = if query.pairing == Pairing::All { *side } else { Side::Left };
            }
            error
        })
    }

    fn join_block(&mut self, request: &Request<'_>, numbers: Numbers, limit: u64) -> Result<Stats> {
        let (own, first, held) = (&self.numbers, numbers.get(0), self.entries());
        // After its own rows, every pair counts.
        let pairing =
            if first > own.get(self.rows.saturating_sub(1)) { Pairing::All } else { self.job.query.pairing };
        let query = Query { eps: self.reach(), pairing, ..self.job.query };
        // A block of just its own rows is a self-join, which evaluates each pair once.
        let is_own = pairing == Pairing::Later && *own == numbers && self.rows == request.absent() as usize;
        let plain = (is_own || pairing == Pairing::All && request.how == How::Inner)
            .then(|| Request { right: if is_own { Right::Same } else { request.right }, ..request.clone() });
        match (&mut self.found, plain) {
            (Found::Count(total), Some(plain)) => plain.count(query).inspect(|stats| *total += stats.pairs),
            (Found::Count(total), None) => {
                request.visit_block(query, [own, &numbers], &mut |_, rights, _| {
                    *total += rights.len() as u64;
                    Ok(())
                })
            }
            (Found::Nearest(all_rows, all_distances), _) => {
                let (k, given, mut old) = (query.length(), self.job.query.given(), Vec::new());
                request.visit_block(query, [own, &numbers], &mut |row, rights, measured| {
                    let rows = &mut all_rows[row as usize * k..][..k];
                    let distances = &mut all_distances[row as usize * k..][..k];
                    let offers = measured
                        .iter()
                        .zip(rights)
                        .map(|(&distance, &row)| Neighbour::new(distance, numbers.get(row as usize)));
                    let mut offers = offers.peekable();
                    if let Some(itself) =
                        offers.next_if(|offer| given == 1 && offer.row == own.get(row as usize))
                    {
                        (rows[0], distances[0]) = (itself.row, 0.0);
                    }
                    if offers
                        .peek()
                        .is_some_and(|nearest| *nearest < Neighbour::new(distances[k - 1], rows[k - 1]))
                    {
                        merge_list(&mut rows[given..], &mut distances[given..], offers, &mut old);
                    }
                    Ok(())
                })
            }
            (Found::Pairs(blocks), plain) => {
                // A whole result is much quicker than a stream, but leaves less room for the search.
                let (columns, stats) = match plain.map(|plain| plain.pairs(query)) {
                    Some(Err(Error::ResultTooLarge { .. })) | None => {
                        let mut columns = Columns::new(true, request.distances);
                        let (mut left, mut refusal) = (Vec::new(), None);
                        let stats =
                            request.visit_block(query, [own, &numbers], &mut |row, rights, measured| {
                                left.resize(left.len() + rights.len(), row);
                                columns.right.extend_from_slice(rights);
                                columns
                                    .distances
                                    .iter_mut()
                                    .for_each(|distances| distances.extend_from_slice(measured));
                                refusal = admit(held + left.len() as u64, limit).err();
                                refusal.as_ref().map_or(Ok(()), |_| Err(io::ErrorKind::OutOfMemory.into()))
                            });
                        columns.left = Some(left);
                        (columns, refusal.map_or(stats, Err)?)
                    }
                    Some(whole) => whole?,
                };
                admit(held + columns.right.len() as u64, limit)?;
                let Columns { left, right, distances, .. } = columns;
                let block = Block {
                    numbers,
                    left: left.unwrap_or_default(),
                    right,
                    distances: distances.unwrap_or_default(),
                };
                blocks.insert(blocks.partition_point(|other| other.numbers.get(0) < first), block);
                Ok(stats)
            }
        }
    }

    /// The pairs and neighbours that it holds.
    fn entries(&self) -> u64 {
        match &self.found {
            Found::Count(_) => 0,
            Found::Pairs(blocks) => blocks.iter().map(|block| block.left.len() as u64).sum(),
            Found::Nearest(rows, _) => rows.len() as u64,
        }
    }

    /// Visits the matches of some left rows, block after block: the row's place among them, a right row, and any distance.
    fn each_match(&self, rows: Range<usize>, mut visit: impl FnMut(usize, u64, Option<&f64>)) {
        match &self.found {
            Found::Count(_) => {}
            Found::Pairs(blocks) => {
                for Block { numbers, left, right, distances } in blocks {
                    let place = |row: usize| left.partition_point(|&other| (other as usize) < row);
                    for at in place(rows.start)..place(rows.end) {
                        visit(
                            left[at] as usize - rows.start,
                            numbers.get(right[at] as usize),
                            distances.get(at),
                        );
                    }
                }
            }
            Found::Nearest(right, distances) => {
                let k = self.job.query.length();
                let places = (rows.start * k..rows.end * k).filter(|&at| right[at] != MISSING);
                places.for_each(|at| visit(at / k - rows.start, right[at], distances.get(at)));
            }
        }
    }

    /// Chunks of left rows, each with the lines that its rows have in the result.
    fn lines(&self) -> impl IndexedParallelIterator<Item = (Range<usize>, Vec<usize>)> {
        (0..self.rows).into_par_iter().step_by(CHUNK).map(|start| {
            let rows = start..self.rows.min(start + CHUNK);
            let mut lines = vec![0; rows.len()];
            self.each_match(rows.clone(), |place, _, _| lines[place] += 1);
            lines.iter_mut().for_each(|lines| *lines = self.job.how.lines(*lines));
            (rows, lines)
        })
    }

    /// Runs `work` on its threads or, failing those, on this one.
    fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        Pool::new(self.threads).unwrap_or(Pool::CALLER).run(work)
    }

    /// The number of its rows of the result.
    pub fn count(&self) -> u64 {
        if let Found::Count(total) = self.found {
            return total;
        }
        self.run(|| self.lines().map(|(_, lines)| lines.iter().sum::<usize>() as u64).sum())
    }

    /// Those rows, unless it only counts.
    pub fn rows(&self, right_rows: u64) -> PartRows {
        let chunks: Vec<_> = self.run(|| self.lines().collect());
        let (total, has_right) = (chunks.iter().flat_map(|chunk| &chunk.1).sum(), self.job.how.has_right());
        let mut all = PartRows {
            left: host::zeros(total),
            right: host::zeros(if has_right { total } else { 0 }),
            distances: host::zeros(if has_right && self.job.distances { total } else { 0 }),
        };
        let mut rest = (&mut all.left[..], &mut all.right[..], &mut all.distances[..]);
        let split = |(rows, lines): (Range<usize>, Vec<usize>)| {
            let own = ..lines.iter().sum::<usize>();
            let left = rest.0.split_off_mut(own).unwrap_or_default();
            let right = rest.1.split_off_mut(own).unwrap_or_default();
            (rows, lines, left, right, rest.2.split_off_mut(own).unwrap_or_default())
        };
        let chunks: Vec<_> = chunks.into_iter().map(split).collect();
        self.run(|| {
            chunks.into_par_iter().for_each(|(rows, mut next, left, right, distances)| {
                let mut start = 0;
                for (lines, place) in next.iter_mut().zip(rows.clone()) {
                    left[start..start + *lines].fill(self.numbers.get(place));
                    start += std::mem::replace(lines, start);
                }
                right.fill(right_rows);
                distances.fill(f64::INFINITY);
                self.each_match(if has_right { rows } else { 0..0 }, |place, row, distance| {
                    right[next[place]] = row;
                    distance.into_iter().for_each(|&distance| distances[next[place]] = distance);
                    next[place] += 1;
                });
                if has_right && !self.job.query.is_nearest() {
                    sort_lists(left, right, distances);
                }
            })
        });
        all
    }

    /// For the nearest rows: the right rows and the distances, with `k` of each for every left row.
    pub fn table(&self, right_rows: u64) -> (Vec<u64>, Vec<f64>) {
        let Found::Nearest(rows, distances) = &self.found else { return Default::default() };
        (rows.iter().map(|&row| row.min(right_rows)).collect(), distances.clone())
    }
}

/// Orders the lines of each left row by their right rows, which blocks may have in turns.
fn sort_lists(left: &[u64], right: &mut [u64], distances: &mut [f64]) {
    let (mut end, mut lines) = (0, Vec::new());
    for list in left.chunk_by(|a, b| a == b) {
        let own = end..end + list.len();
        end = own.end;
        if right[own.clone()].is_sorted() {
            continue;
        }
        lines.extend(own.clone().map(|at| (right[at], distances.get(at).copied())));
        lines.sort_by_key(|line| line.0);
        for (at, (row, distance)) in own.zip(lines.drain(..)) {
            right[at] = row;
            distance.into_iter().for_each(|distance| distances[at] = distance);
        }
    }
}

fn admit(pairs: u64, limit: u64) -> Result<()> {
    let (bytes, available) = (pairs.saturating_mul(PAIR_BYTES), limit / 4 * 3);
    if bytes <= available { Ok(()) } else { Err(Error::ResultTooLarge { pairs, bytes, available }) }
}
