//! `--memory` and the other flags that say what a join may use.

use crate::{Folder, PAIRS, assert_mentions, finish};

#[test]
fn sizes_are_read_or_explained() {
    let folder = Folder::new();
    for flags in
        ["--memory 64M", "--memory 64MB --gpu-memory 1GiB", "--memory 1000000 --device cpu --gpus 0,0"]
    {
        assert_eq!(folder.run(&format!("range points.csv --eps 13 {flags}")).0, PAIRS);
    }
    for flags in ["--memory 64", "--gpu-memory 8", "--memory lots", "--memory -1G"] {
        let (_, stderr) = finish(&mut folder.command(&format!("range points.csv --eps 13 {flags}")), 2);
        assert_mentions(&stderr, &["memory", "such as 64M"]);
    }
}

#[test]
fn hybrid_works_with_or_without_a_gpu() {
    assert_eq!(Folder::new().run("range points.csv --eps 13 --device hybrid").0, PAIRS);
}

/// Its values take 400 kB.
fn line() -> Folder {
    Folder::new().with("line.csv", (0..50_000).map(|row| format!("{row}\n")).collect::<String>())
}

#[test]
fn a_small_budget_changes_no_byte() {
    let folder = line();
    for join in ["range line.csv --eps 3", "knn line.csv -k 2"] {
        let (whole, _) = folder.run(join);
        assert!(whole.len() > 1_000_000 && whole == folder.run(&format!("{join} --memory 1M --threads 3")).0);
    }
}

#[cfg(unix)]
#[test]
fn a_large_copy_goes_to_the_temporary_folder() {
    let folder = line();
    let before = folder.names();
    let run = |place: &str, memory: &str, status| {
        let mut command = folder.command(&format!("range line.csv --eps 1 --count --memory {memory}"));
        finish(command.env("TMPDIR", folder.path(place)), status)
    };
    assert_mentions(&run("absent", "1M", 1).1, &["line.csv", "absent", "TMPDIR"]);
    assert_eq!([run("absent", "2M", 0).0, run(".", "1M", 0).0], ["49999\n"; 2]);
    assert_eq!(folder.names(), before);
}

/// A limit on the size of files fails a write as a full disk does.
#[cfg(unix)]
#[test]
fn a_write_that_fails_midway_leaves_the_earlier_file() {
    let folder = line().with("out.csv", "earlier").with("out.npy", "earlier");
    let before = folder.names();
    for (join, name) in [("range line.csv --eps 9", "out.csv"), ("knn line.csv -k 9", "out.npy")] {
        let script = format!("trap '' XFSZ; ulimit -f 1000; exec \"$0\" {join} -o {name} --stats out.json");
        let mut command = std::process::Command::new("sh");
        command.current_dir(folder.path(".")).args(["-c", &script, env!("CARGO_BIN_EXE_nearjoin")]);
        assert_mentions(&finish(&mut command, 1).1, &["cannot write", name]);
        assert_eq!((folder.names(), folder.text(name).as_str()), (before.clone(), "earlier"));
    }
}

/// Runs a command, and gives the most memory that it was seen to hold beside mapped files.
#[cfg(target_os = "linux")]
fn peak_bytes(folder: &Folder, arguments: &str) -> u64 {
    let mut child = folder.command(arguments).spawn().unwrap();
    let mut peak = 0;
    while child.try_wait().unwrap().is_none() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let kilobytes = status.split("RssAnon:").nth(1).and_then(|rest| rest.split_whitespace().next());
        peak = peak.max(kilobytes.map_or(0, |number| number.parse().unwrap()));
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    assert!(child.wait().unwrap().success() && peak > 0);
    peak * 1024
}

#[cfg(target_os = "linux")]
#[test]
fn memory_stays_within_the_budget() {
    const ROWS: i64 = 800_000;
    // Row 2m is at distance 1 from row 2m + 1, and far from the rest. The file takes three times the budget.
    let mut values = vec![0; ROWS as usize * 30];
    (0..ROWS).for_each(|row| values[row as usize * 30] = row / 2 * 10 + row % 2);
    let shape = format!("'fortran_order': False, 'shape': ({ROWS}, 30)");
    let few = crate::npy_file("'fortran_order': False, 'shape': (100, 30)", &values[..3000]);
    let folder = line().with("wide.npy", crate::npy_file(&shape, &values)).with("few.npy", few);
    drop(values);
    let joins = [
        ("range line.csv --eps 300", 50_000 * 300 - 300 * 301 / 2),
        ("range few.npy wide.npy --eps 1", 200),
        ("knn wide.npy few.npy -k 1", ROWS),
    ];
    for (join, pairs) in joins {
        let flags = "-q --device cpu --memory 64M -o /dev/null --stats out.json";
        let peak = peak_bytes(&folder, &format!("{join} {flags}"));
        assert!(peak <= 128_000_000, "{join} took {peak} bytes");
        assert_mentions(&folder.text("out.json"), &[&format!("\"pairs\": {pairs},")]);
    }
}
