//! Times as a coordinate.
//!
//! They are counted from the earliest, in the longest step that divides them all and the unit of the distances. Those counts and
//! their differences are exact in `f64`, so one division by the steps in a unit rounds a distance once.

use super::metrics::{Formulas, Space};
use super::norm::Norm;
use super::unit::Unit;
use crate::data::{Column, Data, Points};
use crate::runtime::{Error, Result};

/// The times of one or two sides, as points of one column. A null is an invalid row.
///
/// ```
/// use nearjoin::{Column, Options, RangeJoin, TimeUnit, Times, Unit};
///
/// let column = Column::times(&[1_700_000_000_000, 1_700_000_001_500], TimeUnit::Milliseconds);
/// let times = Times::new(column, None, Unit::Second)?;
/// let pairs = RangeJoin::new(times.left(), 2.0).options(Options::new().times(&times)).pairs()?;
/// assert_eq!(pairs.distance, Some(vec![1.5]));
/// # Ok::<(), nearjoin::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Times {
    /// Each side's counts.
    #[doc(hidden)]
    pub counts: Vec<Vec<f64>>,
    #[doc(hidden)]
    pub clock: Clock,
}

/// The space of times.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Clock {
    /// That of the distances.
    pub unit: Unit,
    /// The steps in one of those.
    pub steps: f64,
}

impl Times {
    /// `unit` is that of `eps` and of the distances. The times may span at most 2^53 of the longest step that divides them all,
    /// which is 285 years of microseconds or 104 days of nanoseconds.
    pub fn new(left: Column<'_>, right: Option<Column<'_>>, unit: Unit) -> Result<Self> {
        let refuse = |reason: String| Err(Error::InvalidArgument(reason));
        let Some(whole) = unit.nanoseconds().map(i128::from) else {
            return refuse(format!(
                "the distance between times cannot be in {unit}; use ns, us, ms, s, min, h or d"
            ));
        };
        let mut sides = Vec::new();
        for column in [left].into_iter().chain(right) {
            let Data::Times(ticks, own) = column.data else {
                return refuse(format!("a side has {}, where times are wanted", column.kind()));
            };
            Points::new(ticks, 1)?;
            let time =
                move |row: usize| (!column.is_null(row)).then(|| i128::from(ticks[row]) * own.nanoseconds());
            sides.push((0..ticks.len()).map(time));
        }
        let all = || sides.iter().cloned().flatten().flatten();
        let (first, last) = (all().min().unwrap_or(0), all().max().unwrap_or(0));
        let step = all().fold(whole, |step, time| if step == 1 { 1 } else { divisor(time - first, step) });
        if (last - first) / step > 1 << 53 {
            return refuse(format!(
                "the times span {} days in steps of {step} ns, and the limit is 2^53 steps; round them to a longer step",
                (last - first) / 86_400_000_000_000
            ));
        }
        let count = |time: Option<i128>| time.map_or(f64::NAN, |time| ((time - first) / step) as i64 as f64);
        let counts = sides.into_iter().map(|side| side.map(count).collect()).collect();
        Ok(Self { counts, clock: Clock { unit, steps: (whole / step) as f64 } })
    }

    /// The left side's points.
    pub fn left(&self) -> Points<'_> {
        Points::new(&self.counts[0], 1).expect("a column has few enough rows")
    }

    /// The right side's, which are the same if there is none.
    pub fn right(&self) -> Points<'_> {
        Points::new(&self.counts[self.counts.len() - 1], 1).expect("a column has few enough rows")
    }
}

/// The greatest that two numbers have in common.
fn divisor(a: i128, b: i128) -> i128 {
    if b == 0 { a } else { divisor(b, a % b) }
}

impl Space for Clock {
    fn norm(&self) -> Norm {
        Norm::Sum
    }

    fn unit(&self) -> Option<Unit> {
        Some(self.unit)
    }

    fn distance(&self, total: f64) -> f64 {
        total / self.steps
    }

    fn radius(&self, distance: f64) -> f64 {
        distance * self.steps
    }

    fn formulas(&self) -> Formulas {
        Formulas { distance: "total / constant", radius: "distance * constant", constant: self.steps }
    }
}
