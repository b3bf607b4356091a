//! The structures and functions of `bridge.cpp` and `lapack.cpp`.

use crate::device::array::Array;
use crate::device::table::{functions, handles};
use crate::device::{DeviceAddress, Event, Fault, HostAddress};
use crate::routine::Elem;
use libc::{c_char, c_int, c_void};

handles! {
    /// An open device, with its queues and events.
    Session;
    /// A `sycl::queue` of a session.
    SyclQueue;
    /// The LAPACK bridge's queue on an open device.
    LapackQueue;
}

// The bridge's `Status`. Any other means that the device is lost.
const OK: c_int = 0;
const OUT_OF_MEMORY: c_int = 1;
const UNSUPPORTED: c_int = 2;

/// Which memory to allocate.
#[derive(Clone, Copy)]
#[repr(C)]
pub(in crate::device) enum Space {
    Device = 0,
    Staging = 1,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(in crate::device) struct Description {
    pub name: [u8; 256],
    pub vendor_id: usize,
    pub is_cpu: usize,
    pub shares_memory: usize,
    pub reads_in_place: usize,
    pub has_fp64: usize,
    pub memory_bytes: usize,
    pub largest_buffer_bytes: usize,
    pub compute_units: usize,
    pub clock_mhz: usize,
}

#[repr(C)]
pub(in crate::device) struct Kernel {
    pub elem: usize,
    pub kind: u8,
    pub side: u8,
    pub uplo: u8,
    pub transa: u8,
    pub transb: u8,
    pub diag: u8,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub lda: usize,
    pub ldb: usize,
    pub ldc: usize,
    pub alpha: [f64; 2],
    pub beta: [f64; 2],
    pub a: DeviceAddress,
    pub b: DeviceAddress,
    pub c: DeviceAddress,
}

#[repr(C)]
pub(in crate::device) struct BatchArguments {
    pub first: Kernel,
    pub count: usize,
    pub stride_a: usize,
    pub stride_b: usize,
    pub stride_c: usize,
}

#[derive(Clone, Copy)]
#[repr(i64)]
pub(in crate::device) enum Routine {
    Getrf,
    Getrs,
    Potrf,
    Geqrf,
    Orgqr,
    Ormqr,
    Syevd,
    Gesvd,
    Sytrf,
    Hetrf,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(in crate::device) struct Primitive {
    pub elem: usize,
    pub routine: Routine,
    pub side: u8,
    pub uplo: u8,
    pub trans: u8,
    pub left: u8,
    pub right: u8,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub a: Array,
    pub vector: Array,
    pub c: Array,
    pub vt: Array,
}

/// The bridges' `Elem`.
pub(super) fn elem_number(elem: Elem) -> usize {
    match elem {
        Elem::S => 0,
        Elem::D => 1,
        Elem::C => 2,
        Elem::Z => 3,
        Elem::Bf16 => 4,
        Elem::I8 => 5,
    }
}

functions!(
    /// The bridge.
    Bridge {
        error: ["offblas_bridge_error"]() -> *const c_char;
        list: ["offblas_bridge_list"](*mut Description, usize, *mut usize);
        open: ["offblas_bridge_open"](usize, *mut Session);
        allocate: ["offblas_bridge_allocate"](Session, Space, usize, *mut *mut c_void);
        release: ["offblas_bridge_release"](Session, *mut c_void);
        pin: ["offblas_bridge_pin"](Session, HostAddress, usize);
        unpin: ["offblas_bridge_unpin"](Session, HostAddress);
        copy: ["offblas_bridge_copy"](
            Session, usize, *mut c_void, *const c_void, usize, *const Event, usize, *mut Event,
        );
        launch: ["offblas_bridge_launch"](Session, usize, *const Kernel, *const Event, usize, *mut Event);
        wait: ["offblas_bridge_wait"](Session, Event);
        drain: ["offblas_bridge_drain"](Session);
        batch: ["offblas_bridge_batch"](Session, usize, *const BatchArguments, *const Event, usize, *mut Event);
        queue: ["offblas_bridge_queue"](Session) -> SyclQueue;
    }
);

functions!(
    /// The LAPACK bridge.
    Lapack {
        error: ["offblas_lapack_error"]() -> *const c_char;
        open: ["offblas_lapack_open"](SyclQueue, *mut LapackQueue);
        workspace: ["offblas_lapack_workspace"](LapackQueue, *const Primitive, *mut usize);
        run: ["offblas_lapack_run"](LapackQueue, *const Primitive, DeviceAddress, *mut bool);
    }
);

fn check(status: c_int, error: unsafe extern "C" fn() -> *const c_char) -> Result<(), Fault> {
    let fault = match status {
        OK => return Ok(()),
        OUT_OF_MEMORY => Fault::OutOfMemory,
        UNSUPPORTED => Fault::Unsupported,
        _ => Fault::Lost,
    };
    // SAFETY: each bridge keeps this thread's last message as a C string.
    let message = unsafe { std::ffi::CStr::from_ptr(error()) };
    Err(fault(format!("oneMKL: {}", message.to_string_lossy().replace('\n', " "))))
}

impl Bridge {
    pub(super) fn check(&self, status: c_int) -> Result<(), Fault> {
        check(status, self.error)
    }
}

impl Lapack {
    pub(super) fn check(&self, status: c_int) -> Result<(), Fault> {
        check(status, self.error)
    }
}
