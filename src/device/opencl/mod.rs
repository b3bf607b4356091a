//! CLBlast on OpenCL: integrated GPUs, and cards that their vendor's library rejects.

mod api;
mod kernels;
mod platforms;

pub use api::{Gemm, OpenCl};
pub use platforms::list;

use super::table::{Handle, constants};
use super::{Buffer, Device, Direction, Event, Fault, Space, Transfer, Work};
use libc::{c_int, c_uint};
use num_complex::{Complex32, Complex64};
use std::collections::HashMap;
use std::ptr::{null, null_mut};

constants! {
    TYPE_CPU: u64 = 2, "CL_DEVICE_TYPE_CPU";
    TYPE_GPU: u64 = 4, "CL_DEVICE_TYPE_GPU";
    VENDOR_ID: c_uint = 0x1001, "CL_DEVICE_VENDOR_ID";
    COMPUTE_UNITS: c_uint = 0x1002, "CL_DEVICE_MAX_COMPUTE_UNITS";
    CLOCK_MHZ: c_uint = 0x100c, "CL_DEVICE_MAX_CLOCK_FREQUENCY";
    LARGEST_BUFFER: c_uint = 0x1010, "CL_DEVICE_MAX_MEM_ALLOC_SIZE";
    SINGLE_CONFIG: c_uint = 0x101b, "CL_DEVICE_SINGLE_FP_CONFIG";
    MEMORY: c_uint = 0x101f, "CL_DEVICE_GLOBAL_MEM_SIZE";
    NAME: c_uint = 0x102b, "CL_DEVICE_NAME";
    DOUBLE_CONFIG: c_uint = 0x1032, "CL_DEVICE_DOUBLE_FP_CONFIG";
    SHARES_MEMORY: c_uint = 0x1035, "CL_DEVICE_HOST_UNIFIED_MEMORY";
    IEEE: usize = 7, "CL_FP_DENORM | CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST";
    READ_WRITE: u64 = 1, "CL_MEM_READ_WRITE";
    IN_PLACE: u64 = 12, "CL_MEM_READ_ONLY | CL_MEM_USE_HOST_PTR";
    PINNED: u64 = 16, "CL_MEM_ALLOC_HOST_PTR";
    MAP_READ_WRITE: u64 = 3, "CL_MAP_READ | CL_MAP_WRITE";
    EXECUTION_STATUS: c_uint = 0x11d3, "CL_EVENT_COMMAND_EXECUTION_STATUS";
    ALLOCATION_FAILURE: c_int = -4, "CL_MEM_OBJECT_ALLOCATION_FAILURE";
    OUT_OF_RESOURCES: c_int = -5, "CL_OUT_OF_RESOURCES";
    OUT_OF_HOST_MEMORY: c_int = -6, "CL_OUT_OF_HOST_MEMORY";
    BUILD_FAILURE: c_int = -11, "CL_BUILD_PROGRAM_FAILURE";
    INVALID_BUFFER_SIZE: c_int = -61, "CL_INVALID_BUFFER_SIZE";
    NO_DOUBLE: c_int = -2044, "CLBlastNoDoublePrecision";
}

fn check(status: c_int, what: &str) -> Result<(), Fault> {
    let fault = match status {
        0 => return Ok(()),
        ALLOCATION_FAILURE | OUT_OF_RESOURCES | OUT_OF_HOST_MEMORY | INVALID_BUFFER_SIZE => Fault::OutOfMemory,
        BUILD_FAILURE | NO_DOUBLE => Fault::Unsupported,
        _ => Fault::Lost,
    };
    Err(fault(format!("{what} (OpenCL status {status})")))
}

/// Calls a function that returns an object and gives its status through its last argument.
fn create(what: &str, function: impl FnOnce(*mut c_int) -> Handle) -> Result<Handle, Fault> {
    let mut status = 0;
    let handle = function(&mut status);
    check(status, what).map(|()| handle)
}

type Gemms = (Gemm<f32>, Gemm<f64>, Gemm<Complex32>, Gemm<Complex64>);

struct Context {
    api: OpenCl,
    gemms: Gemms,
    device: Handle,
    context: Handle,
    queues: [Handle; 3],
    events: Vec<Handle>,
    /// Events before this one are known to have succeeded.
    events_checked: usize,
    /// The buffer behind each piece of staging.
    mapped: HashMap<Buffer, Handle>,
    /// CLBlast's workspace and its size.
    workspace: (Handle, usize),
    triangle_kernels: [Option<Handle>; 4],
}

impl Context {
    fn open(api: OpenCl, gemms: Gemms, device: Handle) -> Result<Self, Fault> {
        // SAFETY: one device that the loader listed, no properties and no callback.
        let context =
            create("creating a context", |status| unsafe { (api.create_context)(null(), 1, &device, 0, 0, status) })?;
        // SAFETY: the context is of this device.
        let queue = || create("creating a queue", |status| unsafe { (api.create_queue)(context, device, 0, status) });
        let queues = [queue()?, queue()?, queue()?];
        let (events, mapped) = Default::default();
        Ok(Self {
            api,
            gemms,
            device,
            context,
            queues,
            events,
            events_checked: 0,
            mapped,
            workspace: (0, 0),
            triangle_kernels: [None; 4],
        })
    }

    /// Replaces the workspace. OpenCL keeps the old one until the kernels that use it are done.
    fn resize_workspace(&mut self, bytes: usize) -> Result<(), Fault> {
        if let (buffer @ 1.., _) = std::mem::take(&mut self.workspace) {
            // SAFETY: this gives up our one reference.
            unsafe { (self.api.release_buffer)(buffer) };
        }
        if bytes > 0 {
            self.workspace = (self.allocate(Space::Device, bytes)?, bytes);
        }
        Ok(())
    }

    /// Queues something that gives an event.
    fn enqueue(&mut self, what: &str, enqueue: impl FnOnce(&OpenCl, *mut Handle) -> c_int) -> Result<(), Fault> {
        let mut event = 0;
        check(enqueue(&self.api, &mut event), what)?;
        self.events.push(event);
        Ok(())
    }
}

impl Device for Context {
    fn allocate(&mut self, space: Space, bytes: usize) -> Result<Buffer, Fault> {
        let (api, flags) = (&self.api, if space == Space::Staging { READ_WRITE | PINNED } else { READ_WRITE });
        // SAFETY: the context is live, and the mapping is of the whole new buffer.
        unsafe {
            let buffer = create("an allocation", |status| (api.create_buffer)(self.context, flags, bytes, 0, status))?;
            if space == Space::Device {
                return Ok(buffer);
            }
            let address = create("pinning", |status| {
                (api.map)(self.queues[0], buffer, 1, MAP_READ_WRITE, 0, bytes, 0, null(), null_mut(), status)
            });
            self.mapped.insert(
                *address.as_ref().inspect_err(|_| _ = (api.release_buffer)(buffer)).map_err(Fault::clone)?,
                buffer,
            );
            address
        }
    }

    unsafe fn release(&mut self, space: Space, buffer: Buffer) {
        // SAFETY: the caller vouches for the buffer.
        unsafe {
            if space == Space::Device {
                (self.api.release_buffer)(buffer);
            } else if let Some(pinned) = self.mapped.remove(&buffer) {
                (self.api.unmap)(self.queues[0], pinned, buffer, 0, null(), null_mut());
                (self.api.finish)(self.queues[0]);
                (self.api.release_buffer)(pinned);
            }
        }
        if self.mapped.is_empty() {
            let _ = self.resize_workspace(0);
        }
    }

    fn borrow(&mut self, bytes: std::ops::Range<usize>) -> Result<Buffer, Fault> {
        // SAFETY: the context is live. The memory is only read, and only by work that is submitted later.
        let buffer =
            |status| unsafe { (self.api.create_buffer)(self.context, IN_PLACE, bytes.len(), bytes.start, status) };
        create("borrowing a matrix", buffer)
    }

    fn give_back(&mut self, borrowed: Buffer) {
        // SAFETY: this gives up the one reference that `borrow` made.
        unsafe { (self.api.release_buffer)(borrowed) };
    }

    unsafe fn submit(&mut self, work: Work, after: &[Event]) -> Result<Event, Fault> {
        let queue = self.queues[work.queue() as usize];
        let after: Vec<_> = after.iter().map(|&event| self.events[event]).collect();
        let (count, after) = (after.len() as c_uint, if after.is_empty() { null() } else { after.as_ptr() });
        // SAFETY: the events are live, and the caller vouches for the buffers.
        unsafe {
            match work {
                Work::Direct(_) => return Err(Fault::no_direct_copies()),
                Work::Staged(Transfer { direction, staging, device, offset, bytes }) => {
                    let copy = match direction {
                        Direction::Up => self.api.write,
                        Direction::Down => self.api.read,
                    };
                    self.enqueue("a copy", |_, event| {
                        copy(queue, device, 0, offset, bytes, staging, count, after, event)
                    })?;
                }
                Work::Kernel(call) => {
                    // CLBlast takes no events to wait for.
                    if count > 0 {
                        self.enqueue("ordering queues", |api, event| (api.barrier)(queue, count, after, event))?;
                    }
                    self.launch(call)?;
                }
            }
            // Another queue may wait for this event, and nothing starts until it is flushed.
            check((self.api.flush)(queue), "a flush")?;
        }
        Ok(self.events.len() - 1)
    }

    fn wait(&mut self, event: Event) -> Result<(), Fault> {
        // SAFETY: the event is live.
        check(unsafe { (self.api.wait)(1, &self.events[event]) }, "a wait")?;
        // OpenCL does not promise that a failure reaches the work that waited for it.
        for index in self.events_checked..event {
            let mut state = 0;
            // SAFETY: the event is live, and the output is a local of the size given.
            let status = unsafe {
                (self.api.event_info)(self.events[index], EXECUTION_STATUS, size_of::<c_int>(), &mut state, null_mut())
            };
            check(status, "a wait").and(check(state.min(0), "queued work"))?;
            self.events_checked += usize::from(state == 0 && index == self.events_checked);
        }
        Ok(())
    }

    fn drain(&mut self) -> Result<(), Fault> {
        // SAFETY: the queues and events are live, and each event is released once.
        let statuses = unsafe {
            let statuses = self.queues.map(|queue| (self.api.finish)(queue));
            self.events.drain(..).for_each(|event| _ = (self.api.release_event)(event));
            statuses
        };
        self.events_checked = 0;
        statuses.into_iter().try_for_each(|status| check(status, "a wait"))
    }
}
