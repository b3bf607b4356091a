//! CLBlast on OpenCL: integrated GPUs, and cards that their vendor's library rejects.

mod api;

pub use api::{Gemm, OpenCl};

use super::locate::{self, Search};
use super::table::{Handle, constants};
use super::{Buffer, Candidate, Class, Device, Event, Fault, Info, Space, Unusable, Vendor, Work, c_text};
use crate::call::{Call, Diag, Elem, Kind, Scalar, Side, Trans};
use crate::config::{Backend, Settings};
use crate::host::COLUMN_MAJOR;
use crate::plan::{Queue, View};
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

/// Triangles up to this order go to our own kernel; larger ones are halved.
const TRIANGLE_ORDER: usize = 32;
/// A fixed size, since some runtimes compile a kernel again for each.
const WORK_GROUP: usize = 32;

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

    unsafe fn launch(&mut self, call: &Call<View<Buffer>>) -> Result<(), Fault> {
        let single = |value: Scalar| Complex32::new(value.re as f32, value.im as f32);
        // SAFETY: the caller vouches for the buffers, and the halves lie within them.
        unsafe {
            match (call.routine.kind, call.routine.elem) {
                (_, Elem::Bf16 | Elem::I8) => Err(Fault::Unsupported(format!("CLBlast has no {}", call.routine))),
                (Kind::Gemm, Elem::S) => self.gemm(self.gemms.0, call, |value| value.re as f32),
                (Kind::Gemm, Elem::D) => self.gemm(self.gemms.1, call, |value| value.re),
                (Kind::Gemm, Elem::C) => self.gemm(self.gemms.2, call, single),
                (Kind::Gemm, Elem::Z) => self.gemm(self.gemms.3, call, |value| value),
                _ if call.k > TRIANGLE_ORDER => {
                    call.halves(TRIANGLE_ORDER).iter().try_for_each(|half| self.launch(half))
                }
                _ => self.triangle(call),
            }
        }
    }

    unsafe fn gemm<T>(
        &mut self,
        clblast: Gemm<T>,
        call: &Call<View<Buffer>>,
        narrow: impl Fn(Scalar) -> T,
    ) -> Result<(), Fault> {
        let Call { m, n, k, a, b, c, .. } = *call;
        let (transa, transb, mut queue, mut bytes) =
            (call.transa.cblas(), call.transb.cblas(), self.queues[Queue::Compute as usize], 0);
        // SAFETY: the queue is live, and the output is a local.
        #[rustfmt::skip]
        let status = unsafe { (clblast.workspace_bytes)(COLUMN_MAJOR, transa, transb, m, n, k, a.offset, a.ld, b.offset, b.ld, c.offset, c.ld, &mut queue, &mut bytes) };
        check(status, "sizing CLBlast's workspace")?;
        if bytes > self.workspace.1 {
            self.resize_workspace(bytes)?;
        }
        let (alpha, beta, workspace) = (narrow(call.alpha), narrow(call.beta), self.workspace.0);
        // SAFETY: the caller vouches for the buffers, and the workspace is as large as CLBlast asked.
        #[rustfmt::skip]
        return self.enqueue("CLBlast's gemm", |_, event| unsafe {
            (clblast.gemm)(COLUMN_MAJOR, transa, transb, m, n, k, alpha, a.buffer, a.offset, a.ld, b.buffer, b.offset, b.ld, beta, c.buffer, c.offset, c.ld, &mut queue, event, workspace)
        });
    }

    fn triangle_kernel(&mut self, elem: Elem) -> Result<Handle, Fault> {
        if let Some(kernel) = self.triangle_kernels[elem as usize] {
            return Ok(kernel);
        }
        let (api, source) = (&self.api, include_str!("triangle.cl"));
        let real = if elem.is_double() { "double" } else { "float" };
        let options = format!("-w -DREAL={real} -DCOMPLEX={} -DORDER={TRIANGLE_ORDER}\0", u8::from(elem.is_complex()));
        // SAFETY: one source with its length, C strings, and objects of this context.
        let kernel = unsafe {
            let program = create("reading a kernel", |status| {
                (api.create_program)(self.context, 1, &source.as_ptr(), &source.len(), status)
            })?;
            check((api.build_program)(program, 1, &self.device, options.as_ptr().cast(), 0, 0), "compiling a kernel")?;
            create("creating a kernel", |status| (api.create_kernel)(program, c"triangle".as_ptr(), status))?
        };
        Ok(*self.triangle_kernels[elem as usize].insert(kernel))
    }

    unsafe fn triangle(&mut self, call: &Call<View<Buffer>>) -> Result<(), Fault> {
        let (kernel, format) = (self.triangle_kernel(call.routine.elem)?, call.routine.elem.output());
        // X op(A) is the transpose of op(A)' X'.
        let left = call.side == Side::Left;
        let count = if left { call.n } else { call.m };
        let layout = |view: View<Buffer>, as_stored, cols| {
            if as_stored { [view.offset, 1, view.ld, cols] } else { [view.offset, view.ld, 1, cols] }
                .map(|number| number as c_int)
        };
        let (a_at, x_at) = (layout(call.a, (call.transa == Trans::N) == left, call.k), layout(call.c, left, count));
        let how = [
            call.routine.kind == Kind::Trsm,
            call.depends_on_later(),
            call.diag == Diag::Unit,
            call.transa == Trans::C,
        ]
        .map(c_int::from);
        let (alpha, scaled) = (format.encode(call.alpha), c_int::from(call.alpha != Scalar::ONE));
        fn value<T>(value: &T) -> (usize, *const u8) {
            (size_of::<T>(), std::ptr::from_ref(value).cast())
        }
        let arguments = [
            value(&call.a.buffer),
            value(&a_at),
            value(&call.c.buffer),
            value(&x_at),
            value(&how),
            (format.bytes(), alpha.as_ptr()),
            value(&scaled),
        ];
        for (index, (bytes, address)) in (0..).zip(arguments) {
            // SAFETY: each value has the size given, and is copied.
            check(unsafe { (self.api.set_argument)(kernel, index, bytes, address) }, "setting a kernel's argument")?;
        }
        let (queue, items) = (self.queues[Queue::Compute as usize], count.next_multiple_of(WORK_GROUP));
        // SAFETY: the caller vouches for the buffers; work-items past the last vector do nothing.
        self.enqueue("a triangular kernel", |api, event| unsafe {
            (api.launch)(queue, kernel, 1, null(), &items, &WORK_GROUP, 0, null(), event)
        })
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
                Work::Upload { staging, device, bytes } | Work::Download { staging, device, bytes } => {
                    let copy = if work.queue() == Queue::Upload { self.api.write } else { self.api.read };
                    self.enqueue("a copy", |_, event| copy(queue, device, 0, 0, bytes, staging, count, after, event))?;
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

/// Calls a function that fills a list of handles. Failure is an empty list.
fn handles(fill: impl FnOnce(c_uint, *mut Handle, *mut c_uint) -> c_int) -> Vec<Handle> {
    let (mut handles, mut count) = (vec![0; 64], 0);
    let status = fill(64, handles.as_mut_ptr(), &mut count);
    handles.truncate(if status == 0 { count as usize } else { 0 });
    handles
}

fn describe(api: &OpenCl, device: Handle, kind: u64) -> Info {
    fn query<const BYTES: usize>(api: &OpenCl, device: Handle, what: c_uint) -> [u8; BYTES] {
        let mut value = [0; BYTES];
        // SAFETY: the room is as stated. On failure it stays zero.
        unsafe { (api.device_info)(device, what, BYTES, value.as_mut_ptr(), null_mut()) };
        value
    }
    let number = |what| usize::from_le_bytes(query(api, device, what));
    let class = if kind == TYPE_CPU {
        Class::Cpu
    } else if number(SHARES_MEMORY) != 0 {
        Class::Integrated
    } else {
        Class::Discrete
    };
    let is_ieee = |elem: &Elem| number(if elem.is_double() { DOUBLE_CONFIG } else { SINGLE_CONFIG }) & IEEE == IEEE;
    Info {
        name: c_text(&query::<1024>(api, device, NAME)),
        elems: Elem::STANDARD.into_iter().filter(is_ieee).collect(),
        reads_in_place: class != Class::Discrete,
        memory_bytes: number(MEMORY),
        largest_buffer_bytes: number(LARGEST_BUFFER),
        compute_units: number(COMPUTE_UNITS),
        clock_mhz: number(CLOCK_MHZ),
        ..Info::sketch(Backend::Opencl, Vendor::from_pci(number(VENDOR_ID) as u32), class)
    }
}

/// Loads OpenCL and lists its GPUs, or without any its CPU devices.
pub fn list(settings: &Settings) -> Result<Vec<Candidate>, Unusable> {
    let folders = || locate::environments(settings).into_iter().map(|prefix| prefix.join("lib"));
    let mut search = Search::new(&["libOpenCL.so.1"], folders());
    let api = search.find(|library| OpenCl::load(library, 0, ""));
    let api = api.ok_or_else(|| Unusable::new(search.failure(), "install the OpenCL loader (ocl-icd-libopencl1)"))?;
    let mut search = Search::new(&["libclblast.so.1"], folders());
    let gemms = search.find(|clblast| {
        Ok((
            Gemm::load(clblast, 0, "s")?,
            Gemm::load(clblast, 0, "d")?,
            Gemm::load(clblast, 0, "c")?,
            Gemm::load(clblast, 0, "z")?,
        ))
    });
    let gemms: Gemms = gemms.ok_or_else(|| Unusable::new(search.failure(), "install CLBlast (libclblast1)"))?;

    const DRIVER: &str =
        "install the GPU's OpenCL driver (intel-opencl-icd, mesa-opencl-icd or ROCm's), and check clinfo";
    // SAFETY: `handles` passes room for as many as it says.
    let platforms = handles(|room, platforms, count| unsafe { (api.platforms)(room, platforms, count) });
    let of_kind = |kind| {
        let devices = platforms.iter().flat_map(|&platform| {
            // SAFETY: as above, on a platform that the loader listed.
            handles(|room, devices, count| unsafe { (api.devices)(platform, kind, room, devices, count) })
        });
        let candidate = |device| {
            let open = move || {
                Ok(Box::new(Context::open(api, gemms, device).map_err(|fault| Unusable::new(fault, DRIVER))?)
                    as Box<dyn Device>)
            };
            Candidate { info: describe(&api, device, kind), open: Box::new(open) }
        };
        Some(devices.map(candidate).collect::<Vec<_>>()).filter(|candidates| !candidates.is_empty())
    };
    of_kind(TYPE_GPU).or_else(|| of_kind(TYPE_CPU)).ok_or_else(|| Unusable::new("OpenCL shows no device", DRIVER))
}
