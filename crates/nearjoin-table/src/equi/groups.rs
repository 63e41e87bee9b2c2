//! `--group-by` and `--aggregate`.
//!
//! The engine aggregates as it probes, and names each group by the first row of each side that has its values.
//! Those values are kept while the streamed file goes by.

use std::iter;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, UInt32Array, new_empty_array};
use arrow_schema::{Field, Schema};
use arrow_select::concat::concat;
use nearjoin::{Column, EquiJoin, Grouping, Groups, KeyTable, Side, Stats};
use nearjoin_io::{Origin, Part, Parts, take};

use super::Total;
use super::order;
use super::probe::Probe;
use super::setup::Setup;
use crate::carry::{Carried, Target};
use crate::catalog::{Catalog, unique_names};
use crate::measures::Measure;
use crate::source::Kind;
use crate::values::Values;
use crate::{Error, Result};

/// The groups and totals to compute.
pub struct Summary {
    by: Vec<Carried>,
    measures: Vec<Measure>,
    totals: Vec<Total>,
}

impl Summary {
    pub fn new(catalog: &Catalog, by: &[String], totals: &[Total], target: Target) -> Result<Self> {
        let mut by = catalog.choose(by, "--group-by")?;
        if let Some(column) = by.iter().find(|column| Kind::of(&column.field, Origin::Typed).is_none()) {
            return Err(Error::Type(format!(
                "cannot group by {}: choose columns of single values, such as numbers, text or times",
                column.source.describe()
            )));
        }
        if target == Target::Typed {
            // Once they are joined, it is no longer known which side a shared key's values came from.
            Carried::give_types(by.iter_mut().filter(|column| column.fallback.is_some()).collect())?;
        }
        let measures = totals.iter().flat_map(|total| &total.measure);
        let measures =
            measures.map(|(aggregate, name)| Measure::new(*aggregate, catalog.find(name, "--aggregate")?));
        Ok(Self { by, measures: measures.collect::<Result<_>>()?, totals: totals.to_vec() })
    }

    /// The columns to group by, then those to measure.
    fn columns(&self) -> Vec<Carried> {
        self.by.iter().chain(self.measures.iter().map(|measure| &measure.column)).cloned().collect()
    }

    /// Those of them that are read from one side.
    pub fn positions(&self, side: Side) -> Vec<usize> {
        let columns = self.columns();
        let sources = columns.iter().flat_map(Carried::sources).filter(|source| source.side == side);
        sources.map(|source| source.position).collect()
    }

    /// The result, from the columns that [`compute`](Self::compute) gave.
    pub fn batch(&self, mut table: Vec<ArrayRef>, target: Target) -> Result<RecordBatch> {
        let mut by = self.by.clone();
        if target == Target::Typed {
            Carried::settle(by.iter_mut().collect())?;
            for (array, column) in table.iter_mut().zip(&by) {
                *array = column.finish(array.clone())?;
            }
        }
        let totals = self.totals.iter().zip(&table[by.len()..]);
        let totals = totals.map(|(total, array)| Field::new(&total.name, array.data_type().clone(), true));
        let fields: Vec<_> = by.into_iter().map(|column| column.field).chain(totals).collect();
        let names = unique_names(fields.iter().map(|field| (field.name().as_str(), "")));
        let fields: Vec<_> =
            fields.into_iter().zip(names).map(|(field, name)| field.with_name(name)).collect();
        Ok(RecordBatch::try_new(Schema::new(fields).into(), table)?)
    }

    /// Whether a column takes its values from both files, and so exists only once the rows are joined.
    pub fn needs_joined_rows(&self) -> bool {
        self.columns().iter().any(|column| column.fallback.is_some())
    }

    /// The columns of the result, and the report on the join.
    pub fn compute(&self, probe: Probe<'_>) -> Result<(Vec<ArrayRef>, Stats)> {
        match probe {
            _ if self.needs_joined_rows() => self.after_joining(probe),
            Probe { setup, stream, held: Some((held, table)), .. } => {
                self.while_probing(setup, stream, held, table)
            }
            _ => self.in_blocks(probe),
        }
    }

    /// Gives what [`while_probing`](Self::while_probing) would. There, unmatched rows too decide the type of a CSV column and
    /// the order of the groups.
    fn in_blocks(&self, probe: Probe<'_>) -> Result<(Vec<ArrayRef>, Stats)> {
        let setup = probe.setup;
        let typed = || self.measures.iter().filter(|measure| measure.column.source.origin != Origin::Typed);
        for side in [Side::Left, Side::Right] {
            let own: Vec<_> = typed().filter(|measure| measure.column.source.side == side).collect();
            if own.is_empty() {
                continue;
            }
            for part in setup.reopen(side)? {
                let part = part?;
                for measure in &own {
                    measure.values(part.column(measure.column.source.position), Some(&part))?;
                }
            }
        }
        let (table, stats) = self.after_joining(probe)?;
        Ok((order::by_first_rows(table, &self.by, setup)?, stats))
    }

    fn while_probing(
        &self,
        setup: &Setup<'_>,
        stream: Parts,
        held: &Part,
        table: KeyTable<'_>,
    ) -> Result<(Vec<ArrayRef>, Stats)> {
        let (columns, streamed) = (self.columns(), setup.streamed);
        let mut held_inputs = Vec::new();
        for (place, Carried { source, .. }) in columns.iter().enumerate() {
            let input = || self.input(place, held.column(source.position), Some(held));
            held_inputs.push((source.side != streamed).then(input).transpose()?);
        }
        let mut tally = Tally::new(self, table, held_inputs);
        setup.for_each(stream, |part, _, keys| {
            let sources =
                columns.iter().map(|column| &column.source).filter(|source| source.side == streamed);
            tally.add(keys, sources.map(|source| part.column(source.position).clone()).collect(), Some(part))
        })?;
        tally.finish(streamed)
    }

    /// Groups the joined rows by joining them once more, each with the only row of a second table.
    fn after_joining(&self, probe: Probe<'_>) -> Result<(Vec<ArrayRef>, Stats)> {
        let (columns, options) = (self.columns(), probe.setup.options_within(probe.setup.memory / 2));
        let only = [Column::numbers(&[0u8])];
        let table =
            EquiJoin::new(&only, &only).options(options.monitor(nearjoin::Monitor::new())).table(0)?;
        let mut tally = Tally::new(self, table, columns.iter().map(|_| None).collect());
        let mut add =
            |arrays: Vec<ArrayRef>| tally.add(&[Column::numbers(&vec![0u8; arrays[0].len()])], arrays, None);
        add(columns.iter().map(|column| new_empty_array(column.field.data_type())).collect())?;
        let stats = probe.pairs(|pairs| {
            add(columns.iter().map(|column| column.gather(pairs)).collect::<Result<_>>()?)
        })?;
        Ok((tally.finish(Side::Left)?.0, stats))
    }

    /// Prepares the values of the column at this place in [`columns`](Self::columns).
    fn input(&self, place: usize, array: &ArrayRef, part: Option<&Part>) -> Result<Input> {
        let values = match place.checked_sub(self.by.len()) {
            None => self.by[place].values(array),
            Some(measure) => self.measures[measure].values(array, part)?,
        };
        Ok(Input { array: array.clone(), values })
    }

    /// Takes, for each column, the held input or else the next streamed one.
    fn grouping<'a>(&self, held: &'a [Option<Input>], streamed: &'a [Input]) -> Result<Grouping<'a>> {
        let (mut grouping, mut streamed) = (Grouping::new(), streamed.iter());
        for (place, held) in held.iter().enumerate() {
            let side = if held.is_some() { Side::Right } else { Side::Left };
            let input = held.as_ref().or_else(|| streamed.next()).expect("each column is held or streamed");
            grouping = match place.checked_sub(self.by.len()) {
                None => grouping.by(side, input.values.column()?),
                Some(measure) => {
                    grouping.measure(self.measures[measure].aggregate, side, input.values.column()?)
                }
            };
        }
        Ok(grouping)
    }

    fn reword(&self, error: nearjoin::Error) -> Error {
        match error {
            nearjoin::Error::Overflow { measure, .. } => self.measures[measure].overflow(),
            other => other.into(),
        }
    }
}

/// A column as it was read, and as the engine takes it.
struct Input {
    array: ArrayRef,
    values: Values,
}

/// A [`Summary`] under way.
struct Tally<'a, 'k> {
    summary: &'a Summary,
    table: KeyTable<'k>,
    /// For each of the summary's columns; `None` if it is streamed.
    held: Vec<Option<Input>>,
    /// The streamed columns of the latest part.
    latest: Vec<Input>,
    streamed_rows: u64,
    /// The streamed rows that are the first with their values, and those values, for each streamed `by` column.
    first_rows: Vec<u64>,
    first_values: Vec<Vec<ArrayRef>>,
}

impl<'a, 'k> Tally<'a, 'k> {
    fn new(summary: &'a Summary, table: KeyTable<'k>, held: Vec<Option<Input>>) -> Self {
        let first_values =
            held[..summary.by.len()].iter().filter(|held| held.is_none()).map(|_| Vec::new()).collect();
        Self {
            summary,
            table,
            held,
            latest: Vec::new(),
            streamed_rows: 0,
            first_rows: Vec::new(),
            first_values,
        }
    }

    /// `arrays` are the streamed columns of one part.
    fn add(&mut self, keys: &[Column<'_>], arrays: Vec<ArrayRef>, part: Option<&Part>) -> Result<()> {
        let summary = self.summary;
        let places = (0..self.held.len()).filter(|&place| self.held[place].is_none());
        self.latest = places
            .zip(&arrays)
            .map(|(place, array)| summary.input(place, array, part))
            .collect::<Result<_>>()?;
        let grouping = summary.grouping(&self.held, &self.latest)?;
        let firsts = self.table.aggregate(keys, &grouping).map_err(|error| summary.reword(error))?;
        self.first_rows.extend(firsts.iter().map(|&row| self.streamed_rows + u64::from(row)));
        self.streamed_rows += keys[0].rows() as u64;
        let firsts = UInt32Array::from(firsts);
        for (pieces, array) in self.first_values.iter_mut().zip(&arrays) {
            if pieces.is_empty() || !firsts.is_empty() {
                pieces.push(take(array, &firsts)?);
            }
        }
        Ok(())
    }

    /// The columns of the result, with the groups in the same order whichever file was `streamed`.
    fn finish(self, streamed: Side) -> Result<(Vec<ArrayRef>, Stats)> {
        let summary = self.summary;
        let groups = self.table.groups(&summary.grouping(&self.held, &self.latest)?);
        let Groups { left, right, counts, measures, stats, .. } =
            groups.map_err(|error| summary.reword(error))?;
        let mut order: Vec<usize> = (0..counts.len()).collect();
        if streamed == Side::Right {
            order.sort_by_key(|&group| [right[group], left[group]].map(|row| row.unwrap_or(u64::MAX)));
        }

        let mut table = Vec::new();
        let kept = |row| self.first_rows.partition_point(|&first| first < row) as u32;
        let kept_rows: UInt32Array = order.iter().map(|&group| left[group].map(kept)).collect();
        let held_rows: UInt32Array = order.iter().map(|&group| right[group].map(|row| row as u32)).collect();
        let mut first_values = self.first_values.iter();
        for held in &self.held[..summary.by.len()] {
            table.push(match held {
                Some(input) => take(&input.array, &held_rows)?,
                None => {
                    let pieces: Vec<_> =
                        first_values.next().into_iter().flatten().map(AsRef::as_ref).collect();
                    take(&concat(&pieces)?, &kept_rows)?
                }
            });
        }

        // As in SQL, the totals of a whole join are one row, even if it is empty.
        let is_void = summary.by.is_empty() && counts.is_empty();
        let counts = order.iter().map(|&group| counts[group] as i64).chain(is_void.then_some(0));
        let counts: ArrayRef = Arc::new(Int64Array::from(counts.collect::<Vec<_>>()));
        let order = order.iter().map(|&group| Some(group as u32)).chain(is_void.then_some(None)).collect();
        let mut measures = iter::zip(&summary.measures, measures);
        for total in &summary.totals {
            table.push(match total.measure.as_ref().and_then(|_| measures.next()) {
                Some((measure, measured)) => take(&measure.result(measured)?, &order)?,
                None => counts.clone(),
            });
        }
        Ok((table, stats))
    }
}
