//! `--metric`, `--unit` and `--box`, under every index and kernel.

use crate::{Folder, assert_mentions, backends, finish, plans};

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

/// The distance of the only pair, which is of rows 0 and 1.
#[track_caller]
fn only_distance(folder: &Folder, arguments: &str) -> f64 {
    let (stdout, _) = folder.run(arguments);
    stdout.strip_prefix("left,right,distance\n0,1,").unwrap().trim().parse().unwrap()
}

#[test]
fn longitudes_wrap() {
    let folder = Folder::new().with("a.csv", "ra,dec\n359.9999,0\n0.0001,0\n");
    for backend in backends() {
        let distance =
            only_distance(&folder, &format!("range a.csv --metric haversine --eps 1arcsec {backend}"));
        assert!((distance - 0.72).abs() < 1e-8, "{distance} {backend}");
    }
}

#[test]
fn latitude_comes_first() {
    let folder =
        Folder::new().with("a.csv", "lon,lat\n100,60\n101,60\n").with("b.csv", "a,b\n100,60\n101,60\n");
    for backend in backends() {
        let arguments = format!("range a.csv --metric haversine --eps 60km {backend}");
        for columns in ["", "--columns lon,lat", "--columns lat,lon"] {
            assert!(
                (only_distance(&folder, &format!("{arguments} {columns}")) - 55.597).abs() < 1e-3,
                "{backend}"
            );
        }
        let unnamed = format!("{} --columns a,b --skip-invalid", arguments.replace("a.csv", "b.csv"));
        assert_mentions(&finish(&mut folder.command(&unnamed), 2).1, &["b.csv: row 0", "latitude", "100"]);
    }
}

#[test]
fn the_unit_is_the_flag_or_that_of_the_limit_or_km() {
    let folder = Folder::new().with("a.csv", "lat,lon\n60,100\n60,101\n");
    for (flags, km) in
        [("60", 1.0), ("60000m", 0.001), ("60km --unit mi", 1.609344), ("31 --unit nmi", 1.852)]
    {
        let distance = only_distance(&folder, &format!("range a.csv --metric haversine --eps {flags}"));
        assert!((distance * km - 55.597).abs() < 1e-3, "{flags}");
    }
    let knn = |flags: &str| folder.run(&format!("knn a.csv --metric haversine -k 1 {flags}"));
    assert_mentions(&knn("").1, &["distances are in km"]);
    assert_mentions(&knn("--max-distance 56000m").0, &["0,1,55597."]);
    assert_eq!(knn("--max-distance 55km --unit m").0, "left,right,distance\n");
}

#[test]
fn a_box_wraps() {
    let folder =
        Folder::new().with("walls.csv", "x\n0.5\n7.5\n8\n-1e-20\n").with("far.csv", "x,y\n1,0\n4,0\n");
    for backend in backends() {
        let (stdout, _) = folder.run(&format!("range walls.csv --box 8 --eps 0.75 {backend}"));
        let pairs: Vec<_> = stdout.lines().skip(1).map(|line| &line[..3]).collect();
        assert_eq!(pairs, ["0,2", "0,3", "1,2", "1,3", "2,3"], "{backend}");
        assert_eq!(only_distance(&folder, &format!("range far.csv --box 6 --eps 10 {backend}")), 3.0);
        let (stdout, _) = folder.run(&format!("knn far.csv --box 4,inf -k 1 {backend}"));
        assert_eq!(stdout, "left,right,distance\n0,1,1.0\n1,0,1.0\n", "{backend}");
    }
}
