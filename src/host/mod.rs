//! The CPU route: the caller's own BLAS, or ours.

mod arguments;
pub mod builtin;
mod complex_return;
pub mod find;
mod foreign;
mod lapack_call;
mod open;
mod openblas;
mod spelling;
pub mod system;
mod threading;
mod trampoline;
mod width;

pub use crate::routine::Width;
pub use arguments::{Arguments, COLUMN_MAJOR, at, invoke};
pub use lapack_call::invoke_lapack;
pub(crate) use spelling::spellings;
pub use spelling::{Convention, Spelling};

use crate::op::ValidCall;
use crate::routine::{Kind, Routine};
use crate::sys::deferral;
use crate::sys::dl::{Address, Library, Object, Scope};
use crate::sys::simd::Simd;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use threading::Threading;

/// A function of some library, whose integers have not been measured.
#[derive(Clone, Debug)]
pub struct Definition {
    /// The function.
    pub address: Address,
    /// The library's file.
    pub path: PathBuf,
    library: Scope,
    spelling: Spelling,
}

impl Definition {
    /// Describes the function at `address`.
    pub fn new(address: Address, spelling: Spelling) -> Option<Self> {
        let object = Object::containing(address)?;
        Some(Self { address, library: object.scope(), path: object.path, spelling })
    }

    /// Whether it is the BLAS's or LAPACK's `routine`. A program may have a `dgemm` of its own, with any arguments,
    /// and that may call `dgemm_` or lie beside it. A BLAS has one function under both names, or else spells its
    /// other routines in both ways too.
    pub fn is_routine(&self, routine: &str) -> bool {
        if !self.spelling.suffix.is_empty() || !self.spelling.prefix.is_empty() {
            return true;
        }
        let Some(object) = Object::containing(self.address) else { return false };
        object.symbol(&Spelling::FORTRAN.name(routine)).is_some_and(|fortran| {
            fortran == self.address
                || ["isamax", "ilaver"].iter().any(|other| object.defines(&self.spelling.name(other)))
        })
    }

    /// The same with the width of its integers, if that can be told.
    pub fn measured(self) -> Option<Provider> {
        let Self { address, path, library, spelling } = self;
        let width = spelling.width().or_else(|| width::measure(&library))?;
        Some(Provider { address, width, path, library, spelling })
    }
}

/// One function of a CPU BLAS, and the library that it is in.
#[derive(Clone, Debug)]
pub struct Provider {
    /// The function.
    pub address: Address,
    /// The width of its integers.
    pub width: Width,
    /// The library's file.
    pub path: PathBuf,
    library: Scope,
    spelling: Spelling,
}

impl Provider {
    /// Describes the function at `address`, if its width can be told.
    pub fn new(address: Address, spelling: Spelling) -> Option<Self> {
        Definition::new(address, spelling)?.measured()
    }

    /// `routine` in `library`: in the preferred spelling if it has that, else in any.
    pub fn in_library(library: Library, routine: &str, preferred: Spelling) -> Option<Self> {
        let library = &library.scope()?;
        let mut spellings = std::iter::once(preferred).chain(Spelling::all());
        spellings.find_map(|spelling| Self::new(foreign::symbol(library, &spelling.name(routine))?, spelling))
    }

    /// How the function is spelt.
    pub fn spelling(&self) -> Spelling {
        self.spelling
    }

    /// Another function of the same library.
    pub fn sibling(&self, name: &str) -> Option<Address> {
        foreign::symbol(&self.library, name)
    }

    /// The library that does the work, if this one is a libblastrampoline. It is asked for a routine that nobody sends
    /// to offblas.
    fn behind_trampoline(&self) -> Option<Self> {
        let target = trampoline::target(&Object::containing(self.address)?, "dgemv", self.width)?;
        let behind = Object::containing(target).filter(|behind| !trampoline::is_one(behind))?;
        let library = behind.scope();
        Some(Self { address: target, width: self.width, path: behind.path, library, spelling: Spelling::FORTRAN })
    }
}

/// A CPU BLAS that can run any call: a library, with the built-in BLAS for what that lacks.
pub struct Host {
    provider: Option<Provider>,
    threading: Threading,
    simd: Simd,
    /// By routine: an address, or one of the next two.
    functions: [AtomicUsize; Routine::COUNT],
}

/// For a library that lacks gemmtr, the built-in BLAS computes triangles up to this order.
const DIAGONAL_ORDER: usize = 32;

const NOT_LOOKED_UP: Address = 0;
const MISSING: Address = 1;

impl Host {
    /// The library of `provider`, or without one the built-in BLAS.
    pub fn new(provider: Option<Provider>) -> Self {
        let behind = provider.as_ref().and_then(Provider::behind_trampoline);
        let working = behind.as_ref().or(provider.as_ref());
        let threading = working.map_or(Threading::Untold, Threading::of);
        let simd = match threading {
            Threading::Untuned => Simd::None,
            Threading::Serial | Threading::Untold | Threading::Settable { .. } | Threading::Blis { .. } => {
                working.and_then(openblas::simd).unwrap_or_else(Simd::of_processor)
            }
        };
        Self { provider, threading, simd, functions: [const { AtomicUsize::new(NOT_LOOKED_UP) }; Routine::COUNT] }
    }

    /// The library, unless this is the built-in BLAS.
    pub fn provider(&self) -> Option<&Provider> {
        self.provider.as_ref()
    }

    /// The library's path, or `builtin`.
    pub fn name(&self) -> String {
        self.provider.as_ref().map_or("builtin".into(), |provider| provider.path.display().to_string())
    }

    /// The instructions that it is known to compute with.
    pub fn simd(&self) -> Simd {
        self.simd
    }

    /// The threads that it uses now. Programs change this as they run.
    pub fn threads(&self) -> usize {
        self.threading.count()
    }

    /// Whether it would use a job's cores if nothing limited it.
    pub fn is_threaded(&self) -> bool {
        match self.threading {
            Threading::Untuned | Threading::Serial => false,
            Threading::Untold | Threading::Settable { .. } | Threading::Blis { .. } => true,
        }
    }

    /// The limit that the user or the program has put on this library's threads, as it is now for
    /// the calling thread. A library that was built serial, or has no such setting, has none.
    pub fn thread_limit(&self) -> Option<usize> {
        self.threading.limit()
    }

    /// Runs a call.
    pub fn run(&self, call: &ValidCall) {
        let sizes = [call.m, call.n, call.k, call.a.ld, call.b.ld, call.c.ld];
        let takes_sizes = |provider: &&Provider| {
            provider.width == Width::Ilp64 || sizes.iter().all(|&size| i32::try_from(size).is_ok())
        };
        match self.provider.as_ref().filter(takes_sizes).and_then(|provider| self.function(provider, call.routine)) {
            // SAFETY: the function is this routine's, and its integers hold the sizes.
            Some(function) => unsafe {
                deferral::release();
                invoke(function, Convention::Fortran, call)
            },
            // The library's gemm does all but the blocks on the diagonal.
            None if call.routine.kind == Kind::Gemmtr && self.provider.is_some() && call.n > DIAGONAL_ORDER => {
                call.cut(|call| call.halves(DIAGONAL_ORDER / 2)).iter().for_each(|part| self.run(part))
            }
            None => builtin::run(call),
        }
    }

    /// The Fortran function, since a CBLAS one may call that, and so us, again.
    fn function(&self, provider: &Provider, routine: Routine) -> Option<Address> {
        let known = &self.functions[routine.index()];
        if known.load(Relaxed) == NOT_LOOKED_UP {
            known.store(provider.sibling(&provider.spelling.fortran().name(routine)).unwrap_or(MISSING), Relaxed);
        }
        Some(known.load(Relaxed)).filter(|&address| address != MISSING)
    }
}
