//! The first use of anything on a device is an operation of our own, whose answer we can judge.
//!
//! A product's inputs fill every bit of their type, and each sum has three terms, so an honest device is within a few
//! units in the last place, and TF32 or bf16 is out by thousands.

use super::emulation_test;
use super::stats::TransferStats;
use super::stop::{Declined, Stop};
use crate::check;
use crate::config::Emulate;
use crate::device::Fault;
use crate::host::builtin;
use crate::op::{Call, Group, Operation, OwnedCall, Problem, ValidBatch, ValidCall, ValidOperation};
use crate::plan::emulation::MayEmulate;
use crate::plan::{Delivery, Fetch, Method, TransferMode, Variant};
use crate::routine::{Elem, Entry, Family, Operand, Routine, Scalar};
use crate::sys::lock;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Large enough for libraries to choose their tensor-core kernels.
const ORDER: usize = 128;
/// Direct copies are tested on matrices that a low limit on locked memory still admits, with gaps between their
/// columns.
const DIRECT_ORDER: usize = 64;
const DIRECT_PADDING: usize = 3;
/// A batch is one product, cut into so many members.
const MEMBERS: usize = 4;
/// How far out an honest device may be, in units of rounding.
const TOLERANCE: f64 = 16.0;

/// Something that is tested at its first use.
#[derive(Clone, Copy, Debug)]
pub enum Subject {
    Kernel(Routine),
    /// The batched kernel of this routine's type.
    Batched(Entry),
    /// Copies without staging, by way of this gemm.
    DirectCopies(Routine),
    /// One method of the solver, on this [miniature](check::miniature).
    Solver(Problem, Method),
    /// The emulated kernel of this gemm.
    Emulated(Routine),
    /// A method of the solver in its emulating mode.
    EmulatedSolver(Problem, Method),
}

/// The kernels that `routine` runs on.
pub fn kernels_of(routine: Routine) -> impl Iterator<Item = Routine> {
    let besides_gemm = match routine.kind.family() {
        Family::General | Family::Symmetric | Family::RankK => None,
        Family::Triangular => Some(routine),
    };
    std::iter::once(routine.gemm()).chain(besides_gemm)
}

impl Subject {
    /// Those of a level-3 call or a batch.
    pub fn all_for(operation: &Operation) -> impl Iterator<Item = Self> {
        let is_batched = matches!(operation, Operation::Batch(batch) if batch.groups.iter().any(Group::is_batched));
        kernels_of(operation.entry().routine())
            .map(Self::Kernel)
            .chain(is_batched.then_some(Self::Batched(operation.entry())))
    }

    pub fn is_kernel(self) -> bool {
        matches!(self, Self::Kernel(_))
    }

    /// Whether one test does for both.
    fn is_like(self, other: Self) -> bool {
        match (self, other) {
            (Self::Kernel(own), Self::Kernel(other)) | (Self::Emulated(own), Self::Emulated(other)) => own == other,
            (Self::Batched(own), Self::Batched(other)) => own.elem() == other.elem(),
            (Self::DirectCopies(_), Self::DirectCopies(_)) => true,
            (Self::Solver(own, own_method), Self::Solver(other, method))
            | (Self::EmulatedSolver(own, own_method), Self::EmulatedSolver(other, method)) => {
                (own, own_method) == (other, method)
            }
            _ => false,
        }
    }
}

/// How a test ended.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Finding {
    Passed,
    Failed,
    /// The device has refused it, for this reason.
    Lacking(String),
}

/// What the first uses of one device have shown.
pub struct SelfTestResults {
    /// The device's, for messages.
    label: String,
    has_no_solver: AtomicBool,
    /// Two engines may test one subject at once. The later finding is noted only if it is a failure, which then stands.
    findings: Mutex<Vec<(Subject, Finding)>>,
}

impl SelfTestResults {
    pub(super) fn new(label: &str) -> Self {
        Self { label: label.into(), has_no_solver: AtomicBool::new(false), findings: Mutex::default() }
    }

    fn finding(&self, subject: Subject) -> Option<Finding> {
        lock(&self.findings).iter().find(|(tested, _)| tested.is_like(subject)).map(|(_, finding)| finding.clone())
    }

    /// Whether the solver may be able to compute `problem`, for all that is known.
    pub fn allow(&self, problem: &Problem) -> bool {
        let miniature = check::miniature(problem);
        let mut findings =
            Method::all_for(problem).iter().map(|&method| self.finding(Subject::Solver(miniature, method)));
        !self.has_no_solver.load(Relaxed)
            && findings.clone().all(|finding| finding != Some(Finding::Failed))
            && findings.any(|finding| !matches!(finding, Some(Finding::Lacking(_))))
    }

    /// Whether doubles may be emulated, for all that is known. A failure in one type, or in one routine of the solver,
    /// stands for all.
    pub fn emulation(&self) -> MayEmulate {
        let mut may = MayEmulate { products: true, solver: true };
        for (subject, _) in lock(&self.findings).iter().filter(|(_, finding)| *finding != Finding::Passed) {
            match subject {
                Subject::Emulated(_) => may = MayEmulate { products: false, solver: false },
                Subject::EmulatedSolver(..) => may.solver = false,
                Subject::Kernel(_) | Subject::Batched(_) | Subject::DirectCopies(_) | Subject::Solver(..) => {}
            }
        }
        may
    }

    /// How many first uses there have been.
    pub fn count(&self) -> usize {
        lock(&self.findings).len()
    }

    pub(super) fn note_no_solver(&self, cause: &str) -> Declined {
        if !self.has_no_solver.swap(true, Relaxed) {
            log::info!("{} has no solver: {cause}", self.label);
        }
        Declined::NoSolver
    }

    /// Fails unless `subject` has passed. If that is not known, `passes` finds out.
    pub(super) fn require(&self, subject: Subject, passes: impl FnOnce() -> Result<bool, Stop>) -> Result<(), Stop> {
        let finding = match self.finding(subject) {
            Some(finding) => finding,
            None => self.note(subject, passes())?,
        };
        Err(match (finding, subject) {
            (Finding::Passed, _) => return Ok(()),
            (Finding::Failed, Subject::Kernel(kernel)) => Stop::Untrusted(kernel),
            (Finding::Lacking(cause), Subject::Kernel(kernel)) => Stop::Lacking(kernel, cause),
            (Finding::Failed, Subject::Solver(..)) => Declined::Untrusted.into(),
            (Finding::Lacking(_), Subject::Solver(..))
            | (
                _,
                Subject::Batched(_) | Subject::DirectCopies(_) | Subject::Emulated(_) | Subject::EmulatedSolver(..),
            ) => Declined::Lacking.into(),
        })
    }

    /// Notes how a test ended, unless that says nothing of its subject.
    fn note(&self, subject: Subject, passed: Result<bool, Stop>) -> Result<Finding, Stop> {
        let finding = match passed {
            Ok(true) => Finding::Passed,
            Ok(false) | Err(Stop::Declined(Declined::Failed)) => Finding::Failed,
            Err(Stop::Fault(Fault::Unsupported(cause)) | Stop::Lacking(_, cause)) => Finding::Lacking(cause),
            Err(stop) => return Err(stop),
        };
        if finding != Finding::Passed && self.finding(subject).is_none_or(|earlier| earlier == Finding::Passed) {
            self.warn(subject, &finding);
        }
        let mut findings = lock(&self.findings);
        match findings.iter_mut().find(|(tested, _)| tested.is_like(subject)) {
            Some((_, earlier)) if finding != Finding::Passed => *earlier = finding.clone(),
            Some(_) => {}
            None => findings.push((subject, finding.clone())),
        }
        Ok(finding)
    }

    fn warn(&self, subject: Subject, finding: &Finding) {
        let label = &self.label;
        match subject {
            // Whoever stops offering it calls says so.
            Subject::Kernel(_) => {}
            Subject::Batched(entry) => {
                let gemm = entry.routine();
                log::warn!("the device's batched {gemm} is missing or answers wrongly; sending products one by one.")
            }
            Subject::DirectCopies(_) => {
                log::warn!("on {label}, copies without staging fail their check; staging every copy.")
            }
            Subject::Solver(problem, _) if *finding == Finding::Failed && self.allow(&problem) => {
                let routine = problem.entry();
                log::warn!(
                    "on {label}, {routine} answers wrongly, or with too little precision; not using the solver for it."
                )
            }
            Subject::Emulated(gemm) if self.emulation().products => {
                log::warn!("on {label}, emulated {gemm} is missing or fails its check; using native doubles.")
            }
            Subject::EmulatedSolver(problem, _) if *finding == Finding::Failed && self.emulation().solver => {
                let routine = problem.entry();
                log::warn!("on {label}, emulated {routine} fails its check; using native doubles in the solver.")
            }
            Subject::Solver(..) | Subject::Emulated(_) | Subject::EmulatedSolver(..) => {}
        }
    }
}

/// Whether `run` computes the operation that stands for `subject`. Kernels read their inputs `in_place` if calls will.
pub fn passes(
    subject: Subject,
    in_place: bool,
    mut run: impl FnMut(ValidOperation, Variant) -> Result<TransferStats, Stop>,
) -> Result<bool, Stop> {
    let product = |routine, order, beta| Call { beta, ..Call::shaped(routine, order, order, order) };
    let by = |fetch, output| Variant { transfer: TransferMode { inputs: [fetch; 2], output }, ..Variant::PLAIN };
    match subject {
        Subject::Kernel(kernel) => is_as_on_the_cpu(&product(kernel, ORDER, Scalar::ONE), 0, |call| {
            let fetch = if in_place { Fetch::InPlace } else { Fetch::Staged };
            run(ValidOperation::Blas(call), by(fetch, Delivery::Staged)).map(drop)
        }),
        Subject::Batched(entry) => is_as_on_the_cpu(&product(entry.routine(), ORDER, Scalar::ONE), 0, |call| {
            run(ValidOperation::Batch(&ValidBatch::of_strips(entry, &call, MEMBERS)), Variant::PLAIN).map(drop)
        }),
        Subject::DirectCopies(gemm) => {
            is_as_on_the_cpu(&product(gemm, DIRECT_ORDER, Scalar::ZERO), DIRECT_PADDING, |call| {
                let stats = run(ValidOperation::Blas(call), by(Fetch::Direct, Delivery::Direct))?;
                // Our own memory could not be registered just now, so nothing has been shown.
                if stats.registered == Operand::ALL.len() { Ok(()) } else { Err(Stop::NoRoom) }
            })
        }
        Subject::Emulated(gemm) => emulation_test::passes(gemm, |call| {
            run(ValidOperation::Blas(call), Variant { emulate: Emulate::Always, ..Variant::PLAIN }).map(drop)
        }),
        Subject::Solver(problem, method) | Subject::EmulatedSolver(problem, method) => {
            let emulate = if let Subject::Solver(..) = subject { Emulate::Never } else { Emulate::Always };
            let given = check::sample(&problem).map_err(|_| Stop::NoRoom)?;
            let solved = given.duplicate();
            run(ValidOperation::Lapack(&solved.task()), Variant { method, emulate, ..Variant::PLAIN })?;
            Ok(check::is_solution(&given.task(), &solved.task()))
        }
    }
}

fn element(call: &Call<()>, operand: Operand, row: usize, col: usize) -> Scalar {
    // Dense in digits, and repeatable.
    let noise = |salt: usize| {
        (((row * call.m + col) * 7 + operand as usize * 2 + salt) as f64 * std::f64::consts::SQRT_2).sin()
    };
    let value = Scalar::new(1.5 + noise(0) / 2.0, noise(1) / 2.0);
    // Pairs of extreme products overflow 16 bits, and C does not survive a trip through a float.
    if call.routine.elem == Elem::I8 {
        return match operand {
            Operand::A | Operand::B => (noise(0) * 400.0).clamp(i8::MIN.into(), i8::MAX.into()).into(),
            Operand::C => f64::from((1 << 30) + 1).into(),
        };
    }
    // What keeps each sum to three terms.
    let weight = match (call.family(), operand) {
        (Family::Triangular, Operand::A) if row == col => 1.0,
        (Family::Triangular, Operand::A) if row == col + 1 => 1.0 / 8.0,
        (Family::Triangular, Operand::A) => 0.0,
        (Family::General, Operand::B) => f64::from((row + 3 * col).is_multiple_of(call.m / 2)),
        (Family::General, Operand::A | Operand::C) | (Family::Triangular, Operand::B | Operand::C) => 1.0,
        (Family::Symmetric | Family::RankK, _) => unreachable!("no device has such a kernel"),
    };
    weight * value
}

/// Whether `run` computes a square call as the CPU does, and leaves the `padding` between C's columns alone.
fn is_as_on_the_cpu(
    shape: &Call<()>,
    padding: usize,
    run: impl FnOnce(ValidCall) -> Result<(), Stop>,
) -> Result<bool, Stop> {
    let owned = || OwnedCall::new(shape, padding, |operand, row, col| element(shape, operand, row, col));
    let (on_device, on_host) = (owned(), owned());
    run(on_device.call())?;
    builtin::run(&on_host.call());
    let [got, expected] = [&on_device, &on_host].map(OwnedCall::copy_output);
    Ok((0..shape.n).flat_map(|col| (0..shape.m + padding).map(move |row| (row, col))).all(|(row, col)| {
        if row >= shape.m {
            return got.bytes(row, col) == expected.bytes(row, col);
        }
        let [got, expected] = [&got, &expected].map(|output| output.block().get(row, col));
        (got - expected).norm() <= TOLERANCE * shape.routine.elem.epsilon() * expected.norm()
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_that_is_out_in_the_last_digits_fails() {
        for name in ["sgemm", "dtrsm", "ztrmm", "sbgemm"] {
            let kernel: Routine = name.parse().unwrap();
            let verdict = |roundings: f64| {
                let alpha = (1.0 + roundings * kernel.elem.epsilon()).into();
                passes(Subject::Kernel(kernel), false, |arrays, _| {
                    arrays
                        .calls()
                        .flat_map(|call| call.cut(|call| vec![Call { alpha, ..*call }]))
                        .for_each(|it| builtin::run(&it));
                    Ok(TransferStats::default())
                })
            };
            assert_eq!([0.0, 100.0].map(verdict), [Ok(true), Ok(false)], "{name}");
        }
    }
}
