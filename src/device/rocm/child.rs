//! The child's side of a trial: a process that may die of what it asks of rocBLAS.

use super::load::Loaded;
use super::trial::{BEGAN, FLAG, SURVIVED, TRYING, parse_list};
use crate::device::streams::Ordinal;
use crate::device::{Device, Fault, Work};
use crate::op::Call;
use crate::plan::View;
use crate::routine::{Elem, Format, Kind, Routine};
use crate::sys::{self, dl::Library};
use std::ffi::{OsStr, OsString};

/// Runs each kernel of one type once, so that the library loads them. A refusal is no failure.
fn try_kernels(device: &mut dyn Device, elem: Elem) -> Result<(), Fault> {
    const ORDER: usize = 32;
    let buffer = device.allocate(3 * ORDER * ORDER * Format::C64.bytes())?;
    let views = [0, 1, 2].map(|index| View { buffer, offset: index * ORDER * ORDER, ld: ORDER });
    let kinds: &[Kind] = match elem {
        Elem::S | Elem::D | Elem::C | Elem::Z => &[Kind::Gemm, Kind::Trmm, Kind::Trsm],
        Elem::Bf16 | Elem::I8 => &[Kind::Gemm],
    };
    for &kind in kinds {
        let call = Call::shaped(Routine::new(elem, kind), ORDER, ORDER, ORDER).placed(views);
        // SAFETY: three matrices of any type fit in the buffer, whose contents do not matter.
        let submitted = unsafe { device.submit(Work::Kernel(&call), &[]) };
        match submitted.and(device.drain()) {
            Ok(()) | Err(Fault::Unsupported(_)) => {}
            Err(fault @ (Fault::OutOfMemory(_) | Fault::Lost(_))) => return Err(fault),
        }
    }
    // SAFETY: it was allocated above, and the queues have been drained.
    unsafe { device.release(buffer) };
    Ok(())
}

/// Opens a device with the rocBLAS at `path`, and announces and runs each of `elems`.
fn try_device(path: &OsStr, device: Ordinal, elems: &[Elem]) -> Result<(), String> {
    let loaded = Loaded::new(Library::open(path)?)?;
    loaded.runtime.devices().map_err(|status| format!("HIP error {status}"))?;
    let mut opened = loaded.open(device, Vec::new())?;
    for &elem in elems {
        println!("{TRYING}{}", elem.prefix());
        try_kernels(&mut opened, elem).map_err(|fault| fault.to_string())?;
    }
    Ok(())
}

/// If these are the arguments of a trial, runs it and ends the process.
pub fn serve_trial(arguments: &[OsString]) {
    let [flag, library, device, seconds, elems] = arguments else { return };
    let number = |text: &OsString| text.to_str().and_then(|text| text.parse::<u32>().ok());
    if flag != FLAG {
        return;
    }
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
    let tried = try_device(library, Ordinal(device as i32), &elems);
    println!("{SURVIVED} {}", tried.err().unwrap_or_default());
    sys::process::exit_now(0);
}
