//! Why a join on keys of text may have found nothing.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, LargeStringArray};
use nearjoin::{Device, EquiJoin, Options, Side};
use nearjoin_io::{Part, excerpt};

use super::{Keys, Pair, spelling};
use crate::source::{SIDES, Source, other};
use crate::values::{self, Values};
use crate::{Result, cells};

/// The rows of each side in which a near miss is looked for.
const MOST_ROWS: usize = 1 << 20;
/// What a row is taken to need, where memory allows fewer.
const ROW_BYTES: usize = 256;

/// The keys in the first rows of both sides.
struct Sample<'a> {
    pairs: &'a [Pair],
    parts: [Part; 2],
}

impl Keys {
    /// For a join that matched nothing: a warning, if it would have but for the spaces, the case or the spelling of text.
    pub fn near_miss(&self) -> Option<String> {
        let texts = || self.pairs.iter().filter(|pair| pair.is_text());
        let first = texts().next()?;
        let sample =
            Sample { pairs: &self.pairs, parts: [self.start(Side::Left)?, self.start(Side::Right)?] };
        if sample.has_match(|_| false).ok()? {
            return None;
        }
        if !sample.has_match(Pair::is_text).ok()? {
            return texts().find_map(|pair| sample.unlike_times(pair));
        }
        let is_cause = |pair: &&Pair| sample.has_match(|other| std::ptr::eq(*pair, other)).unwrap_or(false);
        let [left, right] =
            texts().skip(1).find(is_cause).unwrap_or(first).sources.each_ref().map(Source::describe);
        Some(format!(
            "no keys are equal, though some differ only in their spaces, case or spelling; make {left} and {right} alike"
        ))
    }

    /// The keys in the first rows of one side, as far as those can be read again.
    fn start(&self, side: Side) -> Option<Part> {
        let input = &self.pairs[0].sources[side as usize].input;
        let parts = input.open().ok()?.read(&self.positions(side)).ok()?;
        let empty = parts.empty();
        let mut room = MOST_ROWS.min(input.options().room() / ROW_BYTES);
        let within = |part: nearjoin_io::Result<Part>| {
            let part = part.ok().filter(|_| room > 0)?;
            let rows = part.rows().min(room);
            room -= rows;
            Some(part.slice(0..rows))
        };
        empty.followed_by(parts.map_while(within).collect()).ok()
    }
}

impl Sample<'_> {
    /// Whether any rows match, once the chosen pairs of text are without what a reader might overlook.
    fn has_match(&self, is_loose: impl Fn(&Pair) -> bool) -> Result<bool> {
        let keys = |side: Side| {
            let values = |pair| match is_loose(pair) {
                true => Ok(self.loose(pair, side)),
                false => pair.values(side, &self.parts[side as usize], &mut Vec::new()),
            };
            self.pairs.iter().map(values).collect::<Result<Vec<_>>>()
        };
        let (left, right) = (keys(Side::Left)?, keys(Side::Right)?);
        let join = EquiJoin::new(&values::columns(&left)?, &values::columns(&right)?);
        Ok(join.options(Options::new().device(Device::Cpu)).count()?.pairs > 0)
    }

    fn cells(&self, pair: &Pair, side: Side) -> &LargeStringArray {
        self.parts[side as usize].column(pair.sources[side as usize].position).as_string()
    }

    fn loose(&self, pair: &Pair, side: Side) -> Values {
        let loose = |cell: &str| spelling::respell(&pair.sources[side as usize], cell.trim()).to_lowercase();
        let cells: LargeStringArray = self.cells(pair, side).iter().map(|cell| cell.map(loose)).collect();
        Values::new(&(Arc::new(cells) as ArrayRef))
    }

    /// A warning, if one side starts with an ISO date or time, and the other with what may be one in another form.
    fn unlike_times(&self, pair: &Pair) -> Option<String> {
        let first = |side| {
            self.cells(pair, side).iter().flatten().map(str::trim).find(|cell| !cells::is_missing(cell))
        };
        let is_time = |cell| [false, true].into_iter().any(|zoned| cells::instant(cell, zoned).is_ok());
        SIDES.into_iter().find_map(|side| {
            let time = first(side).filter(|cell| is_time(cell))?;
            let odd = first(other(side)).filter(|cell| cells::has_digit(cell) && !is_time(cell))?;
            let [own, theirs] = [side, other(side)].map(|side| pair.sources[side as usize].describe());
            Some(format!(
                "no keys are equal, and {theirs} has {} where {own} has ISO times such as {}; write both in that form",
                excerpt(odd),
                excerpt(time)
            ))
        })
    }
}
