//! An estimate as text: the table, a small chart and the samples behind them.

use std::fmt;

use super::axis::{Axis, count, mean, number, to_digits};
use super::forecasts::Forecasts;
use super::level::Shape;
use crate::runtime::rounded;

pub const NO_PAIRS: &str = "There are no two rows to pair.";
/// The chart's size in characters.
const WIDTH: usize = 56;
const HEIGHT: usize = 8;
const EIGHTHS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

impl Forecasts {
    /// Says in a few lines which samples were joined.
    pub fn explain(&self) -> String {
        let lines = self.levels.iter().map(|level| {
            let (radius, pairs) = (number(to_digits(level.radius, 3)), count(level.last().hits));
            format!("\n  {} within {radius}: {pairs} pairs", level.sample)
        });
        format!("Samples of {}:{}", self.whole, lines.collect::<String>())
    }

    /// A name with the unit of distance, if there is one.
    pub(super) fn with_unit(&self, name: &str) -> String {
        self.unit.map_or(name.into(), |unit| format!("{name} ({unit})"))
    }

    fn write_table(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let header = [&self.with_unit("eps"), "neighbours", "pairs", "range", "in memory"].map(String::from);
        let rows = self.table.iter().map(|row| {
            let about = |pairs: u64| rounded(pairs as f64).trim_end().to_owned();
            let (pairs, range) = if row.low == row.high {
                (count(row.pairs), "exact".into())
            } else {
                (about(row.pairs), format!("{} to {}", about(row.low), about(row.high)))
            };
            [number(row.eps), mean(row.neighbors), pairs, range, rounded(row.bytes as f64) + "B"]
        });
        let lines: Vec<_> = [header].into_iter().chain(rows).collect();
        for line in &lines {
            for (column, cell) in line.iter().enumerate() {
                let width = lines.iter().map(|line| line[column].len()).max().unwrap_or(0);
                write!(f, "{cell:>0$}", width + if column == 0 { 0 } else { 3 })?;
            }
            writeln!(f)?;
        }
        Ok(())
    }

    fn write_chart(&self, [x, y]: [Axis; 2], f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let heights: [usize; WIDTH] = std::array::from_fn(|column| {
            let neighbors = self.read(x.value(column as f64 / (WIDTH - 1) as f64)).neighbors;
            (y.place(neighbors) * (8 * HEIGHT) as f64).round() as usize
        });
        let mut labels = vec![String::new(); HEIGHT];
        for tick in y.ticks() {
            labels[((y.place(tick) * HEIGHT as f64) as usize).min(HEIGHT - 1)] = mean(tick);
        }
        writeln!(f, "\nneighbours")?;
        for (line, label) in labels.iter().enumerate().rev() {
            let bars =
                String::from_iter(heights.map(|height| EIGHTHS[height.saturating_sub(8 * line).min(8)]));
            writeln!(f, "{label:>10} {}{}", if label.is_empty() { '│' } else { '┤' }, bars.trim_end())?;
        }
        let (mut rule, mut labels) = (['─'; WIDTH], String::new());
        for tick in x.ticks() {
            let column = (x.place(tick) * (WIDTH - 1) as f64).round() as usize;
            if labels.is_empty() || labels.len() < column {
                rule[column] = '┬';
                labels = format!("{labels:column$}{}", number(tick));
            }
        }
        write!(f, "{:10} └{}\n{:>10}  {labels}", "", String::from_iter(rule), self.with_unit("eps"))
    }
}

impl fmt::Display for Forecasts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(axes) = Axis::of(self) else { return f.write_str(NO_PAIRS) };
        self.write_table(f)?;
        self.write_chart(axes, f)?;
        let Some((neighbors, eps)) = self.asked else { return Ok(()) };
        let unit = self.unit.map(|unit| unit.to_string()).unwrap_or_default();
        write!(f, "\n\nFor a mean of {neighbors} neighbours, eps is {}{unit}.", number(eps))
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let against = self.right.map(|right| format!(" × {}", count(right as u64))).unwrap_or_default();
        write!(f, "{}{against} rows", count(self.left as u64))
    }
}
