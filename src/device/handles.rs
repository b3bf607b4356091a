//! The names by which a back end and the engine refer to memory and to queued work.

use crate::plan::Position;
use serde::{Deserialize, Serialize};

/// A back end's own name for memory on a device. Above the back ends, a [`Buffer`](super::Buffer) owns it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[repr(transparent)]
pub struct RawBuffer(usize);

impl RawBuffer {
    /// No buffer: for a query of sizes, and for an output that C has yet to fill.
    pub const NULL: Self = Self(0);

    /// The buffer that begins at a pointer which SYCL has given.
    pub(super) fn from_ptr(start: *mut u8) -> Self {
        Self(start as usize)
    }

    /// Host memory as a buffer, for a device that shares the host's address space.
    pub(super) fn in_host_memory(address: HostAddress) -> Self {
        Self(address.0)
    }

    /// The address so many bytes into it. CUDA's, HIP's and SYCL's buffers are addresses; OpenCL's are not.
    pub(super) fn address_at(self, bytes: usize) -> DeviceAddress {
        DeviceAddress(self.0 + bytes)
    }
}

/// A byte within a [`RawBuffer`], as CUDA, HIP and SYCL take it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct DeviceAddress(usize);

impl Position<RawBuffer> for DeviceAddress {
    fn within(buffer: RawBuffer, offset_bytes: usize) -> Self {
        buffer.address_at(offset_bytes)
    }
}

impl DeviceAddress {
    /// For SYCL, whose functions take either kind of memory as a pointer. The host must not read through it.
    pub(super) fn as_ptr(self) -> *mut u8 {
        self.0 as *mut u8
    }
}

/// A byte of host memory that a device may reach: in staging, or in the program's own pages.
///
/// Unlike a pointer, it may be sent to another thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[repr(transparent)]
pub struct HostAddress(usize);

impl HostAddress {
    /// No address.
    pub const NULL: Self = Self(0);

    /// The byte with this address.
    pub const fn new(address: usize) -> Self {
        Self(address)
    }

    /// The address so many bytes further on.
    pub const fn plus(self, bytes: usize) -> Self {
        Self(self.0 + bytes)
    }

    /// For the host to read or write through.
    pub const fn as_ptr(self) -> *mut u8 {
        self.0 as *mut u8
    }
}

/// Queued work, numbered from 0 since the last [`Device::drain`](super::Device::drain).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Event(pub(super) usize);
