//! Some rows of a Parquet file, a batch at a time. A reader stays on one thread, and so has its own.

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Mutex, PoisonError};
use std::thread;

use nearjoin_io::{Error, Input, ReadOptions, find_column};
use pyo3::prelude::*;

use super::{Column, table_exception};
use crate::call::no_thread;

#[pyclass(frozen, module = "nearjoin._native")]
pub struct RowReader(Mutex<Receiver<Result<Vec<Column>, Error>>>);

#[pymethods]
impl RowReader {
    /// Reads the columns of these names, or all, from row `start` up to `stop`, in batches of at most `most` rows. Without any
    /// rows, it gives one empty batch.
    #[new]
    fn new(path: PathBuf, names: Option<Vec<String>>, start: u64, stop: u64, most: usize) -> PyResult<Self> {
        let (sender, receiver) = sync_channel(0);
        let read = move |sender: &SyncSender<_>| {
            let options = ReadOptions { first_row: start, threads: Some(1), ..ReadOptions::default() };
            let file = Input::file(&path, options).open()?;
            let fields = file.fields().to_vec();
            let all: Vec<_> = fields.iter().map(|field| field.name().clone()).collect();
            let find = |name| {
                find_column(name, &all).map_err(|message| Error::Invalid { path: path.clone(), message })
            };
            let positions = names
                .as_ref()
                .unwrap_or(&all)
                .iter()
                .map(|name| find(name))
                .collect::<Result<Vec<_>, _>>()?;
            let parts = file.read(&positions)?;
            let mut wanted = (stop - start) as usize;
            for part in (wanted == 0).then(|| Ok(parts.empty())).into_iter().chain(parts) {
                let part = part?;
                let rows = part.rows().min(wanted);
                for first in (0..rows.max(usize::from(wanted == 0))).step_by(most) {
                    let piece = |&at: &usize| part.column(at).slice(first, most.min(rows - first));
                    let column = |at: &usize| Column { field: fields[*at].clone(), chunks: vec![piece(at)] };
                    if sender.send(Ok(positions.iter().map(column).collect())).is_err() {
                        return Ok(());
                    }
                }
                wanted -= rows;
                if wanted == 0 {
                    break;
                }
            }
            Ok(())
        };
        let run = move || read(&sender).or_else(|error| sender.send(Err(error))).ok();
        thread::Builder::new().spawn(run).map_err(no_thread)?;
        Ok(Self(Mutex::new(receiver)))
    }

    fn __iter__(this: PyRef<'_, Self>) -> PyRef<'_, Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<Vec<Column>>> {
        py.detach(|| self.0.lock().unwrap_or_else(PoisonError::into_inner).recv())
            .ok()
            .transpose()
            .map_err(table_exception)
    }
}
