//! Pipes and signals.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::{Folder, PAIRS, POINTS, finish, npy_file};

/// A folder whose `line.csv` has five billion pairs within 1e6.
fn endless() -> Folder {
    Folder::new().with("line.csv", (0..100_000).map(|row| format!("{row}\n")).collect::<String>())
}

/// Joins of `line.csv` whose output never ends in practice.
const ENDLESS_JOINS: [&str; 2] = ["range line.csv --eps 1e6", "knn line.csv -k 50000"];

/// A running command, which a failed test does not leave behind.
struct Running(Child);

impl Running {
    fn start(folder: &Folder, arguments: &str) -> Self {
        Self(folder.command(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
    }

    fn signal(&self, name: &str) {
        let script = format!("kill -s {name} {}", self.0.id());
        assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
    }

    fn status(&mut self) -> Option<i32> {
        wait_until("the command ends", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        sleep(Duration::from_millis(5));
    }
}

#[test]
fn input_may_be_a_pipe() {
    let array = npy_file("'fortran_order': False, 'shape': (2, 2)", &[0, 0, 5, 12]);
    for (input, pairs) in [(POINTS.into(), PAIRS), (array, "left,right,distance\n0,1,13.0\n")] {
        let folder = Folder::new();
        let mut command = assert_cmd::Command::from_std(folder.command("range /dev/stdin --eps 13"));
        command.write_stdin(input).assert().success().stdout(pairs);
    }
}

#[test]
fn a_redirected_standard_output_is_not_replaced() {
    let folder = Folder::new().with("log", "earlier\n");
    let log = std::fs::File::options().append(true).open(folder.path("log")).unwrap();
    finish(folder.command("range points.csv --eps 13 -o /dev/fd/1").stdout(log), 0);
    assert_eq!(folder.text("log"), format!("earlier\n{PAIRS}"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_a_failure() {
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let (_, stderr) = finish(Folder::new().command("range points.csv --eps 13").stdout(full), 1);
    crate::assert_mentions(&stderr, &["cannot write to standard output"]);
}

#[test]
fn a_closed_pipe_is_quiet() {
    for join in ENDLESS_JOINS {
        let folder = endless();
        let errors = std::fs::File::create(folder.path("errors")).unwrap();
        let mut command = folder.command(&format!("{join} --quiet"));
        let mut running = Running(command.stdout(Stdio::piped()).stderr(errors).spawn().unwrap());
        let first = BufReader::new(running.0.stdout.take().unwrap()).lines().nth(1).unwrap().unwrap();
        assert_eq!(first, "0,1,1.0");
        assert_eq!(running.status(), Some(0));
        assert_eq!(folder.text("errors"), "");
    }
}

#[test]
fn a_signal_during_the_join_leaves_no_file() {
    let [range, knn] = ENDLESS_JOINS;
    for (join, signal, status) in [(range, "INT", 130), (range, "TERM", 143), (knn, "INT", 130)] {
        let folder = endless();
        let before = folder.names();
        let mut running = Running::start(&folder, &format!("{join} -q -o out.csv --stats out.json"));
        wait_until("output begins", || {
            folder.names().iter().any(|path| !before.contains(path) && path.metadata().unwrap().len() > 0)
        });
        running.signal(signal);
        assert_eq!(running.status(), Some(status));
        assert_eq!(folder.names(), before);
    }
}

#[test]
fn an_interrupt_ends_a_shared_join_or_one_in_blocks_within_a_second() {
    let folder = endless();
    let before = folder.names();
    for (join, hints) in ENDLESS_JOINS.iter().zip(["share=on --tune cpu-workers=2", "block-rows=20000"]) {
        let mut running = Running::start(&folder, &format!("{join} -q -o out.npy --tune {hints}"));
        wait_until("the output is opened", || folder.names() != before);
        sleep(Duration::from_millis(300));
        running.signal("INT");
        let start = Instant::now();
        assert_eq!(running.status(), Some(130));
        assert!(start.elapsed() < Duration::from_secs(1), "{join} took {:?}", start.elapsed());
        assert_eq!(folder.names(), before);
    }
}

#[test]
fn an_interrupt_while_reading_leaves_no_file() {
    let folder = Folder::new();
    let before = folder.names();
    let mut running = Running::start(&folder, "range /dev/stdin --eps 1 -o out.csv");
    // This is more than a pipe holds, so the command is reading by the time it is all written.
    running.0.stdin.as_mut().unwrap().write_all("1,2\n".repeat(300_000).as_bytes()).unwrap();
    running.signal("INT");
    assert_eq!(running.status(), Some(130));
    assert_eq!(folder.names(), before);
}

#[test]
fn an_interrupt_ends_a_blocked_write() {
    let folder = endless();
    let before = folder.names();
    let mut running = Running::start(&folder, "range line.csv --eps 1e6 -q --stats out.json");
    BufReader::new(running.0.stdout.as_mut().unwrap()).lines().nth(1).unwrap().unwrap();
    running.signal("INT");
    assert_eq!(running.status(), Some(130));
    assert_eq!(folder.names(), before);
}

/// Each row matches every row, which makes 10^10 joined rows.
fn equal_keys() -> Folder {
    Folder::new().with("same.csv", format!("k\n{}", "7\n".repeat(100_000)))
}

#[test]
fn an_equi_join_stops_for_a_closed_pipe_or_a_signal() {
    let folder = equal_keys();
    let mut running = Running::start(&folder, "equi same.csv same.csv --on k --select none");
    assert_eq!(BufReader::new(running.0.stdout.take().unwrap()).lines().nth(2).unwrap().unwrap(), "0,1");
    assert_eq!(running.status(), Some(0));

    let before = folder.names();
    let mut running = Running::start(&folder, "equi same.csv same.csv --on k -o out.parquet");
    wait_until("output begins", || folder.names() != before);
    running.signal("INT");
    assert_eq!(running.status(), Some(130));
    assert_eq!(folder.names(), before);
}

#[cfg(target_os = "linux")]
#[test]
fn the_streamed_side_of_an_equi_join_takes_bounded_memory() {
    let folder = Folder::new().with("right.csv", "k,w\n1,a\n2,b\n");
    let mut running =
        Running::start(&folder, "equi /dev/stdin right.csv --on k --device cpu --threads 2 -o /dev/null");
    let status = format!("/proc/{}/status", running.0.id());
    let mut input = running.0.stdin.take().unwrap();
    input.write_all(b"k,v\n").unwrap();
    let megabyte = format!("1,{}\n", "x".repeat(997)).repeat(1000);
    let mut peak_kilobytes_after = |megabytes| -> u64 {
        (0..megabytes).for_each(|_| input.write_all(megabyte.as_bytes()).unwrap());
        let status = std::fs::read_to_string(&status).unwrap();
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
    };
    let (early, late) = (peak_kilobytes_after(80), peak_kilobytes_after(200));
    assert!(late < early + 60_000, "the peak grew from {early} to {late} kB");
    drop(input);
    assert_eq!(running.status(), Some(0));
}
