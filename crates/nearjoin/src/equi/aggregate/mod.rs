//! Aggregation in the course of the probe, with no pairs listed.
//!
//! A group is a class of probe rows and a class of build rows. A probe row that matches one build row goes straight into
//! its group. Probe rows that match several are gathered by their leader, and meet each class of its rows once, at the end. So the time
//! does not grow with the number of pairs.

mod cell;
mod classes;
mod fused;
mod grouping;
mod sum;

use std::sync::Mutex;

use foldhash::HashMap;
use rayon::prelude::*;

use super::column::{Column, Data, TimeUnit};
use super::lookup::{CHUNK, NONE};
use super::probe::Build;
use crate::context::Context;
use crate::host::lock;
use crate::{Error, Result, Side, Stats};
use cell::{Kind, Tally, measured, number};
use classes::Classes;
use fused::Partners;
pub use grouping::{Aggregate, Grouping, Groups, Measured};

/// What probe rows were matched with.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
    /// What a grouping asks for, apart from the values, which must stay the same from part to part.
    outline: Outline,
    kinds: Vec<Kind>,
    empty: Cell,
    /// Each thread takes one of these for a while.
    cells: Mutex<Vec<Cells>>,
    /// Once a device has been asked to aggregate.
    partners: Option<Partners>,
}

/// The `by` columns, and then the measures: the side, the aggregate, the kind of values, and the unit of measured times.
type Outline = Vec<(Side, Option<Aggregate>, &'static str, Option<TimeUnit>)>;

fn outline(grouping: &Grouping<'_>) -> Outline {
    let unit = |column: &Column<'_>| if let Data::Times(_, unit) = column.data { Some(unit) } else { None };
    let measures = grouping
        .measures
        .iter()
        .map(|(aggregate, side, column)| (*side, Some(*aggregate), column.kind(), unit(column)));
    grouping.by.iter().map(|(side, column)| (*side, None, column.kind(), None)).chain(measures).collect()
}

impl Cell {
    /// Adds one side's values of a row.
    #[inline]
    fn add(&mut self, grouping: &Grouping<'_>, side: Side, row: usize) {
        for (tally, (_, own, column)) in self.tallies.iter_mut().zip(&grouping.measures) {
            if *own == side {
                tally.add(number(column, row));
            }
        }
    }

    fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.tallies.iter_mut().zip(&other.tallies).for_each(|(own, other)| own.merge(other, 1));
    }

    /// Adds every pair of a row of one cell and a row of the other. The two are of different sides.
    fn add_pairs(&mut self, a: &Self, b: &Self) {
        self.count += a.count * b.count;
        for (own, (of_a, of_b)) in self.tallies.iter_mut().zip(a.tallies.iter().zip(&b.tallies)) {
            own.merge(of_a, b.count);
            own.merge(of_b, a.count);
        }
    }
}

impl Aggregator {
    /// `probed` is the input that the probe rows are from.
    pub fn new(
        build: &Build<'_>,
        grouping: &Grouping<'_>,
        probed: Side,
        context: Context<'_>,
    ) -> Result<Self> {
        let sides = [probed, if probed == Side::Left { Side::Right } else { Side::Left }];
        grouping.check(sides[1], build.how.has_right().then_some(build.rows()))?;
        let mut classes = [Classes::default(), Classes::default()];
        let build_classes = classes[1].assign(&grouping.by_side(sides[1]), &mut Vec::new(), context)?;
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
            partners: None,
        })
    }

    fn check(&self, build: &Build<'_>, grouping: &Grouping<'_>) -> Result<()> {
        if outline(grouping) != self.outline {
            return Err(Error::InvalidArgument(
                "the grouping has changed; give every part the same one, with the same kinds of values and units of time".into(),
            ));
        }
        grouping.check(self.sides[1], build.how.has_right().then_some(build.rows()))
    }

    fn build_class(&self, row: u32) -> u32 {
        self.build_classes.as_ref().map_or(0, |classes| classes[row as usize])
    }

    /// The partner of a probe row with this leader, and the build row if that is a class.
    #[inline]
    fn partner(&self, build: &Build<'_>, leader: &u32) -> (Partner, Option<u32>) {
        match if *leader != NONE && build.how.has_right() { build.members.of(leader) } else { &[] } {
            [] => (Partner::Absent, None),
            &[row] => (Partner::Class(self.build_class(row)), Some(row)),
            _ => (Partner::Leader(*leader), None),
        }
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
        let classes = self.classes[0].assign(&grouping.by_side(probed), &mut fresh, context)?;
        if self.add_fused(build, (keys, classes.as_deref()), grouping, context)? {
            return Ok(fresh);
        }
        let add_chunk = |first: usize, leaders: &[u32]| {
            let mut cells = lock(&self.cells).pop().unwrap_or_default();
            for (row, leader) in (first..).zip(leaders).filter(|(_, leader)| build.yield_of(**leader) > 0) {
                let (partner, only) = self.partner(build, leader);
                let class = classes.as_ref().map_or(0, |classes| classes[row]);
                let cell = cells.entry((class, partner)).or_insert_with(|| self.empty.clone());
                cell.count += 1;
                cell.add(grouping, probed, row);
                if let Some(other) = only {
                    cell.add(grouping, built, other as usize);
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
                    .filter(|_| !context.progress.cancelled())
                    .for_each(|(chunk, leaders)| add_chunk(first + chunk * CHUNK, leaders))
            });
            context.progress.check()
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
        let by_class = |rows: &[u32]| {
            let mut cells: HashMap<u32, Cell> = HashMap::default();
            for &row in rows {
                let cell = cells.entry(self.build_class(row)).or_insert_with(|| self.empty.clone());
                cell.count += 1;
                cell.add(grouping, self.sides[1], row as usize);
            }
            cells
        };
        let mut cells: Vec<_> = std::mem::take(&mut *lock(&self.cells)).into_iter().flatten().collect();
        context.pool.run(|| cells.par_sort_unstable_by_key(|((_, partner), _)| *partner));
        let mut groups: HashMap<[u32; 2], Cell> = HashMap::default();
        for cells in cells.chunk_by(|a, b| a.0.1 == b.0.1) {
            let alone = |class: u32| HashMap::from_iter([(class, Cell { count: 1, ..self.empty.clone() })]);
            let others = match cells[0].0.1 {
                Partner::Class(class) => alone(class),
                Partner::Absent => alone(absent[1]),
                Partner::Leader(leader) => by_class(build.members.of(&leader)),
            };
            for ((class, _), cell) in cells {
                context.progress.check()?;
                for (&other, rows) in &others {
                    groups.entry([*class, other]).or_insert_with(|| self.empty.clone()).add_pairs(cell, rows);
                }
            }
        }
        for (class, rows) in by_class(&build.unmatched()) {
            groups.entry([absent[0], class]).or_insert_with(|| self.empty.clone()).merge(&rows);
        }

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
