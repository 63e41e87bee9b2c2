//! Public data sets, with the answers that SciPy gives. `NEARJOIN_TEST_DATA` names their folder.

use std::env;
use std::io::{self, Write};
use std::path::PathBuf;

use crate::{Folder, finish, plans, repository};

/// The output of `range` on files of the test data, or `None` if one is absent.
fn range(names: &[&str], flags: &str) -> Option<String> {
    let data = env::var_os("NEARJOIN_TEST_DATA").map_or(repository().join("../shared/data"), PathBuf::from);
    let Ok(paths) = names.iter().map(|name| data.join(name).canonicalize()).collect::<io::Result<Vec<_>>>()
    else {
        // This goes past the test runner's capture, which would hide the skip behind an `ok`.
        let _ = writeln!(io::stderr(), "SKIPPED: no {}; set NEARJOIN_TEST_DATA", names.join(" or "));
        return None;
    };
    let folder = Folder::new();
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
