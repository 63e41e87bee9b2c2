//! Multi-index hashing: a join for each of the [`HashTables`], which finds the pairs that belong to it.

use super::combined::{Combined, PartJoin};
use super::prepared::{Finish, PreparedJoin};
use super::scheduler::Scheduler;
use super::workers::WorkerSet;
use crate::backend::Backends;
use crate::data::Rows;
use crate::plan::DevicePlan;
use crate::runtime::{Context, Result};
use crate::space::{HashTables, Problem};

/// Builds all tables, and lets `finish` join some `rows` through them.
pub fn run(
    problem: Problem<'_>,
    rows: &Rows,
    tables: &HashTables,
    devices: &[DevicePlan],
    backends: &Backends,
    context: Context<'_>,
    finish: Finish<'_>,
) -> Result<u64> {
    context.recorder.count("hash-tables", tables.each().len() as u64);
    let query = problem.query.of_part(problem.right.usable.len(), problem.is_self_join());
    let problems =
        Vec::from_iter(tables.each().map(|table| Problem { query, hash_table: Some(table), ..problem }));
    let start = |&problem| WorkerSet::new(problem, devices.to_vec(), backends.device, query.eps, context);
    let sets = problems.iter().map(start).collect::<Result<Vec<_>>>()?;
    let all = &[problem.left, problem.right].map(|table| Rows::Span(0..table.rows as u32));
    let parts = problems.iter().zip(&sets).map(|(problem, set)| {
        let scheduler = Scheduler::new(problem, set, context);
        PartJoin {
            join: PreparedJoin { scheduler, backends, plan: set, rows: &problem.left.usable, guess: None },
            rows: all,
        }
    });
    Combined { problem, parts: parts.collect(), context }.run(rows, &sets[0], finish)
}
