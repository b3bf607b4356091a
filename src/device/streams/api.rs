//! The functions that CUDA and HIP have in common.

use crate::device::Buffer;
use crate::device::table::{Handle, functions};
use libc::{c_int, c_uint};

functions!(
    /// The CUDA driver and the HIP runtime.
    Runtime {
        init: ["cuInit", "hipInit"](c_uint);
        device_count: ["cuDeviceGetCount", "hipGetDeviceCount"](*mut c_int);
        device: ["cuDeviceGet", "hipDeviceGet"](*mut c_int, c_int);
        device_name: ["cuDeviceGetName", "hipDeviceGetName"](*mut u8, c_int, c_int);
        device_memory: ["cuDeviceTotalMem_v2", "hipDeviceTotalMem"](*mut usize, c_int);
        device_attribute: ["cuDeviceGetAttribute", "hipDeviceGetAttribute"](*mut c_int, c_int, c_int);
        capture_mode: ["cuThreadExchangeStreamCaptureMode", "hipThreadExchangeStreamCaptureMode"](*mut c_int);
        memory_info: ["cuMemGetInfo_v2", "hipMemGetInfo"](*mut usize, *mut usize);
        allocate: ["cuMemAlloc_v2", "hipMalloc"](*mut Buffer, usize);
        free: ["cuMemFree_v2", "hipFree"](Buffer);
        allocate_pinned: ["cuMemHostAlloc", "hipHostMalloc"](*mut Buffer, usize, c_uint);
        free_pinned: ["cuMemFreeHost", "hipHostFree"](Buffer);
        pointer_attribute: ["cuPointerGetAttribute", "hipPointerGetAttribute"](*mut u64, c_int, Buffer);
        upload: ["cuMemcpyHtoDAsync_v2", "hipMemcpyHtoDAsync"](Buffer, Buffer, usize, Handle);
        download: ["cuMemcpyDtoHAsync_v2", "hipMemcpyDtoHAsync"](Buffer, Buffer, usize, Handle);
        create_stream: ["cuStreamCreate", "hipStreamCreateWithFlags"](*mut Handle, c_uint);
        stream_wait: ["cuStreamWaitEvent", "hipStreamWaitEvent"](Handle, Handle, c_uint);
        synchronize_stream: ["cuStreamSynchronize", "hipStreamSynchronize"](Handle);
        create_event: ["cuEventCreate", "hipEventCreateWithFlags"](*mut Handle, c_uint);
        record_event: ["cuEventRecord", "hipEventRecord"](Handle, Handle);
        query_event: ["cuEventQuery", "hipEventQuery"](Handle);
        synchronize_event: ["cuEventSynchronize", "hipEventSynchronize"](Handle);
    }
);

functions!(
    /// The handle of cuBLAS and rocBLAS.
    Blas {
        create: ["cublasCreate_v2", "rocblas_create_handle"](*mut Handle);
        set_stream: ["cublasSetStream_v2", "rocblas_set_stream"](Handle, Handle);
    }
);

functions!(
    /// Their routines in one type.
    Kernels {
        gemm: ["cublas#gemm_v2", "rocblas_?gemm"](Handle, c_int, c_int, c_int, c_int, c_int, *const u8, Buffer, c_int, Buffer, c_int, *const u8, Buffer, c_int);
        trsm: ["cublas#trsm_v2", "rocblas_?trsm"](Handle, c_int, c_int, c_int, c_int, c_int, c_int, *const u8, Buffer, c_int, Buffer, c_int);
        trmm: ["cublas#trmm_v2", "rocblas_?trmm"](Handle, c_int, c_int, c_int, c_int, c_int, c_int, *const u8, Buffer, c_int, Buffer, c_int, Buffer, c_int);
    }
);
