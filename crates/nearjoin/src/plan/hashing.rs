//! What a sample of rows of bits says of scanning them, and of hashing them.

use crate::backend::Rates;
use crate::runtime::{Context, IndexKind, TILE};
use crate::space::{HashTable, HashTables, Problem};

const MOST_TABLES: f64 = 256.0;
/// The most parts in a key.
const MOST_PARTS: usize = 6;
/// The bytes of a row in each table, beside its words.
const ROW_BYTES: usize = 32;

pub struct BitSample<'a> {
    problem: &'a Problem<'a>,
    /// Of each side, without copies.
    rows: [Vec<&'a [u32]>; 2],
    /// For each bit: the share of pairs that differ in it.
    shares: Vec<f64>,
}

impl<'a> BitSample<'a> {
    pub fn new(problem: &'a Problem<'a>) -> Self {
        let (words, pairs) = (problem.columns(), problem.left.usable.len() as f64 * problem.met());
        let count = ((pairs.sqrt() / 64.0) as usize).clamp(16, 2048).min((1 << 18) / words);
        // Equal rows meet in every table, but they match, and a mass of them is either grouped or fills the result.
        let rows = [(problem.left, 14), (problem.right, 15)].map(|(table, seed)| {
            let mut rows =
                Vec::from_iter(table.usable.sample(count, seed).into_iter().map(|row| table.words(row)));
            rows.sort_unstable();
            rows.dedup();
            rows
        });
        let set_in = |rows: &[&[u32]], bit: usize| {
            let some = rows.iter().step_by(rows.len() / 256 + 1);
            (some.len().max(1) as f64).recip()
                * f64::from(some.map(|row| row[bit / 32] >> (bit % 32) & 1).sum::<u32>())
        };
        let share = |bit: usize| {
            let [a, b] = rows.each_ref().map(|rows| set_in(rows, bit));
            a * (1.0 - b) + b * (1.0 - a)
        };
        Self { problem, shares: (0..32 * words).map(share).collect(), rows }
    }

    /// The bits of a word that differ in a typical pair.
    pub fn differing(&self) -> f64 {
        (self.shares.iter().sum::<f64>() / self.problem.columns() as f64).max(1e-3)
    }

    /// The pairs that a scan evaluates.
    fn pairs(&self) -> f64 {
        self.problem.left.usable.len() as f64
            * self.problem.met()
            * if self.problem.is_self_join() { 0.5 } else { 1.0 }
    }

    /// The seconds for one of them, at the rates of a pair and of a word.
    fn pair(&self, [pair, word]: [f64; 2], stops_early: bool) -> f64 {
        let needed = if stops_early {
            ((1.5 * self.problem.query.eps + 8.0) / self.differing()).ceil()
        } else {
            f64::INFINITY
        };
        pair + word * needed.min(self.problem.columns() as f64)
    }

    pub fn scanning(&self, rates: &Rates) -> f64 {
        self.pairs() * self.pair(rates.bits.scanned, rates.bits.stops_early)
    }

    /// The share of pairs of unequal rows whose hashes are equal.
    fn collisions(&self, table: HashTable<'_>) -> f64 {
        let [left, mut right] =
            self.rows.each_ref().map(|rows| Vec::from_iter(rows.iter().map(|row| table.hash(row))));
        right.sort_unstable();
        let equal = |own: &u64| {
            right.partition_point(|other| other <= own) - right.partition_point(|other| other < own)
        };
        let same = self.rows[0].iter().filter(|row| self.rows[1].binary_search(row).is_ok()).count();
        (left.iter().map(equal).sum::<usize>() - same) as f64 / (left.len() * right.len()).max(1) as f64
    }

    /// The quickest tables for the problem's radius on a device with so many bytes of `room`, and their seconds.
    pub fn hashing(&self, rates: &Rates, room: u64, context: Context<'_>) -> Option<(HashTables, f64)> {
        let Problem { left, right, query, .. } = *self.problem;
        let (differing, words) = (query.eps.min(MOST_TABLES) as usize, self.problem.columns());
        let mut bits = Vec::from_iter((0..self.shares.len()).filter(|&bit| self.shares[bit] > 0.0));
        bits.sort_by(|&a, &b| self.shares[b].total_cmp(&self.shares[a]));
        let indexed = right.usable.len() + if self.problem.is_self_join() { 0 } else { left.usable.len() };
        let pair = self.pair(rates.bits.hashed, true);
        let each_row = 2.0 * rates.grid_row + words as f64 * rates.direct.value + TILE as f64 * pair;
        let (mut best, mut count): (Option<(HashTables, f64)>, _) = (None, 1.0);
        for equal in 1..=if differing == 0 { 1 } else { MOST_PARTS } {
            count *= (differing + equal) as f64 / equal as f64;
            // Tables that do not fit are built block by block.
            let bytes = count * (right.usable.len() * (4 * words + ROW_BYTES)) as f64;
            let building =
                count * (rates.wait + indexed as f64 * each_row) * (2.0 * bytes / room as f64).max(1.0);
            let to_beat = best.as_ref().map_or(self.scanning(rates), |best| best.1);
            if count > MOST_TABLES
                || building > to_beat && (best.is_some() || context.tune.index != Some(IndexKind::Hashed))
            {
                break;
            }
            let tables = HashTables::new(&bits, words, differing, equal, right.usable.len());
            let sampled =
                tables.each().step_by(tables.each().len().div_ceil(3)).map(|table| self.collisions(table));
            let share = (sampled.len() as f64).recip() * sampled.sum::<f64>();
            let seconds = building + count * self.pairs() * share * pair;
            if best.as_ref().is_none_or(|best| seconds < best.1) {
                best = Some((tables, seconds));
            }
        }
        best
    }
}
