//! The parts of OpenCL 1.2 and CLBlast that we use.

use crate::device::table::{constants, functions, handles};
use crate::device::{Fault, HostAddress, RawBuffer};
use libc::{c_char, c_int, c_uint, c_void};

// A `RawBuffer` is a `cl_mem`.
handles! {
    /// `cl_platform_id`.
    ClPlatform;
    /// `cl_device_id`.
    ClDevice;
    /// `cl_context`.
    ClContext;
    /// `cl_command_queue`.
    ClQueue;
    /// `cl_event`.
    ClEvent;
    /// `cl_program`.
    ClProgram;
    /// `cl_kernel`.
    ClKernel;
}

functions!(
    /// The OpenCL loader.
    OpenCl {
        platforms: ["clGetPlatformIDs"](c_uint, *mut ClPlatform, *mut c_uint);
        devices: ["clGetDeviceIDs"](ClPlatform, u64, c_uint, *mut ClDevice, *mut c_uint);
        device_info: ["clGetDeviceInfo"](ClDevice, c_uint, usize, *mut u8, *mut usize);
        create_context: ["clCreateContext"](
            *const isize, c_uint, *const ClDevice, *const c_void, *mut c_void, *mut c_int,
        ) -> ClContext;
        create_queue: ["clCreateCommandQueue"](ClContext, ClDevice, u64, *mut c_int) -> ClQueue;
        create_buffer: ["clCreateBuffer"](ClContext, u64, usize, HostAddress, *mut c_int) -> RawBuffer;
        release_buffer: ["clReleaseMemObject"](RawBuffer);
        map: ["clEnqueueMapBuffer"](
            ClQueue, RawBuffer, c_uint, u64, usize, usize, c_uint, *const ClEvent, *mut ClEvent, *mut c_int,
        ) -> HostAddress;
        unmap: ["clEnqueueUnmapMemObject"](ClQueue, RawBuffer, HostAddress, c_uint, *const ClEvent, *mut ClEvent);
        write: ["clEnqueueWriteBuffer"](
            ClQueue, RawBuffer, c_uint, usize, usize, HostAddress, c_uint, *const ClEvent, *mut ClEvent,
        );
        read: ["clEnqueueReadBuffer"](
            ClQueue, RawBuffer, c_uint, usize, usize, HostAddress, c_uint, *const ClEvent, *mut ClEvent,
        );
        barrier: ["clEnqueueBarrierWithWaitList"](ClQueue, c_uint, *const ClEvent, *mut ClEvent);
        flush: ["clFlush"](ClQueue);
        finish: ["clFinish"](ClQueue);
        wait: ["clWaitForEvents"](c_uint, *const ClEvent);
        event_info: ["clGetEventInfo"](ClEvent, c_uint, usize, *mut c_int, *mut usize);
        release_event: ["clReleaseEvent"](ClEvent);
        create_program: ["clCreateProgramWithSource"](
            ClContext, c_uint, *const *const u8, *const usize, *mut c_int,
        ) -> ClProgram;
        build_program: ["clBuildProgram"](
            ClProgram, c_uint, *const ClDevice, *const c_char, *const c_void, *mut c_void,
        );
        create_kernel: ["clCreateKernel"](ClProgram, *const c_char, *mut c_int) -> ClKernel;
        set_argument: ["clSetKernelArg"](ClKernel, c_uint, usize, *const u8);
        launch: ["clEnqueueNDRangeKernel"](
            ClQueue, ClKernel, c_uint, *const usize, *const usize, *const usize, c_uint, *const ClEvent, *mut ClEvent,
        );
    }
);

functions!(
    /// CLBlast's gemm in the type `T`. Without a workspace of ours it would allocate one for every call.
    Gemm<T> {
        workspace_bytes: ["CLBlast#GemmTempBufferSize"](
            c_int, c_int, c_int, usize, usize, usize,
            usize, usize, usize, usize, usize, usize,
            *mut ClQueue, *mut usize,
        );
        gemm: ["CLBlast#gemmWithTempBuffer"](
            c_int, c_int, c_int, usize, usize, usize,
            T, RawBuffer, usize, usize, RawBuffer, usize, usize, T, RawBuffer, usize, usize,
            *mut ClQueue, *mut ClEvent, RawBuffer,
        );
        batch: ["CLBlast#gemmStridedBatched"](
            c_int, c_int, c_int, usize, usize, usize,
            T, RawBuffer, usize, usize, usize, RawBuffer, usize, usize, usize, T, RawBuffer, usize, usize, usize,
            usize, *mut ClQueue, *mut ClEvent,
        );
    }
);

constants! {
    SUCCESS: c_int = 0, "CL_SUCCESS";
    COMPLETE: c_int = 0, "CL_COMPLETE";
    BLOCKING: c_uint = 1, "CL_BLOCKING";
    NON_BLOCKING: c_uint = 0, "CL_NON_BLOCKING";
    TYPE_CPU: u64 = 2, "CL_DEVICE_TYPE_CPU";
    TYPE_GPU: u64 = 4, "CL_DEVICE_TYPE_GPU";
    VENDOR_ID: c_uint = 0x1001, "CL_DEVICE_VENDOR_ID";
    COMPUTE_UNITS: c_uint = 0x1002, "CL_DEVICE_MAX_COMPUTE_UNITS";
    CLOCK_MHZ: c_uint = 0x100c, "CL_DEVICE_MAX_CLOCK_FREQUENCY";
    LARGEST_BUFFER: c_uint = 0x1010, "CL_DEVICE_MAX_MEM_ALLOC_SIZE";
    SINGLE_CONFIG: c_uint = 0x101b, "CL_DEVICE_SINGLE_FP_CONFIG";
    MEMORY: c_uint = 0x101f, "CL_DEVICE_GLOBAL_MEM_SIZE";
    NAME: c_uint = 0x102b, "CL_DEVICE_NAME";
    DOUBLE_CONFIG: c_uint = 0x1032, "CL_DEVICE_DOUBLE_FP_CONFIG";
    SHARES_MEMORY: c_uint = 0x1035, "CL_DEVICE_HOST_UNIFIED_MEMORY";
    VERSION: c_uint = 0x102f, "CL_DEVICE_VERSION";
    SUBNORMALS: usize = 1, "CL_FP_DENORM";
    INF_NAN_AND_ROUNDING: usize = 6, "CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST";
    READ_WRITE: u64 = 1, "CL_MEM_READ_WRITE";
    IN_PLACE: u64 = 12, "CL_MEM_READ_ONLY | CL_MEM_USE_HOST_PTR";
    ON_HOST: u64 = 9, "CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR";
    PINNED: u64 = 16, "CL_MEM_ALLOC_HOST_PTR";
    MAP_READ_WRITE: u64 = 3, "CL_MAP_READ | CL_MAP_WRITE";
    EXECUTION_STATUS: c_uint = 0x11d3, "CL_EVENT_COMMAND_EXECUTION_STATUS";
    ALLOCATION_FAILURE: c_int = -4, "CL_MEM_OBJECT_ALLOCATION_FAILURE";
    OUT_OF_RESOURCES: c_int = -5, "CL_OUT_OF_RESOURCES";
    OUT_OF_HOST_MEMORY: c_int = -6, "CL_OUT_OF_HOST_MEMORY";
    BUILD_FAILURE: c_int = -11, "CL_BUILD_PROGRAM_FAILURE";
    INVALID_BUFFER_SIZE: c_int = -61, "CL_INVALID_BUFFER_SIZE";
    NO_DOUBLE: c_int = -2044, "CLBlastNoDoublePrecision";
}

/// Turns a status into a result.
pub fn check(status: c_int, what: &str) -> Result<(), Fault> {
    let fault = match status {
        SUCCESS => return Ok(()),
        ALLOCATION_FAILURE | OUT_OF_RESOURCES | OUT_OF_HOST_MEMORY | INVALID_BUFFER_SIZE => Fault::OutOfMemory,
        BUILD_FAILURE | NO_DOUBLE => Fault::Unsupported,
        _ => Fault::Lost,
    };
    Err(fault(format!("{what} (OpenCL status {status})")))
}

/// Calls a function that returns an object and gives its status through its last argument.
pub fn create<T>(what: &str, function: impl FnOnce(*mut c_int) -> T) -> Result<T, Fault> {
    let mut status = SUCCESS;
    let handle = function(&mut status);
    check(status, what).map(|()| handle)
}
