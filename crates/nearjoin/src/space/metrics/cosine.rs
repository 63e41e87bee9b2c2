//! One minus the cosine, which is half the squared chord between two unit vectors.

use super::{Formulas, Space};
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
