//! Decides the pairs that a kernel left unsure.
//!
//! The reference distance is one long chain of additions. For wide rows, an `f64` total in any order is many times
//! quicker, stops early, and is so close to it that hardly a pair needs the chain.

use crate::data::Stored;
use crate::runtime::{Kernel, Lanes, TILE, ones};
use crate::space::Problem;

/// Columns between two looks at the total. Narrower rows go straight to the reference distance.
const STEP: usize = 32;
/// Multiplying by a length's reciprocal, instead of dividing, moves a unit vector by far less than this.
const RECIPROCAL_ERROR: f64 = 1e-13;

/// The lanes of `unsure` whose rows in `others` match `row`.
pub struct Recheck<'a> {
    pub problem: &'a Problem<'a>,
    pub row: u32,
    pub others: &'a [u32; TILE],
    pub unsure: u32,
}

impl Kernel for Recheck<'_> {
    type Output = u32;

    #[inline(always)]
    fn run<L: Lanes>(self, _: L) -> u32 {
        let mut matches = 0;
        for lane in ones(self.unsure) {
            let (problem, other) = (self.problem, self.others[lane]);
            let quick = match (&problem.left.values, &problem.right.values) {
                _ if problem.columns() < STEP || !problem.geometry.has_products() => None,
                (Stored::F32(a), Stored::F32(b)) => self.quickly(a, b, other),
                (Stored::F64(a), Stored::F64(b)) => self.quickly(a, b, other),
                _ => None,
            };
            matches |= u32::from(
                quick.unwrap_or_else(|| problem.reference().distance(self.row, other) <= problem.query.eps),
            ) << lane;
        }
        matches
    }
}

impl Recheck<'_> {
    #[inline(always)]
    fn quickly<T: Copy + Into<f64>>(&self, a: &[T], b: &[T], other: u32) -> Option<bool> {
        let (problem, columns) = (self.problem, self.problem.columns());
        let x = &a[self.row as usize * columns..][..columns];
        let y = &b[other as usize * columns..][..columns];
        let ([x_scale, y_scale], slack) = match problem.left.lengths.get(self.row as usize) {
            Some(length) => ([1.0 / length, 1.0 / problem.right.lengths[other as usize]], RECIPROCAL_ERROR),
            None => ([1.0; 2], 0.0),
        };
        let (outer, inner) = ((problem.radius.outer + slack).powi(2), problem.radius.inner - slack);
        let ((xs, x_rest), (ys, y_rest)) = (x.as_chunks::<STEP>(), y.as_chunks::<STEP>());
        let mut total = 0.0;
        for (xs, ys) in xs.iter().zip(ys) {
            let mut squares = [0.0; STEP];
            for column in 0..STEP {
                squares[column] = (xs[column].into() * x_scale - ys[column].into() * y_scale).powi(2);
            }
            for half in [16, 8, 4, 2, 1] {
                for column in 0..half {
                    squares[column] += squares[column + half];
                }
            }
            total += squares[0];
            if total > outer {
                return Some(false);
            }
        }
        for (&x, &y) in x_rest.iter().zip(y_rest) {
            total += (x.into() * x_scale - y.into() * y_scale).powi(2);
        }
        if total > outer { Some(false) } else { (inner > 0.0 && total < inner * inner).then_some(true) }
    }
}
