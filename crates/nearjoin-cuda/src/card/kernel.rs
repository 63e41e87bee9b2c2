//! Loaded kernels, and what a launch is given.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::ptr::null_mut;
use std::sync::Mutex;

use bytemuck::Pod;
use cudarc::driver::sys;

use super::{Card, Handle};
use crate::{Result, lock};

/// The dynamic shared memory that a kernel may have without asking.
const DEFAULT_SHARED_BYTES: usize = 48 << 10;

/// Those that have been looked up, by their modules and names. Asking the driver again would wait for other threads' calls.
static KERNELS: Mutex<BTreeMap<(usize, &str), Kernel>> = Mutex::new(BTreeMap::new());

/// A program that is loaded on a card.
#[derive(Clone, Copy)]
pub struct Module {
    pub(super) card: &'static Card,
    pub(super) handle: Handle<sys::CUmodule>,
}

/// One `extern "C"` kernel of a [`Module`].
#[derive(Clone, Copy)]
pub struct Kernel {
    card: &'static Card,
    pub(crate) name: &'static str,
    pub(crate) handle: Handle<sys::CUfunction>,
}

impl Module {
    /// Looks a kernel up by name.
    pub fn kernel(&self, name: &'static str) -> Result<Kernel> {
        let key = (self.handle.0.addr(), name);
        if let Some(&kernel) = lock(&KERNELS).get(&key) {
            return Ok(kernel);
        }
        let symbol = CString::new(name).unwrap_or_default();
        let mut handle = null_mut();
        // SAFETY: modules are never unloaded, and `symbol` outlives the call.
        self.card.call(&format!("looking for kernel {name}"), || unsafe {
            sys::cuModuleGetFunction(&mut handle, self.handle.0, symbol.as_ptr())
        })?;
        Ok(*lock(&KERNELS).entry(key).or_insert(Kernel { card: self.card, name, handle: Handle(handle) }))
    }
}

impl Kernel {
    /// Allows the kernel the shared memory of `shape`, and returns how many such blocks fill the card once.
    pub fn resident_blocks(&self, shape: Shape) -> Result<usize> {
        let (mut blocks, function, Shape { threads, shared_bytes, .. }) = (0, self.handle.0, shape);
        let attribute = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the function's module is never unloaded.
        unsafe {
            // The limit belongs to the function, so lowering it would fail another thread's larger launch.
            if shared_bytes > DEFAULT_SHARED_BYTES {
                self.card.call("sizing a launch", || {
                    sys::cuFuncSetAttribute(function, attribute, shared_bytes as i32)
                })?;
            }
            self.card.call("sizing a launch", || {
                sys::cuOccupancyMaxActiveBlocksPerMultiprocessor(
                    &mut blocks,
                    function,
                    threads as i32,
                    shared_bytes,
                )
            })?;
        }
        Ok(blocks.max(1) as usize * self.card.info.multiprocessors as usize)
    }
}

/// A value that can be passed to a kernel: plain data by value, or a [`Buffer`](crate::Buffer) as a pointer.
pub trait Argument {
    /// The bytes that the kernel receives.
    fn bytes(&self) -> &[u8];
}

impl<T: Pod> Argument for T {
    fn bytes(&self) -> &[u8] {
        bytemuck::bytes_of(self)
    }
}

/// The size of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// The number of blocks. With none, the launch does nothing.
    pub blocks: usize,
    /// The threads in each block.
    pub threads: usize,
    /// The dynamic shared memory of each block. Over 48 KiB needs [`Kernel::resident_blocks`] first.
    pub shared_bytes: usize,
}

impl Shape {
    /// Blocks with no dynamic shared memory.
    pub fn new(blocks: usize, threads: usize) -> Self {
        Self { blocks, threads, shared_bytes: 0 }
    }

    /// At least one thread for each of `items`, in blocks of 256.
    pub fn covering(items: usize) -> Self {
        Self::new(items.div_ceil(256), 256)
    }
}
