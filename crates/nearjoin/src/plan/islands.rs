//! Whether to join an input's islands apart.

use super::{DevicePlan, Plan};
use crate::space::Islands;

/// What finding them, planning twice more and merging cost at the least, and for each value of the input on one core.
const SECONDS: f64 = 5e-3;
const SECONDS_FOR_VALUE: f64 = 10e-9;
/// For each column of a pair, on one core.
const SECONDS_TO_MEASURE: f64 = 1e-9;
/// Their pairs come in crowds, and so take this share of the usual time of a re-check.
const RECHECKING: f64 = 0.5;
/// Beside clumps, an index mostly takes this much longer than predicted.
const UNDERRATING: f64 = 1.5;
/// Before they are found, they are hoped to leave this share of all pairs.
const LEAST_SCANNED: f64 = 0.4;

impl Plan<'_> {
    /// Finds them, if that would be quicker than the `leader`'s plan for all rows, and no hint says how to search.
    pub fn islands(&self, leader: &DevicePlan) -> Option<Islands> {
        let Self { problem, context, .. } = *self;
        let (columns, pairs) = (problem.columns(), problem.left.usable.len() as f64 * problem.met());
        let may_matter = Islands::may_matter(problem.geometry, columns, pairs, context.tune);
        if !may_matter || !Islands::are_possible(problem, context.budget) {
            return None;
        }
        let (rates, slowness) = (leader.backend.rates(context), leader.backend.slowness(context));
        let scanning = pairs * (rates.matrix.pair + rates.matrix.column * columns as f64) * slowness;
        let values = (problem.left.usable.len() * columns) as f64;
        // The host measures the pairs of a merged result.
        let listed =
            if leader.backend.is_host() { 0.0 } else { rates.writing(problem, &self.survey) / rates.output };
        let on_host = values * SECONDS_FOR_VALUE + listed * columns as f64 * SECONDS_TO_MEASURE;
        let apart = |scanned: f64| SECONDS + on_host / context.pool.threads() as f64 + scanning * scanned;
        // The forecast of the direct kernel knows of its re-checks, and it has far fewer.
        let (searching, each) = if leader.chosen.method.product.is_some() {
            (leader.searching, RECHECKING * rates.rechecking(problem) * slowness)
        } else {
            (UNDERRATING * leader.searching, 0.0)
        };
        // `scanned` is the share of all pairs that both joins would have.
        let pays = |blind_pairs: f64, scanned: f64| {
            let whole = searching + blind_pairs * each;
            context.tune.islands.unwrap_or(blind_pairs > 0.0 && whole > apart(scanned))
        };
        let scanned = |islands: &Islands| {
            islands.pairs() / pairs + islands.rest.len() as f64 / problem.left.usable.len() as f64
        };
        context.stage("plan", || {
            let is_likely = pays(pairs, LEAST_SCANNED)
                && pays(pairs * Islands::likely_share(problem, rates.format), LEAST_SCANNED);
            is_likely
                .then(|| Islands::find(problem, rates.format, context.progress))?
                .filter(|islands| pays(islands.pairs(), scanned(islands)))
        })
    }
}
