//! The headers of a FITS file, in the form that the library accepts.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use fitsio_pure::hdu::{Hdu, parse_fits_headers};
use fitsio_pure::header::{Card, parse_card};
use fitsio_pure::value::Value;
use fitsio_pure::{BLOCK_SIZE, Error};

use crate::error::Fault;
use crate::read::reader::damaged;

/// The standard's limit. The library allocates for as many as a header claims.
const MOST_AXES: i64 = 999;

pub fn read(file: &mut File) -> Result<Vec<Hdu>, Fault> {
    let length = file.metadata()?.len() as usize;
    let block = |offset: usize, block: &mut [u8]| {
        file.seek(SeekFrom::Start(offset as u64)).and_then(|_| file.read_exact(block))?;
        // Comments often have accents, which the standard forbids.
        block.iter_mut().filter(|byte| !byte.is_ascii()).for_each(|byte| *byte = b'?');
        let mut cards = block.as_chunks().0.iter().filter_map(|card| parse_card(card).ok());
        let has_too_many = cards.any(|card| {
            ["NAXIS", "ZNAXIS"].contains(&card.keyword_str())
                && matches!(card.value, Some(Value::Integer(axes)) if !(0..=MOST_AXES).contains(&axes))
        });
        if has_too_many { Err(Error::InvalidHeader("too many axes")) } else { Ok(()) }
    };
    let all = parse_fits_headers(length, block).map_err(|error| damaged("FITS", error))?.hdus;

    // The library stops quietly at an extension that it cannot read.
    let (end, mut next) = (all.last().map_or(0, |last| last.data_start + last.data_len), Vec::new());
    file.seek(SeekFrom::Start(end.next_multiple_of(BLOCK_SIZE) as u64))?;
    file.take(8).read_to_end(&mut next)?;
    if !next.is_empty() && b"XTENSION".starts_with(&next) {
        return Err(damaged("FITS", format_args!("the header of extension {} cannot be read", all.len())));
    }
    Ok(all)
}

/// A table's cards, with each list of text such as `60A12` as the one text `60A`.
pub fn with_plain_forms(hdu: &Hdu) -> Vec<Card> {
    let mut cards = hdu.cards.clone();
    for card in cards.iter_mut().filter(|card| card.keyword.starts_with(b"TFORM")) {
        if let Some(Value::String(form)) = &mut card.value
            && let Some(at) = form.find('A')
        {
            form.truncate(at + 1);
        }
    }
    cards
}
