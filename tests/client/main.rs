//! A BLAS client that the tests run with the library preloaded. It prints how many products it asked for.

mod case;

use case::{Case, KINDS, Layout, cases, symbol};
use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngSeed, TestCaseError, TestRunner};
use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

fn runner(cases: usize, seed: usize) -> TestRunner {
    TestRunner::new(Config {
        cases: cases as u32,
        rng_seed: RngSeed::Fixed(seed as u64),
        failure_persistence: None,
        ..Config::default()
    })
}

fn properties(count: usize, seed: usize, largest: usize) -> usize {
    let products = AtomicUsize::new(0);
    let result = runner(count, seed).run(&cases(largest), |case| {
        products.fetch_add(case.has_product().into(), Relaxed);
        case.check().map_err(TestCaseError::fail)
    });
    result.unwrap();
    products.into_inner()
}

/// Products so thin, and so large, that their tiles are lengthened and their inner sums cut.
fn thin() -> usize {
    const AS_STORED: usize = 0;
    const CONJUGATED: usize = 2;
    let shapes = [([1700, 5, 2700], AS_STORED, 'd'), ([5, 1100, 2100], CONJUGATED, 'z')];
    let cases = shapes.into_iter().flat_map(|(sizes, trans, elem)| {
        [0.0, 0.5].map(|beta| Case {
            kind: "gemm",
            elem,
            layout: Layout::Fortran,
            spelling: 0,
            flags: [0, 0, trans, trans, 0],
            sizes,
            padding: [1; 3],
            alpha: [1.5, 0.0],
            beta: [beta, 0.0],
        })
    });
    cases.map(|case| case.check().unwrap_or_else(|error| panic!("{case:?}: {error}"))).count()
}

/// A function of `control.h`, whose library `MOCK_CONTROL` names.
fn mock(name: &str) -> usize {
    let path = std::ffi::CString::new(std::env::var("MOCK_CONTROL").unwrap()).unwrap();
    // SAFETY: the path is a C string.
    symbol(unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW) } as usize, name)
}

fn stat(name: &CStr) -> i64 {
    // SAFETY: this is its type in control.h.
    unsafe { std::mem::transmute::<usize, extern "C" fn(*const c_char) -> i64>(mock("mock_stat"))(name.as_ptr()) }
}

/// Fails each step of each routine in turn, in a child of its own, until a step is beyond the last.
fn faults(fault: usize, beta: usize, only: Option<&String>) -> usize {
    // SAFETY: this is its type in control.h.
    let arm = unsafe { std::mem::transmute::<usize, extern "C" fn(usize, usize)>(mock("mock_arm")) };
    // SAFETY: likewise.
    let use_log = unsafe { std::mem::transmute::<usize, extern "C" fn(*const c_char)>(mock("mock_use_log")) };
    let fail_step = |case: &Case, step| {
        // SAFETY: this process has one thread, and no device.
        unsafe {
            if libc::fork() == 0 {
                let _ = std::fs::remove_file("child.log");
                use_log(c"child.log".as_ptr());
                // The start and the first-use checks are the same for all: gemm and trsm go through them.
                if !["gemm", "trsm"].contains(&case.kind) {
                    Case { sizes: [1; 3], ..case.clone() }.check().unwrap();
                }
                arm(step, fault);
                case.check().unwrap_or_else(|error| panic!("{case:?} with step {step} failing: {error}"));
                let fired = stat(c"faults") > 0;
                case.check().unwrap();
                assert_eq!(stat(c"registered"), 0, "{case:?} with step {step} failing left memory registered");
                assert_eq!(stat(c"violations"), 0, "{case:?} with step {step} failing");
                let is_direct = std::env::var("MOCK_REGISTERS").is_ok() && !case.kind.starts_with("tr");
                assert!(fired || !is_direct || stat(c"direct_up") > 8 * 130 * 100, "{case:?} was staged");
                libc::_exit(if fired { 0 } else { 7 });
            }
            let mut status = 0;
            libc::wait(&mut status);
            assert!(status == 0 || status == 7 << 8, "{case:?} with step {step} failing: status {status:#x}");
            status == 0
        }
    };
    let steps =
        KINDS.into_iter().enumerate().filter(|(_, kind)| only.is_none_or(|only| only == kind)).map(|(index, kind)| {
            let flags = [index % 2, index / 2 % 2, index % 3, 0, 0];
            let case = Case {
                kind,
                elem: 'd',
                layout: Layout::Fortran,
                spelling: 0,
                flags,
                sizes: [140, 130, 135],
                padding: [1; 3],
                alpha: [1.5, 0.0],
                beta: [beta as f64, 0.0],
            }
            .valid();
            let steps = (1..).take_while(|&step| fail_step(&case, step)).count();
            assert!(steps > 15, "{kind} took only {steps} steps");
            steps
        });
    steps.sum()
}

/// Mixed calls from many threads. Memory after the last quarter must be what it was after the first.
fn soak(calls: usize, threads: usize) -> usize {
    let products = AtomicUsize::new(0);
    let quarter = |round: usize| {
        let work = |thread: usize| {
            let mut runner = runner(0, round * threads + thread);
            for _ in 0..calls / threads / 4 {
                let case = cases(20).new_tree(&mut runner).unwrap().current();
                products.fetch_add(case.has_product().into(), Relaxed);
                case.check().unwrap_or_else(|error| panic!("{case:?}: {error}"));
            }
        };
        std::thread::scope(|scope| (0..threads).for_each(|thread| _ = scope.spawn(move || work(thread))));
        // SAFETY: this only reads the allocator's counters.
        let heap = unsafe { libc::mallinfo2() };
        let of_mock = stat(c"held") + stat(c"pinned");
        let is_here = stat(c"process") == std::process::id().into();
        ((heap.uordblks + heap.hblkhd) as i64 - if is_here { of_mock } else { 0 }, of_mock)
    };
    let [(first_heap, _), .., (last_heap, last_device)] = [0, 1, 2, 3].map(quarter);
    assert!(last_heap - first_heap < 1 << 20, "the heap grew from {first_heap} to {last_heap} bytes");
    assert!(last_device < 2 << 20, "{last_device} bytes of device memory and staging are held");
    products.into_inner()
}

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let number = |index: usize| arguments[index].parse().unwrap();
    let count = match arguments[0].as_str() {
        "properties" => properties(number(1), number(2), number(3)),
        "thin" => thin(),
        "faults" => faults(number(1), number(2), arguments.get(3)),
        "soak" => soak(number(1), number(2)),
        other => panic!("no such command: {other}"),
    };
    println!("{count}");
}
