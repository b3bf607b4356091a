//! Whether a CPU BLAS is a tuned one, and on how many threads, from the names that it exports.

use super::{Arguments, Provider, openblas};
use crate::sys::dl::{Address, Object};
use crate::sys::{self, threads};

/// Arm's, NVIDIA's and ATLAS's; BLIS as `libblas.so.3` shows only an extension of its own.
const OTHER_MARKS: [&str; 4] = ["armplversion", "nvpl_blas_get_version", "ATL_buildinfo", "dgemm_batch_"];
/// BLIS can be given a number of threads for each of its loops, in place of a total.
const BLIS_LOOPS: [&str; 5] = ["jc", "pc", "ic", "jr", "ir"];

/// A function that takes nothing and returns an integer.
#[derive(Clone, Copy)]
pub struct Getter(Address);

impl Getter {
    fn find(provider: &Provider, name: &str) -> Option<Self> {
        provider.sibling(name).map(Self)
    }

    /// The value, if it is positive.
    fn get(self) -> Option<usize> {
        // SAFETY: this file looks up only functions that take no argument.
        let value = unsafe { Arguments::default().call(self.0) } as i32;
        (value > 0).then_some(value as usize)
    }
}

/// What a library does with the cores.
pub enum Threading {
    /// It is not known to use SIMD, and has one thread: the reference, and libraries that we do not know.
    Untuned,
    /// It was built without threads.
    Serial,
    /// It does not say how many threads it has.
    Untold,
    /// The program can set their number.
    Settable {
        /// The number now.
        count: Getter,
        /// The number that it chooses by itself, if that can be lower than the job's cores.
        default: Option<usize>,
    },
    /// BLIS, which has one thread until it is told otherwise.
    Blis {
        /// The number, if a total has been set.
        total: Getter,
        /// The numbers for each loop.
        loops: Vec<Getter>,
    },
}

impl Threading {
    /// That of the library of `provider`.
    pub fn of(provider: &Provider) -> Self {
        let getter = |name: &str| Getter::find(provider, name);
        let settable = |count| Self::Settable { count, default: None };
        let openblas = |name: &str| openblas::function(provider, name).map(Getter);
        // FlexiBLAS comes first, since it also answers to the others' names.
        if let Some(count) = getter("flexiblas_get_num_threads") {
            return settable(count);
        }
        if let Some(count) = openblas("get_num_threads") {
            // It counts the cores of the thread that loads it, which OpenMP may have bound to one.
            let default = openblas("get_num_procs").and_then(Getter::get);
            let is_serial = openblas("get_parallel").is_some_and(|parallel| parallel.get().is_none());
            return if is_serial { Self::Serial } else { Self::Settable { count, default } };
        }
        if let Some(count) = getter("MKL_Get_Max_Threads") {
            // `libmkl_rt` loads its threading layer when it is first asked.
            count.get();
            let is_serial = Object::all().iter().any(|object| sys::is_named(&object.path, "libmkl_sequential"));
            return if is_serial { Self::Serial } else { settable(count) };
        }
        if let Some(count) = getter("nvpl_blas_get_max_threads") {
            let is_serial = provider.path.file_name().is_some_and(|name| name.to_string_lossy().contains("_seq"));
            return if is_serial { Self::Serial } else { settable(count) };
        }
        if let Some(total) = getter("bli_thread_get_num_threads") {
            let is_serial = getter("bli_info_get_enable_threading").is_some_and(|enabled| enabled.get().is_none());
            let loops = BLIS_LOOPS.iter().filter_map(|name| getter(&format!("bli_thread_get_{name}_nt"))).collect();
            return if is_serial { Self::Serial } else { Self::Blis { total, loops } };
        }
        if OTHER_MARKS.iter().any(|name| provider.sibling(name).is_some()) {
            return getter("omp_get_max_threads").map_or(Self::Untold, settable);
        }
        Self::Untuned
    }

    /// The threads that it uses now.
    pub fn count(&self) -> usize {
        match self {
            Self::Untuned | Self::Serial => 1,
            Self::Untold => threads::count(),
            Self::Settable { count, .. } => count.get().unwrap_or(1),
            Self::Blis { .. } => self.limit().unwrap_or(1),
        }
    }

    /// The limit that the user or the program has set.
    pub fn limit(&self) -> Option<usize> {
        match self {
            Self::Untuned | Self::Serial | Self::Untold => None,
            Self::Settable { count, default } => count.get().filter(|&count| Some(count) != *default),
            Self::Blis { total, loops } => {
                total.get().or_else(|| loops.iter().filter_map(|transfer| transfer.get()).reduce(usize::saturating_mul))
            }
        }
    }
}
