//! What a pair must meet beside its distance, as the caller gives it, and how that becomes the operands of each row.

use std::str::FromStr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use rayon::prelude::*;

use crate::backend::Backends;
use crate::data::{Column, Data, LEAST_RADIUS, Operand, Rows, Table, Test, Value, float_word};
use crate::equi::group_by_keys;
use crate::runtime::{Context, Error, Result, Side, host};
use crate::space::{Metric, Unit};

const SIDES: [Side; 2] = [Side::Left, Side::Right];
/// The rows in one parallel task.
const CHUNK: usize = 1 << 14;

/// The radii of one side's rows.
#[derive(Clone, Copy, Debug)]
pub enum Eps<'a> {
    /// One for all.
    Same(f64),
    /// A number for each.
    Each(Column<'a>),
}

impl From<f64> for Eps<'_> {
    fn from(radius: f64) -> Self {
        Self::Same(radius)
    }
}

impl<'a> From<Column<'a>> for Eps<'a> {
    fn from(radii: Column<'a>) -> Self {
        Self::Each(radii)
    }
}

/// The most by which two values may differ.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Width {
    /// For numbers.
    Number(f64),
    /// For times.
    Time(Duration),
}

impl From<f64> for Width {
    fn from(width: f64) -> Self {
        Self::Number(width)
    }
}

impl From<Duration> for Width {
    fn from(width: Duration) -> Self {
        Self::Time(width)
    }
}

/// Reads a number, or one with a unit of time such as `10min`.
impl FromStr for Width {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let width = match Unit::split(text) {
            Ok((width @ 0.0.., None)) => Some(Self::Number(width)),
            Ok((width @ 0.0.., Some(unit))) => unit.nanoseconds().map(|each| {
                let (whole, rest) = (width as u128, (width.fract() * each as f64).round() as u128);
                let all = whole.saturating_mul(each.into()).saturating_add(rest);
                let seconds = (all / 1_000_000_000).try_into().unwrap_or(u64::MAX);
                Self::Time(Duration::new(seconds, (all % 1_000_000_000) as u32))
            }),
            _ => None,
        };
        width.ok_or_else(|| {
            Error::InvalidArgument(format!(
                "{text:?} is not a width; give a number that is 0 or more, in the column's own unit, and for times end it in ns, us, \
                 ms, s, min, h or d"
            ))
        })
    }
}

/// Pairs are the left side's, and then the right side's.
#[derive(Clone, Debug, Default)]
pub struct Conditions<'a> {
    /// A pair is no further apart than the sum of its two.
    pub radii: Option<[Eps<'a>; 2]>,
    /// Its keys differ.
    pub not_by: Option<[Vec<Column<'a>>; 2]>,
    /// Its values differ by at most a width.
    pub windows: Vec<([Column<'a>; 2], Width)>,
}

impl<'a> Conditions<'a> {
    pub(crate) fn is_empty(&self) -> bool {
        self.radii.is_none() && self.not_by.is_none() && self.windows.is_empty()
    }

    pub(crate) fn left_columns(&mut self) -> impl Iterator<Item = &mut Column<'a>> {
        let radii = self
            .radii
            .iter_mut()
            .filter_map(|[left, _]| if let Eps::Each(radii) = left { Some(radii) } else { None });
        let keys = self.not_by.iter_mut().flat_map(|[left, _]| left);
        radii.chain(keys).chain(self.windows.iter_mut().map(|([left, _], _)| left))
    }

    /// Checks any radii of sides with so many rows, and returns a distance that no match exceeds. Without radii, that is `eps`.
    pub(crate) fn reach(&self, eps: f64, metric: Metric, rows: [usize; 2]) -> Result<f64> {
        let Some(radii) = self.radii else { return Ok(eps) };
        if metric.least() < 0.0 {
            return Err(Error::InvalidArgument(
                "radii are distances, which dot does not give; give one eps, or choose cosine".into(),
            ));
        }
        Ok(Self::sum_of(
            [0, 1].map(|side| radii[side].largest(SIDES[side], rows[side])).into_iter().sum::<Result<_>>()?,
        ))
    }

    /// An `eps` that holds every pair within a sum of radii.
    pub(crate) fn sum_of(radii: f64) -> f64 {
        if radii > 0.0 { radii.max(LEAST_RADIUS) } else { 0.0 }
    }

    /// Gives each side its operands. A row with a null among them takes no part.
    pub(crate) fn attach(
        &self,
        left: &mut Table<'_>,
        mut right: Option<&mut Table<'_>>,
        backends: &Backends,
        context: Context<'_>,
    ) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let rows = [left.rows, right.as_ref().map_or(left.rows, |right| right.rows)];
        let count =
            self.windows.len() + usize::from(self.not_by.is_some()) + usize::from(self.radii.is_some());
        let bytes = |rows: usize| ((8 * count + 4) * rows) as u64;
        context.budget.require(
            bytes(rows[0]) + right.as_ref().map_or(0, |_| bytes(rows[1])),
            "the conditions of each row",
        )?;

        let (mut numbers, mut windows) = (None, Vec::new());
        if let Some(keys) = &self.not_by {
            // Integers need no numbering.
            let plain = Some(keys).filter(|[left, right]| left.len() == 1 && right.len() == 1);
            let plain = plain.and_then(|[left, right]| {
                context.pool.run(|| Window::new([left[0], right[0]], Width::Number(0.0), rows).ok())
            });
            if let Some(window) = plain.filter(|window| window.test == Test::Integers(0)) {
                windows.push(Window { test: Test::Differ, ..window });
            } else {
                group_by_keys(
                    keys.each_ref().map(Vec::as_slice),
                    left,
                    right.as_deref_mut(),
                    backends,
                    context,
                )?;
                let take =
                    |table: &mut Table<'_>| table.groups.take().map(|groups| groups.numbers.into_owned());
                numbers = Some([take(left), right.as_deref_mut().and_then(take)]);
            }
        }
        for &(columns, width) in &self.windows {
            windows.push(context.pool.run(|| Window::new(columns, width, rows))?);
        }
        if right.is_none()
            && windows.iter().any(|window| {
                context.pool.run(|| {
                    (0..rows[0])
                        .into_par_iter()
                        .with_min_len(CHUNK)
                        .any(|row| window.word(0, row) != window.word(1, row))
                })
            })
        {
            return Err(Error::InvalidArgument(
                "a self-join has one value for each row; give the same column twice, or name a right side"
                    .into(),
            ));
        }
        let mut attach = |side: usize, table: &mut Table<'_>| {
            table._hold.get_or_insert_with(|| context.budget.hold(0)).add(bytes(rows[side]));
            if let Some((keys, own)) =
                self.not_by.as_ref().zip(numbers.as_mut().and_then(|numbers| numbers[side].take()))
            {
                add(table, Test::Differ, |row| {
                    keys[side].iter().all(|key| !key.is_null(row)).then(|| own[row].into())
                });
            }
            windows.iter().for_each(|window| add(table, window.test, |row| window.word(side, row)));
            // This test is the dearest, so it comes last.
            if let Some(radii) = self.radii {
                add(table, Test::Radii, |row| Some(radii[side].of(row).to_bits()));
            }
        };
        context.pool.run(|| {
            attach(0, left);
            right.into_iter().for_each(|right| attach(1, right));
        });
        Ok(())
    }
}

/// Gives a table an operand, and leaves out the rows that have no word.
fn add(table: &mut Table<'_>, test: Test, word: impl Fn(usize) -> Option<u64> + Sync) {
    let is_lacking = AtomicBool::new(false);
    let fill = |chunk: usize, words: &mut [u64]| {
        for (slot, row) in words.iter_mut().zip(chunk * CHUNK..) {
            word(row).map_or_else(|| is_lacking.store(true, Relaxed), |word| *slot = word);
        }
    };
    let words = host::in_chunks(table.rows, CHUNK, || false, fill);
    if is_lacking.into_inner() {
        table.usable = Rows::List(table.usable.iter().filter(|&row| word(row as usize).is_some()).collect());
    }
    table.operands.push(Operand { test, words: words.into(), may_cut: true });
}

impl Eps<'_> {
    /// NaN for a null.
    #[inline]
    fn of(&self, row: usize) -> f64 {
        match self {
            Self::Same(radius) => radius + 0.0,
            Self::Each(radii) => radii.float(row),
        }
    }

    /// Refuses any that is no distance.
    fn largest(&self, side: Side, rows: usize) -> Result<f64> {
        let radii = match *self {
            Self::Same(radius @ 0.0..) => return Ok(radius),
            Self::Same(radius) => {
                return Err(Error::InvalidArgument(format!(
                    "the {side} radius is {radius}; give a number that is 0 or more"
                )));
            }
            Self::Each(radii) => radii,
        };
        radii.check_rows("radii", side, rows)?;
        (0..rows).try_fold(0.0, |largest, row| {
            let flaw = match radii.float(row) {
                radius @ 0.0.. => return Ok(if radius > largest { radius } else { largest }),
                radius => match radii.value(row) {
                    Value::Null => "missing".into(),
                    Value::Text(_) | Value::Time(_) => "not a number".into(),
                    _ => radius.to_string(),
                },
            };
            Err(Error::InvalidArgument(format!(
                "{side} input, row {row}: its radius is {flaw}; give each row a number that is 0 or more"
            )))
        })
    }
}

/// Two columns whose values are to lie near each other. Integers and times are counted from the lowest of both.
struct Window<'a> {
    columns: [Column<'a>; 2],
    test: Test,
    /// The nanoseconds in the shorter tick, or 1 for integers.
    tick: i128,
    lowest: i128,
}

impl<'a> Window<'a> {
    fn new(columns: [Column<'a>; 2], width: Width, rows: [usize; 2]) -> Result<Self> {
        let refuse = |reason: String| Err(Error::InvalidArgument(reason));
        (0..2)
            .try_for_each(|side| columns[side].check_rows("values under within", SIDES[side], rows[side]))?;
        let (test, tick) = match (columns.map(|column| column.data), width) {
            ([Data::Times(_, own), Data::Times(_, other)], Width::Time(width)) => {
                let tick = own.nanoseconds().min(other.nanoseconds());
                (Test::Integers((width.as_nanos() / tick as u128).try_into().unwrap_or(u64::MAX)), tick)
            }
            ([Data::Numbers(_), Data::Numbers(_)], Width::Number(width @ 0.0..)) => (
                if columns.iter().any(Column::has_floats) {
                    Test::Floats(width)
                } else {
                    Test::Integers(width as u64)
                },
                1,
            ),
            ([Data::Numbers(_), Data::Numbers(_)], _) => {
                return refuse(
                    "the width of a column of numbers is a number that is 0 or more, with no unit".into(),
                );
            }
            ([Data::Times(..), Data::Times(..)], _) => {
                return refuse("the width of a column of times needs a unit, as in 10min".into());
            }
            _ => {
                let [left, right] = columns.map(|column| column.kind());
                return refuse(format!(
                    "within compares numbers with numbers or times with times, not {left} with {right}"
                ));
            }
        };
        let mut window = Self { columns, test, tick, lowest: 0 };
        if let Test::Integers(_) = test {
            let widest = |a: [i128; 2], b: [i128; 2]| [a[0].min(b[0]), a[1].max(b[1])];
            let of_chunk = |(side, first): (usize, usize)| {
                let counts = (first..rows[side]).take(CHUNK).filter_map(|row| window.count(side, row));
                counts.map(|count| [count; 2]).reduce(widest)
            };
            let chunks =
                (0..2).flat_map(|side| (0..rows[side]).step_by(CHUNK).map(move |first| (side, first)));
            let [lowest, highest] = Vec::from_iter(chunks)
                .into_par_iter()
                .filter_map(of_chunk)
                .reduce_with(widest)
                .unwrap_or_default();
            if highest - lowest > u64::MAX.into() {
                return refuse(
                    "the values under within span more than 2^64 steps; give both sides one type".into(),
                );
            }
            window.lowest = lowest;
        }
        Ok(window)
    }

    #[inline]
    fn count(&self, side: usize, row: usize) -> Option<i128> {
        match (self.columns[side].value(row), self.columns[side].data) {
            (Value::Time(_), Data::Times(ticks, unit)) => {
                Some(i128::from(ticks[row]) * i128::from(unit.nanoseconds() as i64 / self.tick as i64))
            }
            (Value::Integer(value), _) => Some(value),
            _ => None,
        }
    }

    /// `None` for a null or NaN.
    #[inline]
    fn word(&self, side: usize, row: usize) -> Option<u64> {
        match self.test {
            Test::Floats(_) => {
                Some(self.columns[side].float(row)).filter(|value| !value.is_nan()).map(float_word)
            }
            _ => self.count(side, row).map(|count| (count - self.lowest) as u64),
        }
    }
}
