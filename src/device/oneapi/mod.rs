//! oneMKL on SYCL, through the C++ bridge beside this file.

mod load;

use super::table::{Handle, functions};
use super::{
    Buffer, Candidate, Class, Device, Direction, Event, Fault, Info, LaneOpener, Space, Transfer, Unusable, Vendor,
    Work, c_text,
};
use crate::config::{Backend, Settings};
use crate::routine::{Kind, Operand};
use libc::{c_char, c_int};
use std::path::PathBuf;

/// The bridge's source, which `offblas setup oneapi` compiles.
pub const BRIDGE_SOURCE: &str = include_str!("bridge.cpp");

/// Where the compiled bridge is kept, if the cache can be written.
pub fn bridge_path(settings: &Settings) -> Option<PathBuf> {
    Some(settings.cache.as_ref()?.join(crate::host::find::BRIDGE_NAME))
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(in crate::device) struct Description {
    name: [u8; 256],
    vendor_id: usize,
    is_cpu: usize,
    shares_memory: usize,
    reads_in_place: usize,
    has_fp64: usize,
    memory_bytes: usize,
    largest_buffer_bytes: usize,
    compute_units: usize,
    clock_mhz: usize,
}

#[repr(C)]
pub(in crate::device) struct Kernel {
    elem: usize,
    letters: [u8; 6],
    sizes: [usize; 3],
    lds: [usize; 3],
    scalars: [f64; 4],
    matrices: [Buffer; 3],
}

functions!(
    /// The bridge.
    Bridge {
        error: ["offblas_bridge_error"]() -> *const c_char;
        list: ["offblas_bridge_list"](*mut Description, usize, *mut usize);
        open: ["offblas_bridge_open"](usize, *mut Handle);
        allocate: ["offblas_bridge_allocate"](Handle, c_int, usize, *mut Buffer);
        release: ["offblas_bridge_release"](Handle, Buffer);
        copy: ["offblas_bridge_copy"](Handle, usize, Buffer, Buffer, usize, *const Event, usize, *mut Event);
        launch: ["offblas_bridge_launch"](Handle, usize, *const Kernel, *const Event, usize, *mut Event);
        wait: ["offblas_bridge_wait"](Handle, Event);
        drain: ["offblas_bridge_drain"](Handle);
    }
);

impl Bridge {
    fn check(&self, status: c_int) -> Result<(), Fault> {
        let fault = match status {
            0 => return Ok(()),
            1 => Fault::OutOfMemory,
            2 => Fault::Unsupported,
            _ => Fault::Lost,
        };
        // SAFETY: the bridge keeps this thread's last message as a C string.
        let message = unsafe { std::ffi::CStr::from_ptr((self.error)()) };
        Err(fault(format!("oneMKL: {}", message.to_string_lossy().replace('\n', " "))))
    }
}

struct Sycl {
    bridge: Bridge,
    index: usize,
    session: Handle,
}

impl Sycl {
    fn open(bridge: Bridge, index: usize) -> Result<Box<dyn Device>, Fault> {
        let mut session = 0;
        // SAFETY: the output is a local, and the bridge checks the index.
        bridge.check(unsafe { (bridge.open)(index, &mut session) })?;
        Ok(Box::new(Self { bridge, index, session }))
    }
}

impl Device for Sycl {
    fn allocate(&mut self, space: Space, bytes: usize) -> Result<Buffer, Fault> {
        let mut buffer = 0;
        // SAFETY: the session is live, and the output is a local.
        let status =
            unsafe { (self.bridge.allocate)(self.session, (space == Space::Staging).into(), bytes, &mut buffer) };
        self.bridge.check(status).map(|()| buffer)
    }

    unsafe fn release(&mut self, _: Space, buffer: Buffer) {
        // SAFETY: the caller vouches for the buffer.
        unsafe { (self.bridge.release)(self.session, buffer) };
    }

    fn lane_opener(&self) -> Option<LaneOpener> {
        let Self { bridge, index, .. } = *self;
        Some(std::sync::Arc::new(move || Self::open(bridge, index)))
    }

    unsafe fn submit(&mut self, work: Work, after: &[Event]) -> Result<Event, Fault> {
        let (queue, mut event) = (work.queue() as usize, 0);
        let status = match work {
            Work::Direct(_) => return Err(Fault::no_direct_copies()),
            Work::Staged(Transfer { direction, staging, device, offset, bytes }) => {
                let (from, to) = match direction {
                    Direction::Up => (staging, device + offset),
                    Direction::Down => (device + offset, staging),
                };
                // SAFETY: the caller vouches for the buffers.
                unsafe {
                    (self.bridge.copy)(self.session, queue, to, from, bytes, after.as_ptr(), after.len(), &mut event)
                }
            }
            Work::Kernel(call) => {
                let blocks = [Operand::A, Operand::B, Operand::C].map(|operand| call.block(operand));
                let kind = if call.routine.kind == Kind::Trsm {
                    b's'
                } else if call.routine.kind == Kind::Trmm {
                    b'm'
                } else {
                    b'g'
                };
                let kernel = Kernel {
                    elem: call.routine.elem as usize,
                    letters: [
                        kind,
                        call.side.letter(),
                        call.uplo.letter(),
                        call.transa.letter(),
                        call.transb.letter(),
                        call.diag.letter(),
                    ],
                    sizes: [call.m, call.n, call.k],
                    lds: blocks.map(|block| block.place.ld),
                    scalars: [call.alpha.re, call.alpha.im, call.beta.re, call.beta.im],
                    matrices: blocks.map(|block| block.place.buffer + block.place.offset * block.format.bytes()),
                };
                // SAFETY: the caller vouches for the buffers; the bridge copies the description.
                unsafe { (self.bridge.launch)(self.session, queue, &kernel, after.as_ptr(), after.len(), &mut event) }
            }
        };
        self.bridge.check(status).map(|()| event)
    }

    fn wait(&mut self, event: Event) -> Result<(), Fault> {
        // SAFETY: the session is live, and the bridge checks the index.
        self.bridge.check(unsafe { (self.bridge.wait)(self.session, event) })
    }

    fn drain(&mut self) -> Result<(), Fault> {
        // SAFETY: the session is live.
        self.bridge.check(unsafe { (self.bridge.drain)(self.session) })
    }
}

/// Loads the bridge and lists Intel's GPUs, or without any the CPU device.
pub fn list(settings: &Settings) -> Result<Vec<Candidate>, Unusable> {
    const DRIVER: &str = "install Intel's compute runtime (Level Zero), and check ONEAPI_DEVICE_SELECTOR";
    let bridge = Bridge::load(load::bridge(settings)?, 0, "")
        .map_err(|cause| Unusable::new(format!("the oneMKL bridge does not load: {cause}"), load::BUILD))?;
    // SAFETY: all zeros is a valid description.
    let (mut descriptions, mut count) = (vec![unsafe { std::mem::zeroed::<Description>() }; 64], 0);
    // SAFETY: the room is as stated.
    let status = unsafe { (bridge.list)(descriptions.as_mut_ptr(), descriptions.len(), &mut count) };
    bridge.check(status).map_err(|fault| Unusable::new(fault, DRIVER))?;
    if count == 0 {
        return Err(Unusable::new("SYCL shows no device that oneMKL can use", DRIVER));
    }

    let candidate = |(index, found): (usize, &Description)| {
        let class = if found.is_cpu != 0 {
            Class::Cpu
        } else if found.shares_memory != 0 {
            Class::Integrated
        } else {
            Class::Discrete
        };
        let mut info = Info {
            name: c_text(&found.name),
            reads_in_place: found.reads_in_place != 0 && class != Class::Discrete,
            memory_bytes: found.memory_bytes,
            largest_buffer_bytes: found.largest_buffer_bytes,
            compute_units: found.compute_units,
            clock_mhz: found.clock_mhz,
            ..Info::sketch(Backend::Oneapi, Vendor::from_pci(found.vendor_id as u32), class)
        };
        info.elems.retain(|elem| found.has_fp64 != 0 || !elem.is_double());
        let open = move || Sycl::open(bridge, index).map_err(|fault| Unusable::new(fault, DRIVER));
        Candidate { info, open: Box::new(open) }
    };
    Ok(descriptions.iter().take(count).enumerate().map(candidate).collect())
}
