//! Builds the [`Hierarchy`] on the host, lightest edge first.
//!
//! The time goes to cache misses. So one pass follows the small sets, and names a cluster only by one of its leaves. A second then
//! follows the clusters, and knows ahead which it will need.

use rayon::prelude::*;

use crate::data::{Cluster, Edge, Hierarchy};
use crate::runtime::{host, prefetch};

const NONE: u32 = Cluster::NONE;
/// The steps whose memory is fetched before it is wanted.
const AHEAD: usize = 24;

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

struct Growth {
    clusters: Vec<Cluster>,
    members: Vec<Member>,
    exits: Vec<Exit>,
}

pub fn hierarchy(edges: Vec<Edge>, rows: usize, min_cluster_size: usize) -> Hierarchy {
    let (growth, mut exits, mut densities) =
        (Growth::new(edges, rows, min_cluster_size), host::roomy(rows), host::roomy(rows));
    let exit = |row| {
        let exit = growth.exits.get(growth.members[growth.root(row)].exit as usize);
        exit.map_or((NONE, 0.0), |exit| (exit.cluster, exit.density))
    };
    (0..rows as u32)
        .into_par_iter()
        .with_min_len(1 << 12)
        .map(exit)
        .unzip_into_vecs(&mut exits, &mut densities);
    Hierarchy { clusters: growth.clusters, exits, densities }
}

impl Growth {
    fn new(edges: Vec<Edge>, rows: usize, min_cluster_size: usize) -> Self {
        let members =
            host::atomics(rows, |row| Member { parent: row as u32, size: 1, leaf: NONE, exit: NONE });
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
            let born = |children| Cluster {
                parent: NONE,
                size: 0,
                birth: 0.0,
                death: density,
                children,
                stability: 0.0,
            };
            if rows > 0 {
                if leaf as usize == leaves.len() {
                    leaves.push(Leaf { parent: leaf, newest, size: 0 });
                    clusters.push(born(0));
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
            clusters.push(born(2));
            place += 2;
        }
    }
}
