//! Speeds before anything has been measured.

use super::{ByElem, DeviceSpeed, HostSpeed, gpus};
use crate::call::Elem;
use crate::config::Backend;
use crate::device::{Class, Info, Vendor};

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

/// What so many threads copy in a second.
fn copy_rate(threads: usize) -> f64 {
    (8e9 * threads as f64).min(64e9)
}

impl HostSpeed {
    /// A BLAS on `threads` threads of this processor; if it is not `tuned`, the reference's plain loops.
    pub fn prior(tuned: bool, threads: usize) -> Self {
        // Beyond a few cores, clocks drop and half the threads are often hyperthreads.
        let cores = if threads <= 4 { threads as f64 } else { 4.0 + 0.6 * (threads - 4) as f64 };
        let flops =
            if tuned { by_precision(cores * core_flops(), 2.0 * cores * core_flops()) } else { by_precision(3e9, 3e9) };
        Self { flops, memory_rate: 1.5 * copy_rate(threads) }
    }
}

impl DeviceSpeed {
    /// A device, fed by `threads` threads of the host.
    pub fn prior(info: &Info, threads: usize) -> Self {
        let host = HostSpeed::prior(true, threads);
        let (fp64, fp32, memory_rate, link_rate) = match (info.class, gpus::find(&info.name, &info.architecture)) {
            (Class::Cpu, _) => {
                (host.flops[Elem::D as usize], host.flops[Elem::S as usize], host.memory_rate, copy_rate(1))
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
            _ => (0.85, 1.0),
        };
        let mut flops = by_precision(efficiency * fp64, efficiency * fp32);
        Elem::ALL.into_iter().filter(|elem| !info.elems.contains(elem)).for_each(|elem| flops[elem as usize] = 0.0);
        let (call_seconds, step_seconds) = if info.class == Class::Cpu { (100e-6, 30e-6) } else { (60e-6, 6e-6) };
        Self { flops, memory_rate, link_rate, copy_rate: copy_rate(threads), call_seconds, step_seconds, start_seconds }
    }
}
