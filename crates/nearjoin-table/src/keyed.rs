//! Two tables that are joined on equal keys in memory.

use std::panic::resume_unwind;
use std::thread;

use nearjoin::{How, Side};
use nearjoin_io::{Input, Store};

use crate::{Form, KeyNames, Keys, Result, Select, Selection, Target, Values};

/// From so many rows on, a second thread puts the right side's keys into one piece.
const LEAST_HELPED_ROWS: usize = 1 << 18;

/// All keys of two inputs, and the columns that the result carries.
pub struct KeyedTables {
    /// How the keys compare.
    pub keys: Keys,
    /// Those of the left side, and of the right.
    pub values: [Vec<Values>; 2],
    /// The columns of the result.
    pub selection: Selection,
    carried: [Store; 2],
}

impl KeyedTables {
    /// Reads each input once, unless a column of text has to be looked over first.
    pub fn read(inputs: &[Input; 2], names: KeyNames<'_>, how: How, select: Select<'_>) -> Result<Self> {
        let [left, right] = [inputs[0].open()?, inputs[1].open()?];
        let keys = Keys::find([&left, &right], names)?;
        let selection =
            Selection::new([&left, &right], Some(&keys), Form::KeyPairs(how), select, Target::Typed)?;
        let read = |file: nearjoin_io::TableFile, side: Side| {
            file.store(&[selection.positions(side), keys.positions(side)].concat())
        };
        let carried = [read(left, Side::Left)?, read(right, Side::Right)?];
        let whole = |side: Side| carried[side as usize].whole(&keys.positions(side));
        let is_helped = inputs[1].options().threads != Some(1) && carried[1].rows() >= LEAST_HELPED_ROWS;
        let [left, right] = thread::scope(|scope| {
            let helper =
                is_helped.then(|| thread::Builder::new().spawn_scoped(scope, || whole(Side::Right)).ok());
            let left = whole(Side::Left);
            let helped =
                helper.flatten().map(|helper| helper.join().unwrap_or_else(|panic| resume_unwind(panic)));
            [left, helped.unwrap_or_else(|| whole(Side::Right))]
        });
        let values = [keys.values(Side::Left, &left?)?, keys.values(Side::Right, &right?)?];
        Ok(Self { values, keys, selection, carried })
    }

    /// What [`Selection::pairs`] gathers from.
    pub fn carried(&self) -> [&Store; 2] {
        self.carried.each_ref()
    }
}
