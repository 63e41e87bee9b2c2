//! Cuts by a window on a column.
//!
//! Its values are cut into *stripes* that are each wider than the window, so a pair lies in one stripe or in two adjacent ones. One
//! part joins stripes 0 and 1 as a group, 2 and 3, and so on. The other joins stripe 1 against 2, 3 against 4, and so on.

use rayon::prelude::*;

use super::Part;
use super::survey::Survey;
use crate::data::Test;
use crate::space::Problem;

/// The parts should have at most this share of the pairs, and spare a left row at least so many.
const LARGEST_SHARE: f64 = 0.5;
const FEWEST_SPARED: f64 = 128.0;
/// A stripe has about so many rows at least.
const FEWEST_ROWS: usize = 16;

pub fn parts(problem: &Problem<'_>, words: [&[u64]; 2], window: Test, survey: &Survey) -> Option<Vec<Part>> {
    let is_worth = |met: f64| survey.is_forced || met >= survey.speed * FEWEST_SPARED;
    if !is_worth(survey.matches()) {
        return None;
    }
    let tables = [problem.left, problem.right];
    let samples = [0, 1].map(|side| {
        let rows = &tables[side].usable;
        Vec::from_iter(
            rows.sample((rows.len() / FEWEST_ROWS).max(64), 16)
                .into_iter()
                .map(|row| words[side][row as usize]),
        )
    });
    // Where each stripe but the first begins. Values that are two stripes apart have two of these between them.
    let mut starts = samples.concat();
    starts.par_sort_unstable();
    starts.dedup_by(|later, start| window.holds([*start, *later], 0.0));
    let stripe = |word: &u64| starts.partition_point(|start| start <= word) as u32;

    let mut sizes = vec![[0.0; 2]; starts.len() / 2 + 1];
    for (side, sample) in samples.iter().enumerate() {
        sample.iter().for_each(|word| sizes[stripe(word) as usize / 2][side] += 1.0 / sample.len() as f64);
    }
    let share = 2.0 * sizes.iter().map(|[left, right]| left * right).sum::<f64>();
    let met = problem.query.k.map_or(f64::INFINITY, |k| 8.0 * k as f64 / share);
    if !is_worth(if share > LARGEST_SHARE { 0.0 } else { met }) {
        return None;
    }
    let stripes: [Vec<u32>; 2] =
        words.map(|words| words.par_iter().with_min_len(1 << 12).map(stripe).collect());
    let keys = |shift: u32| {
        Some(stripes.each_ref().map(|own| own.iter().map(|stripe| (stripe + shift) / 2).collect()))
    };
    let [even, odd] = [0, 1].map(|shift| Part { keys: keys(shift), ..Part::whole(problem) });
    Some(vec![Part { differing: Some(stripes), ..odd }, even])
}
