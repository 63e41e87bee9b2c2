//! Random inputs that tie and land on the radius, which plain random floats seldom do.

use fastrand::Rng;
use nearjoin::Metric;

use crate::check::Problem;
use crate::oracle;
use crate::table::{EXACT_INTEGERS, Element, Table};

const LARGEST_VALUE: f64 = 1e150;
const SMALLEST_EPS: f64 = 1e-150;

/// Values in the unit cube.
pub fn uniform(rng: &mut Rng, rows: usize, columns: usize) -> Vec<f64> {
    (0..rows * columns).map(|_| rng.f64()).collect()
}

/// A table of values in the unit cube.
pub fn cube(seed: u64, rows: usize, columns: usize, element: Element) -> Table {
    Table::new(uniform(&mut Rng::with_seed(seed), rows, columns), columns, element)
}

pub fn shuffle_rows(rng: &mut Rng, values: &[f64], columns: usize) -> Vec<f64> {
    let mut rows: Vec<_> = values.chunks(columns).collect();
    rng.shuffle(&mut rows);
    rows.concat()
}

/// The problem that `seed` stands for, with one of the given numbers of columns.
pub fn problem(seed: u64, metric: Metric, widths: &[usize]) -> Problem {
    let rng = &mut Rng::with_seed(seed);
    let (name, left, right) = inputs(rng, widths);
    let eps = radius(rng, metric, &left, right.as_ref().unwrap_or(&left));
    Problem::under(metric, format!("seed {seed}, {name}"), left, right, eps)
}

/// A description, a left side and perhaps a right side.
pub fn inputs(rng: &mut Rng, widths: &[usize]) -> (String, Table, Option<Table>) {
    let columns = *rng.choice(widths).unwrap();
    let element = any_element(rng);
    let shape = rng.choice(Shape::ALL).unwrap();
    let (scale, shift) = placement(rng, element);
    // Subnormal arithmetic is very slow.
    let most_rows = if scale < SMALLEST_EPS { 65 } else { 8192 / columns + 1 };
    let left_rows = row_count(rng).min(most_rows);
    let right_rows = (rng.u8(..5) < 2).then(|| row_count(rng).min(most_rows));

    // Both sides come from one draw, so that they share their duplicates and clumps.
    let mut values = shape.draw(rng, left_rows + right_rows.unwrap_or(0), columns);
    values
        .iter_mut()
        .for_each(|value| *value = (*value * scale + shift).clamp(-LARGEST_VALUE, LARGEST_VALUE));
    let right = values.split_off(left_rows * columns);
    let left = table(rng, values, columns, element);
    let right = right_rows.map(|_| {
        let element = if rng.u8(..3) == 0 { any_element(rng) } else { element };
        table(rng, right, columns, element)
    });
    (format!("{shape:?} times {scale:e} plus {shift:e}"), left, right)
}

/// Layouts with a spread of about 10.
#[derive(Clone, Copy, Debug)]
enum Shape {
    Uniform,
    Lattice,
    /// A few distinct rows, each many times.
    Duplicates,
    /// Tight clumps, far apart.
    Clumps,
    /// Exponential, with a few values a great way out.
    Skew,
    /// Columns of very different spread, some of them constant.
    Flat,
}

impl Shape {
    const ALL: [Self; 6] =
        [Self::Uniform, Self::Lattice, Self::Duplicates, Self::Clumps, Self::Skew, Self::Flat];

    fn draw(self, rng: &mut Rng, rows: usize, columns: usize) -> Vec<f64> {
        let centres = rng.usize(2..12);
        let centres = uniform(rng, centres, columns);
        let spreads: Vec<_> =
            (0..columns).map(|_| rng.choice([0.0, 0.01, 1.0, 10.0, 10.0]).unwrap()).collect();
        let reach = rng.i32(1..=if columns <= 3 { 8 } else { 2 });
        let tightness = rng.choice([1.0, 1e-3, 1e-7]).unwrap();
        let mut values = Vec::with_capacity(rows * columns);
        for _ in 0..rows {
            let centre = rng.choice(centres.chunks(columns)).unwrap();
            values.extend((0..columns).map(|column| match self {
                Self::Uniform => rng.f64() * 10.0 - 5.0,
                Self::Lattice => f64::from(rng.i32(-reach..=reach)),
                Self::Duplicates => centre[column] * 10.0,
                Self::Clumps => centre[column] * 10.0 + rng.f64() * tightness,
                Self::Skew if rng.usize(..50 * columns) == 0 => (rng.f64() - 0.5) * 1e12,
                Self::Skew => -(1.0 - rng.f64()).ln(),
                Self::Flat => (rng.f64() - 0.5) * spreads[column],
            }));
        }
        values
    }
}

/// Mostly at or beside a multiple of a vector, warp or block.
fn row_count(rng: &mut Rng) -> usize {
    match rng.u8(..16) {
        0 => rng.usize(..4),
        1 => rng.usize(1000..1400),
        2..6 => rng.usize(4..600),
        _ => rng.choice([16, 32, 64, 128, 256, 512]).unwrap() + rng.usize(..3) - 1,
    }
}

fn any_element(rng: &mut Rng) -> Element {
    match rng.u8(..5) {
        0 | 1 => Element::F64,
        2 => Element::F32,
        _ => *rng.choice(Element::ALL).unwrap(),
    }
}

/// A scale and a shift that take a shape to the middle or to the edges of what the type can hold.
fn placement(rng: &mut Rng, element: Element) -> (f64, f64) {
    let choices: &[(f64, f64)] = match element {
        Element::F64 => &[
            (1.0, 0.0),
            (0.1, 0.0),
            (1.0, 1e6),
            (0.1, 1e6),
            (1e-9, -1e6),
            (1e-140, 0.0),
            (1e140, 0.0),
            (1e149, 0.0),
            (1e-30, 0.0),
            (1e30, 1e36),
            // The squares are subnormal, or 0.
            (1e-162, 0.0),
        ],
        Element::F32 => {
            &[(1.0, 0.0), (0.1, 0.0), (1.0, 1e6), (1e-25, 0.0), (1e-42, 0.0), (1e25, 0.0), (3e37, 0.0)]
        }
        Element::F16 => &[(1.0, 0.0), (1.0, 1000.0), (1e-6, 0.0), (6000.0, 0.0)],
        Element::I8 => &[(1.0, 0.0), (25.0, 0.0)],
        Element::U8 => &[(1.0, 8.0), (25.0, 100.0)],
        Element::I16 => &[(1.0, -30_000.0), (6000.0, 0.0)],
        Element::U16 => &[(1.0, 60_000.0), (6000.0, 30_000.0)],
        Element::I32 => &[(1.0, 1e6), (1.0, -2e9), (4e8, 0.0)],
        Element::U32 => &[(1.0, 1e6), (1.0, 4e9), (4e8, 2e9)],
        Element::I64 => &[(1.0, 0.0), (1.0, 8.0 - EXACT_INTEGERS), (1e14, 0.0)],
        Element::U64 => &[(1.0, 1e6), (1.0, EXACT_INTEGERS - 8.0), (1e14, 1e15)],
    };
    *rng.choice(choices).unwrap()
}

/// Stores the values in either layout, now and then with some made invalid.
fn table(rng: &mut Rng, mut values: Vec<f64>, columns: usize, element: Element) -> Table {
    if matches!(element, Element::F16 | Element::F32 | Element::F64) && rng.u8(..4) == 0 {
        let rarity = rng.choice([2, 10, 50]).unwrap();
        for row in values.chunks_mut(columns) {
            if rng.u8(..rarity) == 0 {
                row[rng.usize(..columns)] = rng.choice([f64::NAN, f64::INFINITY, f64::NEG_INFINITY]).unwrap();
            }
        }
    }
    Table::with_layout(values, columns, element, rng.u8(..4) == 0)
}

/// Mostly the distance of an actual pair, or the number just below it.
pub fn radius(rng: &mut Rng, metric: Metric, left: &Table, right: &Table) -> f64 {
    if left.rows() == 0 || right.rows() == 0 {
        return 1.0;
    }
    let mut sample: Vec<_> = (0..256)
        .map(|_| {
            oracle::distance(metric, left.row(rng.usize(..left.rows())), right.row(rng.usize(..right.rows())))
        })
        .filter(|distance| distance.is_finite() && *distance > 0.0)
        .collect();
    sample.sort_by(f64::total_cmp);
    let affordable = 30_000.0 / (left.rows() * right.rows()) as f64;
    let quantile = affordable.min(rng.choice([0.0, 0.01, 0.03, 0.1, 0.4]).unwrap());
    let distance = sample.get((quantile * sample.len() as f64) as usize).copied().unwrap_or(0.0);
    let eps = match rng.u8(..20) {
        0 => f64::INFINITY,
        1 | 2 => 0.0,
        3..12 => distance,
        _ => distance.next_down(),
    };
    if eps < SMALLEST_EPS { 0.0 } else { eps }
}
