//! A running join and its caller: cancellation, progress, a failing sink, shared inputs.

use std::{io, thread};

use nearjoin::{Batch, Device, EquiJoin, Error, Grouping, How, Monitor};

use super::cells::{Kind, columns};
use super::check::Problem;
use super::errors::errors;
use super::generate::uniform;
use super::routes::Route;

on_each_device!(
    cancelled_before_the_start,
    cancelled_between_batches,
    progress_rises_to_one,
    sink_error_comes_back,
    sink_panic_comes_back,
    joins_run_side_by_side,
);

const ROWS: usize = 4000;

fn problem() -> Problem {
    let problem =
        Problem::new("uniform", uniform(1, Kind::I64, ROWS, 1000), uniform(2, Kind::I64, 1000, 1000));
    assert!(problem.has_hits_and_misses());
    problem
}

/// A join whose result comes in about twenty batches.
fn join<'a>(problem: &'a Problem, device: Device, monitor: &Monitor) -> EquiJoin<'a> {
    let options = Route::new(device).tune("batch", ROWS / 20).options().monitor(monitor.clone());
    EquiJoin::new(&columns(&problem.left), &columns(&problem.right)).options(options)
}

fn stream(
    problem: &Problem,
    device: Device,
    monitor: &Monitor,
    sink: impl FnMut(Batch<'_>) -> io::Result<()>,
) -> nearjoin::Result<()> {
    join(problem, device, monitor).table(ROWS as u64)?.stream(&columns(&problem.left), sink)
}

fn assert_device_still_works(problem: &Problem, device: Device) {
    problem.answer(How::Full).run(&Route::new(device)).pairs();
}

fn cancelled_before_the_start(device: Device) {
    let (problem, monitor) = (problem(), Monitor::new());
    let join = join(&problem, device, &monitor);
    let mut table = join.table(ROWS as u64).unwrap();
    monitor.cancel();
    for error in errors(&join).into_iter().chain([table.count(&columns(&problem.left)).unwrap_err()]) {
        assert!(matches!(error, Error::Cancelled), "{error:?}");
    }
}

fn cancelled_between_batches(device: Device) {
    let (problem, monitor) = (problem(), Monitor::new());
    let mut delivered = 0;
    let result = stream(&problem, device, &monitor, |batch| {
        delivered += batch.left.len();
        monitor.cancel();
        Ok(())
    });
    assert!(matches!(result, Err(Error::Cancelled)), "{result:?}");
    assert!(delivered < ROWS / 2, "{delivered} pairs came");
    assert_device_still_works(&problem, device);
}

fn progress_rises_to_one(device: Device) {
    let (problem, monitor) = (problem(), Monitor::new());
    let join = join(&problem, device, &monitor);
    let (mut table, mut seen) = (join.table(2 * ROWS as u64).unwrap(), Vec::new());
    for share in [0.4..0.7, 0.9..1.1] {
        let result = table.stream(&columns(&problem.left), |_| {
            seen.push(monitor.fraction());
            Ok(())
        });
        result.unwrap();
        assert!(share.contains(&monitor.fraction()), "{seen:?}");
    }
    table.finish();
    assert!(seen.is_sorted() && monitor.fraction() == 1.0, "{seen:?}");

    assert_eq!(join.pairs().map(|_| monitor.fraction()).unwrap(), 1.0);
    assert_eq!(join.count().map(|_| monitor.fraction()).unwrap(), 1.0);
    assert_eq!(join.aggregate(&Grouping::new()).map(|_| monitor.fraction()).unwrap(), 1.0);
}

fn sink_error_comes_back(device: Device) {
    let problem = problem();
    let mut calls = 0;
    let result = stream(&problem, device, &Monitor::new(), |_| {
        calls += 1;
        if calls < 3 { Ok(()) } else { Err(io::Error::new(io::ErrorKind::BrokenPipe, "the reader left")) }
    });
    let Err(Error::Sink(error)) = result else { panic!("{result:?}") };
    assert_eq!((error.kind(), &error.to_string()[..]), (io::ErrorKind::BrokenPipe, "the reader left"));
    assert_eq!(calls, 3, "the sink was called after it failed");
    assert_device_still_works(&problem, device);
}

/// The workers must neither wait for the dead sink nor leave the device unusable.
fn sink_panic_comes_back(device: Device) {
    let problem = problem();
    let faulty = || stream(&problem, device, &Monitor::new(), |_| panic!("a faulty sink"));
    assert!(thread::scope(|scope| scope.spawn(faulty).join()).is_err());
    assert_device_still_works(&problem, device);
}

fn joins_run_side_by_side(device: Device) {
    let problem = &problem();
    thread::scope(|scope| {
        for route in Route::each(device, ROWS) {
            for how in [How::Inner, How::Full] {
                let route = route.clone();
                scope.spawn(move || problem.answer(how).check(&[route]));
            }
        }
    });
}
