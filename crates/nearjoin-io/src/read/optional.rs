//! The formats that sit behind Cargo features.

use super::options::Context;
use super::reader::Reader;
use super::source::Source;
use crate::error::Fault;

#[derive(Clone, Copy, Debug)]
pub enum OptionalFormat {
    Fits,
    Las,
    Ply,
    Safetensors,
    Votable,
}

impl OptionalFormat {
    pub fn of(start: &[u8]) -> Option<Self> {
        let second_line = start.strip_prefix(b"ply").map_or(&[][..], <[u8]>::trim_ascii_start);
        let unmarked = start.strip_prefix(b"\xef\xbb\xbf").unwrap_or(start).trim_ascii_start();
        Some(match start {
            _ if start.starts_with(b"SIMPLE  = ") => Self::Fits,
            // The version tells it from text.
            _ if start.starts_with(b"LASF") && start.get(24) == Some(&1) => Self::Las,
            _ if second_line.starts_with(b"format ") || second_line.starts_with(b"comment ") => Self::Ply,
            // The length of a JSON object, and then that.
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => Self::Safetensors,
            _ if ["<?xml ", "<VOTABLE", "<!--"].iter().any(|tag| unmarked.starts_with(tag.as_bytes())) => {
                Self::Votable
            }
            _ => return None,
        })
    }

    #[allow(unused_variables, unreachable_patterns, reason = "the features decide")]
    pub fn open(
        self,
        source: Source,
        context: &Context,
        name: Option<&str>,
    ) -> Result<Box<dyn Reader>, Fault> {
        match self {
            #[cfg(feature = "fits")]
            Self::Fits => Ok(Box::new(super::fits::Fits::open(source.into_file()?, name)?)),
            #[cfg(feature = "las")]
            Self::Las => Ok(Box::new(super::las::Las::open(source.into_file()?, context)?)),
            #[cfg(feature = "ply")]
            Self::Ply => Ok(Box::new(super::ply::Ply::open(source)?)),
            #[cfg(feature = "safetensors")]
            Self::Safetensors => Ok(Box::new(super::Array(super::safetensors::read(
                source,
                name,
                !context.options.never_map,
            )?))),
            #[cfg(feature = "votable")]
            Self::Votable => Ok(Box::new(super::votable::Votable::open(source, context)?)),
            _ => Err(Fault::Invalid(format!(
                "this build does not read the file's format; build it with the Cargo feature {}",
                format!("{self:?}").to_lowercase()
            ))),
        }
    }
}
