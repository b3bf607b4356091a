//! Whole plans, without a device.

use super::*;
use crate::config::Emulate;
use crate::host::builtin;
use crate::op::{Call, Operation, OwnedCall, ValidCall, ValidOperation};
use crate::routine::{Operand, Routine, Scalar, Side, Trans, Uplo};

const ROOMY: Limits = Limits::of_memory(16 << 30);

fn call(routine: &str, m: usize, n: usize, k: usize) -> Call<()> {
    Call::shaped(routine.parse().unwrap(), m, n, k)
}

fn planned(call: &Call<()>, limits: &Limits, transfer: TransferMode) -> Option<Plan> {
    Plan::new(&Operation::Blas(*call), limits, Variant { transfer, ..Variant::PLAIN })
}

/// A letter for each step: the operand that goes up, `k` for a kernel, `d` for a download and `!` for a commit.
fn outline(plan: &Plan) -> String {
    let letter = |step: &Step| match &step.action {
        Action::Upload(Upload { source: Source::Matrix(block), .. }) => format!("{:?}", block.place.operand),
        Action::Upload(upload) => panic!("{upload:?} is of no matrix"),
        Action::Launch(_) => "k".into(),
        Action::Download(_) => "d".into(),
        Action::Require(_) => String::new(),
        Action::Commit(_) => "!".into(),
    };
    plan.steps.iter().map(letter).collect()
}

/// Every routine in one size, with each value of the flags that shape a plan.
fn variants(m: usize, n: usize, k: usize) -> Vec<Call<()>> {
    let mut calls = Vec::new();
    for routine in Routine::all() {
        for (side, uplo) in [
            (Side::Left, Uplo::Lower),
            (Side::Left, Uplo::Upper),
            (Side::Right, Uplo::Lower),
            (Side::Right, Uplo::Upper),
        ] {
            for beta in [Scalar::ZERO, Scalar::new(0.5, 0.0)] {
                let plain = Call { side, uplo, beta, ..Call::shaped(routine, m, n, k) }.with_implied_sizes();
                calls.extend([Trans::N, plain.mirror()].map(|transa| Call { transa, ..plain }));
            }
        }
    }
    calls
}

fn allowed_modes(call: &Call<()>) -> Vec<TransferMode> {
    let mut outputs = vec![Delivery::Staged, Delivery::by_host(call)];
    outputs.extend(Delivery::may_be_direct(call).then_some(Delivery::Direct));
    let inputs =
        [[Fetch::Staged; 2], [Fetch::InPlace; 2], [Fetch::Direct, Fetch::Staged], [Fetch::Staged, Fetch::InPlace]];
    outputs.into_iter().flat_map(|output| inputs.map(|inputs| TransferMode { inputs, output })).collect()
}

#[test]
fn a_small_call_is_one_tile_whose_one_term_is_the_call_however_its_matrices_travel() {
    for call in [variants(1, 1, 1), variants(37, 5, 200), variants(700, 600, 90)].concat() {
        for transfer in allowed_modes(&call) {
            let plan = planned(&call, &ROOMY, transfer).unwrap();
            assert!(plan.units.len() == 1 && plan.fits(&ROOMY), "{call:?} {transfer:?}");
            assert_eq!(plan.terms(&call, 0).iter().map(Call::flops).collect::<Vec<_>>(), [call.flops()], "{call:?}");
        }
    }
}

#[test]
fn a_plan_uploads_only_what_the_kernels_cannot_otherwise_read() {
    let update = Call { beta: Scalar::ONE, ..call("dgemm", 100, 200, 300) };
    let outline_of = |call: &Call<()>, fetch, output| {
        outline(&planned(call, &ROOMY, TransferMode { inputs: [fetch; 2], output }).unwrap())
    };
    assert_eq!(outline_of(&update, Fetch::Staged, Delivery::Staged), "ABCkd!");
    assert_eq!(outline_of(&update, Fetch::Staged, Delivery::Added), "ABkd!");
    assert_eq!(outline_of(&update, Fetch::InPlace, Delivery::Added), "kd!");
    assert_eq!(outline_of(&call("dtrsm", 100, 200, 100), Fetch::InPlace, Delivery::Staged), "ACkd!");
    assert_eq!(outline_of(&call("dsyrk", 700, 700, 50), Fetch::Staged, Delivery::Staged), "Akkkd!");
}

#[test]
fn one_tile_needs_only_its_own_matrices_to_fit() {
    // A direct C has one more column.
    let sizes = [64 * 64 * 8, 64 * 64 * 8, 64 * 65 * 8];
    let plan = |bytes| {
        let transfer = TransferMode { output: Delivery::Direct, ..TransferMode::STAGED };
        planned(&call("dgemm", 64, 64, 64), &Limits::of_memory(bytes), transfer).unwrap()
    };
    let exact = plan(sizes.iter().sum());
    assert_eq!((exact.units.len(), exact.slot_bytes), (1, sizes.to_vec()));
    assert!(plan(sizes.iter().sum::<usize>() - 1).kernels().count() > 1);
}

#[test]
fn a_tiled_plan_sends_each_block_once_and_commits_each_tile() {
    let plan =
        planned(&call("dgemm", 200, 200, 100), &Limits { tile: Some(100), ..ROOMY }, TransferMode::STAGED).unwrap();
    assert_eq!(outline(&plan), "ABkdAkdBkdkd!!!!");
    assert_eq!(plan.units.len(), 4);
    assert_eq!(plan.upload_bytes(), 4 * 100 * 100 * 8);
    assert_eq!(plan.download_bytes(), 200 * 200 * 8);
}

#[test]
fn the_remainder_is_the_work_of_the_tiles_not_committed() {
    let product = call("dgemm", 200, 200, 100);
    let owned = OwnedCall::new(&product, 0, |_, _, _| Scalar::ZERO);
    let left = |plan: &Plan, committed| {
        let mut flops = 0.0;
        plan.for_remainder(&ValidOperation::Blas(owned.call()), committed, |call| flops += call.flops());
        flops
    };
    let tiled = planned(&product, &Limits { tile: Some(100), ..ROOMY }, TransferMode::STAGED).unwrap();
    assert_eq!([0, 1, 4].map(|committed| left(&tiled, committed)), [8e6, 6e6, 0.0]);
    let whole = planned(&product, &ROOMY, TransferMode::STAGED).unwrap();
    assert_eq!([0, 1].map(|committed| left(&whole, committed)), [8e6, 0.0]);
}

#[test]
fn steps_wait_only_for_earlier_steps_of_other_queues() {
    for call in variants(90, 70, 50) {
        let plan =
            planned(&call, &Limits { tile: Some(16), ..Limits::of_memory(32 << 10) }, TransferMode::STAGED).unwrap();
        for (index, step) in plan.steps.iter().enumerate() {
            for queue in Queue::ALL {
                let Some(earlier) = step.after[queue] else { continue };
                assert!(earlier < index && step.action.queue() != Some(queue), "{call:?}");
                assert_eq!(plan.steps[earlier].action.queue(), Some(queue), "{call:?}");
            }
        }
    }
}

#[test]
fn tiles_are_a_quarter_of_the_edge_where_copies_overlap_and_whole_blocks_where_not() {
    let edges =
        |limits| Tiling::choose(&call("dgemm", 4096, 4096, 4096), &limits).map(|tiling| [tiling.m, tiling.n, tiling.k]);
    assert_eq!(edges(ROOMY), Some([1024, 1024, 4096]));
    assert_eq!(edges(Limits { overlaps: false, ..ROOMY }), Some([2048, 2048, 2048]));
    assert_eq!(edges(Limits::of_memory(8)), None);
}

#[test]
fn a_thin_product_takes_its_large_input_in_long_pieces_of_columns() {
    let edges = |m, n, transa, transb| {
        let tiling = Tiling::choose(&Call { transa, transb, ..call("dgemm", m, n, 8192) }, &ROOMY).unwrap();
        [tiling.m, tiling.n, tiling.k]
    };
    assert_eq!(edges(8192, 32, Trans::N, Trans::N), [8192, 32, 512]);
    assert_eq!(edges(8192, 32, Trans::T, Trans::N), [768, 32, 4096]);
    assert_eq!(edges(32, 8192, Trans::N, Trans::T), [32, 8192, 512]);
    assert_eq!(edges(32, 8192, Trans::N, Trans::N), [32, 768, 4096]);
}

#[test]
fn only_a_call_of_very_many_kernels_is_planned_in_parts() {
    assert_eq!(parts(&call("dgemm", 20_000, 20_000, 20_000), &ROOMY).len(), 1);
    // 64 blocks each way make 2^18 kernels, which is 8 times what one part may have.
    assert_eq!(parts(&call("dgemm", 1 << 17, 1 << 17, 1 << 17), &Limits::of_memory(1 << 40)).len(), 8);
}

#[test]
fn refusing_one_way_leaves_the_others() {
    let transfer = TransferMode { inputs: [Fetch::Direct, Fetch::InPlace], output: Delivery::Direct };
    assert_eq!(transfer.without(Fetch::InPlace), TransferMode { inputs: [Fetch::Direct, Fetch::Staged], ..transfer });
    assert_eq!(transfer.without(Fetch::Direct).without(Fetch::InPlace), TransferMode::STAGED);
    assert_eq!(transfer.fetch(Operand::C), Fetch::Staged);
}

#[test]
fn a_thin_product_with_a_kept_matrix_is_one_kernel() {
    let transfer = TransferMode::STAGED.keeping(Kept::of(|operand| operand == Operand::A));
    let plan = |routine, n| planned(&call(routine, 12_000, n, 12_000), &ROOMY, transfer).unwrap();
    assert_eq!(["dgemm", "zhemm", "dtrsm"].map(|routine| outline(&plan(routine, 1))), ["Bkd!", "Bkd!", "Ckd!"]);
    for routine in ["dgemm", "dsymm", "dtrmm"] {
        let wide = plan(routine, 6000);
        assert!(wide.units.len() > 1 && !outline(&wide).contains('A'), "{routine}");
    }
}

fn emulated(call: &Call<()>, limits: &Limits, emulate: Emulate) -> Option<Plan> {
    Plan::new(&Operation::Blas(*call), limits, Variant { emulate, ..Variant::PLAIN })
}

/// Whether `by_parts` gives what the call gives.
fn computes(call: &Call<()>, by_parts: impl FnOnce(ValidCall)) -> bool {
    let element = |operand: Operand, row: usize, col: usize| {
        let noise = |salt| crate::check::noise((((operand as usize * 1000 + row) * 1000 + col) * 2 + salt) as u64);
        Scalar::new(noise(0), noise(1)) / call.k as f64 + f64::from(row == col)
    };
    let [whole, parts] = [(); 2].map(|()| OwnedCall::new(call, 1, element));
    builtin::run(&whole.call());
    by_parts(parts.call());
    let [whole, parts] = [whole, parts].map(|owned| owned.copy_output());
    let agrees = |row, col| {
        (whole.block().get(row, col) - parts.block().get(row, col)).norm() < 100.0 * call.routine.elem.epsilon()
    };
    (0..call.n).all(|col| (0..call.m).all(|row| agrees(row, col)))
}

#[test]
fn the_strips_of_large_tiles_make_up_the_call_in_the_order_that_they_are_committed() {
    let limits = Limits { tile: Some(24), block_bytes: 2048, ..ROOMY };
    for call in variants(40, 45, 30).into_iter().filter(|call| call.routine.elem.is_double()) {
        let plan = emulated(&call, &limits, Emulate::Always).unwrap();
        assert!(plan.fits(&limits) && plan.units.len() >= 12, "{call:?}");
        let from_the_start =
            |whole: ValidCall| plan.for_remainder(&ValidOperation::Blas(whole), 0, |term| builtin::run(&term));
        assert!(computes(&call, from_the_start), "{call:?}");
    }
}

#[test]
fn the_device_has_its_next_kernel_before_the_host_waits_for_a_large_tile() {
    let limits = Limits { tile: Some(64), block_bytes: 16 << 10, ..ROOMY };
    let plan = emulated(&call("dgemm", 128, 64, 64), &limits, Emulate::Always).unwrap();
    assert_eq!(outline(&plan), "ABkAkdddd!d!d!d!d!!!!");
}

#[test]
fn emulated_plans_suit_a_card_of_8_gb_that_drives_a_display() {
    // Half of what the desktop leaves, and a tenth of a second at an RTX 4060's native rate.
    let limits = Limits { most_kernel_flops: [20e9 as u64; _], ..Limits::of_memory(3500 << 20) };
    for routine in Routine::all().filter(|routine| routine.elem.is_double()) {
        let plan = emulated(&Call::shaped(routine, 16384, 16384, 16384), &limits, Emulate::WhereFaster).unwrap();
        let (mut emulated_flops, mut native_flops) = (0.0, 0.0);
        for kernel in plan.kernels() {
            match kernel {
                Kernel::Emulated(gemm) if gemm.flops() <= 200e9 => emulated_flops += gemm.flops(),
                Kernel::Blas(call) if call.flops() <= 20e9 => native_flops += call.flops(),
                _ => panic!("{routine} has {kernel:?}"),
            }
        }
        assert!(plan.fits(&limits) && native_flops < 0.03 * emulated_flops, "{routine}: {native_flops:e}");
    }
}

#[test]
fn an_emulated_tile_is_far_larger_than_a_block_and_needs_room_for_the_workspace() {
    let product = call("dgemm", 8192, 8192, 8192);
    let sizes = |kernel: &Kernel| if let Kernel::Emulated(gemm) = kernel { [gemm.m, gemm.n, gemm.k] } else { [0; 3] };
    let plan = emulated(&product, &Limits::of_memory(8 << 30), Emulate::WhereFaster).unwrap();
    assert_eq!(plan.kernels().map(sizes).collect::<Vec<_>>(), [[4096, 4096, 8192]; 4]);
    assert!(emulated(&product, &Limits::of_memory(300 << 20), Emulate::WhereFaster).is_none());
}

#[test]
fn a_display_cuts_long_kernels_and_changes_no_copy() {
    let limits = Limits { most_kernel_flops: [1e9 as u64; _], ..ROOMY };
    for call in variants(1500, 1100, 3000) {
        let [free, beside_display] =
            [ROOMY, limits].map(|limits| planned(&call, &limits, TransferMode::STAGED).unwrap());
        let flops = |plan: &Plan| {
            let each =
                plan.kernels().map(|kernel| if let Kernel::Blas(call) = kernel { call.flops() } else { f64::NAN });
            each.fold((0.0, 0.0), |(sum, most), flops| (sum + flops, flops.max(most)))
        };
        assert!(flops(&beside_display).0 == flops(&free).0 && flops(&beside_display).1 <= 1e9, "{call:?}");
        assert!(free.uploads().eq(beside_display.uploads()), "{call:?}");
    }
}
