//! HDBSCAN: the clusters that last longest as the edges of the spanning tree are cut, heaviest first.

mod hierarchy;

use std::str::FromStr;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rayon::prelude::*;

use super::spanning_tree::{Tree, with_tree};
use crate::data::{Cluster, Hierarchy};
use crate::execute::Request;
use crate::runtime::{Error, Result, Stats, host};
use hierarchy::hierarchy;

const NONE: u32 = Cluster::NONE;
/// The rows in one parallel task.
const CHUNK: usize = 1 << 12;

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

pub fn hdbscan(request: &Request<'_>, min_samples: usize, selecting: Selecting) -> Result<Memberships> {
    let (rows, least) = (request.left.rows(), selecting.min_cluster_size);
    let (found, stats) = with_tree(request, min_samples, true, |tree, context| {
        let build = || {
            let edges = match tree {
                Tree::Host(edges) => edges,
                Tree::Device(edges) => match edges.hierarchy(rows, least)? {
                    Some(hierarchy) => return Ok(hierarchy),
                    None => edges.fetch()?,
                },
            };
            Ok(hierarchy(edges, rows, least))
        };
        let hierarchy: Result<_> = context.stage("hierarchy", build);
        hierarchy.map(|hierarchy| context.stage("label", || label(hierarchy, selecting)))
    })?;
    found.map(|(labels, probabilities, count)| Memberships { labels, probabilities, count, stats })
}

/// The labels, the probabilities and the number of clusters.
fn label(
    Hierarchy { clusters, mut exits, mut densities }: Hierarchy,
    selecting: Selecting,
) -> (Vec<i32>, Vec<f64>, usize) {
    let owners = owners(&clusters, selecting);
    let firsts: Vec<AtomicU32> = host::atomics(clusters.len(), |_| NONE);
    let judge = |row: u32, cluster: u32, density: f64| {
        let owner = owners.get(cluster as usize).copied().filter(|&owner| owner != NONE)?;
        let (Cluster { parent, death, .. }, first) = (clusters[owner as usize], &firsts[owner as usize]);
        // Every row is in the root, so that keeps only those which stay to its end.
        if parent == NONE && density < if selecting.epsilon > 0.0 { selecting.epsilon.recip() } else { death }
        {
            return None;
        }
        if row < first.load(Relaxed) {
            first.fetch_min(row, Relaxed);
        }
        Some((owner, if density >= death { 1.0 } else { density / death }))
    };
    // Each row's exit becomes its owner, and its density its probability.
    exits.par_iter_mut().zip(&mut densities).enumerate().with_min_len(CHUNK).for_each(
        |(row, (exit, density))| {
            (*exit, *density) = judge(row as u32, *exit, *density).unwrap_or((NONE, 0.0));
        },
    );
    let (mut labels, probabilities): (Vec<i32>, _) = (bytemuck::cast_vec(exits), densities);
    let mut chosen = Vec::from_iter(
        firsts.iter().map(|first| first.load(Relaxed)).zip(0u32..).filter(|own| own.0 != NONE),
    );
    chosen.par_sort_unstable();
    let mut numbers = vec![-1; clusters.len()];
    chosen.iter().zip(0..).for_each(|(&(_, owner), number)| numbers[owner as usize] = number);
    labels
        .par_iter_mut()
        .with_min_len(CHUNK)
        .filter(|label| **label >= 0)
        .for_each(|label| *label = numbers[*label as usize]);
    (labels, probabilities, chosen.len())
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
        let yields = theirs > cluster.stability
            || if is_root { rows } else { cluster.size } as usize > max_cluster_size;
        is_chosen[own] = match method {
            ClusterSelection::ExcessOfMass => !yields && (allow_single_cluster || !is_root),
            ClusterSelection::Leaf => cluster.children == 0 && !is_root,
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
