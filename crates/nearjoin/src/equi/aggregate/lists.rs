//! One measure of many lists of rows, such as the matches of each left row in a range join.

use rayon::prelude::*;

use super::cell::{Kind, Tally, measured, number};
use super::cuda::CardMeasure;
use super::grouping::{Aggregate, Measured};
use crate::backend::DeviceLists;
use crate::data::Column;
use crate::runtime::{Error, Result};

/// The lists in one parallel task.
const LISTS: usize = 256;

pub struct Totals<'a> {
    aggregate: Aggregate,
    column: Column<'a>,
    /// Its place among the measures.
    measure: usize,
    /// One for each list. It is `None` until that is taken.
    pub values: Measured,
    on_device: Option<CardMeasure>,
}

impl<'a> Totals<'a> {
    /// What it takes for each list.
    pub const BYTES: u64 = size_of::<Option<f64>>() as u64;

    pub fn new(aggregate: Aggregate, column: Column<'a>, measure: usize, lists: usize) -> Result<Self> {
        aggregate.check(&column)?;
        let values = match if aggregate == Aggregate::Mean { Kind::Float } else { Kind::of(&column) } {
            Kind::Unsigned => Measured::Unsigned(vec![None; lists]),
            Kind::Signed => Measured::Signed(vec![None; lists]),
            Kind::Float => Measured::Float(vec![None; lists]),
        };
        Ok(Self { aggregate, column, measure, values, on_device: None })
    }

    /// Has a device measure its own lists, whose numbers count from `first`. The column has so many `rows`.
    pub fn take_on_device(&mut self, first: usize, lists: &DeviceLists<'_>, rows: usize) -> Result<()> {
        let own = match self.on_device.take().filter(|own| own.is_beside(lists)) {
            Some(own) => own,
            None => CardMeasure::new(self.aggregate, &self.column, rows, lists)?,
        };
        let found = self.on_device.insert(own).of(lists)?.ok_or(Error::Overflow { measure: self.measure })?;
        fn fill<T: bytemuck::Pod + Send>(
            slots: &mut [Option<T>],
            found: impl IndexedParallelIterator<Item = Option<u64>>,
        ) {
            found.zip(slots).for_each(|(bits, slot)| *slot = bits.map(bytemuck::cast));
        }
        match &mut self.values {
            Measured::Unsigned(all) => fill(&mut all[first..], found),
            Measured::Signed(all) => fill(&mut all[first..], found),
            Measured::Float(all) => fill(&mut all[first..], found),
        }
        Ok(())
    }

    /// Measures the lists that have some numbers.
    pub fn take<'l>(
        &mut self,
        numbers: std::ops::Range<u32>,
        list: impl Fn(u32) -> &'l [u32] + Sync,
    ) -> Result<()> {
        let Self { aggregate, ref column, measure, .. } = *self;
        let tally = |own: u32| {
            let mut tally = Tally::new(aggregate);
            list(own).iter().for_each(|&row| column.prefetch(row as usize));
            list(own).iter().for_each(|&row| tally.add(number(column, row as usize)));
            tally
        };
        let chunk = |first: u32| {
            let tallies = Vec::from_iter((first..numbers.end).take(LISTS).map(tally));
            measured(aggregate, Kind::of(column), tallies.iter()).map(|values| (first as usize, values))
        };
        let chunks: Option<Vec<_>> = numbers.clone().into_par_iter().step_by(LISTS).map(chunk).collect();
        for (first, values) in chunks.ok_or(Error::Overflow { measure })? {
            match (&mut self.values, values) {
                (Measured::Unsigned(all), Measured::Unsigned(own)) => {
                    all[first..][..own.len()].copy_from_slice(&own)
                }
                (Measured::Signed(all), Measured::Signed(own)) => {
                    all[first..][..own.len()].copy_from_slice(&own)
                }
                (Measured::Float(all), Measured::Float(own)) => {
                    all[first..][..own.len()].copy_from_slice(&own)
                }
                _ => unreachable!("a measure has one type"),
            }
        }
        Ok(())
    }
}
