//! `nearjoin histogram`.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, Int64Array, RecordBatch};
use nearjoin::RangeHistogram;
use nearjoin_table::Further;

use crate::failure::Result;
use crate::job::{Answer, JobFlags};
use crate::space::{Limit, parse_limit};

pub const EXAMPLES: &str = "\
The result is low,high,count: the pairs with low < distance <= high. Weights add the sum of their products.
One file counts each pair once. Equal rows count only if the first edge is below 0.

Examples:
  nearjoin histogram points.npy --bins 0,0.1,0.2,0.5
  nearjoin histogram stars.parquet gaia.parquet --metric haversine --unit arcsec --bins 0,1,2,5,10
  nearjoin histogram particles.csv --columns x,y,z --box 100 --bins 0,1,2,4,8 -o pairs.parquet";

/// The flags of a histogram.
#[derive(clap::Args)]
#[command(
    mut_arg("select", |flag| flag.hide(true)),
    mut_arg("how", |flag| flag.hide(true)),
    mut_arg("unordered", |flag| flag.hide(true)),
    mut_arg("output", |flag| flag.help(crate::output::TABLE_HELP))
)]
pub struct Histogram {
    /// Edges of the bins, ascending, such as 0,1,2 for two bins
    #[arg(long, value_name = "E,E[,E...]", value_delimiter = ',', allow_hyphen_values = true, value_parser = parse_limit, required = true)]
    bins: Vec<Limit>,
    /// Column of LEFT with a weight for each row
    #[arg(long, value_name = "COL")]
    weights: Option<String>,
    /// The same of RIGHT [default: 1]
    #[arg(long, value_name = "COL", requires = "right")]
    right_weights: Option<String>,
    #[command(flatten)]
    job: JobFlags,
}

impl Histogram {
    pub fn run(&self) -> Result<()> {
        let further = Further {
            weights: [self.weights.as_deref(), self.right_weights.as_deref()],
            ..Further::default()
        };
        self.job.run(&self.bins, further, Answer::Table("histogram"), |job, output| {
            let edges = self.bins.iter().map(|&edge| self.job.space.measure(Some(edge), job.inputs.unit));
            let (edges, [own, others]) = (edges.collect::<Result<Vec<_>>>()?, &job.inputs.further.weights);
            let mut join = RangeHistogram::new(job.left()?, &edges)
                .conditions(job.keys()?, job.conditions()?)
                .options(job.options());
            if let Some(right) = job.right()? {
                join = join.right(right);
            }
            if let Some(weights) = own {
                join = join.weights(weights.column()?);
            }
            if let Some(weights) = others {
                join = join.right_weights(weights.column()?);
            }
            job.explain(|| join.explain())?;
            let found = job.reduce(|| join.histogram())?;
            let floats = |values: &[f64]| Arc::new(Float64Array::from(values.to_vec())) as ArrayRef;
            let counts =
                Arc::new(Int64Array::from_iter_values(found.counts.iter().map(|&count| count as i64)));
            let columns = [
                ("low", floats(&edges[..edges.len() - 1])),
                ("high", floats(&edges[1..])),
                ("count", counts),
            ];
            let table = RecordBatch::try_from_iter(
                columns.into_iter().chain(found.sums.map(|sums| ("sum", floats(&sums)))),
            );
            Ok((job.write_table(output, &table.map_err(nearjoin_table::Error::from)?)?, found.stats))
        })
    }
}
