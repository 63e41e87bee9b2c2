//! DBSCAN as a reduction of the range join's lists, where no one worker connects the rows itself.
//!
//! Lists come in the order of their rows. So once a row's own list has shown it to be a core row, all earlier rows are decided
//! too, and it is united with those that are core rows. Dense cells are settled beforehand, and need no lists. A border row
//! waits until the clusters have their numbers.

use rayon::prelude::*;

use super::NOISE;
use super::dense::Crowds;
use crate::backend::Output;
use crate::data::{Components, Forest, OUTSIDE, Rows};
use crate::execute::{Listed, PreparedJoin};
use crate::runtime::{Context, Result};

/// The rows in one parallel task.
const CHUNK: usize = 1 << 12;
/// The unions that are made together.
const UNIONS: usize = 1 << 10;
/// The lists of the rows that are no core rows are kept if they take at most so many entries for each input row. Otherwise
/// they are searched for again.
const KEPT_ENTRIES: usize = 6;

/// The first pass over the lists, which unites the core rows.
struct Uniting<'a> {
    min_samples: usize,
    /// Those that are in no crowd.
    rows: &'a Rows,
    is_crowded: bool,
    forest: &'a Forest,
    /// The lists of the other rows, each after its row and its length, while there is room for so many more entries.
    kept: Vec<Vec<u32>>,
    room: Option<usize>,
    context: Context<'a>,
}

impl Uniting<'_> {
    fn take(&mut self, lists: Listed<'_>) -> Result<()> {
        let Self { forest, rows, min_samples, is_crowded, context, .. } = *self;
        let others = context.stage("cluster", || unite(forest, rows, &lists, min_samples, is_crowded));
        self.room = self.room.and_then(|room| room.checked_sub(others.iter().map(Vec::len).sum()));
        if self.room.is_some() {
            self.kept.extend(others)
        } else {
            self.kept = Vec::new()
        }
        Ok(())
    }
}

/// Fills `clusters`, and returns the number of entries in the lists that it read.
pub fn search(join: &PreparedJoin<'_>, min_samples: usize, clusters: &mut Components) -> Result<u64> {
    let (problem, context) = (join.problem(), join.context());
    let (all, budget) = (problem.left.rows, context.budget);
    let _sets = budget.reserve(Forest::ROW_BYTES * all as u64, "the set of each row")?;
    let crowds = context.stage("cluster", || Crowds::find(problem, min_samples, context));
    let (is_crowded, forest) = (!crowds.is_empty(), &context.stage("cluster", || Forest::new(all)));
    let mut rows = join.rows.clone();
    if is_crowded {
        context.recorder.time("cluster", || crowds.plant(forest, join.backends, context.during(0.0, 0.0)))?;
        rows = Rows::List(join.rows.iter().filter(|&row| !forest.has(row)).collect());
    }
    drop(crowds);

    let room = (KEPT_ENTRIES * all).min(budget.reservable() as usize / 8);
    let mut pass =
        Uniting { min_samples, rows: &rows, is_crowded, forest, kept: Vec::new(), room: Some(room), context };
    let (_kept, mut entries) = (budget.hold(4 * room as u64), 0);
    if rows.len() > 0 {
        entries = join
            .scheduler
            .during(0.0, 0.9)
            .reduce(join.task(&rows, Output::Lists)?, |lists| pass.take(lists))?;
    }
    *clusters = context.stage("cluster", || forest.components());
    let Components { labels, core, .. } = clusters;
    // So far only core rows have labels, and noise is the largest without its sign.
    let label = |list: &[u32]| {
        list.iter().map(|&other| labels[other as usize] as u32).min().map_or(NOISE, |label| label as i32)
    };
    let mut found: Vec<Vec<(u32, i32)>> = Vec::new();
    if pass.room.is_some() {
        let borders = |mut lists: &[u32]| {
            let next = || {
                let (&[row, len], rest) = lists.split_first_chunk()?;
                lists = &rest[len as usize..];
                Some((row, label(&rest[..len as usize])))
            };
            std::iter::from_fn(next).filter(|border| border.1 != NOISE).collect()
        };
        found = context.stage("cluster", || pass.kept.par_iter().map(|lists| borders(lists)).collect());
    } else {
        let rest = Rows::List(rows.iter().filter(|&row| !core[row as usize]).collect());
        join.scheduler.during(0.9, 1.0).reduce(join.task(&rest, Output::Lists)?, |lists: Listed<'_>| {
            let own = rest
                .places(lists.span.clone())
                .into_par_iter()
                .with_min_len(CHUNK)
                .map(|place| rest.get(place));
            found.push(context.stage("cluster", || own.map(|row| (row, label(lists.of(row)))).collect()));
            Ok(())
        })?;
    }
    found.into_iter().flatten().for_each(|(row, label)| labels[row as usize] = label);
    Ok(entries)
}

/// Plants the core rows among some lists, and unites each with the core rows that it has and that are known by now. Returns
/// the other lists that are not empty, each after its row and its length.
fn unite(
    forest: &Forest,
    rows: &Rows,
    lists: &Listed<'_>,
    min_samples: usize,
    crowded: bool,
) -> Vec<Vec<u32>> {
    let (places, is_core) = (rows.places(lists.span.clone()), |list: &[u32]| list.len() + 1 >= min_samples);
    let chunks = || {
        places
            .clone()
            .into_par_iter()
            .step_by(CHUNK)
            .map(|start| (start..places.end.min(start + CHUNK)).map(|place| rows.get(place)))
    };
    chunks()
        .for_each(|rows| rows.filter(|&row| is_core(lists.of(row))).for_each(|row| forest.plant(row, row)));
    let chunk = |rows| {
        let (mut others, mut links) =
            (Vec::new(), Unions { forest, rows: [0; UNIONS], others: [0; UNIONS], len: 0 });
        for row in rows {
            let list = lists.of(row);
            if is_core(list) {
                // A later row will come back to this one, unless it is in a crowd.
                list.iter().for_each(|&other| links.push(row, other, (other < row) | crowded));
            } else if !list.is_empty() {
                others.extend([row, list.len() as u32]);
                others.extend_from_slice(list);
            }
        }
        links.follow();
        others.shrink_to_fit();
        others
    };
    chunks().map(chunk).collect()
}

/// Pairs of a core row and a neighbour that are waiting to be united.
struct Unions<'f> {
    forest: &'f Forest,
    rows: [u32; UNIONS],
    others: [u32; UNIONS],
    len: usize,
}

impl Unions<'_> {
    /// Whether it is `wanted` is unpredictable, so it is written, and then kept or overwritten.
    #[inline]
    fn push(&mut self, row: u32, other: u32, wanted: bool) {
        (self.rows[self.len], self.others[self.len]) = (row, other);
        self.len += usize::from(wanted);
        if self.len == UNIONS {
            self.follow();
        }
    }

    fn follow(&mut self) {
        let (others, mut last) = (&mut self.others[..std::mem::take(&mut self.len)], (OUTSIDE, OUTSIDE));
        self.forest.climb(others);
        for link in self.rows.iter().copied().zip(others.iter().copied()).filter(|link| link.1 != OUTSIDE) {
            if link != last {
                last = (link.0, self.forest.unite(link.0, link.1).0);
            }
        }
    }
}
