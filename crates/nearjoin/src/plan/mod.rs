//! Plan: choose the index, the kernel and the device, by predicting the time of each way from a sample.

mod cost;
mod crowding;
mod explain;
mod overlap;
mod survival;

use nearjoin_cuda::Card;

use crate::cpu::CpuWorker;
use crate::gpu::GpuWorker;
use crate::host::Pool;
use crate::index::{Grid, Index, MOST_CELL_AXES};
use crate::metric::Norm;
use crate::prepare::{Problem, Product};
use crate::schedule::Worker;
use crate::stats::Recorder;
use crate::tune::{IndexKind, KernelKind, Tune};
use crate::{Device, Error, Result};
use cost::{Machine, Survey};
use crowding::Crowding;
use overlap::Overlap;
use survival::Survival;

/// What a worker is to do.
#[derive(Clone, Debug)]
pub struct Method {
    pub index: Index,
    /// The matrix kernel's bound, or `None` for the direct kernel.
    pub product: Option<Product>,
    /// The most left rows in a block on the CPU.
    pub block_rows: usize,
}

impl Method {
    pub fn is_scan(&self) -> bool {
        matches!(&self.index, Index::Grid(grid) if grid.axes().is_empty())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Search {
    Scan,
    /// With so many indexed columns.
    Grid(usize),
    Tree,
}

/// One way to run, and its predicted time.
#[derive(Clone, Copy, Debug)]
pub struct Choice {
    gpu: bool,
    search: Search,
    /// The leading columns that the matrix kernel multiplies, or `None` for the direct kernel.
    multiplied: Option<usize>,
    seconds: f64,
}

pub struct Plan<'a> {
    problem: &'a Problem<'a>,
    tune: &'a Tune,
    device: Device,
    machines: [Machine; 2],
    /// Quickest first.
    choices: Vec<Choice>,
}

impl<'a> Plan<'a> {
    pub fn new(problem: &'a Problem<'a>, device: Device, tune: &'a Tune, recorder: &Recorder) -> Self {
        let machines =
            [Machine::cpu(rayon::current_num_threads(), tune.simd), Machine::gpu(Card::any_open())];
        let mut plan = Self { problem, tune, device, machines, choices: Vec::new() };
        let searches = plan.searches(recorder);
        let can_multiply = problem.metric.norm() == Norm::Squares;
        if tune.kernel == Some(KernelKind::Matrix) && !can_multiply {
            recorder.warn("ignored the hint kernel=matrix: it serves only euclidean and cosine".into());
        }

        // A first look is cheap. Its answer says how much a closer look may cost, and none can shorten a start-up.
        let mut survey = Survey { crowding: Crowding::sample(problem), overlap: None, survival: None };
        plan.rank(&survey, &searches, false);
        let seconds = plan
            .choices
            .first()
            .map_or(0.0, |choice| choice.seconds - plan.machines[usize::from(choice.gpu)].start);
        if seconds > 1e-3 || tune.kernel == Some(KernelKind::Matrix) {
            let effort = seconds * rayon::current_num_threads() as f64;
            survey.overlap = searches.contains(&Search::Tree).then(|| Overlap::sample(problem, effort));
            survey.survival = Some(Survival::sample(problem, effort));
            plan.rank(&survey, &searches, can_multiply);
        }
        plan
    }

    fn searches(&self, recorder: &Recorder) -> Vec<Search> {
        let most = self.problem.columns().min(MOST_CELL_AXES);
        let grids = (0..=most).map(Search::Grid);
        match (self.tune.index, self.tune.indexed_dims) {
            (Some(IndexKind::Scan), _) => vec![Search::Scan],
            (Some(IndexKind::Tree), _) => vec![Search::Tree],
            (_, Some(asked)) => {
                if asked > most {
                    recorder.warn(format!("indexed-dims is limited to {most} here"));
                }
                vec![Search::Grid(asked.min(most))]
            }
            (Some(IndexKind::Grid), None) => grids.collect(),
            (None, None) => [Search::Scan, Search::Tree].into_iter().chain(grids).collect(),
        }
    }

    /// Predicts the time of every way that the options allow. The direct kernel is always among them, for a card
    /// that turns out to have no other.
    fn rank(&mut self, survey: &Survey, searches: &[Search], with_matrix: bool) {
        let (problem, tune) = (self.problem, self.tune);
        self.choices.clear();
        for (machine, gpu) in self.machines.iter().zip([false, true]) {
            if self.device == if gpu { Device::Cpu } else { Device::Gpu } {
                continue;
            }
            let widths = match tune.filter_dims {
                _ if !with_matrix || tune.kernel == Some(KernelKind::Direct) => Vec::new(),
                Some(asked) => vec![asked.min(problem.columns()).next_multiple_of(8).min(problem.columns())],
                None if tune.shortc => machine.widths(problem.columns()),
                None => vec![problem.columns()],
            };
            for &search in searches {
                let reach = machine.reach(problem, survey, search, tune.sortidu);
                for multiplied in widths.iter().copied().map(Some).chain([None]) {
                    let seconds = machine.seconds(problem, survey, &reach, multiplied, tune.shortc);
                    self.choices.push(Choice { gpu, search, multiplied, seconds });
                }
            }
        }
        let unwanted =
            |choice: &Choice| tune.kernel == Some(KernelKind::Matrix) && choice.multiplied.is_none();
        self.choices.sort_by(|a, b| unwanted(a).cmp(&unwanted(b)).then(a.seconds.total_cmp(&b.seconds)));
    }

    /// Indexes the right rows in the quickest way that works.
    pub fn start(&self, pool: &'a Pool, recorder: &'a Recorder) -> Result<(Box<dyn Worker + 'a>, Choice)> {
        let (problem, tune) = (self.problem, self.tune);
        let (mut gpu_failure, mut tensor_cores) = (None, true);
        for &choice in &self.choices {
            if !choice.gpu {
                let worker = CpuWorker::new(problem, self.adopt(choice, recorder), tune, pool, recorder);
                recorder.choice("simd", tune.simd.name());
                return Ok((Box::new(worker), choice));
            }
            if gpu_failure.is_some() || choice.multiplied.is_some() && !tensor_cores {
                continue;
            }
            let start = || {
                let usable = choice
                    .multiplied
                    .map_or(Ok(true), |width| GpuWorker::can_multiply(width, tune, pool, recorder))?;
                usable
                    .then(|| GpuWorker::new(problem, self.adopt(choice, recorder), tune, pool, recorder))
                    .transpose()
            };
            match start() {
                Ok(Some(worker)) => return Ok((Box::new(worker), choice)),
                Ok(None) => {
                    tensor_cores = false;
                    if tune.kernel == Some(KernelKind::Matrix) {
                        recorder.warn("this GPU cannot run the matrix kernel".into());
                    }
                }
                Err(error) => {
                    // Having no card at all is not worth a warning.
                    if nearjoin_cuda::cards().is_ok() {
                        recorder.warn(format!("running on the CPU: {error}"));
                    }
                    gpu_failure = Some(error);
                }
            }
        }
        Err(gpu_failure.unwrap_or_else(|| Error::NoGpu("no kernel suits this card".into())))
    }

    /// Records a choice, and works out its details.
    fn adopt(&self, choice: Choice, recorder: &Recorder) -> Method {
        let (problem, machine) = (self.problem, &self.machines[usize::from(choice.gpu)]);
        let grid = |axes, sorted| {
            Index::Grid(Box::new(Grid::new(&problem.frame.columns, problem.radius.outer, axes, sorted)))
        };
        let (name, axes, index) = match choice.search {
            Search::Scan => ("scan", 0, grid(0, false)),
            Search::Grid(axes) => ("grid", axes, grid(axes, self.tune.sortidu)),
            Search::Tree => ("tree", 0, Index::Tree),
        };
        recorder.edit(|stats| stats.device = if choice.gpu { "gpu" } else { "cpu" }.into());
        recorder.choice("index", name);
        recorder.choice("indexed-dims", axes);
        recorder.choice("kernel", if choice.multiplied.is_some() { "matrix" } else { "direct" });
        recorder.choice("filter-dims", choice.multiplied.unwrap_or(problem.columns()));
        recorder.choice("predicted", format!("{:.4}", choice.seconds));
        let product = choice
            .multiplied
            .map(|columns| Product::new(machine.format, &problem.frame, problem.radius, columns));
        #[cfg(test)]
        let product = product.map(|product| if self.tune.reckless { product.reckless() } else { product });
        Method {
            index,
            product,
            block_rows: machine.kernel(choice.multiplied.is_some()).block(choice.search) as usize,
        }
    }
}
