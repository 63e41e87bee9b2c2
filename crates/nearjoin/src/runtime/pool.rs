//! The host's threads.

use std::mem::transmute;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::error::{Error, Result};
use super::limits;

/// An exclusive loan of a thread pool, so that a short join never waits behind a long one.
///
/// Rayon's global pool would hang in a forked child, where its threads do not exist. These pools are kept
/// between joins with the id of the process that made them.
pub struct Pool(Option<Arc<ThreadPool>>);

impl Pool {
    /// No thread but the one that calls.
    pub const CALLER: Self = Self(None);

    pub fn new(threads: usize) -> Result<Self> {
        const KEPT: usize = 8;
        static POOLS: Mutex<Vec<(u32, Arc<ThreadPool>)>> = Mutex::new(Vec::new());
        let process = std::process::id();
        // Never wait: a fork may have copied the lock while another thread held it.
        let mut pools = POOLS.try_lock().ok();
        if let Some(pools) = &mut pools {
            pools.extract_if(.., |(owner, _)| *owner != process).for_each(std::mem::forget);
            let mut idle = pools.iter().map(|(_, pool)| pool).filter(|pool| Arc::strong_count(pool) == 1);
            if let Some(pool) = idle.find(|pool| pool.current_num_threads() == threads) {
                return Ok(Self(Some(pool.clone())));
            }
        }
        limits::spare_address_space(threads);
        let builder = ThreadPoolBuilder::new().num_threads(threads).thread_name(|i| format!("nearjoin-{i}"));
        let refused =
            |error| Error::Device(format!("could not start {threads} threads: {error}; ask for fewer"));
        let pool = Arc::new(builder.build().map_err(refused)?);
        if let Some(pools) = &mut pools {
            pools.insert(0, (process, pool.clone()));
            pools.truncate(KEPT);
        }
        Ok(Self(Some(pool)))
    }

    pub fn threads(&self) -> usize {
        self.0.as_deref().map_or(1, ThreadPool::current_num_threads)
    }

    /// Runs `work`, and the parallel iterators in it, on this pool.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let (mut work, mut outcome) = (Some(work), None);
        self.enter(&mut || outcome = work.take().map(|work| work()));
        outcome.expect("the work has run")
    }

    /// Not generic, since rayon's part would be compiled anew for every caller.
    fn enter(&self, work: &mut (dyn FnMut() + Send)) {
        match &self.0 {
            Some(pool) => pool.install(work),
            None if rayon::current_thread_index().is_some() => work(),
            None => run_as_pool(work),
        }
    }
}

/// Makes this thread a pool of one while `work` runs, which keeps parallel iterators off the global pool. Rayon's own
/// `use_current_thread` would keep the caller's thread for good.
fn run_as_pool(work: &mut (dyn FnMut() + Send)) {
    let (mut worker, mut outcome) = (None, None);
    let builder = ThreadPoolBuilder::new().num_threads(1).spawn_handler(|thread| {
        worker = Some(thread);
        Ok(())
    });
    let (pool, worker) = builder.build().ok().zip(worker).expect("a pool that starts no thread cannot fail");
    let job: Box<dyn FnOnce() + Send + '_> =
        Box::new(|| outcome = Some(catch_unwind(AssertUnwindSafe(work))));
    // SAFETY: only `worker` can run the job, and it returns once the pool is dropped and the job is done.
    pool.spawn(unsafe { transmute::<Box<dyn FnOnce() + Send + '_>, Box<dyn FnOnce() + Send>>(job) });
    drop(pool);
    worker.run();
    outcome.expect("the job has run").unwrap_or_else(|panic| resume_unwind(panic))
}
