//! Pieces that wait in a temporary file, and how they come back in the order of their rows.
//!
//! A piece is a sorted run, written as words: for each row its number, its number of matches, and any right rows. Only the first
//! row of each *page* stays in memory. A slice is a span of rows whose pages fit, and reads one stretch of every piece.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::pieces::{Merged, Piece, Run};
use crate::backend::{Output, Slice};
use crate::runtime::{Context, Result, SpillFile, host};
use crate::space::Problem;

pub struct WrittenPiece {
    pages: Vec<Page>,
    last_row: u32,
    /// Its words in the file.
    places: Range<u64>,
}

struct Page {
    row: u32,
    /// Counted from the piece's first word.
    start: usize,
    /// What it takes once it has been read.
    bytes: usize,
}

impl WrittenPiece {
    /// The piece is not empty.
    pub fn write(piece: &Piece, file: &SpillFile, context: Context<'_>) -> Result<Self> {
        let size = (context.budget.total() >> 14)
            .clamp(1 << 12, 1 << 16)
            .min(context.tune.batch.unwrap_or(u64::MAX));
        let (mut words, mut pages) =
            (host::roomy(2 * piece.runs.len() + piece.right.len()), Vec::<Page>::new());
        for &Run { row, len, start } in &piece.runs {
            let list = if piece.right.is_empty() { &[] } else { &piece.right[start..][..len as usize] };
            let bytes = size_of::<Run>() + 8 + size_of_val(list);
            match pages.last_mut().filter(|page| (page.bytes + bytes) as u64 <= size) {
                Some(page) => page.bytes += bytes,
                None => pages.push(Page { row, start: words.len(), bytes }),
            }
            words.extend([row, len]);
            words.extend_from_slice(list);
        }
        Ok(Self {
            pages,
            last_row: piece.runs[piece.runs.len() - 1].row,
            places: file.append(&words, context)?,
        })
    }

    /// Its part for some rows.
    fn read(&self, rows: &Range<u32>, file: &SpillFile, has_lists: bool) -> Result<Piece> {
        let first = self.pages.partition_point(|page| page.row <= rows.start).saturating_sub(1);
        let after = self.pages.get(self.pages.partition_point(|page| page.row < rows.end));
        let (start, end) = (
            self.pages[first].start,
            after.map_or((self.places.end - self.places.start) as usize, |page| page.start),
        );
        let (mut words, mut runs, mut at) = (vec![0; end - start], Vec::new(), 0);
        file.read(self.places.start + start as u64, &mut words)?;
        while let Some(&[row, len]) = words[at..].first_chunk() {
            runs.extend(rows.contains(&row).then_some(Run { row, len, start: at + 2 }));
            at += 2 + if has_lists { len as usize } else { 0 };
        }
        // With many pieces, the rest of their first and last pages would take much of a slice's room.
        let end = |last: &Run| last.start + if has_lists { last.len as usize } else { 0 };
        let own = runs.first().zip(runs.last()).map_or(0..0, |(first, last)| first.start..end(last));
        if 2 * own.len() < words.len() {
            runs.iter_mut().for_each(|run| run.start -= own.start);
            words = words[own].to_vec();
        }
        Ok(Piece { runs, right: words })
    }
}

/// All pieces of a finished task.
pub struct Pieces<'a> {
    pub held: Vec<Arc<Piece>>,
    pub written: Vec<WrittenPiece>,
    pub file: Arc<SpillFile>,
    pub output: Output,
    pub problem: Problem<'a>,
    pub context: Context<'a>,
}

impl<'a> Pieces<'a> {
    /// Cuts some rows into the spans of slices. Three of those may be in memory at a time.
    pub fn spans(&self, rows: Range<u32>) -> Vec<Range<u32>> {
        let room = self.context.budget.free() / 16;
        let room = self.context.tune.batch.map_or(room, |batch| room.min(batch.saturating_mul(16))) as usize;
        let mut pages = Vec::from_iter(self.written.iter().flat_map(|piece| &piece.pages));
        pages.sort_by_key(|page| page.row);
        let (mut starts, mut bytes) = (vec![rows.start], 0);
        for page in pages {
            if bytes + page.bytes > room.min(1 << 26) && starts.last() < Some(&page.row) {
                starts.push(page.row);
                bytes = 0;
            }
            bytes += page.bytes;
        }
        starts.push(rows.end);
        // Each row takes an offset.
        let most = (room / 16).clamp(1, 1 << 31) as u32;
        let parts = |ends: &[u32]| {
            let end = ends[1];
            (ends[0]..end).step_by(most as usize).map(move |start| start..end.min(start + most))
        };
        starts.windows(2).flat_map(parts).collect()
    }

    pub fn slice(&self, rows: Range<u32>) -> Result<Slice<'a>> {
        let Self { output, problem, context, .. } = *self;
        let own = self
            .written
            .par_iter()
            .filter(|piece| piece.pages[0].row < rows.end && piece.last_row >= rows.start);
        let read = own.map(|piece| piece.read(&rows, &self.file, output.has_lists()).map(Arc::new));
        let mut pieces: Vec<_> = context.stage("spill", || read.collect::<Result<_>>())?;
        pieces.extend_from_slice(&self.held);
        let merged =
            Merged { pieces, first_row: rows.start, sorted: output == Output::SortedLists, problem, context };
        Ok(merged.into_slice(rows.len(), output))
    }
}
