//! A build side whose table would outgrow the card.
//!
//! Its codes are dealt into parts by their hashes, and stay on the host. For each slice of probe codes, each part's table
//! is built in turn and meets those that hash to it. A code is in one part only, so the slice keeps its order. Slices are
//! as long as the build side, which at most doubles what crosses the link.

use nearjoin_cuda::Allowance;
use rayon::prelude::*;

use super::{CardTable, SLICE_ROWS, TILE};
use crate::equi::encode::{Code, share};
use crate::equi::lookup::{CHUNK, Found, Leaders, Lookup, NONE, Repeat, Traits};
use crate::runtime::{Context, Result};

/// Some codes, and where each came from.
#[derive(Clone)]
struct Part<C> {
    codes: Vec<C>,
    places: Vec<u32>,
}

pub struct Passes<C> {
    card: Allowance,
    /// Only the leaders.
    parts: Vec<Part<C>>,
    mask: u64,
    /// The most codes on the card at a time, of either side.
    most: usize,
}

fn slices<C: Code>(codes: &[C], count: usize) -> Vec<Part<C>> {
    let empty = || vec![Part { codes: Vec::new(), places: Vec::new() }; count];
    let size = codes.len().div_ceil(rayon::current_num_threads()).max(CHUNK);
    let dealt: Vec<_> = codes
        .par_chunks(size)
        .enumerate()
        .map(|(chunk, codes)| {
            let mut parts = empty();
            for (place, &code) in ((chunk * size) as u32..).zip(codes) {
                // Hashed twice, so that a part's codes still spread over its whole table.
                let part = &mut parts[share(code.hash().hash(), count)];
                part.codes.push(code);
                part.places.push(place);
            }
            parts
        })
        .collect();
    let whole = |part: usize| Part {
        codes: dealt.iter().flat_map(|parts| &parts[part].codes).copied().collect(),
        places: dealt.iter().flat_map(|parts| &parts[part].places).copied().collect(),
    };
    (0..count).into_par_iter().map(whole).collect()
}

impl<C: Code> Passes<C> {
    pub fn build(
        card: &Allowance,
        codes: &[C],
        mask: u64,
        most: usize,
        context: Context<'_>,
    ) -> Result<(Self, Vec<Repeat>)> {
        let mut parts = context.stage("prepare", || slices(codes, codes.len().div_ceil(most)));
        let mut all = Vec::new();
        for part in &mut parts {
            // One crowded key can overfill a part, so it goes in piece by piece, each beside the leaders so far.
            let Part { codes, places } =
                std::mem::replace(part, Part { codes: Vec::new(), places: Vec::new() });
            for (codes, places) in codes.chunks(most).zip(places.chunks(most)) {
                part.codes.extend_from_slice(codes);
                part.places.extend_from_slice(places);
                let (_, repeats) = CardTable::build(card, &part.codes, mask, context)?;
                part.drop_repeats(&repeats, &mut all);
            }
        }
        // A leader may have lost its place to one of a later piece.
        let mut heirs = vec![NONE; if all.is_empty() { 0 } else { codes.len() }];
        for repeat in all.iter_mut().rev() {
            let (leader, place) = ((*repeat >> 32) as u32, *repeat as u32);
            heirs[place as usize] =
                if heirs[leader as usize] == NONE { leader } else { heirs[leader as usize] };
            *repeat = u64::from(heirs[place as usize]) << 32 | u64::from(place);
        }
        Ok((Self { card: card.clone(), parts, mask, most }, all))
    }
}

impl<C: Code> Part<C> {
    /// Keeps only the leaders, and appends the repeats to `all` in terms of the build side's places.
    fn drop_repeats(&mut self, repeats: &[Repeat], all: &mut Vec<Repeat>) {
        let place = |at: u64| u64::from(self.places[at as u32 as usize]);
        all.extend(repeats.iter().map(|&repeat| place(repeat >> 32) << 32 | place(repeat)));
        repeats.iter().for_each(|&repeat| self.places[repeat as u32 as usize] = NONE);
        let mut places = self.places.iter();
        self.codes.retain(|_| places.next() != Some(&NONE));
        self.places.retain(|&place| place != NONE);
    }
}

impl<C: Code> Lookup<C> for Passes<C> {
    fn traits(&self) -> Traits {
        let rows = self.parts.iter().map(|part| part.codes.len()).sum::<usize>().max(SLICE_ROWS[0]);
        Traits { slice_rows: [rows; 2], lanes: 1, tallies: false }
    }

    fn probe(&self, codes: &[C], first: u32, context: Context<'_>) -> Result<Box<dyn Found + '_>> {
        let (mut leaders, step) = (vec![NONE; codes.len()], (self.most / 4).clamp(TILE, SLICE_ROWS[0]));
        let dealt = context.stage("prepare", || slices(codes, self.parts.len()));
        for (part, probes) in self.parts.iter().zip(dealt).filter(|(_, probes)| !probes.codes.is_empty()) {
            let (table, _) = CardTable::build(&self.card, &part.codes, self.mask, context)?;
            for (codes, places) in probes.codes.chunks(step).zip(probes.places.chunks(step)) {
                context.progress.check()?;
                let found = table.probe(codes, 0, context)?.into_leaders(context)?;
                for (&place, leader) in places.iter().zip(found).filter(|(_, leader)| *leader != NONE) {
                    leaders[place as usize] = part.places[leader as usize];
                }
            }
        }
        let matches = leaders.chunks(CHUNK).map(Leaders::count).collect();
        Ok(Box::new(Leaders { first, leaders, matches }))
    }
}
