//! A plan that was started: enough to start it again, and to put it in words.

use std::fmt;

use super::{Choice, Method, Search};
use crate::Result;
use crate::context::Context;
use crate::cpu::CpuWorker;
use crate::gpu::{GpuWorker, Streams};
use crate::index::Structure;
use crate::prepare::Problem;
use crate::schedule::{Kept, Worker};

pub const NO_PLAN: &str = "Plan: none, because an input has no rows.\nRejected: nothing.";

#[derive(Clone, Debug)]
pub struct Outline {
    pub method: Method,
    chosen: Choice,
    /// The best of each other kind on its device, and the other device's best, each with whether it was predicted to be
    /// quicker. `None` if the choice was made earlier, for an index.
    rejected: Option<Vec<(Choice, bool)>>,
    columns: usize,
}

impl Outline {
    /// `choices` are in order of preference.
    pub fn new(method: Method, chosen: Choice, choices: &[Choice], columns: usize) -> Self {
        let kind = |choice: &Choice| {
            (choice.gpu, std::mem::discriminant(&choice.search), choice.multiplied.is_some())
        };
        let (mut rejected, mut quicker) = (Vec::<(Choice, bool)>::new(), true);
        for choice in choices {
            quicker &= kind(choice) != kind(&chosen);
            let says = |other: &Choice| {
                kind(other) == kind(choice) || other.gpu == choice.gpu && choice.gpu != chosen.gpu
            };
            if !says(&chosen) && !rejected.iter().any(|(other, _)| says(other)) {
                rejected.push((*choice, quicker));
            }
        }
        Self { method, chosen, rejected: Some(rejected), columns }
    }

    /// The same for later joins, which find the index built and are never self-joins.
    pub fn kept(self) -> Self {
        Self { rejected: None, method: Method { mirrored: false, ..self.method }, ..self }
    }

    /// A plain way to go on, should the card of an index that is kept fail.
    pub fn on_cpu(&self) -> Self {
        let chosen = Choice { gpu: false, search: Search::Tree, multiplied: None, ..self.chosen };
        Self { method: Method::new(Structure::Tree, self.method.eps), chosen, ..self.clone() }
    }

    /// The same with one index only: a grid that needs a tree as well gives way to it.
    pub fn with_one_index(&self) -> Self {
        Self { method: self.method.fallback.as_deref().unwrap_or(&self.method).clone(), ..self.clone() }
    }

    /// Puts the choice in the report.
    pub fn record(&self, context: Context<'_>) {
        let (Choice { gpu, search, multiplied, seconds }, recorder) = (self.chosen, context.recorder);
        let (name, axes) = match search {
            Search::Scan => ("scan", 0),
            Search::Grid(axes) => ("grid", axes),
            Search::Tree => ("tree", 0),
        };
        recorder.edit(|stats| stats.device = if gpu { "gpu" } else { "cpu" }.into());
        recorder.choice("index", name);
        recorder.choice("indexed-dims", axes);
        recorder.choice("kernel", if multiplied.is_some() { "matrix" } else { "direct" });
        recorder.choice("filter-dims", multiplied.unwrap_or(self.columns));
        if self.rejected.is_some() {
            recorder.choice("predicted", format!("{seconds:.4}"));
        }
        if !gpu {
            recorder.choice("simd", context.tune.simd.name());
        }
    }

    /// Indexes the right rows unless they are `kept`, on the card if there are `streams`. Returns their index too.
    pub fn start<'a>(
        &self,
        problem: Problem<'a>,
        kept: Option<&Kept>,
        streams: Option<&Streams>,
        context: Context<'a>,
    ) -> Result<(Box<dyn Worker + 'a>, Kept)> {
        let mut method = self.method.clone();
        method.fallback.take_if(|_| problem.eps <= method.eps);
        method.fallback.iter_mut().for_each(|fallback| fallback.eps = fallback.eps.min(problem.eps));
        let problem = problem.within(method.eps.min(problem.eps));
        let (kept, worker): (_, Box<dyn Worker>) = if let Some(streams) = streams {
            let worker = GpuWorker::new(problem, method, kept, streams, context)?;
            (worker.keep(), Box::new(worker))
        } else {
            let worker = CpuWorker::new(problem, method, kept, context);
            (worker.keep(), Box::new(worker))
        };
        // A cancelled build leaves a poor order.
        context.progress.check().map(|()| (worker, kept))
    }

    fn describe(&self, choice: Choice) -> String {
        let columns = |count: usize| format!("{count} column{}", if count == 1 { "" } else { "s" });
        let search = match choice.search {
            Search::Scan => "scan every pair".into(),
            Search::Grid(0) => "search a grid that is only sorted on one column".into(),
            Search::Grid(axes) => format!("search a grid over {}", columns(axes)),
            Search::Tree => "search a tree".into(),
        };
        let kernel = match choice.multiplied {
            None => "the direct kernel".into(),
            Some(width) if width < self.columns => {
                format!("the matrix kernel on the leading {}", columns(width))
            }
            Some(_) => "the matrix kernel".into(),
        };
        format!("on the {}, {search} with {kernel}", if choice.gpu { "GPU" } else { "CPU" })
    }
}

impl fmt::Display for Outline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = |choice: Choice| duration(choice.seconds);
        write!(f, "Plan: {}", self.describe(self.chosen))?;
        let Some(rejected) = &self.rejected else {
            return f.write_str(".\nRejected: nothing, because the index is built already.");
        };
        if self.method.fallback.is_some() {
            write!(f, " within {:.3e}, and a tree for rows that find too few there", self.method.eps)?;
        }
        write!(f, ", {}.\nRejected:", time(self.chosen))?;
        if rejected.is_empty() {
            f.write_str("\n  nothing: the options leave one way")?;
        }
        rejected.iter().try_for_each(|&(choice, quicker)| {
            let reason = if quicker { ", which this machine cannot do (see `nearjoin devices`)" } else { "" };
            write!(f, "\n  {}, {}{reason}", self.describe(choice), time(choice))
        })
    }
}

pub fn duration(seconds: f64) -> String {
    if seconds < 1.0 {
        format!("in about {:.1} ms", seconds * 1e3)
    } else {
        format!("in about {seconds:.1} s")
    }
}

/// A number in few digits, then a space and its metric prefix if it has one.
pub fn rounded(number: f64) -> String {
    let step = ((number.max(1.0).log10() / 3.0) as usize).min(6);
    let scaled = number / 1000f64.powi(step as i32);
    format!(
        "{scaled:.*} {}",
        usize::from(scaled < 100.0 && scaled.fract() != 0.0),
        ["", "k", "M", "G", "T", "P", "E"][step]
    )
}
