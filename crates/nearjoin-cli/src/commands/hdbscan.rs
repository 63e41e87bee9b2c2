//! `nearjoin hdbscan`.

use std::num::NonZeroUsize;

use std::sync::Arc;

use arrow_array::{Float64Array, Int32Array};
use indicatif::HumanCount;
use nearjoin::ClusterSelection;
use nearjoin_io::counted;

use crate::failure::Result;
use crate::space::{Limit, parse_limit};
use crate::verdicts::{Case, Form, Lines, Outcome, VerdictFlags, parse_min_samples};

pub const EXAMPLES: &str = "\
The result is row,label,probability, with scikit-learn's definitions. Clusters count from 0 by their first rows, and noise is -1.
--select puts columns of the input in place of the row number.

Examples:
  nearjoin hdbscan airports.csv --metric haversine --min-cluster-size 4 --select name
  nearjoin hdbscan scan.npy --min-cluster-size 20 --min-samples 5 -o labels.parquet";

/// The flags of HDBSCAN.
#[derive(clap::Args)]
#[command(mut_arg("right", |file| file.hide(true)), mut_arg("right_columns", |columns| columns.hide(true)))]
pub struct Hdbscan {
    /// Fewest rows that make a cluster
    #[arg(long, value_name = "N", default_value = "5", value_parser = clap::value_parser!(u32).range(2..))]
    min_cluster_size: u32,
    /// A row's density comes from the distance to so many rows, itself included [default: as --min-cluster-size]
    #[arg(long, value_name = "M", allow_hyphen_values = true, value_parser = parse_min_samples)]
    min_samples: Option<usize>,
    /// Under eom, a cluster with more rows gives way to its parts
    #[arg(long, value_name = "N")]
    max_cluster_size: Option<NonZeroUsize>,
    /// eom for the clusters that last longest, or leaf for the smallest
    #[arg(long, value_name = "METHOD", default_value = "eom")]
    cluster_selection_method: ClusterSelection,
    /// Merge clusters that split at a smaller distance than this
    #[arg(long, value_name = "E", allow_hyphen_values = true, value_parser = parse_limit, default_value = "0")]
    cluster_selection_epsilon: Limit,
    /// Allow one cluster that all others are parts of
    #[arg(long)]
    allow_single_cluster: bool,
    #[command(flatten)]
    flags: VerdictFlags,
}

impl Hdbscan {
    pub fn run(&self) -> Result<()> {
        self.flags.check_single("hdbscan")?;
        let (fields, size) = (nearjoin_table::membership_fields(), self.min_cluster_size as usize);
        let min_samples = self.min_samples.unwrap_or(size);
        let form = Form {
            limit: Some(self.cluster_selection_epsilon),
            ..Form::new(Some(&fields), Some(min_samples))
        };
        self.flags.run(form, |Case { points, eps, options, .. }| {
            let found = nearjoin::Hdbscan::new(points)
                .min_cluster_size(size)
                .min_samples(min_samples)
                .max_cluster_size(self.max_cluster_size.map_or(usize::MAX, NonZeroUsize::get))
                .cluster_selection_method(self.cluster_selection_method)
                .cluster_selection_epsilon(eps)
                .allow_single_cluster(self.allow_single_cluster)
                .options(options)
                .clusters()?;
            let noise = found.labels.iter().filter(|&&label| label < 0).count();
            let [inside, noise] = [points.rows() - noise, noise].map(|count| HumanCount(count as u64));
            Ok(Outcome {
                summary: format!(
                    "{}; rows: {inside} in those, {noise} noise",
                    counted(found.count, "cluster")
                ),
                lines: Lines::Verdicts(vec![
                    Arc::new(Int32Array::from(found.labels)),
                    Arc::new(Float64Array::from(found.probabilities)),
                ]),
                stats: found.stats,
            })
        })
    }
}
