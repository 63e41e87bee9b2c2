//! The contract, checked through the public interface against a brute-force oracle.
//!
//! Test names end in `cpu` or `gpu`. GPU tests report a skip on a machine without one, and fail there when
//! `NEARJOIN_REQUIRE_GPU=1`. Those with `large` in their name evaluate over 1e8 pairs or return over 1e7.
//!
//! On the GPU each new combination of width, metric, kernel, tree or no tree, `shortc` and `wgmma` costs a compile
//! of about a second, so the tests share their widths where they can.

/// Makes a `cpu` and a `gpu` test of each named `fn(Device)`.
macro_rules! on_each_device {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[test]
            fn cpu() {
                super::$test(nearjoin::Device::Cpu);
            }

            #[test]
            fn gpu() {
                if crate::skip::has_gpu() {
                    super::$test(nearjoin::Device::Gpu);
                }
            }
        }
    )+};
}

// The harness.
mod bury;
mod check;
mod configurations;
mod generate;
mod oracle;
mod skip;
mod table;

// The tests.
mod bound;
mod by;
mod cases;
mod coarse;
mod control;
mod crew;
mod data;
mod equal_rows;
mod equi;
mod errors;
mod explain;
mod groups;
mod index;
mod knn;
mod long_rows;
mod metrics;
mod places;
mod properties;
mod sanitizer;
mod shards;
mod tree;
mod untidy;
