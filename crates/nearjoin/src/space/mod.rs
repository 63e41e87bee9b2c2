//! What distance means: the metrics, the reference distance, and the bounds within which fast arithmetic may stand in for it.

mod bins;
mod bits;
mod bound;
mod equal;
mod frame;
mod geometry;
mod islands;
mod matrices;
mod metrics;
mod norm;
mod problem;
mod product;
mod reference;
mod rotation;
mod scoring;
mod times;
mod unit;
mod validate;

pub use bins::{BinTotals, Bins};
pub use bits::{HashTable, HashTables};
pub use bound::{Bound, Limits, Precision, Radius, Scale, Slopes, rival_total};
pub use equal::{EqualRows, TWINS_TO_TRIM, TWINS_TO_TRIM_ON_HOST};
pub use frame::{CLAMP, Frame, FrameColumn, Sample};
pub use geometry::{Geometry, SpaceOptions};
pub use islands::Islands;
pub use matrices::{Matrix, dot};
pub use metrics::Metric;
pub use norm::Norm;
pub use problem::{Base, Problem};
pub use product::{Aim, Filter, Format, MOST_BYTE_COLUMNS, Product, Rounding, TENSOR_ERROR, TERM_COLUMNS};
pub use reference::Reference;
pub use rotation::{Axes, MOST_ROTATED_COLUMNS, Rotated, Rotation};
pub use scoring::{Each, Scoring};
pub use times::{Clock, Times};
pub use unit::Unit;
