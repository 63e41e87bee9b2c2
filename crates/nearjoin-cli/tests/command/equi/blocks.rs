//! A held file that does not fit in memory.

use std::fmt::Write;

use crate::Folder;

/// Key 0 is crowded, and some keys are null or on one side only.
pub fn table(seed: u64, rows: usize, names: &str) -> String {
    let (mut rng, mut text) = (fastrand::Rng::with_seed(seed), format!("key,{names}\n"));
    for _ in 0..rows {
        let key = ["0".into(), String::new(), rng.u8(..30).to_string(), rng.u8(..30).to_string()];
        writeln!(text, "{},{},{}", key[rng.usize(..4)], rng.alphabetic(), rng.i8(..)).unwrap();
    }
    text + &format!("only{seed},z,0.5\n")
}

#[test]
fn blocks_give_the_same_bytes() {
    let folder = Folder::new()
        .with("a.csv", table(1, 25, "p,x"))
        .with("b.csv", table(2, 60, "q,y"))
        .with("none.csv", "key,p,x\n");
    for how in ["inner", "left", "right", "full", "semi", "anti"] {
        let both = if matches!(how, "semi" | "anti") {
            "--group-by p"
        } else {
            "--group-by q,p --aggregate count,sum:y"
        };
        let answers =
            ["", "--select none --nulls-equal", "--count", both, "--group-by key --aggregate max:x"];
        for (left, answer) in answers.map(|answer| ("a", answer)).into_iter().chain([("none", "")]) {
            let join = format!("equi {left}.csv b.csv --on key --how {how} {answer}");
            let (rows, plan) = folder.run(&format!("{join} --tune block-rows=4 --explain"));
            assert!(plan.contains("for each block"), "{plan}");
            assert_eq!(rows, folder.run(&join).0, "{join}");
        }
    }
}

#[test]
fn a_limit_on_memory_brings_blocks() {
    let folder = Folder::new().with("a.csv", "key\nonly2\nnone\n").with("b.csv", table(2, 20_000, "q,y"));
    let (rows, plan) = folder.run("equi a.csv b.csv --on key --how left --memory 1M --explain");
    assert!(plan.contains("for each block"), "{plan}");
    assert_eq!(rows, "key,q,y\nonly2,z,0.5\nnone,,\n");
}

#[test]
fn a_pipe_that_does_not_fit_is_read_again() {
    let folder = Folder::new().with("a.csv", table(1, 25, "p,x")).with("b.csv", table(2, 60, "q,y"));
    let (rows, plan) = folder.pipe("b.csv", "equi a.csv - --on key --how full --tune block-rows=4 --explain");
    assert!(plan.contains("for each block"), "{plan}");
    assert_eq!(rows, folder.run("equi a.csv b.csv --on key --how full").0);
}
