//! One stream worker in the device process: it runs a channel's requests on a device.

use super::channel::Channel;
use super::message::{MemoryId, NewStaging, Request, SolverDescription};
use crate::device::{Device, Event, Fault, HostAddress, Progress, Work};
use crate::plan::{PerQueue, Queue};
use crate::sys::numa::near_node;
use crate::sys::shared_memory::SharedMemory;
use crate::sys::thread_clock;
use serde::Serialize;
use std::collections::VecDeque;
use std::fs::File;
use std::time::{Duration, Instant};

/// After a copy of at most this size, the next request is near, and is waited for by spinning for so long. After a
/// larger one the program's threads are packing, and a spin would take a core from them: on two cores, a third of the
/// speed of a product of order 2048.
const SMALL_COPY_BYTES: usize = 64 << 10;
const LINGER: Duration = Duration::from_micros(200);
const LONG_SLEEP: Duration = Duration::from_secs(24 * 3600);

/// Sends the file of shared memory to the program.
pub type Share = fn(&File) -> Result<MemoryId, Fault>;

pub fn shared_memory(bytes: usize) -> Result<(SharedMemory, File), Fault> {
    SharedMemory::create(bytes).map_err(|error| Fault::OutOfMemory(format!("making shared memory ({error})")))
}

pub fn answer<T: Serialize>(channel: &mut Channel, answer: Result<T, Fault>) {
    channel.answer(&serde_json::to_vec(&answer).expect("an answer has no map, and is no death"));
}

/// Sleeps until there is a request.
pub fn next_request(channel: &mut Channel) -> Request {
    loop {
        match channel.take() {
            Ok(request) => return request,
            Err(heard) => channel.posted().wait(heard, Duration::ZERO, LONG_SLEEP),
        }
    }
}

struct Staging {
    memory: SharedMemory,
    is_pinned: bool,
}

pub struct StreamServer {
    channel: Channel,
    device: Box<dyn Device>,
    numa_node: Option<usize>,
    share: Share,
    staging: Vec<Staging>,
    /// For each event of the program's since the last drain, its queue and the device's own. It ends at a failure.
    events: Vec<(Queue, Event)>,
    first_event: usize,
    next_event: usize,
    /// The program's numbers of those that are not known to have succeeded.
    pending: PerQueue<VecDeque<Event>>,
    /// What went wrong with nobody waiting. No more work is queued until the next drain.
    failure: Option<Fault>,
    has_told_failure: bool,
    can_poll: bool,
    last_copy_bytes: usize,
}

impl StreamServer {
    pub fn new(channel: Channel, device: Box<dyn Device>, numa_node: Option<usize>, share: Share) -> Self {
        Self {
            channel,
            device,
            numa_node,
            share,
            staging: Vec::new(),
            events: Vec::new(),
            first_event: 0,
            next_event: 0,
            pending: PerQueue::default(),
            failure: None,
            has_told_failure: false,
            can_poll: true,
            last_copy_bytes: 0,
        }
    }

    /// Serves until the program closes the stream worker.
    pub fn serve(mut self) {
        // SAFETY: the program's side has the contracts of `Device` and `Solver` from its caller, and passes its calls
        // on unchanged and in order.
        while unsafe { self.handle_next() } {}
        // Queued work may still use it.
        std::mem::forget(self.staging);
    }

    /// Says whether to go on.
    ///
    /// # Safety
    /// Each request meets the contract of the method that it stands for.
    unsafe fn handle_next(&mut self) -> bool {
        let linger = if self.last_copy_bytes <= SMALL_COPY_BYTES { LINGER } else { Duration::ZERO };
        let request = self.spin(linger, |server| server.channel.take().ok());
        let request = request.unwrap_or_else(|| next_request(&mut self.channel));
        // SAFETY: the proxy sends a request only from the method of the same name, under that method's contract.
        unsafe {
            match request {
                Request::List | Request::NewChannel | Request::Open { .. } => {
                    unreachable!("a stream worker is open already")
                }
                Request::Close => return false,
                Request::Flush => self.confirm(|_| ()),
                Request::FreeBytes => self.reply(|server| Ok(server.device.free_bytes())),
                Request::Allocate { bytes } => self.reply(|server| server.device.allocate(bytes)),
                Request::Release(buffer) => self.confirm(|server| server.device.release(buffer)),
                Request::AllocateStaging { bytes } => self.reply(|server| server.allocate_staging(bytes)),
                Request::ReleaseStaging(start) => self.confirm(|server| server.release_staging(start)),
                Request::Submit { work, after } => self.submit(work, after),
                Request::Wait(event) => self.reply(|server| server.wait(event)),
                Request::Drain => self.reply(Self::drain),
                Request::Forget => self.failure = self.drain().err().filter(|fault| matches!(fault, Fault::Lost(_))),
                Request::OpenSolver => self.reply(|server| {
                    let solver = server.device.solver()?;
                    Ok(SolverDescription {
                        file: solver.file().display().to_string(),
                        pivot_width: solver.pivot_width(),
                    })
                }),
                Request::Workspace(call) => self.reply(|server| server.device.solver()?.workspace_bytes(&call)),
                Request::Solve { call, workspace } => self.reply(|server| {
                    server.tell_failure()?;
                    server.device.solver()?.run(&call, workspace)
                }),
            }
        }
        true
    }

    fn reply<T: Serialize>(&mut self, work: impl FnOnce(&mut Self) -> Result<T, Fault>) {
        let result = work(self);
        // The program forbids spinning where its callers outnumber the cores. There our time is taken from theirs.
        if self.channel.patience().is_zero() {
            self.channel.set_core_seconds(thread_clock::seconds());
        }
        answer(&mut self.channel, result);
    }

    fn confirm(&mut self, work: impl FnOnce(&mut Self)) {
        work(self);
        answer(&mut self.channel, Ok(()));
    }

    /// Looks for something for as long as the program allows, up to `most`, and meanwhile notes what has succeeded.
    fn spin<T>(&mut self, most: Duration, mut look: impl FnMut(&mut Self) -> Option<T>) -> Option<T> {
        let (patience, began) = (self.channel.patience(), Instant::now());
        let limit = patience.min(most);
        loop {
            self.channel.set_current(!limit.is_zero() && self.can_poll && self.failure.is_none());
            if let Some(found) = look(self) {
                return Some(found);
            }
            if self.note_progress() {
                continue;
            }
            if began.elapsed() >= limit {
                self.channel.set_current(false);
                return None;
            }
            std::thread::yield_now();
        }
    }

    fn own_event(&self, event: Event) -> (Queue, Event) {
        self.events[event.0 - self.first_event]
    }

    /// Says whether there has been any.
    fn note_progress(&mut self) -> bool {
        let mut has_advanced = false;
        for queue in Queue::ALL {
            let Some(&oldest) = self.pending[queue].front().filter(|_| self.can_poll && self.failure.is_none()) else {
                continue;
            };
            match self.device.poll(self.own_event(oldest).1) {
                Progress::Over => {
                    self.failure = self.finish(oldest).err();
                    has_advanced = true;
                }
                Progress::Pending => {}
                Progress::Unknown => self.can_poll = false,
            }
        }
        has_advanced
    }

    /// Waits for an event on the device, and notes its success.
    fn finish(&mut self, event: Event) -> Result<(), Fault> {
        let (queue, own) = self.own_event(event);
        self.device.wait(own)?;
        self.pending[queue].retain(|later| later.0 > event.0);
        self.channel.note_success(queue, event);
        Ok(())
    }

    fn tell_failure(&mut self) -> Result<(), Fault> {
        self.has_told_failure = self.failure.is_some();
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// # Safety
    /// As for [`Device::submit`].
    unsafe fn submit(&mut self, work: Work, after: PerQueue<Option<Event>>) {
        if let Work::Staged(copy) = work {
            self.last_copy_bytes = copy.bytes;
        }
        let event = Event(self.next_event);
        self.next_event += 1;
        if self.failure.is_some() {
            return;
        }
        let after: Vec<_> = after.into_array().into_iter().flatten().map(|event| self.own_event(event).1).collect();
        // SAFETY: the proxy's caller keeps the work's memory until its event, and `after` has this device's own events.
        match unsafe { self.device.submit(work, &after) } {
            Ok(own) => {
                self.events.push((work.queue(), own));
                self.pending[work.queue()].push_back(event);
            }
            Err(fault) => self.failure = Some(fault),
        }
    }

    fn wait(&mut self, event: Event) -> Result<(), Fault> {
        self.tell_failure()?;
        let queue = self.own_event(event).0;
        let has_succeeded = |server: &Self| server.channel.has_succeeded(queue, event);
        self.spin(Duration::MAX, |server| {
            (has_succeeded(server) || server.failure.is_some() || !server.can_poll).then_some(())
        });
        if !has_succeeded(self) && self.failure.is_none() {
            self.failure = self.finish(event).err();
        }
        self.tell_failure()
    }

    fn drain(&mut self) -> Result<(), Fault> {
        let untold = self.failure.take().filter(|_| !std::mem::take(&mut self.has_told_failure));
        self.events.clear();
        Queue::ALL.into_iter().for_each(|queue| self.pending[queue].clear());
        self.first_event = self.next_event;
        self.device.drain().and(untold.map_or(Ok(()), Err))
    }

    fn allocate_staging(&mut self, bytes: usize) -> Result<NewStaging, Fault> {
        near_node(self.numa_node, || {
            let (memory, file) = shared_memory(bytes)?;
            // SAFETY: the memory is kept until it is unpinned.
            let is_pinned = unsafe { self.device.pin(memory.span()) }?;
            let start = HostAddress::new(memory.span().start);
            self.staging.push(Staging { memory, is_pinned });
            Ok(NewStaging { memory: (self.share)(&file)?, start })
        })
    }

    /// # Safety
    /// As for [`Device::release_staging`].
    unsafe fn release_staging(&mut self, start: HostAddress) {
        for staging in self.staging.extract_if(.., |staging| HostAddress::new(staging.memory.span().start) == start) {
            if staging.is_pinned {
                // SAFETY: the proxy releases staging only once no copy uses it.
                unsafe { self.device.unpin(start) };
            }
        }
    }
}
