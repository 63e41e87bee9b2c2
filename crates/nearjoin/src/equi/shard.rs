//! One shard of an equi-join: the usual join of the rows whose keys are in it.

use std::time::Instant;

use super::{EquiJoin, KeyPairs, check_keys};
use crate::parts::Share;
use crate::{Count, Error, Result, Side};

impl EquiJoin<'_> {
    /// Keeps only shard `index` of `count`, from 0: the rows of both sides whose keys hash to it. The shards together have each
    /// row of the whole result once, with the same row numbers. A key's shard depends on its value alone, in every release.
    ///
    /// It applies to [`pairs`](Self::pairs), [`count`](Self::count) and [`explain`](Self::explain), and takes a copy of its keys.
    pub fn shard(mut self, index: usize, count: usize) -> Self {
        self.shard = Some((index, count));
        self
    }

    pub(super) fn shard_pairs(&self) -> Result<KeyPairs> {
        self.narrowed(|join, shares, began| {
            let mut pairs = join.pairs()?;
            for (rows, share) in std::iter::once(&mut pairs.left).chain(&mut pairs.right).zip(shares) {
                rows.iter_mut().for_each(|row| *row = share.number(*row));
            }
            pairs.stats.seconds = began.elapsed().as_secs_f64();
            Ok(pairs)
        })
    }

    pub(super) fn shard_count(&self) -> Result<Count> {
        self.narrowed(|join, _, began| {
            let mut count = join.count()?;
            count.stats.seconds = began.elapsed().as_secs_f64();
            Ok(count)
        })
    }

    pub(super) fn explain_shard(&self, (index, count): (usize, usize)) -> Result<String> {
        self.narrowed(|join, _, _| {
            let [left, right] = [&join.left, &join.right].map(|keys| keys[0].rows());
            Ok(format!(
                "Shard {index} of {count}: {left} left rows and {right} right rows\n{}",
                join.explain()?
            ))
        })
    }

    pub(super) fn refuse_shard(&self, result: &str) -> Result<()> {
        let refusal = || format!("a shard has pairs or their count; leave it out to get {result}");
        self.shard.map_or(Ok(()), |_| Err(Error::InvalidArgument(refusal())))
    }

    /// Lets `work` see the join of the shard's rows, numbered afresh, and when the call began.
    fn narrowed<T>(
        &self,
        work: impl FnOnce(EquiJoin<'_>, &[Share<'_>; 2], Instant) -> Result<T>,
    ) -> Result<T> {
        let (began, mut options) = (Instant::now(), self.options.clone());
        check_keys(&self.left, &self.right)?;
        let shares = [
            Share::new((&self.left, Side::Left), self.shard, &mut options)?,
            Share::new((&self.right, Side::Right), self.shard, &mut options)?,
        ];
        let [left, right] = shares.each_ref().map(Share::columns);
        let join =
            EquiJoin { left, right, how: self.how, nulls_equal: self.nulls_equal, options, shard: None };
        work(join, &shares, began)
    }
}
