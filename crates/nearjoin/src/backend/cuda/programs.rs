//! The CUDA programs, and the macros that each is compiled with.

use nearjoin_cuda::Program;

use super::filter::STOP;
use super::hashed::head;
use super::nearest::LONGEST_SHARED_HEAP;
use super::tiling::{Tiling, Values};
use crate::backend::quota::{HEAD_START_PERCENT, PAIRS_FOR_RECORD, RECHECKS_FOR_RECORD};
use crate::index::TREE_COLUMNS;
use crate::space::{Geometry, Norm, Precision};

/// Rows whose short lists one warp sorts.
pub const SORTED_ROWS: usize = 8;
/// Positions of the tree that a block splits by itself, and the bins that place the cut of a larger node.
pub const TREE_CHUNK: usize = 4096;
pub const TREE_BINS: usize = 1024;

macro_rules! headers {
    ($($name:literal),*) => { &[$(($name, include_str!($name))),*] };
}
const HEADERS: &[(&str, &str)] = headers![
    "bound.cuh",
    "common.cuh",
    "conditions.cuh",
    "digits.cuh",
    "frame.cuh",
    "grid.cuh",
    "index.cuh",
    "nearest.cuh",
    "ptx.cuh",
    "quota.cuh",
    "reference.cuh",
    "sets.cuh",
    "spanning.cuh",
    "sums.cuh",
    "tree.cuh",
    "walk.cuh",
    "work.cuh"
];

type Define = (&'static str, usize);

/// Every program has these.
const CONSTANTS: &[Define] = &[
    ("TREE_COLUMNS", TREE_COLUMNS),
    ("STOP", STOP as usize),
    ("PAIRS_FOR_RECORD", PAIRS_FOR_RECORD as usize),
    ("RECHECKS_FOR_RECORD", RECHECKS_FOR_RECORD as usize),
    ("HEAD_START_PERCENT", HEAD_START_PERCENT as usize),
];

pub fn program(source: &'static str, defines: &[&[Define]]) -> Program {
    let defines = [CONSTANTS, &defines.concat()].concat();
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
    Tree(Precision),
    /// Part of a scan, with a radius for each left row.
    Rounds,
}

/// The macro of `real`. Without it, that is `float`.
fn holding(precision: Precision) -> Define {
    ("DOUBLE", (precision == Precision::Double).into())
}

/// The macros of `index.cuh`.
fn searching(source: Source, columns: usize) -> [Define; 4] {
    let is_tree = matches!(source, Source::Tree(_));
    [
        holding(if let Source::Tree(precision) = source { precision } else { Precision::Single }),
        ("TREE", is_tree.into()),
        ("ROUNDS", (source == Source::Rounds).into()),
        ("BOX_COLUMNS", if is_tree { columns.min(TREE_COLUMNS) } else { 0 }),
    ]
}

/// The macros of `bound.cuh`.
fn adding(norm: Norm, periodic: bool) -> [Define; 2] {
    [("NORM", norm as usize), ("PERIODIC", periodic.into())]
}

/// Adds the macros of a metric that has a `Scoring`.
fn scored(mut program: Program, geometry: &Geometry) -> Program {
    let Some(scoring) = geometry.scoring() else { return program };
    let flags = [("SCORED", true), ("BITS", scoring.compares_bits()), ("SIZED", geometry.has_sizes())];
    program.defines.extend(flags.map(|(name, is_set)| (name, u8::from(is_set).to_string())));
    let formulas = scoring.size_formulas().map(|own| {
        [("SIZE", own.size), ("SHIFT", own.shift), ("NEAREST_SIZE", own.nearest_size), ("WEIGHT", own.weight)]
    });
    program.defines.extend(formulas.into_iter().flatten().map(|(name, formula)| (name, formula.into())));
    program
}

/// The same program for a join that has conditions, if it has.
pub fn conditioned(mut program: Program, has_conditions: bool) -> Program {
    program.defines.extend(has_conditions.then(|| ("CONDITIONS", "1".into())));
    program
}

/// A program that includes `reference.cuh`.
fn measuring(source: &'static str, geometry: &Geometry, columns: usize, own: &[Define]) -> Program {
    let (norm, formulas) = (adding(geometry.norm, geometry.is_periodic()), geometry.space.formulas());
    let divides = geometry.is_normalized && geometry.scoring().is_none();
    let mut program =
        program(source, &[&norm, &[("NORMALIZED", divides.into()), ("WIDE", (columns >= 32).into())], own]);
    program.defines.extend([("DISTANCE", formulas.distance.into()), ("RADIUS", formulas.radius.into())]);
    scored(program, geometry)
}

pub fn layout() -> Program {
    program(include_str!("layout.cu"), &[])
}

pub fn tree(precision: Precision) -> Program {
    program(include_str!("tree.cu"), &[&[("CHUNK", TREE_CHUNK), ("BINS", TREE_BINS), holding(precision)]])
}

pub fn encode(precision: Precision) -> Program {
    program(include_str!("encode.cu"), &[&[holding(precision)]])
}

pub fn rotate() -> Program {
    program(include_str!("rotate.cu"), &[])
}

pub fn scores(geometry: &Geometry) -> Program {
    measuring(include_str!("scores.cu"), geometry, 0, &[])
}

pub fn hashed(words: usize) -> Program {
    program(include_str!("hashed.cu"), &[&[("HEAD", head(words))]])
}

/// What the direct kernel does beside sending records.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extra {
    None,
    /// It passes over solid tiles.
    Sets,
    /// It counts the pairs whose bin is sure, between at most so many edges: a power of two.
    Bins(usize),
}

pub fn direct(source: Source, columns: usize, geometry: &Geometry, shortc: bool, extra: Extra) -> Program {
    let edges = if let Extra::Bins(edges) = extra { edges } else { 0 };
    program(
        include_str!("direct.cu"),
        &[
            &searching(source, columns),
            &adding(geometry.norm, geometry.is_periodic()),
            &[
                ("COLUMNS", columns),
                ("SHORTC", shortc.into()),
                ("SETS", (extra == Extra::Sets).into()),
                ("EDGES", edges),
            ],
        ],
    )
}

pub fn matrix(source: Source, columns: usize, geometry: &Geometry, tiling: Tiling) -> Program {
    let Tiling { values, depth, chunk, block_rows, stages, wgmma, .. } = tiling;
    let own = [
        ("BYTES", (values != Values::Half).into()),
        ("KEYS", (source == Source::Rounds).into()),
        ("DEPTH", depth),
        ("CHUNK", chunk),
        ("BLOCK_ROWS", block_rows),
        ("STAGES", stages),
        ("WGMMA", wgmma.into()),
    ];
    let defines: [&[_]; 3] = [&searching(source, columns), &adding(Norm::Squares, false), &own];
    scored(program(include_str!("matrix.cu"), &defines), geometry)
}

pub fn self_test(wgmma: bool) -> Program {
    program(include_str!("self_test.cu"), &[&[("WGMMA", wgmma.into()), ("BYTES", 0)]])
}

/// `spread` says that the records come from the matrix kernel, and `candidates` that unsure pairs are to be kept.
pub fn lists(geometry: &Geometry, columns: usize, spread: bool, candidates: bool) -> Program {
    measuring(
        include_str!("lists.cu"),
        geometry,
        columns,
        &[("SPREAD", spread.into()), ("CANDIDATES", candidates.into()), ("SORTED_ROWS", SORTED_ROWS)],
    )
}

/// `spread` is as for [`lists`].
pub fn components(spread: bool) -> Program {
    program(include_str!("components.cu"), &[&[("SPREAD", spread.into())]])
}

/// `spread` is as for [`lists`].
pub fn bins(geometry: &Geometry, columns: usize, spread: bool) -> Program {
    measuring(include_str!("bins.cu"), geometry, columns, &[("SPREAD", spread.into())])
}

pub fn spanning() -> Program {
    program(include_str!("spanning.cu"), &[])
}

pub fn hierarchy() -> Program {
    program(include_str!("hierarchy.cu"), &[])
}

/// A program that includes `walk.cuh`.
fn walking(
    source: &'static str,
    geometry: &Geometry,
    columns: usize,
    shortc: bool,
    own: &[Define],
) -> Program {
    let shape = [("COLUMNS", columns), ("BOX_COLUMNS", columns.min(TREE_COLUMNS)), ("SHORTC", shortc.into())];
    measuring(source, geometry, columns, &[&shape, own].concat())
}

pub fn bridges(geometry: &Geometry, columns: usize, shortc: bool, precision: Precision) -> Program {
    walking(include_str!("bridges.cu"), geometry, columns, shortc, &[holding(precision)])
}

pub fn select(geometry: &Geometry, columns: usize) -> Program {
    measuring(include_str!("select.cu"), geometry, columns, &[])
}

pub fn walk(
    geometry: &Geometry,
    columns: usize,
    shortc: bool,
    precision: Precision,
    sought: usize,
) -> Program {
    let own = [holding(precision), ("SHARED_HEAPS", (sought <= LONGEST_SHARED_HEAP).into())];
    walking(include_str!("walk.cu"), geometry, columns, shortc, &own)
}

#[cfg(test)]
pub mod tests {
    use nearjoin_cuda::{CardInfo, Compiler};
    use rayon::prelude::*;

    use super::super::bins::MOST_EDGES;
    use super::super::tiling::Values::{Bits, Byte, Half};
    use super::super::tiling::Width;
    use super::*;
    use crate::runtime::{Recorder, Tune};
    use crate::space::Precision::{Double, Single};
    use crate::space::{Metric, SpaceOptions};

    /// The compute capability of each architecture, and the KiB of shared memory that a block can have there.
    const CARDS: [(u32, usize); 11] = [
        (75, 64),
        (80, 163),
        (86, 99),
        (87, 163),
        (89, 99),
        (90, 227),
        (100, 227),
        (103, 227),
        (110, 227),
        (120, 99),
        (121, 99),
    ];

    /// Compiles the programs that each architecture would get.
    pub fn compile(programs: impl Fn(&CardInfo) -> Vec<Program>) {
        let compiler = match Compiler::get() {
            Ok(compiler) => compiler,
            Err(error) => return crate::runtime::testing::skip("NEARJOIN_REQUIRE_NVRTC", error),
        };
        for (capability, shared_memory) in CARDS.map(|(capability, kib)| (capability, kib << 10)) {
            programs(&CardInfo { capability, shared_memory, ..CardInfo::default() }).par_iter().for_each(
                |program| {
                    let image =
                        compiler.compile(program, capability).unwrap_or_else(|error| panic!("{error}"));
                    assert!(image.starts_with(b"\x7fELF"));
                },
            );
        }
    }

    #[test]
    fn every_kernel_compiles_for_every_architecture() {
        let of = |metric, periods| {
            Geometry::new(&SpaceOptions { metric, periods, ..SpaceOptions::default() }, 2).unwrap()
        };
        let [euclidean, cosine, largest] =
            [Metric::Euclidean, Metric::Cosine, Metric::Chebyshev].map(|metric| of(metric, None));
        let [dot, hamming, jaccard] =
            [Metric::Dot, Metric::Hamming, Metric::Jaccard].map(|metric| of(metric, None));
        let boxed = of(Metric::Manhattan, Some(vec![1.0]));
        compile(|card| {
            let mut programs =
                vec![nearjoin_cuda::primitives_program(), layout(), rotate(), components(true)];
            programs.extend(
                [Single, Double].into_iter().flat_map(|precision| [tree(precision), encode(precision)]),
            );
            // No metric has code that differs between architectures.
            let is_thorough = card.capability == 90;
            let metrics = Metric::ALL.iter().take(if is_thorough { usize::MAX } else { 1 });
            programs.extend(metrics.map(|&(_, metric)| select(&of(metric, None), 64)));
            programs.extend([lists(&cosine, 64, true, false), lists(&boxed, 3, false, true)]);
            programs.extend([walk(&boxed, 3, true, Double, 1), walk(&cosine, 19, true, Single, 1000)]);
            programs.extend([
                spanning(),
                hierarchy(),
                bridges(&boxed, 3, true, Single),
                bins(&cosine, 64, true),
                scores(&jaccard),
            ]);
            programs.push(direct(Source::Grid, 3, &boxed, true, Extra::Sets));
            programs.push(direct(Source::Tree(Single), 19, &euclidean, true, Extra::None));
            programs.push(direct(Source::Tree(Double), 3, &boxed, true, Extra::Bins(MOST_EDGES)));
            programs.push(direct(Source::Rounds, 65_536, &largest, false, Extra::None));
            let multiplying = |(source, columns, geometry, values)| {
                let tiling =
                    Tiling::new(Width { columns, values }, card, &Tune::parse(&[], &Recorder::new()));
                assert!(tiling.is_none_or(|tiling| tiling.shared_bytes <= card.shared_memory));
                assert_eq!(tiling.is_some(), card.capability >= 80);
                tiling.map(|tiling| matrix(source, columns, geometry, tiling))
            };
            for (source, columns) in [(Source::Tree(Single), 16), (Source::Rounds, 384), (Source::Grid, 4096)]
            {
                programs.extend(
                    [Half, Byte]
                        .map(|values| (source, columns, &cosine, values))
                        .into_iter()
                        .flat_map(multiplying),
                );
            }
            programs.extend(multiplying((Source::Rounds, 8, &jaccard, Bits)));
            programs.push(conditioned(hashed(2), true));
            if is_thorough {
                let scored = [
                    (Source::Grid, 8, &hamming, Bits),
                    (Source::Rounds, 64, &dot, Half),
                    (Source::Grid, 64, &dot, Byte),
                ];
                let mut others = Vec::from_iter(scored.into_iter().flat_map(multiplying));
                others.extend([
                    scores(&hamming),
                    scores(&dot),
                    lists(&dot, 64, true, true),
                    bridges(&cosine, 19, true, Double),
                ]);
                others.extend([
                    walk(&euclidean, 3, true, Single, 9),
                    direct(Source::Grid, 3, &euclidean, true, Extra::Bins(1)),
                ]);
                programs.extend(others.into_iter().map(|program| conditioned(program, true)));
            }
            programs.extend((card.capability >= 80).then(|| self_test(card.capability == 90)));
            programs
        });
    }
}
