//! Aggregation in the course of the probe, with no pairs listed.
//!
//! A group is a class of probe rows and a class of build rows. A probe row that matches one build row goes straight into
//! its group. Probe rows that match several are gathered by their leader, and meet each class of its rows once, at the end. So the time
//! does not grow with the number of pairs.

mod cell;
mod classes;
mod cuda;
mod finish;
mod fused;
mod grouping;
mod lists;
mod room;

use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use rayon::prelude::*;

use super::blocks::{Event, stretches};
use super::held::{Held, Tables};
use super::lookup::{CHUNK, NONE};
use super::probe::Build;
use crate::data::{Column, Data, TimeUnit, slice};
use crate::runtime::{Context, Error, Result, Side, lock};
use cell::{Kind, Tally, number};
use classes::Classes;
use fused::Partners;
pub use grouping::{Aggregate, Grouping, Groups, Measured};
pub use lists::Totals;
use room::{Litter, check_room};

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
type Cells = Litter<HashMap<(u32, Partner), Cell>>;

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
    /// By the classes of both sides, with [`NONE`] for an absent row. Cells end up here.
    groups: Litter<HashMap<[u32; 2], Cell>>,
    /// Once a device has been asked to aggregate.
    partners: Option<Arc<Partners>>,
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
    pub fn new(held: &Held<'_>, grouping: &Grouping<'_>, probed: Side, context: Context<'_>) -> Result<Self> {
        let sides = [probed, if probed == Side::Left { Side::Right } else { Side::Left }];
        grouping.check(sides[1], held.how.has_right().then_some(held.rows()))?;
        let empty = Cell {
            count: 0,
            tallies: grouping.measures.iter().map(|measure| Tally::new(measure.0)).collect(),
        };
        let kinds = vec![Kind::Unsigned; grouping.measures.len()];
        let mut new = Self {
            sides,
            classes: Default::default(),
            build_classes: None,
            outline: outline(grouping),
            kinds,
            empty,
            cells: Mutex::default(),
            groups: Litter::default(),
            partners: None,
        };
        if let Tables::Whole(_) = held.tables {
            new.classify(grouping, 0, context)?;
        }
        Ok(new)
    }

    /// Turns to the build rows that `grouping` has, whose first has this number.
    fn classify(&mut self, grouping: &Grouping<'_>, first: usize, context: Context<'_>) -> Result<()> {
        self.classes[1].seen = first as u64;
        self.build_classes =
            self.classes[1].assign(&grouping.by_side(self.sides[1]), &mut Vec::new(), context)?;
        Ok(())
    }

    /// About the most that a cell takes, with its share of a map and of the result.
    fn cell_bytes(&self) -> u64 {
        192 + 160 * self.kinds.len() as u64
    }

    fn check_room(&self, context: Context<'_>) -> Result<()> {
        let classes = self.classes[0].bytes + self.classes[1].bytes;
        check_room(
            classes + self.groups.len() as u64 * self.cell_bytes(),
            context.budget.reservable() / 4 * 3,
        )
    }

    fn check(&self, held: &Held<'_>, grouping: &Grouping<'_>) -> Result<()> {
        if outline(grouping) != self.outline {
            return Err(Error::InvalidArgument(
                "the grouping has changed; give every part the same one, with the same kinds of values and units of time".into(),
            ));
        }
        grouping.check(self.sides[1], held.how.has_right().then_some(held.rows()))
    }

    fn build_class(&self, row: u32) -> u32 {
        self.build_classes.as_ref().map_or(0, |classes| classes[row as usize])
    }

    /// The partner of a probe row with this leader, and the build row if that is a class.
    #[inline]
    fn partner(&self, build: &Build<'_>, leader: &u32) -> (Partner, Option<u32>) {
        match if *leader != NONE && build.how.has_right() { build.members().of(leader) } else { &[] } {
            [] => (Partner::Absent, None),
            &[row] => (Partner::Class(self.build_class(row)), Some(row)),
            _ => (Partner::Leader(*leader), None),
        }
    }

    /// Adds some probe rows, and returns those that begin a class.
    pub fn add(
        &mut self,
        held: &Held<'_>,
        keys: &[Column<'_>],
        grouping: &Grouping<'_>,
        context: Context<'_>,
    ) -> Result<Vec<u32>> {
        let (probed, rows, mut fresh) = (self.sides[0], keys[0].rows(), Vec::new());
        self.check(held, grouping).and(grouping.check(probed, Some(rows)))?;
        self.kinds
            .iter_mut()
            .zip(&grouping.measures)
            .for_each(|(kind, measure)| *kind = Kind::of(&measure.2).max(*kind));
        // The classes of a stretch take a sixteenth of the memory.
        for (rows, context) in stretches(rows, (context.budget.total() / 64).min(1 << 31) as usize, context) {
            let (grouping, known) = (grouping.slice(probed, rows.clone()), fresh.len());
            let classes = self.classes[0].assign(&grouping.by_side(probed), &mut fresh, context)?;
            fresh[known..].iter_mut().for_each(|row| *row += rows.start as u32);
            self.add_stretch(held, &slice(keys, rows), classes.as_deref(), &grouping, context)?;
            self.check_room(context)?;
        }
        Ok(fresh)
    }

    fn add_stretch(
        &mut self,
        held: &Held<'_>,
        keys: &[Column<'_>],
        classes: Option<&[u32]>,
        grouping: &Grouping<'_>,
        context: Context<'_>,
    ) -> Result<()> {
        let blocks = match &held.tables {
            Tables::Whole(build) if self.add_fused(build, keys, classes, grouping, context)? => {
                return Ok(());
            }
            Tables::Whole(build) => {
                return build.for_each(keys, context, |probed| {
                    let (first, leaders) = (probed.probes.rows.start, build.leaders(probed, context)?);
                    self.add_leaders(build, first, &leaders, classes, grouping, context)
                });
            }
            Tables::Blocks(blocks) => blocks,
        };
        let mut block = Grouping::new();
        let alone = blocks.sweep(keys, context, |build, event| {
            match event {
                Event::Begin(first) => {
                    block = grouping.slice(self.sides[1], first..first + build.rows());
                    self.classify(&block, first, context)?;
                }
                Event::Leaders(first, leaders) => {
                    self.add_leaders(build, first, leaders, classes, &block, context)?
                }
                Event::End => self.settle(build, &block, context)?,
            }
            Ok(true)
        })?;
        self.add_alone(0, alone, classes, grouping, context)
    }

    /// Adds the probe rows from `first` on, which have these leaders.
    fn add_leaders(
        &mut self,
        build: &Build<'_>,
        first: usize,
        leaders: &[u32],
        classes: Option<&[u32]>,
        grouping: &Grouping<'_>,
        context: Context<'_>,
    ) -> Result<()> {
        // Each row may begin a cell, and cells may take a quarter of the memory.
        let most = (context.budget.free() / 8 / self.cell_bytes()).clamp(256, 1 << 22) as usize;
        for (leaders, first) in leaders.chunks(most).zip((first..).step_by(most)) {
            let add_chunk = |(chunk, leaders): (usize, &[u32])| {
                let mut cells = lock(&self.cells).pop().unwrap_or_default();
                for (row, leader) in
                    (first + chunk * CHUNK..).zip(leaders).filter(|(_, leader)| build.yield_of(**leader) > 0)
                {
                    let (partner, only) = self.partner(build, leader);
                    let class = classes.map_or(0, |classes| classes[row]);
                    let cell = cells.entry((class, partner)).or_insert_with(|| self.empty.clone());
                    cell.count += 1;
                    cell.add(grouping, self.sides[0], row);
                    if let Some(other) = only {
                        cell.add(grouping, self.sides[1], other as usize);
                    }
                }
                lock(&self.cells).push(cells);
                context.progress.check()
            };
            context.pool.run(|| leaders.par_chunks(CHUNK).enumerate().try_for_each(add_chunk))?;
            if lock(&self.cells).iter().map(|cells| cells.len()).sum::<usize>() > most {
                self.settle(build, grouping, context)?;
            }
        }
        Ok(())
    }
}
