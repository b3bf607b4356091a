//! An open OpenCL device.

use super::api::{
    BLOCKING, ClDevice, ClEvent, IN_PLACE, MAP_READ_WRITE, NON_BLOCKING, ON_HOST, OpenCl, PINNED, check, create,
};
use super::context::Context;
use super::gemm::{ClBlast, Gemms};
use super::triangle::{LARGEST_ORDER, Triangles};
use crate::device::{Device, Direction, Event, Fault, HostAddress, KernelKind, RawBuffer, Transfer, Work};
use crate::op::Call;
use crate::plan::View;
use libc::c_uint;
use std::collections::HashMap;
use std::ops::Range;
use std::ptr::{null, null_mut};

pub(super) struct OpenClDevice {
    context: Context,
    clblast: ClBlast,
    triangles: Triangles,
    /// The buffer behind each piece of staging.
    mapped: HashMap<HostAddress, RawBuffer>,
}

impl OpenClDevice {
    pub fn open(api: OpenCl, gemms: Gemms, device: ClDevice) -> Result<Box<dyn Device>, Fault> {
        let context = Context::open(api, device)?;
        Ok(Box::new(Self {
            context,
            clblast: ClBlast::new(gemms),
            triangles: Triangles::default(),
            mapped: HashMap::new(),
        }))
    }

    /// # Safety
    /// The buffers are this device's, and hold the call's matrices until it is complete.
    unsafe fn launch(&mut self, call: &Call<View<RawBuffer>>) -> Result<(), Fault> {
        // SAFETY: the buffers are this device's and outlive the kernel, and the halves lie within them.
        unsafe {
            match KernelKind::of(call.routine)? {
                KernelKind::Gemm => self.clblast.gemm(&mut self.context, call),
                KernelKind::Trmm | KernelKind::Trsm if call.k > LARGEST_ORDER => {
                    call.halves(LARGEST_ORDER).iter().try_for_each(|half| self.launch(half))
                }
                KernelKind::Trmm | KernelKind::Trsm => self.triangles.launch(&mut self.context, call),
            }
        }
    }

    /// Makes the compute queue wait for `events`, since CLBlast takes none to wait for.
    fn follow(&mut self, events: &[ClEvent]) -> Result<(), Fault> {
        if events.is_empty() {
            return Ok(());
        }
        let queue = self.context.queues.compute;
        // SAFETY: the queue and the events are live.
        self.context.enqueue("ordering queues", |api, event| unsafe {
            (api.barrier)(queue, events.len() as c_uint, events.as_ptr(), event)
        })
    }

    /// Maps all of a new buffer as staging, or else releases it.
    fn map(&mut self, buffer: RawBuffer, bytes: usize) -> Result<HostAddress, Fault> {
        let Context { api, queues, .. } = &self.context;
        // SAFETY: the queue is live, and the mapping is of the whole new buffer.
        let mapping = create("pinning", |status| unsafe {
            (api.map)(queues.upload, buffer, BLOCKING, MAP_READ_WRITE, 0, bytes, 0, null(), null_mut(), status)
        });
        match mapping {
            Ok(staging) => {
                self.mapped.insert(staging, buffer);
                Ok(staging)
            }
            Err(fault) => {
                // SAFETY: nothing else knows of the buffer.
                unsafe { (api.release_buffer)(buffer) };
                Err(fault)
            }
        }
    }

    /// An engine that holds no staging has given back everything, and the workspace goes with that.
    fn release_idle_workspace(&mut self) {
        if self.mapped.is_empty() {
            self.clblast.release_workspace(&self.context);
        }
    }
}

impl Device for OpenClDevice {
    fn allocate(&mut self, bytes: usize) -> Result<RawBuffer, Fault> {
        self.context.allocate(bytes, 0)
    }

    unsafe fn release(&mut self, buffer: RawBuffer) {
        // SAFETY: this gives up the one reference that `allocate` made, as the trait requires.
        unsafe { (self.context.api.release_buffer)(buffer) };
        self.release_idle_workspace();
    }

    fn allocate_staging(&mut self, bytes: usize) -> Result<HostAddress, Fault> {
        let buffer = self.context.allocate(bytes, PINNED)?;
        self.map(buffer, bytes)
    }

    unsafe fn release_staging(&mut self, staging: HostAddress) {
        let Context { api, queues, .. } = &self.context;
        if let Some(buffer) = self.mapped.remove(&staging) {
            // SAFETY: this is the buffer's one mapping, and nothing uses it again, as the trait requires.
            unsafe {
                (api.unmap)(queues.upload, buffer, staging, 0, null(), null_mut());
                (api.finish)(queues.upload);
                (api.release_buffer)(buffer);
            }
        }
        self.release_idle_workspace();
    }

    unsafe fn pin(&mut self, pages: Range<usize>) -> Result<bool, Fault> {
        let Context { api, handle, .. } = &self.context;
        // SAFETY: the context is live, and the pages outlast the buffer, as the trait requires.
        let buffer = create("pinning", |status| unsafe {
            (api.create_buffer)(*handle, ON_HOST, pages.len(), HostAddress::new(pages.start), status)
        })?;
        // The mapping of such a buffer is the pages themselves.
        self.map(buffer, pages.len()).map(|_| true)
    }

    unsafe fn unpin(&mut self, start: HostAddress) {
        // SAFETY: the pages are staging that is idle, as the trait requires.
        unsafe { self.release_staging(start) };
    }

    unsafe fn borrow(&mut self, pages: Range<usize>) -> Result<RawBuffer, Fault> {
        let Context { api, handle, .. } = &self.context;
        // SAFETY: the context is live. The pages are readable, as the trait requires, and the buffer is read-only.
        create("borrowing a matrix", |status| unsafe {
            (api.create_buffer)(*handle, IN_PLACE, pages.len(), HostAddress::new(pages.start), status)
        })
    }

    unsafe fn give_back(&mut self, borrowed: RawBuffer) {
        // SAFETY: this gives up the one reference that `borrow` made, as the trait requires.
        unsafe { (self.context.api.release_buffer)(borrowed) };
    }

    unsafe fn submit(&mut self, work: Work, after: &[Event]) -> Result<Event, Fault> {
        work.assert_preconditions();
        let queue = self.context.queues[work.queue()];
        let events: Vec<_> = after.iter().map(|&event| self.context.cl_event(event)).collect();
        let count = events.len() as c_uint;
        let after = if events.is_empty() { null() } else { events.as_ptr() };
        match work {
            Work::Direct(_) => return Err(Fault::no_direct_copies()),
            Work::Emulated(_) => return Err(Fault::no_emulation()),
            Work::Staged(Transfer { direction, staging, device, offset, bytes }) => {
                let copy = match direction {
                    Direction::Up => self.context.api.write,
                    Direction::Down => self.context.api.read,
                };
                // SAFETY: the events are live, and both ends outlast the copy, as the trait requires.
                self.context.enqueue("a copy", |_, event| unsafe {
                    copy(queue, device, NON_BLOCKING, offset, bytes, staging, count, after, event)
                })?;
            }
            // SAFETY: the buffers outlast the kernel, as the trait requires.
            Work::Kernel(call) => self.follow(&events).and_then(|()| unsafe { self.launch(&call) })?,
            Work::Batched(batch) => {
                self.follow(&events)?;
                // SAFETY: the buffers outlast the batch, as the trait requires.
                unsafe { self.clblast.batch(&mut self.context, &batch) }?;
            }
        }
        // Another queue may wait for this event, and nothing starts until it is flushed.
        // SAFETY: the queue is live.
        check(unsafe { (self.context.api.flush)(queue) }, "a flush")?;
        Ok(self.context.last_event())
    }

    fn wait(&mut self, event: Event) -> Result<(), Fault> {
        self.context.wait(event)
    }

    fn drain(&mut self) -> Result<(), Fault> {
        self.context.drain()
    }
}
