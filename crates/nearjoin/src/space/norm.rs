//! The three ways to add up differences, on which every metric rests.

/// How differences add up. Indexes and kernels know only this. The values are shared with the GPU kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Norm {
    Squares = 0,
    Sum = 1,
    Largest = 2,
}

impl Norm {
    #[inline(always)]
    pub fn length(self, values: impl Iterator<Item = f64>) -> f64 {
        self.distance(values.fold(0.0, |total, value| self.add(total, value)))
    }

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
