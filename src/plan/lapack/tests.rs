//! Every plan, as far as it can be judged without running it.

use super::*;
use crate::op::{Jobs, Operation};
use crate::plan::{Kernel, Location, Variant};
use crate::routine::{Elem, LapackKind, Width};

fn planned(problem: &Problem, method: Method) -> Plan {
    Plan::new(&Operation::Lapack(*problem), &Limits::of_memory(1 << 30), Variant { method, ..Variant::PLAIN }).unwrap()
}

fn problems() -> impl Iterator<Item = Problem> {
    let sizes = [[9, 5, 3], [5, 9, 3], [1, 1, 1], [300, 300, 300], [1100, 1100, 3]];
    let typed = move |&kind: &LapackKind| {
        kind.row().elems.iter().flat_map(move |&elem| sizes.map(|sizes| Problem::shaped(elem, kind, sizes)))
    };
    LapackKind::ALL.iter().flat_map(typed).flat_map(|problem| [problem, problem.with_jobs(Jobs::NONE)])
}

#[test]
fn every_kernel_stays_within_its_buffers() {
    for problem in problems() {
        for plan in Method::all_for(&problem).iter().map(|&method| planned(&problem, method)) {
            let assert_holds = |place, rows, cols, element_bytes| {
                let Location::Slot(view) = place else { panic!("{problem}: nothing is kept") };
                view.moved(|slot| ((), plan.slot_bytes[slot.0])).assert_holds(rows, cols, element_bytes);
            };
            for kernel in plan.kernels() {
                match kernel {
                    Kernel::Blas(call) | Kernel::Emulated(call) | Kernel::Scale(call, _) => {
                        assert!(!call.is_degenerate(), "{problem}: {call}");
                        for block in call.operands().iter().map(|&operand| call.block(operand)) {
                            assert_holds(block.place, block.rows, block.cols, block.format.bytes());
                        }
                    }
                    Kernel::Solver(call) => {
                        for array in call.arrays(Width::Ilp64) {
                            assert_holds(array.place, array.rows, array.cols, array.element_bytes);
                        }
                    }
                    Kernel::Batched(_) => panic!("{problem} has a batch"),
                }
            }
        }
    }
}

#[test]
fn each_matrix_crosses_the_link_once() {
    let bytes = |kind, jobs: Option<Jobs>| {
        let problem = Problem::shaped(Elem::D, kind, [1024, 1024, 1024]);
        let plan = planned(&jobs.map_or(problem, |jobs| problem.with_jobs(jobs)), Method::Plain);
        [plan.upload_bytes(), plan.download_bytes()].map(|bytes| bytes / (8 << 20))
    };
    let lapack_routines = [
        LapackKind::Getri,
        LapackKind::Potri,
        LapackKind::Gesv,
        LapackKind::Sygvd,
        LapackKind::Gesdd,
        LapackKind::Gelsd,
    ];
    assert_eq!(lapack_routines.map(|kind| bytes(kind, None)), [[1, 1], [1, 1], [2, 2], [2, 2], [1, 2], [2, 1]]);
    assert_eq!(bytes(LapackKind::Syevr, Some(Jobs::NONE)), [1, 0]);
}

#[test]
fn no_solver_has_left_eigenvectors() {
    let geev = Problem::shaped(Elem::D, LapackKind::Geev, [9, 9, 0]);
    assert_eq!(Method::all_for(&geev.with_jobs(Jobs { left: Job::All, ..Jobs::NONE })), []);
}
