//! The result of an estimate, read off the ladder of samples.

use super::axis::{decade, tidy};
use super::level::{Level, Shape};
use crate::data::{Columns, float_key, key_float};
use crate::runtime::{Result, Stats};
use crate::space::{Geometry, Metric, Unit};

/// The mean numbers of neighbours that the table aims at.
const TARGETS: [f64; 11] = [0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1e3, 3e3, 1e4];
/// The share of extra pairs that a rounder eps may bring: in the table, and where a number of neighbours is asked for.
const LOOSE: f64 = 0.25;
const TIGHT: f64 = 0.01;

/// The size of a range join at one `eps`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Forecast {
    /// The largest distance that matches.
    pub eps: f64,
    /// The mean number of neighbours of a left row. In a self-join, a row is not its own.
    pub neighbors: f64,
    /// The number of pairs. A self-join counts each once.
    pub pairs: u64,
    /// The true number is very likely no lower. If this equals `high`, the count is exact.
    pub low: u64,
    /// The true number is very likely no higher.
    pub high: u64,
    /// The size of the pairs in memory, with their distances.
    pub bytes: u64,
}

/// The size of a range join at every `eps`. It displays as a table with a small chart.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Forecasts {
    /// Round values of eps, ascending, that give about 0.1, 0.3, 1, 3 and so on up to 10,000 neighbours, as far as the input
    /// can. It is empty if there are no two rows to pair.
    pub table: Vec<Forecast>,
    /// If a plot was asked for: neighbours against eps, and the k-distance plot.
    pub svg: Option<String>,
    /// How the samples were joined. Its `pairs` are theirs.
    pub stats: Stats,
    pub(super) whole: Shape,
    /// From the smallest sample to the largest.
    pub(super) levels: Vec<Level>,
    /// The neighbours that were asked for, and their eps.
    pub(super) asked: Option<(f64, f64)>,
    pub(super) unit: Option<Unit>,
    metric: Metric,
}

impl Forecasts {
    pub(super) fn new(
        whole: Shape,
        levels: Vec<Level>,
        asked: Option<f64>,
        geometry: &Geometry,
    ) -> Result<Self> {
        let (unit, metric) = (geometry.space.unit(), geometry.metric);
        let mut own = Self {
            table: Vec::new(),
            svg: None,
            stats: Stats::default(),
            whole,
            levels,
            asked: None,
            unit,
            metric,
        };
        own.asked = asked.map(|neighbors| own.eps_for(neighbors).map(|eps| (neighbors, eps))).transpose()?;
        if whole.pairs() > 0 {
            let round = TARGETS.map(|target| own.rounded(own.least_eps(target), LOOSE));
            let asked = own.asked.map(|(_, eps)| eps);
            let mut table: Vec<_> = asked.into_iter().chain(round).map(|eps| own.read(eps)).collect();
            // Of rows that say the same, the first stays, which is the one asked for.
            table.sort_by_key(|row| row.pairs);
            table.dedup_by_key(|row| row.pairs);
            own.table = table;
        }
        Ok(own)
    }

    /// The forecast at any `eps`.
    pub fn at(&self, eps: f64) -> Result<Forecast> {
        self.metric.check_radius("eps", eps).map(|()| self.read(eps))
    }

    /// The least eps that gives a left row so many neighbours on average, rounded up to few digits. Where many pairs tie, it
    /// may give far more.
    pub fn eps_for(&self, neighbors: f64) -> Result<f64> {
        self.whole.check_neighbors(neighbors).map(|()| self.rounded(self.least_eps(neighbors), TIGHT))
    }

    pub(super) fn read(&self, eps: f64) -> Forecast {
        // Larger samples have smaller radii. What they found within those holds here too, so the count never falls.
        let mut counts = [0; 3];
        for level in self.levels.iter().rev() {
            let own = level.pairs(eps.min(level.radius));
            counts = [0, 1, 2].map(|i| own[i].max(counts[i]));
            if eps <= level.radius {
                break;
            }
        }
        let [low, pairs, high] = counts;
        let bytes = Columns::new(true, true).bytes(pairs);
        Forecast { eps, neighbors: self.whole.neighbors(pairs), pairs, low, high, bytes }
    }

    /// It is that of all pairs, if they are not enough.
    fn least_eps(&self, neighbors: f64) -> f64 {
        let neighbors = neighbors.min(self.read(f64::INFINITY).neighbors);
        // Bisects the bits, which are in the order of the values.
        let [mut low, mut high] = [self.metric.least().max(f64::MIN), f64::MAX].map(float_key);
        let value = |key| key_float(key) + 0.0;
        while low < high {
            let middle = (low & high) + ((low ^ high) >> 1);
            if self.read(value(middle)).neighbors < neighbors {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        value(low)
    }

    /// Rounds up to the fewest digits that add no more than this share of pairs, and no more than a quarter to eps.
    fn rounded(&self, eps: f64, slack: f64) -> f64 {
        // Distances that differ only by rounding, as on a grid, count as a tie.
        let most = self.read(eps + eps.abs() * 1e-6).pairs as f64 * (1.0 + slack);
        let upwards = |digits| {
            let step = libm::exp10(f64::from(decade(eps.abs()) - digits));
            let multiples = [(eps / step).round(), (eps / step).round() + 1.0];
            multiples.into_iter().map(|multiple| tidy(multiple * step)).find(|&round| round >= eps)
        };
        let is_near =
            |&round: &f64| round <= eps + eps.abs() * LOOSE && self.read(round).pairs as f64 <= most;
        (0..12).filter(|_| eps != 0.0).filter_map(upwards).find(is_near).unwrap_or(eps)
    }
}
