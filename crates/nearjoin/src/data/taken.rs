//! Copies of chosen rows, in the type that they have.

use bytemuck::{Pod, cast_slice};

use super::column::{Column, Data, TimeUnit, Value};
use super::points::{Coordinate, Points, Values, each_type};
use crate::runtime::{Result, host};

/// Points, or one column.
pub struct Taken {
    /// Words, so that any type is aligned.
    words: Vec<u64>,
    len: usize,
    kind: Kind,
    validity: Option<Vec<u8>>,
}

enum Kind {
    Numbers(for<'a> fn(&'a [u64], usize) -> Values<'a>),
    Times(TimeUnit),
    /// The words are offsets into these bytes.
    Text(Vec<u8>),
}

fn view<T: Pod + Coordinate>(words: &[u64], len: usize) -> Values<'_> {
    T::erase(&cast_slice::<_, T>(words)[..len])
}

impl Taken {
    /// `len` values, from these places.
    fn of_values<T: Pod + Coordinate>(values: &[T], len: usize, places: impl Iterator<Item = usize>) -> Self {
        let mut words = host::zeros((len * size_of::<T>()).div_ceil(8));
        let mut slots = bytemuck::cast_slice_mut::<u64, T>(&mut words).iter_mut();
        places.for_each(|place| slots.next().into_iter().for_each(|slot| *slot = values[place]));
        Self { words, len, kind: Kind::Numbers(view::<T>), validity: None }
    }

    pub fn of_points(points: Points<'_>, rows: impl ExactSizeIterator<Item = usize>) -> Self {
        let (columns, len) = (points.columns(), rows.len() * points.columns());
        let [down, across] = if points.column_major { [1, points.rows()] } else { [columns, 1] };
        let places = rows.flat_map(|row| (0..columns).map(move |column| row * down + column * across));
        each_type!(points.values, |values| Self::of_values(values, len, places))
    }

    pub fn of_column(column: &Column<'_>, rows: impl ExactSizeIterator<Item = usize> + Clone) -> Self {
        let len = rows.len();
        let validity = column.has_nulls(0..column.rows()).then(|| {
            let mut bitmap = vec![0u8; len.div_ceil(8)];
            rows.clone()
                .enumerate()
                .for_each(|(at, row)| bitmap[at / 8] |= u8::from(!column.is_null(row)) << (at % 8));
            bitmap
        });
        let taken = match column.data {
            Data::Numbers(numbers) => each_type!(numbers, |values| Self::of_values(values, len, rows)),
            Data::Times(ticks, unit) => Self { kind: Kind::Times(unit), ..Self::of_values(ticks, len, rows) },
            Data::Text(..) | Data::LargeText(..) => {
                let (mut words, mut bytes) = (vec![0], Vec::new());
                for row in rows {
                    if let Value::Text(text) = column.value(row) {
                        bytes.extend_from_slice(text);
                    }
                    words.push(bytes.len() as u64);
                }
                Self { words, len, kind: Kind::Text(bytes), validity: None }
            }
        };
        Self { validity, ..taken }
    }

    /// About the bytes that these rows of some columns would take.
    pub fn bytes_of(columns: &[Column<'_>], rows: impl ExactSizeIterator<Item = usize> + Clone) -> u64 {
        let bytes = |column: &Column<'_>| match column.data {
            Data::Numbers(numbers) => rows.len() * numbers.width(),
            Data::Times(..) => rows.len() * 8,
            Data::Text(..) | Data::LargeText(..) => {
                let length = |row| if let Value::Text(text) = column.value(row) { text.len() } else { 0 };
                rows.len() * 8 + rows.clone().map(length).sum::<usize>()
            }
        };
        columns.iter().map(bytes).sum::<usize>() as u64
    }

    pub fn points(&self, columns: usize) -> Result<Points<'_>> {
        let Data::Numbers(numbers) = self.data() else { unreachable!("points are numbers") };
        each_type!(numbers, |values| Points::new(values, columns))
    }

    pub fn column(&self) -> Column<'_> {
        Column {
            data: self.data(),
            validity: self.validity.as_deref().map(|bitmap| (bitmap, 0)),
            rows: self.len,
        }
    }

    fn data(&self) -> Data<'_> {
        match &self.kind {
            Kind::Numbers(view) => Data::Numbers(view(&self.words, self.len)),
            Kind::Times(unit) => Data::Times(cast_slice(&self.words), *unit),
            Kind::Text(bytes) => Data::LargeText(cast_slice(&self.words), bytes),
        }
    }
}
