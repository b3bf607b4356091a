//! What a back end implements.

use super::emulation::NoEmulation;
use super::fault::{Fault, Unusable};
use super::handles::{Event, HostAddress, RawBuffer};
use super::info::Info;
use super::solver::Solver;
use super::work::Work;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

/// What has become of a device since it was last used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resumed {
    /// It is as it was left.
    Intact,
    /// The program has reset it, or it has a new process, so every buffer and all staging are gone and must be
    /// forgotten.
    AfterReset,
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
pub type StreamOpener = Arc<dyn Fn() -> Result<Box<dyn Device>, Fault> + Send + Sync>;

/// An open device with three in-order queues.
///
/// It is used by one thread at a time, and always by a thread of ours, so a back end need not
/// preserve the thread's current context. Nothing is freed when it is dropped, since vendors' teardown is not safe at
/// exit.
///
/// [`OpenDevice`](super::OpenDevice) is its safe face, and keeps the contracts below.
pub trait Device: Send {
    /// Comes before each run of other calls.
    fn resume(&mut self) -> Result<Resumed, Fault> {
        Ok(Resumed::Intact)
    }

    /// Says for how long the next calls may spin where they wait.
    fn set_patience(&mut self, _spin: Duration) {}

    /// The time on the host's cores that these calls have so far taken in another process.
    fn remote_core_seconds(&self) -> f64 {
        0.0
    }

    /// Whether its library takes [`Work::Emulated`].
    fn emulation(&self) -> Result<(), NoEmulation> {
        Err(NoEmulation::Backend)
    }

    /// The memory that is free now, if the back end can tell.
    fn free_bytes(&mut self) -> Option<usize> {
        None
    }

    /// Allocates device memory with arbitrary contents.
    fn allocate(&mut self, bytes: usize) -> Result<RawBuffer, Fault>;

    /// Frees device memory.
    ///
    /// # Safety
    /// The buffer came from this device's [`allocate`](Self::allocate). No queued work uses it, and none will.
    unsafe fn release(&mut self, buffer: RawBuffer);

    /// Allocates pinned host memory with arbitrary contents.
    fn allocate_staging(&mut self, bytes: usize) -> Result<HostAddress, Fault>;

    /// Frees pinned host memory.
    ///
    /// # Safety
    /// The address came from this device's [`allocate_staging`](Self::allocate_staging). No queued work
    /// uses the memory, and nothing will.
    unsafe fn release_staging(&mut self, staging: HostAddress);

    /// Makes staging of pages that a device process shares with the program, and says whether it has pinned them.
    /// Copies work without that, only slower.
    ///
    /// # Safety
    /// They stay mapped until they are unpinned.
    unsafe fn pin(&mut self, _pages: Range<usize>) -> Result<bool, Fault> {
        Ok(false)
    }

    /// Undoes that.
    ///
    /// # Safety
    /// Pages were pinned from `start`. No queued work uses them, and none will.
    unsafe fn unpin(&mut self, _start: HostAddress) {}

    /// Lets kernels read host memory where it is.
    ///
    /// # Safety
    /// The device [`reads_in_place`](Info::reads_in_place). Every byte of `pages` is mapped and readable,
    /// since a driver may pin or copy all of them at once, and stays so until the work that reads the
    /// buffer is complete. No work writes to the buffer.
    unsafe fn borrow(&mut self, pages: Range<usize>) -> Result<RawBuffer, Fault> {
        Ok(RawBuffer::in_host_memory(HostAddress::new(pages.start)))
    }

    /// Undoes that.
    ///
    /// # Safety
    /// The buffer came from this device's [`borrow`](Self::borrow), and has not been given back. No queued
    /// work uses it, and none will.
    unsafe fn give_back(&mut self, _borrowed: RawBuffer) {}

    /// Pins whole pages of the program's memory for [`Work::Direct`], and says whether that was allowed.
    fn register(&mut self, _pages: Range<usize>, _access: Access) -> bool {
        false
    }

    /// Undoes that.
    ///
    /// # Safety
    /// Pages were registered from `start`, and no queued work uses them.
    unsafe fn unregister(&mut self, _start: HostAddress) {}

    /// A way for several calls to overlap on this device, if the back end has one.
    fn stream_opener(&self) -> Option<StreamOpener> {
        None
    }

    /// The vendor's LAPACK, which the first call loads. [`Fault::Unsupported`] says why there is none.
    fn solver(&mut self) -> Result<&mut dyn Solver, Fault> {
        Err(Fault::Unsupported("this back end has no LAPACK".into()))
    }

    /// Queues work, to begin once the events in `after` are complete. It may run at any later time.
    /// That it could not be queued may show only at the next [`wait`](Self::wait) or [`drain`](Self::drain).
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
