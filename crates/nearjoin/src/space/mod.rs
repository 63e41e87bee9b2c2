//! What distance means: the metrics, the reference distance, and the bounds within which fast arithmetic may stand in for it.

mod bound;
mod equal;
mod frame;
mod geometry;
mod islands;
mod metrics;
mod norm;
mod problem;
mod product;
mod reference;
mod unit;
mod validate;

pub use bound::{Bound, Limits, Precision, Radius, Scale, rival_total};
pub use equal::{EqualRows, TWINS_TO_TRIM};
pub use frame::{CLAMP, Frame, FrameColumn, Sample};
pub use geometry::{Geometry, SpaceOptions};
pub use islands::Islands;
pub use metrics::Metric;
pub use norm::Norm;
pub use problem::{Base, Problem};
pub use product::{Aim, Format, Product, TENSOR_ERROR, TERM_COLUMNS};
pub use reference::Reference;
pub use unit::Unit;
