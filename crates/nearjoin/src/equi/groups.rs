//! Keys as groups of rows, for a distance join that matches only rows with equal keys.

use std::sync::Arc;

use super::encode::Encoder;
use super::lookup::NONE;
use super::plan::{Load, Plan};
use super::probe::Build;
use crate::backend::Backends;
use crate::data::{Column, How, Table, check_keys};
use crate::runtime::{Context, Error, Hold, Recorder, Result, Side, Tune};

/// Groups are numbered below the number of right rows. Only usable rows are in one.
pub struct KeyGroups {
    of_left: Vec<u32>,
    left_sizes: Vec<u32>,
    /// Where each group starts in `right`, and then the end.
    starts: Vec<u32>,
    right: Vec<u32>,
    _hold: Hold,
}

impl KeyGroups {
    pub fn new(
        keys: [&[Column<'_>]; 2],
        tables: [&Table<'_>; 2],
        backends: &Backends,
        context: Context<'_>,
    ) -> Result<Self> {
        let rows = check_keys(keys[0], keys[1])?;
        for (side, (keys, table)) in [Side::Left, Side::Right].into_iter().zip(rows.into_iter().zip(tables)) {
            if keys != table.rows {
                return Err(Error::InvalidArgument(format!(
                    "the {side} side has {} points and {keys} keys; give each point a key",
                    table.rows
                )));
            }
        }
        context.budget.require(4 * rows[0] as u64 + 64 * rows[1] as u64, "the groups of equal keys")?;
        let recorder = &Recorder::new();
        let tune = &Tune { hash_bits: context.tune.hash_bits, ..Tune::parse(&[], recorder) };
        let context = Context { tune, recorder, progress: context.progress.part(0.0, 0.0), ..context };
        let encoder = context.pool.run(|| Encoder::new(keys[1], false, tune.hash_bits));
        let load =
            Load { side: Side::Right, rows: rows[1], probes: rows[0] as u64, code_bytes: 8, tables: 1 };
        let build = Build::new(
            keys[1],
            How::Inner,
            encoder,
            Arc::new(Plan::new(load, &backends.only_host(), context)?),
            context,
        )?;
        let leaders = |keys| {
            let mut leaders = Vec::new();
            build
                .for_each(keys, context, |probed| {
                    build.leaders(probed, context).map(|found| leaders.extend(found))
                })
                .map(|()| leaders)
        };
        let (of_left, of_right) = (leaders(keys[0])?, leaders(keys[1])?);
        if std::ptr::eq(tables[0], tables[1]) && of_left != of_right {
            return Err(Error::InvalidArgument(
                "a self-join has one key for each row; give the same keys twice, or name a right side".into(),
            ));
        }
        let (mut left_sizes, mut starts) = (vec![0; rows[1]], vec![0; rows[1] + 1]);
        tables[0]
            .usable
            .iter()
            .map(|row| of_left[row as usize])
            .filter(|&group| group != NONE)
            .for_each(|group| left_sizes[group as usize] += 1);
        let grouped = || {
            tables[1]
                .usable
                .iter()
                .map(|row| (row, of_right[row as usize] as usize))
                .filter(|&(_, group)| group != NONE as usize)
        };
        context.progress.check()?;
        grouped().for_each(|(_, group)| starts[group + 1] += 1);
        (0..rows[1]).for_each(|group| starts[group + 1] += starts[group]);
        context.progress.check()?;
        let (mut right, mut next) = (vec![0; starts[rows[1]] as usize], starts.clone());
        for (row, group) in grouped() {
            right[next[group] as usize] = row;
            next[group] += 1;
        }
        Ok(Self {
            of_left,
            left_sizes,
            starts,
            right,
            _hold: context.budget.hold(4 * rows[0] as u64 + 12 * rows[1] as u64),
        })
    }

    /// A left row's group, unless no right row has its key.
    pub fn of(&self, row: u32) -> Option<u32> {
        Some(self.of_left[row as usize]).filter(|&group| group != NONE && !self.right(group).is_empty())
    }

    pub fn left_size(&self, group: u32) -> usize {
        self.left_sizes[group as usize] as usize
    }

    /// Ascending.
    pub fn right(&self, group: u32) -> &[u32] {
        &self.right[self.starts[group as usize] as usize..self.starts[group as usize + 1] as usize]
    }
}
