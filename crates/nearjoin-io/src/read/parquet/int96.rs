//! The 96-bit times of Spark, Hive and Impala: a Julian day, and nanoseconds within it.
//!
//! Arrow's 64 bits hold either the nanoseconds or the years outside 1677 to 2262, and the file has no statistics to
//! say which a column needs. So its values are read once beforehand.

use std::sync::Arc;

use arrow_schema::TimeUnit;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::Int96Type;
use parquet::errors::Result;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use super::file::SharedFile;

const JULIAN_DAY_OF_1970: i128 = 2_440_588;
const NANOSECONDS_PER_DAY: i128 = 86_400_000_000_000;
const BATCH_ROWS: usize = 8192;

/// A unit in which every time of a leaf is exact, and `preferred` if that is one.
pub fn unit(
    file: &SharedFile,
    metadata: &ParquetMetaData,
    leaf: usize,
    preferred: TimeUnit,
) -> Result<Option<TimeUnit>> {
    let (mut fits_micro, mut fits_nano) = (true, true);
    for group in metadata.row_groups() {
        let chunk = group.column(leaf);
        let pages =
            SerializedPageReader::new(Arc::new(file.clone()), chunk, group.num_rows() as usize, None)?;
        let mut reader = ColumnReaderImpl::<Int96Type>::new(chunk.column_descr_ptr(), Box::new(pages));
        loop {
            let (mut defined, mut repeated, mut times) = (Vec::new(), Vec::new(), Vec::new());
            let (_, _, levels) =
                reader.read_records(BATCH_ROWS, Some(&mut defined), Some(&mut repeated), &mut times)?;
            if levels == 0 {
                break;
            }
            for words in times.iter().map(|time| time.data()) {
                let within = i64::from(words[1]) << 32 | i64::from(words[0]);
                let time = (i128::from(words[2] as i32) - JULIAN_DAY_OF_1970) * NANOSECONDS_PER_DAY
                    + i128::from(within);
                fits_nano &= i64::try_from(time).is_ok();
                fits_micro &= within % 1000 == 0 && time.abs() <= 1000 * i128::from(i64::MAX);
            }
        }
    }
    Ok(match (fits_micro, fits_nano) {
        (true, true) => Some(preferred),
        (true, false) => Some(TimeUnit::Microsecond),
        (false, true) => Some(TimeUnit::Nanosecond),
        (false, false) => None,
    })
}
