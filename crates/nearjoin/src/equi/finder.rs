//! A device's table together with the coding of its keys. Only here does the width of a code matter.

use std::borrow::Cow;
use std::ops::Range;

use rayon::prelude::*;

use super::cpu::CpuTable;
use super::cuda;
use super::encode::{Code, Coded, Encoder};
use super::lookup::{Found, Ledger, Lookup, NONE, Repeat, Traits};
use crate::backend::Accelerator;
use crate::data::Column;
use crate::runtime::{Context, Result};

/// Some rows of the probe side's key columns.
#[derive(Clone)]
pub struct Probes<'k> {
    pub keys: &'k [Column<'k>],
    pub rows: Range<usize>,
}

/// Whether each row can match, unless all can.
pub type Valid = Option<Vec<bool>>;

/// [`Lookup`] in terms of keys.
pub trait Finder: Send + Sync {
    fn traits(&self) -> Traits;

    fn probe(&self, probes: &Probes<'_>, context: Context<'_>) -> Result<(Box<dyn Found + '_>, Valid)>;

    /// The leaders of some runs of rows, in one probe and in no order. A hash is taken for its key.
    fn sample(&self, keys: &[Column<'_>], runs: &[Range<usize>], context: Context<'_>) -> Result<Vec<u32>>;

    fn count(&self, probes: &Probes<'_>, starts: Option<&[u32]>, context: Context<'_>) -> Result<[u64; 2]>;

    /// This sets the ledger's `valid`.
    fn tally(&self, probes: &Probes<'_>, ledger: Ledger<'_>, context: Context<'_>) -> Result<Vec<u64>>;
}

pub struct BuiltTable<'a> {
    pub finder: Box<dyn Finder + 'a>,
    pub places: usize,
    /// The row at each place, unless they are the same.
    pub rows: Option<Vec<u32>>,
    pub repeats: Vec<Repeat>,
}

/// Builds a table on a card, or else on the CPU. See [`cuda::build`] for `demanded`.
pub fn build<'a>(
    keys: &[Column<'a>],
    encoder: Encoder,
    card: Option<&Accelerator>,
    demanded: bool,
    context: Context<'_>,
) -> Result<BuiltTable<'a>> {
    let build = if encoder.is_narrow() { Coding::<u32>::build } else { Coding::<u64>::build };
    build(keys, encoder, card, demanded, context)
}

struct Coding<'a, C> {
    encoder: Encoder,
    table: Box<dyn Lookup<C> + 'a>,
}

impl<'a, C: Code> Coding<'a, C> {
    fn build(
        keys: &[Column<'a>],
        encoder: Encoder,
        card: Option<&Accelerator>,
        demanded: bool,
        context: Context<'_>,
    ) -> Result<BuiltTable<'a>> {
        let (codes, rows) = context.stage("prepare", || -> Result<_> {
            let Coded { codes, valid } = encoder.encode::<C>(keys, 0..keys[0].rows(), context.progress)?;
            let Some(valid) = valid else { return Ok((codes, None)) };
            let rows: Vec<u32> =
                (0..valid.len() as u32).into_par_iter().filter(|&row| valid[row as usize]).collect();
            Ok((Cow::Owned(rows.par_iter().map(|&row| codes[row as usize]).collect()), Some(rows)))
        })?;
        let places = codes.len();
        let (table, repeats) = match card {
            Some(card) => cuda::build(&codes, encoder.mask, card, demanded, context)?,
            None => {
                let (table, repeats) =
                    context.recorder.time("index", || CpuTable::build(codes, encoder.mask, context))?;
                (Box::new(table) as Box<dyn Lookup<C>>, repeats)
            }
        };
        Ok(BuiltTable { finder: Box::new(Self { encoder, table }), places, rows, repeats })
    }

    fn encode<'k>(&self, probes: &Probes<'k>, context: Context<'_>) -> Result<Coded<'k, C>> {
        context.stage("prepare", || self.encoder.encode(probes.keys, probes.rows.clone(), context.progress))
    }
}

/// The codes of the rows that can match.
fn usable<'k, C: Code>(Coded { codes, valid }: Coded<'k, C>, context: Context<'_>) -> Cow<'k, [C]> {
    let Some(valid) = valid else { return codes };
    let usable = codes.par_iter().zip(valid).filter_map(|(&code, valid)| valid.then_some(code));
    Cow::Owned(context.stage("prepare", || usable.collect()))
}

impl<C: Code> Finder for Coding<'_, C> {
    fn traits(&self) -> Traits {
        self.table.traits()
    }

    fn probe(&self, probes: &Probes<'_>, context: Context<'_>) -> Result<(Box<dyn Found + '_>, Valid)> {
        let Coded { codes, valid } = self.encode(probes, context)?;
        let found = context
            .recorder
            .time("refine", || self.table.probe(&codes, probes.rows.start as u32, context))?;
        Ok((found, valid))
    }

    fn sample(&self, keys: &[Column<'_>], runs: &[Range<usize>], context: Context<'_>) -> Result<Vec<u32>> {
        let mut sampled: Vec<C> = Vec::new();
        context.pool.run(|| {
            runs.iter().try_for_each(|run| {
                let coded = self.encoder.encode(keys, run.clone(), context.progress);
                coded.map(|coded| sampled.extend_from_slice(&usable(coded, context)))
            })
        })?;
        let mut leaders = self.table.probe(&sampled, 0, context)?.into_leaders(context)?;
        leaders.resize(runs.iter().map(Range::len).sum(), NONE);
        Ok(leaders)
    }

    fn count(&self, probes: &Probes<'_>, starts: Option<&[u32]>, context: Context<'_>) -> Result<[u64; 2]> {
        let codes = usable(self.encode(probes, context)?, context);
        context.recorder.time("refine", || self.table.count(&codes, starts, context))
    }

    fn tally(&self, probes: &Probes<'_>, ledger: Ledger<'_>, context: Context<'_>) -> Result<Vec<u64>> {
        let Coded { codes, valid } = self.encode(probes, context)?;
        context.recorder.time("refine", || self.table.tally(&codes, &Ledger { valid, ..ledger }, context))
    }
}
