//! The header of a .npy file: a version, a length and a Python dictionary of three keys.
//!
//! A matrix of numbers needs only strings, booleans and one flat tuple. Parsing just those takes linear time
//! and no recursion, and lets every size be checked for overflow.

use std::io::{self, Read};

use crate::Layout;
use crate::error::{Fault, excerpt};
use crate::table::Scalar;

/// NumPy writes about 128 bytes for a matrix.
const MAX_TEXT_BYTES: usize = 1 << 20;

/// What a header promises.
pub struct Header {
    pub scalar: Scalar,
    /// Whether the byte order is not this machine's.
    pub swapped: bool,
    pub layout: Layout,
    pub rows: usize,
    pub columns: usize,
    /// Where the values start in the file.
    pub offset: usize,
    /// The size of the values.
    pub bytes: usize,
}

impl Header {
    /// Reads from the start of the file up to the first value.
    pub fn read(reader: &mut impl Read) -> Result<Self, Fault> {
        let mut magic_and_version = [0; 8];
        fill(reader, &mut magic_and_version)?;
        if !magic_and_version.starts_with(super::MAGIC) {
            return Err(damaged("is missing"));
        }
        let length_bytes = match magic_and_version {
            [.., 1, 0] => 2,
            [.., 2 | 3, 0] => 4,
            [.., major, minor] => return Err(damaged(&format!("has the unknown version {major}.{minor}"))),
        };
        let mut length = [0; 4];
        fill(reader, &mut length[..length_bytes])?;
        let length = u32::from_le_bytes(length) as usize;
        if length > MAX_TEXT_BYTES {
            return Err(damaged(&format!("claims to be {length} bytes long")));
        }
        let mut text = vec![0; length];
        fill(reader, &mut text)?;
        Self::parse(&String::from_utf8_lossy(&text), magic_and_version.len() + length_bytes + length)
    }

    fn parse(text: &str, offset: usize) -> Result<Self, Fault> {
        let Some(Dictionary { descr, layout, shape }) = Tokens(text).dictionary() else {
            return Err(if text.contains("[(") {
                Fault::Invalid(
                    "the array has named fields; save a plain matrix, made with \
                     numpy.lib.recfunctions.structured_to_unstructured"
                        .into(),
                )
            } else {
                damaged("cannot be parsed")
            });
        };
        let (scalar, swapped) = parse_type(descr)?;
        let (rows, columns) = match shape[..] {
            [_, 0] => {
                return Err(Fault::Invalid("the array has no columns; a point needs at least one".into()));
            }
            [rows] => (rows, 1),
            [rows, columns] => (rows, columns),
            _ => {
                return Err(Fault::Invalid(format!(
                    "the array has {} dimensions; reshape it to 2, with one row for each point",
                    shape.len()
                )));
            }
        };
        let bytes =
            (rows.checked_mul(columns)).and_then(|values| values.checked_mul(scalar.size())).ok_or_else(
                || damaged(&format!("promises {rows} x {columns} values, more than a file can hold")),
            )?;
        Ok(Self { scalar, swapped, layout, rows, columns, offset, bytes })
    }

    /// Checks the number of bytes that follow the header.
    pub fn check_size(&self, found: u64) -> Result<(), Fault> {
        let Self { rows, columns, bytes, .. } = *self;
        if found == bytes as u64 {
            return Ok(());
        }
        let cause = if found < bytes as u64 { "is truncated" } else { "holds more than one array" };
        Err(Fault::Invalid(format!(
            "the header promises {rows} x {columns} values in {bytes} bytes, but {found} bytes follow; \
             the file {cause} or its header is wrong, so save or copy it again"
        )))
    }
}

fn damaged(how: &str) -> Fault {
    Fault::Invalid(format!("the .npy header {how}; save or copy the file again"))
}

fn fill(reader: &mut impl Read, buffer: &mut [u8]) -> Result<(), Fault> {
    reader.read_exact(buffer).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => damaged("is truncated"),
        _ => error.into(),
    })
}

/// The scalar that a type such as `<f8` names, and whether its bytes need swapping.
fn parse_type(descr: &str) -> Result<(Scalar, bool), Fault> {
    let scalar = match descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr) {
        "f2" => Scalar::F16,
        "f4" => Scalar::F32,
        "f8" => Scalar::F64,
        "i1" => Scalar::I8,
        "i2" => Scalar::I16,
        "i4" => Scalar::I32,
        "i8" => Scalar::I64,
        "u1" => Scalar::U8,
        "b1" => Scalar::Bool,
        "u2" => Scalar::U16,
        "u4" => Scalar::U32,
        "u8" => Scalar::U64,
        _ => {
            return Err(Fault::Invalid(format!(
                "the array's type is {}; convert it to floats or integers of up to 64 bits, as with astype(float)",
                excerpt(descr)
            )));
        }
    };
    let foreign = if cfg!(target_endian = "little") { '>' } else { '<' };
    Ok((scalar, scalar.size() > 1 && descr.starts_with(foreign)))
}

struct Dictionary<'a> {
    descr: &'a str,
    layout: Layout,
    shape: Vec<usize>,
}

/// The text that is still to be parsed.
struct Tokens<'a>(&'a str);

impl<'a> Tokens<'a> {
    fn dictionary(mut self) -> Option<Dictionary<'a>> {
        let (mut descr, mut layout, mut shape) = (None, None, None);
        self.sequence("{", "}", |tokens| {
            let key = tokens.string()?;
            tokens.take(":")?;
            match key {
                "descr" => descr = Some(tokens.string()?),
                "fortran_order" => layout = Some(tokens.layout()?),
                "shape" => shape = Some(tokens.shape()?),
                _ => return None,
            }
            Some(())
        })?;
        self.0.trim().is_empty().then_some(Dictionary { descr: descr?, layout: layout?, shape: shape? })
    }

    fn layout(&mut self) -> Option<Layout> {
        match self.take("True") {
            Some(()) => Some(Layout::ColumnMajor),
            None => self.take("False").map(|()| Layout::RowMajor),
        }
    }

    fn shape(&mut self) -> Option<Vec<usize>> {
        let mut shape = Vec::new();
        self.sequence("(", ")", |tokens| tokens.integer().map(|length| shape.push(length)))?;
        Some(shape)
    }

    /// Items between brackets, with commas between them and perhaps after the last.
    fn sequence(
        &mut self,
        open: &str,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Option<()>,
    ) -> Option<()> {
        self.take(open)?;
        while self.take(close).is_none() {
            item(self)?;
            if self.take(",").is_none() {
                return self.take(close);
            }
        }
        Some(())
    }

    fn string(&mut self) -> Option<&'a str> {
        let quote = ["'", "\""].into_iter().find(|quote| self.take(quote).is_some())?;
        let (string, rest) = self.0.split_once(quote)?;
        self.0 = rest;
        Some(string)
    }

    fn integer(&mut self) -> Option<usize> {
        let text = self.0.trim_start();
        let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
        // Python 2 wrote long integers with a suffix.
        self.0 = rest.strip_prefix('L').unwrap_or(rest);
        digits.parse().ok()
    }

    fn take(&mut self, token: &str) -> Option<()> {
        self.0 = self.0.trim_start().strip_prefix(token)?;
        Some(())
    }
}
