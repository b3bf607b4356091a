//! This machine, opened to be timed.

use super::calls;
use super::cpu::{self, CpuBlas};
use super::matrices::Matrices;
use super::plain::{self, Plain};
use super::timing::{best_seconds, try_best_seconds};
use crate::config::{Emulate, Mode, settings};
use crate::device::select::{self, Opened};
use crate::device::{Info, OpenDevice};
use crate::host::Host;
use crate::plan::emulation;
use crate::{engine, runtime};
use std::time::{Duration, Instant};

/// The CPU BLAS and, if there is one, the device.
pub struct Testbed {
    pub(super) host: Host,
    /// How long the device took to open.
    pub(super) open_seconds: f64,
    opened: Option<TimedDevice>,
}

struct TimedDevice {
    index: usize,
    info: Info,
    device: OpenDevice,
}

impl Testbed {
    /// Opens the device that the settings choose, and puts this process in mode `always`.
    /// A machine with no GPU is no error, but one whose GPU is unusable is.
    pub fn open() -> Result<Self, String> {
        let host = cpu::host();
        let began = Instant::now();
        let opened = match select::open(settings(), || true) {
            Ok(opened) => opened.into_iter().next().map(|Opened { index, info, device, .. }| TimedDevice {
                index,
                info,
                device: OpenDevice::new(device),
            }),
            Err(failures) => match failures.first() {
                Some(select::Failure { backend, unusable: why, .. }) => {
                    return Err(format!("{backend} is unusable: {}. To mend it, {}.", why.cause, why.cure));
                }
                None => None,
            },
        };
        runtime::rules().set_mode(Mode::Always);
        Ok(Self { host, opened, open_seconds: began.elapsed().as_secs_f64() })
    }

    /// The CPU BLAS.
    pub fn cpu(&self) -> CpuBlas {
        CpuBlas::of(&self.host)
    }

    /// The device.
    pub fn device(&self) -> Option<&Info> {
        self.opened.as_ref().map(|opened| &opened.info)
    }

    /// Its place in its back end's list.
    pub fn device_index(&self) -> Option<usize> {
        self.opened.as_ref().map(|opened| opened.index)
    }

    /// The call's best time in the CPU BLAS.
    pub fn host_seconds(&self, matrices: &mut Matrices) -> f64 {
        best_seconds(|| calls::run_on_host(&self.host, matrices))
    }

    /// Its best time on the whole offloaded route, as a program's call takes it, if the device computes it.
    pub fn offloaded_seconds(&self, matrices: &mut Matrices) -> Option<f64> {
        self.device()?;
        try_best_seconds(|| if calls::offload(&self.host, matrices) { Ok(()) } else { Err(()) }).ok()
    }

    /// Its median time on that route, over a moment.
    pub(super) fn typical_offloaded_seconds(&self, matrices: &mut Matrices) -> Option<f64> {
        const MOMENT: Duration = Duration::from_millis(300);
        const LEAST_RUNS: usize = 5;
        let (began, mut times) = (Instant::now(), Vec::new());
        while times.len() < LEAST_RUNS || began.elapsed() < MOMENT {
            let start = Instant::now();
            if !calls::offload(&self.host, matrices) {
                return None;
            }
            times.push(start.elapsed());
        }
        times.sort_unstable();
        Some(times[times.len() / 2].as_secs_f64())
    }

    /// A gemm's best times in the plainest way to offload, if the device can run it so.
    pub fn plain(&self, matrices: &mut Matrices) -> Option<Plain> {
        let opened = self.opened.as_ref()?;
        if !opened.info.elems.contains(&matrices.call().routine.elem) {
            return None;
        }
        plain::time(&opened.device, matrices, Emulate::Never)
    }

    /// The best time of its emulated kernel alone, if the device has one, and `OFFBLAS_MEMORY` room for its workspace.
    pub fn emulated_kernel_seconds(&self, matrices: &mut Matrices) -> Option<f64> {
        let (TimedDevice { info, device, .. }, gemm) = (self.opened.as_ref()?, matrices.call().shape());
        let budget_bytes = engine::limits(info, settings(), device.free_bytes()?, 1).memory_bytes;
        let may = info.emulation.is_ok_and(|emulate| emulate.covers(gemm.m.min(gemm.n).min(gemm.k)))
            && emulation::has(gemm.routine)
            && emulation::workspace_bytes(&gemm) <= budget_bytes;
        Some(may.then(|| plain::time(device, matrices, Emulate::Always))??.kernel_seconds)
    }
}
