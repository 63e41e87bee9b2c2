//! From each probe row's leader to the rows of the result.

use std::mem::MaybeUninit;
use std::ops::Range;

use rayon::prelude::*;

use super::lookup::{CHUNK, NONE};
use super::probe::{Build, Probed};
use crate::backend::{Lists, Slice};
use crate::data::{Batch, BatchSink, Column, Columns, Rows, Target};
use crate::runtime::{Context, Progress, Result};

/// The lists of a slice. A join that keeps only left rows lists each as itself.
struct Expansion<'a, 'k> {
    build: &'a Build<'k>,
    leaders: Vec<u32>,
    first: usize,
    context: Context<'a>,
}

impl Lists for Expansion<'_, '_> {
    /// The work is cut by pairs and not by rows, so that one crowded key keeps all threads busy.
    fn write(
        &self,
        offsets: &[u64],
        rows: Range<usize>,
        target: Target<'_>,
        progress: Progress<'_>,
    ) -> Result<()> {
        let (build, absent) = (self.build, self.build.rows() as u32);
        let fill = |(chunk, mut rest): (usize, &mut [MaybeUninit<u32>])| {
            let at = offsets[rows.start] + (chunk * 8 * CHUNK) as u64;
            let start = offsets.partition_point(|&offset| offset <= at) - 1;
            let mut skipped = (at - offsets[start]) as usize;
            for (row, leader) in self
                .leaders
                .iter()
                .enumerate()
                .skip(start)
                .filter(|&(row, _)| offsets[row + 1] > offsets[row])
            {
                let own = (self.first + row) as u32;
                let list = match *leader {
                    _ if !build.how.has_right() => std::slice::from_ref(&own),
                    NONE => std::slice::from_ref(&absent),
                    _ => &build.members().of(leader)[std::mem::take(&mut skipped)..],
                };
                let run = rest.split_off_mut(..list.len().min(rest.len())).unwrap_or_default();
                run.iter_mut().zip(list).for_each(|(slot, &row)| *slot = MaybeUninit::new(row));
                if rest.is_empty() {
                    break;
                }
            }
            progress.check()
        };
        self.context.pool.run(|| target.right.par_chunks_mut(8 * CHUNK).enumerate().try_for_each(fill))
    }
}

impl Build<'_> {
    fn slice<'s>(&'s self, probed: Probed<'s>, context: Context<'s>) -> Result<Slice<'s>> {
        let rows = probed.probes.rows.clone();
        let leaders = self.leaders(probed, context)?;
        let mut offsets = vec![0; leaders.len() + 1];
        context.pool.run(|| {
            let sum = |(offsets, leaders): (&mut [u64], &[u32])| {
                offsets.iter_mut().zip(leaders).fold(0, |before, (offset, &leader)| {
                    *offset = before + self.yield_of(leader) as u64;
                    *offset
                })
            };
            let mut sums: Vec<u64> =
                offsets[1..].par_chunks_mut(CHUNK).zip(leaders.par_chunks(CHUNK)).map(sum).collect();
            sums.iter_mut().fold(0, |before, sum| before + std::mem::replace(sum, before));
            offsets[1..]
                .par_chunks_mut(CHUNK)
                .zip(sums)
                .for_each(|(offsets, before)| offsets.iter_mut().for_each(|offset| *offset += before));
        });
        let (span, pairs) = (rows.start as u32..rows.end as u32, offsets[leaders.len()]);
        let lists = Some(Box::new(Expansion { build: self, leaders, first: rows.start, context }) as _);
        Ok(Slice { span, pairs, records: 0, offsets, lists })
    }

    /// About how many rows these probe rows give the result, from short runs of them.
    pub fn estimate(&self, keys: &[Column<'_>], context: Context<'_>) -> Result<u64> {
        const RUNS: usize = 16;
        const RUN: usize = 256;
        if let Some(estimate) = context.tune.estimate {
            return Ok(estimate);
        }
        let rows = keys[0].rows();
        let starts = Rows::Span(0..rows.div_ceil(RUN) as u32)
            .sample(RUNS, 8)
            .into_iter()
            .map(|run| run as usize * RUN);
        let runs: Vec<_> = starts.map(|start| start..rows.min(start + RUN)).collect();
        let sampled = runs.iter().map(Range::len).sum::<usize>();
        let leaders = self.sample(keys, &runs, context)?;
        let found = leaders.into_iter().map(|leader| self.yield_of(leader) as f64).sum::<f64>();
        Ok((found * rows as f64 / sampled.max(1) as f64) as u64)
    }

    /// Appends the rows that these probe rows give a whole result, which is refused if it cannot fit in memory.
    pub fn collect(&self, keys: &[Column<'_>], columns: &mut Columns, context: Context<'_>) -> Result<()> {
        let rows = keys[0].rows();
        // Against distinct keys, few rows give too small a result to be worth a sample.
        let is_small = rows <= 1 << 19
            && self.members().are_leaders()
            && context.tune.estimate.or(context.tune.batch).is_none();
        let mut expected = if is_small {
            rows as u64
        } else {
            context.recorder.time("estimate", || self.estimate(keys, context))?
        };
        if columns.admit(expected).is_err() {
            // One crowded key can mislead a sample, and a count is quick.
            expected = self.count(keys, context.during(0.0, 0.0))?;
            columns.admit(expected)?;
        }
        self.for_each(keys, context, |probed| {
            let so_far = columns.right.len() as u64;
            let guess = if probed.probes.rows.len() == rows { 0 } else { expected.max(so_far) / 4 * 5 };
            if let Some(count) = self.plain_pairs(&probed) {
                // SAFETY: `write` fills both columns.
                return unsafe {
                    columns.append(count, guess, |left, Target { right, .. }| {
                        self.fetch(probed, context, |found| found.write(left, right, context)).map(drop)
                    })
                };
            }
            let slice = self.slice(probed, context)?;
            slice.append_to(columns, 0..slice.span.len(), guess, context.during(0.0, 0.0))
        })
    }

    /// Hands `sink` the rows that these probe rows give the result, and returns their number.
    pub fn stream(&self, keys: &[Column<'_>], context: Context<'_>, sink: BatchSink<'_>) -> Result<u64> {
        let (mut columns, mut pairs) = (Columns::new(self.how.has_right(), false), 0);
        let sink = &mut |batch: Batch<'_>| {
            sink(if self.how.has_right() {
                batch
            } else {
                Batch { left: batch.right, right: &[], distance: None }
            })
        };
        self.for_each(keys, context, |probed| {
            let slice = self.slice(probed, context)?;
            pairs += slice.pairs;
            slice.stream(&mut columns, context.during(0.0, 0.0), sink)
        })?;
        Ok(pairs)
    }
}
