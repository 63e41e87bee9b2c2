//! Chooses the index, the kernel and the device, by predicting the time of each way from a sample.

mod chosen;
mod coarse;
mod cost;
mod crowding;
mod devices;
mod filters;
mod hashing;
mod islands;
mod nearness;
mod overlap;
mod scored;
mod survey;
mod survival;

use std::sync::Arc;

use crate::backend::{Backend, Backends, Rates};
use crate::index::{Grid, MOST_CELL_AXES, Method, Structure};
use crate::options::Device;
use crate::runtime::{Context, IndexKind, KernelKind, Result};
use crate::space::{Axes, Filter, Precision, Problem, Product, Sample};
pub use chosen::{ChosenPlan, NO_PLAN};
use crowding::Crowding;
pub use devices::{DevicePlan, SecondPlan};
use nearness::Nearness;
use overlap::Overlap;
pub use scored::ScoredPlan;
use survey::Survey;
use survival::Survival;

/// About what a closer look takes at the least: at a range join, and at a search for the nearest rows. A join that is no longer
/// is *brief*.
const BRIEF_SECONDS: [f64; 2] = [1e-3, 3e-3];
/// A reusable index of at most so many columns is always a tree.
const LOOKED_UP_COLUMNS: usize = 6;
/// With so many columns, a shorter or coarser filter mostly takes a fraction of the time that a first look predicts.
const SHORTENED_COLUMNS: usize = 64;
/// The right values that the closer look may read for each second that one core would join.
const SAMPLING: f64 = 1e6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IndexChoice {
    Scan,
    /// With so many indexed columns.
    Grid(usize),
    Tree(Precision),
    /// With so many tables. Only a [`ScoredPlan`] has them.
    Hashed(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum DeviceKind {
    Cpu,
    Gpu,
}

impl DeviceKind {
    fn allowed(device: Device) -> impl Iterator<Item = Self> {
        let kinds = [(Self::Cpu, Device::Gpu), (Self::Gpu, Device::Cpu)];
        kinds.into_iter().filter(move |&(_, excluding)| device != excluding).map(|(kind, _)| kind)
    }
}

/// One way to run, and its predicted time.
#[derive(Clone, Copy, Debug)]
pub struct Choice {
    kind: DeviceKind,
    search: IndexChoice,
    /// What the matrix kernel multiplies, or `None` for the direct kernel.
    multiplied: Option<Filter>,
    seconds: f64,
}

pub struct Plan<'a> {
    problem: &'a Problem<'a>,
    context: Context<'a>,
    backends: &'a Backends,
    /// For each kind of device.
    rates: [Rates; 2],
    survey: Survey,
    /// The kind of device that the survey has coarse filters for, and the axes of the rotated ones.
    sampled_for: Option<DeviceKind>,
    axes: Option<Axes>,
    /// Quickest first.
    choices: Vec<Choice>,
}

impl<'a> Plan<'a> {
    pub fn new(problem: &'a Problem<'a>, backends: &'a Backends, context: Context<'a>) -> Result<Self> {
        Self::among(searches(problem, context), problem, backends, context)
    }

    /// A plan whose index serves any radius.
    pub fn for_reuse(problem: &'a Problem<'a>, backends: &'a Backends, context: Context<'a>) -> Result<Self> {
        let mut searches = searches(problem, context);
        searches.retain(|search| !matches!(search, IndexChoice::Grid(_)));
        // A tree also serves look-ups of single rows.
        if problem.columns() <= LOOKED_UP_COLUMNS && searches.len() > 1 {
            searches.retain(|&search| search != IndexChoice::Scan);
        }
        if searches.is_empty() {
            context
                .recorder
                .warn("a reusable index cannot be a grid, whose cells suit one eps; it is a tree".into());
            searches.push(IndexChoice::Tree(Precision::Single));
        }
        Self::among(searches, problem, backends, context)
    }

    /// One that has no choices yet.
    fn unranked(
        problem: &'a Problem<'a>,
        survey: Survey,
        backends: &'a Backends,
        context: Context<'a>,
    ) -> Self {
        let rates = [backends.host(0).rates(context), backends.accelerators[0].rates(context)];
        Self { problem, context, backends, rates, survey, sampled_for: None, axes: None, choices: Vec::new() }
    }

    fn among(
        searches: Vec<IndexChoice>,
        problem: &'a Problem<'a>,
        backends: &'a Backends,
        context: Context<'a>,
    ) -> Result<Self> {
        let tune = context.tune;
        let survey =
            Survey::new(problem, tune, (!problem.query.is_nearest()).then(|| Crowding::sample(problem)));
        let mut plan = Self::unranked(problem, survey, backends, context);
        if tune.kernel == Some(KernelKind::Matrix) && !problem.geometry.has_products() {
            context
                .recorder
                .warn("ignored the hint kernel=matrix: it serves only euclidean without a box, cosine, haversine and dot".into());
        }

        // A first look is cheap. Its answer says how much a closer look may cost, and none can shorten a start-up.
        plan.rank(&searches, false);
        let was_brief = plan.is_brief();
        // Only a sample can show that the matrix kernel would leave too much unsure.
        if was_brief && plan.first().is_some_and(|first| first.multiplied.is_none()) {
            plan.choices.retain(|choice| choice.multiplied.is_none());
            return Ok(plan);
        }
        plan.look_closer(&searches)?;
        if was_brief && !plan.is_brief() {
            plan.look_closer(&searches)?;
        }
        plan.sample_coarse_filters();
        if plan.survey.coarse.is_some() {
            plan.rank(&searches, !plan.is_brief());
        }
        Ok(plan)
    }

    /// Takes as large a sample as the present first choice is worth, and ranks the choices again.
    fn look_closer(&mut self, searches: &[IndexChoice]) -> Result<()> {
        let (&Self { problem, backends, context, .. }, is_brief) = (&*self, self.is_brief());
        let is_long = problem.columns() >= SHORTENED_COLUMNS && problem.geometry.has_products();
        let seconds = self.at_stake() * if is_long { 0.25 } else { 1.0 };
        let effort =
            if is_brief { 0.0 } else { (seconds * context.pool.threads() as f64).max(BRIEF_SECONDS[0]) };
        // No index beats a card's tree at the nearest rows in so few columns, however its boxes overlap.
        let is_tree_sure = problem.query.is_nearest()
            && problem.columns() <= 3
            && self.first().is_some_and(|first| {
                first.kind == DeviceKind::Gpu && matches!(first.search, IndexChoice::Tree(_))
            });
        let survey = &mut self.survey;
        if problem.query.is_nearest() {
            let nearness = Nearness::sample(problem, effort, &*backends.host(0), context)?;
            survey.usual = nearness.usual().min(problem.query.eps);
            survey.wide = nearness.wide().min(problem.query.eps);
            // One range search to `max_distance` beats two stages, unless it is much wider.
            survey.cells = if problem.query.eps <= 1.25 * nearness.dense() {
                problem.query.eps
            } else {
                nearness.dense()
            };
            survey.sparse =
                if survey.cells < problem.query.eps { nearness.sparse_share(survey.cells) } else { 0.0 };
            let with_grid = !is_brief && searches.iter().any(|search| matches!(search, IndexChoice::Grid(_)));
            survey.crowding = with_grid.then(|| Crowding::sample(&problem.within(survey.cells)));
        }
        let rows = ((SAMPLING * effort / problem.columns() as f64) as usize)
            .min(problem.right.usable.len() / 4)
            .min(4096);
        let larger = (rows > 2 * problem.sample.rows.len()).then(|| Sample::of(problem.right, rows, 1));
        let usual =
            &Problem { sample: larger.as_ref().unwrap_or(problem.sample), ..problem.within(survey.usual) };
        let with_tree = !is_brief
            && !is_tree_sure
            && searches.iter().any(|search| matches!(search, IndexChoice::Tree(_)));
        let reach = if survey.has_clumps() { survey.wide } else { survey.usual };
        (survey.overlap, survey.survival) = rayon::join(
            || with_tree.then(|| Overlap::sample(&usual.within(reach), effort)),
            || Some(Survival::sample(usual, effort)),
        );
        self.rank(searches, !is_brief);
        Ok(())
    }

    /// The quickest choice that this machine may be able to run.
    fn first(&self) -> Option<&Choice> {
        self.choices.iter().find(|choice| choice.kind == DeviceKind::Cpu || self.backends.may_accelerate())
    }

    /// What the first choice should take once its device has started.
    fn seconds(&self) -> f64 {
        self.first().map_or(0.0, |first| first.seconds - self.rates[first.kind as usize].start)
    }

    /// The part of that which a better choice could shorten, and so what a sample is worth.
    fn at_stake(&self) -> f64 {
        let fixed = self
            .first()
            .map_or(0.0, |first| self.rates[first.kind as usize].moving(self.problem, &self.survey));
        (self.seconds() - fixed).max(self.seconds() / 4.0)
    }

    /// A grid for the nearest rows has no cells until the closer look, and so is no choice.
    fn is_brief(&self) -> bool {
        self.first().is_some()
            && self.seconds() <= BRIEF_SECONDS[usize::from(self.problem.query.is_nearest())]
    }

    /// If a range join is too brief to be worth an estimate: a guess at each left row's matches.
    pub fn guess(&self) -> Option<f64> {
        self.is_brief().then(|| 4.0 + self.survey.matches() * self.problem.met())
    }

    /// Predicts the time of every way that the options allow. The direct kernel is always among them, for a card
    /// that turns out to have no other. Products of only the leading columns are tried if it may `shorten`.
    fn rank(&mut self, searches: &[IndexChoice], shorten: bool) {
        let (problem, survey) = (self.problem, &self.survey);
        let mut choices = Vec::new();
        for kind in DeviceKind::allowed(self.backends.device) {
            let rates = &self.rates[kind as usize];
            let filters = self.filters(kind, shorten);
            for &search in searches {
                let Some(reach) = rates.reach(problem, survey, search) else { continue };
                let multiplies = match search {
                    IndexChoice::Tree(Precision::Double) => false,
                    IndexChoice::Tree(_) => rates.multiplies_in_tree || !problem.query.is_nearest(),
                    _ => true,
                };
                // Only a scan for the nearest rows has been costed with coarse filters.
                let is_open =
                    search == IndexChoice::Scan || !problem.query.is_nearest() || self.must_be_coarse();
                let suits = |filter: &Filter| multiplies && (is_open || survey.looseness(*filter).is_none());
                for multiplied in filters.iter().copied().filter(suits).map(Some).chain([None]) {
                    let seconds = rates.seconds(problem, survey, search, &reach, multiplied);
                    choices.push(Choice { kind, search, multiplied, seconds });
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
        let (problem, rates, survey) = (self.problem, &self.rates[choice.kind as usize], &self.survey);
        let mut method = match choice.search {
            IndexChoice::Scan | IndexChoice::Hashed(_) => Method::new(Structure::scan(), problem.query.eps),
            IndexChoice::Tree(precision) => Method::new(Structure::Tree(precision), problem.query.eps),
            IndexChoice::Grid(axes) => {
                let reach = problem.within(survey.cells).radius.outer;
                let (sorted, group_bits) = (self.context.tune.sortidu, problem.right.group_sizes().bits);
                let grid = Grid::new(&problem.frame.columns, reach, axes, sorted, group_bits);
                let fallback = (survey.cells < problem.query.eps)
                    .then(|| Box::new(Method::new(Structure::Tree(Precision::Single), problem.query.eps)));
                Method { fallback, ..Method::new(Structure::Grid(Box::new(grid)), survey.cells) }
            }
        };
        let usual = &problem.within(survey.usual);
        if let Some(filter) = choice.multiplied {
            let axes = self.axes.as_ref().filter(|_| filter.is_rotated);
            method.rotation =
                axes.map(|axes| Arc::new(axes.rotation(filter.columns, filter.has_bytes(), problem.frame)));
            method.product = Some(Product::new(filter, usual, method.rotation.as_deref()));
            method.looseness = survey.looseness(filter).unwrap_or(1.0);
        }
        #[cfg(test)]
        if self.context.tune.reckless {
            method.product = method.product.map(Product::reckless);
        }
        method.block_rows = rates.block(problem, choice.search, choice.multiplied.is_some()) as usize;
        method.mirrored = rates.mirrors(problem, survey, choice.search, choice.multiplied);
        method
    }
}

/// The indexes that the hints allow.
fn searches(problem: &Problem<'_>, context: Context<'_>) -> Vec<IndexChoice> {
    let most = problem.columns().min(MOST_CELL_AXES);
    let grids = (0..=most).map(IndexChoice::Grid);
    let [tree, double] = [Precision::Single, Precision::Double].map(IndexChoice::Tree);
    match (context.tune.index, context.tune.indexed_dims) {
        (index, dims) if context.tune.kernel == Some(KernelKind::Double) => {
            if dims.is_some() || index.is_some_and(|index| index != IndexKind::Tree) {
                context.recorder.warn("ignored the hints about the index: kernel=double needs a tree".into());
            }
            vec![double]
        }
        (Some(IndexKind::Scan), _) => vec![IndexChoice::Scan],
        (Some(IndexKind::Tree), _) => vec![tree],
        (_, Some(asked)) => {
            if asked > most {
                context.recorder.warn(format!("indexed-dims is limited to {most} here"));
            }
            vec![IndexChoice::Grid(asked.min(most))]
        }
        (Some(IndexKind::Grid), None) => grids.collect(),
        (index, None) => {
            if index.is_some() {
                context.recorder.warn("ignored the hint index=hashed: it serves only hamming".into());
            }
            let double = (!context.tune.fixes_method()).then_some(double);
            [IndexChoice::Scan, tree].into_iter().chain(grids).chain(double).collect()
        }
    }
}
