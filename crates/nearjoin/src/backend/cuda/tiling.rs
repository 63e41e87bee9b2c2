//! How the matrix kernel divides a product to fit a card's shared memory.

use nearjoin_cuda::CardInfo;

use crate::space::TERM_COLUMNS;

/// Rows in a right tile.
pub const RIGHT_ROWS: usize = 128;
/// The deepest product whose left block can stay in an H100's shared memory.
pub const DEEPEST_RESIDENT: usize = 144;
/// Room for the ring's notes and barriers.
const BOOKKEEPING: usize = 512;

/// The macros of `matrix.cu`.
#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    pub depth: usize,
    pub chunk: usize,
    pub block_rows: usize,
    pub stages: usize,
    pub wgmma: bool,
    pub shared_bytes: usize,
}

impl Tiling {
    /// The most bytes that a row takes in the working copy, with its terms.
    pub fn row_bytes(columns: usize) -> usize {
        let depth = (columns + TERM_COLUMNS).next_multiple_of(16);
        2 * depth.next_multiple_of(if depth <= DEEPEST_RESIDENT { 16 } else { 64 }) + 40
    }

    /// For a product over `columns` columns, or `None` if the card has no suitable tensor cores.
    pub fn new(columns: usize, card: &CardInfo, wgmma: bool) -> Option<Self> {
        let room = card.shared_memory.saturating_sub(BOOKKEEPING);
        let fit = |depth: usize, chunk: usize, block_rows: usize| {
            let (left, right) = (2 * chunk * block_rows, 2 * chunk * RIGHT_ROWS);
            let (fixed, stage) = if chunk == depth { (left, right) } else { (0, left + right) };
            let stages = (room.saturating_sub(fixed) / stage).min(8);
            let wgmma = wgmma && card.capability == 90;
            let shared_bytes = fixed + stages * stage + BOOKKEEPING;
            (stages >= 2).then_some(Self { depth, chunk, block_rows, stages, wgmma, shared_bytes })
        };
        let [near, far, wide] = [16, 64, 80].map(|step| (columns + TERM_COLUMNS).next_multiple_of(step));
        // The bound allows for no more padding than chunks of 64 need.
        let less_padded = || fit(wide, 80, 256).filter(|tiling| wide < far && tiling.stages > 2);
        fit(near, near, 512)
            .or_else(less_padded)
            .or_else(|| fit(far, 64, 256))
            .filter(|_| card.capability >= 80)
    }
}
