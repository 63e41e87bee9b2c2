//! Aggregation in the course of the probe, with no pairs listed.
//!
//! A group is a class of probe rows and a class of build rows. A probe row that matches one build row goes straight into
//! its group. Probe rows that match several are gathered by their leader, and meet its rows once, at the end. So the time
//! does not grow with the number of pairs.

mod cell;
mod classes;
mod sum;

use std::str::FromStr;
use std::sync::Mutex;

use foldhash::HashMap;
use rayon::prelude::*;

use super::column::Column;
use super::lookup::{CHUNK, NONE};
use super::probe::Build;
use crate::context::Context;
use crate::host::lock;
use crate::{Error, Result, Side, Stats};
use cell::{Kind, Tally, measured, number};
use classes::Classes;

/// What is worked out from a column in each group. Nulls are left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Aggregate {
    /// The exact sum, rounded once. A total that its type cannot hold is an error.
    Sum,
    /// The smallest value.
    Min,
    /// The largest value. NaN is larger than any number.
    Max,
    /// The exact mean, rounded once.
    Mean,
}

impl FromStr for Aggregate {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "sum" => Ok(Self::Sum),
            "min" => Ok(Self::Min),
            "max" => Ok(Self::Max),
            "mean" => Ok(Self::Mean),
            _ => {
                Err(Error::InvalidArgument(format!("unknown aggregate {name:?}; use sum, min, max or mean")))
            }
        }
    }
}

/// How to group the rows of an equi-join, and what to measure.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Grouping<'a> {
    by: Vec<(Side, Column<'a>)>,
    measures: Vec<(Aggregate, Side, Column<'a>)>,
}

impl<'a> Grouping<'a> {
    /// One group, which is only counted.
    pub fn new() -> Self {
        Self::default()
    }

    /// Parts the groups by one more column. Its values compare as keys do, and nulls form a group.
    pub fn by(mut self, side: Side, column: Column<'a>) -> Self {
        self.by.push((side, column));
        self
    }

    /// Adds a measure over a column of numbers, or for `Min` and `Max` also of times.
    pub fn measure(mut self, aggregate: Aggregate, side: Side, column: Column<'a>) -> Self {
        self.measures.push((aggregate, side, column));
        self
    }

    fn by_side(&self, side: Side) -> Vec<Column<'a>> {
        self.by.iter().filter(|by| by.0 == side).map(|by| by.1).collect()
    }

    /// Checks the columns of a side that has so many rows, or none that the join keeps.
    fn check(&self, side: Side, rows: Option<usize>) -> Result<()> {
        let refuse = |reason| Err(Error::InvalidArgument(reason));
        let measured = self.measures.iter().map(|&(aggregate, side, column)| (Some(aggregate), side, column));
        let all = self.by.iter().map(|&(side, column)| (None, side, column)).chain(measured);
        all.filter(|entry| entry.1 == side).try_for_each(|(aggregate, _, column)| {
            match (rows, aggregate, column.kind()) {
                (None, ..) => {
                    refuse("a semi or anti join has no right columns; group and measure left ones".into())
                }
                (Some(rows), ..) if rows != column.rows() => refuse(format!(
                    "the {side} side has keys of {rows} rows and another column of {}; give them one length",
                    column.rows()
                )),
                (_, Some(aggregate), kind @ "text")
                | (_, Some(aggregate @ (Aggregate::Sum | Aggregate::Mean)), kind @ "times") => {
                    refuse(format!("{aggregate:?} cannot be taken of {kind}; measure a column of numbers"))
                }
                _ => Ok(()),
            }
        })
    }
}

/// The groups of an equi-join, ordered by [`left`](Self::left) and then [`right`](Self::right), with `None` last.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Groups {
    /// For each group, the first left row that has its values of the left `by` columns. It is `None` if there are no such
    /// columns, or if the values are null for want of a left row and no row has them.
    pub left: Vec<Option<u64>>,
    /// The same for the right side.
    pub right: Vec<Option<u64>>,
    /// The number of joined rows in each.
    pub counts: Vec<u64>,
    /// One for each measure.
    pub measures: Vec<Measured>,
    /// How the join ran.
    pub stats: Stats,
}

/// One measure of every group. It is `None` for a group that has only nulls.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Measured {
    /// Of signed integers, or of times as their ticks.
    Signed(Vec<Option<i64>>),
    /// Of unsigned integers.
    Unsigned(Vec<Option<u64>>),
    /// Of floats, and every mean.
    Float(Vec<Option<f64>>),
}

/// What probe rows were matched with.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Partner {
    /// A build row of this class, whose values are in the cell already.
    Class(u32),
    /// All rows of this leader.
    Leader(u32),
    Absent,
}

#[derive(Clone)]
struct Cell {
    count: u64,
    tallies: Vec<Tally>,
}

/// By the class of the probe rows, and their partner.
type Cells = HashMap<(u32, Partner), Cell>;

pub struct Aggregator {
    /// The input that the probe rows are from, and then the other.
    sides: [Side; 2],
    classes: [Classes; 2],
    build_classes: Option<Vec<u32>>,
    /// What a grouping asks for, apart from its columns, which must stay the same from part to part.
    outline: Outline,
    kinds: Vec<Kind>,
    empty: Cell,
    /// Each thread takes one of these for a while.
    cells: Mutex<Vec<Cells>>,
}

type Outline = (Vec<Side>, Vec<(Aggregate, Side)>);

fn outline(grouping: &Grouping<'_>) -> Outline {
    (
        grouping.by.iter().map(|by| by.0).collect(),
        grouping.measures.iter().map(|measure| (measure.0, measure.1)).collect(),
    )
}

impl Cell {
    /// Adds one side's values of a row, so many times.
    #[inline]
    fn add(&mut self, grouping: &Grouping<'_>, side: Side, row: usize, times: u64) {
        for (tally, (_, own, column)) in self.tallies.iter_mut().zip(&grouping.measures) {
            if *own == side {
                tally.add(number(column, row), times);
            }
        }
    }

    fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.tallies.iter_mut().zip(&other.tallies).for_each(|(own, other)| own.merge(other));
    }
}

impl Aggregator {
    /// `probed` is the input that the probe rows are from.
    pub fn new(build: &Build<'_>, grouping: &Grouping<'_>, probed: Side) -> Result<Self> {
        let sides = [probed, if probed == Side::Left { Side::Right } else { Side::Left }];
        grouping.check(sides[1], build.how.has_right().then_some(build.rows()))?;
        let mut classes = [Classes::default(), Classes::default()];
        let build_classes = classes[1].assign(&grouping.by_side(sides[1]), build.rows(), &mut Vec::new());
        let empty = Cell {
            count: 0,
            tallies: grouping.measures.iter().map(|measure| Tally::new(measure.0)).collect(),
        };
        let kinds = vec![Kind::Unsigned; grouping.measures.len()];
        Ok(Self {
            sides,
            classes,
            build_classes,
            outline: outline(grouping),
            kinds,
            empty,
            cells: Mutex::default(),
        })
    }

    fn check(&self, build: &Build<'_>, grouping: &Grouping<'_>) -> Result<()> {
        if outline(grouping) != self.outline {
            return Err(Error::InvalidArgument(
                "the grouping has changed; give every part the same one".into(),
            ));
        }
        grouping.check(self.sides[1], build.how.has_right().then_some(build.rows()))
    }

    fn build_class(&self, row: u32) -> u32 {
        self.build_classes.as_ref().map_or(0, |classes| classes[row as usize])
    }

    /// Adds some probe rows, and returns those that begin a class.
    pub fn add(
        &mut self,
        build: &Build<'_>,
        keys: &[Column<'_>],
        grouping: &Grouping<'_>,
        context: Context<'_>,
    ) -> Result<Vec<u32>> {
        let ([probed, built], rows, mut fresh) = (self.sides, keys[0].rows(), Vec::new());
        self.check(build, grouping).and(grouping.check(probed, Some(rows)))?;
        self.kinds
            .iter_mut()
            .zip(&grouping.measures)
            .for_each(|(kind, measure)| *kind = Kind::of(&measure.2).max(*kind));
        let classes = context
            .recorder
            .time("prepare", || self.classes[0].assign(&grouping.by_side(probed), rows, &mut fresh));
        let add_chunk = |first: usize, leaders: &[u32]| {
            let mut cells = lock(&self.cells).pop().unwrap_or_default();
            for (row, leader) in (first..).zip(leaders).filter(|(_, leader)| build.yield_of(**leader) > 0) {
                let partners =
                    if *leader != NONE && build.how.has_right() { build.members.of(leader) } else { &[] };
                let partner = match *partners {
                    [] => Partner::Absent,
                    [other] => Partner::Class(self.build_class(other)),
                    _ => Partner::Leader(*leader),
                };
                let class = classes.as_ref().map_or(0, |classes| classes[row]);
                let cell = cells.entry((class, partner)).or_insert_with(|| self.empty.clone());
                cell.count += 1;
                cell.add(grouping, probed, row, 1);
                if let [other] = *partners {
                    cell.add(grouping, built, other as usize, 1);
                }
            }
            lock(&self.cells).push(cells);
        };
        build.for_each(keys, context, |slice| {
            let (first, leaders) = (slice.rows.start, build.leaders(slice, keys, context)?);
            context.pool.run(|| {
                leaders
                    .par_chunks(CHUNK)
                    .enumerate()
                    .for_each(|(chunk, leaders)| add_chunk(first + chunk * CHUNK, leaders))
            });
            Ok(())
        })?;
        Ok(fresh)
    }

    /// The groups, without their report.
    pub fn finish(
        mut self,
        build: &Build<'_>,
        grouping: &Grouping<'_>,
        context: Context<'_>,
    ) -> Result<Groups> {
        self.check(build, grouping)?;
        let absent = [0, 1].map(|side| self.classes[side].absent(grouping.by_side(self.sides[side]).len()));
        let mut groups: HashMap<[u32; 2], Cell> = HashMap::default();
        let mut add = |classes: [u32; 2], cell: &Cell, build_row: Option<u32>| {
            let group = groups.entry(classes).or_insert_with(|| self.empty.clone());
            group.merge(cell);
            build_row
                .into_iter()
                .for_each(|row| group.add(grouping, self.sides[1], row as usize, cell.count));
        };
        for ((class, partner), cell) in std::mem::take(&mut *lock(&self.cells)).into_iter().flatten() {
            context.progress.check()?;
            match partner {
                Partner::Class(other) => add([class, other], &cell, None),
                Partner::Absent => add([class, absent[1]], &cell, None),
                Partner::Leader(leader) => {
                    build
                        .members
                        .of(&leader)
                        .iter()
                        .for_each(|&row| add([class, self.build_class(row)], &cell, Some(row)));
                }
            }
        }
        let alone = Cell { count: 1, ..self.empty.clone() };
        build
            .unmatched()
            .into_iter()
            .for_each(|row| add([absent[0], self.build_class(row)], &alone, Some(row)));

        let firsts = |classes: [u32; 2]| {
            let [probed, built] = [0, 1].map(|side| self.classes[side].firsts[classes[side] as usize]);
            if self.sides[0] == Side::Left { [probed, built] } else { [built, probed] }
        };
        let mut groups: Vec<_> = groups.into_iter().map(|(classes, cell)| (firsts(classes), cell)).collect();
        groups.sort_unstable_by_key(|(firsts, _)| firsts.map(|first| first.unwrap_or(u64::MAX)));
        let measure = |(measure, &(aggregate, ..)): (usize, &(Aggregate, Side, Column<'_>))| {
            let tallies = groups.iter().map(|(_, cell)| &cell.tallies[measure]);
            measured(aggregate, self.kinds[measure], tallies).ok_or(Error::Overflow { measure })
        };
        Ok(Groups {
            left: groups.iter().map(|(firsts, _)| firsts[0]).collect(),
            right: groups.iter().map(|(firsts, _)| firsts[1]).collect(),
            counts: groups.iter().map(|(_, cell)| cell.count).collect(),
            measures: grouping.measures.iter().enumerate().map(measure).collect::<Result<_>>()?,
            stats: Stats::default(),
        })
    }
}
