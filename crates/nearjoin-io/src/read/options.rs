//! What a caller may say about an input, in place of what would be detected.

use std::path::{Path, PathBuf};
use std::sync::Arc;

/// How to read an input. Whatever is `None` is found out from the input itself.
#[derive(Clone, Default)]
pub struct ReadOptions {
    /// One of the formats that have no signature.
    pub format: Option<InputFormat>,
    /// The ASCII character between the fields of CSV. A space stands for any run of spaces and tabs.
    pub delimiter: Option<u8>,
    /// Whether numbers in CSV have a decimal comma.
    pub decimal_comma: Option<bool>,
    /// Where CSV or a sheet has the names of its columns.
    pub header: Option<Header>,
    /// The encoding of text, by a label such as `utf-16le` or `shift_jis`.
    pub encoding: Option<String>,
    /// The sheet of a workbook.
    pub sheet: Option<String>,
    /// Unquoted text that is null, like an empty cell.
    pub nulls: Vec<String>,
    /// Read a line of only delimiters as a row of nulls. Otherwise it is left out.
    pub keep_empty_rows: bool,
    /// The row at which a Parquet file is begun. The row groups before it are not decoded.
    pub first_row: u64,
    /// The threads that decode a file. `None` is one for each core.
    pub threads: Option<usize>,
    /// The bytes of memory for copied coordinates, and again for columns that are kept. More go to an unnamed temporary file, which is mapped.
    pub room: Option<u64>,
    /// Is told what a reader decides unasked, which the user should see.
    pub note: Option<Arc<Note>>,
    /// The same for rows that were left out, so that later ones have lower numbers than the user may expect.
    pub renumbered: Option<Arc<Note>>,
    /// The same for a guess that may be wrong, as of an encoding. Without it, that is a note.
    pub guessed: Option<Arc<Note>>,
    /// Copy an array rather than map its file. Reading a map of a file that was cut short raises `SIGBUS`.
    pub never_map: bool,
    /// Is asked before each part whether to stop.
    pub cancelled: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
}

impl ReadOptions {
    /// Reads `tab`, `space` or a character. The error is the remedy.
    pub fn parse_delimiter(text: &str) -> Result<u8, &'static str> {
        match text.as_bytes() {
            b"tab" | b"\\t" => Ok(b'\t'),
            b"space" => Ok(b' '),
            &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
            _ => Err("use tab, space or one ASCII character other than a quote, such as ';'"),
        }
    }

    /// Reads whether a mark is the comma. The error is the remedy.
    pub fn parse_decimal(text: &str) -> Result<bool, &'static str> {
        match text {
            "comma" | "," => Ok(true),
            "point" | "." => Ok(false),
            _ => Err("use point or comma"),
        }
    }

    /// The bytes that [`room`](field@Self::room) allows.
    pub fn room(&self) -> usize {
        self.room.and_then(|room| room.try_into().ok()).unwrap_or(usize::MAX)
    }
}

type Note = dyn Fn(&Path, &str) + Send + Sync;

/// A format that its first bytes may not tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputFormat {
    /// Fields between delimiters.
    Csv,
    /// A JSON object on each line.
    JsonLines,
    /// Vectors of 32-bit floats.
    Fvecs,
    /// Vectors of bytes.
    Bvecs,
    /// Vectors of 32-bit integers.
    Ivecs,
}

impl InputFormat {
    /// Reads its name. The error is the remedy.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        Self::from_extension(text)
            .ok_or("use csv, jsonl, fvecs, bvecs or ivecs; the other formats are always recognised")
    }

    /// The format that has this extension.
    pub fn from_extension(extension: &str) -> Option<Self> {
        Some(match extension {
            "csv" | "tsv" => Self::Csv,
            "jsonl" | "ndjson" => Self::JsonLines,
            "fvecs" => Self::Fvecs,
            "bvecs" => Self::Bvecs,
            "ivecs" => Self::Ivecs,
            _ => return None,
        })
    }
}

/// Where the names of the columns are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Header {
    /// Nowhere: the columns go by number.
    None,
    /// On this line, from 1. Those above it are left out.
    Line(u64),
}

impl Header {
    /// Reads a line's number, or `none`. The error is the remedy.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        match text.parse() {
            Ok(line @ 1..) => Ok(Self::Line(line)),
            _ if text == "none" => Ok(Self::None),
            _ => Err("use none, or the number of a line; the first is 1"),
        }
    }
}

/// One file, and how to read it.
#[derive(Clone)]
pub(crate) struct Context {
    pub path: PathBuf,
    pub options: ReadOptions,
}

impl Context {
    pub fn note(&self, text: impl AsRef<str>) {
        if let Some(note) = &self.options.note {
            note(&self.path, text.as_ref());
        }
    }

    pub fn guessed(&self, text: impl AsRef<str>) {
        match &self.options.guessed {
            Some(tell) => tell(&self.path, text.as_ref()),
            None => self.note(text),
        }
    }

    pub fn renumbered(&self, text: impl AsRef<str>) {
        if let Some(note) = &self.options.renumbered {
            note(&self.path, text.as_ref());
        }
    }

    pub fn room(&self) -> usize {
        self.options.room()
    }

    pub fn is_null(&self, cell: &[u8]) -> bool {
        self.options.nulls.iter().any(|null| null.as_bytes() == cell)
    }
}
