//! Pairs counted by their distance.

use super::conditions::conditions;
use crate::algorithms::{Histogram, histogram};
use crate::data::{Column, How, Points, Query};
use crate::execute::{Request, Right};
use crate::options::Options;
use crate::runtime::{Error, Result};

/// The most bins. Each thread has a total for each.
const MOST_BINS: usize = 1 << 16;

/// A request for the number of pairs in each bin of distance. No pair is stored.
///
/// Without [`right`](Self::right) it is a self-join, which counts each pair once.
///
/// ```
/// use nearjoin::{Points, RangeHistogram};
///
/// let found = RangeHistogram::new(Points::new(&[0.0, 1.0, 2.0], 1)?, &[0.0, 1.0, 2.0]).histogram()?;
/// assert_eq!(found.counts, [2, 1]);
/// # Ok::<(), nearjoin::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct RangeHistogram<'a> {
    request: Request<'a>,
    edges: Vec<f64>,
    weights: [Option<Column<'a>>; 2],
}

impl<'a> RangeHistogram<'a> {
    /// `bins` has their edges, which ascend, and make from 1 to 65,536 bins. A bin has its upper edge, so equal rows count only if the first edge is
    /// below 0.
    pub fn new(left: Points<'a>, bins: &[f64]) -> Self {
        Self { request: Request::new(left), edges: bins.to_vec(), weights: [None; 2] }
    }

    /// Pairs the left rows with these instead of with themselves.
    pub fn right(mut self, right: Points<'a>) -> Self {
        self.request.right = Right::Points(right);
        self
    }

    /// Gives each left row a finite weight. In a self-join, both rows of a pair have these.
    pub fn weights(mut self, weights: Column<'a>) -> Self {
        self.weights[0] = Some(weights);
        self
    }

    /// The same for the right rows. If only one side has weights, those of the other are 1.
    pub fn right_weights(mut self, weights: Column<'a>) -> Self {
        self.weights[1] = Some(weights);
        self
    }

    conditions!();

    /// Sets how the join runs.
    pub fn options(mut self, options: Options) -> Self {
        self.request.options = options;
        self
    }

    /// Counts the pairs, in memory that does not grow with their number.
    pub fn histogram(&self) -> Result<Histogram> {
        let weights = match self.weights {
            [_, Some(_)] if self.request.is_self_join() => {
                return Err(Error::InvalidArgument(
                    "right_weights needs a right side; a self-join takes only weights".into(),
                ));
            }
            [own, _] if self.request.is_self_join() => [own; 2],
            both => both,
        };
        histogram(&self.request, self.query()?, &self.edges, weights)
    }

    /// Says in a few lines how the join would run, and how many pairs it would meet.
    pub fn explain(&self) -> Result<String> {
        self.request.explain_range(self.query()?)
    }

    fn query(&self) -> Result<Query> {
        let (refuse, metric) =
            (|reason| Err(Error::InvalidArgument(reason)), self.request.options.space.metric);
        let (edges, count) = (&self.edges, self.edges.len());
        if !(2..=MOST_BINS + 1).contains(&count) {
            return refuse(format!(
                "bins needs from 2 to 65,537 edges, such as 0, 1 and 2 for two bins, and has {count}"
            ));
        }
        if let Some(place) = edges.windows(2).position(|ends| !ends.is_sorted_by(|low, high| low < high)) {
            return refuse(format!(
                "edge {place} of bins is {} and edge {} is {}; give numbers that ascend",
                edges[place],
                place + 1,
                edges[place + 1]
            ));
        }
        edges
            .iter()
            .filter(|&&edge| edge > 0.0)
            .try_for_each(|&edge| metric.check_radius("an edge of bins", edge))?;
        metric.check_radius("the last edge of bins", edges[count - 1])?;
        Ok(Query::within(edges[count - 1], self.request.is_self_join(), How::Inner))
    }
}
