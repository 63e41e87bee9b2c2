//! The arguments that every join on distance shares: its two sides and its options.

use nearjoin::{Options, Points};
use pyo3::prelude::*;

use crate::call::{Settings, run};
use crate::index::Index;
use crate::input::{Array, points};

/// Storing a pair costs about as much as comparing this many coordinates.
pub const PAIR_COST: usize = 16;
/// Ranking a neighbour costs about as much as storing this many pairs.
const RANK_COST: usize = 16;
/// A query seldom comes near its bound, and may take less time than starting a thread does. So it stays on the
/// calling thread up to this many times the usual cost, which at worst still ends within a second.
const INDEX_DISCOUNT: usize = 4;

/// The left side, the right side unless this is a self-join, and the options. It is read from a tuple.
#[derive(FromPyObject)]
pub struct Request<'py>(Array<'py>, Option<Bound<'py, PyAny>>, pub Settings);

/// What the left rows are joined with.
#[derive(Clone, Copy)]
pub enum Right<'a> {
    Left,
    Points(Points<'a>),
    Index(&'a nearjoin::Index),
}

impl Request<'_> {
    /// Borrows the sides and runs `join`, which ranks `k` neighbours for each left row; a range join ranks none.
    pub fn run<T: Send>(
        self,
        k: usize,
        join: impl FnOnce(Points<'_>, Right<'_>, Options) -> nearjoin::Result<T> + Send,
    ) -> PyResult<T> {
        let (left, right) = self.sides()?;
        run(self.0.py(), self.2.clone(), cost(left, right, k), |options| join(left, right, options))
    }

    pub fn sides(&self) -> PyResult<(Points<'_>, Right<'_>)> {
        let left = points(&self.0)?;
        let right = match &self.1 {
            None => Right::Left,
            Some(right) => match right.cast::<Index>() {
                Ok(index) => Right::Index(&index.get().0),
                Err(_) => Right::Points(points(right.cast()?)?),
            },
        };
        Ok((left, right))
    }

    /// The objects that own what [`sides`](Self::sides) borrows.
    pub fn into_owners(self) -> Vec<Py<PyAny>> {
        [Some(self.0.into_any()), self.1].into_iter().flatten().map(Bound::unbind).collect()
    }
}

/// An upper bound on the work of a join, in coordinates compared.
pub fn cost(left: Points<'_>, right: Right<'_>, k: usize) -> usize {
    let (right_rows, discount) = match right {
        Right::Left => (left.rows(), 1),
        Right::Points(points) => (points.rows(), 1),
        Right::Index(index) => (index.rows(), INDEX_DISCOUNT),
    };
    let pairs = left.rows().max(1).saturating_mul(right_rows.max(k.saturating_mul(RANK_COST)).max(1));
    pairs.saturating_mul(left.columns().max(PAIR_COST)) / discount
}
