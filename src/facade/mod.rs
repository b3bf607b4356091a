//! All that the `offblas` command sees of the library.
//!
//! The command parses arguments, starts processes and formats answers. Whatever needs a device, a
//! matrix or the cost model is done here, behind a safe function that returns plain data.

mod bridge;
mod calls;
mod cards;
mod cases;
mod cpu;
mod diagnosis;
mod explanation;
mod forecast;
mod lapack;
mod matrices;
mod plain;
mod reports;
mod shape;
mod testbed;
mod timing;
mod tuning;
mod workload;

// `run`.
pub use reports::Collector;

// `demo` and `selftest`.
pub use calls::{Went, call_preloaded};
pub use cases::{Case, Outcome};
pub use diagnosis::{device_is_expected, reported_device};
pub use lapack::{LapackCase, LapackOutcome};
pub use matrices::Matrices;

// `doctor` and `setup`.
pub use bridge::{BridgeFolder, Bridges, BuiltBridges, environment_prefixes, store_bridges};
pub use cpu::CpuBlas;
pub use diagnosis::{BackendState, Diagnosis, Emulation, KernelCheck};

// `explain`, `advise` and `gpus`.
pub use cards::{emulated_flops, known_gpu, known_gpus, own_gpu};
pub use explanation::{Assumptions, Breakdown, DeviceEstimate, Explanation, HostEstimate, Packing, Question, explain};
pub use forecast::{Forecast, Idle, Parts, RunEstimate};
pub use shape::{CallKind, check_sizes};
pub use workload::{Group, Workload};

// `bench` and `tune`.
pub use calls::{cublasxt_seconds, loaded_cublas, nvblas_seconds};
pub use plain::Plain;
pub use testbed::Testbed;
pub use tuning::{crossover, measure_profile};

// Plain data.
pub use crate::config::{
    Backend, DEFAULT_IDLE, Devices, Emulate, HostChoice, Memory, Mode, Settings, Source, settings,
};
pub use crate::device::{Class, Info, Unusable};
pub use crate::host::Convention;
pub use crate::op::Call;
pub use crate::policy::Price;
pub use crate::policy::Route;
pub use crate::policy::gpus::Gpu;
pub use crate::policy::profile::{Gflops, Profile};
pub use crate::report::{DeviceEntry, Report, Shape, Shares};
pub use crate::routine::{Elem, Entry, Kind, Routine};

// What the command must read, write and spell exactly as the library does.
pub use crate::config::values::{report_target, routines as parse_routines, threshold as parse_number, unwrapped};
pub use crate::device::locate::versions as library_versions;
pub use crate::device::oneapi::BRIDGE_SOURCES;
pub use crate::device::remote::serve_if_asked as be_a_device_process_if_asked;
pub use crate::report::{TimeUnit, percent, seconds};
pub use crate::sys::private_folder::create as create_private_folder;
pub use crate::sys::stderr::write as write_stderr;
pub use crate::sys::{is_named, replace_file};

/// Rates are per second here, and in billions where people read them: GFLOPS and GB/s.
pub const GIGA: f64 = 1e9;
