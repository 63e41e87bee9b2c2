//! NumPy's .npz format: a zip archive with one .npy file for each array.

use super::archive::Archive;
use super::{npy, select};
use crate::Table;
use crate::error::Fault;

pub fn has_arrays(archive: &Archive) -> bool {
    archive.names.iter().any(|name| name.ends_with(".npy"))
}

pub fn read(mut archive: Archive, array: Option<&str>, room: usize) -> Result<Table, Fault> {
    let arrays = archive.names.iter().enumerate().filter(|(_, name)| !name.starts_with("__MACOSX/"));
    let (members, names): (Vec<_>, Vec<_>) =
        arrays.filter_map(|(member, name)| Some((member, name.strip_suffix(".npy")?.to_owned()))).unzip();
    if names.is_empty() {
        return Err(Fault::Invalid(
            "the file is a zip archive with no NumPy array in it; write it with numpy.savez".into(),
        ));
    }
    let member = archive.member(members[select::array(&names, array, "array", "npz")?])?;
    let length = member.length;
    npy::read_member(member, length, room)
}
