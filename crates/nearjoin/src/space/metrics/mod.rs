//! The metrics. Each has a file with its [`Space`], and an entry in the list here.

mod chebyshev;
mod cosine;
mod euclidean;
mod haversine;
mod manhattan;

use std::str::FromStr;
use std::sync::Arc;

use super::geometry::SpaceOptions;
use super::norm::Norm;
use super::unit::Unit;
use crate::data::Embedding;
use crate::runtime::{Error, Flaw, Result};

macro_rules! metrics {
    ($($(#[$attribute:meta])* $variant:ident = $name:ident,)*) => {
        /// A reference distance. All are computed in `f64`, in column order, with no fused multiply-add.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Metric {
            $($(#[$attribute])* $variant,)*
        }

        impl Metric {
            /// Each with its name.
            #[doc(hidden)]
            pub const ALL: &[(&str, Self)] = &[$((stringify!($name), Self::$variant)),*];

            /// Refuses options or a number of columns that do not suit it.
            pub(crate) fn space(self, options: &SpaceOptions, columns: usize) -> Result<Arc<dyn Space>> {
                Ok(match self {
                    $(Self::$variant => Arc::new($name::space(options, columns)?),)*
                })
            }
        }
    };
}

metrics! {
    /// The square root of the sum of squared differences.
    #[default]
    Euclidean = euclidean,
    /// One minus the cosine, from 0 to 2: half the sum of squared differences, once each row is divided by its
    /// length. Equal rows give exactly 0.
    Cosine = cosine,
    /// The sum of absolute differences.
    Manhattan = manhattan,
    /// The largest absolute difference.
    Chebyshev = chebyshev,
    /// The length of the shortest arc on a sphere, in the join's [`Unit`](crate::Unit). A row is a latitude and a longitude, in
    /// degrees.
    Haversine = haversine,
}

impl FromStr for Metric {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL.iter().find(|own| own.0 == name).map(|own| own.1).ok_or_else(|| {
            let mut names: Vec<_> = Self::ALL.iter().map(|own| own.0).collect();
            let last = names.pop().unwrap_or_default();
            Error::InvalidArgument(format!("unknown metric {name:?}; use {} or {last}", names.join(", ")))
        })
    }
}

/// Everything about one metric. Rows become points, the differences of two points add up to a *total* under a norm, and the
/// reference distance is a rising function of that. Indexes and kernels know only the norm.
pub trait Space: Send + Sync {
    fn norm(&self) -> Norm;

    /// Whether each row is divided by its length. One of length 0 is then invalid.
    fn is_normalized(&self) -> bool {
        false
    }

    /// How rows become points, unless they are those already.
    fn embedding(&self) -> Option<Arc<dyn Embedding>> {
        None
    }

    fn limit(&self) -> Option<Limit> {
        None
    }

    /// That of its distances, if the caller may choose one.
    fn unit(&self) -> Option<Unit> {
        None
    }

    /// The reference distance for a total.
    fn distance(&self, total: f64) -> f64;

    /// The same for many, in place.
    fn distances(&self, totals: &mut [f64]) {
        totals.iter_mut().for_each(|total| *total = self.distance(*total));
    }

    /// The distance under the norm that corresponds to a reference distance.
    fn radius(&self, distance: f64) -> f64;

    /// [`distance`](Self::distance) and [`radius`](Self::radius) for kernels that are compiled at run time.
    fn formulas(&self) -> Formulas;
}

/// The largest magnitude that one input column may have, and what a larger one is refused as.
#[derive(Clone, Copy)]
pub struct Limit {
    pub column: usize,
    pub most: f64,
    pub flaw: fn(f64) -> Flaw,
}

/// Expressions in C.
pub struct Formulas {
    /// Of `total` and `constant`. It must give the host's bits, so no product may be added to anything.
    pub distance: &'static str,
    /// Of `distance` and `constant`, to within a few units in the last place or else larger.
    pub radius: &'static str,
    pub constant: f64,
}

impl Formulas {
    fn of(distance: &'static str, radius: &'static str) -> Self {
        Self { distance, radius, constant: 0.0 }
    }
}

/// A norm is a metric as it stands.
impl Space for Norm {
    fn norm(&self) -> Norm {
        *self
    }

    #[inline(always)]
    fn distance(&self, total: f64) -> f64 {
        Norm::distance(*self, total)
    }

    fn radius(&self, distance: f64) -> f64 {
        distance
    }

    fn formulas(&self) -> Formulas {
        Formulas::of(if *self == Norm::Squares { "sqrt(total)" } else { "total" }, "distance")
    }
}
