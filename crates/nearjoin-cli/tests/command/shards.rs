//! `--shard`.

use crate::{Folder, assert_mentions, finish};

impl Folder {
    /// Checks that so many shards together have the lines of the whole, each under the same header and in the same order.
    #[track_caller]
    pub fn assert_shards_add_up(&self, join: &str, counts: &[usize]) {
        let whole = self.run(join).0;
        let (header, whole) = whole.split_once('\n').unwrap();
        let mut expected: Vec<&str> = whole.lines().collect();
        assert!(!expected.is_empty(), "{join}");
        expected.sort_unstable();
        for count in counts {
            let shards = Vec::from_iter(
                (0..*count).map(|index| self.run(&format!("{join} --shard {index}/{count}")).0),
            );
            let mut found = Vec::new();
            for shard in &shards {
                let (mut lines, mut rest) = (shard.lines(), whole.lines());
                assert_eq!(lines.next(), Some(header), "{join}");
                let is_in_order = lines.clone().all(|line| rest.any(|other| other == line));
                assert!(is_in_order || join.contains("--unordered"), "{join}, one of {count}:\n{shard}");
                found.extend(lines);
            }
            found.sort_unstable();
            assert_eq!(found, expected, "{join}, {count} shards");
        }
    }

    #[track_caller]
    pub fn assert_counts_add_up(&self, join: &str) {
        let count =
            |shard: &str| self.run(&format!("{join} --count {shard}")).0.trim().parse::<u64>().unwrap();
        assert_eq!(count("--shard 0/2") + count("--shard 1/2"), count(""), "{join}");
    }
}

/// Six rows, so that one of seven shards is empty, with ties and a lonely one.
fn folder() -> Folder {
    Folder::new().with("a.csv", "name,day,x\na,mon,1\nb,tue,0\nc,mon,1\nd,,2\ne,mon,9\nf,tue,1\n")
}

#[test]
fn shards_of_distance_joins_add_up() {
    let folder = folder();
    for join in ["range a.csv --eps 1", "range a.csv points.csv --eps 1", "knn a.csv -k 2"] {
        folder.assert_shards_add_up(&format!("{join} --columns x"), &[1, 2, 3, 7]);
    }
    for join in [
        "range a.csv --eps 1 --how left --select name,name_right",
        "range a.csv --eps 1 --how anti --select all",
        "range a.csv --eps 1 --how semi --by day",
        "knn a.csv -k 2 --include-self --by day",
        "knn a.csv points.csv -k 99999999999",
    ] {
        folder.assert_shards_add_up(&format!("{join} --columns x"), &[3]);
    }
    for join in ["a.csv", "a.csv --how left", "a.csv points.csv"] {
        folder.assert_counts_add_up(&format!("range {join} --eps 1 --columns x"));
    }
}

#[test]
fn a_shard_is_every_nth_left_row() {
    let (folder, join) = (folder(), "range a.csv --eps 1 --columns x --shard 1/2");
    let (pairs, plan) = folder.run(&format!("{join} --explain"));
    assert_eq!(pairs, "left,right,distance\n1,2,1.0\n1,5,1.0\n3,5,1.0\n");
    assert_mentions(&plan, &["Shard 1 of 2: 3 of the 6 left rows", "Estimated result"]);
    // A matrix has both directions: three entries each for rows 1 and 3, and four for row 5.
    folder.run(&format!("{join} -o graph.npz --stats stats.json"));
    assert_mentions(&folder.text("stats.json"), &["\"pairs\": 10,"]);
}

#[test]
fn bad_rows_keep_their_places() {
    let folder = Folder::new().with("bad.csv", "x,y\n0,0\n1,1\n2,2\n3,NaN\n");
    for join in ["bad.csv --shard 0/2", "bad.csv --shard 1/2", "bad.csv points.csv --shard 1/2"] {
        let join = format!("range {join} --eps 1 --columns x,y");
        assert_mentions(&finish(&mut folder.command(&join), 2).1, &["bad.csv: row 3 (line 5), column \"y\""]);
        let warnings = folder.run(&format!("{join} --skip-invalid")).1;
        assert_eq!(warnings.matches("bad.csv: skipped 1 of 4 rows").count(), 1, "{warnings}");
    }
}

#[test]
fn bad_shards_are_refused() {
    let folder = Folder::new();
    for join in ["range points.csv --eps 1", "knn points.csv -k 1", "equi points.csv points.csv --on x"] {
        for (shards, remedy) in [
            (&["4/4", "0/0"][..], "shards count from 0"),
            (&["1", "-1/4", "a/b", "1/2/3", "0/4294967296"][..], "write a shard as I/N"),
        ] {
            for shard in shards {
                assert_mentions(
                    &finish(&mut folder.command(&format!("{join} --shard {shard}")), 2).1,
                    &[remedy],
                );
            }
        }
    }
    for totals in ["--group-by y", "--aggregate count"] {
        let mut command = folder.command(&format!("equi points.csv points.csv --on x --shard 0/2 {totals}"));
        assert_mentions(&finish(&mut command, 2).1, &["--shard cannot go with --group-by or --aggregate"]);
    }
}
