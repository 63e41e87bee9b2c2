//! What the planner's samples have shown.

use super::coarse::Coarse;
use super::crowding::Crowding;
use super::overlap::Overlap;
use super::survival::Survival;
use crate::runtime::Tune;
use crate::space::{Filter, Problem};

/// What the samples showed, and the hints that bear on the cost. The dearer parts are absent for a small join.
pub struct Survey {
    /// The distances that a typical row and a lonely one search to, and the one that a grid's cells serve. In a range join all
    /// are eps.
    pub usual: f64,
    pub wide: f64,
    pub cells: f64,
    /// The share of rows that a grid would hand over to a tree.
    pub sparse: f64,
    pub crowding: Option<Crowding>,
    pub overlap: Option<Overlap>,
    pub survival: Option<Survival>,
    pub coarse: Option<Coarse>,
    pub sortidu: bool,
    pub shortc: bool,
    pub symmetry: Option<bool>,
}

impl Survey {
    pub fn new(problem: &Problem<'_>, tune: &Tune, crowding: Option<Crowding>) -> Self {
        let (usual, &Tune { sortidu, shortc, symmetry, .. }) = (problem.query.eps, tune);
        Self {
            usual,
            wide: usual,
            cells: usual,
            sparse: 0.0,
            crowding,
            overlap: None,
            survival: None,
            coarse: None,
            sortidu,
            shortc,
            symmetry,
        }
    }

    /// Whether the lonelier rows search much further than the usual one, as they do beside tight clumps.
    pub fn has_clumps(&self) -> bool {
        self.wide > 2.0 * self.usual
    }

    /// [`Coarse::looseness`], if the filter is one of those.
    pub fn looseness(&self, filter: Filter) -> Option<f64> {
        self.coarse.as_ref()?.looseness(filter)
    }

    /// The share of pairs that match. The cells' figure stands in as long as few were seen.
    pub fn matches(&self) -> f64 {
        let from_cells = self.crowding.as_ref().map_or(0.0, |crowding| crowding.matches);
        match &self.survival {
            Some(survival) if from_cells == 0.0 || survival.matches() * survival.pairs >= 16.0 => {
                survival.matches()
            }
            _ => from_cells,
        }
    }
}
