//! Runs a join through each finisher, and compares what comes back with the oracle.

use std::fmt::Debug;
use std::ops::Range;

use nearjoin::{Aggregate, EquiJoin, Error, Grouping, Groups, How, KeyTable, Measured, Side, Stats};

use super::cells::{Cells, Kind, columns};
use super::oracle::{self, Group, Number, Request, Row};
use super::routes::Route;

pub const HOWS: [How; 6] = [How::Inner, How::Left, How::Right, How::Full, How::Semi, How::Anti];
pub const AGGREGATES: [Aggregate; 4] = [Aggregate::Sum, Aggregate::Min, Aggregate::Max, Aggregate::Mean];

pub fn has_right_side(how: How) -> bool {
    !matches!(how, How::Semi | How::Anti)
}

pub struct Problem {
    name: String,
    pub left: Vec<Cells>,
    pub right: Vec<Cells>,
    nulls_equal: bool,
    matches: Vec<Vec<usize>>,
}

impl Problem {
    pub fn new(name: impl Into<String>, left: Cells, right: Cells) -> Self {
        Self::with_columns(name, vec![left], vec![right], false)
    }

    pub fn with_columns(
        name: impl Into<String>,
        left: Vec<Cells>,
        right: Vec<Cells>,
        nulls_equal: bool,
    ) -> Self {
        let describe = |side: &[Cells]| {
            format!(
                "{} rows of {:?}",
                side[0].rows(),
                side.iter().map(|cells| cells.kind).collect::<Vec<_>>()
            )
        };
        let name = format!(
            "{}: {} and {}, nulls_equal={nulls_equal}",
            name.into(),
            describe(&left),
            describe(&right)
        );
        Self { name, matches: oracle::matches(&left, &right, nulls_equal), left, right, nulls_equal }
    }

    pub fn rows(&self, side: Side) -> usize {
        if side == Side::Left { self.left[0].rows() } else { self.right[0].rows() }
    }

    pub fn has_hits_and_misses(&self) -> bool {
        self.matches.iter().any(Vec::is_empty) && !self.matches.iter().all(Vec::is_empty)
    }

    /// The left side as a short part, an empty one and the rest.
    pub fn three_parts(&self) -> [Range<usize>; 3] {
        let rows = self.rows(Side::Left);
        [0..rows / 3, rows / 3..rows / 3, rows / 3..rows]
    }

    pub fn answer(&self, how: How) -> Answer<'_> {
        Answer { problem: self, how, rows: oracle::join(&self.matches, self.rows(Side::Right), how) }
    }

    /// Every kind of join through every finisher but the aggregates.
    pub fn check(&self, routes: &[Route]) {
        for how in HOWS {
            self.answer(how).check(routes);
        }
    }
}

/// The oracle's result for one kind of join.
pub struct Answer<'a> {
    problem: &'a Problem,
    how: How,
    pub rows: Vec<Row>,
}

impl<'a> Answer<'a> {
    pub fn run(&'a self, route: &'a Route) -> Run<'a> {
        let context = format!("{}, {:?} join, {route}", self.problem.name, self.how);
        Run { problem: self.problem, how: self.how, rows: &self.rows, route, context }
    }

    pub fn check(&self, routes: &[Route]) {
        let parts = self.problem.three_parts();
        for route in routes {
            let run = self.run(route);
            run.pairs();
            run.count();
            run.stream_parts(&parts);
            run.count_parts(&parts);
        }
    }

    /// Checks the aggregates, whole and in parts, and returns them or the measure that overflows.
    pub fn check_groups(&self, routes: &[Route], request: &Request) -> Result<Vec<Group>, usize> {
        let expected = oracle::aggregate(&self.rows, request);
        for route in routes {
            self.run(route).aggregate(request, &expected);
            self.run(route).aggregate_parts(request, &expected, &self.problem.three_parts());
        }
        expected
    }
}

pub struct Run<'a> {
    problem: &'a Problem,
    how: How,
    rows: &'a [Row],
    route: &'a Route,
    context: String,
}

impl<'a> Run<'a> {
    pub fn join(&self) -> EquiJoin<'a> {
        EquiJoin::new(&columns(&self.problem.left), &columns(&self.problem.right))
            .how(self.how)
            .nulls_equal(self.problem.nulls_equal)
            .options(self.route.options())
    }

    pub fn table(&self) -> KeyTable<'a> {
        self.succeed(self.join().table(self.problem.rows(Side::Left) as u64))
    }

    pub fn pairs(&self) -> Stats {
        let found = self.succeed(self.join().pairs());
        let lengths = found.right.as_ref().map(Vec::len);
        assert_eq!(lengths, has_right_side(self.how).then_some(found.left.len()), "{}", self.context);
        self.assert_rows("pairs", self.decode(0, &found.left, &found.right.unwrap_or_default()));
        self.assert_stats(&found.stats);
        found.stats
    }

    pub fn count(&self) {
        let found = self.succeed(self.join().count());
        assert_eq!(found.pairs, self.rows.len() as u64, "count: {}", self.context);
        self.assert_stats(&found.stats);
    }

    pub fn stream_parts(&self, parts: &[Range<usize>]) {
        let (mut table, mut found) = (self.table(), Vec::new());
        for (place, rows) in parts.iter().enumerate() {
            let part = self.left_part(place, rows);
            self.succeed(table.stream(&columns(&part), |batch| {
                let length = if has_right_side(self.how) { batch.left.len() } else { 0 };
                assert!(batch.right.len() == length && batch.distance.is_none(), "{}", self.context);
                found.extend(self.decode(rows.start, batch.left, batch.right));
                Ok(())
            }));
        }
        let unmatched = table.unmatched();
        assert!(unmatched.is_sorted(), "{}", self.context);
        found.extend(unmatched.iter().map(|&right| (None, Some(right as usize))));
        self.assert_rows(&format!("stream of {parts:?}"), found);
        self.assert_stats(&table.finish());
    }

    pub fn count_parts(&self, parts: &[Range<usize>]) {
        let mut table = self.table();
        for (place, rows) in parts.iter().enumerate() {
            let expected =
                self.rows.iter().filter(|row| row.0.is_some_and(|left| rows.contains(&left))).count();
            let found = self.succeed(table.count(&columns(&self.left_part(place, rows))));
            assert_eq!(found, expected as u64, "count of {rows:?}: {}", self.context);
        }
        let expected: Vec<_> = self.rows.iter().filter(|row| row.0.is_none()).map(|row| row.1).collect();
        let found: Vec<_> = table.unmatched().iter().map(|&right| Some(right as usize)).collect();
        self.assert_same("unmatched after a count", &found, &expected);
        self.assert_stats(&table.finish());
    }

    pub fn aggregate(&self, request: &Request, expected: &Result<Vec<Group>, usize>) {
        self.assert_groups("aggregate", self.join().aggregate(&grouping(request, request)), expected);
    }

    pub fn aggregate_parts(
        &self,
        request: &Request,
        expected: &Result<Vec<Group>, usize>,
        parts: &[Range<usize>],
    ) {
        let (mut table, firsts) = (self.table(), request.first_rows(Side::Left));
        let mut part = Request::default();
        for (place, rows) in parts.iter().enumerate() {
            let cut = |side, cells: &Cells| cells.part(if side == Side::Left { rows.clone() } else { 0..0 });
            part.by =
                request.by.iter().map(|(side, cells)| (*side, retype(cut(*side, cells), place))).collect();
            part.measures = request
                .measures
                .iter()
                .map(|(aggregate, side, cells)| (*aggregate, *side, cut(*side, cells)))
                .collect();
            let new = self
                .succeed(table.aggregate(&columns(&self.left_part(place, rows)), &grouping(&part, request)));
            if !firsts.is_empty() {
                let new: Vec<_> = new.iter().map(|&row| rows.start + row as usize).collect();
                let expected: Vec<_> = rows.clone().filter(|&row| firsts[row] == Some(row)).collect();
                self.assert_same(&format!("first rows of {rows:?}"), &new, &expected);
            }
        }
        self.assert_groups(
            &format!("aggregate of {parts:?}"),
            table.groups(&grouping(&part, request)),
            expected,
        );
    }

    fn left_part(&self, place: usize, rows: &Range<usize>) -> Vec<Cells> {
        self.problem.left.iter().map(|cells| retype(cells.part(rows.clone()), place)).collect()
    }

    fn decode(&self, start: usize, left: &[u32], right: &[u32]) -> Vec<Row> {
        let present = |row: usize, side| Some(row).filter(|&row| row != self.problem.rows(side));
        let right = |place: usize| right.get(place).and_then(|&row| present(row as usize, Side::Right));
        (0..left.len())
            .map(|place| (present(start + left[place] as usize, Side::Left), right(place)))
            .collect()
    }

    #[track_caller]
    fn succeed<T>(&self, result: nearjoin::Result<T>) -> T {
        result.unwrap_or_else(|error| panic!("{error:?}: {}", self.context))
    }

    #[track_caller]
    fn assert_rows(&self, what: &str, mut found: Vec<Row>) {
        if self.route.unordered {
            found.sort_by_key(|&(left, right)| (left.unwrap_or(usize::MAX), right));
        }
        self.assert_same(what, &found, self.rows);
    }

    #[track_caller]
    fn assert_groups(
        &self,
        what: &str,
        found: nearjoin::Result<Groups>,
        expected: &Result<Vec<Group>, usize>,
    ) {
        match (found, expected) {
            (Err(Error::Overflow { measure, .. }), Err(expected)) => {
                assert_eq!(measure, *expected, "{}", self.context)
            }
            (Ok(_), Err(measure)) => panic!("{what}: measure {measure} must overflow: {}", self.context),
            (found, _) => {
                let found = self.succeed(found);
                self.assert_same(what, &list(&found), expected.as_ref().unwrap());
                self.assert_stats(&found.stats);
            }
        }
    }

    #[track_caller]
    fn assert_stats(&self, stats: &Stats) {
        assert_eq!(stats.pairs, self.rows.len() as u64, "stats: {}", self.context);
        self.route.assert_obeyed(stats);
    }

    /// Shows the first difference, since the lists may be long.
    #[track_caller]
    fn assert_same<T: Debug + PartialEq>(&self, what: &str, found: &[T], expected: &[T]) {
        let lengths = (found.len(), expected.len());
        for place in 0..lengths.0.max(lengths.1) {
            assert_eq!(
                found.get(place),
                expected.get(place),
                "{what}, at {place} of {lengths:?}: {}",
                self.context
            );
        }
    }
}

/// Gives each later part another number type, if there is one that holds its values.
fn retype(cells: Cells, place: usize) -> Cells {
    if place == 0 || !Kind::NUMBERS.contains(&cells.kind) {
        return cells;
    }
    let holds = |kind: &&Kind| {
        let mut values = cells.values.iter();
        values.all(|value| oracle::key(value) == oracle::key(&value.as_ref().map(|value| kind.cast(value))))
    };
    cells.cast(*Kind::NUMBERS.iter().cycle().skip(3 * place + cells.rows() % 11).find(holds).unwrap())
}

/// Takes the left columns from one request and the right columns from another of the same shape.
pub fn grouping<'a>(left: &'a Request, right: &'a Request) -> Grouping<'a> {
    let of = |side| if side == Side::Left { left } else { right };
    let mut grouping = Grouping::new();
    for (place, &(side, _)) in left.by.iter().enumerate() {
        grouping = grouping.by(side, of(side).by[place].1.column());
    }
    for (place, &(aggregate, side, _)) in left.measures.iter().enumerate() {
        grouping = grouping.measure(aggregate, side, of(side).measures[place].2.column());
    }
    grouping
}

/// The engine's columns as the oracle's rows.
pub fn list(groups: &Groups) -> Vec<Group> {
    let numbers = |measured: &Measured| -> Vec<_> {
        match measured {
            Measured::Signed(values) => values.iter().map(|value| value.map(Number::Signed)).collect(),
            Measured::Unsigned(values) => values.iter().map(|value| value.map(Number::Unsigned)).collect(),
            Measured::Float(values) => values.iter().map(|value| value.map(Number::Float)).collect(),
            other => panic!("{other:?}"),
        }
    };
    let measures: Vec<_> = groups.measures.iter().map(numbers).collect();
    let mut lengths = measures.iter().map(Vec::len).chain([groups.left.len(), groups.right.len()]);
    assert!(lengths.all(|length| length == groups.counts.len()));
    let group = |place: usize| Group {
        first: (groups.left[place].map(|row| row as usize), groups.right[place].map(|row| row as usize)),
        count: groups.counts[place],
        measures: measures.iter().map(|numbers| numbers[place]).collect(),
    };
    (0..groups.counts.len()).map(group).collect()
}
