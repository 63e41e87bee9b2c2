//! Plan: choose the index, the kernel and the device, by predicting the time of each way from a sample.

mod cost;
mod crowding;
mod nearness;
mod outline;
mod overlap;
mod posts;
mod rates;
mod survival;

use nearjoin_cuda::Card;

use crate::context::Context;
use crate::index::{Grid, MOST_CELL_AXES, Structure};
use crate::prepare::{Frame, Problem, Product, Sample, Scale};
use crate::tune::{IndexKind, KernelKind};
use crate::{Device, Result};
use cost::Survey;
use crowding::Crowding;
use nearness::Nearness;
pub use outline::{NO_PLAN, Outline, duration, rounded};
use overlap::Overlap;
pub use posts::Post;
use rates::Machine;
pub use rates::gpu_start;
use survival::Survival;

/// About what a closer look takes at the least: at a range join, and at a search for the nearest rows. A join that is no longer
/// is *brief*.
const BRIEF_SECONDS: [f64; 2] = [1e-3, 3e-3];
/// The right values that the closer look may read for each second that one core would join.
const SAMPLING: f64 = 1e6;

/// What a worker is to do.
#[derive(Clone, Debug)]
pub struct Method {
    pub index: Structure,
    /// The matrix kernel's bound, or `None` for the direct kernel.
    pub product: Option<Product>,
    /// The most left rows in a block on the CPU.
    pub block_rows: usize,
    /// How far it searches, at most.
    pub eps: f64,
    /// For the nearest rows: whether a self-join should evaluate each pair once.
    pub mirrored: bool,
    /// For the nearest rows: how to go on with those that have too few within `eps`.
    pub fallback: Option<Box<Method>>,
}

impl Method {
    /// With the direct kernel.
    fn new(index: Structure, eps: f64) -> Self {
        Self { index, product: None, block_rows: 16, eps, mirrored: false, fallback: None }
    }

    /// From input distances to the kernel's units.
    pub fn scale(&self, frame: &Frame) -> Scale {
        Scale::new(self.product.map_or(frame.scale, |product| product.scale))
    }

    pub fn is_scan(&self) -> bool {
        matches!(&self.index, Structure::Grid(grid) if grid.axes().is_empty())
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
    context: Context<'a>,
    device: Device,
    machines: [Machine; 2],
    survey: Survey,
    /// Quickest first.
    choices: Vec<Choice>,
}

impl<'a> Plan<'a> {
    pub fn new(problem: &'a Problem<'a>, device: Device, context: Context<'a>) -> Result<Self> {
        Self::among(searches(problem, context), problem, device, context)
    }

    /// A plan whose index serves any radius.
    pub fn for_reuse(problem: &'a Problem<'a>, device: Device, context: Context<'a>) -> Result<Self> {
        let mut searches = searches(problem, context);
        searches.retain(|search| !matches!(search, Search::Grid(_)));
        if searches.is_empty() {
            context
                .recorder
                .warn("a reusable index cannot be a grid, whose cells suit one eps; it is a tree".into());
            searches.push(Search::Tree);
        }
        Self::among(searches, problem, device, context)
    }

    fn among(
        searches: Vec<Search>,
        problem: &'a Problem<'a>,
        device: Device,
        context: Context<'a>,
    ) -> Result<Self> {
        let (tune, threads) = (context.tune, context.pool.threads());
        let machines = [Machine::cpu(threads, tune.simd), Machine::gpu(Card::any_open())];
        let survey = Survey::new(problem, tune, problem.wanted.is_none().then(|| Crowding::sample(problem)));
        let mut plan = Self { problem, context, device, machines, survey, choices: Vec::new() };
        if tune.kernel == Some(KernelKind::Matrix) && !problem.geometry.has_products() {
            context
                .recorder
                .warn("ignored the hint kernel=matrix: it serves only euclidean without a box, cosine and haversine".into());
        }

        // A first look is cheap. Its answer says how much a closer look may cost, and none can shorten a start-up.
        plan.rank(&searches, false);
        let (seconds, is_brief) = (plan.seconds(), plan.is_brief());
        // Only a sample can show that the matrix kernel would leave too much unsure.
        if is_brief && plan.choices[0].multiplied.is_none() {
            plan.choices.retain(|choice| choice.multiplied.is_none());
            return Ok(plan);
        }
        let (effort, survey) =
            (if is_brief { 0.0 } else { (seconds * threads as f64).max(BRIEF_SECONDS[0]) }, &mut plan.survey);
        if problem.wanted.is_some() {
            let nearness = Nearness::sample(problem, effort, context)?;
            survey.usual = nearness.usual().min(problem.eps);
            // One range search to `max_distance` beats two stages, unless it is much wider.
            survey.cells =
                if problem.eps <= 1.25 * nearness.dense() { problem.eps } else { nearness.dense() };
            survey.sparse =
                if survey.cells < problem.eps { nearness.sparse_share(survey.cells) } else { 0.0 };
            let with_grid = !is_brief && searches.iter().any(|search| matches!(search, Search::Grid(_)));
            survey.crowding = with_grid.then(|| Crowding::sample(&problem.within(survey.cells)));
        }
        let rows = ((SAMPLING * effort / problem.columns() as f64) as usize)
            .min(problem.right.usable.len() / 4)
            .min(4096);
        let larger = (rows > 2 * problem.sample.rows.len()).then(|| Sample::of(problem.right, rows, 1));
        let usual =
            &Problem { sample: larger.as_ref().unwrap_or(problem.sample), ..problem.within(survey.usual) };
        survey.overlap =
            (!is_brief && searches.contains(&Search::Tree)).then(|| Overlap::sample(usual, effort));
        survey.survival = Some(Survival::sample(usual, effort));
        plan.rank(&searches, !is_brief);
        Ok(plan)
    }

    /// What the first choice should take once its device has started.
    fn seconds(&self) -> f64 {
        self.choices.first().map_or(0.0, |first| first.seconds - self.machines[usize::from(first.gpu)].start)
    }

    /// A grid for the nearest rows has no cells until the closer look, and so is no choice.
    fn is_brief(&self) -> bool {
        !self.choices.is_empty()
            && self.seconds() <= BRIEF_SECONDS[usize::from(self.problem.wanted.is_some())]
    }

    /// If a range join is too brief to be worth an estimate: a guess at each left row's matches.
    pub fn guess(&self) -> Option<f64> {
        self.is_brief().then(|| 4.0 + self.survey.matches() * self.problem.right.usable.len() as f64)
    }

    /// Predicts the time of every way that the options allow. The direct kernel is always among them, for a card
    /// that turns out to have no other. Products of only the leading columns are tried if it may `shorten`.
    fn rank(&mut self, searches: &[Search], shorten: bool) {
        let (problem, tune, survey) = (self.problem, self.context.tune, &self.survey);
        let mut choices = Vec::new();
        for (machine, gpu) in self.machines.iter().zip([false, true]) {
            if self.device == if gpu { Device::Cpu } else { Device::Gpu } {
                continue;
            }
            let widths = match tune.filter_dims {
                _ if !problem.geometry.has_products() || tune.kernel == Some(KernelKind::Direct) => {
                    Vec::new()
                }
                // Leading columns give no upper bound, which a shrinking radius needs.
                _ if problem.wanted.is_some() => vec![problem.columns()],
                Some(asked) => vec![asked.min(problem.columns()).next_multiple_of(8).min(problem.columns())],
                None if shorten && tune.shortc => machine.widths(problem.columns()),
                None => vec![problem.columns()],
            };
            for &search in searches {
                let Some(reach) = machine.reach(problem, survey, search) else { continue };
                let walks = gpu && search == Search::Tree && problem.wanted.is_some();
                for multiplied in widths.iter().copied().filter(|_| !walks).map(Some).chain([None]) {
                    let seconds = machine.seconds(problem, survey, (search, &reach), multiplied);
                    choices.push(Choice { gpu, search, multiplied, seconds });
                }
            }
        }
        self.sort(&mut choices);
        self.choices = choices;
    }

    fn sort(&self, choices: &mut [Choice]) {
        let unwanted = |choice: &Choice| {
            self.context.tune.kernel == Some(KernelKind::Matrix) && choice.multiplied.is_none()
        };
        choices.sort_by(|a, b| unwanted(a).cmp(&unwanted(b)).then(a.seconds.total_cmp(&b.seconds)));
    }

    /// The distance that a typical row searches to.
    pub fn usual(&self) -> f64 {
        self.survey.usual
    }

    /// Works out the details of a choice.
    fn method(&self, choice: Choice) -> Method {
        let (problem, machine, survey) =
            (self.problem, &self.machines[usize::from(choice.gpu)], &self.survey);
        let mut method = match choice.search {
            Search::Scan => Method::new(Structure::scan(), problem.eps),
            Search::Tree => Method::new(Structure::Tree, problem.eps),
            Search::Grid(axes) => {
                let reach = problem.within(survey.cells).radius.outer;
                let grid = Grid::new(&problem.frame.columns, reach, axes, self.context.tune.sortidu);
                let fallback =
                    (survey.cells < problem.eps).then(|| Box::new(Method::new(Structure::Tree, problem.eps)));
                Method { fallback, ..Method::new(Structure::Grid(Box::new(grid)), survey.cells) }
            }
        };
        let usual = problem.within(survey.usual).radius;
        method.product =
            choice.multiplied.map(|columns| Product::new(machine.format, problem.frame, usual, columns));
        #[cfg(test)]
        if self.context.tune.reckless {
            method.product = method.product.map(Product::reckless);
        }
        method.block_rows = machine.block(problem, choice.search, choice.multiplied.is_some()) as usize;
        method.mirrored = machine.mirrors(problem, survey, choice.search, choice.multiplied);
        method
    }
}

/// The indexes that the hints allow.
fn searches(problem: &Problem<'_>, context: Context<'_>) -> Vec<Search> {
    let most = problem.columns().min(MOST_CELL_AXES);
    let grids = (0..=most).map(Search::Grid);
    match (context.tune.index, context.tune.indexed_dims) {
        (Some(IndexKind::Scan), _) => vec![Search::Scan],
        (Some(IndexKind::Tree), _) => vec![Search::Tree],
        (_, Some(asked)) => {
            if asked > most {
                context.recorder.warn(format!("indexed-dims is limited to {most} here"));
            }
            vec![Search::Grid(asked.min(most))]
        }
        (Some(IndexKind::Grid), None) => grids.collect(),
        (None, None) => [Search::Scan, Search::Tree].into_iter().chain(grids).collect(),
    }
}
