//! Prefix sums and sorting on the card.

use std::ops::Range;

use crate::{Buffer, Program, Result, Shape, Stream};

const SCAN_CHUNK: usize = 4096;
const SORT_RUN: usize = 2048;

/// The program behind [`Stream::prefix_sums`] and [`Stream::sort`].
pub fn program() -> Program {
    let defines = vec![("SCAN_CHUNK", SCAN_CHUNK.to_string()), ("SORT_RUN", SORT_RUN.to_string())];
    Program { source: include_str!("primitives.cu"), headers: &[], defines }
}

impl Stream {
    /// The sum of the values before each place, and then the total.
    pub fn prefix_sums(&self, values: &Buffer<u32>) -> Result<Buffer<u64>> {
        let module = self.card().module(&program())?;
        let (count, chunks) = (values.len() as u64, values.len() / SCAN_CHUNK + 1);
        let shape = Shape::new(chunks, 256);
        let starts = self.allocate::<u64>(chunks)?;
        let sums = self.allocate(values.len() + 1)?;
        self.launch(module.kernel("sum_chunks")?, shape, &[values, &count, &starts])?;
        self.launch(module.kernel("scan_chunk_sums")?, Shape::covering(1), &[&starts, &(chunks as u64)])?;
        self.launch(module.kernel("scan_chunks")?, shape, &[values, &count, &starts, &sums])?;
        Ok(sums)
    }

    /// Sorts fewer than 2^32 keys and their values, stably. The keys have no set bit above `bits`, and their
    /// bits below it are ignored.
    pub fn sort(&self, keys: &mut Buffer<u64>, values: &mut Buffer<u32>, bits: Range<u32>) -> Result<()> {
        assert_eq!(keys.len(), values.len());
        let module = self.card().module(&program())?;
        let (count_digits, move_digits) = (module.kernel("count_digits")?, module.kernel("move_digits")?);
        let (count, runs) = (keys.len() as u64, keys.len().div_ceil(SORT_RUN));
        let shape = Shape::new(runs, 256);
        let counts = self.allocate::<u32>(runs * 256)?;
        let (mut moved_keys, mut moved_values) = (self.allocate(keys.len())?, self.allocate(keys.len())?);
        for shift in bits.step_by(8) {
            self.launch(count_digits, shape, &[keys, &count, &shift, &counts])?;
            let starts = self.prefix_sums(&counts)?;
            self.launch(
                move_digits,
                shape,
                &[keys, values, &count, &shift, &starts, &moved_keys, &moved_values],
            )?;
            std::mem::swap(keys, &mut moved_keys);
            std::mem::swap(values, &mut moved_values);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Allowance, Card};

    fn stream() -> Option<Stream> {
        match Card::open(0) {
            Ok(card) => return Some(Stream::new(&Allowance::unlimited(card)).unwrap()),
            Err(error) if std::env::var_os("NEARJOIN_REQUIRE_GPU").is_some_and(|value| value == "1") => {
                panic!("{error}")
            }
            Err(error) => eprintln!("skipped: {error}"),
        }
        None
    }

    fn fetch<T: bytemuck::Pod>(stream: &Stream, buffer: &Buffer<T>) -> Vec<T> {
        stream.fetch_into(buffer, Vec::new()).unwrap()
    }

    fn scrambled(count: usize) -> impl Iterator<Item = u64> {
        (0..count as u64).map(|i| i.wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }

    #[test]
    fn gpu_prefix_sums_pass_32_bits() {
        let Some(stream) = stream() else { return };
        for count in [0, 1, SCAN_CHUNK - 1, SCAN_CHUNK, 300 * SCAN_CHUNK + 5] {
            let values: Vec<u32> = scrambled(count).map(|x| (x >> 32) as u32).collect();
            let mut expected = vec![0];
            values.iter().for_each(|&value| expected.push(expected[expected.len() - 1] + u64::from(value)));
            let sums = stream.prefix_sums(&stream.upload(&values).unwrap()).unwrap();
            assert!(fetch(&stream, &sums) == expected, "{count} values");
        }
    }

    #[test]
    fn gpu_sort_is_stable() {
        let Some(stream) = stream() else { return };
        for (count, bits) in [(0, 8), (33, 64), (SORT_RUN, 3), (100_001, 13)] {
            let keys: Vec<u64> = scrambled(count).map(|x| x >> (64 - bits)).collect();
            let mut order: Vec<u32> = (0..count as u32).collect();
            let (mut on_card, mut values) = (stream.upload(&keys).unwrap(), stream.upload(&order).unwrap());
            stream.sort(&mut on_card, &mut values, 0..bits).unwrap();
            order.sort_by_key(|&i| keys[i as usize]);
            assert!(fetch(&stream, &values) == order, "{count} keys of {bits} bits");
            assert!(fetch(&stream, &on_card).is_sorted());
        }
    }
}
