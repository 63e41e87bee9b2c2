//! Spanning trees and HDBSCAN.

use super::range::Pairs;
use crate::algorithms::{ClusterSelection, Memberships, Selecting, hdbscan, linkage, with_tree};
use crate::data::{Edge, Points};
use crate::execute::Request;
use crate::options::Options;
use crate::runtime::{Error, Result, Stats};
use crate::space::Metric;

/// A request for the edges that Kruskal's algorithm takes, in the order of weight, left row and right row.
///
/// The weight of a pair is the largest of its distance and the *core distances* of its two rows. That is a row's distance to its
/// `min_samples`-th nearest row, counting itself.
///
/// ```
/// use nearjoin::{Points, SpanningTree};
///
/// let tree = SpanningTree::new(Points::new(&[0, 0, 0, 1, 1, 0, 1, 1], 2)?).edges()?;
/// assert_eq!((tree.left, tree.right), (vec![0, 0, 1], vec![1, 2, 3]));
/// # Ok::<(), nearjoin::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct SpanningTree<'a> {
    pub(super) request: Request<'a>,
    pub(super) min_samples: usize,
}

impl<'a> SpanningTree<'a> {
    /// With the plain distances as weights.
    pub fn new(points: Points<'a>) -> Self {
        Self { request: Request::new(points), min_samples: 1 }
    }

    /// From 1 to the number of rows.
    pub fn min_samples(mut self, min_samples: usize) -> Self {
        self.min_samples = min_samples;
        self
    }

    /// Sets the metric, and how the search runs.
    pub fn options(mut self, options: Options) -> Self {
        self.request.options = options;
        self
    }

    /// Returns them in that order, each with `left < right` and with its weight as the distance. A row that is skipped as invalid
    /// has none.
    pub fn edges(&self) -> Result<Pairs> {
        let (edges, stats) = with_tree(&self.request, self.min_samples, false, |tree, _| tree.on_host())?;
        Ok(Pairs::of_edges(&edges, stats))
    }
}

impl Pairs {
    pub(super) fn of_edges(edges: &[Edge], stats: Stats) -> Self {
        let [left, right] = [0, 1].map(|end| edges.iter().map(|edge| edge.rows[end]).collect());
        Self {
            left,
            right,
            distance: Some(edges.iter().map(|edge| Edge::weight_of(edge.key)).collect()),
            stats,
        }
    }

    /// SciPy's linkage matrix for the edges of a [`SpanningTree`]. Each line has the two clusters that an edge merges, its weight and
    /// the rows in both. Row `i` is cluster `i`, and line `e` makes the cluster whose number is `e` more than that of the rows.
    pub fn to_linkage(&self) -> Result<Vec<[f64; 4]>> {
        linkage(&self.left, &self.right, self.distance.as_deref().unwrap_or_default())
    }
}

/// A request for the clusters of HDBSCAN, with scikit-learn's definitions.
///
/// ```
/// use nearjoin::{Hdbscan, Points};
///
/// let points = Points::new(&[0.0, 1.0, 2.0, 20.0, 21.0, 22.0, 90.0], 1)?;
/// assert_eq!(Hdbscan::new(points).min_cluster_size(3).clusters()?.labels, [0, 0, 0, 1, 1, 1, -1]);
/// # Ok::<(), nearjoin::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Hdbscan<'a> {
    request: Request<'a>,
    min_samples: Option<usize>,
    selecting: Selecting,
}

impl<'a> Hdbscan<'a> {
    /// With clusters of at least 5 rows, chosen by excess of mass.
    pub fn new(points: Points<'a>) -> Self {
        let selecting = Selecting {
            min_cluster_size: 5,
            max_cluster_size: usize::MAX,
            method: ClusterSelection::ExcessOfMass,
            epsilon: 0.0,
            allow_single_cluster: false,
        };
        Self { request: Request::new(points), min_samples: None, selecting }
    }

    /// The fewest rows that make a cluster: 2 or more.
    pub fn min_cluster_size(mut self, rows: usize) -> Self {
        self.selecting.min_cluster_size = rows;
        self
    }

    /// That of the [`SpanningTree`]. By default it is the least size of a cluster.
    pub fn min_samples(mut self, min_samples: usize) -> Self {
        self.min_samples = Some(min_samples);
        self
    }

    /// Under excess of mass, a cluster with more rows gives way to its children.
    pub fn max_cluster_size(mut self, rows: usize) -> Self {
        self.selecting.max_cluster_size = rows;
        self
    }

    /// Chooses among the clusters of the hierarchy in this way.
    pub fn cluster_selection_method(mut self, method: ClusterSelection) -> Self {
        self.selecting.method = method;
        self
    }

    /// Merges chosen clusters that split at a smaller distance than this.
    pub fn cluster_selection_epsilon(mut self, epsilon: f64) -> Self {
        self.selecting.epsilon = epsilon;
        self
    }

    /// Whether the cluster that all others split off from may be chosen.
    pub fn allow_single_cluster(mut self, allow: bool) -> Self {
        self.selecting.allow_single_cluster = allow;
        self
    }

    /// Sets the metric, and how the search runs.
    pub fn options(mut self, options: Options) -> Self {
        self.request.options = options;
        self
    }

    /// Labels every row, in memory that grows with the rows times `min_samples`.
    pub fn clusters(&self) -> Result<Memberships> {
        let Selecting { min_cluster_size, epsilon, .. } = self.selecting;
        if min_cluster_size < 2 {
            return Err(Error::InvalidArgument(format!(
                "min_cluster_size is {min_cluster_size}; give 2 or more"
            )));
        }
        Metric::Euclidean.check_radius("cluster_selection_epsilon", epsilon)?;
        hdbscan(&self.request, self.min_samples.unwrap_or(min_cluster_size), self.selecting)
    }
}
