//! Whether a vendor's runtime fits under the process's memory limits.
//!
//! The CUDA driver and HIP return an error when it does not. LLVM, TBB and MKL end the process, so
//! OpenCL and SYCL are not loaded without room to spare.

use super::fault::Unusable;
use crate::config::Backend;
use crate::sys::{cores, memory_limit::Limit};

const MIB: usize = 1 << 20;

/// The room that a runtime must find. On two cores, oneMKL's CPU device mapped 940 MiB at most and
/// PoCL 810 MiB, of which 140 MiB were data. Each core gets a thread, with a stack and a 64 MiB arena.
fn needed_bytes(backend: Backend, limit: Limit) -> usize {
    match (backend, limit) {
        (Backend::Oneapi | Backend::Opencl, Limit::AddressSpace) => 1536 * MIB + 96 * MIB * cores::count(),
        (Backend::Oneapi | Backend::Opencl, Limit::Data) => 512 * MIB + 32 * MIB * cores::count(),
        (Backend::Cuda | Backend::Rocm | Backend::Auto | Backend::Cpu, _) => 0,
    }
}

fn describe_room(limit: Limit, room_bytes: usize) -> String {
    format!("\"{}\" leaves {} MiB", limit.command(), room_bytes / MIB)
}

/// Refuses a back end whose runtime would end the process for want of room.
pub fn check(backend: Backend) -> Result<(), Unusable> {
    for limit in Limit::ALL {
        let needed = needed_bytes(backend, limit);
        if let Some(room) = limit.room_bytes().filter(|&room| room < needed) {
            let cause = format!("{}, and its runtime needs {} MiB", describe_room(limit, room), needed / MIB);
            return Err(Unusable::new(cause, format!("raise or remove \"{}\"", limit.command())));
        }
    }
    Ok(())
}

/// Adds the limits to a failure that they may have caused: GPU drivers reserve many GiB of addresses,
/// and their errors do not name the limit.
pub fn blame_limits(mut failure: Unusable) -> Unusable {
    for limit in Limit::ALL {
        if let Some(room) = limit.room_bytes() {
            failure.cause += &format!(" ({}, which may be too little)", describe_room(limit, room));
            failure.cure += &format!("; or raise \"{}\"", limit.command());
        }
    }
    failure
}
