//! The signals that would otherwise end the process with a partial file left behind.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use signal_hook::consts::{SIGINT, SIGTERM};

static HAS_LOST_PAGES: AtomicBool = AtomicBool::new(false);

/// From now on, a signal that asks to stop leaves its number in `flag`.
pub fn catch(flag: &Arc<AtomicUsize>) -> io::Result<()> {
    let catch =
        |signal| signal_hook::flag::register_usize(signal, Arc::clone(flag), signal as usize).map(drop);
    #[cfg(unix)]
    {
        // Under `nohup`, a hang-up must stay ignored.
        if !unix::is_ignored(libc::SIGHUP) {
            catch(libc::SIGHUP)?;
        }
        unix::catch_lost_pages();
    }
    catch(SIGINT)?;
    catch(SIGTERM)
}

/// Whether a thread has read past the end of a mapped file that was cut short. It waits for the process to be ended.
pub fn has_lost_pages() -> bool {
    HAS_LOST_PAGES.load(SeqCst)
}

#[cfg(unix)]
mod unix {
    use super::{HAS_LOST_PAGES, SeqCst};

    pub fn is_ignored(signal: libc::c_int) -> bool {
        // SAFETY: zeros are a valid action, and the call only fills it in.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action) == 0
                && action.sa_sigaction == libc::SIG_IGN
        }
    }

    pub fn catch_lost_pages() {
        extern "C" fn wait(_: libc::c_int) {
            HAS_LOST_PAGES.store(true, SeqCst);
            // Returning would repeat the read.
            loop {
                // SAFETY: it may be called in a signal's handler.
                unsafe { libc::pause() };
            }
        }
        // SAFETY: the handler only stores a flag and waits.
        unsafe { libc::signal(libc::SIGBUS, wait as extern "C" fn(libc::c_int) as libc::sighandler_t) };
    }
}
