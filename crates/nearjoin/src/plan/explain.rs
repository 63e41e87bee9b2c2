//! A plan in words.

use super::{Choice, Plan, Search};

impl Plan<'_> {
    /// Describes the choice that was started, the best of each other kind on its device, the other device's best,
    /// and the size of the result.
    pub fn explain(&self, chosen: Choice, pairs: f64, bytes: u64) -> String {
        let kind = |choice: &Choice| {
            (choice.gpu, std::mem::discriminant(&choice.search), choice.multiplied.is_some())
        };
        let mut lines = vec![format!("Plan: {}.", self.describe(chosen)), "Rejected:".into()];
        let mut seen = vec![kind(&chosen)];
        let mut quicker = true;
        for choice in &self.choices {
            quicker &= kind(choice) != kind(&chosen);
            // One line says enough of the other device.
            let said = |seen: &(bool, _, _)| {
                *seen == kind(choice) || seen.0 == choice.gpu && choice.gpu != chosen.gpu
            };
            if seen.iter().any(said) {
                continue;
            }
            seen.push(kind(choice));
            let reason = if quicker { ", which this machine cannot do (see `nearjoin devices`)" } else { "" };
            lines.push(format!("  {}{reason}", self.describe(*choice)));
        }
        if seen.len() == 1 {
            lines.push("  nothing: the options leave one way".into());
        }
        let each = pairs * if self.problem.is_self_join() { 2.0 } else { 1.0 }
            / self.problem.left.usable.len().max(1) as f64;
        lines.push(format!(
            "Estimated result: about {} pairs, or {} neighbours for each left row; {}B in memory.",
            rounded(pairs).trim_end(),
            rounded(each).trim_end(),
            rounded(bytes as f64),
        ));
        lines.join("\n")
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
            Some(width) if width < self.problem.columns() => {
                format!("the matrix kernel on the leading {}", columns(width))
            }
            Some(_) => "the matrix kernel".into(),
        };
        let device = if choice.gpu { "GPU" } else { "CPU" };
        let time = if choice.seconds < 1.0 {
            format!("{:.1} ms", choice.seconds * 1e3)
        } else {
            format!("{:.1} s", choice.seconds)
        };
        format!("on the {device}, {search} with {kernel}, in about {time}")
    }
}

/// A number in few digits, then a space and its metric prefix if it has one.
fn rounded(number: f64) -> String {
    let step = ((number.max(1.0).log10() / 3.0) as usize).min(6);
    let scaled = number / 1000f64.powi(step as i32);
    format!("{scaled:.*} {}", usize::from(scaled < 100.0), ["", "k", "M", "G", "T", "P", "E"][step])
}
