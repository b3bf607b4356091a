//! Speeds before anything has been measured here. Those of a discrete card are an H200's, on PCIe 5.

use super::{ByElem, CopySpeed, DeviceSpeed, HostSpeed, Registering, Toll, gpus};
use crate::config::Backend;
use crate::device::{Class, Info, Vendor};
use crate::routine::Elem;

/// One core into staging, with non-temporal stores.
const COPYING: CopySpeed = CopySpeed::flat(1, 9.3e9);
/// On pages of 4 KiB. Huge pages register twice as fast.
const REGISTERING: Registering =
    Registering { register: Toll { seconds: 50e-6, rate: 33e9 }, unregister: Toll { seconds: 25e-6, rate: 68e9 } };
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

/// The double-precision rate of a good BLAS on one core of this processor, at 2.5 GHz and 85 % of peak.
fn core_flops() -> f64 {
    #[cfg(target_arch = "x86_64")]
    let per_cycle = if is_x86_feature_detected!("avx512f") {
        28.0
    } else if is_x86_feature_detected!("fma") {
        16.0
    } else {
        4.0
    };
    #[cfg(not(target_arch = "x86_64"))]
    let per_cycle = 16.0;
    per_cycle * 2.5e9 * 0.85
}

fn by_precision(double: f64, single: f64) -> ByElem {
    Elem::ALL.map(|elem| if elem.is_double() { double } else { single })
}

impl HostSpeed {
    /// A BLAS on `threads` threads of this processor; if it is not `tuned`, the reference's plain loops.
    pub fn prior(tuned: bool, threads: usize) -> Self {
        // Beyond a few cores, clocks drop and half the threads are often hyperthreads.
        let cores = if threads <= 4 { threads as f64 } else { 4.0 + 0.6 * (threads - 4) as f64 };
        let flops =
            if tuned { by_precision(cores * core_flops(), 2.0 * cores * core_flops()) } else { by_precision(3e9, 3e9) };
        Self { flops, memory_rate: (THREAD_MEMORY_RATE * threads as f64).min(MOST_MEMORY_RATE) }
    }
}

impl DeviceSpeed {
    /// A device. If it is the host's own processor, it has `threads` cores.
    pub fn prior(info: &Info, threads: usize) -> Self {
        let host = HostSpeed::prior(true, threads);
        let (fp64, fp32, memory_rate, link_rate) = match (info.class, gpus::find(&info.name, &info.architecture)) {
            (Class::Cpu, _) => {
                (host.flops[Elem::D as usize], host.flops[Elem::S as usize], host.memory_rate, COPYING.rate)
            }
            (_, Some(gpu)) => {
                (gpu.fp64_tflops * 1e12, gpu.fp32_tflops * 1e12, gpu.memory_gbs * 1e9, gpu.link_gbs * 1e9)
            }
            (class, None) => {
                let (lanes, usual_ratio) = match info.vendor {
                    Vendor::Nvidia => (128, 64),
                    Vendor::Amd => (64, 16),
                    Vendor::Intel | Vendor::Other => (8, 16),
                };
                let stated = (2 * lanes * info.compute_units * info.clock_mhz) as f64 * 1e6;
                let (usual, memory_rate) = if class == Class::Discrete { (10e12, 400e9) } else { (1e12, 50e9) };
                let fp32 = if stated > 0.0 { stated } else { usual };
                let ratio = if info.fp32_per_fp64 > 0 { info.fp32_per_fp64 } else { usual_ratio };
                (fp32 / ratio as f64, fp32, memory_rate, 12.5e9)
            }
        };
        let (efficiency, start_seconds) = match (info.backend, info.class) {
            (Backend::Opencl, Class::Cpu) => (0.08, 3.0),
            (Backend::Opencl, _) => (0.4, 3.0),
            (_, Class::Cpu) => (0.9, 0.4),
            (Backend::Rocm, _) => (0.7, 3.0),
            // 0.42 s once its libraries are in the page cache, and 0.06 s to pin the staging.
            (Backend::Cuda, _) => (0.85, 0.5),
            (Backend::Oneapi | Backend::Auto | Backend::Cpu, _) => (0.85, 1.0),
        };
        let mut flops = by_precision(efficiency * fp64, efficiency * fp32);
        Elem::ALL.into_iter().filter(|elem| !info.elems.contains(elem)).for_each(|elem| flops[elem as usize] = 0.0);
        let (call_seconds, step_seconds) = match info.class {
            Class::Cpu => (CPU_CALL_SECONDS, CPU_STEP_SECONDS),
            Class::Discrete | Class::Integrated => (CALL_SECONDS, STEP_SECONDS),
        };
        let registering = info.registers.then_some(REGISTERING);
        Self { flops, memory_rate, link_rate, copy: COPYING, registering, call_seconds, step_seconds, start_seconds }
    }
}
