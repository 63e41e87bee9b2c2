// HDBSCAN's hierarchy, from the edges of a spanning tree in order. hierarchy.rs explains the steps.
#include "sets.cuh"

constexpr u32 NONE = ~0u;

// The two nodes that an edge unites, and their rows.
struct __align__(16) Ends {
  u32 nodes[2], sizes[2];
};

// A node in one halving.
struct __align__(16) Member {
  u32 owner;       // one of the ends that name it: twice the edge, and the side
  u32 last, size;  // at the root of a set: its heaviest edge, and its rows
  u32 padding;
};

// As in data/hierarchy.rs.
struct Cluster {
  u32 parent, size;
  double birth, death, stability;
  u64 children;
};

// Row `r` is node `r`, and edge `e` makes node `rows + e`.
struct Dendrogram {
  Ends* ends;
  const double* weights;
  u32 rows, edges, least, padding;

  __device__ __forceinline__ double density(u32 edge) const { return __drcp_rn(weights[edge]); }

  // Whether its set is a cluster. The whole tree always is.
  __device__ __forceinline__ bool is_large(u32 edge, const Ends& own) const { return own.sizes[0] + own.sizes[1] >= least || edge + 1 == edges; }
  __device__ __forceinline__ u32 children(const Ends& own) const { return (own.sizes[0] >= least) + (own.sizes[1] >= least); }
  __device__ __forceinline__ bool makes_cluster(u32 edge, const Ends& own) const { return is_large(edge, own) && children(own) != 1; }
};

// The edge that this thread has in the lighter or the heavier half of its run.
__device__ __forceinline__ u64 edge_in_half(u32 half, bool is_heavier) {
  return 2 * thread_index() - (thread_index() & (half - 1)) + (is_heavier ? half : 0);
}

// A set's root is its lowest place. The newest nodes have the most edges, so they come first.
__device__ __forceinline__ u32 place_of(const Dendrogram& tree, u32 node) { return tree.rows + tree.edges - 1 - node; }

extern "C" __global__ void start_ends(Dendrogram tree, const u32* left, const u32* right) {
  if (thread_index() < tree.edges) tree.ends[thread_index()] = {{left[thread_index()], right[thread_index()]}, {1, 1}};
}

// The four steps of a halving.
extern "C" __global__ void start_sets(Dendrogram tree, u32 half, u32* parents, Member* members) {
  const u64 edge = edge_in_half(half, false);
  if (edge >= tree.edges) return;
  const Ends own = tree.ends[edge];
  for (u32 side = 0; side < 2; side++) {
    const u32 place = place_of(tree, own.nodes[side]);
    parents[place] = place, members[place] = {2 * (u32)edge + side, 0, 0, 0};
  }
}

extern "C" __global__ void unite_sets(Dendrogram tree, u32 half, u32* parents, Member*) {
  const u64 edge = edge_in_half(half, false);
  if (edge < tree.edges) Sets{nullptr, parents}.unite(place_of(tree, tree.ends[edge].nodes[0]), place_of(tree, tree.ends[edge].nodes[1]));
}

extern "C" __global__ void measure_sets(Dendrogram tree, u32 half, u32* parents, Member* members) {
  const u64 edge = edge_in_half(half, false);
  u32 root = NONE, size = 0;
  if (edge < tree.edges) {
    const Ends own = tree.ends[edge];
    for (u32 side = 0; side < 2; side++) size += members[place_of(tree, own.nodes[side])].owner == 2 * edge + side ? own.sizes[side] : 0;
    root = Sets{nullptr, parents}.root(place_of(tree, own.nodes[0]));
  }
  // One set may have most edges. Its last lane adds for all its lanes.
  const u32 common = least_in_warp(root), lanes = __ballot_sync(WARP, root == common);
  u32 total = root == common ? size : 0;
  for (u32 step = 16; step > 0; step /= 2) total += __shfl_xor_sync(WARP, total, step);
  if (root == NONE || (root == common && lanes >> lane_index() != 1)) return;
  atomicAdd(&members[root].size, root == common ? total : size);
  atomicMax(&members[root].last, (u32)edge);
}

extern "C" __global__ void rename_ends(Dendrogram tree, u32 half, u32* parents, Member* members) {
  const u64 edge = edge_in_half(half, true);
  if (edge >= tree.edges) return;
  Ends own = tree.ends[edge];
  for (u32 side = 0; side < 2; side++) {
    const u32 place = place_of(tree, own.nodes[side]), owner = members[place].owner;
    if (owner == NONE || (owner / 2 & half)) continue;
    const Member set = members[Sets{nullptr, parents}.root(place)];
    own.nodes[side] = tree.rows + set.last, own.sizes[side] = set.size;
  }
  tree.ends[edge] = own;
}

extern "C" __global__ void clear_members(u64 nodes, Member* members) {
  if (thread_index() < nodes) members[thread_index()] = {NONE, 0, 0, 0};
}

// A small node links up to its parent. A large one links to itself there, and down to its one large child unless it makes a cluster.
extern "C" __global__ void link_nodes(Dendrogram tree, u32* ups, u32* downs, u32* makes_cluster) {
  const u32 edge = thread_index();
  if (thread_index() >= tree.edges) return;
  const Ends own = tree.ends[edge];
  for (u32 side = 0; side < 2; side++) {
    if (own.sizes[side] < tree.least) ups[own.nodes[side]] = tree.rows + edge;
  }
  makes_cluster[edge] = tree.makes_cluster(edge, own);
  downs[edge] = tree.children(own) == 1 ? own.nodes[own.sizes[1] >= tree.least] - tree.rows : edge;
}

// Each link passes over at least the one that it leads to.
extern "C" __global__ void double_links(u32* links, u64 count, u32* has_moved) {
  if (thread_index() >= count) return;
  const u32 next = links[thread_index()], further = links[next];
  if (further != next) links[thread_index()] = further, *has_moved = 1;
}

// From here on, `downs` leads to the edge that makes each large edge's cluster, which `numbers` numbers. Small edges sort last.
extern "C" __global__ void find_clusters(Dendrogram tree, const u32* downs, const u64* numbers, Cluster* clusters, u64* keys) {
  const u32 edge = thread_index();
  if (thread_index() >= tree.edges) return;
  const Ends own = tree.ends[edge];
  const u32 number = keys[edge] = numbers[tree.is_large(edge, own) ? downs[edge] : tree.edges];
  if (edge + 1 == tree.edges) clusters[number].parent = NONE, clusters[number].size = 0, clusters[number].birth = 0;
  if (!tree.makes_cluster(edge, own)) return;
  clusters[number].death = tree.density(edge), clusters[number].children = tree.children(own);
  for (u32 side = 0; side < tree.children(own); side++) {
    Cluster& child = clusters[numbers[downs[own.nodes[side] - tree.rows]]];
    child.parent = number, child.size = own.sizes[side], child.birth = tree.density(edge);
  }
}

__device__ __forceinline__ double term(const Dendrogram& tree, const Cluster& cluster, u32 edge, u32 rows) {
  return __dmul_rn(__dsub_rn(tree.density(edge), cluster.birth), rows);
}

// The edges are now in the `order` of their clusters. The first of each makes it, and so has two terms: this is that of its right side.
extern "C" __global__ void find_terms(Dendrogram tree, const u64* keys, const u32* order, const Cluster* clusters, u32 count, u32* starts,
                                      double* terms) {
  const u64 at = thread_index();
  if (at > tree.edges) return;
  const u32 number = at < tree.edges ? keys[at] : count;
  if (at == 0 || keys[at - 1] != number) starts[number] = at;
  if (number == count) return;
  const Ends own = tree.ends[order[at]];
  terms[at] = term(tree, clusters[number], order[at], own.sizes[tree.children(own) != 1 || own.sizes[1] < tree.least]);
}

// A warp adds up each cluster's terms, in the host's order.
extern "C" __global__ void add_terms(Dendrogram tree, const u32* order, const u32* starts, const double* terms, u32 count, Cluster* clusters) {
  constexpr u32 LINES = 4;
  const u64 number = thread_index() / 32;
  if (number >= count) return;
  const u32 start = starts[number], end = starts[number + 1], length = end - start;
  double sum = 0;
  for (u32 done = 0; done < length; done += 32 * LINES) {
    double own[LINES];
#pragma unroll
    for (u32 line = 0; line < LINES; line++) own[line] = done + 32 * line + lane_index() < length ? terms[end - 1 - done - 32 * line - lane_index()] : 0;
#pragma unroll
    for (u32 line = 0; line < LINES; line++) {
      for (u32 lane = 0; lane < 32 && done + 32 * line + lane < length; lane++) sum = __dadd_rn(sum, __shfl_sync(WARP, own[line], lane));
    }
  }
  if (lane_index() == 0) clusters[number].stability = __dadd_rn(sum, term(tree, clusters[number], order[start], tree.ends[order[start]].sizes[0]));
}

extern "C" __global__ void find_exits(Dendrogram tree, const u32* ups, const u32* downs, const u64* numbers, u32* exits, double* densities) {
  const u64 row = thread_index();
  if (row >= tree.rows) return;
  const bool has_edge = ups[row] != row;
  exits[row] = has_edge ? numbers[downs[ups[row] - tree.rows]] : NONE;
  densities[row] = has_edge ? tree.density(ups[row] - tree.rows) : 0;
}
