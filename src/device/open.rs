//! The safe face of a [`Device`]. Its memory is owned, knows its length, and is freed on drop.
//!
//! Work can be queued only on memory that is alive, and within its length. Dropping memory first waits for the queues.
//! So no queued work ever touches memory that has been freed.

use super::fault::Fault;
use super::handles::{Event, HostAddress, RawBuffer};
use super::interface::{Access, Device, Progress, Resumed};
use super::solver::Solved;
use super::work::{Columns, Direction, EmulatedGemm, Transfer, Work};
use crate::op::{BatchedGemm, Block, Call, SolverCall};
use crate::plan::View;
use crate::routine::Width;
use crate::sys::lock;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// A wait can itself run out of memory, or tell of work that was refused. It is tried at most this many times.
const DRAIN_TRIES: usize = 8;

struct State {
    device: Box<dyn Device>,
    /// Goes up when the device is reset or lost. Memory of an earlier epoch is neither used nor freed.
    epoch: u64,
    /// What it was at the last [`OpenDevice::resume`].
    resumed_epoch: u64,
    has_queued_work: bool,
}

impl State {
    fn drain(&mut self) -> Result<(), Fault> {
        self.has_queued_work = false;
        let is_final = |ended: &Result<(), Fault>| !matches!(ended, Err(Fault::OutOfMemory(_) | Fault::Unsupported(_)));
        let ended = std::iter::repeat_with(|| self.device.drain()).take(DRAIN_TRIES).find(is_final);
        ended.unwrap_or_else(|| Err(Fault::Lost("every wait has failed".into()))).inspect_err(|_| self.epoch += 1)
    }
}

/// One set of a device's queues. One thread uses it at a time.
#[derive(Clone)]
pub struct OpenDevice(Arc<Mutex<State>>);

/// The device that some memory is of, and when it was had.
struct Owner {
    device: OpenDevice,
    epoch: u64,
}

impl Owner {
    /// Waits for the queues, and then calls `free` with whether the memory is still the device's.
    fn when_idle(&self, free: impl FnOnce(&mut dyn Device, bool)) {
        let mut state = lock(&self.device.0);
        if state.has_queued_work {
            let _ = state.drain();
        }
        let is_current = state.epoch == self.epoch;
        free(&mut *state.device, is_current);
    }
}

/// Memory that kernels can use.
pub struct Buffer {
    owner: Owner,
    raw: RawBuffer,
    bytes: usize,
    /// Whether it is the program's own memory.
    is_borrowed: bool,
}

impl Buffer {
    /// Its length.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// A matrix with this leading dimension that begins where it does.
    pub fn view(&self, ld: usize) -> View<&Self> {
        View::new(self, self.bytes, ld)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: this device gave it out, in this way. Nothing is queued, or the device is lost and runs nothing more.
        self.owner.when_idle(|device, is_current| unsafe {
            match self.is_borrowed {
                true => device.give_back(self.raw),
                false if is_current => device.release(self.raw),
                false => {}
            }
        });
    }
}

/// Host memory that a device can copy from and to.
pub struct Pinned {
    owner: Owner,
    start: HostAddress,
    bytes: usize,
}

impl Pinned {
    /// All of it.
    pub fn all(&self) -> PinnedSlice<'_> {
        PinnedSlice { owner: &self.owner, start: self.start, bytes: self.bytes }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        self.owner.when_idle(|device, is_current| {
            if is_current {
                // SAFETY: this device pinned it in this epoch, and nothing is queued.
                unsafe { device.release_staging(self.start) };
            }
        });
    }
}

/// A part of some [`Pinned`] memory.
#[derive(Clone, Copy)]
pub struct PinnedSlice<'a> {
    owner: &'a Owner,
    start: HostAddress,
    bytes: usize,
}

impl PinnedSlice<'_> {
    /// So many bytes of it, from `offset`.
    pub fn part(self, offset: usize, bytes: usize) -> Self {
        assert!(offset + bytes <= self.bytes, "{bytes} bytes at {offset} of {}", self.bytes);
        Self { start: self.start.plus(offset), bytes, ..self }
    }

    /// Where it begins.
    pub fn start(self) -> HostAddress {
        self.start
    }

    /// Its length.
    pub fn bytes(self) -> usize {
        self.bytes
    }
}

/// Pages of the program's that a device can copy from or to.
pub struct Registration {
    owner: Owner,
    /// Empty once they have been given up.
    pub pages: Range<usize>,
    /// Which way.
    pub access: Access,
}

impl Registration {
    /// Gives the pages up without waiting for the queues.
    ///
    /// # Safety
    /// Every copy that uses them is complete.
    pub unsafe fn release_now(mut self) {
        let start = HostAddress::new(std::mem::take(&mut self.pages).start);
        // SAFETY: they were registered from there, and the caller has waited for their copies.
        unsafe { lock(&self.owner.device.0).device.unregister(start) };
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        if !self.pages.is_empty() {
            // SAFETY: they were registered from there. Nothing is queued, or the device is lost and runs nothing more.
            self.owner.when_idle(|device, _| unsafe { device.unregister(HostAddress::new(self.pages.start)) });
        }
    }
}

impl OpenDevice {
    /// Takes charge of a back end's device.
    pub fn new(device: Box<dyn Device>) -> Self {
        Self(Arc::new(Mutex::new(State { device, epoch: 0, resumed_epoch: 0, has_queued_work: false })))
    }

    fn owner(&self, state: &State) -> Owner {
        Owner { device: self.clone(), epoch: state.epoch }
    }

    fn assert_owns(&self, state: &State, owner: &Owner) {
        assert!(Arc::ptr_eq(&self.0, &owner.device.0) && owner.epoch == state.epoch, "memory of another device");
    }

    fn raw(&self, state: &State, view: View<&Buffer>) -> View<RawBuffer> {
        view.moved(|buffer| {
            self.assert_owns(state, &buffer.owner);
            (buffer.raw, buffer.bytes)
        })
    }

    /// Comes before each run of other calls. After a reset, no earlier memory may be used.
    pub fn resume(&self) -> Result<Resumed, Fault> {
        let state = &mut *lock(&self.0);
        if state.device.resume()? == Resumed::AfterReset {
            state.epoch += 1;
        }
        let is_intact = std::mem::replace(&mut state.resumed_epoch, state.epoch) == state.epoch;
        Ok(if is_intact { Resumed::Intact } else { Resumed::AfterReset })
    }

    /// For a device that no longer works: its memory will be forgotten, not freed.
    pub fn abandon(&self) {
        let mut state = lock(&self.0);
        (state.epoch, state.has_queued_work) = (state.epoch + 1, false);
    }

    /// See [`Device::set_patience`].
    pub fn set_patience(&self, spin: Duration) {
        lock(&self.0).device.set_patience(spin);
    }

    /// See [`Device::remote_core_seconds`].
    pub fn remote_core_seconds(&self) -> f64 {
        lock(&self.0).device.remote_core_seconds()
    }

    /// See [`Device::free_bytes`].
    pub fn free_bytes(&self) -> Option<usize> {
        lock(&self.0).device.free_bytes()
    }

    /// Device memory with arbitrary contents.
    pub fn allocate(&self, bytes: usize) -> Result<Buffer, Fault> {
        let mut state = lock(&self.0);
        Ok(Buffer { raw: state.device.allocate(bytes)?, owner: self.owner(&state), bytes, is_borrowed: false })
    }

    /// Pinned host memory with arbitrary contents.
    pub fn pin(&self, bytes: usize) -> Result<Pinned, Fault> {
        let mut state = lock(&self.0);
        Ok(Pinned { start: state.device.allocate_staging(bytes)?, owner: self.owner(&state), bytes })
    }

    /// The program's own memory, as a buffer.
    ///
    /// # Safety
    /// As for [`Device::borrow`].
    pub unsafe fn borrow(&self, pages: Range<usize>) -> Result<Buffer, Fault> {
        let (mut state, bytes) = (lock(&self.0), pages.len());
        // SAFETY: the two have the same contract.
        Ok(Buffer { raw: unsafe { state.device.borrow(pages) }?, owner: self.owner(&state), bytes, is_borrowed: true })
    }

    /// Whole pages of the program's for direct copies, if that is allowed.
    pub fn register(&self, pages: Range<usize>, access: Access) -> Option<Registration> {
        let mut state = lock(&self.0);
        state.device.register(pages.clone(), access).then(|| Registration { owner: self.owner(&state), pages, access })
    }

    /// Queues what `work` makes, which checks the memory that it names.
    fn submit(&self, after: &[Event], work: impl FnOnce(&State) -> Work) -> Result<Event, Fault> {
        let mut state = lock(&self.0);
        let work = work(&state);
        state.has_queued_work = true;
        // SAFETY: the work lies within live memory of this device, and none of that is freed before a drain.
        unsafe { state.device.submit(work, after) }
    }

    /// Queues a copy between all of `staging` and the bytes of `buffer` from `offset`.
    pub fn copy(
        &self,
        direction: Direction,
        staging: PinnedSlice,
        buffer: &Buffer,
        offset: usize,
        after: &[Event],
    ) -> Result<Event, Fault> {
        self.submit(after, |state| {
            self.assert_owns(state, staging.owner);
            self.assert_owns(state, &buffer.owner);
            assert!(offset + staging.bytes <= buffer.bytes && !buffer.is_borrowed, "a copy beyond its buffer");
            Work::Staged(Transfer {
                direction,
                staging: staging.start,
                device: buffer.raw,
                offset,
                bytes: staging.bytes,
            })
        })
    }

    /// Queues a copy between some columns of `block` and their place in its packed image, which begins `buffer`. It
    /// goes the way that the pages were registered for.
    ///
    /// # Safety
    /// If they were registered for writing, those columns may be overwritten until the device is drained.
    pub unsafe fn copy_directly(
        &self,
        registration: &Registration,
        block: &Block,
        cols: Range<usize>,
        buffer: &Buffer,
        after: &[Event],
    ) -> Result<Event, Fault> {
        let (host_pitch, device_pitch) = (block.place.ld * block.format.bytes(), block.packed_column_bytes());
        let (start, column_bytes) =
            (block.place.ptr as usize + cols.start * host_pitch, block.rows * block.format.bytes());
        let (end, pages) = (start + (cols.len() - 1) * host_pitch + column_bytes, &registration.pages);
        self.submit(after, |state| {
            self.assert_owns(state, &registration.owner);
            self.assert_owns(state, &buffer.owner);
            assert!(pages.start <= start && end <= pages.end && cols.end * device_pitch <= buffer.bytes);
            Work::Direct(Columns {
                direction: if registration.access == Access::Read { Direction::Up } else { Direction::Down },
                host: HostAddress::new(start),
                host_pitch,
                device: buffer.raw,
                offset: cols.start * device_pitch,
                device_pitch,
                column_bytes,
                count: cols.len(),
            })
        })
    }

    /// Queues a gemm, trmm or trsm.
    pub fn launch(&self, kernel: &Call<View<&Buffer>>, after: &[Event]) -> Result<Event, Fault> {
        self.submit(after, |state| Work::Kernel(kernel.moved(|view| self.raw(state, view))))
    }

    /// Queues an emulated gemm, whose workspace has what [`workspace_bytes`](crate::plan::emulation::workspace_bytes) gives.
    pub fn launch_emulated(
        &self,
        gemm: &Call<View<&Buffer>>,
        workspace: &Buffer,
        after: &[Event],
    ) -> Result<Event, Fault> {
        self.submit(after, |state| {
            self.assert_owns(state, &workspace.owner);
            let call = gemm.moved(|view| self.raw(state, view));
            Work::Emulated(EmulatedGemm { call, workspace: workspace.raw, workspace_bytes: workspace.bytes })
        })
    }

    /// Queues many products at once.
    pub fn launch_batched(&self, kernel: &BatchedGemm<View<&Buffer>>, after: &[Event]) -> Result<Event, Fault> {
        self.submit(after, |state| Work::Batched(kernel.moved(|view| self.raw(state, view))))
    }

    /// Loads the solver, and gives the width of its pivots. [`Fault::Unsupported`] says why there is none.
    pub fn pivot_width(&self) -> Result<Width, Fault> {
        Ok(lock(&self.0).device.solver()?.pivot_width())
    }

    /// The workspace that the solver needs for `call`, whose arrays have these leading dimensions.
    pub fn workspace_bytes(&self, call: &SolverCall<usize>) -> Result<usize, Fault> {
        lock(&self.0).device.solver()?.workspace_bytes(&call.placed(|ld| View::new(RawBuffer::NULL, 0, ld)))
    }

    /// Runs a routine of the solver after all that is on the compute queue, and waits for it.
    ///
    /// # Safety
    /// `workspace` has what [`workspace_bytes`](Self::workspace_bytes) gave for this call.
    pub unsafe fn solve(&self, call: &SolverCall<View<&Buffer>>, workspace: &Buffer) -> Result<Solved, Fault> {
        let mut state = lock(&self.0);
        self.assert_owns(&state, &workspace.owner);
        let call = call.placed(|view| self.raw(&state, view));
        state.has_queued_work = true;
        // SAFETY: the arrays lie within live buffers of this device, and the caller vouches for the workspace's size.
        unsafe { state.device.solver()?.run(&call, workspace.raw) }
    }

    /// See [`Device::poll`].
    pub fn poll(&self, event: Event) -> Progress {
        lock(&self.0).device.poll(event)
    }

    /// See [`Device::wait`].
    pub fn wait(&self, event: Event) -> Result<(), Fault> {
        lock(&self.0).device.wait(event)
    }

    /// Waits until nothing is queued, which does not say that it succeeded. A device on which that cannot be known is
    /// lost.
    pub fn drain(&self) -> Result<(), Fault> {
        lock(&self.0).drain()
    }
}
