//! A running join and its caller: cancellation, progress, a failing sink, shared and borrowed inputs.

use std::time::{Duration, Instant};
use std::{io, thread};

use fastrand::Rng;
use nearjoin::{Device, Error, Monitor, Options, RangeJoin};

use crate::check::{Form, Problem};
use crate::configurations::Configuration;
use crate::errors::errors;
use crate::generate::uniform;
use crate::table::{Element, Table};

on_each_device!(
    cancelled_before_the_start,
    cancelled_between_batches,
    progress_rises_to_one,
    sink_error_comes_back,
    sink_panic_comes_back,
    joins_run_side_by_side,
    inputs_are_unchanged,
);

const EPS: f64 = 0.1;

fn problem() -> Problem {
    let table = Table::new(uniform(&mut Rng::with_seed(5), 1500, 3), 3, Element::F64);
    let problem = Problem::new("uniform", table, None, EPS);
    assert!(problem.has_hits_and_misses());
    problem
}

/// Options under which the result of `problem` comes in about twenty batches.
fn in_batches(problem: &Problem, device: Device) -> Options {
    Configuration::new(device).tune("batch", problem.hits.len() / 20).options()
}

fn cancelled_before_the_start(device: Device) {
    let (problem, monitor) = (problem(), Monitor::new());
    monitor.cancel();
    let options = Configuration::new(device).options().monitor(monitor);
    for error in errors(&RangeJoin::new(problem.left.points(), EPS).options(options)) {
        assert!(matches!(error, Error::Cancelled), "{error:?}");
    }
}

fn cancelled_between_batches(device: Device) {
    let (problem, monitor) = (problem(), Monitor::new());
    let join = RangeJoin::new(problem.left.points(), EPS)
        .options(in_batches(&problem, device).monitor(monitor.clone()));
    let mut delivered = 0;
    let result = join.stream(|batch| {
        delivered += batch.left.len();
        monitor.cancel();
        Ok(())
    });
    assert!(matches!(result, Err(Error::Cancelled)), "{result:?}");
    assert!(delivered < problem.hits.len() / 2, "{delivered} of {} pairs came", problem.hits.len());
    problem.check(&Configuration::new(device), Form::FULL);
}

/// The whole join would take many seconds.
#[test]
fn cancelled_from_another_thread_cpu() {
    let table = Table::new(uniform(&mut Rng::with_seed(6), 300_000, 32), 32, Element::F32);
    assert_stops_when_cancelled(Duration::from_millis(200), |options| {
        RangeJoin::new(table.points(), 1.5).options(options).count().map(drop)
    });
}

/// Cancels a long join under each index on the CPU, once it has run for `delay` past its first progress.
pub fn assert_stops_when_cancelled(
    delay: Duration,
    join: impl Fn(nearjoin::Options) -> nearjoin::Result<()> + Sync,
) {
    for configuration in Configuration::each_index(Device::Cpu) {
        let monitor = Monitor::new();
        let options = configuration.options().threads(2).monitor(monitor.clone());
        thread::scope(|scope| {
            let join = scope.spawn(|| join(options));
            while monitor.fraction() == 0.0 && !join.is_finished() {
                thread::sleep(Duration::from_millis(1));
            }
            thread::sleep(delay);
            let start = Instant::now();
            monitor.cancel();
            let result = join.join().unwrap();
            assert!(matches!(result, Err(Error::Cancelled)), "{configuration}: {result:?}");
            // Generous, since the other tests compete for the cores.
            assert!(start.elapsed() < Duration::from_secs(10), "{configuration}: {:?}", start.elapsed());
        });
    }
}

fn progress_rises_to_one(device: Device) {
    let (problem, monitor) = (problem(), Monitor::new());
    let join = RangeJoin::new(problem.left.points(), EPS)
        .options(in_batches(&problem, device).monitor(monitor.clone()));
    let mut seen = Vec::new();
    let result = join.stream(|_| {
        seen.push(monitor.fraction());
        Ok(())
    });
    result.unwrap();
    assert!(seen.is_sorted() && seen[0] < seen[seen.len() - 1], "{seen:?}");
    assert_eq!(monitor.fraction(), 1.0);
}

fn sink_error_comes_back(device: Device) {
    let problem = problem();
    for unordered in [false, true] {
        let join = RangeJoin::new(problem.left.points(), EPS)
            .options(in_batches(&problem, device).unordered(unordered));
        let mut calls = 0;
        let result = join.stream(|_| {
            calls += 1;
            if calls < 3 { Ok(()) } else { Err(io::Error::new(io::ErrorKind::BrokenPipe, "the reader left")) }
        });
        let Err(Error::Sink(error)) = result else { panic!("{result:?}") };
        assert_eq!((error.kind(), &error.to_string()[..]), (io::ErrorKind::BrokenPipe, "the reader left"));
        assert_eq!(calls, 3, "the sink was called after it failed");
    }
    problem.check(&Configuration::new(device), Form::FULL);
}

/// The workers must neither wait for the dead sink nor leave the device unusable.
fn sink_panic_comes_back(device: Device) {
    let problem = problem();
    let join = || RangeJoin::new(problem.left.points(), EPS).options(in_batches(&problem, device));
    let outcome = thread::scope(|scope| scope.spawn(|| join().stream(|_| panic!("a faulty sink"))).join());
    assert!(outcome.is_err());
    problem.check(&Configuration::new(device), Form::FULL);
}

fn joins_run_side_by_side(device: Device) {
    let problem = &problem();
    thread::scope(|scope| {
        for configuration in Configuration::each_index(device) {
            for configuration in [configuration.clone().overflowing(problem.hits.len() / 4), configuration] {
                scope.spawn(move || problem.check(&configuration, Form::FULL));
            }
        }
    });
}

fn inputs_are_unchanged(device: Device) {
    let rng = &mut Rng::with_seed(7);
    for &element in Element::ALL {
        let mut table = |rows, column_major| {
            let values = uniform(rng, rows, 3).iter().map(|value| value * 100.0).collect();
            Table::with_layout(values, 3, element, column_major)
        };
        let (left, right) = (table(200, false), table(150, true));
        let problem = Problem::new("borrowed", left.clone(), Some(right.clone()), 15.0);
        assert!(problem.has_hits_and_misses());
        for configuration in Configuration::each_index(device) {
            problem.check_kernel(&configuration);
        }
        assert!(problem.left.bytes() == left.bytes() && problem.right.unwrap().bytes() == right.bytes());
    }
}
