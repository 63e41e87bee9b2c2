//! What a device does for an equi-join: it holds the build side's codes in a hash table, and looks probe codes up.
//!
//! A *place* counts the build rows that have a code. Of the places with one code, the table holds one, their *leader*.
//! Which one may differ from run to run, and nothing else depends on it.

use std::mem::MaybeUninit;

use rayon::prelude::*;

use super::encode::{Code, Coded};
use crate::runtime::{Context, Error, Result};

/// No leader.
pub const NONE: u32 = u32::MAX;

/// A leader in the high half, and another place with its code in the low half.
pub type Repeat = u64;

/// What suits a table.
#[derive(Clone, Copy)]
pub struct Traits {
    /// The fewest probe rows that are worth a slice, and the most that it takes.
    pub slice_rows: [usize; 2],
    /// How many slices it takes best at once, each from a thread of its own.
    pub lanes: usize,
    /// Whether it can [`tally`](Lookup::tally), and that is quicker than aggregating on the host.
    pub tallies: bool,
}

pub trait Lookup<C: Code>: Send + Sync {
    fn traits(&self) -> Traits;

    /// The codes are numbered from `first`.
    fn probe(&self, codes: &[C], first: u32, context: Context<'_>) -> Result<Box<dyn Found + '_>>;

    /// The number of codes that have a leader, and the sum of those leaders' sizes, without finding out which. A leader's
    /// size is the step from its place in `starts` to the next, or 1.
    fn count(&self, codes: &[C], starts: Option<&[u32]>, context: Context<'_>) -> Result<[u64; 2]> {
        let leaders = self.probe(codes, 0, context)?.into_leaders(context)?;
        let size = |leader: usize| starts.map_or(1, |starts| u64::from(starts[leader + 1] - starts[leader]));
        let add = |a: [u64; 2], b: [u64; 2]| [a[0] + b[0], a[1] + b[1]];
        let chunk = |leaders: &[u32]| {
            leaders
                .iter()
                .filter(|&&leader| leader != NONE)
                .map(|&leader| [1, size(leader as usize)])
                .fold([0; 2], add)
        };
        Ok(context.pool.run(|| leaders.par_chunks(CHUNK).map(chunk).reduce(|| [0; 2], add)))
    }

    /// Adds each row to its cell of a ledger, and returns one or more copies of the cells, which together hold all rows.
    fn tally(&self, _codes: &[C], _ledger: &Ledger<'_>, _context: Context<'_>) -> Result<Vec<u64>> {
        Err(Error::Device("this table cannot aggregate".into()))
    }
}

/// A dense array of cells, and what decides each probe row's part in them. `aggregate/fused.rs` has the cells' layout.
pub struct Ledger<'a> {
    /// The partner of each leader, and that of a row without one. Rows whose partner is [`NONE`] are left out. They must
    /// be the same for every slice.
    pub partners: &'a [u32],
    pub absent: u32,
    pub partner_count: usize,
    /// For each row: its class, unless all are in class 0, and whether it can match, unless all can.
    pub classes: Option<&'a [u32]>,
    pub valid: Option<Vec<bool>>,
    /// A row's cell is `class * partner_count + partner`.
    pub cells: usize,
    pub cell_words: usize,
    pub measures: Vec<Entry<'a>>,
}

/// One measure in a [`Ledger`]. Its numbers are those of `table.cu`.
pub struct Entry<'a> {
    pub values: Coded<'a, u64>,
    pub kind: u32,
    pub action: u32,
    /// Where it starts in a cell.
    pub word: usize,
}

/// What a probe found, still in its device's own form.
pub trait Found: Send {
    /// The number of codes that have a leader.
    fn matches(&self) -> usize;

    /// Fills all of `rows` with the numbers of those codes, ascending, and `leaders` with their leaders.
    fn write(
        &self,
        rows: &mut [MaybeUninit<u32>],
        leaders: &mut [MaybeUninit<u32>],
        context: Context<'_>,
    ) -> Result<()>;

    /// Each code's leader, or [`NONE`].
    fn into_leaders(self: Box<Self>, context: Context<'_>) -> Result<Vec<u32>>;
}

/// The rows in one parallel task.
pub const CHUNK: usize = 1 << 13;

/// Each code's leader in host memory, and how many have one in each chunk.
pub struct Leaders {
    pub first: u32,
    pub leaders: Vec<u32>,
    pub matches: Vec<usize>,
}

impl Leaders {
    pub fn count(leaders: &[u32]) -> usize {
        leaders.iter().map(|&leader| u32::from(leader != NONE)).sum::<u32>() as usize
    }
}

impl Found for Leaders {
    fn matches(&self) -> usize {
        self.matches.iter().sum()
    }

    fn write(
        &self,
        mut rows: &mut [MaybeUninit<u32>],
        mut leaders: &mut [MaybeUninit<u32>],
        context: Context<'_>,
    ) -> Result<()> {
        let split = |&count: &usize| {
            (
                rows.split_off_mut(..count).unwrap_or_default(),
                leaders.split_off_mut(..count).unwrap_or_default(),
            )
        };
        let targets: Vec<_> = self.matches.iter().map(split).collect();
        context.pool.run(|| {
            targets.into_par_iter().zip(self.leaders.par_chunks(CHUNK)).enumerate().for_each(
                |(chunk, ((rows, targets), leaders))| {
                    // Which codes match is unpredictable, so each is written, and then kept or overwritten.
                    let mut filled = 0;
                    for (row, &leader) in (self.first + (chunk * CHUNK) as u32..).zip(leaders) {
                        let (Some(slot), Some(target)) = (rows.get_mut(filled), targets.get_mut(filled))
                        else {
                            break;
                        };
                        (*slot, *target) = (MaybeUninit::new(row), MaybeUninit::new(leader));
                        filled += usize::from(leader != NONE);
                    }
                },
            );
        });
        Ok(())
    }

    fn into_leaders(self: Box<Self>, _: Context<'_>) -> Result<Vec<u32>> {
        Ok(self.leaders)
    }
}
