//! [`Lanes`] for AVX-512 as Skylake has it, or with one of two later instructions: for dot products, VNNI, or for counting bits, VPOPCNTDQ.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::{BITS_IN, Kernel, Lanes, Line, TILE, lane_bits, on_diagonal};

#[derive(Clone, Copy, Debug)]
pub struct Avx512<const VNNI: bool, const POPCNT: bool = false>(());

impl<const VNNI: bool> Avx512<VNNI> {
    pub fn plain(self) -> Avx512<false> {
        Avx512(())
    }

    pub fn counting(self) -> Option<Avx512<false, true>> {
        is_x86_feature_detected!("avx512vpopcntdq").then_some(Avx512(()))
    }

    pub fn detect() -> Option<Self> {
        let supported = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("popcnt")
            && (!VNNI || is_x86_feature_detected!("avx512vnni"));
        supported.then_some(Self(()))
    }
}

/// Defines methods whose bodies are AVX-512 intrinsics on values in registers.
macro_rules! intrinsics {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $output:ty $body:block)*) => {$(
        #[inline(always)]
        fn $name(self, $($argument: $type),*) -> $output {
            // SAFETY: `self` exists only where `detect` found the instructions.
            unsafe { $body }
        }
    )*};
}

impl<const VNNI: bool, const POPCNT: bool> Lanes for Avx512<VNNI, POPCNT> {
    type Floats = __m512;
    type Ints = __m512i;
    const ROOMY: bool = true;

    fn enter<K: Kernel>(self, kernel: K) -> K::Output {
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,bmi1,bmi2,popcnt")]
        #[inline(never)]
        fn plain<L: Lanes, K: Kernel>(lanes: L, kernel: K) -> K::Output {
            kernel.run(lanes)
        }
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,bmi1,bmi2,popcnt,avx512vnni")]
        #[inline(never)]
        fn vnni<L: Lanes, K: Kernel>(lanes: L, kernel: K) -> K::Output {
            kernel.run(lanes)
        }
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,bmi1,bmi2,popcnt,avx512vpopcntdq")]
        #[inline(never)]
        fn popcnt<L: Lanes, K: Kernel>(lanes: L, kernel: K) -> K::Output {
            kernel.run(lanes)
        }
        // SAFETY: `self` exists only where `detect` and `counting` found these features.
        unsafe {
            if VNNI {
                vnni(self, kernel)
            } else if POPCNT {
                popcnt(self, kernel)
            } else {
                plain(self, kernel)
            }
        }
    }

    #[inline(always)]
    fn load(self, line: &Line) -> __m512 {
        cast(*line)
    }

    #[inline(always)]
    fn store(self, values: __m512) -> Line {
        cast(values)
    }

    #[inline(always)]
    fn load_ints(self, values: &[u32; TILE]) -> __m512i {
        cast(*values)
    }

    #[inline(always)]
    fn store_ints(self, values: __m512i) -> [u32; TILE] {
        cast(values)
    }

    #[inline(always)]
    fn exchange<const HALF: usize, const FLIP: usize>(self, values: __m512i) -> __m512i {
        // SAFETY: `self` exists only where `detect` found the instructions.
        unsafe {
            let places = _mm512_xor_si512(cast(const { lane_bits(15) }), _mm512_set1_epi32(FLIP as i32));
            let others = _mm512_permutexvar_epi32(places, values);
            let least = _mm512_min_epi32(values, others);
            // The larger of two is what is left when the smaller is removed; logic has more ports than `max` has.
            let upper = (0xffff - 0xffff / ((1u32 << HALF) + 1)) as u16;
            _mm512_mask_ternarylogic_epi32::<0x96>(least, upper, values, others)
        }
    }

    #[inline(always)]
    fn swap_squares<const SIDE: usize>(self, bits: __m512i) -> __m512i {
        // SAFETY: `self` exists only where `detect` found the instructions.
        unsafe {
            let places = _mm512_xor_si512(cast(const { lane_bits(15) }), _mm512_set1_epi32(SIDE as i32));
            let turns = _mm512_sub_epi32(
                _mm512_set1_epi32(SIDE as i32),
                _mm512_slli_epi32::<1>(cast(const { lane_bits(SIDE) })),
            );
            let others = _mm512_rolv_epi32(_mm512_permutexvar_epi32(places, bits), turns);
            _mm512_ternarylogic_epi32::<0xca>(cast(const { on_diagonal(SIDE) }), bits, others)
        }
    }

    intrinsics! {
        fn reverse(values: __m512i) -> __m512i {
            _mm512_permutexvar_epi32(_mm512_xor_si512(cast(lane_bits(15)), _mm512_set1_epi32(15)), values)
        }
        fn order(a: __m512i, b: __m512i) -> [__m512i; 2] {
            let least = _mm512_min_epi32(a, b);
            [least, _mm512_ternarylogic_epi32::<0x96>(least, a, b)]
        }
        fn splat(value: f32) -> __m512 { _mm512_set1_ps(value) }
        fn sub(a: __m512, b: __m512) -> __m512 { _mm512_sub_ps(a, b) }
        fn mul_add(a: __m512, b: __m512, c: __m512) -> __m512 { _mm512_fmadd_ps(a, b, c) }
        fn min(a: __m512, b: __m512) -> __m512 { _mm512_min_ps(a, b) }
        fn max(a: __m512, b: __m512) -> __m512 { _mm512_max_ps(a, b) }
        fn add(a: __m512, b: __m512) -> __m512 { _mm512_add_ps(a, b) }
        fn abs(values: __m512) -> __m512 { _mm512_abs_ps(values) }
        fn splat_int(value: u32) -> __m512i { _mm512_set1_epi32(value as i32) }
        fn add_ints(a: __m512i, b: __m512i) -> __m512i { _mm512_add_epi32(a, b) }
        fn sub_ints(a: __m512i, b: __m512i) -> __m512i { _mm512_sub_epi32(a, b) }
        fn and(a: __m512i, b: __m512i) -> __m512i { _mm512_and_si512(a, b) }
        fn max_ints(a: __m512i, b: __m512i) -> __m512i { _mm512_max_epi32(a, b) }
        fn add_halves(a: __m512i, b: __m512i) -> __m512i { _mm512_add_epi16(a, b) }
        fn add_dots(sums: __m512i, a: __m512i, b: __m512i) -> __m512i {
            if VNNI { _mm512_dpwssd_epi32(sums, a, b) } else { _mm512_add_epi32(sums, _mm512_madd_epi16(a, b)) }
        }
        fn add_quads(sums: __m512i, a: __m512i, b: __m512i) -> __m512i {
            if VNNI {
                _mm512_dpbusd_epi32(sums, a, b)
            } else {
                _mm512_add_epi32(sums, _mm512_madd_epi16(_mm512_maddubs_epi16(a, b), _mm512_set1_epi16(1)))
            }
        }
        fn xor(a: __m512i, b: __m512i) -> __m512i { _mm512_xor_si512(a, b) }
        fn nibbles(words: __m512i) -> Option<[__m512i; 2]> {
            let (low, high) = (_mm512_set1_epi8(15), _mm512_srli_epi32::<4>(words));
            if POPCNT { None } else { Some([_mm512_and_si512(words, low), _mm512_and_si512(high, low)]) }
        }
        fn tally_bits(tally: __m512i, bits: __m512i) -> __m512i {
            _mm512_add_epi32(tally, if POPCNT { _mm512_popcnt_epi32(bits) } else { _mm512_shuffle_epi8(cast([BITS_IN; 4]), bits) })
        }
        fn tallied(tally: __m512i) -> __m512i {
            if POPCNT { tally } else { _mm512_madd_epi16(_mm512_maddubs_epi16(tally, _mm512_set1_epi8(1)), _mm512_set1_epi16(1)) }
        }
        fn not_negative(values: __m512i) -> u32 { (!_mm512_movepi32_mask(values)).into() }
        fn at_most(values: __m512, limit: __m512) -> u32 { _mm512_cmp_ps_mask::<_CMP_LE_OQ>(values, limit).into() }
        fn above(values: &[u32; TILE], limit: i32) -> u32 {
            _mm512_cmpgt_epi32_mask(cast(*values), _mm512_set1_epi32(limit)).into()
        }
        fn equal(values: &[u32; TILE], value: u32) -> u32 {
            _mm512_cmpeq_epi32_mask(cast(*values), _mm512_set1_epi32(value as i32)).into()
        }
        fn push_above(marks: __m512i, a: __m512i, b: __m512i) -> __m512i {
            let shifted = _mm512_add_epi32(marks, marks);
            _mm512_mask_or_epi32(shifted, _mm512_cmpgt_epi32_mask(a, b), shifted, _mm512_set1_epi32(1))
        }
        fn compress(values: &[u32; TILE], mask: u32, target: &mut [u32; TILE]) -> () {
            *target = cast(_mm512_mask_compress_epi32(cast(*values), mask as u16, cast(*values)));
        }
    }
}
