//! Turns the panic of a decoder, which trusted a damaged file, into an error.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use super::reader::damaged;
use crate::error::Fault;

thread_local! {
    static DECODING: Cell<bool> = const { Cell::new(false) };
}

/// Threads for a decoder's own parallel work, whose panics reach [`catch`] as quietly as the caller's.
#[cfg(feature = "las")]
pub fn pool(threads: Option<usize>) -> std::io::Result<rayon::ThreadPool> {
    let builder = rayon::ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0));
    builder.start_handler(|_| DECODING.set(true)).build().map_err(std::io::Error::other)
}

/// After an error, whatever `decode` has changed must not be used again.
pub fn catch<T>(decode: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !DECODING.get() {
                report(panic);
            }
        }));
    });
    let before = DECODING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(decode));
    DECODING.set(before);
    outcome.unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let reason = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("the decoder gave up");
        Err(damaged("file's", reason.lines().next().unwrap_or_default()))
    })
}
