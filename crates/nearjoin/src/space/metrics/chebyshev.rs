//! The largest difference.

use crate::runtime::Result;
use crate::space::geometry::SpaceOptions;
use crate::space::norm::Norm;

pub fn space(_: &SpaceOptions, _: usize) -> Result<Norm> {
    Ok(Norm::Largest)
}
