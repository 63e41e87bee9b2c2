//! The bits that differ, over those that are set in either row. A row's size is its number of set bits.
//!
//! If rows of sizes `a` and `b` differ in `x` bits, then `(a + b + x) / 2` are set in either, and `x` is at least `|a - b|`.

use super::{Formulas, Similarity};
use crate::data::{MOST_COLUMNS, Table};
use crate::runtime::Result;
use crate::space::geometry::SpaceOptions;
use crate::space::scoring::{Scored, Scoring, SizeFormulas, count_bits};

/// Far more bits than a limit is rounded by.
const SLACK: f64 = 1e-6;

pub struct Jaccard;

pub fn space(_: &SpaceOptions, _: usize) -> Result<Scored<Jaccard>> {
    Ok(Scored(Jaccard))
}

impl Scoring for Jaccard {
    fn compares_bits(&self) -> bool {
        true
    }

    fn measure(&self, tables: [&Table<'_>; 2], left: u32, rights: &[u32], distances: &mut [f64]) {
        for (distance, &right) in distances.iter_mut().zip(rights) {
            let rows = [tables[0].words(left), tables[1].words(right)];
            *distance =
                f64::from(count_bits(rows, |a, b| a ^ b)) / f64::from(count_bits(rows, |a, b| a | b).max(1));
        }
    }

    fn size(&self, table: &Table<'_>, row: u32) -> Option<f64> {
        Some(table.words(row).iter().map(|word| word.count_ones()).sum::<u32>().into())
    }

    fn distances(&self, apart: [f64; 2], [a, b]: [f64; 2]) -> [f64; 2] {
        apart.map(|apart| apart / ((a + b + apart) / 2.0).max(1.0))
    }

    fn reach(&self, distance: f64, size: f64, [least, most]: [f64; 2]) -> f64 {
        let apart = distance.min(1.0) * (size + most) / (2.0 - distance.min(1.0)) + SLACK;
        if apart >= (least - size).max(size - most) { apart } else { -1.0 }
    }

    fn similarity(&self) -> Option<Similarity> {
        Some(Similarity { range: [0.0, 1.0], of: similarity, eps_for })
    }

    fn formulas(&self) -> Formulas {
        let radius = "fmin(distance, 1.0) / (2 - fmin(distance, 1.0))";
        Formulas { distance: "total / fmax(either, 1.0)", radius, constant: SLACK }
    }

    fn size_formulas(&self) -> Option<SizeFormulas> {
        Some(SizeFormulas { size: "measure", shift: "size", nearest_size: "size", weight: "size" })
    }
}

/// The bits that differ and the bits in either, in lowest terms, if this is their ratio but for rounding. No two such ratios are that
/// close, so it is one of the convergents of a continued fraction.
fn ratio(distance: f64) -> Option<[f64; 2]> {
    const ONE: u64 = 1 << 62;
    let (mut above, mut below) = ((distance.clamp(0.0, 1.0) * ONE as f64) as u64, ONE);
    let (mut before, mut last) = ([0, 1], [1, 0]);
    while below > 0 {
        let whole = above / below;
        (above, below) = (below, above % below);
        (before, last) = (last, [0, 1].map(|at| whole.saturating_mul(last[at]).saturating_add(before[at])));
        if last[1] > 64 * MOST_COLUMNS as u64 {
            break;
        }
        if (last[0] as f64 / last[1] as f64 - distance).abs() < 1e-15 {
            return Some(last.map(|bits| bits as f64));
        }
    }
    None
}

/// One minus the distance would be rounded twice.
fn similarity(distance: f64) -> f64 {
    ratio(distance).map_or(1.0 - distance, |[differing, either]| (either - differing) / either)
}

fn eps_for(least: f64) -> f64 {
    let Some([differing, either]) = ratio(1.0 - least) else { return 1.0 - least };
    if (either - differing) / either >= least { differing / either } else { (differing / either).next_down() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_on_similarity_keeps_just_the_ratios_that_reach_it() {
        let mut random = fastrand::Rng::with_seed(1);
        for turn in 0..20_000 {
            let either = random.u32(1..=[12, 2048, 1 << 22][turn % 3]);
            let both = random.u32(..=either);
            let [distance, exact] = [either - both, both].map(|bits| f64::from(bits) / f64::from(either));
            assert_eq!(similarity(distance), exact, "{both} of {either}");
            for least in
                [exact.next_down(), exact, exact.next_up(), random.f64()].map(|least| least.clamp(0.0, 1.0))
            {
                assert_eq!(distance <= eps_for(least), exact >= least, "{both} of {either} against {least}");
            }
        }
    }
}
