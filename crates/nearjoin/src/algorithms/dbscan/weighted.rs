//! DBSCAN of rows that have weights.
//!
//! The weights within `eps` of each row are added up first, which shows the core rows. Those are connected as a join of their own,
//! and the others are then joined against them.

use rayon::prelude::*;

use super::{NOISE, connect};
use crate::backend::{Connected, Output};
use crate::data::{Column, Components, Number, Query, Rows, Sum};
use crate::execute::{PreparedJoin, Request, Sides};
use crate::runtime::{Result, Side, Stats};

pub fn dbscan(
    request: &Request<'_>,
    query: Query,
    min_samples: usize,
    weights: Column<'_>,
) -> Result<(Components, Stats)> {
    let ((call, geometry), rows) = (request.begin(0)?, request.left.rows());
    let (context, backends) = (call.context(), &call.backends);
    let _rows = context.budget.reserve(13 * rows as u64, "the weight of each row")?;
    let weights = weights.to_weights(Side::Left, rows)?;
    let Sides { left: ref table, .. } = request.sides(&geometry, &call)?;
    let only = |rows: &Rows| table.only(rows.clone());

    let is_core = |row: u32, others: &[u32]| {
        let mut surplus = Sum::default();
        surplus.add(Number::Integer(-(min_samples as i128)));
        others.iter().chain([&row]).for_each(|&row| surplus.add(Number::Float(weights[row as usize])));
        !surplus.is_negative()
    };
    let mut core = vec![false; rows];
    let entries = Sides::new(only(&table.usable), None, &geometry).run(
        query.both_ways(),
        backends,
        context.during(0.0, 0.6),
        &mut |join| {
            join.scheduler.reduce(join.task(join.rows, Output::Lists)?, |lists| {
                let own = core[lists.span.start as usize..]
                    .par_iter_mut()
                    .zip(lists.span.clone())
                    .with_min_len(256);
                context.stage("cluster", || {
                    own.for_each(|(core, row)| {
                        *core = table.usable.contains(row) && is_core(row, lists.of(row))
                    })
                });
                Ok(())
            })
        },
    )?;
    let [others, cores] = [false, true]
        .map(|wanted| Rows::List(table.usable.iter().filter(|&row| core[row as usize] == wanted).collect()));

    let join = |finish: &mut dyn FnMut(&PreparedJoin<'_>) -> Result<u64>, query| {
        Sides::new(only(&cores), None, &geometry).run(query, backends, context.during(0.6, 0.9), finish)
    };
    let (Connected::Host(mut found), _) = connect(join, query, rows, 1, false)? else {
        unreachable!("it may not stay on a device")
    };
    Sides::new(only(&others), Some(only(&cores)), &geometry).run(
        query.of_two_sets(),
        backends,
        context.during(0.9, 1.0),
        &mut |join| {
            join.scheduler.reduce(join.task(join.rows, Output::Lists)?, |lists| {
                for row in lists.span.clone().filter(|&row| !core[row as usize]) {
                    found.labels[row as usize] = lists
                        .of(row)
                        .iter()
                        .map(|&other| found.labels[other as usize])
                        .min()
                        .unwrap_or(NOISE);
                }
                Ok(())
            })
        },
    )?;
    Ok((found, call.finish(entries)))
}
