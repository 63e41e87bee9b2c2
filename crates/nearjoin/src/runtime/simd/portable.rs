//! [`Lanes`] for the levels of `fearless_simd`.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i16x32, i32x16};

use super::{Kernel, Lanes, Line, TILE, lane_bits, on_diagonal};

/// `SDOT` says that the CPU has NEON's dot products.
#[derive(Clone, Copy)]
pub struct PortableLanes<S, const SDOT: bool = false>(pub S);

/// Defines methods that are always inlined, with `simd` as the level.
macro_rules! inlined {
    ($simd:ident; $(fn $name:ident($($argument:ident: $type:ty),*) -> $output:ty $body:block)*) => {$(
        #[inline(always)]
        fn $name(self, $($argument: $type),*) -> $output {
            #[allow(unused_variables)]
            let $simd = self.0;
            $body
        }
    )*};
}

impl<S: Simd, const SDOT: bool> Lanes for PortableLanes<S, SDOT> {
    type Floats = f32x16<S>;
    type Ints = i32x16<S>;

    #[inline(never)]
    fn enter<K: Kernel>(self, kernel: K) -> K::Output {
        self.0.vectorize(
            #[inline(always)]
            || kernel.run(self),
        )
    }

    inlined! {
        simd;
        fn load(line: &Line) -> f32x16<S> { f32x16::load_array_ref(simd, &line.0) }
        fn store(values: f32x16<S>) -> Line { Line(values.to_array()) }
        fn splat(value: f32) -> f32x16<S> { f32x16::splat(simd, value) }
        fn add(a: f32x16<S>, b: f32x16<S>) -> f32x16<S> { a + b }
        fn sub(a: f32x16<S>, b: f32x16<S>) -> f32x16<S> { a - b }
        fn mul_add(a: f32x16<S>, b: f32x16<S>, c: f32x16<S>) -> f32x16<S> { a.mul_add(b, c) }
        fn min(a: f32x16<S>, b: f32x16<S>) -> f32x16<S> { a.min(b) }
        fn max(a: f32x16<S>, b: f32x16<S>) -> f32x16<S> { a.max(b) }
        fn abs(values: f32x16<S>) -> f32x16<S> { values.abs() }
        fn at_most(values: f32x16<S>, limit: f32x16<S>) -> u32 { values.simd_le(limit).to_bitmask() as u32 }

        fn load_ints(values: &[u32; TILE]) -> i32x16<S> { i32x16::load_array_ref(simd, bytemuck::cast_ref(values)) }
        fn store_ints(values: i32x16<S>) -> [u32; TILE] { bytemuck::cast(values.to_array()) }
        fn splat_int(value: u32) -> i32x16<S> { i32x16::splat(simd, value as i32) }
        fn add_ints(a: i32x16<S>, b: i32x16<S>) -> i32x16<S> { a + b }
        fn sub_ints(a: i32x16<S>, b: i32x16<S>) -> i32x16<S> { a - b }
        fn and(a: i32x16<S>, b: i32x16<S>) -> i32x16<S> { a & b }
        fn xor(a: i32x16<S>, b: i32x16<S>) -> i32x16<S> { a ^ b }
        fn max_ints(a: i32x16<S>, b: i32x16<S>) -> i32x16<S> { a.max(b) }
        fn not_negative(values: i32x16<S>) -> u32 { values.simd_lt(0).to_bitmask() as u32 ^ 0xffff }
        fn reverse(values: i32x16<S>) -> i32x16<S> { values.reverse() }
        fn order(a: i32x16<S>, b: i32x16<S>) -> [i32x16<S>; 2] { [a.min(b), a.max(b)] }
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn multiplies_slowly(self) -> bool {
        self.0.level().as_avx2().is_some()
    }

    #[inline(always)]
    fn add_halves(self, a: Self::Ints, b: Self::Ints) -> Self::Ints {
        (a.bitcast::<i16x32<S>>() + b.bitcast::<i16x32<S>>()).bitcast()
    }

    #[inline(always)]
    fn add_dots(self, sums: Self::Ints, a: Self::Ints, b: Self::Ints) -> Self::Ints {
        #[cfg(target_arch = "x86_64")]
        if self.0.level().as_avx2().is_some() {
            use std::arch::x86_64::{__m256i, _mm256_madd_epi16};
            let (a, b): ([__m256i; 2], [__m256i; 2]) =
                (bytemuck::cast(a.to_array()), bytemuck::cast(b.to_array()));
            // SAFETY: the level proves that the CPU has AVX2.
            let dots = unsafe { [_mm256_madd_epi16(a[0], b[0]), _mm256_madd_epi16(a[1], b[1])] };
            return sums + self.load_ints(&bytemuck::cast(dots));
        }
        sums + ((a << 16u32) >> 16u32) * ((b << 16u32) >> 16u32) + (a >> 16u32) * (b >> 16u32)
    }

    #[inline(always)]
    fn drop_bias(self) -> bool {
        SDOT
    }

    #[inline(always)]
    fn add_quads(self, sums: Self::Ints, a: Self::Ints, b: Self::Ints) -> Self::Ints {
        #[cfg(target_arch = "x86_64")]
        if self.0.level().as_avx2().is_some() {
            use std::arch::x86_64::{__m256i, _mm256_madd_epi16, _mm256_maddubs_epi16, _mm256_set1_epi16};
            let (a, b): ([__m256i; 2], [__m256i; 2]) =
                (bytemuck::cast(a.to_array()), bytemuck::cast(b.to_array()));
            // SAFETY: the level proves that the CPU has AVX2.
            let dots = unsafe {
                let ones = _mm256_set1_epi16(1);
                [
                    _mm256_madd_epi16(_mm256_maddubs_epi16(a[0], b[0]), ones),
                    _mm256_madd_epi16(_mm256_maddubs_epi16(a[1], b[1]), ones),
                ]
            };
            return sums + self.load_ints(&bytemuck::cast(dots));
        }
        #[cfg(target_arch = "aarch64")]
        if SDOT {
            let quarters = |values: Self::Ints| -> [std::arch::aarch64::int32x4_t; 4] {
                bytemuck::cast(values.to_array())
            };
            let (mut sums, a, b) = (quarters(sums), quarters(a ^ self.splat_int(0x8080_8080)), quarters(b));
            for ((sum, a), b) in sums.iter_mut().zip(a).zip(b) {
                // SAFETY: `SDOT` is set only where the instruction was detected, and it touches only these registers. Its
                // intrinsic is not stable.
                unsafe {
                    std::arch::asm!(".arch_extension dotprod", "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b",
                        inout(vreg) *sum, in(vreg) a, in(vreg) b, options(pure, nomem, nostack));
                }
            }
            return self.load_ints(&bytemuck::cast(sums));
        }
        let mut sums = sums;
        for shift in [0u32, 8, 16, 24] {
            sums += ((a >> shift) & 255) * ((b << (24 - shift)) >> 24u32);
        }
        sums
    }

    #[inline(always)]
    fn nibbles(self, _words: Self::Ints) -> Option<[Self::Ints; 2]> {
        #[cfg(target_arch = "x86_64")]
        if self.0.level().as_avx2().is_some() {
            return Some([_words & 0x0f0f_0f0f, (_words >> 4u32) & 0x0f0f_0f0f]);
        }
        None
    }

    #[inline(always)]
    fn tally_bits(self, tally: Self::Ints, bits: Self::Ints) -> Self::Ints {
        #[cfg(target_arch = "x86_64")]
        if self.0.level().as_avx2().is_some() {
            use std::arch::x86_64::{__m256i, _mm256_shuffle_epi8};
            let (table, bits): (__m256i, [__m256i; 2]) =
                (bytemuck::cast([super::BITS_IN; 2]), bytemuck::cast(bits.to_array()));
            // SAFETY: the level proves that the CPU has AVX2.
            let counts =
                unsafe { [_mm256_shuffle_epi8(table, bits[0]), _mm256_shuffle_epi8(table, bits[1])] };
            return tally + self.load_ints(&bytemuck::cast(counts));
        }
        // NEON has an instruction for this loop.
        let mut bytes: [u8; 4 * TILE] = bytemuck::cast(bits.to_array());
        for byte in &mut bytes {
            *byte = byte.count_ones() as u8;
        }
        tally + self.load_ints(&bytemuck::cast(bytes))
    }

    #[inline(always)]
    fn tallied(self, tally: Self::Ints) -> Self::Ints {
        #[cfg(target_arch = "x86_64")]
        if self.0.level().as_avx2().is_some() {
            return self.add_quads(self.splat_int(0), tally, self.splat_int(0x0101_0101));
        }
        let halves = (tally & 0x00ff_00ff) + ((tally >> 8u32) & 0x00ff_00ff);
        (halves & 0xffff) + (halves >> 16u32)
    }

    #[inline(always)]
    fn exchange<const HALF: usize, const FLIP: usize>(self, values: Self::Ints) -> Self::Ints {
        // With constant places, the compiler turns these into shuffles and blends.
        let own = values.to_array();
        let others = i32x16::load_array_ref(self.0, &std::array::from_fn(|lane| own[lane ^ FLIP]));
        let upper = i32x16::load_array_ref(self.0, &const { lane_bits(HALF) }).simd_gt(0);
        upper.select(values.max(others), values.min(others))
    }

    #[inline(always)]
    fn above(self, values: &[u32; TILE], limit: i32) -> u32 {
        self.load_ints(values).simd_gt(limit).to_bitmask() as u32
    }

    #[inline(always)]
    fn equal(self, values: &[u32; TILE], value: u32) -> u32 {
        self.load_ints(values).simd_eq(value as i32).to_bitmask() as u32
    }

    #[inline(always)]
    fn push_above(self, marks: Self::Ints, a: Self::Ints, b: Self::Ints) -> Self::Ints {
        marks + marks - a.simd_gt(b).select(self.splat_int(u32::MAX), self.splat_int(0))
    }

    #[inline(always)]
    fn swap_squares<const SIDE: usize>(self, bits: Self::Ints) -> Self::Ints {
        let (own, stays) = (bits.to_array(), self.load_ints(&const { on_diagonal(SIDE) }));
        let others = i32x16::load_array_ref(self.0, &std::array::from_fn(|lane| own[lane ^ SIDE]));
        let upper = i32x16::load_array_ref(self.0, &const { lane_bits(SIDE) }).simd_gt(0);
        let moved = upper.select(others >> SIDE as u32, others << SIDE as u32);
        moved ^ ((moved ^ bits) & stays)
    }

    #[inline(always)]
    fn compress(self, values: &[u32; TILE], mask: u32, target: &mut [u32; TILE]) {
        #[cfg(target_arch = "x86_64")]
        if self.0.level().as_avx2().is_some() {
            use std::arch::x86_64::{
                __m256i, _mm_cvtsi64_si128, _mm256_cvtepu8_epi32, _mm256_permutevar8x32_epi32,
            };
            let (halves, masks): ([__m256i; 2], _) =
                (bytemuck::cast(*values), [mask as u8, (mask >> 8) as u8]);
            for (half, start) in [0, masks[0].count_ones() as usize].into_iter().enumerate() {
                // SAFETY: the level proves that the CPU has AVX2.
                let packed: [u32; 8] = bytemuck::cast(unsafe {
                    let lanes = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(LANES_IN[usize::from(masks[half])]));
                    _mm256_permutevar8x32_epi32(halves[half], lanes)
                });
                target[start..start + 8].copy_from_slice(&packed);
            }
            return;
        }
        let mut filled = 0;
        for (lane, &value) in values.iter().enumerate() {
            target[filled % TILE] = value;
            filled += (mask >> lane & 1) as usize;
        }
    }
}

/// For each mask of 8 lanes: their numbers, a byte each, ascending.
#[cfg(target_arch = "x86_64")]
static LANES_IN: [i64; 256] = {
    let (mut table, mut mask) = ([0; 256], 1usize);
    while mask < 256 {
        table[mask] = table[mask & (mask - 1)] << 8 | mask.trailing_zeros() as i64;
        mask += 1;
    }
    table
};
