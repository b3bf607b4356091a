//! Finding the driver and cuBLAS, and listing NVIDIA's GPUs.

use super::api::{self, Context, Contexts, Extras};
use super::dialect::Cuda;
use super::direct::{Direct, Registry};
use super::emulation::BlasEmulation;
use crate::config::{Backend, Emulate, Settings};
use crate::device::locate::{self, Search};
use crate::device::streams::{Dialect, NO_DEVICE, Ordinal, Runtime, Streams};
use crate::device::table::Symbols;
use crate::device::{Candidate, Class, Device, Info, NoEmulation, Unusable, Vendor};
use crate::routine::Elem;
use crate::sys::dl::Library;
use libc::c_int;
use std::path::PathBuf;

/// Newest first. A card too old for one may still have kernels in the next.
const SONAMES: [&str; 3] = ["libcublas.so.13", "libcublas.so.12", "libcublas.so.11"];
/// The CUDA release of the first of those.
const NEWEST_RELEASE: c_int = 13;

/// The default mode keeps full precision, and uses the tensor cores for doubles. Only a variable can
/// lower it, and a device process inherits none. In the program the pedantic mode overrules those, but costs an H200's
/// dgemm a quarter of its speed.
fn lowered_types(settings: &Settings) -> Vec<Elem> {
    let lowered_by = |name: &str| -> &[Elem] {
        match name {
            "NVIDIA_TF32_OVERRIDE" | "CUBLAS_EMULATE_SINGLE_PRECISION" => &[Elem::S, Elem::C],
            "CUBLAS_EMULATE_DOUBLE_PRECISION" => &[Elem::D, Elem::Z],
            newer if newer.starts_with("CUBLAS_EMULATE_") => &Elem::ALL,
            _ => &[],
        }
    };
    settings.vendor.iter().filter(|(_, value)| *value != "0").flat_map(|(name, _)| lowered_by(name)).copied().collect()
}

/// Whether a variable may overrule what we set a handle's emulation to. NVIDIA does not say which counts more.
fn is_emulation_overruled(settings: &Settings) -> bool {
    let controls =
        |name: &String| ["CUBLAS_EMULATION_", "CUBLAS_FIXEDPOINT_"].iter().any(|start| name.starts_with(start));
    settings.vendor.keys().any(controls) || lowered_types(settings).contains(&Elem::D)
}

/// Toolkits, conda, and pip's `nvidia-*` wheels.
fn folders(settings: &Settings) -> Vec<PathBuf> {
    let named = ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"].into_iter().filter_map(|name| settings.vendor_variable(name));
    let toolkits = named
        .map(PathBuf::from)
        .filter(|root| root.is_absolute())
        .chain(locate::versions(&settings.sysroot.join("usr/local"), "cuda"));
    let wheels =
        locate::site_packages(settings).into_iter().flat_map(|site| locate::versions(&site.join("nvidia"), "cu"));
    let roots = toolkits.chain(locate::environments(settings)).chain(wheels).chain([settings.sysroot.join("opt/cuda")]);
    roots.map(|root| if root.join("lib64").is_dir() { root.join("lib64") } else { root.join("lib") }).collect()
}

/// The major compute capability from which a card has a type.
fn least_capability(elem: Elem) -> usize {
    match elem {
        Elem::S | Elem::D | Elem::C | Elem::Z => 0,
        Elem::I8 => 7,
        Elem::Bf16 => 8,
    }
}

/// What we use of `libcuda`.
#[derive(Clone, Copy)]
struct Driver {
    runtime: Runtime,
    contexts: Contexts,
    registry: Option<Registry>,
}

impl Driver {
    fn load(library: Library) -> Result<Self, String> {
        Ok(Self {
            runtime: Runtime::load(library, Cuda::SYMBOLS)?,
            contexts: Contexts::load(library, Symbols::PLAIN)?,
            registry: Registry::load(library, Symbols::PLAIN).ok(),
        })
    }

    /// The newest major release of CUDA that it runs.
    fn release(&self) -> c_int {
        let mut version = 0;
        // SAFETY: the output is a local.
        unsafe { (self.contexts.version)(&mut version) };
        // 12.4 is 12040.
        version / 1000
    }

    /// Whether all but cuBLAS allows a card of this major compute capability to emulate doubles.
    fn emulation(&self, capability: usize, settings: &Settings) -> Result<Emulate, NoEmulation> {
        NoEmulation::check_capability(capability)?;
        if self.release() < NEWEST_RELEASE {
            Err(NoEmulation::Driver)
        } else if is_emulation_overruled(settings) {
            Err(NoEmulation::Variable)
        } else {
            Ok(Emulate::WhereFaster)
        }
    }

    /// A cuBLAS newer than the driver cannot start, and takes long to load.
    fn usable_sonames(&self) -> &'static [&'static str] {
        let too_new = (NEWEST_RELEASE - self.release()).max(0) as usize;
        &SONAMES[too_new.min(SONAMES.len() - 1)..]
    }

    /// The way to copy without staging, if the driver and the device have one.
    fn direct(&self, device: Ordinal) -> Option<Direct> {
        let has = |attribute| self.runtime.attribute(device, attribute) != 0;
        let registry = self.registry.filter(|_| has(api::REGISTERS))?;
        Some(Direct { registry, has_read_only: has(api::REGISTERS_READ_ONLY) })
    }

    /// Linux writes -1 where a device has no node.
    fn numa_node(&self, device: Ordinal, settings: &Settings) -> Option<usize> {
        let [domain, bus, slot] =
            [api::PCI_DOMAIN, api::PCI_BUS, api::PCI_DEVICE].map(|attribute| self.runtime.attribute(device, attribute));
        let path = format!("sys/bus/pci/devices/{domain:04x}:{bus:02x}:{slot:02x}.0/numa_node");
        std::fs::read_to_string(settings.sysroot.join(path)).ok()?.trim().parse().ok()
    }

    fn describe(&self, device: Ordinal, settings: &Settings) -> Info {
        let attribute = |attribute| self.runtime.attribute(device, attribute);
        let class = if attribute(api::INTEGRATED) == 0 { Class::Discrete } else { Class::Integrated };
        let capability = attribute(api::CAPABILITY_MAJOR);
        Info {
            name: self.runtime.name(device),
            memory_bytes: self.runtime.memory_bytes(device),
            elems: Elem::ALL.into_iter().filter(|&elem| capability >= least_capability(elem)).collect(),
            emulation: self.emulation(capability, settings),
            may_drive_display: attribute(api::WATCHDOG) != 0,
            // The GH200 and its relatives. Other cards can reach host memory too, but by page faults.
            reads_in_place: attribute(api::HOST_PAGE_TABLES) != 0,
            registers: self.direct(device).is_some(),
            // The Multi-Process Service is the one process, and admits any number.
            is_exclusive: attribute(api::COMPUTE_MODE) == api::EXCLUSIVE_PROCESS && attribute(api::MPS_ENABLED) == 0,
            numa_node: self.numa_node(device, settings),
            compute_units: attribute(api::MULTIPROCESSORS),
            clock_mhz: attribute(api::CLOCK_KHZ) / 1000,
            fp32_per_fp64: attribute(api::FP32_PER_FP64),
            ..Info::sketch(Backend::Cuda, Vendor::Nvidia, class)
        }
    }

    fn open(&self, device: Ordinal, cublas: Library, pedantic: &[Elem]) -> Result<Streams<Cuda>, String> {
        let cuda = Cuda {
            contexts: self.contexts,
            extras: Extras::load(cublas, Symbols::PLAIN)?,
            device,
            context: Context::default(),
            direct: self.direct(device),
            emulation: BlasEmulation::load(cublas),
            pedantic: pedantic.to_vec(),
        };
        Streams::open(cuda, self.runtime, cublas)
    }
}

/// Why the driver lists no devices.
fn explain(status: c_int) -> Unusable {
    match status {
        NO_DEVICE => Unusable::new("the driver shows no GPU", "check CUDA_VISIBLE_DEVICES and nvidia-smi"),
        api::STUB_LIBRARY => {
            Unusable::new("libcuda.so.1 is the toolkit's stub", "take the stubs folder out of LD_LIBRARY_PATH")
        }
        api::DRIVER_MISMATCH => {
            Unusable::new("libcuda.so.1 does not match the kernel's driver", "reboot, or reinstall the driver")
        }
        status => Unusable::new(format!("the driver does not start (CUDA error {status})"), "check nvidia-smi"),
    }
}

/// Loads the driver and lists NVIDIA's GPUs. cuBLAS, which is large, waits until one is opened.
pub fn list(settings: &Settings) -> Result<Vec<Candidate>, Unusable> {
    let mut search = Search::new(&["libcuda.so.1"], [settings.sysroot.join("usr/lib/wsl/lib")]);
    let driver = search
        .find(Driver::load)
        .ok_or_else(|| Unusable::new(search.failure(), "install NVIDIA's driver, or give the container the GPU"))?;
    let devices = driver.runtime.devices().map_err(explain)?;
    let sonames = driver.usable_sonames();

    let candidate = |device| {
        let mut search = Search::new(sonames, folders(settings));
        let pedantic = lowered_types(settings);
        let open = move || {
            let cure = "install a cuBLAS that suits the card (pip install nvidia-cublas-cu12), or set CUDA_HOME";
            match search.find(|cublas| driver.open(device, cublas, &pedantic)) {
                Some(opened) => Ok(Box::new(opened) as Box<dyn Device>),
                None => Err(Unusable::new(search.failure(), cure)),
            }
        };
        Candidate { info: driver.describe(device, settings), open: Box::new(open) }
    };
    Ok(devices.into_iter().map(candidate).collect())
}
