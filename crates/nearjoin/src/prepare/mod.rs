//! Prepare: validate the inputs, and decide how fast arithmetic may stand in for the reference distance.

mod bound;
mod equal;
mod frame;
mod geometry;
mod product;
mod reference;
mod rows;
mod stored;
mod table;

pub use bound::{Bound, Limits, Radius, Scale, check_radius};
pub use equal::EqualRows;
pub use frame::{CLAMP, Column, Frame, Sample};
pub use geometry::{Geometry, gap};
pub use product::{Aim, Format, Product, TENSOR_ERROR, TERM_COLUMNS};
pub use reference::Reference;
pub use rows::Rows;
pub use stored::{OnCard, Stored};
pub use table::Table;

/// The right side of a join, and the frame that both sides are copied in.
pub struct Base<'a> {
    pub table: Table<'a>,
    pub geometry: Geometry,
    frame: Frame,
    sample: Sample,
}

impl<'a> Base<'a> {
    /// `single_left` says that the left side, as far as it is known, needs no more than `f32`.
    pub fn new(table: Table<'a>, geometry: Geometry, single_left: bool, reorder: bool) -> Self {
        // Few wide rows are soon joined, so their sample is smaller.
        let rows = table.usable.len();
        let sample =
            Sample::of(&table, (rows / 16).min(rows * rows / (table.columns << 13)).clamp(64, 4096), 1);
        let frame = Frame::new(&sample, &geometry, single_left && table.is_single(), reorder);
        Self { table, geometry, frame, sample }
    }
}

/// What a k-nearest-neighbour join keeps for each left row.
#[derive(Clone, Copy, Debug)]
pub struct Wanted {
    /// The length of a list.
    pub k: usize,
    pub own: Own,
}

/// What becomes of the right row that has the left row's own number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Own {
    /// It is another row: the sides are two sets.
    Unrelated,
    Dropped,
    /// It heads the list.
    First,
}

impl Wanted {
    /// The places at the head of a list that need no search.
    pub fn given(self) -> usize {
        usize::from(self.own == Own::First)
    }
}

/// A validated join, which is all that the later stages see of the caller's input.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub left: &'a Table<'a>,
    /// The same table in a self-join.
    pub right: &'a Table<'a>,
    /// No pair further apart than this is wanted.
    pub eps: f64,
    /// `None` in a range join.
    pub wanted: Option<Wanted>,
    pub geometry: &'a Geometry,
    pub radius: Radius,
    pub frame: &'a Frame,
    pub bound: Bound,
    /// Right rows, for the plan.
    pub sample: &'a Sample,
}

impl<'a> Problem<'a> {
    pub fn new(left: &'a Table<'a>, base: &'a Base<'a>, eps: f64, wanted: Option<Wanted>) -> Self {
        let Base { table: right, geometry, frame, sample } = base;
        let radius = Radius::new(geometry.radius(eps));
        let bound = Bound::new(radius, geometry.norm(), frame, left);
        Self { left, right, eps, wanted, geometry, radius, frame, bound, sample }
    }

    /// The same join with another `eps`.
    pub fn within(self, eps: f64) -> Self {
        let radius = Radius::new(self.geometry.radius(eps));
        Self { eps, radius, bound: Bound::new(radius, self.geometry.norm(), self.frame, self.left), ..self }
    }

    pub fn is_self_join(&self) -> bool {
        std::ptr::eq(self.left, self.right)
    }

    pub fn columns(&self) -> usize {
        self.left.columns
    }

    /// How many neighbours of a left row have to be searched for, if the join asks for the nearest.
    pub fn sought(&self) -> usize {
        self.wanted.map_or(0, |wanted| (wanted.k - wanted.given()).min(self.right.usable.len()))
    }

    pub fn reference(&self) -> Reference<'a> {
        Reference { left: self.left, right: self.right, geometry: self.geometry }
    }
}
