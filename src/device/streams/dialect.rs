//! What CUDA and HIP do differently.

use super::api::{BlasHandle, SUCCESS, Stream};
use super::lapack::Lapack;
use crate::device::table::Symbols;
use crate::device::{Access, Columns, DeviceAddress, EmulatedGemm, Fault, HostAddress, NoEmulation, RawBuffer};
use crate::op::Call;
use crate::plan::View;
use crate::routine::{Elem, Encoded};
use libc::c_int;
use std::ops::Range;

/// A kernel's arguments as C takes them.
pub struct Arguments {
    pub handle: BlasHandle,
    pub flags: Flags,
    pub m: c_int,
    pub n: c_int,
    pub k: c_int,
    pub alpha: Encoded,
    pub a: DeviceAddress,
    pub lda: c_int,
    pub b: DeviceAddress,
    pub ldb: c_int,
    pub beta: Encoded,
    pub c: DeviceAddress,
    pub ldc: c_int,
}

/// A kernel's flags in the vendor's numbers.
#[derive(Clone, Copy)]
pub struct Flags {
    pub side: c_int,
    pub uplo: c_int,
    pub transa: c_int,
    pub transb: c_int,
    pub diag: c_int,
}

/// The input of a gemm whose output has another format.
#[derive(Clone, Copy)]
pub enum MixedInput {
    /// With single precision out.
    Bf16,
    /// With int32 out.
    I8,
}

/// One device of one of the two. A `c_int` that is returned is the vendor's status.
pub trait Dialect: Clone + Send + Sync + 'static {
    /// The vendor's LAPACK.
    type Lapack: Lapack;

    /// Its column of the shared tables.
    const SYMBOLS: Symbols;
    /// For messages.
    const RUNTIME_NAME: &str;
    const BLAS_NAME: &str;

    /// Takes hold of the device: at the start, and again after a reset.
    fn attach(&mut self) -> c_int {
        SUCCESS
    }

    /// Makes the device current on this thread.
    fn make_current(&self) -> c_int;

    /// Sets a new handle to full precision and repeatable results.
    ///
    /// # Safety
    /// The handle is live.
    unsafe fn configure(&self, handle: BlasHandle) -> c_int;

    /// Comes before each kernel, for a library whose precision is not the same for every type.
    ///
    /// # Safety
    /// The handle is live.
    unsafe fn select_type(&self, _handle: BlasHandle, _elem: Elem) -> c_int {
        SUCCESS
    }

    /// As [`Device::emulation`](crate::device::Device::emulation).
    fn emulation(&self) -> Result<(), NoEmulation> {
        Err(NoEmulation::Backend)
    }

    /// Makes a handle emulate its next product.
    ///
    /// # Safety
    /// The handle is live, and runs no other kernel until this has been called again. The workspace outlasts the product.
    unsafe fn prepare_emulation(&self, _handle: BlasHandle, _gemm: &EmulatedGemm) -> Result<c_int, Fault> {
        Err(Fault::no_emulation())
    }

    /// Why a type must not be asked of the vendor's LAPACK, if that is so.
    fn forbids_solver(&self, _elem: Elem) -> Option<String> {
        None
    }

    /// For a kernel that the library computes wrongly or poorly: others that, run in order, compute the same.
    fn in_place_of(call: &Call<View<RawBuffer>>) -> Option<Vec<Call<View<RawBuffer>>>>;

    fn flags(call: &Call<View<RawBuffer>>) -> Flags;

    /// What a status of the BLAS means; `None` for success.
    fn fault(status: c_int) -> Option<fn(String) -> Fault>;

    /// Queues a gemm whose input and output formats differ.
    ///
    /// # Safety
    /// The handle is live, and so are the matrices until the kernel is complete.
    unsafe fn mixed_gemm(&self, input: MixedInput, arguments: &Arguments) -> c_int;

    /// As [`Device::register`](crate::device::Device::register).
    fn register(&self, _pages: Range<usize>, _access: Access) -> bool {
        false
    }

    /// # Safety
    /// Pages were registered from `start`, and no queued work uses them.
    unsafe fn unregister(&self, _start: HostAddress) {}

    /// Queues a copy without staging, if there is a way to.
    ///
    /// # Safety
    /// The stream is live, and both ends stay valid until the copy is complete.
    unsafe fn copy_directly(&self, _columns: &Columns, _stream: Stream) -> Result<c_int, Fault> {
        Err(Fault::no_direct_copies())
    }
}
