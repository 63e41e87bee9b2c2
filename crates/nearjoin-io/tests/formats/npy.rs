use half::f16;

use crate::{assert_refused, gzip, npy_file, read, show};

#[test]
fn every_type_order_and_alignment_reads_alike() {
    type Encode = fn(u8) -> Vec<u8>;
    let types: [(&str, Encode); 11] = [
        ("f2", |v| f16::from(v).to_le_bytes().into()),
        ("f4", |v| f32::from(v).to_le_bytes().into()),
        ("f8", |v| f64::from(v).to_le_bytes().into()),
        ("i1", |v| vec![v]),
        ("i2", |v| i16::from(v).to_le_bytes().into()),
        ("i4", |v| i32::from(v).to_le_bytes().into()),
        ("i8", |v| i64::from(v).to_le_bytes().into()),
        ("u1", |v| vec![v]),
        ("u2", |v| u16::from(v).to_le_bytes().into()),
        ("u4", |v| u32::from(v).to_le_bytes().into()),
        ("u8", |v| u64::from(v).to_le_bytes().into()),
    ];
    for (code, encode) in types {
        for variant in 0..16 {
            let [big, fortran, unaligned, zipped] = [1, 2, 4, 8].map(|bit| variant & bit != 0);
            let mut cells = if fortran { [1, 4, 2, 5, 3, 6] } else { [1, 2, 3, 4, 5, 6] }.map(encode);
            cells.iter_mut().filter(|_| big).for_each(|cell| cell.reverse());
            let descr = format!("{}{code}", if big { '>' } else { '<' });
            let file = npy_file(&descr, fortran, "(2, 3)", unaligned.into(), &cells.concat());
            let file = if zipped { gzip(file) } else { file };
            assert_eq!(show(&read("a", &file, "").unwrap()), "1 2 3; 4 5 6", "{code}, variant {variant}");
            assert_eq!(show(&read("a", &file, "2,0").unwrap()), "3 1; 6 4", "{code}, variant {variant}");
        }
    }
}

#[test]
fn signs_vectors_and_empty_arrays() {
    assert_eq!(show(&read("a.npy", npy_file("|i1", false, "(2,)", 0, &[255, 1]), "").unwrap()), "-1; 1");
    assert_eq!(show(&read("a.npy", npy_file("|b1", false, "(1L, 2L)", 0, &[0, 1]), "").unwrap()), "0 1");
    for (fortran, columns, width) in [(false, "", 3), (true, "1", 1)] {
        let table = read("a.npy", npy_file("<f8", fortran, "(0, 3)", 0, &[]), columns).unwrap();
        assert_eq!((show(&table), table.columns(), table.line(0)), (String::new(), width, None));
    }
}

#[test]
fn later_versions_have_a_longer_length() {
    let text = "{\"shape\": (1,), \"fortran_order\": False, \"descr\": \"|u1\"}\n";
    let file = [b"\x93NUMPY\x03\x00", &(text.len() as u32).to_le_bytes()[..], text.as_bytes(), &[7]].concat();
    assert_eq!(show(&read("a.npy", file, "").unwrap()), "7");
}

#[test]
fn a_long_stream_is_read_in_steps() {
    let values: Vec<u8> = (0..2_500_001).map(|index| (index % 251) as u8).collect();
    let table = read("a.gz", gzip(npy_file("|u1", false, "(2500001,)", 0, &values)), "").unwrap();
    assert!(table.values() == nearjoin_io::Values::U8(&values));
}

#[test]
fn bad_headers_name_the_cause() {
    for (descr, shape, phrase) in [
        ("<f8", "(3, 1)", "truncated"),
        ("<f8", "(1, 1)", "but 16 bytes follow"),
        ("<f8", "(1000000000000, 100)", "but 16 bytes follow"),
        ("<f8", "(4611686018427387904, 8)", "more than a file can hold"),
        ("<f8", "(-2, 1)", "cannot be parsed"),
        ("<f8", "(2, 1, 1)", "3 dimensions"),
        ("<f8", "()", "0 dimensions"),
        ("<f8", "(2, 0)", "no columns"),
        ("<c16", "(1,)", "astype"),
        ("|O", "(2,)", "astype"),
    ] {
        let file = npy_file(descr, false, shape, 0, &[0; 16]);
        assert_refused(read("a.npy.gz", gzip(&file), ""), &[phrase]);
        assert_refused(read("a.npy", file, ""), &["a.npy", phrase]);
    }
    assert_refused(read("a.npy", b"\x93NUMPY\x02\x00\xff\xff\xff\xff", ""), &["4294967295 bytes long"]);
    assert_refused(read("a.npy", "x,y\n", ""), &["numpy.save"]);
    assert_refused(read("a.npy", npy_file("|u1", false, "(1, 2)", 0, &[0; 2]), "2"), &["no column \"2\""]);
}
