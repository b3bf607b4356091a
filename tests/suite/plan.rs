//! Plans, without a device.

use crate::settings::seeded;
use offblas::op::{Call, Operation, Origin};
use offblas::plan::{Action, Limits, Plan, Source, Unit, Upload, Variant};
use offblas::routine::{Family, Operand, Routine};
use proptest::prelude::*;

fn calls() -> impl Strategy<Value = Call<()>> {
    let size = || prop_oneof![1..100_usize, 100..20_000_usize];
    (prop::sample::select(Routine::all().collect::<Vec<_>>()), size(), size(), size(), 0..2_u8)
        .prop_map(|(routine, m, n, k, beta)| Call { beta: f64::from(beta).into(), ..Call::shaped(routine, m, n, k) })
}

fn planned(call: &Call<()>, limits: &Limits) -> Plan {
    Plan::new(&Operation::Blas(*call), limits, Variant::PLAIN).unwrap()
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn less_room_changes_no_kernel_of_any_tile(call in calls(), megabytes in 64..4000_usize, room_share in 0.0..1.0) {
        let ample = Limits::of_memory(megabytes << 20);
        let room_bytes = (room_share * ample.memory_bytes as f64) as usize;
        let [roomy, squeezed] = [ample, Limits { room_bytes: Some(room_bytes), ..ample }].map(|limits| planned(&call, &limits));
        let placed = call.placed(Operand::ALL.map(Origin::of));
        let sums = |plan: &Plan| (0..plan.units.len()).map(|tile| format!("{:?}", plan.terms(&placed, tile))).collect::<std::collections::BTreeSet<_>>();
        prop_assert!(sums(&roomy) == sums(&squeezed));
        let largest_bytes = squeezed.slot_bytes.iter().max().unwrap();
        prop_assert!(squeezed.slot_bytes.iter().sum::<usize>() <= room_bytes.max(7 * largest_bytes));
    }

    #[test]
    fn a_plan_fits_its_limits_and_commits_each_element_once(call in calls(), megabytes in 64..4000_usize, largest in 4..64_usize) {
        let limits = Limits { largest_buffer_bytes: largest << 20, ..Limits::of_memory(megabytes << 20) };
        let plan = planned(&call, &limits);
        prop_assert!(plan.slot_bytes.iter().sum::<usize>() <= limits.memory_bytes && plan.slot_bytes.iter().all(|&bytes| bytes <= limits.largest_buffer_bytes));
        prop_assert!(plan.slot_bytes.iter().all(|&bytes| bytes <= offblas::plan::BLOCK_BYTES));
        let stored = |step: &offblas::plan::Step| {
            let Action::Commit(unit) = step.action else { return 0 };
            let Unit::Tile { block, .. } = plan.units[unit] else { panic!("a product commits tiles") };
            (0..block.cols).map(|col| block.stored_rows(col).len()).sum()
        };
        let elements = if call.family() == Family::RankK { call.n * (call.n + 1) / 2 } else { call.m * call.n };
        prop_assert_eq!(plan.steps.iter().map(stored).sum::<usize>(), elements);
    }

    #[test]
    fn with_room_no_block_goes_up_twice(call in calls()) {
        let plan = planned(&call, &Limits::of_memory(64 << 30));
        let mut seen = std::collections::HashSet::new();
        prop_assert!(plan.uploads().all(|Upload { source, .. }| matches!(source, Source::Matrix(block) if seen.insert(block.place))), "a block went up twice");
    }
}

#[test]
fn the_largest_products_are_planned_in_parts_of_bounded_size() {
    for (routine, n) in [("dgemm", 140_000), ("zgemm", 95_000), ("dsyrk", 200_000), ("dtrsm", 140_000)] {
        let (call, limits) = (Call::shaped(routine.parse().unwrap(), n, n, n), Limits::of_memory(70 << 30));
        let parts = offblas::plan::parts(&call, &limits);
        assert!((parts.iter().map(Call::flops).sum::<f64>() / call.flops() - 1.0).abs() < 1e-9);
        let largest = parts.iter().max_by(|a, b| a.flops().total_cmp(&b.flops())).unwrap();
        let plan = planned(largest, &limits);
        assert!(size_of_val(&plan.steps[..]) < 16 << 20, "{routine}: {} steps", plan.steps.len());
    }
}

/// How often the calls write each element of a C of order 2000.
fn outputs(calls: &[Call<Origin>]) -> Vec<usize> {
    let mut writes = vec![0; 2000 * 2000];
    for block in calls.iter().map(|call| call.block(Operand::C)) {
        for col in 0..block.cols {
            block.stored_rows(col).for_each(|row| writes[block.place.row + row + 2000 * (block.place.col + col)] += 1);
        }
    }
    writes
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn a_piece_and_the_rest_cover_the_output_and_do_the_calls_work(
        routine in prop::sample::select(Routine::all().collect::<Vec<_>>()),
        sizes in [700..2000_usize, 700..2000, 1..2000],
        share in 0.001..0.4,
    ) {
        let origins = [Operand::A, Operand::B, Operand::C].map(|operand| Origin { operand, row: 0, col: 0 });
        let call = Call::shaped(routine, sizes[0], sizes[1], sizes[2]).placed(origins);
        let parts = call.peel(share);
        prop_assert!((parts.iter().map(Call::flops).sum::<f64>() / call.flops() - 1.0).abs() < 1e-9);
        prop_assert!(!call.can_peel() || parts[0].flops() < 0.55 * call.flops());
        // A second term of one tile adds to it, and so has beta = 1.
        let first_terms: Vec<_> = parts.into_iter().filter(|part| part.beta == call.beta).collect();
        prop_assert!(outputs(&first_terms) == outputs(&[call]), "an element is missed or written twice");
    }
}
