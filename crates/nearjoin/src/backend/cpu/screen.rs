//! Tests the pairs of two tiles against a join's conditions.

use super::hits::Masks;
use super::layout::Layout;
use crate::data::Test;
use crate::runtime::{Kernel, Lanes, Line, TILE, ones};
use crate::space::{Norm, Problem, Slopes};

/// Clears from `masks` the pairs that fail one.
pub struct Screen<'a> {
    pub problem: &'a Problem<'a>,
    /// Each side, and its first position.
    pub tiles: [(&'a Layout, usize); 2],
    pub masks: &'a mut Masks,
    /// The direct kernel's for each left lane, and what they say of radii, if they are at hand.
    pub sums: Option<(&'a [Line; TILE], Slopes)>,
}

impl Kernel for Screen<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) {
        let Self { problem, tiles: [(left, start), (right, first)], masks, sums } = self;
        for (place, operand) in problem.left.operands.iter().enumerate() {
            let (own, others) = (left.operand_from(place, start), right.operand_from(place, first));
            // Each test gets a loop of its own.
            match operand.test {
                Test::Differ => compare(lanes, Test::Differ, [own, others], masks),
                Test::Integers(width) => compare(lanes, Test::Integers(width), [own, others], masks),
                Test::Floats(width) => compare(lanes, Test::Floats(width), [own, others], masks),
                Test::Radii => {
                    let norm = problem.geometry.norm;
                    let sure = sums.map_or(
                        [0; TILE],
                        #[inline(always)]
                        |sums| settle_radii(lanes, norm, [own, others], sums, masks),
                    );
                    let unsure = std::array::from_fn(|lane| masks[lane] & !sure[lane]);
                    for lane in ones(lanes.above(&unsure, 0)) {
                        let rows = (left.rows_from(start)[lane], right.rows_from(first));
                        let (distances, _) = problem.reference().of_lanes(rows.0, rows.1, unsure[lane]);
                        for (other, distance) in ones(unsure[lane]).zip(distances) {
                            masks[lane] &=
                                !(u32::from(!Test::Radii.holds([own[lane], others[other]], distance))
                                    << other);
                        }
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn compare<L: Lanes>(lanes: L, test: Test, [own, others]: [&[u64; TILE]; 2], masks: &mut Masks) {
    for lane in ones(lanes.above(masks, 0)) {
        let mut flags = [0; TILE];
        for (flag, &other) in flags.iter_mut().zip(others) {
            *flag = u32::from(test.holds([own[lane], other], 0.0));
        }
        masks[lane] &= lanes.above(&flags, 0);
    }
}

/// Clears the pairs that are surely beyond their radii, and returns those that are surely within.
#[inline(always)]
fn settle_radii<L: Lanes>(
    lanes: L,
    norm: Norm,
    [own, others]: [&[u64; TILE]; 2],
    (sums, slopes): (&[Line; TILE], Slopes),
    masks: &mut Masks,
) -> Masks {
    let mut lines = [[Line([0.0; TILE]); 2]; 2];
    for (lines, [gain, blur]) in lines.iter_mut().zip([slopes.outer, slopes.inner]) {
        for lane in 0..TILE {
            lines[0].0[lane] = (f64::from_bits(own[lane]) * gain + blur) as f32;
            lines[1].0[lane] = (f64::from_bits(others[lane]) * gain) as f32;
        }
    }
    let (zero, most, mut sure) = (lanes.splat(0.0), lanes.splat(slopes.sure), [0; TILE]);
    let [outer, inner] = [lanes.load(&lines[0][1]), lanes.load(&lines[1][1])];
    for lane in ones(lanes.above(masks, 0)) {
        let (sums, mut outer, mut inner) = (
            lanes.load(&sums[lane]),
            lanes.add(outer, lanes.splat(lines[0][0].0[lane])),
            lanes.add(inner, lanes.splat(lines[1][0].0[lane])),
        );
        let has_room = !lanes.at_most(inner, zero);
        if norm == Norm::Squares {
            (outer, inner) = (lanes.mul_add(outer, outer, zero), lanes.mul_add(inner, inner, zero));
        }
        masks[lane] &= lanes.at_most(sums, outer);
        sure[lane] = has_room & lanes.at_most(sums, lanes.min(inner, most));
    }
    sure
}
