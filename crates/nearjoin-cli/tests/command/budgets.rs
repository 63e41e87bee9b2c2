//! `--memory` and the other flags that say what a join may use.

use std::ops::Range;

use arrow_array::types::{Int8Type, Int32Type};
use arrow_array::*;

use crate::tables::array;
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

/// Some rows of a table with a coordinate, and with columns of several layouts that have nulls at every level.
fn nested_rows(rows: Range<i32>) -> RecordBatch {
    let some = |row: i32, every| (row % every != 0).then_some(row);
    let names: StringArray = rows.clone().map(|row| Some(format!("name {:060}", some(row, 3)?))).collect();
    let flags: BooleanArray = rows.clone().map(|row| Some(some(row, 5)? % 2 == 0)).collect();
    let lists = rows.clone().map(|row| Some((0..some(row, 7)? % 4).map(move |item| some(row + item, 3))));
    let lists = array(ListArray::from_iter_primitive::<Int32Type, _, _>(lists));
    let kinds: DictionaryArray<Int8Type> =
        rows.clone().map(|row| Some(["ash", "oak"][some(row, 9)? as usize % 2])).collect();
    let flags = array(flags);
    let members = StructArray::try_from(vec![("flag", flags.clone()), ("list", lists.clone())]).unwrap();
    let (fields, members, _) = members.into_parts();
    let records = StructArray::new(fields, members, Some(rows.clone().map(|row| row % 11 != 0).collect()));
    let columns = [
        ("x", array(Int32Array::from_iter_values(rows.clone()))),
        ("name", array(names)),
        ("flag", flags),
        ("list", lists),
        ("kind", array(kinds)),
        ("record", array(records)),
        ("nothing", array(NullArray::new(rows.len()))),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, values)| (name, values, true))).unwrap()
}

#[test]
fn carried_columns_that_spill_give_the_same_bytes() {
    let batches: Vec<_> = (0..5).map(|batch| nested_rows(batch * 1001..(batch + 1) * 1001)).collect();
    let folder = Folder::new().with_batches("a.parquet", &batches).with_batches("a.csv", &batches);
    folder.run("equi a.parquet a.parquet --on x --how semi --select x,flag -o few.parquet");
    for join in [
        "range a.parquet --eps 1 --select all --how left --by flag -o out.jsonl",
        "knn a.parquet -k 2 --by kind --select all -o out.jsonl",
        "range a.csv --eps 0 --by name --how left --select all -o out.jsonl",
        "knn few.parquet a.parquet -k 2 --select all -o out.jsonl",
        "dedup a.parquet --eps 2 --prefer flag --survivors -o out.jsonl",
        "range a.csv --eps 1 --select all -o out.jsonl",
    ] {
        let join = format!("{join} --columns x --device cpu");
        folder.run(&join);
        let whole = folder.text("out.jsonl");
        let mut small = folder.command(&format!("{join} --memory 1M"));
        finish(&mut small, 0);
        assert!(whole.lines().count() > 1000 && whole == folder.text("out.jsonl"), "{join}");
        if cfg!(unix) {
            assert_mentions(&finish(small.env("TMPDIR", folder.path("absent")), 1).1, &["TMPDIR"]);
        }
    }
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
