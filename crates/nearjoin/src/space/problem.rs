//! A validated join, as the stages after validation see it.

use super::bits::HashTable;
use super::bound::{Bound, Radius, Slopes};
use super::frame::{Frame, Sample};
use super::geometry::Geometry;
use super::reference::Reference;
use crate::data::{LEAST_RADIUS, Query, Table, Test};

/// The right side of a join, and the frame that both sides are copied in.
pub struct Base<'a> {
    pub table: Table<'a>,
    pub geometry: Geometry,
    frame: Frame,
    sample: Sample,
}

impl<'a> Base<'a> {
    /// `left` is the other side, if there is one and it is known.
    pub fn new(table: Table<'a>, left: Option<&Table<'_>>, geometry: Geometry, reorder: bool) -> Self {
        // Few wide rows are soon joined, so their sample is smaller.
        let rows = table.usable.len();
        let sample =
            Sample::of(&table, (rows / 16).min(rows * rows / (table.columns << 13)).clamp(64, 4096), 1);
        let is_single = table.is_single() && left.is_none_or(Table::is_single);
        let mut frame = Frame::new(&sample, &geometry, is_single, reorder);
        if let Some(left) = left.filter(|_| geometry.has_products()) {
            frame.stretch(&Sample::of(left, 32, 12));
        }
        Self { table, geometry, frame, sample }
    }
}

/// A validated join, which is all that the later stages see of the caller's input.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub left: &'a Table<'a>,
    /// The same table in a self-join.
    pub right: &'a Table<'a>,
    pub query: Query,
    pub geometry: &'a Geometry,
    pub radius: Radius,
    pub frame: &'a Frame,
    pub bound: Bound,
    /// Right rows, for the plan.
    pub sample: &'a Sample,
    /// If only the pairs that belong to it are wanted.
    pub hash_table: Option<HashTable<'a>>,
    /// For each left row, if that is known: a distance beyond which its nearest rows are of no use. A search may ignore them.
    pub limits: Option<&'a [f64]>,
}

impl<'a> Problem<'a> {
    pub fn new(left: &'a Table<'a>, base: &'a Base<'a>, query: Query) -> Self {
        let Base { table: right, geometry, frame, sample } = base;
        let radius = geometry.radius(query.eps);
        let bound = Bound::new(radius, geometry.norm, frame, left);
        Self { left, right, query, geometry, radius, frame, bound, sample, hash_table: None, limits: None }
    }

    /// For left points that are in no table, and may be any `f64`. The right side stands in for the left.
    pub fn for_points(base: &'a Base<'a>, query: Query) -> Self {
        let problem = Self::new(&base.table, base, query);
        Self { bound: problem.bound.with_rounding(), ..problem }
    }

    /// The same join with another `eps`.
    pub fn within(self, eps: f64) -> Self {
        let radius = self.geometry.radius(eps);
        let bound = Bound::new(radius, self.geometry.norm, self.frame, self.left);
        Self { query: Query { eps, ..self.query }, radius, bound, ..self }
    }

    pub fn is_self_join(&self) -> bool {
        std::ptr::eq(self.left, self.right)
    }

    /// Whether a left row would be found if it were a right row too.
    pub fn finds_itself(&self, row: u32) -> bool {
        let own = || Reference { right: self.left, ..self.reference() }.distance(row, row);
        self.hash_table.is_none_or(|table| table.number == 0)
            && self.left.operands.iter().all(|operand| operand.test != Test::Differ)
            && (self.geometry.scoring().is_none() || own() <= self.query.eps)
    }

    /// Whether a pair must meet more than a distance.
    #[inline(always)]
    pub fn has_conditions(&self) -> bool {
        !self.left.operands.is_empty()
    }

    /// For left rows of at most this length, if `eps` allows for any.
    pub fn slopes(&self, length: f64) -> Option<Slopes> {
        let (space, eps) = (&self.geometry.space, self.query.eps);
        // The norm's radius is concave in the distance, so it lies between these two lines.
        let (least, scale) = (eps / f64::from(1 << 20), self.frame.scale);
        let gains = [least, eps].map(|distance| space.radius(distance) / distance * scale);
        let floor = (space.radius(least) + LEAST_RADIUS) * scale;
        gains.iter().all(|gain| gain.is_normal()).then(|| self.bound.slopes(gains, floor, length))
    }

    pub fn columns(&self) -> usize {
        self.left.columns
    }

    /// How many neighbours of a left row have to be searched for, if the join asks for the nearest.
    pub fn sought(&self) -> usize {
        (self.query.length() - self.query.given()).min(self.most_met())
    }

    /// The right rows that are in a left row's group, on average.
    pub fn met(&self) -> f64 {
        let all = self.right.usable.len() as f64;
        (all * self.right.group_sizes().share).max(all.min(1.0))
    }

    /// The same at the most.
    pub fn most_met(&self) -> usize {
        self.right.usable.len().min(self.right.group_sizes().largest)
    }

    /// The row that stands for a missing right one.
    pub fn absent(&self) -> u32 {
        self.right.rows as u32
    }

    pub fn reference(&self) -> Reference<'a> {
        Reference { left: self.left, right: self.right, geometry: self.geometry }
    }
}
