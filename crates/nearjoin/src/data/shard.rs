//! One of several shares of a join, each of which can run on its own.

use crate::runtime::{Error, Result};

/// Number `index` of `count`, from 0.
#[derive(Clone, Copy, Debug)]
pub struct Shard {
    /// From 0.
    pub index: usize,
    /// The number of shards.
    pub count: usize,
}

impl Shard {
    pub(crate) fn check(self) -> Result<Self> {
        let Self { index, count } = self;
        if index < count && count <= u32::MAX as usize {
            return Ok(self);
        }
        Err(Error::InvalidArgument(format!(
            "there is no shard {index} of {count}; shards count from 0 to one less than their number, which is below 2^32"
        )))
    }

    /// Its share of so many left rows.
    pub(crate) fn rows(self, all: usize) -> impl ExactSizeIterator<Item = usize> + Clone {
        (self.index.min(all)..all).step_by(self.count)
    }
}
