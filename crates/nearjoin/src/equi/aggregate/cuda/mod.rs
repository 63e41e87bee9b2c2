//! Measures of lists that lie on a card. The kernel is in `lists.cu`.

use bytemuck::{Pod, Zeroable};
use nearjoin_cuda::{Buffer, Card, Program, Shape};
use rayon::prelude::*;

use super::cell::{Kind, number};
use super::grouping::Aggregate;
use crate::backend::{DeviceLists, address, programs};
use crate::data::{Column, Number, Sum};
use crate::runtime::{Result, host};

/// The digits below a sum's own, for the fraction of a mean, and those above them, for its carries.
const SPARE_DIGITS: [i32; 2] = [4, 3];
/// What became of a list, as in `lists.cu`.
const MEASURED: u8 = 1;
const OVERFLOWED: u8 = 2;

/// `Measure` in `lists.cu`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct MeasureView {
    values: u64,
    valid: u64,
    kind: u32,
    aggregate: u32,
    lowest: i32,
    digits: u32,
}

/// A measured column on a card.
pub struct CardMeasure {
    card: &'static Card,
    view: MeasureView,
    _arrays: (Buffer<u64>, Option<Buffer<u8>>),
}

fn program() -> Program {
    programs::program(include_str!("lists.cu"), &[])
}

impl CardMeasure {
    /// Sends a column of so many rows to the card of some lists.
    pub fn new(
        aggregate: Aggregate,
        column: &Column<'_>,
        rows: usize,
        lists: &DeviceLists<'_>,
    ) -> Result<Self> {
        let (kind, stream) = (Kind::of(column), lists.drain());
        let word = |row: usize| match number(column, row) {
            Some(Number::Integer(value)) if kind != Kind::Float => (value as u64, 1u8),
            value => value.map_or((0, 0), |value| (value.float().to_bits(), 1)),
        };
        let (words, valid): (Vec<u64>, Vec<u8>) =
            (0..rows).into_par_iter().with_min_len(1 << 14).map(word).unzip();
        // The digit of a word's last bit.
        let digit = |word: u64| {
            if kind == Kind::Float {
                ((word >> 52 & 0x7ff).max(1) as i32 + 13) / 32
            } else {
                -Sum::LOWEST_DIGIT
            }
        };
        let digits =
            words.par_iter().with_min_len(1 << 14).filter(|&&word| word != 0).map(|&word| [digit(word); 2]);
        let [low, high] =
            digits.reduce_with(|a, b| [a[0].min(b[0]), a[1].max(b[1])]).unwrap_or([digit(0); 2]);
        let (lowest, end) = (low - SPARE_DIGITS[0], high + 3 + SPARE_DIGITS[1]);
        let arrays = (stream.upload(&words)?, valid.contains(&0).then(|| stream.upload(&valid)).transpose()?);
        let aggregate = match aggregate {
            Aggregate::Sum => 0,
            Aggregate::Mean => 1,
            Aggregate::Min => 2,
            Aggregate::Max => 3,
        };
        let (values, valid, digits) = (arrays.0.at(0), address(&arrays.1), (end - lowest) as u32);
        let view = MeasureView { values, valid, kind: kind as u32, aggregate, lowest, digits };
        Ok(Self { card: stream.card(), view, _arrays: arrays })
    }

    pub fn is_beside(&self, lists: &DeviceLists<'_>) -> bool {
        std::ptr::eq(self.card, lists.drain().card())
    }

    /// The bits of each list's measure, unless it has only nulls. `None` if a sum overflows.
    pub fn of(
        &self,
        lists: &DeviceLists<'_>,
    ) -> Result<Option<impl IndexedParallelIterator<Item = Option<u64>> + use<>>> {
        let (stream, offsets) = (lists.drain(), lists.offsets().expect("they are of a range join"));
        let (kernel, count) = (self.card.module(&program())?.kernel("measure_lists")?, offsets.len() - 1);
        let (results, outcomes) = (stream.allocate::<u64>(count)?, stream.allocate::<u8>(count)?);
        stream.launch(
            kernel,
            Shape::covering(count),
            &[&self.view, &lists.right, offsets, &(count as u32), &results, &outcomes],
        )?;
        let (results, outcomes) =
            (stream.fetch_into(&results, host::roomy(count))?, stream.fetch_into(&outcomes, Vec::new())?);
        let fits = !outcomes.contains(&OVERFLOWED);
        let each = (results, outcomes).into_par_iter().with_min_len(1 << 14);
        Ok(fits.then(|| each.map(|(bits, outcome)| (outcome == MEASURED).then_some(bits))))
    }
}

#[test]
fn the_kernel_compiles_for_every_architecture() {
    programs::tests::compile(|_| vec![program()]);
}
