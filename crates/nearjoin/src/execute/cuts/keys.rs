//! Cuts by keys that must differ, where a row lies among very many with its own key.
//!
//! Each key with many rows gets a *class* of its own, and the others share class 0. Two classes differ in some highest bit, and
//! there is a part for each bit: its groups pair the classes that are equal above that bit and differ in it. One more part has class
//! 0 on both sides.

use foldhash::HashMap;

use super::Part;
use super::survey::Survey;
use crate::data::{Neighbour, Rows};
use crate::space::Problem;

/// A key with fewer right rows is quicker to pass over pair by pair, and so are so many pairs for the average left row.
const FEWEST_ROWS: usize = 4096;
const FEWEST_SPARED: f64 = 2000.0;
/// Keys that are well mixed give runs of this length among a row's nearest, by chance.
const CHANCE_RUN: usize = 8;

pub fn parts(problem: &Problem<'_>, words: [&[u64]; 2], survey: &Survey) -> Option<Vec<Part>> {
    let spared = |(row, list): &(u32, Vec<Neighbour>)| {
        let alike = list.iter().map(|other| words[1][other.row as usize] == words[0][*row as usize]);
        match problem.query.is_nearest() {
            true => alike.take_while(|&is_alike| is_alike).count().saturating_sub(CHANCE_RUN),
            false => alike.filter(|&is_alike| is_alike).count(),
        }
    };
    if !survey.is_forced
        && survey.weight * (survey.lists.iter().map(spared).sum::<usize>() as f64) < FEWEST_SPARED
    {
        return None;
    }
    let (right, step) = (&problem.right.usable, if survey.is_forced { 1 } else { FEWEST_ROWS / 16 });
    let mut sample =
        Vec::from_iter(right.sample(right.len() / step, 18).into_iter().map(|row| words[1][row as usize]));
    sample.sort_unstable();
    let heavy = sample.chunk_by(|a, b| a == b).filter(|run| run.len() >= 16);
    let numbers: HashMap<u64, u32> = heavy.map(|run| run[0]).zip(1..).collect();
    let classes =
        words.map(|words| Vec::from_iter(words.iter().map(|word| numbers.get(word).copied().unwrap_or(0))));

    let part = |bit: u32| {
        let keys = [0, 1].map(|side| classes[side].iter().map(|class| class >> bit ^ side as u32).collect());
        Part { keys: Some(keys), ..Part::whole(problem) }
    };
    let light = [(problem.left, &classes[0]), (problem.right, &classes[1])].map(|(table, classes)| {
        Rows::List(table.usable.iter().filter(|&row| classes[row as usize] == 0).collect())
    });
    let bits = 0..=numbers.len().checked_ilog2()?;
    Some([Part { rows: light, ..Part::whole(problem) }].into_iter().chain(bits.map(part)).collect())
}
