//! Freed memory that a card keeps for later streams, since the driver takes up to a millisecond to allocate or free a block.

use std::sync::Mutex;

use cudarc::driver::sys;

use super::Card;
use crate::lock;

#[derive(Clone, Copy)]
pub(crate) struct Block {
    pub address: u64,
    pub bytes: usize,
}

/// Takes the smallest block that has so many bytes, unless it has more than `most`.
pub(crate) fn take_fitting(blocks: &mut Vec<Block>, bytes: usize, most: usize) -> Option<Block> {
    let fitting = (0..blocks.len()).filter(|&i| (bytes..=most).contains(&blocks[i].bytes));
    let best = fitting.min_by_key(|&i| blocks[i].bytes)?;
    Some(blocks.remove(best))
}

/// Blocks that no stream uses, oldest first. They take at most a 16th of the card.
#[derive(Default)]
pub(crate) struct Spares(pub Mutex<Vec<Block>>);

impl Spares {
    const MOST_BLOCKS: usize = 256;

    pub fn bytes(&self) -> usize {
        lock(&self.0).iter().map(|block| block.bytes).sum()
    }

    /// Takes these blocks, and gives the oldest back to the driver until at most `room` bytes are left.
    pub fn trim(&self, card: &Card, blocks: Vec<Block>, room: usize) {
        let (small, mut freed): (Vec<_>, Vec<_>) =
            blocks.into_iter().partition(|block| block.bytes <= room / 2);
        {
            let mut spares = lock(&self.0);
            spares.extend(small);
            let mut total = 0;
            let fits = |block: &&Block| {
                total += block.bytes;
                total <= room
            };
            let surplus = spares.len() - spares.iter().rev().take(Self::MOST_BLOCKS).take_while(fits).count();
            freed.extend(spares.drain(..surplus));
        }
        for block in freed {
            // SAFETY: no buffer refers to the block, and no work uses it.
            let _ = card.status(|| unsafe { sys::cuMemFree_v2(block.address) });
            *lock(&card.free) = None;
        }
    }
}
