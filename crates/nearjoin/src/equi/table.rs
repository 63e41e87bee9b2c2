//! An equi-join whose left side comes in parts.

use super::aggregate::{Aggregator, Grouping, Groups};
use super::held::Held;
use crate::backend::Call;
use crate::data::{Batch, Column, check_keys};
use crate::runtime::{Context, Error, Result, Side, Stats};

/// The right side of an equi-join, ready for a left side of any size that comes in parts. It is made by
/// [`EquiJoin::table`](crate::EquiJoin::table).
///
/// Give every part to the same one of [`stream`](Self::stream), [`count`](Self::count) and [`aggregate`](Self::aggregate).
/// A part may have other types of numbers than the one before. If the table would not fit in [`Options::memory`](crate::Options::memory), it is
/// built block by block for every part, so longer parts are quicker.
///
/// ```
/// use nearjoin::{Column, EquiJoin};
///
/// let parts = [[1, 2], [2, 3]];
/// let mut table = EquiJoin::new(&[Column::numbers(&parts[0])], &[Column::numbers(&[2, 2, 3])]).table(4)?;
/// assert_eq!(table.count(&[Column::numbers(&parts[0])])?, 2);
/// assert_eq!(table.count(&[Column::numbers(&parts[1])])?, 3);
/// assert_eq!(table.finish().pairs, 5);
/// # Ok::<(), nearjoin::Error>(())
/// ```
pub struct KeyTable<'a> {
    held: Held<'a>,
    call: Call,
    aggregator: Option<Aggregator>,
    /// The left rows that are expected, and those so far.
    expected: u64,
    seen: u64,
    pairs: u64,
}

impl<'a> KeyTable<'a> {
    pub(super) fn new(held: Held<'a>, call: Call, expected: u64) -> Self {
        Self { held, call, aggregator: None, expected, seen: 0, pairs: 0 }
    }

    /// Hands `sink` the rows that a part gives the result, in order, batch by batch on this thread.
    ///
    /// Left rows count from 0 within the part. An absent right row is the right side's row count, and in a semi or anti
    /// join a batch has no right rows. An error from `sink` ends the join as [`Error::Sink`].
    pub fn stream(
        &mut self,
        left: &[Column<'_>],
        mut sink: impl FnMut(Batch<'_>) -> std::io::Result<()>,
    ) -> Result<()> {
        self.pairs += self.part(left, |held, _, context| held.stream(left, context, &mut sink))?;
        Ok(())
    }

    /// The number of rows that a part gives the result.
    pub fn count(&mut self, left: &[Column<'_>]) -> Result<u64> {
        self.part(left, |held, _, context| held.count(left, context)).inspect(|count| self.pairs += count)
    }

    /// Adds a part to the groups. `grouping` has this part's left columns, and always the same right ones.
    ///
    /// Returns the rows of the part that are the first to have their values of the left `by` columns, ascending. Those are
    /// the only ones that [`Groups::left`] can name.
    pub fn aggregate(&mut self, left: &[Column<'_>], grouping: &Grouping<'_>) -> Result<Vec<u32>> {
        self.part(left, |held, aggregator, context| {
            let aggregator = match aggregator {
                Some(aggregator) => aggregator,
                None => aggregator.insert(Aggregator::new(held, grouping, Side::Left, context)?),
            };
            aggregator.add(held, left, grouping, context)
        })
    }

    /// After the last part of a right or full join: the right rows that nothing matched, ascending. They end the result.
    pub fn unmatched(&self) -> Vec<u32> {
        self.held.unmatched().collect()
    }

    /// Ends a join that was given to [`aggregate`](Self::aggregate), with the last part's `grouping`.
    pub fn groups(self, grouping: &Grouping<'_>) -> Result<Groups> {
        let refusal = || {
            Error::InvalidArgument(
                "there are no groups yet; aggregate a part first, even an empty one".into(),
            )
        };
        let groups =
            self.aggregator.ok_or_else(refusal)?.finish(&self.held, grouping, self.call.context())?;
        Ok(Groups { stats: self.call.finish(groups.counts.iter().sum()), ..groups })
    }

    /// Says in a few lines how the join runs, and what else was considered.
    pub fn explain(&self) -> String {
        self.held.explain()
    }

    /// Ends the join, and says how it ran. Its `pairs` include the unmatched right rows.
    pub fn finish(self) -> Stats {
        self.call.finish(self.pairs + self.held.unmatched().count() as u64)
    }

    /// Checks a part, and runs `work` with its stretch of the progress.
    fn part<T>(
        &mut self,
        left: &[Column<'_>],
        work: impl FnOnce(&Held<'_>, &mut Option<Aggregator>, Context<'_>) -> Result<T>,
    ) -> Result<T> {
        let ([rows, _], context) = (check_keys(left, &self.held.keys)?, self.call.context());
        let [from, to] = [self.seen, self.seen + rows as u64]
            .map(|seen| if self.expected == 0 { 0.0 } else { (seen as f64 / self.expected as f64).min(1.0) });
        self.seen += rows as u64;
        context.progress.check()?;
        work(&self.held, &mut self.aggregator, context.during(from, to))
    }
}

impl std::fmt::Debug for KeyTable<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "KeyTable({} rows)", self.held.rows())
    }
}
