//! The arguments that every join on distance shares: its two sides, their keys and its options.

use nearjoin::{Column, Conditions, Eps, How, Options, Points};
use pyo3::prelude::*;

use crate::call::{Settings, exception, run};
use crate::cost::{Right, cost};
use crate::index::Index;
use crate::input::points;
use crate::tables::{Tables, Values, table_exception};
use crate::tensors::CardPoints;

/// The arguments of a join, read from the attributes of `nearjoin._request.Request`.
#[derive(FromPyObject)]
pub struct Request<'py> {
    left: Bound<'py, PyAny>,
    /// Points or an index, unless this is a self-join.
    right: Option<Bound<'py, PyAny>>,
    pub settings: Settings,
    how: String,
    by: Option<[Vec<Bound<'py, Values>>; 2]>,
    not_by: Option<[Vec<Bound<'py, Values>>; 2]>,
    radii: Option<[Radii<'py>; 2]>,
    /// If they have the columns of any conditions.
    conditions: Option<Bound<'py, Tables>>,
    shard: Option<(usize, usize)>,
}

#[derive(FromPyObject)]
enum Radii<'py> {
    Each(Bound<'py, Values>),
    Same(f64),
}

impl Radii<'_> {
    fn eps(&self) -> PyResult<Eps<'_>> {
        match self {
            Self::Each(radii) => column(radii).map(Eps::Each),
            Self::Same(radius) => Ok(Eps::Same(*radius)),
        }
    }
}

/// The borrowed rows of a request, and which of them may match and are kept.
pub struct Sides<'a> {
    pub left: Points<'a>,
    pub right: Right<'a>,
    pub how: How,
    pub by: Option<[Vec<Column<'a>>; 2]>,
    pub conditions: Conditions<'a>,
    pub shard: Option<(usize, usize)>,
}

impl Request<'_> {
    /// Borrows the sides and runs `join`, which ranks `k` neighbours for each left row; a range join ranks none.
    pub fn run<T: Send>(
        self,
        k: usize,
        join: impl FnOnce(Sides<'_>, Options) -> nearjoin::Result<T> + Send,
    ) -> PyResult<T> {
        let sides = self.sides()?;
        let cost = cost(sides.left, sides.right, k);
        run(self.left.py(), self.settings.clone(), cost, |options| join(sides, options))
    }

    pub fn sides(&self) -> PyResult<Sides<'_>> {
        let left = side(&self.left)?;
        let right = match &self.right {
            None => Right::Left,
            Some(right) => match right.cast::<Index>() {
                Ok(index) => Right::Index(&index.get().0),
                Err(_) => Right::Points(side(right)?),
            },
        };
        let mut conditions = match &self.conditions {
            Some(tables) => tables.get().of_distance()?.further.conditions().map_err(table_exception)?,
            None => Conditions::default(),
        };
        conditions.not_by = conditions.not_by.or(keys(&self.not_by)?);
        if let Some([left, right]) = &self.radii {
            conditions.radii = Some([left.eps()?, right.eps()?]);
        }
        let by = keys(&self.by)?;
        Ok(Sides {
            left,
            right,
            how: self.how.parse().map_err(exception)?,
            by,
            conditions,
            shard: self.shard,
        })
    }
}

fn side<'a>(values: &'a Bound<'_, PyAny>) -> PyResult<Points<'a>> {
    match values.cast::<CardPoints>() {
        Ok(on_card) => Ok(on_card.get().points.points()),
        Err(_) => points(values.cast()?),
    }
}

fn keys<'a>(both: &'a Option<[Vec<Bound<'_, Values>>; 2]>) -> PyResult<Option<[Vec<Column<'a>>; 2]>> {
    both.as_ref().map(|[left, right]| Ok([columns(left)?, columns(right)?])).transpose()
}

pub fn columns<'a>(keys: &'a [Bound<'_, Values>]) -> PyResult<Vec<Column<'a>>> {
    keys.iter().map(column).collect()
}

pub fn column<'a>(values: &'a Bound<'_, Values>) -> PyResult<Column<'a>> {
    values.get().0.column().map_err(table_exception)
}
