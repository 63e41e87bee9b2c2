//! What the Python package needs of a card beside joins: its tensors as inputs, and results that stay there.

mod atoms;
mod clusters;
mod devices;
mod input;
mod keys;
mod output;

use nearjoin_cuda::Program;
pub use nearjoin_cuda::add_compiler_directory;

use crate::backend::programs;
pub use atoms::CardEntries;
pub use clusters::CardClusters;
pub use devices::{Devices, devices};
pub use input::{CardMatrix, CardPoints, Number, download, wait_for};
pub use keys::CardKeys;
pub use output::{CardArray, CardLists};

fn program() -> Program {
    programs::program(include_str!("resident.cu"), &[])
}

#[test]
fn the_kernels_compile_for_every_architecture() {
    programs::tests::compile(|_| vec![program(), atoms::program()]);
}
