//! The equi-join in each of its result forms. Every form is a tuple that ends with the statistics.
//!
//! A left side with more rows than a column can have goes through a [`KeyTable`] in parts.

use std::io;
use std::ops::Range;

use nearjoin::parts::{Shard, Share};
use nearjoin::{Aggregate, Column, EquiJoin, Error, Grouping, How, KeyTable, Options, Result, Side, Stats};
use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use pythonize::pythonize;

use crate::call::{Settings, exception, run};
use crate::cost::PAIR_COST;
use crate::output::{counts, masked, measures, rows};
use crate::request::columns;
use crate::tables::{Values, table_exception};

/// Hashing a row and finding its slot costs about as much as storing this many pairs.
const ROW_COST: usize = 8;

/// The keys and options of a join, read from the attributes of `nearjoin._equi.KeyRequest`.
#[derive(FromPyObject)]
pub struct Request<'py> {
    left: Vec<Bound<'py, Values>>,
    right: Vec<Bound<'py, Values>>,
    how: String,
    nulls_equal: bool,
    /// The most left rows that are joined at once.
    most_rows: usize,
    shard: Option<(usize, usize)>,
    settings: Settings,
}

/// A column to group by or, with the name of an aggregate, to measure, and whether it is a left one.
#[derive(FromPyObject)]
pub struct Term<'py>(Option<String>, bool, Bound<'py, Values>);

/// A request with its columns borrowed.
struct Join<'a> {
    /// The left keys of each part, and the row at which it starts. There is at least one.
    parts: Vec<(usize, Vec<Column<'a>>)>,
    left_rows: usize,
    right: Vec<Column<'a>>,
    how: How,
    nulls_equal: bool,
    shard: Option<Shard>,
    options: Options,
}

type Parts<'p, 'a> = &'p mut dyn Iterator<Item = Result<(usize, Share<'a>)>>;

fn length(keys: &[Bound<'_, Values>]) -> usize {
    keys.first().map_or(0, |values| values.get().0.rows())
}

impl Request<'_> {
    fn left_rows(&self) -> usize {
        length(&self.left)
    }

    fn is_whole(&self) -> bool {
        self.left_rows() <= self.most_rows
    }

    fn parts(&self) -> impl Iterator<Item = Range<usize>> {
        let rows = self.left_rows();
        // Half of the limit is a power of two, which keeps every part as aligned as the first.
        let step = if self.is_whole() { rows } else { self.most_rows.div_ceil(2) }.max(1);
        (0..rows.max(1)).step_by(step).map(move |start| start..rows.min(start + step))
    }

    fn run<T: Send>(&self, py: Python<'_>, finish: impl FnOnce(Join<'_>) -> Result<T> + Send) -> PyResult<T> {
        let keys = |rows: Range<usize>| {
            let columns =
                self.left.iter().map(|column| column.get().0.part(rows.clone()).map_err(table_exception));
            Ok((rows.start, columns.collect::<PyResult<_>>()?))
        };
        let parts = self.parts().map(keys).collect::<PyResult<_>>()?;
        let right = columns(&self.right)?;
        let (how, nulls_equal, shard) = (
            self.how.parse().map_err(exception)?,
            self.nulls_equal,
            self.shard.map(|(index, count)| Shard { index, count }),
        );
        let (left_rows, right_rows) = (self.left_rows(), length(&self.right));
        let cost = (left_rows + ROW_COST).saturating_mul(right_rows + ROW_COST).saturating_mul(PAIR_COST);
        run(py, self.settings.clone(), cost, |options| {
            finish(Join { parts, left_rows, right, how, nulls_equal, shard, options })
        })
    }
}

impl<'a> Join<'a> {
    fn first_part(&self) -> EquiJoin<'a> {
        let join = self.of(&self.parts[0].1, &self.right).options(self.options.clone());
        self.shard.into_iter().fold(join, |join, shard| join.shard(shard.index, shard.count))
    }

    fn of<'k>(&self, left: &[Column<'k>], right: &[Column<'k>]) -> EquiJoin<'k> {
        EquiJoin::new(left, right).how(self.how).nulls_equal(self.nulls_equal)
    }

    /// Lets `work` see a table of the shard's right rows, those rows, and the shard's left rows of each part with its start.
    fn with_table<T>(
        &self,
        work: impl FnOnce(KeyTable<'_>, &Share<'_>, Parts<'_, 'a>) -> Result<T>,
    ) -> Result<T> {
        let mut options = self.options.clone();
        let right = Share::new(&self.right, Side::Right, self.shard, &mut options)?;
        let expected = self.left_rows.div_ceil(self.shard.map_or(1, |shard| shard.count));
        let table =
            self.of(&self.parts[0].1, &right.columns()).options(options.clone()).table(expected as u64)?;
        let mut parts = self.parts.iter().map(|(start, keys)| {
            Ok((*start, Share::new(keys, Side::Left, self.shard, &mut options.clone())?))
        });
        work(table, &right, &mut parts)
    }

    fn count_in_parts(&self) -> Result<(u64, Stats)> {
        self.with_table(|mut table, _, parts| {
            for part in parts {
                table.count(&part?.1.columns())?;
            }
            let stats = table.finish();
            Ok((stats.pairs, stats))
        })
    }

    /// Counts first, so that a result that cannot fit is refused before any of it is stored.
    fn pairs_in_parts(&self) -> Result<(Vec<i64>, Option<Vec<u32>>, Stats)> {
        let (pairs, counting) = self.count_in_parts()?;
        let mut left = room_for(pairs)?;
        let mut right = (!matches!(self.how, How::Semi | How::Anti)).then(|| room_for(pairs)).transpose()?;
        let mut stats = self.with_table(|mut table, held, parts| {
            for part in parts {
                let (start, own) = part?;
                table.stream(&own.columns(), |batch| {
                    left.extend(batch.left.iter().map(|&row| start as i64 + i64::from(own.number(row))));
                    if let Some(right) = &mut right {
                        right.extend(batch.right.iter().map(|&row| held.number(row)));
                    }
                    Ok(())
                })?;
            }
            if let Some(right) = &mut right {
                right.extend(table.unmatched().into_iter().map(|row| held.number(row)));
                left.resize(right.len(), self.left_rows as i64);
            }
            Ok(table.finish())
        })?;
        stats.seconds += counting.seconds;
        Ok((left, right, stats))
    }
}

fn room_for<T>(pairs: u64) -> Result<Vec<T>> {
    let mut values = Vec::new();
    values.try_reserve_exact(pairs.try_into().unwrap_or(usize::MAX)).map_err(|_| {
        let message = format!("the result, {pairs} pairs, does not fit in memory; count or aggregate them");
        Error::Sink(io::Error::new(io::ErrorKind::OutOfMemory, message))
    })?;
    Ok(values)
}

/// Left rows, and right rows or `None`.
#[pyfunction]
pub fn equi_pairs<'py>(py: Python<'py>, request: Request<'_>) -> PyResult<Bound<'py, PyTuple>> {
    let (left, right, stats) = if request.is_whole() {
        let pairs = request.run(py, |join| join.first_part().pairs())?;
        (rows(py, pairs.left).into_any(), pairs.right, pairs.stats)
    } else {
        let (left, right, stats) = request.run(py, |join| join.pairs_in_parts())?;
        (left.into_pyarray(py).into_any(), right, stats)
    };
    (left, right.map(|right| rows(py, right)), pythonize(py, &stats)?).into_pyobject(py)
}

/// The number of pairs.
#[pyfunction]
pub fn equi_count<'py>(py: Python<'py>, request: Request<'_>) -> PyResult<Bound<'py, PyTuple>> {
    let (pairs, stats) = if request.is_whole() {
        request.run(py, |join| join.first_part().count().map(|count| (count.pairs, count.stats)))?
    } else {
        request.run(py, |join| join.count_in_parts())?
    };
    (pairs, pythonize(py, &stats)?).into_pyobject(py)
}

/// Each group's first left row, first right row, size and measures. All but the sizes come with a mask.
#[pyfunction]
pub fn equi_groups<'py>(
    py: Python<'py>,
    request: Request<'_>,
    terms: Vec<Term<'_>>,
) -> PyResult<Bound<'py, PyTuple>> {
    let groupings = request.parts().map(|rows| grouping(&terms, rows)).collect::<PyResult<Vec<_>>>()?;
    let groups = if request.is_whole() {
        request.run(py, |join| join.first_part().aggregate(&groupings[0]))?
    } else {
        request.run(py, |join| {
            let mut table = join.first_part().table(join.left_rows as u64)?;
            for ((_, keys), grouping) in join.parts.iter().zip(&groupings) {
                table.aggregate(keys, grouping)?;
            }
            table.groups(&groupings[groupings.len() - 1])
        })?
    };
    let measures = measures(py, groups.measures)?;
    let (left, right) = (masked(py, groups.left)?, masked(py, groups.right)?);
    (left, right, counts(py, groups.counts), measures, pythonize(py, &groups.stats)?).into_pyobject(py)
}

fn grouping<'a>(terms: &'a [Term<'_>], left_rows: Range<usize>) -> PyResult<Grouping<'a>> {
    terms.iter().try_fold(Grouping::new(), |grouping, Term(aggregate, is_left, values)| {
        let values = &values.get().0;
        let (side, rows) =
            if *is_left { (Side::Left, left_rows.clone()) } else { (Side::Right, 0..values.rows()) };
        let column = values.part(rows).map_err(table_exception)?;
        Ok(match aggregate {
            Some(name) => grouping.measure(name.parse::<Aggregate>().map_err(exception)?, side, column),
            None => grouping.by(side, column),
        })
    })
}

/// The plan in words, without joining.
#[pyfunction]
pub fn equi_explain(py: Python<'_>, request: Request<'_>) -> PyResult<String> {
    if request.is_whole() {
        request.run(py, |join| join.first_part().explain())
    } else {
        request.run(py, |join| join.with_table(|table, _, _| Ok(table.explain())))
    }
}
