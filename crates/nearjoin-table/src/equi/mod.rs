//! The course of an equi-join of two inputs.
//!
//! One file is *held* in memory, and is the engine's right side. The other is *streamed* past it, part by part,
//! as the engine's left side. RIGHT is held, which gives the order for free, unless the order does not matter and
//! LEFT is smaller. Unless it is handed to the engine, a [`Side`] means LEFT or RIGHT as the user gave them. A held file
//! that does not fit in memory is read again and again (`blocks`). A shard passes over the other shards' rows as it reads (`share`).

mod blocks;
mod groups;
mod order;
mod probe;
mod setup;
mod share;

use arrow_array::RecordBatch;
use nearjoin::{Aggregate, How, Options, Side, Stats};
use nearjoin_io::{Input, TableFile};

use crate::catalog::{Catalog, has_right_columns};
use crate::source::{SIDES, other};
use crate::{Form, KeyNames, Keys, Result, Select, Selection, Target};
use groups::Summary;
use probe::{Passes, Probe};

/// An equi-join. Pairs are LEFT's, then RIGHT's.
pub struct Request<'a> {
    /// The tables.
    pub inputs: [Input; 2],
    /// The names of their keys.
    pub keys: [&'a [String]; 2],
    /// Which rows are kept.
    pub how: How,
    /// Whether a null matches a null.
    pub nulls_equal: bool,
    /// Whether the rows may come in any order.
    pub unordered: bool,
    /// Its number, and how many there are.
    pub shard: Option<(usize, usize)>,
    /// What to give.
    pub answer: Answer<'a>,
    /// What that is written as.
    pub target: Target,
    /// How the engine runs.
    pub options: Options,
    /// The side to hold, where either can be.
    pub hold: Option<Side>,
    /// Joins in blocks of about so many rows, as if memory were short.
    pub block_rows: Option<usize>,
    /// Is told the plan.
    pub explain: Option<&'a dyn Fn(&str)>,
}

/// What a join gives.
pub enum Answer<'a> {
    /// Only its report, which has the number of rows.
    Count,
    /// The joined table.
    Rows(Select<'a>),
    /// The totals for each group of equal values in these columns.
    Groups(&'a [String], Vec<Total>),
}

/// One item of `--aggregate`.
#[derive(Clone)]
pub struct Total {
    /// Its column in the result.
    pub name: String,
    /// `None` counts rows.
    pub measure: Option<(Aggregate, String)>,
}

impl Total {
    /// The number of joined rows.
    pub fn count() -> Self {
        Self { name: "count".into(), measure: None }
    }
}

/// An [`Answer`] whose columns have been found.
enum Task {
    Count,
    Rows(Selection),
    Groups(Summary),
}

/// A join whose inputs are open, and whose columns have been found.
pub struct Prepared<'a> {
    request: &'a Request<'a>,
    files: [TableFile; 2],
    keys: Keys,
    task: Task,
    /// The side that is held in memory.
    pub held: Side,
}

/// What a [`Probe`] is made of.
struct Join<'a> {
    request: &'a Request<'a>,
    files: [TableFile; 2],
    keys: &'a Keys,
    held: Side,
}

impl Request<'_> {
    /// Opens the inputs, and refuses names and types that will not do.
    pub fn prepare(&self) -> Result<Prepared<'_>> {
        let files = [self.inputs[0].open()?, self.inputs[1].open()?];
        let names =
            KeyNames { names: Some(self.keys), flags: ["--on", "--right-on"], nulls_equal: self.nulls_equal };
        let (both, form) = (files.each_ref(), Form::KeyPairs(self.how));
        let keys = Keys::find(both, names)?;
        let task = match &self.answer {
            Answer::Count => Task::Count,
            &Answer::Rows(select) => {
                Task::Rows(Selection::new(both, Some(&keys), form, select, self.target)?)
            }
            Answer::Groups(by, totals) => {
                let catalog = Catalog::of_pairs(both, Some(&keys), self.how, &[]);
                Task::Groups(Summary::new(&catalog, by, totals, self.target)?)
            }
        };
        Ok(Prepared { request: self, held: self.side_to_hold(&files, &task), files, keys, task })
    }

    fn side_to_hold(&self, files: &[TableFile; 2], task: &Task) -> Side {
        let any_order = match task {
            Task::Count => true,
            Task::Groups(summary) => !summary.needs_joined_rows(),
            Task::Rows(_) => self.unordered,
        };
        let [left, right] = files.each_ref().map(TableFile::expected_rows);
        let is_smaller = left.zip(right).is_some_and(|(left, right)| left < right);
        let prefers_left = self.hold.map_or(is_smaller, |side| side == Side::Left);
        if any_order && has_right_columns(self.how) && prefers_left { Side::Left } else { Side::Right }
    }

    /// Reads both inputs again to find whether any keys are equal.
    fn has_match(&self, keys: &Keys) -> Result<bool> {
        let request = &Request {
            inputs: self.inputs.clone(),
            how: How::Semi,
            answer: Answer::Count,
            options: self.options.clone(),
            explain: None,
            ..*self
        };
        let files = [self.inputs[0].open()?, self.inputs[1].open()?];
        Ok(Join { request, files, keys, held: Side::Right }.count()?.pairs > 0)
    }
}

impl Join<'_> {
    fn count(self) -> Result<Stats> {
        Probe::run(self, Default::default(), Passes::One, |probe| probe.count())
    }
}

impl Prepared<'_> {
    /// The columns of the joined table, if that is what it gives.
    pub fn selection(&self) -> Option<&Selection> {
        if let Task::Rows(selection) = &self.task { Some(selection) } else { None }
    }

    /// Whether it is known how long the streamed side is, so that progress can be shown.
    pub fn has_length(&self) -> bool {
        self.files[other(self.held) as usize].expected_rows().is_some()
    }

    /// Hands `sink` the rows of the result. Groups come as one batch, even if there are none.
    pub fn run(self, sink: &mut dyn FnMut(RecordBatch) -> Result<()>) -> Result<Stats> {
        let Self { request, files, keys, task, held } = self;
        let join = Join { request, files, keys: &keys, held };
        // `None` where the result does not tell.
        let mut is_matched = None;
        let mut stats = match &task {
            Task::Count => join.count()?,
            Task::Rows(selection) => {
                let positions = SIDES.map(|side| selection.positions(side));
                let mut has_pair = false;
                let stats = Probe::run(join, positions, Passes::One, |probe| {
                    probe.pairs(|pairs| {
                        has_pair = has_pair || pairs.has_match();
                        sink(selection.batch(pairs, |_| unreachable!("an equi-join gives only rows"))?)
                    })
                })?;
                is_matched = has_right_columns(request.how).then_some(has_pair);
                stats
            }
            Task::Groups(summary) => {
                let positions = SIDES.map(|side| summary.positions(side));
                let (table, stats) =
                    Probe::run(join, positions, Passes::Several, |probe| summary.compute(probe))?;
                sink(summary.batch(table, request.target)?)?;
                stats
            }
        };
        if matches!(request.how, How::Inner | How::Semi) {
            is_matched = Some(stats.pairs > 0);
        }
        if is_matched != Some(true) && request.shard.is_none() {
            let is_unmatched = || is_matched.or_else(|| request.has_match(&keys).ok()) == Some(false);
            stats.warnings.extend(keys.near_miss().filter(|_| is_unmatched()));
        }
        request.inputs.iter().try_for_each(Input::check_unchanged)?;
        Ok(stats)
    }
}
