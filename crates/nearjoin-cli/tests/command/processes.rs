//! Pipes and signals.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::{Folder, PAIRS, POINTS, assert_mentions, finish, npy_file};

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
        Self::with_hang_up(folder.command(arguments), libc::SIG_DFL)
    }

    /// `action` is what a hang-up does at the start, whatever it does to the tests themselves.
    fn with_hang_up(mut command: Command, action: libc::sighandler_t) -> Self {
        // SAFETY: `signal` may be called between `fork` and `exec`.
        unsafe {
            command.pre_exec(move || {
                libc::signal(libc::SIGHUP, action);
                Ok(())
            })
        };
        Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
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
    let log = File::options().append(true).open(folder.path("log")).unwrap();
    finish(folder.command("range points.csv --eps 13 -o /dev/fd/1").stdout(log), 0);
    assert_eq!(folder.text("log"), format!("earlier\n{PAIRS}"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_a_failure() {
    let full = File::options().write(true).open("/dev/full").unwrap();
    let (_, stderr) = finish(Folder::new().command("range points.csv --eps 13").stdout(full), 1);
    assert_mentions(&stderr, &["cannot write to standard output"]);
}

#[test]
fn a_closed_pipe_is_quiet() {
    for join in ENDLESS_JOINS {
        let folder = endless();
        let errors = File::create(folder.path("errors")).unwrap();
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
    for (join, signal, status) in
        [(range, "INT", 130), (range, "TERM", 143), (range, "HUP", 129), (knn, "INT", 130)]
    {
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
fn a_hang_up_stays_ignored_under_nohup() {
    let folder = Folder::new();
    let before = folder.names();
    let mut running = Running::with_hang_up(folder.command("range - --eps 13 -q -o out.csv"), libc::SIG_IGN);
    wait_until("the output is opened", || folder.names() != before);
    running.signal("HUP");
    running.0.stdin.take().unwrap().write_all(POINTS.as_bytes()).unwrap();
    assert_eq!(running.status(), Some(0));
    assert_eq!(folder.text("out.csv"), PAIRS);
}

#[test]
fn standard_input_is_not_overwritten() {
    let folder = Folder::new();
    for join in [
        "range - --eps 1 -o points.csv",
        "range /dev/stdin --eps 1 -o points.csv",
        "dedup - --eps 1 --stats points.csv",
        "equi - /dev/null --on x -o points.csv",
    ] {
        let (_, message) =
            finish(folder.command(join).stdin(File::open(folder.path("points.csv")).unwrap()), 2);
        assert_mentions(&message, &["would overwrite the input"]);
        assert_eq!(folder.text("points.csv"), POINTS);
    }
}

/// Cuts a file short once the command has it open and is waiting for the reader of its result, which cannot have been
/// written whole. The report stands for any file that the command leaves.
#[test]
fn an_input_that_is_cut_short_is_an_error() {
    let lines = format!("k,v\n{}", format!("1,{}\n", "x".repeat(97)).repeat(400_000));
    let values: Vec<_> = (0..200_000).collect();
    let array = npy_file("'fortran_order': False, 'shape': (200000, 1)", &values);
    for (name, contents, join) in [
        ("a.csv", lines.as_bytes(), "equi a.csv one.csv --on k"),
        ("a.npy", &array, "range a.npy one.csv --eps 1e6"),
        ("a.npy", &array, "dedup a.npy --eps 0 --survivors"),
        ("a.npy", &array, "equi a.npy a.npy --on 0"),
    ] {
        let folder = Folder::new().with(name, contents).with("one.csv", "k\n1\n").with("errors", "");
        let before = folder.names();
        let mut command =
            folder.command(&format!("{join} -q --threads 2 --device cpu --memory 64M --stats out.json"));
        command.stderr(File::create(folder.path("errors")).unwrap());
        let mut running = Running::with_hang_up(command, libc::SIG_DFL);
        let mut result = BufReader::new(running.0.stdout.take().unwrap());
        result.by_ref().lines().nth(1).unwrap().unwrap();
        File::options().write(true).open(folder.path(name)).unwrap().set_len(4 + 100 * 50).unwrap();
        io::copy(&mut result, &mut io::sink()).unwrap();
        assert_eq!(running.status(), Some(2), "{join}");
        assert_mentions(&folder.text("errors"), &["while it was read", "nothing writes to it"]);
        assert_eq!(folder.names(), before);
    }
}

/// The command opens LEFT, and then waits for RIGHT.
#[test]
fn an_input_that_is_cut_short_leaves_no_result() {
    let lines = format!("x\n{}", "1\n".repeat(1_000_000));
    let array = npy_file("'fortran_order': False, 'shape': (100000, 1)", &[1; 100_000]);
    for (name, contents) in [("a.csv", lines.as_bytes()), ("a.npy", &array)] {
        let folder = Folder::new().with(name, contents).with("errors", "");
        let before = folder.names();
        let mut command = folder.command(&format!("range {name} - --eps 0 -q -o out.csv"));
        command.stderr(File::create(folder.path("errors")).unwrap());
        let mut running = Running::with_hang_up(command, libc::SIG_DFL);
        // This is more than a pipe holds.
        let mut right = running.0.stdin.take().unwrap();
        right.write_all(format!("x\n{}", "2\n".repeat(200_000)).as_bytes()).unwrap();
        File::options().write(true).open(folder.path(name)).unwrap().set_len(1000).unwrap();
        drop(right);
        assert_eq!(running.status(), Some(2), "{name}");
        assert_mentions(&folder.text("errors"), &["while it was read"]);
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
        let status = fs::read_to_string(&status).unwrap();
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
    };
    let (early, late) = (peak_kilobytes_after(80), peak_kilobytes_after(200));
    assert!(late < early + 60_000, "the peak grew from {early} to {late} kB");
    drop(input);
    assert_eq!(running.status(), Some(0));
}
