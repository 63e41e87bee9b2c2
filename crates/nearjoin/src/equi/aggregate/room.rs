//! The memory of the groups.

use std::ops::{Deref, DerefMut};

use crate::runtime::{Error, Result, rounded};

/// Refuses groups that take more bytes than they may.
pub fn check_room(bytes: u64, room: u64) -> Result<()> {
    if bytes <= room {
        return Ok(());
    }
    Err(Error::Device(format!(
        "the groups do not fit in the {}B of memory that is left for them; group by fewer distinct values, or raise \
         the limit on memory",
        rounded(room as f64)
    )))
}

/// A collection of small allocations. Freeing millions takes seconds, which a cancelled join must not wait for, so a large
/// one is freed on another thread.
#[derive(Default)]
pub struct Litter<T: Default + Send + 'static>(pub T)
where
    for<'a> &'a T: IntoIterator;

impl<T: Default + Send + 'static> Drop for Litter<T>
where
    for<'a> &'a T: IntoIterator,
{
    fn drop(&mut self) {
        if (&self.0).into_iter().size_hint().0 > 1 << 17 {
            let litter = std::mem::take(&mut self.0);
            // Without a thread, it is freed here.
            drop(std::thread::Builder::new().spawn(move || drop(litter)));
        }
    }
}

impl<T: Default + Send + 'static> Deref for Litter<T>
where
    for<'a> &'a T: IntoIterator,
{
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Default + Send + 'static> DerefMut for Litter<T>
where
    for<'a> &'a T: IntoIterator,
{
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}
