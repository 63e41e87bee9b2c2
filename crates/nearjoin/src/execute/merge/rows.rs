//! From the matches of each left row, in order, to the rows that a kind of join gives.

use std::io;
use std::iter::{Peekable, StepBy};
use std::ops::Range;

use fixedbitset::FixedBitSet;

use crate::data::{Batch, BatchSink, Columns, How, Shard, batch_pairs};
use crate::execute::request::Request;
use crate::runtime::{Budget, Error, Recorder, Result, Tune};

pub struct RowWriter<'a> {
    how: How,
    /// The left rows that have been neither seen nor passed. One that is skipped as invalid is a row without a match.
    unseen: Peekable<StepBy<Range<usize>>>,
    /// The rows that stand for a missing one, on each side.
    absent: [u32; 2],
    /// The right rows that have a match, if the others are kept. Otherwise empty.
    matched: FixedBitSet,
    /// The next batch, and the length at which it goes.
    columns: Columns,
    most: usize,
    delivered: u64,
    sink: BatchSink<'a>,
}

impl<'a> RowWriter<'a> {
    pub fn new(request: &Request<'_>, sink: BatchSink<'a>) -> Self {
        let Shard { index, count } = request.shard.unwrap_or(Shard { index: 0, count: 1 });
        let (how, options) = (request.how, &request.options);
        let hinted = Tune::parse(&options.hints, &Recorder::new()).batch;
        Self {
            how,
            unseen: (index..request.left.rows()).step_by(count.max(1)).peekable(),
            absent: [request.left.rows() as u32, request.absent()],
            matched: FixedBitSet::with_capacity(if how.keeps_right() {
                request.absent() as usize
            } else {
                0
            }),
            columns: Columns::new(true, request.distances && how.has_right()),
            most: hinted.unwrap_or(batch_pairs(&Budget::new(options.memory)) / 4) as usize,
            delivered: 0,
            sink,
        }
    }

    /// Takes all the matches of a row. Earlier rows that it has not been given have none.
    pub fn push(&mut self, row: u32, rights: &[u32], distances: &[f64]) -> io::Result<()> {
        self.pass_to(row as usize)?;
        self.unseen.next();
        if self.how.keeps_right() {
            rights.iter().for_each(|&right| self.matched.insert(right as usize));
        }
        self.write(row, rights, distances)
    }

    /// The same for several rows. No row's pairs may span two batches.
    pub fn take(&mut self, batch: Batch<'_>) -> io::Result<()> {
        if self.how == How::Inner {
            self.delivered += batch.left.len() as u64;
            return (self.sink)(batch);
        }
        batch.lists().try_for_each(|(row, rights, distances)| self.push(row, rights, distances))?;
        self.flush()
    }

    /// Returns the number of rows in all.
    pub fn finish(mut self) -> Result<u64> {
        let end = if self.how.keeps_left() { usize::MAX } else { 0 };
        self.pass_to(end)
            .and_then(|()| self.write_unmatched())
            .and_then(|()| self.flush())
            .map(|()| self.delivered)
            .map_err(Error::Sink)
    }

    fn write_unmatched(&mut self) -> io::Result<()> {
        let matched = std::mem::take(&mut self.matched);
        matched.zeroes().try_for_each(|row| self.write(self.absent[0], &[row as u32], &[]))
    }

    fn pass_to(&mut self, row: usize) -> io::Result<()> {
        while let Some(unmatched) = self.unseen.next_if(|&next| next < row) {
            self.write(unmatched as u32, &[], &[])?;
        }
        Ok(())
    }

    fn write(&mut self, row: u32, rights: &[u32], distances: &[f64]) -> io::Result<()> {
        let lines = self.how.lines(rights.len());
        let Columns { left, right, distances: measured, .. } = &mut self.columns;
        let left = left.get_or_insert_default();
        left.resize(left.len() + lines, row);
        if self.how.has_right() {
            right.extend_from_slice(rights);
            right.resize(left.len(), self.absent[1]);
        }
        if let Some(measured) = measured {
            measured.extend_from_slice(distances);
            measured.resize(left.len(), f64::INFINITY);
        }
        if left.len() >= self.most { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        let batch = self.columns.batch();
        if !batch.left.is_empty() {
            self.delivered += batch.left.len() as u64;
            (self.sink)(batch)?;
        }
        self.columns.clear();
        Ok(())
    }
}
