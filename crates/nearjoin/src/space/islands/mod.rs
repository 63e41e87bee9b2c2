//! Islands: tight clumps of wide rows, inside which the matrix kernel cannot tell one pair from another.
//!
//! Its rounding error is a share of a row's distance from the frame's centre, so such a clump needs a centre of its own. An island
//! is a ball. Its left rows are those in the ball, and its right rows are all that they can reach, by the triangle inequality.
//! Copies of them are moved to the origin, and each island is a group, so that all islands are one join.
//!
//! The move is exact, and so changes no difference and no reference distance. It subtracts the centre only in the columns where
//! every value is within a factor of two of it (Sterbenz's lemma). In any other column the values are small already.

mod balls;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::HashMap;
use rayon::prelude::*;

use super::geometry::Geometry;
use super::problem::Problem;
use super::product::Format;
use crate::data::{CHUNK, GroupSizes, RowGroups, Rows, Stored, Table};
use crate::runtime::{Budget, Progress, Tune, host};
use balls::{Ball, Sight};

/// Narrower rows are better served by a tree in double precision.
const FEWEST_COLUMNS: usize = 12;
/// A join that compares fewer values is over too soon to look for any.
const FEWEST_VALUES: f64 = 1e8;
/// The rows in one parallel task.
const ROWS: usize = 1024;

pub struct Islands {
    balls: Vec<Ball>,
    /// On each side, in the order of their rows. A right row may be on several islands.
    members: [Vec<Member>; 2],
    pub sizes: GroupSizes,
    /// The left rows that are on none.
    pub rest: Rows,
}

#[derive(Clone, Copy, PartialEq)]
struct Member {
    row: u32,
    ball: u32,
    /// One for each ball and each group of the input.
    group: u32,
}

impl Islands {
    /// Whether they could slow down a join of so many pairs.
    pub fn may_matter(geometry: &Geometry, columns: usize, pairs: f64, tune: &Tune) -> bool {
        let by_default = || !tune.fixes_method() && pairs * columns as f64 >= FEWEST_VALUES;
        columns >= FEWEST_COLUMNS && geometry.has_products() && tune.islands.unwrap_or_else(by_default)
    }

    /// Roughly the share of all pairs that lie on islands.
    pub fn likely_share(problem: &Problem<'_>, format: Format) -> f64 {
        Sight { problem, format }.blind_share()
    }

    /// Whether the rows are at hand, and copies of them would fit. Under conditions, a row's nearest may lie beyond its island.
    pub fn are_possible(Problem { left, right, query, .. }: &Problem<'_>, budget: &Budget) -> bool {
        let is_at_hand = |table: &Table<'_>| table.on_card().is_none() && !table.values.is_raw();
        (left.operands.is_empty() || !query.is_nearest())
            && is_at_hand(left)
            && is_at_hand(right)
            && 4 * (left.size() + right.size()) <= budget.reservable()
    }

    /// `None` if no left row is on one, or if cancelled.
    pub fn find(problem: &Problem<'_>, format: Format, progress: Progress<'_>) -> Option<Self> {
        let (Problem { left, right, query, .. }, balls) = (*problem, Sight { problem, format }.balls());
        let reached = visit_rows(right, progress, |row, point, reached| {
            let within = |(ball, number): (&Ball, u32)| {
                ball.square_to(point).map(|square| (row, number, square <= ball.radius.powi(2)))
            };
            reached.extend(balls.iter().zip(0..).filter_map(within));
        });
        // For each ball and group: its number, and its right rows in the ball.
        let mut groups = HashMap::<(u32, u32), (u32, usize)>::default();
        let member = |(row, ball, is_inside): (u32, u32, bool)| {
            let next = groups.len() as u32;
            let (group, inside) = groups.entry((ball, right.group(row))).or_insert((next, 0));
            *inside += usize::from(is_inside);
            Member { row, ball, group: *group }
        };
        let others: Vec<_> = reached.into_iter().map(member).collect();
        let own = visit_rows(left, progress, |row, point, own| {
            let on = |(ball, number): (&Ball, u32)| {
                let &(group, inside) =
                    ball.holds(point).then(|| groups.get(&(number, left.group(row))))??;
                // Only a row that has enough neighbours in the ball is sure to need none beyond its reach.
                (inside > query.length()).then_some(Member { row, ball: number, group })
            };
            own.extend(balls.iter().zip(0..).find_map(on));
        });
        let mut taken = own.iter().peekable();
        let rest =
            left.usable.iter().filter(|&row| taken.next_if(|member| member.row == row).is_none()).collect();
        let (members, mut sizes) = ([own, others], vec![[0; 2]; groups.len()]);
        (0..2)
            .for_each(|side| members[side].iter().for_each(|member| sizes[member.group as usize][side] += 1));
        let sizes = GroupSizes::new(&sizes, groups.len() as u32, members.each_ref().map(Vec::len));
        let is_of_use =
            !members[0].is_empty() && members[1].len() <= (2 * right.usable.len()).min(i32::MAX as usize);
        (is_of_use && !progress.cancelled()).then_some(Self { balls, members, sizes, rest: Rows::List(rest) })
    }

    pub fn count(&self) -> usize {
        self.balls.len()
    }

    /// The pairs on all of them.
    pub fn pairs(&self) -> f64 {
        self.members[0].len() as f64 * self.members[1].len() as f64 * self.sizes.share
    }

    /// For each side: the input's row at each place of its copy.
    pub fn rows(&self) -> [Rows; 2] {
        self.members.each_ref().map(|members| Rows::List(members.iter().map(|member| member.row).collect()))
    }

    /// The moved copy of the left rows, that of the right rows unless it is the same, and their geometry.
    pub fn moved(
        &self,
        problem: &Problem<'_>,
        budget: &Budget,
    ) -> (Table<'static>, Option<Table<'static>>, Geometry) {
        let (tables, columns) = ([problem.left, problem.right], problem.columns());
        let sides = if problem.is_self_join() && self.members[0] == self.members[1] { 1 } else { 2 };
        let stays: Vec<_> = (0..self.balls.len() * columns).map(|_| AtomicBool::new(false)).collect();
        for (table, members) in tables.iter().zip(&self.members).take(sides) {
            let check = |point: &mut Vec<f64>, &Member { row, ball, .. }: &Member| {
                table.row(row, point);
                let own = self.balls[ball as usize].centre.iter().zip(&stays[ball as usize * columns..]);
                for (value, (&centre, stays)) in point.iter().zip(own) {
                    let value = value * centre.signum();
                    if !(centre.abs() <= 2.0 * value && value <= 2.0 * centre.abs() || stays.load(Relaxed)) {
                        stays.store(true, Relaxed);
                    }
                }
            };
            members.par_iter().with_min_len(CHUNK / columns).for_each_init(|| vec![0.0; columns], check);
        }
        let centres = self.balls.iter().flat_map(|ball| &ball.centre).zip(stays);
        let origins: Vec<f64> =
            centres.map(|(&centre, stays)| if stays.into_inner() { 0.0 } else { centre }).collect();
        let copy = |side: usize| {
            let (table, members) = (tables[side], &self.members[side]);
            let values = match tables.iter().all(|table| table.is_single()) {
                true => Stored::F32(move_rows(table, members, &origins, |value| value as f32).into()),
                false => Stored::F64(move_rows(table, members, &origins, |value| value).into()),
            };
            let numbers = members.iter().map(|member| member.group).collect();
            let rows = || Rows::List(members.iter().map(|member| member.row).collect());
            let operands = table.operands.iter().map(|operand| operand.part(&rows()).into_owned()).collect();
            let mut table = Table { operands, ..Table::valid(values, Vec::new(), members.len(), columns) };
            table.groups = (self.sizes.share < 1.0).then_some(RowGroups { numbers, sizes: self.sizes });
            Table { _hold: Some(budget.hold(table.size() + 16 * members.len() as u64)), ..table }
        };
        // The copies hold the values as the norm sees them.
        (copy(0), (sides > 1).then(|| copy(1)), Geometry { is_normalized: false, ..problem.geometry.clone() })
    }
}

/// All that `visit` finds for a table's rows, in their order. It gets each with its values.
fn visit_rows<T: Send>(
    table: &Table<'_>,
    progress: Progress<'_>,
    visit: impl Fn(u32, &[f64], &mut Vec<T>) + Sync,
) -> Vec<T> {
    let starts = (0..table.usable.len()).into_par_iter().step_by(ROWS).filter(|_| !progress.cancelled());
    let visit_from = |start: usize| {
        let (mut point, mut found) = (vec![0.0; table.columns], Vec::new());
        for row in (start..table.usable.len().min(start + ROWS)).map(|place| table.usable.get(place)) {
            table.row(row, &mut point);
            visit(row, &point, &mut found);
        }
        found
    };
    starts.flat_map_iter(visit_from).collect()
}

fn move_rows<T: bytemuck::Pod + Send>(
    table: &Table<'_>,
    members: &[Member],
    origins: &[f64],
    narrow: impl Fn(f64) -> T + Sync,
) -> Vec<T> {
    let (columns, step) = (table.columns, CHUNK.div_ceil(table.columns));
    host::in_chunks(
        members.len() * columns,
        step * columns,
        || false,
        |chunk, values| {
            let mut point = vec![0.0; columns];
            for (values, member) in values.chunks_exact_mut(columns).zip(&members[chunk * step..]) {
                table.row(member.row, &mut point);
                let moved = point.iter().zip(&origins[member.ball as usize * columns..]);
                values.iter_mut().zip(moved).for_each(|(value, (own, origin))| *value = narrow(own - origin));
            }
        },
    )
}
