//! CUDA and HIP: one implementation, with a column of symbols for each.

mod api;
pub mod cublasxt;
pub mod cuda;
pub mod direct;
pub mod probe;
pub mod rocm;

pub use api::{Blas, Kernels, Runtime};

use super::table::Handle;
use super::{Access, Buffer, Device, Direction, Event, Fault, LaneOpener, Progress, Space, Transfer, Work, c_text};
use crate::op::Call;
use crate::plan::{Queue, View};
use crate::routine::{Elem, Encoded, Format, Kind, Operand, Routine};
use crate::sys::dl::Library;
use crate::sys::process;
use direct::Direct;
use libc::{c_int, c_uint};

/// Declares the constants that have one value in CUDA and HIP.
macro_rules! shared_constants {
    ($($name:ident: $type:ty = $value:literal, $cuda:literal, $hip:literal;)+) => {
        $(const $name: $type = $value;)+
        /// The constants that both back ends rely on, for CUDA and for HIP.
        pub const CONSTANTS: [&[super::table::Constant]; 2] = [&[$(($cuda, $name as i64)),+], &[$(($hip, $name as i64)),+]];
    };
}

shared_constants! {
    OUT_OF_MEMORY: c_int = 2, "CUDA_ERROR_OUT_OF_MEMORY", "hipErrorOutOfMemory";
    NO_DEVICE: c_int = 100, "CUDA_ERROR_NO_DEVICE", "hipErrorNoDevice";
    NOT_READY: c_int = 600, "CUDA_ERROR_NOT_READY", "hipErrorNotReady";
    STREAM_NON_BLOCKING: c_uint = 1, "CU_STREAM_NON_BLOCKING", "hipStreamNonBlocking";
    EVENT_BLOCKING_SYNC: c_uint = 1, "CU_EVENT_BLOCKING_SYNC", "hipEventBlockingSync";
    EVENT_DISABLE_TIMING: c_uint = 2, "CU_EVENT_DISABLE_TIMING", "hipEventDisableTiming";
    CAPTURE_RELAXED: c_int = 2, "CU_STREAM_CAPTURE_MODE_RELAXED", "hipStreamCaptureModeRelaxed";
    BUFFER_ID: c_int = 7, "CU_POINTER_ATTRIBUTE_BUFFER_ID", "HIP_POINTER_ATTRIBUTE_BUFFER_ID";
}

/// A kernel's arguments as C takes them.
struct Launch {
    handle: Handle,
    flags: Flags,
    sizes: [c_int; 3],
    alpha: Encoded,
    beta: Encoded,
    /// The address, leading dimension and format of A, B and C.
    matrices: [(Buffer, c_int, Format); 3],
}

/// A kernel's flags in the vendor's numbers.
struct Flags {
    side: c_int,
    uplo: c_int,
    transa: c_int,
    transb: c_int,
    diag: c_int,
}

/// What the two do differently.
trait Dialect: Clone + Send + Sync + 'static {
    /// The column of the tables.
    const COLUMN: usize;
    /// The names of the runtime and the BLAS.
    const NAMES: [&str; 2];
    /// The largest triangle that the library's trsm solves by substitution.
    const LARGEST_SUBSTITUTION: usize = usize::MAX;

    /// Makes the device current on this thread. `renew` after a reset.
    fn make_current(&mut self, renew: bool) -> c_int;

    /// Sets a new handle to full precision and repeatable results.
    fn configure(&self, handle: Handle) -> c_int;

    /// Comes before each kernel, for a library whose precision is not the same for every type.
    fn select_type(&self, _handle: Handle, _elem: Elem) -> c_int {
        0
    }

    /// Why a type must not be asked of the library, if that is so.
    fn forbids(&self, _elem: Elem) -> Option<String> {
        None
    }

    /// The way to copy without staging, if there is one.
    fn direct(&self) -> Option<&Direct> {
        None
    }

    fn flags(call: &Call<View<Buffer>>) -> Flags;

    /// What a status of the BLAS means; `None` for success.
    fn fault(status: c_int) -> Option<fn(String) -> Fault>;

    /// A gemm whose input and output formats differ.
    ///
    /// # Safety
    /// As for [`Device::submit`].
    unsafe fn mixed_gemm(&self, launch: &Launch) -> c_int;
}

impl Runtime {
    /// Starts the runtime and gives its devices, or its status.
    fn devices(&self) -> Result<Vec<c_int>, c_int> {
        let ok = |status| if status == 0 { Ok(()) } else { Err(status) };
        let mut count = 0;
        // SAFETY: each output is a local of the declared type.
        unsafe {
            ok((self.init)(0))?;
            ok((self.device_count)(&mut count))?;
            ok(if count > 0 { 0 } else { NO_DEVICE })?;
            let device = |ordinal| {
                let mut device = 0;
                ok((self.device)(&mut device, ordinal)).map(|()| device)
            };
            (0..count).map(device).collect()
        }
    }

    /// An attribute, or 0.
    fn attribute(&self, device: c_int, attribute: c_int) -> usize {
        let mut value = 0;
        // SAFETY: the output is a local of the declared type.
        let status = unsafe { (self.device_attribute)(&mut value, attribute, device) };
        if status == 0 { value.max(0) as usize } else { 0 }
    }

    fn name_and_memory(&self, device: c_int) -> (String, usize) {
        let (mut name, mut bytes) = ([0; 256], 0);
        // SAFETY: the outputs are locals, and the name's length is given. On failure they stay empty.
        unsafe {
            (self.device_name)(name.as_mut_ptr(), 255, device);
            (self.device_memory)(&mut bytes, device);
        }
        (c_text(&name), bytes)
    }
}

/// What a reset of the device destroys.
#[derive(Default)]
struct Session {
    handle: Handle,
    streams: [Handle; 3],
    events: Vec<Handle>,
    events_in_use: usize,
    /// A small buffer and its unique number, which tell us of a reset.
    witness: (Buffer, Option<u64>),
}

struct Streams<D> {
    dialect: D,
    library: Library,
    runtime: Runtime,
    blas: Blas,
    kernels: Vec<Kernels>,
    session: Session,
}

impl<D: Dialect> Streams<D> {
    /// Opens a device, and proves with one product that the library has kernels for it.
    fn open(dialect: D, runtime: Runtime, library: Library) -> Result<Self, String> {
        let blas = Blas::load(library, D::COLUMN, "")?;
        let kernels = Elem::STANDARD
            .iter()
            .map(|elem| Kernels::load(library, D::COLUMN, elem.prefix()))
            .collect::<Result<_, _>>()?;
        let mut device = Self { dialect, library, runtime, blas, kernels, session: Session::default() };
        device.start().and_then(|()| device.try_product()).map_err(|fault| fault.to_string())?;
        Ok(device)
    }

    fn check(status: c_int, what: &str) -> Result<(), Fault> {
        match status {
            0 => Ok(()),
            OUT_OF_MEMORY => Err(Fault::OutOfMemory(what.into())),
            _ => Err(Fault::Lost(format!("{} error {status} in {what}", D::NAMES[0]))),
        }
    }

    fn check_blas(status: c_int, what: impl std::fmt::Display) -> Result<(), Fault> {
        D::fault(status).map_or(Ok(()), |fault| Err(fault(format!("{what} ({} status {status})", D::NAMES[1]))))
    }

    /// Comes before each slow step of a start: `exit` waits for the one that is running.
    fn carry_on() -> Result<(), Fault> {
        if process::is_exiting() { Err(Fault::Lost("the program is exiting".into())) } else { Ok(()) }
    }

    fn enter(&mut self, renew: bool) -> Result<(), Fault> {
        // While another thread of the program captures a graph, allocation is forbidden unless a thread opts out.
        // SAFETY: the mode is a local. This affects only our own thread.
        unsafe { (self.runtime.capture_mode)(&mut { CAPTURE_RELAXED }) };
        Self::check(self.dialect.make_current(renew), "selecting the device")
    }

    fn start(&mut self) -> Result<(), Fault> {
        self.session = Session::default();
        Self::carry_on()?;
        self.enter(true)?;
        Self::carry_on()?;
        // SAFETY: the outputs are fields of the declared types, and the context is current.
        unsafe {
            for stream in &mut self.session.streams {
                Self::check((self.runtime.create_stream)(stream, STREAM_NON_BLOCKING), "creating a stream")?;
            }
            Self::check_blas((self.blas.create)(&mut self.session.handle), "creating a handle")?;
            let stream = self.session.streams[Queue::Compute as usize];
            Self::check_blas((self.blas.set_stream)(self.session.handle, stream), "setting the stream")?;
        }
        Self::check_blas(self.dialect.configure(self.session.handle), "setting the precision")?;
        let witness = self.allocate(Space::Device, 1024)?;
        self.session.witness = (witness, self.buffer_id(witness));
        Ok(())
    }

    fn buffer_id(&self, buffer: Buffer) -> Option<u64> {
        let mut id = 0;
        // SAFETY: the output is a local; an address that is no longer ours is only an error.
        (unsafe { (self.runtime.pointer_attribute)(&mut id, BUFFER_ID, buffer) } == 0).then_some(id)
    }

    fn try_product(&mut self) -> Result<(), Fault> {
        Self::carry_on()?;
        let views = [0, 64, 128].map(|offset| View { buffer: self.session.witness.0, offset, ld: 8 });
        let call = Call::shaped(Routine::new(Elem::S, Kind::Gemm), 8, 8, 8).placed(views);
        // SAFETY: three 8 by 8 matrices fit in the witness, whose contents do not matter.
        let submitted = unsafe { self.submit(Work::Kernel(&call), &[]) };
        submitted.and(self.drain())
    }

    /// Runs each kernel of one type once, so that the library loads them. A refusal is no failure.
    fn try_kernels(&mut self, elem: Elem) -> Result<(), Fault> {
        const ORDER: usize = 32;
        let buffer = self.allocate(Space::Device, 3 * ORDER * ORDER * Format::C64.bytes())?;
        let offsets = [0, ORDER * ORDER, 2 * ORDER * ORDER];
        let kinds: &[Kind] =
            if Elem::STANDARD.contains(&elem) { &[Kind::Gemm, Kind::Trmm, Kind::Trsm] } else { &[Kind::Gemm] };
        for &kind in kinds {
            let views = offsets.map(|offset| View { buffer, offset, ld: ORDER });
            let call = Call::shaped(Routine::new(elem, kind), ORDER, ORDER, ORDER).placed(views);
            // SAFETY: three matrices of any type fit in the buffer, whose contents do not matter.
            match unsafe { self.submit(Work::Kernel(&call), &[]) }.and(self.drain()) {
                Ok(()) | Err(Fault::Unsupported(_)) => {}
                Err(fault) => return Err(fault),
            }
        }
        // SAFETY: the queues have been drained.
        unsafe { self.release(Space::Device, buffer) };
        Ok(())
    }

    unsafe fn launch(&self, call: &Call<View<Buffer>>) -> Result<(), Fault> {
        if let Some(cause) = self.dialect.forbids(call.routine.elem) {
            return Err(Fault::Unsupported(cause));
        }
        if call.routine.kind == Kind::Trsm && call.k > D::LARGEST_SUBSTITUTION {
            // SAFETY: the halves lie within this call's matrices, and one stream runs them in order.
            return call.halves(D::LARGEST_SUBSTITUTION).iter().try_for_each(|half| unsafe { self.launch(half) });
        }
        let format = call.routine.elem.output();
        let matrix = |operand| {
            let block = call.block(operand);
            (block.place.buffer + block.place.offset * block.format.bytes(), block.place.ld as c_int, block.format)
        };
        let launch = Launch {
            handle: self.session.handle,
            flags: D::flags(call),
            sizes: [call.m, call.n, call.k].map(|size| size as c_int),
            alpha: format.encode(call.alpha),
            beta: format.encode(call.beta),
            matrices: [Operand::A, Operand::B, Operand::C].map(matrix),
        };
        let Launch { handle, sizes: [m, n, k], matrices: [(a, lda, _), (b, ldb, _), (c, ldc, _)], .. } = launch;
        let Flags { side, uplo, transa, transb, diag } = launch.flags;
        let (alpha, beta) = (launch.alpha.as_ptr(), launch.beta.as_ptr());
        Self::check_blas(self.dialect.select_type(handle, call.routine.elem), "setting the precision")?;
        // SAFETY: the caller vouches for the buffers; the scalars are read before each call returns.
        let status = unsafe {
            match (self.kernels.get(call.routine.elem as usize), call.routine.kind) {
                (None, _) => self.dialect.mixed_gemm(&launch),
                (Some(f), Kind::Trsm) => (f.trsm)(handle, side, uplo, transa, diag, m, n, alpha, a, lda, c, ldc),
                // cuBLAS and ROCm 6 take a separate output, which may be the input. ROCm 5 has
                // the same name without those last two arguments, and so ignores them.
                (Some(f), Kind::Trmm) => {
                    (f.trmm)(handle, side, uplo, transa, diag, m, n, alpha, a, lda, c, ldc, c, ldc)
                }
                (Some(f), _) => (f.gemm)(handle, transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc),
            }
        };
        Self::check_blas(status, call.routine)
    }
}

impl<D: Dialect> Device for Streams<D> {
    fn resume(&mut self) -> Result<bool, Fault> {
        let (witness, id) = self.session.witness;
        if self.enter(false).is_ok() && witness != 0 && self.buffer_id(witness) == id {
            return Ok(true);
        }
        // Whatever went wrong, the buffers from before cannot be trusted.
        self.start().map(|()| false).map_err(|fault| Fault::Lost(format!("after a reset: {fault}")))
    }

    fn free_bytes(&mut self) -> Option<usize> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: the outputs are locals.
        (unsafe { (self.runtime.memory_info)(&mut free, &mut total) } == 0).then_some(free)
    }

    fn allocate(&mut self, space: Space, bytes: usize) -> Result<Buffer, Fault> {
        let mut buffer = 0;
        // SAFETY: the output is a local.
        let status = unsafe {
            match space {
                Space::Device => (self.runtime.allocate)(&mut buffer, bytes),
                Space::Staging => (self.runtime.allocate_pinned)(&mut buffer, bytes, 0),
            }
        };
        Self::check(status, "an allocation").map(|()| buffer)
    }

    unsafe fn release(&mut self, space: Space, buffer: Buffer) {
        let free = if space == Space::Device { self.runtime.free } else { self.runtime.free_pinned };
        // SAFETY: the caller vouches for the buffer.
        unsafe { free(buffer) };
    }

    fn register(&mut self, pages: std::ops::Range<usize>, access: Access) -> bool {
        self.dialect.direct().is_some_and(|direct| direct.register(pages, access) == 0)
    }

    unsafe fn unregister(&mut self, start: usize) {
        if let Some(direct) = self.dialect.direct() {
            // SAFETY: no queued work uses the pages, as this function requires.
            unsafe { direct.unregister(start) };
        }
    }

    fn lane_opener(&self) -> Option<LaneOpener> {
        let (dialect, runtime, library) = (self.dialect.clone(), self.runtime, self.library);
        Some(std::sync::Arc::new(move || {
            Ok(Box::new(Self::open(dialect.clone(), runtime, library).map_err(Fault::Lost)?))
        }))
    }

    unsafe fn submit(&mut self, work: Work, after: &[Event]) -> Result<Event, Fault> {
        let (runtime, stream) = (&self.runtime, self.session.streams[work.queue() as usize]);
        // SAFETY: the stream and events are this session's, and the caller vouches for the buffers.
        unsafe {
            for &event in after {
                Self::check((runtime.stream_wait)(stream, self.session.events[event], 0), "ordering streams")?;
            }
            match work {
                Work::Staged(Transfer { direction: Direction::Up, staging, device, offset, bytes }) => {
                    Self::check((runtime.upload)(device + offset, staging, bytes, stream), "an upload")?
                }
                Work::Staged(Transfer { direction: Direction::Down, staging, device, offset, bytes }) => {
                    Self::check((runtime.download)(staging, device + offset, bytes, stream), "a download")?
                }
                Work::Direct(columns) => {
                    let direct = self.dialect.direct().ok_or_else(Fault::no_direct_copies)?;
                    Self::check(direct.copy(&columns, stream), "a direct copy")?
                }
                Work::Kernel(call) => self.launch(call)?,
            }
            let Session { events, events_in_use, .. } = &mut self.session;
            if *events_in_use == events.len() {
                // `wait` sleeps. The engine polls first, where it has a core to do that on.
                let mut event = 0;
                Self::check(
                    (runtime.create_event)(&mut event, EVENT_BLOCKING_SYNC | EVENT_DISABLE_TIMING),
                    "creating an event",
                )?;
                events.push(event);
            }
            Self::check((runtime.record_event)(events[*events_in_use], stream), "recording an event")?;
            *events_in_use += 1;
            Ok(*events_in_use - 1)
        }
    }

    fn poll(&mut self, event: Event) -> Progress {
        // SAFETY: the event is this session's.
        match unsafe { (self.runtime.query_event)(self.session.events[event]) } {
            NOT_READY => Progress::Pending,
            _ => Progress::Over,
        }
    }

    fn wait(&mut self, event: Event) -> Result<(), Fault> {
        // SAFETY: the event is this session's.
        Self::check(unsafe { (self.runtime.synchronize_event)(self.session.events[event]) }, "a wait")
    }

    fn drain(&mut self) -> Result<(), Fault> {
        self.session.events_in_use = 0;
        // SAFETY: the streams are this session's.
        let statuses = self.session.streams.map(|stream| unsafe { (self.runtime.synchronize_stream)(stream) });
        statuses.into_iter().try_for_each(|status| Self::check(status, "a wait"))
    }
}
