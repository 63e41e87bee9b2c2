//! The work that a task may take before its plan counts as wrong.

use bytemuck::{Pod, Zeroable};

/// So many evaluated and re-checked pairs may come with each record under any plan, and so say nothing against this one.
pub const PAIRS_FOR_RECORD: u64 = 64;
pub const RECHECKS_FOR_RECORD: u64 = 2;
/// This share of a quota may be spent at any pace, since the heaviest blocks tend to come first.
pub const HEAD_START_PERCENT: u32 = 30;

/// The share of a task's quota that one pair takes. The default is no limit. `quota.cuh` has its twin.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Quota {
    pub evaluated: f32,
    pub rechecked: f32,
}

/// What a search has done so far.
#[derive(Clone, Copy, Default)]
pub struct Counters {
    pub evaluated: u64,
    pub records: u64,
    pub rechecked: u64,
}

impl Quota {
    /// The quota of a task that is so large a share of the whole.
    pub fn part(self, share: f64) -> Self {
        Self { evaluated: self.evaluated / share as f32, rechecked: self.rechecked / share as f32 }
    }

    /// The share of it that some work has taken.
    pub fn spent(self, Counters { evaluated, records, rechecked }: Counters) -> f64 {
        evaluated.saturating_sub(PAIRS_FOR_RECORD * records) as f64 * f64::from(self.evaluated)
            + rechecked.saturating_sub(RECHECKS_FOR_RECORD * records) as f64 * f64::from(self.rechecked)
    }

    /// Whether a task is on course to overrun, given the share of its quota that is `spent` and of its rows that is `done`.
    pub fn is_overrun(spent: f64, done: f64) -> bool {
        spent > done.max(f64::from(HEAD_START_PERCENT) / 100.0)
    }
}
