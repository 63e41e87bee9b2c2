//! The metrics. Each has a file with its [`Space`], and an entry in the list here.

mod chebyshev;
mod cosine;
mod dot;
mod euclidean;
mod hamming;
mod haversine;
mod jaccard;
mod manhattan;

use std::str::FromStr;
use std::sync::Arc;

use super::geometry::SpaceOptions;
use super::norm::Norm;
use super::scoring::Scoring;
use super::unit::Unit;
use crate::data::{Embedding, LEAST_RADIUS, Pairing, Query};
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
    /// Minus the sum of the products. So the nearest row has the largest inner product, and `eps` may be negative.
    Dot = dot,
    /// The number of bits that differ. A row is all the bits of its integers.
    Hamming = hamming,
    /// The bits that differ, over those that are set in either row, or 0 if none is. Rows are as for `Hamming`.
    Jaccard = jaccard,
}

impl Metric {
    /// The space of two columns, which every metric has, for what does not depend on the input.
    fn any_space(self) -> Arc<dyn Space> {
        self.space(&SpaceOptions::default(), 2).expect("two columns suit every metric")
    }

    fn name(self) -> &'static str {
        Self::ALL.iter().find(|own| own.1 == self).map_or("", |own| own.0)
    }

    /// No distance is smaller.
    pub(crate) fn least(self) -> f64 {
        self.any_space().distance(0.0)
    }

    /// Whether a row is the bits of its integers.
    #[doc(hidden)]
    pub fn compares_bits(self) -> bool {
        self.any_space().scoring().is_some_and(Scoring::compares_bits)
    }

    /// Checks the argument `name`, which limits the distance of a pair.
    pub(crate) fn check_radius(self, name: &str, eps: f64) -> Result<()> {
        Err(Error::InvalidArgument(match eps {
            _ if eps >= LEAST_RADIUS || eps == 0.0 || !eps.is_nan() && self.least() < 0.0 => return Ok(()),
            _ if eps > 0.0 => format!(
                "{name} is {eps:e}, below the limit of 1e-150; use 0, or multiply the data and {name} by a common factor"
            ),
            _ if self.least() < 0.0 => format!("{name} is NaN; give a number"),
            _ => format!("{name} is {eps}; it is a distance, so give a number that is 0 or more"),
        }))
    }

    /// Checks a query as a caller gave it.
    #[doc(hidden)]
    pub fn check(self, query: Query) -> Result<Query> {
        if query.pairing == Pairing::SelfFirst && self.least() < 0.0 {
            return Err(Error::InvalidArgument(format!(
                "include_self does not apply under {}, where a row need not be its own nearest; give the same points as the right side too",
                self.name()
            )));
        }
        self.check_radius(if query.is_nearest() { "max_distance" } else { "eps" }, query.eps).map(|()| query)
    }

    /// The similarity of two rows as a function of their distance: one minus it under `Cosine`, the inner product under `Dot`, and
    /// under `Jaccard` the bits that are set in both rows over those in either. The other metrics have none.
    pub fn similarity(self) -> Option<fn(f64) -> f64> {
        self.any_space().similarity().map(|own| own.of)
    }

    /// The `eps` or `max_distance` that keeps just the pairs whose [`similarity`](Self::similarity) is at least this.
    ///
    /// ```
    /// use nearjoin::{Metric, Options, Points, RangeJoin};
    ///
    /// let fingerprints = Points::new(&[0b11_1111_1111u16, 0b01_1111_1111, 0b1], 1)?;
    /// let join = RangeJoin::new(fingerprints, Metric::Jaccard.eps_for(0.9)?);
    /// assert_eq!(join.options(Options::new().metric(Metric::Jaccard)).pairs()?.right, [1]);
    /// # Ok::<(), nearjoin::Error>(())
    /// ```
    pub fn eps_for(self, min_similarity: f64) -> Result<f64> {
        let name = self.name();
        Err(Error::InvalidArgument(match self.any_space().similarity() {
            Some(Similarity { range: [low, high], eps_for, .. })
                if (low..=high).contains(&min_similarity) =>
            {
                return Ok(eps_for(min_similarity));
            }
            Some(Similarity { range: [low, high], .. }) => {
                format!(
                    "min_similarity is {min_similarity}; under {name}, give a number from {low} to {high}"
                )
            }
            None => format!(
                "{name} has no similarity; choose cosine, dot or jaccard, or give a distance instead of min_similarity"
            ),
        }))
    }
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

    /// If no norm gives its distances. Then `distance` is only a lower bound, and `radius` an upper one.
    fn scoring(&self) -> Option<&dyn Scoring> {
        None
    }

    fn similarity(&self) -> Option<Similarity> {
        None
    }

    /// The reference distance for a total.
    fn distance(&self, total: f64) -> f64;

    /// No total from this one up has a smaller distance.
    fn least_distance(&self, total: f64) -> f64 {
        self.distance(total)
    }

    /// The distances of many totals, in place.
    fn distances(&self, totals: &mut [f64]) {
        totals.iter_mut().for_each(|total| *total = self.distance(*total));
    }

    /// The distance under the norm that corresponds to a reference distance.
    fn radius(&self, distance: f64) -> f64;

    /// [`distance`](Self::distance) and [`radius`](Self::radius) for kernels that are compiled at run time.
    fn formulas(&self) -> Formulas;
}

/// A measure that falls as the distance rises.
#[derive(Clone, Copy)]
pub struct Similarity {
    pub range: [f64; 2],
    /// From a distance.
    pub of: fn(f64) -> f64,
    /// [`Metric::eps_for`].
    pub eps_for: fn(f64) -> f64,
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
