//! How a worker is to search: its index and its kernel.

use std::sync::Arc;

use super::Structure;
use crate::space::{Bound, Frame, HashTables, Precision, Problem, Product, Rotation, Scale};

/// What a worker is to do.
#[derive(Clone, Debug)]
pub struct Method {
    pub index: Structure,
    /// The matrix kernel's bound, or `None` for the direct kernel.
    pub product: Option<Product>,
    /// What rows go through before they are rounded for it.
    pub rotation: Option<Arc<Rotation>>,
    /// For the nearest rows: how many times more candidates it should find than are in reach.
    pub looseness: f64,
    /// For rows of bits: how many of a word differ in a typical pair.
    pub differing: f64,
    /// For rows of bits: the tables that its one worker searches, in place of a scan.
    pub hash_tables: Option<Arc<HashTables>>,
    /// The most left rows in a block on the CPU.
    pub block_rows: usize,
    /// How far it searches, at most.
    pub eps: f64,
    /// For the nearest rows: whether a self-join should evaluate each pair once.
    pub mirrored: bool,
    /// For the nearest rows: how to go on with those that have too few within `eps`.
    pub fallback: Option<Box<Method>>,
}

impl Method {
    /// With the direct kernel.
    pub fn new(index: Structure, eps: f64) -> Self {
        Self {
            index,
            product: None,
            rotation: None,
            looseness: 1.0,
            differing: 16.0,
            hash_tables: None,
            block_rows: 16,
            eps,
            mirrored: false,
            fallback: None,
        }
    }

    /// The same with one index only: a grid that needs a tree as well gives way to it.
    pub fn with_one_index(&self) -> &Self {
        self.fallback.as_deref().unwrap_or(self)
    }

    /// What a worker gets: the problem as far as this searches, and this as far as the problem needs.
    pub fn fitted<'a>(&self, problem: Problem<'a>) -> (Problem<'a>, Self) {
        let (mut method, eps) = (self.clone(), problem.query.eps);
        method.fallback.take_if(|_| eps <= self.eps);
        method.fallback.iter_mut().for_each(|fallback| fallback.eps = fallback.eps.min(eps));
        (problem.within(self.eps.min(eps)), method)
    }

    /// From input distances to the kernel's units.
    pub fn scale(&self, frame: &Frame) -> Scale {
        match self.precision() {
            Precision::Single => Scale::new(self.product.map_or(frame.scale, |product| product.scale)),
            Precision::Double => Scale::double(frame.columns.len()),
        }
    }

    /// That of the direct kernel and the boxes.
    pub fn bound(&self, problem: &Problem<'_>) -> Bound {
        match self.precision() {
            Precision::Single => problem.bound,
            Precision::Double => Bound::double(problem.radius, problem.geometry.norm, problem.columns()),
        }
    }

    /// The bytes of a rotated row, on a device that keeps such a copy of its tables.
    pub fn rotated_bytes(&self) -> usize {
        self.product
            .filter(|_| self.rotation.is_some())
            .map_or(0, |product| 4 * product.columns as usize + 12)
    }

    pub fn precision(&self) -> Precision {
        if let Structure::Tree(precision) = self.index { precision } else { Precision::Single }
    }

    pub fn is_scan(&self) -> bool {
        matches!(&self.index, Structure::Grid(grid) if grid.axes().is_empty())
    }
}
