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
        let (Self { problem, row, others, unsure }, mut matches) = (self, 0);
        let quick = Quick::new(problem);
        for lane in ones(unsure) {
            let distance = match quick {
                Some(quick) => quick.distance(row, others[lane], problem.radius.outer),
                None => [0.0, f64::INFINITY],
            };
            let is_match = match distance {
                [least, _] if least > problem.radius.outer => false,
                [_, most] if most < problem.radius.inner => true,
                _ => problem.reference().distance(row, others[lane]) <= problem.query.eps,
            };
            matches |= u32::from(is_match) << lane;
        }
        matches
    }
}

/// The two sides of a problem that has such a total.
#[derive(Clone, Copy)]
pub struct Quick<'a> {
    problem: &'a Problem<'a>,
}

impl<'a> Quick<'a> {
    #[inline(always)]
    pub fn new(problem: &'a Problem<'a>) -> Option<Self> {
        let is_alike = matches!(
            (&problem.left.values, &problem.right.values),
            (Stored::F32(_), Stored::F32(_)) | (Stored::F64(_), Stored::F64(_))
        );
        (is_alike
            && problem.columns() >= STEP
            && problem.geometry.has_products()
            && problem.geometry.scoring().is_none())
        .then_some(Self { problem })
    }

    /// The least and the most that a true distance can be, but for the margin that every radius has. If it is beyond `limit`, only
    /// the least holds.
    #[inline(always)]
    pub fn distance(self, row: u32, other: u32, limit: f64) -> [f64; 2] {
        let Problem { left, right, .. } = self.problem;
        let (scales, slack) = match left.lengths.get(row as usize) {
            Some(length) => ([1.0 / length, 1.0 / right.lengths[other as usize]], RECIPROCAL_ERROR),
            None => ([1.0; 2], 0.0),
        };
        let [x, y] = [row, other].map(|row| row as usize * left.columns..(row as usize + 1) * left.columns);
        let limit = (limit + 2.0 * slack).powi(2) * (1.0 + 1e-9);
        let distance = match (&left.values, &right.values) {
            (Stored::F32(a), Stored::F32(b)) => total([&a[x], &b[y]], scales, limit),
            (Stored::F64(a), Stored::F64(b)) => total([&a[x], &b[y]], scales, limit),
            _ => unreachable!("the sides are alike"),
        }
        .sqrt();
        [distance - slack, distance + slack]
    }
}

/// The sum of squares, or a part of it that is above `limit`.
#[inline(always)]
fn total<T: Copy + Into<f64>>([x, y]: [&[T]; 2], [x_scale, y_scale]: [f64; 2], limit: f64) -> f64 {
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
        if total > limit {
            return total;
        }
    }
    for (&x, &y) in x_rest.iter().zip(y_rest) {
        total += (x.into() * x_scale - y.into() * y_scale).powi(2);
    }
    total
}
