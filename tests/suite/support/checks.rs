//! The helpers that read a run's results can fail.

use super::run::{Ended, Run, Target};

fn one_product() -> Ended {
    Run::scenario("product:50").on(Target::Cuda).ok()
}

#[test]
#[should_panic(expected = "has no \"device8\"")]
#[ignore = "needs tests/setup"]
fn a_number_that_the_mock_lacks_is_not_0() {
    let ended = one_product();
    assert_eq!(ended.stat("refusals"), 0);
    ended.stat("device8");
}

#[test]
#[should_panic(expected = "no call of \"sgemm\"")]
#[ignore = "needs tests/setup"]
fn a_routine_that_was_not_called_has_no_counts() {
    one_product().counts("sgemm");
}
