//! A periodic cell, and the images of an atom that lie near it.
//!
//! Images are sought in a *reduced* basis, whose vectors are short and nearly at right angles. A sheared cell therefore has no more
//! of them than any other cell of its lattice. Shifts are always given in the caller's basis.

use bytemuck::{Pod, Zeroable};

use crate::runtime::{Error, Result};

pub type Vector = [f64; 3];
pub type Shift = [i32; 3];

/// An atom may have so many images in reach of the cell.
const MOST_IMAGES: f64 = 1e6;
/// Shifts stay below this, so that the difference of two fits.
const MOST_SHIFT: f64 = (1u32 << 30) as f64;
/// A cell is singular if its volume is a smaller share of the product of its sides.
const FLATTEST: f64 = 1e-12;
/// Of the largest magnitude that goes into a position: far more than its rounding.
const ROUNDING: f64 = 1.0 / (1u64 << 44) as f64;

/// A lattice vector in each row, and whether the atoms repeat along it. One along which they do not may be anything.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cell {
    /// They may have any lengths and angles.
    pub vectors: [[f64; 3]; 3],
    /// One for each vector.
    pub pbc: [bool; 3],
}

impl Cell {
    /// No cell, as for a molecule.
    pub const OPEN: Self = Self { vectors: [[0.0; 3]; 3], pbc: [false; 3] };

    /// One that is periodic along all three.
    pub fn new(vectors: [[f64; 3]; 3]) -> Self {
        Self { vectors, pbc: [true; 3] }
    }
}

fn dot(a: Vector, b: Vector) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

fn cross(a: Vector, b: Vector) -> Vector {
    [0, 1, 2].map(|x| a[(x + 1) % 3] * b[(x + 2) % 3] - a[(x + 2) % 3] * b[(x + 1) % 3])
}

/// Adds the rows in order.
#[inline(always)]
fn times(factors: Vector, rows: &[Vector; 3]) -> Vector {
    [0, 1, 2].map(|x| factors[0] * rows[0][x] + factors[1] * rows[1][x] + factors[2] * rows[2][x])
}

/// `atoms.cu` has its twin.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Lattice {
    /// Zeros where it is not periodic.
    vectors: [Vector; 3],
    /// Each reduced vector as a shift, and its reciprocal. Both are zeros where it is not periodic.
    steps: [Vector; 3],
    reciprocals: [Vector; 3],
    /// How many reduced cells `eps` spans along each.
    spans: Vector,
}

impl Lattice {
    /// `name` is what an error calls the cell.
    pub fn new(cell: &Cell, eps: f64, name: &dyn Fn() -> String) -> Result<Self> {
        let refuse = |reason: String| Err(Error::InvalidArgument(format!("{} {reason}", name())));
        let vectors = [0, 1, 2].map(|axis| if cell.pbc[axis] { cell.vectors[axis] } else { [0.0; 3] });
        let mut lattice = Self { vectors, steps: [[0.0; 3]; 3], reciprocals: [[0.0; 3]; 3], spans: [0.0; 3] };
        let axes = Vec::from_iter((0..3).filter(|&axis| cell.pbc[axis]));
        if !vectors.as_flattened().iter().all(|value| value.abs() <= 1e50) {
            return refuse(
                "has a value that is NaN, infinite or above 1e50; give finite lattice vectors".into(),
            );
        }
        let sides: f64 = axes.iter().map(|&axis| dot(vectors[axis], vectors[axis]).sqrt()).product();
        if sides < 1e-150 || volume(&completed(vectors, &axes)).abs() <= FLATTEST * sides {
            return refuse(
                "is singular: its periodic vectors are zero, or lie in one line or plane; give it a vector for each periodic axis, or \
                 switch that axis off in pbc"
                    .into(),
            );
        }
        axes.iter().for_each(|&axis| lattice.steps[axis][axis] = 1.0);
        lattice.reduce(&axes);
        let basis = completed(lattice.steps.map(|step| times(step, &vectors)), &axes);
        for &axis in &axes {
            let own = cross(basis[(axis + 1) % 3], basis[(axis + 2) % 3]).map(|value| value / volume(&basis));
            (lattice.reciprocals[axis], lattice.spans[axis]) = (own, eps * dot(own, own).sqrt());
        }
        match lattice.images() {
            ..=MOST_IMAGES => Ok(lattice),
            images => refuse(format!(
                "would need about {images:.1e} images of each atom for an eps of {eps}, and the limit is a million; give eps and the \
                 cell one unit, or lower eps"
            )),
        }
    }

    /// Shortens each vector by whole multiples of the others, and of their sum and difference, while that helps.
    fn reduce(&mut self, axes: &[usize]) {
        let mut is_shorter = true;
        while std::mem::take(&mut is_shorter) {
            for &axis in axes {
                for [first, second] in [[1.0, 0.0], [0.0, 1.0], [1.0, 1.0], [1.0, -1.0]] {
                    let mut factors = [0.0; 3];
                    (factors[(axis + 1) % 3], factors[(axis + 2) % 3]) = (first, second);
                    let step = times(factors, &self.steps);
                    let [own, other] = [self.steps[axis], step].map(|step| times(step, &self.vectors));
                    let share = dot(own, other) / dot(other, other);
                    let shorter = [0, 1, 2].map(|x| self.steps[axis][x] - share.round() * step[x]);
                    let vector = times(shorter, &self.vectors);
                    if dot(vector, vector) < 0.999 * dot(own, own)
                        && shorter.iter().all(|count| count.abs() < MOST_SHIFT)
                    {
                        (self.steps[axis], is_shorter) = (shorter, true);
                    }
                }
            }
        }
    }

    /// About how many images of an atom are in reach of the cell, itself included.
    pub fn images(&self) -> f64 {
        self.spans.iter().map(|span| 1.0 + 2.0 * span).product()
    }

    /// `shift @ cell`.
    #[inline(always)]
    pub fn offset(&self, shift: Shift) -> Vector {
        times(shift.map(f64::from), &self.vectors)
    }

    pub fn moved(&self, position: Vector, shift: Shift) -> Vector {
        let offset = self.offset(shift);
        [0, 1, 2].map(|x| position[x] + offset[x])
    }

    /// The shift that takes a position into the reduced cell, and by how much the rounding of that or of any image may move it. `None`
    /// if shifts would not fit, or that is much of the cell's width.
    pub fn home(&self, position: Vector) -> Option<(Shift, f64)> {
        let counts = self.reciprocals.map(|own| -dot(position, own).floor());
        let magnitudes = |rows: &[Vector; 3]| rows.map(|row| row.map(f64::abs));
        let most = times(
            [0, 1, 2].map(|axis| counts[axis].abs() + self.spans[axis] + 4.0),
            &magnitudes(&self.steps),
        );
        // A coordinate that no shift changes is not rounded.
        let largest: f64 = times(most, &magnitudes(&self.vectors))
            .iter()
            .zip(position)
            .map(|(&far, own)| if far > 0.0 { far + own.abs() } else { 0.0 })
            .sum();
        let slack = ROUNDING * largest;
        let fits = most.iter().all(|&count| count < MOST_SHIFT)
            && self.reciprocals.iter().all(|&own| slack * dot(own, own).sqrt() < 0.1);
        fits.then(|| (times(counts, &self.steps).map(|count| count as i32), slack))
    }

    /// Appends, in ascending order, the shifts of a position's images that may lie within `eps` of any position that is at home.
    /// `slack` is the largest of those of the cell's atoms.
    pub fn add_images(&self, position: Vector, home: Shift, slack: f64, shifts: &mut Vec<Shift>) {
        let (position, first) = (self.moved(position, home), shifts.len());
        let [a, b, c] = [0, 1, 2].map(|axis| {
            let own = self.reciprocals[axis];
            let (place, margin) = (
                dot(position, own),
                self.spans[axis] * 1.000_001 + 4.0 * slack * dot(own, own).sqrt() + 1e-6,
            );
            if own == [0.0; 3] {
                0..=0
            } else {
                (-margin - place).ceil() as i32..=(1.0 + margin - place).floor() as i32
            }
        });
        for (a, b) in a.flat_map(|a| b.clone().map(move |b| (a, b))) {
            let shift = |c: i32| times([a, b, c].map(f64::from), &self.steps);
            shifts.extend(c.clone().map(shift).map(|shift| [0, 1, 2].map(|x| home[x] + shift[x] as i32)));
        }
        shifts[first..].sort_unstable();
    }
}

fn volume(rows: &[Vector; 3]) -> f64 {
    dot(rows[0], cross(rows[1], rows[2]))
}

/// With unit vectors, at right angles to all others, in the rows that are not among `axes`.
fn completed(mut rows: [Vector; 3], axes: &[usize]) -> [Vector; 3] {
    let unit = |vector: Vector| vector.map(|value| value / dot(vector, vector).sqrt().max(f64::MIN_POSITIVE));
    match *axes {
        [] => return [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]],
        [only] => {
            let least = (0..3).min_by(|&a, &b| rows[only][a].abs().total_cmp(&rows[only][b].abs()));
            rows[(only + 1) % 3] = unit(cross(rows[only], [0, 1, 2].map(|x| f64::from(Some(x) == least))));
            rows[(only + 2) % 3] = unit(cross(rows[only], rows[(only + 1) % 3]));
        }
        [first, second] => rows[3 - first - second] = unit(cross(rows[first], rows[second])),
        _ => {}
    }
    rows
}
