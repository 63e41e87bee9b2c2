//! `nearjoin range`.

use nearjoin::RangeJoin;
use nearjoin_io::Format;

use crate::failure::{Failure, Result};
use crate::job::{JobFlags, parse_distance};

pub const EXAMPLES: &str = "\
The result is left,right,distance: two row numbers, counted from 0, and their distance.

Examples:
  nearjoin range airports.csv --columns lat,lon --eps 0.02
  nearjoin range points.npy --eps 0.5 --count
  nearjoin range queries.fvecs base.fvecs --eps 200 -o pairs.npy
  nearjoin range model.npz:embeddings --metric cosine --eps 0.1 --explain";

/// The flags of a range join.
#[derive(clap::Args)]
pub struct Range {
    /// Largest distance that matches; never a squared distance
    #[arg(long, value_name = "E", allow_hyphen_values = true, value_parser = parse_distance)]
    eps: f64,
    /// Print only the number of pairs
    #[arg(long)]
    count: bool,
    #[command(flatten)]
    job: JobFlags,
}

impl Range {
    pub fn run(&self) -> Result<()> {
        if self.count && self.job.output.format()? != Format::Csv {
            return Err(Failure::BadInput(
                "--count writes one number as text; give -o a .txt or .csv file".into(),
            ));
        }
        self.job.run(|job, output| {
            let mut join = RangeJoin::new(job.left()?, self.eps).options(job.options());
            if let Some(right) = job.right()? {
                join = join.right(right);
            }
            job.explain(|| join.explain())?;
            if self.count {
                job.write_count(output, || join.count())
            } else {
                job.write_pairs(output, |sink| join.stream(sink))
            }
        })
    }
}
