//! One counterpart for each left row.
//!
//! Pairs are ordered by distance, then left row, then right row. If they are few, they are listed, sorted and walked through.
//! Otherwise `chains` of nearest rows settle them, round by round, in memory that does not grow with their number.

mod chains;

use std::str::FromStr;

use rayon::prelude::*;

use crate::backend::{Backends, Output};
use crate::data::{BatchSink, Columns, How, Neighbour, Query, Table};
use crate::execute::{Request, Right, Sides};
use crate::runtime::{Context, Error, Result, Stats};
use crate::space::Geometry;

/// So many pairs for each row of both sides are few.
const FEW_PAIRS: usize = 4;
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
    request.stream_found(sink, |visit| {
        let (call, geometry) = request.begin(1)?;
        let Sides { left, right, .. } = request.sides(&geometry, &call)?;
        let (mut tables, context) = ([left, right.expect("a match has two sides")], call.context());
        let _rows = context
            .budget
            .reserve(ROW_BYTES * (tables[0].rows + tables[1].rows) as u64, "the match of each row")?;
        bound_groups(&mut tables);
        let partners = vec![None; tables[0].rows];
        let mut matching = Matching {
            tables: &tables,
            geometry: &geometry,
            eps: query.eps,
            keep,
            backends: &call.backends,
            partners,
        };
        if !matching.walk_pairs(context.during(0.0, 0.3))? {
            chains::settle(&mut matching, context.during(0.3, 1.0))?;
        }
        for (row, partner) in (0..).zip(matching.partners) {
            partner
                .map(|partner| visit(row, &[partner.row], &[partner.distance()]))
                .transpose()
                .map_err(Error::Sink)?;
        }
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
    /// That of each left row.
    partners: Vec<Option<Neighbour>>,
}

impl Matching<'_> {
    /// Settles all rows from their sorted pairs, unless those are too many.
    fn walk_pairs(&mut self, context: Context<'_>) -> Result<bool> {
        let [left, right] = self.tables.each_ref().map(|table| table.only(table.usable.clone()));
        let room = context.budget.reservable() as usize / 2 / size_of::<(Neighbour, u32)>();
        let most = context
            .tune
            .batch
            .map_or(FEW_PAIRS * (left.rows + right.rows), |batch| batch as usize)
            .min(room / 2);
        let (mut pairs, mut are_few) = (Vec::new(), self.eps.is_finite());
        let _pairs = context.budget.hold((2 * most * size_of::<(Neighbour, u32)>()) as u64);
        if are_few {
            let query = Query::within(self.eps, false, How::Inner);
            Sides::new(left, Some(right), self.geometry).run(query, self.backends, context, &mut |join| {
                let task = join.task(join.rows, Output::Lists)?;
                are_few = task.expected_pairs() <= most as f64;
                if are_few {
                    // The estimate may have missed a crowd, which this leaves to the chains.
                    join.scheduler
                        .nested()
                        .start(task)?
                        .finish(|slice, context| {
                            are_few = pairs.len() as u64 + slice.pairs <= 2 * most as u64;
                            are_few.then_some(()).ok_or(None)?;
                            Ok(slice.stream(&mut Columns::new(true, true), context, &mut |batch| {
                                let each = batch
                                    .distance
                                    .unwrap_or_default()
                                    .iter()
                                    .zip(batch.left)
                                    .zip(batch.right);
                                pairs.extend(each.map(|((&distance, &left), &right)| {
                                    (Neighbour::new(distance, left), right)
                                }));
                                Ok(())
                            })?)
                        })
                        .or_else(|error: Option<Error>| error.map_or(Ok(()), Err))?;
                }
                Ok(0)
            })?;
        }
        if !are_few {
            return Ok(false);
        }
        context.stage("order", || pairs.par_sort_unstable());
        let mut is_spent = self.tables.each_ref().map(|table| vec![false; table.rows]);
        for (left, right) in pairs {
            let (own, other) = (left.row as usize, right as usize);
            let is_kept = !is_spent[0][own] && !is_spent[1][other];
            if is_kept {
                self.partners[own] = Some(Neighbour::new(left.distance(), right));
            }
            if is_kept || self.keep == Keep::Mutual {
                (is_spent[0][own], is_spent[1][other]) = (true, true);
            }
        }
        Ok(true)
    }
}
