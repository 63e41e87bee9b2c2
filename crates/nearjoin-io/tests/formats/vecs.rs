use std::io::Write;
use std::path::PathBuf;

use nearjoin_io::Values;

use crate::{assert_refused, gzip, read, show, vecs_file};

#[test]
fn the_extension_gives_the_type() {
    let rows = [[1u8, 2, 3], [4, 5, 200]];
    for (name, file) in [
        ("a.bvecs", vecs_file(&rows, |v| [v])),
        ("a.ivecs", vecs_file(&rows, |v| i32::from(v).to_le_bytes())),
        ("a.b.FVECS", vecs_file(&rows, |v| f32::from(v).to_le_bytes())),
    ] {
        assert_eq!(show(&read(name, &file, "").unwrap()), "1 2 3; 4 5 200", "{name}");
        let table = read(&format!("{name}.gz"), gzip(&file), "2,0").unwrap();
        assert_eq!((show(&table).as_str(), table.column_name(0).as_str()), ("3 1; 200 4", "2"), "{name}");
        assert_refused(read(name, &file, "3"), &["no column \"3\""]);
    }
}

#[test]
fn widths_that_look_like_other_formats() {
    for width in [0x8b1f, 0xfeff, 0xfffe] {
        let table = read("a.bvecs", vecs_file(&[vec![7; width], vec![8; width]], |v| [v]), "").unwrap();
        assert_eq!((table.rows(), table.columns()), (2, width));
    }
}

#[test]
fn bad_widths_name_the_row() {
    for width in [0, -1, i32::MIN, (1 << 20) + 1, i32::MAX] {
        let file = [&width.to_le_bytes()[..], &[0; 8]].concat();
        assert_refused(read("a.fvecs", file, ""), &["a.fvecs", &format!("row 0 claims a width of {width}")]);
    }
    assert_refused(read("a.fvecs", "x,y\n1,2\n", ""), &["row 0", "extension"]);
    let ragged = vecs_file(&[&[1, 2][..], &[3, 4], &[5], &[6, 7, 8]], |v| [v]);
    assert_refused(read("a.bvecs", ragged, ""), &["row 2 claims a width of 1, but row 0 has 2"]);
    let floats = vecs_file(&[[1, 2], [3, 4]], |v| f32::from(v).to_le_bytes());
    assert_refused(read("a.bvecs", floats, ""), &["row 1", "extension"]);
}

#[test]
fn a_cut_within_a_row_is_refused() {
    let file = vecs_file(&[[1, 2], [3, 4], [5, 6]], |v| f32::from(v).to_le_bytes());
    for length in 0..=file.len() {
        let result = read("a.fvecs", &file[..length], "");
        if length > 0 && length % 12 == 0 {
            assert_eq!(result.unwrap().rows(), length / 12);
        } else {
            assert_refused(result, &["truncated"]);
        }
    }
}

#[test]
fn the_sift_ground_truth_orders_the_rows_by_distance_from_the_queries() {
    let default = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/data");
    let folder = PathBuf::from(std::env::var_os("NEARJOIN_TEST_DATA").unwrap_or(default.into()));
    let paths =
        ["base.npy", "query.fvecs", "groundtruth.ivecs"].map(|end| folder.join(format!("siftsmall_{end}")));
    if !paths.iter().all(|path| path.is_file()) {
        // This goes past the test runner's capture, which would hide the skip behind an `ok`.
        return writeln!(std::io::stderr(), "SKIPPED: no SIFT files; set NEARJOIN_TEST_DATA").unwrap();
    }
    let tables = paths.map(|path| crate::read_path(path.as_ref(), "", &Default::default()).unwrap());
    assert_eq!(tables.each_ref().map(|t| (t.rows(), t.columns())), [(10_000, 128), (100, 128), (100, 100)]);
    let [Values::U8(base), Values::F32(queries), Values::I32(truth)] = tables.each_ref().map(|t| t.values())
    else {
        panic!("the types are wrong");
    };
    for (query, nearest) in queries.chunks(128).zip(truth.chunks(100)) {
        let squared = |&row: &i32| -> f32 {
            query.iter().zip(&base[row as usize * 128..]).map(|(q, &b)| (q - f32::from(b)).powi(2)).sum()
        };
        assert!(nearest.iter().map(squared).is_sorted());
        assert!(squared(&nearest[0]) < squared(&nearest[99]));
    }
}
