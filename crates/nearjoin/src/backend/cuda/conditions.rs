//! The conditions of a join on the card. Its side is `conditions.cuh`.

use bytemuck::{Pod, Zeroable};
use nearjoin_cuda::{Buffer, Result, Stream};

use super::table::CardTable;
use crate::data::{Table, Test};

/// The values are shared with the kernels.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Check {
    Differ,
    Integers,
    Floats,
    Radii,
    /// No pair fails it. The words are the bits of core distances, and a pair's distance counts as at least those.
    Cores,
}

pub struct Condition {
    /// The addresses of each side's words.
    pub words: [u64; 2],
    pub check: Check,
    pub width: u64,
}

/// `Conditions` in `conditions.cuh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct ConditionsView {
    each: u64,
    count: u32,
    are_measured: u32,
}

/// There is at least one. Their words must outlive them.
pub struct Conditions {
    each: Buffer<[u64; 4]>,
    are_measured: bool,
}

impl Conditions {
    pub fn new(stream: &Stream, conditions: &[Condition]) -> Result<Self> {
        let each = conditions.iter().map(|own| [own.words[0], own.words[1], own.check as u64, own.width]);
        let are_measured = conditions.iter().any(|own| own.check == Check::Radii);
        Ok(Self { each: stream.upload(&Vec::from_iter(each))?, are_measured })
    }

    /// Those of a join's left table, if it has any, given both its sides on the card.
    pub fn of(stream: &Stream, left: &Table<'_>, sides: [&CardTable; 2]) -> Result<Option<Self>> {
        let each = Vec::from_iter(left.operands.iter().enumerate().map(|(place, operand)| {
            let (check, width) = match operand.test {
                Test::Differ => (Check::Differ, 0),
                Test::Integers(width) => (Check::Integers, width),
                Test::Floats(width) => (Check::Floats, width.to_bits()),
                Test::Radii => (Check::Radii, 0),
            };
            Condition { words: sides.map(|side| side.operands[place].at(0)), check, width }
        }));
        (!each.is_empty()).then(|| Self::new(stream, &each)).transpose()
    }

    pub fn view(own: &Option<Self>) -> ConditionsView {
        own.as_ref().map_or(ConditionsView::zeroed(), |own| ConditionsView {
            each: own.each.at(0),
            count: own.each.len() as u32,
            are_measured: own.are_measured.into(),
        })
    }
}
