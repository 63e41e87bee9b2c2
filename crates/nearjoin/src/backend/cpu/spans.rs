//! The right positions that each left position may meet: those of its group.

use std::ops::Range;

use rayon::prelude::*;

use super::hits::Masks;
use super::layout::Layout;
use crate::index::count_below;
use crate::runtime::{TILE, host};

pub struct Spans {
    /// Empty without groups.
    each: Vec<[u32; 2]>,
    right_len: usize,
}

impl Spans {
    pub fn new(left: &Layout, right: &Layout) -> Self {
        let (right_len, Some(shift)) = (right.len, left.group_shift) else {
            return Self { each: Vec::new(), right_len: right.len };
        };
        let mut each = host::zeros(left.len);
        each.par_chunks_mut(4096).zip(left.keys.par_chunks(4096)).for_each(|(mut spans, keys)| {
            let mut end = right.keys.partition_point(|key| key >> shift < keys[0] >> shift);
            for own in keys.chunk_by(|a, b| a >> shift == b >> shift) {
                let start = end + count_below(&right.keys[end..], own[0] >> shift << shift);
                end = start + count_below(&right.keys[start..], ((own[0] >> shift) + 1) << shift);
                spans.split_off_mut(..own.len()).unwrap_or_default().fill([start as u32, end as u32]);
            }
        });
        Self { each, right_len }
    }

    /// From the first that any position of a block may meet, to the last.
    #[inline(always)]
    pub fn of(&self, block: &Range<usize>) -> Range<usize> {
        if self.each.is_empty() {
            0..self.right_len
        } else {
            self.each[block.start][0] as usize..self.each[block.end - 1][1] as usize
        }
    }

    /// Appends, in ascending order, those of some `positions` that any position of a block may meet. Left rows that are few beside
    /// the right ones leave long gaps.
    pub fn cut(&self, block: Range<usize>, positions: Range<usize>, ranges: &mut Vec<Range<usize>>) {
        let Some(spans) = self.each.get(block) else { return ranges.push(positions) };
        for &[start, end] in spans {
            let own = positions.start.max(start as usize)..positions.end.min(end as usize);
            match ranges.last_mut() {
                _ if own.is_empty() => {}
                Some(last) if own.start <= last.end + TILE => last.end = own.end,
                _ => ranges.push(own),
            }
        }
    }

    /// For each of up to a tile of left positions: the lanes of the right tile at `first` that it may meet. `None` if that is all.
    #[inline(always)]
    pub fn masks(&self, block: &Range<usize>, first: usize) -> Option<Masks> {
        let own = self.each.get(block.clone())?;
        if own[own.len() - 1][0] as usize <= first && first + TILE <= own[0][1] as usize {
            return None;
        }
        let (mut masks, below) =
            ([0; TILE], |end: u32| !(u32::MAX << end.saturating_sub(first as u32).min(TILE as u32)));
        masks.iter_mut().zip(own).for_each(|(mask, &[start, end])| *mask = below(end) & !below(start));
        Some(masks)
    }
}
