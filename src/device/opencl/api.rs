//! The parts of OpenCL 1.2 and CLBlast that we use.

use crate::device::table::{Handle, functions};
use libc::{c_char, c_int, c_uint};

functions!(
    /// The OpenCL loader.
    OpenCl {
        platforms: ["clGetPlatformIDs"](c_uint, *mut Handle, *mut c_uint);
        devices: ["clGetDeviceIDs"](Handle, u64, c_uint, *mut Handle, *mut c_uint);
        device_info: ["clGetDeviceInfo"](Handle, c_uint, usize, *mut u8, *mut usize);
        create_context: ["clCreateContext"](*const isize, c_uint, *const Handle, usize, usize, *mut c_int) -> Handle;
        create_queue: ["clCreateCommandQueue"](Handle, Handle, u64, *mut c_int) -> Handle;
        create_buffer: ["clCreateBuffer"](Handle, u64, usize, usize, *mut c_int) -> Handle;
        release_buffer: ["clReleaseMemObject"](Handle);
        map: ["clEnqueueMapBuffer"](Handle, Handle, c_uint, u64, usize, usize, c_uint, *const Handle, *mut Handle, *mut c_int) -> usize;
        unmap: ["clEnqueueUnmapMemObject"](Handle, Handle, usize, c_uint, *const Handle, *mut Handle);
        write: ["clEnqueueWriteBuffer"](Handle, Handle, c_uint, usize, usize, usize, c_uint, *const Handle, *mut Handle);
        read: ["clEnqueueReadBuffer"](Handle, Handle, c_uint, usize, usize, usize, c_uint, *const Handle, *mut Handle);
        barrier: ["clEnqueueBarrierWithWaitList"](Handle, c_uint, *const Handle, *mut Handle);
        flush: ["clFlush"](Handle);
        finish: ["clFinish"](Handle);
        wait: ["clWaitForEvents"](c_uint, *const Handle);
        event_info: ["clGetEventInfo"](Handle, c_uint, usize, *mut c_int, *mut usize);
        release_event: ["clReleaseEvent"](Handle);
        create_program: ["clCreateProgramWithSource"](Handle, c_uint, *const *const u8, *const usize, *mut c_int) -> Handle;
        build_program: ["clBuildProgram"](Handle, c_uint, *const Handle, *const c_char, usize, usize);
        create_kernel: ["clCreateKernel"](Handle, *const c_char, *mut c_int) -> Handle;
        set_argument: ["clSetKernelArg"](Handle, c_uint, usize, *const u8);
        launch: ["clEnqueueNDRangeKernel"](Handle, Handle, c_uint, *const usize, *const usize, *const usize, c_uint, *const Handle, *mut Handle);
    }
);

functions!(
    /// CLBlast's gemm in the type `T`. Without a workspace of ours it would allocate one for every call.
    Gemm<T> {
        workspace_bytes: ["CLBlast#GemmTempBufferSize"](c_int, c_int, c_int, usize, usize, usize, usize, usize, usize, usize, usize, usize, *mut Handle, *mut usize);
        gemm: ["CLBlast#gemmWithTempBuffer"](c_int, c_int, c_int, usize, usize, usize, T, Handle, usize, usize, Handle, usize, usize, T, Handle, usize, usize, *mut Handle, *mut Handle, Handle);
    }
);
