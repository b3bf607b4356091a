//! The ways to run a call on [`Matrices`], each a safe function.

use super::matrices::Matrices;
use super::timing::{best_seconds, try_best_seconds};
use crate::device::cuda::cublasxt::Xt;
use crate::host::{self, Arguments, Convention, Host, Spelling};
use crate::op::{Call, ValidOperation};
use crate::routine::{Elem, Kind, Trans};
use crate::runtime::{self, Counts, Hooks, Outcome, Thresholds};
use crate::sys;
use crate::sys::dl::{Address, Library, Object};
use crate::sys::guest::Guest;
use serde::{Deserialize, Serialize};
use std::ffi::{c_char, c_int};
use std::path::{Path, PathBuf};

/// Where a call ran, by the library's own counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Went {
    /// On the CPU.
    Host,
    /// On a device.
    Device,
    /// On a device that failed, and then on the CPU.
    Recovered,
}

/// Runs the call on a CPU BLAS.
pub fn run_on_host(host: &Host, matrices: &mut Matrices) {
    host.run(&matrices.call());
}

/// Routes the call as a program's is, and says whether a device computed it.
pub fn offload(host: &Host, matrices: &mut Matrices) -> bool {
    let arrays = ValidOperation::Blas(matrices.call());
    match runtime::offload(arrays, Thresholds::InForce, host, &mut Guest::enter(), Hooks::NONE) {
        Outcome::Done(tally) => tally.device == 1,
        Outcome::Stays(_) => false,
    }
}

type GetCounters = extern "C" fn(routine: *const c_char, counters: &mut Counts) -> c_int;

fn preloaded_symbol(name: &str) -> Result<Address, String> {
    Library::GLOBAL.symbol(name).ok_or(format!("the preloaded library lacks {name}"))
}

/// Makes the call by name, as any program would, in a process that has the library preloaded.
pub fn call_preloaded(matrices: &mut Matrices, convention: Convention) -> Result<Went, String> {
    let call = &matrices.call();
    let (name, convention) = match convention {
        // The integer product has only this name.
        _ if call.routine.elem == Elem::I8 => ("offblas_i8gemm".into(), Convention::Cblas),
        Convention::Fortran => (Spelling::FORTRAN.name(call.routine), convention),
        Convention::Cblas => (Spelling::CBLAS.name(call.routine), convention),
        Convention::Lapacke | Convention::LapackeWork => return Err(format!("LAPACKE has no {}", call.routine)),
    };
    // SAFETY: the call is valid, and the name is the routine's in this convention.
    counted(&name, |function| unsafe { host::invoke(function, convention, call) })
}

/// The same for a gemm whose B is not transposed, as a batch of so many strips of B and C. They share A.
pub fn call_preloaded_as_batch(matrices: &mut Matrices, members: usize) -> Result<Went, String> {
    let call = matrices.call();
    if call.routine.kind != Kind::Gemm || call.transb != Trans::N || !call.n.is_multiple_of(members) {
        return Err(format!("{} cannot be cut into {members} strips", call.shape()));
    }
    let Call { m, k, a, b, c, .. } = *call;
    let (n, [transa, transb]) = (call.n / members, [call.transa, call.transb].map(|trans| trans.letter().into()));
    let [alpha, beta] = [call.alpha, call.beta].map(|scalar| call.routine.elem.output().encode(scalar));
    // A little-endian library of either width reads these integers alike, and a letter is its first byte.
    let integers = [transa, transb, m, n, k, a.ld, 0, b.ld, n * b.ld, c.ld, n * c.ld, members];
    let [transa, transb, m, n, k, lda, stride_a, ldb, stride_b, ldc, stride_c, members] =
        integers.each_ref().map(|integer| std::ptr::from_ref(integer) as usize);
    let ([alpha, beta], [a, b, c]) =
        ([&alpha, &beta].map(|it| it.as_ptr() as usize), [a, b, c].map(|it| it.ptr as usize));
    let words = [transa, transb, m, n, k, alpha, a, lda, stride_a, b, ldb, stride_b, beta, c, ldc, stride_c, members];
    // SAFETY: these are that routine's arguments, and the strips make up the matrices of a valid call.
    counted(&format!("{}_batch_strided_", call.routine), |function| _ = unsafe { Arguments::of(words).call(function) })
}

/// Makes one call of the preloaded library's function of this name, and says where it went.
fn counted(name: &str, call: impl FnOnce(Address)) -> Result<Went, String> {
    let address = preloaded_symbol("offblas_get_counters")?;
    // SAFETY: this is the function's type in `offblas.h`.
    let get_counters = unsafe { std::mem::transmute::<Address, GetCounters>(address) };
    let counters = || {
        let mut of_all_routines = Counts::default();
        get_counters(std::ptr::null(), &mut of_all_routines);
        of_all_routines
    };

    let before = counters();
    call(preloaded_symbol(name)?);
    let after = counters();
    if after.host > before.host {
        Ok(Went::Host)
    } else if after.device > before.device {
        Ok(Went::Device)
    } else if after.recovered > before.recovered {
        Ok(Went::Recovered)
    } else {
        Err(format!("the library did not count a call of {name}"))
    }
}

/// The file of the cuBLAS that this process has loaded.
pub fn loaded_cublas() -> Option<PathBuf> {
    Object::all().into_iter().map(|object| object.path).find(|path| sys::is_named(path, "libcublas.so"))
}

/// The call's best time in NVBLAS, which ends the process if it dislikes its configuration.
pub fn nvblas_seconds(nvblas: &Path, matrices: &mut Matrices) -> Result<f64, String> {
    let call = &matrices.call();
    let name = Spelling::FORTRAN.name(call.routine);
    let function = Library::open(nvblas)?.symbol(&name).ok_or("NVBLAS has no such routine")?;
    // SAFETY: the call is valid, and the name is the routine's in this convention.
    Ok(best_seconds(|| unsafe { host::invoke(function, Convention::Fortran, call) }))
}

/// A gemm's best time in cuBLASXt, on one device and in tiles of this edge.
pub fn cublasxt_seconds(cublas: &Path, device: c_int, tile: c_int, matrices: &mut Matrices) -> Result<f64, String> {
    let call = &matrices.call();
    if call.routine.kind != Kind::Gemm {
        return Err(format!("{} is not a gemm", call.routine));
    }
    let xt = Xt::open(Library::open(cublas)?, call.routine.elem, device, tile)?;
    // SAFETY: the call is a valid gemm in the handle's type.
    try_best_seconds(|| unsafe { xt.gemm(call) })
}
