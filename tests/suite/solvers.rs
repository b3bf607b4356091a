//! Each vendor's LAPACK and batched gemm, called directly through its back end.
//!
//! A back end reads the process's environment, so each test runs itself again in a child that has the target's.

mod rig;

use crate::support::build;
use crate::support::run::{Run, Target, on_each};
use offblas::device::{Fault, Resumed, Solved, Work, solver_status};
use offblas::op::{BatchedGemm, Call, Place, Primitive::*, Strides, Vectors};
use offblas::routine::{Elem, Kind, Routine, Scalar, Side, Trans, Uplo};
use rig::{Dense, Injected, Rig, host, with_rig};

/// Tall, and with no size that is a multiple of a block.
const M: usize = 45;
const N: usize = 37;

fn on_solver(target: Target) -> impl FnOnce(Run) -> Run {
    move |run| run.on_solver(target)
}

fn lu_and_its_solves_agree(rig: &mut Rig) {
    for (m, n) in [(M, N), (N, M), (1, 1), (N, N)] {
        let matrix = rig.random(m, n);
        let (a, pivots) = (rig.upload(&matrix), rig.room(m, 1));
        rig.solves(Getrf { m, n, a, pivots });
        let (factors, expected) = host::getrf(&matrix);
        assert_eq!(rig.pivots(pivots, m.min(n)), expected);
        rig.holds(a, &factors, "getrf");
        let transpositions = &Trans::ALL[..if rig.elem.is_complex() { 3 } else { 2 }];
        for &trans in transpositions.iter().filter(|_| m == n) {
            let solution = rig.random(n, 5);
            let b = rig.upload(&matrix.op(trans).times(&solution));
            rig.solves(Getrs { trans, n, nrhs: 5, a, pivots, b });
            let solved = rig.download(b, n, 5);
            rig.is_near(&matrix.op(trans).times(&solved), &matrix.op(trans).times(&solution), "getrs");
        }
    }
}

fn cholesky_agrees(rig: &mut Rig) {
    for &uplo in Uplo::ALL {
        let matrix = rig.positive_definite(N);
        let a = rig.upload(&matrix.triangle(uplo, f64::NAN));
        rig.solves(Potrf { uplo, n: N, a });
        let factor = rig.download(a, N, N).triangle(uplo, 0.0);
        rig.is_near(&factor, &host::potrf(uplo, &matrix).triangle(uplo, 0.0), "potrf");
    }
}

fn qr_agrees(rig: &mut Rig) {
    let adjoint = if rig.elem.is_complex() { Trans::C } else { Trans::T };
    for (m, n) in [(M, N), (N, M)] {
        let (matrix, k) = (rig.random(m, n), m.min(n));
        let (a, tau) = (rig.upload(&matrix), rig.room(k, 1));
        rig.solves(Geqrf { m, n, a, tau });
        let (factors, scales) = host::geqrf(&matrix);
        rig.holds(a, &factors, "geqrf");
        rig.holds(tau, &scales, "tau");
        let q = host::full_q(&factors, &scales);
        for trans in [Trans::N, adjoint] {
            let (left, right) = (rig.random(m, 6), rig.random(6, m));
            let c = rig.upload(&left);
            rig.solves(Ormqr { side: Side::Left, trans, m, n: 6, k, a, tau, c });
            rig.holds(c, &q.op(trans).times(&left), "ormqr from the left");
            let c = rig.upload(&right);
            rig.solves(Ormqr { side: Side::Right, trans, m: 6, n: m, k, a, tau, c });
            rig.holds(c, &right.times(&q.op(trans)), "ormqr from the right");
        }
        for n in [k, m] {
            let a = rig.upload(&factors.with_columns(n));
            rig.solves(Orgqr { m, n, k, a, tau });
            rig.holds(a, &q.with_columns(n), "orgqr");
        }
    }
}

fn hermitian_eigenvalues_agree(rig: &mut Rig) {
    for (&uplo, vectors) in Uplo::ALL.iter().flat_map(|uplo| [(uplo, Vectors::None), (uplo, Vectors::Thin)]) {
        let matrix = rig.positive_definite(N);
        let (a, values) = (rig.upload(&matrix.triangle(uplo, f64::NAN)), rig.room(N, 1));
        rig.solves(Syevd { vectors, uplo, n: N, a, values });
        let values = rig.reals(values, N);
        rig.is_near(&values, &host::heev(&matrix), "syevd's values");
        if vectors != Vectors::None {
            let z = rig.download(a, N, N);
            rig.is_near(&z.scaled(&values).times(&z.op(Trans::C)), &matrix, "syevd's vectors");
        }
    }
}

/// Room for `vectors` of a side of this length, and how many there are.
fn room_for(rig: &mut Rig, vectors: Vectors, length: usize) -> (rig::Placed, usize) {
    match vectors {
        Vectors::None => (rig.room(1, 1), 0),
        Vectors::Thin => (rig.room(length, N), N),
        Vectors::All => (rig.room(length, length), length),
    }
}

/// `u` and `v` have no columns where they were not computed.
fn is_svd(rig: &Rig, matrix: &Dense, values: &Dense, u: &Dense, v: &Dense) {
    rig.is_near(values, &host::singular_values(matrix), "singular values");
    for (vectors, side) in [(u, matrix.op(Trans::C)), (v, matrix.clone())].into_iter().filter(|(x, _)| x.cols > 0) {
        rig.is_near(&vectors.op(Trans::C).times(vectors), &Dense::identity(vectors.cols), "orthogonality");
        let images = side.times(&vectors.with_columns(N));
        let squares = Dense::identity(N).scaled(values).scaled(values);
        rig.is_near(&images.op(Trans::C).times(&images), &squares, "singular vectors");
    }
    if u.cols > 0 && v.cols > 0 {
        rig.is_near(&u.with_columns(N).scaled(values).times(&v.op(Trans::C)), matrix, "the SVD's product");
    }
}

fn svd_agrees(rig: &mut Rig) {
    for left in [Vectors::None, Vectors::Thin, Vectors::All] {
        for right in [Vectors::None, Vectors::Thin] {
            let matrix = rig.random(M, N);
            let (a, values) = (rig.upload(&matrix), rig.room(N, 1));
            let ((u, u_count), (vt, v_count)) = (room_for(rig, left, M), room_for(rig, right, N));
            rig.solves(Gesvd { left, right, m: M, n: N, a, values, u, vt });
            let (values, u, vt) = (rig.reals(values, N), rig.download(u, M, u_count), rig.download(vt, v_count, N));
            is_svd(rig, &matrix, &values, &u, &vt.op(Trans::C));
        }
    }
}

/// The checks of the primitives that every vendor has.
const COMMON: [fn(&mut Rig); 5] =
    [lu_and_its_solves_agree, cholesky_agrees, qr_agrees, hermitian_eigenvalues_agree, svd_agrees];

fn the_common_primitives_agree_with_the_host(target: Target) {
    with_rig(on_solver(target), |rig| {
        for elem in Elem::STANDARD {
            rig.elem = elem;
            COMMON.into_iter().for_each(|check| check(rig));
        }
    });
}
on_each!(the_common_primitives_agree_with_the_host: Cuda Rocm6 Oneapi);

fn polar_svd_agrees(rig: &mut Rig) {
    for vectors in [Vectors::None, Vectors::Thin, Vectors::All] {
        let matrix = rig.random(M, N);
        let (a, values) = (rig.upload(&matrix), rig.room(N, 1));
        let ((u, u_count), (v, v_count)) = (room_for(rig, vectors, M), room_for(rig, vectors, N));
        rig.solves(Gesvdp { vectors, m: M, n: N, a, values, u, v });
        let (values, u, v) = (rig.reals(values, N), rig.download(u, M, u_count), rig.download(v, N, v_count));
        is_svd(rig, &matrix, &values, &u, &v);
    }
}

fn general_eigenvalues_agree(rig: &mut Rig) {
    for vectors in [Vectors::None, Vectors::Thin] {
        let matrix = rig.random(N, N);
        let (a, values, (right, count)) = (rig.upload(&matrix), rig.room(2 * N, 1), room_for(rig, vectors, N));
        rig.solves(Geev { vectors, n: N, a, values, right });
        let (mut found, mut z) = (rig.download(values, N, 1), rig.download(right, N, count));
        if !rig.elem.is_complex() {
            let (parts, packed) = (rig.reals(values, 2 * N), z);
            found = Dense::from_fn(N, 1, |row, _| parts.at(row, 0) + Scalar::I * parts.at(N + row, 0));
            z = Dense::from_fn(N, count, |row, col| match found.at(col, 0).im {
                0.0 => packed.at(row, col),
                0.0.. => packed.at(row, col) + Scalar::I * packed.at(row, col + 1),
                _ => packed.at(row, col - 1) - Scalar::I * packed.at(row, col),
            });
        }
        let expected = host::eigenvalues(&matrix);
        let nearest = Dense::from_fn(N, 1, |row, _| {
            let distance = |value: &Scalar| (value - expected.at(row, 0)).norm();
            (0..N).map(|i| found.at(i, 0)).min_by(|x, y| distance(x).total_cmp(&distance(y))).unwrap()
        });
        rig.is_near(&nearest, &expected, "geev's values");
        if count > 0 {
            rig.is_near(&matrix.times(&z), &z.scaled(&found), "geev's vectors");
        }
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn the_primitives_of_cusolver_alone_agree_with_the_host() {
    let ended = with_rig(on_solver(Target::Cuda), |rig| {
        for elem in Elem::STANDARD {
            rig.elem = elem;
            polar_svd_agrees(rig);
            general_eigenvalues_agree(rig);
        }
    });
    assert_eq!(["solver_gesvdp", "solver_geev", "solver_calls"].map(|name| ended.stat(name)), [12, 8, 20]);
}

fn a_rejected_matrix_leaves_the_solver_working(target: Target) {
    with_rig(on_solver(target), |rig| {
        let (zeros, pivots) = (Dense::from_fn(N, N, |_, _| Scalar::ZERO), rig.room(N, 1));
        let a = rig.upload(&zeros);
        assert_eq!(rig.run(Potrf { uplo: Uplo::Lower, n: N, a }), Ok(Solved::No));
        cholesky_agrees(rig);
        let a = rig.upload(&zeros);
        assert_eq!(rig.run(Getrf { m: N, n: N, a, pivots }), Ok(Solved::No));
        // These have no info of their own in rocSOLVER.
        qr_agrees(rig);
    });
}
on_each!(a_rejected_matrix_leaves_the_solver_working: Cuda Rocm6 Oneapi);

#[test]
#[ignore = "needs tests/setup"]
fn cusolver_giving_up_or_perturbing_is_no_result() {
    with_rig(on_solver(Target::Cuda), |rig| {
        let (values, none) = (rig.room(2 * N, 1), rig.room(1, 1));
        let a = rig.upload(&Dense::identity(N).triangle(Uplo::Lower, f64::NAN));
        assert_eq!(rig.run(Geev { vectors: Vectors::None, n: N, a, values, right: none }), Ok(Solved::No));
        let low_rank = rig.random(M, 3).times(&rig.random(3, N));
        let a = rig.upload(&low_rank);
        assert_eq!(rig.run(Gesvdp { vectors: Vectors::None, m: M, n: N, a, values, u: none, v: none }), Ok(Solved::No));
        cholesky_agrees(rig);
    });
}

fn what_a_solver_lacks_is_refused_alone(target: Target) {
    let lacking = |run: Run| run.on_solver(target).env("MOCK_SOLVER_LACKS", "geev,modes,potrf");
    with_rig(lacking, |rig| {
        let (a, vectors) = (rig.room(N, N), Vectors::None);
        rig.refuses(Geev { vectors, n: N, a, values: a, right: a }, "geev");
        if target != Target::Oneapi {
            rig.refuses(Potrf { uplo: Uplo::Lower, n: N, a }, "potrf");
            let a = a.with_ld(50_000);
            rig.refuses(Orgqr { m: a.ld, n: a.ld, k: 1, a, tau: a }, "32-bit");
            let a = a.with_ld(46_100);
            let cause = if target == Target::Cuda { "sizing a workspace" } else { "overflow" };
            rig.refuses(Syevd { vectors, uplo: Uplo::Lower, n: a.ld, a, values: a }, cause);
        }
        qr_agrees(rig);
    });
}

on_each!(an_order_that_would_overflow_within_the_solver_is_refused: Cuda Rocm6);
fn an_order_that_would_overflow_within_the_solver_is_refused(target: Target) {
    with_rig(on_solver(target), |rig| {
        let (room, vectors) = (rig.room(1, 1), Vectors::Thin);
        let of_order = |n| {
            let a = room.with_ld(n);
            match target {
                Target::Cuda => Gesvd { left: vectors, right: vectors, m: n, n, a, values: a, u: a, vt: a },
                _ => Syevd { vectors, uplo: Uplo::Lower, n, a, values: a },
            }
        };
        let largest = if target == Target::Cuda { 18_918 } else { 32_767 };
        assert!(rig.workspace_bytes(of_order(largest)).is_ok());
        rig.refuses(of_order(largest + 1), "overflow");
    });
}
on_each!(what_a_solver_lacks_is_refused_alone: Cuda Rocm6 Oneapi);

fn a_type_that_a_variable_would_lower_is_refused(target: Target) {
    let lowered = |run: Run| run.on_solver(target).envs("NVIDIA_TF32_OVERRIDE=1 MKL_BLAS_COMPUTE_MODE=FLOAT_TO_BF16");
    with_rig(lowered, |rig| {
        cholesky_agrees(rig);
        rig.elem = Elem::S;
        let variable = if target == Target::Cuda { "NVIDIA_TF32_OVERRIDE" } else { "MKL_BLAS_COMPUTE_MODE" };
        let a = rig.room(N, N);
        rig.refuses(Potrf { uplo: Uplo::Lower, n: N, a }, variable);
    });
}
on_each!(a_type_that_a_variable_would_lower_is_refused: Cuda Oneapi);

#[test]
#[ignore = "needs tests/setup"]
fn what_onemkl_throws_in_queued_work_is_told_as_what_it_is() {
    let throwing = |run: Run| {
        let script = format!(
            "g++ -std=c++17 -w -fPIC -shared -I{0}/include -I{0}/include/sycl $T/mocks/sycl_lapack_faults.cpp \
                 -Wl,--no-as-needed {0}/lib/libsycl.so.? {0}/lib/libmkl_{{sycl_blas,intel_lp64,tbb_thread,core}}.so.? \
                 -Wl,--disable-new-dtags,-rpath,{0}/lib -o faults.so",
            build::dependency("oneapi")
        );
        let faults = build::once("lapack-faults", |folder| _ = build::shell(folder, &script)) + "/faults.so";
        run.on_solver(Target::Oneapi).env("LD_PRELOAD", faults)
    };
    with_rig(throwing, |rig| {
        let a = rig.upload(&Dense::identity(3));
        let [rejected, short, lost] = [1, 2, 3].map(|n| rig.run(Potrf { uplo: Uplo::Lower, n, a }));
        assert_eq!(rejected, Ok(Solved::No));
        assert!(matches!((&short, &lost), (Err(Fault::OutOfMemory(_)), Err(Fault::Lost(_)))), "{short:?} {lost:?}");
    });
}

fn a_solver_never_calls_the_programs_blas_or_lapack(target: Target) {
    const ORDER: usize = 150;
    let preloaded =
        |run: Run| run.on_solver(target).env("LD_PRELOAD", build::library()).env("OFFBLAS_REPORT", "report.json");
    let ended = with_rig(preloaded, |rig| {
        let (m, n, k, uplo, vectors) = (ORDER, ORDER, ORDER, Uplo::Lower, Vectors::Thin);
        let (matrix, list, u, vt) = (rig.positive_definite(n), rig.room(n, 1), rig.room(n, n), rig.room(n, n));
        let [lu, b, cholesky, qr, eigen, svd] = [(); 6].map(|()| rig.upload(&matrix));
        rig.solves(Getrf { m, n, a: lu, pivots: list });
        rig.solves(Getrs { trans: Trans::N, n, nrhs: n, a: lu, pivots: list, b });
        rig.solves(Potrf { uplo, n, a: cholesky });
        rig.solves(Geqrf { m, n, a: qr, tau: list });
        rig.solves(Ormqr { side: Side::Left, trans: Trans::N, m, n, k, a: qr, tau: list, c: b });
        rig.solves(Orgqr { m, n, k, a: qr, tau: list });
        rig.solves(Syevd { vectors, uplo, n, a: eigen, values: list });
        rig.solves(Gesvd { left: vectors, right: vectors, m, n, a: svd, values: list, u, vt });
        rig::call_preloaded_sgemm();
    });
    assert_eq!(ended.routines(), ["sgemm"]);
}
on_each!(a_solver_never_calls_the_programs_blas_or_lapack: Cuda Rocm6 Oneapi);

#[test]
#[ignore = "needs tests/setup"]
fn the_h200_stand_in_computes_small_problems() {
    let on_card = |run: Run| {
        let script = format!("CARD_FOLDER=$PWD {} true", build::source("benches/h200/run"));
        let card = build::once("h200-solver", |folder| _ = build::shell(folder, &script));
        run.path(&card).env("OFFBLAS_SYSROOT", card)
    };
    with_rig(on_card, |rig| {
        for elem in Elem::STANDARD {
            rig.elem = elem;
            COMMON.into_iter().chain([polar_svd_agrees, general_eigenvalues_agree]).for_each(|check| check(rig));
        }
        batches_agree(rig, &Elem::STANDARD);
    });
}

fn a_missing_solver_is_named_with_its_cure(target: Target) {
    let (cause, cure) = match target {
        Target::Cuda => ("libcusolver.so.12 was not found beside", "nvidia-cusolver"),
        Target::Rocm5 | Target::Rocm6 => ("librocsolver.so.0 was not found beside", "rocSOLVER"),
        Target::Oneapi => ("oneapi-lapack-1.so is not built", "onemkl-sycl-lapack"),
        Target::Opencl | Target::Rusticl => ("no LAPACK", "vendor's"),
    };
    with_rig(
        |run| run.on(target),
        |rig| {
            let missing = solver_status(rig.backend, &mut *rig.device).unwrap_err();
            assert!(missing.cause.contains(cause) && missing.cure.contains(cure), "{missing:?}");
        },
    );
}
on_each!(a_missing_solver_is_named_with_its_cure: Cuda Rocm6 Oneapi Opencl);

#[test]
#[ignore = "needs tests/setup"]
fn cusolver_is_found_in_the_wheel_beside_that_of_cublas() {
    let wheels = |run: Run| {
        let script = format!(
            "mkdir -p nvidia/cublas/lib nvidia/cusolver/lib
             cp {0}/libcublas.so.13 nvidia/cublas/lib/libcublas.so.12
             cp {0}/libcusolver.so.12 nvidia/cusolver/lib/libcusolver.so.11",
            build::cusolver_mock()
        );
        let site = build::once("cu12-wheels", |folder| _ = build::shell(folder, &script));
        run.on(Target::Cuda).env("PYTHONPATH", site).env("MOCK_DRIVER", 12040)
    };
    with_rig(wheels, |rig| {
        let file = solver_status(rig.backend, &mut *rig.device).unwrap();
        assert!(file.ends_with("cusolver/lib/libcusolver.so.11"), "{file:?}");
        cholesky_agrees(rig);
    });
}

#[test]
#[ignore = "needs tests/setup"]
fn a_rocsolver_of_another_rocblas_is_not_used() {
    let mixed = |run: Run| {
        let script = format!("cp {}/lib/librocsolver.so.0 .", build::rocsolver_mock());
        run.on(Target::Rocm5).path(&build::once("rocsolver-alone", |folder| _ = build::shell(folder, &script)))
    };
    with_rig(mixed, |rig| {
        let missing = solver_status(rig.backend, &mut *rig.device).unwrap_err();
        assert!(missing.cause.contains("built for another rocBLAS"), "{missing:?}");
    });
}

#[test]
#[ignore = "needs tests/setup"]
fn rocm_solves_with_ill_conditioned_factors_as_accurately_as_by_substitution() {
    const ORDER: usize = 200;
    with_rig(on_solver(Target::Rocm6), |rig| {
        let gaussian = |row: usize, col: usize| (-(row.abs_diff(col) as f64 / ORDER as f64).powi(2) / 0.02).exp();
        let matrix =
            Dense::from_fn(ORDER, ORDER, |row, col| (gaussian(row, col) + 1e-12 * f64::from(row == col)).into());
        let (a, pivots) = (rig.upload(&matrix), rig.room(ORDER, 1));
        rig.solves(Getrf { m: ORDER, n: ORDER, a, pivots });
        let sides = matrix.times(&rig.random(ORDER, 70));
        for trans in [Trans::N, Trans::T] {
            let b = rig.upload(&sides);
            rig.solves(Getrs { trans, n: ORDER, nrhs: sides.cols, a, pivots, b });
            let solution = rig.download(b, ORDER, sides.cols);
            rig.is_near(&matrix.times(&solution), &sides, "the residual");
        }
    });
}

fn a_solver_follows_the_compute_queue_in_every_stream_worker(target: Target) {
    let square_then_factor = |rig: &mut Rig| {
        let root = rig.positive_definite(N);
        let (b, a) = (rig.upload(&root), rig.room(N, N));
        let product = Call::shaped(Routine::new(rig.elem, Kind::Gemm), N, N, N).placed([b, b, a]);
        // SAFETY: the buffers have these sizes, and are never freed.
        unsafe { rig.device.submit(Work::Kernel(product), &[]) }.unwrap();
        rig.solves(Potrf { uplo: Uplo::Lower, n: N, a });
        let factor = rig.download(a, N, N).triangle(Uplo::Lower, 0.0);
        rig.is_near(&factor.times(&factor.op(Trans::C)), &root.times(&root), "a product's factor");
    };
    with_rig(on_solver(target), |rig| {
        let (open, backend) = (rig.device.stream_opener().unwrap(), rig.backend);
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| square_then_factor(&mut Rig::new(backend, open().unwrap())));
            }
            square_then_factor(rig);
        });
    });
}
on_each!(a_solver_follows_the_compute_queue_in_every_stream_worker: Cuda Rocm6 Oneapi);

fn a_solver_survives_a_reset(target: Target) {
    with_rig(on_solver(target), |rig| {
        cholesky_agrees(rig);
        rig::reset_mock();
        assert_eq!(rig.device.resume(), Ok(Resumed::AfterReset));
        cholesky_agrees(rig);
    });
}
on_each!(a_solver_survives_a_reset: Cuda Rocm6);

fn a_fault_at_any_step_is_told_as_what_it_is(target: Target) {
    /// The workspace, info's upload, the routine, info's download and the wait.
    const STEPS: i64 = 5;
    with_rig(on_solver(target), |rig| {
        cholesky_agrees(rig);
        let faulty_run = |rig: &mut Rig, step, fault| {
            let (a, values) = (rig.upload(&Dense::identity(N)), rig.room(N, 1));
            rig::arm_mock(step, fault);
            rig.run(Syevd { vectors: Vectors::Thin, uplo: Uplo::Upper, n: N, a, values })
        };
        for step in 1..=STEPS {
            let ended = faulty_run(rig, step, Injected::OutOfMemory);
            assert!(matches!(ended, Err(Fault::OutOfMemory(_))), "step {step}: {ended:?}");
            hermitian_eigenvalues_agree(rig);
        }
        assert!(matches!(faulty_run(rig, 3, Injected::Refused), Err(Fault::Unsupported(_))));
        assert!(matches!(faulty_run(rig, 3, Injected::Lost), Err(Fault::Lost(_))));
    });
}
on_each!(a_fault_at_any_step_is_told_as_what_it_is: Cuda Rocm6);

#[test]
#[ignore = "needs tests/setup"]
fn the_mock_corrupts_one_routine_after_its_honest_calls() {
    let corrupt = |run: Run| run.on_solver(Target::Rocm6).envs("MOCK_SOLVER_CORRUPT=potrf MOCK_HONEST_SOLVES=2");
    with_rig(corrupt, |rig| {
        cholesky_agrees(rig);
        let a = rig.upload(&Dense::identity(N));
        rig.solves(Potrf { uplo: Uplo::Lower, n: N, a });
        assert_eq!(rig.download(a, 1, 1).at(0, 0).re, 1.5);
        qr_agrees(rig);
    });
}

/// Members lie side by side, after one that is not of the batch.
fn batch_agrees(rig: &mut Rig, [m, n, k]: [usize; 3], count: usize, shares_a: bool) {
    let (alpha, beta) = (Scalar::from(0.5), Scalar::from(-2.0));
    let [a, b, c] = [(k, m), (k, n), (m, n)].map(|(rows, cols)| rig.random(rows, cols * (count + 1)));
    let ([all_a, all_b, all_c], format) = ([&a, &b, &c].map(|matrix| rig.upload(matrix)), rig.elem.input());
    let [(on_a, sa), (on_b, sb), (on_c, sc)] =
        [(all_a, m), (all_b, n), (all_c, n)].map(|(all, cols)| (all.at(0, cols, format), all.ld * cols));
    let first = Call { transa: Trans::C, alpha, beta, ..Call::shaped(Routine::new(rig.elem, Kind::Gemm), m, n, k) };
    let strides = Strides { a: if shares_a { 0 } else { sa }, b: sb, c: sc };
    rig.multiplies(&BatchedGemm { first: first.placed([on_a, on_b, on_c]), count, strides });
    let expected = Dense::from_fn(m, c.cols, |row, col| {
        let a_col = if shares_a { m } else { col / n * m } + row;
        let product: Scalar = (0..k).map(|i| a.at(i, a_col).conj() * b.at(i, col)).sum();
        if col < n { c.at(row, col) } else { alpha * product + beta * c.at(row, col) }
    });
    rig.holds(all_c, &expected, "a batch");
}

fn batches_agree(rig: &mut Rig, elems: &[Elem]) {
    for &elem in elems {
        rig.elem = elem;
        for shares_a in [false, true] {
            batch_agrees(rig, [7, 6, 5], 9, shares_a);
            batch_agrees(rig, [16, 16, 16], 3, shares_a);
        }
    }
}

fn a_batch_computes_each_member(target: Target) {
    // PoCL compiles for many seconds in each type.
    let elems: &[Elem] = if target == Target::Opencl { &[Elem::D] } else { &Elem::STANDARD };
    let ended = with_rig(
        |run| run.on(target),
        |rig| {
            batches_agree(rig, elems);
            batch_agrees(rig, [1, 1, 1], 70_000, false);
        },
    );
    if matches!(target, Target::Cuda | Target::Rocm6) {
        assert_eq!(ended.stat("batches"), 4 * 4 + 2);
    }
}
on_each!(a_batch_computes_each_member: Cuda Rocm6 Oneapi Opencl);

#[test]
#[ignore = "needs tests/setup"]
fn clblast_keeps_to_the_strides_of_large_members() {
    /// Enough for its other kernel on PoCL, and a multiple of its tiles.
    const ORDER: usize = 1280;
    with_rig(
        |run| run.on(Target::Opencl),
        |rig| {
            let constants = |first: f64, second: f64| {
                Dense::from_fn(ORDER, 2 * ORDER, |_, col| if col < ORDER { first } else { second }.into())
            };
            let [a, b, c] =
                [constants(1.0, f64::NAN), constants(2.0, 3.0), constants(0.0, 0.0)].map(|x| rig.upload(&x));
            let first = Call::shaped(Routine::new(rig.elem, Kind::Gemm), ORDER, ORDER, ORDER).placed([a, b, c]);
            let strides = Strides { a: 0, b: ORDER * ORDER, c: ORDER * ORDER };
            rig.multiplies(&BatchedGemm { first, count: 2, strides });
            rig.holds(c, &constants(2.0 * ORDER as f64, 3.0 * ORDER as f64), "a batch that shares A");
        },
    );
}

#[test]
#[ignore = "needs tests/setup"]
fn a_bridge_of_an_earlier_release_is_refused_with_its_cure() {
    let script =
        format!("cp -r {}/offblas .; sed -i s/offblas_bridge_pin/offblas_absent_pin/g offblas/*", build::bridge(None));
    let run = Run::scenario("product:99").on(Target::Oneapi);
    let run = run.env("XDG_CACHE_HOME", build::once("earlier", |folder| _ = build::shell(folder, &script)));
    assert_eq!(run.warns(&["from another release", "offblas setup oneapi"]).counts("dgemm"), [1, 0, 0]);
}

/// `offblas setup oneapi`, with a compiler that hands over the bridges that the other tests have built.
fn setup(root: &str, arguments: &str) -> Run {
    let compiler = format!(
        "case \"$*\" in *lapack.cpp*) name=lapack ;; *) name=bridge ;; esac
         while [ $1 != -o ]; do shift; done; cp {}/offblas/oneapi-$name-* $2",
        build::solver_bridges()
    );
    Run::command(&format!("setup oneapi --root {root} {arguments}")).file("cxx", compiler).env("CXX", "sh cxx")
}

#[test]
#[ignore = "needs tests/setup"]
fn bridges_under_the_librarys_prefix_serve_every_user() {
    let stage = tempfile::tempdir().unwrap();
    let folder = stage.path().join("opt/site/lib/offblas");
    let staged = |root: &str| setup(root, "--prefix /opt/site").env("DESTDIR", stage.path().display()).ok();
    staged(&build::dependency("oneapi"));
    assert_eq!(offblas::sys::list(&folder), ["oneapi-bridge-1.so", "oneapi-lapack-1.so"].map(|name| folder.join(name)));

    let library = folder.with_file_name("liboffblas.so");
    std::fs::copy(build::library(), &library).unwrap();
    let run = || Run::scenario("product:99").on(Target::Oneapi).env("LD_PRELOAD", library.display());
    run().unset("XDG_CACHE_HOME").ok().offloaded("dgemm");

    // A LAPACK bridge from before must not stay beside a bridge to another oneMKL.
    let ended = staged(&build::oneapi_without_lapack());
    assert!(ended.stdout.contains("no bridge for LAPACK") && ended.stdout.contains("onemkl-sycl-lapack"), "{ended}");
    assert_eq!(offblas::sys::list(&folder), [folder.join("oneapi-bridge-1.so")]);

    // The user's own comes first.
    std::fs::write(folder.join("oneapi-bridge-1.so"), "").unwrap();
    run().ok().offloaded("dgemm");
}
