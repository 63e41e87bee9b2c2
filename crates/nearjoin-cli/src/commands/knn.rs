//! `nearjoin knn`.

use std::num::IntErrorKind;

use nearjoin::KnnJoin;
use nearjoin_table::Further;

use crate::failure::{Failure, Result};
use crate::job::{Answer, JobFlags};
use crate::shard::ShardFlag;
use crate::space::{Limit, SimilarityFlag, parse_limit};

pub const EXAMPLES: &str = "\
The result is left,right,distance: for each left row, a line for each of its neighbours, nearest first.
Rows count from 0, and a tie goes to the lower row. --select puts columns of the inputs in place of the row numbers.

Examples:
  nearjoin knn shops.csv stations.csv --metric haversine --unit m -k 1 --select all
  nearjoin knn events.csv sensors.csv --columns x,y --by day -k 1 --max-distance 50 --how left -o nearest.parquet
  nearjoin knn queries.fvecs base.fvecs -k 100 -o neighbours.npy
  nearjoin knn model.npz:embeddings --metric cosine -k 10 --max-distance 0.3";

/// The flags of a k-nearest-neighbour join.
#[derive(clap::Args)]
pub struct Knn {
    /// Number of neighbours of each left row
    #[arg(short, value_name = "K", allow_hyphen_values = true, value_parser = parse_k)]
    k: usize,
    /// Leave out neighbours that are farther than this, such as 0.5 or, under haversine, 10km
    #[arg(long, value_name = "D", allow_hyphen_values = true, value_parser = parse_limit, group = "limit")]
    max_distance: Option<Limit>,
    #[command(flatten)]
    similarity: SimilarityFlag,
    /// With one file, list each row as the first of its own K neighbours
    #[arg(long)]
    include_self: bool,
    #[command(flatten)]
    shard: ShardFlag,
    #[command(flatten)]
    job: JobFlags,
}

fn parse_k(text: &str) -> Result<usize, &'static str> {
    match text.parse() {
        Ok(k @ 1..) => Ok(k),
        // Any k past the number of rows gives the same lines.
        Err(error) if *error.kind() == IntErrorKind::PosOverflow => Ok(usize::MAX),
        _ => Err("the number of neighbours must be a whole number that is 1 or more, such as 10"),
    }
}

impl Knn {
    pub fn run(&self) -> Result<()> {
        if self.include_self && !self.job.input.is_self_join() {
            return Err(Failure::BadInput(
                "--include-self applies only to a file joined with itself; leave out the flag or RIGHT"
                    .into(),
            ));
        }
        let limit = self.similarity.or(self.max_distance);
        self.job.run(limit.as_slice(), Further::default(), Answer::Pairs, |job, output| {
            let mut join = KnnJoin::new(job.left()?, self.k)
                .max_distance(self.job.space.measure(limit, job.inputs.unit)?)
                .include_self(self.include_self)
                .conditions(job.keys()?, job.conditions()?)
                .how(job.how())
                .options(job.options());
            if let Some(right) = job.right()? {
                join = join.right(right);
            }
            if let Some((index, count)) = self.shard.shard {
                join = join.shard(index, count);
            }
            job.explain(|| join.explain())?;
            job.write_rows(output, |sink| join.stream(sink))
        })
    }
}
