//! The CUDA programs, and the macros that each is compiled with.

use nearjoin_cuda::Program;

/// Record slots that a warp claims at a time.
pub const RECORD_RUN: usize = 256;

macro_rules! headers {
    ($($name:literal),*) => { &[$(($name, include_str!($name))),*] };
}
const HEADERS: &[(&str, &str)] = headers!["bound.cuh", "common.cuh", "grid.cuh", "reference.cuh", "work.cuh"];

fn program(source: &'static str, defines: &[(&'static str, usize)]) -> Program {
    let defines =
        [("RECORD_RUN", RECORD_RUN)].iter().chain(defines).map(|&(name, value)| (name, value.to_string()));
    Program { source, headers: HEADERS, defines: defines.collect() }
}

pub fn layout() -> Program {
    program(include_str!("layout.cu"), &[])
}

pub fn direct(columns: usize, shortc: bool) -> Program {
    program(include_str!("direct.cu"), &[("COLUMNS", columns), ("SHORTC", shortc.into())])
}

pub fn lists() -> Program {
    program(include_str!("lists.cu"), &[])
}

#[cfg(test)]
mod tests {
    use nearjoin_cuda::Compiler;

    use super::*;

    #[test]
    fn every_kernel_compiles_for_every_architecture() {
        let compiler = match Compiler::get() {
            Ok(compiler) => compiler,
            Err(error) if std::env::var_os("NEARJOIN_REQUIRE_NVRTC").is_some_and(|value| value == "1") => {
                panic!("{error}")
            }
            Err(error) => return eprintln!("skipped: {error}"),
        };
        let fixed = [nearjoin_cuda::primitives_program(), layout(), lists()];
        for program in fixed.into_iter().chain([direct(1, true), direct(19, true), direct(65_536, false)]) {
            for capability in [75, 80, 90] {
                let image = compiler.compile(&program, capability).unwrap_or_else(|error| panic!("{error}"));
                assert!(image.starts_with(b"\x7fELF"));
            }
        }
    }
}
