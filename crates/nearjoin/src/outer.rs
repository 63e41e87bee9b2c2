//! From the pairs of an inner join, in the order of their left rows, to the rows of a left, semi or anti join.

use std::io;

use crate::prepare::Rows;
use crate::{Batch, How};

/// A long stretch of unmatched rows goes in batches of this many.
const GAP_ROWS: usize = 1 << 16;

pub struct Outer<'a> {
    how: How,
    /// The left rows that take part, and how many of them have been seen or passed.
    rows: &'a Rows,
    passed: usize,
    absent: u32,
    left: Vec<u32>,
    right: Vec<u32>,
    distances: Option<Vec<f64>>,
    delivered: u64,
    sink: &'a mut dyn FnMut(Batch<'_>) -> io::Result<()>,
}

impl<'a> Outer<'a> {
    pub fn new(
        (how, distances): (How, bool),
        rows: &'a Rows,
        absent: u32,
        sink: &'a mut dyn FnMut(Batch<'_>) -> io::Result<()>,
    ) -> Self {
        let distances = (distances && how.has_right()).then(Vec::new);
        Self {
            how,
            rows,
            passed: 0,
            absent,
            left: Vec::new(),
            right: Vec::new(),
            distances,
            delivered: 0,
            sink,
        }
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
            (self.passed, start) = (self.passed + 1, pairs.end);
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
    pub fn finish(mut self) -> io::Result<u64> {
        if self.how != How::Inner {
            self.pass_to(u32::MAX)?;
        }
        self.flush().map(|()| self.delivered)
    }

    /// Goes past the rows before this one, which have no match.
    fn pass_to(&mut self, row: u32) -> io::Result<()> {
        while self.passed < self.rows.len() && self.rows.get(self.passed) < row {
            if self.how != How::Semi {
                self.left.push(self.rows.get(self.passed));
            }
            if self.how == How::Left {
                self.right.push(self.absent);
                self.distances.iter_mut().for_each(|distances| distances.push(f64::INFINITY));
            }
            self.passed += 1;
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
