//! What a device is.

use super::emulation::NoEmulation;
use crate::config::{Backend, Emulate, Settings};
use crate::routine::Elem;
use serde::{Deserialize, Serialize};

/// Where a device's memory is. The better sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    /// A card with memory of its own.
    Discrete,
    /// A GPU that shares the host's memory.
    Integrated,
    /// The host's own cores, behind OpenCL or SYCL.
    Cpu,
}

/// Who made a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "the names are the documentation")]
pub enum Vendor {
    Nvidia,
    Amd,
    Intel,
    Other,
}

impl Vendor {
    /// The owner of a PCI vendor ID.
    pub(super) fn from_pci(id: u32) -> Self {
        match id {
            0x10de => Self::Nvidia,
            0x1002 => Self::Amd,
            0x8086 => Self::Intel,
            _ => Self::Other,
        }
    }
}

/// What a device is and can do. A number that the driver does not give is 0.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Info {
    /// How it is reached.
    pub backend: Backend,
    /// As the driver gives it. ROCm's may be empty.
    pub name: String,
    /// Such as `gfx942`, or empty.
    pub architecture: String,
    /// Who made it.
    pub vendor: Vendor,
    /// Where its memory is.
    pub class: Class,
    /// The types that it has. Every standard type comes with all of level 3.
    pub elems: Vec<Elem>,
    /// Whether single precision takes subnormal numbers for zero.
    pub flushes_subnormals: bool,
    /// Which doubles it may emulate, as far as is known. The last word is [`Device::emulation`](super::Device::emulation)'s.
    pub emulation: Result<Emulate, NoEmulation>,
    /// Whether a long kernel could freeze a desktop, or have a watchdog reset the GPU.
    pub may_drive_display: bool,
    /// Whether its kernels read ordinary host memory at full speed: see [`Device::borrow`](super::Device::borrow).
    pub reads_in_place: bool,
    /// Whether it can copy straight from and to ordinary host memory:
    /// see [`Device::register`](super::Device::register).
    pub registers: bool,
    /// Whether it admits only one process at a time.
    pub is_exclusive: bool,
    /// The host's NUMA node that it is nearest to.
    pub numa_node: Option<usize>,
    /// All of its memory.
    pub memory_bytes: usize,
    /// The most that one buffer may hold.
    pub largest_buffer_bytes: usize,
    /// Multiprocessors, compute units or cores.
    pub compute_units: usize,
    /// Their clock.
    pub clock_mhz: usize,
    /// How many times faster single precision is than double.
    pub fp32_per_fp64: usize,
}

impl Info {
    /// A device of which only this much is known yet.
    pub fn sketch(backend: Backend, vendor: Vendor, class: Class) -> Self {
        Self {
            backend,
            name: String::new(),
            architecture: String::new(),
            vendor,
            class,
            elems: Elem::ALL.into(),
            flushes_subnormals: false,
            emulation: if backend == Backend::Cuda { Ok(Emulate::WhereFaster) } else { Err(NoEmulation::Backend) },
            may_drive_display: false,
            reads_in_place: false,
            registers: backend == Backend::Cuda,
            is_exclusive: false,
            numa_node: None,
            memory_bytes: 0,
            largest_buffer_bytes: usize::MAX,
            compute_units: 0,
            clock_mhz: 0,
            fp32_per_fp64: 0,
        }
    }

    /// The same as a program with these settings can use it. From a device process it cannot reach the program's
    /// memory.
    pub fn under(self, settings: &Settings) -> Self {
        Self {
            emulation: self.emulation.map(|_| settings.emulate),
            reads_in_place: self.reads_in_place && !settings.isolate,
            registers: self.registers && !settings.isolate,
            ..self
        }
    }

    /// A name for messages.
    pub fn label(&self) -> &str {
        [self.name.as_str(), &self.architecture].into_iter().find(|name| !name.is_empty()).unwrap_or("unnamed device")
    }
}
