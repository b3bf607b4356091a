//! Which back end to try first, and which of its devices to open.

use super::fault::Unusable;
use super::info::{Class, Info, Vendor};
use super::interface::{Candidate, Device, Opener};
use super::remote::{self, NotOpened, Supervisor};
use super::{backends, detect};
use crate::config::{Backend, Devices, Mode, Settings};
use std::collections::VecDeque;
use std::sync::Arc;

const CROWDED: &str = "the job's other processes have left no room on the device";

/// One try at finding a device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attempt {
    /// Where to look.
    pub backend: Backend,
    /// The worst kind of device to accept.
    pub class: Class,
    /// Whose devices to accept; `None` is anybody's.
    pub vendors: Option<Vec<Vendor>>,
}

/// What to try, in order: discrete GPUs before integrated ones, and for each kind the vendors'
/// libraries before CLBlast. A back end that was named is the only attempt, and may use a CPU device.
pub fn attempts(settings: &Settings) -> Vec<Attempt> {
    match settings.backend {
        Backend::Cpu => return Vec::new(),
        Backend::Auto => {}
        backend @ (Backend::Cuda | Backend::Rocm | Backend::Oneapi | Backend::Opencl) => {
            return vec![Attempt { backend, class: Class::Cpu, vendors: None }];
        }
    }
    let gpus = detect::visible(settings);
    let mut attempts = Vec::new();
    for class in [Class::Discrete, Class::Integrated] {
        let gpus = gpus.iter().filter(|gpu| gpu.class == class);
        let native = gpus.clone().filter(|gpu| gpu.backend != Backend::Opencl);
        attempts.extend(native.map(|gpu| Attempt { backend: gpu.backend, class, vendors: None }));
        // AMD's OpenCL ignores HIP's variables, so it could hand us a card that belongs to another job.
        let obeys = |vendor: &Vendor| {
            let is_hips = |(name, _): &(&str, &str)| name.starts_with("HIP") || name.starts_with("CUDA");
            *vendor != Vendor::Amd || !detect::visibility_variables(*vendor, settings).iter().any(is_hips)
        };
        let mut vendors: Vec<_> = gpus.map(|gpu| gpu.vendor).filter(obeys).collect();
        vendors.dedup();
        if !vendors.is_empty() {
            attempts.push(Attempt { backend: Backend::Opencl, class, vendors: Some(vendors) });
        }
    }
    attempts.dedup();
    attempts
}

/// What [`open`] will probably find, told without loading anything.
pub fn expected(settings: &Settings) -> Option<Info> {
    let backend = attempts(settings).first()?.backend;
    let gpu = detect::visible(settings).into_iter().find(|gpu| gpu.backend == backend || backend == Backend::Opencl);
    let class = match backend {
        Backend::Cuda | Backend::Rocm => Class::Discrete,
        Backend::Oneapi | Backend::Opencl | Backend::Auto | Backend::Cpu => Class::Cpu,
    };
    Some(Info { backend, ..gpu.unwrap_or_else(|| Info::sketch(backend, Vendor::Other, class)) }.under(settings))
}

/// A device, and its place in its back end's list.
pub struct Listed {
    index: usize,
    /// What it is.
    pub info: Info,
    way: Way,
}

/// Where a device's vendor's code runs.
enum Way {
    InTheProgram(Opener),
    InADeviceProcess(remote::Listed),
}

/// Loads one back end, where the settings say, and lists its devices.
pub fn list(backend: Backend, settings: &Settings) -> Result<Vec<Listed>, Unusable> {
    let found: Result<Vec<_>, _> = if settings.isolate {
        let apart = |listed: remote::Listed| (listed.info.clone(), Way::InADeviceProcess(listed));
        remote::list(backend, settings).map(|all| all.into_iter().map(apart).collect())
    } else {
        crate::watch::before_loading_a_runtime();
        let here = |Candidate { info, open }| (Info::under(info, settings), Way::InTheProgram(open));
        backends::list(backend, settings).map(|all| all.into_iter().map(here).collect())
    };
    let numbered = found.map_err(Unusable::under_limits)?.into_iter().enumerate();
    Ok(numbered.map(|(index, (info, way))| Listed { index, info, way }).collect())
}

impl Listed {
    /// Opens it for one of so many MPI ranks.
    fn open(self, ranks: usize, settings: &Settings) -> Result<Opened, NotOpened> {
        let Self { index, info, way } = self;
        let (device, supervisor, sharers) = match way {
            Way::InTheProgram(open) => (open().map_err(NotOpened::Unusable)?, None, 1),
            // Nobody has asked for this card, and the program may yet want it.
            Way::InADeviceProcess(_) if info.is_exclusive && settings.mode == Mode::Auto => {
                return Err(NotOpened::Unusable(Unusable::new(
                    "the card admits only one process, and auto leaves it to the program unless OFFBLAS_ISOLATE=0",
                    "set OFFBLAS_ISOLATE=0, choose another mode, or start NVIDIA's Multi-Process Service",
                )));
            }
            Way::InADeviceProcess(listed) => {
                let remote::Connected { device, supervisor, sharers } = listed.open(settings)?;
                (device, Some(supervisor), sharers)
            }
        };
        let info = Info { emulation: info.emulation.and_then(|emulate| device.emulation().and(Ok(emulate))), ..info };
        Ok(Opened { index, info, device, supervisor, sharers: ranks * sharers })
    }
}

/// A device that is ready for work.
pub struct Opened {
    /// Its place in the back end's list.
    pub index: usize,
    /// What it is.
    pub info: Info,
    /// The device.
    pub device: Box<dyn Device>,
    /// What looks after its process, if it has one.
    pub supervisor: Option<Arc<Supervisor>>,
    /// Among how many its memory is shared: MPI ranks, or a job's workers.
    pub sharers: usize,
}

/// Why an attempt has opened nothing.
#[derive(Debug)]
pub struct Failure {
    /// Where it looked.
    pub backend: Backend,
    /// What was wrong.
    pub unusable: Unusable,
    /// Whether it found a device to try. If so, another process may have had better luck.
    pub found_one: bool,
    /// Whether that works, and the job's other processes have left no room on it. No further attempt is made.
    pub is_crowded: bool,
}

/// Opens the devices of the first attempt that succeeds, or says why each failed.
/// `carry_on` is asked before each slow step.
pub fn open(settings: &Settings, carry_on: impl Fn() -> bool) -> Result<Vec<Opened>, Vec<Failure>> {
    let mut failures = Vec::new();
    let mut attempts = VecDeque::from(attempts(settings));
    while let Some(attempt) = attempts.pop_front().filter(|_| carry_on()) {
        let mut found_one = false;
        let opened = match list(attempt.backend, settings) {
            Ok(candidates) => {
                let has = |class| candidates.iter().any(|candidate| candidate.info.class == class);
                // Linux often does not tell that a GPU is integrated. Its runtime does, and it then has its turn later.
                if attempt.class == Class::Discrete && has(Class::Integrated) {
                    postpone(&attempt, &mut attempts);
                    if !has(Class::Discrete) {
                        continue;
                    }
                }
                choose(candidates, &attempt, settings)
                    .inspect(|choice| found_one = !choice.devices.is_empty())
                    .map_err(NotOpened::Unusable)
                    .and_then(|choice| open_chosen(attempt.backend, choice, settings, &carry_on))
            }
            Err(unusable) => Err(NotOpened::Unusable(unusable)),
        };
        match opened {
            Ok(opened) => return Ok(opened),
            Err(NotOpened::Unusable(unusable)) => {
                failures.push(Failure { backend: attempt.backend, unusable, found_one, is_crowded: false });
            }
            Err(NotOpened::Crowded) => {
                let unusable = Unusable::new(CROWDED, "run fewer of them");
                failures.push(Failure { backend: attempt.backend, unusable, found_one, is_crowded: true });
                break;
            }
        }
    }
    Err(failures)
}

/// Adds the twin of `attempt` that accepts integrated GPUs, in its place among those that are left.
fn postpone(attempt: &Attempt, left: &mut VecDeque<Attempt>) {
    let twin = Attempt { class: Class::Integrated, ..attempt.clone() };
    if !left.contains(&twin) {
        left.push_back(twin);
        left.make_contiguous().sort_by_key(|attempt| (attempt.class, attempt.backend == Backend::Opencl));
    }
}

/// The devices to open, in order.
struct Choice {
    devices: Vec<Listed>,
    /// How many MPI ranks use each.
    sharers: usize,
}

/// The candidates that the attempt, `OFFBLAS_DEVICE` and the MPI rank allow.
fn choose(candidates: Vec<Listed>, attempt: &Attempt, settings: &Settings) -> Result<Choice, Unusable> {
    let count = candidates.len();
    let wanted = |info: &Info| {
        info.class <= attempt.class && attempt.vendors.as_ref().is_none_or(|vendors| vendors.contains(&info.vendor))
    };
    let mut chosen: Vec<_> = candidates.into_iter().filter(|listed| wanted(&listed.info)).collect();
    let best_class = chosen.iter().map(|listed| listed.info.class).min();
    let mut sharers = settings.rank.sharers(1);
    match &settings.devices {
        Devices::All => {}
        Devices::Listed(indices) => {
            if let Some(index) = indices.iter().find(|&&index| index >= count) {
                let cause = format!("OFFBLAS_DEVICE names device {index}, of {count} that count from 0");
                return Err(Unusable::new(cause, "set OFFBLAS_DEVICE to a listed index, or unset it"));
            }
            chosen.retain(|listed| indices.contains(&listed.index));
        }
        Devices::Default if settings.rank.local.is_some() => {
            chosen.retain(|listed| Some(listed.info.class) == best_class);
            let own = settings.rank.device(chosen.len()).unwrap_or(0);
            sharers = settings.rank.sharers(chosen.len());
            chosen = chosen.into_iter().skip(own).take(1).collect();
        }
        // The best first; the others are there in case it does not open.
        Devices::Default => {
            chosen.sort_by_key(|Listed { info, .. }| {
                (info.class, std::cmp::Reverse(info.compute_units * info.clock_mhz))
            });
        }
    }
    Ok(Choice { devices: chosen, sharers })
}

/// Opens all the chosen devices that will open, or by default the first that does.
fn open_chosen(
    backend: Backend,
    choice: Choice,
    settings: &Settings,
    carry_on: impl Fn() -> bool,
) -> Result<Vec<Opened>, NotOpened> {
    let one_will_do = settings.devices == Devices::Default;
    let (mut failure, mut opened, mut refused) = (None, Vec::new(), Vec::new());
    for listed in choice.devices {
        if (one_will_do && !opened.is_empty()) || !carry_on() {
            break;
        }
        let device = format!("{} (device {})", listed.info.label(), listed.index);
        match listed.open(choice.sharers, settings) {
            Ok(device) => opened.push(device),
            Err(NotOpened::Unusable(unusable)) => {
                log::info!("{device} does not open: {}", unusable.cause);
                refused.push(format!("{device} does not open: {}", unusable.cause));
                failure = Some(NotOpened::Unusable(unusable.under_limits()));
            }
            Err(NotOpened::Crowded) => failure = Some(NotOpened::Crowded),
        }
    }
    if opened.is_empty() {
        return Err(failure.unwrap_or_else(|| NotOpened::Unusable(backends::no_gpu(backend, settings))));
    }
    // Where any one device would do, the next best is no failure.
    if !one_will_do && !refused.is_empty() && carry_on() {
        settings.complain(format_args!("{}; using the others. Run \"offblas doctor\".", refused.join("; ")));
    }
    Ok(opened)
}
