//! Boxes round runs of rows, by which a part can skip blocks without reading them.

use crate::backend::Call;
use crate::data::{LEAST_RADIUS, Points};
use crate::index::TREE_COLUMNS;
use crate::options::Options;
use crate::runtime::{Result, Side};
use crate::space::Geometry;

/// Far more than the rounding of a gap, and of the distance for it.
const SLACK: f64 = 1e-8;

/// The boxes of some input. A box is the lowest and the highest value in each leading column of the points that are compared.
pub struct Boxes(Geometry);

impl Boxes {
    /// For input of so many columns.
    pub fn new(options: &Options, columns: usize) -> Result<Self> {
        Geometry::new(&options.space, columns).map(Self)
    }

    /// The box round the valid rows.
    pub fn around(&self, points: Points<'_>, options: &Options) -> Result<Vec<[f64; 2]>> {
        let call = Call::new(options, points.rows() * points.columns())?;
        let table =
            call.context().stage("prepare", || self.0.table(points, Side::Left, true, call.context()))?;
        Ok(table.bounds(table.usable.iter(), table.columns.min(TREE_COLUMNS)))
    }

    /// No two rows in these boxes have a smaller distance.
    pub fn distance(&self, a: &[[f64; 2]], b: &[[f64; 2]]) -> f64 {
        let gap = self.0.gap(a.iter().copied().zip(b.iter().copied()).enumerate());
        self.0.distance((gap * (1.0 - SLACK) - LEAST_RADIUS).max(0.0)) * (1.0 - SLACK)
    }
}
