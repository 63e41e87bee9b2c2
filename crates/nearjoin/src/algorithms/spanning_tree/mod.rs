//! The minimum spanning tree under mutual reachability, by Borůvka's algorithm.
//!
//! Edges have one order, so the tree is unique, and the first edge out of any component belongs to it. Each row has a list of its
//! nearest rows, and a *horizon* that all its other edges come after. A component whose first listed edge comes before all its rows'
//! horizons needs no search, and most are like that. The others wait until few are left, and then the rows in doubt are searched
//! for: in a tree that knows the components, or else by joins that refill their `lists`.
//!
//! A worker that can run these rounds by itself is left to.
//!
//! Of a mass of equal rows only the first takes part. Each other is a leaf, since all its edges come after their twins at the first.

mod linkage;
mod lists;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;

use crate::backend::{Backends, Bridges, DeviceEdges};
use crate::data::{Columns, Edge, Forest, OUTSIDE, Query, Round, Rows, Table, commonest};
use crate::execute::{Request, Sides};
use crate::runtime::{Context, Error, Result, Stats, host};
use crate::space::{Base, EqualRows, Geometry, Problem};
pub use linkage::linkage;
use lists::Lists;

/// What a row takes beside its list.
const ROW_BYTES: u64 = 80;
/// Equal rows are set aside once the average row has so many twins.
const TWINS: usize = 4;
/// The rows in one parallel task.
const CHUNK: usize = 1 << 12;

/// The edges among the valid rows, in order.
pub enum Tree {
    Host(Vec<Edge>),
    /// Only if it may stay there.
    Device(DeviceEdges),
}

impl Tree {
    /// The edges of one that was not to stay on a device.
    pub fn on_host(self) -> Vec<Edge> {
        match self {
            Self::Host(edges) => edges,
            Self::Device(_) => unreachable!("it may not stay there"),
        }
    }
}

/// Hands `finish` the tree, which is on the host unless it `may_stay` on the device that found it.
pub fn with_tree<T>(
    request: &Request<'_>,
    min_samples: usize,
    may_stay: bool,
    finish: impl FnOnce(Tree, Context<'_>) -> T,
) -> Result<(T, Stats)> {
    let refuse = |reason: String| Err(Error::InvalidArgument(reason));
    if request.options.space.metric.least() < 0.0 {
        return refuse(
            "HDBSCAN or a spanning tree needs a true distance, which dot does not give; choose cosine or euclidean"
                .into(),
        );
    }
    let (call, geometry) = request.begin(min_samples)?;
    let (Sides { left: ref table, .. }, context) = (request.sides(&geometry, &call)?, call.context());
    let valid = table.usable.len();
    if min_samples == 0 || min_samples > valid && valid > 0 {
        return refuse(format!(
            "min_samples is {min_samples}; a row counts itself, so give from 1 to the {valid} rows. In HDBSCAN it is min_cluster_size by default"
        ));
    }
    let tree = match valid {
        0 | 1 => Tree::Host(Vec::new()),
        _ => find(table, &geometry, min_samples, may_stay, &call.backends, context)?,
    };
    Ok((finish(tree, context), call.finish(valid.saturating_sub(1) as u64)))
}

fn find(
    table: &Table<'_>,
    geometry: &Geometry,
    min_samples: usize,
    may_stay: bool,
    backends: &Backends,
    context: Context<'_>,
) -> Result<Tree> {
    let _rows = context.budget.reserve(ROW_BYTES * table.rows as u64, "the component of each row")?;
    let (length, mut spanned) = (Lists::length(table, geometry, min_samples, context), None);
    let mut found = Columns::new(false, true);
    let _lists =
        context.budget.reserve(found.bytes((table.rows * length) as u64), "the nearest rows of each row")?;
    let query = Query::nearest(length, f64::INFINITY, true, false)?;
    let sides = Sides::new(table.only(table.usable.clone()), None, geometry);
    sides.run(query, backends, context.during(0.0, 0.5), &mut |join| {
        spanned = join.span(min_samples)?;
        match spanned {
            Some(_) => Ok(0),
            None if table.on_card().is_some() => Err(Error::Device(
                "the GPU has too little room for this tree, or its edges tie too often; move the input to the host".into(),
            )),
            None => join.scheduler.nearest_table(0..table.rows as u32, &mut found).map(|()| 0),
        }
    })?;
    if let Some(edges) = spanned {
        return if may_stay {
            Ok(Tree::Device(edges))
        } else {
            context.stage("write", || edges.fetch()).map(Tree::Host)
        };
    }
    let mut lists = context.stage("cluster", || Lists::new(found, length, min_samples));
    let equal = context.stage("prepare", || EqualRows::find(table, TWINS, context.budget));
    let leaders = table.only(equal.as_ref().map_or(&table.usable, |equal| &equal.leaders).clone());
    let mut edges = grow(leaders, geometry, &mut lists, backends, context.during(0.5, 0.95))?;
    equal.iter().for_each(|equal| add_followers(&equal.followers, &lists.cores, &mut edges));
    context.stage("order", || edges.par_sort_unstable());
    Ok(Tree::Host(edges))
}

/// A follower's one edge has the weight of its core distance, and leads to the lowest row that allows that: its leader, or the end
/// of such an edge of that leader.
fn add_followers(followers: &[(u32, u32)], cores: &[f64], edges: &mut Vec<Edge>) {
    let mut lowest = Vec::from_iter(0..cores.len() as u32);
    for &Edge { key, rows: [left, right] } in edges.iter() {
        if Edge::weight_of(key) == cores[right as usize] {
            lowest[right as usize] = left.min(lowest[right as usize]);
        }
    }
    edges.extend(
        followers.iter().map(|&(row, leader)| Edge::new(cores[row as usize], row, lowest[leader as usize])),
    );
}

/// The first known edge out of each component, at its first row.
struct Firsts {
    keys: Vec<AtomicU64>,
    rows: Vec<AtomicU64>,
}

impl Firsts {
    #[inline]
    fn of(&self, component: u32) -> Edge {
        let rows = self.rows[component as usize].load(Relaxed);
        Edge { key: self.keys[component as usize].load(Relaxed), rows: [(rows >> 32) as u32, rows as u32] }
    }

    fn set(&self, component: u32, Edge { key, rows: [left, right] }: Edge) {
        self.keys[component as usize].store(key, Relaxed);
        self.rows[component as usize].store(u64::from(left) << 32 | u64::from(right), Relaxed);
    }

    /// Starts afresh from an edge for each row. All keys are settled first, and then the rows among the edges that have those.
    fn gather(&self, components: &[u32], edges: &[Edge]) {
        let lower = |slot: &AtomicU64, value: u64| {
            _ = (value < slot.load(Relaxed)).then(|| slot.fetch_min(value, Relaxed))
        };
        let each =
            || components.par_iter().zip(edges).with_min_len(CHUNK).filter(|(_, edge)| **edge != Edge::NONE);
        each().for_each(|(&component, edge)| lower(&self.keys[component as usize], edge.key));
        each()
            .filter(|&(&component, edge)| edge.key == self.keys[component as usize].load(Relaxed))
            .for_each(|(&component, &Edge { rows: [left, right], .. })| {
                lower(&self.rows[component as usize], u64::from(left) << 32 | u64::from(right))
            });
    }
}

fn each(roots: &[u32]) -> impl IndexedParallelIterator<Item = u32> {
    roots.par_iter().copied().with_min_len(CHUNK)
}

/// The tree of a table's usable rows.
fn grow(
    table: Table<'_>,
    geometry: &Geometry,
    lists: &mut Lists,
    backends: &Backends,
    context: Context<'_>,
) -> Result<Vec<Edge>> {
    let base = context.stage("prepare", || Base::new(table, None, geometry.clone(), true));
    let (table, all) = (&base.table, base.table.rows);
    let problem = Problem::new(table, &base, Query::nearest(1, f64::INFINITY, true, false)?);
    let (forest, mut components) = (Forest::of_singles(all), vec![OUTSIDE; all]);
    table.usable.iter().for_each(|row| components[row as usize] = row);
    let (mut roots, mut edges) = (Vec::from_iter(table.usable.iter()), Vec::with_capacity(all));
    let [keys, rows] = [(); 2].map(|()| host::atomics(all, |_| u64::MAX));
    let (firsts, waits): (_, Vec<AtomicBool>) =
        (Firsts { keys, rows }, (0..all).map(|_| false.into()).collect());
    let (mut in_doubt, mut index) = (vec![false; all], None::<Option<Box<dyn Bridges>>>);

    while roots.len() > 1 {
        context.progress.reach(1.0 - (roots.len() as f64).ln() / (all as f64).ln());
        context.progress.check()?;
        context.recorder.count("rounds", 1);
        let waiting = context.stage("cluster", || {
            firsts.gather(&components, lists.advance(&components));
            let rows = in_doubt.par_iter_mut().zip(&components).zip(&lists.horizons).with_min_len(CHUNK);
            rows.for_each(|((in_doubt, &component), &horizon)| {
                *in_doubt = component != OUTSIDE && horizon < firsts.of(component);
                if *in_doubt && !waits[component as usize].load(Relaxed) {
                    waits[component as usize].store(true, Relaxed);
                }
            });
            each(&roots).filter(|&root| waits[root as usize].load(Relaxed)).count()
        });
        if 2 * waiting > roots.len() {
            // All components but one are enough for a round, and the largest has the most rows to search for.
            let sample = table.usable.sample(256, 19).into_iter().map(|row| components[row as usize]);
            let spared = commonest(sample.collect()).unwrap_or(OUTSIDE);
            in_doubt
                .iter_mut()
                .zip(&components)
                .for_each(|(in_doubt, &component)| *in_doubt &= component != spared);
            let quiet = context.during(0.0, 0.0);
            if index.is_none() {
                index = Some(if context.tune.fixes_method() {
                    None
                } else {
                    backends.host(0).bridges(problem, quiet)?
                });
            }
            let offer = |edge: Edge| {
                let ends = edge.rows.map(|row| components[row as usize]);
                ends.into_iter().for_each(|own| firsts.set(own, edge.min(firsts.of(own))));
            };
            if let Some(Some(index)) = &index {
                let bounds: &[AtomicU64] = &host::atomics(all, |row| firsts.keys[row].load(Relaxed));
                let round =
                    Round { cores: &lists.cores, components: &components, in_doubt: &in_doubt, bounds };
                index.search(round)?.into_iter().for_each(offer);
            } else {
                let rows = Rows::List(table.usable.iter().filter(|&row| in_doubt[row as usize]).collect());
                let is_settled = |row: u32, horizon| horizon >= firsts.of(components[row as usize]);
                lists.search(&problem, rows, &components, (offer, is_settled), backends, quiet)?;
            }
            roots
                .iter()
                .filter(|&&root| root != spared)
                .for_each(|&root| waits[root as usize].store(false, Relaxed));
        }
        context.stage("cluster", || {
            // Edges have one order, so the only cycles are of two components that take the same edge.
            let taken =
                each(&roots).filter(|&root| !waits[root as usize].load(Relaxed)).map(|root| firsts.of(root));
            edges.par_extend(taken.filter(|edge| forest.unite(edge.rows[0], edge.rows[1]).1));
            roots = each(&roots).filter(|&root| forest.parent(root) == root).collect();
            each(&roots).for_each(|root| {
                firsts.set(root, Edge::NONE);
                waits[root as usize].store(false, Relaxed);
            });
            let inside =
                components.par_iter_mut().with_min_len(CHUNK).filter(|component| **component != OUTSIDE);
            inside.for_each(|component| *component = forest.root(*component));
        });
    }
    Ok(edges)
}
