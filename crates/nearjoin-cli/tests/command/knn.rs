//! `nearjoin knn`.

use std::fs;

use crate::{Folder, assert_mentions, plans};

const HEADER: &str = "left,right,distance\n";

/// Runs `knn` under every plan. `lines` are the expected ones, with spaces between them.
#[track_caller]
fn assert_finds(folder: &Folder, arguments: &str, lines: &str) {
    let lines: String = lines.split_whitespace().flat_map(|line| [line, "\n"]).collect();
    for plan in plans().chain([String::new()]) {
        let (stdout, _) = folder.run(&format!("knn {arguments} {plan}"));
        assert_eq!(stdout, format!("{HEADER}{lines}"), "{arguments} {plan}");
    }
}

#[test]
fn a_row_leaves_out_itself_but_not_its_duplicates() {
    let folder = Folder::new().with("a.csv", "x,y\n2,2\n2,2\n2,2\n5,6\n");
    assert_finds(&folder, "a.csv -k 2", "0,1,0.0 0,2,0.0 1,0,0.0 1,2,0.0 2,0,0.0 2,1,0.0 3,0,5.0 3,1,5.0");
    assert_finds(
        &folder,
        "a.csv -k 2 --include-self",
        "0,0,0.0 0,1,0.0 1,1,0.0 1,0,0.0 2,2,0.0 2,0,0.0 3,3,0.0 3,0,5.0",
    );
}

#[test]
fn a_tie_goes_to_the_lower_row() {
    let folder = Folder::new().with("a.csv", "x,y\n0,0\n").with("b.csv", "x,y\n1,0\n0,1\n-1,0\n0,-1\n");
    assert_finds(&folder, "a.csv b.csv -k 2", "0,0,1.0 0,1,1.0");
}

#[test]
fn a_missing_neighbour_has_no_line() {
    let folder = Folder::new().with("a.csv", "x\n1\n").with("b.csv", "x\n3\n0\n").with("empty.csv", "x\n");
    for k in ["3", "1000000000000", "1000000000000000000000000"] {
        assert_finds(&folder, &format!("a.csv b.csv -k {k}"), "0,1,1.0 0,0,2.0");
    }
    for inputs in ["a.csv", "empty.csv", "a.csv empty.csv", "empty.csv a.csv"] {
        assert_finds(&folder, &format!("{inputs} -k 1"), "");
    }
}

#[test]
fn the_greatest_distance_is_inclusive() {
    let folder = Folder::new();
    assert_finds(&folder, "points.csv -k 2 --max-distance 13", "0,1,13.0 1,2,0.5 1,0,13.0 2,1,0.5");
    assert_finds(&folder, "points.csv -k 2 --max-distance 12.999", "1,2,0.5 2,1,0.5");
    assert_finds(&folder, "points.csv -k 2 --max-distance 0 --include-self", "0,0,0.0 1,1,0.0 2,2,0.0");
}

#[test]
fn a_large_k_is_not_cut() {
    let line: String = (1..=6000).map(|value| format!("{value}\n")).collect();
    let folder = Folder::new().with("a.csv", "0\n").with("b.csv", line);
    for k in [101, 2049, 5000] {
        let lines: String = (0..k).map(|row| format!("0,{row},{}.0 ", row + 1)).collect();
        assert_finds(&folder, &format!("a.csv b.csv -k {k}"), &lines);
    }
}

#[test]
fn each_metric_has_its_own_nearest_row() {
    let folder = Folder::new().with("a.csv", "x,y\n100,0\n");
    let folder = folder.with("b.csv", "x,y\n900,0\n112,5\n100,14\n110,10\n");
    for (metric, line) in [
        ("cosine", "0,0,0.0"),
        ("euclidean", "0,1,13.0"),
        ("manhattan", "0,2,14.0"),
        ("chebyshev", "0,3,10.0"),
    ] {
        assert_finds(&folder, &format!("a.csv b.csv -k 1 --metric {metric}"), line);
    }
}

#[test]
fn a_printed_distance_finds_its_pair_as_eps() {
    let folder = Folder::new().with("a.csv", "x,y,z\n0,0,0\n1,1,1\n");
    let (stdout, _) = folder.run("knn a.csv -k 1");
    let distance = stdout.trim_end().rsplit(',').next().unwrap();
    assert_eq!(folder.run(&format!("range a.csv --eps {distance}")).0, format!("{HEADER}0,1,{distance}\n"));
    assert_eq!(folder.run(&format!("knn a.csv -k 1 --max-distance {distance}")).0, stdout);
}

#[test]
fn a_skipped_row_has_no_neighbours_and_is_none() {
    let folder = Folder::new().with("a.csv", "x,y\n0,0\n,0\n0.5,0\ninf,0\n");
    assert_finds(&folder, "a.csv -k 2 --skip-invalid", "0,2,0.5 2,0,0.5");
    assert_finds(&folder, "a.csv -k 1 --skip-invalid --include-self", "0,0,0.0 2,2,0.0");
    assert_mentions(&folder.run("knn a.csv -k 1 --skip-invalid").1, &["warning: a.csv: skipped 2 of 4 rows"]);
}

#[test]
fn unordered_output_has_the_same_lines() {
    let (stdout, _) = Folder::new().run("knn points.csv -k 1 --unordered");
    let mut lines: Vec<&str> = stdout.lines().skip(1).collect();
    lines.sort_unstable();
    assert_eq!(lines, ["0,1,13.0", "1,2,0.5", "2,1,0.5"]);
}

#[test]
fn the_plan_the_report_and_an_array_are_written() {
    let folder = Folder::new();
    let (stdout, stderr) =
        folder.run("knn points.csv -k 1 -q --explain --tune index=tree -o out.npy --stats stats.json");
    assert_eq!(stdout, "");
    assert_mentions(&stderr, &["Plan:", "tree"]);
    let stats: serde_json::Value = serde_json::from_str(&folder.text("stats.json")).unwrap();
    assert_eq!(stats["pairs"], 3);
    let records = [0, 1, 13f64.to_bits(), 1, 2, 0.5f64.to_bits(), 2, 1, 0.5f64.to_bits()];
    assert!(fs::read(folder.path("out.npy")).unwrap().ends_with(&records.map(u64::to_le_bytes).concat()));
}

#[test]
fn the_help_is_about_neighbours() {
    let (help, _) = Folder::new().run("knn --help");
    assert_mentions(
        &help,
        &["k nearest", "-k <K>", "--max-distance", "--include-self", "--metric", "Examples:"],
    );
    assert!(!help.contains("eps"), "{help}");
}
