//! The lines and files that rows came from.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

/// Maps rows to lines and files.
#[derive(Debug, Default)]
pub(crate) struct Lines {
    /// The first row and line of each run of consecutive lines, so usually one entry.
    runs: Vec<(usize, u64)>,
    /// The first row of each file, if there are several.
    files: Vec<(usize, Arc<Path>)>,
}

impl Lines {
    /// Records the line of the next row.
    #[inline]
    pub fn push(&mut self, row: usize, line: u64) {
        if self.runs.last().is_none_or(|&(first, start)| start + (row - first) as u64 != line) {
            self.runs.push((row, line));
        }
    }

    /// Records the file of the rows from this one on.
    pub fn push_file(&mut self, row: usize, file: &Arc<Path>) {
        if self.files.last().is_none_or(|(_, last)| last != file) {
            self.files.push((row, file.clone()));
        }
    }

    /// Adds the lines of rows that follow the first `rows`.
    pub fn append(&mut self, rows: usize, more: &Self) {
        more.runs.iter().for_each(|&(row, line)| self.push(rows + row, line));
        more.files.iter().for_each(|(row, file)| self.push_file(rows + row, file));
    }

    /// What it takes in memory.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.runs[..])
    }

    pub fn slice(&self, rows: Range<usize>) -> Self {
        let mut slice = Self::default();
        (0..).zip(rows.clone().map_while(|row| self.find(row))).for_each(|(row, line)| slice.push(row, line));
        (0..).zip(rows.map_while(|row| self.file(row))).for_each(|(row, file)| slice.push_file(row, file));
        slice
    }

    pub fn find(&self, row: usize) -> Option<u64> {
        let run = self.runs.partition_point(|&(first, _)| first <= row).checked_sub(1)?;
        let (first, start) = self.runs[run];
        Some(start.saturating_add((row - first) as u64))
    }

    fn file(&self, row: usize) -> Option<&Arc<Path>> {
        Some(&self.files[self.files.partition_point(|&(first, _)| first <= row).checked_sub(1)?].1)
    }

    pub fn place(&self, row: usize) -> Option<String> {
        match (self.find(row), self.file(row)) {
            (Some(line), Some(file)) => Some(format!("line {line} of {}", file.display())),
            (None, Some(file)) => Some(format!("in {}", file.display())),
            (line, None) => line.map(|line| format!("line {line}")),
        }
    }
}
