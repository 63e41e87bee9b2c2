//! The number of bits that differ.

use super::Formulas;
use crate::data::Table;
use crate::runtime::Result;
use crate::space::geometry::SpaceOptions;
use crate::space::scoring::{Scored, Scoring, count_bits};

pub struct Hamming;

pub fn space(_: &SpaceOptions, _: usize) -> Result<Scored<Hamming>> {
    Ok(Scored(Hamming))
}

impl Scoring for Hamming {
    fn compares_bits(&self) -> bool {
        true
    }

    fn measure(&self, tables: [&Table<'_>; 2], left: u32, rights: &[u32], distances: &mut [f64]) {
        for (distance, &right) in distances.iter_mut().zip(rights) {
            *distance = count_bits([tables[0].words(left), tables[1].words(right)], |a, b| a ^ b).into();
        }
    }

    fn size(&self, _: &Table<'_>, _: u32) -> Option<f64> {
        None
    }

    fn distances(&self, apart: [f64; 2], _: [f64; 2]) -> [f64; 2] {
        apart
    }

    fn reach(&self, distance: f64, _: f64, _: [f64; 2]) -> f64 {
        distance
    }

    fn formulas(&self) -> Formulas {
        Formulas::of("total", "floor(distance)")
    }
}
