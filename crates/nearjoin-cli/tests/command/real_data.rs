//! Public data sets, with the answers that SciPy gives. `NEARJOIN_TEST_DATA` names their folder.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::PathBuf;
use std::{env, fs};

use crate::{Folder, finish, plans, repository};

/// The paths of files of the test data, or `None` if one is absent.
pub fn find(names: &[&str]) -> Option<Vec<PathBuf>> {
    let data = env::var_os("NEARJOIN_TEST_DATA").map_or(repository().join("../shared/data"), PathBuf::from);
    let paths = names.iter().map(|name| data.join(name).canonicalize()).collect::<io::Result<Vec<_>>>();
    if paths.is_err() {
        // This goes past the test runner's capture, which would hide the skip behind an `ok`.
        let _ = writeln!(io::stderr(), "SKIPPED: no {}; set NEARJOIN_TEST_DATA", names.join(" or "));
    }
    paths.ok()
}

/// The output of `range` on files of the test data, or `None` if one is absent.
fn range(names: &[&str], flags: &str) -> Option<String> {
    let (folder, paths) = (Folder::new(), find(names)?);
    Some(finish(folder.command(&format!("range {flags}")).args(paths), 0).0)
}

#[test]
fn narrow_rows_give_the_reference_counts() {
    for (name, eps, pairs) in [("uci_letter.npy", 3, 178_237), ("lidar_autzen_xyz.npy", 5, 1_000_439)] {
        let Some(output) = range(&[name], &format!("--eps {eps}")) else { continue };
        assert_eq!(output.lines().count() - 1, pairs, "{name}");
        assert_eq!(range(&[name], &format!("--eps {eps} --count")), Some(format!("{pairs}\n")), "{name}");
    }
}

#[test]
fn airports_find_their_cities() {
    let (names, near) =
        (["airports_world.csv.gz", "geonames_cities500.csv.gz"], "--metric haversine --eps 10km");
    let Some(pairs) = range(&names, &format!("{near} --select icao,name_right,countrycode")) else { return };
    assert_eq!(pairs.lines().count() - 1, 70_904);
    assert!(pairs.lines().any(|line| line.starts_with("FYWE,Windhoek,NA,")));
    let alone = range(&names, &format!("{near} --how anti --select icao")).unwrap();
    assert_eq!(alone.lines().count() - 1, 9_298);
}

#[test]
fn wide_rows_give_the_same_bytes_under_every_plan() {
    for (names, flags, pairs) in [
        (&["siftsmall_base.npy"][..], "--eps 200", 19_042),
        (&["siftsmall_query.fvecs", "siftsmall_base.npy"], "--eps 200", 290),
        (&["minilm_tokens_384.npy"], "--metric cosine --eps 0.3", 761),
    ] {
        let Some(output) = range(names, flags) else { continue };
        assert_eq!(output.lines().count() - 1, pairs, "{names:?}");
        assert_eq!(range(names, &format!("{flags} --count")), Some(format!("{pairs}\n")), "{names:?}");
        for plan in plans() {
            assert!(range(names, &format!("{flags} {plan}")).as_ref() == Some(&output), "{names:?} {plan}");
        }
    }
}

#[test]
fn sift_queries_find_their_ground_truth() {
    let Some(paths) = find(&["siftsmall_query.fvecs", "siftsmall_base.npy", "siftsmall_groundtruth.ivecs"])
    else {
        return;
    };
    let words = fs::read(&paths[2]).unwrap();
    let words: Vec<u32> = words.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
    // The ground truth orders ties in its own way, so compare sets. Each of its rows starts with its width.
    let truth: BTreeSet<String> = (words.chunks(101).enumerate())
        .flat_map(|(left, row)| row[1..].iter().map(move |right| format!("{left},{right}")))
        .collect();
    let folder = Folder::new();
    let knn = |plan: &str| finish(folder.command(&format!("knn -k 100 {plan}")).args(&paths[..2]), 0).0;
    let output = knn("");
    let found = output.lines().skip(1).map(|line| line.rsplit_once(',').unwrap().0.to_owned());
    assert_eq!((output.lines().count() - 1, truth.len()), (10_000, 10_000));
    assert!(found.collect::<BTreeSet<_>>() == truth);
    for plan in plans() {
        assert!(knn(&plan) == output, "{plan}");
    }
}
