//! The filters that the matrix kernel could use.

use super::coarse::Coarse;
use super::{DeviceKind, Plan};
use crate::runtime::KernelKind;
use crate::space::{Axes, Filter, Format, MOST_BYTE_COLUMNS, MOST_ROTATED_COLUMNS};

/// Narrower rows gain nothing from bytes, or from a rotation.
const FEWEST_BYTES: usize = 12;
const FEWEST_ROTATED: usize = 32;
/// A shorter join is not worth their sample, in seconds of one core.
const LEAST_EFFORT: f64 = 0.1;
/// The share of that which finding axes may take: for their sample, and then on one core for making them orthogonal.
const SAMPLING: f64 = 0.015;
const ORTHOGONALIZING: f64 = 0.02;
/// The seconds for one multiplication there.
const MULTIPLYING: f64 = 60e-12;

impl Plan<'_> {
    /// Those that a kind of device is to be timed with. Fine ones have only the leading columns if it may `shorten`.
    pub(super) fn filters(&self, kind: DeviceKind, shorten: bool) -> Vec<Filter> {
        let (problem, tune, format) = (self.problem, self.context.tune, self.rates[kind as usize].format);
        if !problem.geometry.has_products() || tune.kernel == Some(KernelKind::Direct) {
            return Vec::new();
        }
        // The sample of a search for the nearest rows cannot tell what fewer fine columns would leave.
        let mut filters = self.widths(
            kind,
            format,
            false,
            if shorten && !problem.query.is_nearest() { usize::MAX } else { 0 },
        );
        let is_own = |filter: &Filter| {
            [format, self.rates[kind as usize].bytes].contains(&filter.format)
                && self.coarse_kinds().contains(&kind)
        };
        filters.extend(self.survey.coarse.iter().flat_map(Coarse::filters).filter(is_own));
        // A hint that nothing meets is passed over.
        let mut heed = |meets: &dyn Fn(&Filter) -> bool| {
            if filters.iter().any(meets) {
                filters.retain(meets);
            }
        };
        heed(&|filter| tune.rotate.is_none_or(|asked| asked == filter.is_rotated));
        heed(&|filter| tune.bytes.is_none_or(|asked| asked == filter.has_bytes()));
        filters
    }

    /// The filters of one form with up to `most` columns, and the whole one if there is any.
    fn widths(&self, kind: DeviceKind, format: Format, is_rotated: bool, most: usize) -> Vec<Filter> {
        let (columns, tune, rates) = (self.problem.columns(), self.context.tune, &self.rates[kind as usize]);
        let filter = |columns: usize| Filter { format, columns, is_rotated };
        let widths: Vec<usize> = match tune.filter_dims {
            Some(asked) => {
                vec![asked.min(columns).next_multiple_of(8).min(columns).max(1 + usize::from(is_rotated))]
            }
            None => {
                let growth = if format == rates.format && !is_rotated { 16 } else { 8 };
                let next =
                    |&width: &usize| Some(rates.costs.product_width(filter(width + 1 + width / growth)));
                let all = std::iter::successors(Some(rates.costs.product_width(filter(8))), next);
                let leading = all.take_while(|&width| tune.shortc && width < columns && width <= most);
                let mut widths: Vec<_> = leading.collect();
                if !is_rotated {
                    widths.push(columns);
                } else if widths.is_empty() && tune.rotate == Some(true) {
                    widths.push(columns.clamp(2, FEWEST_ROTATED));
                }
                widths
            }
        };
        widths.into_iter().map(filter).collect()
    }

    /// Whether a hint asks for a coarse filter.
    pub(super) fn must_be_coarse(&self) -> bool {
        self.context.tune.bytes == Some(true) || self.context.tune.rotate == Some(true)
    }

    /// The kinds of device whose coarse filters were sampled.
    fn coarse_kinds(&self) -> &[DeviceKind] {
        if self.must_be_coarse() { &[DeviceKind::Cpu, DeviceKind::Gpu] } else { self.sampled_for.as_slice() }
    }

    /// Samples the coarse filters of the first choice's device, if one of them could come first.
    pub(super) fn sample_coarse_filters(&mut self) {
        let (problem, tune, columns, seconds) =
            (self.problem, self.context.tune, self.problem.columns(), self.seconds());
        let (Some(&first), effort) = (self.first(), seconds * self.context.pool.threads() as f64) else {
            return;
        };
        let fine =
            self.choices.iter().find(|choice| choice.kind == first.kind && choice.multiplied.is_some());
        let may_win = fine.is_some_and(|fine| fine.seconds - first.seconds < seconds);
        let is_worth_it = may_win && columns >= FEWEST_BYTES && effort >= LEAST_EFFORT && !self.is_brief();
        if !(is_worth_it
            || self.must_be_coarse() && self.choices.iter().any(|choice| choice.multiplied.is_some()))
        {
            return;
        }
        // Each thread sums a copy of the axes, beside a sample of at least twice as many rows.
        let fitting = self.context.budget.free() as usize / 8 / (4 * columns);
        let in_time = (ORTHOGONALIZING * seconds / (3.0 * MULTIPLYING * columns as f64)).sqrt() as usize;
        let affordable = in_time.min(fitting / (self.context.pool.threads() + 4));
        // A rotation is of use only with fewer columns than do without it.
        let without = fine.and_then(|fine| fine.multiplied).map_or(columns, |filter| filter.columns * 5 / 4);
        let most = affordable.min(without).min(columns * 3 / 4);
        // A search for the nearest rows may pay more for the offers of a rotated filter than it could gain.
        let rates = &self.rates[first.kind as usize];
        let rotated = Filter { format: rates.bytes, columns: most, is_rotated: true };
        let offering = problem.left.usable.len() as f64
            * if problem.query.is_nearest() {
                rates.offering(problem, 15.0, false, Some(rotated))
            } else {
                0.0
            };
        let rotates = columns <= MOST_ROTATED_COLUMNS
            && tune.rotate.unwrap_or(columns >= FEWEST_ROTATED && offering < seconds / 2.0);
        self.sampled_for = Some(first.kind);
        let mut filters = Vec::new();
        for &kind in self.coarse_kinds() {
            let rates = &self.rates[kind as usize];
            let has_bytes = columns <= MOST_BYTE_COLUMNS && tune.bytes.unwrap_or(rates.byte_column < 1.0);
            let forms = [
                (rates.bytes, false, has_bytes),
                (rates.bytes, true, has_bytes && rotates),
                (rates.format, true, rotates && rates.format == Format::Short),
            ];
            for (format, is_rotated, _) in forms.into_iter().filter(|form| form.2) {
                filters.extend(self.widths(
                    kind,
                    format,
                    is_rotated,
                    if is_rotated { most } else { columns },
                ));
            }
        }
        if filters.is_empty() {
            return;
        }
        let count = filters.iter().filter(|filter| filter.is_rotated).map(|filter| filter.columns - 1).max();
        self.axes = count.map(|count| {
            let each = columns as f64 * (4.0 * MULTIPLYING * count as f64 + 2e-9);
            Axes::sample(
                problem,
                count,
                ((SAMPLING * effort / each) as usize).min(fitting.min(4096)).max(256.max(2 * count)),
            )
        });
        self.survey.coarse = Some(Coarse::sample(problem, filters, self.axes.as_ref(), effort));
    }
}
