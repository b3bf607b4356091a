//! The functions and constants that CUDA and HIP have in common.

use crate::device::table::{Constant, functions, handles};
use crate::device::{DeviceAddress, HostAddress, RawBuffer};
use libc::{c_int, c_uint};

handles! {
    /// An in-order queue.
    Stream;
    /// A mark in a stream, which can be recorded again and again.
    StreamEvent;
    /// The state of cuBLAS or rocBLAS.
    BlasHandle;
}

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
        allocate: ["cuMemAlloc_v2", "hipMalloc"](*mut RawBuffer, usize);
        free: ["cuMemFree_v2", "hipFree"](RawBuffer);
        allocate_pinned: ["cuMemHostAlloc", "hipHostMalloc"](*mut HostAddress, usize, c_uint);
        free_pinned: ["cuMemFreeHost", "hipHostFree"](HostAddress);
        pin: ["cuMemHostRegister_v2", "hipHostRegister"](HostAddress, usize, c_uint);
        unpin: ["cuMemHostUnregister", "hipHostUnregister"](HostAddress);
        pointer_attribute: ["cuPointerGetAttribute", "hipPointerGetAttribute"](*mut u64, c_int, RawBuffer);
        upload: ["cuMemcpyHtoDAsync_v2", "hipMemcpyHtoDAsync"](DeviceAddress, HostAddress, usize, Stream);
        download: ["cuMemcpyDtoHAsync_v2", "hipMemcpyDtoHAsync"](HostAddress, DeviceAddress, usize, Stream);
        create_stream: ["cuStreamCreate", "hipStreamCreateWithFlags"](*mut Stream, c_uint);
        stream_wait: ["cuStreamWaitEvent", "hipStreamWaitEvent"](Stream, StreamEvent, c_uint);
        synchronize_stream: ["cuStreamSynchronize", "hipStreamSynchronize"](Stream);
        create_event: ["cuEventCreate", "hipEventCreateWithFlags"](*mut StreamEvent, c_uint);
        record_event: ["cuEventRecord", "hipEventRecord"](StreamEvent, Stream);
        query_event: ["cuEventQuery", "hipEventQuery"](StreamEvent);
        synchronize_event: ["cuEventSynchronize", "hipEventSynchronize"](StreamEvent);
    }
);

functions!(
    /// The handle of cuBLAS and rocBLAS.
    Blas {
        create: ["cublasCreate_v2", "rocblas_create_handle"](*mut BlasHandle);
        set_stream: ["cublasSetStream_v2", "rocblas_set_stream"](BlasHandle, Stream);
    }
);

functions!(
    /// Their routines in one type.
    Kernels {
        gemm: ["cublas#gemm_v2", "rocblas_?gemm"](
            BlasHandle, c_int, c_int, c_int, c_int, c_int,
            *const u8, DeviceAddress, c_int, DeviceAddress, c_int, *const u8, DeviceAddress, c_int,
        );
        trsm: ["cublas#trsm_v2", "rocblas_?trsm"](
            BlasHandle, c_int, c_int, c_int, c_int, c_int, c_int,
            *const u8, DeviceAddress, c_int, DeviceAddress, c_int,
        );
        trmm: ["cublas#trmm_v2", "rocblas_?trmm"](
            BlasHandle, c_int, c_int, c_int, c_int, c_int, c_int,
            *const u8, DeviceAddress, c_int, DeviceAddress, c_int, DeviceAddress, c_int,
        );
    }
);

functions!(
    /// Their strided batch of products, in one type.
    Batched {
        gemm: ["cublas#gemmStridedBatched", "rocblas_?gemm_strided_batched"](
            BlasHandle, c_int, c_int, c_int, c_int, c_int, *const u8, DeviceAddress, c_int, i64,
            DeviceAddress, c_int, i64, *const u8, DeviceAddress, c_int, i64, c_int,
        );
    }
);

/// Declares the constants that have one value in CUDA and HIP.
macro_rules! shared_constants {
    ($($name:ident: $type:ty = $value:literal, $cuda:literal, $hip:literal;)+) => {
        $(pub(in crate::device) const $name: $type = $value;)+
        /// The constants that both back ends rely on, for CUDA and for HIP.
        pub const CONSTANTS: [&[Constant]; 2] = [&[$(($cuda, $name as i64)),+], &[$(($hip, $name as i64)),+]];
    };
}

shared_constants! {
    SUCCESS: c_int = 0, "CUDA_SUCCESS", "hipSuccess";
    OUT_OF_MEMORY: c_int = 2, "CUDA_ERROR_OUT_OF_MEMORY", "hipErrorOutOfMemory";
    NO_DEVICE: c_int = 100, "CUDA_ERROR_NO_DEVICE", "hipErrorNoDevice";
    NOT_READY: c_int = 600, "CUDA_ERROR_NOT_READY", "hipErrorNotReady";
    STREAM_NON_BLOCKING: c_uint = 1, "CU_STREAM_NON_BLOCKING", "hipStreamNonBlocking";
    EVENT_BLOCKING_SYNC: c_uint = 1, "CU_EVENT_BLOCKING_SYNC", "hipEventBlockingSync";
    EVENT_DISABLE_TIMING: c_uint = 2, "CU_EVENT_DISABLE_TIMING", "hipEventDisableTiming";
    CAPTURE_RELAXED: c_int = 2, "CU_STREAM_CAPTURE_MODE_RELAXED", "hipStreamCaptureModeRelaxed";
    BUFFER_ID: c_int = 7, "CU_POINTER_ATTRIBUTE_BUFFER_ID", "HIP_POINTER_ATTRIBUTE_BUFFER_ID";
}
