//! Aggregation inside a device's probe, where the groups are few enough for a dense array of cells.
//!
//! A cell is 64-bit words: its number of rows, and then each measure over the probe side. That is a number of values, and:
//! - for a sum of integers, the sums of their low and their high halves;
//! - for a sum of floats, bits for the two infinities (a NaN sets both), and a fixed-point sum in digits of 32 bits;
//! - for a minimum or maximum, the largest of keys that order as the values do, inverted for a minimum.

use std::ops::Range;
use std::sync::Arc;

use super::cell::{Kind, Tally};
use super::grouping::{Aggregate, Grouping};
use super::{Aggregator, Cell, Cells, Partner};
use crate::data::{Column, Value};
use crate::data::{Number, Sum};
use crate::equi::encode::Encoder;
use crate::equi::finder::Probes;
use crate::equi::lookup::{Entry, Ledger, NONE};
use crate::equi::probe::Build;
use crate::runtime::{Context, Result, lock};

/// Cells may take so many words, or one for each 8 probe rows of a slice. More would cost more to read than they save.
const FEW_WORDS: usize = 1 << 16;

/// Numbers for the partners that probe rows can have.
pub struct Partners {
    of_leaders: Vec<u32>,
    absent: u32,
    all: Vec<Partner>,
}

/// What a worker made of a slice.
enum Made {
    /// Its number of rows, and its cells.
    Words(usize, Vec<u64>),
    /// From a worker that cannot tally: its first row, and each row's leader.
    Leaders(usize, Vec<u32>),
}

fn words(aggregate: Aggregate, kind: Kind) -> usize {
    match (aggregate, kind) {
        (Aggregate::Min | Aggregate::Max, _) => 2,
        (_, Kind::Float) => 2 + Sum::FLOAT_DIGITS,
        _ => 3,
    }
}

fn read(words: &[u64], aggregate: Aggregate, kind: Kind) -> Tally {
    const SIGN: u64 = 1 << 63;
    let (mut tally, count) = (Tally::new(aggregate), words[0]);
    let key = if aggregate == Aggregate::Min { !words[1] } else { words[1] };
    let extreme = match (&tally, kind) {
        (Tally::Sum(..), Kind::Float) => {
            let special = [0.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN][words[1] as usize % 4];
            return Tally::Sum(
                Sum::from_digits(&words[2..2 + Sum::FLOAT_DIGITS], Sum::LOWEST_DIGIT, special),
                count,
            );
        }
        (Tally::Sum(..), _) => return Tally::Sum(Sum::from_digits(&words[1..3], 0, 0.0), count),
        (_, Kind::Unsigned) => Value::Integer(key.into()),
        (_, Kind::Signed) => Value::Integer(((key ^ SIGN) as i64).into()),
        (_, Kind::Float) => Value::float(f64::from_bits(if key & SIGN == 0 { !key } else { key ^ SIGN })),
    };
    tally.add(Number::of(extreme).filter(|_| count > 0));
    tally
}

impl Aggregator {
    /// Leaders share a partner only if nothing but the class of their one row matters.
    fn number_partners(&self, build: &Build<'_>, measures_build: bool) -> Partners {
        // The partner of each class, and then of rows that have none.
        let (mut shared, mut all) = (vec![NONE; self.classes[1].firsts.len() + 1], Vec::new());
        let mut number = |leader: u32| {
            if build.yield_of(leader) == 0 || leader != NONE && build.members().size(leader) == 0 {
                return NONE;
            }
            let (partner, known) = match self.partner(build, &leader).0 {
                Partner::Class(class) if !measures_build => {
                    (Partner::Class(class), shared.get_mut(class as usize))
                }
                Partner::Absent => (Partner::Absent, shared.last_mut()),
                _ => (Partner::Leader(leader), None),
            };
            match known {
                Some(&mut number) if number != NONE => return number,
                Some(number) => *number = all.len() as u32,
                None => {}
            }
            all.push(partner);
            all.len() as u32 - 1
        };
        let (absent, of_leaders) = (number(NONE), (0..build.members().places as u32).map(number).collect());
        Partners { of_leaders, absent, all }
    }

    /// Adds some probe rows on the device. Returns `false`, and adds nothing, if that is impossible or would be slow.
    pub(super) fn add_fused<'g>(
        &mut self,
        build: &Build<'_>,
        keys: &[Column<'_>],
        classes: Option<&[u32]>,
        grouping: &Grouping<'g>,
        context: Context<'_>,
    ) -> Result<bool> {
        let slices = build.workers.slices(keys[0].rows(), Some(grouping.measures.len()), context)?;
        let room = FEW_WORDS.max(slices.slices.iter().map(|slice| slice.len() / 8).max().unwrap_or(0));
        let measures_build = grouping.measures.iter().any(|measure| measure.1 == self.sides[1]);
        if !context.tune.fused || !build.tallies() || measures_build && build.members().places > room {
            return Ok(false);
        }
        let partners =
            self.partners.take().unwrap_or_else(|| Arc::new(self.number_partners(build, measures_build)));
        let partners = self.partners.insert(partners).clone();
        let Partners { of_leaders, absent, all } = &*partners;
        let (mut cell_words, cells) = (1, self.classes[0].firsts.len() * all.len());
        let mut own = Vec::new();
        for (place, &(aggregate, _, column)) in
            grouping.measures.iter().enumerate().filter(|(_, measure)| measure.1 == self.sides[0])
        {
            own.push((place, aggregate, column, cell_words));
            cell_words += words(aggregate, Kind::of(&column));
        }
        if cells.saturating_mul(cell_words) > room {
            return Ok(false);
        }

        let ledger = |rows: &Range<usize>| {
            let entry = |&(_, aggregate, column, word): &(usize, Aggregate, Column<'g>, usize)| {
                Ok(Entry {
                    values: Encoder::values(column, rows.clone(), context.progress)?,
                    kind: Kind::of(&column) as u32,
                    action: u32::from(aggregate == Aggregate::Min)
                        + 2 * u32::from(aggregate == Aggregate::Max),
                    word,
                })
            };
            Ok(Ledger {
                partners: of_leaders,
                absent: *absent,
                partner_count: all.len(),
                classes: classes.map(|classes| &classes[rows.clone()]),
                valid: None,
                cells,
                cell_words,
                measures: context.stage("prepare", || own.iter().map(entry).collect::<Result<_>>())?,
            })
        };
        let make = |slot, rows: Range<usize>| {
            let probes = Probes { keys, rows: rows.clone() };
            match build.tally(slot, &probes, || ledger(&rows), context)? {
                Some(words) => Ok(Made::Words(rows.len(), words)),
                None => Ok(Made::Leaders(
                    rows.start,
                    build.leaders(build.probe(slot, probes, context)?, context)?,
                )),
            }
        };
        slices.run(context, make, |made| {
            let (rows, words) = match made {
                Made::Words(rows, words) => (rows, words),
                Made::Leaders(first, leaders) => {
                    return self.add_leaders(build, first, &leaders, classes, grouping, context);
                }
            };
            let mut gathered: Cells = lock(&self.cells).pop().unwrap_or_default();
            for (words, at) in
                words.chunks(cell_words).zip((0..cells).cycle()).filter(|(words, _)| words[0] > 0)
            {
                let mut cell = Cell { count: words[0], ..self.empty.clone() };
                for &(place, aggregate, column, word) in &own {
                    cell.tallies[place] = read(&words[word..], aggregate, Kind::of(&column));
                }
                gathered
                    .entry(((at / all.len()) as u32, all[at % all.len()]))
                    .or_insert_with(|| self.empty.clone())
                    .merge(&cell);
            }
            lock(&self.cells).push(gathered);
            context.recorder.count("fused", rows as u64);
            Ok(())
        })?;
        Ok(true)
    }
}
