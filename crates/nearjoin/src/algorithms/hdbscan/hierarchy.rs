//! HDBSCAN's hierarchy, built from the spanning tree, lightest edge first.
//!
//! A set becomes a *cluster* once it has `min_cluster_size` rows. Such a one has no children, and is a *leaf*. A smaller set that
//! meets a cluster *leaves* that cluster at this edge, and two clusters that meet are the children of a new one. A *density* is one
//! over a weight.
//!
//! The time goes to cache misses. So one pass follows the small sets, and names a cluster only by one of its leaves. A second then
//! follows the clusters, and knows ahead which it will need.

use rayon::prelude::*;

use crate::data::Edge;
use crate::runtime::{host, prefetch};

pub const NONE: u32 = u32::MAX;
/// The steps whose memory is fetched before it is wanted.
const AHEAD: usize = 24;

/// A child comes before its parent, and the last is the root.
#[derive(Clone, Copy)]
pub struct Cluster {
    pub parent: u32,
    /// The root has no use for it.
    pub size: u32,
    /// The densities at which it splits off from its parent, and at which it ends.
    pub birth: f64,
    pub death: f64,
    pub has_children: bool,
    /// The sum over its rows of the densities at which they leave it, less its birth.
    pub stability: f64,
}

/// A row of a small set. All but the parent holds only at the set's root, and stays as it is once the set has left a cluster.
#[derive(Clone, Copy)]
struct Member {
    parent: u32,
    size: u32,
    /// A leaf of that cluster, and its place among the exits.
    leaf: u32,
    exit: u32,
}

/// Some rows leave a cluster.
#[derive(Clone, Copy)]
struct Exit {
    density: f64,
    /// After the first pass, this is only a leaf of it, and two children that meet are two exits of no rows.
    cluster: u32,
    rows: u32,
}

/// A leaf, in a set of those that have met. Its root has the newest cluster among them, and that one's rows.
#[derive(Clone, Copy)]
struct Leaf {
    parent: u32,
    newest: u32,
    size: u32,
}

pub struct Hierarchy {
    pub clusters: Vec<Cluster>,
    members: Vec<Member>,
    exits: Vec<Exit>,
}

impl Hierarchy {
    pub fn new(edges: Vec<Edge>, rows: usize, min_cluster_size: usize) -> Self {
        let (mut members, single) =
            (host::roomy(rows), |parent| Member { parent, size: 1, leaf: NONE, exit: NONE });
        members.par_extend((0..rows as u32).into_par_iter().with_min_len(1 << 16).map(single));
        let mut own = Self { clusters: Vec::new(), members, exits: host::roomy(rows + rows / 2) };
        let leaves = own.follow_sets(&edges, min_cluster_size);
        drop(edges);
        own.follow_clusters(leaves);
        for (place, exit) in own.exits.iter().enumerate().rev() {
            prefetch(&own.clusters[own.exits[place.saturating_sub(AHEAD)].cluster as usize]);
            let cluster = &mut own.clusters[exit.cluster as usize];
            cluster.stability += (exit.density - cluster.birth) * f64::from(exit.rows);
        }
        own
    }

    /// The cluster that a row leaves, and the density. A row with no edge has none.
    pub fn exit(&self, row: u32) -> Option<(u32, f64)> {
        self.exits.get(self.members[self.root(row)].exit as usize).map(|exit| (exit.cluster, exit.density))
    }

    fn root(&self, mut row: u32) -> usize {
        while self.members[row as usize].parent != row {
            row = self.members[row as usize].parent;
        }
        row as usize
    }

    /// Returns the number of leaves.
    fn follow_sets(&mut self, edges: &[Edge], min_cluster_size: usize) -> usize {
        let mut leaves = 0;
        for (place, edge) in edges.iter().enumerate() {
            for steps in 0..3 {
                for row in edges[(place + AHEAD / 3 * (3 - steps)).min(edges.len() - 1)].rows {
                    let above = (0..steps).fold(row, |row, _| self.members[row as usize].parent);
                    prefetch(&self.members[above as usize]);
                }
            }
            let sets = edge.rows.map(|row| self.root(row));
            let ([a, b], density) = (sets.map(|set| self.members[set]), Edge::weight_of(edge.key).recip());
            let (mut leaf, size) = (a.leaf.min(b.leaf), a.size + b.size);
            if a.leaf != NONE && b.leaf != NONE {
                self.exits.extend([a, b].map(|own| Exit { density, cluster: own.leaf, rows: 0 }));
                continue;
            }
            if leaf == NONE && (size as usize) < min_cluster_size && place + 1 < edges.len() {
                let [larger, smaller] = if a.size < b.size { [sets[1], sets[0]] } else { sets };
                (self.members[larger].size, self.members[smaller].parent) = (size, larger as u32);
                continue;
            }
            if leaf == NONE {
                (leaf, leaves) = (leaves, leaves + 1);
            }
            for (set, own) in sets.into_iter().zip([a, b]).filter(|(_, own)| own.leaf == NONE) {
                self.members[set] = Member { leaf, exit: self.exits.len() as u32, ..own };
                self.exits.push(Exit { density, cluster: leaf, rows: own.size });
            }
        }
        leaves as usize
    }

    fn follow_clusters(&mut self, count: usize) {
        let (Self { clusters, exits, .. }, mut leaves) = (self, host::roomy::<Leaf>(count));
        *clusters = host::roomy(2 * count);
        let root = |leaves: &mut [Leaf], mut leaf: u32| {
            while let parent = leaves[leaf as usize].parent
                && parent != leaf
            {
                leaves[leaf as usize].parent = leaves[parent as usize].parent;
                leaf = leaves[leaf as usize].parent;
            }
            leaf as usize
        };
        let mut place = 0;
        while let Some(&Exit { density, cluster: leaf, rows }) = exits.get(place) {
            let ahead = |steps: usize| leaves.get(exits.get(place + steps)?.cluster as usize);
            ahead(AHEAD).into_iter().for_each(|leaf| prefetch(leaf));
            ahead(AHEAD / 2).into_iter().for_each(|leaf| prefetch(&leaves[leaf.parent as usize]));
            let newest = clusters.len() as u32;
            let born = |has_children| Cluster {
                parent: NONE,
                size: 0,
                birth: 0.0,
                death: density,
                has_children,
                stability: 0.0,
            };
            if rows > 0 {
                if leaf as usize == leaves.len() {
                    leaves.push(Leaf { parent: leaf, newest, size: 0 });
                    clusters.push(born(false));
                }
                let set = root(&mut leaves, leaf);
                leaves[set].size += rows;
                exits[place].cluster = leaves[set].newest;
                place += 1;
                continue;
            }
            let sets = [place, place + 1].map(|place| root(&mut leaves, exits[place].cluster));
            let [a, b] = sets.map(|set| leaves[set]);
            for (exit, own) in exits[place..].iter_mut().zip([a, b]) {
                let child = &mut clusters[own.newest as usize];
                (child.parent, child.birth, child.size) = (newest, density, own.size);
                (exit.cluster, exit.rows) = (newest, own.size);
            }
            let parent = if a.size < b.size { b.parent } else { a.parent };
            sets.into_iter().for_each(|set| leaves[set] = Leaf { parent, newest, size: a.size + b.size });
            clusters.push(born(true));
            place += 2;
        }
    }
}
