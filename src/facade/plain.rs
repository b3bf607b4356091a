//! The plainest way to offload a gemm: copy everything up, compute, copy C back.
//!
//! It has no tiles and no overlap, and its pinned memory is allocated beforehand.

use super::matrices::Matrices;
use super::timing::{best_seconds, try_best_seconds};
use crate::config::Emulate;
use crate::device::{Buffer, Direction, Fault, OpenDevice, Pinned};
use crate::op::{ValidBlock, ValidCall};
use crate::pack::{self, Pace};
use crate::plan::emulation;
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
struct Buffered<'a> {
    block: ValidBlock<'a>,
    staging: Pinned,
    buffer: Buffer,
}

/// Times each step. `None` if the call is no gemm, or the device has no room for it or fails.
pub fn time(device: &OpenDevice, matrices: &mut Matrices, emulate: Emulate) -> Option<Plain> {
    let call = matrices.call();
    (call.routine.kind == Kind::Gemm && !call.is_degenerate()).then(|| time_steps(device, &call, emulate).ok())?
}

fn time_steps(device: &OpenDevice, call: &ValidCall, emulate: Emulate) -> Result<Plain, Fault> {
    device.resume()?;
    device.set_patience(Pace { copy_threads: 1, spins: true }.patience());
    let buffered = |operand| {
        let block = call.operand(operand);
        Ok::<_, Fault>(Buffered {
            block,
            staging: device.pin(block.packed_bytes())?,
            buffer: device.allocate(block.packed_bytes())?,
        })
    };
    let (a, b, c) = (&buffered(Operand::A)?, &buffered(Operand::B)?, &buffered(Operand::C)?);
    let inputs = if call.reads_c() { vec![a, b, c] } else { vec![a, b] };
    let kernel = call.placed([a, b, c].map(|matrix| matrix.buffer.view(matrix.block.packed_ld())));
    let copy = |direction, matrix: &Buffered| {
        device.copy(direction, matrix.staging.all(), &matrix.buffer, 0, &[]).and_then(|_| device.drain())
    };

    let pack_seconds = best_seconds(|| {
        for input in &inputs {
            // SAFETY: the block is valid, the staging has its packed size, and no copy is queued.
            unsafe { pack::pack(&input.block, input.staging.all().start().as_ptr(), true) };
        }
    });
    let upload_seconds = try_best_seconds(|| inputs.iter().try_for_each(|input| copy(Direction::Up, input)))?;
    let workspace_bytes = (emulate != Emulate::Never).then(|| emulation::workspace_bytes(&call.shape()));
    let workspace = workspace_bytes.map(|bytes| device.allocate(bytes)).transpose()?;
    let launch = || match &workspace {
        Some(workspace) => device.launch_emulated(&kernel, workspace, &[]),
        None => device.launch(&kernel, &[]),
    };
    let kernel_seconds = try_best_seconds(|| launch().and_then(|_| device.drain()))?;
    let return_seconds = try_best_seconds(|| {
        // SAFETY: the block is a valid output, and the download into its staging is complete.
        copy(Direction::Down, c).map(|()| unsafe { pack::commit(&c.block, c.staging.all().start().as_ptr(), true) })
    })?;

    let upload_bytes: usize = inputs.iter().map(|input| input.block.packed_bytes()).sum();
    Ok(Plain {
        kernel_seconds,
        serial_seconds: pack_seconds + upload_seconds + kernel_seconds + return_seconds,
        link_rate: upload_bytes as f64 / upload_seconds,
    })
}
