//! From keys to *codes*, the integers that hash tables hold.
//!
//! One column of numbers or times is coded exactly, in the build side's own type: a probe value that the type cannot
//! hold matches nothing. So is one of short text. Any other key is coded as a hash, and its matches are verified on the values.

use std::borrow::Cow;
use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Range;

use bytemuck::{Pod, cast_slice};
use foldhash::quality::FixedState;
use rayon::prelude::*;

use crate::data::{Column, Data, TimeUnit, Value, Values};
use crate::runtime::{Progress, Result, host};

const CHUNK: usize = 1 << 14;

/// `u32` or `u64`.
pub trait Code: Pod + Eq + Send + Sync + Into<u64> {
    fn truncate(value: u64) -> Self;

    /// A one-to-one scrambling. The high half gives a code's place in a table, and the low half its *tag* there, which
    /// for a `u32` is the whole code. `table.cu` has its twin.
    fn hash(self) -> u64;
}

/// Which of `count` equal shares a hash falls in.
#[inline(always)]
pub fn share(hash: u64, count: usize) -> usize {
    (((hash >> 32) * count as u64) >> 32) as usize
}

impl Code for u32 {
    #[inline(always)]
    fn truncate(value: u64) -> Self {
        value as u32
    }

    #[inline(always)]
    fn hash(self) -> u64 {
        let mixed = (self ^ self >> 16).wrapping_mul(0x21f0_aaad);
        u64::from((mixed ^ mixed >> 15).wrapping_mul(0x735a_2d97)) << 32 | u64::from(self)
    }
}

impl Code for u64 {
    #[inline(always)]
    fn truncate(value: u64) -> Self {
        value
    }

    #[inline(always)]
    fn hash(self) -> u64 {
        let mixed = (self ^ self >> 32).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 29).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 32
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Domain {
    /// Integers from the one to the other.
    Integers(i128, i128),
    Floats,
    Times(TimeUnit),
    /// Up to 8 bytes, the last of which is not 0.
    ShortText,
    Hashes,
}

#[derive(Clone, Copy, Debug)]
pub struct Encoder {
    domain: Domain,
    nulls_equal: bool,
    /// The bits of a hash that are kept.
    pub mask: u64,
}

/// The codes of some rows.
pub struct Coded<'a, C: Code> {
    pub codes: Cow<'a, [C]>,
    /// Whether each row can match, unless all can. The others have arbitrary codes.
    pub valid: Option<Vec<bool>>,
}

impl Domain {
    fn of(column: &Column<'_>) -> Self {
        let [i32, u32, i64, u64] = [
            (i32::MIN.into(), i32::MAX.into()),
            (0, u32::MAX.into()),
            (i64::MIN.into(), i64::MAX.into()),
            (0, u64::MAX.into()),
        ]
        .map(|(low, high)| Self::Integers(low, high));
        match column.data {
            Data::Numbers(
                Values::I8(_) | Values::U8(_) | Values::I16(_) | Values::U16(_) | Values::I32(_),
            ) => i32,
            Data::Numbers(Values::U32(_)) => u32,
            Data::Numbers(Values::I64(_)) => i64,
            Data::Numbers(Values::U64(_)) => u64,
            Data::Numbers(_) => Self::Floats,
            Data::Times(_, unit) => Self::Times(unit),
            Data::Text(..) | Data::LargeText(..) => Self::Hashes,
        }
    }

    /// The exact code of a value, if it lies in the domain.
    #[inline]
    fn code(self, value: Value<'_>) -> Option<u64> {
        match (self, value) {
            (Self::Integers(low, high), Value::Integer(value)) => {
                (low..=high).contains(&value).then_some(value as u64)
            }
            (Self::Floats, Value::Integer(value)) => {
                (value as f64 as i128 == value).then(|| (value as f64).to_bits())
            }
            (Self::Floats, Value::Float(bits)) => Some(bits),
            (Self::Times(unit), Value::Time(time)) => {
                let ticks = i64::try_from(time / unit.nanoseconds()).ok()?;
                (i128::from(ticks) * unit.nanoseconds() == time).then_some(ticks as u64)
            }
            (Self::ShortText, Value::Text(bytes)) if bytes.len() <= 8 && bytes.last() != Some(&0) => {
                Some(bytes.iter().rev().fold(0, |code, &byte| code << 8 | u64::from(byte)))
            }
            _ => None,
        }
    }

    /// The same as [`of`](Self::of), but this looks whether all text is short.
    fn of_keys(column: &Column<'_>) -> Self {
        let is_short = |value| value == Value::Null || Self::ShortText.code(value).is_some();
        let rows = (0..column.rows()).into_par_iter().with_min_len(CHUNK);
        match Self::of(column) {
            Self::Hashes if rows.all(|row| is_short(column.value(row))) => Self::ShortText,
            own => own,
        }
    }
}

impl Encoder {
    pub fn new(build: &[Column<'_>], nulls_equal: bool, hash_bits: u32) -> Self {
        let domain = match build {
            [column] if !(nulls_equal && column.has_nulls(0..column.rows())) => Domain::of_keys(column),
            _ => Domain::Hashes,
        };
        let half = |bits: u32| !(u64::from(u32::MAX) >> bits.min(32)) & u64::from(u32::MAX);
        Self { domain, nulls_equal, mask: half(hash_bits.div_ceil(2)) << 32 | half(hash_bits / 2) }
    }

    /// The values of a column of numbers or times, as the bits of an `i64`, a `u64` or an `f64`.
    pub fn values<'a>(
        column: Column<'a>,
        rows: Range<usize>,
        progress: Progress<'_>,
    ) -> Result<Coded<'a, u64>> {
        let domain = match (column.data, Domain::of(&column)) {
            // Unlike keys, values need no single form for zero and NaN.
            (Data::Numbers(Values::F64(values)), _) => {
                return Self::values(column.with_numbers(cast_slice::<_, u64>(values)), rows, progress);
            }
            (_, Domain::Integers(..0, _)) => Domain::Integers(i64::MIN.into(), i64::MAX.into()),
            (_, Domain::Integers(..)) => Domain::Integers(0, u64::MAX.into()),
            (_, other) => other,
        };
        Self { domain, nulls_equal: false, mask: u64::MAX }.encode(&[column], rows, progress)
    }

    /// Whether equal codes mean equal keys.
    pub fn is_exact(&self) -> bool {
        self.domain != Domain::Hashes
    }

    /// Whether codes are `u32`.
    pub fn is_narrow(&self) -> bool {
        matches!(self.domain, Domain::Integers(_, high) if high <= u32::MAX.into())
    }

    pub fn encode<'a, C: Code>(
        &self,
        columns: &[Column<'a>],
        rows: Range<usize>,
        progress: Progress<'_>,
    ) -> Result<Coded<'a, C>> {
        progress.check()?;
        let column = &columns[0];
        let stored: Option<&[C]> = match column.data {
            _ if Domain::of(column) != self.domain => None,
            Data::Numbers(Values::I32(values)) => Some(cast_slice(values)),
            Data::Numbers(Values::U32(values)) => Some(cast_slice(values)),
            Data::Numbers(Values::I64(values)) | Data::Times(values, _) => Some(cast_slice(values)),
            Data::Numbers(Values::U64(values)) => Some(cast_slice(values)),
            _ => None,
        };
        let each = || rows.clone().into_par_iter().with_min_len(CHUNK);
        if let Some(stored) = stored {
            let valid =
                column.has_nulls(rows.clone()).then(|| each().map(|row| !column.is_null(row)).collect());
            return Ok(Coded { codes: stored[rows].into(), valid });
        }
        let code = |row| match self.is_exact() {
            true => self.domain.code(column.value(row)),
            false if progress.cancelled() => None,
            false => self.hash(columns, row),
        };
        let (mut codes, mut valid) = (host::roomy(rows.len()), Vec::new());
        each()
            .map(code)
            .map(|code| (C::truncate(code.unwrap_or(0)), code.is_some()))
            .unzip_into_vecs(&mut codes, &mut valid);
        progress.check()?;
        Ok(Coded { codes: codes.into(), valid: valid.contains(&false).then_some(valid) })
    }

    #[inline]
    fn hash(&self, columns: &[Column<'_>], row: usize) -> Option<u64> {
        let mut hasher = FixedState::default().build_hasher();
        for column in columns {
            Some(column.value(row))
                .filter(|&value| self.nulls_equal || value != Value::Null)?
                .hash(&mut hasher);
        }
        Some(hasher.finish() & self.mask)
    }
}
