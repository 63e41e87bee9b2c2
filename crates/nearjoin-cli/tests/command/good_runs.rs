//! Runs that succeed.

use std::fs;

use crate::{ARCHIVE, Folder, PAIRS, assert_mentions, finish, npy_file, repository};

#[test]
fn a_self_join_prints_pairs_and_names_its_columns() {
    let (stdout, stderr) = Folder::new().run("range points.csv --eps 13");
    assert_eq!(stdout, PAIRS);
    assert_eq!(stderr, "note: points.csv: using 2 columns as coordinates: \"x\", \"y\"\n");
}

#[test]
fn settings_do_not_change_the_result() {
    for flags in ["", "-o -", "--threads 1", "--device cpu --tune index=scan --tune simd=portable"] {
        let run = Folder::new().run(&format!("range points.csv --eps 13 --quiet {flags}"));
        assert_eq!(run, (PAIRS.into(), String::new()), "{flags}");
    }
}

#[test]
fn unordered_output_has_the_same_lines() {
    let (stdout, _) = Folder::new().run("range points.csv --eps 13 --unordered");
    let mut lines: Vec<&str> = stdout.lines().collect();
    lines[1..].sort_unstable();
    assert!(lines.into_iter().eq(PAIRS.lines()));
}

#[test]
fn two_files_may_differ_in_format_type_and_columns() {
    let file = npy_file("'fortran_order': True, 'shape': (2, 3)", &[12, 4, 99, 99, 5, 3]);
    let folder = Folder::new().with("right.npy", file);
    let (stdout, _) = folder.run("range points.csv right.npy --columns x,y --right-columns 2,0 --eps 5");
    assert_eq!(stdout, "left,right,distance\n0,1,5.0\n1,0,0.0\n2,0,0.5\n");
}

#[test]
fn an_empty_result_is_a_success() {
    let folder = Folder::new().with("empty.csv", "x,y\n");
    for inputs in ["points.csv", "empty.csv", "empty.csv points.csv", "points.csv empty.csv"] {
        assert_eq!(folder.run(&format!("range {inputs} --eps 0.1")).0, "left,right,distance\n");
        assert_eq!(folder.run(&format!("range {inputs} --eps 0.1 --count")).0, "0\n");
    }
}

#[test]
fn skipped_rows_are_counted_and_the_rest_keep_their_numbers() {
    let folder = Folder::new().with("a.csv", "x,y\n0,0\n,0\n0.5,0\ninf,0\n");
    let (stdout, stderr) = folder.run("range a.csv --eps 1 --skip-invalid --quiet");
    assert_eq!(stdout, "left,right,distance\n0,2,0.5\n");
    assert_mentions(&stderr, &["warning: a.csv: skipped 2 of 4 rows"]);
    assert_mentions(&folder.run("range points.csv a.csv --eps 1 --skip-invalid").1, &["a.csv: skipped 2"]);
}

#[test]
fn an_unknown_hint_only_warns() {
    let (stdout, stderr) = Folder::new().run("range points.csv --eps 13 --tune colour=red");
    assert_eq!(stdout, PAIRS);
    assert_mentions(&stderr, &["warning:", "colour"]);
}

#[test]
fn explaining_prints_the_plan_and_then_joins() {
    for (flags, expected) in [("", PAIRS), ("--count", "2\n")] {
        let arguments = format!("range points.csv --eps 13 --quiet --explain --tune index=tree {flags}");
        let (stdout, stderr) = Folder::new().run(&arguments);
        assert_eq!(stdout, expected);
        assert_mentions(&stderr, &["tree"]);
        assert!(stderr.lines().count() > 1, "{stderr}");
    }
}

#[test]
fn arrays_are_picked_from_an_archive_that_numpy_wrote() {
    let folder = Folder::new().with("a.npz", ARCHIVE);
    assert_eq!(folder.run("range a.npz:base --eps 13").0, PAIRS);
    assert_eq!(folder.run("range a.npz:query a.npz:base --eps 0").0, "left,right,distance\n0,1,0.0\n");
}

#[test]
fn files_are_written_and_nothing_else_is_left() {
    let folder = Folder::new().with("out.csv", "an earlier and much longer result ".repeat(9));
    for flags in ["-o out.csv --stats stats.json", "-o out.npy", "--count -o count.txt"] {
        assert_eq!(folder.run(&format!("range points.csv --eps 13 {flags}")).0, "");
    }
    assert_eq!(folder.text("out.csv"), PAIRS);
    assert_eq!(folder.text("count.txt"), "2\n");
    let stats: serde_json::Value = serde_json::from_str(&folder.text("stats.json")).unwrap();
    assert_eq!(stats["pairs"], 2);
    let records = [0, 1, 13f64.to_bits(), 1, 2, 0.5f64.to_bits()].map(u64::to_le_bytes).concat();
    assert!(fs::read(folder.path("out.npy")).unwrap().ends_with(&records));
    assert_eq!(folder.names().len(), 5);
}

#[test]
fn devices_help_and_version_print() {
    let folder = Folder::new();
    let devices = folder.run("devices").0;
    let has_line = |start| devices.lines().any(|line| line.starts_with(start));
    assert!(has_line("cpu:") && (has_line("gpu ") || has_line("no usable GPU:")), "{devices}");
    assert_mentions(&folder.run("range --help").0, &["--eps", "--metric", "--explain", "Examples:"]);
    assert_mentions(&folder.run("--version").0, &[env!("CARGO_PKG_VERSION")]);
}

#[test]
fn the_readme_shows_what_its_example_prints() {
    let readme = std::fs::read_to_string(repository().join("README.md")).unwrap();
    let arguments =
        readme.lines().find_map(|line| line.strip_prefix("cargo run --release -p nearjoin-cli -- ")).unwrap();
    let shown = readme.split("```text").nth(1).unwrap().split("...").next().unwrap();
    let (stdout, _) = finish(Folder::new().command(arguments).current_dir(repository()), 0);
    assert!(
        shown.trim().lines().count() > 2 && stdout.lines().zip(shown.trim().lines()).all(|(a, b)| a == b),
        "{stdout}"
    );
    // As many as the haversine formula gives in NumPy.
    assert_eq!(stdout.lines().count() - 1, 12);
}

#[test]
fn every_command_has_examples_and_completions() {
    let folder = Folder::new();
    for command in ["", "range", "knn", "equi", "devices", "completions"] {
        let (help, _) = folder.run(&format!("{command} --help"));
        assert_mentions(help.split_once("Examples:").unwrap().1, &[&format!("nearjoin {command}")]);
    }
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        assert_mentions(&folder.run(&format!("completions {shell}")).0, &["knn", "max-distance", "right-by"]);
    }
}
