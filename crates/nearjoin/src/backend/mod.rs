//! The devices. A [`Backend`] says what it has and can do, and builds an index; a [`Worker`] searches one.

mod call;
mod cpu;
mod cuda;
mod quota;
mod rates;
mod slice;
mod worker;

use std::sync::Arc;

use crate::data::{Edge, Neighbour, Round};
use crate::index::Method;
use crate::runtime::{Context, Result};
use crate::space::{Filter, Problem};
pub use call::{Backends, Call};
pub use cuda::{Accelerator, DeviceEdges, DeviceLists, TableView, address, programs};
pub use quota::Quota;
pub use rates::{KernelRates, Rates, Scan};
pub use slice::{Lists, Slice, Slices};
pub use worker::{ByPlace, Connected, Output, Size, Stop, Task, Worker};

/// One device, or one worker's share of it, for the length of a call.
pub trait Backend: Send + Sync {
    /// As the report has it: `cpu`, `gpu0`, and for a second worker on that card `gpu0.1`.
    fn name(&self) -> &str;

    /// Whether it works in the host's memory, and on the host's threads.
    fn is_host(&self) -> bool;

    fn rates(&self, context: Context<'_>) -> Rates;

    /// How many times longer it should take than its rates say.
    fn slowness(&self, _context: Context<'_>) -> f64 {
        1.0
    }

    /// Whether it exists. This does not start it.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// The bytes that it may still allocate. This starts it, if need be.
    fn available(&self, context: Context<'_>) -> Result<u64>;

    /// Gives back the memory that it keeps for reuse.
    fn release(&self) {}

    /// Whether it can run the matrix kernel with this filter.
    fn can_multiply(&self, _filter: Filter, _context: Context<'_>) -> Result<bool> {
        Ok(true)
    }

    /// The bytes of its memory that an indexed row takes.
    fn row_bytes(&self, problem: &Problem<'_>, method: &Method) -> u64;

    /// Makes some host memory quicker for it to read, for as long as the guard lives.
    fn pin<'a>(&self, _bytes: &'a [u8]) -> Option<Box<dyn Send + Sync + 'a>> {
        None
    }

    /// Indexes the right rows of a problem, and starts a worker on it.
    fn build<'a>(&self, problem: Problem<'a>, method: Method, context: Context<'a>) -> Result<Built<'a>>;

    /// Indexes the rows of a self-join for the edges between components, if it has such an index that suits them.
    fn bridges<'a>(
        &self,
        _problem: Problem<'a>,
        _context: Context<'a>,
    ) -> Result<Option<Box<dyn Bridges + 'a>>> {
        Ok(None)
    }

    /// Indexes both sides of a search for the one nearest row so that rows can be removed, if it has such an index that suits them.
    fn shrinking<'a>(
        &self,
        _problem: Problem<'a>,
        _context: Context<'a>,
    ) -> Result<Option<Box<dyn Shrinking + 'a>>> {
        Ok(None)
    }

    /// The same device, if it can divide its memory so.
    fn divided(&self, _division: Division) -> Result<Option<Arc<dyn Backend>>> {
        Ok(None)
    }
}

/// Finds the edges that lead out of components.
pub trait Bridges {
    /// Some edges of the rows in doubt. Among them is the first of each component, unless that is heavier than its bound.
    fn search(&self, round: Round<'_>) -> Result<Vec<Edge>>;
}

/// The rows that remain of the left side, 0, and of the right, 1.
pub trait Shrinking {
    /// All that it began with. Near ones are adjacent.
    fn left_rows(&self) -> &[u32];

    /// The nearest to a row that remains on the other side, if any is within `eps`, and the number of pairs evaluated.
    fn nearest(&mut self, side: usize, row: u32) -> (Option<Neighbour>, u64);

    fn remove(&mut self, side: usize, row: u32);
}

pub struct Built<'a> {
    pub worker: Box<dyn Worker + 'a>,
    pub index: Arc<dyn BuiltIndex>,
}

/// Right rows that stay indexed on a device.
pub trait BuiltIndex: Send + Sync {
    /// Starts a worker on another problem with these right rows. If memory is divided, it runs in one of the lanes.
    fn worker<'a>(
        &self,
        problem: Problem<'a>,
        method: Method,
        lane: usize,
        context: Context<'a>,
    ) -> Result<Box<dyn Worker + 'a>>;

    /// What the query finds for one point, nearest first, and the pairs evaluated: on this thread and with no worker. `None` if it
    /// cannot do that, or not within `most` pairs. The problem's left side is not read.
    fn look_up(&self, _problem: &Problem<'_>, _point: &[f64], _most: u64) -> Option<(Vec<Neighbour>, u64)> {
        None
    }

    /// The same index, if its device can divide the rest of its memory so.
    fn divided(&self, _division: Division) -> Result<Option<Arc<dyn BuiltIndex>>> {
        Ok(None)
    }
}

/// Shares of a device's own memory: one for indexes, and one for each *lane*, in which one worker runs at a time.
#[derive(Clone, Copy)]
pub struct Division {
    pub index_bytes: u64,
    pub lanes: usize,
    pub lane_bytes: u64,
}
