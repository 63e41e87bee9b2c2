//! `--shard`, which goes by the keys.

use arrow_array::{Date32Array, Int64Array};

use super::array;
use super::blocks::table;
use crate::{Folder, assert_mentions};

#[test]
fn shards_add_up_however_the_files_are_held() {
    let folder = Folder::new().with("a.csv", table(1, 25, "p,x")).with("b.csv", table(2, 40, "q,y"));
    for how in ["inner", "left", "right", "full", "semi", "anti"] {
        let join = format!("equi a.csv b.csv --on key --how {how}");
        folder.assert_shards_add_up(&format!("{join} --select none"), &[1, 2, 3, 7]);
        for flags in [
            "--nulls-equal",
            "--select none --unordered --tune build=left",
            "--select none --nulls-equal --tune block-rows=3",
            "--select none --unordered --tune build=left --tune block-rows=3",
        ] {
            folder.assert_shards_add_up(&format!("{join} {flags}"), &[3]);
        }
        folder.assert_counts_add_up(&join);
        folder.assert_counts_add_up(&format!("{join} --tune block-rows=3"));
    }
}

#[test]
fn empty_shards_have_their_header() {
    let folder = Folder::new().with("a.csv", "key\n1\n").with("b.csv", "key\n1\n1\n1\n2\n");
    for flags in ["", "--tune block-rows=1"] {
        folder.assert_shards_add_up(
            &format!("equi a.csv b.csv --on key --how full --select none {flags}"),
            &[7],
        );
    }
}

/// The rows are from the `xxhash` package for Python, and the package's tests have the same.
#[test]
fn a_key_has_the_same_shard_as_in_the_library() {
    let folder = Folder::new()
        .with("keys.csv", (0..12).fold("key\n".to_owned(), |text, key| format!("{text}{key}\n")))
        .with_table("keys.parquet", &[("key", array(Int64Array::from_iter_values(0..12)))])
        .with_table("days.parquet", &[("key", array(Date32Array::from_iter_values(0..12)))]);
    for (files, rows) in [
        ("keys.parquet keys.parquet", "left 3 5 8 10"),
        ("keys.csv keys.parquet", "left 3 5 8 10"),
        ("keys.csv keys.parquet --nulls-equal", "left 3 5 8 10"),
        ("keys.csv keys.csv", "left 1 3 8"),
        ("days.parquet days.parquet", "left 4 9 10"),
    ] {
        assert_eq!(
            folder.equi(&format!("{files} --on key --how semi --select none --shard 1/3")),
            rows,
            "{files}"
        );
    }
}

#[test]
fn a_shard_holds_only_its_own_rows() {
    let keys = (0..40_000).fold("key\n".to_owned(), |mut text, key| {
        text += &format!("{key}\n");
        text
    });
    let (folder, join) = (
        Folder::new().with("a.csv", keys),
        "equi points.csv a.csv --on x --right-on key --memory 2M --explain",
    );
    assert_mentions(&folder.run(join).1, &["does not fit in memory"]);
    assert_mentions(&folder.run(&format!("{join} --shard 3/20")).1, &["rows of a.csv in shard 3 of 20"]);
}
