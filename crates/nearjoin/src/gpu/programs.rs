//! The CUDA programs, and the macros that each is compiled with.

use nearjoin_cuda::Program;

use super::tiling::Tiling;
use crate::Metric;
use crate::index::Index;
use crate::index::tree::TREE_COLUMNS;
use crate::metric::Norm;

/// Record slots that a warp claims at a time.
pub const RECORD_RUN: usize = 256;

macro_rules! headers {
    ($($name:literal),*) => { &[$(($name, include_str!($name))),*] };
}
const HEADERS: &[(&str, &str)] = headers![
    "bound.cuh",
    "common.cuh",
    "frame.cuh",
    "grid.cuh",
    "index.cuh",
    "ptx.cuh",
    "reference.cuh",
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

/// The macros of `index.cuh`.
fn searching(index: &Index, columns: usize, norm: Norm) -> [Define; 3] {
    let tree = matches!(index, Index::Tree);
    [
        ("TREE", tree.into()),
        ("BOX_COLUMNS", if tree { columns.min(TREE_COLUMNS) } else { 0 }),
        ("NORM", norm as usize),
    ]
}

pub fn layout() -> Program {
    program(include_str!("layout.cu"), &[])
}

pub fn tree() -> Program {
    program(include_str!("tree.cu"), &[])
}

pub fn encode() -> Program {
    program(include_str!("encode.cu"), &[])
}

pub fn direct(index: &Index, columns: usize, norm: Norm, shortc: bool) -> Program {
    program(
        include_str!("direct.cu"),
        &[&searching(index, columns, norm), &[("COLUMNS", columns), ("SHORTC", shortc.into())]],
    )
}

pub fn matrix(index: &Index, columns: usize, tiling: Tiling) -> Program {
    let Tiling { depth, chunk, block_rows, stages, wgmma, .. } = tiling;
    let own = [
        ("DEPTH", depth),
        ("CHUNK", chunk),
        ("BLOCK_ROWS", block_rows),
        ("STAGES", stages),
        ("WGMMA", wgmma.into()),
    ];
    program(include_str!("matrix.cu"), &[&searching(index, columns, Norm::Squares), &own])
}

pub fn self_test(wgmma: bool) -> Program {
    program(include_str!("self_test.cu"), &[&[("WGMMA", wgmma.into())]])
}

/// `spread` says that the records come from the matrix kernel.
pub fn lists(metric: Metric, spread: bool) -> Program {
    let own = [
        ("NORM", metric.norm() as usize),
        ("COSINE", (metric == Metric::Cosine).into()),
        ("SPREAD", spread.into()),
    ];
    program(include_str!("lists.cu"), &[&own])
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;
    use nearjoin_cuda::{CardInfo, Compiler};
    use rayon::prelude::*;

    use super::*;

    #[test]
    fn every_kernel_compiles_for_every_architecture() {
        let compiler = match Compiler::get() {
            Ok(compiler) => compiler,
            Err(error) => return crate::tests::skip("NEARJOIN_REQUIRE_NVRTC", error),
        };
        let grid = Index::Grid(Box::new(Zeroable::zeroed()));
        for (capability, shared_memory) in [(75, 64 << 10), (80, 163 << 10), (90, 227 << 10)] {
            let card = CardInfo { capability, shared_memory, ..CardInfo::default() };
            let mut programs = vec![nearjoin_cuda::primitives_program(), layout(), tree(), encode()];
            programs.extend([lists(Metric::Cosine, true), lists(Metric::Manhattan, false)]);
            programs.push(direct(&grid, 1, Norm::Squares, true));
            programs.push(direct(&Index::Tree, 19, Norm::Sum, true));
            programs.push(direct(&grid, 65_536, Norm::Largest, false));
            for (index, columns) in [(&Index::Tree, 16), (&grid, 4096)] {
                let tiling = Tiling::new(columns, &card, true);
                assert_eq!(tiling.is_some(), capability >= 80);
                programs.extend(tiling.map(|tiling| matrix(index, columns, tiling)));
            }
            programs.extend((capability >= 80).then(|| self_test(capability == 90)));
            programs.par_iter().for_each(|program| {
                let image = compiler.compile(program, capability).unwrap_or_else(|error| panic!("{error}"));
                assert!(image.starts_with(b"\x7fELF"));
            });
        }
    }
}
