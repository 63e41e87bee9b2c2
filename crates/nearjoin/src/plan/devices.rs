//! From the ranked choices to the workers of a join: the quickest way that works on each device.

use std::sync::Arc;

use super::chosen::ChosenPlan;
use super::{Choice, DeviceKind, IndexChoice, Plan};
use crate::backend::{Backend, BuiltIndex, Quota};
use crate::options::Device;
use crate::runtime::{Context, Error, KernelKind, Result};
use crate::space::{Filter, Format, Precision, Problem};

/// A started accelerator would have sped a join up if it promised at most this part of the time.
const WORTH_STARTING: f64 = 0.7;

/// One worker's device and method, and its predicted times.
#[derive(Clone)]
pub struct DevicePlan {
    pub backend: Arc<dyn Backend>,
    pub chosen: ChosenPlan,
    /// The seconds for the whole search, with its device started, and then for each entry of the result.
    pub searching: f64,
    pub writing: f64,
    /// Its index of all right rows, if that is there already.
    pub index: Option<Arc<dyn BuiltIndex>>,
    pub second: Option<SecondPlan>,
}

/// How to go on if the counters show that a plan was wrong.
#[derive(Clone)]
pub struct SecondPlan {
    /// After a coarse filter, the fine one. After that a tree in double precision, which no shape of the input slows much.
    pub chosen: ChosenPlan,
    /// Its device has yet to be asked whether it can multiply this.
    pub multiplied: Option<Filter>,
    /// That of all left rows under the first plan: as much as both plans together were predicted to take.
    pub quota: Quota,
    pub next: Option<Box<SecondPlan>>,
}

impl Plan<'_> {
    /// The quickest comes first. The others help it or stand in for it.
    pub fn devices(&self) -> Result<Vec<DevicePlan>> {
        let Self { context: Context { tune, recorder, .. }, backends, .. } = *self;
        let start = self.rates[DeviceKind::Gpu as usize].start;
        let on_cpu = self.choices.iter().find(|choice| choice.kind == DeviceKind::Cpu);
        // Starting a device that cannot lead is worth it only beside a long join.
        let worth_starting = |beside: f64| tune.share == Some(true) || beside > 4.0 * start + 0.05;
        let is_wanted =
            on_cpu.is_none_or(|cpu| self.choices[0].kind == DeviceKind::Gpu || worth_starting(cpu.seconds));
        let once_started =
            |choice: &Choice| choice.seconds - start + self.rates[choice.kind as usize].restart;
        let on_gpu = self.choices.iter().find(|choice| choice.kind == DeviceKind::Gpu);
        if !is_wanted
            && on_cpu.zip(on_gpu).is_some_and(|(cpu, gpu)| once_started(gpu) < WORTH_STARTING * cpu.seconds)
        {
            backends.forgo();
        }
        backends.warn_if_alone(recorder);
        let (mut plans, mut ranking) = (Vec::<DevicePlan>::new(), self.choices.clone());
        for backend in backends.accelerators.iter().filter(|_| is_wanted && backends.device != Device::Cpu) {
            let outcome = match plans.first() {
                Some(first) if tune.fault.is_none() && !worth_starting(first.searching) => backend.check(),
                _ => self.on_accelerator(backend.clone()).map(|(plan, choices)| {
                    plans.push(plan);
                    ranking = choices;
                }),
            };
            outcome.or_else(|error| backends.tolerate(error, recorder))?;
        }
        if let Some(&choice) = on_cpu {
            let place = if ranking[0].kind == DeviceKind::Gpu { plans.len() } else { 0 };
            plans.splice(
                place..place,
                (0..tune.cpu_workers).map(|number| self.on(backends.host(number), choice, &ranking)),
            );
        }
        Ok(plans)
    }

    /// Returns the choices too, as they rank with this device.
    fn on_accelerator(&self, backend: Arc<dyn Backend>) -> Result<(DevicePlan, Vec<Choice>)> {
        let (context, start) = (self.context, self.rates[DeviceKind::Gpu as usize].start);
        let in_blocks = self.cost_of_blocks(context.recorder.time("start", || backend.available(context))?);
        let (mut choices, slowness) = (self.choices.clone(), backend.slowness(context));
        let is_own = |choice: &Choice| choice.kind == DeviceKind::Gpu;
        for choice in choices.iter_mut().filter(|choice| is_own(choice)) {
            let seconds = (choice.seconds - start) * slowness;
            // A rotated copy takes room from the blocks, and each batch is rotated again for each of those.
            let factor = if choice.multiplied.is_some_and(|filter| filter.is_rotated) { 8.0 } else { 2.0 };
            choice.seconds = start + in_blocks.map_or(seconds, |on_host| factor * seconds + on_host);
        }
        self.sort(&mut choices);
        let (mut multiplies, mut chosen) = (true, None);
        for &choice in choices.iter().filter(|choice| is_own(choice)) {
            // A scan of bits needs what one of bytes does.
            let scans_bits = choice.search == IndexChoice::Scan && self.problem.geometry.compares_bits();
            let bytes =
                Filter { format: Format::Byte(1), columns: 8 * self.problem.columns(), is_rotated: false };
            let multiplied = choice.multiplied.or(scans_bits.then_some(bytes));
            if let Some(filter) = multiplied {
                multiplies = multiplies && backend.can_multiply(filter, context)?;
            }
            if multiplies || multiplied.is_none() {
                chosen = Some(choice);
                break;
            }
        }
        let chosen = chosen.ok_or_else(|| {
            Error::NoGpu(
                "this metric needs the tensor cores of compute capability 8.0 or later; use the CPU".into(),
            )
        })?;
        let wants_matrix =
            context.tune.kernel == Some(KernelKind::Matrix) && self.problem.geometry.has_products();
        if wants_matrix && chosen.multiplied.is_none() && self.backends.device == Device::Gpu {
            let search = if multiplies { " in a tree search for the nearest rows" } else { "" };
            context.recorder.warn(format!("this GPU cannot run the matrix kernel{search}"));
        }
        let plan = self.on(backend, chosen, &choices);
        choices.retain(|choice| multiplies || !is_own(choice) || choice.multiplied.is_none());
        Ok((plan, choices))
    }

    /// If the inputs seem too large for so much memory: the seconds that the host would spend on cutting them and merging the
    /// result.
    fn cost_of_blocks(&self, available: u64) -> Option<f64> {
        let (Problem { left, right, .. }, rates) = (self.problem, &self.rates[DeviceKind::Gpu as usize]);
        let pairs = rates.writing(self.problem, &self.survey) / rates.output
            + (left.rows * self.problem.sought()) as f64;
        (2 * right.size() + 48 * right.rows as u64 > available)
            .then(|| (left.rows as f64 * 0.4e-6 + pairs * 0.03e-6) / self.context.pool.threads() as f64)
    }

    pub(super) fn on(&self, backend: Arc<dyn Backend>, choice: Choice, ranking: &[Choice]) -> DevicePlan {
        let rates = &self.rates[choice.kind as usize];
        let slowness = backend.slowness(self.context);
        let output = rates.writing(self.problem, &self.survey) * slowness;
        DevicePlan {
            backend,
            second: self.after(choice, ranking, slowness),
            chosen: ChosenPlan::new(self.method(choice), choice, ranking, self.problem),
            searching: (choice.seconds - rates.start - output).max(1e-6),
            writing: rates.output / 2.0,
            index: None,
        }
    }

    /// What to do if a choice proves wrong.
    fn after(&self, choice: Choice, ranking: &[Choice], slowness: f64) -> Option<SecondPlan> {
        let (rates, columns, double) =
            (&self.rates[choice.kind as usize], self.problem.columns(), IndexChoice::Tree(Precision::Double));
        let is_coarse =
            |choice: &Choice| choice.multiplied.is_some_and(|filter| filter.has_bytes() || filter.is_rotated);
        let is_fine = |other: &Choice| {
            !is_coarse(other) && other.multiplied.is_some_and(|filter| filter.is_whole(columns))
        };
        let may_follow = |other: &&Choice| {
            other.kind == choice.kind
                && (other.search == double
                    || is_coarse(&choice) && is_fine(other) && !self.context.tune.fixes_method())
        };
        let &second = ranking.iter().find(may_follow).filter(|_| choice.search != double)?;
        let seconds = (choice.seconds + second.seconds - 2.0 * rates.start) / slowness;
        Some(SecondPlan {
            chosen: ChosenPlan::new(self.method(second), second, &[], self.problem),
            quota: rates.quota(self.problem, &self.survey, choice.search, choice.multiplied, seconds),
            multiplied: second.multiplied,
            next: self.after(second, ranking, slowness).map(Box::new),
        })
    }
}
