//! `nearjoin range`.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array};
use arrow_schema::{DataType, Field};
use nearjoin::{Aggregate, Conditions, RangeJoin};
use nearjoin_io::Output;
use nearjoin_table::Further;
use nearjoin_table::equi::Total;

use crate::conditions::RadiusFlags;
use crate::failure::{Failure, Result};
use crate::job::{Answer, Job, JobFlags, Written};
use crate::shard::ShardFlag;
use crate::totals::parse_total;

pub const EXAMPLES: &str = "\
The result is left,right,distance: two row numbers, counted from 0, and their distance.
--select puts columns of the inputs in place of the row numbers.

Examples:
  nearjoin range airports.csv cities.csv --metric haversine --eps 10km --select name,name_right
  nearjoin range stars.parquet gaia.parquet --metric haversine --eps 2arcsec --how anti --select all
  nearjoin range atoms.csv --columns x,y,z --by frame --box 40 --eps 2.5 -o graph.npz
  nearjoin range images.csv --columns phash --metric hamming --eps 4 --select path,path_right
  nearjoin range molecules.parquet --columns fingerprint --metric jaccard --min-similarity 0.85
  nearjoin range readings.csv --metric haversine --eps 500m --within time=10min --not-by sensor
  nearjoin range houses.csv --metric haversine --eps 1km --aggregate count,mean:price --select all
  nearjoin range points.npy --eps 0.5 --count
  nearjoin range queries.fvecs base.fvecs --eps 200 -o pairs.npy
  nearjoin range model.npz:embeddings --metric cosine --eps 0.1 --explain";

/// The flags of a range join.
#[derive(clap::Args)]
pub struct Range {
    #[command(flatten)]
    radius: RadiusFlags,
    /// Print only the number of rows in the result
    #[arg(long, conflicts_with = "select")]
    count: bool,
    /// Give a line for each left row, with totals over the right rows that it matches: count, sum:COL, min:COL, max:COL or mean:COL
    #[arg(long, visible_alias = "agg", value_name = "LIST", value_delimiter = ',', value_parser = parse_total, conflicts_with_all = ["count", "shard"])]
    aggregate: Vec<Total>,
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
        let mut fields = Vec::<Field>::new();
        for Total { name, .. } in &self.aggregate {
            if fields.iter().any(|field| field.name() == name) {
                return Err(Failure::BadInput(format!(
                    "--aggregate lists {name} twice; ask for each total once"
                )));
            }
            fields.push(Field::new(name, DataType::Null, true));
        }
        let answer = match self.count {
            true => Answer::Count,
            false if fields.is_empty() => Answer::Pairs,
            false => Answer::Rows(&fields, "--aggregate"),
        };
        let measured = Vec::from_iter(self.measures().map(|(_, name)| name.clone()));
        self.job.run(
            &self.radius.limits(),
            Further { measured: &measured, ..self.radius.further() },
            answer,
            |job, output| {
                let (eps, radii) = self.radius.settle(&self.job.space, &job.inputs)?;
                let mut join = RangeJoin::new(job.left()?, eps)
                    .conditions(job.keys()?, Conditions { radii, ..job.conditions()? })
                    .how(job.how())
                    .options(job.options());
                if let Some(right) = job.right()? {
                    join = join.right(right);
                }
                if let Some((index, count)) = self.shard.shard {
                    join = join.shard(index, count);
                }
                job.explain(|| join.explain())?;
                match answer {
                    Answer::Count => job.write_count(output, || join.count()),
                    Answer::Pairs => job.write_rows(output, |sink| join.stream(sink)),
                    _ => self.write_totals(job, &join, output),
                }
            },
        )
    }

    fn measures(&self) -> impl Iterator<Item = &(Aggregate, String)> {
        self.aggregate.iter().flat_map(|total| &total.measure)
    }

    fn write_totals(&self, job: &Job<'_>, join: &RangeJoin<'_>, output: Output) -> Result<Written> {
        let measures =
            self.measures().enumerate().map(|(place, &(aggregate, _))| job.inputs.measure(place, aggregate));
        let measures = measures.collect::<Result<Vec<_>, _>>()?;
        let columns = measures.iter().map(|(measure, values)| Ok((measure.aggregate, values.column()?)));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let found = job.reduce(|| match join.aggregate(&columns) {
            Err(nearjoin::Error::Overflow { measure, .. }) => Ok(Err(measures[measure].0.overflow())),
            outcome => outcome.map(Ok),
        })??;
        let counts: ArrayRef =
            Arc::new(Int64Array::from_iter_values(found.counts.into_iter().map(|count| count as i64)));
        let mut totals =
            measures.iter().zip(found.measures).map(|((measure, _), measured)| measure.result(measured));
        let cell = |total: &Total| {
            total.measure.as_ref().and_then(|_| totals.next()).unwrap_or_else(|| Ok(counts.clone()))
        };
        let cells = self.aggregate.iter().map(cell).collect::<Result<Vec<_>, _>>()?;
        Ok((job.write_cells(output, &cells)?, found.stats))
    }
}
