//! What `offblas tune` measured, as it is stored.

use super::{ByElem, DeviceSpeed, HostSpeed};
use crate::call::Elem;
use crate::config::{Backend, Settings};
use crate::device::{Info, detect};
use crate::sys;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The version that this release writes, and the newest that it reads.
pub const FORMAT: u64 = 1;
const LARGEST_BYTES: u64 = 64 << 10;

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

/// Rates by a type's prefix.
pub type Gflops = BTreeMap<String, f64>;

/// A measured CPU BLAS.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "as in `HostSpeed`")]
pub struct HostProfile {
    pub blas: String,
    pub tuned: bool,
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
    pub link_gbs: f64,
    pub copy_gbs: f64,
    pub call_seconds: f64,
    pub start_seconds: f64,
}

/// The processor and the kinds of GPU in this machine.
pub fn hardware(settings: &Settings) -> String {
    use std::io::BufRead;
    let cpuinfo = std::fs::File::open("/proc/cpuinfo").map(std::io::BufReader::new);
    let mut lines = cpuinfo.into_iter().flat_map(|file| file.lines().map_while(Result::ok).take(32));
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
    /// Reads a profile of any version up to ours.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let profile: Self = crate::report::parse_versioned(bytes, FORMAT)?;
        let device = profile.device.iter();
        let rates = device.flat_map(|device| {
            device.gflops.values().chain([
                &device.link_gbs,
                &device.copy_gbs,
                &device.call_seconds,
                &device.start_seconds,
            ])
        });
        let sane = rates.chain(profile.host.gflops.values()).all(|rate| (1e-9..1e9).contains(rate))
            && profile.host.threads > 0;
        if sane { Ok(profile) } else { Err("it is corrupt: a rate or a time is not a positive number".into()) }
    }

    /// The stored profile, if there is one and it is of this machine. The file is never changed.
    pub fn load(settings: &Settings) -> Result<Option<Self>, String> {
        let Some(path) = settings.profile.as_ref().filter(|path| path.exists()) else { return Ok(None) };
        let profile = sys::read_limited(path, LARGEST_BYTES)
            .map_err(|error| error.to_string())
            .and_then(|bytes| Self::parse(&bytes));
        let profile = profile.and_then(|profile| match hardware(settings) {
            here if here == profile.hardware => Ok(Some(profile)),
            here => Err(format!("it is from other hardware ({}), and this is {here}", profile.hardware)),
        });
        profile.map_err(|cause| {
            format!("ignoring the profile {}: {cause}. \"offblas tune\" writes a new one.", path.display())
        })
    }
}

/// The speed of a CPU BLAS: the prior, or what was measured of its like, scaled to its threads.
pub fn host_speed(profile: Option<&Profile>, (tuned, threads): (bool, usize)) -> HostSpeed {
    let mut speed = HostSpeed::prior(tuned, threads);
    if let Some(host) = profile.map(|profile| &profile.host).filter(|host| host.tuned == tuned) {
        let (now, then) = (speed.flops, HostSpeed::prior(tuned, host.threads).flops);
        apply(&host.gflops, &mut speed.flops, |elem| now[elem as usize] / then[elem as usize]);
    }
    speed
}

/// The speed of a device: the prior, or what was measured of it.
pub fn device_speed(profile: Option<&Profile>, info: &Info, threads: usize) -> DeviceSpeed {
    let mut speed = DeviceSpeed::prior(info, threads);
    let same =
        |device: &&DeviceProfile| device.backend == info.backend && (info.name.is_empty() || info.name == device.name);
    if let Some(device) = profile.and_then(|profile| profile.device.as_ref()).filter(same) {
        apply(&device.gflops, &mut speed.flops, |_| 1.0);
        let DeviceProfile { call_seconds, start_seconds, .. } = *device;
        speed = DeviceSpeed {
            link_rate: device.link_gbs * 1e9,
            copy_rate: device.copy_gbs * 1e9,
            call_seconds,
            start_seconds,
            ..speed
        };
    }
    speed
}
