//! `nearjoin equi`.

mod bad_input;
mod blocks;
mod groups;
mod keys;
mod real_data;
mod shards;
mod spellings;
mod tables;

use crate::tables::array;
