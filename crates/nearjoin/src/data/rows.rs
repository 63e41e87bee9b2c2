//! A choice of rows.

use std::ops::Range;

/// Row numbers in ascending order.
#[derive(Clone, Debug)]
pub enum Rows {
    Span(Range<u32>),
    List(Vec<u32>),
}

impl Rows {
    /// From ascending rows. It is a span if they have no gap.
    pub fn of(rows: &[u32]) -> Self {
        match *rows {
            [first, .., last] if (last - first) as usize + 1 == rows.len() => Self::Span(first..last + 1),
            _ => Self::List(rows.to_vec()),
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Span(span) => span.len(),
            Self::List(list) => list.len(),
        }
    }

    #[inline]
    pub fn get(&self, place: usize) -> u32 {
        match self {
            Self::Span(span) => span.start + place as u32,
            Self::List(list) => list[place],
        }
    }

    /// Turns places into their rows. No load waits for another.
    pub fn look_up(&self, places: &mut [u32]) {
        match self {
            Self::Span(Range { start: 0, .. }) => {}
            Self::Span(span) => places.iter_mut().for_each(|place| *place += span.start),
            Self::List(list) => places.iter_mut().for_each(|place| *place = list[*place as usize]),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        (0..self.len()).map(|place| self.get(place))
    }

    pub fn part(&self, places: Range<usize>) -> Self {
        match self {
            Self::Span(span) => Self::Span(span.start + places.start as u32..span.start + places.end as u32),
            Self::List(list) => Self::List(list[places].to_vec()),
        }
    }

    /// Those that lie in `span`.
    pub fn within(&self, span: Range<u32>) -> Self {
        self.part(self.places(span))
    }

    pub fn contains(&self, row: u32) -> bool {
        !self.places(row..row + 1).is_empty()
    }

    /// Where those in `span` are.
    pub fn places(&self, span: Range<u32>) -> Range<usize> {
        let place = |row: u32| match self {
            Self::Span(all) => (row.clamp(all.start, all.end) - all.start) as usize,
            Self::List(list) => list.partition_point(|&other| other < row),
        };
        place(span.start)..place(span.end)
    }

    /// From the first row to the last, with any gaps.
    pub fn span(&self) -> Range<u32> {
        if self.len() == 0 { 0..0 } else { self.get(0)..self.get(self.len() - 1) + 1 }
    }

    /// One random row from each of `count` equal stretches, or all rows if there are no more than that.
    pub fn sample(&self, count: usize, seed: u64) -> Vec<u32> {
        let (len, count) = (self.len(), count.min(self.len()));
        let mut random = fastrand::Rng::with_seed(seed);
        (0..count).map(|i| self.get(random.usize(i * len / count..(i + 1) * len / count))).collect()
    }
}

/// Finds the place of a row in a list of them without a long search.
pub struct Directory<'r> {
    rows: &'r [u32],
    shift: u32,
    /// Where the rows with each value of the leading bits begin.
    starts: Vec<u32>,
}

impl<'r> Directory<'r> {
    pub fn new(rows: &'r [u32]) -> Self {
        let last = rows.last().map_or(0, |&last| last as usize);
        let shift = (last / rows.len().max(1) + 1).ilog2() + 1;
        let mut starts = vec![0; (last >> shift) + 2];
        rows.iter().for_each(|&row| starts[(row as usize >> shift) + 1] += 1);
        (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
        Self { rows, shift, starts }
    }

    pub fn place(&self, row: u32) -> usize {
        let [start, end] = [0, 1].map(|next| self.starts[(row as usize >> self.shift) + next] as usize);
        start + self.rows[start..end].partition_point(|&other| other < row)
    }
}
