//! `nearjoin dedup`.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Float64Array, Int32Array};
use indicatif::HumanCount;
use nearjoin::Verdicts;

use crate::failure::Result;
use crate::verdicts::{Case, Form, Lines, NeighbourFlags, Outcome, VerdictFlags};

pub const EXAMPLES: &str = "\
A row is kept unless an earlier kept row is within E. The result is row,keep,duplicate_of, which is the first such row;
--against adds the nearest row of that file within E. --select puts columns of the input in place of the row number.

Examples:
  nearjoin dedup places.csv --metric haversine --eps 50m --prefer visits --select row,name
  nearjoin dedup places.csv --metric haversine --eps 50m --survivors -o clean.parquet
  nearjoin dedup train.npy --metric cosine --eps 0.05 --against test.npy --survivors -o clean.npy";

/// The flags of deduplication.
#[derive(clap::Args)]
#[command(
    mut_arg("right", |file| file.long("against").value_name("OTHER").help("First drop every row within E of a row of this file, such as a test set")),
    mut_arg("right_columns", |columns| columns.help("Coordinate columns of OTHER [default: as --columns]")),
    mut_arg("by", |by| by.help("Compare only rows that are equal in these columns")),
    mut_arg("right_by", |by| by.help("The same columns of OTHER [default: as --by]"))
)]
pub struct Dedup {
    /// Walk from the largest value in this column down; ties go by row, and nulls come last [default: in the order of the rows]
    #[arg(long, value_name = "COL")]
    prefer: Option<String>,
    /// Write only the kept rows, with all their columns or those of --select, and no verdicts; -o may then be a .npy file
    #[arg(long)]
    survivors: bool,
    /// Add the distance to duplicate_of, and against_distance to the row of OTHER
    #[arg(long, conflicts_with = "survivors")]
    distances: bool,
    #[command(flatten)]
    neighbours: NeighbourFlags,
    #[command(flatten)]
    flags: VerdictFlags,
}

impl Dedup {
    pub fn run(&self) -> Result<()> {
        let verdicts = nearjoin_table::verdict_fields(!self.flags.input.is_self_join(), self.distances);
        let form = Form {
            prefer: self.prefer.as_deref(),
            ..self.neighbours.form(if self.survivors { &[] } else { &verdicts })
        };
        self.flags.run(form, |Case { points, against, prefer, keys, eps, options, .. }| {
            let dedup = nearjoin::Dedup::new(points, eps).options(options);
            let dedup = against.into_iter().fold(dedup, nearjoin::Dedup::against);
            let dedup = keys.iter().fold(dedup, |dedup, [own, others]| dedup.by(own, others));
            let found = prefer.into_iter().fold(dedup, nearjoin::Dedup::prefer).verdicts()?;
            let others = against.map_or(0, |others| others.rows());
            let summary = summarise(&found, others);
            let Verdicts { keep, duplicate_of, distance, against, against_distance, stats, .. } = found;
            if self.survivors {
                return Ok(Outcome { lines: Lines::Only(keep), summary, stats });
            }
            let mut cells = vec![Arc::new(BooleanArray::from(keep)), rows(duplicate_of, points.rows())];
            cells.extend(against.map(|nearest| rows(nearest, others)));
            for (place, distances) in
                [distance].into_iter().chain(against_distance).enumerate().filter(|_| self.distances)
            {
                cells.push(Arc::new(Float64Array::new(distances.into(), cells[1 + place].nulls().cloned())));
            }
            Ok(Outcome { lines: Lines::Verdicts(cells), summary, stats })
        })
    }
}

/// Row numbers, with null for the one that stands for none.
fn rows(rows: Vec<u32>, absent: usize) -> ArrayRef {
    Arc::new(
        rows.into_iter().map(|row| (row as usize != absent).then_some(row as i32)).collect::<Int32Array>(),
    )
}

fn summarise(Verdicts { keep, duplicate_of, against, .. }: &Verdicts, others: usize) -> String {
    let count = |count: usize| HumanCount(count as u64);
    let present = |rows: &[u32], absent| count(rows.iter().filter(|&&row| row as usize != absent).count());
    format!(
        "kept {} of {} rows; dropped {} near a kept row{}",
        count(keep.iter().filter(|&&keep| keep).count()),
        count(keep.len()),
        present(duplicate_of, keep.len()),
        against
            .as_ref()
            .map(|rows| format!(" and {} near the other set", present(rows, others)))
            .unwrap_or_default()
    )
}
