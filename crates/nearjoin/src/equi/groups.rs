//! Keys as numbered groups, for a distance join that matches only rows with equal keys.

use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use super::encode::Encoder;
use super::lookup::{CHUNK, NONE};
use super::plan::{Load, Plan};
use super::probe::Build;
use crate::backend::Backends;
use crate::data::{Column, GroupSizes, How, RowGroups, Table, Taken, check_keys, same};
use crate::runtime::{Budget, Context, Error, Hold, Recorder, Result, Scattered, Side, Tune, host};

/// Runs that are shorter than this on average are not worth a copy of their keys.
const SHORTEST_RUNS: usize = 4;
/// What a key takes in a hash table.
const TABLE_BYTES: u64 = 56;

/// The keys of one side. They mostly come in long runs, and then only the first row of each is looked up.
enum Runs<'a> {
    /// Each row is one.
    Rows(&'a [Column<'a>]),
    Long {
        /// And then the end.
        starts: Vec<u32>,
        keys: Vec<Taken>,
        _hold: Hold,
    },
}

impl<'a> Runs<'a> {
    fn new(keys: &'a [Column<'a>], budget: &Budget) -> Self {
        let rows = keys[0].rows() as u32;
        let is_first = |&row: &u32| row == 0 || !same(keys, row, keys, row - 1);
        let (most, found) = (rows as usize / SHORTEST_RUNS, AtomicUsize::new(0));
        let firsts_from = |first: u32| {
            let firsts: Vec<u32> = (first..rows).take(CHUNK).filter(is_first).collect();
            (found.fetch_add(firsts.len(), Relaxed) + firsts.len() <= most).then_some(firsts)
        };
        let chunks: Option<Vec<_>> = (0..rows).into_par_iter().step_by(CHUNK).map(firsts_from).collect();
        let Some(mut starts) = chunks.map(|chunks| chunks.concat()) else { return Self::Rows(keys) };
        let places = starts.iter().map(|&row| row as usize);
        // Text grows by doubling while it is copied.
        let Ok(_hold) = budget.reserve(2 * Taken::bytes_of(keys, places.clone()), "the keys") else {
            return Self::Rows(keys);
        };
        let keys = keys.iter().map(|key| Taken::of_column(key, places.clone())).collect();
        starts.push(rows);
        Self::Long { starts, keys, _hold }
    }

    /// The key of each.
    fn keys(&self) -> Vec<Column<'_>> {
        match self {
            Self::Rows(keys) => keys.to_vec(),
            Self::Long { keys, .. } => keys.iter().map(Taken::column).collect(),
        }
    }

    fn length(&self, run: usize) -> u32 {
        if let Self::Long { starts, .. } = self { starts[run + 1] - starts[run] } else { 1 }
    }

    /// The number of each row, given that of each run.
    fn spread(&self, numbers: Vec<u32>) -> Vec<u32> {
        let Self::Long { starts, .. } = self else { return numbers };
        let mut all = host::zeros(starts[numbers.len()] as usize);
        let target = Scattered::over(&mut all);
        starts.par_windows(2).zip(numbers).with_min_len(64).for_each(|(ends, number)| {
            // SAFETY: runs do not overlap.
            unsafe { target.part(ends[0] as usize, (ends[1] - ends[0]) as usize) }
                .fill(MaybeUninit::new(number));
        });
        all
    }
}

/// Gives each row of the left side, and of any right side, the group of its key. A row that can match no other, such as one with
/// a null key, gets a group that no other row of the right side is in.
pub fn group_by_keys(
    keys: [&[Column<'_>]; 2],
    left: &mut Table<'_>,
    right: Option<&mut Table<'_>>,
    backends: &Backends,
    context: Context<'_>,
) -> Result<()> {
    let rows = check_keys(keys[0], keys[1])?;
    let points = [left.rows, right.as_ref().map_or(left.rows, |right| right.rows)];
    keys[0][0].check_rows("keys", Side::Left, points[0])?;
    keys[1][0].check_rows("keys", Side::Right, points[1])?;
    let runs = context.pool.run(|| keys.map(|keys| Runs::new(keys, context.budget)));
    let keys = runs.each_ref().map(Runs::keys);
    let runs_of = |side: usize| keys[side][0].rows();
    let spread: usize = (0..2).filter(|&side| runs_of(side) < rows[side]).map(|side| rows[side]).sum();
    let bytes = 4 * (spread + runs_of(0) + 3 * runs_of(1));
    let held = context.budget.reserve(bytes as u64, "the group of each row")?;
    let mut numbers = leaders(&keys, backends, context)?;
    let mut count = renumber(&mut numbers);

    let mut sizes = vec![[0u32; 2]; count as usize];
    for side in 0..2 {
        let keyed = numbers[side].iter().enumerate().filter(|(_, number)| **number != NONE);
        keyed.for_each(|(run, &number)| sizes[number as usize][side] += runs[side].length(run));
    }
    context.progress.check()?;

    let has_loners = numbers.iter().any(|numbers| numbers.contains(&NONE));
    let [mut of_left, mut of_right] =
        context.pool.run(|| [0, 1].map(|side| runs[side].spread(std::mem::take(&mut numbers[side]))));
    if right.is_none() && of_left != of_right {
        return Err(Error::InvalidArgument(
            "a self-join has one key for each row; give the same keys twice, or name a right side".into(),
        ));
    }
    for numbers in
        [&mut of_left, &mut of_right].into_iter().filter(|_| has_loners).take(1 + right.iter().len())
    {
        for number in numbers.iter_mut().filter(|number| **number == NONE) {
            *number = count;
            // In a self-join each of them is on the right side too.
            count += u32::from(right.is_none());
        }
        count += 1;
    }
    let sizes = GroupSizes::new(&sizes, count, rows);
    drop(held);
    let attach = |table: &mut Table<'_>, numbers: Vec<u32>| {
        table._hold.get_or_insert_with(|| context.budget.hold(0)).add(4 * numbers.len() as u64);
        table.groups = Some(RowGroups { numbers: numbers.into(), sizes });
    };
    attach(left, of_left);
    right.into_iter().zip([of_right]).for_each(|(right, numbers)| attach(right, numbers));
    Ok(())
}

/// For each run of either side, a right run that stands for its key, or [`NONE`]. If a table of all right keys does not fit, each
/// round has one of as many as fit among those that have no leader yet.
fn leaders(keys: &[Vec<Column<'_>>; 2], backends: &Backends, context: Context<'_>) -> Result<[Vec<u32>; 2]> {
    let (room, runs) = (context.budget.free(), keys[1][0].rows());
    let most = ((room / TABLE_BYTES).max(1) as usize).min(context.tune.block_rows.unwrap_or(usize::MAX));
    let (mut leaders, mut next) = (keys.each_ref().map(|keys| vec![NONE; keys[0].rows()]), 0);
    if runs <= most {
        return look_up(&keys[1], keys, |run| run, &mut leaders, backends, context).map(|()| leaders);
    }
    loop {
        let mut chosen =
            Vec::from_iter((next..runs).filter(|&run| leaders[1][run] == NONE).take(most.div_ceil(2)));
        while chosen.len() > 1 && 2 * Taken::bytes_of(&keys[1], chosen.iter().copied()) > room / 3 {
            chosen.truncate(chosen.len() / 2);
        }
        let Some(last) = chosen.last() else { return Ok(leaders) };
        let taken = Vec::from_iter(keys[1].iter().map(|key| Taken::of_column(key, chosen.iter().copied())));
        let own = Vec::from_iter(taken.iter().map(Taken::column));
        look_up(&own, keys, |place| chosen[place as usize] as u32, &mut leaders, backends, context)?;
        next = last + 1;
    }
}

/// Sets the leader of each run whose key is among some `chosen` right ones. `run` gives the number of such a one.
fn look_up(
    chosen: &[Column<'_>],
    keys: &[Vec<Column<'_>>; 2],
    run: impl Fn(u32) -> u32,
    leaders: &mut [Vec<u32>; 2],
    backends: &Backends,
    context: Context<'_>,
) -> Result<()> {
    let recorder = &Recorder::new();
    let tune = &Tune { hash_bits: context.tune.hash_bits, ..Tune::parse(&[], recorder) };
    let context = Context { tune, recorder, progress: context.progress.part(0.0, 0.0), ..context };
    let encoder = context.pool.run(|| Encoder::new(chosen, false, tune.hash_bits));
    let load = Load {
        side: Side::Right,
        rows: chosen[0].rows(),
        probes: keys[0][0].rows() as u64,
        code_bytes: 8,
        tables: 1,
    };
    let plan = Arc::new(Plan::new(load, &backends.only_host(), context)?);
    let build = Build::new(chosen, How::Inner, encoder, plan, context)?;
    keys.iter().zip(leaders).try_for_each(|(keys, leaders)| {
        let mut slots = leaders.iter_mut();
        build.for_each(keys, context, |probed| {
            let found = build.leaders(probed, context)?.into_iter().zip(slots.by_ref());
            found.filter(|(leader, _)| *leader != NONE).for_each(|(leader, slot)| *slot = run(leader));
            Ok(())
        })
    })
}

/// Replaces leaders with numbers from 0, in the order of their first right runs, and returns how many there are.
fn renumber([left, right]: &mut [Vec<u32>; 2]) -> u32 {
    let (mut numbers, mut count) = (vec![NONE; right.len()], 0);
    for leader in right.iter_mut().chain(left).filter(|leader| **leader != NONE) {
        let number = &mut numbers[*leader as usize];
        if *number == NONE {
            (*number, count) = (count, count + 1);
        }
        *leader = *number;
    }
    count
}
