//! Folders and patterns as one table.

use std::fs;
use std::path::Path;

use nearjoin_io::{input_files, partitions};
use tempfile::TempDir;

fn folder(files: &[(&str, impl AsRef<[u8]>)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    folder
}

fn folder_of(names: &[&str]) -> TempDir {
    folder(&names.iter().map(|&name| (name, "x\n1\n")).collect::<Vec<_>>())
}

/// The files that `path` stands for inside `folder`, or the error.
fn listed(folder: &TempDir, path: &str) -> String {
    let name = |file: &Path| file.strip_prefix(folder).unwrap().to_str().unwrap().replace('\\', "/");
    match input_files(&folder.path().join(path)) {
        Ok(files) => files.iter().map(|file| name(file)).collect::<Vec<_>>().join(" "),
        Err(error) => error.to_string(),
    }
}

#[track_caller]
fn assert_has(message: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(message.contains(phrase), "{phrase:?} is not in {message:?}");
    }
}

#[test]
fn files_go_in_natural_order() {
    let flat =
        ["a.csv", "p.0.csv", "p.01.csv", "p.1.csv", "p.2.csv", "p.10.csv", "p.99999999999999999999999.csv"];
    for path in ["", "*.csv"] {
        assert_eq!(listed(&folder_of(&flat), path), flat.join(" "));
    }
    let nested = ["d=01/2.csv", "d=01/10.csv", "d=1/1.csv", "d=2/h=9/a.csv", "d=2/h=10/a.csv", "d=10/a.csv"];
    for path in ["", "d=*", "**/*.csv", "**/*"] {
        assert_eq!(listed(&folder_of(&nested), path), nested.join(" "), "{path}");
    }
}

#[test]
fn markers_and_files_of_no_bytes_are_passed_over() {
    let folder = folder_of(&[
        "_k=1/a.csv",
        "_SUCCESS",
        "_metadata",
        "_temporary/b.csv",
        ".spark-staging=1/b.csv",
        "_k=1/.a.csv.crc",
        "_k=1_$folder$",
        "a.csv.crc",
        "Thumbs.db",
        "Desktop.ini",
        "~$lock.xlsx",
    ]);
    fs::write(folder.path().join("_k=1/0.csv"), "").unwrap();
    for path in ["", "*", "*/*.csv"] {
        assert_eq!(listed(&folder, path), "_k=1/a.csv", "{path}");
    }
    assert_eq!(listed(&folder, "_temporary/*.csv"), "_temporary/b.csv");
    assert_has(&listed(&folder_of(&["_SUCCESS"]), ""), &["no files with data"]);
}

#[test]
fn other_folders_are_refused_by_name() {
    let folder = folder_of(&["a.csv", "k=1/old/a.csv"]);
    assert_has(&listed(&folder, ""), &["old is a folder", "pattern"]);
    assert_eq!(listed(&folder, "*/*/*.csv"), "k=1/old/a.csv");
    assert_has(&listed(&folder_of(&["k=1/k=2/a.csv"]), ""), &["two folders with the key \"k\""]);
}

#[test]
fn tables_with_a_log_are_refused_by_name() {
    for (log, kind) in [
        ("t/_delta_log/0.json", "a Delta table"),
        ("t/metadata/v1.metadata.json", "an Iceberg table"),
        ("t/.hoodie/hoodie.properties", "a Hudi table"),
    ] {
        let folder = folder_of(&[log, "t/data/day=1/a.csv"]);
        for path in ["t", "t/data", "t/data/day=1", "t/data/*/*.csv", "*/*/*/*.csv", "t/*", "*"] {
            assert_has(&listed(&folder, path), &[kind]);
        }
        assert_eq!(listed(&folder, "t/data/day=1/a.csv"), "t/data/day=1/a.csv");
    }
    assert_eq!(listed(&folder_of(&["metadata/notes.json", "data/a.csv"]), "data"), "data/a.csv");
}

#[test]
fn partitions_are_the_folders_below_the_root() {
    let file = "run=7/set/city=S%C3%A3o%20Paulo%2F1%/day=__HIVE_DEFAULT_PARTITION__/n=1.csv";
    let folder = folder_of(&[file]);
    let below = |root: &str| partitions(&folder.path().join(root), &folder.path().join(file));
    let both = [("city".to_owned(), Some("São Paulo/1%".to_owned())), ("day".to_owned(), None)];
    for root in ["run=7/set", "run=7/set/*/*/*.csv", "run=7/set/**/*.csv", &file.replace("n=1", "*")] {
        assert_eq!(below(root), both, "{root}");
    }
    assert_eq!(below("").len(), 3);
    assert_eq!(below(file), []);
}
