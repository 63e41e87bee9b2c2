//! One column of one input, and what its values mean.

use std::borrow::Cow;
use std::collections::HashMap;

use arrow_array::ArrayRef;
use arrow_schema::{DataType, Field};
use nearjoin::Side;
use nearjoin_io::{Content, Input, Origin, Parts, TableFile, UNIT, find_column, fold, list};

use crate::values::Values;
use crate::{Error, Result};

/// The extension type of text that spells values which no Arrow type holds, in decimal digits. Its metadata is `number`,
/// `decimal`, or `instant` for seconds since 1970 without a zone.
pub const EXACT: &str = "nearjoin.exact";
pub const NULL_REMEDY: &str = "correct it or, if it stands for a missing value, name it with --null";
pub const TYPESET_MINUS: char = '−';
const UUID: &str = "arrow.uuid";
const PERIOD: &str = "pandas.period";

/// What the values of a column are, whatever their width or unit.
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Kind {
    /// Text that may stand for any other kind.
    Untyped,
    /// The type of a column that holds only nulls.
    Null,
    /// Bytes too.
    Text,
    Uuid,
    /// A span of the calendar, such as a month.
    Period,
    Boolean,
    Integer,
    Float,
    Decimal,
    /// Integers of any size, perhaps among floats.
    ExactNumber,
    /// A date, or a timestamp without a time zone.
    Local,
    /// The same, of any range and precision.
    ExactLocal,
    Zoned,
    TimeOfDay,
    Duration,
}

impl Kind {
    /// `None` for values that cannot be compared, such as lists.
    pub fn of(field: &Field, origin: Origin) -> Option<Self> {
        let data_type = field.data_type();
        Some(match (field.extension_type_name(), data_type) {
            _ if origin != Origin::Typed => Self::Untyped,
            (Some(UUID), DataType::FixedSizeBinary(16)) => Self::Uuid,
            (Some(PERIOD), DataType::Int64) => Self::Period,
            (Some(EXACT), DataType::LargeUtf8) => match field.extension_type_metadata() {
                Some("decimal") => Self::Decimal,
                Some("instant") => Self::ExactLocal,
                _ => Self::ExactNumber,
            },
            (_, DataType::Null) => Self::Null,
            (_, DataType::LargeUtf8 | DataType::LargeBinary | DataType::FixedSizeBinary(_)) => Self::Text,
            (_, DataType::Boolean) => Self::Boolean,
            (_, DataType::Date32 | DataType::Date64 | DataType::Timestamp(_, None)) => Self::Local,
            (_, DataType::Timestamp(..)) => Self::Zoned,
            (_, DataType::Time32(_) | DataType::Time64(_)) => Self::TimeOfDay,
            (_, DataType::Duration(_)) => Self::Duration,
            _ if data_type.is_integer() => Self::Integer,
            _ if data_type.is_floating() => Self::Float,
            _ if data_type.is_decimal() => Self::Decimal,
            _ => return None,
        })
    }

    /// Values that are equal where those of a column of this kind are.
    pub fn values(self, array: &ArrayRef) -> Values {
        match self {
            Self::Decimal | Self::ExactNumber | Self::ExactLocal => Values::digits(array),
            _ => Values::new(array),
        }
    }
}

/// A column of one input.
#[derive(Clone)]
pub struct Source {
    pub side: Side,
    pub position: usize,
    /// As it is read.
    pub field: Field,
    /// Its type in the input.
    pub stored: Field,
    pub input: Input,
    pub origin: Origin,
    pub content: Content,
    /// Whether its name is more than its number.
    pub has_name: bool,
    has_decimal_comma: bool,
}

impl Source {
    pub fn new(file: &TableFile, side: Side, position: usize) -> Self {
        Self {
            side,
            position,
            field: file.fields()[position].clone(),
            stored: file.stored_fields()[position].clone(),
            input: file.input().clone(),
            origin: file.origin(position),
            content: file.content(position),
            has_name: file.has_names(),
            has_decimal_comma: file.has_decimal_comma(position),
        }
    }

    /// `flag` is the one that gave the name.
    pub fn find(file: &TableFile, side: Side, name: &str, flag: &str) -> Result<Self> {
        let missing =
            |problem| Error::Invalid(format!("{}: {problem} with {flag}", file.input().name().display()));
        Ok(Self::new(file, side, find_column(name, &names(file)).map_err(missing)?))
    }

    pub fn kind(&self) -> Option<Kind> {
        Kind::of(&self.field, self.origin)
    }

    /// Whether it is read as text, whatever that may stand for.
    pub fn is_text(&self) -> bool {
        *self.field.data_type() == DataType::LargeUtf8
    }

    pub fn unit(&self) -> Option<&str> {
        self.field.metadata().get(UNIT).map(|unit| unit.trim()).filter(|unit| !unit.is_empty())
    }

    /// Reads it from the start, beside whatever else is reading its input.
    pub fn read(&self) -> Result<Parts> {
        Ok(self.input.open()?.read(&[self.position])?)
    }

    /// A cell as a parser of numbers wants it. Where commas are decimal marks, a point makes no number.
    pub fn number<'c>(&self, cell: &'c str) -> Cow<'c, str> {
        let cell = cell.trim_ascii();
        let cell =
            cell.strip_prefix(TYPESET_MINUS).map_or(Cow::Borrowed(cell), |size| format!("-{size}").into());
        if self.has_decimal_comma { cell.replace('.', "?").replace(',', ".").into() } else { cell }
    }

    /// Its name, input and type, for a message.
    pub fn describe(&self) -> String {
        let data_type = match (self.kind(), self.field.data_type()) {
            (Some(Kind::ExactNumber | Kind::Decimal), DataType::LargeUtf8) => "numbers".into(),
            (Some(Kind::ExactLocal), _) => "times".into(),
            (Some(Kind::Uuid), _) => "UUID".into(),
            (Some(Kind::Period), _) => "periods".into(),
            (_, DataType::LargeUtf8) => "text".into(),
            (_, DataType::LargeBinary) => "bytes".into(),
            (_, other) => other.to_string(),
        };
        let name = if self.has_name {
            format!("{:?}", self.field.name())
        } else {
            format!("column {}", self.position)
        };
        format!("{name} of {} ({data_type})", self.input.name().display())
    }

    /// Names it, at the place of a value if that is known, before a reason.
    pub fn at(&self, place: Option<String>, reason: &str) -> String {
        let name = self.field.name();
        let column = (self.has_name || !name.is_empty()).then(|| format!("column {name:?}"));
        let place: Vec<_> = place.into_iter().chain(column).collect();
        let colon = if place.is_empty() { "" } else { ": " };
        format!("{}: {}{colon}{reason}", self.input.name().display(), place.join(", "))
    }

    /// The error for a value.
    pub fn refuse(&self, place: Option<String>, reason: &str) -> Error {
        Error::Invalid(self.at(place, reason))
    }
}

pub fn names(file: &TableFile) -> Vec<&str> {
    file.fields().iter().map(|field| field.name().as_str()).collect()
}

pub const SIDES: [Side; 2] = [Side::Left, Side::Right];

pub fn other(side: Side) -> Side {
    if side == Side::Left { Side::Right } else { Side::Left }
}

/// Where each of our names is among theirs, if they are the same but for their order and case.
pub fn same_names(ours: &[&str], theirs: &[&str]) -> Option<Vec<usize>> {
    let by = |spell: fn(&str) -> String| {
        let mut places: HashMap<_, _> = theirs.iter().map(|name| spell(name)).zip(0..).collect();
        let order = ours.iter().map(|name| places.remove(&spell(name))).collect::<Option<Vec<_>>>();
        order.filter(|order| order.len() == theirs.len())
    };
    by(str::to_owned).or_else(|| by(fold))
}

/// The columns of both inputs, for a message.
pub fn inventory(files: [&TableFile; 2]) -> String {
    let line = |file: &TableFile| format!("\n  {} has {}", file.input().name().display(), list(&names(file)));
    files.into_iter().map(line).collect()
}
