//! Finds the coordinates that the user has named, or chooses them where that leaves no doubt.

use std::collections::{HashMap, HashSet};

use nearjoin::Metric;
use nearjoin_io::{
    COORDINATES, Content, Layout, Table, TableFile, counted, excerpt, find_column, fold, list, with_values,
};
use num_traits::AsPrimitive;

use super::names::{self, Place};
use crate::file_metadata::index_columns;
use crate::source::{self, Kind, same_names};

/// Fewer rows may count up by chance.
const LEAST_COUNTING_ROWS: usize = 5;

/// Why no coordinates were chosen. The text ends so that "with" and a flag can follow.
pub enum Doubt {
    Names(String),
    /// A column does not hold numbers.
    Type(String),
}

struct Candidate<'a> {
    position: usize,
    name: &'a str,
    content: Content,
}

pub fn content(file: &TableFile, position: usize) -> Content {
    match Kind::of(&file.fields()[position], file.origin(position)) {
        Some(Kind::Decimal | Kind::ExactNumber) => Content::Number,
        _ => file.content(position),
    }
}

/// By name or, in an input without names, by number from 0.
pub fn named(file: &TableFile, wanted: &[String]) -> Result<Vec<usize>, Doubt> {
    let names = source::names(file);
    let width = file.array_width().unwrap_or(names.len());
    // A search for each of thousands of names would be slow.
    let mut exact = HashMap::new();
    for (position, &name) in names.iter().enumerate() {
        exact.entry(name).and_modify(|only| *only = None).or_insert(Some(position));
    }
    let by_number = |name: &str| {
        name.trim().parse().ok().filter(|&position| position < width).ok_or_else(|| {
            format!(
                "there is no column {}: it has {} without names, numbered from 0; give their numbers",
                excerpt(name),
                counted(width, "column")
            )
        })
    };
    let find = |name: &String| match exact.get(name.as_str()) {
        Some(&Some(position)) => Ok(position),
        _ if file.has_names() => find_column(name, &names),
        _ => by_number(name),
    };
    if wanted.is_empty() {
        return Err(Doubt::Names("the list of columns is empty; choose at least one".into()));
    }
    let mut seen = HashSet::new();
    let find_once = |name| match find(name)? {
        position if seen.insert(position) => Ok(position),
        _ => Err(format!("column {} is listed twice; choose each column once", excerpt(name))),
    };
    wanted.iter().map(find_once).collect::<Result<_, _>>().map_err(Doubt::Names)
}

/// Leaves out `keys`, the columns of `key=value` folders, and the index that pandas stored.
pub fn unnamed(file: &TableFile, keys: &[usize], metric: Option<Metric>) -> Result<Vec<usize>, Doubt> {
    let (names, index) = (source::names(file), index_columns(file));
    let mut columns: Vec<_> = (0..names.len())
        .filter(|position| {
            !keys.contains(position) && !index.contains(position) && !file.is_partition(*position)
        })
        .map(|position| Candidate { position, name: names[position], content: content(file, position) })
        .collect();
    // A delimiter at the end of each line makes a column with nothing in it.
    if let [_, .., last] = &columns[..]
        && last.content == Content::Nothing
        && (last.name.is_empty() || !file.has_names())
    {
        columns.pop();
    }
    if columns.is_empty() {
        return Err(Doubt::Names("it has no column that is not a key; choose the coordinates".into()));
    }
    if metric == Some(Metric::Haversine) && file.has_names() {
        let doubt =
            |problem| format!("{problem} among {}; choose the two, latitude first,", listed(columns.iter()));
        return place(&columns).map(Vec::from).map_err(doubt).map_err(Doubt::Names);
    }
    if metric.is_some_and(Metric::compares_bits) {
        let is_code = |column: &&Candidate<'_>| columns.len() == 1 || names::is_hash(column.name);
        match Vec::from_iter(columns.iter().filter(is_code))[..] {
            [] => {}
            [only] => return Ok(vec![only.position]),
            ref several => {
                return Err(Doubt::Names(format!(
                    "several columns are named like hashes; choose from {}",
                    listed(several.iter().copied())
                )));
            }
        }
    }
    let find = |name| columns.iter().find(|column| column.name == name).map(|column| column.position);
    if let Some(declared) =
        file.metadata().get(COORDINATES).and_then(|names| names.split(',').map(find).collect())
    {
        return Ok(declared);
    }
    Ok(plain(&columns, file.has_names(), metric)?.into_iter().map(|column| column.position).collect())
}

/// The latitude, then the longitude.
fn place(columns: &[Candidate<'_>]) -> Result<[usize; 2], &'static str> {
    let places: Vec<_> =
        columns.iter().filter_map(|column| Some((column, names::place(column.name)?))).collect();
    for is_whole in [true, false] {
        let usable = || {
            places.iter().filter(|(column, place)| {
                place.is_whole == is_whole && (is_whole || column.content != Content::Other)
            })
        };
        let mut pairs = usable().filter(|(_, place)| place.is_latitude).flat_map(|&(latitude, place)| {
            let longitudes =
                usable().filter(move |(_, other)| *other == Place { is_latitude: false, ..place });
            longitudes.map(move |(longitude, _)| [latitude.position, longitude.position])
        });
        match (pairs.next(), pairs.next()) {
            (Some(pair), None) => return Ok(pair),
            (Some(_), Some(_)) => return Err("several columns are named like a latitude or a longitude"),
            _ => {}
        }
    }
    Err("no two columns are named like a latitude and a longitude")
}

/// The one column of lists; or the columns with the names of coordinates, if no other is a measurement; or, without such
/// names, all columns if each is one.
fn plain<'c>(
    columns: &'c [Candidate<'c>],
    has_names: bool,
    metric: Option<Metric>,
) -> Result<Vec<&'c Candidate<'c>>, Doubt> {
    let lists: Vec<_> = columns.iter().filter(|column| column.content == Content::List).collect();
    if lists.len() == 1 {
        return Ok(lists);
    }
    let is_label = |column: &Candidate<'_>| has_names && names::is_label(column.name);
    let usable: Vec<_> = columns.iter().filter(|column| column.content != Content::Other).collect();
    let choices = match usable[..] {
        [] => {
            ", and no other holds numbers or lists of them; correct that, and choose the coordinates".into()
        }
        _ => format!("; choose the coordinates from {}", listed(usable.iter().copied())),
    };
    let place = place(columns).ok().filter(|_| has_names);
    let is_recognised = |column: &&Candidate<'_>| match place {
        Some(pair) => pair.contains(&column.position),
        None => has_names && names::axis(column.name).is_some(),
    };
    let (recognised, others): (Vec<_>, Vec<_>) = usable.iter().copied().partition(is_recognised);
    let measured = others.iter().find(|column| !is_label(column) && column.content != Content::Flag);
    // Without a metric, a place is refused for that.
    if recognised.len() > 1 && (measured.is_none() || (place.is_some() && metric.is_none())) {
        return Ok(recognised);
    }
    if let Some((own, other)) = recognised.first().zip(measured) {
        return Err(Doubt::Names(format!(
            "column {} is named like {}, and column {} may or may not be a coordinate{choices}",
            excerpt(own.name),
            if place.is_some() { "a place" } else { "an axis" },
            excerpt(other.name)
        )));
    }
    let is_odd = |column: &&Candidate<'_>| {
        matches!(column.content, Content::List | Content::Other) || is_label(column)
    };
    if let Some(column) = columns.iter().find(is_odd) {
        let message = |problem| format!("column {} {problem}{choices}", excerpt(column.name));
        return Err(match column.content {
            Content::Other => Doubt::Type(message("does not hold numbers")),
            Content::List => Doubt::Names(message("is one of several that hold lists")),
            _ => Doubt::Names(message("may be an id, a row index, a code or a target")),
        });
    }
    if has_names && are_mixed(columns) {
        return Err(Doubt::Names(format!(
            "the header mixes text and numbers, so it may be a header or a row{choices}"
        )));
    }
    Ok(usable)
}

fn are_mixed(columns: &[Candidate<'_>]) -> bool {
    let is_number = |name: &str| name.replace(',', ".").parse::<f64>().is_ok_and(f64::is_finite);
    (1..columns.len()).contains(&columns.iter().filter(|column| is_number(column.name)).count())
}

fn listed<'a>(columns: impl Iterator<Item = &'a Candidate<'a>>) -> String {
    list(&columns.map(|column| column.name).collect::<Vec<_>>())
}

/// The latitude and the longitude among some names, if they have both.
pub fn place_among<'a>(names: &[&'a str]) -> Option<[&'a str; 2]> {
    let columns =
        names.iter().zip(0..).map(|(name, position)| Candidate { position, name, content: Content::Number });
    place(&columns.collect::<Vec<_>>()).ok().map(|pair| pair.map(|position| names[position]))
}

/// Whether two names say that the longitude comes first.
pub fn is_longitude_first(names: [&str; 2]) -> Result<bool, Doubt> {
    match names.map(|name| names::place(name).map(|place| place.is_latitude)) {
        [Some(first), Some(second)] if first == second => Err(Doubt::Names(format!(
            "both {} are named like a {}; choose a latitude and a longitude",
            list(&names),
            if first { "latitude" } else { "longitude" }
        ))),
        // Maps have the longitude on x, and some surveys the latitude.
        _ if names.map(names::axis) == [Some(0), Some(1)] => Err(Doubt::Names(format!(
            "{} would be the latitude, but is usually the longitude; rename the two lat and lon, or give {} first",
            excerpt(names[0]),
            excerpt(names[1])
        ))),
        [first, second] => Ok(first == Some(false) || second == Some(true)),
    }
}

/// The order in which their columns pair up with ours, if names decide it.
pub fn by_names(ours: &[&str], theirs: &[&str]) -> Result<Option<Vec<usize>>, Doubt> {
    let [own, other] = [ours, theirs].map(with_usual_words);
    if let Some(order) = same_names(&own, &other) {
        return Ok(Some(order));
    }
    let places: HashMap<_, _> = own.iter().map(|name| fold(name)).zip(0..).collect();
    let is_astray = |at: usize| fold(own[at]) != fold(other[at]) && places.contains_key(&fold(other[at]));
    match (0..other.len()).find(|&at| own.len() == other.len() && is_astray(at)) {
        None => Ok(None),
        Some(at) => Err(Doubt::Names(format!(
            "column {} would be compared with {} of the other side, which has its own; pair up the coordinates",
            excerpt(theirs[at]),
            excerpt(ours[at])
        ))),
    }
}

/// Each side may have its own words for a latitude and a longitude.
fn with_usual_words<'a>(names: &[&'a str]) -> Vec<&'a str> {
    /// More are not a place, and would be slow to look through.
    const MOST_NAMES: usize = 4;
    let place = (names.len() <= MOST_NAMES).then(|| place_among(names)).flatten();
    let spell = |&name: &&'a str| match place {
        Some([latitude, _]) if name == latitude => "latitude",
        Some([_, longitude]) if name == longitude => "longitude",
        _ => name,
    };
    names.iter().map(spell).collect()
}

/// Refuses a column that counts the rows, whatever its name.
pub fn check_for_index(table: &Table) -> Result<(), Doubt> {
    let (rows, columns) = (table.rows(), table.columns());
    let value = |row: usize, column: usize| -> f64 {
        let at = match table.layout() {
            Layout::RowMajor => row * columns + column,
            Layout::ColumnMajor => column * rows + row,
        };
        with_values!(table.values(), values => values[at].as_())
    };
    let counts = |column: usize| {
        value(0, column).fract() == 0.0
            && value(0, column) + 1.0 != value(0, column)
            && (1..rows).all(|row| value(row, column) == value(0, column) + row as f64)
            && names::axis(&table.column_name(column)).is_none()
            && names::place(&table.column_name(column)).is_none()
    };
    match (0..columns).find(|&column| rows >= LEAST_COUNTING_ROWS && columns > 1 && counts(column)) {
        None => Ok(()),
        Some(column) => Err(Doubt::Names(format!(
            "column {} counts up through all {}, so it may be an id or a row index; choose the coordinates",
            excerpt(table.column_name(column)),
            counted(rows, "row")
        ))),
    }
}
