//! The build rows behind each leader.

use foldhash::HashMap;
use rayon::prelude::*;

use super::lookup::{CHUNK, NONE, Repeat};
use super::sort::sort;
use crate::data::{Column, same};
use crate::runtime::{Progress, Result, host};

pub struct Members {
    /// Where each place's rows start in `rows`, and then the end. Only leaders have any. If `None`, each place has one.
    pub starts: Option<Vec<u32>>,
    /// Ascending for each leader. If `None`, places are rows.
    rows: Option<Vec<u32>>,
    /// For a leader whose hash other keys share: the leaders of those.
    rivals: HashMap<u32, Vec<u32>>,
    pub places: usize,
}

impl Members {
    /// `rows` has the row at each place, unless they are the same. `hashed` has the keys, if the codes are their hashes.
    pub fn new(
        places: usize,
        rows: Option<Vec<u32>>,
        mut repeats: Vec<Repeat>,
        hashed: Option<&[Column<'_>]>,
        progress: Progress<'_>,
    ) -> Result<Self> {
        let mut rivals = HashMap::default();
        if repeats.is_empty() {
            return Ok(Self { starts: None, rows, rivals, places });
        }
        let row = |place: u32| rows.as_ref().map_or(place, |rows| rows[place as usize]);
        let parts = |repeat: Repeat| ((repeat >> 32) as u32, repeat as u32);
        if let Some(keys) = hashed {
            let differs = |repeat: &&mut Repeat| {
                !progress.cancelled() && !same(keys, row(parts(**repeat).0), keys, row(parts(**repeat).1))
            };
            let collided: Vec<_> = repeats.par_iter_mut().with_min_len(CHUNK).filter(differs).collect();
            for repeat in collided {
                progress.check()?;
                let (leader, place) = parts(*repeat);
                let others: &mut Vec<u32> = rivals.entry(leader).or_default();
                let own = others.iter().copied().find(|&other| same(keys, row(other), keys, row(place)));
                others.extend(own.is_none().then_some(place));
                *repeat = u64::from(own.unwrap_or(place)) << 32 | u64::from(place);
            }
        }
        // The first row with a rival key leads its own.
        repeats.retain(|&repeat| parts(repeat).0 != parts(repeat).1);
        sort(&mut repeats, |&repeat| repeat, progress)?;
        let mut followers = vec![false; places];
        for repeats in repeats.chunks(CHUNK) {
            progress.check()?;
            repeats.iter().for_each(|&repeat| followers[parts(repeat).1 as usize] = true);
        }
        let (mut starts, mut listed, mut rest) = (host::roomy(places + 1), host::roomy(places), &repeats[..]);
        for (leader, follows) in (0..).zip(followers) {
            starts.push(listed.len() as u32);
            if follows {
                continue;
            }
            progress.check()?;
            let own = rest.iter().take_while(|&&repeat| parts(repeat).0 == leader).count();
            let own = rest.split_off(..own).unwrap_or_default();
            let (before, after) = own.split_at(own.partition_point(|&repeat| parts(repeat).1 < leader));
            listed.extend(before.iter().map(|&repeat| row(parts(repeat).1)));
            listed.push(row(leader));
            listed.extend(after.iter().map(|&repeat| row(parts(repeat).1)));
        }
        starts.push(places as u32);
        Ok(Self { starts: Some(starts), rows: Some(listed), rivals, places })
    }

    pub fn bytes(&self) -> u64 {
        [&self.starts, &self.rows].into_iter().flatten().map(|list| 4 * list.len() as u64).sum()
    }

    /// The leaders that no table holds, since another has their hash.
    pub fn rivals(&self) -> impl Iterator<Item = u32> {
        self.rivals.values().flatten().copied()
    }

    /// Whether each leader is its one row.
    pub fn are_leaders(&self) -> bool {
        self.rows.is_none()
    }

    #[inline]
    pub fn size(&self, leader: u32) -> usize {
        self.starts
            .as_ref()
            .map_or(1, |starts| (starts[leader as usize + 1] - starts[leader as usize]) as usize)
    }

    #[inline]
    pub fn of<'s>(&'s self, leader: &'s u32) -> &'s [u32] {
        let start = self.starts.as_ref().map_or(*leader, |starts| starts[*leader as usize]) as usize;
        self.rows
            .as_ref()
            .map_or(std::slice::from_ref(leader), |rows| &rows[start..start + self.size(*leader)])
    }

    /// Among the leaders with the hash of this one, that whose first row passes `is_equal`, or [`NONE`].
    #[inline]
    pub fn verify(&self, leader: u32, is_equal: impl Fn(u32) -> bool) -> u32 {
        if is_equal(self.of(&leader)[0]) {
            return leader;
        }
        self.rivals
            .get(&leader)
            .into_iter()
            .flatten()
            .copied()
            .find(|other| is_equal(self.of(other)[0]))
            .unwrap_or(NONE)
    }
}
