//! The device process itself.

use super::channel::Channel;
use super::command::{self, FLAG, NAME};
use super::message::{MemoryId, NotOpened, Opening, Quota, Request};
use super::notice::Notice;
use super::quota::{CONTEXT_BYTES, Place};
use super::stream_server::{self, StreamServer, answer, next_request};
use crate::config::{Backend, settings};
use crate::device::{Candidate, Device, Fault, Info, StreamOpener, Unusable, backends};
use crate::sys::dl::Library;
use crate::sys::{self, lock, signals, spawn, threads};
use libc::c_int;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

/// The signals by which a library crashes, as against being killed from outside.
const CRASHES: [c_int; 7] =
    [libc::SIGABRT, libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS];
const F_SETSIG: c_int = 10;
const CURE: &str = "run \"offblas doctor\" again";

/// A copy of stdout, which a vendor's library may redirect.
static SOCKET: OnceLock<OwnedFd> = OnceLock::new();

/// If these are the arguments of a device process, is one until the program ends.
pub fn serve_if_asked(arguments: &[OsString]) {
    let [flag, build_id, backend, libraries @ ..] = arguments else { return };
    if flag != FLAG {
        return;
    }
    if *build_id != *command::build_id() {
        sys::stderr::fatal("its file has been replaced since the program began.");
    }
    let Some(backend) = backend.to_str().and_then(|name| name.parse().ok()) else { return };
    if let Err(error) = settle_in().and_then(|()| start_listening(backend, libraries.to_vec())) {
        sys::stderr::fatal(error);
    }
    // A batch system's other signals, which it may send to every process of a job, stay blocked.
    signals::unblock(libc::SIGTERM);
    // The program writes nothing, so this returns when it has ended.
    let _ = io::stdin().read(&mut [0]);
    kill_own_group();
}

fn kill_own_group() {
    // SAFETY: this takes only numbers. The group is the one that this process leads, if it leads any.
    unsafe { libc::kill(-libc::getpid(), libc::SIGKILL) };
}

fn settle_in() -> io::Result<()> {
    extern "C" fn tell_of_crash(signal: c_int) {
        if let Some(socket) = SOCKET.get() {
            let _ = Notice::Crashed { signal }.send(socket.as_fd(), None);
        }
        // This leaves no core file.
        kill_own_group();
    }
    // SAFETY: this process has opened nothing yet, so any further descriptor is one that the program has left to it.
    unsafe { spawn::close_from(libc::STDERR_FILENO + 1) };
    let _ = SOCKET.set(io::stdout().as_fd().try_clone_to_owned()?);
    threads::set_name(NAME);
    std::panic::set_hook(Box::new(|panic| {
        sys::stderr::write(&panic.to_string());
        std::process::abort();
    }));
    // Where memory runs out, the program can do without this process.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    // SAFETY: the handler makes only system calls, and the other calls take only numbers.
    unsafe {
        for signal in CRASHES {
            libc::signal(signal, tell_of_crash as extern "C" fn(c_int) as libc::sighandler_t);
        }
        // When the program's end of stdin closes, the kernel kills this process and its children, even if it is
        // stopped.
        libc::fcntl(libc::STDIN_FILENO, libc::F_SETOWN, -libc::getpid());
        libc::fcntl(libc::STDIN_FILENO, F_SETSIG, libc::SIGKILL);
        libc::fcntl(libc::STDIN_FILENO, libc::F_SETFL, libc::O_ASYNC);
    }
    Ok(())
}

fn share(file: &File) -> Result<MemoryId, Fault> {
    static NEXT_ID: AtomicU64 = AtomicU64::new(MemoryId::FIRST_CHANNEL.0);
    let (id, socket) = (MemoryId(NEXT_ID.fetch_add(1, Relaxed)), SOCKET.get().expect("it is set at the start"));
    let sent = Notice::Memory(id).send(socket.as_fd(), Some(file.as_fd()));
    sent.map(|()| id).map_err(|error| Fault::Lost(format!("cannot share memory with the program: {error}")))
}

/// Makes a channel, and a thread that serves it.
fn new_channel(serve: impl FnOnce(Channel) + Send + 'static) -> Result<MemoryId, Fault> {
    let (memory, file) = stream_server::shared_memory(Channel::BYTES)?;
    let channel = Channel::new(memory).expect("it was made large enough");
    threads::spawn(threads::DEVICE, || serve(channel))
        .map_err(|error| Fault::Lost(format!("cannot start a thread: {error}")))?;
    share(&file)
}

fn start_listening(backend: Backend, libraries: Vec<OsString>) -> io::Result<()> {
    let listen = move |channel| {
        // One that does not load here is looked for in the usual places.
        libraries.iter().for_each(|path| _ = Library::open(path));
        Arc::new(Server(Mutex::new(Stage::Listed(backends::list(backend, settings()))))).control(channel);
    };
    new_channel(listen).map(drop).map_err(io::Error::other)
}

/// A process opens one device.
enum Stage {
    Listed(Result<Vec<Candidate>, Unusable>),
    Opened { opener: Option<StreamOpener>, numa_node: Option<usize>, place: Place },
}

struct OpenStreams {
    device: Box<dyn Device>,
    numa_node: Option<usize>,
    sharers: usize,
}

struct Server(Mutex<Stage>);

impl Server {
    fn control(self: Arc<Self>, mut channel: Channel) {
        loop {
            if let Request::List = next_request(&mut channel) {
                answer(&mut channel, Ok(self.list()));
            } else {
                let server = self.clone();
                answer(&mut channel, new_channel(move |channel| server.serve_streams(channel)));
            }
        }
    }

    fn list(&self) -> Result<Vec<Info>, Unusable> {
        match &*lock(&self.0) {
            Stage::Listed(Ok(candidates)) => Ok(candidates.iter().map(|candidate| candidate.info.clone()).collect()),
            Stage::Listed(Err(unusable)) => Err(unusable.clone()),
            Stage::Opened { .. } => Ok(Vec::new()),
        }
    }

    fn serve_streams(&self, mut channel: Channel) {
        let Request::Open { index, quota } = next_request(&mut channel) else { return };
        match self.open(index, quota) {
            Ok(OpenStreams { device, numa_node, sharers }) => {
                let opening = Opening {
                    has_more_streams: device.stream_opener().is_some(),
                    emulation: device.emulation(),
                    sharers,
                };
                answer(&mut channel, Ok(Ok::<_, NotOpened>(opening)));
                StreamServer::new(channel, device, numa_node, share).serve();
            }
            Err(refusal) => answer(&mut channel, Ok(Err::<Opening, _>(refusal))),
        }
    }

    /// Opens the device, or one more stream worker of it.
    fn open(&self, index: usize, quota: Quota) -> Result<OpenStreams, NotOpened> {
        let unusable = |cause: &dyn std::fmt::Display| NotOpened::Unusable(Unusable::new(cause, CURE));
        let mut stage = lock(&self.0);
        let (device, numa_node, sharers) = match &mut *stage {
            Stage::Listed(Err(unusable)) => return Err(NotOpened::Unusable(unusable.clone())),
            Stage::Listed(Ok(candidates)) => {
                let candidate = std::mem::take(candidates).into_iter().nth(index);
                let Candidate { info, open } = candidate.ok_or_else(|| unusable(&"it is no longer listed"))?;
                let place = Place::take(quota, &info, index).ok_or(NotOpened::Crowded)?;
                let may_be_refused = place.is_later() && matches!(quota, Quota::Enforced { .. });
                let mut device = open().map_err(NotOpened::Unusable)?;
                if may_be_refused && device.free_bytes().is_some_and(|free| free < CONTEXT_BYTES) {
                    return Err(NotOpened::Crowded);
                }
                let sharers = place.sharers();
                *stage = Stage::Opened { opener: device.stream_opener(), numa_node: info.numa_node, place };
                (device, info.numa_node, sharers)
            }
            Stage::Opened { opener, numa_node, place } => {
                let open = opener.as_ref().ok_or_else(|| unusable(&"it has only one stream worker"))?;
                (open().map_err(|fault| unusable(&fault))?, *numa_node, place.sharers())
            }
        };
        Ok(OpenStreams { device, numa_node, sharers })
    }
}
