//! Calling a Fortran routine on a task, with workspaces of our own.

use super::arguments::Arguments;
use crate::op::{Balance, Conditions, Goal, Item, Job, List, Problem, Subset, Task};
use crate::routine::{Arg, Encoded, Intent, LapackKind, Operand, Space};
use crate::sys::dl::Address;
use std::collections::TryReserveError;

/// Calls `function`, first to ask how much workspace it wants, and gives its `info`.
///
/// # Safety
/// `function` is the task's routine in Fortran's convention, with integers of the task's width.
pub unsafe fn invoke_lapack(function: Address, task: &Task) -> Result<i64, TryReserveError> {
    let problem = &task.problem;
    let item = |space| Item::of_workspace(space, problem.elem, task.width());
    let mut lengths = Space::ALL.map(|space| unstated_length(problem, space));
    if problem.kind.row().has(Arg::WorkspaceLength(Space::Main)) {
        let mut firsts = [Encoded::default(); Space::ALL.len()];
        let addresses = firsts.each_mut().map(|first| std::ptr::from_mut(first) as Address);
        // SAFETY: the task's arrays suit the function. A query writes only the first element of each workspace.
        let info = unsafe { call(function, task, addresses, [Space::QUERY; Space::ALL.len()]) };
        if info != 0 {
            return Ok(info);
        }
        for space in Space::ALL {
            // SAFETY: an encoded number has room for any item.
            let wanted = unsafe { List::new(addresses[space as usize], 1, item(space), Intent::In) }.get(0).re;
            // Single precision may have rounded it down.
            let wanted = (wanted * (1.0 + problem.elem.epsilon())) as usize;
            lengths[space as usize] = lengths[space as usize].max(wanted);
        }
    }
    let mut workspaces: [Vec<Encoded>; Space::ALL.len()] = Default::default();
    for space in Space::ALL {
        let bytes = lengths[space as usize].saturating_mul(item(space).bytes());
        workspaces[space as usize].try_reserve_exact(bytes.div_ceil(size_of::<Encoded>()))?;
    }
    let addresses = workspaces.each_mut().map(|workspace| workspace.as_mut_ptr() as Address);
    // SAFETY: the task's arrays suit the function, and each workspace has the length that is passed with it.
    Ok(unsafe { call(function, task, addresses, lengths.map(|length| length as i64)) })
}

/// What a workspace must hold where no query says so.
fn unstated_length(problem: &Problem, space: Space) -> usize {
    use LapackKind::*;
    let (short, long) = (problem.shorter(), problem.longer());
    let length = match (problem.kind, space) {
        (Heev | Hegv, Space::Real) => 3 * short,
        (Heevx | Hegvx, Space::Real) => 7 * short,
        (Syevx | Heevx | Sygvx | Hegvx, Space::Integer) | (Gesvd, Space::Real) => 5 * short,
        (Gesdd, Space::Real) if problem.has_vectors() => short * (5 * short + 7).max(2 * long + 2 * short + 1),
        (Gesdd, Space::Real) => 7 * short,
        (Gesdd, Space::Integer) => 8 * short,
        (Geev | Geevx, Space::Real) | (Geevx, Space::Integer) => 2 * short,
        _ => 0,
    };
    if space == Space::Real && !problem.elem.is_complex() { 1 } else { length.max(1) }
}

/// # Safety
/// As for [`invoke_lapack`], with these workspaces and lengths, by [`Space`].
unsafe fn call(function: Address, task: &Task, workspaces: [Address; 3], lengths: [i64; 3]) -> i64 {
    let (problem, layout) = (&task.problem, task.problem.layout);
    // A little-endian library of either width reads these integers alike, and a letter is its first byte.
    let integer = |value: i64| Encoded::integer(value as usize);
    let (size, letter) = (Encoded::integer, |letter: u8| Encoded::integer(letter.into()));
    let real = |value: f64| problem.elem.output().real().encode(value.into());
    let job = |job| match job {
        Job::Skip => letter(b'N'),
        Job::All if problem.goal() != Goal::Svd => letter(b'V'),
        Job::All => letter(b'A'),
        Job::Thin => letter(b'S'),
        Job::Overwrite => letter(b'O'),
    };
    let (range, bounds, places) = match layout.jobs.subset {
        Subset::All => (b'A', [0.0; 2], 0..0),
        Subset::Between { above, at_most } => (b'V', [above, at_most], 0..0),
        Subset::Numbered { start, end } => (b'I', [0.0; 2], start..end),
    };
    let ld = |operand| size(task.matrix(operand).place.ld);
    let row = problem.kind.row();
    let (mut stored, mut arguments) = (vec![Encoded::default(); row.arguments.len()], Arguments::default());
    let mut info = Encoded::default();
    for (arg, stored) in row.arguments_in(problem.elem).zip(&mut stored) {
        let mut store = |value| {
            *stored = value;
            stored.as_ptr() as Address
        };
        arguments.push_word(match arg {
            Arg::Side => store(letter(layout.side.letter())),
            Arg::Uplo => store(letter(layout.uplo.letter())),
            Arg::TransA | Arg::TransOrAdjoint => store(letter(layout.transa.letter())),
            Arg::Diag => store(letter(layout.diag.letter())),
            Arg::JobBoth if layout.jobs.right == Job::Overwrite => store(job(Job::Overwrite)),
            Arg::Jobz | Arg::Jobu | Arg::JobBoth => store(job(layout.jobs.left)),
            Arg::Jobvr | Arg::Jobvt => store(job(layout.jobs.right)),
            Arg::Balanc => store(letter(Balance::LETTERS[layout.jobs.balance as usize].0)),
            Arg::Sense => store(letter(Conditions::LETTERS[layout.jobs.conditions as usize].0)),
            Arg::Range => store(letter(range)),
            Arg::M => store(size(layout.m)),
            Arg::N => store(size(layout.n)),
            Arg::K => store(size(layout.k)),
            Arg::Lda => store(ld(Operand::A)),
            Arg::Ldb => store(ld(Operand::B)),
            Arg::Ldc => store(ld(Operand::C)),
            Arg::Vl => store(real(bounds[0])),
            Arg::Vu => store(real(bounds[1])),
            Arg::Il => store(size(places.start + 1)),
            Arg::Iu => store(size(places.end)),
            Arg::Abstol => store(real(layout.jobs.abstol)),
            Arg::Rcond => store(real(layout.jobs.rcond)),
            Arg::Itype => store(size(layout.jobs.pencil as usize + 1)),
            Arg::WorkspaceLength(space) => store(integer(lengths[space as usize])),
            Arg::Workspace(space) => workspaces[space as usize],
            Arg::Matrix(array) => task.matrix(array.operand).place.ptr as Address,
            Arg::List(role, _) => task.list(role).address_of(0..0, Intent::In),
            Arg::Info => &raw mut info as Address,
            _ => unreachable!("no LAPACK routine has {arg:?}"),
        });
    }
    crate::sys::deferral::release();
    // SAFETY: the list follows the routine's row, and what it points to outlives the call.
    unsafe {
        arguments.call(function);
        task.width().read(&raw const info as Address)
    }
}
