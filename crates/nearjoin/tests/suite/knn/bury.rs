//! Checks a small kNN join whose answer is known: alone, and with its rows buried among others.

use nearjoin::{Device, Metric};

use super::check::{Problem, Request};
use crate::bury::bury;
use crate::configurations::Configuration;
use crate::oracle::Hit;
use crate::table::Table;

/// Past this `k`, a crowd of queries would make the result too large for a quick test.
const LONG_LIST: usize = 100;

/// `answer` has the neighbours that are present for each left row, with their distances.
pub fn check(
    device: Device,
    left: &Table,
    right: Option<&Table>,
    request: Request,
    answer: &[&[(u32, f64)]],
) {
    let lists = |lefts: &[u32], rights: &[u32]| -> Vec<Vec<Hit>> {
        let hit =
            |left: u32, &(right, distance): &(u32, f64)| Hit::new(left, rights[right as usize], distance);
        lefts
            .iter()
            .zip(answer)
            .map(|(&left, list)| list.iter().map(|near| hit(left, near)).collect())
            .collect()
    };
    let numbers = |table: &Table| (0..table.rows() as u32).collect::<Vec<_>>();
    let alone = Problem::new("alone", left.clone(), right.cloned(), request.k);
    assert_eq!(alone.answer(request).lists, lists(&numbers(left), &numbers(right.unwrap_or(left))));

    let farthest = answer.iter().flat_map(|list| list.iter()).fold(0.0, |most, near| near.1.max(most));
    let hide = |table: &Table| bury(Metric::Euclidean, table, farthest);
    let (left, lefts) = if request.k <= LONG_LIST { hide(left) } else { (left.clone(), numbers(left)) };
    let (right, rights) = right.map(hide).unzip();
    let buried = Problem::new("buried", left, right, request.k);
    // The crowd is far away, so it only fills the lists that were short.
    let crowded = buried.answer(request);
    for (&row, list) in lefts.iter().zip(lists(&lefts, rights.as_ref().unwrap_or(&lefts))) {
        assert!(crowded.lists[row as usize].starts_with(&list), "buried row {row}");
    }

    for answer in [alone.answer(request), crowded] {
        answer.check(&Configuration::new(device));
        answer.routes(device).iter().for_each(|route| answer.check(route));
        for kernel in ["direct", "matrix"] {
            for level in Configuration::forced(device, "tree", kernel).each_lower_simd_level() {
                answer.run(&level).neighbors();
            }
        }
    }
}
