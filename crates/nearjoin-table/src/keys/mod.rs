//! Decides how each pair of key columns is compared, and turns an input's keys into the engine's.

mod near_miss;
mod parse;
mod spelling;

use std::sync::{Arc, OnceLock};

use arrow_array::{ArrayRef, LargeStringArray, UInt8Array, new_null_array};
use arrow_schema::DataType;
use nearjoin::Side;
use nearjoin_io::{Content, Part, Store, TableFile, to_text_of};

use crate::file_metadata::index_columns;
use crate::source::{Kind, SIDES, Source, inventory, names, other, same_names};
use crate::units::is_same_unit;
use crate::values::Values;
use crate::{Error, Result};
use parse::Parser;
pub use spelling::compare_by_value;

const ZONE_REMEDY: &str = "only one has a time zone; give both a zone, or neither";

/// Which columns are the keys.
#[derive(Clone, Copy)]
pub struct KeyNames<'a> {
    /// Those of the left side and of the right, which pair up by position. `None` is all the columns of both, which pair up
    /// by name if the names are the same.
    pub names: Option<[&'a [String]; 2]>,
    /// The flags that gave them.
    pub flags: [&'a str; 2],
    /// Whether a null matches a null.
    pub nulls_equal: bool,
}

/// The key columns of a join.
pub struct Keys {
    pairs: Vec<Pair>,
    nulls_equal: bool,
}

/// Two columns that can be compared.
struct Pair {
    sources: [Source; 2],
    kinds: [Kind; 2],
    /// For two of untyped text. It is left open for as long as the cells are equal either way.
    by_value: OnceLock<bool>,
}

impl Keys {
    /// Refuses columns that cannot be compared.
    pub fn find(
        files: [&TableFile; 2],
        KeyNames { names, flags, nulls_equal }: KeyNames<'_>,
    ) -> Result<Self> {
        let with_inventory = |error| match error {
            Error::Invalid(reason) => Error::Invalid(reason + &inventory(files)),
            Error::Type(reason) if names.is_some() => Error::Type(reason + &inventory(files)),
            other => other,
        };
        let [left, right] = match names {
            Some(names) => {
                let [left, right] = SIDES.map(|side| {
                    let find =
                        |name: &String| Source::find(files[side as usize], side, name, flags[side as usize]);
                    names[side as usize].iter().map(find).collect::<Result<Vec<_>>>().map_err(with_inventory)
                });
                [left?, right?]
            }
            None => all_columns(files),
        };
        if left.len() != right.len() || left.is_empty() {
            let [left, right] = [left.len(), right.len()];
            return Err(Error::Invalid(match names {
                Some(_) => format!(
                    "the numbers of key columns differ, or are 0: {left} in {} and {right} in {}; give as many to each",
                    flags[0], flags[1]
                ),
                None => format!(
                    "the number of key columns is {left} on the left and {right} on the right; give both sides the same \
                     columns, or name the keys with {}",
                    flags[0]
                ),
            }));
        }
        let pairs = left.into_iter().zip(right).map(|(left, right)| Pair::new([left, right]));
        Ok(Self { pairs: pairs.collect::<Result<_>>().map_err(with_inventory)?, nulls_equal })
    }

    pub(crate) fn pairs(&self) -> impl Iterator<Item = &[Source; 2]> {
        self.pairs.iter().map(|pair| &pair.sources)
    }

    /// Where the keys are among the columns of one side.
    pub fn positions(&self, side: Side) -> Vec<usize> {
        self.pairs().map(|pair| pair[side as usize].position).collect()
    }

    /// Whether both inputs may yet have to be read again, to settle how cells compare.
    pub(crate) fn is_open(&self) -> bool {
        self.pairs.iter().any(|pair| pair.kinds == [Kind::Untyped; 2] && pair.by_value.get().is_none())
    }

    /// The keys in a part of one input.
    pub(crate) fn values(&self, side: Side, part: &Part) -> Result<Vec<Values>> {
        let mut values = Vec::new();
        for pair in &self.pairs {
            let mut beyond = Vec::new();
            values.push(pair.values(side, part, &mut beyond)?);
            if self.is_marked(pair) {
                let mut marks = vec![0; part.rows()];
                beyond.into_iter().for_each(|row| marks[row] = 1);
                values.push(Values::new(&(Arc::new(UInt8Array::from(marks)) as ArrayRef)));
            }
        }
        Ok(values)
    }

    /// Whether a pair has one more key, which keeps a true null from a cell that is beyond the other side's type, and so has
    /// become null.
    fn is_marked(&self, pair: &Pair) -> bool {
        self.nulls_equal && SIDES.into_iter().any(|side| pair.is_parsed(side))
    }

    pub(crate) fn of_store(&self, side: Side, store: &Store) -> Result<Vec<Values>> {
        let (positions, part) = (self.positions(side), store.whole(&self.positions(side))?);
        // The keys of a join on distance have no marks, so there is one for each column.
        let values = self.values(side, &part)?.into_iter().zip(positions);
        Ok(values.map(|(values, position)| values.taken_from(store, part.column(position))).collect())
    }

    /// The shard of each row among `count`, from one side's values. Their extra keys have no say in it.
    pub fn shards(&self, values: &[Values], count: usize) -> Result<Vec<u32>> {
        let mut keys = Vec::new();
        let mut place = 0;
        for pair in &self.pairs {
            keys.push(values[place].column()?);
            place += 1 + usize::from(self.is_marked(pair));
        }
        Ok(nearjoin::parts::shards_of(&keys, count)?)
    }

    /// Whether any key is text on both sides.
    pub fn has_text(&self) -> bool {
        self.pairs.iter().any(Pair::is_text)
    }
}

fn all_columns(files: [&TableFile; 2]) -> [Vec<Source>; 2] {
    let [left, mut right] = SIDES.map(|side| {
        let (file, index) = (files[side as usize], index_columns(files[side as usize]));
        let own = (0..file.fields().len())
            .filter(|&position| !index.contains(&position) && !file.is_partition(position));
        own.map(|position| Source::new(file, side, position)).collect::<Vec<_>>()
    });
    let [ours, theirs] = [(&left, 0), (&right, 1)].map(|(sources, side)| {
        sources.iter().map(|source| names(files[side])[source.position]).collect::<Vec<_>>()
    });
    if let Some(order) = same_names(&ours, &theirs).filter(|_| files.iter().all(|file| file.has_names())) {
        right = order.into_iter().map(|at| right[at].clone()).collect();
    }
    [left, right]
}

impl Pair {
    fn new(sources: [Source; 2]) -> Result<Self> {
        use Kind::*;
        let refuse = |remedy: &str| {
            let [left, right] = sources.each_ref().map(Source::describe);
            Err(Error::Type(format!("cannot compare {left} with {right}: {remedy}")))
        };
        let (Some(left), Some(right)) = (sources[0].kind(), sources[1].kind()) else {
            return refuse(
                "a key must hold single values, such as numbers, text or times; choose other keys",
            );
        };
        if let [Some(ours), Some(theirs)] = sources.each_ref().map(Source::unit)
            && !is_same_unit(ours, theirs)
        {
            return refuse(&format!("one is in {ours} and the other in {theirs}; convert one"));
        }
        let both = |kinds: &[Kind]| kinds.contains(&left) && kinds.contains(&right);
        match (left, right) {
            (Local | ExactLocal, Zoned) | (Zoned, Local | ExactLocal) => return refuse(ZONE_REMEDY),
            (Decimal, Float) | (Float, Decimal) => {
                return refuse("few decimals equal a float; save both in one type");
            }
            (Untyped, Duration | ExactLocal) | (Duration | ExactLocal, Untyped) => {
                return refuse("these are not read from text; save both in one type");
            }
            (Null | Untyped, _) | (_, Null | Untyped) => {}
            _ if both(&[Boolean, Integer, Float, Decimal, ExactNumber]) || both(&[Local, ExactLocal]) => {}
            _ if both(&[Text, Uuid]) || both(&[Text, Period]) || left == right => {}
            _ => {
                return refuse(
                    "they hold different kinds of value; save both in one type, or choose other keys",
                );
            }
        }
        let pair = Self { sources, kinds: [left, right], by_value: OnceLock::new() };
        // Only numbers are usually spelt alike, and other text shows what it is in its first cell.
        let may_be_numbers = |source: &Source| matches!(source.content, Content::Number | Content::Nothing);
        if pair.kinds == [Untyped; 2] && !pair.sources.iter().all(may_be_numbers) {
            pair.by_value()?;
        }
        Ok(pair)
    }

    fn by_value(&self) -> Result<bool> {
        match self.by_value.get() {
            Some(&known) => Ok(known),
            None => compare_by_value(self.sources.each_ref()).inspect(|&found| _ = self.by_value.set(found)),
        }
    }

    fn is_text(&self) -> bool {
        self.kinds.iter().all(|kind| matches!(kind, Kind::Text | Kind::Untyped))
            && self.sources.iter().all(Source::is_text)
    }

    /// Whether one side is text that is read as the kind of the other.
    fn is_parsed(&self, side: Side) -> bool {
        let is_text = self.sources[side as usize].is_text();
        match (self.kinds[side as usize], self.kinds[other(side) as usize]) {
            (Kind::Untyped, against) => {
                !matches!(against, Kind::Untyped | Kind::Null | Kind::Text | Kind::Period)
            }
            (own, against) => own == Kind::Text && is_text && against == Kind::Uuid,
        }
    }

    /// Adds to `beyond` the rows whose cells no value of the other side can equal.
    fn values(&self, side: Side, part: &Part, beyond: &mut Vec<usize>) -> Result<Values> {
        use Kind::*;
        let (this, other) = (side as usize, other(side) as usize);
        let (source, against) = (&self.sources[this], &self.sources[other]);
        let array = part.column(source.position);
        let text = |text: LargeStringArray| Values::new(&(Arc::new(text) as ArrayRef));
        Ok(match (self.kinds[this], self.kinds[other]) {
            (Null, Period) => Values::new(&new_null_array(&DataType::LargeUtf8, part.rows())),
            (Null, kind) => kind.values(&new_null_array(against.field.data_type(), part.rows())),
            (Period, _) => text(to_text_of(&source.field, array).ok_or_else(|| {
                source
                    .refuse(None, "periods of this frequency cannot be compared; convert them to timestamps")
            })?),
            (Untyped, Untyped) => {
                let is_settled = self.by_value.get() == Some(&false) || spelling::is_plain(array);
                if is_settled || !self.by_value()? {
                    Values::new(array)
                } else {
                    text(spelling::respell_all(source, array))
                }
            }
            (_, kind) if self.is_parsed(side) => {
                Values::new(&Parser { part, source, against, kind, beyond }.parse()?)
            }
            (_, Decimal | ExactNumber | ExactLocal) => Values::digits(array),
            (own, _) => own.values(array),
        })
    }
}
