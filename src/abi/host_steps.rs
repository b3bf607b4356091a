//! The parts of a routine that the caller's own library computes, before and after the device's part. Each reads its
//! matrix a few times, where the device's part takes its cube.

use super::balance::Balancing;
use super::binding::Binding;
use crate::host::{Arguments, at};
use crate::op::{Layout, Task};
use crate::routine::{Encoded, Intent, LapackKind, Operand, Role};
use crate::sys::dl::Address;

/// Up to so many right-hand sides, sytrs is faster than sytrs2, which first rearranges the factors for level 3.
const FEW_RIGHT_HAND_SIDES: usize = 8;

/// Those of one call.
pub struct HostSteps<'a> {
    task: &'a Task<'a>,
    steps: Steps<'a>,
}

#[expect(clippy::large_enum_variant, reason = "one lives on the stack for a call, and a box would allocate")]
enum Steps<'a> {
    None,
    /// sysv's solve, by this sytrs.
    Substitute(Address),
    /// The same by this sytrs2.
    SubstituteInBlocks(Address),
    /// dqrls's fit, by this dqrsl.
    Fit(Address, Fit),
    Balance(Balancing<'a>),
}

impl<'a> HostSteps<'a> {
    /// `None` if the caller's library lacks a routine that they need, or there is no memory for them.
    pub fn of(binding: &Binding, task: &'a Task<'a>, fit: Option<Fit>) -> Option<Self> {
        let function = |stem: &str| {
            let natural = binding.natural.as_ref()?;
            natural.sibling(&natural.spelling().name([task.problem.elem.prefix(), stem].concat()))
        };
        let substitute = |stem: &str| match task.problem.layout.k {
            ..=FEW_RIGHT_HAND_SIDES => function(stem).map(Steps::Substitute),
            _ => function(&format!("{stem}2")).map(Steps::SubstituteInBlocks),
        };
        let steps = match (task.problem.kind, fit) {
            (_, Some(fit)) => Steps::Fit(function("qrsl")?, fit),
            (LapackKind::Sysv, None) => substitute("sytrs")?,
            (LapackKind::Hesv, None) => substitute("hetrs")?,
            (LapackKind::Geevx, None) => {
                // SAFETY: both are of the library whose geevx was called, in the task's type and width.
                Steps::Balance(unsafe { Balancing::new(task, function("gebal")?, function("gebak")?) }?)
            }
            (_, None) => Steps::None,
        };
        Some(Self { task, steps })
    }

    /// What a device is to compute. Its inputs are there once they have been [prepared](Self::prepare).
    pub fn device_task(&self) -> &Task<'_> {
        if let Steps::Balance(balancing) = &self.steps { balancing.balanced() } else { self.task }
    }

    /// Comes before the device's part, and leaves the caller's inputs as they came.
    pub fn prepare(&self) {
        if let Steps::Balance(balancing) = &self.steps {
            balancing.balance();
        }
    }

    /// Comes once the device's results are in place.
    pub fn finish(&self) {
        // SAFETY: each function is the routine that its variant names, from the library that the call was meant for.
        unsafe {
            match &self.steps {
                Steps::None => {}
                Steps::Substitute(sytrs) => substitute(*sytrs, self.task, None),
                Steps::SubstituteInBlocks(sytrs2) => {
                    substitute(*sytrs2, self.task, Some(&mut vec![Encoded::default(); self.task.problem.layout.n]))
                }
                Steps::Fit(dqrsl, fit) => fit.run(*dqrsl, self.task),
                Steps::Balance(balancing) => balancing.restore(),
            }
        }
    }
}

/// # Safety
/// `function` is the task's sytrs, or with `work` its sytrs2, and the task has the factors.
unsafe fn substitute(function: Address, task: &Task, work: Option<&mut [Encoded]>) {
    let (Layout { uplo, n, k, .. }, [a, b]) =
        (task.problem.layout, [Operand::A, Operand::B].map(|it| task.matrix(it).place));
    let [uplo, n, k, lda, ldb] = [uplo.letter().into(), n, k, a.ld, b.ld].map(Encoded::integer);
    let (pivots, mut info) = (task.list(Role::Pivots).address_of(0..0, Intent::In), Encoded::default());
    let given = [at(&uplo), at(&n), at(&k), a.ptr as Address, at(&lda), pivots, b.ptr as Address, at(&ldb)];
    let rest = work.map(|work| work.as_mut_ptr() as Address).into_iter().chain([&raw mut info as Address]);
    // SAFETY: these are its arguments, which are valid since the call's were.
    unsafe { Arguments::of(given.into_iter().chain(rest)).call(function) };
}

/// The responses of a call of dqrls, and its outputs for them. Each is a matrix of doubles without padding.
#[derive(Clone, Copy)]
pub struct Fit {
    responses: usize,
    y: Address,
    coefficients: Address,
    residuals: Address,
    effects: Address,
}

impl Fit {
    /// dqrsl's digits for Q^T y, the coefficients and the residuals.
    const JOB: usize = 1110;

    /// # Safety
    /// These are the arguments of a call of dqrls, which outlasts the result.
    pub unsafe fn of(arguments: &Arguments) -> Self {
        let [_, _, _, y, ny, _, coefficients, residuals, effects, ..] = *arguments.words() else {
            unreachable!("dqrls has more arguments")
        };
        // SAFETY: `ny` is the address of one of R's integers.
        let responses = unsafe { (ny as *const i32).read() }.max(0) as usize;
        Self { responses, y, coefficients, residuals, effects }
    }

    /// # Safety
    /// `dqrsl` is LINPACK's, and the task is this call's, with its factors.
    unsafe fn run(&self, dqrsl: Address, task: &Task) {
        let (Layout { m, n, .. }, rank) = (task.problem.layout, task.problem.shorter());
        let (x, qraux) =
            (task.matrix(Operand::A).place.ptr as Address, task.list(Role::Tau).address_of(0..0, Intent::In));
        let ([rows, k, job], mut info) = ([m, rank, Self::JOB].map(Encoded::integer), Encoded::default());
        for response in 0..self.responses {
            let column = |matrix: Address, rows: usize| matrix + response * rows * size_of::<f64>();
            let ([y, effects, residuals], b) =
                ([self.y, self.effects, self.residuals].map(|it| column(it, m)), column(self.coefficients, n));
            // The job leaves Q y and the fitted values alone, so any address will do for those.
            let outputs = [residuals, effects, b, residuals, residuals];
            let words = [x, at(&rows), at(&rows), at(&k), qraux, y].into_iter().chain(outputs);
            // SAFETY: these are its arguments, and the call's matrices have a column for each response.
            unsafe {
                Arguments::of(words.chain([at(&job), &raw mut info as Address])).call(dqrsl);
                // The columns of a wide matrix that are beyond its rank have no part in the fit.
                (b as *mut f64).add(rank).write_bytes(0, n - rank);
            }
        }
    }
}
