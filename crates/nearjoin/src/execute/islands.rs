//! A join whose input has [`Islands`]. They are one small join, with a frame and a plan of its own, and the other left rows against all
//! right rows are another. What the two find is merged.

use super::combined::{Combined, PartJoin};
use super::prepared::{Finish, Sides};
use crate::backend::Backends;
use crate::data::Rows;
use crate::runtime::{Context, Result};
use crate::space::{Islands, Problem};

/// Prepares both small joins, and lets `finish` join some `rows` through them. They lie within so many others, their `depth`.
pub fn run(
    problem: Problem<'_>,
    rows: &Rows,
    islands: Islands,
    depth: usize,
    backends: &Backends,
    context: Context<'_>,
    finish: Finish<'_>,
) -> Result<u64> {
    let (Problem { left, right, query, .. }, count) = (problem, islands.count());
    context.recorder.count("islands", count as u64);
    let mut finish = |parts: Vec<PartJoin<'_>>| {
        let share = 100.0 * parts[0].join.rows.len() as f64 / left.usable.len() as f64;
        let plan = parts[parts.len() - 1].join.plan;
        let plan = format!(
            "{plan}\nClumps: {share:.0}% of the left rows lie in tight clumps, {count} in all, which are joined apart."
        );
        Combined { problem, parts, context }.run(rows, &plan, finish)
    };
    let (own, others, geometry) = context.stage("gather", || islands.moved(&problem, context.budget));
    context.progress.check()?;
    let (moved, all) = (&islands.rows(), &[left, right].map(|table| Rows::Span(0..table.rows as u32)));
    let own_query = query.of_part(moved[1].len(), others.is_none());
    Sides { depth, ..Sides::new(own, others, &geometry) }.run(own_query, backends, context, &mut |&first| {
        if islands.rest.len() == 0 {
            return finish(vec![PartJoin { join: first, rows: moved }]);
        }
        let rest = Sides::new(
            left.only(islands.rest.clone()),
            Some(right.only(right.usable.clone())),
            problem.geometry,
        );
        Sides { depth, ..rest }.run(
            query.of_part(right.usable.len(), false),
            backends,
            context,
            &mut |&join| finish(vec![PartJoin { join: first, rows: moved }, PartJoin { join, rows: all }]),
        )
    })
}
