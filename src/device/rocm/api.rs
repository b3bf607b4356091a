//! The functions and constants that HIP does not share with CUDA.

use crate::device::DeviceAddress;
use crate::device::streams::BlasHandle;
use crate::device::table::{Symbols, constants, functions};
use libc::{c_int, c_uint};

/// Our column of the tables that CUDA shares.
pub(super) const SYMBOLS: Symbols = Symbols::in_column(1);

functions!(
    /// What only HIP and rocBLAS have.
    Extras {
        set_device: ["hipSetDevice"](c_int);
        set_atomics_mode: ["rocblas_set_atomics_mode"](BlasHandle, c_int);
        gemm_ex: ["rocblas_gemm_ex"](
            BlasHandle, c_int, c_int, c_int, c_int, c_int,
            *const u8, DeviceAddress, c_int, c_int, DeviceAddress, c_int, c_int,
            *const u8, DeviceAddress, c_int, c_int, DeviceAddress, c_int, c_int, c_int, c_int, c_int, c_uint,
        );
    }
);

functions!(
    /// The description of a device, in ROCm 6's layout and in the older one that the plain name keeps.
    Properties {
        get: ["hipGetDevicePropertiesR0600", "hipGetDeviceProperties"](*mut u8, c_int);
    }
);

constants! {
    CLOCK_KHZ: c_int = 5, "hipDeviceAttributeClockRate";
    INTEGRATED: c_int = 16, "hipDeviceAttributeIntegrated";
    COMPUTE_UNITS: c_int = 63, "hipDeviceAttributeMultiprocessorCount";
    PAGEABLE_ACCESS: c_int = 65, "hipDeviceAttributePageableMemoryAccess";
    OLD_ARCHITECTURE_OFFSET: usize = 396, "offsetof(hipDeviceProp_t, gcnArchName)";
    NOT_IMPLEMENTED: c_int = 2, "rocblas_status_not_implemented";
    MEMORY_ERROR: c_int = 5, "rocblas_status_memory_error";
    PERF_DEGRADED: c_int = 7, "rocblas_status_perf_degraded";
    CHECK_NUMERICS_FAIL: c_int = 13, "rocblas_status_check_numerics_fail";
    ATOMICS_NOT_ALLOWED: c_int = 0, "rocblas_atomics_not_allowed";
    STANDARD_ALGORITHM: c_int = 0, "rocblas_gemm_algo_standard";
    F32_R: c_int = 151, "rocblas_datatype_f32_r";
    I8_R: c_int = 160, "rocblas_datatype_i8_r";
    I32_R: c_int = 162, "rocblas_datatype_i32_r";
    BF16_R: c_int = 168, "rocblas_datatype_bf16_r";
}

/// Where `gcnArchName` is, for each column of [`Properties`].
pub const ARCHITECTURE_OFFSETS: [usize; 2] = [1160, OLD_ARCHITECTURE_OFFSET];
/// `rocblas_status_excluded_from_build`, which ROCm 5's header lacks.
pub const EXCLUDED_FROM_BUILD: c_int = 14;
