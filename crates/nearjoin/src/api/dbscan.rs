//! Clusters by density.

use crate::algorithms::{Clusters, dbscan};
use crate::backend::Connected;
use crate::data::{Column, Components, How, Points, Query};
use crate::execute::Request;
use crate::options::Options;
use crate::runtime::{Error, Result, Stats};

/// A request for the clusters of DBSCAN, with the same labels as scikit-learn gives.
///
/// A *core* row has at least `min_samples` rows within `eps`, itself included. Core rows within `eps` of each other are in one
/// cluster, and clusters are numbered by their first core rows. Any other row joins the lowest-numbered cluster that has a core
/// row within `eps`, or is noise. With `min_samples` 1, the clusters are the connected groups.
///
/// ```
/// use nearjoin::{Dbscan, Points};
///
/// let clusters = Dbscan::new(Points::new(&[0.0, 1.0, 2.0, 9.0], 1)?, 1.0, 3).clusters()?;
/// assert_eq!(clusters.labels, [0, 0, 0, -1]);
/// assert_eq!(clusters.core, [false, true, false, false]);
/// # Ok::<(), nearjoin::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Dbscan<'a> {
    pub(crate) request: Request<'a>,
    eps: f64,
    min_samples: usize,
    weights: Option<Column<'a>>,
}

impl<'a> Dbscan<'a> {
    /// `min_samples` is 1 or more.
    pub fn new(points: Points<'a>, eps: f64, min_samples: usize) -> Self {
        Self { request: Request::new(points), eps, min_samples, weights: None }
    }

    /// Clusters the rows of each key apart, as keys are equal in an [`EquiJoin`](crate::EquiJoin). Labels still count through all
    /// rows. A row with a null key has no neighbours.
    pub fn by(mut self, keys: &[Column<'a>]) -> Self {
        self.request.keys = Some([keys.to_vec(), keys.to_vec()]);
        self
    }

    /// Gives each row a finite weight, which may be negative. A core row then has weights within `eps`, its own included, whose
    /// exact sum is at least `min_samples`.
    pub fn sample_weight(mut self, weights: Column<'a>) -> Self {
        self.weights = Some(weights);
        self
    }

    /// Sets the metric, and how the search runs.
    pub fn options(mut self, options: Options) -> Self {
        self.request.options = options;
        self
    }

    /// Labels every row, in memory that does not grow with the number of pairs.
    pub fn clusters(&self) -> Result<Clusters> {
        let (Connected::Host(Components { labels, core, count }), stats) = self.connect(false)? else {
            unreachable!("it may not stay on a device")
        };
        Ok(Clusters { labels, core, count, stats })
    }

    pub(crate) fn connect(&self, may_stay: bool) -> Result<(Connected, Stats)> {
        let metric = self.request.options.space.metric;
        if metric.least() < 0.0 {
            return Err(Error::InvalidArgument(
                "DBSCAN needs a true distance, and under dot a row need not be near itself; choose cosine or euclidean".into(),
            ));
        }
        let query = metric.check(Query::within(self.eps, true, How::Inner))?;
        if self.min_samples == 0 {
            return Err(Error::InvalidArgument(
                "min_samples is 0; a row counts itself, so give 1 or more".into(),
            ));
        }
        dbscan(&self.request, query, self.min_samples, self.weights, may_stay)
    }
}
