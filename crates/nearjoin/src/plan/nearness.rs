//! How far away the k-th neighbour is: a histogram from a few left rows against a sample of the right rows.
//!
//! A sample's neighbours are further off than the real ones. The way that they thin out with distance gives the data's
//! own dimension, and that scales them down.

use crate::backend::{Backend, Output, Stop, Task};
use crate::data::{Columns, Pairing, Query, Rows, Table, Target};
use crate::index::{Method, Structure};
use crate::runtime::{Context, Recorder, Result};
use crate::space::Problem;

const PROBES: usize = 64;
/// The fewest sampled neighbours that say something of a distance.
const FEWEST: usize = 12;
/// The share of a join's predicted time that this sample may take, and its seconds for each right value.
const BUDGET: f64 = 0.005;
const SECONDS_FOR_VALUE: f64 = 12e-9;

pub struct Nearness {
    /// Each probe's distance to its k-th neighbour, ascending.
    distances: Vec<f64>,
    /// The number of neighbours grows with this power of the distance.
    dimension: f64,
    sought: usize,
}

impl Nearness {
    /// `effort` is the predicted time of the join, in seconds of one core, or 0 if it is brief.
    pub fn sample(
        problem: &Problem<'_>,
        effort: f64,
        host: &dyn Backend,
        context: Context<'_>,
    ) -> Result<Self> {
        let (all, sought) = (problem.met(), problem.sought().max(1));
        let affordable = BUDGET * effort / (SECONDS_FOR_VALUE * (problem.columns() + 4) as f64);
        let most = ((1 << 24) / problem.columns().max(64))
            .min(context.budget.free() as usize / 8 / (2 * problem.right.row_size() + 24));
        let (left, right) = (problem.left.readable(), problem.right.readable());
        // A brief join only needs the scale.
        let [probes, fewest] = if effort > 0.0 { [PROBES, 512] } else { [PROBES / 16, 48] };
        let rows = right.usable.sample((affordable as usize).min(most).max(fewest), 6);
        let share = rows.len() as f64 / all.max(1.0);
        // Groups are taken to be alike, so the sample stands for any one of them.
        let left = Table { groups: None, ..left.part(&Rows::List(left.usable.sample(probes, 7))) };
        let right = Table { groups: None, ..right.part(&Rows::List(rows)) };
        let k = ((sought as f64 * share).ceil() as usize).clamp(FEWEST, 1024).min(right.usable.len());
        if left.rows == 0 || k == 0 {
            return Ok(Self { distances: vec![0.0], dimension: 1.0, sought });
        }
        let query = Query { k: Some(k), pairing: Pairing::All, ..problem.query };
        let sampled = Problem { left: &left, right: &right, query, ..*problem }.within(f64::INFINITY);
        let context = Context { recorder: &Recorder::new(), ..context.during(0.0, 0.0) };
        let worker = host.build(sampled, Method::new(Structure::scan(), f64::INFINITY), context)?.worker;
        let task = Task::new(query, left.usable.clone(), Output::SortedLists);
        let mut table = Columns::new(false, true);
        let search = |_: &mut _, target: Target<'_>| match worker.nearest(&task, target, context.progress) {
            Err(Stop::Failed(error)) => Err(error),
            Ok(None) => Ok(()),
            _ => unreachable!("the host writes its lists in place"),
        };
        // SAFETY: the search fills its target.
        unsafe { table.append(left.rows * k, 0, search)? };
        let lists = table.distances.unwrap_or_default();

        // Levina and Bickel's estimate, pooled over the probes.
        let logs =
            lists.chunks(k).flat_map(|list| list[..k - 1].iter().map(|near| (list[k - 1] / near).ln()));
        let (count, sum) = logs
            .filter(|log| log.is_finite())
            .fold((1.0f64, 0.5), |(count, sum), log| (count + 1.0, sum + log));
        let dimension = (count / sum).clamp(0.5, 1000.0);
        let factor = (sought as f64 * share / k as f64).powf(1.0 / dimension);
        let mut distances: Vec<f64> = lists.chunks(k).map(|list| list[k - 1] * factor).collect();
        distances.sort_by(f64::total_cmp);
        Ok(Self { distances, dimension, sought })
    }

    /// The distance that a typical row searches to.
    pub fn usual(&self) -> f64 {
        self.distances[self.distances.len() / 2]
    }

    /// The distance that the lonelier rows search to. Beside tight clumps it is far longer than usual.
    pub fn wide(&self) -> f64 {
        self.distances[self.distances.len() * 15 / 16]
    }

    /// The radius of HybridKNN-Join's range search: enough for nearly all rows if the density is even, and otherwise as
    /// large as leaves the dense rows few surplus neighbours.
    pub fn dense(&self) -> f64 {
        let most = (1.5 + 4.0 / (self.sought as f64).sqrt()) * self.distances.len() as f64;
        let least = self.distances.iter().copied().find(|&distance| distance > 0.0).unwrap_or(0.0);
        let surplus = |distance: &f64| (least / distance.max(least)).powf(self.dimension);
        if least == 0.0 {
            0.0
        } else {
            least * (most / self.distances.iter().map(surplus).sum::<f64>()).powf(1.0 / self.dimension)
        }
    }

    /// The share of rows that have too few neighbours within `eps`.
    pub fn sparse_share(&self, eps: f64) -> f64 {
        let within = self.distances.partition_point(|&distance| distance <= eps);
        (1.0 - within as f64 / self.distances.len() as f64).max(0.02)
    }
}
