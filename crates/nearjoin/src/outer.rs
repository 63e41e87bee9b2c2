//! From the pairs of an inner join, in the order of their left rows, to the rows of a left, semi or anti join.

use std::io;
use std::iter::Peekable;

use crate::join::Request;
use crate::parts::Shard;
use crate::{Batch, Error, How, Result};

/// A long stretch of unmatched rows goes in batches of this many.
const GAP_ROWS: usize = 1 << 16;

pub struct Outer<'a> {
    how: How,
    /// The left rows that have not been seen or passed, or `None` until the valid ones are known.
    rows: Option<Peekable<Box<dyn Iterator<Item = u32> + 'a>>>,
    absent: u32,
    left: Vec<u32>,
    right: Vec<u32>,
    distances: Option<Vec<f64>>,
    delivered: u64,
    sink: &'a mut dyn FnMut(Batch<'_>) -> io::Result<()>,
}

impl<'a> Outer<'a> {
    /// A left row that is skipped as invalid is a row without a match.
    pub fn new(
        request: &Request<'_>,
        distances: bool,
        sink: &'a mut dyn FnMut(Batch<'_>) -> io::Result<()>,
    ) -> Self {
        let Shard { index, count } = request.shard.unwrap_or(Shard { index: 0, count: 1 });
        let rows = (index..request.left.rows()).step_by(count.max(1)).map(|row| row as u32);
        let mut outer = Self::of_valid_rows(request, distances, sink);
        outer.list(|| rows);
        outer
    }

    /// Leaves such rows out, once [`list`](Self::list) has named the others.
    pub fn of_valid_rows(
        request: &Request<'_>,
        distances: bool,
        sink: &'a mut dyn FnMut(Batch<'_>) -> io::Result<()>,
    ) -> Self {
        Self {
            how: request.how,
            rows: None,
            absent: request.right_shape()[0] as u32,
            left: Vec::new(),
            right: Vec::new(),
            distances: (distances && request.how.has_right()).then(Vec::new),
            delivered: 0,
            sink,
        }
    }

    /// Names the left rows, unless they are known.
    pub fn list<I: Iterator<Item = u32> + 'a>(&mut self, rows: impl FnOnce() -> I) {
        self.rows.get_or_insert_with(|| (Box::new(rows()) as Box<dyn Iterator<Item = u32>>).peekable());
    }

    /// No row's pairs may span two batches.
    pub fn take(&mut self, batch: Batch<'_>) -> io::Result<()> {
        if self.how == How::Inner {
            self.delivered += batch.left.len() as u64;
            return (self.sink)(batch);
        }
        let mut start = 0;
        for run in batch.left.chunk_by(|a, b| a == b) {
            self.pass_to(run[0])?;
            let pairs = start..start + run.len();
            start = pairs.end;
            self.rows.as_mut().and_then(Iterator::next);
            match self.how {
                How::Semi => self.left.push(run[0]),
                How::Left => {
                    self.left.extend_from_slice(run);
                    self.right.extend_from_slice(&batch.right[pairs.clone()]);
                    self.distances
                        .iter_mut()
                        .zip(batch.distance)
                        .for_each(|(own, all)| own.extend_from_slice(&all[pairs.clone()]));
                }
                _ => {}
            }
        }
        self.flush()
    }

    /// Returns the number of rows in all.
    pub fn finish(mut self) -> Result<u64> {
        if self.how != How::Inner {
            self.pass_to(u32::MAX).map_err(Error::Sink)?;
        }
        self.flush().map(|()| self.delivered).map_err(Error::Sink)
    }

    /// Goes past the rows before this one, which have no match.
    fn pass_to(&mut self, row: u32) -> io::Result<()> {
        while let Some(unmatched) = self.rows.as_mut().and_then(|rows| rows.next_if(|&next| next < row)) {
            if self.how != How::Semi {
                self.left.push(unmatched);
            }
            if self.how == How::Left {
                self.right.push(self.absent);
                self.distances.iter_mut().for_each(|distances| distances.push(f64::INFINITY));
            }
            if self.left.len().is_multiple_of(GAP_ROWS) {
                self.flush()?;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        if !self.left.is_empty() {
            self.delivered += self.left.len() as u64;
            (self.sink)(Batch { left: &self.left, right: &self.right, distance: self.distances.as_deref() })?;
        }
        self.left.clear();
        self.right.clear();
        self.distances.iter_mut().for_each(Vec::clear);
        Ok(())
    }
}
