//! A sink on a card. A slice that was found there is copied across, and any other goes through the host.

use bytemuck::Pod;
use nearjoin_cuda::{Allowance, Buffer, Shape, Stream};

use super::program;
use crate::algorithms::{Tree, with_tree};
use crate::api::hierarchy::SpanningTree;
use crate::api::knn::KnnJoin;
use crate::api::range::{Pairs, RangeJoin};
use crate::backend::{Call, DeviceEdges, DeviceLists, Lists, Output, Task};
use crate::data::{Columns, Target};
use crate::options::Options;
use crate::runtime::{Context, Error, Result, Stats, host, limits, rounded};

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
        let (mut sink, mut offsets) = (Sink::new(&call, join.request.distances)?, vec![0]);
        let query = if pairs { join.query()? } else { join.query()?.both_ways() };
        let (rows, mut on_card) = (join.request.left.rows(), None);
        let stats = join.request.run(query, |run| {
            let stays_on_device = run.backends.accelerators.len() == 1;
            let task = Task { stays_on_device, ..run.task(run.rows, join.request.output())? };
            let expected = task.expected_pairs() as usize;
            sink.admit(expected / 2)?;
            run.scheduler.start(task)?.finish(|slice, context| {
                let guess = if slice.span.end == run.rows.span().end { 0 } else { expected / 8 * 9 };
                sink.reserve(sink.len + slice.pairs as usize, guess)?;
                let is_copied = slice.pairs == 0 || sink.copy(slice.lists.as_deref());
                if slice.offsets.is_empty() {
                    let own =
                        sink.own(slice.lists.as_deref()).and_then(DeviceLists::offsets).filter(|_| is_copied);
                    let own =
                        own.ok_or_else(|| Error::Device("the GPU failed while it held the result".into()))?;
                    return sink.grown(own, rows + 1).map(|copy| on_card = Some(copy));
                }
                if !is_copied {
                    let mut columns = Columns::new(false, join.request.distances);
                    slice.append_to(&mut columns, 0..slice.span.len(), 0, context)?;
                    sink.push(&columns.right, columns.distances.as_deref())?;
                }
                slice.extend_offsets(&mut offsets);
                Ok::<_, Error>(())
            })?;
            Ok(if pairs { sink.len as u64 } else { run.pairs_in(sink.len as u64) })
        })?;
        let count = sink.len;
        let upload = || {
            offsets.resize(rows + 1, count as u64);
            Self::upload(&offsets, &join.request.options)
        };
        let offsets = on_card.map_or_else(upload, Ok)?;
        if !pairs {
            return Ok(Self { offsets: Some(offsets), ..sink.finish(stats)? });
        }
        let (left, module) = (allocate(&sink.card, count)?, sink.card.card().module(&program())?);
        let arguments: [&dyn nearjoin_cuda::Argument; 4] = [&offsets, &(rows as u32), &(count as u64), &left];
        sink.stream.launch(module.kernel("repeat_rows")?, Shape::covering(count), &arguments)?;
        Ok(Self { left: Some(left), ..sink.finish(stats)? })
    }

    /// What [`KnnJoin::neighbors`] returns.
    pub fn of_knn(join: &KnnJoin<'_>) -> Result<Self> {
        let (call, query) = (Call::new(&join.request.options, usize::MAX)?, join.query()?);
        let (rows, absent, k) = (join.request.left.rows(), join.request.absent(), join.k);
        let (mut sink, size) = (Sink::new(&call, true)?, rows.saturating_mul(k));
        sink.reserve(size, 0)?;
        let stats = join.request.run(query, |run| {
            // The host's room is touched only for slices that are not found on this card.
            let step = (limits::recently_available_memory().min(1 << 60) as usize / 16 / k).max(1);
            for span in (0..rows).step_by(step).map(|start| start as u32..rows.min(start + step) as u32) {
                let task = Task {
                    stays_on_device: true,
                    ..Task::new(query, run.rows.within(span.clone()), Output::SortedLists)
                };
                let mut room = Columns::new(false, true);
                run.scheduler.nearest(
                    task,
                    span.start,
                    room.room_for(span.len() * k, 0)?,
                    |mut slice, progress| {
                        sink.pad(slice.span.start as usize * k, absent)?;
                        if sink.copy(slice.lists.as_deref()) {
                            return Ok(());
                        }
                        slice.write(progress)?;
                        let Target { right, distances } = slice.target;
                        // SAFETY: they were just written.
                        unsafe { sink.push(host::filled(right), distances.map(|all| &*host::filled(all))) }
                    },
                )?;
            }
            run.neighbours_if_full().map_or_else(|| sink.present(absent), Ok)
        })?;
        sink.pad(size, absent)?;
        sink.finish(stats)
    }

    /// What [`SpanningTree::edges`] returns. Edges that were found elsewhere go through the host.
    pub fn of_tree(tree: &SpanningTree<'_>) -> Result<Self> {
        let options = &tree.request.options;
        // Without a card there is no use in searching.
        Call::new(options, 0)?.backends.accelerators[0].open()?;
        let may_stay = options.gpus.as_ref().is_none_or(|gpus| gpus.len() == 1);
        let (left, right, weights, stats) =
            match with_tree(&tree.request, tree.min_samples, may_stay, |tree, _| tree)? {
                (Tree::Device(DeviceEdges { left, right, weights, .. }), stats) => {
                    (left, right, weights, stats)
                }
                (Tree::Host(edges), stats) => {
                    let Pairs { left, right, distance, stats } = Pairs::of_edges(&edges, stats);
                    let weights = Self::upload(&distance.unwrap_or_default(), options)?;
                    (Self::upload(&left, options)?, Self::upload(&right, options)?, weights, stats)
                }
            };
        Ok(Self { offsets: None, left: Some(left), right, distances: Some(weights), stats })
    }

    /// Puts a column of any other result on the card.
    pub fn upload<T: Pod + Sync + Send>(values: &[T], options: &Options) -> Result<CardArray<T>> {
        let call = Call::new(options, values.len())?;
        let card = call.backends.accelerators[0].open()?;
        let (stream, array) = (Stream::new(card)?, allocate(card, values.len())?);
        call.context().pool.run(|| stream.upload_into(values, &array, 0))?;
        Ok(array)
    }
}

/// An array from a stream of its own, so that other joins can have its memory as soon as it is dropped.
pub(super) fn allocate<T: Pod>(card: &Allowance, len: usize) -> Result<CardArray<T>> {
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
    fn new(call: &'a Call, distances: bool) -> Result<Self> {
        let (context, card) = (call.context(), call.backends.accelerators[0].open()?.clone());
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

    /// The same lists, if they lie on this card.
    fn own<'l>(&self, lists: Option<&'l dyn Lists>) -> Option<&'l DeviceLists<'l>> {
        lists.and_then(Lists::on_device).filter(|lists| std::ptr::eq(lists.drain().card(), self.card.card()))
    }

    /// Appends lists for which there is room, if they lie on this card and that does not fail.
    fn copy(&mut self, lists: Option<&dyn Lists>) -> bool {
        let Some(lists) = self.own(lists) else { return false };
        let distances = self
            .distances
            .as_ref()
            .map_or(Ok(()), |all| lists.measure(0..lists.right.len(), all.at(self.len)));
        let copied = lists
            .drain()
            .copy(&lists.right, self.right.at(self.len))
            .and(distances)
            .and(lists.drain().finish());
        copied.map(|()| self.len += lists.right.len()).is_ok()
    }

    fn push(&mut self, right: &[u32], distances: Option<&[f64]>) -> Result<()> {
        self.context.pool.run(|| {
            self.stream.upload_into(right, &self.right, self.len)?;
            let both = distances.zip(self.distances.as_ref());
            both.map_or(Ok(()), |(values, target)| self.stream.upload_into(values, target, self.len))
        })?;
        self.len += right.len();
        Ok(())
    }

    /// Extends a table to `len` entries with missing neighbours.
    fn pad(&mut self, len: usize, absent: u32) -> Result<()> {
        while self.len < len {
            let mut columns = Columns::new(false, true);
            columns.pad_table((len - self.len).min(1 << 22), absent)?;
            self.push(&columns.right, columns.distances.as_deref())?;
        }
        Ok(())
    }

    /// The entries of a table that are not missing.
    fn present(&self, absent: u32) -> Result<u64> {
        let (total, module) = (self.stream.zeros::<u64>(1)?, self.card.card().module(&program())?);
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
        let right = self.right.truncated(self.len);
        let distances = self.distances.map(|all| all.truncated(self.len));
        Ok(CardLists { offsets: None, left: None, right, distances, stats })
    }
}
