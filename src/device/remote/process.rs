//! One device process, as the program sees it.
//!
//! A thread of ours reads its socket, and holds the pipe whose closing ends it. Those descriptors are that thread's
//! alone, so they close when the program ends in any way or calls `exec`, and at no other time.

use super::message::MemoryId;
use super::notice::Notice;
use crate::device::Fault;
use crate::sys::shared_memory::SharedMemory;
use crate::sys::spawn::{self, Command};
use crate::sys::{lock, socket, threads};
use libc::{c_int, pid_t};
use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

/// So much of the end of what it has printed is kept, for the warning.
const LAST_WORDS_BYTES: usize = 300;

/// How a device process has ended.
#[derive(Clone, Debug)]
pub enum Ending {
    NotStarted(String),
    Crashed {
        signal: c_int,
    },
    /// It was killed from outside, or a vendor's library called `exit`.
    Vanished,
    /// We have killed it, since it gave no answer for so long.
    Hung(Duration),
    /// We have killed it, since it is not needed.
    Dismissed,
}

#[derive(Default)]
struct State {
    /// Until its socket closes, so that it is no other process's yet.
    pid: Option<pid_t>,
    /// The first that was known.
    ending: Option<Ending>,
    printed: Vec<u8>,
    /// What has come over the socket, and has not been claimed.
    memory: Vec<(MemoryId, io::Result<SharedMemory>)>,
}

#[derive(Default)]
pub struct Process {
    state: Mutex<State>,
    changed: Condvar,
    has_ended: AtomicBool,
}

impl Process {
    /// Starts one, and does not wait for it.
    pub fn start(command: &Arc<Command>) -> Arc<Self> {
        let process = Arc::new(Self::default());
        let (own, command) = (process.clone(), command.clone());
        if let Err(error) = threads::spawn("offblas-link", move || own.attend(command)) {
            process.end(Ending::NotStarted(error.to_string()));
        }
        process
    }

    /// The life of the thread.
    fn attend(&self, command: Arc<Command>) {
        // SAFETY: this thread and the one that it starts use only what they open, and log nothing.
        unsafe { spawn::leave_the_programs_descriptors() };
        let ending =
            self.listen(command).map_or_else(|error| Ending::NotStarted(error.to_string()), |()| Ending::Vanished);
        lock(&self.state).pid = None;
        self.end(ending);
    }

    fn listen(&self, command: Arc<Command>) -> io::Result<()> {
        let ([socket, its_socket], (its_pipe, _lifeline)) = (socket::pair()?, io::pipe()?);
        // A copy has a number above the standard three.
        let its_ends = [its_pipe.into(), its_socket].map(|end: OwnedFd| end.try_clone());
        let its_ends = its_ends.into_iter().collect::<io::Result<Vec<_>>>()?;
        let (stdin, output) = (its_ends[0].as_raw_fd(), its_ends[1].as_raw_fd());
        threads::spawn("offblas-spawn", move || {
            // SAFETY: they are closed below only after a message, and that comes from a process that has its own
            // copies.
            let [stdin, output] = [stdin, output].map(|end| unsafe { BorrowedFd::borrow_raw(end) });
            spawn::detached(&command, [stdin, output, output], &|started| {
                let failure = |error: io::Error| Notice::NotStarted { errno: error.raw_os_error().unwrap_or(0) };
                let _ = started.map_or_else(failure, Notice::Started).send(output, None);
            });
        })?;
        let (mut its_ends, mut room) = (Some(its_ends), [0; 4096]);
        while let Some((message, descriptor)) = socket::receive(socket.as_fd(), &mut room) {
            its_ends.take();
            self.hear(message, descriptor);
        }
        Ok(())
    }

    fn hear(&self, message: &[u8], descriptor: Option<OwnedFd>) {
        match Notice::parse(message) {
            Some(Notice::Started(pid)) => {
                let mut state = lock(&self.state);
                state.pid = Some(pid);
                if state.ending.is_some() {
                    kill(pid);
                }
            }
            Some(Notice::NotStarted { errno }) => {
                self.end(Ending::NotStarted(io::Error::from_raw_os_error(errno).to_string()))
            }
            Some(Notice::Crashed { signal }) => self.end(Ending::Crashed { signal }),
            Some(Notice::Memory(id)) => {
                // The kernel drops a descriptor that there is no room for.
                let file = descriptor.ok_or_else(|| io::Error::from_raw_os_error(libc::EMFILE));
                let memory = file.and_then(|file| SharedMemory::map(&file.into()));
                lock(&self.state).memory.push((id, memory));
                self.changed.notify_all();
            }
            None => {
                let printed = &mut lock(&self.state).printed;
                printed.extend(message);
                printed.drain(..printed.len().saturating_sub(LAST_WORDS_BYTES));
            }
        }
    }

    /// Kills it, unless it has ended, and ends every wait for it.
    pub fn end(&self, ending: Ending) {
        let mut state = lock(&self.state);
        state.ending.get_or_insert(ending);
        state.pid.inspect(|&pid| kill(pid));
        self.has_ended.store(true, SeqCst);
        self.changed.notify_all();
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended.load(SeqCst)
    }

    pub fn ending(&self) -> Option<Ending> {
        lock(&self.state).ending.clone()
    }

    /// Waits for shared memory that it has sent. `None` if it ends first.
    pub fn claim(&self, id: MemoryId) -> Option<io::Result<SharedMemory>> {
        let place = |state: &State| state.memory.iter().position(|(sent, _)| *sent == id);
        let waited =
            self.changed.wait_while(lock(&self.state), |state| state.ending.is_none() && place(state).is_none());
        let mut state = waited.unwrap_or_else(PoisonError::into_inner);
        place(&state).map(|place| state.memory.swap_remove(place).1)
    }

    /// How it has ended, as a clause. `place` is what it was running.
    pub fn obituary(&self, place: Option<&str>) -> String {
        let state = lock(&self.state);
        let what = match state.ending.clone().unwrap_or(Ending::Vanished) {
            Ending::NotStarted(error) => format!("cannot be started: {error}"),
            Ending::Crashed { signal } => {
                // SAFETY: it gives a C string, which for a signal that exists is a constant.
                let name = unsafe { CStr::from_ptr(libc::strsignal(signal)) }.to_string_lossy();
                format!("crashed{}: {name}", place.map(|place| format!(" in {place}")).unwrap_or_default())
            }
            Ending::Vanished => "was killed, or ended".into(),
            Ending::Hung(time) => format!("gave {}", Fault::no_answer(time)),
            Ending::Dismissed => "was given up".into(),
        };
        let printed = String::from_utf8_lossy(&state.printed);
        let words: Vec<_> =
            printed.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty()).collect();
        let last_words =
            if words.is_empty() { String::new() } else { format!(", after printing \"{}\"", words.join(" ")) };
        format!("the device process {what}{last_words}")
    }
}

/// Ends it with all that it has started, since it leads their group.
fn kill(pid: pid_t) {
    // SAFETY: this takes only numbers.
    unsafe { libc::kill(-pid, libc::SIGKILL) };
}
