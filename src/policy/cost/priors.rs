//! Speeds before anything has been measured here. Those of a discrete card are an H200's, on PCIe 5.

use super::emulated::EmulatedSpeed;
use super::gpus;
use super::speed::{CopySpeed, DeviceSpeed, HostSpeed, Overhead, Registering, SolverKind};
use crate::config::{Backend, Emulate};
use crate::device::{Class, Info, Vendor};
use crate::routine::{ByElem, Elem};
use crate::sys::simd::Simd;

/// One core into staging, with non-temporal stores.
const COPYING: CopySpeed = CopySpeed::flat(1, 9.3e9);
/// A call's strided copies reach this part of the rate of the start's trial, which is of one dense block.
/// That is 0.77 on Zen 3 and on Zen 5.
const TRIAL_SHARE_IN_A_CALL: f64 = 0.75;
/// On pages of 4 KiB. Huge pages register twice as fast.
const REGISTERING: Registering = Registering {
    register: Overhead { seconds: 50e-6, rate: 33e9 },
    unregister: Overhead { seconds: 25e-6, rate: 68e9 },
};
/// The least round trip, for a thread that spins.
const CALL_SECONDS: f64 = 28e-6;
/// Queueing a copy or a kernel with its events takes from 10 to 25 us.
const STEP_SECONDS: f64 = 12e-6;
/// The same two on a CPU device, as measured on oneMKL's.
const CPU_CALL_SECONDS: f64 = 100e-6;
const CPU_STEP_SECONDS: f64 = 30e-6;
/// A CPU BLAS moves this much memory on each thread, up to the limit that follows.
const THREAD_MEMORY_RATE: f64 = 12e9;
const MOST_MEMORY_RATE: f64 = 96e9;

/// The clock that a core is taken to have, and the part of its peak that a good BLAS reaches.
const CORE_HERTZ: f64 = 2.5e9;
const TUNED_EFFICIENCY: f64 = 0.85;
/// Beyond this many threads, clocks drop and half are often hyperthreads, so each counts as part of a core.
const FULL_SPEED_THREADS: usize = 4;
const FURTHER_THREAD_SHARE: f64 = 0.6;
/// The reference's plain loops, in any type and on any number of threads.
const UNTUNED_FLOPS: f64 = 3e9;

// What a GPU that is not in the table is taken to have, where its driver does not say.
const UNKNOWN_DISCRETE_FP32_FLOPS: f64 = 10e12;
const UNKNOWN_DISCRETE_MEMORY_RATE: f64 = 400e9;
const UNKNOWN_INTEGRATED_FP32_FLOPS: f64 = 1e12;
const UNKNOWN_INTEGRATED_MEMORY_RATE: f64 = 50e9;
/// PCIe 3, the slowest link of a server.
const UNKNOWN_LINK_RATE: f64 = 12.5e9;
/// As on every GeForce from the RTX 30 series on.
const UNKNOWN_INT8_PER_FP32: f64 = 8.0;

/// A pause of this length is not felt on a desktop. A kernel may be six times slower than its price before the shortest
/// watchdog, Intel's of 0.64 s, resets the GPU.
const LONGEST_KERNEL_BESIDE_A_DISPLAY: f64 = 0.1;

/// The double-precision flops that one core is taken to do in a cycle, if its BLAS is a tuned one.
fn flops_per_cycle(simd: Simd) -> Option<f64> {
    match simd {
        Simd::None => None,
        // A multiply and an add would be 4. Today's cores, on which OpenBLAS falls back to these, reach 3.5 to 7.
        Simd::Sse => Some(5.0),
        // A multiply and an add, each on four doubles.
        Simd::Avx => Some(8.0),
        // Two fused multiply-adds on four doubles each, or four on two.
        Simd::Fma => Some(16.0),
        // A little under the peak of 32.
        Simd::Avx512 => Some(28.0),
    }
}

fn by_precision(double: f64, single: f64) -> ByElem {
    Elem::ALL.map(|elem| if elem.is_double() { double } else { single })
}

impl CopySpeed {
    /// That of a host on which one core has copied a dense block at `core_rate`.
    ///
    /// A core that beats the prior may be taking most of what the memory can give: on Zen 5, one
    /// copies 21 GB/s and two 23. So beyond the cache, several are not taken to beat the prior too.
    pub fn after_trial(core_rate: f64) -> Self {
        let rate = TRIAL_SHARE_IN_A_CALL * core_rate;
        Self { copy_threads: 1, rate: rate.min(COPYING.rate), cached_rate: rate, least_rate: rate }
    }
}

impl HostSpeed {
    /// A BLAS on `threads` threads of this processor.
    pub fn prior(simd: Simd, threads: usize) -> Self {
        let further_threads = threads.saturating_sub(FULL_SPEED_THREADS);
        let cores = threads.min(FULL_SPEED_THREADS) as f64 + FURTHER_THREAD_SHARE * further_threads as f64;
        let flops = match flops_per_cycle(simd).map(|flops| cores * flops * CORE_HERTZ * TUNED_EFFICIENCY) {
            Some(double) => by_precision(double, 2.0 * double),
            None => by_precision(UNTUNED_FLOPS, UNTUNED_FLOPS),
        };
        Self { flops, memory_rate: (THREAD_MEMORY_RATE * threads as f64).min(MOST_MEMORY_RATE) }
    }
}

/// What a device's hardware can do, in flops and bytes a second.
struct Peaks {
    fp64: f64,
    fp32: f64,
    int8: Option<f64>,
    memory_rate: f64,
    link_rate: f64,
}

/// What a vendor's GPUs are taken to be like.
struct Design {
    /// The single-precision lanes of what the driver counts as a compute unit.
    lanes: usize,
    fp32_per_fp64: usize,
}

impl Peaks {
    fn of(info: &Info, threads: usize) -> Self {
        match info.class {
            Class::Cpu => Self::of_host(threads),
            Class::Discrete => Self::from_table(info)
                .unwrap_or_else(|| Self::estimated(info, UNKNOWN_DISCRETE_FP32_FLOPS, UNKNOWN_DISCRETE_MEMORY_RATE)),
            Class::Integrated => Self::from_table(info).unwrap_or_else(|| {
                Self::estimated(info, UNKNOWN_INTEGRATED_FP32_FLOPS, UNKNOWN_INTEGRATED_MEMORY_RATE)
            }),
        }
    }

    fn of_host(threads: usize) -> Self {
        let HostSpeed { flops, memory_rate } = HostSpeed::prior(Simd::of_processor(), threads);
        Self {
            fp64: flops[Elem::D as usize],
            fp32: flops[Elem::S as usize],
            int8: None,
            memory_rate,
            link_rate: COPYING.rate,
        }
    }

    fn from_table(info: &Info) -> Option<Self> {
        let gpu = gpus::find(&info.name, &info.architecture)?;
        Some(Self {
            fp64: gpu.fp64_tflops * 1e12,
            fp32: gpu.fp32_tflops * if gpu.counts_dual_issue() { 0.5e12 } else { 1e12 },
            int8: gpu.int8_tops.map(|tops| tops * 1e12),
            memory_rate: gpu.memory_gbs * 1e9,
            link_rate: gpu.link_gbs * 1e9,
        })
    }

    /// From the units and the clock, or with `usual_fp32` if the driver does not give both.
    fn estimated(info: &Info, usual_fp32: f64, memory_rate: f64) -> Self {
        let design = match info.vendor {
            Vendor::Nvidia => Design { lanes: 128, fp32_per_fp64: 64 },
            Vendor::Amd => Design { lanes: 64, fp32_per_fp64: 16 },
            Vendor::Intel | Vendor::Other => Design { lanes: 8, fp32_per_fp64: 16 },
        };
        // Each lane does a multiply and an add in a cycle.
        let stated = (2 * design.lanes * info.compute_units * info.clock_mhz) as f64 * 1e6;
        let fp32 = if stated > 0.0 { stated } else { usual_fp32 };
        let ratio = if info.fp32_per_fp64 > 0 { info.fp32_per_fp64 } else { design.fp32_per_fp64 };
        Self { fp64: fp32 / ratio as f64, fp32, int8: None, memory_rate, link_rate: UNKNOWN_LINK_RATE }
    }
}

/// What a back end's BLAS is taken to make of a device.
struct Library {
    /// The part of the peak that its large products reach.
    efficiency: f64,
    start_seconds: f64,
    solver: SolverKind,
}

impl Library {
    const CLBLAST_ON_CPU: Self = Self { efficiency: 0.08, start_seconds: 3.0, solver: SolverKind::Absent };
    const CLBLAST: Self = Self { efficiency: 0.4, start_seconds: 3.0, solver: SolverKind::Absent };
    /// The peak is here that of a good CPU BLAS.
    const ONEMKL_ON_CPU: Self = Self { efficiency: 0.9, start_seconds: 0.4, solver: SolverKind::Cpu };
    const ONEMKL: Self = Self { efficiency: 0.85, start_seconds: 1.0, solver: SolverKind::OtherGpu };
    const ROCBLAS: Self = Self { efficiency: 0.7, start_seconds: 3.0, solver: SolverKind::OtherGpu };
    /// It starts in 0.42 s once its libraries are in the page cache, and takes 0.06 s to pin the staging.
    const CUBLAS: Self = Self { efficiency: 0.85, start_seconds: 0.5, solver: SolverKind::Cusolver };

    fn of(info: &Info) -> Self {
        match info.class {
            Class::Cpu if info.backend == Backend::Opencl => Self::CLBLAST_ON_CPU,
            Class::Cpu => Self::ONEMKL_ON_CPU,
            Class::Discrete | Class::Integrated => match info.backend {
                Backend::Cuda => Self::CUBLAS,
                Backend::Rocm => Self::ROCBLAS,
                Backend::Opencl => Self::CLBLAST,
                Backend::Oneapi | Backend::Auto | Backend::Cpu => Self::ONEMKL,
            },
        }
    }
}

impl DeviceSpeed {
    /// A device. If it is the host's own processor, it has `threads` cores.
    pub fn prior(info: &Info, threads: usize) -> Self {
        let Peaks { fp64, fp32, int8, memory_rate, link_rate } = Peaks::of(info, threads);
        let Library { efficiency, start_seconds, solver } = Library::of(info);
        let mut flops = by_precision(efficiency * fp64, efficiency * fp32);
        for lacking in Elem::ALL.into_iter().filter(|elem| !info.elems.contains(elem)) {
            flops[lacking as usize] = 0.0;
        }
        let (call_seconds, step_seconds) = match info.class {
            Class::Cpu => (CPU_CALL_SECONDS, CPU_STEP_SECONDS),
            Class::Discrete | Class::Integrated => (CALL_SECONDS, STEP_SECONDS),
        };
        let registering = info.registers.then_some(REGISTERING);
        // Before a card is opened, only its name tells its generation.
        let by_table = gpus::find(&info.name, &info.architecture).map_or(Ok(()), gpus::Gpu::emulation);
        let emulate = by_table.and(info.emulation).unwrap_or(Emulate::Never);
        Self {
            flops,
            emulated: EmulatedSpeed::prior(emulate, int8.unwrap_or(UNKNOWN_INT8_PER_FP32 * fp32), memory_rate),
            longest_kernel_seconds: if info.may_drive_display {
                LONGEST_KERNEL_BESIDE_A_DISPLAY
            } else {
                f64::INFINITY
            },
            memory_rate,
            link_rate,
            copy: COPYING,
            registering,
            call_seconds,
            step_seconds,
            start_seconds,
            solver,
        }
    }
}
