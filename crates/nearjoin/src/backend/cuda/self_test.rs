//! Checks that a card's tensor cores keep within the error that the matrix bound allows them.
//! NVIDIA does not specify their rounding, so no card is trusted before it has passed.

use std::sync::Mutex;

use half::f16;
use nearjoin_cuda::{Allowance, Result, Shape, Stream};
use rayon::prelude::*;

use super::programs;
use crate::runtime::{Pool, lock};
use crate::space::TENSOR_ERROR;

const LEFT_ROWS: usize = 64;
const RIGHT_ROWS: usize = 128;

/// Whether the card passes with these instructions. It is tested once in each process.
pub fn passes(allowance: &Allowance, pool: &Pool, wgmma: bool) -> Result<bool> {
    static VERDICTS: Mutex<Vec<((usize, bool), bool)>> = Mutex::new(Vec::new());
    let key = (std::ptr::from_ref(allowance.card()).addr(), wgmma);
    if let Some(&(_, verdict)) = lock(&VERDICTS).iter().find(|known| known.0 == key) {
        return Ok(verdict);
    }
    let verdict = pool.run(|| worst_error(&Stream::new(allowance)?, wgmma))? <= 1.0;
    lock(&VERDICTS).push((key, verdict));
    Ok(verdict)
}

/// The worst error seen, as a share of the error allowed. Every left row meets every right row.
fn worst_error(stream: &Stream, wgmma: bool) -> Result<f64> {
    let kernel = stream.card().module(&programs::self_test(wgmma))?.kernel("self_test")?;
    let mut worst = 0.0f64;
    for (used, depth) in [(16, 64), (64, 64), (512, 512)] {
        let (left, right) = (hard_rows(LEFT_ROWS, used, 1), hard_rows(RIGHT_ROWS, used, 2));
        let (a, b) = (stream.upload(&grouped(&left, depth))?, stream.upload(&grouped(&right, depth))?);
        let on_card = stream.allocate::<f32>(LEFT_ROWS * RIGHT_ROWS)?;
        stream.launch(kernel, Shape::new(1, 128), &[&a, &b, &(depth as u32 / 64), &on_card])?;
        let share = |(pair, &product): (usize, &f32)| {
            let terms = left[pair / RIGHT_ROWS].iter().zip(&right[pair % RIGHT_ROWS]).map(|(x, y)| x * y);
            let (exact, size) = terms.fold((0.0, 0.0), |(sum, size), term| (sum + term, size + term.abs()));
            let share = (f64::from(product) - exact).abs() / (used as f64 * TENSOR_ERROR * size);
            if share.is_nan() { f64::INFINITY } else { share }
        };
        worst = stream
            .fetch_into(&on_card, Vec::new())?
            .par_iter()
            .enumerate()
            .map(share)
            .reduce(|| worst, f64::max);
    }
    Ok(worst)
}

/// Normal FP16 values: exponents far apart, or one large term first or last and the rest just under its last bit.
fn hard_rows(rows: usize, columns: usize, seed: u64) -> Vec<Vec<f64>> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut value = |row: usize, column: usize| match row % 4 {
        0 => (1.0 + random.f64()) * 2f64.powi(random.i32(-7..7)) * if random.bool() { 1.0 } else { -1.0 },
        1 => (1.0 + random.f64()) * 2f64.powi(random.i32(-14..14)),
        2 if column == 0 => 1.0,
        3 if column == columns - 1 => 1.0,
        _ => [1.0, 1.414, 1.999][row / 4 % 3] * 2f64.powi((row / 12 % 4) as i32 - 14),
    };
    (0..rows)
        .map(|row| (0..columns).map(|column| f16::from_f64(value(row, column)).into()).collect())
        .collect()
}

/// The rows in groups of 8 columns, padded with zeros to `depth` columns.
fn grouped(rows: &[Vec<f64>], depth: usize) -> Vec<[f16; 8]> {
    let group = |at: usize| {
        let (row, first) = (&rows[at % rows.len()], at / rows.len() * 8);
        std::array::from_fn(|column| row.get(first + column).map_or(f16::ZERO, |&value| f16::from_f64(value)))
    };
    (0..rows.len() * depth / 8).map(group).collect()
}

#[cfg(test)]
mod tests {
    use nearjoin_cuda::Card;

    use super::*;

    #[test]
    fn gpu_tensor_cores_round_but_keep_within_the_bound() {
        if let Err(error) = nearjoin_cuda::cards().and(nearjoin_cuda::Compiler::get()) {
            return crate::runtime::testing::skip("NEARJOIN_REQUIRE_GPU", error);
        }
        let card = Card::open(0).unwrap();
        for wgmma in [(80..=u32::MAX, false), (90..=90, true)] {
            if wgmma.0.contains(&card.info.capability) {
                let worst = worst_error(&Stream::new(&Allowance::unlimited(card)).unwrap(), wgmma.1).unwrap();
                eprintln!("wgmma {}: {worst:.3} of the bound", wgmma.1);
                assert!(worst > 0.01 && worst <= 1.0, "{worst}");
            }
        }
    }
}
