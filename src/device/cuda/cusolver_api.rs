//! cuSOLVER's functions and constants. Each routine is a table of its own, since older releases lack some.

use crate::device::DeviceAddress as At;
use crate::device::streams::Stream;
use crate::device::table::{constants, functions, handles};
use libc::c_int;

handles! {
    /// `cusolverDnHandle_t`.
    Handle;
    /// `cusolverDnParams_t`.
    Params;
}

functions!(
    /// The handle, and the options that the 64-bit routines take.
    Setup {
        create: ["cusolverDnCreate"](*mut Handle);
        destroy: ["cusolverDnDestroy"](Handle);
        set_stream: ["cusolverDnSetStream"](Handle, Stream);
        create_params: ["cusolverDnCreateParams"](*mut Params);
    }
);

functions!(
    /// The handle's modes, one in each column. A release that lacks one has only the mode that we want.
    Mode {
        set: ["cusolverDnSetDeterministicMode", "cusolverDnSetMathMode"](Handle, c_int);
    }
);

/// What we set each column of [`Mode`] to.
pub const MODES: [c_int; 2] = [DETERMINISTIC, FULL_PRECISION];

/// Declares a 64-bit routine and its size query, which differ only in their last arguments.
macro_rules! generic {
    ($name:ident $size:literal $run:literal ($($argument:ty),+) $($last:ty)?) => {
        functions!(
            #[doc = concat!("`", $run, "`.")]
            $name {
                size: [$size](Handle, Params, $($argument),+, *mut usize, *mut usize);
                run: [$run](Handle, Params, $($argument),+, At, usize, *mut u8, usize, At $(, $last)?);
            }
        );
    };
}

generic!(Potrf "cusolverDnXpotrf_bufferSize" "cusolverDnXpotrf" (c_int, i64, c_int, At, i64, c_int));
generic!(Hetrf "cusolverDnXhetrf_bufferSize" "cusolverDnXhetrf" (c_int, i64, c_int, At, i64, At, c_int));
generic!(Geqrf "cusolverDnXgeqrf_bufferSize" "cusolverDnXgeqrf" (i64, i64, c_int, At, i64, c_int, At, c_int));
generic!(Syevd "cusolverDnXsyevd_bufferSize" "cusolverDnXsyevd" (c_int, c_int, i64, c_int, At, i64, c_int, At, c_int));
generic!(Gesvd "cusolverDnXgesvd_bufferSize" "cusolverDnXgesvd"
    (i8, i8, i64, i64, c_int, At, i64, c_int, At, c_int, At, i64, c_int, At, i64, c_int));
generic!(Gesvdp "cusolverDnXgesvdp_bufferSize" "cusolverDnXgesvdp"
    (c_int, c_int, i64, i64, c_int, At, i64, c_int, At, c_int, At, i64, c_int, At, i64, c_int) *mut f64);
generic!(Geev "cusolverDnXgeev_bufferSize" "cusolverDnXgeev"
    (c_int, c_int, i64, c_int, At, i64, c_int, At, c_int, At, i64, c_int, At, i64, c_int));

functions!(
    /// `cusolverDnXgetrf`, whose size query does not take the pivots.
    Getrf {
        size: ["cusolverDnXgetrf_bufferSize"](Handle, Params, i64, i64, c_int, At, i64, c_int, *mut usize, *mut usize);
        run: ["cusolverDnXgetrf"](Handle, Params, i64, i64, c_int, At, i64, At, c_int, At, usize, *mut u8, usize, At);
    }
);

functions!(
    /// `cusolverDnXgetrs`, which takes no workspace.
    Getrs {
        run: ["cusolverDnXgetrs"](Handle, Params, c_int, i64, i64, c_int, At, i64, At, c_int, At, i64, At);
    }
);

functions!(
    /// sytrf in one type, whose sizes and pivots have 32 bits. Only the newest releases have another.
    Sytrf {
        size: ["cusolverDn#sytrf_bufferSize"](Handle, c_int, At, c_int, *mut c_int);
        run: ["cusolverDn#sytrf"](Handle, c_int, c_int, At, c_int, At, At, c_int, At);
    }
);

functions!(
    /// orgqr in one type, which has only 32-bit sizes. The second column is for complex types.
    Orgqr {
        size: ["cusolverDn#orgqr_bufferSize", "cusolverDn#ungqr_bufferSize"](
            Handle, c_int, c_int, c_int, At, c_int, At, *mut c_int,
        );
        run: ["cusolverDn#orgqr", "cusolverDn#ungqr"](Handle, c_int, c_int, c_int, At, c_int, At, At, c_int, At);
    }
);

functions!(
    /// ormqr, likewise.
    Ormqr {
        size: ["cusolverDn#ormqr_bufferSize", "cusolverDn#unmqr_bufferSize"](
            Handle, c_int, c_int, c_int, c_int, c_int, At, c_int, At, At, c_int, *mut c_int,
        );
        run: ["cusolverDn#ormqr", "cusolverDn#unmqr"](
            Handle, c_int, c_int, c_int, c_int, c_int, At, c_int, At, At, c_int, At, c_int, At,
        );
    }
);

constants! {
    SUCCESS: c_int = 0, "CUSOLVER_STATUS_SUCCESS";
    ALLOC_FAILED: c_int = 2, "CUSOLVER_STATUS_ALLOC_FAILED";
    ARCH_MISMATCH: c_int = 4, "CUSOLVER_STATUS_ARCH_MISMATCH";
    NOT_SUPPORTED: c_int = 9, "CUSOLVER_STATUS_NOT_SUPPORTED";
    NO_VECTORS: c_int = 0, "CUSOLVER_EIG_MODE_NOVECTOR";
    VECTORS: c_int = 1, "CUSOLVER_EIG_MODE_VECTOR";
    DETERMINISTIC: c_int = 1, "CUSOLVER_DETERMINISTIC_RESULTS";
    FULL_PRECISION: c_int = 1, "CUSOLVER_DEFAULT_MATH";
    R_32F: c_int = 0, "CUDA_R_32F";
    R_64F: c_int = 1, "CUDA_R_64F";
    C_32F: c_int = 4, "CUDA_C_32F";
    C_64F: c_int = 5, "CUDA_C_64F";
}
