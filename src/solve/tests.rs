//! Every program, as far as it can be judged without running it.

use super::*;
use crate::op::{Job, Jobs, Problem};
use crate::plan::{Position, Slot};
use crate::routine::{Driver, Elem, Operand};

struct Start(Slot, usize);

impl Position<Slot> for Start {
    fn within(slot: Slot, offset_bytes: usize) -> Self {
        Self(slot, offset_bytes)
    }
}

fn problems() -> impl Iterator<Item = Problem> {
    let sizes = [[9, 5, 3], [5, 9, 3], [1, 1, 1], [300, 300, 300], [1100, 1100, 3]];
    let typed = move |&driver: &Driver| {
        driver.row().elems.iter().flat_map(move |&elem| sizes.map(|sizes| Problem::shaped(elem, driver, sizes)))
    };
    Driver::ALL.iter().flat_map(typed).flat_map(|problem| [problem, problem.with_jobs(Jobs::NONE)])
}

#[test]
fn every_kernel_stays_within_its_buffers() {
    for problem in problems() {
        for program in Method::all_for(&problem).iter().map(|&method| Program::new(&problem, method)) {
            for kernel in program.kernels() {
                assert!(!kernel.is_degenerate(), "{problem}: {kernel}");
                for block in kernel.operands().iter().map(|&operand| kernel.block(operand)) {
                    let (Start(slot, offset_bytes), ld) = (block.place.start(), block.place.ld);
                    let end = offset_bytes + ((block.cols - 1) * ld + block.rows) * block.format.bytes();
                    assert!(ld >= block.rows && end <= program.slots[slot.0].packed_bytes(), "{problem}: {kernel}");
                }
            }
        }
    }
}

#[test]
fn each_matrix_crosses_the_link_once() {
    let bytes = |driver, jobs: Option<Jobs>| {
        let problem = Problem::shaped(Elem::D, driver, [1024, 1024, 1024]);
        let program = Program::new(&jobs.map_or(problem, |jobs| problem.with_jobs(jobs)), Method::Plain);
        [program.upload_bytes(), program.download_bytes()].map(|bytes| bytes / (8 << 20))
    };
    let drivers = [Driver::Getri, Driver::Potri, Driver::Gesv, Driver::Sygvd, Driver::Gesdd, Driver::Gelsd];
    assert_eq!(drivers.map(|driver| bytes(driver, None)), [[1, 1], [1, 1], [2, 2], [2, 2], [1, 2], [2, 1]]);
    assert_eq!(bytes(Driver::Syevr, Some(Jobs::NONE)), [1, 0]);
}

#[test]
fn no_solver_has_left_eigenvectors() {
    let geev = Problem::shaped(Elem::D, Driver::Geev, [9, 9, 0]);
    assert_eq!(Method::all_for(&geev.with_jobs(Jobs { left: Job::All, ..Jobs::NONE })), []);
}

#[test]
fn inputs_that_were_left_as_they_were_are_no_result() {
    for problem in problems().filter(|problem| problem.shorter() == 5).map(|problem| miniature(&problem)) {
        let given = sample(&problem).unwrap();
        assert!(given.task().matrix(Operand::A).get(1, 0).is_finite());
        assert!(can_be_checked(&problem) && !is_plausible(&given.task(), &given.task()), "{problem}");
    }
}
