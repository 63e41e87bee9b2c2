//! Several workers, and workers that fail.

use nearjoin::{Device, Error, How, Side};

use super::cells::Kind;
use super::check::{AGGREGATES, HOWS, Problem};
use super::generate::uniform;
use super::oracle::Request;
use super::routes::Route;

on_each_device!(
    shared_work_gives_the_same_rows,
    a_fault_at_any_step_changes_nothing,
    the_last_fault_is_an_error
);

/// Two workers of one kind.
fn pair(device: Device, share: &str) -> Route {
    let mut route = Route::new(device).tune("share", share).tune("cpu-workers", 2);
    route.adjust = |options| options.gpus([0, 0]);
    route
}

fn request(problem: &Problem) -> Request {
    let column = |seed, side, distinct| uniform(seed, Kind::I32, problem.rows(side), distinct);
    Request::default().by(Side::Left, column(5, Side::Left, 3)).measure(
        &AGGREGATES,
        Side::Left,
        column(6, Side::Left, 50),
    )
}

/// The tables are built by several threads from many equal keys, so their leaders differ.
fn shared_work_gives_the_same_rows(device: Device) {
    let problem =
        Problem::new("repeats", uniform(1, Kind::I64, 300, 40_000), uniform(2, Kind::I64, 40_000, 20_000));
    assert!(problem.has_hits_and_misses());
    let mut routes =
        vec![pair(device, "on"), pair(device, "on").tune("hash-bits", 20), pair(device, "off").fault(5)];
    routes.extend((device == Device::Gpu).then(|| pair(Device::Hybrid, "on")));
    let routes: Vec<_> =
        routes.into_iter().map(|route| route.threads(4).tune("build", "right").tune("batch", 20)).collect();
    for how in [How::Inner, How::Full] {
        problem.answer(how).check(&routes);
        problem.answer(how).check_groups(&routes, &request(&problem)).unwrap();
    }
}

fn a_fault_at_any_step_changes_nothing(device: Device) {
    let repeats = Problem::new("repeats", uniform(1, Kind::I64, 90, 60), uniform(2, Kind::I64, 70, 40));
    let unique =
        Problem::new("unique", uniform(3, Kind::I32, 90, 100_000), uniform(3, Kind::I32, 40, 100_000));
    let mut routes =
        vec![pair(device, "off"), pair(device, "on"), pair(device, "off").tune("block-rows", 35)];
    routes.extend((device == Device::Gpu).then(|| Route::new(Device::Hybrid).tune("share", "off")));
    let hows: &[How] = if device == Device::Gpu { &HOWS[..1] } else { &HOWS };
    for (problem, &how) in
        [&repeats, &unique].into_iter().flat_map(|problem| hows.iter().map(move |how| (problem, how)))
    {
        assert!(problem.has_hits_and_misses());
        let (answer, request) = (problem.answer(how), request(problem));
        for (place, route) in routes.iter().enumerate() {
            // Listing the pairs takes the most steps. The sweep ends once those are over before the fault.
            let steps = (0..).take_while(|&step| {
                let route = [route.clone().tune("build", "right").tune("batch", 30).fault(step)];
                answer.check(&route);
                answer.check_groups(&route, &request).unwrap();
                !answer.run(&route[0]).pairs().warnings.is_empty()
            });
            assert!(steps.count() >= if place == 1 { 2 } else { 8 }, "{route}");
        }
    }
}

fn the_last_fault_is_an_error(device: Device) {
    let problem = Problem::new("small", uniform(1, Kind::I64, 90, 60), uniform(2, Kind::I64, 70, 40));
    for step in 0..4 {
        let error =
            problem.answer(How::Inner).run(&Route::new(device).fault(step)).join().pairs().unwrap_err();
        assert!(matches!(&error, Error::Device(reason) if reason.contains("fault")), "{error:?}");
    }
}

#[test]
fn hybrid_warns_only_without_a_gpu() {
    let problem = Problem::new("small", uniform(1, Kind::I64, 90, 60), uniform(2, Kind::I64, 70, 40));
    let route = Route::new(Device::Hybrid).tune("share", "on");
    let stats = problem.answer(How::Inner).run(&route).join().count().unwrap().stats;
    assert_eq!(stats.warnings.is_empty(), nearjoin::devices().has_gpu(), "{stats:?}");
}
