//! A join on distance as the caller gives it, and how it is checked and begun.

use super::conditions::Conditions;
use super::merge::RowWriter;
use super::prepared::{Finish, PreparedJoin, Sides};
use super::reusable::ReusableIndex;
use crate::backend::{Backends, Call};
use crate::data::{BatchSink, Column, How, Points, Query, Shard, Table};
use crate::equi::group_by_keys;
use crate::options::Options;
use crate::runtime::{Context, Error, Result, Side, Stats};
use crate::space::Geometry;

/// With fewer rows on a side, the host may finish before the other side has crossed to an accelerator.
const ACCELERATED_ROWS: usize = 1 << 14;

#[derive(Clone, Copy, Debug)]
pub enum Right<'a> {
    /// A self-join.
    Same,
    Points(Points<'a>),
    Index(&'a ReusableIndex),
}

/// The inputs and options of a join. Its methods take the [`Query`].
#[derive(Clone, Debug)]
pub struct Request<'a> {
    pub left: Points<'a>,
    pub right: Right<'a>,
    pub options: Options,
    /// The keys of each side, if only rows with equal ones match.
    pub keys: Option<[Vec<Column<'a>>; 2]>,
    pub conditions: Conditions<'a>,
    pub how: How,
    pub distances: bool,
    pub shard: Option<Shard>,
}

impl<'a> Request<'a> {
    pub fn new(left: Points<'a>) -> Self {
        Self {
            left,
            right: Right::Same,
            options: Options::new(),
            keys: None,
            conditions: Conditions::default(),
            how: How::Inner,
            distances: true,
            shard: None,
        }
    }

    pub fn is_self_join(&self) -> bool {
        matches!(self.right, Right::Same)
    }

    /// The rows and columns of the right side.
    pub fn right_shape(&self) -> [usize; 2] {
        match self.right {
            Right::Same => [self.left.rows(), self.left.columns()],
            Right::Points(right) => [right.rows(), right.columns()],
            Right::Index(index) => [index.rows(), index.columns],
        }
    }

    /// The row that stands for a missing right one.
    pub fn absent(&self) -> u32 {
        self.right_shape()[0] as u32
    }

    /// Checks a query as the caller gave it. Any radii take the place of its `eps`.
    pub fn checked(&self, query: Query) -> Result<Query> {
        let (metric, rows) = (self.options.space.metric, [self.left.rows(), self.absent() as usize]);
        metric.check(Query { eps: self.conditions.reach(query.eps, metric, rows)?, ..query })
    }

    /// Checks it, and begins a call that ranks so many neighbours of each left row.
    pub fn begin(&self, ranked: usize) -> Result<(Call, Geometry)> {
        let ([rows, columns], left) = (self.right_shape(), self.left.rows());
        if columns != self.left.columns() {
            return Err(Error::WidthMismatch { left: self.left.columns(), right: columns });
        }
        if matches!(self.right, Right::Index(_)) && (self.keys.is_some() || !self.conditions.is_empty()) {
            let refusal =
                "an index cannot match by keys, by radii or within a width; join the points themselves";
            return Err(Error::InvalidArgument(refusal.into()));
        }
        self.shard.map(|shard| shard.check().and(self.how.check_for_part())).transpose()?;
        let geometry = Geometry::new(&self.options.space, columns)?;
        let others = match self.right {
            Right::Same => None,
            Right::Points(right) => right.values.integer_width(),
            Right::Index(index) => index.integer_width,
        };
        if let Some((own, others)) = self.left.values.integer_width().zip(others)
            && own != others
            && left.min(rows) > 0
            && geometry.compares_bits()
        {
            let [own, others] = [own, others].map(|bytes| 8 * bytes);
            return Err(Error::InvalidArgument(format!(
                "the left input has integers of {own} bits and the right input of {others}, so their rows have unequal lengths; give both one type"
            )));
        }
        let read = left + if let Right::Index(index) = self.right { index.rows_read(left) } else { rows };
        let values = ranked.min(rows).saturating_mul(left).saturating_add(read * columns);
        Ok((Call::new(&self.options, values)?, geometry))
    }

    /// Validates the left points and any right ones, and gives them their groups and operands.
    pub fn sides(&self, geometry: &Geometry, call: &Call) -> Result<Sides<'_>> {
        let context = call.context();
        let table = |points, side| {
            context.stage("prepare", || geometry.table(points, side, self.options.skip_invalid, context))
        };
        let mut left = table(self.left, Side::Left)?;
        let mut right =
            if let Right::Points(right) = self.right { Some(table(right, Side::Right)?) } else { None };
        context.recorder.edit(|stats| {
            (stats.skipped_left, stats.skipped_right) =
                (left.skipped(), right.as_ref().map_or(0, Table::skipped));
            stats.device = "cpu".into();
        });
        // A row's radius depends on its side, so each side needs a table.
        if self.is_self_join() && self.conditions.radii.is_some() {
            right = Some(table(self.left, Side::Right)?);
        }
        context.recorder.time("prepare", || {
            self.conditions.attach(&mut left, right.as_mut(), &call.backends, context)?;
            let Some([own, others]) = &self.keys else { return Ok(()) };
            group_by_keys(
                [own, others],
                &mut left,
                right.as_mut().filter(|_| !self.is_self_join()),
                &call.backends,
                context,
            )?;
            if let Some(right) = right.as_mut().filter(|_| self.is_self_join()) {
                right._hold.iter_mut().for_each(|hold| hold.add(4 * right.rows as u64));
                right.groups = left.groups.as_ref().map(|groups| groups.view().into_owned());
            }
            Ok::<_, Error>(())
        })?;
        Ok(Sides { shard: self.shard, ..Sides::new(left, right, geometry) })
    }

    /// Its columns that have a value for each left row.
    pub fn left_columns(&mut self) -> impl Iterator<Item = &mut Column<'a>> {
        self.keys.iter_mut().flat_map(|[left, _]| left).chain(self.conditions.left_columns())
    }

    /// Runs a join of its own `sides`, or of their left one with its index.
    pub fn join(
        &self,
        sides: Sides<'_>,
        query: Query,
        backends: &Backends,
        context: Context<'_>,
        finish: Finish<'_>,
    ) -> Result<u64> {
        match self.right {
            Right::Index(index) => index.run(sides, query, backends, context, finish),
            _ => sides.run(query, backends, context, finish),
        }
    }

    /// Prepares, plans and indexes, and then calls `finish`, unless a side has no valid row.
    pub fn run(&self, query: Query, finish: impl FnMut(&PreparedJoin<'_>) -> Result<u64>) -> Result<Stats> {
        let refusal = "a shard has pairs, their total or neighbours, but no result for each row; leave it out to get this result";
        if self.shard.is_some() {
            Err(Error::InvalidArgument(refusal.into()))
        } else {
            self.run_shard(query, finish)
        }
    }

    /// The same for a `finish` that keeps to [`PreparedJoin::rows`], and so can do a shard of a self-join.
    pub fn run_shard(
        &self,
        query: Query,
        mut finish: impl FnMut(&PreparedJoin<'_>) -> Result<u64>,
    ) -> Result<Stats> {
        let (call, geometry) = self.begin(query.length())?;
        let (backends, context) = (&call.backends, call.context());
        let pairs = backends.expecting(&self.likely_uploads(&geometry), context, || {
            self.join(self.sides(&geometry, &call)?, query, backends, context, &mut finish)
        })?;
        Ok(call.finish(pairs))
    }

    /// The inputs that a started accelerator would almost surely get as they are, whatever the plan.
    fn likely_uploads(&self, geometry: &Geometry) -> Vec<&'a [u8]> {
        let sides = match self.right {
            Right::Same => vec![self.left],
            Right::Points(right) => vec![self.left, right],
            Right::Index(_) => Vec::new(),
        };
        let is_likely =
            geometry.space.embedding().is_none() && sides.iter().all(|side| side.rows() >= ACCELERATED_ROWS);
        let mut arrays =
            Vec::from_iter(sides.iter().filter(|_| is_likely).filter_map(Points::borrowed_bytes));
        arrays.dedup_by(|a, b| std::ptr::eq(*a, *b));
        arrays
    }

    /// Hands `sink` the rows of the result in order, batch by batch.
    pub fn stream(&self, query: Query, sink: BatchSink<'_>) -> Result<Stats> {
        self.shard.map(|_| self.how.check_for_part()).transpose()?;
        let (query, mut rows) = (query.for_kind(self.how), RowWriter::new(self, sink));
        let stats = match self.copied_shard(query) {
            Some(shard) => self
                .visit_shard(shard, query, &mut |row, rights, distances| rows.push(row, rights, distances)),
            None if query.is_nearest() => self.nearest_batches(query, &mut |batch| rows.take(batch)),
            None => self.batches(query, &mut |batch| rows.take(batch)),
        }?;
        Ok(Stats { pairs: rows.finish()?, ..stats })
    }

    /// The same for the matches that `find` streams, in the order of their left rows.
    pub fn stream_found(
        &self,
        sink: BatchSink<'_>,
        find: impl FnOnce(BatchSink<'_>) -> Result<Stats>,
    ) -> Result<Stats> {
        let mut rows = RowWriter::new(self, sink);
        let stats = find(&mut |batch| rows.take(batch))?;
        Ok(Stats { pairs: rows.finish()?, ..stats })
    }
}

/// Takes a left row, its right rows, and their distances if there are any.
pub type Visit<'v> = &'v mut dyn FnMut(u32, &[u32], &[f64]) -> std::io::Result<()>;
