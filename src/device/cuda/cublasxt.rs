//! cuBLASXt, which `offblas bench` measures as a peer. No call of a program goes here.

use super::flags::operation;
use crate::device::table::{Symbols, functions, handles};
use crate::op::Call;
use crate::routine::Elem;
use crate::sys::dl::Library;
use libc::c_int;

/// `CUBLASXT_PINNING_ENABLED`.
const PINNING_ENABLED: c_int = 1;

handles! {
    /// `cublasXtHandle_t`.
    Handle;
}

functions!(
    /// cuBLASXt in one type.
    Functions {
        create: ["cublasXtCreate"](*mut Handle);
        destroy: ["cublasXtDestroy"](Handle);
        select: ["cublasXtDeviceSelect"](Handle, c_int, *mut c_int);
        set_tile: ["cublasXtSetBlockDim"](Handle, c_int);
        set_pinning: ["cublasXtSetPinningMemMode"](Handle, c_int);
        gemm: ["cublasXt#gemm"](
            Handle, c_int, c_int, usize, usize, usize,
            *const u8, *mut u8, usize, *mut u8, usize, *const u8, *mut u8, usize,
        );
    }
);

/// A handle on one device, which pins the caller's matrices for each call.
pub struct Xt {
    functions: Functions,
    handle: Handle,
}

fn check(status: c_int) -> Result<(), String> {
    if status == 0 { Ok(()) } else { Err(format!("cuBLASXt status {status}")) }
}

impl Xt {
    /// Makes a handle for gemm in one type.
    pub fn open(cublas: Library, elem: Elem, mut device: c_int, tile: c_int) -> Result<Self, String> {
        let functions = Functions::load(cublas, Symbols::PLAIN.typed(elem))?;
        let mut handle = Handle::default();
        // SAFETY: the outputs are locals, and the list of devices has one entry.
        unsafe {
            check((functions.create)(&mut handle))?;
            let xt = Self { functions, handle };
            check((functions.select)(handle, 1, &mut device))?;
            check((functions.set_tile)(handle, tile))?;
            check((functions.set_pinning)(handle, PINNING_ENABLED)).map(|()| xt)
        }
    }

    /// Runs a gemm of that type.
    ///
    /// # Safety
    /// The call's matrices are as BLAS requires.
    pub unsafe fn gemm(&self, call: &Call) -> Result<(), String> {
        let Call { m, n, k, a, b, c, .. } = *call;
        let [transa, transb] = [call.transa, call.transb].map(operation);
        let [alpha, beta] = [call.alpha, call.beta].map(|scalar| call.routine.elem.output().encode(scalar));
        // SAFETY: the handle is live, and the matrices are the program's arrays, which outlive this blocking call.
        check(unsafe {
            (self.functions.gemm)(
                self.handle,
                transa,
                transb,
                m,
                n,
                k,
                alpha.as_ptr(),
                a.ptr,
                a.ld,
                b.ptr,
                b.ld,
                beta.as_ptr(),
                c.ptr,
                c.ld,
            )
        })
    }
}

impl Drop for Xt {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and this is its last use.
        unsafe { (self.functions.destroy)(self.handle) };
    }
}
