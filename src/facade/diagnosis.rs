//! What this machine has, and what of it works.

use super::cpu::{self, CpuBlas};
use crate::config::{Backend, Settings, settings};
use crate::device::select::{self, Opened};
use crate::device::{BACKENDS, Info, Unusable, detect, locate, solver_status};
use crate::engine::Engine;
use crate::op::{Call, Operation};
use crate::report::DeviceEntry;
use crate::routine::{Elem, Kind, Routine};
use crate::sys::dl::Library;
use crate::{sys, watch};
use std::path::PathBuf;

/// All that was found.
pub struct Diagnosis {
    /// The CPU BLAS of a program that has none of its own.
    pub cpu: CpuBlas,
    /// The GPUs that Linux shows to this job.
    pub gpus: Vec<Info>,
    /// How many more there are, which a `*_VISIBLE_DEVICES` variable hides.
    pub hidden_gpus: usize,
    /// Every back end.
    pub backends: Vec<BackendState>,
    /// The back ends that a program would try, in order.
    pub order: Vec<Backend>,
    /// The one that it would end up with.
    pub selected: Backend,
    /// The first-use checks of that one's devices.
    pub checks: Vec<KernelCheck>,
    /// The file of its LAPACK, or why it has none. `None` without a device.
    pub solver: Option<Result<PathBuf, Unusable>>,
    /// Why `OFFBLAS_KEEP` would keep nothing, if that is so.
    pub keep_refusal: Option<String>,
    /// The BLAS of the active conda environment, whose programs find it ahead of our `libblas.so.3`.
    pub condas_blas: Option<PathBuf>,
    /// The threads that offblas may use.
    pub threads: usize,
}

/// One back end.
pub struct BackendState {
    /// Which.
    pub backend: Backend,
    /// The devices that it lists.
    pub devices: Vec<Info>,
    /// Why none of them opens, if none does.
    pub unusable: Option<Unusable>,
}

/// The check that a kernel gets before its first use.
pub struct KernelCheck {
    /// The device's label.
    pub device: String,
    /// The kernel.
    pub routine: Routine,
    /// Why it did not pass, if it did not.
    pub failure: Option<String>,
}

impl Diagnosis {
    /// Loads every back end, and opens a device of each.
    pub fn of_this_machine() -> Self {
        // Afterwards, a runtime that we have loaded would be taken for the program's.
        let keep_refusal = settings().keep_refusal().or_else(|| Some(watch::availability().err()?.to_string()));
        let conda = settings().vendor_variable("CONDA_PREFIX").filter(|prefix| !prefix.is_empty());
        let condas_blas = conda.map(|prefix| PathBuf::from(prefix).join("lib/libblas.so.3")).filter(|it| it.exists());
        let host = cpu::host();
        let gpus = detect::visible(settings());
        let hidden_gpus = detect::installed(&settings().sysroot).len().saturating_sub(gpus.len());
        if !settings().isolate {
            load_the_environments_mkl();
        }
        let cpu = CpuBlas::of(&host);
        let backends = BACKENDS.into_iter().map(|(backend, _)| examine(backend)).collect();
        let mut opened = select::open(settings(), || true).unwrap_or_default();
        let selected = opened.first().map_or(Backend::Cpu, |opened| opened.info.backend);
        let solver = opened.first_mut().map(|opened| solver_status(selected, &mut *opened.device));
        let checks = opened.into_iter().flat_map(check_kernels).collect();
        let order = select::attempts(settings()).iter().map(|attempt| attempt.backend).collect();
        let threads = sys::threads::count();
        Self { cpu, gpus, hidden_gpus, backends, order, selected, checks, solver, keep_refusal, condas_blas, threads }
    }
}

/// The programs of an active Python or conda environment load its MKL, which the bridge's may clash with.
fn load_the_environments_mkl() {
    for prefix in locate::environments(settings()) {
        for core in locate::versions(&prefix.join("lib"), "libmkl_core.so") {
            // One that does not load here does not load in a program either.
            if Library::open_lazily(&core).is_ok() {
                return;
            }
        }
    }
}

fn examine(backend: Backend) -> BackendState {
    let candidates = select::list(backend, settings()).unwrap_or_default();
    let devices = candidates.into_iter().map(|candidate| candidate.info).collect();
    let unusable = match select::open(&Settings { backend, ..settings().clone() }, || true) {
        Ok(_) => None,
        Err(mut failures) => failures.pop().map(|failure| failure.unusable),
    };
    BackendState { backend, devices, unusable }
}

fn check_kernels(opened: Opened) -> Vec<KernelCheck> {
    let info = opened.info.clone();
    let mut engine = Engine::new(opened, settings());
    // OpenCL would compile for a minute, and has no variable that lowers its precision.
    if info.backend == Backend::Opencl {
        return Vec::new();
    }
    let check = |elem| {
        let routine = Routine::new(elem, Kind::Gemm);
        let failure =
            engine.prepare(&Operation::Blas(Call::shaped(routine, 1, 1, 1))).err().map(|stop| stop.to_string());
        KernelCheck { device: info.label().into(), routine, failure }
    };
    Elem::STANDARD.into_iter().filter(|elem| info.elems.contains(elem)).map(check).collect()
}

/// Whether a program with these settings will probably find a device, told without loading anything.
pub fn device_is_expected(settings: &Settings) -> bool {
    select::expected(settings).is_some()
}

/// The device that a report names, as its back end describes it now.
pub fn reported_device(entry: &DeviceEntry, settings: &Settings) -> Option<Info> {
    let candidate = select::list(entry.backend, settings).ok()?.into_iter().nth(entry.index)?;
    Some(candidate.info)
}
