//! Cuts a join into parts by one of its conditions, so that most of the pairs that fail it are never evaluated.
//!
//! Each pair that meets the conditions lies in exactly one part, and every part still tests its pairs. So a cut changes the time
//! alone. It costs an index for each part and a merge, and is made only if a `survey` shows many pairs to spare. A part may be cut
//! in turn by another condition.

mod keys;
mod radii;
mod stripes;
mod survey;

use super::combined::{Combined, PartJoin};
use super::prepared::{Finish, Sides};
use crate::backend::Backends;
use crate::data::{Column, Operand, RowGroups, Rows, Table, Test};
use crate::equi::group_by_keys;
use crate::runtime::{Context, Result};
use crate::space::Problem;
pub use survey::Survey;

/// The bytes that a part may take for each row, with its index. They are all held at once.
const ROW_BYTES: u64 = 96;

/// Pairs are the left side's, and then the right side's.
pub struct Part {
    rows: [Rows; 2],
    eps: f64,
    /// If only rows with equal ones are in it.
    keys: Option<[Vec<u32>; 2]>,
    /// If only rows with different ones are.
    differing: Option<[Vec<u32>; 2]>,
}

impl Part {
    fn whole(problem: &Problem<'_>) -> Self {
        let rows = [problem.left, problem.right].map(|table| table.usable.clone());
        Self { rows, eps: problem.query.eps, keys: None, differing: None }
    }

    /// Whether its two sides are alike, given that the whole join's are.
    fn is_symmetric(&self) -> bool {
        self.rows[0].iter().eq(self.rows[1].iter())
            && self.keys.as_ref().is_none_or(|[left, right]| left == right)
    }

    /// One side. The operands before `uncut` have had their turn to cut.
    fn table<'t>(&self, whole: &'t Table<'t>, side: usize, uncut: usize, context: Context<'_>) -> Table<'t> {
        let mut table = whole.only(self.rows[side].clone());
        table.operands[..uncut].iter_mut().for_each(|operand| operand.may_cut = false);
        if let Some(differing) = &self.differing {
            let words = differing[side].iter().map(|&number| number.into()).collect();
            table.operands.insert(0, Operand { test: Test::Differ, words, may_cut: false });
        }
        Table {
            _hold: Some(context.budget.hold(12 * whole.rows as u64 + 4 * self.rows[side].len() as u64)),
            ..table
        }
    }
}

/// The parts of a join, and how many of its operands have had their turn.
pub struct Cut {
    parts: Vec<Part>,
    uncut: usize,
}

/// Cuts by the first condition that is worth it.
pub fn parts(problem: &Problem<'_>, backends: &Backends, context: Context<'_>) -> Option<Cut> {
    let Problem { left, right, .. } = *problem;
    let is_open =
        left.operands.iter().any(|operand| operand.may_cut) && left.usable.len().min(right.usable.len()) > 0;
    let room = context.budget.reservable()
        / (ROW_BYTES + right.row_size() as u64)
        / (left.rows + right.rows).max(1) as u64;
    if !is_open || room < 2 || context.tune.cuts == Some(false) {
        return None;
    }
    context.stage("plan", || {
        let survey = &Survey::new(problem, backends.may_lead(), context.tune.cuts.is_some());
        (0..left.operands.len()).filter(|&place| left.operands[place].may_cut).find_map(|place| {
            let words = [left, right].map(|table| &table.operands[place].words[..]);
            let mut parts = match left.operands[place].test {
                Test::Differ => keys::parts(problem, words, survey),
                Test::Radii => radii::parts(problem, words, survey, room as usize),
                window => stripes::parts(problem, words, window, survey),
            }?;
            parts.retain(|part| part.rows.iter().all(|rows| rows.len() > 0));
            (1..=2 * room as usize).contains(&parts.len()).then_some(Cut { parts, uncut: place + 1 })
        })
    })
}

/// Prepares all parts, and lets `finish` join some `rows` through them.
pub fn run(
    problem: Problem<'_>,
    rows: &Rows,
    cut: Cut,
    backends: &Backends,
    context: Context<'_>,
    finish: Finish<'_>,
) -> Result<u64> {
    context.recorder.count("parts", cut.parts.len() as u64);
    let all = &[problem.left, problem.right].map(|table| Rows::Span(0..table.rows as u32));
    let Cut { mut parts, uncut } = cut;
    let preparing = Preparing { problem, all, uncut, backends, context };
    preparing.next(&mut parts, &[], &mut |parts| {
        let plan = format!(
            "{}\nConditions: {} parts spare most of the pairs that fail them.",
            parts[parts.len() - 1].join.plan,
            parts.len()
        );
        Combined { problem, parts: parts.to_vec(), context }.run(rows, &plan, finish)
    })
}

struct Preparing<'a> {
    problem: Problem<'a>,
    all: &'a [Rows; 2],
    uncut: usize,
    backends: &'a Backends,
    context: Context<'a>,
}

impl Preparing<'_> {
    /// Adds the `waiting` parts to those that are `ready`, and calls `finish` with all.
    fn next(
        &self,
        waiting: &mut Vec<Part>,
        ready: &[PartJoin<'_>],
        finish: &mut dyn FnMut(&[PartJoin<'_>]) -> Result<u64>,
    ) -> Result<u64> {
        let (&Self { problem, all, uncut, backends, context }, Some(part)) = (self, waiting.pop()) else {
            return finish(ready);
        };
        let is_same = problem.is_self_join() && part.is_symmetric();
        let mut left = part.table(problem.left, 0, uncut, context);
        let mut right = (!is_same).then(|| part.table(problem.right, 1, uncut, context));
        match (part.keys, &problem.left.groups, &problem.right.groups) {
            (Some(keys), Some(own), Some(others)) => {
                let keys = [(own, &keys[0]), (others, &keys[1])]
                    .map(|(groups, keys)| [&*groups.numbers, keys].map(Column::numbers));
                let group =
                    || group_by_keys([&keys[0], &keys[1]], &mut left, right.as_mut(), backends, context);
                context.recorder.time("prepare", group)?;
            }
            (Some(keys), ..) => {
                let tables = [&mut left].into_iter().chain(&mut right);
                tables
                    .zip(RowGroups::of_numbers(keys))
                    .for_each(|(table, groups)| table.groups = Some(groups));
            }
            _ => {}
        }
        let query = problem.within(part.eps).query.of_part(part.rows[1].len(), is_same);
        drop((part.rows, part.differing));
        Sides::new(left, right, problem.geometry).run(query, backends, context, &mut |&join| {
            self.next(waiting, &[ready, &[PartJoin { join, rows: all }]].concat(), finish)
        })
    }
}
