//! Connects the rows of a self-join on the card, as `cpu/links.rs` does on the host. The kernels are in `components.cu`.
//!
//! The filter's records are settled and counted, batch by batch. Matches between core rows then unite their sets, and only the
//! other records are kept. Where regions are dense, the direct kernel passes over the tiles that a first band has made solid.

use bytemuck::{Pod, Zeroable};
use nearjoin_cuda::{Argument, Buffer, Module, Result, Shape};

use super::filter::Pass;
use super::layout::{self, TILE};
use super::table::address;
use super::{CudaWorker, Halt, programs};
use crate::backend::worker::{Band, Connected, Task};
use crate::data::{Components, Rows};
use crate::runtime::{Progress, host};

/// About the most records that a row has in a band, if the rest of its matches are passed over.
const DENSE_RECORDS: f64 = 6.0;

/// Labels and flags that lie on a card. No work on them is pending.
pub type DeviceComponents = Components<Buffer<i32>, Buffer<u8>>;

/// `Sets` in `sets.cuh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct SetsView {
    counts: u64,
    parents: u64,
    ahead: u64,
    degree: u64,
}

struct Linking<'a, 'w> {
    worker: &'a CudaWorker<'w>,
    module: Module,
    degree: u32,
    counts: Buffer<u32>,
    parents: Buffer<u32>,
    ahead: Option<Buffer<u32>>,
    /// Records with a match that has not united anything.
    kept: Vec<Buffer<[u32; 4]>>,
}

impl CudaWorker<'_> {
    pub(super) fn components(
        &self,
        task: &Task,
        degree: u32,
        progress: Progress<'_>,
    ) -> Result<Connected, Halt> {
        let (stream, len, recorder) = (&self.stream, self.right.layout.len(), self.context.recorder);
        let is_matrix = self.right.tiling.is_some();
        let mut linking = Linking {
            worker: self,
            module: recorder.time("compile", || stream.card().module(&programs::components(is_matrix)))?,
            degree,
            counts: stream.zeros(len)?,
            parents: layout::numbered(stream, &Rows::Span(0..len as u32))?,
            ahead: None,
            kept: Vec::new(),
        };
        // The matrix kernel passes over nothing.
        let bands = if is_matrix { vec![Band::Whole] } else { task.bands(degree) };
        let mut task = task.clone();
        if bands.len() > 1 {
            task.expected.records = task.expected.records.min(DENSE_RECORDS * len as f64);
        }
        for (place, &band) in bands.iter().enumerate() {
            let progress =
                progress.part(place as f64 / bands.len() as f64, (place + 1) as f64 / bands.len() as f64);
            linking.search(&task, band, place + 1 == bands.len(), progress)?;
            if place + 1 < bands.len() {
                linking.ahead = Some(recorder.time("cluster", || linking.find_runs())?);
            }
        }
        let found = recorder.time("cluster", || linking.label())?;
        if task.stays_on_device {
            return Ok(Connected::Device(found));
        }
        recorder.time("write", || {
            let labels = stream.fetch_into(&found.labels, host::roomy(found.labels.len()))?;
            let flags = stream.fetch_into(&found.core, host::roomy(found.core.len()))?;
            let core = flags.into_iter().map(|flag| flag != 0).collect();
            Ok(Connected::Host(Components { labels, core, count: found.count }))
        })
    }
}

impl Linking<'_, '_> {
    fn sets(&self) -> SetsView {
        let (counts, parents) = (self.counts.at(0), self.parents.at(0));
        SetsView { counts, parents, ahead: address(&self.ahead), degree: self.degree.into() }
    }

    /// Launches a kernel with a thread for each of `items`.
    fn launch(&self, name: &'static str, items: usize, arguments: &[&dyn Argument]) -> Result<()> {
        self.worker.stream.launch(self.module.kernel(name)?, Shape::covering(items), arguments)
    }

    /// Takes in the matches of one band.
    fn search(&mut self, task: &Task, band: Band, is_last: bool, progress: Progress<'_>) -> Result<(), Halt> {
        let (worker, recorder, layout) =
            (self.worker, self.worker.context.recorder, &self.worker.right.layout);
        let (sets, enough) = (self.ahead.as_ref().map(|_| self.sets()), self.degree);
        let pass = || Pass { band, sets, enough, ..Pass::whole(layout, layout) };
        worker.in_batches(task, pass, progress, |task, pass, records, is_last_batch| {
            recorder.time("settle", || worker.settle(task, pass, &records, &self.counts, progress))?;
            let slots = records.slots.truncated(records.used);
            let kept = if is_last && is_last_batch {
                slots
            } else {
                recorder.time("cluster", || self.sift(&slots))?
            };
            self.kept.push(kept);
            Ok(())
        })
    }

    /// Unites what it can, and returns the number of records that are left, on the card.
    fn link(&self, records: &Buffer<[u32; 4]>) -> Result<Buffer<u64>> {
        let left = self.worker.stream.zeros::<u64>(1)?;
        self.launch("link", records.len(), &[records, &(records.len() as u64), &self.sets(), &left])
            .map(|()| left)
    }

    /// The same, and returns those records.
    fn sift(&self, records: &Buffer<[u32; 4]>) -> Result<Buffer<[u32; 4]>> {
        let stream = &self.worker.stream;
        let [left] = stream.read(&self.link(records)?, 0)?;
        let (kept, filled) = (stream.allocate(left as usize)?, stream.zeros::<u64>(1)?);
        self.launch("keep", records.len(), &[records, &(records.len() as u64), &filled, &kept]).map(|()| kept)
    }

    fn find_runs(&self) -> Result<Buffer<u32>> {
        let (stream, len) = (&self.worker.stream, self.parents.len());
        let (tiles, count) = (len.div_ceil(TILE), len.div_ceil(TILE) as u32);
        let (roots, starts, ahead) =
            (stream.allocate::<u32>(tiles)?, stream.allocate(tiles)?, stream.allocate(tiles)?);
        self.launch("find_solid", tiles * TILE, &[&self.sets(), &(len as u32), &roots])?;
        self.launch("mark_runs", tiles, &[&roots, &count, &starts])?;
        self.launch("end_runs", tiles, &[&roots, &stream.prefix_sums(&starts)?, &count, &ahead])
            .map(|()| ahead)
    }

    fn label(&self) -> Result<DeviceComponents> {
        let (stream, sets, layout) = (&self.worker.stream, &self.sets(), &self.worker.right.layout.view());
        let (len, rows) = (self.parents.len(), self.worker.problem.left.rows);
        self.kept.iter().try_for_each(|records| self.link(records).map(drop))?;
        let (firsts, marks) = (stream.zeros::<u32>(len)?, stream.zeros(rows)?);
        self.launch("find_firsts", len, &[sets, layout, &firsts])?;
        self.launch("spread_firsts", len, &[sets, layout, &firsts, &marks])?;
        for records in self.kept.iter().filter(|_| self.degree > 0) {
            self.launch("attach", records.len(), &[records, &(records.len() as u64), sets, &firsts])?;
        }
        // The result may outlive the worker, and must not keep its other memory from being reused.
        let own = nearjoin_cuda::Stream::new(stream.allowance())?;
        let (numbers, labels, core) = (stream.prefix_sums(&marks)?, own.allocate(rows)?, own.zeros(rows)?);
        own.finish()?;
        self.launch("clear_labels", rows, &[&labels, &(rows as u32)])?;
        self.launch("label", len, &[sets, layout, &firsts, &numbers, &labels, &core])?;
        stream.read(&numbers, rows).map(|[count]| Components { labels, core, count: count as usize })
    }
}
