//! `--metric`, under every index and kernel.

use crate::{Folder, assert_mentions, plans};

#[test]
fn each_metric_has_its_own_distance() {
    let folder = Folder::new().with("a.csv", "x,y\n3,0\n0,4\n-30,0\n");
    for (metric, eps) in [("euclidean", 5), ("cosine", 1), ("manhattan", 7), ("chebyshev", 4)] {
        let also = if metric == "cosine" { "1,2,1.0\n" } else { "" };
        for plan in plans() {
            let (stdout, _) = folder.run(&format!("range a.csv --metric {metric} --eps {eps} {plan}"));
            assert_eq!(stdout, format!("left,right,distance\n0,1,{eps}.0\n{also}"), "{metric} {plan}");
        }
    }
}

#[test]
fn equal_rows_are_at_cosine_zero() {
    let row = [3i32.to_le_bytes(), 1f32.to_le_bytes(), 2f32.to_le_bytes(), 3f32.to_le_bytes()].concat();
    let folder = Folder::new().with("a.fvecs", row.repeat(300));
    for plan in plans() {
        let (stdout, _) = folder.run(&format!("range a.fvecs --metric cosine --eps 0 {plan}"));
        assert_eq!(stdout.lines().filter(|line| line.ends_with(",0.0")).count(), 44_850, "{plan}");
    }
}

#[test]
fn a_zero_vector_can_be_skipped() {
    let folder = Folder::new().with("a.csv", "x,y\n1,0\n0,0\n3,0\n");
    for plan in plans() {
        let (stdout, stderr) =
            folder.run(&format!("range a.csv --metric cosine --eps 0.1 --skip-invalid {plan}"));
        assert_eq!(stdout, "left,right,distance\n0,2,0.0\n", "{plan}");
        assert_mentions(&stderr, &["skipped 1 of 3 rows", "all zeros"]);
    }
}

#[test]
fn the_matrix_kernel_warns_where_it_cannot_run() {
    for metric in ["manhattan", "chebyshev"] {
        let arguments = format!("range points.csv --metric {metric} --eps 1 --count --tune kernel=matrix");
        let (stdout, stderr) = Folder::new().run(&arguments);
        assert_eq!(stdout, "1\n");
        assert_mentions(&stderr, &["warning:", "matrix"]);
    }
}
