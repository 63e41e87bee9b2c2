//! astropy's ECSV: CSV below comments that describe it in YAML.

use super::records::{BLANKS, Cell, after_line};
use crate::error::Fault;
use crate::read::astropy;
use crate::read::encoding::utf8;

/// What the comments say.
pub struct Ecsv {
    pub delimiter: u8,
    /// The line that has the names of the columns.
    pub header_line: u64,
    yaml: String,
}

impl Ecsv {
    /// `None` if the text is not ECSV.
    pub fn find(mut text: &[u8]) -> Result<Option<Self>, Fault> {
        if !text.starts_with(b"# %ECSV") {
            return Ok(None);
        }
        let (mut yaml, mut header_line) = (String::new(), 1);
        while text.starts_with(b"#") {
            let (comment, rest) = text.split_at(text.len() - after_line(text).len());
            // The first line is not YAML, and nor is one that starts with `##`.
            if let Some(line) = comment.strip_prefix(b"# ").filter(|_| header_line > 1) {
                yaml += utf8(line, header_line)?;
            }
            (text, header_line) = (rest, header_line + 1);
        }
        let delimiter = astropy::delimiter(&yaml).map_err(|reason| {
            Fault::Invalid(format!(
                "the YAML of the ECSV header cannot be read ({reason}); write the file again"
            ))
        })?;
        Ok(Some(Self { delimiter: delimiter.unwrap_or(BLANKS), header_line, yaml }))
    }

    /// The name and the unit of each column that has one.
    pub fn units(&self) -> Vec<(String, String)> {
        astropy::units(&self.yaml)
    }

    pub fn missing(&self, names: &[String]) -> Missing {
        let find = |wanted: &str| names.iter().position(|name| name == wanted);
        let place =
            |mask: astropy::Mask| Some(Mask { values: find(&mask.values)?, flags: find(&mask.flags)? });
        Missing { masks: astropy::masks(&self.yaml).into_iter().filter_map(place).collect() }
    }
}

/// A missing value is `""`, or is marked in a column of its own.
pub struct Missing {
    masks: Vec<Mask>,
}

struct Mask {
    values: usize,
    flags: usize,
}

impl Missing {
    /// Makes the missing values of a row empty cells.
    pub fn clear(&self, cells: &mut [Cell<'_>]) {
        for mask in &self.masks {
            if cells[mask.flags].raw == b"True" {
                cells[mask.values] = Cell::EMPTY;
            }
        }
        cells.iter_mut().filter(|cell| cell.raw.is_empty()).for_each(|cell| *cell = Cell::EMPTY);
    }
}
