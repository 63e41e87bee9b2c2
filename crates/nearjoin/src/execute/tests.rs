//! Scheduling, merging and failover, against a backend that follows a script.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::request::Request;
use super::workers::WorkerSet;
use crate::backend::{Backend, Built, BuiltIndex, Lists, Output, Quota, Rates, Slice, Stop, Task, Worker};
use crate::data::{Columns, Neighbour, Pairing, Points, Query, Target, merge_list};
use crate::index::Method;
use crate::options::{Device, Options};
use crate::plan::{ChosenPlan, DevicePlan, SecondPlan};
use crate::runtime::{Context, Error, Progress, Result, lock};
use crate::space::{Base, Problem};

/// What a scripted worker does. It finds its matches by comparing all pairs.
#[derive(Clone, Copy, Default)]
struct Script {
    /// A task of more rows than this is full, though its load says that it fits.
    most_rows: Option<usize>,
    /// Its load is 1 for so many rows.
    rows_in_room: Option<usize>,
    /// It fails at its search or its write of this number, from 0, and leaves wrong values behind.
    failing_step: Option<usize>,
    /// Whether it returns its nearest rows, instead of writing them in place.
    holds_lists: bool,
    /// So many of its plans overrun their quotas, each followed by another.
    wrong_plans: usize,
}

#[derive(Clone)]
struct Scripted {
    name: &'static str,
    script: Script,
    /// The rows of each search, and an empty span for each write.
    steps: Arc<Mutex<Vec<Range<u32>>>>,
}

struct ScriptedWorker<'a>(Scripted, Problem<'a>);

/// A list for each row of a span.
struct ScriptedLists(Scripted, Vec<Vec<Neighbour>>);

impl Scripted {
    fn new(name: &'static str, script: Script) -> Self {
        Self { name, script, steps: Arc::default() }
    }

    fn step(&self, span: Range<u32>) -> Result<()> {
        let mut steps = lock(&self.steps);
        steps.push(span);
        if self.script.failing_step == Some(steps.len() - 1) {
            Err(Error::Device("as scripted".into()))
        } else {
            Ok(())
        }
    }

    fn searches(&self) -> Vec<Range<u32>> {
        lock(&self.steps).iter().filter(|span| !span.is_empty()).cloned().collect()
    }
}

impl Backend for Scripted {
    fn name(&self) -> &str {
        self.name
    }

    fn is_host(&self) -> bool {
        true
    }

    fn rates(&self, _: Context<'_>) -> Rates {
        unreachable!("its plan is given")
    }

    fn available(&self, _: Context<'_>) -> Result<u64> {
        Ok(1 << 30)
    }

    fn row_bytes(&self, _: &Problem<'_>, _: &Method) -> u64 {
        1
    }

    fn build<'a>(&self, problem: Problem<'a>, method: Method, context: Context<'a>) -> Result<Built<'a>> {
        Ok(Built { worker: self.worker(problem, method, 0, context)?, index: Arc::new(self.clone()) })
    }
}

impl BuiltIndex for Scripted {
    fn worker<'a>(
        &self,
        problem: Problem<'a>,
        _: Method,
        _: usize,
        _: Context<'a>,
    ) -> Result<Box<dyn Worker + 'a>> {
        Ok(Box::new(ScriptedWorker(self.clone(), problem)))
    }
}

impl ScriptedWorker<'_> {
    fn search(&self, task: &Task) -> Result<ScriptedLists, Stop> {
        let Self(backend, problem) = self;
        backend.step(task.rows.span())?;
        if task.quota.rechecked > 0.0 {
            return Err(Stop::Overrun);
        }
        if backend.script.most_rows.is_some_and(|most| task.rows.len() > most) {
            return Err(Stop::Full);
        }
        let list = |row: u32| {
            let others = problem
                .right
                .usable
                .iter()
                .filter(|&other| task.rows.contains(row) && task.pairing.admits(row, other));
            let others = others.map(|other| Neighbour::new(problem.reference().distance(row, other), other));
            let mut list: Vec<_> = others.filter(|other| other.distance() <= problem.query.eps).collect();
            if let Some(k) = problem.query.k {
                list.sort();
                list.resize(k, Neighbour::new(f64::INFINITY, problem.absent()));
            }
            list
        };
        Ok(ScriptedLists(backend.clone(), task.rows.span().map(list).collect()))
    }
}

impl Worker for ScriptedWorker<'_> {
    fn range(&self, task: &Task, _: Progress<'_>) -> Result<Slice<'_>, Stop> {
        let (lists, mut offsets) = (self.search(task)?, vec![0]);
        lists.1.iter().for_each(|list| offsets.push(offsets[offsets.len() - 1] + list.len() as u64));
        let pairs = offsets[offsets.len() - 1];
        Ok(Slice { span: task.rows.span(), pairs, records: pairs, offsets, lists: Some(Box::new(lists)) })
    }

    fn nearest(
        &self,
        task: &Task,
        target: Target<'_>,
        progress: Progress<'_>,
    ) -> Result<Option<Box<dyn Lists + '_>>, Stop> {
        let lists = self.search(task)?;
        if self.0.script.holds_lists {
            return Ok(Some(Box::new(lists)));
        }
        Ok(lists.write(&[], 0..lists.1.len(), target, progress).map(|()| None)?)
    }

    fn load(&self, task: &Task) -> f64 {
        self.0.script.rows_in_room.map_or(0.0, |room| task.rows.len() as f64 / room as f64)
    }

    fn slice_load(&self) -> f64 {
        0.5
    }
}

impl Lists for ScriptedLists {
    fn write(&self, _: &[u64], rows: Range<usize>, mut target: Target<'_>, _: Progress<'_>) -> Result<()> {
        self.0.step(0..0).inspect_err(|_| target.fill_missing(u32::MAX))?;
        for (at, entry) in self.1[rows].iter().flatten().enumerate() {
            target.right[at] = MaybeUninit::new(entry.row);
            target
                .distances
                .iter_mut()
                .for_each(|distances| distances[at] = MaybeUninit::new(entry.distance()));
        }
        Ok(())
    }
}

const ROWS: u32 = 32;
/// It is invalid, and skipped.
const GAP: u32 = 8;
const RANGE: Query = Query { eps: 1.0, k: None, pairing: Pairing::Later, connects: false };
const NEAREST: Query = Query { eps: f64::INFINITY, k: Some(2), pairing: Pairing::Others, connects: false };

/// The right rows of a self-join of the points 0, 1, 2 and so on, and the warnings.
fn join(query: Query, backends: &[&Scripted], hints: &[(&str, &str)]) -> Result<(Vec<u32>, Vec<String>)> {
    let values: Vec<f64> = (0..ROWS).map(|row| if row == GAP { f64::NAN } else { row.into() }).collect();
    let options =
        hints.iter().fold(Options::new().skip_invalid(true), |options, hint| options.tune(hint.0, hint.1));
    let request = Request { options, ..Request::new(Points::new(&values, 1)?) };
    let (call, geometry) = request.begin(0)?;
    let base = Base::new(request.sides(&geometry, &call)?.left, None, geometry.clone(), true);
    let plan = |&backend: &&Scripted| DevicePlan {
        backend: Arc::new(backend.clone()),
        chosen: ChosenPlan::cpu_fallback(1),
        searching: 1e-3,
        writing: 0.0,
        index: None,
        second: (0..backend.script.wrong_plans).fold(None, |next, _| {
            let (chosen, quota) = (ChosenPlan::cpu_fallback(1), Quota { evaluated: 0.0, rechecked: 1.0 });
            Some(SecondPlan { chosen, multiplied: None, quota, next: next.map(Box::new) })
        }),
    };
    let (plans, mut found) = (backends.iter().map(plan).collect(), Columns::new(false, true));
    let workers =
        WorkerSet::new(Problem::new(&base.table, &base, query), plans, Device::Auto, 1.0, call.context())?;
    workers.run(&call.backends, &mut |join| {
        if query.is_nearest() {
            return join.scheduler.nearest_table(0..ROWS, &mut found).map(|()| 0);
        }
        let started = join.scheduler.start(Task::new(query, join.rows.clone(), Output::SortedLists))?;
        started
            .finish(|slice, context| slice.append_to(&mut found, 0..slice.span.len(), 0, context))
            .map(|()| 0)
    })?;
    Ok((found.right, call.finish(0).warnings))
}

fn expected(query: Query) -> Vec<u32> {
    let nearest = |row: u32| match row {
        0 => [1, 2],
        7 => [6, 5],
        GAP => [ROWS; 2],
        9 => [10, 7],
        31 => [30, 29],
        _ => [row - 1, row + 1],
    };
    match query.k {
        None => (1..ROWS).filter(|row| ![GAP, GAP + 1].contains(row)).collect(),
        Some(_) => (0..ROWS).flat_map(nearest).collect(),
    }
}

#[test]
fn slices_follow_the_load_and_a_full_one_is_halved() {
    let cases = [
        (Script::default(), Vec::from_iter(std::iter::once(0..32))),
        (Script { rows_in_room: Some(16), ..Script::default() }, vec![0..8, 9..17, 17..25, 25..32]),
        (Script { most_rows: Some(15), ..Script::default() }, vec![0..32, 0..16, 16..32, 16..24, 24..32]),
    ];
    for ((script, searches), query) in cases.iter().flat_map(|case| [(case, RANGE), (case, NEAREST)]) {
        let backend = Scripted::new("a", *script);
        assert_eq!(join(query, &[&backend], &[]).unwrap(), (expected(query), vec![]));
        assert_eq!(&backend.searches(), searches);
    }
}

#[test]
fn each_wrong_plan_is_tried_once() {
    for query in [RANGE, NEAREST] {
        let backend =
            Scripted::new("a", Script { wrong_plans: 2, rows_in_room: Some(16), ..Script::default() });
        assert_eq!(join(query, &[&backend], &[]).unwrap(), (expected(query), vec![]));
        assert_eq!(backend.searches(), [0..8, 0..8, 0..8, 9..17, 17..25, 25..32]);
    }
}

#[test]
fn a_row_that_does_not_fit_is_an_error() {
    let backend = Scripted::new("a", Script { most_rows: Some(0), ..Script::default() });
    assert!(join(RANGE, &[&backend], &[]).unwrap_err().to_string().contains("one row"));
}

#[test]
fn blocks_and_shares_are_merged() {
    for query in [RANGE, NEAREST] {
        for hints in [&[("block-rows", "5")][..], &[("share", "on")], &[("share", "on"), ("block-rows", "3")]]
        {
            let backends = ["a", "b"]
                .map(|name| Scripted::new(name, Script { most_rows: Some(2), ..Script::default() }));
            assert_eq!(
                join(query, &backends.each_ref(), hints).unwrap(),
                (expected(query), vec![]),
                "{hints:?}"
            );
            assert_eq!(backends[1].searches().is_empty(), hints[0].0 != "share");
        }
    }
}

#[test]
fn another_worker_redoes_the_work_of_one_that_fails_at_any_step() {
    for (query, holds_lists) in [(RANGE, true), (NEAREST, true), (NEAREST, false)] {
        for (hints, step) in [&[][..], &[("block-rows", "5")]]
            .into_iter()
            .flat_map(|hints| (0..8).map(move |step| (hints, step)))
        {
            let script = Script { rows_in_room: Some(16), holds_lists, ..Script::default() };
            let failing = || Scripted::new("a", Script { failing_step: Some(step), ..script });
            let warning = "a failed, so its work goes to b: as scripted".to_string();
            let outcome = join(query, &[&failing(), &Scripted::new("b", script)], hints);
            assert_eq!(outcome.unwrap(), (expected(query), vec![warning]), "step {step}, {hints:?}");
            assert!(matches!(join(query, &[&failing()], hints), Err(Error::Device(_))));
        }
    }
}

#[test]
fn lists_merge_by_distances_of_either_sign_and_then_by_row() {
    let (mut rows, mut distances) = ([4, 2, 9, 9], [-1.0, 0.0, f64::INFINITY, f64::INFINITY]);
    let offers = [(-3.0, 7), (-1.0, 5), (-0.0, 3)].map(|(distance, row)| Neighbour::new(distance, row));
    merge_list(&mut rows, &mut distances, offers.into_iter(), &mut Vec::new());
    assert_eq!((rows, distances), ([7, 4, 5, 2], [-3.0, -1.0, -1.0, 0.0]));
}
