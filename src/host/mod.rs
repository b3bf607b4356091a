//! The CPU route: the caller's own BLAS, or ours.

mod arguments;
pub mod builtin;
pub mod find;
mod spelling;

pub use arguments::{Arguments, COLUMN_MAJOR, invoke};
pub(crate) use spelling::spellings;
pub use spelling::{Convention, Spelling, Width};

use crate::call::{Call, Routine};
use crate::sys::dl::{Address, Library, Object};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// One function of a CPU BLAS, and the library that it is in.
#[derive(Clone, Debug)]
pub struct Provider {
    /// The function.
    pub address: Address,
    /// The width of its integers.
    pub width: Width,
    /// The library's file.
    pub path: PathBuf,
    library: Library,
    spelling: Spelling,
}

impl Provider {
    /// Describes the function at `address`, and keeps its library loaded.
    pub fn new(address: Address, spelling: Spelling) -> Option<Self> {
        let object = Object::containing(address)?;
        let library = object.pin()?;
        let width = spelling.width().unwrap_or_else(|| measure_width(library));
        Some(Self { address, width, path: object.path, library, spelling })
    }

    /// `routine` in `library`: in the preferred spelling if it has that, else in any.
    pub fn in_library(library: Library, routine: &str, preferred: Spelling) -> Option<Self> {
        let mut spellings = std::iter::once(preferred).chain(Spelling::all());
        spellings.find_map(|spelling| Self::new(find::foreign_symbol(library, &spelling.name(routine))?, spelling))
    }

    /// How the function is spelt.
    pub fn spelling(&self) -> Spelling {
        self.spelling
    }

    /// Another function of the same library.
    pub fn sibling(&self, name: &str) -> Option<Address> {
        find::foreign_symbol(self.library, name)
    }
}

/// A plain name does not tell the width, so ask: this `n` is 3 in its low half and negative as a whole.
fn measure_width(library: Library) -> Width {
    let (n, x, step) = (0xffff_ffff_0000_0003_usize, [1.0_f32, 2.0, 1.0], 1_usize);
    let by_address = Arguments::of([&raw const n as usize, x.as_ptr() as usize, &raw const step as usize]);
    let by_value = Arguments::of([n, x.as_ptr() as usize, step]);
    let ask = |name, arguments: Arguments| {
        // SAFETY: three valid elements, or none, as the library sees `n`.
        find::foreign_symbol(library, name).map(|isamax| unsafe { arguments.call(isamax) } as u32)
    };
    match ask("isamax_", by_address).or_else(|| ask("cblas_isamax", by_value)) {
        Some(0) => Width::Ilp64,
        _ => Width::Lp64,
    }
}

/// A CPU BLAS that can run any call: a library, with the built-in BLAS for what that lacks.
pub struct Host {
    provider: Option<Provider>,
    tuned: bool,
    thread_count: Option<Address>,
    /// By routine: 0 until it has been looked up, 1 if it is missing.
    functions: [AtomicUsize; Routine::COUNT],
}

impl Host {
    /// The library of `provider`, or without one the built-in BLAS.
    pub fn new(provider: Option<Provider>) -> Self {
        const THREAD_COUNTS: [&str; 7] = [
            "openblas_get_num_threads",
            "openblas_get_num_threads64_",
            "scipy_openblas_get_num_threads",
            "scipy_openblas_get_num_threads64_",
            "MKL_Get_Max_Threads",
            "flexiblas_get_num_threads",
            "bli_thread_get_num_threads",
        ];
        // Arm's, NVIDIA's and ATLAS's; BLIS as `libblas.so.3` shows only an extension of its own.
        const OTHER_MARKS: [&str; 4] = ["armplversion", "nvpl_blas_get_version", "ATL_buildinfo", "dgemm_batch_"];
        let first = |names: &[&str]| names.iter().find_map(|name| provider.as_ref()?.sibling(name));
        let thread_count = first(&THREAD_COUNTS);
        let tuned = provider.is_none() || thread_count.or_else(|| first(&OTHER_MARKS)).is_some();
        Self { provider, tuned, thread_count, functions: [const { AtomicUsize::new(0) }; Routine::COUNT] }
    }

    /// The library, unless this is the built-in BLAS.
    pub fn provider(&self) -> Option<&Provider> {
        self.provider.as_ref()
    }

    /// The library's path, or `builtin`.
    pub fn name(&self) -> String {
        self.provider.as_ref().map_or("builtin".into(), |provider| provider.path.display().to_string())
    }

    /// Whether this is a BLAS that is known to use SIMD, unlike the reference.
    pub fn is_tuned(&self) -> bool {
        self.tuned
    }

    /// The threads that it uses now. Programs change this as they run.
    pub fn threads(&self) -> usize {
        match self.thread_count {
            // SAFETY: each of these functions takes nothing and returns an integer.
            Some(function) => (unsafe { Arguments::default().call(function) } as i32).max(1) as usize,
            None if self.tuned => crate::sys::threads::count(),
            None => 1,
        }
    }

    /// The limit that the program has put on this library's threads, if it can have one.
    pub fn thread_limit(&self) -> Option<usize> {
        self.thread_count.map(|_| self.threads())
    }

    /// Runs a valid call.
    ///
    /// # Safety
    /// The call's matrices are as BLAS requires.
    pub unsafe fn run(&self, call: &Call) {
        let fits = |provider: &&Provider| {
            let sizes = [call.m, call.n, call.k, call.a.ld, call.b.ld, call.c.ld];
            provider.width == Width::Ilp64 || sizes.iter().all(|&size| i32::try_from(size).is_ok())
        };
        let function = self.provider.as_ref().filter(fits).and_then(|provider| {
            let cached = &self.functions[call.routine.index()];
            if cached.load(Relaxed) == 0 {
                // The Fortran name, since a CBLAS function may call it, and so us, again.
                cached.store(provider.sibling(&provider.spelling.fortran().name(call.routine)).unwrap_or(1), Relaxed);
            }
            Some(cached.load(Relaxed)).filter(|&address| address != 1)
        });
        // SAFETY: the caller vouches for the matrices, and the function is this routine's.
        unsafe {
            match function {
                Some(function) => invoke(function, Convention::Fortran, call),
                None => builtin::run(call),
            }
        }
    }
}
