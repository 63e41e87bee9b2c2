//! Inputs built to break the kernels' error bounds.
//!
//! Each is made of groups: a centre, and satellites whose distance from it is a few last bits either side of eps.
//! A bound that is too tight, in either direction, gets some of those pairs wrong. The index is a scan, so that
//! the kernel alone judges every pair.

use fastrand::Rng;
use nearjoin::{Device, Metric};

use crate::check::{Form, Problem};
use crate::configurations::Configuration;
use crate::generate::shuffle_rows;
use crate::oracle;
use crate::table::{Element, Table};

on_each_device!(narrowest_rows, narrow_rows, middling_rows, wide_rows, widest_rows);

/// A centre and its satellites.
const GROUP: usize = 8;
/// So many columns have the largest variance, and so come first in a short filter.
const LEADING: usize = 4;
/// The widths that the GPU is spared, since each costs a compile.
const CPU_ONLY: &[usize] = &[7, 130];
/// The widths at which the GPU runs both with `wgmma` and without.
const BOTH_INSTRUCTIONS: &[usize] = &[9, 64, 200, 4096];

fn narrowest_rows(device: Device) {
    check(device, &[1, 7, 8], 1104);
}

fn narrow_rows(device: Device) {
    check(device, &[9, 16, 17], 1104);
}

fn middling_rows(device: Device) {
    check(device, &[64, 130, 200], 528);
}

fn wide_rows(device: Device) {
    check(device, &[384], 272);
    check(device, &[1024], 144);
}

fn widest_rows(device: Device) {
    check(device, &[4096], 136);
}

/// The CPU's kernel may add a value of one row to a value of the other in 16 bits. These rows cross that limit in one column.
#[test]
fn rows_with_a_spike_cpu() {
    const COLUMNS: usize = 8;
    let rng = &mut Rng::with_seed(1);
    let mut noise = |rows: usize| -> Vec<f64> { (0..rows * COLUMNS).map(|_| rng.f64() - 0.5).collect() };
    let mut spiky = noise(6 * COLUMNS);
    for (place, row) in spiky.chunks_mut(COLUMNS).enumerate() {
        row[place % COLUMNS] = 2.2 + 0.2 * (place / COLUMNS) as f64;
    }
    let table = |values| Table::new(values, COLUMNS, Element::F64);
    let all = table([noise(30_000), spiky.clone()].concat());
    let problem = Problem::new("spikes", table(spiky), Some(all), 3.8);
    let matrix = Configuration::forced(Device::Cpu, "scan", "matrix").tune("filter-dims", COLUMNS);
    for configuration in matrix.each_lower_simd_level().iter().chain([&matrix]) {
        problem.run(configuration, Form::FULL).pairs();
    }
}

fn check(device: Device, widths: &[usize], rows: usize) {
    for &columns in widths.iter().filter(|&columns| device == Device::Cpu || !CPU_ONLY.contains(columns)) {
        let matrix = Configuration::forced(device, "scan", "matrix");
        let matrices = if device == Device::Gpu && BOTH_INSTRUCTIONS.contains(&columns) {
            matrix.each("wgmma", &["on", "off"])
        } else {
            vec![matrix]
        };
        for trap in Trap::ALL {
            let problem = trap.problem(rows, columns);
            let pairs = |configuration: &Configuration| problem.run(configuration, Form::FULL).pairs();
            pairs(&Configuration::forced(device, "scan", "direct"));
            for matrix in &matrices {
                let full = matrix.clone().tune("filter-dims", columns);
                problem.check_kernel(&full);
                if columns > LEADING {
                    pairs(&matrix.clone().tune("filter-dims", LEADING.max(columns / 8)));
                }
                // The levels multiply in different number types. They take turns, since the lowest are slow.
                let levels = full.each_lower_simd_level();
                if !levels.is_empty() {
                    pairs(&levels[(trap as usize + columns) % levels.len()]);
                }
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trap {
    /// The groups as they are.
    LastBits,
    /// Each row has one value in all its columns, so that rounding errors add up instead of cancelling.
    Diagonal,
    /// Everything is far from the origin.
    Offset,
    /// Three clumps, so far apart that no one centre suits them.
    Clumps,
    /// One more row, a great way out.
    Outlier,
    /// Values that are subnormal in FP16 once a few large ones have set the scale.
    Subnormal,
}

impl Trap {
    pub const ALL: [Self; 6] =
        [Self::LastBits, Self::Diagonal, Self::Offset, Self::Clumps, Self::Outlier, Self::Subnormal];

    pub fn problem(self, rows: usize, columns: usize) -> Problem {
        let rng = &mut Rng::with_seed((columns * Self::ALL.len() + self as usize) as u64);
        let single = !matches!(self, Self::Clumps | Self::Subnormal) && rng.bool();
        let (element, last_bit) =
            if single { (Element::F32, f64::from(f32::EPSILON)) } else { (Element::F64, f64::EPSILON) };

        let mut values: Vec<f64> = (0..rows / GROUP).flat_map(|_| self.group(rng, columns)).collect();
        self.place(rng, &mut values, columns, element);
        values.iter_mut().for_each(|value| *value *= 1.0 + last_bit * f64::from(rng.i8(-2..=2)));
        let groups = Table::new(values, columns, element);
        let eps = middle_radius(&groups);

        let mut values = groups.values;
        if self == Self::Outlier {
            let wild: f64 = rng.choice([1e5, 1e12, if single { 1e38 } else { 1e149 }]).unwrap();
            values.resize(values.len() + columns, wild);
        }
        let all = Table::new(shuffle_rows(rng, &values, columns), columns, element);
        let name = format!("{self:?}");
        let problem = if rng.u8(..3) == 0 {
            let some: Vec<f64> = all.values.chunks(columns).step_by(2).flatten().copied().collect();
            Problem::new(name, Table::new(some, columns, element), Some(all), eps)
        } else {
            Problem::new(name, all, None, eps)
        };
        assert!(problem.has_hits_and_misses(), "{self:?} in {columns} columns");
        problem
    }

    /// A centre, and then its satellites. Every other one differs from it in the leading columns alone, which
    /// puts a short filter's sum on the edge too.
    fn group(self, rng: &mut Rng, columns: usize) -> Vec<f64> {
        let radius = (columns as f64).sqrt() / 32.0;
        let mut draw = |filled: usize| -> Vec<f64> {
            if self == Self::Diagonal {
                return vec![rng.f64() * 2.0 - 1.0; columns];
            }
            let spread = |column: usize| if column < LEADING { 4.0 } else { 2.0 };
            (0..columns)
                .map(|column| if column < filled { (rng.f64() - 0.5) * spread(column) } else { 0.0 })
                .collect()
        };
        let centre = draw(columns);
        let mut values = centre.clone();
        for satellite in 1..GROUP {
            let direction = draw(if satellite % 2 == 0 { LEADING } else { columns });
            let length = direction.iter().map(|step| step * step).sum::<f64>().sqrt();
            values.extend(centre.iter().zip(&direction).map(|(value, step)| value + step / length * radius));
        }
        values
    }

    /// Moves and scales whole groups.
    fn place(self, rng: &mut Rng, values: &mut [f64], columns: usize, element: Element) {
        let tiny = 0.5f64.powi(rng.choice([15, 20, 30]).unwrap());
        for (number, group) in values.chunks_mut(GROUP * columns).enumerate() {
            for (place, value) in group.iter_mut().enumerate() {
                *value = match self {
                    Self::LastBits | Self::Diagonal | Self::Outlier => *value,
                    Self::Offset if element == Element::F32 => *value + 500.0,
                    Self::Offset => *value + 1e9,
                    Self::Clumps => *value + [-1e5, 0.0, 3e3][number % 3],
                    Self::Subnormal if place % columns == 0 => {
                        *value * tiny + [0.0, 1.0, 0.0, -1.0][number % 4]
                    }
                    Self::Subnormal => *value * tiny,
                };
            }
        }
    }
}

/// The median distance of a satellite from its centre: one pair lies exactly on it, and others just beyond.
fn middle_radius(groups: &Table) -> f64 {
    let radius =
        |row: usize| oracle::distance(Metric::Euclidean, groups.row(row - row % GROUP), groups.row(row));
    let mut radii: Vec<f64> =
        (0..groups.rows()).filter(|row| !row.is_multiple_of(GROUP)).map(radius).collect();
    radii.sort_by(f64::total_cmp);
    let eps = radii[radii.len() / 2];
    assert!(
        radii.iter().any(|&radius| radius > eps && radius < eps * 1.01),
        "{groups}: none is just beyond {eps}"
    );
    eps
}
