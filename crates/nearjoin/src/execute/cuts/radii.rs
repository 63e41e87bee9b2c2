//! Cuts by the rows' own radii.
//!
//! Each side's rows are sorted into *classes* of like radii. A part is a class of each side, and searches only to the sum of their
//! largest radii. So a few huge radii are a small part of their own.

use rayon::prelude::*;

use super::Part;
use super::survey::Survey;
use crate::data::{Neighbour, Rows, Table, Test};
use crate::execute::conditions::Conditions;
use crate::runtime::host;
use crate::space::Problem;

/// A search to a radius with so many matches for each row costs no more than another part would.
const CHEAP_MATCHES: f64 = 16.0;
/// Nor does one with so many times the true matches, since the kernel tests radii many at a time.
const CHEAP_EXCESS: f64 = 6.0;
/// By how much the reach of each class exceeds that of the last, at least. Later ones have fewer rows, and so may be wider.
const GROWTH: [f64; 7] = [1.0, 1.6, 2.0, 3.0, 6.0, 16.0, 64.0];

/// The rows in one parallel task.
const CHUNK: usize = 1 << 15;

/// A side gets at most `most` classes.
pub fn parts(problem: &Problem<'_>, words: [&[u64]; 2], survey: &Survey, most: usize) -> Option<Vec<Part>> {
    let holds = |row: u32, other: &Neighbour| {
        Test::Radii.holds([words[0][row as usize], words[1][other.row as usize]], other.distance())
    };
    // A few rows may have most of the matches.
    let matches =
        |(row, list): &(u32, Vec<Neighbour>)| list.iter().filter(|other| holds(*row, other)).count();
    let mut found: Vec<_> = survey.lists.par_iter().with_min_len(64).map(matches).collect();
    found.sort_unstable();
    let usual = survey.weight
        * found.iter().map(|&count| count.min(4 + 4 * found[found.len() / 2])).sum::<usize>() as f64;
    let cheap = if survey.is_forced {
        0.0
    } else {
        survey.distance_for((survey.speed * CHEAP_MATCHES).max(CHEAP_EXCESS * usual))?
    };
    let tables = [problem.left, problem.right];
    let samples = [0, 1].map(|side| {
        let rows = tables[side].usable.sample(4096, 17);
        let mut radii = Vec::from_iter(rows.into_iter().map(|row| f64::from_bits(words[side][row as usize])));
        radii.sort_by(f64::total_cmp);
        radii
    });
    let medians = samples.each_ref().map(|radii| radii[radii.len() / 2]);
    let mut classes = [0, 1]
        .map(|side| classes(tables[side], words[side], &limits(&samples[side], medians[1 - side], cheap)));
    // The last class keeps the outliers apart, so those before it are merged first.
    while classes[0].len() * classes[1].len() > 2 * most {
        let own = &mut classes[usize::from(classes[1].len() > classes[0].len())];
        let place = own.len().saturating_sub(3);
        let (rows, _) = own.remove(place);
        own[place].0.extend(rows);
        own[place].0.sort();
    }
    let [left, right] = &classes;
    let part = |((own, radius), (others, other_radius)): (&Class, &Class)| Part {
        rows: [own, others].map(|rows| Rows::of(rows)),
        eps: Conditions::sum_of(radius + other_radius).min(problem.query.eps),
        keys: None,
        differing: None,
    };
    let pairs = left.iter().rev().flat_map(|own| right.iter().rev().map(move |other| (own, other)));
    (left.len() * right.len() > 1).then(|| pairs.map(part).collect())
}

/// Its rows, and their largest radius.
type Class = (Vec<u32>, f64);

/// The largest radius that each class but the last may have, from a sorted sample. `other` is the other side's usual radius.
fn limits(mut sample: &[f64], other: f64, cheap: f64) -> [f64; GROWTH.len()] {
    let mut reach = cheap;
    GROWTH.map(|growth| {
        reach = (reach * growth).max(
            sample
                .get(sample.len() / 2)
                .filter(|_| sample.len() > 64)
                .map_or(0.0, |median| 1.25 * (median + other)),
        );
        sample = &sample[sample.partition_point(|radius| radius + other <= reach)..];
        if other.is_finite() { reach - other } else { f64::INFINITY }
    })
}

/// Those that have rows.
fn classes(table: &Table<'_>, words: &[u64], limits: &[f64]) -> Vec<Class> {
    let (rows, count) = (&table.usable, limits.len() + 1);
    let of_chunk = |first: usize| {
        let mut classes = vec![Class::default(); count];
        for row in (first..rows.len()).take(CHUNK).map(|place| rows.get(place)) {
            let radius = f64::from_bits(words[row as usize]);
            let (rows, largest) = &mut classes[limits.iter().filter(|&&limit| limit < radius).count()];
            rows.push(row);
            *largest = radius.max(*largest);
        }
        classes
    };
    let chunks: Vec<_> = (0..rows.len()).into_par_iter().step_by(CHUNK).map(of_chunk).collect();
    let whole = |class: usize| {
        let (lists, radii): (Vec<_>, Vec<_>) = chunks.iter().map(|own| (&own[class].0, own[class].1)).unzip();
        (host::concat(&lists), radii.into_iter().fold(0.0, f64::max))
    };
    (0..count).map(whole).filter(|(rows, _)| !rows.is_empty()).collect()
}
