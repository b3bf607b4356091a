//! The route of one call, and the predictions behind it.

use super::cpu;
use super::shape::CallKind;
use crate::config::{Emulate, Mode, settings};
use crate::device::{Allotment, Info, select};
use crate::engine::{self, Engine};
use crate::host::Host;
use crate::op::{Call, Operation};
use crate::pack::MOST_COPY_THREADS;
use crate::plan::Fetch;
use crate::policy::profile::{self, Profile};
use crate::policy::{
    self, CopySpeed, DeviceModel, DeviceSpeed, DeviceState, HostKind, HostSpeed, LapackPath, Machine, Price, Reason,
    Route, Rules, SolverKind, Verdict, gpus,
};
use crate::routine::{Elem, Entry};
use crate::runtime::{self, FixedDevice};
use crate::sys;

/// A question has no count, so a batch is priced with this many members.
const EXPLAINED_MEMBERS: usize = 1000;

/// A call to explain, with the sizes that a report would give it.
#[expect(missing_docs, reason = "BLAS defines them")]
pub struct Question {
    pub routine: Entry,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub beta: f64,
}

/// What to take for granted, in place of this machine's own figures. Rates are per second.
#[derive(Default)]
pub struct Assumptions {
    /// A GPU that is not here, by the name that its driver gives.
    pub gpu: Option<String>,
    /// The GPU's rate in the routine's type. This too means a GPU that is not here.
    pub gpu_flops: Option<f64>,
    /// Bytes over the link, one way.
    pub link_rate: Option<f64>,
    /// The CPU's rate in the routine's type.
    pub host_flops: Option<f64>,
    /// Bytes that the CPU copies into staging.
    pub copy_rate: Option<f64>,
    /// The threads that copy for a GPU that is not here, in place of a server's.
    pub copy_threads: Option<usize>,
}

/// Where a call goes once the device is running, and why.
pub struct Explanation {
    /// The routine and its sizes, such as `dgemm 8x8x8`.
    pub operation: String,
    /// For a routine that goes by the recursion, the level-3 call that it is judged by, and that a [`Breakdown`] is of.
    pub largest_update: Option<Call<()>>,
    /// The mode in force, with `auto` in place of `never`.
    pub mode: Mode,
    /// Where it goes.
    pub route: Route,
    /// Why.
    pub reason: String,
    /// The CPU's side.
    pub host: HostEstimate,
    /// The device's side, if there is a device.
    pub device: Option<DeviceEstimate>,
    /// Why the stored profile was ignored, if it was.
    pub profile_problem: Option<String>,
}

/// A call on the CPU.
pub struct HostEstimate {
    /// Its time.
    pub seconds: Option<f64>,
    /// The CPU's rate in its type.
    pub flops: f64,
    /// Bytes of memory traffic in a second.
    pub memory_rate: f64,
}

/// A call on a device.
pub struct DeviceEstimate {
    /// The device's own name.
    pub label: String,
    /// Its name in the table of GPUs, if it is there.
    pub known_as: Option<&'static str>,
    /// The time of the whole offloaded route, if the call can run there.
    pub seconds: Option<f64>,
    /// The parts of that time.
    pub breakdown: Option<Breakdown>,
}

/// How long each part of the machine is busy with a call, and at what rate.
pub struct Breakdown {
    /// The times.
    pub price: Price,
    /// How the matrices reach the link.
    pub packing: Packing,
    /// Bytes over the link in a second.
    pub link_rate: f64,
    /// The device's rate in the call's type; if that is emulated, on this call.
    pub flops: f64,
    /// Whether its doubles are built from integers.
    pub is_emulated: bool,
    /// Whether copies and kernels run at once.
    pub overlaps: bool,
}

/// How a call's matrices reach the link.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Packing {
    /// The host copies them.
    Copied {
        /// Bytes in a second.
        rate: f64,
    },
    /// Some are registered in place of a copy.
    Registered,
}

/// The device to price, and the threads that would copy for it.
struct PricedDevice {
    info: Info,
    model: DeviceModel,
    copy_threads: usize,
    /// The ranks that take turns on it.
    sharers: usize,
}

impl PricedDevice {
    /// The device that is assumed, or else this machine's. A fixed route has an `allotment`.
    fn new(
        assumed: &Assumptions,
        operation: &Operation,
        profile: Option<&Profile>,
        host: &Host,
        allotment: Option<&Allotment>,
    ) -> Option<Self> {
        let elem = operation.entry().elem();
        let (info, mut speed, copy_threads);
        if assumed.gpu.is_some() || assumed.gpu_flops.is_some() {
            info = gpus::described(assumed.gpu.as_deref().unwrap_or("")).under(settings());
            copy_threads =
                assumed.copy_threads.map_or(MOST_COPY_THREADS, |threads| threads.clamp(1, MOST_COPY_THREADS));
            speed = DeviceSpeed::prior(&info, copy_threads);
        } else {
            let mut opened = select::open(settings(), || true).ok()?.into_iter().next()?;
            info = opened.info.clone();
            let lacks_solver = matches!(operation, Operation::Lapack(_)) && opened.device.solver().is_err();
            (copy_threads, speed) = match allotment {
                Some(&Allotment { threads, .. }) => {
                    (threads.min(MOST_COPY_THREADS), profile::device_speed(profile, &info, threads, None))
                }
                None => {
                    let copy_rate = Engine::new(opened, settings()).warm_up(None).map(|trial| trial.rate);
                    (cpu::copy_threads(host), profile::device_speed(profile, &info, sys::threads::count(), copy_rate))
                }
            };
            if lacks_solver {
                speed.solver = SolverKind::Absent;
            }
        }
        if let Some(flops) = assumed.gpu_flops {
            (speed.flops[elem as usize], speed.emulated.emulate) = (flops, Emulate::Never);
        }
        if let Some(rate) = assumed.link_rate {
            speed.link_rate = rate;
        }
        if let Some(rate) = assumed.copy_rate {
            speed.copy = CopySpeed::flat(copy_threads, rate);
        }
        let (model, sharers) = match allotment.map(|allotment| FixedDevice::new(&info, speed, allotment)) {
            Some(FixedDevice { model, sharers }) => (model, sharers),
            None => (DeviceModel::new(speed, engine::limits(&info, settings(), info.memory_bytes, 1)), 1),
        };
        Some(Self { info, model, copy_threads, sharers })
    }

    fn estimate(&self, operation: &Operation, machine: &Machine) -> DeviceEstimate {
        let offloaded = &machine.offloaded(operation);
        DeviceEstimate {
            label: self.info.label().into(),
            known_as: gpus::find(&self.info.name, &self.info.architecture).map(|gpu| gpu.name),
            seconds: machine.device_seconds(operation),
            breakdown: machine.price(offloaded).ok().map(|price| self.breakdown(offloaded, price)),
        }
    }

    fn breakdown(&self, operation: &Operation, price: Price) -> Breakdown {
        let (speed, transfer) = (self.model.speed(), self.model.variant(operation, self.copy_threads).transfer);
        let packing = match transfer == transfer.without(Fetch::Direct) {
            true => Packing::Copied { rate: speed.copy.rate_for(operation, self.copy_threads) },
            false => Packing::Registered,
        };
        let is_emulated = self.model.emulates(operation, self.copy_threads);
        Breakdown {
            price,
            packing,
            link_rate: speed.link_rate,
            flops: match is_emulated {
                true => operation.flops() / price.kernel_seconds,
                false => speed.flops[operation.entry().elem() as usize],
            },
            is_emulated,
            overlaps: self.model.limits().overlaps && operation.call().is_some(),
        }
    }
}

fn host_speed(assumed: &Assumptions, elem: Elem, profile: Option<&Profile>, kind: HostKind) -> HostSpeed {
    let mut speed = profile::host_speed(profile, kind);
    if let Some(flops) = assumed.host_flops {
        // A CPU of another size has memory to match.
        speed.memory_rate *= (flops / speed.flops[elem as usize]).sqrt().max(1.0);
        speed.flops[elem as usize] = flops;
    }
    speed
}

/// Decides one call as the library would, on a device that is running and idle.
pub fn explain(question: &Question, assumed: &Assumptions) -> Result<Explanation, String> {
    let Question { routine, m, n, k, beta } = *question;
    let call = CallKind::of(routine, [m, n, k], beta)?.with_members(EXPLAINED_MEMBERS);
    let explanation = explain_operation(&call.operation(), assumed);
    let [m, n, k] = call.operation().sizes();
    let operation = format!("{routine} {m}x{n}x{k}");
    Ok(match call {
        CallKind::Batch(..) => {
            Explanation { operation: format!("{operation} with {EXPLAINED_MEMBERS} members"), ..explanation }
        }
        CallKind::Vector(_) if !settings().keeps() => {
            Explanation { operation, route: Route::Host, reason: Reason::NotKept.to_string(), ..explanation }
        }
        CallKind::Product(_) | CallKind::Vector(_) | CallKind::Lapack(_) => Explanation { operation, ..explanation },
    })
}

fn explain_operation(operation: &Operation, assumed: &Assumptions) -> Explanation {
    let elem = operation.judged_call().routine.elem;
    let host = cpu::host();
    let loaded = Profile::load(settings());
    let profile = loaded.as_ref().ok().and_then(Option::as_ref);
    let allotment = (settings().fixing.is_some() || operation.is_ambiguous()).then(|| Allotment::new(settings()));
    let kind = allotment.map_or_else(|| runtime::kind_of(&host), |allotment| runtime::fixed_kind_of(&host, &allotment));
    let host_speed = host_speed(assumed, elem, profile, kind);
    let device = PricedDevice::new(assumed, operation, profile, &host, allotment.as_ref());
    let rules = Rules::new(settings());
    if rules.mode() == Mode::Never {
        rules.set_mode(Mode::Auto);
    }
    let state = device.as_ref().map(|device| DeviceState {
        speedup: (device.sharers as f64).recip(),
        ..DeviceState::at_rest(&device.model, device.copy_threads)
    });
    let machine = Machine { device: state.ok_or(Reason::NoDevice), ..Machine::at_rest(&rules, host_speed, None, 1) }
        .for_operation(operation);

    let why_offloaded = match rules.mode() {
        Mode::Auto => "the device is faster",
        Mode::Never | Mode::Always | Mode::Threshold => "the mode sends it there",
    };
    let (route, reason) = match policy::decide(operation, &machine).verdict {
        Verdict::Host(reason) | Verdict::HostPiece { reason, .. } => (Route::Host, reason.to_string()),
        Verdict::Device { .. } | Verdict::DevicePiece { .. } => (Route::Device, why_offloaded.into()),
    };
    let [m, n, k] = operation.sizes();
    Explanation {
        operation: format!("{} {m}x{n}x{k}", operation.entry()),
        largest_update: match operation {
            Operation::Lapack(problem) if machine.lapack_path == LapackPath::Updates => Some(problem.largest_update()),
            Operation::Blas(_) | Operation::Lapack(_) | Operation::Batch(_) => None,
        },
        mode: rules.mode(),
        route,
        reason,
        host: HostEstimate {
            seconds: Some(host_speed.seconds(operation)),
            flops: host_speed.flops[elem as usize],
            memory_rate: host_speed.memory_rate,
        },
        device: device.as_ref().map(|device| device.estimate(operation, &machine)),
        profile_problem: loaded.err(),
    }
}
