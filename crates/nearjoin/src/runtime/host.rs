//! The host's cores, and the arrays that they share and fill.

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rayon::prelude::*;

/// Locks a mutex whose data stays valid when a holder panics.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The cores that this process may use.
pub fn cores() -> usize {
    // A child that was forked while another thread filled a `OnceLock` would wait for it for ever.
    static CORES: AtomicUsize = AtomicUsize::new(0);
    if CORES.load(Relaxed) == 0 {
        CORES.store(std::thread::available_parallelism().map_or(1, usize::from), Relaxed);
    }
    CORES.load(Relaxed)
}

/// Makes room for `capacity` elements in all, on huge pages, which fill about twice as fast.
/// Returns whether the system granted it.
#[must_use]
pub fn reserve<T>(values: &mut Vec<T>, capacity: usize) -> bool {
    let granted = values.try_reserve_exact(capacity.saturating_sub(values.len())).is_ok();
    advise_huge_pages(values);
    granted
}

fn advise_huge_pages<T>(_values: &Vec<T>) {
    #[cfg(target_os = "linux")]
    if _values.capacity() * size_of::<T>() >= 4 << 20 {
        // SAFETY: the advice changes no content. It covers whole pages, so that the allocator's mapping stays
        // in one piece and can grow without a copy.
        unsafe {
            let before = _values.as_ptr().addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let start = _values.as_ptr().cast::<libc::c_void>().wrapping_byte_sub(before);
            libc::madvise(
                start.cast_mut(),
                before + _values.capacity() * size_of::<T>(),
                libc::MADV_HUGEPAGE,
            );
        }
    }
}

/// Touches the pages under some values, in parallel, until `stop` is set.
pub fn fault_in<T: bytemuck::Zeroable + Send>(values: &mut [MaybeUninit<T>], stop: &AtomicBool) {
    let (page, chunk) = (4096 / size_of::<T>(), (8 << 20) / size_of::<T>());
    values.par_chunks_mut(chunk).try_for_each(|chunk| {
        chunk.iter_mut().step_by(page).for_each(|slot| *slot = MaybeUninit::new(T::zeroed()));
        (!stop.load(Relaxed)).then_some(())
    });
}

/// An empty vector with room for `capacity` elements on huge pages.
pub fn roomy<T>(capacity: usize) -> Vec<T> {
    let values = Vec::with_capacity(capacity);
    advise_huge_pages(&values);
    values
}

/// Zeros on huge pages. Large ones come untouched from the system, so the threads that write them fault them in.
pub fn zeros<T: bytemuck::Zeroable>(len: usize) -> Vec<T> {
    let values = bytemuck::zeroed_vec(len);
    advise_huge_pages(&values);
    values
}

/// Some lists one after another, copied in parallel.
pub fn concat<T: Copy + Send + Sync>(lists: &[impl AsRef<[T]> + Sync]) -> Vec<T> {
    let len = lists.iter().map(|list| list.as_ref().len()).sum();
    let mut all = roomy(len);
    let mut rest = &mut all.spare_capacity_mut()[..len];
    let targets = Vec::from_iter(lists.iter().map(|list| rest.split_off_mut(..list.as_ref().len())));
    let each = targets.into_par_iter().zip(lists).with_min_len((lists.len() << 15) / len.max(1));
    each.for_each(|(target, list)| {
        let target = target.expect("there is room for all");
        target.iter_mut().zip(list.as_ref()).for_each(|(slot, &value)| *slot = MaybeUninit::new(value))
    });
    // SAFETY: the lists have filled them.
    unsafe { all.set_len(len) };
    all
}

/// Values that are each made from their place, in parallel. They may be numbers that threads share.
pub fn atomics<T, A: From<T> + Send>(len: usize, value: impl Fn(usize) -> T + Sync) -> Vec<A> {
    let mut values = roomy(len);
    values.par_extend((0..len).into_par_iter().with_min_len(1 << 16).map(|place| value(place).into()));
    values
}

/// An array that `fill` makes in parallel, given the number of each chunk and its zeros. It is empty if told to `stop`.
///
/// [`zeros`] of a few megabytes would be cleared by one thread, which takes longer than several take to fill them.
pub fn in_chunks<T: bytemuck::Pod + Send>(
    len: usize,
    chunk: usize,
    stop: impl Fn() -> bool + Sync,
    fill: impl Fn(usize, &mut [T]) + Sync,
) -> Vec<T> {
    let mut values = roomy(len);
    let chunks = values.spare_capacity_mut()[..len]
        .par_chunks_mut(chunk.max(1))
        .with_min_len(4096 / chunk.max(1))
        .enumerate();
    let done = chunks.try_for_each(|(number, chunk)| {
        (!stop()).then(|| {
            chunk.fill(MaybeUninit::new(T::zeroed()));
            // SAFETY: they were just written.
            fill(number, unsafe { filled(chunk) })
        })
    });
    // SAFETY: no chunk was left out.
    done.inspect(|()| unsafe { values.set_len(len) });
    values
}

/// # Safety
/// All the values must have been written.
#[inline(always)]
pub unsafe fn filled<T>(values: &mut [MaybeUninit<T>]) -> &mut [T] {
    // SAFETY: the two have one layout.
    unsafe { std::slice::from_raw_parts_mut(values.as_mut_ptr().cast(), values.len()) }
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

/// The same for memory that is about to be written, and that other cores may have.
#[inline(always)]
pub fn prefetch_to_write<T>(_address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a CPU that lacks this instruction takes it for none, and it accepts any address.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _address, options(nostack, preserves_flags, readonly));
    }
}

/// An array that several threads fill at scattered places.
pub struct Scattered<'a, T> {
    start: *mut MaybeUninit<T>,
    len: usize,
    _borrow: std::marker::PhantomData<&'a mut [T]>,
}

// SAFETY: `part` makes its callers keep their ranges apart.
unsafe impl<T: Send> Sync for Scattered<'_, T> {}

impl<'a, T> Scattered<'a, T> {
    pub fn new(values: &'a mut [MaybeUninit<T>]) -> Self {
        Self { start: values.as_mut_ptr(), len: values.len(), _borrow: std::marker::PhantomData }
    }

    /// The same over values that exist already.
    pub fn over(values: &'a mut [T]) -> Self
    where
        T: Copy,
    {
        Self { start: values.as_mut_ptr().cast(), len: values.len(), _borrow: std::marker::PhantomData }
    }

    pub fn address(&self, place: usize) -> *const T {
        self.start.wrapping_add(place).cast()
    }

    /// # Safety
    /// No other part that overlaps this one may be alive, and only initialised values may be written.
    #[allow(clippy::mut_from_ref)]
    pub unsafe fn part(&self, start: usize, len: usize) -> &mut [MaybeUninit<T>] {
        assert!(start <= self.len && len <= self.len - start);
        // SAFETY: in bounds, and exclusive by the caller's promise.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(start), len) }
    }
}
