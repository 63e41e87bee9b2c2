//! Clusters that stay on a card.

use super::output::{CardArray, CardLists};
use crate::api::dbscan::Dbscan;
use crate::backend::{Call, Connected};
use crate::data::Components;
use crate::runtime::{Result, Stats};

/// What [`Dbscan::clusters`] returns, on the first card that its options name.
#[allow(missing_docs)]
pub struct CardClusters {
    pub labels: CardArray<i32>,
    /// 1 for a core row, and otherwise 0.
    pub core: CardArray<u8>,
    pub count: usize,
    pub stats: Stats,
}

impl CardClusters {
    /// Labels that were found elsewhere go through the host.
    pub fn of(dbscan: &Dbscan<'_>) -> Result<Self> {
        let options = &dbscan.request.options;
        // Without a card there is no use in searching.
        Call::new(options, 0)?.backends.accelerators[0].open()?;
        let (connected, stats) = dbscan.connect(options.gpus.as_ref().is_none_or(|gpus| gpus.len() == 1))?;
        let Components { labels, core, count } = match connected {
            Connected::Device(found) => found,
            Connected::Host(Components { labels, core, count }) => Components {
                labels: CardLists::upload(&labels, options)?,
                core: CardLists::upload(bytemuck::cast_slice(&core), options)?,
                count,
            },
        };
        Ok(Self { labels, core, count, stats })
    }
}
