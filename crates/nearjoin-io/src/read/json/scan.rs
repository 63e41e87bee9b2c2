//! JSON's grammar, with `NaN`, `Infinity` and `-Infinity` as Python writes them.
//!
//! Values are handed out as slices of the text. Nothing is converted or stored unless the caller asks.

use std::borrow::Cow;

use memchr::{memchr2, memchr3};

use crate::error::excerpt;

/// Each level takes a call.
const MAX_NESTING: usize = 256;

/// A float that JSON has no number for.
pub struct NonFinite {
    /// As Python writes it, without quotes.
    pub bare: &'static str,
    /// As our own output has it, in quotes.
    pub quoted: &'static str,
}

pub const NON_FINITE: [NonFinite; 3] = [
    NonFinite { bare: "NaN", quoted: "\"NaN\"" },
    NonFinite { bare: "Infinity", quoted: "\"inf\"" },
    NonFinite { bare: "-Infinity", quoted: "\"-inf\"" },
];

/// What is wrong at a byte of a row, and the remedy.
pub struct Flaw {
    pub at: usize,
    pub problem: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Null,
    Boolean,
    Integer,
    /// With a point or an exponent, or not finite.
    Float,
    String,
    Array,
    Object,
}

/// A value as it is written or, of an array or an object, the opening bracket.
#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
}

impl<'a> Token<'a> {
    /// The text, without a string's quotes and escapes. `None` if an escape is half of a surrogate pair.
    pub fn unquoted(self) -> Option<Cow<'a, str>> {
        match self.kind {
            Kind::String if self.text.contains('\\') => serde_json::from_str(self.text).ok().map(Cow::Owned),
            Kind::String => Some(self.text[1..self.text.len() - 1].into()),
            _ => Some(self.text.into()),
        }
    }

    /// Whether it is null, or a single value that is among `nulls`.
    pub fn is_null(self, nulls: &[String]) -> bool {
        match self.kind {
            Kind::Null => true,
            Kind::Array | Kind::Object => false,
            _ => {
                !nulls.is_empty()
                    && self.unquoted().is_some_and(|text| nulls.iter().any(|null| *null == text))
            }
        }
    }
}

/// A place in the text of a row.
#[derive(Clone)]
pub struct Scanner<'a> {
    text: &'a str,
    at: usize,
    depth: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0, depth: 0 }
    }

    /// The arrays and objects that are open.
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// The next value. After an opening bracket, the caller must read or pass over what is inside.
    #[inline]
    pub fn token(&mut self) -> Result<Token<'a>, Flaw> {
        let first = self.peek();
        let start = self.at;
        let kind = match first {
            Some(b'"') => self.string()?,
            Some(bracket @ (b'[' | b'{')) => {
                self.at += 1;
                if bracket == b'[' { Kind::Array } else { Kind::Object }
            }
            _ => self.number().or_else(|| self.word()).ok_or_else(|| self.expected("a value"))?,
        };
        Ok(Token { kind, text: &self.text[start..self.at] })
    }

    /// Reads the next value if it is a number, in one pass. This takes a few spellings that JSON does not.
    #[inline]
    pub fn float(&mut self) -> Option<f64> {
        self.peek();
        let (value, length) = fast_float2::parse_partial(self.rest()).ok()?;
        self.at += length;
        Some(value)
    }

    /// Calls `item` before each value of the array that was just opened.
    #[inline]
    pub fn items(&mut self, item: impl FnMut(&mut Self) -> Result<(), Flaw>) -> Result<(), Flaw> {
        self.sequence(b']', item)
    }

    /// Calls `member` with each key of the object that was just opened, before its value.
    pub fn members(
        &mut self,
        mut member: impl FnMut(&mut Self, &str) -> Result<(), Flaw>,
    ) -> Result<(), Flaw> {
        self.sequence(b'}', |scanner| {
            if scanner.peek() != Some(b'"') {
                return Err(scanner.expected("a key in double quotes"));
            }
            let key = scanner.token()?;
            let key = scanner.unquote(key)?;
            if !scanner.eat(b':') {
                return Err(scanner.expected("a colon"));
            }
            member(scanner, &key)
        })
    }

    pub fn unquote(&self, token: Token<'a>) -> Result<Cow<'a, str>, Flaw> {
        token.unquoted().ok_or_else(|| {
            self.flaw(format!("the string {} has half of a surrogate pair; correct it", excerpt(token.text)))
        })
    }

    /// Passes over the next value, and checks its grammar.
    pub fn check(&mut self) -> Result<(), Flaw> {
        let token = self.token()?;
        self.check_inside(token)
    }

    /// The same for what is left of the value that `token` starts.
    pub fn check_inside(&mut self, token: Token<'a>) -> Result<(), Flaw> {
        match token.kind {
            Kind::Array => self.items(Self::check),
            Kind::Object => self.members(|scanner, _| scanner.check()),
            _ => Ok(()),
        }
    }

    /// The whole of the value that `token` starts, which is quickly passed over and not checked.
    pub fn whole(&mut self, token: Token<'a>) -> Result<&'a str, Flaw> {
        let start = self.at - token.text.len();
        if let Kind::Array | Kind::Object = token.kind {
            let length = nested_length(&self.text.as_bytes()[start..]);
            self.at = start + length.ok_or_else(|| self.expected("a closing bracket"))?;
        }
        Ok(&self.text[start..self.at])
    }

    /// What is left of the text, without white space, and with floats that are not finite in quotes.
    pub fn compact(mut self) -> Result<String, Flaw> {
        let mut compact = String::new();
        while let Some(next) = self.peek() {
            if b",:]}".contains(&next) {
                compact.push(next.into());
                self.at += 1;
            } else {
                let text = self.token()?.text;
                compact +=
                    NON_FINITE.iter().find(|float| float.bare == text).map_or(text, |float| float.quoted);
            }
        }
        Ok(compact)
    }

    pub fn flaw(&self, problem: String) -> Flaw {
        Flaw { at: self.at, problem }
    }

    #[cold]
    fn expected(&self, what: &str) -> Flaw {
        let found = match self.text[self.at..].lines().next() {
            Some("") => "the end of the line".into(),
            Some(rest) => excerpt(rest),
            None => "the end of the row".into(),
        };
        self.flaw(format!(
            "expected {what}, but found {found}; correct the JSON or, if the file is CSV, give --format csv"
        ))
    }

    #[inline]
    fn sequence(&mut self, end: u8, mut each: impl FnMut(&mut Self) -> Result<(), Flaw>) -> Result<(), Flaw> {
        if self.depth == MAX_NESTING {
            return Err(self.flaw(format!("the row is nested more than {MAX_NESTING} deep; flatten it")));
        }
        self.depth += 1;
        let mut is_open = !self.eat(end);
        while is_open {
            each(self)?;
            is_open = self.eat(b',');
            if !is_open && !self.eat(end) {
                return Err(self.expected(&format!("a comma or {}", char::from(end))));
            }
        }
        self.depth -= 1;
        Ok(())
    }

    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    /// Passes over white space.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        self.at += self.rest().iter().take_while(|byte| byte.is_ascii_whitespace()).count();
        self.rest().first().copied()
    }

    #[inline]
    fn eat(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.at += usize::from(is_next);
        is_next
    }

    #[inline]
    fn number(&mut self) -> Option<Kind> {
        let rest = self.rest();
        let after_digits = |start: usize| {
            let digits = rest[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            (digits > 0).then_some(start + digits)
        };
        let sign = usize::from(rest.first() == Some(&b'-'));
        let whole = after_digits(sign).filter(|&end| rest[sign] != b'0' || end == sign + 1)?;
        let mut end = whole;
        if rest.get(end) == Some(&b'.') {
            end = after_digits(end + 1)?;
        }
        if let Some(b'e' | b'E') = rest.get(end) {
            end = after_digits(end + 1 + usize::from(matches!(rest.get(end + 1), Some(b'+' | b'-'))))?;
        }
        self.at += end;
        Some(if end == whole { Kind::Integer } else { Kind::Float })
    }

    fn word(&mut self) -> Option<Kind> {
        let words = [("null", Kind::Null), ("true", Kind::Boolean), ("false", Kind::Boolean)];
        let mut words = words.into_iter().chain(NON_FINITE.iter().map(|float| (float.bare, Kind::Float)));
        let (word, kind) = words.find(|(word, _)| self.rest().starts_with(word.as_bytes()))?;
        self.at += word.len();
        Some(kind)
    }

    fn string(&mut self) -> Result<Kind, Flaw> {
        self.at += 1;
        loop {
            let rest = self.rest();
            let plain = &rest[..memchr2(b'"', b'\\', rest).unwrap_or(rest.len())];
            // A search that never stops early is vectorised.
            if plain.iter().fold(false, |found, &byte| found | (byte < b' ')) {
                self.at += plain.iter().take_while(|&&byte| byte >= b' ').count();
                return Err(self.expected("a closing quote or an escape"));
            }
            self.at += plain.len();
            self.at += match self.rest() {
                [b'"', ..] => break,
                [_, b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                [_, b'u', code @ ..]
                    if code.iter().take(4).filter(|byte| byte.is_ascii_hexdigit()).count() == 4 =>
                {
                    6
                }
                _ => return Err(self.expected("a closing quote or an escape")),
            };
        }
        self.at += 1;
        Ok(Kind::String)
    }
}

/// The length of the array or object that `text` starts with, by its brackets alone. `None` if it is not closed.
pub fn nested_length(text: &[u8]) -> Option<usize> {
    let (open, close) = if text[0] == b'[' { (b'[', b']') } else { (b'{', b'}') };
    let (mut at, mut depth) = (1, 1usize);
    while depth > 0 {
        at += memchr3(b'"', open, close, &text[at..])? + 1;
        match text[at - 1] {
            b'"' => loop {
                at += memchr2(b'"', b'\\', text.get(at..)?)? + 1;
                if text[at - 1] == b'"' {
                    break;
                }
                at += 1;
            },
            bracket if bracket == open => depth += 1,
            _ => depth -= 1,
        }
    }
    Some(at)
}
