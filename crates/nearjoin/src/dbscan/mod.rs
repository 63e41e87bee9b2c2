//! DBSCAN, as a sink of the range join that never holds the graph.
//!
//! Lists come in the order of their rows. So once a row's own list has shown it to be a core row, all earlier rows are decided
//! too, and it is united with those that are core rows. Dense cells are settled beforehand, and need no lists. A border row
//! waits until the clusters have their numbers. If all lists fit a card at once, they never leave it (`gpu/clusters.rs`).

mod dense;
mod forest;

use std::cell::LazyCell;

use rayon::prelude::*;

use crate::join::{Listed, Request, Run};
use crate::prepare::{Rows, check_radius};
use crate::schedule::{Goal, Keep, Scheduler, Slice};
use crate::{Error, Options, Points, Result, Stats, host};
use dense::Crowds;
use forest::{Forest, OUTSIDE};

/// The rows in one parallel task.
const CHUNK: usize = 1 << 12;
/// The links that are followed together.
const LINKS: usize = 1 << 10;
/// The lists of the rows that are no core rows are kept if they take at most so many entries for each input row. Otherwise
/// they are searched for again.
const KEPT_ENTRIES: usize = 6;
const NOISE: i32 = -1;

/// A request for the clusters of DBSCAN, with the same labels as scikit-learn gives.
///
/// A *core* row has at least `min_samples` rows within `eps`, itself included. Core rows within `eps` of each other are in one
/// cluster, and clusters are numbered by their first core rows. Any other row joins the lowest-numbered cluster that has a core
/// row within `eps`, or is noise. With `min_samples` 1, the clusters are the connected groups.
///
/// ```
/// use nearjoin::{Dbscan, Points};
///
/// let clusters = Dbscan::new(Points::new(&[0.0, 1.0, 2.0, 9.0], 1)?, 1.0, 3).clusters()?;
/// assert_eq!(clusters.labels, [0, 0, 0, -1]);
/// assert_eq!(clusters.core, [false, true, false, false]);
/// # Ok::<(), nearjoin::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Dbscan<'a> {
    request: Request<'a>,
    eps: f64,
    min_samples: usize,
}

/// A label for each row.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Clusters {
    /// Each row's cluster, from 0, or -1 for noise and for a row that was skipped as invalid.
    pub labels: Vec<i32>,
    /// Whether each is a core row.
    pub core: Vec<bool>,
    /// The number of clusters.
    pub count: usize,
    /// How the search ran. Its `pairs` are the entries of the lists that it read.
    pub stats: Stats,
}

impl<'a> Dbscan<'a> {
    /// `min_samples` is 1 or more.
    pub fn new(points: Points<'a>, eps: f64, min_samples: usize) -> Self {
        Self { request: Request::new(points), eps, min_samples }
    }

    /// Sets the metric, and how the search runs.
    pub fn options(mut self, options: Options) -> Self {
        self.request.options = options;
        self
    }

    /// Labels every row, in memory that does not grow with the number of pairs.
    pub fn clusters(&self) -> Result<Clusters> {
        check_radius("eps", self.eps)?;
        if self.min_samples == 0 {
            return Err(Error::InvalidArgument(
                "min_samples is 0; a row counts itself, so give 1 or more".into(),
            ));
        }
        let mut clusters =
            Clusters { labels: Vec::new(), core: Vec::new(), count: 0, stats: Stats::default() };
        let stats = self.request.run(self.eps, None, |run| self.search(run, &mut clusters))?;
        clusters.labels.resize(self.request.left.rows(), NOISE);
        clusters.core.resize(self.request.left.rows(), false);
        Ok(Clusters { stats, ..clusters })
    }

    fn search(&self, run: &Run<'_>, clusters: &mut Clusters) -> Result<u64> {
        let (problem, context) = (run.problem(), run.context);
        let (all, usable, budget) = (problem.left.rows, &problem.left.usable, context.budget);
        let _labels = budget.reserve(13 * all as u64, "the label of each row")?;
        let during = |from, to| Run {
            scheduler: Scheduler { progress: context.progress.part(from, to), ..run.scheduler },
            ..*run
        };

        // A card that clusters by itself never asks for it.
        let forest = LazyCell::new(|| context.stage("cluster", || Forest::new(all)));
        let crowds = context.stage("cluster", || Crowds::find(problem, self.min_samples, context));
        let (mut rows, crowded) = (usable.clone(), !crowds.is_empty());
        if crowded {
            let forest = &*forest;
            let quiet = crate::context::Context { progress: context.progress.part(0.0, 0.0), ..context };
            context.recorder.time("cluster", || crowds.plant(forest, self.request.options.device, quiet))?;
            rows = Rows::List(usable.iter().filter(|&row| !forest.has(row)).collect());
        }
        drop(crowds);

        let room = (KEPT_ENTRIES * all).min(budget.reservable() as usize / 8);
        let _kept = budget.hold(4 * room as u64);
        let (mut kept, mut stored, mut entries) = (Vec::new(), 0, 0);
        let mut on_card = None;
        if rows.len() > 0 {
            let whole = |slice: &Slice<'_>| {
                let lists = slice.lists.as_ref().filter(|_| rows.len() == all && slice.span.len() == all);
                on_card = lists.and_then(|lists| Some((lists.clusters(self.min_samples)?, slice.pairs)));
                on_card.is_some()
            };
            during(0.0, 0.9).each_list_unless(
                run.task(&rows, Goal::Lists, Keep::Others)?,
                whole,
                |lists| {
                    entries += lists.right.len() as u64;
                    let forest = &*forest;
                    let others = context.stage("cluster", || self.unite(forest, &rows, &lists, crowded));
                    stored += others.iter().map(Vec::len).sum::<usize>();
                    if stored <= room {
                        kept.extend(others)
                    } else {
                        kept = Vec::new()
                    }
                    Ok(())
                },
            )?;
        }

        if let Some((found, entries)) = on_card {
            *clusters = found;
            return Ok(entries);
        }
        let forest = &*forest;
        context.stage("cluster", || number(forest, all, clusters));
        let Clusters { labels, core, .. } = clusters;
        // So far only core rows have labels, and noise is the largest without its sign.
        let label = |list: &[u32]| {
            list.iter().map(|&other| labels[other as usize] as u32).min().map_or(NOISE, |label| label as i32)
        };
        let mut found: Vec<Vec<(u32, i32)>> = Vec::new();
        if stored <= room {
            let borders = |mut lists: &[u32]| {
                let next = || {
                    let (&[row, len], rest) = lists.split_first_chunk()?;
                    lists = &rest[len as usize..];
                    Some((row, label(&rest[..len as usize])))
                };
                std::iter::from_fn(next).filter(|border| border.1 != NOISE).collect()
            };
            found = context.stage("cluster", || kept.par_iter().map(|lists| borders(lists)).collect());
        } else {
            let rest = Rows::List(rows.iter().filter(|&row| !core[row as usize]).collect());
            during(0.9, 1.0).each_list(run.task(&rest, Goal::Lists, Keep::Others)?, |lists| {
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
    fn unite(&self, forest: &Forest, rows: &Rows, lists: &Listed<'_>, crowded: bool) -> Vec<Vec<u32>> {
        let (places, is_core) =
            (rows.places(lists.span.clone()), |list: &[u32]| list.len() + 1 >= self.min_samples);
        let chunks = || {
            places
                .clone()
                .into_par_iter()
                .step_by(CHUNK)
                .map(|start| (start..places.end.min(start + CHUNK)).map(|place| rows.get(place)))
        };
        chunks().for_each(|rows| {
            rows.filter(|&row| is_core(lists.of(row))).for_each(|row| forest.plant(row, row))
        });
        let chunk = |rows| {
            let (mut others, mut links) =
                (Vec::new(), Links { forest, rows: [0; LINKS], others: [0; LINKS], len: 0 });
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
}

/// Pairs of a core row and a neighbour that are waiting to be united.
struct Links<'f> {
    forest: &'f Forest,
    rows: [u32; LINKS],
    others: [u32; LINKS],
    len: usize,
}

impl Links<'_> {
    /// Whether it is `wanted` is unpredictable, so it is written, and then kept or overwritten.
    #[inline]
    fn push(&mut self, row: u32, other: u32, wanted: bool) {
        (self.rows[self.len], self.others[self.len]) = (row, other);
        self.len += usize::from(wanted);
        if self.len == LINKS {
            self.follow();
        }
    }

    fn follow(&mut self) {
        let (others, mut last) = (&mut self.others[..std::mem::take(&mut self.len)], (OUTSIDE, OUTSIDE));
        self.forest.climb(others);
        for link in self.rows.iter().copied().zip(others.iter().copied()).filter(|link| link.1 != OUTSIDE) {
            if link != last {
                last = (link.0, self.forest.unite(link.0, link.1));
            }
        }
    }
}

/// Labels the core rows, and makes all others noise.
fn number(forest: &Forest, rows: usize, clusters: &mut Clusters) {
    let Clusters { labels, core, count, .. } = clusters;
    let (mut numbers, each) =
        (host::zeros::<i32>(rows), || (0..rows as u32).into_par_iter().with_min_len(CHUNK));
    let roots = |(chunk, numbers): (usize, &mut [i32])| {
        let is_root = ((chunk * CHUNK) as u32..).map(|row| i32::from(forest.parent(row) == row));
        numbers.iter_mut().zip(is_root).fold(0, |before, (number, is_root)| {
            *number = before;
            before + is_root
        })
    };
    let mut before: Vec<i32> = numbers.par_chunks_mut(CHUNK).enumerate().map(roots).collect();
    *count = before.iter_mut().fold(0, |total, own| total + std::mem::replace(own, total)) as usize;
    let label = |root: usize| before[root / CHUNK] + numbers[root];
    (*labels, *core) = (host::zeros(rows), host::roomy(rows));
    labels.par_chunks_mut(CHUNK).enumerate().for_each(|(chunk, labels)| {
        let mut rows: Vec<u32> = ((chunk * CHUNK) as u32..).take(labels.len()).collect();
        forest.climb(&mut rows);
        for (slot, row) in labels.iter_mut().zip(rows) {
            *slot = if row == OUTSIDE { NOISE } else { label(forest.root(row) as usize) };
        }
    });
    each().map(|row| forest.has(row)).collect_into_vec(core);
}
