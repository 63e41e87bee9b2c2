//! One counterpart for each left row.
//!
//! Pairs are ordered by distance, then left row, then right row. While they are few, `pairs` lists them, the nearest first.
//! `chains` of nearest rows settle the rest, round by round, in memory that does not grow with their number. Where rounds settle
//! few, chains are followed `singly`.

mod chains;
mod pairs;
mod singly;

use std::str::FromStr;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use crate::backend::Backends;
use crate::data::{BatchSink, Columns, Query, Table};
use crate::execute::{Request, Right, Sides};
use crate::runtime::{Error, Result, Stats, host};
use crate::space::Geometry;

/// The rows or pairs in one parallel task.
const CHUNK: usize = 1 << 12;
/// What is held for each row of either side.
const ROW_BYTES: u64 = 64;

/// Which pairs a [`Match`](crate::Match) keeps. A tie goes to the lower row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Keep {
    /// Each left row's nearest right row.
    #[default]
    Nearest,
    /// Rows that are each other's nearest.
    Mutual,
    /// Pairs in the order of distance, left row and right row, passing over those with a row that is taken already.
    OneToOne,
}

impl FromStr for Keep {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "nearest" => Ok(Self::Nearest),
            "mutual" => Ok(Self::Mutual),
            "one-to-one" => Ok(Self::OneToOne),
            _ => Err(Error::InvalidArgument(format!(
                "unknown rule {name:?} to keep by; use nearest, mutual or one-to-one"
            ))),
        }
    }
}

/// Hands `sink` the rows of the result. The query is for the one nearest row.
pub fn stream_matches(request: &Request<'_>, query: Query, keep: Keep, sink: BatchSink<'_>) -> Result<Stats> {
    if keep == Keep::Nearest {
        return request.stream(query, sink);
    }
    if request.shard.is_some() || matches!(request.right, Right::Index(_)) {
        let refusal = "mutual and one-to-one matches depend on all rows of both sides; leave out the shard, or keep the nearest";
        return Err(Error::InvalidArgument(refusal.into()));
    }
    request.stream_found(sink, |sink| {
        let (call, geometry) = request.begin(1)?;
        let Sides { left, right, .. } = request.sides(&geometry, &call)?;
        let (mut tables, context) = ([left, right.expect("a match has two sides")], call.context());
        let _rows = context
            .budget
            .reserve(ROW_BYTES * (tables[0].rows + tables[1].rows) as u64, "the match of each row")?;
        bound_groups(&mut tables);
        let (rows, absent) = (tables[0].rows, request.absent());
        let (partners, distances) =
            context.pool.run(|| (host::atomics(rows, |_| absent), host::atomics(rows, |_| 0)));
        let matching = Matching {
            tables: &tables,
            geometry: &geometry,
            eps: query.eps,
            keep,
            backends: &call.backends,
            partners,
            distances,
        };
        if let Some(open) = pairs::settle(&matching, context.during(0.0, 0.0))? {
            chains::settle(&matching, open, context)?;
        }
        matching.into_table().stream_table(0, 1, absent, context.during(1.0, 1.0), sink)?;
        Ok(call.finish(0))
    })
}

/// Makes what is known of the groups hold with either table on the right.
fn bound_groups(tables: &mut [Table<'_>; 2]) {
    let Some(groups) = &tables[0].groups else { return };
    let mut sizes = vec![0; 1 << groups.sizes.bits];
    groups.numbers.iter().for_each(|&number| sizes[number as usize] += 1);
    let largest = sizes.into_iter().fold(groups.sizes.largest, usize::max);
    tables.iter_mut().flat_map(|table| &mut table.groups).for_each(|groups| groups.sizes.largest = largest);
}

struct Matching<'m> {
    tables: &'m [Table<'m>; 2],
    geometry: &'m Geometry,
    eps: f64,
    keep: Keep,
    backends: &'m Backends,
    /// That of each left row, or the absent row, and the bits of its distance.
    partners: Vec<AtomicU32>,
    distances: Vec<AtomicU64>,
}

impl Matching<'_> {
    #[inline]
    fn keep(&self, left: u32, right: u32, distance: f64) {
        self.partners[left as usize].store(right, Relaxed);
        self.distances[left as usize].store(distance.to_bits(), Relaxed);
    }

    fn into_table(self) -> Columns {
        let mut table = Columns::new(false, true);
        table.right = self.partners.into_iter().map(AtomicU32::into_inner).collect();
        table.distances =
            Some(self.distances.into_iter().map(|bits| f64::from_bits(bits.into_inner())).collect());
        table
    }
}
