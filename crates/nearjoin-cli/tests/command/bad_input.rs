//! Bad input gets status 2, a message that names the cause, and no output.

use crate::{ARCHIVE, Folder, POINTS, assert_mentions, finish, npy_file};

#[track_caller]
fn assert_refused(folder: &Folder, arguments: &str, phrases: &[&str]) {
    assert_command_refused(folder, &format!("range {arguments}"), phrases);
}

/// Runs with no GPU in sight. Unless the arguments name outputs, it runs both with and without them.
#[track_caller]
fn assert_command_refused(folder: &Folder, arguments: &str, phrases: &[&str]) {
    let before = folder.names();
    let has_outputs = arguments.contains(" -o ") || arguments.contains("--stats");
    let extras: &[&str] =
        if has_outputs { &[""] } else { &["", "--count", "--explain", "-o out.csv --stats out.json"] };
    for extra in extras.iter().filter(|&&extra| extra != "--count" || arguments.starts_with("range")) {
        let mut command = folder.command(&format!("{arguments} {extra}"));
        let (stdout, stderr) = finish(command.env("CUDA_VISIBLE_DEVICES", ""), 2);
        assert_mentions(&stderr, phrases);
        assert_eq!(stdout, "");
        assert_eq!(folder.names(), before);
    }
}

#[track_caller]
fn assert_file_refused(name: &str, contents: impl AsRef<[u8]>, phrases: &[&str]) {
    assert_refused(&Folder::new().with(name, contents), &format!("{name} --eps 1"), phrases);
}

#[test]
fn a_missing_file() {
    assert_refused(&Folder::new(), "absent.csv --eps 1", &["cannot open absent.csv"]);
    assert_refused(&Folder::new(), "*.tsv --eps 1", &["*.tsv", "pattern"]);
}

#[test]
fn a_ragged_file() {
    assert_file_refused("a.csv", "x,y\n1,2\n3,4,5\n", &["a.csv", "line 3 has 3 fields"]);
}

#[test]
fn a_truncated_file() {
    assert_file_refused("a.csv", "x,y\n1,2\n3", &["a.csv", "line 3", "truncated"]);
    assert_file_refused("a.csv.gz", b"\x1f\x8b\x08\0\0\0\0\0\0\x03\xab", &["a.csv.gz", "truncated"]);
    let file = npy_file("'fortran_order': False, 'shape': (2, 2)", &[1, 2, 3, 4]);
    assert_file_refused("a.npy", &file[..file.len() - 1], &["a.npy", "truncated"]);
    assert_file_refused("a.npz", &ARCHIVE[..100], &["a.npz", "truncated"]);
    assert_file_refused("a.bvecs", [2, 0, 0, 0, 7, 7, 2, 0, 0, 0, 7], &["a.bvecs", "row 1", "truncated"]);
}

#[test]
fn a_header_that_lies_about_its_size() {
    let file = npy_file("'fortran_order': False, 'shape': (1000000000000, 2)", &[1, 2]);
    assert_file_refused("a.npy", file, &["a.npy", "promises 1000000000000 x 2", "16 bytes follow"]);
}

#[test]
fn text_in_a_coordinate() {
    assert_file_refused(
        "a.csv",
        "x,y\n1,2\n3,four\n",
        &["a.csv: line 3, column \"y\": \"four\"", "--columns"],
    );
}

#[test]
fn a_missing_coordinate() {
    let folder = Folder::new().with("a.csv", "y,x\n1,2\n\n,4\n");
    let phrases = ["a.csv: row 1 (line 4), column \"y\"", "missing", "--skip-invalid"];
    assert_refused(&folder, "a.csv --columns x,y --eps 1", &phrases);
    assert_refused(&folder, "points.csv a.csv --columns x,y --eps 1", &phrases);
}

#[test]
fn a_zero_vector_under_cosine() {
    let array = npy_file("'fortran_order': False, 'shape': (3, 2)", &[1, 0, 0, 0, 3, 0]);
    let folder = Folder::new().with("a.csv", "x,y\n1,0\n0,0\n3,0\n").with("a.npy", array);
    for (name, place) in [("a.csv", "a.csv: row 1 (line 3): "), ("a.npy", "a.npy: row 1: ")] {
        assert_refused(&folder, &format!("{name} --metric cosine --eps 0.1"), &[place, "--skip-invalid"]);
    }
}

#[test]
fn an_archive_of_several_arrays() {
    let folder = Folder::new().with("a.npz", ARCHIVE);
    assert_refused(&folder, "a.npz --eps 1", &["\"base\", \"query\"", "FILE.npz:NAME"]);
    assert_refused(&folder, "a.npz:base --eps 1 --stats a.npz", &["overwrite the input a.npz"]);
}

#[test]
fn values_beyond_the_limits() {
    assert_file_refused("a.csv", "x,y\n0,0\n3e200,4e200\n", &["row 1 (line 3)", "1e150"]);
    assert_file_refused("a.csv", "x\n1152921504606846976\n1152921504606847076\n", &["line 3", "2^53"]);
    let file = npy_file("'fortran_order': False, 'shape': (2,)", &[1 << 60, (1 << 60) + 100]);
    assert_file_refused("a.npy", file, &["a.npy: row 1, column 0", "2^53"]);
}

#[test]
fn mismatched_columns() {
    let folder = Folder::new().with("wide.csv", "a,b,c\n1,2,3\n").with("astray.csv", "y,z\n1,2\n");
    assert_refused(&folder, "points.csv wide.csv --eps 1", &["2 in points.csv and 3 in wide.csv"]);
    assert_refused(
        &folder,
        "points.csv wide.csv --eps 1 --columns x,y",
        &["no column \"x\"", "--right-columns"],
    );
    assert_refused(
        &folder,
        "points.csv astray.csv --eps 1",
        &["\"y\" would be compared with \"x\"", "--right-columns"],
    );
}

#[test]
fn a_bad_eps() {
    for (eps, shown) in
        [("-1", "-1"), ("-1e-3", "-0.001"), ("-inf", "-inf"), ("NaN", "NaN"), ("10parsec", "10parsec")]
    {
        assert_refused(&Folder::new(), &format!("points.csv --eps {eps}"), &[shown, "0 or more"]);
    }
    assert_refused(&Folder::new(), "points.csv --eps 1e-200", &["1e-150"]);
    assert_refused(&Folder::new(), "points.csv --eps 10km", &["--metric haversine"]);
}

#[test]
fn a_bad_knn_request() {
    let folder = Folder::new()
        .with("wide.csv", "a,b,c\n1,2,3\n")
        .with("gap.csv", "x,y\n1,2\n,4\n")
        .with("huge.csv", "x,y\n0,0\n3e200,4e200\n");
    for (arguments, phrase) in [
        ("points.csv", "-k <K>"),
        ("points.csv -k 0", "1 or more"),
        ("points.csv -k -3", "1 or more"),
        ("points.csv -k 2.5", "whole number"),
        ("points.csv -k 1 --max-distance -1", "0 or more"),
        ("points.csv -k 1 --max-distance NaN", "0 or more"),
        ("points.csv -k 1 --max-distance 1e-200", "1e-150"),
        ("points.csv -k 1 --eps 1", "--eps"),
        ("points.csv points.csv -k 1 --include-self", "--include-self applies only"),
        ("points.csv wide.csv -k 1", "2 in points.csv and 3 in wide.csv"),
        ("points.csv gap.csv -k 1", "gap.csv: row 1 (line 3), column \"x\""),
        ("huge.csv -k 1", "1e150"),
        ("points.csv -k 1 -o out.xml", ".csv, .jsonl"),
        ("points.csv -k 1 -o points.csv", "overwrite the input"),
        ("points.csv -k 1 --device gpu", "no usable GPU"),
    ] {
        assert_command_refused(&folder, &format!("knn {arguments}"), &[phrase]);
    }
}

#[test]
fn bad_flags() {
    let folder = Folder::new();
    for (flags, phrase) in [
        ("--threads 0", "1..=1024"),
        ("--device tpu", "auto, cpu, gpu or hybrid"),
        ("--metric minkowski", "chebyshev"),
        ("--metric hamming", "this metric compares bits"),
        ("--tune scan", "KEY=VALUE"),
        ("--right-columns x", "RIGHT"),
        ("-o out.xml", ".csv, .jsonl"),
        ("--unit km", "--metric haversine"),
        ("--metric haversine --unit ly", "arcsec"),
        ("--box 0", "above 0"),
        ("--box 1,2,3", "box"),
        ("--box 1 --metric cosine", "box"),
        ("--how cross", "inner, left, right, full, semi or anti"),
        ("--how full -o out.npy", "right or full gives a table"),
        ("--how right --shard 0/2", "exchange the inputs"),
        ("--by day", "--by"),
        ("--by x --right-by y", "RIGHT"),
        ("--select z -o out.csv", "x_right"),
        ("--select x,x -o out.csv", "twice"),
        ("--select x_right --how anti -o out.csv", "only left columns"),
        ("--select x -o out.npy", "--select gives a table"),
        ("--how semi -o out.npz", "semi or anti gives a table"),
        ("--count -o out.npy", "--count"),
        ("-o absent/out.csv", "cannot create absent/out.csv"),
        ("-o out.csv --stats absent/out.json", "cannot create absent/out.json"),
        ("-o out.csv --stats ./out.csv", "its own file"),
    ] {
        assert_refused(&folder, &format!("points.csv --eps 1 {flags}"), &[phrase]);
    }
}

#[test]
fn an_output_that_is_an_input() {
    let folder = Folder::new().with("other.csv", POINTS);
    let mut aliases = vec!["points.csv", "./points.csv", "hard.csv"];
    std::fs::hard_link(folder.path("points.csv"), folder.path("hard.csv")).unwrap();
    if cfg!(unix) {
        #[cfg(unix)]
        std::os::unix::fs::symlink("points.csv", folder.path("soft.csv")).unwrap();
        aliases.push("soft.csv");
    }
    for alias in aliases {
        for arguments in ["points.csv --eps 1 -o", "other.csv points.csv --eps 1 --stats"] {
            assert_refused(&folder, &format!("{arguments} {alias}"), &["overwrite the input points.csv"]);
        }
    }
    assert_eq!(folder.text("points.csv"), POINTS);
}

#[test]
fn a_gpu_that_is_not_there() {
    assert_refused(&Folder::new(), "points.csv --eps 1 --device gpu", &["no usable GPU", "--device cpu"]);
}

#[test]
fn an_earlier_result_survives_a_failure() {
    let folder = Folder::new().with("a.csv", "x\n1\nNaN\n").with("out.csv", "earlier");
    assert_refused(&folder, "a.csv --eps 1 -o out.csv", &["NaN"]);
    assert_eq!(folder.text("out.csv"), "earlier");
}
