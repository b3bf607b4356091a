//! rocSOLVER's functions and constants.

use crate::device::DeviceAddress as At;
use crate::device::streams::BlasHandle;
use crate::device::table::{constants, functions};
use libc::c_int;

functions!(
    /// What rocSOLVER's use of a rocBLAS handle takes. It finds its workspace there.
    Workspace {
        destroy: ["rocblas_destroy_handle"](BlasHandle);
        start_query: ["rocblas_start_device_memory_size_query"](BlasHandle);
        stop_query: ["rocblas_stop_device_memory_size_query"](BlasHandle, *mut usize);
        set: ["rocblas_set_workspace"](BlasHandle, At, usize);
    }
);

/// Declares a table for each routine, so that each is optional. The second column is for complex types.
macro_rules! routines {
    ($($name:ident $real:literal $complex:literal ($($argument:ty),+);)+) => {
        $(functions!(
            #[doc = concat!("`", $real, "`.")]
            $name { run: [$real, $complex](BlasHandle, $($argument),+); }
        );)+
        /// What each routine's table declares.
        pub const ROUTINES: &[&[crate::device::table::Declaration]] = &[$($name::DECLARATIONS),+];
    };
}

routines! {
    Getrf "rocsolver_?getrf" "rocsolver_?getrf" (c_int, c_int, At, c_int, At, At);
    Laswp "rocsolver_?laswp" "rocsolver_?laswp" (c_int, At, c_int, c_int, c_int, At, c_int);
    Potrf "rocsolver_?potrf" "rocsolver_?potrf" (c_int, c_int, At, c_int, At);
    Sytrf "rocsolver_?sytrf" "rocsolver_?sytrf" (c_int, c_int, At, c_int, At, At);
    Geqrf "rocsolver_?geqrf" "rocsolver_?geqrf" (c_int, c_int, At, c_int, At);
    Orgqr "rocsolver_?orgqr" "rocsolver_?ungqr" (c_int, c_int, c_int, At, c_int, At);
    Ormqr "rocsolver_?ormqr" "rocsolver_?unmqr" (c_int, c_int, c_int, c_int, c_int, At, c_int, At, At, c_int);
    Syevd "rocsolver_?syevd" "rocsolver_?heevd" (c_int, c_int, c_int, At, c_int, At, At, At);
    Gesvd "rocsolver_?gesvd" "rocsolver_?gesvd"
        (c_int, c_int, c_int, c_int, At, c_int, At, At, c_int, At, c_int, At, c_int, At);
}

constants! {
    SIZE_INCREASED: c_int = 9, "rocblas_status_size_increased";
    SIZE_UNCHANGED: c_int = 10, "rocblas_status_size_unchanged";
    SVECT_ALL: c_int = 191, "rocblas_svect_all";
    SVECT_THIN: c_int = 192, "rocblas_svect_singular";
    SVECT_NONE: c_int = 194, "rocblas_svect_none";
    OUT_OF_PLACE: c_int = 201, "rocblas_outofplace";
    EVECT_ORIGINAL: c_int = 211, "rocblas_evect_original";
    EVECT_NONE: c_int = 213, "rocblas_evect_none";
}

/// In every release so far.
pub const SONAME: &str = "librocsolver.so.0";
