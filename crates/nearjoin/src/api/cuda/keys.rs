//! Keys that another library holds on a card. The kernel is in `resident.cu`.

use nearjoin_cuda::{Buffer, Shape, Stream};

use super::program;
use crate::backend::Call;
use crate::options::Options;
use crate::runtime::Result;

/// Keys that are the numbers of their groups, on the first card that some options name.
pub struct CardKeys {
    pub(super) numbers: Buffer<u32>,
    /// The rows that have each, up to the highest.
    pub(super) sizes: Vec<u32>,
}

impl CardKeys {
    /// Reads signed integers of 32 bits, or of 64 if they are `wide`, for so many rows. They lie `step` values apart.
    ///
    /// Returns `None` unless all are from 0 up to below `limit`.
    pub fn new(
        address: u64,
        wide: bool,
        step: i64,
        [rows, limit]: [u32; 2],
        options: &Options,
    ) -> Result<Option<Self>> {
        let call = Call::new(options, 0)?;
        let stream = Stream::new(call.backends.accelerators[0].open()?)?;
        let (numbers, kernel) =
            (stream.allocate(rows as usize)?, stream.card().module(&program())?.kernel("number_keys")?);
        // The highest key comes after the sizes.
        let sizes = stream.zeros::<u32>(limit as usize + 1)?;
        let shape = Shape::covering(rows as usize);
        stream.launch(
            kernel,
            shape,
            &[&address, &u32::from(wide), &step, &rows, &limit, &numbers, &sizes],
        )?;
        let [highest] = stream.read(&sizes, limit as usize)?;
        if highest >= limit {
            return Ok(None);
        }
        let sizes = sizes.truncated(highest as usize + 1);
        Ok(Some(Self { numbers, sizes: call.context().pool.run(|| stream.fetch_into(&sizes, Vec::new()))? }))
    }
}
