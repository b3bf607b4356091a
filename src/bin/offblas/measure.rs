//! Timing this machine, for `bench` and `tune`.

use crate::Output;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use offblas::call::{Call, Operand};
use offblas::config::{Backend, HostChoice, Mode, settings};
use offblas::device::select::{self, Opened};
use offblas::device::{Buffer, Device, Direction, Fault, HostAddress, Info, Transfer, Work};
use offblas::host::{Host, Provider, Spelling, find};
use offblas::plan::View;
use offblas::runtime::{self, Served};
use offblas::sys::dl::Library;
use offblas::sys::guest::Guest;
use std::time::Instant;

#[derive(clap::Args)]
pub struct Options {
    /// auto, cuda, rocm, oneapi, opencl or cpu
    #[arg(long)]
    backend: Option<Backend>,
    #[command(flatten)]
    pub output: Output,
}

pub fn progress_bar(steps: usize) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{bar:30} {pos}/{len} {msg}").unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(steps as u64).with_style(style).with_finish(ProgressFinish::AndClear)
}

/// The CPU BLAS that a program linked with `-lblas` gets here, unless `OFFBLAS_HOST` names another.
pub fn host() -> Host {
    let linked = || Provider::in_library(Library::open_lazily("libblas.so.3").ok()?, "dgemm", Spelling::FORTRAN);
    let chosen = find::chosen_library().and_then(|library| Provider::in_library(library, "dgemm", Spelling::FORTRAN));
    let system = || linked().or_else(|| find::system_blas("dgemm", Spelling::FORTRAN));
    Host::new(chosen.or_else(|| (settings().host != HostChoice::Builtin).then(system)?))
}

/// The threads that would copy for a lone caller of `host`.
pub fn hands(host: &Host) -> usize {
    runtime::pace(host, 1).hands
}

/// The shortest of several runs, of which there are at least two unless the first is very long.
pub fn best_seconds<E>(mut run: impl FnMut() -> Result<(), E>) -> Result<f64, E> {
    let (began, mut times) = (Instant::now(), Vec::new());
    while times.len() < 20 && began.elapsed().as_secs_f64() < if times.len() < 2 { 30.0 } else { 0.15 } {
        let start = Instant::now();
        run()?;
        times.push(start.elapsed().as_secs_f64());
    }
    Ok(times.into_iter().fold(f64::INFINITY, f64::min))
}

/// The same for something that cannot fail.
pub fn surely(mut run: impl FnMut()) -> f64 {
    let Ok(seconds) = best_seconds(|| {
        run();
        Ok::<_, std::convert::Infallible>(())
    });
    seconds
}

/// The CPU BLAS and, if there is one, the device.
pub struct Machine {
    pub host: Host,
    pub device: Option<Opened>,
    pub start_seconds: f64,
}

/// The parts of the plainest way to offload: copy everything up, compute, copy C back.
pub struct Plain {
    pub kernel_seconds: f64,
    pub serial_seconds: f64,
    pub link_rate: f64,
}

impl Machine {
    pub fn open(options: &Options) -> Result<Self, String> {
        if let Some(backend) = options.backend {
            // SAFETY: the command has no other thread yet.
            unsafe { std::env::set_var("OFFBLAS_BACKEND", backend.to_string()) };
        }
        let (host, began) = (host(), Instant::now());
        let device = match select::open(settings(), |_| true) {
            Ok(opened) => opened.into_iter().next(),
            Err(failures) => match failures.first() {
                Some((backend, why)) => {
                    return Err(format!("{backend} is unusable: {}. To mend it, {}.", why.cause, why.cure));
                }
                None => None,
            },
        };
        runtime::rules().set_mode(Mode::Always);
        Ok(Self { host, device, start_seconds: began.elapsed().as_secs_f64() })
    }

    pub fn info(&self) -> Option<&Info> {
        self.device.as_ref().map(|opened| &opened.info)
    }

    /// # Safety
    /// The call's matrices are as BLAS requires.
    pub unsafe fn host_seconds(&self, call: &Call) -> f64 {
        // SAFETY: the caller vouches for the matrices.
        surely(|| unsafe { self.host.run(call) })
    }

    /// The whole offloaded route, as a program's call takes it.
    ///
    /// # Safety
    /// The call's matrices are as BLAS requires.
    pub unsafe fn offloaded_seconds(&self, call: &Call) -> Option<f64> {
        self.info()?;
        // SAFETY: the caller vouches for the matrices.
        let run = || match unsafe { runtime::serve(call, &self.host, &mut Guest::enter(), || self.host.run(call)) } {
            Served::Done(tally) if tally.device == 1 => Ok(()),
            _ => Err(()),
        };
        best_seconds(run).ok()
    }

    /// Times a gemm without tiles or overlap, from pinned memory that is allocated beforehand.
    ///
    /// # Safety
    /// The call's matrices are as BLAS requires.
    pub unsafe fn plain(&mut self, call: &Call) -> Option<Plain> {
        let device = &mut *self.device.as_mut().filter(|opened| opened.info.elems.contains(&call.routine.elem))?.device;
        device.resume().ok()?;
        let sizes = [Operand::A, Operand::B, Operand::C].map(|operand| call.block(operand).packed_bytes());
        let staging: Vec<_> = sizes.iter().map_while(|&bytes| device.allocate_staging(bytes).ok()).collect();
        let buffers: Vec<_> = sizes.iter().map_while(|&bytes| device.allocate(bytes).ok()).collect();
        let all = staging[..].try_into().ok().zip(buffers[..].try_into().ok());
        // SAFETY: the buffers have the packed sizes, and nothing is queued when they are released.
        unsafe {
            let plain = all.and_then(|(staging, buffers)| time_plain(device, call, staging, buffers).ok());
            device.drain().ok()?;
            staging.into_iter().for_each(|staging| device.release_staging(staging));
            buffers.into_iter().for_each(|buffer| device.release(buffer));
            plain
        }
    }
}

unsafe fn time_plain(
    device: &mut dyn Device,
    call: &Call,
    staging: [HostAddress; 3],
    buffers: [Buffer; 3],
) -> Result<Plain, Fault> {
    let blocks = [Operand::A, Operand::B, Operand::C].map(|operand| call.block(operand));
    let inputs = || (0..2 + usize::from(call.reads_c())).map(|index| (&blocks[index], staging[index], buffers[index]));
    let kernel =
        call.placed([0, 1, 2].map(|index| View { buffer: buffers[index], offset: 0, ld: blocks[index].packed_ld() }));
    // SAFETY: the caller vouches for the matrices and the buffers, and each step is finished before the next.
    unsafe {
        let mut finish = |work| device.submit(work, &[]).and_then(|_| device.drain());
        let pack_seconds =
            surely(|| inputs().for_each(|(block, staging, _)| offblas::pack::pack(block, staging.as_ptr(), true)));
        let upload_seconds = best_seconds(|| {
            inputs().try_for_each(|(block, staging, device)| {
                finish(Work::Staged(Transfer {
                    direction: Direction::Up,
                    staging,
                    device,
                    offset: 0,
                    bytes: block.packed_bytes(),
                }))
            })
        })?;
        let kernel_seconds = best_seconds(|| finish(Work::Kernel(&kernel)))?;
        let return_seconds = best_seconds(|| {
            finish(Work::Staged(Transfer {
                direction: Direction::Down,
                staging: staging[2],
                device: buffers[2],
                offset: 0,
                bytes: blocks[2].packed_bytes(),
            }))?;
            offblas::pack::commit(&blocks[2], staging[2].as_ptr(), true);
            Ok::<_, Fault>(())
        })?;
        let bytes = inputs().map(|(block, ..)| block.packed_bytes()).sum::<usize>() as f64;
        let serial_seconds = pack_seconds + upload_seconds + kernel_seconds + return_seconds;
        Ok(Plain { kernel_seconds, serial_seconds, link_rate: bytes / upload_seconds })
    }
}
