//! What `offblas tune` measured, as it is stored.

use super::speed::{CopySpeed, DeviceSpeed, HostKind, HostSpeed};
use crate::config::{Backend, Settings};
use crate::device::{Info, detect};
use crate::op::Call;
use crate::routine::{ByElem, Elem, Kind, Routine};
use crate::sys::{self, simd::Simd};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroUsize};
use std::path::Path;

/// The version that this release writes, and the newest that it reads.
pub const FORMAT: u64 = 1;
/// The smallest call takes two uploads, a kernel and a download, and about as long as two more to hand over.
const STEPS_IN_A_CALL: f64 = 4.0;
const HANDOVER_STEPS: f64 = 2.0;
/// A longer file is not a profile.
const LARGEST_BYTES: u64 = 64 << 10;
/// So many machines fit in that, with room to spare.
const MOST_MACHINES: usize = 48;
/// Every stored rate and time lies in here, so that no price overflows or divides by zero.
const SANE: std::ops::Range<f64> = 1e-9..1e9;
/// The first processor's name is within so many lines of `/proc/cpuinfo`, which is slow to read whole.
const CPUINFO_LINES: usize = 32;

/// The measurements of one machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// [`FORMAT`].
    pub format: u64,
    /// What [`hardware`] said.
    pub hardware: String,
    /// The CPU BLAS.
    pub host: HostProfile,
    /// The device, if there was one.
    pub device: Option<DeviceProfile>,
}

/// What a profile's file holds. Machines that share a home folder share the file.
#[derive(Serialize, Deserialize)]
struct Stored {
    /// That of the machine that was tuned last.
    #[serde(flatten)]
    newest: Profile,
    /// Those of other hardware, the newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    others: Vec<Profile>,
}

/// Rates by a type's prefix.
pub type Gflops = BTreeMap<String, f64>;

/// A measured CPU BLAS.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "as in `HostSpeed`")]
pub struct HostProfile {
    pub blas: String,
    pub tuned: bool,
    /// Without this, the rates are taken to be those of whichever instructions a program's BLAS uses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub simd: Option<Simd>,
    pub threads: usize,
    pub gflops: Gflops,
}

/// A measured device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "as in `DeviceSpeed`")]
pub struct DeviceProfile {
    pub backend: Backend,
    pub name: String,
    pub gflops: Gflops,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub emulated: Vec<EmulatedRate>,
    pub link_gbs: f64,
    pub copy_gbs: f64,
    /// The threads that `copy_gbs` was measured on, if they were not the CPU BLAS's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copy_threads: Option<NonZeroUsize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cached_copy_gbs: Option<f64>,
    /// The whole of the smallest call.
    pub call_seconds: f64,
    pub start_seconds: f64,
}

/// The measured rate of one square emulated product.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub struct EmulatedRate {
    /// Its type's prefix.
    #[serde(rename = "type")]
    pub prefix: String,
    pub order: NonZeroU16,
    pub gflops: f64,
}

/// The processor and the kinds of GPU in this machine.
pub fn hardware(settings: &Settings) -> String {
    use std::io::BufRead;
    let cpuinfo = std::fs::File::open("/proc/cpuinfo").map(std::io::BufReader::new);
    let mut lines = cpuinfo.into_iter().flat_map(|file| file.lines().map_while(Result::ok).take(CPUINFO_LINES));
    let cpu = lines.find_map(|line| {
        line.split_once(':')
            .filter(|(key, _)| ["model name", "CPU part"].contains(&key.trim()))
            .map(|(_, name)| name.trim().to_owned())
    });
    let gpus = detect::installed(&settings.sysroot).into_iter().map(|gpu| format!("{:?} {}", gpu.vendor, gpu.label()));
    let mut parts: Vec<_> = cpu.into_iter().chain(gpus).collect();
    parts.dedup();
    parts.join("; ")
}

fn apply(measured: &Gflops, flops: &mut ByElem, scale: impl Fn(Elem) -> f64) {
    for elem in Elem::ALL {
        if let Some(gflops) = measured.get(elem.prefix()) {
            flops[elem as usize] = gflops * 1e9 * scale(elem);
        }
    }
}

impl Profile {
    /// Reads a file of any version up to ours, and gives its profiles, the newest first.
    pub fn parse(bytes: &[u8]) -> Result<Vec<Self>, String> {
        let Stored { newest, others } = crate::report::parse_versioned(bytes, FORMAT)?;
        let all: Vec<_> = [newest].into_iter().chain(others).collect();
        if all.iter().all(Self::is_sane) {
            Ok(all)
        } else {
            Err("it is corrupt: a rate or a time is not a positive number".into())
        }
    }

    fn is_sane(&self) -> bool {
        let rates = self.device.iter().flat_map(|device| {
            device
                .gflops
                .values()
                .chain([&device.link_gbs, &device.copy_gbs, &device.call_seconds, &device.start_seconds])
                .chain(&device.cached_copy_gbs)
                .chain(device.emulated.iter().map(|rate| &rate.gflops))
        });
        rates.chain(self.host.gflops.values()).all(|rate| SANE.contains(rate)) && self.host.threads > 0
    }

    fn read(path: &Path) -> Result<Vec<Self>, String> {
        Self::parse(&sys::read_limited(path, LARGEST_BYTES).map_err(|error| error.to_string())?)
    }

    /// This machine's stored profile, if there is one. The file is never changed.
    pub fn load(settings: &Settings) -> Result<Option<Self>, String> {
        let Some(path) = settings.profile.as_ref().filter(|path| path.exists()) else { return Ok(None) };
        let profile = Self::read(path).and_then(|all| {
            let here = hardware(settings);
            let own = all.iter().find(|profile| profile.hardware == here).cloned();
            own.ok_or_else(|| format!("it is from other hardware ({}), and this is {here}", all[0].hardware))
        });
        profile.map(Some).map_err(|cause| {
            format!("ignoring the profile {}: {cause}. \"offblas tune\" writes a new one.", path.display())
        })
    }

    /// The text of the file at `path` with this profile added. It keeps other machines' measurements, and this one's
    /// of a device that was hidden or left out this time.
    pub fn added_to(&self, path: &Path) -> String {
        let stored = Self::read(path).unwrap_or_default().into_iter();
        let (own, mut others): (Vec<_>, Vec<_>) = stored.partition(|profile| profile.hardware == self.hardware);
        others.truncate(MOST_MACHINES - 1);
        // Without `copy_threads`, a device's copies go by the threads of the host that it was stored with.
        let earlier_device = own.into_iter().find_map(|Self { host, device, .. }| {
            device.map(|device| DeviceProfile {
                copy_threads: device.copy_threads.or(NonZeroUsize::new(host.threads)),
                ..device
            })
        });
        let newest = Self { device: self.device.clone().or(earlier_device), ..self.clone() };
        serde_json::to_string_pretty(&Stored { newest, others }).expect("its keys are strings") + "\n"
    }
}

/// The speed of a CPU BLAS: the prior, or what was measured of its like, scaled to its threads and instructions.
pub fn host_speed(profile: Option<&Profile>, HostKind { simd, threads }: HostKind) -> HostSpeed {
    let mut speed = HostSpeed::prior(simd, threads);
    if let Some(host) = profile.map(|profile| &profile.host).filter(|host| host.tuned == (simd != Simd::None)) {
        let (now, then) = (speed.flops, HostSpeed::prior(host.simd.unwrap_or(simd), host.threads).flops);
        apply(&host.gflops, &mut speed.flops, |elem| now[elem as usize] / then[elem as usize]);
    }
    speed
}

/// The speed of a device: what was measured of it, or else the prior, with the rate at which one
/// core was seen to copy.
pub fn device_speed(
    profile: Option<&Profile>,
    info: &Info,
    threads: usize,
    core_copy_rate: Option<f64>,
) -> DeviceSpeed {
    let mut speed = DeviceSpeed::prior(info, threads);
    let same =
        |device: &DeviceProfile| device.backend == info.backend && (info.name.is_empty() || info.name == device.name);
    let Some(Profile { host, device: Some(device), .. }) =
        profile.filter(|profile| profile.device.as_ref().is_some_and(same))
    else {
        return DeviceSpeed { copy: core_copy_rate.map_or(speed.copy, CopySpeed::after_trial), ..speed };
    };
    apply(&device.gflops, &mut speed.flops, |_| 1.0);
    for EmulatedRate { prefix, order, gflops } in &device.emulated {
        if let Some(elem) = Elem::ALL.into_iter().find(|elem| elem.prefix() == prefix) {
            let order = order.get().into();
            speed.emulated.calibrate(&Call::shaped(Routine::new(elem, Kind::Gemm), order, order, order), gflops * 1e9);
        }
    }
    let step_seconds = speed.step_seconds.min(device.call_seconds / (STEPS_IN_A_CALL + HANDOVER_STEPS));
    DeviceSpeed {
        link_rate: device.link_gbs * 1e9,
        copy: CopySpeed {
            copy_threads: device.copy_threads.map_or(host.threads, Into::into),
            rate: device.copy_gbs * 1e9,
            cached_rate: device.cached_copy_gbs.unwrap_or(device.copy_gbs) * 1e9,
            least_rate: 0.0,
        },
        call_seconds: device.call_seconds - STEPS_IN_A_CALL * step_seconds,
        step_seconds,
        start_seconds: device.start_seconds,
        ..speed
    }
}
