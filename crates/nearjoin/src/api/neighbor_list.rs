//! Neighbour lists for atoms.

use crate::algorithms::{Asked, Cell, Entries, neighbor_list};
use crate::data::{Column, Points};
use crate::execute::Request;
use crate::options::Options;
use crate::runtime::{Result, Stats};

/// A request for every image of every atom that lies within `eps` of each atom, its own images included.
///
/// Positions have three columns, and need not lie in the cell.
///
/// ```
/// use nearjoin::{Cell, NeighborList, Points};
///
/// let copper = [0.0, 0.0, 0.0, 0.0, 1.805, 1.805, 1.805, 0.0, 1.805, 1.805, 1.805, 0.0];
/// let cell = Cell::new([[3.61, 0.0, 0.0], [0.0, 3.61, 0.0], [0.0, 0.0, 3.61]]);
/// let (entries, _) = NeighborList::new(Points::new(&copper, 3)?, 5.0).cells(&[cell]).entries()?;
/// assert_eq!((entries.left.len(), entries.shifts[0]), (168, [-1, 0, 0]));
/// # Ok::<(), nearjoin::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct NeighborList<'a> {
    pub(super) request: Request<'a>,
    eps: f64,
    cells: Vec<Cell>,
    half: bool,
}

impl<'a> NeighborList<'a> {
    /// Without a cell.
    pub fn new(positions: Points<'a>, eps: f64) -> Self {
        Self { request: Request::new(positions), eps, cells: vec![Cell::OPEN], half: false }
    }

    /// One for all atoms, or one for each key of [`by`](Self::by). Keys are then the numbers of the cells, from 0, or else any that
    /// first appear in ascending order.
    pub fn cells(mut self, cells: &[Cell]) -> Self {
        self.cells = cells.to_vec();
        self
    }

    /// Makes the atoms of each key a structure of their own. One with a null key has no entries.
    pub fn by(mut self, keys: &[Column<'a>]) -> Self {
        self.request.keys = Some([keys.to_vec(), keys.to_vec()]);
        self
    }

    /// Keeps one of each entry and its mirror: that with `left < right`, or for an atom's own image that whose first shift other than
    /// 0 is positive.
    pub fn half(mut self, half: bool) -> Self {
        self.half = half;
        self
    }

    /// Sets how the search runs.
    pub fn options(mut self, options: Options) -> Self {
        self.request.options = options;
        self
    }

    /// Returns all entries, and how the search ran. A result that cannot fit in memory is refused.
    pub fn entries(&self) -> Result<(Entries, Stats)> {
        let mut entries = Entries::default();
        neighbor_list(&self.request, self.asked(), &mut entries, None).map(|stats| (entries, stats))
    }

    /// Hands `sink` the same entries, batch by batch on this thread, in memory that does not grow with their number. An error from
    /// `sink` ends the search as [`Error::Sink`](crate::Error::Sink).
    pub fn stream(&self, mut sink: impl FnMut(&Entries) -> std::io::Result<()>) -> Result<Stats> {
        neighbor_list(&self.request, self.asked(), &mut Entries::default(), Some(&mut sink))
    }

    pub(super) fn asked(&self) -> Asked<'_> {
        Asked { eps: self.eps, cells: &self.cells, half: self.half }
    }
}
