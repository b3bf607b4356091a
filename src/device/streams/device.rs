//! An open device: its streams, its events and its memory.

use super::api::{
    BUFFER_ID, Blas, BlasHandle, CAPTURE_RELAXED, EVENT_BLOCKING_SYNC, EVENT_DISABLE_TIMING, NOT_READY, OUT_OF_MEMORY,
    Runtime, STREAM_NON_BLOCKING, SUCCESS, Stream, StreamEvent,
};
use super::dialect::Dialect;
use super::kernels::{AllKernels, check_blas, check_runtime};
use super::lapack::Lapack;
use super::solver::{Mailbox, StreamSolver};
use crate::device::{
    Access, Device, Direction, Event, Fault, HostAddress, NoEmulation, Progress, RawBuffer, Resumed, Solver,
    StreamOpener, Transfer, Work, locate,
};
use crate::op::Call;
use crate::plan::{PerQueue, Queue, View};
use crate::routine::{Elem, Kind, Routine};
use crate::sys::dl::Library;
use std::ops::Range;
use std::sync::Arc;

/// The order of the product that proves that a device works.
const FIRST_PRODUCT_ORDER: usize = 8;
/// Room for that product's three matrices.
const WITNESS_BYTES: usize = 1024;
const _: () = assert!(3 * FIRST_PRODUCT_ORDER * FIRST_PRODUCT_ORDER * size_of::<f32>() <= WITNESS_BYTES);

/// A small buffer and its unique number. After a reset, its address has another number or none.
#[derive(Clone, Copy)]
struct Witness {
    buffer: RawBuffer,
    id: Option<u64>,
}

/// What a reset of the device destroys.
#[derive(Default)]
struct Session {
    handle: BlasHandle,
    /// Made at the first emulated product. It keeps the address of a workspace that may have been freed since, so it
    /// runs nothing else.
    emulating_handle: Option<BlasHandle>,
    streams: PerQueue<Stream>,
    /// One for each [`Event`], and then those that are left from before the last drain.
    events: Vec<StreamEvent>,
    events_in_use: usize,
    /// `None` until the session has started in full.
    witness: Option<Witness>,
}

/// A device of CUDA or HIP.
pub struct Streams<D: Dialect> {
    dialect: D,
    library: Library,
    runtime: Runtime,
    blas: Blas,
    kernels: AllKernels,
    session: Session,
    /// The vendor's LAPACK or why there is none, once that has been asked.
    lapack: Option<Result<Library, String>>,
    /// It belongs to the session.
    solver: Option<StreamSolver<D>>,
}

impl<D: Dialect> Streams<D> {
    /// Opens a device, and proves with one product that the library has kernels for it.
    pub fn open(dialect: D, runtime: Runtime, library: Library) -> Result<Self, String> {
        let blas = Blas::load(library, D::SYMBOLS)?;
        let kernels = AllKernels::load::<D>(library)?;
        let mut device =
            Self { dialect, library, runtime, blas, kernels, session: Session::default(), lapack: None, solver: None };
        device.start().and_then(|witness| device.try_product(witness)).map_err(|fault| fault.to_string())?;
        Ok(device)
    }

    /// While another thread of the program captures a graph, allocation is forbidden unless a thread opts out.
    fn opt_out_of_capture(&self) {
        let mut mode = CAPTURE_RELAXED;
        // SAFETY: the mode is a local. This affects only our own thread.
        unsafe { (self.runtime.capture_mode)(&mut mode) };
    }

    /// Begins a new session, and forgets the old one.
    fn start(&mut self) -> Result<Witness, Fault> {
        self.session = Session::default();
        self.solver = None;
        Fault::if_exiting()?;
        self.opt_out_of_capture();
        check_runtime::<D>(self.dialect.attach(), "selecting the device")?;
        check_runtime::<D>(self.dialect.make_current(), "selecting the device")?;
        Fault::if_exiting()?;
        for queue in Queue::ALL {
            // SAFETY: the context is current, and the output is a field.
            let status = unsafe { (self.runtime.create_stream)(&mut self.session.streams[queue], STREAM_NON_BLOCKING) };
            check_runtime::<D>(status, "creating a stream")?;
        }
        self.session.handle = self.new_handle()?;
        let buffer = self.allocate(WITNESS_BYTES)?;
        let witness = Witness { buffer, id: self.buffer_id(buffer) };
        self.session.witness = Some(witness);
        Ok(witness)
    }

    /// A handle on the compute stream.
    fn new_handle(&self) -> Result<BlasHandle, Fault> {
        let mut handle = BlasHandle::default();
        // SAFETY: the context is current and the stream is this session's. The handle is used once it has been made.
        unsafe {
            check_blas::<D>((self.blas.create)(&mut handle), "creating a handle")?;
            check_blas::<D>((self.blas.set_stream)(handle, self.session.streams.compute), "setting the stream")?;
            check_blas::<D>(self.dialect.configure(handle), "setting the precision")?;
        }
        Ok(handle)
    }

    fn emulating_handle(&mut self) -> Result<BlasHandle, Fault> {
        let handle = self.session.emulating_handle.map_or_else(|| self.new_handle(), Ok)?;
        Ok(*self.session.emulating_handle.insert(handle))
    }

    fn buffer_id(&self, buffer: RawBuffer) -> Option<u64> {
        let mut id = 0;
        // SAFETY: the output is a local; an address that is no longer ours is only an error.
        let status = unsafe { (self.runtime.pointer_attribute)(&mut id, BUFFER_ID, buffer) };
        (status == SUCCESS).then_some(id)
    }

    fn try_product(&mut self, witness: Witness) -> Result<(), Fault> {
        Fault::if_exiting()?;
        let order = FIRST_PRODUCT_ORDER;
        let views = [0, 1, 2].map(|index| {
            View::new(witness.buffer, WITNESS_BYTES, order).plus(index * order * order * size_of::<f32>())
        });
        let call = Call::shaped(Routine::new(Elem::S, Kind::Gemm), order, order, order).placed(views);
        // SAFETY: the three matrices fit in the witness, whose contents do not matter.
        let submitted = unsafe { self.submit(Work::Kernel(call), &[]) };
        submitted.and(self.drain())
    }

    fn load_lapack(&mut self) -> Result<Library, Fault> {
        Fault::if_exiting()?;
        let blas_function = Blas::DECLARATIONS[0].symbols[D::SYMBOLS.column];
        let load = || D::Lapack::find(self.library, &locate::file_of(self.library, blas_function));
        self.lapack.get_or_insert_with(load).clone().map_err(Fault::Unsupported)
    }

    fn open_solver(&mut self) -> Result<StreamSolver<D>, Fault> {
        let library = self.load_lapack()?;
        Fault::if_exiting()?;
        let witness = self.session.witness.ok_or_else(|| Fault::Lost("the device has not started".into()))?;
        let stream = self.session.streams.compute;
        let mailbox = self.allocate_staging(size_of::<Mailbox>())?;
        // SAFETY: the library is the one that was found, and the stream is this session's. No work knows the mailbox.
        let lapack = unsafe { D::Lapack::open(library, stream).inspect_err(|_| self.release_staging(mailbox)) }?;
        Ok(StreamSolver {
            dialect: self.dialect.clone(),
            runtime: self.runtime,
            stream,
            kernels: self.kernels,
            blas_handle: self.session.handle,
            lapack,
            file: locate::file_of(library, D::Lapack::LANDMARK),
            // Nothing else uses the witness's contents once the device is open.
            info: witness.buffer.address_at(0),
            mailbox,
            is_unsettled: false,
        })
    }

    /// # Safety
    /// The stream is this session's, and both ends stay valid until the copy is complete.
    unsafe fn copy(&self, transfer: Transfer, stream: Stream) -> Result<(), Fault> {
        let Transfer { direction, staging, device, offset, bytes } = transfer;
        let device = device.address_at(offset);
        // SAFETY: the stream is live, and the staging and the buffer both hold these bytes until the copy is complete.
        unsafe {
            match direction {
                Direction::Up => check_runtime::<D>((self.runtime.upload)(device, staging, bytes, stream), "an upload"),
                Direction::Down => {
                    check_runtime::<D>((self.runtime.download)(staging, device, bytes, stream), "a download")
                }
            }
        }
    }

    /// Marks the end of what has been put on a queue so far.
    fn record_event(&mut self, queue: Queue) -> Result<Event, Fault> {
        let Session { events, events_in_use, streams, .. } = &mut self.session;
        let index = *events_in_use;
        if index == events.len() {
            // `wait` sleeps. The engine polls first, where it has a core to do that on.
            let flags = EVENT_BLOCKING_SYNC | EVENT_DISABLE_TIMING;
            let mut event = StreamEvent::default();
            // SAFETY: the output is a local.
            check_runtime::<D>(unsafe { (self.runtime.create_event)(&mut event, flags) }, "creating an event")?;
            events.push(event);
        }
        // SAFETY: the event and the stream are this session's.
        let status = unsafe { (self.runtime.record_event)(events[index], streams[queue]) };
        check_runtime::<D>(status, "recording an event")?;
        *events_in_use += 1;
        Ok(Event(index))
    }
}

impl<D: Dialect> Device for Streams<D> {
    fn resume(&mut self) -> Result<Resumed, Fault> {
        self.opt_out_of_capture();
        let is_unchanged = |witness: Witness| self.buffer_id(witness.buffer) == witness.id;
        if self.dialect.make_current() == SUCCESS && self.session.witness.is_some_and(is_unchanged) {
            return Ok(Resumed::Intact);
        }
        // Whatever went wrong, the buffers from before cannot be trusted.
        self.start().map_err(|fault| Fault::Lost(format!("after a reset: {fault}")))?;
        Ok(Resumed::AfterReset)
    }

    fn emulation(&self) -> Result<(), NoEmulation> {
        self.dialect.emulation()
    }

    fn free_bytes(&mut self) -> Option<usize> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: the outputs are locals.
        let status = unsafe { (self.runtime.memory_info)(&mut free, &mut total) };
        (status == SUCCESS).then_some(free)
    }

    fn allocate(&mut self, bytes: usize) -> Result<RawBuffer, Fault> {
        let mut buffer = RawBuffer::NULL;
        // SAFETY: the output is a local.
        check_runtime::<D>(unsafe { (self.runtime.allocate)(&mut buffer, bytes) }, "an allocation")?;
        Ok(buffer)
    }

    unsafe fn release(&mut self, buffer: RawBuffer) {
        // SAFETY: this runtime allocated it, and it is idle, as the trait requires.
        unsafe { (self.runtime.free)(buffer) };
    }

    fn allocate_staging(&mut self, bytes: usize) -> Result<HostAddress, Fault> {
        let mut staging = HostAddress::NULL;
        // SAFETY: the output is a local.
        check_runtime::<D>(unsafe { (self.runtime.allocate_pinned)(&mut staging, bytes, 0) }, "an allocation")?;
        Ok(staging)
    }

    unsafe fn release_staging(&mut self, staging: HostAddress) {
        // SAFETY: this runtime pinned it, and it is idle, as the trait requires.
        unsafe { (self.runtime.free_pinned)(staging) };
    }

    unsafe fn pin(&mut self, pages: Range<usize>) -> Result<bool, Fault> {
        // SAFETY: the pages stay mapped, as the trait requires.
        match unsafe { (self.runtime.pin)(HostAddress::new(pages.start), pages.len(), 0) } {
            OUT_OF_MEMORY => Err(Fault::OutOfMemory("pinning".into())),
            status => Ok(status == SUCCESS),
        }
    }

    unsafe fn unpin(&mut self, start: HostAddress) {
        // SAFETY: the pages are pinned and idle, as the trait requires.
        unsafe { (self.runtime.unpin)(start) };
    }

    fn register(&mut self, pages: Range<usize>, access: Access) -> bool {
        self.dialect.register(pages, access)
    }

    unsafe fn unregister(&mut self, start: HostAddress) {
        // SAFETY: the pages are registered and idle, as the trait requires.
        unsafe { self.dialect.unregister(start) };
    }

    fn stream_opener(&self) -> Option<StreamOpener> {
        let (dialect, runtime, library) = (self.dialect.clone(), self.runtime, self.library);
        Some(Arc::new(move || Ok(Box::new(Self::open(dialect.clone(), runtime, library).map_err(Fault::Lost)?))))
    }

    fn solver(&mut self) -> Result<&mut dyn Solver, Fault> {
        let solver = match self.solver.take() {
            Some(solver) => solver,
            None => self.open_solver()?,
        };
        Ok(self.solver.insert(solver))
    }

    unsafe fn submit(&mut self, work: Work, after: &[Event]) -> Result<Event, Fault> {
        work.assert_preconditions();
        let stream = self.session.streams[work.queue()];
        for event in after {
            // SAFETY: the stream and the event are this session's.
            let status = unsafe { (self.runtime.stream_wait)(stream, self.session.events[event.0], 0) };
            check_runtime::<D>(status, "ordering streams")?;
        }
        // SAFETY: the stream and the handle are this session's. The memory outlasts the work, as the trait requires.
        unsafe {
            match work {
                Work::Staged(transfer) => self.copy(transfer, stream)?,
                Work::Direct(columns) => {
                    check_runtime::<D>(self.dialect.copy_directly(&columns, stream)?, "a direct copy")?
                }
                Work::Kernel(call) => self.kernels.launch(&self.dialect, self.session.handle, &call)?,
                Work::Emulated(gemm) => {
                    let handle = self.emulating_handle()?;
                    self.kernels.launch_emulated(&self.dialect, handle, &gemm)?
                }
                Work::Batched(batch) => self.kernels.launch_batch(&self.dialect, self.session.handle, &batch)?,
            }
        }
        self.record_event(work.queue())
    }

    fn poll(&mut self, event: Event) -> Progress {
        // SAFETY: the event is this session's.
        match unsafe { (self.runtime.query_event)(self.session.events[event.0]) } {
            NOT_READY => Progress::Pending,
            _ => Progress::Over,
        }
    }

    fn wait(&mut self, event: Event) -> Result<(), Fault> {
        // SAFETY: the event is this session's.
        check_runtime::<D>(unsafe { (self.runtime.synchronize_event)(self.session.events[event.0]) }, "a wait")
    }

    fn drain(&mut self) -> Result<(), Fault> {
        self.session.events_in_use = 0;
        // SAFETY: the streams are this session's.
        let statuses =
            self.session.streams.into_array().map(|stream| unsafe { (self.runtime.synchronize_stream)(stream) });
        statuses.into_iter().try_for_each(|status| check_runtime::<D>(status, "a wait"))
    }
}
