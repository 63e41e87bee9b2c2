//! Random keys that repeat, sit at the ends of their types and almost equal each other.

use std::ops::Range;

use fastrand::Rng;
use nearjoin::{Aggregate, How, Side};

use super::cells::{Cells, Kind, Value};
use super::check::{AGGREGATES, Problem, has_right_side};
use super::oracle::Request;

/// The values of a family of kinds that a join is most likely to confuse or to reserve.
pub fn awkward(family: &[Kind]) -> Vec<Value> {
    let powers = [0, 7, 8, 11, 15, 16, 24, 31, 32, 53, 60, 63, 64];
    let round = |centre: i128| [centre - 1, centre, centre + 1, -centre - 1, -centre, 1 - centre];
    if family == Kind::NUMBERS {
        let nans =
            [0x7ff8 << 48, 0xfff8 << 48, 0x7ffc << 48, (0x7ff0 << 48) + 1, u64::MAX].map(f64::from_bits);
        let sizes = [0.0, 0.1, 0.5, 2.5, 5e-324, 1e-40, 6e-8, 1e30, 1e300, f64::MAX, f64::INFINITY];
        let floats = sizes.into_iter().flat_map(|size| [size, -size]).chain(nans);
        // Integers with the bits of a float among them.
        let bits = [1.0, 2.5, f64::NAN].map(|float| i128::from(float.to_bits()));
        let integers = powers.into_iter().flat_map(|power| round(1 << power)).chain(bits);
        integers.map(Value::Integer).chain(floats.map(Value::Float)).collect()
    } else if family == Kind::TIMES {
        let ticks = [1, 1000, 1_000_000, 1_000_000_000, 86_400_000_000_000];
        let counts = [1, 20_000, 1 << 40, i128::from(i64::MAX)];
        ticks
            .into_iter()
            .flat_map(|tick| counts.map(|count| count * tick))
            .flat_map(round)
            .map(Value::Instant)
            .collect()
    } else {
        let short =
            ["", " ", "\0", "\0\0", "7", "007", "7.0", "A", "\u{e9}", "e\u{301}"].map(|text| text.into());
        let ends: [&[u8]; 4] = [b"", b"b", b"\0", b"\xff"];
        let stems = [1, 3, 6, 7, 8, 11, 12, 15, 16, 31, 32, 300].map(|length| vec![b'a'; length]);
        let long = stems.iter().flat_map(|stem| ends.map(|end| [stem, end].concat()));
        short.into_iter().chain(long).chain([vec![0xff; 8]]).map(Value::Text).collect()
    }
}

/// The `number`th of a family's ordinary values.
fn ordinary(family: &[Kind], number: i128) -> Value {
    if family == Kind::NUMBERS {
        Value::Integer(number)
    } else if family == Kind::TIMES {
        Value::Instant(number * 86_400_000_000_000)
    } else {
        Value::Text(format!("customer {number}").into())
    }
}

fn any_family(rng: &mut Rng) -> &'static [Kind] {
    rng.choice([Kind::NUMBERS, Kind::NUMBERS, Kind::NUMBERS, Kind::TEXTS, Kind::TIMES]).unwrap()
}

/// So many values, which may repeat.
fn pool(rng: &mut Rng, family: &[Kind], size: usize) -> Vec<Value> {
    let (awkward, share) = (awkward(family), rng.choice([0.0, 0.3, 1.0]).unwrap());
    let (start, step) =
        rng.choice([(0, 1), (0, 1), (-9, 1), (1 << 40, 3), (0, 1 << 20), (0, 1 << 32)]).unwrap();
    let draw = |_| match rng.f64() < share {
        true => rng.choice(&awkward).unwrap().clone(),
        false => ordinary(family, start + step * rng.i128(0..2 * size as i128)),
    };
    (0..size).map(draw).collect()
}

/// A column of the pool's values at `places`, with a random layout and perhaps nulls.
fn column(rng: &mut Rng, kind: Kind, pool: &[Value], places: &[usize]) -> Cells {
    let nulls = if rng.u8(..30) == 0 { 1.0 } else { rng.choice([0.0, 0.0, 0.05, 0.4]).unwrap() };
    let offset = rng.choice([0, 0, 0, 1, 7, 8, 61]).unwrap();
    Cells::with_offset(
        kind,
        places.iter().map(|&place| (rng.f64() >= nulls).then(|| pool[place].clone())),
        offset,
    )
}

/// Places in a pool: all different where it is large enough, evenly drawn, or mostly the same.
fn places(rng: &mut Rng, rows: usize, size: usize) -> Vec<usize> {
    let shape = rng.u8(..4);
    let draw = |row| match shape {
        0 => row % size,
        1 if rng.u8(..10) != 0 => 0,
        _ => rng.usize(..size),
    };
    (0..rows).map(draw).collect()
}

fn row_count(rng: &mut Rng) -> usize {
    match rng.u8(..20) {
        0 => 0,
        1 => 1,
        2..8 => rng.usize(2..20),
        8..11 => rng.choice([31, 32, 33, 63, 64, 65, 255, 256, 257]).unwrap(),
        _ => rng.usize(20..200),
    }
}

pub fn problem(rng: &mut Rng, name: String) -> Problem {
    let mut rows = [row_count(rng), row_count(rng)];
    if rng.u8(..12) == 0 {
        rows = [rng.usize(2000..5000), rng.usize(1..30)];
        rng.shuffle(&mut rows);
    }
    let size = rng.choice([2, 6, 30, rows[0].max(rows[1]) + 1]).unwrap();
    let places = rows.map(|rows| places(rng, rows, size));
    let (mut left, mut right) = (Vec::new(), Vec::new());
    for _ in 0..rng.choice([1, 1, 1, 2, 3]).unwrap() {
        let family = any_family(rng);
        let pool = pool(rng, family, size);
        let kind = *rng.choice(family).unwrap();
        let other = if rng.bool() { kind } else { *rng.choice(family).unwrap() };
        left.push(column(rng, kind, &pool, &places[0]));
        right.push(column(rng, other, &pool, &places[1]));
    }
    Problem::with_columns(name, left, right, rng.u8(..3) == 0)
}

/// Integer keys below `distinct`.
pub fn uniform(seed: u64, kind: Kind, rows: usize, distinct: usize) -> Cells {
    let rng = &mut Rng::with_seed(seed);
    Cells::integers(kind, (0..rows).map(|_| rng.usize(..distinct) as i128))
}

/// Consecutive parts, of which some may be empty.
pub fn parts(rng: &mut Rng, rows: usize) -> Vec<Range<usize>> {
    let mut cuts: Vec<_> = (0..rng.u8(..5)).map(|_| rng.usize(..=rows)).chain([0, rows]).collect();
    cuts.sort_unstable();
    cuts.windows(2).map(|cuts| cuts[0]..cuts[1]).collect()
}

pub fn request(rng: &mut Rng, problem: &Problem, how: How) -> Request {
    let mut request = Request::default();
    let any_side = |rng: &mut Rng| if has_right_side(how) && rng.bool() { Side::Right } else { Side::Left };
    for _ in 0..rng.u8(..4) {
        let (side, family, size) = (any_side(rng), any_family(rng), rng.usize(1..8));
        let (kind, pool) = (*rng.choice(family).unwrap(), pool(rng, family, size));
        let places = places(rng, problem.rows(side), size);
        request = request.by(side, column(rng, kind, &pool, &places));
    }
    for _ in 0..rng.u8(..4) {
        let (side, mut aggregate) = (any_side(rng), rng.choice(AGGREGATES).unwrap());
        let (kind, pool) = match rng.u8(..8) {
            0 => {
                aggregate = rng.choice([Aggregate::Min, Aggregate::Max]).unwrap();
                (*rng.choice(Kind::TIMES).unwrap(), pool(rng, Kind::TIMES, 20))
            }
            1..4 => (*rng.choice(Kind::NUMBERS).unwrap(), pool(rng, Kind::NUMBERS, 20)),
            _ => (rng.choice([Kind::F64, Kind::F64, Kind::F32]).unwrap(), cancelling(rng)),
        };
        let places = places(rng, problem.rows(side), pool.len());
        request = request.measure(&[aggregate], side, column(rng, kind, &pool, &places));
    }
    request
}

/// Floats and their negatives, with exponents from a narrow or a wide range.
fn cancelling(rng: &mut Rng) -> Vec<Value> {
    let fields = rng.choice([1020..1026, 960..1090, 0..3, 0..2030, 2040..2047]).unwrap();
    let sizes =
        (0..rng.usize(1..12)).map(|_| f64::from_bits(rng.u64(fields.clone()) << 52 | rng.u64(..1 << 52)));
    sizes.flat_map(|size| [size, -size]).map(Value::Float).collect()
}
