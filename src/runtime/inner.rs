//! The calls that a LAPACK routine makes while it runs on the CPU.
//!
//! The last bits of its products decide the signs of its vectors. So those calls are as fixed as it is, and
//! inside a routine that `OFFBLAS_SKIP` names they all stay.

use super::cost_model::cost_model;
use super::rules::rules;
use crate::config::Mode;
use crate::host::{Convention, Spelling};
use crate::op::Problem;
use crate::policy::Reason;
use crate::sys::dl::{Address, Object};
use crate::sys::process::PerProcess;
use crate::sys::{guest, lock};
use std::cell::Cell;
use std::ops::Range;
use std::sync::Mutex;

/// Every LAPACK has this routine, and no BLAS.
const MARK_OF_LAPACK: &str = "dsteqr";

/// How such calls are routed. The later is the stricter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Inner {
    /// As the program's own are.
    Free,
    /// On fixed routes.
    Fixed,
    /// Products on fixed routes, and LAPACK's routines not at all: a solver's Q would lose a graded matrix's digits.
    WithoutSolver,
    /// Not at all.
    OnHost,
}

thread_local! {
    /// While this thread is within a routine whose call we have seen.
    static WITHIN: Cell<Option<Inner>> = const { Cell::new(None) };
    /// The return address of the program's call that it is in.
    static CALLER: Cell<Option<Address>> = const { Cell::new(None) };
}

/// An object that has made a large call.
struct Known {
    span: Range<Address>,
    is_lapack: bool,
}

static KNOWN: PerProcess<Mutex<Vec<Known>>> = PerProcess::new(Mutex::default);

/// Runs a call of the program, which returns to `caller`.
#[inline]
pub fn called_from<T>(caller: Address, call: impl FnOnce() -> T) -> T {
    let outer = CALLER.replace(Some(caller));
    let result = call();
    CALLER.set(outer);
    result
}

impl Inner {
    /// For the calls that `problem` makes, which stays for this reason, if it stays whole.
    pub fn of(problem: &Problem, reason: Option<Reason>) -> Self {
        if rules().mode() != Mode::Never && rules().skips(problem.entry()) {
            Self::OnHost
        } else if reason == Some(Reason::Graded) {
            Self::WithoutSolver
        } else if problem.is_ambiguous() {
            Self::Fixed
        } else {
            Self::Free
        }
    }

    /// For the call that this thread is routing. One that a LAPACK makes unannounced is from a routine that we do
    /// not route, or from one of its threads, and may be on its way to vectors.
    pub(super) fn now() -> Self {
        WITHIN.get().unwrap_or_else(|| {
            let may_go = rules().mode() != Mode::Never && cost_model().expected.is_some();
            match may_go && is_called_by_lapack() {
                true if rules().skips_lapack() => Self::OnHost,
                true => Self::Fixed,
                false => Self::Free,
            }
        })
    }

    /// Runs the routine that this thread is routing, on the CPU. It is no freer than one that it is within.
    pub fn during<T>(self, routine: impl FnOnce() -> T) -> T {
        let outer = WITHIN.replace(Some(self.max(Self::now())));
        guest::finally(routine, || WITHIN.set(outer))
    }
}

fn is_called_by_lapack() -> bool {
    let Some(caller) = CALLER.get() else { return false };
    if let Some(known) = lock(KNOWN.get()).iter().find(|known| known.span.contains(&caller)) {
        return known.is_lapack;
    }
    let object = Object::containing(caller);
    let mut spellings = Spelling::all().into_iter().filter(|spelling| spelling.convention == Convention::Fortran);
    let is_lapack =
        object.as_ref().is_some_and(|it| spellings.any(|spelling| it.defines(&spelling.name(MARK_OF_LAPACK))));
    // Code that was compiled as the program ran is in no object.
    let span = object.map_or(caller..caller + 1, |object| object.span);
    lock(KNOWN.get()).push(Known { span, is_lapack });
    is_lapack
}
