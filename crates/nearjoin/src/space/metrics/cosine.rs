//! One minus the cosine, which is half the squared chord between two unit vectors.

use super::{Formulas, Similarity, Space};
use crate::runtime::Result;
use crate::space::geometry::SpaceOptions;
use crate::space::norm::Norm;

pub struct Cosine;

pub fn space(_: &SpaceOptions, _: usize) -> Result<Cosine> {
    Ok(Cosine)
}

impl Space for Cosine {
    fn norm(&self) -> Norm {
        Norm::Squares
    }

    fn is_normalized(&self) -> bool {
        true
    }

    fn similarity(&self) -> Option<Similarity> {
        Some(Similarity { range: [-1.0, 1.0], of: |distance| 1.0 - distance, eps_for })
    }

    #[inline(always)]
    fn distance(&self, total: f64) -> f64 {
        total / 2.0
    }

    fn radius(&self, distance: f64) -> f64 {
        (2.0 * distance).sqrt()
    }

    fn formulas(&self) -> Formulas {
        Formulas::of("total / 2", "sqrt(2 * distance)")
    }
}

/// The largest distance whose difference from 1 rounds to at least this. It bisects the bits, which are in the order of the values.
fn eps_for(similarity: f64) -> f64 {
    let (mut low, mut high) = (0, 4f64.to_bits());
    while low + 1 < high {
        let middle = u64::midpoint(low, high);
        if 1.0 - f64::from_bits(middle) >= similarity { low = middle } else { high = middle }
    }
    f64::from_bits(low)
}
