//! The vertices of a PLY file, as text or in binary. Its faces, and any lists of a vertex, are passed over.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Chain, Cursor, Read};
use std::sync::Arc;

use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, PrimitiveArray};
use arrow_schema::Field;
use num_traits::AsPrimitive;
use ply_rs_bw::parser::{self, Parser};
use ply_rs_bw::ply::{
    ElementDef, Header, Property, PropertyAccess, PropertyAccessResult, PropertyType, ScalarType,
};

use super::COORDINATES;
use super::reader::{Decoded, Decoder, PART_BYTES, Reader, damaged};
use super::source::Source;
use crate::error::Fault;
use crate::lines::Lines;

const VERTEX: &str = "vertex";
const MOST_HEADER_BYTES: u64 = 1 << 20;

/// An element's single numbers, which a 64-bit float holds exactly.
struct Row(Vec<f64>);

impl PropertyAccess for Row {
    fn new() -> Self {
        Self(Vec::with_capacity(8))
    }

    fn set_property(&mut self, _: &str, property: Property) -> PropertyAccessResult {
        self.0.push(match property {
            Property::Char(value) => value.into(),
            Property::UChar(value) => value.into(),
            Property::Short(value) => value.into(),
            Property::UShort(value) => value.into(),
            Property::Int(value) => value.into(),
            Property::UInt(value) => value.into(),
            Property::Float(value) => value.into(),
            Property::Double(value) => value,
            _ => return PropertyAccessResult::Ignored,
        });
        PropertyAccessResult::Set
    }
}

type Gather = fn(&[Row], usize) -> ArrayRef;

fn gather<T: ArrowPrimitiveType>(rows: &[Row], column: usize) -> ArrayRef
where
    f64: AsPrimitive<T::Native>,
{
    Arc::new(PrimitiveArray::<T>::from_iter_values(rows.iter().map(|row| row.0[column].as_())))
}

pub struct Ply {
    text: parser::Reader<Chain<Cursor<String>, BufReader<Source>>>,
    header: Header,
    columns: Vec<(String, Gather)>,
}

impl Ply {
    pub fn open(source: Source) -> Result<Self, Fault> {
        let mut source = BufReader::new(source);
        let (plain, names) = plain_header(&mut source)?;
        let mut text = parser::Reader::new(Cursor::new(plain).chain(source));
        let header = Parser::<Row>::new().read_header(&mut text).map_err(|error| damaged("PLY", error))?;
        let properties =
            header.elements.get(VERTEX).into_iter().flat_map(|vertex| vertex.properties.values());
        let columns = Vec::from_iter(properties.filter_map(|property| {
            let PropertyType::Scalar(scalar) = &property.data_type else { return None };
            let gather: Gather = match scalar {
                ScalarType::Char => gather::<Int8Type>,
                ScalarType::UChar => gather::<UInt8Type>,
                ScalarType::Short => gather::<Int16Type>,
                ScalarType::UShort => gather::<UInt16Type>,
                ScalarType::Int => gather::<Int32Type>,
                ScalarType::UInt => gather::<UInt32Type>,
                ScalarType::Float => gather::<Float32Type>,
                ScalarType::Double => gather::<Float64Type>,
            };
            Some((names.get(&property.name)?.clone(), gather))
        }));
        if columns.is_empty() {
            return Err(Fault::Invalid(
                "the file has no vertices with numbers; name that element vertex".into(),
            ));
        }
        Ok(Self { text, header, columns })
    }

    /// The next rows of an element, whose count says how many are left.
    fn next(&mut self, element: &mut ElementDef) -> Result<Vec<Row>, Fault> {
        let (left, most) =
            (element.count, PART_BYTES / size_of::<f64>() / (8 + element.properties.len()) + 1);
        element.count = left.min(most);
        let rows = Parser::new().read_payload_for_element(&mut self.text, element, &self.header);
        element.count = left - element.count;
        rows.map_err(|error| damaged("PLY", error))
    }
}

/// The header as the library takes it, which is with simple and distinct names for properties, and the true name of each.
fn plain_header(source: &mut impl BufRead) -> Result<(String, HashMap<String, String>), Fault> {
    let (mut plain, mut names) = (String::new(), HashMap::new());
    for (number, line) in source.take(MOST_HEADER_BYTES).split(b'\n').enumerate() {
        let line = String::from_utf8_lossy(&line?).into_owned();
        match Vec::from_iter(line.split_whitespace())[..] {
            [] | ["comment" | "obj_info", ..] => plain += "comment",
            ["property", ref types @ .., name] => {
                plain += &format!("property {} p{number}", types.join(" "));
                names.insert(format!("p{number}"), name.into());
            }
            ["end_header"] => return Ok((plain + "end_header\n", names)),
            _ => plain += line.trim(),
        }
        plain.push('\n');
    }
    Err(damaged("PLY", "its header has no end"))
}

impl Reader for Ply {
    fn fields(&self) -> Vec<Field> {
        self.columns
            .iter()
            .map(|(name, gather)| Field::new(name, gather(&[], 0).data_type().clone(), true))
            .collect()
    }

    fn rows(&self) -> Option<u64> {
        Some(self.header.elements[VERTEX].count as u64)
    }

    fn metadata(&self) -> HashMap<String, String> {
        [(COORDINATES.into(), "x,y,z".into())].into()
    }

    fn read(mut self: Box<Self>, wanted: Vec<usize>, _: Vec<usize>) -> Result<Decoder, Fault> {
        for mut element in
            self.header.elements.clone().into_values().take_while(|element| element.name != VERTEX)
        {
            while element.count > 0 && !element.properties.is_empty() {
                self.next(&mut element)?;
            }
        }
        let mut vertex = self.header.elements[VERTEX].clone();
        Ok(Box::new(std::iter::from_fn(move || {
            let rows = (vertex.count > 0).then(|| self.next(&mut vertex))?;
            Some(rows.map(|rows| Decoded {
                columns: wanted.iter().map(|&at| self.columns[at].1(&rows, at)).collect(),
                rows: rows.len(),
                lines: Lines::default(),
                values: Vec::new(),
            }))
        })))
    }
}
