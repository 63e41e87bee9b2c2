//! The table of a VOTable, as TABLEDATA, BINARY or BINARY2. Libraries read the XML and the base64.

mod column;

use std::collections::HashMap;
use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Read};

use arrow_schema::Field;
use base64::engine::GeneralPurpose;
use base64::engine::general_purpose::STANDARD;
use base64::read::DecoderReader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

use super::encoding::Text;
use super::options::Context;
use super::reader::{Decoded, Decoder, PART_BYTES, Reader};
use super::sky;
use super::source::Source;
use crate::error::{Fault, excerpt};
use crate::lines::Lines;
use column::Column;

type Attributes = HashMap<String, String>;

pub struct Votable {
    columns: Vec<Column>,
    rows: Rows,
    done: usize,
}

enum Rows {
    Text(Box<Xml>),
    /// Each starts with so many bytes of flags for its nulls.
    Binary(Box<BufReader<DecoderReader<'static, GeneralPurpose, Xml>>>, usize),
    Ended,
}

struct Xml {
    reader: quick_xml::Reader<BufReader<Text>>,
    context: Context,
    buffer: Vec<u8>,
    /// That since the last tag but one.
    text: String,
}

enum Tag {
    Start(String, Attributes),
    End(String),
}

impl Xml {
    fn next(&mut self) -> Result<Tag, Fault> {
        self.text.clear();
        loop {
            self.buffer.clear();
            match self.reader.read_event_into(&mut self.buffer).map_err(damaged)? {
                Event::Start(tag) => {
                    return Ok(Tag::Start(tag.local_name().as_ref().into(), attributes(&tag)?));
                }
                Event::End(tag) => return Ok(Tag::End(tag.local_name().as_ref().into())),
                Event::Text(text) => self.text += &text,
                Event::CData(text) => self.text += &text,
                Event::GeneralRef(name) => {
                    self.text += &unescape(&format!("&{};", &*name)).map_err(damaged)?;
                }
                Event::Eof => return Err(damaged("it ends before its last tag")),
                _ => {}
            }
        }
    }

    /// Heeds an INFO in which a service says that its result is not whole.
    fn check_status(&mut self, info: &Attributes) -> Result<(), Fault> {
        match info
            .get("value")
            .filter(|_| info.get("name").is_some_and(|name| name == "QUERY_STATUS"))
            .map(String::as_str)
        {
            Some("ERROR") => {
                let reason = self.next().map(|_| excerpt(self.text.trim()))?;
                return Err(Fault::Invalid(format!(
                    "the query that made this VOTable failed with {reason}; run it again"
                )));
            }
            Some("OVERFLOW") => self
                .context
                .guessed("the service cut this result off at its limit of rows; raise that to get them all"),
            _ => {}
        }
        Ok(())
    }

    /// Reads what follows the rows.
    fn finish(&mut self) -> Result<(), Fault> {
        loop {
            match self.next()? {
                Tag::End(name) if name == "VOTABLE" => return Ok(()),
                Tag::Start(name, _) if name == "TABLE" => {
                    return Err(Fault::Invalid(
                        "the VOTable has several tables; save the one to join by itself".into(),
                    ));
                }
                Tag::Start(name, own) if name == "INFO" => self.check_status(&own)?,
                _ => {}
            }
        }
    }
}

/// The text up to the next tag, without white space.
impl Read for Xml {
    fn read(&mut self, digits: &mut [u8]) -> io::Result<usize> {
        loop {
            let text = self.reader.get_mut().fill_buf()?;
            let spaces = text.len() - text.trim_ascii_start().len();
            let run = text[spaces..].iter().take_while(|&&byte| byte != b'<' && !byte.is_ascii_whitespace());
            let count = digits.iter_mut().zip(run).map(|(digit, byte)| *digit = *byte).count();
            self.reader.get_mut().consume(spaces + count);
            if count > 0 || spaces == 0 {
                return Ok(count);
            }
        }
    }
}

fn attributes(tag: &BytesStart<'_>) -> Result<Attributes, Fault> {
    let each = tag.attributes().map(|own| {
        let own = own.map_err(damaged)?;
        let value = unescape(&own.value).map_err(damaged)?.into_owned();
        Ok((own.key.as_ref().to_owned(), value))
    });
    each.collect()
}

impl Votable {
    pub fn open(source: Source, context: &Context) -> Result<Self, Fault> {
        let mut reader = quick_xml::Reader::from_reader(BufReader::new(Text::new(source, context)?));
        reader.config_mut().expand_empty_elements = true;
        let mut xml = Xml { reader, context: context.clone(), buffer: Vec::new(), text: String::new() };
        if !matches!(xml.next()?, Tag::Start(name, _) if name == "VOTABLE") {
            return Err(Fault::Invalid("the file is XML, but no VOTable; save it as CSV or Parquet".into()));
        }
        let (mut fields, mut frames) = (Vec::<Attributes>::new(), HashMap::new());
        let (mut is_in_field, mut has_flags) = (false, false);
        let rows = loop {
            match xml.next()? {
                Tag::Start(name, mut own) => match name.as_str() {
                    "FIELD" => {
                        fields.push(own);
                        is_in_field = true;
                    }
                    "VALUES" if is_in_field => {
                        fields.last_mut().into_iter().for_each(|last| last.extend(own.remove_entry("null")))
                    }
                    "COOSYS" => frames.extend(own.remove("ID").zip(frame(&own))),
                    "INFO" => xml.check_status(&own)?,
                    "BINARY2" => has_flags = true,
                    "TABLEDATA" => break Rows::Text(xml.into()),
                    "STREAM"
                        if own.contains_key("href")
                            || own.get("encoding").is_none_or(|own| own != "base64") =>
                    {
                        return Err(Fault::Invalid(
                            "the VOTable's rows are not in it as base64; save it as TABLEDATA or BINARY2"
                                .into(),
                        ));
                    }
                    "FITS" => {
                        return Err(Fault::Invalid(
                            "the VOTable's rows are a FITS file; give that file".into(),
                        ));
                    }
                    "STREAM" => {
                        let flags = if has_flags { fields.len().div_ceil(8) } else { 0 };
                        break Rows::Binary(BufReader::new(DecoderReader::new(xml, &STANDARD)).into(), flags);
                    }
                    _ => {}
                },
                Tag::End(name) if name == "FIELD" => is_in_field = false,
                Tag::End(name) if name == "TABLE" => break xml.finish().map(|()| Rows::Ended)?,
                Tag::End(name) if name == "VOTABLE" => break Rows::Ended,
                Tag::End(_) => {}
            }
        };
        if fields.is_empty() {
            return Err(Fault::Invalid("the VOTable has no table with columns; run its query again".into()));
        }
        let column = |own: &Attributes| Column::new(own, own.get("ref").and_then(|id| frames.get(id)));
        Ok(Self { columns: fields.iter().map(column).collect::<Result<_, _>>()?, rows, done: 0 })
    }

    /// Adds a row to the columns, unless there are no more.
    fn next_row(&mut self) -> Result<bool, Fault> {
        let row = self.done;
        let refuse = |column: &Column, problem| {
            damaged(format_args!("row {row}, column {}: {problem}", excerpt(column.field.name())))
        };
        match &mut self.rows {
            Rows::Ended => return Ok(false),
            Rows::Text(xml) => {
                let mut columns = self.columns.iter_mut();
                loop {
                    match xml.next()? {
                        Tag::Start(name, _) if name == "TR" || name == "TD" => {}
                        Tag::End(name) if name == "TD" => {
                            let column = columns
                                .next()
                                .ok_or_else(|| damaged(format_args!("row {row} has too many cells")))?;
                            column.parse(&xml.text).map_err(|problem| refuse(column, problem))?;
                        }
                        Tag::End(name) if name == "TR" && columns.len() == 0 => return Ok(true),
                        Tag::End(name) if name == "TABLEDATA" => break,
                        _ => return Err(damaged(format_args!("row {row} lacks cells"))),
                    }
                }
            }
            Rows::Binary(bytes, flags) => {
                if !bytes.fill_buf().map_err(damaged)?.is_empty() {
                    let mut nulls = vec![0; *flags];
                    bytes.read_exact(&mut nulls).map_err(damaged)?;
                    for (at, column) in self.columns.iter_mut().enumerate() {
                        let is_null = nulls.get(at / 8).is_some_and(|flags| flags << (at % 8) >= 0x80);
                        column.decode(bytes, is_null).map_err(|problem| refuse(column, problem))?;
                    }
                    return Ok(true);
                }
            }
        }
        match std::mem::replace(&mut self.rows, Rows::Ended) {
            Rows::Text(mut xml) => xml.finish()?,
            Rows::Binary(bytes, _) => bytes.into_inner().into_inner().finish()?,
            Rows::Ended => {}
        }
        Ok(false)
    }

    fn next_part(&mut self, wanted: &[usize]) -> Result<Option<Decoded>, Fault> {
        let first = self.done;
        while self.columns.iter().map(Column::bytes).sum::<usize>() < PART_BYTES && self.next_row()? {
            self.done += 1;
        }
        let all = Vec::from_iter(self.columns.iter_mut().map(Column::take));
        let (columns, rows) = (wanted.iter().map(|&at| all[at].clone()).collect(), self.done - first);
        Ok((rows > 0).then(|| Decoded { columns, rows, lines: Lines::default(), values: Vec::new() }))
    }
}

/// The name of an equatorial frame.
fn frame(described: &Attributes) -> Option<String> {
    let system = described.get("system")?.trim_start_matches("eq_");
    let equinox = described.get("equinox").and_then(|year| year.trim_start_matches(['J', 'B']).parse().ok());
    ["ICRS", "FK4", "FK5"].contains(&system).then(|| sky::frame(system, equinox))
}

impl Reader for Votable {
    fn fields(&self) -> Vec<Field> {
        self.columns.iter().map(|column| column.field.clone()).collect()
    }

    fn rows(&self) -> Option<u64> {
        None
    }

    fn read(mut self: Box<Self>, wanted: Vec<usize>, _: Vec<usize>) -> Result<Decoder, Fault> {
        Ok(Box::new(std::iter::from_fn(move || self.next_part(&wanted).transpose())))
    }
}

fn damaged(reason: impl Display) -> Fault {
    super::reader::damaged("VOTable", reason.to_string().chars().take(200).collect::<String>())
}
