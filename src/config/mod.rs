//! Settings: the environment and the settings files in, a plain value out.

mod current;
mod file;
mod fixing;
mod parse;
mod rank;
mod reader;
pub mod values;

pub use current::settings;
pub use file::SettingsFile;
pub use fixing::Fixing;
pub use rank::Rank;
pub use reader::Source;
pub use values::{Backend, Devices, Emulate, HostChoice, Memory, Mode, REPORT_TO_STDERR};

use crate::routine::Entry;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

/// How the variables begin that say where vendors' libraries are, what they show and how they round.
pub const VENDOR_VARIABLES: [&str; 15] = [
    "CUDA_",
    "CUBLAS_",
    "NVIDIA_TF32",
    "ROCM_",
    "ROCR_",
    "ROCBLAS_",
    "HIP_",
    "HIPBLASLT_",
    "HSA_",
    "RUSTICL_",
    "GPU_DEVICE_ORDINAL",
    "ZE_AFFINITY_MASK",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "PYTHONPATH",
];

/// How long a device may go unused before its memory is freed, unless `OFFBLAS_IDLE` says.
pub const DEFAULT_IDLE: Duration = Duration::from_secs(10);

/// Everything that the environment and the settings files say. `docs/settings.md` describes each.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "each is the variable of that name")]
pub struct Settings {
    pub mode: Mode,
    /// By [`Entry::index`]. `None` falls back on gemm's; a bad value is [`u64::MAX`].
    pub thresholds: Vec<Option<u64>>,
    pub skip: Vec<Entry>,
    pub keep: bool,
    pub backend: Backend,
    pub devices: Devices,
    pub host: HostChoice,
    pub memory: Memory,
    pub report: Option<PathBuf>,
    /// `OFFBLAS_JOB`, or what the batch system calls the job.
    pub job: Option<String>,
    pub log: Option<String>,
    pub profile: Option<PathBuf>,
    /// Why every route is fixed, if `OFFBLAS_LEARN` is off.
    pub fixing: Option<Fixing>,
    /// `None` is a part of the device's start.
    pub least_saving: Option<Duration>,
    pub verify: bool,
    pub strict: bool,
    pub isolate: bool,
    pub emulate: Emulate,
    pub in_place: bool,
    pub tile: Option<usize>,
    pub panel: usize,
    pub threads: Option<usize>,
    /// Whether that is `OFFBLAS_THREADS`, and not a limit that was set for the CPU BLAS.
    pub threads_are_named: bool,
    /// The limit that was set for the CPU BLAS.
    pub host_threads: Option<usize>,
    pub timeout: Duration,
    /// `None` frees device memory after [`DEFAULT_IDLE`], and keeps the staging.
    pub idle: Option<Duration>,
    pub sysroot: PathBuf,
    /// Where `offblas run` collects the reports of its processes.
    pub run_dir: Option<PathBuf>,
    /// Where offblas keeps what it builds and measures.
    pub cache: Option<PathBuf>,
    pub rank: Rank,
    /// The vendors' variables that are set, even if empty: see [`VENDOR_VARIABLES`].
    pub vendor: BTreeMap<String, String>,
    /// The settings files that were read. The first counts most.
    pub files: Vec<SettingsFile>,
    /// Where each setting that has been made was made, by its key in a file.
    pub sources: BTreeMap<String, Source>,
    /// One message for each variable that is wrong or unknown, and one for each file that is wrong.
    pub problems: Vec<String>,
}

impl Settings {
    /// One of the [`VENDOR_VARIABLES`].
    pub fn vendor_variable(&self, name: &str) -> Option<&str> {
        self.vendor.get(name).map(String::as_str)
    }

    /// Whether matrices are kept on the device. Whether one is there depends on the past, so fixed routes keep none.
    pub fn keeps(&self) -> bool {
        self.keep && self.fixing.is_none()
    }

    /// Why these settings rule that out, if they do.
    pub fn keep_refusal(&self) -> Option<String> {
        self.fixing.map(|why| format!("routes are fixed, since {why}; OFFBLAS_LEARN=1 frees them"))
    }

    /// Whether anybody will read a report.
    pub fn reports(&self) -> bool {
        self.report.is_some() || self.run_dir.is_some()
    }
}
