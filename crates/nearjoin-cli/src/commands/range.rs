//! `nearjoin range`.

use nearjoin::RangeJoin;

use crate::failure::Result;
use crate::job::JobFlags;
use crate::shard::ShardFlag;
use crate::space::{Limit, SimilarityFlag, parse_limit};

pub const EXAMPLES: &str = "\
The result is left,right,distance: two row numbers, counted from 0, and their distance.
--select puts columns of the inputs in place of the row numbers.

Examples:
  nearjoin range airports.csv cities.csv --metric haversine --eps 10km --select name,name_right
  nearjoin range stars.parquet gaia.parquet --metric haversine --eps 2arcsec --how anti --select all
  nearjoin range atoms.csv --columns x,y,z --by frame --box 40 --eps 2.5 -o graph.npz
  nearjoin range images.csv --columns phash --metric hamming --eps 4 --select path,path_right
  nearjoin range molecules.parquet --columns fingerprint --metric jaccard --min-similarity 0.85
  nearjoin range points.npy --eps 0.5 --count
  nearjoin range queries.fvecs base.fvecs --eps 200 -o pairs.npy
  nearjoin range model.npz:embeddings --metric cosine --eps 0.1 --explain";

/// The flags of a range join.
#[derive(clap::Args)]
pub struct Range {
    /// Largest distance that matches, such as 0.5 or, under haversine, 10km or 2arcsec; never a squared distance
    #[arg(long, value_name = "E", allow_hyphen_values = true, value_parser = parse_limit, group = "limit", required_unless_present = "min_similarity")]
    eps: Option<Limit>,
    #[command(flatten)]
    similarity: SimilarityFlag,
    /// Print only the number of rows in the result
    #[arg(long, conflicts_with = "select")]
    count: bool,
    #[command(flatten)]
    shard: ShardFlag,
    #[command(flatten)]
    job: JobFlags,
}

impl Range {
    pub fn run(&self) -> Result<()> {
        if self.count {
            self.job.output.check_for_count()?;
        }
        let limit = self.similarity.or(self.eps);
        self.job.run(limit, !self.count, |job, output| {
            let eps = self.job.space.measure(limit)?;
            let mut join = RangeJoin::new(job.left()?, eps).how(job.how()).options(job.options());
            if let Some(right) = job.right()? {
                join = join.right(right);
            }
            if let Some([left, right]) = job.keys()? {
                join = join.by(&left, &right);
            }
            if let Some((index, count)) = self.shard.shard {
                join = join.shard(index, count);
            }
            job.explain(|| join.explain())?;
            if self.count {
                job.write_count(output, || join.count())
            } else {
                job.write_rows(output, |sink| join.stream(sink))
            }
        })
    }
}
