//! The GPUs that Linux shows. This reads a few small files, and loads nothing.

use super::emulation::NoEmulation;
use super::info::{Class, Info, Vendor};
use crate::config::{Backend, Settings};
use crate::sys::{self, is_named};
use std::path::Path;

/// The architectures of AMD's GPUs that share a package and memory with a desktop or laptop CPU.
const AMD_INTEGRATED: [&str; 14] = [
    "gfx801", "gfx810", "gfx902", "gfx909", "gfx90c", "gfx1033", "gfx1035", "gfx1036", "gfx1037", "gfx1103", "gfx1150",
    "gfx1151", "gfx1152", "gfx1153",
];
/// Intel's integrated GPU always has this PCI address.
const INTEL_INTEGRATED_SLOT: &str = "0000:00:02.0";
/// The cure for a GPU whose device file may not be opened.
pub(super) const JOIN_RENDER_GROUP: &str = "join its group (sudo usermod -aG render $USER) and log in again";
/// Far more than any of the files that are read here.
const LARGEST_FILE_BYTES: u64 = 64 << 10;

fn text(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&sys::read_limited(path.as_ref(), LARGEST_FILE_BYTES).unwrap_or_default()).into_owned()
}

/// The rest of the line that begins with `key`.
fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(key)).map(str::trim)
}

/// The GPUs whose kernel driver is loaded, each with the best back end that its driver allows.
pub fn installed(root: &Path) -> Vec<Info> {
    let mut gpus = [nvidia(root), amd(root), behind_wsl(root)].concat();
    let drivers: Vec<_> = gpus.iter().map(|gpu| gpu.vendor).collect();
    gpus.extend(render_nodes(root).into_iter().filter(|gpu| !drivers.contains(&gpu.vendor)));
    gpus
}

/// The major version of NVIDIA's kernel driver, which its first line has as in `580.65.06`.
fn nvidia_driver(root: &Path) -> Option<usize> {
    let version = text(root.join("proc/driver/nvidia/version"));
    version.lines().next()?.split_whitespace().find_map(|word| word.split_once('.')?.0.parse().ok())
}

fn nvidia(root: &Path) -> Vec<Info> {
    let by_driver = nvidia_driver(root).map_or(Ok(()), NoEmulation::check_driver);
    let gpu = |class| {
        let sketch = Info::sketch(Backend::Cuda, Vendor::Nvidia, class);
        Info { emulation: by_driver.and(sketch.emulation), ..sketch }
    };
    let named = sys::list(root.join("proc/driver/nvidia/gpus")).into_iter().map(|folder| {
        let name = field(&text(folder.join("information")), "Model:").unwrap_or("").into();
        Info { name, ..gpu(Class::Discrete) }
    });
    let mut gpus: Vec<_> = named.collect();
    // Some containers show only the device files; WSL and Jetson have their own.
    let any = |paths: &[&str]| paths.iter().any(|path| root.join(path).exists());
    if gpus.is_empty() && any(&["dev/nvgpu", "dev/nvhost-ctrl-gpu"]) {
        gpus.push(gpu(Class::Integrated));
    } else if gpus.is_empty() && any(&["dev/nvidiactl", "usr/lib/wsl/lib/libcuda.so.1"]) {
        gpus.push(gpu(Class::Discrete));
    }
    gpus
}

fn amd(root: &Path) -> Vec<Info> {
    let mut nodes = sys::list(root.join("sys/class/kfd/kfd/topology/nodes"));
    nodes.sort_by_key(|node| node.as_os_str().len());
    let gpu = |node: std::path::PathBuf| {
        let properties = text(node.join("properties"));
        let number = |key| field(&properties, key).and_then(|value| value.parse::<usize>().ok()).unwrap_or(0);
        let version = Some(number("gfx_target_version ")).filter(|&version| version != 0)?;
        // 90010 is gfx90a: the major version in decimal, then the minor and the stepping in hexadecimal.
        let architecture = format!("gfx{}{:x}{:x}", version / 10000, version / 100 % 100, version % 100);
        let class = if is_amd_integrated(&architecture) { Class::Integrated } else { Class::Discrete };
        let compute_units = number("simd_count ") / number("simd_per_cu ").max(1);
        let clock_mhz = number("max_engine_clk_fcompute ");
        Some(Info { architecture, compute_units, clock_mhz, ..Info::sketch(Backend::Rocm, Vendor::Amd, class) })
    };
    nodes.into_iter().filter_map(gpu).collect()
}

/// Whether GPUs of this architecture are known to be part of a desktop or laptop CPU.
pub(super) fn is_amd_integrated(architecture: &str) -> bool {
    AMD_INTEGRATED.contains(&architecture)
}

/// WSL 2 shows every vendor's GPU as `/dev/dxg`, so only an installed runtime tells whose it is.
fn behind_wsl(root: &Path) -> Vec<Info> {
    if !root.join("dev/dxg").exists() {
        return Vec::new();
    }
    let has_rocm = sys::list(root.join("opt")).iter().any(|folder| is_named(folder, "rocm"));
    let has_level_zero = root.join("usr/lib/x86_64-linux-gnu/libze_intel_gpu.so.1").exists();
    let amd = has_rocm.then(|| Info::sketch(Backend::Rocm, Vendor::Amd, Class::Discrete));
    let intel = has_level_zero.then(|| Info::sketch(Backend::Oneapi, Vendor::Intel, Class::Discrete));
    amd.into_iter().chain(intel).collect()
}

fn render_nodes(root: &Path) -> Vec<Info> {
    let gpu = |node: &std::path::PathBuf| {
        let id = u32::from_str_radix(text(node.join("device/vendor")).trim().trim_start_matches("0x"), 16).ok();
        let in_package = field(&text(node.join("device/uevent")), "PCI_SLOT_NAME=") == Some(INTEL_INTEGRATED_SLOT);
        Some(match id.map(Vendor::from_pci) {
            Some(Vendor::Intel) => Info::sketch(
                Backend::Oneapi,
                Vendor::Intel,
                if in_package { Class::Integrated } else { Class::Discrete },
            ),
            // A virtual machine's or a service processor's display.
            Some(Vendor::Other) => return None,
            Some(vendor @ (Vendor::Nvidia | Vendor::Amd)) => Info::sketch(Backend::Opencl, vendor, Class::Discrete),
            // Not on PCI: the GPU of a system on a chip.
            None => Info::sketch(Backend::Opencl, Vendor::Other, Class::Integrated),
        })
    };
    sys::list(root.join("sys/class/drm")).iter().filter(|node| is_named(node, "renderD")).filter_map(gpu).collect()
}

/// The variables that choose among a vendor's GPUs, in the order that they apply.
pub fn visibility_variables(vendor: Vendor, settings: &Settings) -> Vec<(&'static str, &str)> {
    let names: &[&[&'static str]] = match vendor {
        Vendor::Nvidia => &[&["CUDA_VISIBLE_DEVICES"]],
        Vendor::Amd => {
            &[&["ROCR_VISIBLE_DEVICES"], &["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"]]
        }
        Vendor::Intel => &[&["ZE_AFFINITY_MASK"]],
        Vendor::Other => &[],
    };
    let set = |name: &&'static str| Some((*name, settings.vendor_variable(name)?));
    // To Intel an empty mask hides nothing.
    names
        .iter()
        .filter_map(|alternatives| alternatives.iter().find_map(set))
        .filter(|(_, value)| vendor != Vendor::Intel || !value.is_empty())
        .collect()
}

/// The installed GPUs that the vendors' variables leave visible, the most wanted first.
pub fn visible(settings: &Settings) -> Vec<Info> {
    let all = installed(&settings.sysroot);
    let mut visible = Vec::new();
    for vendor in [Vendor::Nvidia, Vendor::Amd, Vendor::Intel, Vendor::Other] {
        let mut gpus: Vec<_> = all.iter().filter(|gpu| gpu.vendor == vendor).cloned().collect();
        for (_, list) in visibility_variables(vendor, settings) {
            // A list ends at its first bad entry. Only the vendor can tell which GPU a UUID is, or,
            // in a container that shows few files, how many there are.
            let index = |entry: &str| match entry.trim().split('.').next()? {
                uuid if uuid.starts_with("GPU-") || uuid.starts_with("MIG-") => Some(0),
                number => number.parse::<usize>().ok(),
            };
            gpus = list.split(',').map_while(|entry| gpus.get(index(entry)?).or(gpus.first()).cloned()).collect();
        }
        visible.extend(gpus);
    }
    visible.sort_by_key(|gpu| gpu.class);
    visible
}
