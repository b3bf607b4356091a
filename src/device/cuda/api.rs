//! The functions and constants that CUDA does not share with HIP.

use crate::device::DeviceAddress;
use crate::device::streams::BlasHandle;
use crate::device::table::{constants, functions, handles};
use libc::c_int;

handles! {
    /// `CUcontext`.
    Context;
}

functions!(
    /// What only CUDA's driver has.
    Contexts {
        version: ["cuDriverGetVersion"](*mut c_int);
        retain_primary: ["cuDevicePrimaryCtxRetain"](*mut Context, c_int);
        set_current: ["cuCtxSetCurrent"](Context);
    }
);

functions!(
    /// What only cuBLAS has.
    Extras {
        set_math_mode: ["cublasSetMathMode"](BlasHandle, c_int);
        gemm_ex: ["cublasGemmEx"](
            BlasHandle, c_int, c_int, c_int, c_int, c_int,
            *const u8, DeviceAddress, c_int, c_int, DeviceAddress, c_int, c_int,
            *const u8, DeviceAddress, c_int, c_int, c_int, c_int,
        );
    }
);

constants! {
    CLOCK_KHZ: c_int = 13, "CU_DEVICE_ATTRIBUTE_CLOCK_RATE";
    MULTIPROCESSORS: c_int = 16, "CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT";
    WATCHDOG: c_int = 17, "CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT";
    INTEGRATED: c_int = 18, "CU_DEVICE_ATTRIBUTE_INTEGRATED";
    COMPUTE_MODE: c_int = 20, "CU_DEVICE_ATTRIBUTE_COMPUTE_MODE";
    EXCLUSIVE_PROCESS: usize = 3, "CU_COMPUTEMODE_EXCLUSIVE_PROCESS";
    MPS_ENABLED: c_int = 133, "CU_DEVICE_ATTRIBUTE_MPS_ENABLED";
    PCI_BUS: c_int = 33, "CU_DEVICE_ATTRIBUTE_PCI_BUS_ID";
    PCI_DEVICE: c_int = 34, "CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID";
    PCI_DOMAIN: c_int = 50, "CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID";
    REGISTERS: c_int = 99, "CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED";
    REGISTERS_READ_ONLY: c_int = 113, "CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED";
    CAPABILITY_MAJOR: c_int = 75, "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR";
    FP32_PER_FP64: c_int = 87, "CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO";
    HOST_PAGE_TABLES: c_int = 100, "CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES";
    STUB_LIBRARY: c_int = 34, "CUDA_ERROR_STUB_LIBRARY";
    DRIVER_MISMATCH: c_int = 803, "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH";
    ALLOC_FAILED: c_int = 3, "CUBLAS_STATUS_ALLOC_FAILED";
    INVALID_VALUE: c_int = 7, "CUBLAS_STATUS_INVALID_VALUE";
    ARCH_MISMATCH: c_int = 8, "CUBLAS_STATUS_ARCH_MISMATCH";
    NOT_SUPPORTED: c_int = 15, "CUBLAS_STATUS_NOT_SUPPORTED";
    SIDE_LEFT: c_int = 0, "CUBLAS_SIDE_LEFT";
    SIDE_RIGHT: c_int = 1, "CUBLAS_SIDE_RIGHT";
    FILL_LOWER: c_int = 0, "CUBLAS_FILL_MODE_LOWER";
    FILL_UPPER: c_int = 1, "CUBLAS_FILL_MODE_UPPER";
    OP_N: c_int = 0, "CUBLAS_OP_N";
    OP_T: c_int = 1, "CUBLAS_OP_T";
    OP_C: c_int = 2, "CUBLAS_OP_C";
    DIAG_NON_UNIT: c_int = 0, "CUBLAS_DIAG_NON_UNIT";
    DIAG_UNIT: c_int = 1, "CUBLAS_DIAG_UNIT";
    DEFAULT_MATH: c_int = 0, "CUBLAS_DEFAULT_MATH";
    PEDANTIC_MATH: c_int = 2, "CUBLAS_PEDANTIC_MATH";
    R_32F: c_int = 0, "CUDA_R_32F";
    R_8I: c_int = 3, "CUDA_R_8I";
    R_32I: c_int = 10, "CUDA_R_32I";
    R_16BF: c_int = 14, "CUDA_R_16BF";
    COMPUTE_32F: c_int = 68, "CUBLAS_COMPUTE_32F";
    COMPUTE_32I: c_int = 72, "CUBLAS_COMPUTE_32I";
    DEFAULT_ALGORITHM: c_int = -1, "CUBLAS_GEMM_DEFAULT";
}
