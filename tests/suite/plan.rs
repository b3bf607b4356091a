//! Plans, without a device.

use crate::settings::seeded;
use offblas::call::{Call, Family, Routine};
use offblas::plan::{Action, Limits, Plan, Queue};
use proptest::prelude::*;

fn calls() -> impl Strategy<Value = Call<()>> {
    let size = || prop_oneof![1..100_usize, 100..20_000_usize];
    (prop::sample::select(Routine::all().collect::<Vec<_>>()), size(), size(), size(), 0..2_u8)
        .prop_map(|(routine, m, n, k, beta)| Call { beta: f64::from(beta).into(), ..Call::shaped(routine, m, n, k) })
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_plan_fits_its_limits_and_commits_each_element_once(call in calls(), megabytes in 64..4000_usize, largest in 4..64_usize) {
        let limits = Limits { largest_buffer_bytes: largest << 20, ..Limits::of_memory(megabytes << 20) };
        let plan = Plan::new(&call, &limits).unwrap();
        prop_assert!(plan.slot_bytes.iter().sum::<usize>() <= limits.memory_bytes && plan.slot_bytes.iter().all(|&bytes| bytes <= limits.largest_buffer_bytes));
        prop_assert!([Queue::Upload, Queue::Download].iter().flat_map(|&queue| plan.staging_bytes(queue)).sum::<usize>() <= 7 * (32 << 20));
        let stored = |step: &offblas::plan::Step| match &step.action {
            Action::Commit(block) => (0..block.cols).map(|col| block.stored_rows(col).len()).sum(),
            _ => 0,
        };
        let elements = if call.family() == Family::RankK { call.n * (call.n + 1) / 2 } else { call.m * call.n };
        prop_assert_eq!(plan.steps.iter().map(stored).sum::<usize>(), elements);
    }

    #[test]
    fn with_room_no_block_goes_up_twice(call in calls()) {
        let plan = Plan::new(&call, &Limits::of_memory(64 << 30)).unwrap();
        let mut seen = std::collections::HashSet::new();
        prop_assert!(plan.steps.iter().all(|step| !matches!(&step.action, Action::Upload(block, _) if !seen.insert(block.place))), "a block went up twice");
    }
}
