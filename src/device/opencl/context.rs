//! A context with its queues, and the events of what has been put on them.

use super::api::{
    COMPLETE, ClContext, ClDevice, ClEvent, ClQueue, EXECUTION_STATUS, OpenCl, READ_WRITE, check, create,
};
use crate::device::{Event, Fault, HostAddress, RawBuffer};
use crate::plan::PerQueue;
use libc::c_int;
use std::ptr::{null, null_mut};

/// The context and its queues are never released.
pub(super) struct Context {
    pub api: OpenCl,
    pub device: ClDevice,
    pub handle: ClContext,
    pub queues: PerQueue<ClQueue>,
    /// One for each [`Event`]. Each is live until the next drain.
    events: Vec<ClEvent>,
    /// Events before this one are known to have succeeded.
    events_checked: usize,
}

impl Context {
    pub fn open(api: OpenCl, device: ClDevice) -> Result<Self, Fault> {
        // SAFETY: one device that the loader listed, no properties and no callback.
        let handle = create("creating a context", |status| unsafe {
            (api.create_context)(null(), 1, &device, null(), null_mut(), status)
        })?;
        // SAFETY: the context is of this device.
        let queue = || create("creating a queue", |status| unsafe { (api.create_queue)(handle, device, 0, status) });
        let queues = PerQueue { upload: queue()?, compute: queue()?, download: queue()? };
        Ok(Self { api, device, handle, queues, events: Vec::new(), events_checked: 0 })
    }

    /// A buffer that kernels may read and write, with any `further_flags` that need no host pointer.
    pub fn allocate(&self, bytes: usize, further_flags: u64) -> Result<RawBuffer, Fault> {
        let flags = READ_WRITE | further_flags;
        // SAFETY: the context is live, and no host memory is named.
        create("an allocation", |status| unsafe {
            (self.api.create_buffer)(self.handle, flags, bytes, HostAddress::NULL, status)
        })
    }

    /// Queues something that gives an event.
    pub fn enqueue(&mut self, what: &str, enqueue: impl FnOnce(&OpenCl, *mut ClEvent) -> c_int) -> Result<(), Fault> {
        let mut event = ClEvent::default();
        check(enqueue(&self.api, &mut event), what)?;
        self.events.push(event);
        Ok(())
    }

    /// The event of what was queued last.
    pub fn last_event(&self) -> Event {
        Event(self.events.len() - 1)
    }

    pub fn cl_event(&self, event: Event) -> ClEvent {
        self.events[event.0]
    }

    pub fn wait(&mut self, event: Event) -> Result<(), Fault> {
        // SAFETY: the event is live.
        check(unsafe { (self.api.wait)(1, &self.cl_event(event)) }, "a wait")?;
        // OpenCL does not promise that a failure reaches the work that waited for it.
        for index in self.events_checked..event.0 {
            let mut state = 0;
            // SAFETY: the event is live, and the output is a local of the size given.
            let status = unsafe {
                (self.api.event_info)(self.events[index], EXECUTION_STATUS, size_of::<c_int>(), &mut state, null_mut())
            };
            check(status, "a wait")?;
            // A state below `COMPLETE` is the status of a failure; those above it are still on their way.
            check(state.min(COMPLETE), "queued work")?;
            if state == COMPLETE && index == self.events_checked {
                self.events_checked += 1;
            }
        }
        Ok(())
    }

    pub fn drain(&mut self) -> Result<(), Fault> {
        // SAFETY: the queues are live.
        let statuses = self.queues.into_array().map(|queue| unsafe { (self.api.finish)(queue) });
        for event in self.events.drain(..) {
            // SAFETY: the event is live, and is forgotten here.
            unsafe { (self.api.release_event)(event) };
        }
        self.events_checked = 0;
        statuses.into_iter().try_for_each(|status| check(status, "a wait"))
    }
}
