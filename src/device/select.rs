//! Which back end to try first, and which of its devices to open.

use super::backends::BACKENDS;
use super::fault::Unusable;
use super::info::{Class, Info, Vendor};
use super::interface::{Candidate, Device, Opener};
use super::{detect, room};
use crate::config::{Backend, Devices, Settings};
use crate::sys::{handlers, process};
use std::collections::VecDeque;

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
    Some(Info { backend, ..gpu.unwrap_or_else(|| Info::sketch(backend, Vendor::Other, class)) })
}

/// Loads one back end and lists its devices.
pub fn list(backend: Backend, settings: &Settings) -> Result<Vec<Candidate>, Unusable> {
    let Some((_, list)) = BACKENDS.iter().find(|(name, _)| *name == backend) else { return Ok(Vec::new()) };
    room::check(backend)?;
    crate::watch::before_loading_a_runtime();
    let listed = process::apart_from_forks(|| list(settings));
    handlers::guard_loaded_libraries();
    listed.map_err(room::blame_limits)
}

/// A device that is ready for work.
pub struct Opened {
    /// Its place in the back end's list.
    pub index: usize,
    /// What it is.
    pub info: Info,
    /// The device.
    pub device: Box<dyn Device>,
    /// How many MPI ranks use it.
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
}

/// Opens the devices of the first attempt that succeeds, or says why each failed.
/// `carry_on` is asked before each slow step, and told whose it is.
pub fn open(settings: &Settings, carry_on: impl Fn(Backend) -> bool) -> Result<Vec<Opened>, Vec<Failure>> {
    let mut failures = Vec::new();
    let mut attempts = VecDeque::from(attempts(settings));
    while let Some(attempt) = attempts.pop_front().filter(|attempt| carry_on(attempt.backend)) {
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
                    .and_then(|choice| open_chosen(choice, settings, || carry_on(attempt.backend)))
            }
            Err(unusable) => Err(unusable),
        };
        match opened {
            Ok(opened) => return Ok(opened),
            Err(unusable) => failures.push(Failure { backend: attempt.backend, unusable, found_one }),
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

/// A candidate, and its place in the back end's list.
struct Listed {
    index: usize,
    info: Info,
    open: Opener,
}

/// The devices to open, in order.
struct Choice {
    devices: Vec<Listed>,
    /// How many MPI ranks use each.
    sharers: usize,
}

/// The candidates that the attempt, `OFFBLAS_DEVICE` and the MPI rank allow.
fn choose(candidates: Vec<Candidate>, attempt: &Attempt, settings: &Settings) -> Result<Choice, Unusable> {
    let count = candidates.len();
    let wanted = |info: &Info| {
        info.class <= attempt.class && attempt.vendors.as_ref().is_none_or(|vendors| vendors.contains(&info.vendor))
    };
    let listed =
        candidates.into_iter().enumerate().map(|(index, Candidate { info, open })| Listed { index, info, open });
    let mut chosen: Vec<_> = listed.filter(|listed| wanted(&listed.info)).collect();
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
fn open_chosen(choice: Choice, settings: &Settings, carry_on: impl Fn() -> bool) -> Result<Vec<Opened>, Unusable> {
    let one_will_do = settings.devices == Devices::Default;
    let mut failure = Unusable::new("it lists no suitable GPU", "install the GPU's driver for this back end");
    let mut opened = Vec::new();
    let mut refused = Vec::new();
    for Listed { index, info, open } in choice.devices {
        if (one_will_do && !opened.is_empty()) || !carry_on() {
            break;
        }
        match open() {
            Ok(device) => opened.push(Opened { index, info, device, sharers: choice.sharers }),
            Err(unusable) => {
                log::info!("{} does not open: {}", info.label(), unusable.cause);
                refused.push(format!("{} (device {index}) does not open: {}", info.label(), unusable.cause));
                failure = room::blame_limits(unusable);
            }
        }
    }
    if opened.is_empty() {
        return Err(failure);
    }
    // Where any one device would do, the next best is no failure.
    if !one_will_do && !refused.is_empty() && carry_on() {
        settings.complain(format_args!("{}; using the others. Run \"offblas doctor\".", refused.join("; ")));
    }
    Ok(opened)
}
