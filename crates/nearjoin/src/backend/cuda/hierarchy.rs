//! HDBSCAN's [`Hierarchy`], built on the card to the host's bits. The kernels are in `hierarchy.cu`.
//!
//! The dendrogram comes from *halvings*. The edges lie in runs, at first one, and each edge names the two nodes that its rows are in
//! when its run begins. A halving unites the nodes of each run's lighter half, and gives the heavier half the names of those sets. No
//! node is named in two runs, so all share one union-find. Once each run is one edge, its nodes are its children.
//!
//! Links that double their reach then find the edge at which each row leaves a cluster, and the cluster of each edge.

use bytemuck::{Pod, Zeroable};
use nearjoin_cuda::{Argument, Buffer, Error, Module, Result, Shape};

use super::spanning::DeviceEdges;
use super::{layout, programs};
use crate::data::{Cluster, Hierarchy, Rows};

/// `Dendrogram` in `hierarchy.cu`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct DendrogramView {
    ends: u64,
    weights: u64,
    rows: u32,
    edges: u32,
    least: u32,
    padding: u32,
}

struct Dendrogram<'e> {
    edges: &'e DeviceEdges,
    module: Module,
    view: DendrogramView,
    _ends: Buffer<[u32; 4]>,
}

impl DeviceEdges {
    /// For an input of so many rows, on the threads of the current pool. `None` if the card has no room.
    pub fn hierarchy(
        &self,
        rows: usize,
        min_cluster_size: usize,
    ) -> crate::runtime::Result<Option<Hierarchy>> {
        match Dendrogram::new(self, rows, min_cluster_size).and_then(|dendrogram| dendrogram.condense()) {
            Err(Error::OutOfMemory(_)) => Ok(None),
            outcome => Ok(Some(outcome?)),
        }
    }
}

impl<'e> Dendrogram<'e> {
    fn new(edges: &'e DeviceEdges, rows: usize, min_cluster_size: usize) -> Result<Self> {
        let (stream, count) = (&edges.stream, edges.left.len());
        let (module, ends) = (stream.card().module(&programs::hierarchy())?, stream.allocate(count)?);
        let view = DendrogramView {
            ends: ends.at(0),
            weights: edges.weights.at(0),
            rows: rows as u32,
            edges: count as u32,
            least: min_cluster_size.min(u32::MAX as usize) as u32,
            padding: 0,
        };
        let own = Self { edges, module, view, _ends: ends };
        let (parents, members) =
            (stream.allocate::<u32>(rows + count)?, stream.allocate::<[u32; 4]>(rows + count)?);
        own.launch("start_ends", count, &[&view, &edges.left, &edges.right])?;
        own.launch("clear_members", members.len(), &[&(members.len() as u64), &members])?;
        for half in (0..count.next_power_of_two().ilog2()).rev().map(|power| 1usize << power) {
            for step in ["start_sets", "unite_sets", "measure_sets", "rename_ends"] {
                own.launch(
                    step,
                    count.div_ceil(2 * half) * half,
                    &[&view, &(half as u32), &parents, &members],
                )?;
            }
        }
        Ok(own)
    }

    fn launch(&self, name: &'static str, threads: usize, arguments: &[&dyn Argument]) -> Result<()> {
        self.edges.stream.launch(self.module.kernel(name)?, Shape::covering(threads), arguments)
    }

    /// Makes each link lead to the end of its chain, which links to itself.
    fn follow(&self, links: &Buffer<u32>) -> Result<()> {
        loop {
            let has_moved = self.edges.stream.zeros::<u32>(1)?;
            self.launch("double_links", links.len(), &[links, &(links.len() as u64), &has_moved])?;
            if self.edges.stream.read(&has_moved, 0)? == [0] {
                return Ok(());
            }
        }
    }

    fn condense(&self) -> Result<Hierarchy> {
        let (stream, view) = (&self.edges.stream, &self.view);
        let (rows, edges) = (view.rows as usize, view.edges as usize);
        let numbered = |count: usize| layout::numbered(stream, &Rows::Span(0..count as u32));
        let (ups, downs, makes_cluster) =
            (numbered(rows + edges)?, stream.allocate(edges)?, stream.allocate(edges)?);
        self.launch("link_nodes", edges, &[view, &ups, &downs, &makes_cluster])?;
        self.follow(&ups).and(self.follow(&downs))?;
        let numbers = stream.prefix_sums(&makes_cluster)?;
        let [count] = stream.read(&numbers, edges)?.map(|count| count as u32);

        let (clusters, mut keys) = (stream.allocate::<Cluster>(count as usize)?, stream.allocate(edges)?);
        self.launch("find_clusters", edges, &[view, &downs, &numbers, &clusters, &keys])?;
        let mut order = numbered(edges)?;
        stream.sort(&mut keys, &mut order, 0..count.ilog2() + 1)?;
        let (starts, terms) = (stream.allocate::<u32>(count as usize + 1)?, stream.allocate::<f64>(edges)?);
        self.launch("find_terms", edges + 1, &[view, &keys, &order, &clusters, &count, &starts, &terms])?;
        self.launch("add_terms", 32 * count as usize, &[view, &order, &starts, &terms, &count, &clusters])?;

        let (exits, densities) = (stream.allocate(rows)?, stream.allocate(rows)?);
        self.launch("find_exits", rows, &[view, &ups, &downs, &numbers, &exits, &densities])?;
        let (clusters, exits) = (self.edges.download(&clusters)?, self.edges.download(&exits)?);
        Ok(Hierarchy { clusters, exits, densities: self.edges.download(&densities)? })
    }
}
