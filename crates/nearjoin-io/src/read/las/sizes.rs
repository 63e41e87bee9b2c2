//! Checks the sizes that a LAS or LAZ file claims, since its libraries allocate them on trust.

use std::error::Error;
use std::io::{self, Read, Seek, SeekFrom};

use laz::laszip::ChunkTable;
use laz::{LazItemType, LazVlr};

/// The most that the points of one chunk may take.
const MOST_CHUNK_BYTES: u64 = 256 << 20;
/// An extended record begins with 2 spare bytes, 18 that name it, and 8 for its length.
const RECORD_HEAD_BYTES: usize = 60;
const SYSTEM_RECORD: &[u8] = b"LASF_Projection\0\x40\x08";

type Outcome = Result<(), Box<dyn Error>>;

fn require(holds: bool, problem: &str) -> Outcome {
    if holds { Ok(()) } else { Err(problem.into()) }
}

fn bytes_at<const N: usize>(file: &mut (impl Read + Seek), place: u64) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    file.seek(SeekFrom::Start(place))?;
    file.read_exact(&mut bytes).map(|()| bytes)
}

/// Checks the extended records, of which the library reads only the first, and gives any text of a reference system among them.
/// Leaves the file at its start.
pub fn check_records(file: &mut (impl Read + Seek)) -> Result<Option<Vec<u8>>, Box<dyn Error>> {
    let (header, length) = (las::raw::Header::read_from(&mut *file)?, file.seek(SeekFrom::End(0))?);
    let (mut place, count) =
        header.evlr.map_or((0, 0), |own| (own.start_of_first_evlr, own.number_of_evlrs.max(1)));
    let mut text = None;
    for _ in 0..count {
        let head: [u8; RECORD_HEAD_BYTES] = bytes_at(file, place)?;
        let claimed = u64::from_le_bytes(head[20..28].try_into()?);
        require(claimed < length, "a record is longer than the file")?;
        if head[2..20].eq_ignore_ascii_case(SYSTEM_RECORD) {
            file.by_ref().take(claimed).read_to_end(text.insert(Vec::new()))?;
        }
        place += RECORD_HEAD_BYTES as u64 + claimed;
    }
    Ok(file.rewind().map(|()| text)?)
}

/// Starts and leaves the file at its points.
pub fn check_chunks(file: &mut (impl Read + Seek), vlr: &LazVlr, point_bytes: usize, points: u64) -> Outcome {
    let (start, length) = (file.stream_position()?, file.seek(SeekFrom::End(0))?);
    require(vlr.items_size() == point_bytes as u64, "its points are not those of its header")?;
    // A writer that could not go back has put the table's place at the end.
    let place = match i64::from_le_bytes(bytes_at(file, start)?) {
        place if place > start as i64 => place as u64,
        _ => u64::from_le_bytes(bytes_at(file, length - 8)?),
    };
    let chunks = u32::from_le_bytes(bytes_at(file, place.saturating_add(4))?);
    require(u64::from(chunks) < length / 8, "it lists too many chunks")?;
    file.seek(SeekFrom::Start(start))?;
    let table = ChunkTable::read_from(&mut *file, vlr)?;
    let layers = vlr.items().iter().map(|item| match item.item_type() {
        LazItemType::Point14 => 9,
        LazItemType::RGBNIR14 => 2,
        LazItemType::RGB14 | LazItemType::WavePacket14 => 1,
        LazItemType::Byte14(_) => item.size().into(),
        _ => 0,
    });
    let (mut sizes, mut place, mut listed) = (vec![[0u8; 4]; layers.sum()], start + 8, 0);
    for chunk in table.as_ref().iter().filter(|chunk| chunk.byte_count > 0) {
        require(chunk.byte_count <= length - place, "a chunk is longer than the file")?;
        let is_small = chunk.point_count <= MOST_CHUNK_BYTES / point_bytes as u64;
        require(is_small, "a chunk's points are beyond the limit of 256 MiB")?;
        // A chunk in layers has its first point, its number of points, and then the size of each.
        file.seek(SeekFrom::Start(place + point_bytes as u64 + 4))?;
        file.read_exact(sizes.as_flattened_mut())?;
        let layered: u64 = sizes.iter().map(|&size| u64::from(u32::from_le_bytes(size))).sum();
        require(layered <= chunk.byte_count, "a layer is longer than its chunk")?;
        (place, listed) = (place + chunk.byte_count, listed + chunk.point_count);
    }
    require(listed >= points, "its chunks have too few points")?;
    Ok(file.seek(SeekFrom::Start(start)).map(drop)?)
}
