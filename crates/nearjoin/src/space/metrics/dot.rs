//! Minus the inner product. A row's size is its length.
//!
//! Rows of sizes `a` and `b` whose cosine is `1 - x` have the distance `a b (x - 1)`. So the filters of `cosine` serve, and no row is too
//! long for them.

use super::{Formulas, Similarity};
use crate::data::{Stored, Table};
use crate::runtime::Result;
use crate::space::geometry::SpaceOptions;
use crate::space::scoring::{Scored, Scoring, SizeFormulas};

/// Far more than the errors of the reference distance and of the lengths, as a share of the product of the sizes.
const SLACK: f64 = 1e-9;
/// The squares of a shorter row may underflow. It gets this length, so its direction is shorter than 1, which only lowers its products.
const SHORTEST: f64 = 1e-140;
/// What a row of zeros is divided by.
const EMPTY: f64 = 1e-200;

pub struct Dot;

pub fn space(_: &SpaceOptions, _: usize) -> Result<Scored<Dot>> {
    Ok(Scored(Dot))
}

impl Scoring for Dot {
    fn compares_bits(&self) -> bool {
        false
    }

    fn is_product(&self) -> bool {
        true
    }

    fn length(&self, computed: f64, is_zero: &dyn Fn() -> bool) -> f64 {
        match computed {
            ..SHORTEST if is_zero() => EMPTY,
            ..SHORTEST => SHORTEST,
            _ => computed,
        }
    }

    fn least(&self) -> f64 {
        f64::NEG_INFINITY
    }

    fn measure(&self, [left, right]: [&Table<'_>; 2], row: u32, others: &[u32], distances: &mut [f64]) {
        let columns = left.columns;
        match (&left.values, &right.values) {
            (Stored::F32(a), Stored::F32(b)) => {
                products(&a[row as usize * columns..][..columns], b, others, distances)
            }
            (Stored::F64(a), Stored::F64(b)) => {
                products(&a[row as usize * columns..][..columns], b, others, distances)
            }
            (a, b) => {
                for (distance, &other) in distances.iter_mut().zip(others) {
                    let product = |column| {
                        a.get(row as usize, column, columns) * b.get(other as usize, column, columns)
                    };
                    *distance = 0.0 - (0..columns).fold(0.0, |sum, column| sum + product(column));
                }
            }
        }
    }

    fn size(&self, table: &Table<'_>, row: u32) -> Option<f64> {
        Some(table.lengths[row as usize]).map(|length| if length == EMPTY { 0.0 } else { length })
    }

    fn nearest_size(&self, _: f64) -> f64 {
        f64::INFINITY
    }

    fn distances(&self, [least, most]: [f64; 2], [a, b]: [f64; 2]) -> [f64; 2] {
        let most = if a.min(b) > SHORTEST { most.min(2.0) } else { 2.0 };
        [least - SLACK, most + SLACK].map(|apart| a * b * (apart - 1.0))
    }

    /// An empty row at a distance of 0 gives NaN, and so reaches all.
    fn reach(&self, distance: f64, size: f64, [least, most]: [f64; 2]) -> f64 {
        (1.0 + 2.0 * SLACK + distance / (size * if distance < 0.0 { most } else { least })).min(3.0)
    }

    fn similarity(&self) -> Option<Similarity> {
        let negate = |value| 0.0 - value;
        Some(Similarity { range: [f64::NEG_INFINITY, f64::INFINITY], of: negate, eps_for: negate })
    }

    fn formulas(&self) -> Formulas {
        let radius = "size > 0 ? distance / size : distance < 0 ? -infinity() : infinity()";
        Formulas { distance: "0.0 - total", radius, constant: 1.0 + 2.0 * SLACK }
    }

    /// Only [`EMPTY`] is below [`SHORTEST`].
    fn size_formulas(&self) -> Option<SizeFormulas> {
        let size = "measure < 1e-150 ? 0 : measure";
        Some(SizeFormulas { size, shift: "0", nearest_size: "infinity()", weight: "1 / size" })
    }
}

/// Each sum must run in column order, so several go side by side to hide the latency of the additions.
fn products<T: Copy + Into<f64>>(own: &[T], values: &[T], others: &[u32], distances: &mut [f64]) {
    const ROWS: usize = 4;
    for (others, distances) in others.chunks(ROWS).zip(distances.chunks_mut(ROWS)) {
        let rows: [&[T]; ROWS] = std::array::from_fn(|at| {
            &values[others[at.min(others.len() - 1)] as usize * own.len()..][..own.len()]
        });
        let mut sums = [0.0; ROWS];
        for (column, &value) in own.iter().enumerate() {
            sums.iter_mut().zip(rows).for_each(|(sum, row)| *sum += value.into() * row[column].into());
        }
        distances.iter_mut().zip(sums).for_each(|(distance, sum)| *distance = 0.0 - sum);
    }
}
