//! How much memory this process may still take: what the machine has free, within its control groups and its `ulimit`.

mod cgroup;

use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// The address space that is kept for what no budget counts: the stacks of threads that are yet to start, and the allocator's slack.
#[cfg(target_os = "linux")]
const UNCOUNTED: u64 = 48 << 20;

/// The bytes of memory that this process could still take.
pub fn available_memory() -> u64 {
    physical_memory().min(address_space())
}

fn physical_memory() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    // macOS takes its compressed pages off what is available, which can leave nothing.
    let figures = [system.available_memory(), system.total_memory().saturating_sub(system.used_memory())];
    let free = figures.into_iter().find(|&bytes| bytes > 0).unwrap_or(u64::MAX);
    free.min(cgroup::room(Path::new("/")).unwrap_or(u64::MAX))
}

/// The bytes that could still be mapped under `ulimit -v` and `ulimit -d`. Beyond them an allocation fails, whatever is free.
pub fn address_space() -> u64 {
    #[cfg(target_os = "linux")]
    {
        let limit = |resource| {
            let mut limit = libc::rlimit64 { rlim_cur: libc::RLIM64_INFINITY, rlim_max: 0 };
            // SAFETY: the pointer is to a live local.
            unsafe { libc::getrlimit64(resource, &mut limit) };
            limit.rlim_cur
        };
        let limits = [libc::RLIMIT_AS, libc::RLIMIT_DATA].map(limit);
        if limits != [libc::RLIM64_INFINITY; 2] {
            let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
            let used = ["VmSize:", "VmData:"].map(|key| cgroup::field(&status, key).unwrap_or(0) << 10);
            let room = |kind: usize| limits[kind].saturating_sub(used[kind]);
            let room = room(0).min(room(1));
            return room - UNCOUNTED.min(room / 2);
        }
    }
    u64::MAX
}

/// Under a limit on the address space, keeps glibc from setting 64 MB of it aside for each new thread. This lasts for the life of the
/// process.
pub fn spare_address_space(_threads: usize) {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if address_space() / 512 < (_threads as u64) << 20 {
        // SAFETY: this only tunes the allocator, which locks itself meanwhile.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
    }
}

/// [`available_memory`], roughly.
pub fn recently_available_memory() -> u64 {
    recent_physical_memory().min(address_space())
}

fn recent_physical_memory() -> u64 {
    // Reading that would be much of a small join's time, so a reading serves for a second, unless the unused memory moves.
    static LAST: Mutex<Option<(Instant, u64, u64)>> = Mutex::new(None);
    // Never wait: a fork may have copied the lock while another thread held it.
    let (Ok(mut last), Some(unused)) = (LAST.try_lock(), unused_memory()) else {
        return physical_memory();
    };
    last.take_if(|&mut (when, then, available)| {
        when.elapsed() > Duration::from_secs(1) || then.abs_diff(unused) > available / 64
    });
    last.get_or_insert_with(|| (Instant::now(), unused, physical_memory())).2
}

/// The bytes that not even the system's caches use, where that is quick to find out.
fn unused_memory() -> Option<u64> {
    #[cfg(target_os = "linux")]
    // SAFETY: the structure has only numbers, and the pointer is to a live local.
    unsafe {
        let mut system: libc::sysinfo = std::mem::zeroed();
        (libc::sysinfo(&mut system) == 0).then(|| system.freeram as u64 * u64::from(system.mem_unit))
    }
    #[cfg(not(target_os = "linux"))]
    None
}

/// Makes sure that no thread keeps more than about so many freed bytes from the system. Left alone, glibc lets each keep up
/// to 64 MB. This lasts for the life of the process.
pub fn limit_freed_memory(_bytes: u64) {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
        static LIMIT: AtomicU64 = AtomicU64::new(8 << 20);
        let bytes = _bytes.max(128 << 10);
        if bytes < LIMIT.fetch_min(bytes, Relaxed) {
            // SAFETY: these only tune the allocator, which locks itself meanwhile.
            unsafe {
                libc::mallopt(libc::M_MMAP_THRESHOLD, bytes as i32);
                libc::mallopt(libc::M_TRIM_THRESHOLD, bytes as i32);
            }
        }
    }
}
