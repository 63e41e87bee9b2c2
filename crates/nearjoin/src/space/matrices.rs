//! Dense matrices, for finding and applying a rotation.

use std::ops::Range;

/// A view of some values as a matrix.
#[derive(Clone, Copy)]
pub struct Matrix<'a, T = f32> {
    values: &'a [T],
    shape: [usize; 2],
    strides: [isize; 2],
}

/// The library's `alpha a b + beta c`.
type Gemm<T> = unsafe fn(
    usize,
    usize,
    usize,
    T,
    *const T,
    isize,
    isize,
    *const T,
    isize,
    isize,
    T,
    *mut T,
    isize,
    isize,
);

pub trait Float: Copy + From<f32> {
    const GEMM: Gemm<Self>;
}

impl Float for f32 {
    const GEMM: Gemm<Self> = matrixmultiply::sgemm;
}

impl Float for f64 {
    const GEMM: Gemm<Self> = matrixmultiply::dgemm;
}

impl<'a, T: Float> Matrix<'a, T> {
    /// Row by row.
    pub fn new(values: &'a [T], columns: usize) -> Self {
        Self { values, shape: [values.len() / columns, columns], strides: [columns as isize, 1] }
    }

    pub fn transposed(self) -> Self {
        let ([rows, columns], [down, across]) = (self.shape, self.strides);
        Self { shape: [columns, rows], strides: [across, down], ..self }
    }

    /// Some columns of one that is not transposed.
    pub fn columns(self, range: Range<usize>) -> Self {
        assert!(self.strides[1] == 1 && range.end <= self.shape[1]);
        Self {
            values: self.values.get(range.start..).unwrap_or_default(),
            shape: [self.shape[0], range.len()],
            ..self
        }
    }

    /// Row by row. Its sums run in any order, fused or not.
    pub fn times(self, other: Matrix<'_, T>) -> Vec<T> {
        let mut product = vec![T::from(0.0); self.shape[0] * other.shape[1]];
        self.add_times(other, 1.0, &mut product);
        product
    }

    /// Adds a multiple of that product to `target`.
    pub fn add_times(self, other: Matrix<'_, T>, factor: f32, target: &mut [T]) {
        let ([rows, depth], columns) = (self.shape, other.shape[1]);
        assert!(depth == other.shape[0] && target.len() == rows * columns);
        let (a, b, c) = (self.values.as_ptr(), other.values.as_ptr(), target.as_mut_ptr());
        let ([a_down, a_across], [b_down, b_across]) = (self.strides, other.strides);
        // SAFETY: each view lies within its values, and `target` has the product's size.
        unsafe {
            T::GEMM(
                rows,
                depth,
                columns,
                factor.into(),
                a,
                a_down,
                a_across,
                b,
                b_down,
                b_across,
                1.0.into(),
                c,
                columns as isize,
                1,
            )
        }
    }
}

/// A dot product in `f64`, in an order that vectorises.
#[inline]
pub fn dot(a: &[f32], b: &[f32]) -> f64 {
    let ((xs, x_rest), (ys, y_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (xs, ys) in xs.iter().zip(ys) {
        sums.iter_mut().zip(xs).zip(ys).for_each(|((sum, &x), &y)| *sum += f64::from(x) * f64::from(y));
    }
    x_rest.iter().zip(y_rest).map(|(&x, &y)| f64::from(x) * f64::from(y)).chain(sums).sum()
}

/// Gram and Schmidt's process, on rows of so many columns. A row that adds no direction becomes zero.
pub fn orthonormalize(rows: &mut [f32], columns: usize) {
    const PANEL: usize = 16;
    for start in (0..rows.len()).step_by(PANEL * columns) {
        let (done, rest) = rows.split_at_mut(start);
        let (done, len) = (Matrix::new(done, columns), rest.len().min(PANEL * columns));
        let panel = &mut rest[..len];
        let squares: Vec<f64> = panel.chunks(columns).map(|row| dot(row, row)).collect();
        if start > 0 {
            let shares = Matrix::new(panel, columns).times(done.transposed());
            Matrix::new(&shares, start / columns).add_times(done, -1.0, panel);
        }
        for (place, square) in squares.into_iter().enumerate() {
            let (earlier, rest) = panel.split_at_mut(place * columns);
            let row = &mut rest[..columns];
            for other in earlier.chunks(columns) {
                let share = dot(row, other) as f32;
                row.iter_mut().zip(other).for_each(|(value, other)| *value -= share * other);
            }
            let left = dot(row, row);
            let factor = if left > 1e-12 * square { 1.0 / left.sqrt() } else { 0.0 };
            row.iter_mut().for_each(|value| *value = (f64::from(*value) * factor) as f32);
        }
    }
}
