//! The parts of a table, kept so that any rows can be taken from them: in memory while they fit, and past that in a
//! temporary file, which is mapped.

use std::io;
use std::ops::Range;

use arrow_array::{Array, ArrayRef, UInt32Array, make_array, new_null_array};
use arrow_buffer::Buffer;
use arrow_data::{ArrayData, ArrayDataBuilder};
use arrow_schema::ArrowError;
use arrow_select::interleave::interleave;

use super::spool::Spool;
use super::{Input, Part, TableFile, concat};
use crate::error::Fault;
use crate::{Result, take};

/// That of every Arrow type.
const ALIGNMENT: usize = 64;

/// All rows of some columns.
pub struct Store {
    /// There is at least one.
    parts: Vec<Part>,
    /// The row at which each part starts, and then the end.
    starts: Vec<usize>,
    memory: usize,
    widest_row: usize,
    has_spilled: bool,
}

impl From<Part> for Store {
    fn from(part: Part) -> Self {
        let (starts, memory, widest_row) = (vec![0, part.rows()], part.bytes(), part.widest_row());
        Self { parts: vec![part], starts, memory, widest_row, has_spilled: false }
    }
}

impl Store {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.starts[self.parts.len()]
    }

    /// The bytes that it has allocated. A mapped file takes none.
    pub fn memory(&self) -> usize {
        self.memory
    }

    /// About the most bytes that one row takes.
    pub fn widest_row(&self) -> usize {
        self.widest_row
    }

    /// Whether some of its rows are in a temporary file.
    pub fn has_spilled(&self) -> bool {
        self.has_spilled
    }

    /// All rows of some of its columns, in one piece. If it has spilled, plain numbers, times and text are in a temporary file too.
    pub fn whole(&self, positions: &[usize]) -> Result<Part> {
        let piece = |part: &Part, rows| part.slice(0..rows).only(positions);
        let parts = self.parts.iter().map(|part| piece(part, part.rows())).collect();
        piece(&self.parts[0], 0)
            .joined(parts, if self.has_spilled { concat::in_file } else { concat::in_memory })
    }

    /// A column's values in these rows, and null for a null row.
    pub fn take(&self, position: usize, rows: &UInt32Array) -> Result<ArrayRef, ArrowError> {
        let first = self.parts[0].column(position);
        if self.parts.len() == 1 || rows.null_count() == rows.len() {
            return take(first, rows);
        }
        let null = (rows.null_count() > 0).then(|| new_null_array(first.data_type(), 1));
        let pieces = self.parts.iter().map(|part| part.column(position)).chain(&null);
        let place = |row: Option<u32>| {
            row.map_or((self.parts.len(), 0), |row| {
                let part = self.starts.partition_point(|&start| start <= row as usize) - 1;
                (part, row as usize - self.starts[part])
            })
        };
        interleave(
            &pieces.map(AsRef::as_ref).collect::<Vec<_>>(),
            &rows.iter().map(place).collect::<Vec<_>>(),
        )
    }
}

impl TableFile {
    /// Reads all rows of the columns at these positions.
    pub fn store(self, columns: &[usize]) -> Result<Store> {
        let input = self.input().clone();
        let mut parts = self.read(columns)?;
        let mut store = Filling::new(parts.empty(), &input);
        parts.try_for_each(|part| store.push(part?).map_err(|fault| fault.at(input.name())))?;
        store.finish().map_err(|fault| fault.at(input.name()))
    }
}

/// A [`Store`] that is being filled.
pub struct Filling {
    store: Store,
    /// `None` for parts that are in the caller's memory, and so take none.
    room: Option<usize>,
    spool: Spool,
    /// The parts past those in memory, without their columns, and where those are in the spool.
    spilled: Vec<(Part, Vec<Spilled>)>,
}

impl Filling {
    pub fn new(empty: Part, input: &Input) -> Self {
        let room = (!input.is_in_memory()).then(|| input.options().room());
        Self { store: empty.into(), room, spool: Spool::new(0), spilled: Vec::new() }
    }

    pub fn push(&mut self, mut part: Part) -> Result<(), Fault> {
        let store = &mut self.store;
        if part.rows() == 0 {
            return Ok(());
        }
        if store.starts == [0, 0] {
            (store.parts, store.starts) = (Vec::new(), vec![0]);
        }
        store.widest_row = store.widest_row.max(part.widest_row());
        let (end, bytes) = (store.starts[store.starts.len() - 1] + part.rows(), part.bytes());
        store.starts.push(end);
        if self.spilled.is_empty() && self.room.is_none_or(|room| store.memory + bytes <= room) {
            store.memory += if self.room.is_some() { bytes } else { 0 };
            store.parts.push(part);
            return Ok(());
        }
        // A slice may share far larger buffers.
        let all = UInt32Array::from_iter_values(0..part.rows() as u32);
        let spill = |column: ArrayRef| {
            Spilled::write(take(&column, &all).map_err(io::Error::other)?.to_data(), &mut self.spool)
        };
        let columns = std::mem::take(&mut part.columns).into_iter().map(spill).collect::<io::Result<_>>()?;
        self.spilled.push((part, columns));
        Ok(())
    }

    pub fn finish(mut self) -> Result<Store, Fault> {
        if self.spilled.is_empty() {
            return Ok(self.store);
        }
        let file = self.spool.into_buffer()?;
        self.store.has_spilled = true;
        for (mut part, columns) in self.spilled {
            part.columns = columns.into_iter().map(|column| make_array(column.read(&file))).collect();
            self.store.parts.push(part);
        }
        Ok(self.store)
    }
}

/// An array whose buffers are in a file.
struct Spilled {
    shape: ArrayDataBuilder,
    nulls: Option<Range<usize>>,
    buffers: Vec<Range<usize>>,
    children: Vec<Spilled>,
}

impl Spilled {
    fn write(data: ArrayData, spool: &mut Spool) -> io::Result<Self> {
        let children = data.child_data().iter().map(|child| Self::write(child.clone(), spool));
        let children = children.collect::<io::Result<_>>()?;
        let mut write = |buffer: &Buffer| -> io::Result<_> {
            spool.push(&[0; ALIGNMENT][..spool.len().next_multiple_of(ALIGNMENT) - spool.len()])?;
            spool.push(buffer)?;
            Ok(spool.len() - buffer.len()..spool.len())
        };
        // The bits start at the array's own offset when it is read.
        let bits = |nulls: &arrow_buffer::NullBuffer| {
            Buffer::from_iter(std::iter::repeat_n(false, data.offset()).chain(nulls.iter()))
        };
        Ok(Self {
            shape: ArrayData::builder(data.data_type().clone()).len(data.len()).offset(data.offset()),
            nulls: data.nulls().map(|nulls| write(&bits(nulls))).transpose()?,
            buffers: data.buffers().iter().map(&mut write).collect::<io::Result<_>>()?,
            children,
        })
    }

    fn read(self, file: &Buffer) -> ArrayData {
        let buffer = |bytes: Range<usize>| file.slice_with_length(bytes.start, bytes.len());
        let children = self.children.into_iter().map(|child| child.read(file)).collect();
        let shape = self.shape.null_bit_buffer(self.nulls.map(buffer)).child_data(children);
        // SAFETY: these are the bytes of a valid array. Checking them would bring the whole file into memory.
        unsafe { shape.buffers(self.buffers.into_iter().map(buffer).collect()).build_unchecked() }
    }
}
