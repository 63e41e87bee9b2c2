//! The way that was chosen for one device, and that choice in words.

use std::fmt;

use super::{Choice, DeviceKind, IndexChoice};
use crate::index::{Method, Structure};
use crate::runtime::{Context, duration};
use crate::space::{Precision, Problem};

pub const NO_PLAN: &str = "Plan: none, because an input has no rows.\nRejected: nothing.";

#[derive(Clone, Debug)]
pub struct ChosenPlan {
    pub method: Method,
    chosen: Choice,
    /// The best of each other kind on its device, and the other device's best, each with whether it was predicted to be
    /// quicker. `None` if the choice was made earlier, for an index.
    rejected: Option<Vec<(Choice, bool)>>,
    columns: usize,
    has_bits: bool,
}

impl ChosenPlan {
    /// `choices` are in order of preference.
    pub(super) fn new(method: Method, chosen: Choice, choices: &[Choice], problem: &Problem<'_>) -> Self {
        let kind = |choice: &Choice| {
            (choice.kind, std::mem::discriminant(&choice.search), choice.multiplied.is_some())
        };
        let (mut rejected, mut quicker) = (Vec::<(Choice, bool)>::new(), true);
        for choice in choices {
            quicker &= kind(choice) != kind(&chosen);
            let says = |other: &Choice| {
                kind(other) == kind(choice) || other.kind == choice.kind && choice.kind != chosen.kind
            };
            if !says(&chosen) && !rejected.iter().any(|(other, _)| says(other)) {
                rejected.push((*choice, quicker));
            }
        }
        let has_bits = problem.geometry.compares_bits();
        Self { method, chosen, rejected: Some(rejected), columns: problem.columns(), has_bits }
    }

    pub(super) fn search(&self) -> IndexChoice {
        self.chosen.search
    }

    /// The same for later joins, which find the index built and are never self-joins.
    pub fn for_reuse(self) -> Self {
        Self { rejected: None, method: Method { mirrored: false, ..self.method }, ..self }
    }

    /// A tree on the CPU, which serves any problem of so many columns.
    pub fn cpu_fallback(columns: usize) -> Self {
        let chosen = Choice {
            kind: DeviceKind::Cpu,
            search: IndexChoice::Tree(Precision::Single),
            multiplied: None,
            seconds: 0.0,
        };
        Self {
            method: Method::new(Structure::Tree(Precision::Single), f64::INFINITY),
            chosen,
            rejected: None,
            columns,
            has_bits: false,
        }
    }

    /// Puts the choice in the report.
    pub fn record(&self, context: Context<'_>) {
        let (Choice { kind, search, multiplied, seconds }, recorder) = (self.chosen, context.recorder);
        let (name, axes) = match search {
            IndexChoice::Scan => ("scan", 0),
            IndexChoice::Grid(axes) => ("grid", axes),
            IndexChoice::Tree(_) => ("tree", 0),
            IndexChoice::Hashed(_) => ("hashed", 0),
        };
        recorder.edit(|stats| stats.device = kind.to_string().to_lowercase());
        recorder.choice("index", name);
        recorder.choice("indexed-dims", axes);
        recorder.choice(
            "kernel",
            match multiplied {
                Some(_) => "matrix",
                None if self.has_bits => "bits",
                None if search == IndexChoice::Tree(Precision::Double) => "double",
                None => "direct",
            },
        );
        recorder.choice("filter-dims", multiplied.map_or(self.columns, |filter| filter.columns));
        if let Some(filter) = multiplied {
            recorder.choice("bits", if filter.has_bytes() { 8 } else { 16 });
            recorder.choice("rotate", if filter.is_rotated { "on" } else { "off" });
        }
        if self.rejected.is_some() {
            recorder.choice("predicted", format!("{seconds:.4}"));
        }
    }

    fn describe(&self, choice: Choice) -> String {
        let columns = |count: usize| format!("{count} column{}", if count == 1 { "" } else { "s" });
        let search = match choice.search {
            IndexChoice::Scan => "scan every pair".into(),
            IndexChoice::Grid(0) => "search a grid that is only sorted on one column".into(),
            IndexChoice::Grid(axes) => format!("search a grid over {}", columns(axes)),
            IndexChoice::Tree(_) => "search a tree".into(),
            IndexChoice::Hashed(1) => "search a hash table".into(),
            IndexChoice::Hashed(tables) => format!("search {tables} hash tables"),
        };
        let kernel = match choice.multiplied {
            None if choice.search == IndexChoice::Tree(Precision::Double) => {
                "the direct kernel in double precision".into()
            }
            None if self.has_bits => "the bits kernel".into(),
            None => "the direct kernel".into(),
            Some(filter) => {
                let bits = if filter.has_bytes() { " in 8 bits" } else { "" };
                match columns(filter.columns) {
                    _ if filter.is_whole(self.columns) => format!("the matrix kernel{bits}"),
                    columns if filter.is_rotated => {
                        format!("the matrix kernel on {columns} after a rotation{bits}")
                    }
                    columns => format!("the matrix kernel on the leading {columns}{bits}"),
                }
            }
        };
        format!("on the {}, {search} with {kernel}", choice.kind)
    }
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["CPU", "GPU"][*self as usize])
    }
}

impl fmt::Display for ChosenPlan {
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
