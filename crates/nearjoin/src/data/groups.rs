//! Groups of rows, for a join in which only rows of one group match.

use std::borrow::Cow;

use super::rows::Rows;
use super::stored::{owned, pick};

/// The group of each row of one side.
pub struct RowGroups<'a> {
    pub numbers: Cow<'a, [u32]>,
    pub sizes: GroupSizes,
}

/// What holds for the groups of both sides together.
#[derive(Clone, Copy)]
pub struct GroupSizes {
    /// Every group's number fits so many bits.
    pub bits: u32,
    /// The share of all pairs that lie within a group.
    pub share: f64,
    /// No group has more right rows.
    pub largest: usize,
}

impl GroupSizes {
    /// Those of a join without groups.
    pub const ONE: Self = Self { bits: 0, share: 1.0, largest: usize::MAX };

    /// The same for other right rows, which the groups have in like shares.
    pub fn unbounded(self) -> Self {
        Self { largest: usize::MAX, ..self }
    }

    /// From the left and the right rows of each group that has both, the number of all groups, and the rows of each side.
    pub fn new(sizes: &[[u32; 2]], count: u32, rows: [usize; 2]) -> Self {
        let pairs: f64 = sizes.iter().map(|&[left, right]| f64::from(left) * f64::from(right)).sum();
        Self {
            bits: u32::BITS - count.leading_zeros(),
            share: pairs / (rows[0] as f64 * rows[1] as f64).max(1.0),
            largest: sizes.iter().map(|sizes| sizes[1] as usize).max().unwrap_or(1),
        }
    }
}

impl RowGroups<'_> {
    /// For two sides whose rows have these numbers, none of which is large.
    pub fn of_numbers(numbers: [Vec<u32>; 2]) -> [RowGroups<'static>; 2] {
        let count = numbers.iter().flatten().max().map_or(0, |last| last + 1);
        let mut sizes = vec![[0; 2]; count as usize];
        for (side, own) in numbers.iter().enumerate() {
            own.iter().for_each(|&number| sizes[number as usize][side] += 1);
        }
        let sizes = GroupSizes::new(&sizes, count, numbers.each_ref().map(Vec::len));
        numbers.map(|own| RowGroups { numbers: own.into(), sizes })
    }

    pub fn view(&self) -> RowGroups<'_> {
        RowGroups { numbers: Cow::Borrowed(&self.numbers), sizes: self.sizes }
    }

    pub fn part(&self, rows: &Rows) -> RowGroups<'_> {
        RowGroups { numbers: pick(&self.numbers, rows, 1), sizes: self.sizes }
    }

    pub fn into_owned(self) -> RowGroups<'static> {
        RowGroups { numbers: owned(self.numbers), sizes: self.sizes }
    }
}
