//! The GPUs whose speed is known. A new GPU is one row.

use crate::config::Backend;
use crate::device::Vendor::{Amd, Intel, Nvidia};
use crate::device::{Class, Info, Vendor};

/// Published peaks at full precision, matrix units included. They are only priors.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gpu {
    /// A driver's name for the card holds every one of these words.
    pub name: &'static str,
    /// Who makes it.
    pub vendor: Vendor,
    /// Double precision; 0 if the card has none.
    pub fp64_tflops: f64,
    /// Single precision.
    pub fp32_tflops: f64,
    /// Its own memory.
    pub memory_gbs: f64,
    /// The link to the host, one way, as pinned copies reach it.
    pub link_gbs: f64,
    /// The smallest memory that it is sold with.
    pub memory_gib: usize,
    /// What to go by when the driver gives no name.
    pub architecture: &'static str,
}

// Values of `link_gbs`.
const PCIE3: f64 = 12.5;
const PCIE4: f64 = 25.0;
const PCIE5: f64 = 52.0;
const NVLINK_C2C: f64 = 350.0;

/// The memory of a card that is named but not in the table.
const UNKNOWN_MEMORY_GIB: usize = 16;

const fn gpu(
    vendor: Vendor,
    name: &'static str,
    fp64_tflops: f64,
    fp32_tflops: f64,
    memory_gbs: f64,
    memory_gib: usize,
    link_gbs: f64,
) -> Gpu {
    Gpu { name, vendor, fp64_tflops, fp32_tflops, memory_gbs, link_gbs, memory_gib, architecture: "" }
}

impl Gpu {
    const fn of_architecture(self, architecture: &'static str) -> Self {
        Self { architecture, ..self }
    }
}

/// The table: vendor, name, FP64 and FP32 in TFLOPS, memory in GB/s and in GiB, and link.
pub const GPUS: &[Gpu] = &[
    gpu(Nvidia, "B200", 37.5, 75.0, 7700.0, 180, PCIE5),
    // One of the module's two GPUs.
    gpu(Nvidia, "GB200", 40.0, 80.0, 8000.0, 184, NVLINK_C2C),
    gpu(Nvidia, "H100", 66.9, 66.9, 3352.0, 80, PCIE5),
    gpu(Nvidia, "H100 PCIe", 51.0, 51.2, 2039.0, 80, PCIE5),
    gpu(Nvidia, "H100 NVL", 60.0, 60.3, 3940.0, 94, PCIE5),
    gpu(Nvidia, "H200", 66.9, 66.9, 4800.0, 140, PCIE5),
    gpu(Nvidia, "H200 NVL", 60.0, 60.0, 4800.0, 140, PCIE5),
    gpu(Nvidia, "GH200", 67.0, 67.0, 4000.0, 96, NVLINK_C2C),
    gpu(Nvidia, "A100", 19.5, 19.5, 2039.0, 40, PCIE4),
    gpu(Nvidia, "A100 PCIe", 19.5, 19.5, 1935.0, 40, PCIE4),
    gpu(Nvidia, "V100", 7.8, 15.7, 900.0, 16, PCIE3),
    gpu(Nvidia, "V100 PCIe", 7.07, 14.1, 900.0, 16, PCIE3),
    gpu(Nvidia, "L40S", 1.43, 91.6, 864.0, 48, PCIE4),
    gpu(Nvidia, "L4", 0.47, 30.3, 300.0, 24, PCIE4),
    gpu(Nvidia, "A10", 0.49, 31.2, 600.0, 24, PCIE4),
    gpu(Nvidia, "A10G", 0.49, 31.2, 600.0, 24, PCIE4),
    gpu(Nvidia, "T4", 0.25, 8.1, 320.0, 16, PCIE3),
    // The server edition. The workstation's is up to an eighth faster.
    gpu(Nvidia, "RTX PRO 6000", 1.88, 120.0, 1597.0, 96, PCIE5),
    gpu(Nvidia, "A6000", 0.6, 38.7, 768.0, 48, PCIE4),
    gpu(Nvidia, "RTX 4090", 1.29, 82.6, 1008.0, 24, PCIE4),
    gpu(Nvidia, "RTX 4080", 0.76, 48.7, 716.8, 16, PCIE4),
    gpu(Nvidia, "RTX 3090", 0.56, 35.6, 936.2, 24, PCIE4),
    gpu(Nvidia, "RTX 3080", 0.47, 29.8, 760.3, 10, PCIE4),
    gpu(Amd, "MI100", 11.5, 46.1, 1230.0, 32, PCIE4).of_architecture("gfx908"),
    gpu(Amd, "MI210", 45.3, 45.3, 1640.0, 64, PCIE4).of_architecture("gfx90a"),
    gpu(Amd, "MI250X", 47.9, 47.9, 1640.0, 64, PCIE4),
    gpu(Amd, "MI300A", 122.6, 122.6, 5300.0, 128, PCIE5),
    gpu(Amd, "MI300X", 163.4, 163.4, 5300.0, 192, PCIE5).of_architecture("gfx942"),
    gpu(Amd, "MI325X", 163.4, 163.4, 6000.0, 256, PCIE5),
    gpu(Amd, "MI350X", 72.1, 144.2, 8000.0, 288, PCIE5).of_architecture("gfx950"),
    gpu(Amd, "MI355X", 78.6, 157.3, 8000.0, 288, PCIE5),
    gpu(Intel, "Max 1100", 22.2, 22.2, 1230.0, 48, PCIE5),
    // One of its two tiles, which is what a program sees as a device.
    gpu(Intel, "Max 1550", 26.2, 26.2, 1640.0, 64, PCIE5),
    gpu(Intel, "Arc A770", 0.0, 19.7, 512.0, 8, PCIE4),
    gpu(Intel, "Arc B580", 0.85, 13.7, 456.0, 12, PCIE3),
];

/// Words that make a card something other than its namesake.
const VARIANTS: [&str; 7] = ["LAPTOP", "MOBILE", "TI", "SUPER", "D", "Q", "MIG"];

fn words(name: &str) -> Vec<String> {
    let name = name.to_ascii_uppercase().replace("RTX", "RTX ");
    name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).map(String::from).collect()
}

/// The row for a card. A wrong card is worse than an unknown one, so only whole words match.
pub fn find(name: &str, architecture: &str) -> Option<&'static Gpu> {
    let given = words(name);
    if given.iter().any(|word| VARIANTS.contains(&word.as_str())) {
        return None;
    }
    let named = GPUS.iter().filter(|gpu| words(gpu.name).iter().all(|word| given.contains(word)));
    let by_architecture = |text: &str| {
        GPUS.iter().find(|gpu| !gpu.architecture.is_empty() && text.split(':').next() == Some(gpu.architecture))
    };
    named
        .max_by_key(|gpu| words(gpu.name).len())
        .or_else(|| by_architecture(architecture))
        .or_else(|| by_architecture(name.trim()))
}

/// A card that is not in this machine, as its vendor's library would describe it.
pub fn described(name: &str) -> Info {
    let (vendor, memory_gib) =
        find(name, "").map_or((Vendor::Nvidia, UNKNOWN_MEMORY_GIB), |gpu| (gpu.vendor, gpu.memory_gib));
    let backend = match vendor {
        Vendor::Amd => Backend::Rocm,
        Vendor::Intel => Backend::Oneapi,
        Vendor::Nvidia | Vendor::Other => Backend::Cuda,
    };
    Info { name: name.into(), memory_bytes: memory_gib << 30, ..Info::sketch(backend, vendor, Class::Discrete) }
}
