//! The child's side of a trial: a process that may die of what it asks of rocBLAS.

use super::load::Loaded;
use super::rocsolver::RocSolver;
use super::trial::{BEGAN, SURVIVED, Subject, TRYING, parse_list};
use crate::device::streams::{Lapack, Ordinal};
use crate::device::{Batch, Device, Fault, Strides, Work};
use crate::op::{Call, Place, Primitive, SolverCall};
use crate::plan::View;
use crate::routine::{Elem, Format, Kind, Routine, Uplo};
use crate::sys::{self, dl::Library};
use std::ffi::{OsStr, OsString};
use std::path::Path;

const ORDER: usize = 32;

/// Runs each kernel of one type once, so that the library loads them. A refusal is no failure.
fn try_kernels(device: &mut dyn Device, elem: Elem) -> Result<(), Fault> {
    let buffer = device.allocate(3 * ORDER * ORDER * Format::C64.bytes())?;
    let views = [0, 1, 2].map(|index| View::new(buffer, ORDER).at(0, index * ORDER, Format::C64));
    let kinds: &[Kind] = match elem {
        Elem::S | Elem::D | Elem::C | Elem::Z => &[Kind::Gemm, Kind::Trmm, Kind::Trsm],
        Elem::Bf16 | Elem::I8 => &[Kind::Gemm],
    };
    let call = |kind| Call::shaped(Routine::new(elem, kind), ORDER, ORDER, ORDER).placed(views);
    let calls: Vec<_> = kinds.iter().copied().map(call).collect();
    // Two members, each with half of the columns.
    let half = ORDER * ORDER / 2;
    let batch = Batch {
        first: Call { n: ORDER / 2, ..call(Kind::Gemm) },
        count: 2,
        strides: Strides { a: 0, b: half, c: half },
    };
    for work in calls.iter().map(Work::Kernel).chain([Work::Batch(&batch)]) {
        // SAFETY: three matrices of any type fit in the buffer, whose contents do not matter.
        let submitted = unsafe { device.submit(work, &[]) };
        match submitted.and(device.drain()) {
            Ok(()) | Err(Fault::Unsupported(_)) => {}
            Err(fault @ (Fault::OutOfMemory(_) | Fault::Lost(_))) => return Err(fault),
        }
    }
    // SAFETY: it was allocated above, and the queues have been drained.
    unsafe { device.release(buffer) };
    Ok(())
}

/// Runs one routine, so that HIP loads rocSOLVER's kernels. All of them are built for the same cards.
fn try_solver(device: &mut dyn Device) -> Result<(), Fault> {
    let a = View::new(device.allocate(ORDER * ORDER * Format::F32.bytes())?, ORDER);
    let call = SolverCall { elem: Elem::S, primitive: Primitive::Potrf { uplo: Uplo::Lower, n: ORDER, a } };
    let bytes = match device.solver()?.workspace_bytes(&call) {
        Err(Fault::Unsupported(_)) => return Ok(()),
        bytes => bytes?,
    };
    let workspace = device.allocate(bytes)?;
    // SAFETY: both buffers have their sizes, and potrf returns whatever the matrix holds.
    match unsafe { device.solver()?.run(&call, workspace) } {
        Ok(_) | Err(Fault::Unsupported(_)) => Ok(()),
        Err(fault @ (Fault::OutOfMemory(_) | Fault::Lost(_))) => Err(fault),
    }
}

/// Opens a device with the rocBLAS at `path`. Then it runs the solver, or announces and runs each of `elems`.
fn try_device(subject: Subject, path: &OsStr, device: Ordinal, elems: &[Elem]) -> Result<(), String> {
    let library = Library::open(path)?;
    // Most often there is none, which is told without the seconds that starting HIP takes.
    if subject == Subject::Solver {
        RocSolver::find(library, Path::new(path))?;
    }
    let loaded = Loaded::new(library)?;
    loaded.runtime.devices().map_err(|status| format!("HIP error {status}"))?;
    let mut opened = loaded.open(device, Vec::new(), None)?;
    let tried = match subject {
        Subject::Solver => try_solver(&mut opened),
        Subject::Blas => elems.iter().try_for_each(|&elem| {
            println!("{TRYING}{}", elem.prefix());
            try_kernels(&mut opened, elem)
        }),
    };
    tried.map_err(|fault| fault.to_string())
}

/// If these are the arguments of a trial, runs it and ends the process.
pub fn serve_trial(arguments: &[OsString]) {
    let [flag, library, device, seconds, elems] = arguments else { return };
    let number = |text: &OsString| text.to_str().and_then(|text| text.parse::<u32>().ok());
    let Some(subject) = Subject::ALL.into_iter().find(|subject| *flag == *subject.flag()) else { return };
    let (Some(device), Some(seconds)) = (number(device), number(seconds)) else { return };
    let Some(elems) = elems.to_str().and_then(parse_list) else { return };
    // SAFETY: plain system calls. An abort is expected here, and should leave no core file.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        libc::signal(libc::SIGALRM, libc::SIG_DFL);
        libc::alarm(seconds);
    }
    // The mask is that of the thread that started us, which blocks the alarm.
    sys::signals::unblock_all();
    println!("{BEGAN}");
    let tried = try_device(subject, library, Ordinal(device as i32), &elems);
    println!("{SURVIVED} {}", tried.err().unwrap_or_default());
    sys::process::exit_now(0);
}
