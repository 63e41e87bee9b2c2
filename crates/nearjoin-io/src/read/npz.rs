//! NumPy's .npz format: a zip archive with one .npy file for each array.

use super::archive::Archive;
use super::{npy, select};
use crate::Table;
use crate::error::{Fault, counted, excerpt};

pub fn has_arrays(archive: &Archive) -> bool {
    archive.names.iter().any(|name| name.ends_with(".npy"))
}

pub fn read(mut archive: Archive, array: Option<&str>, room: usize) -> Result<Table, Fault> {
    let arrays = archive.names.iter().enumerate().filter(|(_, name)| !name.starts_with("__MACOSX/"));
    let (members, names): (Vec<_>, Vec<_>) =
        arrays.filter_map(|(member, name)| Some((member, name.strip_suffix(".npy")?.to_owned()))).unzip();
    let member = archive.member(members[choose(&names, array)?])?;
    let length = member.length;
    npy::read_member(member, length, room)
}

fn choose(names: &[String], array: Option<&str>) -> Result<usize, Fault> {
    let problem = match (names, array) {
        ([], _) => {
            return Err(Fault::Invalid(
                "the file is a zip archive with no NumPy array in it; write it with numpy.savez".into(),
            ));
        }
        ([_], None) => return Ok(0),
        (_, None) => format!("the archive holds {}:", counted(names.len(), "array")),
        (_, Some(array)) => match names.iter().position(|name| name == array) {
            Some(position) => return Ok(position),
            None => format!("there is no array {} among", excerpt(array)),
        },
    };
    Err(Fault::Invalid(format!("{problem} {}; choose one, as in FILE.npz:NAME", select::list(names))))
}
