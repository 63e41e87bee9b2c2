//! The join and its aggregates, as plainly as they can be written: no hashing, and one cell at a time.

use std::collections::BTreeMap;

use nearjoin::{Aggregate, How, Side};

use super::cells::{Cells, Kind, Value, tick};
use super::decimal::Sum;

/// A joined row. An absent side is `None`, as the right side of a semi or anti join always is.
pub type Row = (Option<usize>, Option<usize>);

/// Equal exactly when the cells are.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key<'a> {
    Null,
    Whole(i128),
    NotANumber,
    OtherFloat(u64),
    Text(&'a [u8]),
}

pub fn key(value: &Option<Value>) -> Key<'_> {
    match value {
        None => Key::Null,
        Some(Value::Integer(whole) | Value::Instant(whole)) => Key::Whole(*whole),
        Some(Value::Float(float)) if float.is_nan() => Key::NotANumber,
        Some(Value::Float(float)) if float.fract() == 0.0 && float.abs() < 1e30 => Key::Whole(*float as i128),
        Some(Value::Float(float)) => Key::OtherFloat(float.to_bits()),
        Some(Value::Text(text)) => Key::Text(text),
    }
}

fn keys<'a>(columns: impl IntoIterator<Item = &'a Cells>, row: usize) -> Vec<Key<'a>> {
    columns.into_iter().map(|column| key(&column.values[row])).collect()
}

/// The matching right rows of each left row.
pub fn matches(left: &[Cells], right: &[Cells], nulls_equal: bool) -> Vec<Vec<usize>> {
    let mut rows = BTreeMap::<_, Vec<_>>::new();
    for row in 0..right[0].rows() {
        rows.entry(keys(right, row)).or_default().push(row);
    }
    rows.retain(|keys, _| nulls_equal || !keys.contains(&Key::Null));
    (0..left[0].rows()).map(|row| rows.get(&keys(left, row)).cloned().unwrap_or_default()).collect()
}

pub fn join(matches: &[Vec<usize>], right_rows: usize, how: How) -> Vec<Row> {
    let (mut joined, mut matched) = (Vec::new(), vec![false; right_rows]);
    for (left, partners) in matches.iter().enumerate() {
        partners.iter().for_each(|&right| matched[right] = true);
        match (how, partners.is_empty()) {
            (How::Left | How::Full | How::Anti, true) | (How::Semi, false) => joined.push((Some(left), None)),
            (How::Anti, false) => {}
            _ => joined.extend(partners.iter().map(|&right| (Some(left), Some(right)))),
        }
    }
    if matches!(how, How::Right | How::Full) {
        joined.extend((0..right_rows).filter(|&right| !matched[right]).map(|right| (None, Some(right))));
    }
    joined
}

/// What to group by and what to measure.
#[derive(Clone, Default)]
pub struct Request {
    pub by: Vec<(Side, Cells)>,
    pub measures: Vec<(Aggregate, Side, Cells)>,
}

impl Request {
    pub fn by(mut self, side: Side, cells: Cells) -> Self {
        self.by.push((side, cells));
        self
    }

    pub fn measure(mut self, aggregates: &[Aggregate], side: Side, cells: Cells) -> Self {
        self.measures.extend(aggregates.iter().map(|&aggregate| (aggregate, side, cells.clone())));
        self
    }

    /// For each row of a side, the first with its `by` values; then the same for an absent row. With no `by`
    /// column, nothing.
    pub fn first_rows(&self, side: Side) -> Vec<Option<usize>> {
        let by: Vec<_> = self.by.iter().filter(|by| by.0 == side).map(|by| &by.1).collect();
        let Some(rows) = by.first().map(|cells| cells.rows()) else { return Vec::new() };
        let mut seen = BTreeMap::new();
        let mut first: Vec<_> =
            (0..rows).map(|row| Some(*seen.entry(keys(by.iter().copied(), row)).or_insert(row))).collect();
        first.push(seen.get(&vec![Key::Null; by.len()]).copied());
        first
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Number {
    Signed(i64),
    Unsigned(u64),
    Float(f64),
}

/// Floats are equal bit for bit, or both NaN.
impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        match (*self, *other) {
            (Self::Signed(a), Self::Signed(b)) => a == b,
            (Self::Unsigned(a), Self::Unsigned(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan()),
            _ => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub first: Row,
    pub count: u64,
    pub measures: Vec<Option<Number>>,
}

/// The groups in order, or the first measure that overflows.
pub fn aggregate(joined: &[Row], request: &Request) -> Result<Vec<Group>, usize> {
    let [left, right] = [Side::Left, Side::Right].map(|side| request.first_rows(side));
    let first = |firsts: &[Option<usize>], row: Option<usize>| {
        row.map_or(firsts.last(), |row| firsts.get(row)).copied().flatten()
    };
    let mut members = BTreeMap::<Row, Vec<Row>>::new();
    for &row in joined {
        members.entry((first(&left, row.0), first(&right, row.1))).or_default().push(row);
    }
    let mut members: Vec<_> = members.into_iter().collect();
    members.sort_by_key(|((left, right), _)| (left.unwrap_or(usize::MAX), right.unwrap_or(usize::MAX)));

    let group = |(first, rows): &(Row, Vec<Row>)| Group {
        first: *first,
        count: rows.len() as u64,
        measures: Vec::new(),
    };
    let mut groups: Vec<_> = members.iter().map(group).collect();
    for (place, (aggregate, side, cells)) in request.measures.iter().enumerate() {
        for (group, (_, rows)) in groups.iter_mut().zip(&members) {
            let rows = rows.iter().filter_map(|row| if *side == Side::Left { row.0 } else { row.1 });
            let values: Vec<_> = rows.filter_map(|row| cells.values[row].as_ref()).collect();
            let measured =
                (!values.is_empty()).then(|| measure(*aggregate, cells.kind, &values).ok_or(place));
            group.measures.push(measured.transpose()?);
        }
    }
    Ok(groups)
}

/// `None` is an overflow.
fn measure(aggregate: Aggregate, kind: Kind, values: &[&Value]) -> Option<Number> {
    let (mut integers, mut floats) = (Vec::new(), Vec::new());
    for value in values {
        match (value, kind) {
            (Value::Integer(integer), _) => integers.push(*integer),
            (Value::Instant(instant), Kind::Time(unit)) => integers.push(instant / tick(unit)),
            (Value::Float(float), _) => floats.push(*float),
            _ => panic!("{value:?} cannot be measured"),
        }
    }
    if kind.is_float() {
        return measure_floats(aggregate, &floats).map(Number::Float);
    }
    let result = match aggregate {
        Aggregate::Sum => integers.iter().sum(),
        Aggregate::Min => *integers.iter().min().unwrap(),
        Aggregate::Max => *integers.iter().max().unwrap(),
        _ => {
            let mut sum = Sum::default();
            sum.add_integer(integers.iter().sum());
            return Some(Number::Float(sum.divided_by(integers.len())));
        }
    };
    if kind.is_unsigned() {
        result.try_into().ok().map(Number::Unsigned)
    } else {
        result.try_into().ok().map(Number::Signed)
    }
}

fn measure_floats(aggregate: Aggregate, values: &[f64]) -> Option<f64> {
    let ordered =
        values.iter().map(|&value| if value.is_nan() { f64::NAN.copysign(1.0) } else { value + 0.0 });
    match aggregate {
        Aggregate::Min => ordered.min_by(f64::total_cmp),
        Aggregate::Max => ordered.max_by(f64::total_cmp),
        _ if values.iter().any(|value| !value.is_finite()) => {
            Some(values.iter().filter(|value| !value.is_finite()).sum())
        }
        _ => {
            let mut sum = Sum::default();
            values.iter().for_each(|&value| sum.add_finite(value));
            let divisor = if matches!(aggregate, Aggregate::Mean) { values.len() } else { 1 };
            Some(sum.divided_by(divisor)).filter(|result| result.is_finite())
        }
    }
}
