//! The edges that each row has to its nearest rows, in their order.

use rayon::prelude::*;

use super::CHUNK;
use crate::backend::Backends;
use crate::data::{Columns, Edge, OUTSIDE, Operand, Query, Rows, Table, Test};
use crate::execute::Sides;
use crate::runtime::{Context, Result, prefetch};
use crate::space::{Geometry, Problem};

/// The entries that a list has beyond its row's core distance, and those for wide rows, where they cost little beside a search.
const FURTHER: usize = 5;
const FURTHER_IF_WIDE: usize = 24;
const WIDE_COLUMNS: usize = 9;
/// The lists whose core distances are fetched together.
const RUN: usize = 16;
/// The most entries that a search holds at once, if there is room.
const ENTRIES: usize = 1 << 23;

pub struct Lists {
    length: usize,
    /// Each one's other rows and weights. A missing entry has the number of rows.
    others: Vec<u32>,
    weights: Vec<f64>,
    /// The entries that each has passed, since they lead into its own component.
    passed: Vec<u32>,
    /// The next edge of each, or none.
    nexts: Vec<Edge>,
    pub cores: Vec<f64>,
    /// Every edge out of a row's component that its list lacks comes after this.
    pub horizons: Vec<Edge>,
}

impl Lists {
    /// The entries that each row's list is to have.
    pub fn length(table: &Table<'_>, geometry: &Geometry, min_samples: usize, context: Context<'_>) -> usize {
        let is_wide = table.columns >= WIDE_COLUMNS || geometry.scoring().is_some();
        let further = context.tune.batch.map_or(if is_wide { FURTHER_IF_WIDE } else { FURTHER }, |_| 1);
        (min_samples - 1 + further).min(table.usable.len() - 1)
    }

    /// From a table of nearest rows whose lists have that `length`.
    pub fn new(found: Columns, length: usize, min_samples: usize) -> Self {
        let (mut others, mut weights) = (found.right, found.distances.unwrap_or_default());
        let rows = others.len() / length;
        let core = |list: &[f64]| min_samples.checked_sub(2).map_or(0.0, |place| list[place]);
        let cores: Vec<_> = weights.par_chunks(length).with_min_len(CHUNK).map(core).collect();
        let mut horizons = vec![Edge::NONE; rows];
        let lists = others.par_chunks_mut(length * RUN).zip(weights.par_chunks_mut(length * RUN));
        lists.zip(horizons.par_chunks_mut(RUN)).enumerate().with_min_len(CHUNK / RUN).for_each_init(
            Vec::new,
            |edges, (run, ((others, weights), horizons))| {
                others.iter().for_each(|&other| prefetch(cores.as_ptr().wrapping_add(other as usize)));
                let lists = others.chunks_mut(length).zip(weights.chunks_mut(length));
                for ((list, horizon), row) in lists.zip(horizons).zip((run * RUN) as u32..) {
                    *horizon = weigh(row, list, &cores, edges);
                }
            },
        );
        let (passed, nexts) = (vec![0; rows], vec![Edge::new(0.0, 0, 0); rows]);
        Self { length, others, weights, passed, nexts, cores, horizons }
    }

    /// The first listed edge of each row that leads out of its component.
    pub fn advance(&mut self, components: &[u32]) -> &[Edge] {
        let Self { length, ref others, ref weights, .. } = *self;
        let rows =
            self.nexts.par_iter_mut().zip(&mut self.passed).zip(components).enumerate().with_min_len(CHUNK);
        rows.for_each(|(row, ((next, passed), &own))| {
            let leads_out = |other: u32| {
                components.get(other as usize).is_some_and(|&other| other != own && other != OUTSIDE)
            };
            if *next == Edge::NONE || own != OUTSIDE && leads_out(next.rows[0] ^ next.rows[1] ^ row as u32) {
                return;
            }
            let mut places = row * length + *passed as usize..(row + 1) * length;
            let place = places.find(|&place| own != OUTSIDE && leads_out(others[place]));
            *passed = place.map_or(length, |place| place - row * length + 1) as u32;
            *next = place.map_or(Edge::NONE, |place| Edge::new(weights[place], row as u32, others[place]));
        });
        &self.nexts
    }

    /// Gives some rows lists of the nearest rows in other components, and hands `offer` the first edge of each. Those whose horizon
    /// does not show them to be settled then get longer lists, which are not kept.
    pub fn search(
        &mut self,
        &Problem { right: table, geometry, .. }: &Problem<'_>,
        rows: Rows,
        components: &[u32],
        (offer, is_settled): (impl Fn(Edge), impl Fn(u32, Edge) -> bool),
        backends: &Backends,
        context: Context<'_>,
    ) -> Result<()> {
        let mut all = table.only(table.usable.clone());
        let words = components.iter().map(|&component| component.into()).collect();
        all.operands.push(Operand { test: Test::Differ, words, may_cut: true });
        let (mut open, mut length, mut edges) = (Vec::from_iter(rows.iter()), self.length, Vec::new());
        let entries = ENTRIES.min(context.budget.reservable() as usize / 48);
        let (mut found, _hold) = (Columns::new(false, true), context.budget.hold(12 * entries as u64));
        while !open.is_empty() {
            // A self-join of all rows evaluates each pair once, and so is quicker than most of them against all.
            let is_whole = 3 * open.len() > 2 * table.usable.len() && table.rows * length <= entries;
            let (query, mut horizons) = (Query::nearest(length, f64::INFINITY, is_whole, false)?, Vec::new());
            for rows in open.chunks((entries / length).max(1)) {
                let (sides, count) = context.stage("gather", || match all.only(all.usable.clone()) {
                    whole if is_whole => (Sides::new(whole, None, geometry), table.rows),
                    whole => (Sides::new(all.chosen(rows, context), Some(whole), geometry), rows.len()),
                });
                sides.run(query, backends, context, &mut |join| {
                    join.scheduler.nearest_table(0..count as u32, &mut found).map(|()| 0)
                })?;
                let distances = found.distances.as_deref_mut().unwrap_or_default();
                for (place, &row) in rows.iter().enumerate() {
                    let start = length * if is_whole { row as usize } else { place };
                    let (others, weights) =
                        (&mut found.right[start..][..length], &mut distances[start..][..length]);
                    horizons.push(weigh(row, (others, weights), &self.cores, &mut edges));
                    edges.first().copied().into_iter().for_each(&offer);
                    if length == self.length {
                        let (row, places) =
                            (row as usize, row as usize * length..(row as usize + 1) * length);
                        self.others[places.clone()].copy_from_slice(others);
                        self.weights[places].copy_from_slice(weights);
                        (self.passed[row], self.nexts[row]) = (0, Edge::new(0.0, 0, 0));
                        self.horizons[row] = horizons[horizons.len() - 1];
                    }
                }
            }
            open = open
                .into_iter()
                .zip(horizons)
                .filter(|&(row, horizon)| !is_settled(row, horizon))
                .map(|(row, _)| row)
                .collect();
            length = (4 * length).min(table.usable.len());
        }
        Ok(())
    }
}

/// Turns a list of nearest rows into their edges in order, which `edges` then has too, and returns its horizon. Its last distance is
/// at least its row's core distance, and any further row that is as near is a later one.
fn weigh(
    row: u32,
    (others, weights): (&mut [u32], &mut [f64]),
    cores: &[f64],
    edges: &mut Vec<Edge>,
) -> Edge {
    let (last, own) = (others.len() - 1, cores[row as usize]);
    let horizon = if (others[last] as usize) < cores.len() {
        Edge::new(weights[last], row, others[last])
    } else {
        Edge::NONE
    };
    let weighed = |(&other, &distance): (&u32, &f64)| {
        Some(Edge::new(distance.max(own).max(*cores.get(other as usize)?), row, other))
    };
    edges.clear();
    edges.extend(others.iter().zip(&*weights).map_while(weighed));
    edges.sort_unstable();
    for ((other, weight), edge) in others.iter_mut().zip(weights).zip(&*edges) {
        (*other, *weight) = (edge.rows[0] ^ edge.rows[1] ^ row, Edge::weight_of(edge.key));
    }
    horizon
}
