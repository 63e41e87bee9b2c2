//! XYZ and extended XYZ: frames of atoms, each after a line with their number and a line of `key=value` pairs.

use std::io::{BufRead, BufReader, Read};

use super::{Input, files};
use crate::error::{Fault, Result, excerpt};

/// No line is longer.
const LINE_BYTES: u64 = 1 << 24;

/// The atoms of all frames of a file, in order.
#[derive(Default)]
pub struct Trajectory {
    /// Three for each atom.
    pub positions: Vec<f64>,
    /// The frame of each atom, from 0.
    pub frame_numbers: Vec<u32>,
    /// What each frame says of its cell.
    pub frames: Vec<Frame>,
}

/// What one frame says of its cell.
#[derive(Clone, Copy)]
pub struct Frame {
    /// Its vectors, if it has any.
    pub lattice: Option<[[f64; 3]; 3]>,
    /// Whether it is periodic along each, if it says so.
    pub pbc: Option<[bool; 3]>,
}

impl Frame {
    /// Reads one flag for all three vectors, or one for each.
    pub fn parse_pbc(text: &str) -> Option<[bool; 3]> {
        let flag = |item: &str| match item.to_ascii_lowercase().as_str() {
            "t" | "true" | "1" => Some(true),
            "f" | "false" | "0" => Some(false),
            _ => None,
        };
        match items(text).map(flag).collect::<Option<Vec<_>>>()?[..] {
            [all] => Some([all; 3]),
            [a, b, c] => Some([a, b, c]),
            _ => None,
        }
    }
}

fn items(value: &str) -> impl Iterator<Item = &str> {
    value
        .split(|letter: char| letter.is_whitespace() || ",[]".contains(letter))
        .filter(|item| !item.is_empty())
}

impl Trajectory {
    /// Reads an input, if its name says that it is one.
    pub fn read(input: &Input) -> Result<Option<Self>> {
        if !["xyz", "extxyz"].contains(&files::extension(input.name()).as_str()) {
            return Ok(None);
        }
        let mut lines = Lines { text: BufReader::new(input.text()?), line: Vec::new(), number: 0 };
        let mut trajectory = Self::default();
        while trajectory.add_frame(&mut lines).map_err(|fault| fault.at(input.name()))? {
            input.check_cancelled()?;
        }
        Ok(Some(trajectory))
    }

    /// Returns false at the end of the file.
    fn add_frame(&mut self, lines: &mut Lines<impl BufRead>) -> Result<bool, Fault> {
        let frame = self.frames.len();
        let count = loop {
            let Some((number, line)) = lines.next()? else { return Ok(false) };
            // Files that were put end to end may each have begun with a byte order mark.
            let line = line.trim_start_matches('\u{feff}').trim();
            match line.parse::<u32>() {
                Ok(count) => break count,
                Err(_) if line.is_empty() => {}
                Err(_) if line.contains('\r') => {
                    return Err(at(number, "the lines end in CR alone; save the file with LF or CRLF"));
                }
                Err(_) => {
                    let reason = format!(
                        "{} is not the number of atoms in frame {frame}; correct that, or the number in the frame before",
                        excerpt(line)
                    );
                    return Err(at(number, &reason));
                }
            }
        };
        let cut = || {
            Fault::Invalid(format!(
                "the file ends inside frame {frame}, which should have {count} atoms; remove that frame"
            ))
        };
        let (number, comment) = lines.next()?.ok_or_else(cut)?;
        let (own, Fields { first, all }) = describe(&comment).map_err(|reason| at(number, reason))?;
        for _ in 0..count {
            let (number, line) = lines.next()?.ok_or_else(cut)?;
            let mut fields = line.split_whitespace().skip(first);
            self.positions.try_reserve(3)?;
            for axis in ["x", "y", "z"] {
                let field = fields.next().unwrap_or_default();
                let refusal = || {
                    at(
                        number,
                        &format!(
                            "{axis} is {}, and no finite number; correct it, or the frame's number of atoms",
                            excerpt(field)
                        ),
                    )
                };
                self.positions.push(real(field).ok_or_else(refusal)?);
            }
            let found = first + 3 + fields.take(all).count();
            if found < all {
                let reason = format!(
                    "it has {found} fields, and Properties lists {all}; complete it, or remove frame {frame}"
                );
                return Err(at(number, &reason));
            }
        }
        self.frame_numbers.try_reserve(count as usize)?;
        self.frame_numbers.resize(self.positions.len() / 3, frame as u32);
        self.frames.push(own);
        Ok(true)
    }
}

struct Lines<R> {
    text: R,
    line: Vec<u8>,
    number: u64,
}

impl<R: BufRead> Lines<R> {
    fn next(&mut self) -> Result<Option<(u64, std::borrow::Cow<'_, str>)>, Fault> {
        self.line.clear();
        self.number += 1;
        match self.text.by_ref().take(LINE_BYTES).read_until(b'\n', &mut self.line)? as u64 {
            0 => Ok(None),
            LINE_BYTES => Err(at(self.number, "it is beyond the limit of 16 MiB; give an XYZ file")),
            _ => Ok(Some((self.number, String::from_utf8_lossy(&self.line)))),
        }
    }
}

fn at(line: u64, reason: &str) -> Fault {
    Fault::Invalid(format!("line {line}: {reason}"))
}

/// Fortran writes its exponents with a D.
fn real(text: &str) -> Option<f64> {
    text.parse()
        .or_else(|_| text.replace(['d', 'D'], "e").parse())
        .ok()
        .filter(|value: &f64| value.is_finite())
}

/// The fields of an atom's line.
struct Fields {
    /// That at which its position starts.
    first: usize,
    all: usize,
}

impl Fields {
    fn parse(properties: &str) -> Option<Self> {
        let parts = Vec::from_iter(properties.split(':'));
        let place = parts.chunks(3).position(|own| matches!(own, ["pos" | "positions", "R", "3"]))?;
        let width = |own: &[&str]| own.get(2)?.parse::<u16>().ok().map(usize::from);
        let widths = parts.chunks_exact(3).map(width).collect::<Option<Vec<_>>>()?;
        Some(Self { first: widths[..place].iter().sum(), all: widths.iter().sum() })
    }
}

/// What a frame's second line says.
fn describe(comment: &str) -> Result<(Frame, Fields), &'static str> {
    let pairs = Vec::from_iter(pairs(comment));
    // In another case, a key may be the user's own, as in `lattice=fcc`.
    let value = |key: &str, is_meant: fn(&str) -> bool| {
        let in_any_case = || pairs.iter().rfind(|own| own.0.eq_ignore_ascii_case(key) && is_meant(own.1));
        pairs.iter().rfind(|own| own.0 == key).or_else(in_any_case).map(|own| own.1)
    };
    let lattice = value("Lattice", |value| items(value).any(|item| real(item).is_some())).map(|value| {
        let numbers = items(value).map(real).collect::<Option<Vec<_>>>();
        numbers.and_then(|all| <[f64; 9]>::try_from(all).ok()).map(bytemuck::cast).ok_or(
            "Lattice must be nine finite numbers, in quotes; correct it, or take it out of the comment",
        )
    });
    let pbc = value("pbc", |_| true)
        .map(|value| Frame::parse_pbc(value).ok_or("pbc must be three of T and F, in quotes"));
    let fields = value("Properties", |value| value.contains(':'))
        .map_or(Some(Fields { first: 1, all: 4 }), Fields::parse)
        .ok_or("Properties must list pos:R:3, as in species:S:1:pos:R:3")?;
    Ok((Frame { lattice: lattice.transpose()?, pbc: pbc.transpose()? }, fields))
}

/// A value may be in quotes, braces or brackets. Words without a value are passed over, as in the comment of a plain file.
fn pairs(mut rest: &str) -> impl Iterator<Item = (&str, &str)> {
    std::iter::from_fn(move || {
        let (before, after) = rest.split_once('=')?;
        let is_spaced = after.starts_with(char::is_whitespace);
        let (after, mut depth, mut is_escaped) = (after.trim_start(), 0, false);
        let end = match after.chars().next() {
            Some(quote @ ('"' | '\'')) => after[1..]
                .find(|letter: char| {
                    let ends = letter == quote && !is_escaped;
                    is_escaped = letter == '\\' && !is_escaped;
                    ends
                })
                .map(|end| (1..end + 1, end + 2)),
            Some('{' | '[') => after
                .find(|letter: char| {
                    depth += i32::from("{[".contains(letter)) - i32::from("}]".contains(letter));
                    depth == 0
                })
                .map(|end| (1..end, end + 1)),
            _ => None,
        };
        let word = after.find(char::is_whitespace).unwrap_or(after.len());
        // ASE writes an empty value as nothing, so the word after it is the next key.
        let word = if is_spaced && after[..word].contains('=') { 0 } else { word };
        let (value, next) = end.unwrap_or((0..word, word));
        rest = &after[next..];
        Some((before.split_whitespace().next_back().unwrap_or_default().trim_matches('"'), &after[value]))
    })
}
