//! An open SYCL device.

use super::api::{self, Bridge, Kernel, Session, Space, elem_number};
use super::load::{self, Loaded};
use super::solver::MklLapack;
use crate::device::{
    Device, Direction, Event, Fault, HostAddress, KernelKind, RawBuffer, Solved, Solver, StreamOpener, Transfer, Work,
};
use crate::host::Width;
use crate::op::{BatchedGemm, Call, SolverCall};
use crate::plan::{Queue, View};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

/// The compute queue's place in the bridge's list.
const COMPUTE: usize = 1;

pub struct Sycl {
    bridge: Bridge,
    loaded: Loaded,
    /// Its place in the bridge's list.
    index: usize,
    /// The bridge never destroys it.
    session: Session,
    /// The end of the compute queue, unless that has been drained.
    last_kernel: Option<Event>,
    /// Once it has been asked for, and has loaded.
    lapack: Option<MklLapack>,
}

impl Sycl {
    pub fn open(loaded: Loaded, index: usize) -> Result<Box<dyn Device>, Fault> {
        let (bridge, mut session) = (loaded.bridge, Session::default());
        // SAFETY: the output is a local, and the bridge checks the index.
        bridge.check(unsafe { (bridge.open)(index, &mut session) })?;
        Ok(Box::new(Self { bridge, loaded, index, session, last_kernel: None, lapack: None }))
    }

    fn open_lapack(&self) -> Result<MklLapack, Fault> {
        Fault::if_exiting()?;
        let library = load::lapack(&self.loaded).map_err(Fault::Unsupported)?;
        // SAFETY: the session is live.
        unsafe { MklLapack::open(library, (self.bridge.queue)(self.session)) }
    }

    fn lapack(&mut self) -> Result<&MklLapack, Fault> {
        let lapack = match self.lapack.take() {
            Some(lapack) => lapack,
            None => self.open_lapack()?,
        };
        Ok(self.lapack.insert(lapack))
    }

    /// # Safety
    /// As for [`Device::submit`].
    unsafe fn launch(&mut self, call: &Call<View<RawBuffer>>, after: &[Event]) -> Result<Event, Fault> {
        let (kernel, mut event) = (describe(call)?, Event(0));
        // SAFETY: the buffers outlast the kernel. The bridge copies the description, and checks the events.
        let status =
            unsafe { (self.bridge.launch)(self.session, COMPUTE, &kernel, after.as_ptr(), after.len(), &mut event) };
        self.bridge.check(status).map(|()| *self.last_kernel.insert(event))
    }

    /// # Safety
    /// As for [`Device::submit`].
    unsafe fn launch_batch(&mut self, batch: &BatchedGemm<View<RawBuffer>>, after: &[Event]) -> Result<Event, Fault> {
        batch.check()?;
        let mut event = Event(0);
        let BatchedGemm { first, count, strides } = *batch;
        let batch = api::BatchArguments {
            first: describe(&first)?,
            count,
            stride_a: strides.a,
            stride_b: strides.b,
            stride_c: strides.c,
        };
        // SAFETY: the buffers outlast the batch. The bridge copies the description, and checks the events.
        let status =
            unsafe { (self.bridge.batch)(self.session, COMPUTE, &batch, after.as_ptr(), after.len(), &mut event) };
        self.bridge.check(status).map(|()| *self.last_kernel.insert(event))
    }

    fn allocate_in(&self, space: Space, bytes: usize) -> Result<*mut u8, Fault> {
        let mut start = std::ptr::null_mut();
        // SAFETY: the session is live, and the output is a local.
        self.bridge.check(unsafe { (self.bridge.allocate)(self.session, space, bytes, &mut start) })?;
        Ok(start.cast())
    }
}

/// The call as the bridge takes it.
fn describe(call: &Call<View<RawBuffer>>) -> Result<Kernel, Fault> {
    Ok(Kernel {
        elem: elem_number(call.routine.elem),
        kind: match KernelKind::of(call.routine)? {
            KernelKind::Gemm => b'g',
            KernelKind::Trmm => b'm',
            KernelKind::Trsm => b's',
        },
        side: call.side.letter(),
        uplo: call.uplo.letter(),
        transa: call.transa.letter(),
        transb: call.transb.letter(),
        diag: call.diag.letter(),
        m: call.m,
        n: call.n,
        k: call.k,
        lda: call.a.ld,
        ldb: call.b.ld,
        ldc: call.c.ld,
        alpha: [call.alpha.re, call.alpha.im],
        beta: [call.beta.re, call.beta.im],
        a: call.a.start(),
        b: call.b.start(),
        c: call.c.start(),
    })
}

impl Device for Sycl {
    fn allocate(&mut self, bytes: usize) -> Result<RawBuffer, Fault> {
        self.allocate_in(Space::Device, bytes).map(RawBuffer::from_ptr)
    }

    unsafe fn release(&mut self, buffer: RawBuffer) {
        // SAFETY: this session allocated it, and it is idle, as the trait requires.
        unsafe { (self.bridge.release)(self.session, buffer.address_at(0).as_ptr().cast()) };
    }

    fn allocate_staging(&mut self, bytes: usize) -> Result<HostAddress, Fault> {
        self.allocate_in(Space::Staging, bytes).map(|start| HostAddress::new(start as usize))
    }

    unsafe fn release_staging(&mut self, staging: HostAddress) {
        // SAFETY: this session allocated it, and it is idle, as the trait requires.
        unsafe { (self.bridge.release)(self.session, staging.as_ptr().cast()) };
    }

    unsafe fn pin(&mut self, pages: Range<usize>) -> Result<bool, Fault> {
        // SAFETY: the session is live, and the pages stay mapped, as the trait requires.
        let status = unsafe { (self.bridge.pin)(self.session, HostAddress::new(pages.start), pages.len()) };
        Ok(self.bridge.check(status).is_ok())
    }

    unsafe fn unpin(&mut self, start: HostAddress) {
        // SAFETY: this session pinned the pages, and they are idle, as the trait requires.
        unsafe { (self.bridge.unpin)(self.session, start) };
    }

    fn stream_opener(&self) -> Option<StreamOpener> {
        let Self { loaded, index, .. } = *self;
        Some(Arc::new(move || Self::open(loaded, index)))
    }

    fn solver(&mut self) -> Result<&mut dyn Solver, Fault> {
        self.lapack()?;
        Ok(self)
    }

    unsafe fn submit(&mut self, work: Work, after: &[Event]) -> Result<Event, Fault> {
        work.assert_preconditions();
        let Self { bridge, session, .. } = *self;
        let queue = match work.queue() {
            Queue::Upload => 0,
            Queue::Compute => COMPUTE,
            Queue::Download => 2,
        };
        let mut event = Event(0);
        let status = match work {
            Work::Direct(_) => return Err(Fault::no_direct_copies()),
            Work::Emulated(_) => return Err(Fault::no_emulation()),
            Work::Staged(Transfer { direction, staging, device, offset, bytes }) => {
                let (staging, device) = (staging.as_ptr(), device.address_at(offset).as_ptr());
                let (from, to) = match direction {
                    Direction::Up => (staging, device),
                    Direction::Down => (device, staging),
                };
                // SAFETY: both ends outlast the copy, as the trait requires. The bridge checks the events.
                unsafe {
                    (bridge.copy)(
                        session,
                        queue,
                        to.cast(),
                        from.cast(),
                        bytes,
                        after.as_ptr(),
                        after.len(),
                        &mut event,
                    )
                }
            }
            // SAFETY: the buffers outlast the kernel, as the trait requires.
            Work::Kernel(call) => return unsafe { self.launch(&call, after) },
            // SAFETY: likewise.
            Work::Batched(batch) => return unsafe { self.launch_batch(&batch, after) },
        };
        bridge.check(status).map(|()| event)
    }

    fn wait(&mut self, event: Event) -> Result<(), Fault> {
        // SAFETY: the session is live, and the bridge checks the index.
        self.bridge.check(unsafe { (self.bridge.wait)(self.session, event) })
    }

    fn drain(&mut self) -> Result<(), Fault> {
        self.last_kernel = None;
        // SAFETY: the session is live.
        self.bridge.check(unsafe { (self.bridge.drain)(self.session) })
    }
}

impl Solver for Sycl {
    fn file(&self) -> &Path {
        self.lapack.as_ref().map_or(Path::new(""), |lapack| &lapack.file)
    }

    fn pivot_width(&self) -> Width {
        Width::Ilp64
    }

    fn workspace_bytes(&mut self, call: &SolverCall<View<RawBuffer>>) -> Result<usize, Fault> {
        self.lapack()?.workspace_bytes(call)
    }

    unsafe fn run(&mut self, call: &SolverCall<View<RawBuffer>>, workspace: RawBuffer) -> Result<Solved, Fault> {
        call.assert_preconditions(self.pivot_width());
        if let Some(event) = self.last_kernel {
            self.wait(event)?;
        }
        // SAFETY: the compute queue is idle now, and the rest is as the trait requires.
        unsafe { self.lapack()?.run(call, workspace) }
    }
}
