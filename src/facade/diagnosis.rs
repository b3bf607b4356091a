//! What this machine has, and what of it works.

use super::cpu::{self, CpuBlas};
use crate::config::{Backend, Emulate, Settings, settings};
use crate::device::select;
use crate::device::{BACKENDS, Info, Unusable, detect, locate, solver_status};
use crate::engine::Engine;
use crate::op::{Call, Operation};
use crate::policy::profile::{self, Profile};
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
    /// If it would end up with none: why each of those has failed.
    pub obstacles: Vec<(Backend, Unusable)>,
    /// Whether its first device would emulate doubles. `None` without a device.
    pub emulation: Option<Emulation>,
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

/// Whether a device would build doubles from products of integers.
#[expect(missing_docs, reason = "the names are the documentation")]
pub enum Emulation {
    On {
        /// The predicted or measured rate of a large dgemm.
        flops: f64,
    },
    Off {
        cause: String,
        cure: Option<String>,
    },
}

impl Emulation {
    /// This runs the first-use test.
    fn of(engine: &mut Engine, info: &Info) -> Self {
        let off = |cause: &str| Self::Off { cause: cause.into(), cure: None };
        let profile = Profile::load(settings()).ok().flatten();
        let capable = Info { emulation: info.emulation.or(Ok(settings().emulate)), ..info.clone() };
        let flops = profile::device_speed(profile.as_ref(), &capable, 1, None).emulated_flops(Elem::D);
        match (info.emulation, flops) {
            _ if settings().emulate == Emulate::Never => off("OFFBLAS_EMULATE turns them off"),
            (Err(why), _) if why.cure().is_none() => off(&why.to_string()),
            (_, None) => off("they would gain nothing on this card"),
            (Err(why), Some(_)) => Self::Off { cause: why.to_string(), cure: why.cure() },
            (Ok(emulate), Some(flops)) => match engine.prepare(&smallest_gemm(Elem::D), emulate) {
                Ok(Emulate::WhereFaster | Emulate::Always) => Self::On { flops },
                Ok(Emulate::Never) if engine.common().self_tests.emulation().products => Self::Off {
                    cause: "their workspace does not fit".into(),
                    cure: Some("raise OFFBLAS_MEMORY to 1G or more".into()),
                },
                Ok(Emulate::Never) => off("they fail their check"),
                Err(stop) => off(&stop.to_string()),
            },
        }
    }
}

fn smallest_gemm(elem: Elem) -> Operation {
    Operation::Blas(Call::shaped(Routine::new(elem, Kind::Gemm), 1, 1, 1))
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
        let (mut opened, obstacles) = match select::open(settings(), || true) {
            Ok(opened) => (opened, Vec::new()),
            Err(failures) => (Vec::new(), failures.into_iter().map(|it| (it.backend, it.unusable)).collect()),
        };
        let selected = opened.first().map_or(Backend::Cpu, |opened| opened.info.backend);
        let solver = opened.first_mut().map(|opened| solver_status(selected, &mut *opened.device));
        let (mut checks, mut emulation) = (Vec::new(), None);
        for opened in opened {
            let (info, mut engine) = (opened.info.clone(), Engine::new(opened, settings()));
            checks.extend(check_kernels(&mut engine, &info));
            emulation.get_or_insert_with(|| Emulation::of(&mut engine, &info));
        }
        let order = select::attempts(settings()).iter().map(|attempt| attempt.backend).collect();
        let threads = sys::threads::count();
        Self {
            cpu,
            gpus,
            hidden_gpus,
            backends,
            order,
            selected,
            obstacles,
            emulation,
            checks,
            solver,
            keep_refusal,
            condas_blas,
            threads,
        }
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

fn check_kernels(engine: &mut Engine, info: &Info) -> Vec<KernelCheck> {
    // OpenCL would compile for a minute, and has no variable that lowers its precision.
    if info.backend == Backend::Opencl {
        return Vec::new();
    }
    let check = |elem| {
        let routine = Routine::new(elem, Kind::Gemm);
        let failure = engine.prepare(&smallest_gemm(elem), Emulate::Never).err().map(|stop| stop.to_string());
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
