//! Prepare: validate the inputs, and decide how fast arithmetic may stand in for the reference distance.

mod bound;
mod equal;
mod frame;
mod product;
mod reference;
mod rows;
mod table;

pub use bound::{Bound, Limits, Radius};
pub use equal::EqualRows;
pub use frame::{CLAMP, Column, Frame, Sample};
pub use product::{Format, Product, TENSOR_ERROR, TERM_COLUMNS};
pub use reference::Reference;
pub use rows::Rows;
pub use table::{Stored, Table};

use crate::stats::Recorder;
use crate::tune::Tune;
use crate::{Error, Metric, Options, Points, Result, Side};

/// A validated join, which is all that the later stages see of the caller's input.
pub struct Problem<'a> {
    pub left: Table<'a>,
    /// `None` in a self-join.
    other: Option<Table<'a>>,
    pub eps: f64,
    pub metric: Metric,
    pub radius: Radius,
    pub frame: Frame,
    pub bound: Bound,
    /// Right rows, for the frame and the plan.
    pub sample: Sample,
}

impl<'a> Problem<'a> {
    pub fn new(
        left: Points<'a>,
        right: Option<Points<'a>>,
        eps: f64,
        options: &Options,
        tune: &Tune,
        recorder: &Recorder,
    ) -> Result<Self> {
        bound::check_eps(eps)?;
        if let Some(right) = right.filter(|right| right.columns() != left.columns()) {
            return Err(Error::WidthMismatch { left: left.columns(), right: right.columns() });
        }
        let left = Table::new(left, Side::Left, options)?;
        let other = right.map(|right| Table::new(right, Side::Right, options)).transpose()?;
        recorder.edit(|stats| {
            stats.skipped_left = left.skipped();
            stats.skipped_right = other.as_ref().map_or(0, Table::skipped);
        });
        let right = other.as_ref().unwrap_or(&left);
        let sample = Sample::of(right, (right.usable.len() / 16).clamp(64, 4096), 1);
        let exact = [&left, right]
            .iter()
            .all(|table| matches!(table.values, Stored::F32(_)) && table.lengths.is_empty());
        let frame = Frame::new(&sample, exact, tune.reorder);
        let metric = options.metric;
        let radius = Radius::new(metric.radius(eps));
        let bound = Bound::new(radius, metric.norm(), &frame);
        Ok(Self { left, other, eps, metric, radius, frame, bound, sample })
    }

    pub fn right(&self) -> &Table<'a> {
        self.other.as_ref().unwrap_or(&self.left)
    }

    pub fn is_self_join(&self) -> bool {
        self.other.is_none()
    }

    pub fn columns(&self) -> usize {
        self.left.columns
    }

    pub fn reference(&self) -> Reference<'_> {
        Reference { left: &self.left, right: self.right(), metric: self.metric }
    }
}
