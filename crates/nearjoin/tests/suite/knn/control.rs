//! A running kNN join and its caller: cancellation, progress, a failing sink, and other joins beside it.

use std::time::Duration;
use std::{io, thread};

use nearjoin::{Device, Error, KnnJoin, Metric, Monitor, Options};

use super::check::{Problem, nearest};
use crate::configurations::Configuration;
use crate::control::assert_stops_when_cancelled;
use crate::generate::cube;
use crate::table::{Element, Table};

on_each_device!(
    cancelled_before_the_start,
    cancelled_between_batches,
    progress_rises_to_one,
    sink_error_comes_back,
    sink_panic_comes_back,
    joins_run_side_by_side,
);

const ROWS: usize = 1000;
const K: usize = 6;

fn table() -> Table {
    cube(1, ROWS, 3, Element::F64)
}

/// For each route, options under which the result comes in about ten batches.
fn in_batches(device: Device) -> impl Iterator<Item = Options> {
    let routes = Configuration::each_knn_route(device, Metric::Euclidean, true);
    routes.into_iter().map(|route| route.tune("batch", ROWS * K / 10).options())
}

fn assert_still_works(device: Device) {
    Problem::new("uniform", table(), None, K).answer(nearest(K)).check(&Configuration::new(device));
}

fn cancelled_before_the_start(device: Device) {
    let (table, monitor) = (table(), Monitor::new());
    monitor.cancel();
    let join = KnnJoin::new(table.points(), K).options(Configuration::new(device).options().monitor(monitor));
    for error in [join.neighbors().err(), join.stream(|_| panic!("a cancelled join delivered a batch")).err()]
    {
        assert!(matches!(error, Some(Error::Cancelled)), "{error:?}");
    }
}

fn cancelled_between_batches(device: Device) {
    let table = table();
    for options in in_batches(device) {
        let (monitor, mut delivered) = (Monitor::new(), 0);
        let result = KnnJoin::new(table.points(), K)
            .options(options.clone().monitor(monitor.clone()))
            .stream(|batch| {
                delivered += batch.left.len();
                monitor.cancel();
                Ok(())
            });
        assert!(matches!(result, Err(Error::Cancelled)), "{options:?}: {result:?}");
        assert!(delivered < ROWS * K / 2, "{options:?}: {delivered} neighbours came");
    }
    assert_still_works(device);
}

/// The whole join would take many seconds.
#[test]
fn cancelled_from_another_thread_cpu() {
    let table = cube(2, 200_000, 32, Element::F32);
    assert_stops_when_cancelled(Duration::from_millis(100), |options| {
        KnnJoin::new(table.points(), K).options(options).neighbors().map(drop)
    });
}

fn progress_rises_to_one(device: Device) {
    let table = table();
    for options in in_batches(device) {
        let (monitor, mut seen) = (Monitor::new(), Vec::new());
        let join = KnnJoin::new(table.points(), K).options(options.clone().monitor(monitor.clone()));
        let result = join.stream(|_| {
            seen.push(monitor.fraction());
            Ok(())
        });
        result.unwrap();
        assert!(seen.is_sorted() && seen[0] < seen[seen.len() - 1], "{options:?}: {seen:?}");
        assert_eq!(monitor.fraction(), 1.0);
    }
}

fn sink_error_comes_back(device: Device) {
    let table = table();
    for options in in_batches(device) {
        let mut calls = 0;
        let result = KnnJoin::new(table.points(), K).options(options).stream(|_| {
            calls += 1;
            if calls < 3 { Ok(()) } else { Err(io::ErrorKind::BrokenPipe.into()) }
        });
        assert!(
            matches!(&result, Err(Error::Sink(error)) if error.kind() == io::ErrorKind::BrokenPipe),
            "{result:?}"
        );
        assert_eq!(calls, 3, "the sink was called after it failed");
    }
    assert_still_works(device);
}

/// The workers must neither wait for the dead sink nor leave the device unusable.
fn sink_panic_comes_back(device: Device) {
    let table = table();
    for options in in_batches(device) {
        let join = || KnnJoin::new(table.points(), K).options(options).stream(|_| panic!("a faulty sink"));
        assert!(thread::scope(|scope| scope.spawn(join).join()).is_err());
    }
    assert_still_works(device);
}

fn joins_run_side_by_side(device: Device) {
    let problem = Problem::new("uniform", table(), None, K);
    let answer = &problem.answer(nearest(K));
    thread::scope(|scope| {
        for route in answer.routes(device) {
            scope.spawn(move || answer.check(&route));
        }
    });
}
