//! Cuts rows by place, and puts boxes round them, by which a part can skip blocks without reading them.

use rayon::prelude::*;

use crate::backend::Call;
use crate::data::{LEAST_RADIUS, Points, Table};
use crate::index::{Splits, TREE_COLUMNS};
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

    /// Lets `read` see some points as they are compared. It gets the number of columns that a box has.
    fn with_table<T: Send>(
        &self,
        points: Points<'_>,
        options: &Options,
        read: impl FnOnce(&Table<'_>, usize) -> T + Send,
    ) -> Result<T> {
        let call = Call::new(options, points.rows() * points.columns())?;
        call.context().stage("prepare", || {
            let table = self.0.table(points, Side::Left, true, call.context())?;
            Ok(read(&table, table.columns.min(TREE_COLUMNS)))
        })
    }

    /// The box round the valid rows.
    pub fn around(&self, points: Points<'_>, options: &Options) -> Result<Vec<[f64; 2]>> {
        self.with_table(points, options, |table, columns| table.bounds(table.usable.iter(), columns))
    }

    /// The leaf of each row, among the so many that a sample is split into: a power of two. An invalid row is in leaf 0.
    pub fn leaves(
        &self,
        points: Points<'_>,
        sample: Points<'_>,
        count: usize,
        options: &Options,
    ) -> Result<Vec<u32>> {
        self.with_table(sample, options, |sample, columns| {
            let columns = &Vec::from_iter(0..columns);
            let splits = Splits::new(sample, &Vec::from_iter(sample.usable.iter()), columns, &[], count);
            self.with_table(points, options, |table, _| {
                let mut leaves = vec![0; table.rows];
                splits.descend(table, &table.usable, |row, leaf, _| leaves[row as usize] = leaf as u32);
                leaves
            })
        })?
    }

    /// The valid rows that may be within `reach` of a row in some box.
    pub fn in_reach(
        &self,
        points: Points<'_>,
        bounds: &[[f64; 2]],
        reach: f64,
        options: &Options,
    ) -> Result<Vec<u32>> {
        self.with_table(points, options, |table, columns| {
            let is_near = |&row: &u32| {
                let own: [_; TREE_COLUMNS] = std::array::from_fn(|column| {
                    [if column < columns { table.value(row, column) } else { 0.0 }; 2]
                });
                self.distance(&own, bounds) <= reach
            };
            let rows = (0..table.usable.len()).into_par_iter().with_min_len(1 << 12);
            rows.map(|place| table.usable.get(place)).filter(is_near).collect()
        })
    }

    /// No two rows in these boxes have a smaller distance.
    pub fn distance(&self, a: &[[f64; 2]], b: &[[f64; 2]]) -> f64 {
        let gap = self.0.gap(a.iter().copied().zip(b.iter().copied()).enumerate());
        self.0.distance((gap * (1.0 - SLACK) - LEAST_RADIUS).max(0.0)) * (1.0 - SLACK)
    }
}
