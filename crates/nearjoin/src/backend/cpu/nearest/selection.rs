//! The sink of a search for the nearest rows: offers a kernel's pairs to the shortlists.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use super::radii::RadiusBounds;
use super::shortlist::{Prune, Ranking, Shortlists};
use crate::backend::cpu::hits::Masks;
use crate::backend::cpu::scored::KeySink;
use crate::backend::cpu::screen::Screen;
use crate::backend::cpu::sink::{MOST_TILES, ProductSink, Sink, Square, TilePair};
use crate::runtime::{Kernel, Lanes, Line, TILE, lock, ones};

/// The shortlists of a tile, which any thread may add to.
#[derive(Default)]
pub struct Slot {
    /// A copy that needs no lock. Limits only fall, so a stale one is safe.
    limits: [AtomicI32; TILE],
    pub lists: Mutex<Shortlists>,
}

impl Slot {
    pub fn bytes(bounds: &RadiusBounds<'_>) -> u64 {
        (size_of::<Self>() + 2 * size_of::<u32>() * TILE * Shortlists::stride(bounds)) as u64
    }

    pub fn reset(&mut self, bounds: &RadiusBounds<'_>, block: Range<usize>, tile: &[Line]) {
        let mut lists = lock(&self.lists);
        lists.reset(bounds, block, tile);
        self.publish(&lists);
    }

    #[inline(always)]
    fn publish(&self, lists: &Shortlists) {
        self.limits.iter().zip(lists.limits).for_each(|(copy, limit)| copy.store(limit, Relaxed));
    }

    #[inline(always)]
    fn limits(&self) -> [i32; TILE] {
        std::array::from_fn(|lane| self.limits[lane].load(Relaxed))
    }
}

/// One block's view of the shortlists.
pub struct Selection<'a, 'r> {
    pub bounds: &'a RadiusBounds<'a>,
    /// One for each of the block's tiles.
    pub slots: &'a [Slot],
    /// In a mirrored join: the slots of all tiles, and the position from which right rows want the pairs too.
    mirror: Option<(&'a [Slot], usize)>,
    ranking: &'r mut Ranking,
    first: usize,
    limits: [[i32; TILE]; MOST_TILES],
    /// The largest limit of the first tile.
    largest: i32,
    /// How often limits have fallen.
    pub changes: u32,
}

impl<'a, 'r> Selection<'a, 'r> {
    pub fn new(
        bounds: &'a RadiusBounds<'a>,
        slots: &'a [Slot],
        mirror: Option<(&'a [Slot], usize)>,
        ranking: &'r mut Ranking,
    ) -> Self {
        let (first, limits) = (lock(&slots[0].lists).block.start, [[0; TILE]; MOST_TILES]);
        let mut selection = Self { bounds, slots, mirror, ranking, first, limits, largest: 0, changes: 0 };
        slots.iter().enumerate().for_each(|(place, slot)| selection.note(place, slot.limits()));
        selection
    }

    #[inline(always)]
    fn note(&mut self, place: usize, limits: [i32; TILE]) {
        self.limits[place] = limits;
        self.largest = self.limits[0].into_iter().fold(i32::MIN, i32::max);
        self.changes += 1;
    }

    /// Gives each row of the first tile a reference distance within which it has enough neighbours.
    pub fn seed(&mut self, distances: &[f64]) {
        let mut lists = lock(&self.slots[0].lists);
        for (lane, &distance) in distances.iter().enumerate() {
            lists.narrow(self.bounds, lane, self.bounds.radius_for(distance));
        }
        self.note(0, lists.limits);
    }

    /// The slot of a right tile, if its rows want the pairs too.
    #[inline(always)]
    fn mirrored(&self, tile: usize) -> Option<&'a Slot> {
        self.mirror.and_then(|(slots, from)| (tile * TILE >= from).then(|| &slots[tile]))
    }

    #[inline(always)]
    fn take<L: Lanes>(&mut self, lanes: L, pair: TilePair, keys: &Square) {
        let TilePair { block, right, inside } = pair;
        let place = (block.start - self.first) / TILE;
        let (mut masks, mut own_group) = ([0; TILE], None);
        let keys = match self.bounds.spans.masks(&block, right) {
            None => keys,
            Some(allowed) => &*own_group.insert(hide(keys, allowed)),
        };
        for lane in 0..TILE {
            masks[lane] = !lanes.above(&keys[lane], self.limits[place][lane]) & inside;
        }
        if self.bounds.skips_diagonal && block.start < right + TILE && right < block.end {
            for position in block.start.max(right)..block.end.min(right + TILE) {
                masks[position - block.start] &= !(1 << (position - right));
            }
        }
        let RadiusBounds { problem, left, right: others, .. } = *self.bounds;
        if problem.has_conditions() && lanes.above(&masks, 0) != 0 {
            lanes.enter(Screen {
                problem,
                tiles: [(left, block.start), (others, right)],
                masks: &mut masks,
                sums: None,
            });
        }
        let (slot, takers) = (&self.slots[place], lanes.above(&masks, 0));
        if takers != 0 {
            let (mut lists, mut due) = (lock(&slot.lists), 0);
            for lane in ones(takers) {
                due |= u32::from(lists.add(lanes, lane, &keys[lane], right, masks[lane])) << lane;
            }
            if due != 0 {
                self.prune(lanes, slot, &mut lists, due);
                self.note(place, lists.limits);
            }
        }

        let Some(slot) = self.mirrored(right / TILE) else { return };
        // A mirrored block that has right rows after it is whole tiles.
        let mut least = lanes.load_ints(&keys[0]);
        for row in &keys[1..] {
            least = lanes.order(least, lanes.load_ints(row))[0];
        }
        let (least, limits) = (lanes.store_ints(least), slot.limits());
        let within = std::array::from_fn(|lane| u32::from(least[lane] as i32 <= limits[lane]));
        let takers = lanes.above(&within, 0) & inside;
        if takers != 0 {
            let (mut lists, mut due) = (lock(&slot.lists), 0);
            for lane in ones(takers) {
                let column = std::array::from_fn(|row| keys[row][lane]);
                let mut mask = !lanes.above(&column, limits[lane]) & 0xffff;
                if problem.has_conditions() {
                    let mut masks = std::array::from_fn(|own| if own == lane { mask } else { 0 });
                    lanes.enter(Screen {
                        problem,
                        tiles: [(others, right), (left, block.start)],
                        masks: &mut masks,
                        sums: None,
                    });
                    mask = masks[lane];
                }
                due |= u32::from(lists.add(lanes, lane, &column, block.start, mask)) << lane;
            }
            if due != 0 {
                self.prune(lanes, slot, &mut lists, due);
            }
        }
    }

    #[inline(always)]
    fn prune<L: Lanes>(&mut self, lanes: L, slot: &Slot, lists: &mut Shortlists, due: u32) {
        lanes.enter(Prune { bounds: self.bounds, lists, ranking: self.ranking, due });
        slot.publish(lists);
    }
}

/// The same keys, with one that is beyond every limit for each pair that is not `allowed`.
#[inline(always)]
fn hide(keys: &Square, allowed: [u32; TILE]) -> Square {
    let mut keys = *keys;
    for (keys, allowed) in keys.iter_mut().zip(allowed) {
        for (lane, key) in keys.iter_mut().enumerate() {
            *key = if allowed & 1 << lane != 0 { *key } else { i32::MAX as u32 };
        }
    }
    keys
}

impl Sink for Selection<'_, '_> {
    #[inline(always)]
    fn largest_sum(&self, tile: usize) -> f32 {
        let theirs = self.mirrored(tile).map_or(0, |slot| slot.limits().into_iter().fold(0, i32::max));
        f32::from_bits(self.largest.max(theirs) as u32)
    }

    #[inline(always)]
    fn take_sums<L: Lanes>(&mut self, lanes: L, pair: TilePair, sums: &[L::Floats; TILE]) {
        let mut keys = [Line([0.0; TILE]); TILE];
        for lane in 0..TILE {
            keys[lane] = lanes.store(sums[lane]);
        }
        self.take(lanes, pair, bytemuck::cast_ref(&keys));
    }
}

impl KeySink for Selection<'_, '_> {
    fn left_limits(&self, place: usize) -> [i32; TILE] {
        self.limits[place]
    }

    fn right_limits(&self, tile: usize) -> Option<[i32; TILE]> {
        self.mirrored(tile).map(Slot::limits)
    }

    fn take_keys(&mut self, pair: TilePair, keys: &Square, _: Masks, _: Masks) {
        struct Take<'s, 'a, 'r>(&'s mut Selection<'a, 'r>, TilePair, &'s Square);
        impl Kernel for Take<'_, '_, '_> {
            type Output = ();

            #[inline(always)]
            fn run<L: Lanes>(self, lanes: L) {
                self.0.take(lanes, self.1, self.2);
            }
        }
        self.bounds.simd.run(Take(self, pair, keys));
    }
}

impl ProductSink for Selection<'_, '_> {
    const OWN_RADII: bool = true;

    #[inline(always)]
    fn left_h(&self, place: usize) -> [u32; TILE] {
        self.limits[place].map(|limit| limit.max(0) as u32)
    }

    #[inline(always)]
    fn right_h(&self, tile: usize) -> Option<[u32; TILE]> {
        self.mirrored(tile).map(|slot| slot.limits().map(|limit| limit.max(0) as u32))
    }

    #[inline(always)]
    fn take_products<L: Lanes>(&mut self, lanes: L, pair: TilePair, products: &Square, _: [&Line; 2]) {
        let mut keys = [Line([0.0; TILE]); TILE];
        for (keys, products) in keys.iter_mut().zip(products) {
            *keys = bytemuck::cast(
                lanes.store_ints(lanes.sub_ints(lanes.splat_int(0), lanes.load_ints(products))),
            );
        }
        self.take(lanes, pair, bytemuck::cast_ref(&keys));
    }
}
