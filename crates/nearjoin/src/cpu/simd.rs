//! Vectors of 16 lanes, and the choice of instruction set at run time.
//!
//! Kernels are written once over [`Lanes`]. `fearless_simd` supplies AVX2, NEON and the portable level. Its AVX-512
//! level starts at Ice Lake, which would leave out Skylake and Cascade Lake servers, so that one is in `avx512.rs`.

use bytemuck::{Pod, Zeroable};
use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16};

/// Rows in a tile.
pub const TILE: usize = 16;

/// One value for each row of a tile.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Line(pub [f32; TILE]);

/// An instruction set. Having a value of it proves that the CPU supports it. Masks have a bit for each lane.
pub trait Lanes: Copy + Send + Sync {
    type Floats: Copy;
    type Ints: Copy;
    /// Whether eight vectors of sums fit in registers with room to spare.
    const ROOMY: bool = false;

    /// Runs a kernel in a function that is compiled for this instruction set.
    fn enter<K: Kernel>(self, kernel: K) -> K::Output;

    fn load(self, line: &Line) -> Self::Floats;
    fn store(self, values: Self::Floats) -> Line;
    fn splat(self, value: f32) -> Self::Floats;
    fn sub(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    /// `a * b + c`, fused or not.
    fn mul_add(self, a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats;
    fn min(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn at_most(self, values: Self::Floats, limit: Self::Floats) -> u32;

    fn load_ints(self, values: &[u32; TILE]) -> Self::Ints;
    fn store_ints(self, values: Self::Ints) -> [u32; TILE];
    fn reverse(self, values: Self::Ints) -> Self::Ints;
    /// The smaller and the larger value of each lane. All values are below 2^31.
    fn order(self, a: Self::Ints, b: Self::Ints) -> [Self::Ints; 2];
    /// Orders each lane with the one that differs in the bits `FLIP`. The lane that has bit `HALF` gets the larger.
    fn exchange<const HALF: usize, const FLIP: usize>(self, values: Self::Ints) -> Self::Ints;
    /// The lanes above `limit`. All values are below 2^31.
    fn above(self, values: &[u32; TILE], limit: i32) -> u32;
    /// The lanes that have any of `bits` set.
    fn having(self, values: &[u32; TILE], bits: u32) -> u32;

    /// Moves the lanes in `mask` to the front. The rest of `target` is arbitrary.
    #[inline(always)]
    fn compress(self, values: &[u32; TILE], mask: u32, target: &mut [u32; TILE]) {
        let mut filled = 0;
        for (lane, &value) in values.iter().enumerate() {
            target[filled % TILE] = value;
            filled += (mask >> lane & 1) as usize;
        }
    }
}

/// Work that is compiled for each instruction set. `run`, and all that it calls in a hot loop, must be
/// `#[inline(always)]`, and must not use vectors inside closures.
pub trait Kernel {
    type Output;
    fn run<L: Lanes>(self, lanes: L) -> Self::Output;
}

/// Each lane's number, masked by `bits`.
pub const fn lane_bits(bits: usize) -> [i32; TILE] {
    let (mut numbers, mut lane) = ([0; TILE], 0);
    while lane < TILE {
        numbers[lane] = (lane & bits) as i32;
        lane += 1;
    }
    numbers
}

/// Starts fetching memory that is about to be used.
#[inline(always)]
pub fn prefetch<T>(_address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has this instruction, and it accepts any address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_address.cast());
    }
}

/// The lanes of a mask, ascending.
#[inline(always)]
pub fn ones(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % TILE);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

#[derive(Clone, Copy, Debug)]
pub enum Level {
    #[cfg(target_arch = "x86_64")]
    Avx512(super::avx512::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2),
    #[cfg(target_arch = "aarch64")]
    Neon(fearless_simd::Neon),
    Portable,
}

impl Level {
    /// The levels of this CPU, best first.
    pub fn supported() -> impl Iterator<Item = Self> {
        [
            #[cfg(target_arch = "x86_64")]
            super::avx512::Avx512::detect().map(Self::Avx512),
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::new().as_avx2().map(Self::Avx2),
            #[cfg(target_arch = "aarch64")]
            fearless_simd::Level::new().as_neon().map(Self::Neon),
            Some(Self::Portable),
        ]
        .into_iter()
        .flatten()
    }

    pub fn best() -> Self {
        Self::supported().next().unwrap_or(Self::Portable)
    }

    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => "neon",
            Self::Portable => "portable",
        }
    }

    pub fn run<K: Kernel>(self, kernel: K) -> K::Output {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(lanes) => lanes.enter(kernel),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(simd) => Library(simd).enter(kernel),
            #[cfg(target_arch = "aarch64")]
            Self::Neon(simd) => Library(simd).enter(kernel),
            Self::Portable => Library(fearless_simd::Fallback::new()).enter(kernel),
        }
    }
}

/// A level of `fearless_simd`.
#[derive(Clone, Copy)]
struct Library<S>(S);

impl<S: Simd> Lanes for Library<S> {
    type Floats = f32x16<S>;
    type Ints = i32x16<S>;

    #[inline(never)]
    fn enter<K: Kernel>(self, kernel: K) -> K::Output {
        self.0.vectorize(
            #[inline(always)]
            || kernel.run(self),
        )
    }

    #[inline(always)]
    fn load(self, line: &Line) -> Self::Floats {
        f32x16::load_array_ref(self.0, &line.0)
    }

    #[inline(always)]
    fn store(self, values: Self::Floats) -> Line {
        Line(values.to_array())
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Self::Floats {
        f32x16::splat(self.0, value)
    }

    #[inline(always)]
    fn sub(self, a: Self::Floats, b: Self::Floats) -> Self::Floats {
        a - b
    }

    #[inline(always)]
    fn mul_add(self, a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats {
        a.mul_add(b, c)
    }

    #[inline(always)]
    fn min(self, a: Self::Floats, b: Self::Floats) -> Self::Floats {
        a.min(b)
    }

    #[inline(always)]
    fn at_most(self, values: Self::Floats, limit: Self::Floats) -> u32 {
        values.simd_le(limit).to_bitmask() as u32
    }

    #[inline(always)]
    fn load_ints(self, values: &[u32; TILE]) -> Self::Ints {
        i32x16::load_array_ref(self.0, bytemuck::cast_ref(values))
    }

    #[inline(always)]
    fn store_ints(self, values: Self::Ints) -> [u32; TILE] {
        bytemuck::cast(values.to_array())
    }

    #[inline(always)]
    fn reverse(self, values: Self::Ints) -> Self::Ints {
        values.reverse()
    }

    #[inline(always)]
    fn order(self, a: Self::Ints, b: Self::Ints) -> [Self::Ints; 2] {
        [a.min(b), a.max(b)]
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
    fn having(self, values: &[u32; TILE], bits: u32) -> u32 {
        (self.load_ints(values) & bits as i32).simd_gt(0).to_bitmask() as u32
    }
}
