//! Damaged input gives a table or an error, never a panic.

use std::panic::catch_unwind;

use crate::{gzip, npy_file, read, show};

const CSV: &str = "\u{feff}x,\"y\",name\r\n1.5,-2e3,\"a,\n\"\"b\"\"\"\n,9007199254740992,c\n\nNaN,4,d";

fn npy() -> Vec<u8> {
    npy_file(">i2", true, "(4, 3)", 0, &[7; 24])
}

#[test]
fn every_truncation_of_a_binary_file_is_refused() {
    for (name, file) in [("a.npy", npy()), ("a.npy", gzip(npy())), ("a.csv.gz", gzip(CSV))] {
        let columns = if name == "a.npy" { "" } else { "x,y" };
        assert!(read(name, &file, columns).is_ok());
        for length in 0..file.len() {
            assert!(read(name, &file[..length], columns).is_err(), "{name} cut to {length} bytes");
        }
    }
}

#[test]
fn mangled_files_never_panic() {
    const MEANINGFUL: &[u8] = b"\"',\r\n(){}:0199-.e \0\xff";
    let samples = [(CSV.into(), "y,x"), (gzip(CSV), "y,x"), (b"x\n1\n\n2\n".into(), "x"), (npy(), "2,0")];
    let mut accepted = 0;
    for seed in 0..4000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut file, columns) = random.choice(&samples).unwrap().clone();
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
        let columns = if random.bool() { columns } else { "" };
        let outcome = catch_unwind(|| read("a", &file, columns).map(|table| show(&table)).is_ok());
        accepted += usize::from(outcome.unwrap_or_else(|_| panic!("seed {seed}")));
    }
    assert!((100..3900).contains(&accepted), "{accepted} files were accepted");
}
