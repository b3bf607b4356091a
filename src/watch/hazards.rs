//! Signs of a writer that could bypass the page tables.
//!
//! Pinning a page for writing counts as a write, so the danger is in what was pinned before a watch began.

use super::mappings;
use super::refusal::Refusal;
use crate::sys::{self, dl::Object};
use std::os::fd::RawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::OnceLock;

/// How the names begin of libraries that let a network card or another process write.
const REMOTE_LIBRARIES: [&str; 10] = [
    "libibverbs",
    "librdmacm",
    "libfabric",
    "libuct",
    "libucp",
    "libpsm",
    "libcxi",
    "libugni",
    "libxpmem",
    "libgdrapi",
];
/// How the paths of their device files begin, for a program that is linked statically.
const REMOTE_FILES: [&str; 6] = ["/dev/infiniband", "/dev/xpmem", "/dev/knem", "/dev/cxi", "/dev/hfi1", "/dev/vfio"];
/// The GPU runtimes that we load too. They are the program's if it had them first.
const SHARED_RUNTIMES: [&str; 7] =
    ["libcuda.so", "libcublas", "libamdhip64", "libhsa-runtime", "libOpenCL", "libsycl", "libze_loader"];
/// The libraries, and the folders of the Python packages, that only a program with GPU code of its own has.
const PROGRAMS_RUNTIMES: [&str; 9] = [
    "libcudart",
    "libnccl",
    "librccl",
    "libtorch_cuda",
    "libtorch_hip",
    "libtorch_xpu",
    "libomptarget",
    "libacccuda",
    "libgomp-plugin",
];
const PROGRAMS_PACKAGES: [&str; 6] = ["cupy", "cupy_backends", "pycuda", "pyopencl", "dpctl", "jax_plugins"];
/// What `/proc` calls an io_uring.
const RING: &str = "anon_inode:[io_uring]";
/// In the flags of `/proc/self/stat`: forked, and has not called `exec`.
const PF_FORKNOEXEC: u64 = 0x40;

/// The runtime that the program had when we first loaded one, if any. Unset until then.
static RUNTIME_BEFORE_OURS: OnceLock<Option<String>> = OnceLock::new();

fn first_named(objects: &[Object], prefixes: &[&str]) -> Option<String> {
    let object = objects.iter().find(|object| prefixes.iter().any(|prefix| sys::is_named(&object.path, prefix)))?;
    Some(object.path.file_name()?.to_string_lossy().into_owned())
}

/// Comes before offblas loads a vendor's libraries, which could not be told from the program's afterwards.
pub fn before_loading_a_runtime() {
    let _ = RUNTIME_BEFORE_OURS.set(first_named(&Object::all(), &SHARED_RUNTIMES));
}

fn programs_runtime(objects: &[Object]) -> Option<String> {
    let is_loaded = |package: &&str| objects.iter().any(|object| object.path.iter().any(|folder| folder == *package));
    let shared = RUNTIME_BEFORE_OURS.get().cloned().unwrap_or_else(|| first_named(objects, &SHARED_RUNTIMES));
    shared
        .or_else(|| first_named(objects, &PROGRAMS_RUNTIMES))
        .or_else(|| PROGRAMS_PACKAGES.into_iter().find(is_loaded).map(String::from))
}

fn read(path: &'static str) -> Result<String, Refusal> {
    let bytes = std::fs::read(path).map_err(|error| Refusal::denied(path, error))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Fails in a forked child, also if offblas was not there to see the fork.
pub fn not_forked() -> Result<(), Refusal> {
    let stat = read("/proc/self/stat")?;
    // The flags are the seventh field after the name, which may hold anything.
    let flags = stat.rsplit(')').next().and_then(|fields| fields.split_ascii_whitespace().nth(6)?.parse::<u64>().ok());
    if flags.is_some_and(|flags| flags & PF_FORKNOEXEC == 0) { Ok(()) } else { Err(Refusal::Forked) }
}

/// What follows `name` in a file of `/proc`.
fn first_word<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(name)?.split_ascii_whitespace().next())
}

fn no_pinned_pages() -> Result<(), Refusal> {
    if first_word(&read("/proc/self/status")?, "VmPin:") == Some("0") { Ok(()) } else { Err(Refusal::PinnedPages) }
}

/// A ring's fixed buffers are pinned, but `VmPin` leaves them out if the process may lock any amount, as root may.
fn may_have_fixed_buffers(ring: &Path) -> bool {
    let details = Path::new("/proc/self/fdinfo").join(ring.file_name().unwrap_or_default());
    !std::fs::read(details)
        .is_ok_and(|details| first_word(&String::from_utf8_lossy(&details), "UserBufs:") == Some("0"))
}

fn no_telling_files(our_faults: RawFd) -> Result<(), Refusal> {
    let folder = Path::new("/proc/self/fd");
    let ours = folder.join(our_faults.to_string());
    let mut open_rings = Vec::new();
    for link in sys::list(folder).into_iter().filter(|link| *link != ours) {
        let target = link.read_link().unwrap_or_default().to_string_lossy().into_owned();
        if target == "anon_inode:[userfaultfd]" {
            return Err(Refusal::OwnUserfaultfd);
        }
        if target == RING {
            if may_have_fixed_buffers(&link) {
                return Err(Refusal::PinnedPages);
            }
            open_rings.extend(link.metadata().map(|ring| ring.ino()));
        }
        if REMOTE_FILES.iter().any(|prefix| target.starts_with(prefix)) {
            return Err(Refusal::RemoteWriter(target));
        }
    }
    // A ring whose descriptor was registered and then closed shows only as a mapping, and cannot be asked.
    let has_closed_ring =
        mappings::inodes_named(&read("/proc/self/maps")?, RING).any(|ring| !open_rings.contains(&ring));
    if has_closed_ring { Err(Refusal::PinnedPages) } else { Ok(()) }
}

/// Looks for each sign.
pub fn none(our_faults: RawFd) -> Result<(), Refusal> {
    let objects = Object::all();
    if let Some(library) = first_named(&objects, &REMOTE_LIBRARIES) {
        return Err(Refusal::RemoteWriter(library));
    }
    if let Some(library) = programs_runtime(&objects) {
        return Err(Refusal::OwnRuntime(library));
    }
    no_pinned_pages()?;
    no_telling_files(our_faults)
}
