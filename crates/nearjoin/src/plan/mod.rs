//! Plan: choose the index and the device from a sample.

mod cost;
mod crowding;

use nearjoin_cuda::Card;

use crate::cpu::CpuWorker;
use crate::gpu::GpuWorker;
use crate::host::Pool;
use crate::index::{Grid, MOST_CELL_AXES};
use crate::prepare::Problem;
use crate::schedule::Worker;
use crate::stats::Recorder;
use crate::tune::{IndexKind, Tune};
use crate::{Device, Error, Result};
use cost::Machine;
use crowding::Crowding;

/// The best way to run on one device.
#[derive(Clone, Copy)]
struct Choice {
    /// The grid's indexed columns, or `None` for a scan.
    cell_axes: Option<usize>,
    seconds: f64,
}

pub struct Plan {
    device: Device,
    cpu: Choice,
    gpu: Choice,
}

impl Plan {
    pub fn new(problem: &Problem<'_>, device: Device, tune: &Tune, recorder: &Recorder) -> Self {
        let most = problem.columns().min(MOST_CELL_AXES);
        if tune.indexed_dims.is_some_and(|asked| asked > most) {
            recorder.warn(format!("indexed-dims is limited to {most} here"));
        }
        let options: Vec<_> = match (tune.index, tune.indexed_dims) {
            (Some(IndexKind::Scan), _) => vec![None],
            (_, Some(asked)) => vec![Some(asked.min(most))],
            (Some(IndexKind::Grid), None) => (0..=most).map(Some).collect(),
            (None, None) => [None].into_iter().chain((0..=most).map(Some)).collect(),
        };
        let crowding = Crowding::sample(problem);
        let best = |machine: Machine| {
            let choices = options.iter().map(|&cell_axes| Choice {
                cell_axes,
                seconds: machine.seconds(problem, &crowding, cell_axes, tune.sortidu),
            });
            let scan = Choice { cell_axes: None, seconds: 0.0 };
            choices.min_by(|a, b| a.seconds.total_cmp(&b.seconds)).unwrap_or(scan)
        };
        Self {
            device,
            cpu: best(Machine::cpu(rayon::current_num_threads())),
            gpu: best(Machine::gpu(Card::any_open())),
        }
    }

    /// Indexes the right rows on the chosen device.
    pub fn start<'a>(
        &self,
        problem: &'a Problem<'a>,
        tune: &'a Tune,
        pool: &'a Pool,
        recorder: &'a Recorder,
    ) -> Result<Box<dyn Worker + 'a>> {
        let adopt = |device: &str, choice: Choice| {
            recorder.edit(|stats| stats.device = device.into());
            recorder.choice("index", if choice.cell_axes.is_some() { "grid" } else { "scan" });
            recorder.choice("indexed-dims", choice.cell_axes.unwrap_or(0));
            let sorted = tune.sortidu && choice.cell_axes.is_some();
            Grid::new(&problem.frame.columns, problem.reach(), choice.cell_axes.unwrap_or(0), sorted)
        };
        if self.device == Device::Gpu || self.device == Device::Auto && self.gpu.seconds < self.cpu.seconds {
            match GpuWorker::new(problem, adopt("gpu", self.gpu), tune, pool, recorder) {
                Ok(worker) => return Ok(Box::new(worker)),
                Err(error) if self.device == Device::Gpu => return Err(error),
                Err(Error::NoGpu(_)) if nearjoin_cuda::cards().is_err() => {}
                Err(error) => recorder.warn(format!("running on the CPU: {error}")),
            }
        }
        recorder.choice("simd", tune.simd.name());
        Ok(Box::new(CpuWorker::new(problem, adopt("cpu", self.cpu), tune, pool, recorder)))
    }
}
