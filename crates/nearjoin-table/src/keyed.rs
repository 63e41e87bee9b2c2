//! Two tables that are joined on equal keys in memory.

use nearjoin::{How, Side};
use nearjoin_io::{Input, Store};

use crate::source::SIDES;
use crate::{Form, KeyNames, Keys, Result, Select, Selection, Target, Values};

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
        let [left, right] = SIDES.map(|side| keys.of_store(side, &carried[side as usize]));
        Ok(Self { values: [left?, right?], keys, selection, carried })
    }

    /// What [`Selection::pairs`] gathers from.
    pub fn carried(&self) -> [&Store; 2] {
        self.carried.each_ref()
    }
}
