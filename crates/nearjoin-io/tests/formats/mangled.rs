//! Damaged input gives a table or an error, never a panic.

use std::panic::catch_unwind;

use nearjoin_io::Error;
use zip::CompressionMethod::{self, Deflated, Stored};

use crate::{gzip, npy_file, read, show, utf16, vecs_file, workbook, zip_file};

const CSV: &str = "\u{feff}x,\"y\",name\r\n1.5,-2e3,\"a,\n\"\"b\"\"\"\n,9007199254740992,c\n\nNaN,4,d";

const JSON: &str = "{\"x\":1.5,\"y\":-2,\"v\":[1,2]}\n{\"y\":null,\"x\":\"3\",\"v\":[3,4]}\n";
const SHEET: &str = "Title\nx|y\n1|2.5\n\n3|4";

fn npy() -> Vec<u8> {
    npy_file(">i2", true, "(4, 3)", 0, &[7; 24])
}

fn npz(method: CompressionMethod) -> Vec<u8> {
    zip_file(method, &[("x.npy", npy())])
}

fn safetensors() -> Vec<u8> {
    let header = br#"{"x":{"dtype":"BF16","shape":[4,3],"data_offsets":[0,24]}}"#;
    [&(header.len() as u64).to_le_bytes()[..], header, &[7; 24]].concat()
}

fn vecs<const N: usize>(encode: fn(u8) -> [u8; N]) -> Vec<u8> {
    vecs_file(&[[1, 2, 3], [4, 5, 6], [7, 8, 9]], encode)
}

#[test]
fn every_truncation_of_a_binary_file_is_refused() {
    for (name, file) in [
        ("a.npy", npy()),
        ("a.npy", gzip(npy())),
        ("a.csv.gz", gzip(CSV)),
        ("a.csv.gz", zstd::encode_all(CSV.as_bytes(), 1).unwrap()),
        ("a.xlsx", workbook(&[("A", SHEET)], |xml| xml)),
        ("a.safetensors", safetensors()),
        ("a.npz", npz(Stored)),
        ("a.npz", npz(Deflated)),
        ("a.bvecs.gz", gzip(vecs(|v| [v]))),
    ] {
        let columns = if name == "a.csv.gz" { "x,y" } else { "" };
        assert!(read(name, &file, columns).is_ok());
        for length in 0..file.len() {
            assert!(read(name, &file[..length], columns).is_err(), "{name} cut to {length} bytes");
        }
    }
}

#[test]
fn mangled_files_never_panic() {
    for (name, original, columns) in [
        ("a", CSV.into(), "y,x"),
        ("a", gzip(CSV), "y,x"),
        ("a", b"x\n1\n\n2\n".into(), "x"),
        ("a", zstd::encode_all(CSV.as_bytes(), 1).unwrap(), "y,x"),
        ("a", utf16(CSV, u16::to_le_bytes), "y,x"),
        ("a", b"sep=;\nT\xe9;\n;\nx;y\n1,5;2\n".into(), "y,x"),
        ("a", b"# x y\n1 \"2\"\n 3\t4 \n".into(), "1"),
        ("a", b"\"x\"\t\"y\"\n\"a\\\"\"\t1\t2\n\"b\"\t3\t4\n".into(), "y,x"),
        ("a", b"x, y, z\n1, 2\n3, 4, \"a\n5, 6, b\"\"\"\n7, 8, \",\"\n".into(), "y,x"),
        ("a", b"# %ECSV 1.0\n# datatype:\n# - {name: x, unit: m}\nx y\n1 \"\"\n".into(), "y,x"),
        ("a", zip_file(Deflated, &[("a.csv", CSV.into())]), "y,x"),
        ("a", JSON.into(), "y,x"),
        ("a", workbook(&[("A", SHEET)], |xml| xml), "y,x"),
        ("a", npy(), "2,0"),
        ("a.safetensors", safetensors(), "2,0"),
        ("a.npz", npz(Stored), "2,0"),
        ("a.npz", npz(Deflated), "2,0"),
        ("a.bvecs", vecs(|v| [v]), "2,0"),
        ("a.ivecs", vecs(|v| i32::from(v).to_le_bytes()), "2,0"),
        ("a.fvecs", vecs(|v| f32::from(v).to_le_bytes()), "2,0"),
    ] {
        let mut accepted = 0;
        for seed in 0..600 {
            let mut random = fastrand::Rng::with_seed(seed);
            let file = mangle(&original, &mut random);
            let columns = if random.bool() { columns } else { "" };
            let outcome = catch_unwind(|| read(name, &file, columns).map(|table| show(&table)));
            match outcome.unwrap_or_else(|_| panic!("{name}, seed {seed}")) {
                Ok(_) => accepted += 1,
                // A library's panic is caught and reworded, but these are the words of our own.
                Err(error) if !original.starts_with(b"PK") && error.to_string().contains("file's data") => {
                    panic!("{name}, seed {seed}: {error}")
                }
                Err(Error::Invalid { .. } | Error::Columns { .. }) => {}
                Err(error) => panic!("{name}, seed {seed}: the system is blamed for damage: {error}"),
            }
        }
        assert!((1..600).contains(&accepted), "{name}: {accepted} files were accepted");
    }
}

/// Damage inside the archive, where no checksum finds it.
#[test]
fn mangled_sheets_never_panic() {
    let is_read = |seed: &u64| {
        let file = workbook(&[("A", SHEET)], |xml| mangle(&xml, &mut fastrand::Rng::with_seed(*seed)));
        catch_unwind(|| read("a", file, "").is_ok()).unwrap_or_else(|_| panic!("seed {seed}"))
    };
    assert!((1..500).contains(&(0..500).filter(is_read).count()));
}

fn mangle(original: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    const MEANINGFUL: &[u8] = b"\"',\r\n(){}:0199-.e \0\xff";
    let mut file = original.to_vec();
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..file.len());
        let byte = if random.bool() { random.u8(..) } else { *random.choice(MEANINGFUL).unwrap() };
        match random.u8(..7) {
            0 => file.truncate(at + 1),
            1 if at > 0 => drop(file.remove(at)),
            2 => file.insert(at, byte),
            _ => file[at] = byte,
        }
    }
    file
}
