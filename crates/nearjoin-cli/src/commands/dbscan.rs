//! `nearjoin dbscan`.

use std::sync::Arc;

use arrow_array::{BooleanArray, Int32Array};
use indicatif::HumanCount;

use crate::failure::Result;
use crate::verdicts::{Case, Form, Lines, NeighbourFlags, Outcome, VerdictFlags, parse_min_samples};

pub const EXAMPLES: &str = "\
The result is row,label,core, with the labels that scikit-learn gives: clusters count from 0, and noise is -1.
--select puts columns of the input in place of the row number.

Examples:
  nearjoin dbscan airports.csv --metric haversine --eps 50km --min-samples 4 --select name
  nearjoin dbscan scan.npy --eps 3 --min-samples 8 -o labels.parquet
  nearjoin dbscan particles.csv --columns x,y,z --box 100 --eps 0.2 --min-samples 1";

/// The flags of DBSCAN.
#[derive(clap::Args)]
#[command(
    mut_arg("right", |file| file.hide(true)),
    mut_arg("right_columns", |columns| columns.hide(true)),
    mut_arg("by", |by| by.help("Cluster the rows that are equal in these columns apart from the others")),
    mut_arg("right_by", |by| by.hide(true))
)]
pub struct Dbscan {
    /// Fewest rows within E of a core row, itself included; 1 gives the connected groups
    #[arg(long, value_name = "M", allow_hyphen_values = true, value_parser = parse_min_samples)]
    min_samples: usize,
    /// Column with a weight for each row; the weights within E of a core row then add up to at least M
    #[arg(long, value_name = "COL")]
    sample_weight: Option<String>,
    #[command(flatten)]
    neighbours: NeighbourFlags,
    #[command(flatten)]
    flags: VerdictFlags,
}

impl Dbscan {
    pub fn run(&self) -> Result<()> {
        self.flags.check_single("dbscan")?;
        let fields = nearjoin_table::cluster_fields();
        let form = Form { sample_weight: self.sample_weight.as_deref(), ..self.neighbours.form(&fields) };
        self.flags.run(form, |Case { points, keys, weights, eps, options, .. }| {
            let dbscan = nearjoin::Dbscan::new(points, eps, self.min_samples).options(options);
            let dbscan = weights.into_iter().fold(dbscan, nearjoin::Dbscan::sample_weight);
            let found = keys.iter().fold(dbscan, |dbscan, [keys, _]| dbscan.by(keys)).clusters()?;
            let core = found.core.iter().filter(|&&core| core).count();
            let noise = found.labels.iter().filter(|&&label| label < 0).count();
            let [clusters, core, border, noise] = [found.count, core, points.rows() - core - noise, noise]
                .map(|count| HumanCount(count as u64));
            let plural = if found.count == 1 { "" } else { "s" };
            Ok(Outcome {
                lines: Lines::Verdicts(vec![
                    Arc::new(Int32Array::from(found.labels)),
                    Arc::new(BooleanArray::from(found.core)),
                ]),
                summary: format!(
                    "{clusters} cluster{plural}; rows: {core} core, {border} border, {noise} noise"
                ),
                stats: found.stats,
            })
        })
    }
}
