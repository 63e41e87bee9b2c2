//! From cells to groups, and from those to the result.

use foldhash::HashMap;

use super::cell::measured;
use super::grouping::{Aggregate, Grouping, Groups};
use super::room::Litter;
use super::{Aggregator, Cell, Partner};
use crate::data::Column;
use crate::equi::held::{Held, Tables};
use crate::equi::lookup::NONE;
use crate::equi::probe::Build;
use crate::equi::sort::sort;
use crate::runtime::{Context, Error, Result, Side, Stats, lock};

impl Aggregator {
    fn group(&mut self, classes: [u32; 2], context: Context<'_>) -> Result<&mut Cell> {
        context.progress.check().and_then(|()| self.check_room(context))?;
        Ok(self.groups.entry(classes).or_insert_with(|| self.empty.clone()))
    }

    /// Empties the cells into the groups.
    pub(super) fn settle(
        &mut self,
        build: &Build<'_>,
        grouping: &Grouping<'_>,
        context: Context<'_>,
    ) -> Result<()> {
        let all = std::mem::take(&mut *lock(&self.cells));
        let mut cells: Vec<_> =
            all.iter().flat_map(|cells| cells.iter()).map(|(key, cell)| (*key, cell)).collect();
        context.pool.run(|| sort(&mut cells, |((_, partner), _)| *partner, context.progress))?;
        let one = Cell { count: 1, ..self.empty.clone() };
        for cells in cells.chunk_by(|a, b| a.0.1 == b.0.1) {
            let mut others: Litter<HashMap<u32, Cell>> = Litter::default();
            match cells[0].0.1 {
                Partner::Class(class) => drop(others.insert(class, one.clone())),
                Partner::Absent => drop(others.insert(NONE, one.clone())),
                Partner::Leader(leader) => {
                    for &row in build.members().of(&leader) {
                        context.progress.check()?;
                        let cell = others.entry(self.build_class(row)).or_insert_with(|| self.empty.clone());
                        cell.count += 1;
                        cell.add(grouping, self.sides[1], row as usize);
                    }
                }
            }
            for ((class, _), cell) in cells {
                for (&other, rows) in others.iter() {
                    self.group([*class, other], context)?.add_pairs(cell, rows);
                }
            }
        }
        Ok(())
    }

    /// Adds rows of the probe side, 0, or of the build side, 1, that the result has without a row of the other.
    pub(super) fn add_alone(
        &mut self,
        side: usize,
        rows: impl Iterator<Item = usize>,
        classes: Option<&[u32]>,
        grouping: &Grouping<'_>,
        context: Context<'_>,
    ) -> Result<()> {
        let (mut key, input) = ([NONE; 2], self.sides[side]);
        for row in rows {
            key[side] = classes.map_or(0, |classes| classes[row]);
            let cell = self.group(key, context)?;
            cell.count += 1;
            cell.add(grouping, input, row);
        }
        Ok(())
    }

    fn add_unmatched(
        &mut self,
        held: &Held<'_>,
        grouping: &Grouping<'_>,
        context: Context<'_>,
    ) -> Result<()> {
        let mut rows = held.unmatched().map(|row| row as usize).peekable();
        let blocks = match &held.tables {
            Tables::Whole(build) => {
                self.settle(build, grouping, context)?;
                let classes = self.build_classes.take();
                return self.add_alone(1, rows, classes.as_deref(), grouping, context);
            }
            Tables::Blocks(blocks) => blocks,
        };
        for span in blocks.spans().filter(|_| held.how.keeps_right()) {
            let block = grouping.slice(self.sides[1], span.clone());
            self.classify(&block, span.start, context)?;
            let own = std::iter::from_fn(|| rows.next_if(|&row| row < span.end)).map(|row| row - span.start);
            let classes = self.build_classes.take();
            self.add_alone(1, own, classes.as_deref(), &block, context)?;
        }
        Ok(())
    }

    /// The groups, without their report.
    pub fn finish(
        mut self,
        held: &Held<'_>,
        grouping: &Grouping<'_>,
        context: Context<'_>,
    ) -> Result<Groups> {
        self.check(held, grouping)?;
        self.add_unmatched(held, grouping, context)?;
        // Only now is it known whether some row has the nulls of an absent one.
        let absent = [0, 1].map(|side| self.classes[side].absent(grouping.by_side(self.sides[side]).len()));
        let halves: Vec<_> = self.groups.keys().filter(|classes| classes.contains(&NONE)).copied().collect();
        for classes in halves {
            let cell = self.groups.remove(&classes).expect("it was listed");
            self.group(
                [0, 1].map(|side| if classes[side] == NONE { absent[side] } else { classes[side] }),
                context,
            )?
            .merge(&cell);
        }

        let firsts = |classes: &[u32; 2]| {
            let [probed, built] =
                [0, 1].map(|side| self.classes[side].firsts[classes[side] as usize].unwrap_or(u64::MAX));
            if self.sides[0] == Side::Left { [probed, built] } else { [built, probed] }
        };
        let going = || !context.progress.cancelled();
        let mut groups: Vec<_> = self
            .groups
            .iter()
            .take_while(|_| going())
            .map(|(classes, cell)| (firsts(classes), cell))
            .collect();
        context.pool.run(|| sort(&mut groups, |(firsts, _)| *firsts, context.progress))?;
        let cells = || groups.iter().take_while(|_| going()).map(|(_, cell)| cell);
        let measure = |(measure, &(aggregate, ..)): (usize, &(Aggregate, Side, Column<'_>))| {
            let tallies = cells().map(|cell| &cell.tallies[measure]);
            measured(aggregate, self.kinds[measure], tallies).ok_or(Error::Overflow { measure })
        };
        let rows = |side: usize| {
            groups.iter().map(|(firsts, _)| Some(firsts[side]).filter(|&row| row != u64::MAX)).collect()
        };
        let groups = Groups {
            left: rows(0),
            right: rows(1),
            counts: cells().map(|cell| cell.count).collect(),
            measures: grouping.measures.iter().enumerate().map(measure).collect::<Result<_>>()?,
            stats: Stats::default(),
        };
        context.progress.check().map(|()| groups)
    }
}
