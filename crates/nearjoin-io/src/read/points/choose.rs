//! Chooses the coordinates that the user has not named, where that leaves no doubt.

use crate::error::{Fault, counted, excerpt};
use crate::read::csv::cell::{self, Look};
use crate::read::select::{fold, list};
use crate::read::tables::Content;
use crate::{Table, Values};

/// The usual names of a latitude and a longitude, on the Earth and in the sky, by their letters and digits.
const PLACES: [[&[&str]; 2]; 2] = [
    [
        &["lat", "latitude", "latdeg", "latitudedeg", "decimallatitude"],
        &["lon", "lng", "long", "longitude", "londeg", "longitudedeg", "decimallongitude"],
    ],
    [
        &["dec", "de", "decl", "declination", "dej2000", "decj2000", "deicrs", "decicrs", "dedeg", "decdeg"],
        &["ra", "rightascension", "raj2000", "raicrs", "radeg"],
    ],
];
/// The last word of a name that tells rows apart or sorts them into kinds.
const LABELS: [&str; 15] = [
    "", "id", "idx", "index", "key", "row", "rowid", "no", "nr", "number", "fid", "objectid", "objid",
    "label", "class",
];
const AXES: [&str; 3] = ["x", "y", "z"];
/// Fewer rows may count up by chance.
const LEAST_COUNTING_ROWS: usize = 5;

/// A column that is not a key.
pub struct Candidate<'a> {
    pub position: usize,
    pub name: &'a str,
    pub content: Content,
}

/// The latitude, then the longitude.
pub fn place(columns: &[Candidate<'_>]) -> Result<Vec<usize>, Fault> {
    let named = |usual: &[&str]| -> Vec<usize> {
        let is_usual =
            |name| usual.contains(&fold(name).replace(|letter: char| !letter.is_alphanumeric(), "").as_str());
        columns.iter().filter(|column| is_usual(column.name)).map(|column| column.position).collect()
    };
    let pairs: Vec<_> = PLACES
        .iter()
        .map(|pair| pair.map(named))
        .filter(|pair| pair.iter().all(|found| !found.is_empty()))
        .collect();
    let problem = match &pairs[..] {
        [[latitude, longitude]] if latitude.len() + longitude.len() == 2 => {
            return Ok(vec![latitude[0], longitude[0]]);
        }
        [] => "no two columns are named like a latitude and a longitude",
        _ => "several columns are named like a latitude or a longitude",
    };
    Err(Fault::Columns(format!("{problem} among {}; choose the two, latitude first,", names(columns.iter()))))
}

/// The one column of lists, or all if they are plainly measurements, or x, y and z if nothing else is one.
pub fn plain(columns: &[Candidate<'_>], has_names: bool) -> Result<Vec<usize>, Fault> {
    // A delimiter at the end of each line makes a column with nothing in it.
    let columns = match columns {
        [rest @ .., last]
            if last.content == Content::Nothing
                && (last.name.is_empty() || !has_names)
                && !rest.is_empty() =>
        {
            rest
        }
        _ => columns,
    };
    let lists: Vec<_> = columns.iter().filter(|column| column.content == Content::List).collect();
    if let [list] = lists[..] {
        return Ok(vec![list.position]);
    }
    let doubt = |column: &Candidate<'_>| match column.content {
        Content::List => Some("is one of several that hold lists"),
        Content::Other => Some("does not hold numbers"),
        _ if has_names && is_label(column.name) => Some("may be an id or a row index"),
        _ => None,
    };
    let sure: Vec<_> = columns.iter().filter(|column| doubt(column).is_none()).collect();
    let mut axes: Vec<_> = sure.iter().map(|column| fold(column.name)).collect();
    axes.sort();
    let are_axes = lists.is_empty() && (axes == AXES || axes == AXES[..2]);
    let problem = match columns.iter().find_map(|column| Some((column, doubt(column)?))) {
        _ if columns.is_empty() => "every column is a key".into(),
        Some((column, doubt)) if !are_axes => format!("column {} {doubt}", excerpt(column.name)),
        _ if has_names && are_mixed(columns) => {
            "the header mixes text and numbers, so it may be a header or a row".into()
        }
        _ => return Ok(sure.iter().map(|column| column.position).collect()),
    };
    let usable: Vec<_> = columns.iter().filter(|column| column.content != Content::Other).collect();
    Err(Fault::Columns(match usable[..] {
        [] => format!(
            "{problem}, and no other holds numbers or lists of them; correct that, and choose the coordinates"
        ),
        _ => format!("{problem}; choose the coordinates from {}", names(usable.into_iter())),
    }))
}

fn are_mixed(columns: &[Candidate<'_>]) -> bool {
    let numbers = columns.iter().filter(|column| cell::look(column.name.as_bytes()) == Look::Number).count();
    0 < numbers && numbers < columns.len()
}

fn is_label(name: &str) -> bool {
    let folded = fold(name);
    let last_word = folded.split(|letter: char| !letter.is_alphanumeric()).rfind(|word| !word.is_empty());
    let ends_with_id = ["Id", "ID"]
        .iter()
        .any(|id| name.strip_suffix(id).is_some_and(|start| start.ends_with(char::is_lowercase)));
    // The last two are how pandas names an index.
    LABELS.contains(&last_word.unwrap_or_default())
        || ends_with_id
        || folded.starts_with("unnamed:")
        || folded.starts_with("__index")
}

fn names<'a>(columns: impl Iterator<Item = &'a Candidate<'a>>) -> String {
    list(&columns.map(|column| column.name).collect::<Vec<_>>())
}

/// Refuses a column that counts the rows, whatever its name. The table is row after row.
pub fn check_for_index(table: &Table) -> Result<(), Fault> {
    let value = |row: usize, column: usize| match table.values() {
        Values::F64(values) => values[row * table.columns + column],
        Values::F32(values) => values[row * table.columns + column].into(),
        _ => f64::NAN,
    };
    let counts = |column: usize| {
        value(0, column).fract() == 0.0
            && (1..table.rows).all(|row| value(row, column) == value(0, column) + row as f64)
            && !AXES.contains(&fold(&table.column_name(column)).as_str())
    };
    let may_count = table.rows >= LEAST_COUNTING_ROWS && table.columns > 1;
    match (0..table.columns).find(|&column| may_count && counts(column)) {
        None => Ok(()),
        Some(column) => Err(Fault::Columns(format!(
            "column {} counts up through all {}, so it may be an id or a row index; choose the coordinates",
            excerpt(table.column_name(column)),
            counted(table.rows, "row")
        ))),
    }
}
