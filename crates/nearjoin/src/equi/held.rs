//! The side of an equi-join that tables are built on: whole if its table fits in memory, and otherwise in blocks.

use std::sync::Arc;

use super::blocks::Blocks;
use super::encode::Encoder;
use super::plan::{Load, Plan};
use super::probe::Build;
use crate::backend::Backends;
use crate::data::{Batch, BatchSink, Column, Columns, How, Target};
use crate::runtime::{Context, Error, Hold, Result, Side};

/// The most host memory that a row takes while a table is built: its code, its slots, a repeat and its place in `Members`.
const BUILD_BYTES: u64 = 48;
/// What it keeps in each table, which includes the CPU's if that has to stand in for a card's.
const TABLE_BYTES: u64 = 22;

/// How to join, with the probe side as the left one.
#[derive(Clone, Copy)]
pub struct Terms {
    pub how: How,
    pub nulls_equal: bool,
    /// The input that the table is built on.
    pub side: Side,
    /// The rows that are expected on the other.
    pub probes: u64,
}

pub enum Tables<'a> {
    Whole(Build<'a>),
    Blocks(Blocks<'a>),
}

pub struct Held<'a> {
    pub keys: Vec<Column<'a>>,
    pub how: How,
    pub tables: Tables<'a>,
    plan: Arc<Plan>,
    _hold: Hold,
}

/// Whether one table can have so many rows.
pub fn fits(rows: usize, context: Context<'_>) -> bool {
    rows as u64 * BUILD_BYTES <= context.budget.reservable()
        && context.tune.block_rows.is_none_or(|most| rows <= most)
}

impl<'a> Held<'a> {
    pub fn new(keys: &[Column<'a>], terms: Terms, backends: &Backends, context: Context<'_>) -> Result<Self> {
        let Terms { how, side, probes, .. } = terms;
        let encoder =
            context.stage("prepare", || Encoder::new(keys, terms.nulls_equal, context.tune.hash_bits));
        let (all, whole) = (keys[0].rows(), fits(keys[0].rows(), context));
        // Blocks take a quarter for their table and as much for their pairs, and leave the rest to the result.
        let room = context.budget.reservable() / if whole { 1 } else { 4 };
        let block_rows = context.tune.block_rows.unwrap_or((room / BUILD_BYTES).max(1) as usize);
        let rows = if whole { all } else { block_rows.min(all) };
        let tables = (room / (rows.max(1) as u64 * BUILD_BYTES)).min(1 << 16) as usize;
        let load = Load { side, rows, probes, code_bytes: if encoder.is_narrow() { 4 } else { 8 }, tables };
        let plan = Arc::new(Plan::new(load, backends, context)?);
        let (tables, bytes) = if whole {
            let build = Build::new(keys, how, encoder, plan.clone(), context)?;
            let bytes = rows as u64 * TABLE_BYTES * plan.starters as u64 + build.members().bytes();
            (Tables::Whole(build), bytes)
        } else {
            context.recorder.choice("blocks", all.div_ceil(rows));
            let pairs =
                context.tune.block_rows.map_or(room / 8, |rows| (rows as u64).saturating_mul(4)) as usize;
            let blocks = Blocks::new(keys, how, encoder, plan.clone(), rows, pairs);
            (Tables::Blocks(blocks), 2 * room + all as u64 / 8)
        };
        Ok(Self { keys: keys.to_vec(), how, tables, plan, _hold: context.budget.hold(bytes) })
    }

    pub fn rows(&self) -> usize {
        self.keys[0].rows()
    }

    /// The plan in words.
    pub fn explain(&self) -> String {
        match &self.tables {
            Tables::Whole(_) => self.plan.explain(),
            Tables::Blocks(blocks) => format!(
                "{}\nOne table would not fit in memory, so this is repeated for each of {} blocks.",
                self.plan.explain(),
                blocks.spans().count()
            ),
        }
    }

    /// The number of rows that these probe rows give the result.
    pub fn count(&self, keys: &[Column<'_>], context: Context<'_>) -> Result<u64> {
        match &self.tables {
            Tables::Whole(build) => build.count(keys, context),
            Tables::Blocks(blocks) => blocks.count(keys, context),
        }
    }

    /// About that number.
    pub fn estimate(&self, keys: &[Column<'_>], context: Context<'_>) -> Result<u64> {
        match &self.tables {
            Tables::Whole(build) => build.estimate(keys, context),
            Tables::Blocks(blocks) => blocks.count(keys, context),
        }
    }

    /// Hands `sink` those rows, and returns their number.
    pub fn stream(&self, keys: &[Column<'_>], context: Context<'_>, sink: BatchSink<'_>) -> Result<u64> {
        match &self.tables {
            Tables::Whole(build) => build.stream(keys, context, sink),
            Tables::Blocks(blocks) => blocks.stream(keys, context, &mut |left, right| {
                sink(Batch { left, right, distance: None }).map_err(Error::Sink)
            }),
        }
    }

    /// The whole result. Without right rows, the left ones go where those would. One that cannot fit in memory is refused.
    pub fn collect(&self, keys: &[Column<'_>], context: Context<'_>) -> Result<Columns> {
        let mut columns = Columns::new(self.how.has_right(), false);
        columns.charge_to(context.budget);
        match &self.tables {
            Tables::Whole(build) => build.collect(keys, &mut columns, context)?,
            Tables::Blocks(blocks) => blocks.collect(keys, &mut columns, context)?,
        }
        let (count, absent) = (self.unmatched().count(), keys[0].rows() as u32);
        // SAFETY: both columns are filled.
        unsafe {
            columns.append(count, 0, |left, Target { right, .. }| {
                left.fill(std::mem::MaybeUninit::new(absent));
                right.iter_mut().zip(self.unmatched()).for_each(|(slot, row)| _ = slot.write(row));
                Ok(())
            })?;
        }
        columns.trim();
        Ok(columns)
    }

    /// If the join keeps them: the rows that nothing has matched so far, ascending.
    pub fn unmatched(&self) -> Box<dyn Iterator<Item = u32> + '_> {
        match &self.tables {
            Tables::Whole(build) => Box::new(build.unmatched().into_iter()),
            Tables::Blocks(blocks) => Box::new(blocks.unmatched()),
        }
    }
}
