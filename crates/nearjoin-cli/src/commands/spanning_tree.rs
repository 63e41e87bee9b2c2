//! `nearjoin spanning-tree`.

use nearjoin::Pairs;
use nearjoin_io::counted;

use crate::failure::Result;
use crate::verdicts::{Case, Form, Lines, Outcome, VerdictFlags, parse_min_samples};

pub const EXAMPLES: &str = "\
The result is left,right,distance: the edges of the minimum spanning tree, lightest first. A tie goes to the lower rows.

Examples:
  nearjoin spanning-tree airports.csv --metric haversine --select name,name_right
  nearjoin spanning-tree scan.npy --min-samples 5 -o tree.parquet";

/// The flags of a spanning tree.
#[derive(clap::Args)]
#[command(mut_arg("right", |file| file.hide(true)), mut_arg("right_columns", |columns| columns.hide(true)), mut_arg("select", |flag| flag.help("Columns to write before the distance, such as name,name_right; none gives row numbers [default: none]")))]
pub struct SpanningTree {
    /// No edge of a row is lighter than its distance to so many rows, itself included
    #[arg(long, value_name = "M", default_value = "1", allow_hyphen_values = true, value_parser = parse_min_samples)]
    min_samples: usize,
    #[command(flatten)]
    flags: VerdictFlags,
}

impl SpanningTree {
    pub fn run(&self) -> Result<()> {
        self.flags.check_single("spanning-tree")?;
        self.flags.run(Form::new(None, Some(self.min_samples)), |Case { points, options, .. }| {
            let tree = nearjoin::SpanningTree::new(points).min_samples(self.min_samples).options(options);
            let Pairs { left, right, distance, stats, .. } = tree.edges()?;
            Ok(Outcome {
                summary: counted(left.len(), "edge"),
                lines: Lines::Pairs([left, right], distance.unwrap_or_default()),
                stats,
            })
        })
    }
}
