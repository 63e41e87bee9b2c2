use std::fs;

use nearjoin_io::input_files;
use zip::CompressionMethod::{Deflated, Stored};

use crate::{assert_refused, gzip, npy_file, read, show, zip_file};

fn array(values: [u8; 4]) -> Vec<u8> {
    npy_file("|u1", false, "(2, 2)", 0, &values)
}

#[test]
fn a_single_array_needs_no_name() {
    let values = [1i16, 4, 2, 5, 3, 6].map(i16::to_be_bytes).concat();
    let members = [("notes.txt", b"hello".into()), ("x.npy", npy_file(">i2", true, "(2, 3)", 0, &values))];
    for method in [Stored, Deflated] {
        let file = zip_file(method, &members);
        assert_eq!(show(&read("a.npz", &file, "").unwrap()), "1 2 3; 4 5 6");
        assert_eq!(show(&read("a", gzip(&file), "2,0").unwrap()), "3 1; 6 4");
    }
}

#[test]
fn a_name_picks_one_of_several() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let members = [("base.npy", array([1, 2, 3, 4])), ("set:query.npy", array([5, 6, 7, 8]))];
    fs::write(path("a.npz"), zip_file(Deflated, &members)).unwrap();
    fs::write(path("text.npz"), "x\n1\n").unwrap();
    let read = |name| crate::read_path(path(name).as_ref(), "", &Default::default());

    assert_eq!(show(&read("a.npz:base").unwrap()), "1 2; 3 4");
    assert_eq!(show(&read("a.npz:set:query").unwrap()), "5 6; 7 8");
    assert_eq!(input_files(&path("a.npz:base")).unwrap(), [path("a.npz")]);
    assert_refused(read("a.npz"), &["2 arrays: \"base\", \"set:query\"", "FILE.npz:NAME"]);
    assert_refused(read("a.npz:bass"), &["no array \"bass\" among \"base\", \"set:query\""]);
    assert_refused(read("absent.npz:base"), &["cannot open", "absent.npz: "]);
    assert_refused(read("text.npz:base"), &["numpy.savez"]);
}

#[cfg(unix)]
#[test]
fn a_file_may_have_a_colon_in_its_name() {
    assert_eq!(show(&read("a.npz:x", array([1, 2, 3, 4]), "").unwrap()), "1 2; 3 4");
}

#[test]
fn archives_without_a_usable_array_name_the_cause() {
    assert_refused(read("a.npz", zip_file(Stored, &[]), ""), &["no NumPy array"]);
    for (name, contents, phrase) in [
        ("sheet.xml", b"<x/>".into(), "no NumPy array"),
        ("x.npy", b"x,y\n1,2\n3,4\n".into(), "header is missing"),
        ("x.npy", npy_file("|O", false, "(2,)", 0, &[0; 16]), "astype"),
        ("x.npy", npy_file("<f8", false, "(1000000000000, 100)", 0, &[0; 16]), "but 16 bytes follow"),
    ] {
        assert_refused(read("a.npz", zip_file(Deflated, &[(name, contents)]), ""), &["a.npz", phrase]);
    }
}

#[test]
fn a_changed_value_fails_the_checksum() {
    let mut file = zip_file(Stored, &[("x.npy", array(*b"wxyz"))]);
    let at = file.windows(4).position(|bytes| bytes == b"wxyz").unwrap();
    file[at] = 0;
    assert_refused(read("a.npz", file, ""), &["damaged"]);
}

#[test]
fn memory_follows_the_data_when_both_sizes_lie() {
    const CLAIMED: u64 = 1 << 50;
    let member = npy_file("|u1", false, &format!("({},)", CLAIMED - 128), 0, &[0; 1000]);
    let length = (member.len() as u64).to_le_bytes();
    let mut file = zip_file(Deflated, &[("x.npy", member)]);
    // The size stands in the member's own header and in the list of members.
    for _ in 0..2 {
        let at = file.windows(8).position(|bytes| bytes == length).unwrap();
        file[at..at + 8].copy_from_slice(&CLAIMED.to_le_bytes());
    }
    assert_refused(read("a.npz", file, ""), &["truncated"]);
}
