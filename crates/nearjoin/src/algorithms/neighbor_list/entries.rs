//! From each atom's list of images to its entries.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rayon::prelude::*;

use super::lattice::{Lattice, Shift};
use super::{Atom, Image};
use crate::execute::Listed;
use crate::runtime::{Error, Hold, Result, Scattered, host, limits};

/// The atoms in one parallel task.
const CHUNK: usize = 128;

/// Entries of a neighbour list, sorted by left atom, right atom and shift. All have one length.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Entries {
    /// The row of the atom that each starts from.
    pub left: Vec<u32>,
    /// The row of the atom whose image it leads to.
    pub right: Vec<u32>,
    /// The number of times that each lattice vector is added to that atom.
    pub shifts: Vec<[i32; 3]>,
    /// The norm of its vector.
    pub distance: Vec<f64>,
    /// `positions[right] - positions[left] + shift @ cell`, where the product adds the cell's rows in order.
    pub vectors: Vec<[f64; 3]>,
}

impl Entries {
    const BYTES: u64 = 52;

    /// Makes room for so many in all, which `room` then holds.
    pub(super) fn reserve(&mut self, count: usize, room: &mut Hold) -> Result<()> {
        let Self { left, right, shifts, distance, vectors } = self;
        let [bytes, held] = [count, left.len()].map(|count| Self::BYTES.saturating_mul(count as u64));
        let available = if bytes < 1 << 28 {
            room.most()
        } else {
            room.most().min(limits::available_memory().saturating_add(held))
        };
        let fits = bytes <= available && host::reserve(left, count) && host::reserve(right, count);
        if !(fits
            && host::reserve(shifts, count)
            && host::reserve(distance, count)
            && host::reserve(vectors, count))
        {
            return Err(Error::ResultTooLarge { pairs: count as u64, bytes, available });
        }
        room.raise(bytes);
        Ok(())
    }

    pub(super) fn truncate(&mut self, len: usize) {
        // SAFETY: all up to there are filled.
        unsafe { self.set_len(len.min(self.left.len())) }
    }

    /// # Safety
    /// Every column must be filled up to `len`.
    unsafe fn set_len(&mut self, len: usize) {
        // SAFETY: by the caller's promise.
        unsafe {
            self.left.set_len(len);
            self.right.set_len(len);
            self.shifts.set_len(len);
            self.distance.set_len(len);
            self.vectors.set_len(len);
        }
    }

    /// Drops those from `first` on that are further than `eps`.
    fn keep_within(&mut self, first: usize, eps: f64) {
        let mut len = first;
        for place in first..self.left.len() {
            (self.left[len], self.right[len], self.shifts[len]) =
                (self.left[place], self.right[place], self.shifts[place]);
            (self.distance[len], self.vectors[len]) = (self.distance[place], self.vectors[place]);
            len += usize::from(self.distance[len] <= eps);
        }
        self.truncate(len);
    }
}

pub struct Expansion<'a> {
    pub(super) atoms: &'a [Atom],
    pub(super) images: &'a [Image],
    pub lattices: &'a [Lattice],
    pub eps: f64,
    pub half: bool,
}

impl Expansion<'_> {
    /// The parts of an atom's list that may be entries: those before and after the atom itself. The mirror of each entry in the
    /// first is in the second of some list.
    fn parts<'l>(&self, row: u32, list: &'l [u32]) -> [&'l [u32]; 2] {
        let key = |&image: &u32| (self.images[image as usize].atom, self.images[image as usize].shift);
        let own: (u32, Shift) = (row, self.atoms[row as usize].home);
        let place = list.partition_point(|image| key(image) < own);
        [if self.half { &[] } else { &list[..place] }, list.get(place + 1..).unwrap_or_default()]
    }

    /// Appends the entries of some atoms, and returns their number.
    pub fn append(
        &self,
        lists: &Listed<'_>,
        rows: Range<u32>,
        entries: &mut Entries,
        room: &mut Hold,
    ) -> Result<u64> {
        let parts: Vec<_> = rows
            .clone()
            .into_par_iter()
            .with_min_len(CHUNK)
            .map(|row| self.parts(row, lists.of(row)))
            .collect();
        let (first, mut starts) = (entries.left.len(), vec![0]);
        for chunk in parts.chunks(CHUNK) {
            starts.push(
                starts[starts.len() - 1] + chunk.as_flattened().iter().map(|part| part.len()).sum::<usize>(),
            );
        }
        let len = first + starts[starts.len() - 1];
        if len > entries.left.capacity() {
            entries.reserve(len.max(first / 4 * 5), room).or_else(|_| entries.reserve(len, room))?;
        }
        let Entries { left, right, shifts, distance, vectors } = entries;
        let (left, right) =
            (Scattered::new(left.spare_capacity_mut()), Scattered::new(right.spare_capacity_mut()));
        let (shifts, vectors) =
            (Scattered::new(shifts.spare_capacity_mut()), Scattered::new(vectors.spare_capacity_mut()));
        let (distance, any_beyond) = (Scattered::new(distance.spare_capacity_mut()), AtomicBool::new(false));
        parts.par_chunks(CHUNK).zip(starts.par_windows(2)).enumerate().for_each(|(chunk, (parts, ends))| {
            let (start, len, mut at, mut largest) = (ends[0], ends[1] - ends[0], 0, 0.0f64);
            // SAFETY: each chunk has a range of its own.
            let (left, right, shifts, distance, vectors) = unsafe {
                (
                    left.part(start, len),
                    right.part(start, len),
                    shifts.part(start, len),
                    distance.part(start, len),
                    vectors.part(start, len),
                )
            };
            for (row, parts) in (rows.start + (chunk * CHUNK) as u32..).zip(parts) {
                let own = &self.atoms[row as usize];
                for &image in parts.iter().copied().flatten() {
                    let Image { atom, shift } = self.images[image as usize];
                    let (shift, other) =
                        ([0, 1, 2].map(|x| shift[x] - own.home[x]), self.atoms[atom as usize].position);
                    let offset = self.lattices[own.lattice as usize].offset(shift);
                    let [x, y, z] = [0, 1, 2].map(|x| other[x] - own.position[x] + offset[x]);
                    let norm = (x * x + y * y + z * z).sqrt();
                    (left[at], right[at], shifts[at]) =
                        (MaybeUninit::new(row), MaybeUninit::new(atom), MaybeUninit::new(shift));
                    (distance[at], vectors[at]) = (MaybeUninit::new(norm), MaybeUninit::new([x, y, z]));
                    (at, largest) = (at + 1, if norm > largest { norm } else { largest });
                }
            }
            any_beyond.fetch_or(largest > self.eps, Relaxed);
        });
        // SAFETY: the chunks have filled all that they were counted to have.
        unsafe { entries.set_len(len) };
        if any_beyond.into_inner() {
            entries.keep_within(first, self.eps);
        }
        Ok((entries.left.len() - first) as u64)
    }
}
