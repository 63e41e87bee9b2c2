//! A tree in double precision for each side of a join, from which rows are removed one by one.

use super::descent::{Descend, Descent};
use super::layout::{Directory, Layout};
use super::row_bytes;
use super::spans::Spans;
use crate::backend::Shrinking;
use crate::data::Neighbour;
use crate::index::{Method, Structure};
use crate::runtime::{Context, Hold, Level, Result, host};
use crate::space::{Precision, Problem};

pub struct TreePair<'a> {
    problem: Problem<'a>,
    simd: Level,
    layouts: [Layout; 2],
    spans: [Spans; 2],
    /// That of each row.
    positions: [Vec<u32>; 2],
    descent: Descent,
    point: Vec<f64>,
    _hold: Hold,
}

impl<'a> TreePair<'a> {
    /// `None` if it does not suit the join, or does not fit.
    pub fn new(problem: Problem<'a>, context: Context<'a>) -> Result<Option<Self>> {
        let (tables, progress) = ([problem.left, problem.right], context.progress);
        let method = &Method::new(Structure::Tree(Precision::Double), problem.query.eps);
        let bytes: usize = tables
            .iter()
            .map(|table| table.usable.len() * row_bytes(&problem, method) + 4 * table.rows)
            .sum();
        let suits = problem.geometry.scoring().is_none() && !problem.has_conditions();
        let Some(Ok(_hold)) = suits.then(|| context.budget.reserve(bytes as u64, "the trees")) else {
            return Ok(None);
        };
        let (layouts, spans) = context.stage("index", || {
            let layouts =
                tables.map(|table| Layout::new(table, &table.usable, 1, &problem, method, progress));
            let spans = [0, 1].map(|side| Spans::new(&layouts[side], &layouts[1 - side]));
            (layouts, spans)
        });
        progress.check()?;
        let positions = [0, 1].map(|side| {
            let mut positions = host::zeros(tables[side].rows);
            layouts[side]
                .rows()
                .iter()
                .zip(0..)
                .for_each(|(&row, position)| positions[row as usize] = position);
            positions
        });
        let (simd, descent, point) = (context.tune.simd, Descent::default(), Vec::new());
        Ok(Some(Self { problem, simd, layouts, spans, positions, descent, point, _hold }))
    }
}

impl Shrinking for TreePair<'_> {
    fn left_rows(&self) -> &[u32] {
        self.layouts[0].rows()
    }

    fn nearest(&mut self, side: usize, row: u32) -> (Option<Neighbour>, u64) {
        let Self { problem, simd, layouts, spans, positions, descent, point, .. } = self;
        let position = positions[side][row as usize] as usize;
        let Directory::Double(own) = &layouts[side].directory else { unreachable!("it has such trees") };
        point.clear();
        own.read(position, point);
        let (positions, right) = (spans[side].of(&(position..position + 1)), &layouts[1 - side]);
        let search =
            Descend { descent, point, left: None, own: None, positions, most: u64::MAX, right, problem };
        let evaluated = simd.run(search).unwrap_or(0);
        (descent.found.first().copied(), evaluated)
    }

    fn remove(&mut self, side: usize, row: u32) {
        let Layout { directory: Directory::Double(tree), len, .. } = &mut self.layouts[side] else {
            unreachable!("it has such trees")
        };
        tree.remove(self.positions[side][row as usize] as usize, *len);
    }
}
