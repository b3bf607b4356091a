//! The cores that the job was given.
//!
//! They are usually those of the calling thread. But OpenMP may have bound that thread to one of
//! them, and a new thread inherits the binding.

use super::dl::{Address, Object};
use super::paths;
use super::process::PerProcess;
use libc::{c_int, cpu_set_t};
use std::mem::transmute;
use std::sync::OnceLock;

/// The variables with which GNU's, LLVM's and Intel's OpenMP bind threads.
const BINDING_VARIABLES: [&str; 4] = ["OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"];
/// The values with which they do not.
const UNBOUND: [&str; 4] = ["", "false", "none", "disabled"];
/// To the affinity calls, the calling thread.
const THIS_THREAD: libc::pid_t = 0;

static AT_LOAD: OnceLock<Option<Cores>> = OnceLock::new();
static JOB: PerProcess<Job> = PerProcess::new(Job::find);

#[derive(Clone, Copy)]
struct Cores(cpu_set_t);

impl Cores {
    /// `None` on a machine with more cores than a set holds.
    fn of(thread: libc::pid_t) -> Option<Self> {
        // SAFETY: all zeros is the empty set, and its size is given.
        unsafe {
            let mut set = std::mem::zeroed();
            (libc::sched_getaffinity(thread, size_of::<cpu_set_t>(), &mut set) == 0).then_some(Self(set))
        }
    }

    fn numbers(self) -> impl Iterator<Item = usize> {
        // SAFETY: each number is within the set's size.
        (0..libc::CPU_SETSIZE as usize).filter(move |&core| unsafe { libc::CPU_ISSET(core, &self.0) })
    }

    fn add(&mut self, cores: impl IntoIterator<Item = usize>) {
        for core in cores.into_iter().filter(|&core| core < libc::CPU_SETSIZE as usize) {
            // SAFETY: the number is within the set's size.
            unsafe { libc::CPU_SET(core, &mut self.0) };
        }
    }

    /// The kernel keeps the thread within its cpuset, and on a refusal leaves it where it was.
    fn bind_this_thread(&self) {
        // SAFETY: the set's size is given.
        unsafe { libc::sched_setaffinity(THIS_THREAD, size_of::<cpu_set_t>(), &self.0) };
    }
}

struct Job {
    cores: Option<Cores>,
    count: usize,
}

impl Job {
    fn find() -> Self {
        let available = || std::thread::available_parallelism().map_or(1, usize::from);
        let Some(own) = Cores::of(THIS_THREAD) else { return Self { cores: None, count: available() } };
        let mut cores = own;
        let main_thread = std::process::id() as libc::pid_t;
        if let Some(main) = Cores::of(main_thread) {
            cores.add(main.numbers());
        }
        // A program that narrows its own cores, as MPI_Init may, means it for the whole process.
        if openmp_binds() {
            if let Some(Some(at_load)) = AT_LOAD.get() {
                cores.add(at_load.numbers());
            }
            cores.add(Object::all().iter().filter_map(gnu_places).flatten());
        }
        if cores.numbers().eq(own.numbers()) {
            return Self { cores: Some(cores), count: available() };
        }
        // The standard library also knows the cgroup's quota, but counts this thread's cores.
        cores.bind_this_thread();
        let count = available();
        own.bind_this_thread();
        Self { cores: Some(cores), count }
    }
}

fn openmp_binds() -> bool {
    let mut values = BINDING_VARIABLES.iter().filter_map(|name| std::env::var(name).ok());
    values.any(|value| !UNBOUND.iter().any(|word| value.trim().eq_ignore_ascii_case(word)))
}

/// The cores of all places, if `object` is GNU's OpenMP. That binds the main thread in its
/// constructor, which runs before ours. The others bind later, and asking them would start them.
fn gnu_places(object: &Object) -> Option<Vec<usize>> {
    if !paths::is_named(&object.path, "libgomp") || object.defines("__kmpc_fork_call") {
        return None;
    }
    let count_places = object.symbol("omp_get_num_places")?;
    let count_cores = object.symbol("omp_get_place_num_procs")?;
    let list_cores = object.symbol("omp_get_place_proc_ids")?;
    let mut all = Vec::new();
    // SAFETY: these are the functions' types in OpenMP 4.5, and the list has room for a place's cores.
    unsafe {
        let count_places = transmute::<Address, extern "C" fn() -> c_int>(count_places);
        let count_cores = transmute::<Address, extern "C" fn(c_int) -> c_int>(count_cores);
        let list_cores = transmute::<Address, unsafe extern "C" fn(c_int, *mut c_int)>(list_cores);
        for place in 0..count_places() {
            let mut cores = vec![0; count_cores(place).max(0) as usize];
            list_cores(place, cores.as_mut_ptr());
            all.extend(cores.into_iter().map(|core| core as usize));
        }
    }
    Some(all)
}

/// Notes the cores before the program, or an OpenMP that starts later, binds its threads.
pub(super) fn note_at_load() {
    let _ = AT_LOAD.set(Cores::of(THIS_THREAD));
}

/// How many cores the job may keep busy. The first call reads several files.
pub fn count() -> usize {
    JOB.get().count
}

/// How many cores the whole machine has, whichever of them are the job's.
pub fn online() -> usize {
    // SAFETY: this only asks for a number.
    unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as usize
}

/// Gives a function that lets the thread that calls it run on all of the job's cores.
pub(super) fn unbinder() -> impl FnOnce() + Send {
    let cores = JOB.get().cores;
    move || {
        if let Some(cores) = cores {
            cores.bind_this_thread();
        }
    }
}
