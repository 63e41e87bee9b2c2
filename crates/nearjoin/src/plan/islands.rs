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
        let apart = SECONDS + on_host / context.pool.threads() as f64 + scanning;
        // The forecast of the direct kernel knows of its re-checks, and it has far fewer.
        let each = if leader.chosen.method.product.is_some() {
            RECHECKING * rates.rechecking(problem) * slowness
        } else {
            0.0
        };
        let pays = |blind_pairs: f64| {
            context.tune.islands.unwrap_or(blind_pairs > 0.0 && leader.searching + blind_pairs * each > apart)
        };
        context.stage("plan", || {
            let is_likely = pays(pairs) && pays(pairs * Islands::likely_share(problem, rates.format));
            is_likely
                .then(|| Islands::find(problem, rates.format, context.progress))?
                .filter(|islands| pays(islands.pairs()))
        })
    }
}
