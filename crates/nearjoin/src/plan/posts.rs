//! From the ranked choices to the workers of a join: the quickest way that works on each device.

use nearjoin_cuda::Allowance;

use super::{Choice, Outline, Plan};
use crate::gpu::GpuWorker;
use crate::prepare::Problem;
use crate::tune::KernelKind;
use crate::{Device, Error, Result};

/// One worker's device and method, and its predicted times.
#[derive(Clone)]
pub struct Post {
    /// `cpu`, `gpu0` and so on.
    pub name: String,
    pub outline: Outline,
    /// `None` on the CPU.
    pub card: Option<Allowance>,
    /// The seconds for the whole search, with its card started, and then for each entry of the result.
    pub searching: f64,
    pub writing: f64,
    /// Its index of all right rows, if that is there already.
    pub kept: Option<crate::schedule::Kept>,
}

impl Plan<'_> {
    /// The quickest comes first. The others help it or stand in for it.
    pub fn posts(&self) -> Result<Vec<Post>> {
        let (context, start) = (self.context, self.machines[1].start);
        let forced = context.tune.share == Some(true);
        let first = |gpu: bool| self.choices.iter().find(|choice| choice.gpu == gpu);
        // Starting a card that cannot lead is worth it only beside a long join.
        let worth_starting = |beside: f64| forced || beside > 4.0 * start + 0.05;
        let wants_gpu = first(false).is_none_or(|cpu| self.choices[0].gpu || worth_starting(cpu.seconds));
        if self.device == Device::Hybrid
            && let Err(error) = nearjoin_cuda::cards()
        {
            context.recorder.warn(format!("running on the CPU: {}", Error::from(error)));
        }
        let (mut posts, mut ranking) = (Vec::<Post>::new(), self.choices.clone());
        for seat in (0..context.cards.seats()).filter(|_| wants_gpu && self.device != Device::Cpu) {
            if posts
                .first()
                .is_some_and(|first| context.tune.fault.is_none() && !worth_starting(first.searching))
            {
                context.cards.check(seat).or_else(|error| self.tolerate(error))?;
                continue;
            }
            match self.on_card(seat) {
                Ok((post, choices)) => {
                    posts.push(post);
                    ranking = choices;
                }
                Err(error) => self.tolerate(error)?,
            }
        }
        if let Some(&choice) = first(false) {
            let place = if ranking[0].gpu { posts.len() } else { 0 };
            let name = |worker| if worker == 0 { "cpu".into() } else { format!("cpu{worker}") };
            posts.splice(
                place..place,
                (0..context.tune.cpu_workers).map(|worker| self.post(name(worker), choice, &ranking, None)),
            );
        }
        Ok(posts)
    }

    /// Goes on without a card, unless one was demanded. Having no card at all is not worth a warning.
    fn tolerate(&self, error: Error) -> Result<()> {
        if self.device == Device::Gpu {
            return Err(error);
        }
        if nearjoin_cuda::cards().is_ok() {
            self.context.recorder.warn(format!("running on the CPU: {error}"));
        }
        Ok(())
    }

    /// Returns the choices too, as they rank with this card.
    fn on_card(&self, seat: usize) -> Result<(Post, Vec<Choice>)> {
        let (context, recorder, start) = (self.context, self.context.recorder, self.machines[1].start);
        let card = recorder.time("start", || context.cards.open(seat))?;
        let share = context.tune.gpu_share.max(1.0 / f64::from(card.card().info.multiprocessors));
        let (mut choices, slowness) = (self.choices.clone(), context.cards.slowness(seat) / share);
        let in_blocks = self.cost_of_blocks(&card)?;
        for choice in choices.iter_mut().filter(|choice| choice.gpu) {
            let seconds = (choice.seconds - start) * slowness;
            choice.seconds = start + in_blocks.map_or(seconds, |on_host| 3.0 * seconds + on_host);
        }
        self.sort(&mut choices);
        let (mut tensor_cores, mut chosen) = (true, None);
        for &choice in choices.iter().filter(|choice| choice.gpu) {
            if let Some(width) = choice.multiplied {
                tensor_cores = tensor_cores && GpuWorker::can_multiply(&card, width, context)?;
            }
            if tensor_cores || choice.multiplied.is_none() {
                chosen = Some(choice);
                break;
            }
        }
        let chosen = chosen.ok_or_else(|| Error::NoGpu("no kernel suits this card".into()))?;
        let wants_matrix =
            context.tune.kernel == Some(KernelKind::Matrix) && self.problem.geometry.has_products();
        if wants_matrix && chosen.multiplied.is_none() && self.device == Device::Gpu {
            let search = if tensor_cores { " in a tree search for the nearest rows" } else { "" };
            recorder.warn(format!("this GPU cannot run the matrix kernel{search}"));
        }
        let post = self.post(context.cards.name(seat), chosen, &choices, Some((card, slowness)));
        choices.retain(|choice| tensor_cores || !choice.gpu || choice.multiplied.is_none());
        Ok((post, choices))
    }

    /// If the inputs seem too large for a card: the seconds that the host would spend on cutting them and merging the result.
    fn cost_of_blocks(&self, card: &Allowance) -> Result<Option<f64>> {
        let (Problem { left, right, .. }, gpu) = (self.problem, &self.machines[1]);
        let fits = 2 * right.size() + 48 * right.rows as u64 <= card.available()? as u64;
        let pairs =
            gpu.writing(self.problem, &self.survey) / gpu.output + (left.rows * self.problem.sought()) as f64;
        Ok((!fits)
            .then(|| (left.rows as f64 * 2.4e-6 + pairs * 0.25e-6) / self.context.pool.threads() as f64))
    }

    fn post(&self, name: String, choice: Choice, ranking: &[Choice], card: Option<(Allowance, f64)>) -> Post {
        let (machine, slowness) =
            (&self.machines[usize::from(choice.gpu)], card.as_ref().map_or(1.0, |card| card.1));
        let output = machine.writing(self.problem, &self.survey) * slowness;
        Post {
            name,
            outline: Outline::new(self.method(choice), choice, ranking, self.problem.columns()),
            card: card.map(|card| card.0),
            searching: (choice.seconds - machine.start - output).max(1e-6),
            writing: machine.output / 2.0,
            kept: None,
        }
    }
}
