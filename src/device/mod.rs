//! Devices: one trait, and a module for each way to reach one.
//!
//! A back end implements gemm, trmm and trsm on dense blocks. Validation, tiling, the rest of
//! level 3 and recovery all happen above it.

pub mod cache;
pub mod detect;
pub mod locate;
pub mod oneapi;
pub mod opencl;
mod room;
pub mod select;
pub mod streams;
pub mod table;

use crate::config::{Backend, Settings};
use crate::op::Call;
use crate::plan::{Queue, View};
use crate::routine::Elem;
use serde::{Deserialize, Serialize};

/// Why a device did not do something.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// Smaller buffers may work.
    #[error("out of memory in {0}")]
    OutOfMemory(String),
    /// This routine in this type will never work; others may.
    #[error("{0}")]
    Unsupported(String),
    /// Nothing more can be asked of the device.
    #[error("{0}")]
    Lost(String),
}

/// Why a back end cannot be used, and what the user can do about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub struct Unusable {
    pub cause: String,
    pub cure: String,
}

impl Unusable {
    fn new(cause: impl ToString, cure: impl ToString) -> Self {
        Self { cause: cause.to_string(), cure: cure.to_string() }
    }
}

/// Where a device's memory is. The better sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    /// A card with memory of its own.
    Discrete,
    /// A GPU that shares the host's memory.
    Integrated,
    /// The host's own cores, behind OpenCL or SYCL.
    Cpu,
}

/// Who made a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "the names are the documentation")]
pub enum Vendor {
    Nvidia,
    Amd,
    Intel,
    Other,
}

impl Vendor {
    fn from_pci(id: u32) -> Self {
        match id {
            0x10de => Self::Nvidia,
            0x1002 => Self::Amd,
            0x8086 => Self::Intel,
            _ => Self::Other,
        }
    }
}

/// What a device is and can do. A number that the driver does not give is 0.
#[derive(Clone, Debug, PartialEq)]
pub struct Info {
    /// How it is reached.
    pub backend: Backend,
    /// As the driver gives it. ROCm's may be empty.
    pub name: String,
    /// Such as `gfx942`, or empty.
    pub architecture: String,
    /// Who made it.
    pub vendor: Vendor,
    /// Where its memory is.
    pub class: Class,
    /// The types that it has. Every standard type comes with all of level 3.
    pub elems: Vec<Elem>,
    /// Whether its kernels read ordinary host memory at full speed: see [`Device::borrow`].
    pub reads_in_place: bool,
    /// Whether it can copy straight from and to ordinary host memory: see [`Device::register`].
    pub registers: bool,
    /// The host's NUMA node that it is nearest to.
    pub numa_node: Option<usize>,
    /// All of its memory.
    pub memory_bytes: usize,
    /// The most that one buffer may hold.
    pub largest_buffer_bytes: usize,
    /// Multiprocessors, compute units or cores.
    pub compute_units: usize,
    /// Their clock.
    pub clock_mhz: usize,
    /// How many times faster single precision is than double.
    pub fp32_per_fp64: usize,
}

impl Info {
    /// A device of which only this much is known yet.
    pub fn sketch(backend: Backend, vendor: Vendor, class: Class) -> Self {
        Self {
            backend,
            name: String::new(),
            architecture: String::new(),
            vendor,
            class,
            elems: Elem::ALL.into(),
            reads_in_place: false,
            registers: backend == Backend::Cuda,
            numa_node: None,
            memory_bytes: 0,
            largest_buffer_bytes: usize::MAX,
            compute_units: 0,
            clock_mhz: 0,
            fp32_per_fp64: 0,
        }
    }

    /// A name for messages.
    pub fn label(&self) -> &str {
        [self.name.as_str(), &self.architecture].into_iter().find(|name| !name.is_empty()).unwrap_or("unnamed device")
    }
}

/// The two kinds of memory that a back end hands out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// On the device. The host cannot touch it.
    Device,
    /// Pinned host memory.
    Staging,
}

/// A device buffer in the back end's own terms, or the address of a piece of staging.
pub type Buffer = usize;

/// Queued work, numbered from 0 since the last [`Device::drain`].
pub type Event = usize;

/// Which way a copy goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// To the device.
    Up,
    /// To the host.
    Down,
}

impl Direction {
    fn queue(self) -> Queue {
        match self {
            Self::Up => Queue::Upload,
            Self::Down => Queue::Download,
        }
    }
}

/// A copy between staging and a device buffer.
#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    /// Which way.
    pub direction: Direction,
    /// An address within a piece of staging.
    pub staging: usize,
    /// The device's buffer.
    pub device: Buffer,
    /// Where in that buffer, in bytes.
    pub offset: usize,
    /// How much.
    pub bytes: usize,
}

/// A copy between registered host memory and a device buffer. Pitches are in bytes, and below 2^31.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "as in `Transfer`, for each of `count` columns")]
pub struct Columns {
    pub direction: Direction,
    pub host: usize,
    pub host_pitch: usize,
    pub device: Buffer,
    pub offset: usize,
    pub device_pitch: usize,
    pub column_bytes: usize,
    pub count: usize,
}

/// What can be queued.
#[derive(Clone, Copy, Debug)]
pub enum Work<'a> {
    /// A copy by way of staging.
    Staged(Transfer),
    /// A copy within pages that [`Device::register`] has accepted.
    Direct(Columns),
    /// A gemm, trmm or trsm that is not degenerate, with fewer than 2^31 elements in each buffer.
    Kernel(&'a Call<View<Buffer>>),
}

impl Work<'_> {
    fn queue(&self) -> Queue {
        match self {
            Self::Staged(Transfer { direction, .. }) | Self::Direct(Columns { direction, .. }) => direction.queue(),
            Self::Kernel(_) => Queue::Compute,
        }
    }
}

impl Fault {
    /// For a back end that never registers memory, and is given [`Work::Direct`] all the same.
    fn no_direct_copies() -> Self {
        Self::Unsupported("a copy without staging".into())
    }
}

/// What a device will do to registered memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub enum Access {
    Read,
    Write,
}

/// What is known of an event without waiting for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// [`Device::wait`] would return at once, with success or not.
    Over,
    /// It is queued or running.
    Pending,
    /// The back end cannot tell.
    Unknown,
}

/// Opens the same device again, with queues of its own, on the thread that will use it.
pub type LaneOpener = std::sync::Arc<dyn Fn() -> Result<Box<dyn Device>, Fault> + Send + Sync>;

/// An open device with three in-order queues.
///
/// It is used by one thread at a time, and always by a thread of ours, so a back end need not
/// preserve the thread's current context. Nothing is freed on drop: vendors' teardown is not safe at exit.
pub trait Device: Send {
    /// Comes before each run of other calls. `false` if the program has reset the device since,
    /// so that every buffer is gone and must be forgotten.
    fn resume(&mut self) -> Result<bool, Fault> {
        Ok(true)
    }

    /// The memory that is free now, if the back end can tell.
    fn free_bytes(&mut self) -> Option<usize> {
        None
    }

    /// Allocates memory with arbitrary contents.
    fn allocate(&mut self, space: Space, bytes: usize) -> Result<Buffer, Fault>;

    /// Frees memory.
    ///
    /// # Safety
    /// The buffer came from [`allocate`](Self::allocate), and no queued work uses it.
    unsafe fn release(&mut self, space: Space, buffer: Buffer);

    /// Lets kernels read host memory, if the device [`reads_in_place`](Info::reads_in_place).
    fn borrow(&mut self, bytes: std::ops::Range<usize>) -> Result<Buffer, Fault> {
        Ok(bytes.start)
    }

    /// Ends that loan, once no queued work uses it.
    fn give_back(&mut self, _borrowed: Buffer) {}

    /// Pins whole pages of the program's memory for [`Work::Direct`], and says whether that was allowed.
    fn register(&mut self, _pages: std::ops::Range<usize>, _access: Access) -> bool {
        false
    }

    /// Undoes that.
    ///
    /// # Safety
    /// Pages were registered from `start`, and no queued work uses them.
    unsafe fn unregister(&mut self, _start: usize) {}

    /// A way for several calls to overlap on this device, if the back end has one.
    fn lane_opener(&self) -> Option<LaneOpener> {
        None
    }

    /// Queues work, to begin once the events in `after` are complete. It may run at any later time.
    ///
    /// # Safety
    /// The buffers are live and large enough, and stay so until the work is complete.
    unsafe fn submit(&mut self, work: Work, after: &[Event]) -> Result<Event, Fault>;

    /// Asks after an event, without blocking.
    fn poll(&mut self, _event: Event) -> Progress {
        Progress::Unknown
    }

    /// Waits for an event. Success means that it, and all that it waited for, succeeded.
    fn wait(&mut self, event: Event) -> Result<(), Fault>;

    /// Waits for every queue, and forgets all events.
    fn drain(&mut self) -> Result<(), Fault>;
}

/// A device that a back end has found.
pub struct Candidate {
    /// What it is.
    pub info: Info,
    /// Opens it.
    pub open: Opener,
}

/// Opens a device.
pub type Opener = Box<dyn FnOnce() -> Result<Box<dyn Device>, Unusable> + Send>;

/// Loads a back end and lists its devices, in the order that `OFFBLAS_DEVICE` counts them.
pub type Lister = fn(&Settings) -> Result<Vec<Candidate>, Unusable>;

/// Every back end.
pub const BACKENDS: [(Backend, Lister); 4] = [
    (Backend::Cuda, streams::cuda::list),
    (Backend::Rocm, streams::rocm::list),
    (Backend::Oneapi, oneapi::list),
    (Backend::Opencl, opencl::list),
];

/// The text in a buffer that C has filled.
fn c_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).trim().to_owned()
}
