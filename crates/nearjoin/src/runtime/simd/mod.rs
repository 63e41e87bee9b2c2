//! Vectors of 16 lanes, and the choice of instruction set at run time.
//!
//! Kernels are written once over [`Lanes`]. `fearless_simd` supplies AVX2, NEON and the portable level (`portable.rs`).
//! Its AVX-512 level starts at Ice Lake, which would leave out Skylake and Cascade Lake servers, so that one is in
//! `avx512.rs`.

#[cfg(target_arch = "x86_64")]
mod avx512;
mod portable;

use bytemuck::{Pod, Zeroable};

use portable::PortableLanes;

#[cfg(target_arch = "x86_64")]
use avx512::Avx512;

/// Rows in a tile.
pub const TILE: usize = 16;
/// A byte can count its bits in so many words.
pub const TALLIED_WORDS: usize = 31;
/// The set bits of each number below 16.
#[cfg(target_arch = "x86_64")]
const BITS_IN: [u8; 16] = [0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4];

/// One value for each row of a tile.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(64))]
pub struct Line<T = f32>(pub [T; TILE]);

// SAFETY: it is an array of numbers that fills its alignment, and so has no padding.
unsafe impl Zeroable for Line {}
// SAFETY: as for `Zeroable`.
unsafe impl Pod for Line {}

/// An instruction set. Having a value of it proves that the CPU supports it. Masks have a bit for each lane.
pub trait Lanes: Copy + Send + Sync {
    type Floats: Copy;
    type Ints: Copy;
    /// Whether 16 vectors of sums fit in registers with room to spare.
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
    fn max(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn add(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    fn abs(self, values: Self::Floats) -> Self::Floats;
    fn at_most(self, values: Self::Floats, limit: Self::Floats) -> u32;

    fn load_ints(self, values: &[u32; TILE]) -> Self::Ints;
    fn store_ints(self, values: Self::Ints) -> [u32; TILE];
    fn splat_int(self, value: u32) -> Self::Ints;
    fn add_ints(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn sub_ints(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn and(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    /// The larger of each lane, as signed numbers.
    fn max_ints(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    /// Adds to each lane the dot product of the two signed 16-bit halves of `a` and of `b`.
    fn add_dots(self, sums: Self::Ints, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    /// Adds to each lane the dot product of four bytes of `a` and of `b`. Those of `b` are signed, and those of `a` have 128 added.
    /// That is in the product unless the lanes [`drop_bias`](Self::drop_bias). No byte is larger than [`Level::most_byte`].
    fn add_quads(self, sums: Self::Ints, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    #[inline(always)]
    fn drop_bias(self) -> bool {
        false
    }
    /// Whether `add_dots` takes a multiplier that is scarcer than adders, and then an adder too.
    #[inline(always)]
    fn multiplies_slowly(self) -> bool {
        false
    }
    /// Adds the 16-bit halves of each lane apart.
    fn add_halves(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn xor(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    /// The low and the high half of each byte, if the lanes count the bits of only such halves. Otherwise `None`.
    fn nibbles(self, words: Self::Ints) -> Option<[Self::Ints; 2]>;
    /// Adds the set bits of each lane to a tally, which has room for [`TALLIED_WORDS`].
    fn tally_bits(self, tally: Self::Ints, bits: Self::Ints) -> Self::Ints;
    /// The number in each lane of a tally.
    fn tallied(self, tally: Self::Ints) -> Self::Ints;
    fn not_negative(self, values: Self::Ints) -> u32;
    fn reverse(self, values: Self::Ints) -> Self::Ints;
    /// The smaller and the larger value of each lane, as signed numbers.
    fn order(self, a: Self::Ints, b: Self::Ints) -> [Self::Ints; 2];
    /// Orders each lane with the one that differs in the bits `FLIP`. The lane that has bit `HALF` gets the larger.
    fn exchange<const HALF: usize, const FLIP: usize>(self, values: Self::Ints) -> Self::Ints;
    /// The lanes above `limit`, as signed numbers.
    fn above(self, values: &[u32; TILE], limit: i32) -> u32;
    fn equal(self, values: &[u32; TILE], value: u32) -> u32;
    /// Shifts a bit into each lane of `marks`: whether `a` is above `b` there, as signed numbers.
    fn push_above(self, marks: Self::Ints, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    /// In each half of the lanes: swaps the squares of `SIDE` lanes by `SIDE` bits that lie off the diagonal of twice that side.
    fn swap_squares<const SIDE: usize>(self, bits: Self::Ints) -> Self::Ints;

    /// Exchanges lane numbers with bit numbers, in the lanes' low halves and in their high halves.
    #[inline(always)]
    fn transpose(self, bits: Self::Ints) -> Self::Ints {
        self.swap_squares::<1>(self.swap_squares::<2>(self.swap_squares::<4>(self.swap_squares::<8>(bits))))
    }

    /// Moves the lanes in `mask` to the front. The rest of `target` is arbitrary.
    fn compress(self, values: &[u32; TILE], mask: u32, target: &mut [u32; TILE]);
}

/// Work that is compiled for each instruction set. `run`, and all that it calls in a hot loop, must be
/// `#[inline(always)]`, and must not use vectors inside closures.
pub trait Kernel {
    type Output;
    /// Whether it uses dot products, and so is worth compiling again for their instructions.
    #[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), allow(dead_code))]
    const DOTS: bool = false;
    /// The same for counting bits.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    const COUNTS: bool = false;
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

/// For each lane: its bits that [`Lanes::swap_squares`] leaves in place.
pub const fn on_diagonal(side: usize) -> [u32; TILE] {
    let (mut masks, mut lane, low) = ([0; TILE], 0, u32::MAX / ((1 << side) + 1));
    while lane < TILE {
        masks[lane] = if lane & side == 0 { low } else { !low };
        lane += 1;
    }
    masks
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
    Vnni(Avx512<true>),
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512<false>),
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2),
    #[cfg(target_arch = "aarch64")]
    NeonDots(fearless_simd::Neon),
    #[cfg(target_arch = "aarch64")]
    Neon(fearless_simd::Neon),
    Portable,
}

impl Level {
    /// The levels of this CPU, best first.
    pub fn supported() -> impl Iterator<Item = Self> {
        [
            #[cfg(target_arch = "x86_64")]
            Avx512::detect().map(Self::Vnni),
            #[cfg(target_arch = "x86_64")]
            Avx512::detect().map(Self::Avx512),
            #[cfg(target_arch = "x86_64")]
            fearless_simd::Level::new().as_avx2().map(Self::Avx2),
            #[cfg(target_arch = "aarch64")]
            fearless_simd::Level::new()
                .as_neon()
                .filter(|_| std::arch::is_aarch64_feature_detected!("dotprod"))
                .map(Self::NeonDots),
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
            Self::Vnni(_) => "avx512vnni",
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Self::NeonDots(_) => "neondot",
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => "neon",
            Self::Portable => "portable",
        }
    }

    /// The largest size of a byte in [`Lanes::add_quads`]. Without VNNI, x86 adds two products in 16 bits.
    pub fn most_byte(self) -> u8 {
        if matches!(self.name(), "avx512" | "avx2") { 79 } else { 127 }
    }

    pub fn run<K: Kernel>(self, kernel: K) -> K::Output {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Vnni(lanes) => {
                if const { K::DOTS } {
                    lanes.enter(kernel)
                } else if const { K::COUNTS } {
                    match lanes.counting() {
                        Some(lanes) => lanes.enter(kernel),
                        None => lanes.plain().enter(kernel),
                    }
                } else {
                    lanes.plain().enter(kernel)
                }
            }
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(lanes) => lanes.enter(kernel),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(simd) => PortableLanes::<_>(simd).enter(kernel),
            #[cfg(target_arch = "aarch64")]
            Self::NeonDots(simd) if const { K::DOTS } => PortableLanes::<_, true>(simd).enter(kernel),
            #[cfg(target_arch = "aarch64")]
            Self::NeonDots(simd) | Self::Neon(simd) => PortableLanes::<_>(simd).enter(kernel),
            // Every such CPU has SSE2, whose code is several times as short as the scalar one, and compiles as much sooner.
            #[cfg(target_arch = "x86_64")]
            Self::Portable => {
                PortableLanes::<_>(fearless_simd::Level::new().as_sse2().expect("x86-64 has SSE2"))
                    .enter(kernel)
            }
            #[cfg(not(target_arch = "x86_64"))]
            Self::Portable => PortableLanes::<_>(fearless_simd::Fallback::new()).enter(kernel),
        }
    }
}
