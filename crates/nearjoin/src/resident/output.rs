//! A sink on a card. A slice that was found there is copied across, and any other goes through the host.

use bytemuck::Pod;
use nearjoin_cuda::{Allowance, Buffer, Shape, Stream};

use crate::context::{Call, Context};
use crate::gpu::programs;
use crate::monitor::Progress;
use crate::plan::rounded;
use crate::schedule::{Keep, Slice, Task};
use crate::sink::{Columns, extend_offsets};
use crate::{Error, KnnJoin, Options, RangeJoin, Result, Stats};

/// An array on the first card that a join's options name. No work on it is pending.
pub type CardArray<T> = Buffer<T>;

/// A result on a card.
pub struct CardLists {
    /// Of a graph.
    pub offsets: Option<CardArray<u64>>,
    /// Of pairs.
    pub left: Option<CardArray<u32>>,
    /// The right row of each entry.
    pub right: CardArray<u32>,
    /// Unless they were switched off.
    pub distances: Option<CardArray<f64>>,
    /// How the join ran.
    pub stats: Stats,
}

impl CardLists {
    /// What [`RangeJoin::graph`] returns, or if `pairs` what [`RangeJoin::pairs`] does for an inner join.
    pub fn of_range(join: &RangeJoin<'_>, pairs: bool) -> Result<Self> {
        let call = Call::new(&join.request.options, usize::MAX)?;
        let (mut sink, mut offsets) = (Sink::new(call.context(), join.distances)?, vec![0]);
        let stats = join.run(|run| {
            let (rows, keep) = (&run.problem().left.usable, if pairs { Keep::Later } else { Keep::Others });
            let task = run.task(rows, join.lists(), keep)?;
            let expected = task.expected_pairs() as usize;
            sink.admit(expected / 2)?;
            run.scheduler.start(task)?.finish(|slice, progress| {
                let guess = if slice.span.end == rows.span().end { 0 } else { expected / 8 * 9 };
                sink.append(&slice, guess, run.context, progress)?;
                extend_offsets(&mut offsets, slice);
                Ok(())
            })?;
            Ok(if pairs { sink.len as u64 } else { run.once(sink.len as u64) })
        })?;
        let (rows, count) = (join.request.left.rows(), sink.len);
        offsets.resize(rows + 1, count as u64);
        let offsets = Self::upload(&offsets, &join.request.options)?;
        if !pairs {
            return Ok(Self { offsets: Some(offsets), ..sink.finish(stats)? });
        }
        let (left, module) = (allocate(&sink.card, count)?, sink.card.card().module(&programs::resident())?);
        let arguments: [&dyn nearjoin_cuda::Argument; 4] = [&offsets, &(rows as u32), &(count as u64), &left];
        sink.stream.launch(module.kernel("repeat_rows")?, Shape::covering(count), &arguments)?;
        Ok(Self { left: Some(left), ..sink.finish(stats)? })
    }

    /// What [`KnnJoin::neighbors`] returns.
    pub fn of_knn(join: &KnnJoin<'_>) -> Result<Self> {
        let (call, wanted) = (Call::new(&join.request.options, usize::MAX)?, join.wanted(join.k)?);
        let (mut sink, size, absent) =
            (Sink::new(call.context(), true)?, join.size() as usize, join.absent());
        sink.reserve(size, 0)?;
        let stats = join.request.run(join.max_distance, Some(wanted), |run| {
            run.scheduler.start(Task::nearest(run.problem().left.usable.clone(), wanted))?.finish(
                |slice, progress| {
                    sink.pad(slice.span.start as usize * join.k, absent)?;
                    sink.append(&slice, 0, run.context, progress)
                },
            )?;
            run.neighbours_if_full().map_or_else(|| sink.present(absent), Ok)
        })?;
        sink.pad(size, absent)?;
        sink.finish(stats)
    }

    /// Puts a column of any other result on the card.
    pub fn upload<T: Pod + Sync + Send>(values: &[T], options: &Options) -> Result<CardArray<T>> {
        let call = Call::new(options, values.len())?;
        let card = call.context().cards.open(0)?;
        let (stream, array) = (Stream::new(&card)?, allocate(&card, values.len())?);
        call.context().pool.run(|| stream.upload_into(values, &array, 0))?;
        Ok(array)
    }
}

/// An array from a stream of its own, so that other joins can have its memory as soon as it is dropped.
fn allocate<T: Pod>(card: &Allowance, len: usize) -> Result<CardArray<T>> {
    Stream::new(card)?.allocate(len).map_err(|error| match error {
        nearjoin_cuda::Error::OutOfMemory(_) => too_large(len),
        other => other.into(),
    })
}

fn too_large(entries: usize) -> Error {
    let size = rounded(entries as f64);
    let reason = format!(
        "the result, about {} pairs, does not fit on the GPU; leave it on the host, or ask for fewer",
        size.trim_end()
    );
    Error::Sink(std::io::Error::new(std::io::ErrorKind::OutOfMemory, reason))
}

struct Sink<'a> {
    context: Context<'a>,
    card: Allowance,
    stream: Stream,
    len: usize,
    right: CardArray<u32>,
    distances: Option<CardArray<f64>>,
}

impl<'a> Sink<'a> {
    fn new(context: Context<'a>, distances: bool) -> Result<Self> {
        let card = context.cards.open(0)?;
        let (right, distances) = (allocate(&card, 0)?, distances.then(|| allocate(&card, 0)).transpose()?);
        Ok(Self { context, stream: Stream::new(&card)?, card, len: 0, right, distances })
    }

    fn admit(&self, len: usize) -> Result<()> {
        let each = if self.distances.is_some() { 12 } else { 4 };
        if len > self.card.available()? / each { Err(too_large(len)) } else { Ok(()) }
    }

    /// `guess` is of the final length, to save growing again.
    fn reserve(&mut self, len: usize, guess: usize) -> Result<()> {
        if len <= self.right.len() {
            return Ok(());
        }
        self.admit(len)?;
        let roomy = guess.max(if guess > 0 { len / 2 * 3 } else { len });
        let len = if self.admit(roomy.saturating_mul(2)).is_ok() { roomy.max(len) } else { len };
        self.right = self.grown(&self.right, len)?;
        self.distances = self.distances.as_ref().map(|old| self.grown(old, len)).transpose()?;
        Ok(())
    }

    fn grown<T: Pod>(&self, old: &CardArray<T>, len: usize) -> Result<CardArray<T>> {
        let new = allocate(&self.card, len)?;
        self.stream.copy(old, new.at(0)).and(self.stream.finish())?;
        Ok(new)
    }

    fn append(
        &mut self,
        slice: &Slice<'_>,
        guess: usize,
        context: Context<'_>,
        progress: Progress<'_>,
    ) -> Result<()> {
        let Some(lists) = slice.lists.as_ref().filter(|_| slice.pairs > 0) else { return Ok(()) };
        self.reserve(self.len + slice.pairs as usize, guess)?;
        let target = [self.right.at(self.len), self.distances.as_ref().map_or(0, |all| all.at(self.len))];
        if lists.write_on_card(self.card.card(), target) {
            self.len += slice.pairs as usize;
            return Ok(());
        }
        let mut columns = Columns::new(false, self.distances.is_some());
        match slice.offsets.is_empty() {
            true => columns.append_table(slice, 0, progress)?,
            false => columns.append(slice, 0..slice.span.len(), 0, context.pool, progress)?,
        }
        self.push(&columns)
    }

    fn push(&mut self, columns: &Columns) -> Result<()> {
        self.context.pool.run(|| {
            self.stream.upload_into(&columns.right, &self.right, self.len)?;
            let both = columns.distances.as_ref().zip(self.distances.as_ref());
            both.map_or(Ok(()), |(values, target)| self.stream.upload_into(values, target, self.len))
        })?;
        self.len += columns.right.len();
        Ok(())
    }

    /// Extends a table to `len` entries with missing neighbours.
    fn pad(&mut self, len: usize, absent: u32) -> Result<()> {
        while self.len < len {
            let mut columns = Columns::new(false, true);
            columns.pad_table((len - self.len).min(1 << 22), absent, 0)?;
            self.push(&columns)?;
        }
        Ok(())
    }

    /// The entries of a table that are not missing.
    fn present(&self, absent: u32) -> Result<u64> {
        let (total, module) = (self.stream.zeros::<u64>(1)?, self.card.card().module(&programs::resident())?);
        let arguments: [&dyn nearjoin_cuda::Argument; 4] = [&self.right, &(self.len as u64), &absent, &total];
        self.stream.launch(
            module.kernel("count_present")?,
            Shape::covering(self.len.min(1 << 20)),
            &arguments,
        )?;
        Ok(self.stream.read::<_, 1>(&total, 0)?[0])
    }

    fn finish(self, stats: Stats) -> Result<CardLists> {
        self.stream.finish()?;
        let (right, distances) =
            (self.right.truncated(self.len), self.distances.map(|all| all.truncated(self.len)));
        Ok(CardLists { offsets: None, left: None, right, distances, stats })
    }
}
