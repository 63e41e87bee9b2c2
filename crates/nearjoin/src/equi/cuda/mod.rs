//! The GPU's hash table. The kernels are in `table.cu`.
//!
//! Probe codes are copied to the card or, on request, read by the kernel where they are if that memory is page-locked.
//! Several slices are probed at once, each on a stream of its own, so that the link never waits for a kernel. Only the
//! matches go back.

mod passes;

use std::mem::MaybeUninit;
use std::sync::{Mutex, OnceLock};

use bytemuck::{Pod, Zeroable, cast_slice};
use nearjoin_cuda::{Allowance, Argument, Buffer, Module, Program, Shape, Stream};
use rayon::prelude::*;

use super::encode::Code;
use super::lookup::{CHUNK, Found, Ledger, Lookup, NONE, Repeat, Traits};
use crate::backend::Accelerator;
use crate::runtime::{Context, Error, Result, Scattered, host, lock};
use passes::Passes;

/// The probe codes of one block.
const TILE: usize = 2048;
const SLOTS: usize = 4;
/// Filling a smaller table in parts saves no more than dealing its codes costs, though it outgrows the cache long before.
const PARTITIONED_BYTES: usize = 4 << 30;
/// The partitioned variant's parts, and the codes that one block deals into them.
const PARTS: usize = 256;
const PART_TILE: usize = 4096;
/// The most that building takes for each row: its code, two slots, a copy of its code and place, and a repeat.
const BUILD_BYTES: usize = 8 + 16 + 16 + 8;
/// The build codes cross the link in at most so many stretches.
const BUILD_STRETCHES: usize = 6;
/// One slice crosses the link while another is probed.
const LANES: usize = 2;
/// The shortest and the longest slice, and what a lane may take for each of its rows: a code, and two copies of a match.
const SLICE_ROWS: [usize; 2] = [1 << 24, 1 << 25];
const SLICE_BYTES: usize = 8 + 2 * 8;
/// A ledger's cells are copied until they fill so many words.
const LEDGER_WORDS: usize = 1 << 16;

fn program(wide: bool, result_cache: bool) -> Program {
    let defines = [
        ("WIDE", wide.into()),
        ("RESULT_CACHE", result_cache.into()),
        ("PROBE_TILE", TILE),
        ("PARTS", PARTS),
        ("PART_TILE", PART_TILE),
    ];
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
    card: &Accelerator,
    demanded: bool,
    context: Context<'_>,
) -> Result<(Box<dyn Lookup<C>>, Vec<Repeat>)> {
    let card = context.recorder.time("start", || card.open())?;
    context.recorder.choice("card", &card.card().info.name);
    // The rest is for the slices in flight.
    let most = context
        .tune
        .table_rows
        .map_or_else(|| card.available().map(|free| free / 4 * 3 / BUILD_BYTES), Ok)?;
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

/// Where one slice is probed. Its buffers are made for the longest, since freeing many would take as long as a slice.
struct Lane<C> {
    codes: Buffer<C>,
    /// Each tile's rows, with gaps, and then their leaders.
    spaced: Buffer<u32>,
    stream: Stream,
}

struct CardTable<C> {
    view: TableView,
    module: Module,
    _buffers: (Buffer<u64>, Option<Buffer<C>>),
    /// What a count and a ledger need to know of each leader, once one has.
    starts: OnceLock<Buffer<u32>>,
    partners: OnceLock<Buffer<u32>>,
    /// The lanes that no slice is using.
    idle: Mutex<Vec<Lane<C>>>,
    /// Staged uploads take turns, so that one fills the link while another's kernels run.
    link: Mutex<()>,
    longest: usize,
    drain: Stream,
}

impl<C: Code> CardTable<C> {
    fn build(card: &Allowance, codes: &[C], mask: u64, context: Context<'_>) -> Result<(Self, Vec<Repeat>)> {
        let (Context { tune, recorder, .. }, wide) = (context, size_of::<C>() == 8);
        let programs = [program(wide, tune.result_cache), nearjoin_cuda::primitives_program()];
        let module = context.stage("compile", || card.card().modules(&programs))?[0];
        let (stream, len, count) = (Stream::new(card)?, codes.len(), codes.len() as u32);
        let buckets = len / 2 + 1;
        let partitioned = tune.partitioned.unwrap_or(buckets * SLOTS * size_of::<u64>() > PARTITIONED_BYTES);
        recorder.choice("variant", if partitioned { "partitioned" } else { "plain" });
        let (copy, slots) = (stream.allocate(len)?, stream.zeros::<u64>(buckets * SLOTS)?);
        let view = TableView { slots: slots.at(0), codes: copy.at(0), buckets: buckets as u64, mask };
        let (repeats, repeated) = (stream.allocate::<Repeat>(len)?, stream.zeros::<u32>(1)?);
        let insert = |first: usize, count: usize, dealt: u64| {
            let arguments: [&dyn Argument; 6] =
                [&view, &(first as u32), &(count as u32), &dealt, &repeats, &repeated];
            stream.launch(module.kernel("insert")?, Shape::covering(count), &arguments)
        };
        // The plain variant inserts one stretch of codes while the next crosses the link.
        let (feed, stretch) = (Stream::new(card)?, len.div_ceil(BUILD_STRETCHES).max(SLICE_ROWS[0] / 2));
        for (codes, first) in codes.chunks(stretch).zip((0..).step_by(stretch)) {
            context.stage("upload", || feed.upload_into(codes, &copy, first))?;
            context.progress.check()?;
            insert(first, if partitioned { 0 } else { codes.len() }, 0)?;
        }
        context.stage("index", || {
            if partitioned {
                let shape = Shape::new(len.div_ceil(PART_TILE), 256);
                let sizes = stream.allocate(PARTS * shape.blocks)?;
                let dealt = stream.allocate::<[C; 2]>(len)?;
                stream.launch(module.kernel("count_parts")?, shape, &[&view, &count, &sizes])?;
                let starts = stream.prefix_sums(&sizes)?;
                stream.launch(module.kernel("deal_parts")?, shape, &[&view, &count, &starts, &dealt])?;
                insert(0, len, dealt.at(0))?;
            }
            stream.finish()
        })?;
        let [repeated] = stream.read(&repeated, 0)?;
        let repeats = context
            .stage("index", || stream.fetch_into(&repeats.truncated(repeated as usize), Vec::new()))?;
        let (_buffers, drain) = ((slots, wide.then_some(copy)), stream);
        let longest = (card.available()? / (3 * LANES * SLICE_BYTES)).clamp(TILE, SLICE_ROWS[1]);
        Ok((
            Self {
                view,
                module,
                _buffers,
                starts: OnceLock::new(),
                partners: OnceLock::new(),
                idle: Mutex::default(),
                link: Mutex::default(),
                longest,
                drain,
            },
            repeats,
        ))
    }

    /// Lends `work` a lane, and the address at which its kernels find `codes`. That may be the caller's memory, so they have
    /// ended when this returns.
    fn with_codes<T>(
        &self,
        codes: &[C],
        context: Context<'_>,
        work: impl FnOnce(&Lane<C>, u64) -> Result<T>,
    ) -> Result<T> {
        let idle = lock(&self.idle).pop().filter(|lane| lane.codes.len() >= codes.len());
        let fresh = || -> Result<_> {
            let stream = Stream::new(self.drain.allowance())?;
            let len = if codes.len() < SLICE_ROWS[0] { codes.len() } else { codes.len().max(self.longest) };
            Ok(Lane { codes: stream.allocate(len)?, spaced: stream.allocate(2 * len)?, stream })
        };
        let lane = idle.map_or_else(fresh, Ok)?;
        let locked = self.drain.card().mapped_address(cast_slice(codes));
        let in_place = locked.filter(|_| context.tune.direct_transfer);
        context.recorder.choice("transfer", if in_place.is_some() { "direct" } else { "copy" });
        let upload = || lane.stream.upload_into(codes, &lane.codes, 0);
        if locked.is_none() {
            let _turn = lock(&self.link);
            context.stage("upload", upload)?;
        } else if in_place.is_none() {
            context.recorder.time("upload", upload)?;
        }
        let outcome = work(&lane, in_place.unwrap_or(lane.codes.at(0)));
        lane.stream.finish()?;
        lock(&self.idle).push(lane);
        outcome
    }

    /// The address of some values that are sent only the first time.
    fn resident(&self, kept: &OnceLock<Buffer<u32>>, values: &[u32], context: Context<'_>) -> Result<u64> {
        if let Some(kept) = kept.get() {
            return Ok(kept.at(0));
        }
        let sent = context.stage("upload", || self.drain.upload(values))?;
        Ok(kept.get_or_init(|| sent).at(0))
    }
}

impl<C: Code> Lookup<C> for CardTable<C> {
    fn traits(&self) -> Traits {
        Traits { slice_rows: [SLICE_ROWS[0].min(self.longest), self.longest], lanes: LANES, tallies: true }
    }

    fn probe(&self, codes: &[C], first: u32, context: Context<'_>) -> Result<Box<dyn Found + '_>> {
        let (len, shape) = (codes.len(), Shape::new(codes.len().div_ceil(TILE), 256));
        let pairs = self.with_codes(codes, context, |Lane { spaced, stream, .. }, address| {
            let (rows, leaders, matches) =
                (spaced.at(0), spaced.at(len), stream.allocate::<u32>(shape.blocks)?);
            stream.launch(
                self.module.kernel("probe")?,
                shape,
                &[&self.view, &address, &(len as u32), &first, &rows, &leaders, &matches],
            )?;
            let starts = stream.prefix_sums(&matches)?;
            let total = stream.read::<_, 1>(&starts, shape.blocks)?[0] as usize;
            let pairs = stream.allocate(2 * total)?;
            stream.launch(
                self.module.kernel("close_gaps")?,
                shape,
                &[&rows, &leaders, &starts, &pairs, &pairs.at(total)],
            )?;
            Ok(pairs)
        })?;
        Ok(Box::new(Matches { drain: &self.drain, pairs, first, len }))
    }

    fn count(&self, codes: &[C], starts: Option<&[u32]>, context: Context<'_>) -> Result<[u64; 2]> {
        let starts = starts.map_or(Ok(0), |starts| self.resident(&self.starts, starts, context))?;
        self.with_codes(codes, context, |Lane { stream, .. }, address| {
            let totals = stream.zeros::<u64>(2)?;
            stream.launch(
                self.module.kernel("count")?,
                Shape::new(codes.len().div_ceil(TILE), 256),
                &[&self.view, &address, &(codes.len() as u32), &starts, &totals],
            )?;
            Ok(stream.read(&totals, 0)?)
        })
    }

    fn tally(&self, codes: &[C], ledger: &Ledger<'_>, context: Context<'_>) -> Result<Vec<u64>> {
        self.with_codes(codes, context, |lane, address| {
            self.tally_on(&lane.stream, address, codes.len(), ledger, context)
        })
    }
}

impl<C: Code> CardTable<C> {
    fn tally_on(
        &self,
        stream: &Stream,
        address: u64,
        len: usize,
        ledger: &Ledger<'_>,
        context: Context<'_>,
    ) -> Result<Vec<u64>> {
        let (blocks, mut sent) = (len.div_ceil(TILE), Vec::<(_, Buffer<u8>)>::new());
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
        let view = LedgerView { addresses, numbers: numbers.map(|number| number as u32) };
        stream.launch(
            self.module.kernel("tally")?,
            Shape::new(blocks, 256),
            &[&self.view, &address, &(len as u32), &view],
        )?;
        Ok(context.pool.run(|| stream.fetch_into(&words, Vec::new()))?)
    }
}

/// The matches of `len` codes, on the card.
struct Matches<'a> {
    drain: &'a Stream,
    /// All rows, and then their leaders.
    pairs: Buffer<u32>,
    first: u32,
    len: usize,
}

impl Found for Matches<'_> {
    fn matches(&self) -> usize {
        self.pairs.len() / 2
    }

    fn write(
        &self,
        rows: &mut [MaybeUninit<u32>],
        leaders: &mut [MaybeUninit<u32>],
        context: Context<'_>,
    ) -> Result<()> {
        let matches = self.matches();
        let (rows, leaders) = context.pool.run(|| {
            rayon::join(
                || self.drain.download(&self.pairs, 0, rows),
                || self.drain.download(&self.pairs, matches, leaders),
            )
        });
        Ok(rows.and(leaders)?)
    }

    fn into_leaders(self: Box<Self>, context: Context<'_>) -> Result<Vec<u32>> {
        context.pool.run(|| {
            let pairs = self.drain.fetch_into(&self.pairs, host::roomy(self.pairs.len()))?;
            let mut leaders = host::roomy(self.len);
            let (rows, found) = pairs.split_at(self.matches());
            leaders.par_extend(rayon::iter::repeat_n(NONE, self.len).with_min_len(CHUNK));
            let slots = Scattered::over(&mut leaders);
            rows.par_iter().zip(found).with_min_len(CHUNK).for_each(|(&row, &leader)| {
                // SAFETY: a row is listed once.
                unsafe { slots.part((row - self.first) as usize, 1)[0] = MaybeUninit::new(leader) };
            });
            Ok(leaders)
        })
    }
}

#[test]
fn the_kernels_compile_for_every_architecture() {
    crate::backend::programs::tests::compile(|_| vec![program(false, true), program(true, false)]);
}
