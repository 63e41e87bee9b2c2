//! The GPU's hash table. The kernels are in `table.cu`.
//!
//! Probe codes come through the transfer ring, or are read by the kernel where they are if that memory is page-locked.
//! Only the matches go back, on a second stream, so that they overlap with the next slice.

mod passes;

use std::mem::MaybeUninit;
use std::sync::OnceLock;

use bytemuck::{Pod, Zeroable, cast_slice};
use nearjoin_cuda::{Buffer, Card, Module, Program, Shape, Stream};
use rayon::prelude::*;

use super::encode::Code;
use super::lookup::{CHUNK, Found, Ledger, Lookup, NONE, Repeat};
use crate::context::Context;
use crate::gpu::address;
use crate::host::{self, Scattered};
use crate::{Error, Result};
use passes::Passes;

/// The probe codes of one block.
const TILE: usize = 2048;
const SLOTS: usize = 4;
/// A table of more bytes than this outgrows the card's cache.
const CACHED: usize = 32 << 20;
/// The most that building takes for each row: its code, two slots, two copies of its hash and place, and a repeat.
const BUILD_BYTES: usize = 8 + 16 + 24 + 8;
const SLICE_ROWS: usize = 1 << 24;
/// A ledger's cells are copied until they fill so many words.
const LEDGER_WORDS: usize = 1 << 16;

pub fn program(wide: bool, result_cache: bool) -> Program {
    let defines = [("WIDE", wide.into()), ("RESULT_CACHE", result_cache.into()), ("PROBE_TILE", TILE)];
    Program {
        source: include_str!("table.cu"),
        headers: &[],
        defines: defines.map(|(name, value)| (name, value.to_string())).into(),
    }
}

/// Builds one table or, if that would outgrow the card and the GPU was `demanded`, prepares several passes. They are no
/// quicker than the CPU.
pub fn build<C: Code>(
    codes: &[C],
    mask: u64,
    demanded: bool,
    context: Context<'_>,
) -> Result<(Box<dyn Lookup<C>>, Vec<Repeat>)> {
    let card = context.recorder.time("start", || Card::open(0))?;
    context.recorder.choice("card", &card.info.name);
    // The rest is for the slices in flight.
    let most = context
        .tune
        .table_rows
        .map_or_else(|| card.free_memory().map(|free| free / 4 * 3 / BUILD_BYTES), Ok)?;
    let passes = codes.len().div_ceil(most.max(1)).max(1);
    if passes > 1 && !demanded {
        return Err(Error::Device("the hash table would not fit the card".into()));
    }
    context.recorder.choice("passes", passes);
    if passes > 1 {
        return Passes::build(card, codes, mask, most.max(1), context)
            .map(|(passes, repeats)| (Box::new(passes) as _, repeats));
    }
    CardTable::build(card, codes, mask, context).map(|(table, repeats)| (Box::new(table) as _, repeats))
}

/// `Table` in `table.cu`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct TableView {
    slots: u64,
    codes: u64,
    buckets: u64,
    mask: u64,
}

/// `Ledger` in `table.cu`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct LedgerView {
    addresses: [u64; 5],
    numbers: [u32; 6],
}

struct CardTable<C> {
    view: TableView,
    module: Module,
    _buffers: (Buffer<u64>, Option<Buffer<C>>),
    /// What a count and a ledger need to know of each leader, once one has.
    starts: OnceLock<Buffer<u32>>,
    partners: OnceLock<Buffer<u32>>,
    stream: Stream,
    drain: Stream,
}

impl<C: Code> CardTable<C> {
    fn build(
        card: &'static Card,
        codes: &[C],
        mask: u64,
        context: Context<'_>,
    ) -> Result<(Self, Vec<Repeat>)> {
        let (Context { tune, recorder, .. }, wide) = (context, size_of::<C>() == 8);
        let programs = [program(wide, tune.result_cache), nearjoin_cuda::primitives_program()];
        let module = context.stage("compile", || card.modules(&programs))?[0];
        let (stream, len, count) = (Stream::new(card)?, codes.len(), codes.len() as u32);
        let (codes, copy) = reach(&stream, codes, !wide, context)?;
        context.progress.check()?;
        let buckets = len / 2 + 1;
        let partitioned = tune.partitioned.unwrap_or(buckets * SLOTS * size_of::<u64>() > CACHED);
        recorder.choice("variant", if partitioned { "partitioned" } else { "plain" });
        let (slots, view, repeats) = context.stage("index", || {
            let slots = stream.zeros::<u64>(buckets * SLOTS)?;
            let view = TableView { slots: slots.at(0), codes, buckets: buckets as u64, mask };
            let (mut hashes, mut places) = (None, None);
            if partitioned {
                let (hashes, places) =
                    (hashes.insert(stream.allocate(len)?), places.insert(stream.allocate(len)?));
                stream.launch(
                    module.kernel("hash_codes")?,
                    Shape::covering(len),
                    &[&view, &count, hashes, places],
                )?;
                // A part of the table should take half of the cache at most.
                let bits = if slots.len() * size_of::<u64>() / 256 > CACHED / 2 { 16 } else { 8 };
                stream.sort(hashes, places, 64 - bits..64)?;
            }
            let (repeats, repeated) = (stream.allocate::<Repeat>(len)?, stream.zeros::<u32>(1)?);
            stream.launch(
                module.kernel("insert")?,
                Shape::covering(len),
                &[&view, &count, &address(&hashes), &address(&places), &repeats, &repeated],
            )?;
            let [repeated] = stream.read(&repeated, 0)?;
            stream
                .fetch_into(&repeats.truncated(repeated as usize), Vec::new())
                .map(|repeats| (slots, view, repeats))
        })?;
        let (_buffers, drain) = ((slots, copy.filter(|_| wide)), Stream::new(card)?);
        Ok((
            Self {
                view,
                module,
                _buffers,
                starts: OnceLock::new(),
                partners: OnceLock::new(),
                stream,
                drain,
            },
            repeats,
        ))
    }

    /// The address of some values that are sent only the first time.
    fn resident(&self, kept: &OnceLock<Buffer<u32>>, values: &[u32], context: Context<'_>) -> Result<u64> {
        if let Some(kept) = kept.get() {
            return Ok(kept.at(0));
        }
        let sent = context.stage("upload", || self.stream.upload(values))?;
        Ok(kept.get_or_init(|| sent).at(0))
    }
}

/// Where a kernel can read some codes, and their copy on the card if that is what it reads.
fn reach<C: Code>(
    stream: &Stream,
    codes: &[C],
    in_place: bool,
    context: Context<'_>,
) -> Result<(u64, Option<Buffer<C>>)> {
    let mapped = (in_place && context.tune.direct_transfer)
        .then(|| stream.card().mapped_address(cast_slice(codes)))
        .flatten();
    context.recorder.choice("transfer", if mapped.is_some() { "direct" } else { "ring" });
    if let Some(address) = mapped {
        return Ok((address, None));
    }
    let copy = context.stage("upload", || stream.upload(codes))?;
    Ok((copy.at(0), Some(copy)))
}

impl<C: Code> Lookup<C> for CardTable<C> {
    fn slice_rows(&self) -> usize {
        SLICE_ROWS
    }

    fn probe(&self, codes: &[C], first: u32, context: Context<'_>) -> Result<Box<dyn Found + '_>> {
        let (stream, len, shape) = (&self.stream, codes.len(), Shape::new(codes.len().div_ceil(TILE), 256));
        let (address, _copy) = reach(&self.stream, codes, true, context)?;
        let [spaced_rows, spaced_leaders, rows, leaders] = [(); 4].map(|()| stream.allocate::<u32>(len));
        let (spaced_rows, spaced_leaders, rows, leaders) = (spaced_rows?, spaced_leaders?, rows?, leaders?);
        let matches = stream.allocate::<u32>(shape.blocks)?;
        stream.launch(
            self.module.kernel("probe")?,
            shape,
            &[&self.view, &address, &(len as u32), &first, &spaced_rows, &spaced_leaders, &matches],
        )?;
        // From here on the kernel may be reading the caller's memory, so it has to end before this returns.
        let gathered = stream.prefix_sums(&matches).and_then(|starts| {
            stream.launch(
                self.module.kernel("close_gaps")?,
                shape,
                &[&spaced_rows, &spaced_leaders, &starts, &rows, &leaders],
            )?;
            stream.read(&starts, shape.blocks)
        });
        let [total] = stream.finish().and(gathered)?;
        let (rows, leaders) = (rows.truncated(total as usize), leaders.truncated(total as usize));
        Ok(Box::new(Matches { drain: &self.drain, rows, leaders, first, len }))
    }

    fn count(&self, codes: &[C], starts: Option<&[u32]>, context: Context<'_>) -> Result<[u64; 2]> {
        let starts = starts.map_or(Ok(0), |starts| self.resident(&self.starts, starts, context))?;
        let (totals, (address, _copy)) =
            (self.stream.zeros::<u64>(2)?, reach(&self.stream, codes, true, context)?);

        self.stream.launch(
            self.module.kernel("count")?,
            Shape::new(codes.len().div_ceil(TILE), 256),
            &[&self.view, &address, &(codes.len() as u32), &starts, &totals],
        )?;
        Ok(self.stream.read(&totals, 0)?)
    }

    fn tallies(&self) -> bool {
        true
    }

    fn tally(&self, codes: &[C], ledger: &Ledger<'_>, context: Context<'_>) -> Result<Vec<u64>> {
        let (stream, blocks, mut sent) =
            (&self.stream, codes.len().div_ceil(TILE), Vec::<(_, Buffer<u8>)>::new());
        // Several measures of one column share its copy.
        let mut send = |bytes: Option<&[u8]>| -> Result<u64> {
            let Some(bytes) = bytes else { return Ok(0) };
            let known = sent.iter().position(|(source, _)| *source == bytes.as_ptr_range());
            if known.is_none() {
                sent.push((bytes.as_ptr_range(), context.stage("upload", || stream.upload(bytes))?));
            }
            Ok(sent[known.unwrap_or(sent.len() - 1)].1.at(0))
        };
        let mut measures = Vec::new();
        for entry in &ledger.measures {
            let [values, valid] = [
                send(Some(cast_slice(&entry.values.codes)))?,
                send(entry.values.valid.as_deref().map(cast_slice))?,
            ];
            measures.push([
                values,
                valid,
                u64::from(entry.action) << 32 | u64::from(entry.kind),
                entry.word as u64,
            ]);
        }
        let copies = (LEDGER_WORDS / (ledger.cells * ledger.cell_words).max(1)).clamp(1, blocks.max(1));
        let words = stream.zeros::<u64>(copies * ledger.cells * ledger.cell_words)?;
        let addresses = [
            words.at(0),
            self.resident(&self.partners, ledger.partners, context)?,
            send(ledger.classes.map(cast_slice))?,
            send(ledger.valid.as_deref().map(cast_slice))?,
            send(Some(cast_slice(&measures)))?,
        ];
        let numbers = [
            measures.len(),
            ledger.absent as usize,
            ledger.partner_count,
            ledger.cells,
            ledger.cell_words,
            copies,
        ];
        let (view, (address, _copy)) = (
            LedgerView { addresses, numbers: numbers.map(|number| number as u32) },
            reach(&self.stream, codes, true, context)?,
        );
        stream.launch(
            self.module.kernel("tally")?,
            Shape::new(blocks, 256),
            &[&self.view, &address, &(codes.len() as u32), &view],
        )?;
        Ok(context.pool.run(|| stream.fetch_into(&words, Vec::new()))?)
    }
}

/// The matches of `len` codes, on the card.
struct Matches<'a> {
    drain: &'a Stream,
    rows: Buffer<u32>,
    leaders: Buffer<u32>,
    first: u32,
    len: usize,
}

impl Found for Matches<'_> {
    fn matches(&self) -> usize {
        self.rows.len()
    }

    fn write(
        &self,
        rows: &mut [MaybeUninit<u32>],
        leaders: &mut [MaybeUninit<u32>],
        context: Context<'_>,
    ) -> Result<()> {
        Ok(context.pool.run(|| {
            self.drain
                .download(&self.rows, 0, rows)
                .and_then(|()| self.drain.download(&self.leaders, 0, leaders))
        })?)
    }

    fn into_leaders(self: Box<Self>, context: Context<'_>) -> Result<Vec<u32>> {
        context.pool.run(|| {
            let fetch = |buffer: &Buffer<u32>| self.drain.fetch_into(buffer, host::roomy(buffer.len()));
            if self.rows.len() == self.len {
                return Ok(fetch(&self.leaders)?);
            }
            let (rows, found, mut leaders) =
                (fetch(&self.rows)?, fetch(&self.leaders)?, host::roomy(self.len));
            leaders.par_extend(rayon::iter::repeat_n(NONE, self.len).with_min_len(CHUNK));
            let slots = Scattered::over(&mut leaders);
            rows.par_iter().zip(found).with_min_len(CHUNK).for_each(|(&row, leader)| {
                // SAFETY: a row is listed once.
                unsafe { slots.part((row - self.first) as usize, 1)[0] = MaybeUninit::new(leader) };
            });
            Ok(leaders)
        })
    }
}
