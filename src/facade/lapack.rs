//! LAPACK's routines on problems of our own: the cases of the self-test, and of the benchmark.

use super::testbed::Testbed;
use super::timing::try_best_of;
use crate::check;
use crate::host::{self, Host, Provider, Spelling, Width, system};
use crate::op::{Job, Layout, OwnedTask, Pencil, Problem, Subset, ValidOperation};
use crate::policy::Reason;
use crate::routine::{Arg, Diag, Elem, Entry, LapackKind, Side, Trans, Uplo};
use crate::runtime::{self, Hooks, Outcome, Thresholds};
use crate::sys::guest::Guest;
use std::time::Instant;

/// Odd and all different: a tall matrix with its right-hand sides or reflectors, and a wide one.
const SMALL_SIZES: [[usize; 3]; 2] = [[37, 29, 5], [29, 37, 5]];

/// One of each family that the benchmark times.
const FAMILIES: [[LapackKind; 2]; 10] = {
    use LapackKind::*;
    [
        [Getrf; 2],
        [Gesv; 2],
        [Potrf; 2],
        [Sytrf; 2],
        [Getri; 2],
        [Geqrf; 2],
        [Gelsd; 2],
        [Syevd, Heevd],
        [Gesdd; 2],
        [Geev; 2],
    ]
};

/// One call of a routine.
#[derive(Clone, Copy, PartialEq)]
pub struct LapackCase(Problem);

/// What a device has made of a case.
pub enum LapackOutcome {
    /// Its result obeys the routine's equations. It took so many seconds.
    Right(f64),
    /// There is no device, or it has no solver, or that lacks the routine.
    Unsupported,
    /// What went wrong.
    Wrong(String),
}

impl LapackCase {
    /// Every routine.
    pub fn routines() -> impl Iterator<Item = Entry> {
        Entry::all().filter(|entry| matches!(entry, Entry::Lapack(..)))
    }

    /// A routine with each value of each of its flags in turn, in both shapes. Each result can be checked.
    pub fn small(entry: Entry) -> Vec<Self> {
        let Entry::Lapack(elem, kind) = entry else { return Vec::new() };
        let mut cases = Vec::new();
        for plain in SMALL_SIZES.map(|sizes| Problem::shaped(elem, kind, sizes)) {
            let varied = kind.row().arguments.iter().flat_map(|&arg| variations(&plain, arg));
            let problems = std::iter::once(plain).chain(varied.map(|layout| Problem { layout, ..plain }));
            cases.extend(problems.filter(check::can_be_checked).map(Self));
            if !kind.row().has(Arg::M) {
                break;
            }
        }
        cases
    }

    /// A square problem of each family. gesv has as many right-hand sides as rows, and least squares one.
    pub fn of_each_family(elem: Elem, order: usize) -> Vec<Self> {
        let lapack_routines = FAMILIES.map(|twins| twins[usize::from(elem.is_complex())]);
        let sizes = |kind| [order, order, if kind == LapackKind::Gesv { order } else { 1 }];
        lapack_routines.map(|kind| Self(Problem::shaped(elem, kind, sizes(kind)))).into()
    }

    /// Its routine.
    pub fn routine(&self) -> Entry {
        self.0.entry()
    }

    /// Runs it on the device, in a process whose mode is `always`, and checks the result.
    pub fn run(&self) -> LapackOutcome {
        let outcome = self.inputs().and_then(|given| {
            let solved = given.duplicate();
            let Some(seconds) = self.offload(&solved)? else { return Ok(LapackOutcome::Unsupported) };
            self.check(&given, &solved).map(|()| LapackOutcome::Right(seconds))
        });
        outcome.unwrap_or_else(LapackOutcome::Wrong)
    }

    fn inputs(&self) -> Result<OwnedTask, String> {
        check::sample(&self.0).map_err(|error| format!("{}: {error}", self.0))
    }

    fn check(&self, given: &OwnedTask, solved: &OwnedTask) -> Result<(), String> {
        let is_right = check::is_solution(&given.task(), &solved.task());
        if is_right { Ok(()) } else { Err(format!("{} gave a wrong result for {:?}", self.0, self.0.layout)) }
    }

    /// The seconds that the device took, unless it lacks the routine.
    fn offload(&self, arrays: &OwnedTask) -> Result<Option<f64>, String> {
        // With a threshold of its own, a routine goes at any size.
        runtime::rules().set_threshold(self.routine(), Some(1));
        let task = ValidOperation::Lapack(&arrays.task());
        let stay = match runtime::offload(task, Thresholds::InForce, &Host::new(None), &mut Guest::enter(), Hooks::NONE)
        {
            Outcome::Done(tally) if tally.device == 1 => return Ok(Some(tally.device_seconds)),
            Outcome::Stays(stay) if !stay.is_after_fault() => stay,
            Outcome::Done(_) | Outcome::Stays(_) => return Err(format!("the device failed in {}", self.0)),
        };
        match stay.reason {
            Reason::Untrusted => Err(format!("{} failed the check of its first use", self.routine())),
            Reason::NoDevice | Reason::NoSolver | Reason::Unsupported | Reason::Skipped => Ok(None),
            reason => Err(format!("{} stayed on the CPU, since {reason}", self.0)),
        }
    }
}

/// The layouts that differ from a plain problem's in one argument.
fn variations(plain: &Problem, arg: Arg) -> Vec<Layout> {
    let each = |count: usize, change: &dyn Fn(&mut Layout, usize)| {
        let changed = |index| {
            let mut layout = plain.layout;
            change(&mut layout, index);
            layout
        };
        (0..count).map(changed).collect()
    };
    const OTHER_JOBS: [Job; 3] = [Job::Skip, Job::Overwrite, Job::All];
    const SUBSETS: [Subset; 2] =
        [Subset::Numbered { start: 3, end: 11 }, Subset::Between { above: 1.25, at_most: 9.0 }];
    match arg {
        Arg::Side => each(1, &|layout, _| layout.side = Side::Right),
        Arg::Uplo => each(1, &|layout, _| layout.uplo = Uplo::Upper),
        Arg::Diag => each(1, &|layout, _| layout.diag = Diag::Unit),
        Arg::TransA => each(2, &|layout, index| layout.transa = [Trans::T, plain.adjoint()][index]),
        Arg::TransOrAdjoint => each(1, &|layout, _| layout.transa = plain.adjoint()),
        Arg::Jobz if plain.layout.jobs.left != Job::Skip => each(1, &|layout, _| layout.jobs.left = Job::Skip),
        Arg::Jobvr => each(1, &|layout, _| layout.jobs.right = Job::Skip),
        Arg::Jobu => each(3, &|layout, index| layout.jobs.left = OTHER_JOBS[index]),
        Arg::Jobvt => each(3, &|layout, index| layout.jobs.right = OTHER_JOBS[index]),
        Arg::JobBoth => {
            each(2, &|layout, index| [layout.jobs.left, layout.jobs.right] = [[Job::Skip, Job::All][index]; 2])
        }
        Arg::Range => each(2, &|layout, index| layout.jobs.subset = SUBSETS[index]),
        Arg::Itype => each(2, &|layout, index| layout.jobs.pencil = Pencil::ALL[index + 1]),
        // Half of a sample's singular values are below this.
        Arg::Rcond => each(1, &|layout, _| layout.jobs.rcond = 0.7),
        _ => Vec::new(),
    }
}

impl Testbed {
    /// A case's best time in this machine's LAPACK, if it has one.
    pub fn host_lapack_seconds(&self, case: &LapackCase) -> Result<Option<f64>, String> {
        let name = case.routine().to_string();
        let beside_blas = self.host.provider().and_then(|blas| blas.sibling(&Spelling::FORTRAN.name(&name)));
        let beside_blas = beside_blas.and_then(|address| Provider::new(address, Spelling::FORTRAN));
        let Some(lapack) = beside_blas.filter(|lapack| lapack.width == Width::Lp64).or_else(|| system::lapack(&name))
        else {
            return Ok(None);
        };
        let given = case.inputs()?;
        let run = || {
            let (arrays, began) = (given.duplicate(), Instant::now());
            // SAFETY: the function is this routine's, and has the 32-bit integers of an owned task.
            match unsafe { host::invoke_lapack(lapack.address, &arrays.task()) } {
                Ok(0) => Ok(began.elapsed().as_secs_f64()),
                ended => Err(format!("{} ended with {ended:?} on the CPU", case.0)),
            }
        };
        try_best_of(run).map(Some)
    }

    /// Its best time on the whole offloaded route, if the device computes it. The first result is checked.
    pub fn offloaded_lapack_seconds(&self, case: &LapackCase) -> Result<Option<f64>, String> {
        match self.device().map_or(LapackOutcome::Unsupported, |_| case.run()) {
            LapackOutcome::Right(_) => {}
            LapackOutcome::Unsupported => return Ok(None),
            LapackOutcome::Wrong(failure) => return Err(failure),
        }
        let given = case.inputs()?;
        try_best_of(|| case.offload(&given.duplicate())?.ok_or(format!("the device gave up {}", case.0))).map(Some)
    }
}
