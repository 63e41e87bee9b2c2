//! `nearjoin match`.

use nearjoin::{Conditions, Keep};

use crate::conditions::RadiusFlags;
use crate::failure::Result;
use crate::job::{Answer, JobFlags};
use crate::shard::ShardFlag;

pub const EXAMPLES: &str = "\
The result is left,right,distance, with at most one line for each left row. Rows count from 0, and a tie goes to the lower row.
--select puts columns of the inputs in place of the row numbers.

Examples:
  nearjoin match airports.csv cities.csv --metric haversine --eps 20km --how left --select name,name_right
  nearjoin match stars.parquet gaia.parquet --metric haversine --eps 2arcsec --keep one-to-one --select all
  nearjoin match queries.fvecs base.fvecs --eps inf --keep mutual";

/// The flags of a match.
#[derive(clap::Args)]
#[command(mut_arg("right", |file| file.required(true).help("Points to choose from")))]
pub struct Match {
    #[command(flatten)]
    radius: RadiusFlags,
    /// nearest for each left row's nearest; mutual for rows that are each other's nearest; one-to-one to take the closest pairs first, and each row once
    #[arg(long, value_name = "RULE", default_value = "nearest")]
    keep: Keep,
    #[command(flatten)]
    shard: ShardFlag,
    #[command(flatten)]
    job: JobFlags,
}

impl Match {
    pub fn run(&self) -> Result<()> {
        self.job.run(&self.radius.limits(), self.radius.further(), Answer::Pairs, |job, output| {
            let (eps, radii) = self.radius.settle(&self.job.space, &job.inputs)?;
            let mut join =
                nearjoin::Match::new(job.left()?, job.right()?.expect("the parser asks for it"), eps)
                    .keep(self.keep)
                    .conditions(job.keys()?, Conditions { radii, ..job.conditions()? })
                    .how(job.how())
                    .options(job.options());
            if let Some((index, count)) = self.shard.shard {
                join = join.shard(index, count);
            }
            job.explain(|| join.explain())?;
            job.write_rows(output, |sink| join.stream(sink))
        })
    }
}
