//! What is asked of a device that has the right rows indexed.

use super::cuda::{DeviceComponents, DeviceEdges};
use super::quota::Quota;
use super::slice::{Lists, Slice, Slices};
use crate::data::{Components, Pairing, Query, Rows, Table, Target};
use crate::runtime::{Budget, Error, Progress};
use crate::space::{BinTotals, Bins};

/// With more matches than this for each row, an input has dense regions.
const DENSE_MATCHES: f64 = 64.0;

/// A device with the right rows of a problem indexed on it, or several behind the same interface.
///
/// A task either delivers whole or delivers nothing. One of a single row always fits.
pub trait Worker: Send + Sync {
    /// Finds the right rows within eps of a task's rows.
    fn range(&self, task: &Task, progress: Progress<'_>) -> Result<Slice<'_>, Stop>;

    /// Finds their nearest right rows. `target` has room for a list for each row of their span. It either fills all of that, or
    /// returns the lists, so that they can be copied there while it searches on.
    fn nearest(
        &self,
        task: &Task,
        target: Target<'_>,
        progress: Progress<'_>,
    ) -> Result<Option<Box<dyn Lists + '_>>, Stop>;

    /// Connects all rows of a self-join that have at least `degree` matches, if it can do that without lists. The task is
    /// mirrored, and for counts.
    fn connect(
        &self,
        _task: &Task,
        _degree: u32,
        _progress: Progress<'_>,
    ) -> Result<Option<Connected>, Stop> {
        Ok(None)
    }

    /// Puts all pairs in bins, if it can do that without lists. The task is for a total, and is mirrored in a self-join.
    fn histogram(
        &self,
        _task: &Task,
        _bins: &Bins<'_>,
        _progress: Progress<'_>,
    ) -> Result<Option<BinTotals>, Stop> {
        Ok(None)
    }

    /// The spanning tree of a self-join, if it can find that without the host. The task is for lists of all rows' nearest, which reach at
    /// least to their core distances.
    fn span(
        &self,
        _task: &Task,
        _min_samples: usize,
        _progress: Progress<'_>,
    ) -> Result<Option<DeviceEdges>, Stop> {
        Ok(None)
    }

    /// If it has only a block of the right rows indexed at a time, so that each task indexes them all again: a way to run larger tasks.
    fn by_place(&self) -> Option<&dyn ByPlace> {
        None
    }

    /// The share of the worker's room that a task is expected to fill.
    fn load(&self, task: &Task) -> f64;

    /// The load to aim for when there are several slices.
    fn slice_load(&self) -> f64 {
        0.45
    }

    /// Whether the host has cores to spare while it searches.
    fn leaves_host_idle(&self) -> bool {
        false
    }
}

/// Runs a task place by place, and keeps what it finds, in a temporary file if need be, until it can be read in the order of the rows.
pub trait ByPlace: Sync {
    /// The lists of a range join, or those of the nearest rows without their padding.
    fn slices(&self, task: &Task, progress: Progress<'_>) -> Result<Slices<'_>, Stop>;

    /// [`Worker::load`] for that.
    fn spilling_load(&self, task: &Task) -> f64;

    /// The size of the result for some rows, from joining about so many of them.
    fn estimate(&self, rows: &Rows, sampled: usize) -> Result<Size, Stop>;
}

/// Some of a block's candidates in a mirrored task.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Band {
    Whole,
    /// Those up to so many positions past its first. A device may end it sooner.
    Near(u32),
    /// The others.
    Far(u32),
}

pub enum Connected {
    Host(Components),
    /// Only for a task that stays there.
    Device(DeviceComponents),
}

/// Why a task has no result.
#[derive(Debug)]
pub enum Stop {
    /// It outgrew the worker's room. That is no error: fewer rows will fit.
    Full,
    /// It was on course to overrun its quota. Whoever set that has another plan.
    Overrun,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// What is kept of the matches of a range join. The values are shared with the GPU kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    /// The number of pairs.
    Total = 0,
    /// The number for each left row.
    Counts = 1,
    /// The right rows of each left row, in any order.
    Lists = 2,
    /// The same, ascending.
    SortedLists = 3,
}

impl Output {
    pub fn has_lists(self) -> bool {
        matches!(self, Self::Lists | Self::SortedLists)
    }
}

/// The size of a result, as all matches of all left rows, and as the records that hold them.
///
/// A *record* is one left row and a bit mask of its matches in one tile of right rows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Size {
    pub matches: f64,
    pub records: f64,
}

impl Size {
    pub fn times(self, factor: f64) -> Self {
        Self { matches: self.matches * factor, records: self.records * factor }
    }
}

/// Some left rows to join against all right rows.
#[derive(Clone, Debug)]
pub struct Task {
    pub rows: Rows,
    pub output: Output,
    /// The pairs that are to be found. It is never [`Pairing::SelfFirst`], nor [`Pairing::Later`] for a number.
    pub pairing: Pairing,
    /// The rows are all the right rows: evaluate each pair once, and offer it to both.
    pub mirrored: bool,
    pub expected: Size,
    /// Host memory that a worker may use beyond its usual share.
    pub spare_bytes: u64,
    /// The result is wanted on a device, so any room for it on the host may stay unused.
    pub stays_on_device: bool,
    pub quota: Quota,
}

impl Task {
    /// A task that is not mirrored, and whose size is unknown. A number counts both directions of a self-join.
    pub fn new(query: Query, rows: Rows, output: Output) -> Self {
        let pairing = match query.pairing {
            Pairing::Later if output.has_lists() => Pairing::Later,
            Pairing::All => Pairing::All,
            _ => Pairing::Others,
        };
        let (expected, quota) = (Size::default(), Quota::default());
        Self {
            rows,
            output,
            pairing,
            mirrored: false,
            expected,
            spare_bytes: 0,
            stays_on_device: false,
            quota,
        }
    }

    /// The same for some of its rows.
    pub fn part(&self, rows: Rows) -> Self {
        let expected = self.expected.times(rows.len() as f64 / self.rows.len() as f64);
        Self { mirrored: self.mirrored && rows.len() == self.rows.len(), rows, expected, ..*self }
    }

    /// For [`Worker::connect`]: the bands that are searched in turn. Where matches are many, a near one goes first. It connects
    /// the rows that lie side by side in dense regions, and the far one then passes over those in whole runs.
    pub fn bands(&self, degree: u32) -> Vec<Band> {
        let width = degree.saturating_mul(2).saturating_add(64).min(1 << 31);
        if self.expected.matches > DENSE_MATCHES * self.rows.len() as f64 {
            vec![Band::Near(width), Band::Far(width)]
        } else {
            vec![Band::Whole]
        }
    }

    /// The expected number of matches that are kept.
    pub fn expected_pairs(&self) -> f64 {
        self.expected.matches * self.pairing.share()
    }

    /// The bytes of the host's that its result may hold: a fixed amount, a share of the input, and what can be spared, all
    /// within the budget.
    pub fn host_room(&self, left: &Table<'_>, budget: &Budget) -> u64 {
        ((144 << 20) + 8 * left.rows as u64 + left.size() + self.spare_bytes).min(budget.free() / 5)
    }
}
