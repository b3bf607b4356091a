//! Copying straight from and to the program's memory, with CUDA's driver.
//!
//! HIP has the same calls, but what they cost there has not been measured.

use crate::device::streams::Stream;
use crate::device::table::{constants, functions, handles};
use crate::device::{Access, Columns, DeviceAddress, Direction, HostAddress};
use libc::{c_int, c_uint};
use std::ops::Range;

handles! {
    /// `CUarray`, which we never use.
    Array;
}

functions!(
    /// Registering memory, and copying with strides.
    Registry {
        register: ["cuMemHostRegister_v2"](HostAddress, usize, c_uint);
        unregister: ["cuMemHostUnregister"](HostAddress);
        copy: ["cuMemcpy2DAsync_v2"](*const Copy2d, Stream);
    }
);

constants! {
    READ_ONLY: c_uint = 8, "CU_MEMHOSTREGISTER_READ_ONLY";
    ON_HOST: c_int = 1, "CU_MEMORYTYPE_HOST";
    ON_DEVICE: c_int = 2, "CU_MEMORYTYPE_DEVICE";
    COPY_BYTES: usize = size_of::<Copy2d>(), "sizeof(CUDA_MEMCPY2D)";
    HOST_AT: usize = std::mem::offset_of!(Copy2d, from.host), "offsetof(CUDA_MEMCPY2D, srcHost)";
    DEVICE_AT: usize = std::mem::offset_of!(Copy2d, to.device), "offsetof(CUDA_MEMCPY2D, dstDevice)";
    PITCH_AT: usize = std::mem::offset_of!(Copy2d, to.pitch), "offsetof(CUDA_MEMCPY2D, dstPitch)";
    WIDTH_AT: usize = std::mem::offset_of!(Copy2d, width), "offsetof(CUDA_MEMCPY2D, WidthInBytes)";
}

/// One end of a `CUDA_MEMCPY2D`.
#[derive(Default)]
#[repr(C)]
struct End {
    x: usize,
    y: usize,
    memory_type: c_int,
    host: HostAddress,
    device: DeviceAddress,
    array: Array,
    pitch: usize,
}

/// `CUDA_MEMCPY2D`.
#[repr(C)]
pub(in crate::device) struct Copy2d {
    from: End,
    to: End,
    width: usize,
    height: usize,
}

/// The functions, and what one device allows.
#[derive(Clone, Copy)]
pub(super) struct Direct {
    pub registry: Registry,
    /// Whether pages can be registered for reading alone, which leaves them clean.
    pub has_read_only: bool,
}

impl Direct {
    pub fn register(&self, pages: Range<usize>, access: Access) -> c_int {
        let flags = if access == Access::Read && self.has_read_only { READ_ONLY } else { 0 };
        // SAFETY: the driver checks the range itself, and changes none of its bytes.
        unsafe { (self.registry.register)(HostAddress::new(pages.start), pages.len(), flags) }
    }

    /// # Safety
    /// No queued work uses the pages that were registered from `start`.
    pub unsafe fn unregister(&self, start: HostAddress) {
        // SAFETY: these pages were registered from `start`, and no queued copy uses them.
        unsafe { (self.registry.unregister)(start) };
    }

    /// # Safety
    /// The stream is live, and both ends stay valid until the copy is complete.
    pub unsafe fn copy(&self, columns: &Columns, stream: Stream) -> c_int {
        let host = End { memory_type: ON_HOST, host: columns.host, pitch: columns.host_pitch, ..End::default() };
        let device = End {
            memory_type: ON_DEVICE,
            device: columns.device.address_at(columns.offset),
            pitch: columns.device_pitch,
            ..End::default()
        };
        let (from, to) = match columns.direction {
            Direction::Up => (host, device),
            Direction::Down => (device, host),
        };
        let copy = Copy2d { from, to, width: columns.column_bytes, height: columns.count };
        // SAFETY: both ends outlive the copy on this live stream. The description is read before the call returns.
        unsafe { (self.registry.copy)(&copy, stream) }
    }
}
