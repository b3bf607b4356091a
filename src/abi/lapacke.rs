//! The path of a valid LAPACKE call. It is routed as the Fortran routine is. If it stays, it goes untouched
//! to the caller's own LAPACKE. What that would do besides, we do only once the call is ours.

use super::binding::Binding;
use super::decode::LapackeCall;
use super::lapack::{self, Interface};
use super::outcome::{Then, account};
use super::row_major::{ColumnMajor, has_nan, seen_by_columns};
use super::workspace::Workspaces;
use crate::host::{Arguments, Convention, Width, invoke_lapack};
use crate::op::{Block, Fill, Goal, Item, Jobs, List, Problem, Subset, Task, Valid};
use crate::policy::Reason;
use crate::routine::{Arg, Intent, LapackKind, Operand, Role, Scalar, Space};
use crate::runtime::tally::{Subject, stayed};
use crate::sys::guest::Guest;
use std::cell::{Cell, LazyCell};

/// LAPACKE's two codes for a lack of memory.
const WORK_MEMORY_ERROR: i64 = -1010;
const TRANSPOSE_MEMORY_ERROR: i64 = -1011;

/// Handles one call.
///
/// # Safety
/// The call's arrays are as its routine requires, and `arguments` are its own.
pub unsafe fn handle(binding: &Binding, call: &LapackeCall, arguments: Arguments, guest: &mut Guest) -> Then {
    let (host, width, target) = (&binding.host, binding.width, binding.target());
    let refuse = |reason, code| {
        account(binding, || Subject::without_sizes(binding.entry), stayed(reason));
        target.map_or(Then::Give(code), Then::Jump)
    };
    let Some(ColumnMajorForm { problem, copies }) = ColumnMajorForm::of(call) else {
        return refuse(Reason::Unsupported, TRANSPOSE_MEMORY_ERROR);
    };
    let place =
        |operand: Operand| copies[operand as usize].as_ref().map_or(call.places[operand as usize], ColumnMajor::matrix);
    // SAFETY: a place is the program's array, or a copy with room for it that is loaded before the task runs.
    let task = unsafe { Task::new(problem, Operand::ALL.map(place), call.lists, width) };
    let copies_but = |unwanted: Intent| {
        let is_wanted =
            move |&operand: &Operand| problem.kind.row().array(operand).is_some_and(|array| array.intent != unwanted);
        Operand::ALL.into_iter().filter(is_wanted).filter_map(|operand| copies[operand as usize].as_ref())
    };
    // SAFETY: the task has the call's own lists, and the program's arrays are readable until it returns.
    let nan = LazyCell::new(|| unsafe { first_nan(binding, call, &task) });
    // SAFETY: each copy is loaded from the program's array of an input, which is readable.
    let loaded = LazyCell::new(|| copies_but(Intent::Out).for_each(|copy| unsafe { copy.load(host) }));
    if target.is_none() {
        if let Some(position) = nan.filter(|_| checks_for_nan()) {
            return refuse(Reason::Invalid, -position);
        }
        LazyCell::force(&loaded);
    }
    let take_over = || {
        // SAFETY: the workspaces are this call's, and the target takes its arguments.
        let is_ours = nan.is_none() && unsafe { call.workspaces.suffice(&problem, width, arguments, target) };
        is_ours.then(|| LazyCell::force(&loaded)).is_some()
    };
    let result = Cell::new(0);
    let finish = |info| {
        result.set(info);
        // SAFETY: the row says that these matrices are written, and `superb` has an entry for each superdiagonal.
        unsafe {
            copies_but(Intent::In).for_each(|copy| copy.store(host));
            if let Some(superb) = call.superb {
                let (len, item) = (problem.shorter().saturating_sub(1), Item::Number(problem.elem.output().real()));
                List::new(superb, len, item, Intent::Out).fill(std::iter::repeat_n(Scalar::ZERO, len));
            }
        }
    };
    let on_host = |function| match target {
        // SAFETY: the target takes the caller's own arguments.
        Some(_) => result.set(width.narrow(unsafe { arguments.call(function) })),
        // SAFETY: without one, this is the Fortran routine, in the caller's width.
        None => unsafe { invoke_lapack(function, &task) }.map_or_else(|_| result.set(WORK_MEMORY_ERROR), finish),
    };
    let amend = |change: &dyn Fn()| {
        if result.get() == 0 {
            // SAFETY: the row says that these matrices are written, and the CPU has just done so.
            unsafe {
                copies_but(Intent::In).for_each(|copy| copy.load(host));
                change();
                copies_but(Intent::In).for_each(|copy| copy.store(host));
            }
        }
    };
    let function = target.or(binding.natural.as_ref().map(|fortran| fortran.address));
    let forward = function.map(|function| move || on_host(function));
    let forward = forward.as_ref().map(|forward| forward as _);
    match lapack::handle(
        binding,
        &task,
        Interface { forward, has_room: &take_over, set_info: &finish, amend: &amend, fit: None },
        guest,
    ) {
        Then::Return => Then::Give(result.get()),
        then @ (Then::Give(_) | Then::Jump(_) | Then::Reject(..)) => then,
    }
}

/// gelsd's query also gives the lengths of the two workspaces whose lengths are no arguments. A call that has
/// no LAPACKE to go to uses neither.
///
/// # Safety
/// The workspaces are those of a query of `problem` in this width.
pub unsafe fn give_unstated_lengths(problem: &Problem, workspaces: &Workspaces, width: Width) {
    let items = [(Space::Real, Item::Number(problem.elem.output().real())), (Space::Integer, Item::Integer(width))];
    for (space, item) in items {
        let address = workspaces.addresses[space as usize];
        if problem.kind == LapackKind::Gelsd && address != 0 {
            // SAFETY: each workspace of that query has a first element.
            unsafe { List::new(address, 1, item, Intent::Out) }.set(0, Scalar::ONE);
        }
    }
}

/// The column-major problem that has a call's result.
struct ColumnMajorForm {
    problem: Problem,
    /// By operand: what it has in place of the caller's matrix.
    copies: [Option<ColumnMajor>; Operand::ALL.len()],
}

impl ColumnMajorForm {
    /// `None` if there is no memory for the copies.
    fn of(call: &LapackeCall) -> Option<Self> {
        let mut form = Self { problem: call.problem, copies: Default::default() };
        if call.row_major && matches!(call.problem.kind, LapackKind::Potrf | LapackKind::Potri | LapackKind::Trtri) {
            // The result for a transposed triangle is the transposed result.
            form.problem.layout.uplo = call.problem.layout.uplo.other();
        } else if call.row_major {
            for operand in Operand::ALL {
                if let Some(block) = call.problem.block(operand) {
                    form.copies[operand as usize] =
                        Some(ColumnMajor::new(block.placed(call.places[operand as usize]))?);
                }
            }
        }
        Some(form)
    }
}

/// Whether a LAPACKE would look for NaN.
fn checks_for_nan() -> bool {
    std::env::var("LAPACKE_NANCHECK").map_or(true, |value| value.trim().parse::<i32>().is_ok_and(|flag| flag != 0))
}

/// The position of the first input that LAPACKE's high-level form would find a NaN in. It takes them by name.
///
/// # Safety
/// The call's arrays are as its routine requires, and the task has its lists.
unsafe fn first_nan(binding: &Binding, call: &LapackeCall, task: &Task) -> Option<i64> {
    if binding.spelling.convention != Convention::Lapacke {
        return None;
    }
    let (problem, jobs) = (call.problem, call.problem.layout.jobs);
    let in_matrix = |operand: Operand| {
        // What eigenvectors will fill is a triangle as yet, and reflectors are looked at with the R above them.
        let block = problem.with_jobs(Jobs::NONE).block(operand).expect("the row has it");
        let fill = if problem.goal() == Goal::ApplyQ { Fill::Full } else { block.fill };
        let block = Block { fill, ..block.placed(call.places[operand as usize]) };
        // SAFETY: the block is the program's own array, seen in the order in which it is stored.
        has_nan(&unsafe { Valid::new(if call.row_major { seen_by_columns(block) } else { block }) }, &binding.host)
    };
    let name_if_nan = |arg| match (arg, jobs.subset) {
        (Arg::Matrix(array), _) if array.intent != Intent::Out => {
            in_matrix(array.operand).then_some(["a", "b", "c"][array.operand as usize])
        }
        (Arg::List(Role::Tau, Intent::In), _) => {
            task.list(Role::Tau).to_vec().iter().any(|tau| tau.is_nan()).then_some("tau")
        }
        (Arg::Abstol, _) => jobs.abstol.is_nan().then_some("abstol"),
        (Arg::Rcond, _) => jobs.rcond.is_nan().then_some("rcond"),
        (Arg::Vl, Subset::Between { above, .. }) => above.is_nan().then_some("vl"),
        (Arg::Vu, Subset::Between { at_most, .. }) => at_most.is_nan().then_some("vu"),
        _ => None,
    };
    // The layout is the first argument.
    let inputs = problem.kind.row().arguments_in(problem.elem).zip(2..);
    inputs.filter_map(|(arg, position)| Some((name_if_nan(arg)?, position))).min().map(|(_, position)| position)
}
