//! A left side that comes in parts, whose types may differ.

use nearjoin::{Aggregate, Column, Device, EquiJoin, Grouping, Side};

use super::check::list;
use super::oracle::Number::{Float, Signed, Unsigned};
use crate::errors::on;

on_each_device!(first_type_does_not_narrow_the_table, measure_takes_the_widest_type, batches_are_bounded);

/// No `u8` can match most of these right keys, but a later part can.
fn first_type_does_not_narrow_the_table(device: Device) {
    let right = [Column::numbers(&[0.5, -1.0, 3.0, 1e18, f64::NAN])];
    let mut table =
        EquiJoin::new(&[Column::numbers::<u8>(&[])], &right).options(on(device)).table(6).unwrap();
    for (part, expected) in [
        (Column::numbers(&[3u8, 255]), [2].as_slice()),
        (Column::numbers(&[-1, 10i64.pow(18)]), &[1, 3]),
        (Column::numbers(&[f32::NAN, 0.5]), &[4, 0]),
    ] {
        let mut found = Vec::<u32>::new();
        let streamed = table.stream(&[part], |batch| {
            found.extend(batch.right);
            Ok(())
        });
        streamed.unwrap();
        assert_eq!(found, expected);
    }
}

fn measure_takes_the_widest_type(device: Device) {
    let key = [Column::numbers(&[1])];
    let (huge, odd) = (Column::numbers(&[1u64 << 63]), Column::numbers(&[(1i64 << 53) + 1]));
    for (parts, aggregate, expected) in [
        ([Column::numbers(&[1u8]), huge], Aggregate::Sum, Unsigned((1 << 63) + 1)),
        ([huge, Column::numbers(&[-1i8])], Aggregate::Sum, Signed(i64::MAX)),
        ([huge, Column::numbers(&[-1i8])], Aggregate::Min, Signed(-1)),
        ([odd, Column::numbers(&[0.5])], Aggregate::Sum, Float(2f64.powi(53) + 2.0)),
        ([Column::numbers(&[3]), Column::numbers(&[2.5f32])], Aggregate::Max, Float(3.0)),
        ([Column::numbers(&[3]), Column::numbers(&[2.5f32])], Aggregate::Mean, Float(2.75)),
    ] {
        for parts in [parts, [parts[1], parts[0]]] {
            let mut table = EquiJoin::new(&key, &key).options(on(device)).table(2).unwrap();
            let groupings = parts.map(|values| Grouping::new().measure(aggregate, Side::Left, values));
            for grouping in &groupings {
                table.aggregate(&key, grouping).unwrap();
            }
            assert_eq!(list(&table.groups(&groupings[1]).unwrap())[0].measures, [Some(expected)]);
        }
    }
}

/// A small part with a huge result, of which only the start is taken.
fn batches_are_bounded(device: Device) {
    let keys = vec![7u32; 100_000];
    let keys = [Column::numbers(&keys)];
    let mut table = EquiJoin::new(&keys, &keys).options(on(device)).table(100_000).unwrap();
    let mut first = 0;
    let streamed = table.stream(&keys, |batch| {
        first = batch.left.len();
        assert!(batch.right.iter().copied().take(1000).eq(0..1000));
        Err(std::io::ErrorKind::BrokenPipe.into())
    });
    assert!(streamed.is_err() && (1..=1 << 26).contains(&first), "{first} pairs in a batch");
}
