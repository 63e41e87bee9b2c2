//! HDBSCAN: the clusters that last longest as the edges of the spanning tree are cut, heaviest first.
//!
//! The hierarchy is built the other way round, lightest edge first. A set becomes a *cluster* once it has `min_cluster_size` rows.
//! A smaller set that meets a cluster *leaves* that cluster at this edge, and two clusters that meet are the children of a new one.
//! A *density* is one over a weight.

use std::str::FromStr;

use super::spanning_tree::tree_edges;
use crate::data::{Edge, Forest};
use crate::execute::Request;
use crate::runtime::{Error, Result, Stats, prefetch};

const NONE: u32 = u32::MAX;
/// The edges whose sets are fetched before they are wanted.
const AHEAD: usize = 16;

/// Which clusters of the hierarchy are chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ClusterSelection {
    /// `eom`: those with the most excess of mass.
    #[default]
    ExcessOfMass,
    /// `leaf`: those that do not split.
    Leaf,
}

impl FromStr for ClusterSelection {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "eom" => Ok(Self::ExcessOfMass),
            "leaf" => Ok(Self::Leaf),
            _ => Err(Error::InvalidArgument(format!("unknown cluster selection {name:?}; use eom or leaf"))),
        }
    }
}

/// The options, as [`Hdbscan`](crate::Hdbscan) describes them.
#[derive(Clone, Copy, Debug)]
pub struct Selecting {
    pub min_cluster_size: usize,
    pub max_cluster_size: usize,
    pub method: ClusterSelection,
    pub epsilon: f64,
    pub allow_single_cluster: bool,
}

/// A label for each row, and how firmly it belongs there.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Memberships {
    /// Each row's cluster, numbered from 0 by their first rows, or -1 for noise and for a row that was skipped as invalid.
    pub labels: Vec<i32>,
    /// The density at which each row leaves its cluster, over that at which the cluster ends, and at most 1. It is 0 for noise.
    pub probabilities: Vec<f64>,
    /// The number of clusters.
    pub count: usize,
    /// How the search ran. Its `pairs` are the edges of the tree.
    pub stats: Stats,
}

/// A child comes before its parent, and the last is the root.
#[derive(Clone, Copy)]
struct Cluster {
    parent: u32,
    /// The densities at which it splits off from that, and at which it ends.
    birth: f64,
    death: f64,
    size: usize,
    has_children: bool,
    /// The sum over its rows of the densities at which they leave it, less its birth.
    stability: f64,
}

struct Hierarchy {
    clusters: Vec<Cluster>,
    /// The sets that are too small. One stays as it is once it has left a cluster.
    small: Forest,
    /// At the first row of such a set: that cluster, and the density.
    exits: Vec<(u32, f64)>,
}

pub fn hdbscan(request: &Request<'_>, min_samples: usize, selecting: Selecting) -> Result<Memberships> {
    let (edges, mut stats) = tree_edges(request, min_samples)?;
    let (began, rows) = (std::time::Instant::now(), request.left.rows());
    let Hierarchy { clusters, small, exits } = Hierarchy::new(&edges, rows, selecting.min_cluster_size);
    let owners = owners(&clusters, selecting);
    let (mut numbers, mut count) = (vec![-1; clusters.len()], 0);
    let judge = |row: u32| {
        let (cluster, density) = exits[small.root(row) as usize];
        let Some(&owner) = owners.get(cluster as usize).filter(|&&owner| owner != NONE) else {
            return (-1, 0.0);
        };
        let Cluster { parent, death, .. } = clusters[owner as usize];
        // Every row is in the root, so that keeps only those which stay to its end.
        if parent == NONE && density < if selecting.epsilon > 0.0 { selecting.epsilon.recip() } else { death }
        {
            return (-1, 0.0);
        }
        if numbers[owner as usize] < 0 {
            (numbers[owner as usize], count) = (count, count + 1);
        }
        (numbers[owner as usize], if density >= death { 1.0 } else { density / death })
    };
    let (labels, probabilities) = (0..rows as u32).map(judge).unzip();
    stats.seconds += began.elapsed().as_secs_f64();
    Ok(Memberships { labels, probabilities, count: count as usize, stats })
}

impl Hierarchy {
    fn new(edges: &[Edge], rows: usize, min_cluster_size: usize) -> Self {
        let (small, mut exits, mut clusters) =
            (Forest::of_singles(rows), vec![(NONE, 0.0); rows], Vec::<Cluster>::new());
        // Clusters that have met are one set, whose first has the newest cluster among them.
        let (met, mut newest, mut sizes) = (Forest::of_singles(rows), Vec::<u32>::new(), vec![1u32; rows]);
        // The rows that leave a cluster, with their density.
        let mut leavers = Vec::new();
        for (place, &Edge { key, rows }) in edges.iter().enumerate() {
            for row in edges.get(place + AHEAD).into_iter().flat_map(|edge| edge.rows) {
                small.prefetch(row);
            }
            for set in edges
                .get(place + AHEAD / 2)
                .into_iter()
                .flat_map(|edge| edge.rows)
                .map(|row| small.parent(row))
            {
                small.prefetch(set);
                prefetch(&exits[set as usize]);
                prefetch(&sizes[set as usize]);
            }
            let (density, sets) = (Edge::weight_of(key).recip(), rows.map(|row| small.root(row) as usize));
            let own = sets.map(|set| {
                Some(exits[set].0).filter(|&left| left != NONE).map(|left| newest[met.root(left) as usize])
            });
            let each = [0, 1].map(|end| {
                own[end].map_or(sizes[sets[end]] as usize, |cluster| clusters[cluster as usize].size)
            });
            let (size, next) = (each[0] + each[1], clusters.len() as u32);
            if own == [None; 2] && size < min_cluster_size && place + 1 < edges.len() {
                sizes[small.unite(rows[0], rows[1]) as usize] = size as u32;
                continue;
            }
            let cluster = match own {
                [Some(cluster), None] | [None, Some(cluster)] => cluster,
                _ => {
                    clusters.push(Cluster {
                        parent: NONE,
                        birth: 0.0,
                        death: density,
                        size,
                        has_children: own[0].is_some(),
                        stability: 0.0,
                    });
                    newest.push(next);
                    next
                }
            };
            clusters[cluster as usize].size = size;
            for end in 0..2 {
                match own[end] {
                    Some(same) if same == cluster => continue,
                    Some(child) => {
                        (clusters[child as usize].parent, clusters[child as usize].birth) =
                            (cluster, density);
                        newest[met.unite(child, cluster) as usize] = cluster;
                    }
                    None => exits[sets[end]] = (cluster, density),
                }
                leavers.push((cluster, each[end] as u32, density));
            }
        }
        for (cluster, rows, density) in leavers.into_iter().rev() {
            let own = &mut clusters[cluster as usize];
            own.stability += (density - own.birth) * f64::from(rows);
        }
        Self { clusters, small, exits }
    }
}

/// For each cluster, the chosen one that it lies in, or none.
fn owners(
    clusters: &[Cluster],
    Selecting { max_cluster_size, method, epsilon, allow_single_cluster, .. }: Selecting,
) -> Vec<u32> {
    // Of each one's children: the most stability that a choice among them has, and their rows.
    let (mut below, mut is_chosen) = (vec![(0.0, 0); clusters.len()], vec![false; clusters.len()]);
    for (own, cluster) in clusters.iter().enumerate() {
        let (is_root, (theirs, rows)) = (cluster.parent == NONE, below[own]);
        let yields =
            theirs > cluster.stability || if is_root { rows } else { cluster.size } > max_cluster_size;
        is_chosen[own] = match method {
            ClusterSelection::ExcessOfMass => !yields && (allow_single_cluster || !is_root),
            ClusterSelection::Leaf => !cluster.has_children && !is_root,
        };
        if let Some((stability, rows)) = below.get_mut(cluster.parent as usize) {
            *stability += if yields { theirs } else { cluster.stability };
            *rows += cluster.size;
        }
    }
    let highest = |is_chosen: &[bool]| {
        let mut owners = vec![NONE; clusters.len()];
        for (own, cluster) in clusters.iter().enumerate().rev() {
            let above = owners.get(cluster.parent as usize).copied().unwrap_or(NONE);
            owners[own] = if above == NONE && is_chosen[own] { own as u32 } else { above };
        }
        owners
    };
    let owners = highest(&is_chosen);
    // One that splits off below epsilon gives way to its parent, and so on until one splits off above it.
    let (mut is_chosen, mut is_offered) = (vec![false; clusters.len()], vec![false; clusters.len()]);
    for (own, cluster) in clusters.iter().enumerate() {
        let (weight, is_first) = (cluster.birth.recip(), owners[own] == own as u32);
        let parent = clusters
            .get(cluster.parent as usize)
            .filter(|parent| allow_single_cluster || parent.parent != NONE);
        if parent.is_some() && (is_first && weight < epsilon || is_offered[own] && weight <= epsilon) {
            is_offered[cluster.parent as usize] = true;
        } else {
            is_chosen[own] = is_first || is_offered[own];
        }
    }
    highest(&is_chosen)
}
