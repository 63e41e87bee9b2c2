//! The folders that `save_to_disk` writes in Hugging Face's `datasets`.
//!
//! Such a folder lists its Arrow files. It may hold others, which cache what was computed from them.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::reader::damaged;
use super::select::list;
use crate::error::Fault;

const STATE: &str = "state.json";
const SPLITS: &str = "dataset_dict.json";

#[derive(Deserialize)]
struct State {
    #[serde(rename = "_data_files")]
    files: Vec<DataFile>,
}

#[derive(Deserialize)]
struct DataFile {
    filename: PathBuf,
}

#[derive(Deserialize)]
struct Splits {
    splits: Vec<String>,
}

/// Whether a folder holds one data set.
pub fn is_one(folder: &Path) -> bool {
    [STATE, "dataset_info.json"].iter().all(|name| folder.join(name).is_file())
}

/// The files with a folder's rows, if it is such a folder. One of several splits is refused.
pub fn files(folder: &Path) -> Result<Option<Vec<PathBuf>>, Fault> {
    if folder.join(SPLITS).is_file() {
        return match &parse::<Splits>(folder, SPLITS)?.splits[..] {
            [only] if is_one(&inside(folder, only.as_ref())) => {
                listed(&inside(folder, only.as_ref())).map(Some)
            }
            splits => Err(Fault::Invalid(format!(
                "the folder holds the splits {}; give the folder of one, as in FOLDER/train",
                list(splits)
            ))),
        };
    }
    is_one(folder).then(|| listed(folder)).transpose()
}

fn listed(folder: &Path) -> Result<Vec<PathBuf>, Fault> {
    Ok(parse::<State>(folder, STATE)?.files.iter().map(|file| inside(folder, &file.filename)).collect())
}

/// A listed name cannot lead out of the folder.
fn inside(folder: &Path, name: &Path) -> PathBuf {
    folder.join(name.file_name().unwrap_or_default())
}

fn parse<T: DeserializeOwned>(folder: &Path, name: &str) -> Result<T, Fault> {
    serde_json::from_slice(&fs::read(folder.join(name))?).map_err(|error| damaged(name, error))
}
