//! Connects rows while their matches are found, so that the matches need not be kept.
//!
//! A row is a *core* row once it has been seen to have enough matches. A match between two core rows unites their sets at once.
//! Any other match is recorded, and brings a row nearer to being a core row, which bounds the records. A *solid* tile has only
//! core rows of one set, and a block of that set has nothing to learn from it. All of this goes by position.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rayon::prelude::*;

use super::CpuWorker;
use super::hits::{BUCKET, Hits, Masks, Search};
use super::spans::Spans;
use crate::backend::worker::{Stop, Task};
use crate::data::{Components, Forest, OUTSIDE};
use crate::runtime::{Lanes, Progress, Scattered, TILE, host, ones};

const FULL: u32 = (1 << TILE) - 1;
/// The positions in one parallel task.
const CHUNK: usize = 1 << 13;
/// About the bytes that each row takes, its label included.
const ROW_BYTES: u64 = 26;

pub struct Links {
    degree: u32,
    forest: Forest,
    /// The matches that were seen of each row that is no core row yet.
    counts: Vec<AtomicU32>,
    /// For each tile, and one more: the mask of its core rows.
    cores: Vec<AtomicU32>,
    /// For each tile that is known to be solid: a later one, up to which all are solid and in its set. Otherwise 0.
    ahead: Vec<AtomicU32>,
}

impl CpuWorker<'_> {
    /// `None` if there is no room for it.
    pub(super) fn components(
        &self,
        task: &Task,
        degree: u32,
        progress: Progress<'_>,
    ) -> Result<Option<Components>, Stop> {
        let (layout, recorder) = (&*self.right, self.context.recorder);
        let Ok(_hold) = self.context.budget.reserve(ROW_BYTES * layout.len as u64, "the sets") else {
            return Ok(None);
        };
        let (links, spans) =
            (&recorder.time("cluster", || Links::new(layout.len, degree)), &Spans::new(layout, layout));
        let search = Search { links: Some(links), ..self.range_search(task, layout, spans) };
        let (bands, mut hits) = (task.bands(degree), Vec::new());
        for (place, band) in bands.iter().enumerate() {
            let room = self.room(task).saturating_sub(hits.iter().map(|hits: &Hits<'_>| hits.records).sum());
            let progress =
                progress.part(place as f64 / bands.len() as f64, (place + 1) as f64 / bands.len() as f64);
            hits.extend(recorder.time("refine", || self.refine(search, *band, room, progress))?);
        }
        Ok(Some(recorder.time("cluster", || links.finish(&hits, layout.rows(), self.problem.left.rows))))
    }
}

impl Links {
    fn new(len: usize, degree: u32) -> Self {
        let tiles = len / TILE + 2;
        let all = |tile: usize| !(u32::MAX << len.saturating_sub(tile * TILE).min(TILE));
        Self {
            degree,
            forest: Forest::of_singles(len),
            counts: host::atomics(if degree == 0 { 0 } else { len }, |_| 0),
            cores: host::atomics(tiles, |tile| if degree == 0 { all(tile) } else { 0 }),
            ahead: host::atomics(tiles, |_| 0),
        }
    }

    /// The mask of the core rows among a tile's worth of positions, which need not be aligned.
    #[inline(always)]
    fn cores_from(&self, position: usize) -> u32 {
        let [low, high] = [0, 1].map(|next| self.cores[position / TILE + next].load(Relaxed));
        (low | high << TILE) >> (position % TILE) & FULL
    }

    #[inline(always)]
    fn is_core(&self, position: usize) -> bool {
        self.cores[position / TILE].load(Relaxed) & 1 << (position % TILE) != 0
    }

    /// Counts the matches of the positions from `first`, and returns the mask of the core rows among them.
    #[inline(always)]
    fn count(&self, first: usize, masks: &Masks, matched: u32) -> u32 {
        let (known, mut new) = (self.cores_from(first), 0);
        for lane in ones(matched & !known) {
            let more = masks[lane].count_ones();
            let is_core = more >= self.degree
                || self.counts[first + lane].fetch_add(more, Relaxed) + more >= self.degree;
            new |= u32::from(is_core) << lane;
        }
        let shifted = new << (first % TILE);
        for (next, bits) in
            [shifted & FULL, shifted >> TILE].into_iter().enumerate().filter(|(_, bits)| *bits != 0)
        {
            self.cores[first / TILE + next].fetch_or(bits, Relaxed);
        }
        known | new
    }

    /// Takes the matches of the left positions from `left` in the right tile at `right`, and leaves those that are to be recorded.
    #[inline(always)]
    pub fn take<L: Lanes>(&self, lanes: L, left: usize, right: usize, masks: &mut Masks) {
        let (matched, turned) =
            (lanes.above(masks, 0), lanes.store_ints(lanes.transpose(lanes.load_ints(masks))));
        let own = self.count(left, masks, matched);
        let others = self.count(right, &turned, lanes.above(&turned, 0));
        let is_solid = self.ahead[right / TILE].load(Relaxed) != 0;
        // The right lanes that are known to be in the set of the last left lane.
        let (mut joined, mut root) = (0, OUTSIDE);
        for lane in ones(matched & own) {
            let (mut wanted, position) = (masks[lane] & others, (left + lane) as u32);
            masks[lane] &= !others;
            if wanted == 0 {
                continue;
            }
            if self.forest.parent(position) != root {
                if wanted & joined == 0 {
                    (joined, root) = (0, position);
                } else {
                    root = self.forest.unite(root, position).0;
                }
            }
            wanted &= !joined;
            for other in ones(wanted).take(if is_solid { 1 } else { TILE }).map(|lane| (right + lane) as u32)
            {
                if self.forest.parent(other) != root {
                    root = self.forest.unite(root, other).0;
                }
            }
            joined |= if is_solid { FULL } else { wanted };
        }
    }

    /// If some positions are all core rows of one set: one of that set.
    #[inline]
    pub fn set_of(&self, positions: &Range<usize>) -> Option<u32> {
        if !positions.clone().all(|position| self.is_core(position)) {
            return None;
        }
        let root = self.forest.root(positions.start as u32);
        positions.clone().all(|position| self.forest.root(position as u32) == root).then_some(root)
    }

    /// The first position from this one on that is not in a solid tile of a row's set.
    #[inline]
    pub fn pass_over(&self, row: u32, position: usize) -> usize {
        let (first, mut tile) = (position / TILE, position / TILE);
        // The end of the positions is never solid.
        while self.cores.get(tile).is_some_and(|cores| cores.load(Relaxed) == FULL) {
            let mut ahead = self.ahead[tile].load(Relaxed) as usize;
            if ahead == 0 && self.set_of(&(tile * TILE..(tile + 1) * TILE)).is_some() {
                ahead = tile + 1;
                self.ahead[tile].store(ahead as u32, Relaxed);
            }
            if ahead == 0 || self.forest.root((tile * TILE) as u32) != self.forest.root(row) {
                break;
            }
            tile = ahead;
        }
        if tile > first + 1 && (self.ahead[first].load(Relaxed) as usize) < tile {
            self.ahead[first].store(tile as u32, Relaxed);
        }
        position.max(tile * TILE)
    }

    /// Settles the recorded matches, and labels `all` rows. `rows` has the one at each position.
    fn finish(&self, hits: &[Hits<'_>], rows: &[u32], all: usize) -> Components {
        let for_each_match = |visit: &(dyn Fn(usize, usize) + Sync)| {
            (0..rows.len().div_ceil(BUCKET)).into_par_iter().for_each(|bucket| {
                for record in hits.iter().flat_map(|hits| &hits.buckets[bucket]) {
                    ones(record.mask())
                        .for_each(|lane| visit(bucket * BUCKET + record.owner(), record.first() + lane));
                }
            })
        };
        for_each_match(&|a, b| {
            if self.is_core(a) && self.is_core(b) {
                self.forest.unite(a as u32, b as u32);
            }
        });
        // First each root gets the first row of its set, and then every position gets that of its cluster.
        let firsts: Vec<AtomicU32> = host::atomics(rows.len(), |_| OUTSIDE);
        let lower = |position: usize, row: u32| {
            if row < firsts[position].load(Relaxed) {
                firsts[position].fetch_min(row, Relaxed);
            }
        };
        let positions = || (0..rows.len()).into_par_iter().with_min_len(CHUNK);
        let (cores, root) =
            (|| positions().filter(|&at| self.is_core(at)), |at| self.forest.root(at as u32) as usize);
        cores().for_each(|position| lower(root(position), rows[position]));
        cores().for_each(|position| firsts[position].store(firsts[root(position)].load(Relaxed), Relaxed));
        for_each_match(&|a, b| match (self.is_core(a), self.is_core(b)) {
            (true, false) => lower(b, firsts[a].load(Relaxed)),
            (false, true) => lower(a, firsts[b].load(Relaxed)),
            _ => {}
        });

        let is_first: Vec<AtomicU32> = host::atomics(all.div_ceil(32), |_| 0);
        cores().filter(|&position| firsts[position].load(Relaxed) == rows[position]).for_each(|position| {
            is_first[rows[position] as usize / 32].fetch_or(1 << (rows[position] % 32), Relaxed);
        });
        let mut count = 0;
        let word = |bits: AtomicU32| {
            let (bits, before) = (bits.into_inner(), count);
            count += bits.count_ones();
            (bits, before)
        };
        let words: Vec<_> = is_first.into_iter().map(word).collect();
        let number = |row: u32| {
            let (bits, before) = words[row as usize / 32];
            (before + (bits & !(u32::MAX << (row % 32))).count_ones()) as i32
        };
        let mut labels = host::in_chunks(all, CHUNK, || false, |_, labels| labels.fill(-1));
        let mut core = host::zeros(all);
        let (label_of, flag_of) = (Scattered::over(&mut labels), Scattered::over(&mut core));
        positions().for_each(|position| {
            let (row, first) = (rows[position] as usize, firsts[position].load(Relaxed));
            if first != OUTSIDE {
                // SAFETY: a row is at one position only.
                unsafe {
                    label_of.part(row, 1)[0] = MaybeUninit::new(number(first));
                    flag_of.part(row, 1)[0] = MaybeUninit::new(self.is_core(position));
                }
            }
        });
        Components { labels, core, count: count as usize }
    }
}
