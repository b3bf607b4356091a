//! The plainest way to offload a gemm: copy everything up, compute, copy C back.
//!
//! It has no tiles and no overlap, and its pinned memory is allocated beforehand.

use super::matrices::Matrices;
use super::timing::{best_seconds, try_best_seconds};
use crate::device::{Buffer, Device, Direction, Fault, HostAddress, Transfer, Work};
use crate::engine::Pace;
use crate::op::{Block, Call};
use crate::pack;
use crate::plan::View;
use crate::routine::{Kind, Operand};

/// What the plain way took.
pub struct Plain {
    /// The kernel alone.
    pub kernel_seconds: f64,
    /// Every step, one after the other.
    pub serial_seconds: f64,
    /// Bytes in a second, from staging to the device.
    pub link_rate: f64,
}

/// One matrix, and the buffers of its packed size.
struct Buffered {
    block: Block,
    staging: HostAddress,
    device: Buffer,
}

impl Buffered {
    fn transfer(&self, direction: Direction) -> Work<'static> {
        let Self { staging, device, .. } = *self;
        Work::Staged(Transfer { direction, staging, device, offset: 0, bytes: self.block.packed_bytes() })
    }

    fn view(&self) -> View<Buffer> {
        View::new(self.device, self.block.packed_ld())
    }
}

/// Times each step. `None` if the call is no gemm, or the device has no room for it or fails.
pub fn time(device: &mut dyn Device, matrices: &mut Matrices) -> Option<Plain> {
    let call = &matrices.call();
    if call.routine.kind != Kind::Gemm || call.is_degenerate() {
        return None;
    }
    device.resume().ok()?;
    device.set_patience(Pace { hands: 1, spins: true }.patience());
    // Each list ends at the first buffer that cannot be had.
    let sizes = Operand::ALL.map(|operand| call.block(operand).packed_bytes());
    let staging: Vec<_> = sizes.iter().map_while(|&bytes| device.allocate_staging(bytes).ok()).collect();
    let on_device: Vec<_> = sizes[..staging.len()].iter().map_while(|&bytes| device.allocate(bytes).ok()).collect();
    let plain = if on_device.len() == Operand::ALL.len() {
        let buffered = Operand::ALL.map(|operand| Buffered {
            block: call.block(operand),
            staging: staging[operand as usize],
            device: on_device[operand as usize],
        });
        // SAFETY: the call is valid, and the buffers were just made for them.
        unsafe { time_steps(device, call, &buffered) }.ok()
    } else {
        None
    };
    device.drain().ok()?;
    // SAFETY: each was allocated above, and nothing is queued.
    unsafe {
        staging.into_iter().for_each(|staging| device.release_staging(staging));
        on_device.into_iter().for_each(|buffer| device.release(buffer));
    }
    plain
}

/// # Safety
/// The call's matrices are as BLAS requires, and `operands` are they, with live buffers.
unsafe fn time_steps(device: &mut dyn Device, call: &Call, operands: &[Buffered; 3]) -> Result<Plain, Fault> {
    let [a, b, c] = operands;
    let inputs = if call.reads_c() { vec![a, b, c] } else { vec![a, b] };
    let kernel = call.placed([a.view(), b.view(), c.view()]);
    let mut finish = |work| {
        // SAFETY: the buffers have the packed sizes, and outlive the wait that follows.
        unsafe { device.submit(work, &[]) }?;
        device.drain()
    };

    let pack_seconds = best_seconds(|| {
        for input in &inputs {
            // SAFETY: the staging has the block's packed size, and no copy is queued.
            unsafe { pack::pack(&input.block, input.staging.as_ptr(), true) };
        }
    });
    let upload_seconds =
        try_best_seconds(|| inputs.iter().try_for_each(|input| finish(input.transfer(Direction::Up))))?;
    let kernel_seconds = try_best_seconds(|| finish(Work::Kernel(&kernel)))?;
    let return_seconds = try_best_seconds(|| {
        finish(c.transfer(Direction::Down))?;
        // SAFETY: the download into that staging is complete.
        unsafe { pack::commit(&c.block, c.staging.as_ptr(), true) };
        Ok::<_, Fault>(())
    })?;

    let upload_bytes: usize = inputs.iter().map(|input| input.block.packed_bytes()).sum();
    Ok(Plain {
        kernel_seconds,
        serial_seconds: pack_seconds + upload_seconds + kernel_seconds + return_seconds,
        link_rate: upload_bytes as f64 / upload_seconds,
    })
}
