//! HDBSCAN's hierarchy of clusters.
//!
//! The edges of the spanning tree unite sets of rows, lightest edge first. A set becomes a *cluster* once it has `min_cluster_size`
//! rows. Such a one has no children, and is a *leaf*. A smaller set that meets a cluster *leaves* that cluster at this edge, and two
//! clusters that meet are the children of a new one. A *density* is one over a weight.

use bytemuck::{Pod, Zeroable};

/// `hierarchy.cu` has its twin.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Cluster {
    /// The root has [`Cluster::NONE`].
    pub parent: u32,
    /// The root has no use for it.
    pub size: u32,
    /// The densities at which it splits off from its parent, and at which it ends.
    pub birth: f64,
    pub death: f64,
    /// The sum over its rows of the densities at which they leave it, less its birth. It is added up from the heaviest edge down, and
    /// an edge's right side first.
    pub stability: f64,
    /// Either 0 or 2.
    pub children: u64,
}

impl Cluster {
    /// In place of the number of one.
    pub const NONE: u32 = u32::MAX;
}

pub struct Hierarchy {
    /// In the order of the edges that make them, so the last is the root.
    pub clusters: Vec<Cluster>,
    /// The cluster that each row leaves, and the density. A row with no edge has none.
    pub exits: Vec<u32>,
    pub densities: Vec<f64>,
}
