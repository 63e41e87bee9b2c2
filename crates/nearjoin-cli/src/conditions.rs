//! The flags that say which pairs may match: their keys, their values in other columns, and their radii.

use nearjoin::{Eps, Width};
use nearjoin_table::{Further, PointTables};

use crate::failure::{Failure, Result};
use crate::space::{Limit, SimilarityFlag, SpaceFlags, parse_limit};

#[derive(clap::Args)]
#[command(next_help_heading = "Rows and columns")]
pub struct ByFlags {
    /// Match only rows that are equal in these columns
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    by: Vec<String>,
    /// The same columns of RIGHT [default: as --by]
    #[arg(long, value_name = "COLS", value_delimiter = ',', requires = "by", requires = "right")]
    right_by: Option<Vec<String>>,
}

impl ByFlags {
    pub fn names(&self) -> Option<[&[String]; 2]> {
        both(&self.by, &self.right_by)
    }
}

fn both<'a>(left: &'a [String], right: &'a Option<Vec<String>>) -> Option<[&'a [String]; 2]> {
    (!left.is_empty()).then(|| [left, right.as_deref().unwrap_or(left)])
}

#[derive(clap::Args)]
#[command(next_help_heading = "Rows and columns")]
pub struct ConditionFlags {
    #[command(flatten)]
    pub by: ByFlags,
    /// Match only rows that differ in at least one of these columns
    #[arg(long, value_name = "COLS", value_delimiter = ',')]
    not_by: Vec<String>,
    /// The same columns of RIGHT [default: as --not-by]
    #[arg(long, value_name = "COLS", value_delimiter = ',', requires = "not_by", requires = "right")]
    right_not_by: Option<Vec<String>>,
    /// Match only rows whose values in a column differ by at most a width, such as time=10min,depth=5
    #[arg(long, value_name = "COL=W", value_delimiter = ',', value_parser = parse_window)]
    within: Vec<(String, Width)>,
    /// The same columns of RIGHT, without the widths [default: as --within]
    #[arg(long, value_name = "COLS", value_delimiter = ',', requires = "within", requires = "right")]
    right_within: Option<Vec<String>>,
}

fn parse_window(text: &str) -> Result<(String, Width), String> {
    let (name, width) =
        text.rsplit_once('=').ok_or("give a column and a width, such as time=10min or depth=5")?;
    Ok((name.into(), width.parse().map_err(|error: nearjoin::Error| error.to_string())?))
}

impl ConditionFlags {
    pub fn not_by(&self) -> Option<[&[String]; 2]> {
        both(&self.not_by, &self.right_not_by)
    }

    pub fn within(&self) -> Result<Vec<([String; 2], Width)>> {
        let names = self
            .right_within
            .clone()
            .unwrap_or_else(|| self.within.iter().map(|(name, _)| name.clone()).collect());
        if names.len() != self.within.len() {
            return Err(Failure::BadInput("give --right-within as many columns as --within has".into()));
        }
        Ok(self
            .within
            .iter()
            .zip(names)
            .map(|((left, width), right)| ([left.clone(), right], *width))
            .collect())
    }
}

/// How far apart a pair may be: one distance, or the sum of a left and a right radius.
#[derive(clap::Args)]
pub struct RadiusFlags {
    /// Largest distance that matches, such as 0.5, under haversine 10km or 2arcsec, or between times 2s; never a squared distance
    #[arg(long, value_name = "E", allow_hyphen_values = true, value_parser = parse_limit, group = "limit",
        required_unless_present_any = ["min_similarity", "eps_column", "right_eps", "right_eps_column"])]
    eps: Option<Limit>,
    #[command(flatten)]
    similarity: SimilarityFlag,
    /// Column of LEFT with a radius for each row, in place of --eps; one file then gives both directions of each pair
    #[arg(long, value_name = "COL", group = "limit")]
    eps_column: Option<String>,
    /// A radius of the right rows, which is added to that of the left
    #[arg(long, value_name = "E", allow_hyphen_values = true, value_parser = parse_limit, conflicts_with = "min_similarity")]
    right_eps: Option<Limit>,
    /// The same from a column of RIGHT, or with one file of LEFT
    #[arg(long, value_name = "COL", conflicts_with_all = ["min_similarity", "right_eps"])]
    right_eps_column: Option<String>,
}

impl RadiusFlags {
    pub fn limits(&self) -> Vec<Limit> {
        self.similarity.or(self.eps).into_iter().chain(self.right_eps).collect()
    }

    pub fn further(&self) -> Further<'_> {
        Further {
            radii: [self.eps_column.as_deref(), self.right_eps_column.as_deref()],
            ..Further::default()
        }
    }

    /// The distance, and any radii that take its place.
    pub fn settle<'a>(
        &self,
        space: &SpaceFlags,
        inputs: &'a PointTables,
    ) -> Result<(f64, Option<[Eps<'a>; 2]>)> {
        let (limits, columns) = ([self.similarity.or(self.eps), self.right_eps], &inputs.further.radii);
        if limits[1].is_none() && columns.iter().all(Option::is_none) {
            return Ok((space.measure(limits[0], inputs.unit)?, None));
        }
        let side = |side: usize| match (&columns[side], limits[side]) {
            (Some(radii), _) => Ok(Eps::Each(radii.column()?)),
            (None, None) => Ok(Eps::Same(0.0)),
            (None, limit) => space.measure(limit, inputs.unit).map(Eps::Same),
        };
        Ok((0.0, Some([side(0)?, side(1)?])))
    }
}
