//! Text that a spreadsheet would run as a formula.
//!
//! A cell is one if it starts with `=`, `@`, `+` or `-`, even in quotes or after white space. A sign before mere
//! digits can call nothing, so numbers and telephone numbers are spared.
//!
//! A spreadsheet that splits lines at semicolons or tabs does not see the quotes after our commas. To it, a cell
//! also starts after each semicolon, tab or line end within ours. There only what could do harm is escaped, so
//! that a list of dashes in a paragraph stays as it is.

/// Whether a spreadsheet might start a new cell after this byte.
fn may_split(byte: u8) -> bool {
    (byte == b';') | (byte == b'\t') | (byte == b'\r') | (byte == b'\n')
}

/// A quick test that most cells pass. One that does is not blank, and is no formula as a whole.
#[inline]
pub fn starts_plainly(cell: &[u8]) -> bool {
    match cell {
        [b'-', rest @ ..] => rest.iter().all(|byte| matches!(byte, b'.'..=b'9')),
        // The last three start the wide signs and the invisible characters.
        [] | [..=b' ' | 0x7f | b'=' | b'@' | b'+' | 0xc2 | 0xe1..=0xe3 | 0xef, ..] => false,
        _ => true,
    }
}

/// Puts an apostrophe before each formula in the cell that runs from `start` on. True if there was one.
pub fn escape(text: &mut Vec<u8>, start: usize) -> bool {
    let length = text.len();
    let is_whole = !starts_plainly(&text[start..]) && is_formula(&String::from_utf8_lossy(&text[start..]));
    let inner = || text[start..].split_inclusive(|&byte| may_split(byte)).skip(1);
    if inner().any(is_harmful) {
        let cell = text.split_off(start);
        for (place, piece) in cell.split_inclusive(|&byte| may_split(byte)).enumerate() {
            text.extend((place > 0 && is_harmful(piece)).then_some(b'\''));
            text.extend(piece);
        }
    }
    // Where only white space comes before a formula, it may have got its apostrophe already.
    if is_whole && is_formula(&String::from_utf8_lossy(&text[start..])) {
        text.insert(start, b'\'');
    }
    text.len() > length
}

fn is_unseen(letter: char) -> bool {
    letter.is_whitespace() || letter.is_control() || matches!(letter, '\u{200b}'..='\u{200f}' | '\u{feff}')
}

fn is_formula(cell: &str) -> bool {
    let mut letters = cell.trim_matches(is_unseen).chars();
    match letters.next() {
        Some('=' | '@' | '＝' | '＠') => true,
        Some('+' | '-' | '＋' | '－') => !is_digits(letters.as_str()),
        _ => false,
    }
}

/// Whether text is a number, or digits with the marks of an amount, an angle or a telephone number.
fn is_digits(text: &str) -> bool {
    let is_mark =
        |letter: char| letter.is_numeric() || letter.is_whitespace() || ".,;:-/()'%°$€£¥".contains(letter);
    text.chars().all(is_mark) || fast_float2::parse::<f64, _>(text.replacen(',', ".", 1)).is_ok()
}

/// Whether a later piece of a cell is an equation, calls a function or starts a program.
fn is_harmful(piece: &[u8]) -> bool {
    let piece = String::from_utf8_lossy(piece);
    let piece = piece.trim_start_matches(|letter| is_unseen(letter) || letter == '"');
    let is_equation = piece.strip_prefix(['=', '＝']).is_some_and(|rest| !rest.starts_with('='));
    let calls = || piece.match_indices('(').any(|(at, _)| piece[..at].ends_with(char::is_alphanumeric));
    is_equation || is_formula(piece) && (piece.contains('|') || calls())
}
