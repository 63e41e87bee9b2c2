//! Consecutive left rows against one block of right rows after another. Row numbers are those of the whole inputs.

use std::io;
use std::ops::Range;

use rayon::prelude::*;

use super::meeting::{Meeting, Search, Twins};
use crate::host::{self, Pool};
use crate::join::{Request, Right};
use crate::{Error, How, Options, Pairs, Points, RangeJoin, Result, Side, Stats};

/// A neighbour that is not there yet ranks after all others.
const MISSING: (f64, u64) = (f64::INFINITY, u64::MAX);
/// The bytes of a pair in a block's list, and again in the result.
const PAIR_BYTES: u64 = 16 + 24;
/// The left rows that a thread merges at a time.
const CHUNK: usize = 1 << 12;

/// What some left rows have found so far. Each right row must come in at most one block, and blocks may come in any order.
pub struct Part {
    search: Search,
    how: How,
    /// The number of the first left row.
    first: u64,
    same: bool,
    rows: usize,
    found: Found,
    threads: usize,
}

enum Found {
    Count(u64),
    /// In the order of their right rows.
    Pairs(Vec<Block>),
    /// So many entries for each left row, nearest first.
    Nearest(usize, Vec<(f64, u64)>),
}

#[derive(Default)]
struct Block {
    first: u64,
    left: Vec<u32>,
    right: Vec<u32>,
    distances: Vec<f64>,
}

impl Block {
    fn add_to(self, blocks: &mut Vec<Self>) {
        blocks.insert(blocks.partition_point(|other| other.first < self.first), self);
    }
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
    /// For `rows` left rows from number `first` on. `same` says that it is a self-join. With `counting` an inner range join
    /// keeps only its number of pairs.
    pub fn new(
        (first, rows): (u64, usize),
        same: bool,
        (search, how): (Search, How),
        counting: bool,
        options: &Options,
    ) -> Result<Self> {
        let search = search.under(how);
        let found = match search {
            Search::Range { .. } if counting && how == How::Inner => Found::Count(0),
            Search::Range { .. } => Found::Pairs(Vec::new()),
            Search::Nearest { k, .. } => {
                admit((rows as u64).saturating_mul(k as u64), options.memory_limit())?;
                Found::Nearest(k, vec![MISSING; rows * k])
            }
        };
        Ok(Self {
            search,
            how,
            first,
            same,
            rows,
            found,
            threads: options.threads.unwrap_or_else(host::cores),
        })
    }

    /// No right row further than this from all left rows can change the result.
    pub fn reach(&self) -> f64 {
        match (self.search, &self.found) {
            (Search::Nearest { max_distance, .. }, Found::Nearest(k, lists)) => {
                // The engine refuses a smaller radius, other than 0.
                lists.chunks(*k).map(|list| list[k - 1].0).fold(1e-150, f64::max).min(max_distance)
            }
            (Search::Range { eps: reach, .. } | Search::Nearest { max_distance: reach, .. }, _) => reach,
        }
    }

    /// The number of the first right row that can change the result.
    pub fn first_wanted(&self) -> u64 {
        if self.same && self.how == How::Inner && matches!(self.search, Search::Range { .. }) {
            self.first
        } else {
            0
        }
    }

    /// Joins its left rows, which must be the same each time, with right rows from number `first` on.
    pub fn add(
        &mut self,
        left: Points<'_>,
        (right, first): (Points<'_>, u64),
        mut options: Options,
    ) -> Result<Stats> {
        assert_eq!(left.rows(), self.rows);
        let limit = options.memory_limit();
        options.memory =
            options.memory.map(|memory| memory.saturating_sub(self.bytes()).max(memory / 4).max(1_000_000));
        options.unordered = matches!(self.found, Found::Count(_));
        let request = Request { right: Right::Points(right), options, how: self.how, ..Request::new(left) };
        self.meet(request, first, limit).map_err(|mut error| {
            if let Error::InvalidValue { side, row, .. } = &mut error {
                *row += if *side == Side::Left { self.first } else { first } as usize;
                *side = if self.same { Side::Left } else { *side };
            }
            error
        })
    }

    fn meet(&mut self, mut request: Request<'_>, first: u64, limit: u64) -> Result<Stats> {
        let (own, rows) = (self.first..self.first + self.rows as u64, request.right_shape()[0] as u64);
        // A block of just its own rows is a self-join, which evaluates each pair once.
        let is_own = self.first_wanted() == first
            && self.same
            && self.how == How::Inner
            && own == (first..first + rows);
        let after = first >= own.end;
        let twins =
            (self.same && !after).then_some(Twins { first: own.start as i64 - first as i64, step: 1 });
        let (mut block, held) = (Block { first, ..Block::default() }, self.bytes());
        let mut refusal = None;
        let mut check = |block: &Block| {
            refusal = admit(held / 16 + block.left.len() as u64, limit).err();
            refusal.as_ref().map_or(Ok(()), |_| Err(io::Error::from(io::ErrorKind::OutOfMemory)))
        };
        let is_plain = is_own || twins.is_none() && self.how == How::Inner;
        if let (&Search::Range { eps, distances }, Found::Pairs(blocks), true) =
            (&self.search, &mut self.found, is_plain)
        {
            let request =
                Request { right: if is_own { Right::Same } else { request.right }, ..request.clone() };
            // A whole result is much quicker than a stream, but leaves less room for the search.
            let whole = RangeJoin { request, eps, distances }.pairs();
            if !matches!(whole, Err(Error::ResultTooLarge { .. })) {
                let Pairs { left, right, distance, stats } = whole?;
                admit(held / 16 + left.len() as u64, limit)?;
                Block { first, left, right, distances: distance.unwrap_or_default() }.add_to(blocks);
                return Ok(stats);
            }
        }
        let reach = self.reach();
        let outcome = match (self.search, &mut self.found) {
            (Search::Range { eps, .. }, Found::Count(total)) if is_own || twins.is_none() => {
                request.right = if is_own { Right::Same } else { request.right };
                let count = RangeJoin { request, eps, distances: false }.count()?;
                *total += count.pairs;
                Ok(count.stats)
            }
            (Search::Range { eps, .. }, Found::Count(total)) => {
                Meeting { request, search: Search::Range { eps, distances: false }, twins }.run(
                    &mut |_, rights, _| {
                        *total += rights.len() as u64;
                        Ok(())
                    },
                )
            }
            (Search::Nearest { k, include_self, .. }, Found::Nearest(_, lists)) => {
                let (search, mut merged) =
                    (Search::Nearest { k, max_distance: reach, include_self }, Vec::new());
                Meeting { request, search, twins }.run(&mut |row, rights, distances| {
                    let (list, itself) = (&mut lists[row as usize * k..][..k], own.start + u64::from(row));
                    let rank = |entry: &(f64, u64)| (!(include_self && entry.1 == itself), entry.0, entry.1);
                    let mut more = distances
                        .iter()
                        .zip(rights)
                        .map(|(&distance, &row)| (distance, first + u64::from(row)))
                        .peekable();
                    if more.peek().is_some_and(|nearest| rank(nearest) < rank(&list[k - 1])) {
                        let mut kept = list.iter().copied().peekable();
                        merged.clear();
                        merged.extend((0..k).flat_map(|_| {
                            more.next_if(|new| kept.peek().is_some_and(|old| rank(new) < rank(old)))
                                .or_else(|| kept.next())
                        }));
                        list.copy_from_slice(&merged);
                    }
                    Ok(())
                })
            }
            (search, _) => Meeting { request, search, twins }.run(&mut |row, rights, distances| {
                block.left.resize(block.left.len() + rights.len(), row);
                block.right.extend_from_slice(rights);
                block.distances.extend_from_slice(distances);
                check(&block)
            }),
        };
        let stats = refusal.map_or(outcome, Err)?;
        if let Found::Pairs(blocks) = &mut self.found {
            block.add_to(blocks);
        }
        Ok(stats)
    }

    fn bytes(&self) -> u64 {
        16 * match &self.found {
            Found::Count(_) => 0,
            Found::Pairs(blocks) => blocks.iter().map(|block| block.left.len() as u64).sum(),
            Found::Nearest(_, lists) => lists.len() as u64,
        }
    }

    /// Visits the matches of some left rows, each row's in their order: the row's place among them, a right row, and any distance.
    fn each_match(&self, rows: Range<usize>, mut visit: impl FnMut(usize, u64, Option<&f64>)) {
        match &self.found {
            Found::Count(_) => {}
            Found::Pairs(blocks) => {
                for Block { first, left, right, distances } in blocks {
                    let place = |row: usize| left.partition_point(|&other| (other as usize) < row);
                    for at in place(rows.start)..place(rows.end) {
                        visit(
                            left[at] as usize - rows.start,
                            first + u64::from(right[at]),
                            distances.get(at),
                        );
                    }
                }
            }
            Found::Nearest(k, lists) => {
                let entries = lists[rows.start * k..rows.end * k]
                    .iter()
                    .enumerate()
                    .filter(|(_, entry)| **entry != MISSING);
                entries.for_each(|(at, (distance, right))| visit(at / k, *right, Some(distance)));
            }
        }
    }

    /// Chunks of left rows, each with the lines that its rows have in the result.
    fn lines(&self) -> impl IndexedParallelIterator<Item = (Range<usize>, Vec<usize>)> {
        (0..self.rows).into_par_iter().step_by(CHUNK).map(|start| {
            let rows = start..self.rows.min(start + CHUNK);
            let mut lines = vec![0; rows.len()];
            self.each_match(rows.clone(), |place, _, _| lines[place] += 1);
            lines.iter_mut().for_each(|lines| *lines = self.how.lines(*lines));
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
        let (total, has_right) = (chunks.iter().flat_map(|chunk| &chunk.1).sum(), self.how.has_right());
        let mut all = PartRows {
            left: host::zeros(total),
            right: host::zeros(if has_right { total } else { 0 }),
            distances: host::zeros(if has_right && self.search.has_distances() { total } else { 0 }),
        };
        let mut rest = (&mut all.left[..], &mut all.right[..], &mut all.distances[..]);
        let split = |(rows, lines): (Range<usize>, Vec<usize>)| {
            let own = ..lines.iter().sum::<usize>();
            let (left, right) = (
                rest.0.split_off_mut(own).unwrap_or_default(),
                rest.1.split_off_mut(own).unwrap_or_default(),
            );
            (rows, lines, left, right, rest.2.split_off_mut(own).unwrap_or_default())
        };
        let chunks: Vec<_> = chunks.into_iter().map(split).collect();
        self.run(|| {
            chunks.into_par_iter().for_each(|(rows, mut next, left, right, distances)| {
                let mut start = 0;
                for (lines, row) in next.iter_mut().zip(self.first + rows.start as u64..) {
                    left[start..start + *lines].fill(row);
                    start += std::mem::replace(lines, start);
                }
                right.fill(right_rows);
                distances.fill(f64::INFINITY);
                self.each_match(if has_right { rows } else { 0..0 }, |place, row, distance| {
                    right[next[place]] = row;
                    distance.into_iter().for_each(|&distance| distances[next[place]] = distance);
                    next[place] += 1;
                });
            })
        });
        all
    }

    /// For the nearest rows: the right rows and the distances, with `k` of each for every left row.
    pub fn table(&self, right_rows: u64) -> (Vec<u64>, Vec<f64>) {
        let lists = if let Found::Nearest(_, lists) = &self.found { &lists[..] } else { &[] };
        lists.iter().map(|&(distance, row)| (row.min(right_rows), distance)).unzip()
    }
}

fn admit(pairs: u64, limit: u64) -> Result<()> {
    let (bytes, available) = (pairs.saturating_mul(PAIR_BYTES), limit / 4 * 3);
    if bytes <= available { Ok(()) } else { Err(Error::ResultTooLarge { pairs, bytes, available }) }
}
