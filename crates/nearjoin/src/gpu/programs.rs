//! The CUDA programs, and the macros that each is compiled with.

use nearjoin_cuda::Program;

use super::tiling::Tiling;
use crate::Metric;

use crate::index::tree::TREE_COLUMNS;
use crate::metric::Norm;
use crate::prepare::Geometry;

/// Record slots that a warp claims at a time.
pub const RECORD_RUN: usize = 256;
/// Positions of the tree that a block splits by itself, and the bins that place the cut of a larger node.
pub const TREE_CHUNK: usize = 4096;
pub const TREE_BINS: usize = 1024;

macro_rules! headers {
    ($($name:literal),*) => { &[$(($name, include_str!($name))),*] };
}
const HEADERS: &[(&str, &str)] = headers![
    "bound.cuh",
    "common.cuh",
    "frame.cuh",
    "grid.cuh",
    "index.cuh",
    "nearest.cuh",
    "ptx.cuh",
    "reference.cuh",
    "sums.cuh",
    "tree.cuh",
    "work.cuh"
];

type Define = (&'static str, usize);

fn program(source: &'static str, defines: &[&[Define]]) -> Program {
    let defines =
        [&[("RECORD_RUN", RECORD_RUN), ("TREE_COLUMNS", TREE_COLUMNS)][..], &defines.concat()].concat();
    Program {
        source,
        headers: HEADERS,
        defines: defines.iter().map(|&(name, value)| (name, value.to_string())).collect(),
    }
}

/// Where a filter kernel finds its candidates.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Grid,
    Tree,
    /// Part of a scan, with a radius for each left row.
    Rounds,
}

/// The macros of `index.cuh`.
fn searching(source: Source, columns: usize) -> [Define; 3] {
    [
        ("TREE", (source == Source::Tree).into()),
        ("ROUNDS", (source == Source::Rounds).into()),
        ("BOX_COLUMNS", if source == Source::Tree { columns.min(TREE_COLUMNS) } else { 0 }),
    ]
}

/// The macros of `bound.cuh`.
fn adding(norm: Norm, periodic: bool) -> [Define; 2] {
    [("NORM", norm as usize), ("PERIODIC", periodic.into())]
}

/// The macros of `reference.cuh`.
fn measuring(geometry: &Geometry) -> [Define; 4] {
    let ([norm, periodic], is) =
        (adding(geometry.norm(), geometry.is_periodic()), |metric| usize::from(geometry.metric == metric));
    [norm, periodic, ("COSINE", is(Metric::Cosine)), ("SPHERE", is(Metric::Haversine))]
}

pub fn layout() -> Program {
    program(include_str!("layout.cu"), &[])
}

pub fn tree() -> Program {
    program(include_str!("tree.cu"), &[&[("CHUNK", TREE_CHUNK), ("BINS", TREE_BINS)]])
}

pub fn encode() -> Program {
    program(include_str!("encode.cu"), &[])
}

pub fn resident() -> Program {
    program(include_str!("resident.cu"), &[])
}

pub fn clusters() -> Program {
    program(include_str!("clusters.cu"), &[])
}

pub fn direct(source: Source, columns: usize, geometry: &Geometry, shortc: bool) -> Program {
    program(
        include_str!("direct.cu"),
        &[
            &searching(source, columns),
            &adding(geometry.norm(), geometry.is_periodic()),
            &[("COLUMNS", columns), ("SHORTC", shortc.into())],
        ],
    )
}

pub fn matrix(source: Source, columns: usize, tiling: Tiling) -> Program {
    let Tiling { depth, chunk, block_rows, stages, wgmma, .. } = tiling;
    let own = [
        ("DEPTH", depth),
        ("CHUNK", chunk),
        ("BLOCK_ROWS", block_rows),
        ("STAGES", stages),
        ("WGMMA", wgmma.into()),
    ];
    program(include_str!("matrix.cu"), &[&searching(source, columns), &adding(Norm::Squares, false), &own])
}

pub fn self_test(wgmma: bool) -> Program {
    program(include_str!("self_test.cu"), &[&[("WGMMA", wgmma.into())]])
}

/// `spread` says that the records come from the matrix kernel, and `candidates` that unsure pairs are to be kept.
pub fn lists(geometry: &Geometry, spread: bool, candidates: bool) -> Program {
    program(
        include_str!("lists.cu"),
        &[&measuring(geometry), &[("SPREAD", spread.into()), ("CANDIDATES", candidates.into())]],
    )
}

pub fn select(geometry: &Geometry) -> Program {
    program(include_str!("select.cu"), &[&measuring(geometry)])
}

pub fn walk(geometry: &Geometry, columns: usize, shortc: bool) -> Program {
    let own = [("COLUMNS", columns), ("BOX_COLUMNS", columns.min(TREE_COLUMNS)), ("SHORTC", shortc.into())];
    program(include_str!("walk.cu"), &[&measuring(geometry), &own])
}

#[cfg(test)]
mod tests {

    use nearjoin_cuda::{CardInfo, Compiler};
    use rayon::prelude::*;

    use super::*;
    use crate::Options;

    #[test]
    fn every_kernel_compiles_for_every_architecture() {
        let compiler = match Compiler::get() {
            Ok(compiler) => compiler,
            Err(error) => return crate::tests::skip("NEARJOIN_REQUIRE_NVRTC", error),
        };

        let of = |options: Options| Geometry::new(&options, 2).unwrap();
        let [euclidean, cosine, sphere, largest] =
            [Metric::Euclidean, Metric::Cosine, Metric::Haversine, Metric::Chebyshev]
                .map(|metric| of(Options::new().metric(metric)));
        let boxed = of(Options::new().metric(Metric::Manhattan).periodic([1.0]));
        for (capability, shared_memory) in [(75, 64 << 10), (80, 163 << 10), (90, 227 << 10)] {
            let card = CardInfo { capability, shared_memory, ..CardInfo::default() };
            let mut programs =
                vec![nearjoin_cuda::primitives_program(), layout(), tree(), encode(), clusters(), resident()];
            programs.extend([lists(&cosine, true, false), lists(&boxed, false, true)]);
            programs.extend([select(&sphere), walk(&boxed, 3, true), walk(&cosine, 19, true)]);
            programs.extend([crate::equi::program(false, true), crate::equi::program(true, false)]);
            programs.push(direct(Source::Grid, 3, &boxed, true));
            programs.push(direct(Source::Tree, 19, &euclidean, true));
            programs.push(direct(Source::Rounds, 65_536, &largest, false));
            for (source, columns) in [(Source::Tree, 16), (Source::Rounds, 384), (Source::Grid, 4096)] {
                let tiling = Tiling::new(columns, &card, true);
                assert_eq!(tiling.is_some(), capability >= 80);
                programs.extend(tiling.map(|tiling| matrix(source, columns, tiling)));
            }
            programs.extend((capability >= 80).then(|| self_test(capability == 90)));
            programs.par_iter().for_each(|program| {
                let image = compiler.compile(program, capability).unwrap_or_else(|error| panic!("{error}"));
                assert!(image.starts_with(b"\x7fELF"));
            });
        }
    }
}
