//! How the matrix kernel divides a product to fit a card's shared memory.

use nearjoin_cuda::CardInfo;

use crate::index::Method;
use crate::runtime::Tune;
use crate::space::{Filter, Problem, TERM_COLUMNS};

/// Rows in a right tile.
pub const RIGHT_ROWS: usize = 128;
/// The bytes of a row in one group of columns, and in one step of the product.
pub const GROUP_BYTES: usize = 16;
pub const STEP_BYTES: usize = 32;
/// The longest row whose left block can stay in an H100's shared memory.
pub const DEEPEST_RESIDENT: usize = 448;
/// Room for the ring's notes and barriers.
const BOOKKEEPING: usize = 512;

/// What a column holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Values {
    Half,
    Byte,
    /// A word of bits, and its complement.
    Bits,
}

/// The columns that are multiplied.
#[derive(Clone, Copy, Debug)]
pub struct Width {
    pub columns: usize,
    pub values: Values,
}

impl From<Filter> for Width {
    fn from(filter: Filter) -> Self {
        Self { columns: filter.columns, values: if filter.has_bytes() { Values::Byte } else { Values::Half } }
    }
}

impl Width {
    /// `None` unless the kernel is `matrix`.
    pub fn of(problem: &Problem<'_>, method: &Method) -> Option<Self> {
        let Some(product) = method.product else {
            let scans_bits = problem.geometry.compares_bits() && method.hash_tables.is_none();
            return scans_bits.then_some(Self { columns: problem.columns(), values: Values::Bits });
        };
        let values = if product.has_bytes() { Values::Byte } else { Values::Half };
        Some(Self { columns: product.columns as usize, values })
    }

    /// The bytes of a row with its terms. A byte holds little, so longer rows need more of them for their terms.
    pub fn bytes(self) -> usize {
        match self.values {
            Values::Half => 2 * (self.columns + TERM_COLUMNS),
            Values::Byte => self.columns + (2 + self.columns / 32).min(GROUP_BYTES),
            Values::Bits => 8 * self.columns,
        }
    }

    /// The most bytes that a row takes in the working copy.
    pub fn row_bytes(self) -> usize {
        self.bytes().next_multiple_of(if self.bytes() <= 4 * STEP_BYTES {
            STEP_BYTES
        } else {
            4 * STEP_BYTES
        }) + 48
    }
}

/// The macros of `matrix.cu`. A row's `depth` and each `chunk` of it are in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    pub values: Values,
    pub depth: usize,
    pub chunk: usize,
    pub block_rows: usize,
    pub stages: usize,
    pub wgmma: bool,
    pub shared_bytes: usize,
}

impl Tiling {
    /// `None` if the card has no suitable tensor cores.
    pub fn new(width: Width, card: &CardInfo, tune: &Tune) -> Option<Self> {
        let (room, values) =
            (card.shared_memory.min(tune.shared_memory).saturating_sub(BOOKKEEPING), width.values);
        let fit = |depth: usize, chunk: usize, block_rows: usize| {
            let (left, right) = (chunk * block_rows, chunk * RIGHT_ROWS);
            let (fixed, stage) = if chunk == depth { (left, right) } else { (0, left + right) };
            let stages = (room.saturating_sub(fixed) / stage).min(8);
            let wgmma = tune.wgmma && card.capability == 90;
            let shared_bytes = fixed + stages * stage + BOOKKEEPING;
            (stages >= 2).then_some(Self { values, depth, chunk, block_rows, stages, wgmma, shared_bytes })
        };
        let [near, far, wide] = [1, 4, 5].map(|steps| width.bytes().next_multiple_of(steps * STEP_BYTES));
        // The bound allows for no more padding than chunks of four steps need.
        let less_padded = || fit(wide, 5 * STEP_BYTES, 256).filter(|tiling| wide < far && tiling.stages > 2);
        fit(near, near, 512)
            .or_else(|| fit(near, near, 256))
            .or_else(less_padded)
            .or_else(|| fit(far, 4 * STEP_BYTES, 256))
            .filter(|_| card.capability >= 80)
    }
}
