//! A right side whose table would not fit in memory.
//!
//! A *sweep* builds a table on each block of its rows in turn, and probes a stretch of left rows against it. Bitmaps note
//! the rows of both sides that have matched. Counts and groups simply add up. Pairs are gathered and sorted, so for them a
//! stretch is shortened until its pairs fit, or until it is one row, whose pairs come in order.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use fixedbitset::FixedBitSet;

use super::encode::Encoder;
use super::lookup::NONE;
use super::plan::Plan;
use super::probe::Build;
use super::sort::sort;
use crate::data::{Column, Columns, How, Target, batch_pairs, slice};
use crate::runtime::{Context, Error, Result, lock};

pub struct Blocks<'a> {
    keys: Vec<Column<'a>>,
    how: How,
    encoder: Encoder,
    plan: Arc<Plan>,
    /// The rows in a block, and the most pairs that are gathered.
    rows: usize,
    pairs: usize,
    /// For each right row, if the join keeps those without a match.
    matched: Mutex<FixedBitSet>,
}

/// What a sweep tells its caller of a block, in this order.
pub enum Event<'e> {
    /// Its first row.
    Begin(usize),
    /// The leaders of the stretch's rows from this one on.
    Leaders(usize, &'e [u32]),
    End,
}

/// Takes left rows, and their right rows if the join has any.
type Sink<'s> = dyn FnMut(&[u32], &[u32]) -> Result<()> + 's;

impl<'a> Blocks<'a> {
    pub fn new(
        keys: &[Column<'a>],
        how: How,
        encoder: Encoder,
        plan: Arc<Plan>,
        rows: usize,
        pairs: usize,
    ) -> Self {
        let matched = FixedBitSet::with_capacity(if how.keeps_right() { keys[0].rows() } else { 0 }).into();
        Self { keys: keys.to_vec(), how, encoder, plan, rows, pairs, matched }
    }

    pub fn spans(&self) -> impl Iterator<Item = Range<usize>> {
        spans(self.keys[0].rows(), self.rows)
    }

    /// Returns the left rows that the result has without a right row, ascending. `visit` hears of all other matches, and may
    /// end the sweep early with `false`, which makes the list worthless.
    pub fn sweep(
        &self,
        left: &[Column<'_>],
        context: Context<'_>,
        mut visit: impl FnMut(&Build<'_>, Event<'_>) -> Result<bool>,
    ) -> Result<Box<dyn Iterator<Item = usize>>> {
        let (rows, how, all) = (left[0].rows(), self.how, self.keys[0].rows() as f64);
        let (mut matched, mut going) = (FixedBitSet::with_capacity(rows), true);
        let inner = if how.keeps_right() { How::Right } else { How::Inner };
        for span in self.spans() {
            let context = context.during(span.start as f64 / all, span.end as f64 / all);
            let build = Build::new(
                &slice(&self.keys, span.clone()),
                inner,
                self.encoder,
                self.plan.clone(),
                context,
            )?;
            let mut tell = |event: Event<'_>| -> Result<()> {
                going = going && (!how.has_right() || visit(&build, event)?);
                Ok(())
            };
            tell(Event::Begin(span.start))?;
            build.for_each(left, context, |probed| {
                let (first, leaders) = (probed.probes.rows.start, build.leaders(probed, context)?);
                (first..)
                    .zip(&leaders)
                    .filter(|(_, leader)| **leader != NONE)
                    .for_each(|(row, _)| matched.insert(row));
                tell(Event::Leaders(first, &leaders))
            })?;
            tell(Event::End)?;
            if how.keeps_right() {
                let mut unmatched = build.unmatched().into_iter().peekable();
                let found = (0..span.len()).filter(|&row| unmatched.next_if_eq(&(row as u32)).is_none());
                lock(&self.matched).extend(found.map(|row| span.start + row));
            }
            if !going {
                break;
            }
        }
        let rows = if how.keeps_left() || how == How::Semi { rows } else { 0 };
        Ok(Box::new((0..rows).filter(move |&row| matched[row] == (how == How::Semi))))
    }

    pub fn count(&self, left: &[Column<'_>], context: Context<'_>) -> Result<u64> {
        let mut total = 0;
        // A stretch's bitmap takes the room of the pairs.
        for (rows, context) in stretches(left[0].rows(), self.pairs.saturating_mul(64), context) {
            let alone = self.sweep(&slice(left, rows), context, |build, event| {
                if let Event::Leaders(_, leaders) = event {
                    total += build.yields(leaders, context);
                }
                Ok(true)
            })?;
            total += alone.count() as u64;
        }
        Ok(total)
    }

    /// Hands `sink` the rows that these left rows give the result, in order, and returns their number.
    pub fn stream(&self, left: &[Column<'_>], context: Context<'_>, sink: &mut Sink<'_>) -> Result<u64> {
        let (rows, absent) = (left[0].rows(), self.keys[0].rows() as u64);
        let (mut start, mut length, mut total, mut pairs) = (0, self.pairs, 0, Vec::<u64>::new());
        let mut deliver = |pairs: &mut Vec<u64>| {
            context.stage("order", || sort(pairs, |&pair| pair, context.progress))?;
            for pairs in pairs.chunks(batch_pairs(context.budget) as usize) {
                let half = |shift: u32| pairs.iter().map(|pair| (pair >> shift) as u32).collect::<Vec<_>>();
                context.progress.check()?;
                sink(&half(32), &if self.how.has_right() { half(0) } else { Vec::new() })?;
            }
            total += pairs.len() as u64;
            pairs.clear();
            Ok::<_, Error>(())
        };
        while start < rows {
            let stretch = start..rows.min(start.saturating_add(length));
            let (mut block, mut wanted) = (0, 0);
            let quiet = context.during(0.0, 0.0);
            let keys = slice(left, stretch.clone());
            let alone = self.sweep(&keys, quiet, |build, event| {
                match event {
                    Event::Begin(first) => block = first as u64,
                    Event::Leaders(first, leaders) => {
                        wanted += build.yields(leaders, context) as usize;
                        if wanted > self.pairs && stretch.len() > 1 {
                            return Ok(false);
                        }
                        for (row, leader) in
                            ((start + first) as u64..).zip(leaders).filter(|(_, leader)| **leader != NONE)
                        {
                            pairs.extend(
                                build
                                    .members()
                                    .of(leader)
                                    .iter()
                                    .map(|&right| row << 32 | (block + u64::from(right))),
                            );
                        }
                    }
                    Event::End if stretch.len() == 1 => deliver(&mut pairs)?,
                    Event::End => {}
                }
                Ok(true)
            })?;
            let room = self.pairs.saturating_sub(wanted).max(usize::from(stretch.len() == 1));
            pairs.extend(alone.take(room + 1).map(|row| ((start + row) as u64) << 32 | absent));
            if wanted.max(pairs.len()) > self.pairs && stretch.len() > 1 {
                pairs.clear();
                length = stretch.len() / 2;
                continue;
            }
            if wanted.max(pairs.len()) < self.pairs / 4 {
                length = length.saturating_mul(2).min(self.pairs.saturating_mul(8));
            }
            deliver(&mut pairs)?;
            start = stretch.end;
            context.progress.reach(start as f64 / rows as f64);
        }
        Ok(total)
    }

    /// Appends those rows to a whole result. They are counted first, so that too many are refused early.
    pub fn collect(&self, left: &[Column<'_>], columns: &mut Columns, context: Context<'_>) -> Result<()> {
        let part = |from, to| context.during(from, to);
        let size = self.count(left, part(0.0, 0.3))? + self.unmatched().count() as u64;
        columns.expect(size)?;
        let mut append = |rows: &[u32], others: &[u32]| {
            let sources = if self.how.has_right() { [rows, others] } else { [others, rows] };
            // SAFETY: each column that exists has a source of this length.
            unsafe {
                columns.append(rows.len(), size, |left, Target { right, .. }| {
                    for (column, source) in [left, right].into_iter().zip(sources) {
                        column.iter_mut().zip(source).for_each(|(slot, &row)| _ = slot.write(row));
                    }
                    Ok(())
                })
            }
        };
        self.stream(left, part(0.3, 1.0), &mut append).map(drop)
    }

    /// If the join keeps them: the right rows that nothing has matched so far, ascending.
    pub fn unmatched(&self) -> impl Iterator<Item = u32> {
        let matched = lock(&self.matched);
        (0..matched.len() as u32).filter(move |&row| !matched[row as usize])
    }
}

fn spans(rows: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    (0..rows).step_by(most.max(1)).map(move |start| start..rows.min(start.saturating_add(most.max(1))))
}

/// Consecutive runs of at most so many rows, each with its part of the progress.
pub fn stretches(
    rows: usize,
    most: usize,
    context: Context<'_>,
) -> impl Iterator<Item = (Range<usize>, Context<'_>)> {
    let done = move |row: usize| row as f64 / rows as f64;
    spans(rows, most).map(move |span| (span.clone(), context.during(done(span.start), done(span.end))))
}
