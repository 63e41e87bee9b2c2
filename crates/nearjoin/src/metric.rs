//! The ways to measure distance.

use std::str::FromStr;

use crate::Error;

/// A reference distance. All are computed in `f64`, in column order, with no fused multiply-add.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Metric {
    /// The square root of the sum of squared differences.
    #[default]
    Euclidean,
    /// One minus the cosine, from 0 to 2: half the sum of squared differences, once each row is divided by its
    /// length. Equal rows give exactly 0.
    Cosine,
    /// The sum of absolute differences.
    Manhattan,
    /// The largest absolute difference.
    Chebyshev,
    /// The length of the shortest arc on a sphere, in the join's [`Unit`](crate::Unit). A row is a latitude and a longitude, in
    /// degrees.
    Haversine,
}

/// How differences add up. Indexes and kernels know only this. The values are shared with the GPU kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Norm {
    Squares = 0,
    Sum = 1,
    Largest = 2,
}

impl Norm {
    /// Adds one column's difference to a running total.
    #[inline(always)]
    pub fn add(self, total: f64, difference: f64) -> f64 {
        match self {
            Self::Squares => total + difference * difference,
            Self::Sum => total + difference.abs(),
            Self::Largest => total.max(difference.abs()),
        }
    }

    /// The total that stands for a distance.
    #[inline(always)]
    pub fn total(self, distance: f64) -> f64 {
        self.add(0.0, distance)
    }

    /// The distance that a total stands for.
    #[inline(always)]
    pub fn distance(self, total: f64) -> f64 {
        if self == Self::Squares { total.sqrt() } else { total }
    }
}

impl FromStr for Metric {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name {
            "euclidean" => Ok(Self::Euclidean),
            "cosine" => Ok(Self::Cosine),
            "manhattan" => Ok(Self::Manhattan),
            "chebyshev" => Ok(Self::Chebyshev),
            "haversine" => Ok(Self::Haversine),
            _ => Err(Error::InvalidArgument(format!(
                "unknown metric {name:?}; use euclidean, cosine, manhattan, chebyshev or haversine"
            ))),
        }
    }
}
