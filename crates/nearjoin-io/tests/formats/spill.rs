//! Values that must be copied, and may not stay in memory.

use nearjoin_io::{ReadOptions, Table};

use crate::{gzip, npy_file, read_with, show, vecs_file, zip_file};

fn read(name: &str, bytes: &[u8], columns: &str, room: u64) -> Table {
    read_with(name, bytes, columns, &ReadOptions { room: Some(room), ..ReadOptions::default() }).unwrap()
}

#[test]
fn every_kind_of_copy_is_the_same_in_a_file() {
    const ROWS: usize = 20_000;
    let rows: Vec<_> =
        (0..ROWS).map(|row| [row % 251, row % 7, row / 100].map(|value| value as u8)).collect();
    let array = |descr, fortran: bool, shift, encode: fn(u32) -> [u8; 4]| {
        let value = |at: usize| if fortran { rows[at % ROWS][at / ROWS] } else { rows[at / 3][at % 3] };
        let values: Vec<_> = (0..3 * ROWS).flat_map(|at| encode(value(at).into())).collect();
        npy_file(descr, fortran, &format!("({ROWS}, 3)"), shift, &values)
    };
    let plain = array("<u4", false, 0, u32::to_le_bytes);
    let archive = zip_file(zip::CompressionMethod::Stored, &[("a.npy", plain.clone())]);
    let files = [
        ("a.csv", rows.iter().map(|[x, y, z]| format!("{x},{y},{z}\n")).collect::<String>().into_bytes()),
        ("a.ivecs", vecs_file(&rows, |value| i32::from(value).to_le_bytes())),
        ("a.npy.gz", gzip(&plain)),
        ("swapped.npy", array(">u4", true, 0, u32::to_be_bytes)),
        ("shifted.npy", array("<u4", false, 1, u32::to_le_bytes)),
        ("a.npz.gz", gzip(&archive)),
        ("a.npz", archive),
    ];
    let expected = |text: fn(&[u8; 3]) -> String| rows.iter().map(text).collect::<Vec<_>>().join("; ");
    let choices = [
        ("", expected(|[x, y, z]| format!("{x} {y} {z}"))),
        ("2,0", expected(|[x, _, z]| format!("{z} {x}"))),
    ];
    for (name, bytes) in &files {
        for (columns, expected) in &choices {
            for (room, stays) in [(0, false), (70_001, false), (1 << 20, true)] {
                let table = read(name, bytes, columns, room);
                assert!(show(&table) == *expected, "{name}, columns {columns:?}, room {room}");
                assert_eq!(table.memory() > 1000, stays, "{name}, columns {columns:?}, room {room}");
            }
        }
    }
}

#[test]
fn columns_that_lie_together_are_not_copied() {
    let choices =
        [(true, "1,2", "3 5; 4 6", 0), (false, "0,1,2", "1 2 3; 4 5 6", 0), (true, "0,2", "1 5; 2 6", 4)];
    for (fortran, columns, expected, memory) in choices {
        let table = read("a.npy", &npy_file("|u1", fortran, "(2, 3)", 0, &[1, 2, 3, 4, 5, 6]), columns, 100);
        assert_eq!((show(&table).as_str(), table.memory()), (expected, memory));
    }
}
